"""Draws the values of a vague prior in to where Stan would start. Not compiled."""

import math

from lazymc.density.bounds import constrain, unconstrain
from lazymc.distributions.base import Distribution

REACH = 2.0  # of the new values, on the unconstrained scale
LEAST_DENSITY = -3.0  # the log prior there, less that at the median


def moderated(dist: Distribution, z: float) -> float:
    """The coordinate to take in place of one. It keeps their order."""
    bounds = None if dist.discrete else dist.bounds()
    if bounds is None or not is_vague(dist, bounds):
        return z
    return dist.to_normal(constrain(REACH * math.erf(z / math.sqrt(2)), *bounds)[0])


def is_vague(dist: Distribution, bounds: tuple[float, float]) -> bool:
    """Whether a prior is wider than the new values are spread, and is not low among them.

    `HalfNormal(100)` is not. Chains that come down from it meet modes that climbs seldom reach.
    """

    def height(position: float) -> float:
        value, log_slope = constrain(position, *bounds)
        return dist.log_density(value) + log_slope

    low, median, high = (unconstrain(dist.from_normal(z), *bounds) for z in (-1.0, 0.0, 1.0))
    if not math.isfinite(median):
        return True
    return high - low > 2 * REACH and height(0.0) > height(median) + LEAST_DENSITY
