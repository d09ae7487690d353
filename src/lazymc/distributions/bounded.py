"""Distributions on an interval."""

import math
from typing import ClassVar

from scipy.special.cython_special import betainccinv, betaincinv

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.beta import LogOddsBeta, beta_to_normal, log_odds_density
from lazymc.distributions.parameters import Positive, Real, blame_order
from lazymc.distributions.poles import WithPoles
from lazymc.distributions.tails import (
    NEAR_TINY,
    TINY,
    coordinate,
    exp_or_inf,
    normal_cdf,
    strictly_inside,
)
from lazymc.errors import Arithmetic


@dataclass(frozen=True)
class Uniform(Distribution):
    """Any number between `low` and `high`, with equal density."""

    low: Real
    high: Real
    stable_spelling: ClassVar[str] = "write `low + (high - low) * sample(Uniform(0, 1))`."

    def check(self) -> None:
        if not self.low < self.high:
            self.refuse("`low` must be below `high`", arithmetic=blame_order(self.low, self.high))
        if self.high - self.low == math.inf:
            self.refuse("its width is too large for a float", arithmetic=Arithmetic.OVERFLOW)

    def bounds(self) -> tuple[float, float]:
        return float(self.low), float(self.high)

    def log_density(self, x: float) -> float:
        inside = 0.0 - math.log(self.high - self.low)
        return inside if self.low <= x <= self.high else -math.inf

    def from_normal(self, z: float) -> float:
        margin = (self.high - self.low) * normal_cdf(-abs(z))
        x = self.low + margin if z < 0 else self.high - margin
        return strictly_inside(x, self.low, self.high)

    def to_normal(self, x: float) -> float:
        if not self.low < x < self.high:
            return -math.inf if x <= self.low else math.inf
        return coordinate(x - self.low, self.high - x)


@dataclass(frozen=True)
class Beta(WithPoles):
    """A probability with mean a / (a + b)."""

    a: Positive
    b: Positive
    stable_spelling: ClassVar[str] = (
        "for a mean of `expit(eta)`, write `Beta(k * expit(eta), k * expit(-eta))`, since "
        "`1 - expit(eta)` rounds to 0. Centre and scale the predictors."
    )

    def log_density(self, x: float) -> float:
        a, b = float(self.a), float(self.b)
        if 0 < x < 1:
            log_x, log_y = math.log(x), math.log1p(-float(x))
            return log_odds_density(a, b, log_x, log_y) - log_x - log_y
        if x == 0 and a == 1:
            return math.log(b)
        return math.log(a) if x == 1 and b == 1 else -math.inf

    def from_normal(self, z: float) -> float:
        a, b = float(self.a), float(self.b)
        if 0.1 < a < 500 and 0.1 < b < 500 and abs(z) < 5:
            tail = normal_cdf(-abs(z))
            x = betaincinv(a, b, tail) if z < 0 else betainccinv(a, b, tail)
        else:
            log_odds = LogOddsBeta(a, b).from_normal(z)
            smaller = 1.0 / (1.0 + exp_or_inf(abs(log_odds)))
            x = smaller if log_odds < 0 else 1.0 - smaller
        return strictly_inside(max(x, TINY), 0.0, 1.0)

    def to_normal(self, x: float) -> float:
        return beta_to_normal(float(self.a), float(self.b), float(x))

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def is_pole(self, x: float) -> bool:
        return bool((x == 0 and self.a < 1) or (x == 1 and self.b < 1))

    def resolves(self, x: float) -> bool:
        return NEAR_TINY < x < 1.0 - 1e-10  # floats are 1e-16 apart just below 1
