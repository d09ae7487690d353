"""Distributions on two values, or on a range of integers."""

import math
from dataclasses import field
from typing import Any, ClassVar, NoReturn

import numpy as np
from scipy import special

from lazymc.compiler.primitives import intercepted
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.parameters import (
    Extended,
    Integer,
    Probability,
)
from lazymc.distributions.shapes import DRAW_FROM_IT, has_nan
from lazymc.distributions.tails import (
    coordinate,
    log_complement,
    log_expit,
    log_odds_coordinate,
    log_or_minus_inf,
    normal_cdf,
    normal_quantile,
)
from lazymc.errors import Arithmetic, fail

LAST_SEED = 2**32 - 1


@dataclass(frozen=True)
class Bernoulli(Distribution):
    """`True` with probability `p`, or with log odds `logit`. It observes 0 and 1 too."""

    p: Probability = None
    logit: Extended = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("p", "logit")
    stable_spelling: ClassVar[str] = "give the log odds, as in `Bernoulli(logit=eta)`."
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if self.p is None:
            return log_expit((2.0 * x - 1.0) * float(self.logit)) if x == 0 or x == 1 else -math.inf
        if x == 1:
            return log_or_minus_inf(self.p)
        return log_complement(self.p) if x == 0 else -math.inf

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        """In loops that vectorise, if each value has a parameter of its own."""
        vectors = self.batched() and isinstance(xs, np.ndarray)
        if type(self) is not Bernoulli or not vectors or intercepted():
            return super().log_total(flat, xs, count)
        (ps, logits), chosen = flat, np.empty(count)
        valid: Any = True
        for i in range(count):
            valid &= (xs[i] == 0) | (xs[i] == 1)
            hit, miss = (logits[i], -logits[i]) if ps is None else (ps[i], 1.0 - ps[i])
            chosen[i] = float(hit) if xs[i] == 1 else float(miss)
        if not valid:
            return math.nan if has_nan(xs) else -math.inf
        return float(np.sum(special.log_expit(chosen) if ps is None else np.log(chosen)))

    def threshold(self) -> float:
        """The coordinate above which the value is `True`."""
        return (
            -log_odds_coordinate(float(self.logit)) if self.p is None else -normal_quantile(self.p)
        )

    def from_normal(self, z: float) -> bool:
        return bool(z > (self.threshold() if self.p is None else -normal_quantile(self.p)))

    def to_normal(self, x: float) -> float:
        return -math.inf if x < 0 else self.threshold() if x < 1 else math.inf

    def compose(self, site: Site) -> Any:
        if self.p is None and type(self) is Bernoulli:
            return site.choose(0, LogitBernoulli(logit=self.logit))
        return site.choose(0, self)

    def from_number(self, number: float) -> bool:
        return bool(number)

    def __bool__(self) -> NoReturn:
        fail(f"{self.describe()} is a distribution, so it is neither true nor false", DRAW_FROM_IT)


class LogitBernoulli(Bernoulli):
    """The choice that `Bernoulli(logit=)` makes. A plain `Bernoulli` choice always has its `p`."""


@dataclass(frozen=True)
class DiscreteUniform(Distribution):
    """Any integer from `low` to `high`, both included, with equal probability."""

    low: Integer
    high: Integer
    discrete: ClassVar[bool] = True

    def check(self) -> None:
        if self.low > self.high:
            self.refuse("`low` must not be above `high`")
        if self.low < -(2**53) or self.high > 2**53:
            reason = "its ends must be within 2**53 of 0, where floats hold every integer"
            self.refuse(reason, arithmetic=Arithmetic.OVERFLOW)

    def log_density(self, x: float) -> float:
        inside = self.low <= x <= self.high and x % 1 == 0
        return 0.0 - math.log(self.high - self.low + 1) if inside else -math.inf

    def from_normal(self, z: float) -> int:
        margin: int = math.ceil((self.high - self.low + 1) * normal_cdf(-abs(z))) - 1
        return int(self.low) + margin if z <= 0 else int(self.high) - margin

    def to_normal(self, x: float) -> float:
        if not self.low <= x < self.high:
            return -math.inf if x < self.low else math.inf
        return coordinate(x - self.low + 1, self.high - x)


@dataclass(frozen=True)
class Seed(Distribution):
    """An integer from 0 to 2**32 - 1, for a simulator that has its own generator."""

    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        return DiscreteUniform(0, LAST_SEED).log_density(x)

    def from_normal(self, z: float) -> int:
        return DiscreteUniform(0, LAST_SEED).from_normal(z)

    def to_normal(self, x: float) -> float:
        return DiscreteUniform(0, LAST_SEED).to_normal(x)
