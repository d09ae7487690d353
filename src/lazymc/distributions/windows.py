"""The part of a distribution between two values, as `Truncated` keeps it."""

import math
from typing import Any

from lazymc.compiler.primitives import seldom, survives
from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import ROUNDING
from lazymc.distributions.tails import log_normal_mass

NARROW = 1e-6  # coordinates this close have lost six digits of the probability between them
LEVEL = 1e-4  # a log density that changes by less is taken to be constant
FINEST = 1e-11  # the least gap between coordinates, relative to their size, that is any use
FARTHEST_WINDOW = 1e5  # beyond this coordinate, log densities cancel to fewer than six digits


def log_mass_between(dist: Any, low: float, high: float, start: float, end: float) -> float:
    """The log probability between two values, whose coordinates are `start` and `end`."""
    if end - start < NARROW and not dist.discrete and is_level(dist, low, high):
        return float(math.log(high - low) + dist.log_density(0.5 * low + 0.5 * high))
    return log_normal_mass(start, end)


@seldom
def is_level(dist: Any, low: float, high: float) -> bool:
    """Whether the density is positive and nearly the same at two values and half way between."""
    if not 0 < high - low < math.inf:
        return False
    middle = dist.log_density(0.5 * low + 0.5 * high)
    return bool(abs(dist.log_density(low) - middle) + abs(dist.log_density(high) - middle) < LEVEL)


def is_resolved(start: float, end: float) -> bool:
    """Whether floats can tell the probability between two coordinates, and draw from it."""
    if not (start < FARTHEST_WINDOW and end > -FARTHEST_WINDOW):
        return False
    return end - start >= FINEST * max(start, -end, 1.0)


def nearby(dist: Distribution) -> list[Distribution]:
    """A distribution, and the valid ones that differ by a rounding error in one parameter."""
    values = dist.parameters()
    nudged = [
        dist.with_parameters((*values[:i], value + step, *values[i + 1 :]))
        for i, value in enumerate(values)
        for step in (-ROUNDING, ROUNDING)
        if isinstance(value, float)
    ]
    return [dist, *(other for other in nudged if survives(other.__post_init__))]


def whole_above(x: float) -> float:
    """The least whole number from `x` up, or the infinity that `x` is."""
    return float(math.ceil(x)) if math.isfinite(x) else float(x)
