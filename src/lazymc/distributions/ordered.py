"""Order statistics: independent draws, sorted."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import compiled, text_code
from lazymc.deferred import dataclass
from lazymc.distributions.base import ComponentSite, Distribution, Site
from lazymc.distributions.modified import check_one_number
from lazymc.distributions.tails import TINY, log_normal_cdf, log_normal_quantile
from lazymc.distributions.vectors import VectorValued
from lazymc.errors import brief, fail

NEXT_IN_ORDER = text_code("NextInOrder")


@dataclass(frozen=True)
class Ordered(VectorValued):
    """`size` independent values of `dist`, in increasing order."""

    dist: Any
    size: Any

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool(self.dist.discrete)

    def check(self) -> None:
        if not compiled():
            check_one_number(self, self.dist)
        if self.dist.batched():
            self.refuse(
                "`dist` must have one number for each parameter",
                "to sort draws from different distributions, write `np.sort(sample(dist))`.",
            )
        self.check_size(self.size, 0)

    def log_density(self, x: Any) -> float:
        """Each order of the draws counts, but those that only exchange equal ones count once."""
        values = self.vector(x, int(self.size))
        total, repeats = math.lgamma(len(values) + 1.0), 1
        for i in range(len(values)):
            value = float(values[i])
            if i > 0 and value < values[i - 1]:
                return -math.inf
            tied = i > 0 and value == values[i - 1] and self.dist.is_point_mass(value)
            repeats = repeats + 1 if tied else 1
            total += self.dist.log_density(value) - math.log(repeats)
        return total

    def goes_in_turn(self) -> bool:
        """Whether each value is chosen given the one before, so that the density is smooth."""
        has_quantiles = type(self.dist).from_normal is not Distribution.from_normal
        return has_quantiles and not self.dist.has_point_masses and not self.dist.discrete

    def compose(self, site: Site) -> Any:
        size = int(self.size)
        if not self.goes_in_turn():
            draws = [self.dist.compose(ComponentSite(site, i, size)) for i in range(size)]
            return np.sort(np.array(draws))
        values, last = np.empty(size), -math.inf
        for i in range(size):
            values[i] = last = site.choose(i, NextInOrder(self.dist, last, size - i))
        return values

    def decompose(self, value: Any) -> list[float]:
        values = self.vector(value, int(self.size)).tolist()
        if values != sorted(values):
            fail(f"{self.describe()} cannot start at {brief(values)}, which is not in order")
        if self.goes_in_turn():
            return [float(x) for x in values]
        return [number for x in values for number in self.dist.decompose(x)]


@dataclass(frozen=True)
class NextInOrder(Distribution):
    """The least of `count` values of a continuous `dist`, given that all are from `last` up."""

    dist: Any
    last: Any
    count: Any

    @property
    def family(self) -> int:  # type: ignore[override]
        return mix(NEXT_IN_ORDER, self.dist.family)

    def log_density(self, x: float) -> float:
        log_one = self.dist.log_density(x) if x >= self.last else -math.inf
        if log_one == -math.inf:
            return -math.inf
        log_others = (self.count - 1) * self.log_one_above(x) if self.count > 1 else 0.0
        return float(math.log(self.count) + log_one + log_others - self.dist.log_sf(self.last))

    def log_one_above(self, x: float) -> float:
        """The log probability that any one of the values is above `x`."""
        return float(self.dist.log_sf(x) - self.dist.log_sf(self.last))

    def from_normal(self, z: float) -> float:
        log_above = self.dist.log_sf(self.last) + log_normal_cdf(-z) / self.count
        x = self.dist.from_normal(-log_normal_quantile(min(log_above, -TINY)))
        return max(float(x), float(self.last))

    def to_normal(self, x: float) -> float:
        return -log_normal_quantile(self.count * self.log_one_above(x))

    def bounds(self) -> tuple[float, float] | None:
        own = self.dist.bounds()
        return own and (max(own[0], float(self.last)), float(own[1]))

    def resolves(self, x: float) -> bool:
        return bool(x > self.last and self.dist.resolves(x))
