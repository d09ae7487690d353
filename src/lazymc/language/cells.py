"""A discrete value has a cell of coordinates. These draw from within it, and from outside it."""

import math
from typing import Any

from scipy.special.cython_special import log_ndtr, ndtr, ndtri, ndtri_exp

from lazymc.compiler.primitives import outlined
from lazymc.distributions.base import Distribution


def cell_of(dist: Distribution, value: Any) -> tuple[float, float]:
    """The least and greatest coordinates that give a discrete value."""
    return dist.to_normal(value - 1), dist.to_normal(value)


@outlined
def normal_outside(low: float, high: float, share: float) -> float:
    """The point that has `share` of the normal mass outside two bounds below it."""
    below, above = ndtr(low), ndtr(-high)
    mass = share * (below + above)
    return float(ndtri(mass) if mass < below else -ndtri(mass - below))


@outlined
def normal_between(low: float, high: float, share: float) -> float:
    """The point that has `share` of the normal mass between two bounds below it."""
    if low + high > 0:  # tail probabilities are precise on the left only
        low, high, share, sign = -high, -low, 1 - share, -1.0
    else:
        sign = 1.0
    log_high = log_ndtr(high)
    below = math.exp(log_ndtr(low) - log_high)
    z: float = ndtri_exp(log_high + math.log(below + share * (1 - below)))
    return sign * min(max(z, low), high)
