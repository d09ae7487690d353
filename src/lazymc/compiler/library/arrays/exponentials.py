"""`exp` and `log` without branches, tables or calls, so that loops over them vectorise.

Both are within about one unit in the last place. The reduction of `log` is that of fdlibm.
"""

import math
from typing import Any

from lazymc.compiler.library.arrays.layout import contiguous, select
from lazymc.compiler.library.intrinsics import fixed_range, machine, offset
from lazymc.compiler.library.registry import inlined, replaces
from lazymc.compiler.primitives import add_in_any_order, float_bits, outlined, sum_of_logs

LN2_HIGH = 6.93147180369123816490e-01  # its low bits are zero, so whole multiples of it are exact
LN2_LOW = 1.90821492927058770002e-10
LN2, LOG2_E, SQRT_2 = math.log(2), 1 / math.log(2), math.sqrt(2)
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which is left in the low bits
ROUNDER_BITS = float_bits(ROUNDER)
SQRT_HALF_BITS = float_bits(math.sqrt(0.5))
SMALLEST_NORMAL = 2.0**-1022
FADED = 300.0
MOST_FACTORS = 1024  # a product of so many, each within a factor of sqrt(2) of 1, is a normal float

# Taylor coefficients, highest first: of (exp(r) - 1 - r) / r^2, and (2 atanh(s) - 2 s) / s^3.
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
LOG_SERIES = tuple(2 / k for k in range(21, 1, -2))


def multiply_add(x: float, y: float, z: float) -> Any:
    """`x * y + z`, in one instruction where the processor has it."""
    return machine("llvm.fmuladd.f64", float, x, y, z)


def quotient(x: Any, y: Any) -> Any:
    """`x / y`, which is infinite or NaN where CPython would raise."""
    return machine("fdiv", float, float(x), float(y))


@inlined
def series(coefficients: Any, x: float) -> Any:
    """Horner's rule on pairs of terms, so that half as many steps wait for one another."""
    total, square = multiply_add(coefficients[0], x, coefficients[1]), x * x
    for k in fixed_range(len(coefficients) // 2 - 1):
        pair = multiply_add(coefficients[2 * k + 2], x, coefficients[2 * k + 3])
        total = multiply_add(total, square, pair)
    return total


def power_of_two(exponent: int) -> Any:
    return machine("bitcast", float, machine("shl", int, machine("add", int, exponent, 1023), 52))


@inlined
def exp_in_parts(x: float) -> Any:
    """A float within a factor of sqrt(2) of 1, and a power of 2 to scale it by."""
    shifted = multiply_add(x, LOG2_E, ROUNDER)
    whole = shifted - ROUNDER
    r = multiply_add(whole, -LN2_LOW, multiply_add(whole, -LN2_HIGH, x))
    near_one = 1.0 + multiply_add(r * r, series(EXP_SERIES, r), r)
    return near_one, machine("sub", int, float_bits(shifted), ROUNDER_BITS)


@inlined
def decay(x: float) -> Any:
    """`exp(-abs(x))` in fewer steps, but never below `exp(-FADED)`."""
    near_one, exponent = exp_in_parts(select(abs(x) > FADED, -FADED, -abs(x)))
    return near_one * power_of_two(exponent)


@inlined
def exp(x: float) -> Any:
    vanishes = x < -746.0  # to underflow is slow; NaN stays
    near_one, exponent = exp_in_parts(select(vanishes, 0.0, select(x > 710.0, 710.0, x)))
    half = exponent >> 1  # 2 ** exponent itself may not be a normal float
    scaled = near_one * power_of_two(half) * power_of_two(machine("sub", int, exponent, half))
    return select(vanishes, 0.0, scaled)


@inlined
def factors_of(x: float) -> Any:
    """A positive float as one within a factor of sqrt(2) of 1, and a power of 2 to scale it by."""
    tiny = x < SMALLEST_NORMAL
    bits = float_bits(x * select(tiny, 2.0**54, 1.0))
    exponent = machine("sub", int, bits, SQRT_HALF_BITS) >> 52
    near_one = machine(
        "bitcast", float, machine("sub", int, bits, machine("shl", int, exponent, 52))
    )
    shifted = machine("bitcast", float, machine("add", int, exponent, ROUNDER_BITS))
    return near_one, shifted - select(tiny, ROUNDER + 54, ROUNDER)


@replaces(sum_of_logs)
@outlined
def log_of_product(numbers: Any) -> Any:
    total, items = 0.0, contiguous(numbers)._items
    for start in range(0, len(numbers), MOST_FACTORS):
        product, power, block = 1.0, 0.0, offset(items, start)
        for i in range(min(len(numbers) - start, MOST_FACTORS)):
            near_one, exponent = factors_of(float(block[i]))
            product = machine("fmul reassoc", float, product, near_one)
            power = add_in_any_order(power, exponent)
        total += machine("log", float, product) + power * math.log(2)
    return total


@inlined
def corrected_log(x: float, correction: float) -> Any:
    """`log(x) + correction`, for a correction no larger than a rounding error."""
    near_one, whole = factors_of(x)
    f = near_one - 1
    s, half_square = quotient(f, 2.0 + f), 0.5 * f * f
    rest = multiply_add(s * s, series(LOG_SERIES, s * s), half_square)
    small = multiply_add(s, rest, multiply_add(whole, LN2_LOW, correction))
    result = multiply_add(whole, LN2_HIGH, f - (half_square - small))
    unusual = select(x == 0.0, -math.inf, select(x < 0.0, math.nan, x))
    return select((x > 0.0) & (x < math.inf), result, unusual)


def log(x: float) -> Any:
    return corrected_log(x, 0.0)


def log1p(x: float) -> Any:
    rounded = 1.0 + x
    return corrected_log(rounded, quotient(x - (rounded - 1.0), rounded))


@inlined
def log1p_of_share(x: float) -> Any:
    """The same for `x` from 0 to 1, in half the steps and to a few units in the last place."""
    doubled = x > SQRT_2 - 1
    s = quotient(x - select(doubled, 1.0, 0.0), x + select(doubled, 3.0, 2.0))
    return multiply_add(
        s, multiply_add(s * s, series(LOG_SERIES, s * s), 2.0), select(doubled, LN2, 0.0)
    )


def logaddexp(x: float, y: float) -> Any:
    gap = select(x == y, 0.0, machine("fabs", float, x - y))  # equal infinities have no difference
    return select(x > y, x, y) + log1p_of_share(exp(-gap))


def expit(x: float) -> Any:
    return quotient(1.0, 1.0 + exp(-x))


def log_expit(x: float) -> Any:
    return -logaddexp(0.0, -x)
