"""How two parts merge into one, column by column. A split is given their difference, and undoes it.

A variant keeps the first part's values or takes the mean of both, except in at most one column.
That one is a weight, an amplitude, a thickness or the like, or its logarithm, and is added up.
"""

import math

FIRST, MEAN, SUM, LOG_SUM = range(4)


def variant_count(dimension: int) -> int:
    return 2 + 4 * dimension


def recipe_for(variant: int, j: int) -> int:
    if variant >= 2 and (variant - 2) // 4 == j:
        return SUM + (variant - 2) // 2 % 2
    return variant % 2


def merged(recipe: int, one: float, other: float) -> float:
    if recipe == LOG_SUM:
        return one + soft_plus(other - one)
    return one if recipe == FIRST else (one + other) / (2 if recipe == MEAN else 1)


def split_first(recipe: int, whole: float, difference: float) -> float:
    """The first of two values, given what they merge into and the first less the second."""
    if recipe == LOG_SUM:
        return whole - soft_plus(-difference)
    if recipe == SUM:
        return (whole + difference) / 2
    return whole if recipe == FIRST else whole + difference / 2


def log_split_jacobian(variant: int) -> float:
    return -math.log(2) if variant >= 2 and (variant - 2) // 2 % 2 == 0 else 0.0


def soft_plus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))
