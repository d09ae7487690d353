"""Distributions of maxima, and of values above a threshold."""

import math
from typing import ClassVar

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, OnTheLine
from lazymc.distributions.parameters import Positive, Real
from lazymc.distributions.tails import (
    HUGE,
    NEAR_HUGE,
    clamp,
    exp_or_inf,
    exponential_from_normal,
    exponential_to_normal,
    log_exponential_to_normal,
    strictly_inside,
)


@dataclass(frozen=True)
class Gumbel(OnTheLine):
    """A maximum, which is at most x with probability exp(-exp(-(x - loc) / scale))."""

    loc: Real
    scale: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        shortfall: float = (self.loc - x) / self.scale
        if not math.isfinite(shortfall):
            return -math.inf
        return shortfall - exp_or_inf(shortfall) - math.log(self.scale)

    def from_normal(self, z: float) -> float:
        return clamp(self.loc - self.scale * math.log(exponential_from_normal(-z)), -HUGE, HUGE)

    def to_normal(self, x: float) -> float:
        return -log_exponential_to_normal((self.loc - x) / self.scale)

    def log_below(self, x: float) -> float:
        return -exp_or_inf((self.loc - x) / self.scale)


@dataclass(frozen=True)
class Pareto(Distribution):
    """A value from `scale` up, which exceeds x with probability (scale / x)**shape."""

    shape: Positive
    scale: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not self.scale <= x < math.inf:
            return -math.inf
        return math.log(self.shape) - math.log(x) + self.log_above(x)

    def from_normal(self, z: float) -> float:
        x = self.scale * exp_or_inf(exponential_from_normal(z) / self.shape)
        return strictly_inside(x, self.scale, math.inf)

    def to_normal(self, x: float) -> float:
        return exponential_to_normal(-self.log_above(x))

    def log_above(self, x: float) -> float:
        excess = max((x - self.scale) / self.scale, 0.0)
        log_ratio = math.log1p(excess) if excess < HUGE else math.log(x) - math.log(self.scale)
        return float(-self.shape * log_ratio)

    def bounds(self) -> tuple[float, float]:
        return float(self.scale), math.inf

    def resolves(self, x: float) -> bool:
        return bool(self.scale * (1.0 + 1e-10) < x < NEAR_HUGE)
