"""Normal effects that are made to sum to 0, so that they cannot take the place of an intercept."""

import math
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.distributions.base import Site
from lazymc.distributions.definite import TOLERANCE
from lazymc.distributions.real import Normal
from lazymc.distributions.vectors import VectorValued
from lazymc.errors import fail


@dataclass(frozen=True)
class ZeroSumNormal(VectorValued):
    """`size` independent values of Normal(0, sd), less their mean.

    Its choices are `size - 1` such values, which a reflection takes to the plane of sum 0. That
    keeps lengths, so the density on the plane is theirs.
    """

    sd: Any
    size: Any

    def check(self) -> None:
        self.check_above("sd", self.sd, 0)
        self.check_size(self.size, 1)

    def log_density(self, x: Any) -> float:
        values, normal = self.vector(x, int(self.size)), Normal(0.0, float(self.sd))
        if not sums_to_zero(values):
            return -math.inf
        return float(normal.log_likelihood(values) - normal.log_density(0.0))

    def compose(self, site: Site) -> Any:
        size, normal = int(self.size), Normal(0.0, float(self.sd))
        values = np.zeros(size)
        for i in range(size - 1):
            values[i] = site.choose(i, normal)
        last = -float(values.sum()) / math.sqrt(size)
        values += last / (math.sqrt(size) + 1.0)
        values[size - 1] = last
        return values

    def decompose(self, value: Any) -> list[float]:
        values = self.vector(value, int(self.size))
        if not sums_to_zero(values):
            fail(f"{self.describe()} cannot start at values that sum to {values.sum()}")
        return [float(x - values[-1] / (math.sqrt(self.size) + 1.0)) for x in values[:-1]]


def sums_to_zero(values: Any) -> bool:
    size = np.abs(values).sum()
    return bool(size < math.inf and abs(values.sum()) <= TOLERANCE * size)
