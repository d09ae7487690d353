"""Distributions on the positive numbers."""

import math
from dataclasses import dataclass

from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import Positive
from lazymc.distributions.tails import (
    HUGE,
    TINY,
    clamp,
    exponential_from_normal,
    exponential_to_normal,
)


@dataclass(frozen=True)
class Exponential(Distribution):
    """A waiting time with mean 1 / rate."""

    rate: Positive

    def log_density(self, x: float) -> float:
        return math.log(self.rate) - self.rate * x if x >= 0 else -math.inf

    def from_normal(self, z: float) -> float:
        return clamp(exponential_from_normal(z) / self.rate, TINY, HUGE)

    def to_normal(self, x: float) -> float:
        return exponential_to_normal(self.rate * x)
