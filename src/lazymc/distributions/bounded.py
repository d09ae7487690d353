"""Distributions on an interval."""

import math
from dataclasses import dataclass

from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import Real
from lazymc.distributions.tails import coordinate, normal_cdf


@dataclass(frozen=True)
class Uniform(Distribution):
    """Any number between `low` and `high`, with equal density."""

    low: Real
    high: Real

    def check(self) -> None:
        if not 0 < self.high - self.low < math.inf:
            self.refuse("`low` must be below `high`, by a finite amount")

    def log_density(self, x: float) -> float:
        inside = -math.log(self.high - self.low)
        return inside if self.low <= x <= self.high else -math.inf

    def from_normal(self, z: float) -> float:
        margin = (self.high - self.low) * normal_cdf(-abs(z))
        return float(self.low + margin if z < 0 else self.high - margin)

    def to_normal(self, x: float) -> float:
        width = self.high - self.low
        return coordinate(max((x - self.low) / width, 0.0), max((self.high - x) / width, 0.0))
