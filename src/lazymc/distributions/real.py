"""Distributions on the whole real line."""

import math
from dataclasses import dataclass

from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import Positive, Real
from lazymc.distributions.tails import LOG_SQRT_2PI


@dataclass(frozen=True)
class Normal(Distribution):
    """The normal distribution, by its mean and standard deviation."""

    mean: Real
    sd: Positive

    def log_density(self, x: float) -> float:
        z: float = (x - self.mean) / self.sd
        return -0.5 * z * z - (math.log(self.sd) + LOG_SQRT_2PI)

    def from_normal(self, z: float) -> float:
        return float(self.mean + self.sd * z)

    def to_normal(self, x: float) -> float:
        return float((x - self.mean) / self.sd)
