"""The `math` module, and the real functions of `scipy.special.cython_special`."""

import math
from typing import Any

from scipy.special import cython_special

from lazymc.compiler import primitives
from lazymc.compiler.interception import substitutes
from lazymc.compiler.library.builtins import to_integer
from lazymc.compiler.library.intrinsics import in_python, index, is_fixed, machine, require
from lazymc.compiler.library.numbers import is_int, real_power
from lazymc.compiler.library.registry import replaces
from lazymc.compiler.library.sets import unordered
from lazymc.compiler.special import real_functions

OF_ONE = (
    *("exp", "expm1", "exp2", "log1p", "log2", "log10", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def of_one(name: str) -> Any:
    """C's function of one number. Where that leaves the finite, CPython raises an exception."""

    def function(x: Any) -> Any:
        result = machine(name, float, float(x))
        require(abs(result) < math.inf or x != x or (abs(x) == math.inf and result == x))
        return result

    return function


def of_two(name: str) -> Any:
    return lambda x, y: machine(name, float, float(x), float(y))


def special(name: str, count: int) -> Any:
    """A function of `scipy.special`, for numbers only."""

    def function(*args: Any) -> Any:
        if len(args) != count or not all(isinstance(x, (int, float)) for x in args):
            return NotImplemented
        return machine(name, float, *tuple(float(x) for x in args))

    return function


SPECIAL = {name: special(f"special.{name}", n) for name, (_, n) in real_functions().items()}

for _name in OF_ONE:
    replaces(getattr(math, _name))(of_one(_name))
for _name in ("atan2", "copysign", "nextafter"):
    replaces(getattr(math, _name))(of_two(_name))
for _name, _function in SPECIAL.items():
    if hasattr(cython_special, _name):
        replaces(getattr(cython_special, _name))(_function)
replaces(math.gamma)(of_one("tgamma"))


log_gamma = of_one("lgamma")
LOG_FACTORIALS = [math.lgamma(k + 1) for k in range(1024)]


@replaces(math.lgamma)
def lgamma(x: Any) -> Any:
    """Counts are looked up."""
    if 1 <= x <= 1024 and machine("trunc", float, float(x)) == x:
        return LOG_FACTORIALS.__at__(machine("fptosi", int, float(x)) - 1)  # type: ignore[attr-defined]
    return log_gamma(x)


@replaces(primitives.sum_of_log_factorials)
def sum_of_log_factorials(counts: Any) -> Any:
    total = 0.0
    for count in counts:
        place = machine("fptosi", int, count) if isinstance(count, float) else int(count)
        total = primitives.add_in_any_order(total, LOG_FACTORIALS.__at__(place))  # type: ignore[attr-defined]
    return total


@replaces(math.sqrt)
def sqrt(x: Any) -> Any:
    require(not x < 0)
    return machine("sqrt", float, float(x))


@replaces(math.log)
def log(x: Any, base: Any = None) -> Any:
    require(not x <= 0)
    natural = machine("log", float, float(x))
    return natural if base is None else natural / math.log(base)


@replaces(math.pow)
def power(x: Any, y: Any) -> float:
    return real_power(float(x), float(y))


@replaces(math.fabs)
def fabs(x: Any) -> float:
    return abs(float(x))


@replaces(math.fmod)
def fmod(x: Any, y: Any) -> Any:
    require(y != 0 and not math.isinf(x))
    return machine("frem", float, float(x), float(y))


def rounding(name: str) -> Any:
    return lambda x: +x if is_int(x) else to_integer(machine(name, float, float(x)))


for _name in ("floor", "ceil", "trunc"):
    replaces(getattr(math, _name))(rounding(_name))


@replaces(math.isnan)
def isnan(x: Any) -> bool:
    return float(x) != float(x)


@replaces(math.isinf)
def isinf(x: Any) -> bool:
    return abs(float(x)) == math.inf


@replaces(math.isfinite)
def isfinite(x: Any) -> bool:
    return abs(float(x)) < math.inf


@replaces(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Any:
    gap = abs(float(a) - b)
    return a == b or (gap < math.inf and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol))


@replaces(math.radians)
def radians(x: Any) -> Any:
    return x * (math.pi / 180)


@replaces(math.degrees)
def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


@replaces(math.prod)
def product(items: Any, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@replaces(math.fsum)
def exact_sum(items: Any) -> float:
    """The sum, correctly rounded (Shewchuk 1997). `parts` add up to it exactly, smallest first."""
    parts: list[float] = []
    for item in unordered(items):
        x, count = float(item), 0
        for i in range(len(parts)):
            large, small = (parts[i], x) if abs(x) < abs(parts[i]) else (x, parts[i])
            x = large + small
            if lost := small - (x - large):
                parts[count] = lost
                count += 1
        require(math.isfinite(x))
        parts._size = count  # type: ignore[attr-defined]
        parts.append(x)
    total = lost = 0.0
    while parts and not lost:
        before, part = total, parts.pop()
        total = before + part
        lost = part - (total - before)
    if parts and (lost < 0) == (parts[-1] < 0):  # what seemed to be a tie is none
        beyond = total + 2 * lost
        return beyond if beyond - total == 2 * lost else total
    return total


@substitutes(exact_sum)
def sum_with_gradient(items: Any) -> float:
    """What is lost to rounding has no slope, and each test of it would be a guard on the tape."""
    return sum((float(item) for item in unordered(items)), 0.0)


@replaces(math.hypot)
def norm(*sides: Any) -> Any:
    if is_fixed(sides) and len(sides) == 2:
        return machine("hypot", float, float(sides[0]), float(sides[1]))
    length = 0.0
    for side in sides:
        length = machine("hypot", float, length, float(side)) if length else abs(float(side))
    return length


@replaces(math.dist)
def distance(p: Any, q: Any) -> float:
    return math.sqrt(sum((x - y) ** 2 for x, y in zip(p, q, strict=True)))


@replaces(math.factorial)
def factorial(n: Any) -> Any:
    return in_python(int, math.factorial, index(n))


@replaces(math.comb)
def combinations(n: Any, k: Any) -> Any:
    return in_python(int, math.comb, index(n), index(k))


@replaces(math.gcd)
def common_divisor(x: Any, y: Any) -> Any:
    x, y = abs(index(x)), abs(index(y))
    while y:
        x, y = y, x % y
    return x
