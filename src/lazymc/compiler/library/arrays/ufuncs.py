"""NumPy's ufuncs, and the other functions that work element by element."""

import math
import sys
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays import exponentials, operations, trigonometry
from lazymc.compiler.library.arrays.conversion import are_numeric, as_array
from lazymc.compiler.library.arrays.elementwise import elementwise, ufunc
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.intrinsics import dtype_of, is_known, machine, ndim_of, require
from lazymc.compiler.library.registry import per_site, replaces
from lazymc.compiler.primitives import intercepted

LARGEST = sys.float_info.max
CHEAP_POWERS = (2, 3, 0.5, -1)  # those that `power` works out without `pow`


def real(function: Any) -> Any:
    """A function of floats that takes ints too. For bools alone, NumPy works in half precision."""

    def of_numbers(x: Any, y: Any = None) -> Any:
        if dtype_of(x) is bool and (y is None or dtype_of(y) is bool):
            return NotImplemented
        return function(float(x)) if y is None else function(float(x), float(y))

    return of_numbers


def from_c(name: str) -> Any:
    return real(lambda *args: machine(name, float, *args))


def circular(name: str) -> Any:
    """What stands in for `np.sin` or `np.cos`."""
    quick, general = real(getattr(trigonometry, name)), from_c(name)

    def apply(x: Any, /) -> Any:
        if dtype_of(x) is None or dtype_of(x) is bool:
            return NotImplemented
        if ndim_of(x) > 0 and not intercepted():
            x = as_array(x)
            if trigonometry.are_reducible(x):
                return elementwise(quick, x)
        return elementwise(general, x)

    return apply


def rounding(name: str) -> Any:
    return lambda x: machine(name, float, x) if dtype_of(x) is float else x


hypot = real(trigonometry.hypot)
ELEMENTS: dict[str, Any] = {
    **{name: from_c(name) for name in ("sqrt", "cbrt", "exp2", "expm1", "log2", "log10", "fabs")},
    **{name: from_c(name) for name in ("tan", "sinh", "cosh", "tanh")},
    **{name: from_c(name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{name: from_c(name) for name in ("atan2", "copysign", "nextafter")},
    **{name: rounding(name) for name in ("floor", "ceil", "trunc")},
    **{
        name: function
        for name, function in vars(operations).items()
        if isinstance(getattr(np, name, None), np.ufunc)
    },
    "rint": from_c("roundeven"),
    "divide": quotient,
    "float_power": lambda x, y: operations.power(float(x), y),
    "reciprocal": lambda x: quotient(1, x) if dtype_of(x) is float else NotImplemented,
    "logaddexp": real(exponentials.logaddexp),
    "equal": lambda x, y: x == y,
    "not_equal": lambda x, y: x != y,
    "less": lambda x, y: x < y,
    "less_equal": lambda x, y: x <= y,
    "greater": lambda x, y: x > y,
    "greater_equal": lambda x, y: x >= y,
    "logical_and": lambda x, y: bool(x) & bool(y),
    "logical_or": lambda x, y: bool(x) | bool(y),
    "logical_xor": lambda x, y: bool(x) ^ bool(y),
    "logical_not": lambda x: not x,
    **{name: getattr(math, name) for name in ("isnan", "isinf", "isfinite")},
    **dict.fromkeys(("radians", "deg2rad"), real(math.radians)),
    **dict.fromkeys(("degrees", "rad2deg"), real(math.degrees)),
}
for _name, _function in ELEMENTS.items():
    replaces(getattr(np, _name))(ufunc(_function, getattr(np, _name).nin))
for _name in ("exp", "log", "log1p"):  # one number at a time, the C library's are quicker
    replaces(getattr(np, _name))(ufunc(real(getattr(exponentials, _name)), 1, from_c(_name)))
for _name in ("sin", "cos"):
    replaces(getattr(np, _name))(circular(_name))
replaces(np.hypot)(ufunc(hypot, 2, from_c("hypot")))
replaces(np.isneginf)(ufunc(lambda x: x == -math.inf, 1))
replaces(np.isposinf)(ufunc(lambda x: x == math.inf, 1))


@replaces(np.power)
@per_site
def power(x: Any, y: Any, /) -> Any:
    """The commonest exponents need no call of `pow`, and so vectorise."""
    if not are_numeric((x, y)):
        return NotImplemented
    if is_known(y) and isinstance(y, (int, float)):
        if y == 2 and dtype_of(y) is int:
            return elementwise(operations.square, x)
        if dtype_of(x) is float or dtype_of(y) is float:
            if y == 2:
                return elementwise(lambda x: float(x) * x, x)
            if y == 3:
                return elementwise(lambda x: float(x) * x * x, x)
            if y == 0.5:
                return elementwise(operations.square_root, x)
            if y == -1:
                return elementwise(quotient, 1.0, x)
    return elementwise(operations.power, x, y)


@replaces(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if len(choices) == 0:
        return np.nonzero(condition)
    if len(choices) != 2 or not are_numeric((condition, *choices)):
        return NotImplemented
    return np.asarray(elementwise(operations.where, condition, *choices))


def clip(a: Any, min: Any = None, max: Any = None) -> Any:
    if min is None:
        return NotImplemented if max is None else np.minimum(a, max)
    if max is None:
        return np.maximum(a, min)
    return (
        elementwise(operations.clip, a, min, max) if are_numeric((a, min, max)) else NotImplemented
    )


@replaces(np.clip)
def clip_by_either_name(a: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    return clip(a, **named) if a_min is None and a_max is None else clip(a, a_min, a_max, **named)


@replaces(np.round, np.around)
def rounded(a: Any, decimals: Any = 0) -> Any:
    if isinstance(a, int) and dtype_of(a) is int:
        require(decimals >= 0)
        return a
    if dtype_of(a) is not float:
        return NotImplemented
    require(abs(decimals) <= 22)  # so that the power is exact
    scale = math.pow(10, abs(decimals))
    up, down = (scale, 1.0) if decimals >= 0 else (1.0, scale)
    return elementwise(
        lambda x: quotient(machine("roundeven", float, quotient(x * up, down)) * down, up), a
    )


@replaces(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    if not are_numeric((a, b, rtol, atol)):
        return NotImplemented
    return elementwise(operations.isclose, a, b, rtol, atol)


@replaces(np.nan_to_num)
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if isinstance(x, int) and dtype_of(x) is int:
        return x
    if dtype_of(x) is not float:
        return NotImplemented
    high, low = LARGEST if posinf is None else posinf, -LARGEST if neginf is None else neginf
    return elementwise(
        lambda x: float(nan if x != x else x if math.isfinite(x) else high if x > 0 else low), x
    )


@replaces(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    if not are_numeric((p, x)) or np.ndim(p) != 1:
        return NotImplemented
    coefficients = np.asarray(p)

    def horner(point: Any) -> Any:
        total = operations.common(point, dtype_of(p)(0))(0)
        for coefficient in coefficients:
            total = operations.add(operations.multiply(total, point), coefficient)
        return total

    return elementwise(horner, x)
