"""Partial centring: a parameterisation of a normal choice between its coordinate and its value.

A pseudo-observation stands for all that comes after the choice, as a factor `exp(shift x -
precision x² / 2)`. The prior times that factor is a normal, and the position is the choice's
coordinate in it. If the pseudo-observation is right, the position is standard normal whatever the
parents are. If it is wrong, the map is still one to one, so the posterior does not change.
"""

import math
from typing import Any

from lazymc.compiler.primitives import fields_of, outlined
from lazymc.distributions import LogNormal, Normal
from lazymc.distributions.base import Distribution

PseudoObservation = tuple[float, float]  # precision and shift
NO_PSEUDO_OBSERVATION = (0.0, 0.0)


def is_normal(dist: Distribution) -> bool:
    """Whether the transformed value is."""
    return type(dist) is Normal or type(dist) is LogNormal


def moments(dist: Distribution) -> tuple[float, float]:
    """The mean and the standard deviation of such a value."""
    mean, sd = fields_of(dist)
    return float(mean), float(sd)


@outlined
def follow(
    pseudo: PseudoObservation, mean: float, sd: float, position: float
) -> tuple[float, float, float]:
    """The transformed value, the coordinate, and the log of the coordinate's derivative.

    The value uses `mean` once, so that a recurrence stays a chain of sums and products.
    """
    precision, shift = pseudo
    gain = 1 + precision * (sd * sd)
    share = 1 / math.sqrt(gain)
    spread = share * sd
    own = position + shift * spread
    value = mean * (share * share) + spread * own
    return value, share * (own - precision * (spread * mean)), -0.5 * math.log(gain)


def position_of(pseudo: Any, value: Any, coordinate: Any, sd: Any) -> Any:
    """The inverse of `follow`, for numbers or arrays."""
    precision, shift = pseudo
    return (coordinate + sd * (precision * value - shift)) / (1 + precision * sd * sd) ** 0.5
