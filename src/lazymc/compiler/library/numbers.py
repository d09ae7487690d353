"""The operators and methods of numbers that are more than one machine instruction."""

import math
from typing import Any

from lazymc.compiler.library.intrinsics import (
    index,
    is_known,
    machine,
    may_be_int,
    require,
    same_kind,
)
from lazymc.compiler.library.registry import implements, per_site
from lazymc.compiler.mixed import LARGE


def is_int(x: Any) -> bool:
    """Whether a number is held as an integer. A constant."""
    return not may_be_int(x) and isinstance(x, int)


def modulo(x: Any, y: Any) -> Any:
    require(y != 0)
    if is_int(x) and is_int(y):
        require(y != -1 or x > -(2**63))
        left = machine("srem", int, int(x), int(y))
        return left + y if left != 0 and (left < 0) != (y < 0) else left
    require(not may_be_int(x) or abs(x) < LARGE)
    if y == 1:  # the usual test for a whole number, at a tenth of the cost
        return same_kind(x - machine("floor", float, float(x)), x, y)
    rest = machine("frem", float, float(x), float(y))
    if rest == 0:
        rest = machine("copysign", float, 0.0, float(y))
    elif (rest < 0) != (y < 0):
        rest += y
    return same_kind(rest, x, y)


def floor_divide(x: Any, y: Any) -> Any:
    if is_int(x) and is_int(y):
        return machine("sdiv", int, x - modulo(x, y), int(y))
    require(y != 0 and (not may_be_int(x) or abs(x) < LARGE))
    rest = machine("frem", float, float(x), float(y))
    whole = machine("roundeven", float, (x - rest) / y)
    return same_kind(whole - 1 if rest != 0 and (rest < 0) != (y < 0) else whole, x, y)


@per_site
def power(x: Any, y: Any) -> Any:
    if is_known(y) and isinstance(y, int) and y == 2:
        square = x * x
        if not is_int(square):
            require(square != math.inf or abs(x) == math.inf)
        return square
    if is_int(x) and is_int(y) and y >= 0:
        return integer_power(int(x), int(y))
    result = real_power(float(x), float(y))
    return result if (is_int(x) and is_int(y)) or y < 0 else same_kind(result, x, y)


def integer_power(base: int, exponent: int) -> int:
    result = 1
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent > 0:
            base *= base
    return result


def real_power(x: float, y: float) -> float:
    result: float = machine("pow", float, x, y)
    require(abs(result) < math.inf or not (abs(x) < math.inf and abs(y) < math.inf))
    return result


def shift_left(x: Any, count: Any) -> Any:
    require(count >= 0)
    return index(x) * integer_power(2, index(count))


def shift_right(x: Any, count: Any) -> Any:
    require(count >= 0)
    return machine("ashr", int, index(x), min(index(count), 63))


SPELT_OUT = {
    "mod": modulo,
    "floordiv": floor_divide,
    "pow": power,
    "lshift": shift_left,
    "rshift": shift_right,
}


@implements(float, int, bool)
class Number:
    """A number here may be one of NumPy's in CPython, so it has their commonest attributes."""

    shape = ()
    ndim = 0
    size = 1

    def is_integer(self: Any) -> bool:
        return is_int(self) or (
            machine("trunc", float, float(self)) == self and math.isfinite(self)
        )

    def item(self) -> Any:
        return self

    def any(self) -> bool:
        return bool(self)

    all = any
    sum = min = max = mean = copy = item
