"""`sin`, `cos` and `hypot` without branches, tables or calls, so that loops over them vectorise.

All are within about two units in the last place. Angles are reduced as by Cody and Waite.
"""

import math
from typing import Any

from lazymc.compiler.library.arrays.exponentials import ROUNDER, multiply_add, series
from lazymc.compiler.library.arrays.layout import raveled, select
from lazymc.compiler.library.intrinsics import machine
from lazymc.compiler.library.registry import inlined
from lazymc.compiler.primitives import float_bits, outlined

# These add up to pi / 2. All but the last have 27 bits, so their multiples up to 2 ** 26 are exact.
RIGHT_ANGLE = (
    1.570796325802803,
    9.920935739593517e-10,
    5.721188709663575e-18,
    1.6446256936324258e-26,
)
LARGEST_ANGLE = 1e8

# Taylor coefficients in r^2, highest first: of (sin(r) - r) / r^3, and (cos(r) - 1) / r^2.
SIN_SERIES = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(17, 1, -2))
COS_SERIES = tuple((-1) ** (k // 2) / math.factorial(k) for k in range(16, 0, -2))


@outlined
def are_reducible(angles: Any) -> bool:
    """Whether `sin` and `cos` hold for all of an array."""
    small = True
    for angle in raveled(angles):
        small &= machine("fabs", float, float(angle)) < LARGEST_ANGLE
    return small


@inlined
def shifted_sin(x: float, right_angles: int) -> Any:
    """`sin(x + right_angles * pi / 2)`."""
    shifted = multiply_add(x, 2 / math.pi, ROUNDER)
    whole, r = shifted - ROUNDER, x
    for piece in RIGHT_ANGLE:
        r = multiply_add(whole, -piece, r)
    square = r * r
    sine = multiply_add(r * square, series(SIN_SERIES, square), r)
    cosine = multiply_add(square, series(COS_SERIES, square), 1.0)
    quadrant = machine("add", int, float_bits(shifted), right_angles)
    result = select(quadrant & 1 == 0, sine, cosine)
    return select(quadrant & 2 == 0, result, -result)


def sin(x: float) -> Any:
    return select(x == 0.0, x, shifted_sin(x, 0))  # zero keeps its sign


def cos(x: float) -> Any:
    return shifted_sin(x, 1)


@inlined
def hypot(x: float, y: float) -> Any:
    x, y = machine("fabs", float, x), machine("fabs", float, y)
    huge, tiny = x + y > 2.0**500, x + y < 2.0**-500  # their squares would leave the range
    scale = select(huge, 2.0**-600, select(tiny, 2.0**600, 1.0))
    u, v = x * scale, y * scale
    root = machine("sqrt", float, multiply_add(u, u, v * v))
    length = root * select(huge, 2.0**600, select(tiny, 2.0**-600, 1.0))
    return select((x == math.inf) | (y == math.inf), math.inf, length)
