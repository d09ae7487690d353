"""Distributions on 0, 1, 2, ..."""

import math
from dataclasses import dataclass
from typing import ClassVar

from scipy.special.cython_special import gammainc, gammaincc

from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import NonNegative
from lazymc.distributions.tails import LARGEST_COUNT, coordinate, is_count, search_count


@dataclass(frozen=True)
class Poisson(Distribution):
    """The number of events, when `rate` are expected."""

    rate: NonNegative
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not is_count(x) or self.rate == 0:
            return 0.0 if x == 0 else -math.inf
        return float(x * math.log(self.rate) - self.rate - math.lgamma(x + 1))

    def from_normal(self, z: float) -> int:
        return search_count(self, z, self.rate + math.sqrt(self.rate) * z, LARGEST_COUNT)

    def to_normal(self, x: float) -> float:
        if x < 0:
            return -math.inf
        return coordinate(gammaincc(x + 1.0, float(self.rate)), gammainc(x + 1.0, float(self.rate)))
