"""Between coordinates and probabilities, without losing either tail.

A probability near 1 has lost its digits, so everything here works from the smaller tail.
"""

import math
import sys
from typing import Any

from scipy.special.cython_special import ndtri, ndtri_exp

TINY = sys.float_info.min
HUGE = sys.float_info.max
LARGEST_COUNT = 2**62  # leaves room for arithmetic in 64 bits
SQRT_HALF = math.sqrt(0.5)
LOG_2 = math.log(2.0)
LOG_SQRT_2PI = 0.5 * math.log(2.0 * math.pi)


def clamp(x: float, low: float, high: float) -> float:
    """The float nearest to `x` between two bounds."""
    return float(low if x < low else high if x > high else x)


def log_or_minus_inf(x: float) -> float:
    """The logarithm, extended to 0."""
    return math.log(x) if x > 0 else -math.inf


def normal_cdf(z: float) -> float:
    """The standard normal probability below `z`. It is never 0, so it has a logarithm."""
    p = 0.5 * math.erfc(-SQRT_HALF * z)
    return p if p > TINY else TINY


def normal_quantile(p: float) -> float:
    """The coordinate with probability `p` below it."""
    z: float = ndtri(p)
    return z


def coordinate(below: float, above: float) -> float:
    """The coordinate that splits the probability as given."""
    return normal_quantile(below) if below < above else -normal_quantile(above)


def exponential_from_normal(z: float) -> float:
    """The standard exponential value at a coordinate: minus the log probability above it."""
    return -math.log1p(-normal_cdf(z)) if z < 0 else -math.log(normal_cdf(-z))


def exponential_to_normal(x: float) -> float:
    """The coordinate of a standard exponential value."""
    z: float = -ndtri_exp(-float(x)) if x > 0 else -math.inf
    return z


def is_count(x: float) -> bool:
    """Whether `x` is one of 0, 1, 2, ..."""
    return 0 <= x < math.inf and x % 1 == 0


def search_count(dist: Any, z: float, guess: float, top: int) -> int:
    """The least count up to `top` whose `to_normal` reaches `z`, searching out from a guess."""
    high = min(int(clamp(guess, 0.0, LARGEST_COUNT)), top)
    low, step = high - 1, 1
    if dist.to_normal(high) >= z:
        while low >= 0 and dist.to_normal(low) >= z:
            low, high, step = max(low - step, -1), low, 2 * step
    else:
        low, high = high, min(high + 1, top)
        while high < top and dist.to_normal(high) < z:
            low, high, step = high, high + min(step, top - high), 2 * step
    while high - low > 1:
        middle = low + (high - low) // 2
        if dist.to_normal(middle) >= z:
            high = middle
        else:
            low = middle
    return high
