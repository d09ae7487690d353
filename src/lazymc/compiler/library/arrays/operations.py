"""NumPy's arithmetic on single elements.

Unlike Python's, it wraps on overflow and gives infinities and NaN rather than raising. A function
declines the kinds of number that NumPy refuses.
"""

import math
from typing import Any

from lazymc.compiler.library import numbers
from lazymc.compiler.library.arrays.conversion import wider
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.arrays.layout import select
from lazymc.compiler.library.intrinsics import dtype_of, machine, require
from lazymc.compiler.primitives import intercepted

FEW_FACTORS = 32


def common(x: Any, y: Any) -> Any:
    return wider(dtype_of(x), dtype_of(y))


def instruction(on_bools: str, on_ints: str, on_floats: str) -> Any:
    """The operation that is one instruction for each kind of number; "" for a kind without it."""

    def operation(x: Any, y: Any) -> Any:
        cls = common(x, y)
        name = on_floats if cls is float else on_ints if cls is int else on_bools
        return machine(name, cls, cls(x), cls(y)) if name else NotImplemented

    return operation


add = instruction("or", "add", "fadd")
subtract = instruction("", "sub", "fsub")
multiply = instruction("and", "mul", "fmul")
bitwise_and = instruction("and", "and", "")
bitwise_or = instruction("or", "or", "")
bitwise_xor = instruction("xor", "xor", "")
maximum = instruction("or", "llvm.smax.i64", "llvm.maximum.f64")
minimum = instruction("and", "llvm.smin.i64", "llvm.minimum.f64")


def passing_nan(extreme: Any, x: Any, y: Any) -> Any:
    """The extreme of two numbers, or else the one that is not NaN."""
    cls = common(x, y)
    return extreme(cls(y) if x != x else cls(x), cls(x) if y != y else cls(y))


def fmax(x: Any, y: Any) -> Any:
    return passing_nan(maximum, x, y)


def fmin(x: Any, y: Any) -> Any:
    return passing_nan(minimum, x, y)


def remainder(x: Any, y: Any) -> Any:
    if y == 0:
        return math.nan if common(x, y) is float else 0
    return x % y


def floor_divide(x: Any, y: Any) -> Any:
    if y == 0:
        return quotient(x, y) if common(x, y) is float else 0
    return x // y


def power(x: Any, y: Any) -> Any:
    if dtype_of(x) is float and dtype_of(y) is int and not intercepted() and 0 <= y < FEW_FACTORS:
        return by_squaring(x, y)
    if common(x, y) is float:
        return machine("pow", float, float(x), float(y))
    require(y >= 0)
    return numbers.integer_power(int(x), int(y))


def by_squaring(x: float, y: int) -> Any:
    """It takes a third of the time of `pow`, and loses no more than `y` units in the last place."""
    result = 1.0
    while y > 0:
        result, x, y = result * select(y & 1 == 1, x, 1.0), x * x, y >> 1
    return result


def square(x: Any) -> Any:
    return multiply(+x, x)


def square_root(x: Any) -> Any:
    return machine("sqrt", float, float(x))


def negative(x: Any) -> Any:
    if dtype_of(x) is bool:
        return NotImplemented
    return -x if dtype_of(x) is float else subtract(0, x)


def positive(x: Any) -> Any:
    return NotImplemented if dtype_of(x) is bool else x


def absolute(x: Any) -> Any:
    if dtype_of(x) is bool:
        return x
    return machine("fabs", float, x) if dtype_of(x) is float else maximum(x, negative(x))


def invert(x: Any) -> Any:
    return not x if dtype_of(x) is bool else bitwise_xor(x, -1)


def sign(x: Any) -> Any:
    return NotImplemented if dtype_of(x) is bool else where(x != x, x, (x > 0) - (x < 0))


def where(condition: Any, x: Any, y: Any) -> Any:
    cls = common(x, y)
    return select(bool(condition), cls(x), cls(y))


def clip(x: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(x, low), high)


def heaviside(x: Any, at_zero: Any) -> Any:
    return where(x == 0, float(at_zero), where(x != x, x, x > 0))


def isclose(x: Any, y: Any, rtol: Any, atol: Any) -> Any:
    near = abs(float(x) - y) <= atol + rtol * abs(float(y))
    return (near & math.isfinite(y)) | (x == y)


def comes_before(x: Any, y: Any) -> Any:
    """The order of sorting, in which NaN comes last."""
    return (x < y) | ((y != y) & (x == x))
