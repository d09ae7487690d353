"""Distributions that pick one of finitely many values."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.parameters import Integer, Probability
from lazymc.distributions.tails import (
    coordinate,
    is_count,
    log_or_minus_inf,
    normal_cdf,
    normal_quantile,
)


@dataclass(frozen=True)
class Bernoulli(Distribution):
    """`True` with probability `p`. It observes 0 and 1 too."""

    p: Probability
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if x == 1:
            return log_or_minus_inf(self.p)
        return math.log1p(-float(self.p)) if x == 0 and self.p < 1 else -math.inf

    def from_normal(self, z: float) -> bool:
        return bool(z > -normal_quantile(float(self.p)))

    def to_normal(self, x: float) -> float:
        return -math.inf if x < 0 else -normal_quantile(float(self.p)) if x < 1 else math.inf

    def from_number(self, number: float) -> bool:
        return bool(number)


@dataclass(frozen=True)
class DiscreteUniform(Distribution):
    """Any integer from `low` to `high`, both included, with equal probability."""

    low: Integer
    high: Integer
    discrete: ClassVar[bool] = True

    def check(self) -> None:
        if self.low > self.high:
            self.refuse("`low` must not be above `high`")

    def log_density(self, x: float) -> float:
        inside = self.low <= x <= self.high and x % 1 == 0
        return -math.log(self.high - self.low + 1) if inside else -math.inf

    def from_normal(self, z: float) -> int:
        margin = int((self.high - self.low + 1) * normal_cdf(-abs(z)))
        return int(self.low) + margin if z < 0 else int(self.high) - margin

    def to_normal(self, x: float) -> float:
        size = self.high - self.low + 1
        return coordinate(max((x - self.low + 1) / size, 0.0), max((self.high - x) / size, 0.0))


@dataclass(frozen=True)
class Categorical(Distribution):
    """One of `values`, or else of 0, 1, 2, ..., with chances in proportion to `probs`."""

    probs: Any
    values: Any = None
    discrete: ClassVar[bool] = True

    def log_density(self, x: Any) -> float:
        if not (is_count(x) and x < len(self.probs)):
            return -math.inf
        return log_or_minus_inf(self.probs[int(x)] / sum(self.probs))

    def from_normal(self, z: float) -> int:
        last = len(self.probs) - 1
        remaining = normal_cdf(-abs(z))
        total = sum(self.probs)
        index, step = (0, 1) if z < 0 else (last, -1)
        for _ in range(last):
            remaining -= self.probs[index] / total
            if remaining <= 0:
                break
            index += step
        return index

    def to_normal(self, x: float) -> float:
        below = above = 0.0
        for index, weight in enumerate(self.probs):
            if index <= x:
                below += weight
            else:
                above += weight
        return coordinate(below / (below + above), above / (below + above))

    def compose(self, site: Site) -> Any:
        if self.values is None:
            return site.choose(0, self)
        return self.values[site.choose(0, Categorical(self.probs))]
