"""Quantiles that have no formula, found from a distribution's `to_normal`."""

import math
from typing import Any

from lazymc.compiler.primitives import intercepted, outlined
from lazymc.distributions.tails import (
    HUGE,
    LOG_SQRT_2PI,
    NEAR_HUGE,
    clamp,
    exp_or_inf,
    normal_cdf,
    strictly_inside,
)

LARGEST_COUNT = 2**62  # leaves room for arithmetic in 64 bits


@outlined
def solve(dist: Any, z: float, guess: float) -> float:
    """The number whose `to_normal` is `z`, by Newton's method inside a shrinking bracket."""
    low, high = -HUGE, HUGE
    x, last_miss = clamp(guess, low, high), math.inf
    for _ in range(200):
        reached: float = dist.to_normal(x)
        miss = abs(z - reached)
        if reached < z:
            low = x
        else:
            high = x
        log_slope = dist.log_density(x) + 0.5 * reached * reached + LOG_SQRT_2PI
        following = x + (z - reached) * exp_or_inf(-log_slope)
        if miss < 1e-8 and low <= following <= high:
            return following  # the error of a Newton step is about the square of the miss
        if not (low < following < high and miss < 0.3 * last_miss):
            # Halving on this scale crosses the whole range of floats in a dozen steps.
            following, miss = math.sinh(0.5 * (math.asinh(low) + math.asinh(high))), math.inf
            if not low < following < high:
                break
        x, last_miss = following, miss
    return x


def quantile_by_bisection(dist: Any, z: float) -> Any:
    """The least value whose `to_normal` reaches `z`, even if that is a point mass.

    The search widens from 0 only as it must, since a user's formula may overflow far out.
    """
    first, last = dist.bounds() or (-math.inf, math.inf)

    def reaches(x: float) -> bool:
        inside = x > first or (x == first and dist.is_point_mass(x))
        return bool(x >= last or (inside and dist.to_normal(x) >= z))

    low, high, step = 0.0, 0.0, 1.0
    if reaches(0.0):
        while step < NEAR_HUGE and reaches(-step):
            high, step = -step, 2.0 * step
        low = -step
    else:
        while step < NEAR_HUGE and not reaches(step):
            low, step = step, 2.0 * step
        high = step
    while True:
        middle = 0.5 * (low + high)
        if dist.discrete:
            middle -= middle % 1
        elif low == 0 or high == 0:  # halving would take a thousand steps to the least floats
            middle /= 512.0
        if not low < middle < high:
            break
        low, high = (low, middle) if reaches(middle) else (middle, high)
    if dist.is_point_mass(high):
        return dist.from_number(high)
    if intercepted():  # halving leaves no derivative on a tape; a step of Newton's method does
        slope = exp_or_inf(dist.log_density(high) + 0.5 * z * z + LOG_SQRT_2PI)
        miss = z - dist.to_normal(high)
        high += miss / slope if abs(miss) < 1e-9 and slope > 0 else 0.0
    return dist.from_number(strictly_inside(high, first, last))


@outlined
def search_count(dist: Any, z: float, guess: float, top: int) -> int:
    """The least count up to `top` whose `to_normal` reaches `z`, searching out from a guess."""
    high = min(int(min(guess, float(LARGEST_COUNT))), top) if guess > 0 else 0
    low, step = high - 1, 1
    if dist.to_normal(high) >= z:
        while low >= 0 and dist.to_normal(low) >= z:
            low, high, step = max(low - step, -1), low, step + min(step, low)
    else:
        low, high = high, min(high + 1, top)
        while high < top and dist.to_normal(high) < z:
            low, high, step = high, high + min(step, top - high), step + min(step, top - high)
    while high - low > 1:
        middle = low + (high - low) // 2
        if dist.to_normal(middle) >= z:
            high = middle
        else:
            low = middle
    return high


def can_sum(mean: float, z: float) -> bool:
    """Whether `sum_masses` is quick, and stops before rounding hides the upper tail."""
    return mean < 50 and z < 4


def sum_masses(z: float, first: float, a: float, b: float) -> int:
    """The count at `z`, when 0 has mass `first` and k has a + b / k times the mass of k - 1."""
    count, mass = 0, first
    remaining = normal_cdf(z) - mass
    while remaining > 0 and mass > 0:
        count += 1
        mass *= a + b / count
        remaining -= mass
    return count


def approximate_count(mean: float, p: float, z: float) -> float:
    """A Cornish-Fisher expansion whose floor is nearly the binomial count at `z`.

    With p = 0 it is that of a Poisson count, and with p < 0 of a negative binomial one.
    """
    q = 1.0 - p
    sd = math.sqrt(mean * q)
    skew = (2.0 + 2.0 * p + (q - p) * z * z) / 6.0
    kurtosis = z * (14.0 * p * q - 2.0 - (1.0 + 2.0 * p * q) * z * z) / (72.0 * max(sd, 1.0))
    return mean + sd * z + skew + kurtosis


def settles(guess: float, variance: float, z: float) -> bool:
    """Whether `approximate_count`, with 0 <= p <= 1/2, is too far from an integer to be wrong."""
    if not (8 < variance < 1e15 and abs(z) < 3 and guess > 8):
        return False
    error = (4.0 + z * z * (2.0 + z * z)) / (80.0 * variance) + 1e-15 * guess
    return error < guess - math.floor(guess) < 1.0 - error
