"""Distributions of counts, with the parameters that SciPy gives them."""

import math
from dataclasses import dataclass
from typing import ClassVar

from lazymc.distributions.base import Distribution
from lazymc.distributions.beta import beta_to_normal, log_binomial
from lazymc.distributions.gamma import gamma_to_normal, log_poisson
from lazymc.distributions.inversion import (
    LARGEST_COUNT,
    approximate_count,
    can_sum,
    search_count,
    settles,
    sum_masses,
)
from lazymc.distributions.parameters import (
    Count,
    NonNegative,
    Positive,
    PositiveProbability,
    Probability,
)
from lazymc.distributions.tails import (
    clamp,
    exponential_from_normal,
    exponential_to_normal,
    is_count,
    log_complement,
    log_or_minus_inf,
)


@dataclass(frozen=True)
class Poisson(Distribution):
    """The number of events, when `rate` are expected."""

    rate: NonNegative
    stable_spelling: ClassVar[str] = "give the log of the rate, as in `Poisson(log_rate=eta)`."
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not is_count(x):
            return -math.inf
        return log_poisson(float(x), float(self.rate), log_or_minus_inf(self.rate))

    def from_normal(self, z: float) -> int:
        rate = float(self.rate)
        if rate > 8 or not can_sum(rate, z):
            guess = approximate_count(rate, 0.0, z)
            if settles(guess, rate, z):
                return int(guess)
            if not can_sum(rate, z):
                return search_count(self, z, guess, LARGEST_COUNT)
        return sum_masses(z, math.exp(-rate), 0.0, rate)

    def to_normal(self, x: float) -> float:
        if x < 0 or self.rate == 0:
            return -math.inf if x < 0 else math.inf
        return -gamma_to_normal(x + 1.0, float(self.rate), math.log(self.rate))


@dataclass(frozen=True)
class Binomial(Distribution):
    """The number of successes in `n` trials of probability `p`."""

    n: Count
    p: Probability
    stable_spelling: ClassVar[str] = "give the log odds, as in `Binomial(n, logit=eta)`."
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not (is_count(x) and x <= self.n):
            return -math.inf
        log_p, log_q = log_or_minus_inf(self.p), log_complement(self.p)
        return log_binomial(float(x), float(self.n - x), log_p, log_q)

    def from_normal(self, z: float) -> int:
        n = int(self.n)
        mirrored = self.p > 0.5  # the quick methods count the rarer outcome
        p, rare_z = (1.0 - self.p, -z) if mirrored else (float(self.p), z)
        guess = approximate_count(n * p, p, rare_z)
        if settles(guess, n * p * (1.0 - p), rare_z):
            rare = int(guess)
        elif can_sum(n * p, rare_z):
            odds = p / (1.0 - p)
            rare = sum_masses(rare_z, math.exp(n * math.log1p(-p)), -odds, (n + 1) * odds)
        else:
            return search_count(self, z, n + 1.0 - guess if mirrored else guess, n)
        return n - rare if mirrored else rare

    def to_normal(self, x: float) -> float:
        if x < 0 or x >= self.n:
            return -math.inf if x < 0 else math.inf
        return -beta_to_normal(x + 1.0, float(self.n - x), float(self.p))


@dataclass(frozen=True)
class Geometric(Distribution):
    """The number of trials of probability `p` up to and including the first success: 1, 2, ..."""

    p: PositiveProbability
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not is_count(x - 1):
            return -math.inf
        return math.log(self.p) + ((x - 1) * log_complement(self.p) if x > 1 else 0.0)

    def from_normal(self, z: float) -> int:
        trials = exponential_from_normal(z) / -log_complement(self.p)
        return math.ceil(clamp(trials, 1.0, float(LARGEST_COUNT)))

    def to_normal(self, x: float) -> float:
        return exponential_to_normal(-x * log_complement(self.p)) if x >= 1 else -math.inf


@dataclass(frozen=True)
class NegativeBinomial(Distribution):
    """The number of failures before success number `n`, in trials of probability `p`.

    The mean is n (1 - p) / p, and `n` need not be whole.
    """

    n: Positive
    p: PositiveProbability
    stable_spelling: ClassVar[str] = (
        "give the mean, as in `NegativeBinomial(n, mean=m)`. Centre and scale the predictors."
    )
    discrete: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not is_count(x):
            return -math.inf
        n = float(self.n)
        log_any_order = log_binomial(n, float(x), math.log(self.p), log_complement(self.p))
        return log_any_order + math.log(n) - math.log(n + x)

    def from_normal(self, z: float) -> int:
        n, q = float(self.n), 1.0 - self.p
        odds = q / self.p
        if can_sum(max(n, 1.0) * odds, z):
            return sum_masses(z, math.exp(n * math.log(self.p)), q, (n - 1.0) * q)
        return search_count(self, z, approximate_count(n * odds, -odds, z), LARGEST_COUNT)

    def to_normal(self, x: float) -> float:
        return beta_to_normal(float(self.n), x + 1.0, float(self.p)) if x >= 0 else -math.inf
