"""Distributions of counts, with the parameters that SciPy gives them."""

import math
from dataclasses import field
from typing import Any, ClassVar, NoReturn

import numpy as np
from scipy import special

from lazymc.compiler.primitives import (
    add_in_any_order,
    compiled,
    intercepted,
    outlined,
    sum_of_log_factorials,
)
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.beta import beta_to_normal, log_binomial, log_odds_to_normal
from lazymc.distributions.gamma import STIRLING_FROM, gamma_to_normal, log_poisson, log_poisson_peak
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
    Extended,
    LogWeight,
    NonNegative,
    Positive,
    PositiveProbability,
    Probability,
)
from lazymc.distributions.shapes import pick, size_of, spread
from lazymc.distributions.tails import (
    NEAR_HUGE,
    clamp,
    exp_or_inf,
    exponential_from_normal,
    exponential_to_normal,
    is_count,
    log_complement,
    log_expit,
    log_or_minus_inf,
)
from lazymc.errors import Arithmetic, fail

POISSON_LIKE = 1e8  # the ratio of `n` to a count from which a negative binomial tail is a gamma one


class Counting(Distribution):
    """A distribution of counts, which some parameters take beyond what a trace can hold."""

    discrete: ClassVar[bool] = True

    def compose(self, site: Site) -> Any:
        count = site.choose(0, self)
        if count >= 2**53:
            refuse_count(self)
        return count


def refuse_count(dist: Distribution) -> NoReturn:
    """Report a draw that a trace could not hold exactly."""
    fail(
        f"{dist.describe()} gave a count of 2**53 or more, which a float would round",
        "narrow the priors of its parameters, or draw a continuous value in its place.",
        Arithmetic.OVERFLOW,
    )


@dataclass(frozen=True)
class Poisson(Counting):
    """The number of events, when `rate` are expected, or `exp(log_rate)`."""

    rate: NonNegative = None
    log_rate: LogWeight = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("rate", "log_rate")
    stable_spelling: ClassVar[str] = "give the log of the rate, as in `Poisson(log_rate=eta)`."

    def rate_and_log(self) -> tuple[float, float]:
        """The rate, which may have under- or overflowed, and its logarithm."""
        if self.rate is None:
            return exp_or_inf(float(self.log_rate)), float(self.log_rate)
        return float(self.rate), log_or_minus_inf(self.rate)

    def log_density(self, x: float) -> float:
        if not is_count(x):
            return -math.inf
        if self.rate is None:
            return log_poisson(float(x), *self.rate_and_log())
        return log_poisson(float(x), float(self.rate), log_or_minus_inf(self.rate))

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        """In loops that vectorise, unless a count is large or a rate is 0 or infinite."""
        rates, log_rates = flat
        vectors = self.batched() and isinstance(xs, np.ndarray)
        if type(self) is Poisson and vectors and not intercepted():
            logs = np.log(rates) if log_rates is None else log_rates
            total = log_poisson_total(xs, np.exp(logs) if rates is None else rates, logs)
            if abs(total) < math.inf:
                return total
        return super().log_total(flat, xs, count)

    def from_normal(self, z: float) -> int:
        rate = float(self.rate) if self.rate is not None else self.rate_and_log()[0]
        if rate > 8 or not can_sum(rate, z):
            guess = approximate_count(min(rate, NEAR_HUGE), 0.0, z)
            if settles(guess, rate, z):
                return int(guess)
            if not can_sum(rate, z):
                return search_count(self, z, guess, LARGEST_COUNT)
        return sum_masses(z, math.exp(-rate), 0.0, rate)

    def to_normal(self, x: float) -> float:
        rate, log_rate = self.rate_and_log()
        if x < 0 or log_rate == -math.inf:
            return -math.inf if x < 0 else math.inf
        return -gamma_to_normal(x + 1.0, rate, log_rate)


@outlined
def log_poisson_total(counts: Any, means: Any, log_means: Any) -> float:
    """The sum of `log_poisson` over vectors; NaN unless all counts are below `STIRLING_FROM`."""
    total, usual = 0.0, True
    for i in range(len(counts)):
        k = float(counts[i])
        usual &= (k >= 0) & (k < STIRLING_FROM) & (k == np.floor(k))
        total = add_in_any_order(total, k * log_means[i] - means[i])
    return total - sum_of_log_factorials(counts) if usual else math.nan


@dataclass(frozen=True)
class Binomial(Counting):
    """The number of successes in `n` trials of probability `p`, or of log odds `logit`."""

    n: Count
    p: Probability = None
    logit: Extended = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("p", "logit")
    stable_spelling: ClassVar[str] = "give the log odds, as in `Binomial(n, logit=eta)`."

    def log_density(self, x: float) -> float:
        if not (is_count(x) and x <= self.n):
            return -math.inf
        if self.p is None:
            log_p, log_q = log_expit(float(self.logit)), log_expit(-float(self.logit))
        else:
            few = self.n < STIRLING_FROM  # so that a count of 0 needs no logarithm
            log_p = 0.0 if few and x == 0 else log_or_minus_inf(self.p)
            log_q = 0.0 if few and x == self.n else log_complement(self.p)
        return log_binomial(float(x), float(self.n - x), log_p, log_q)

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        if type(self) is not Binomial or intercepted():
            return super().log_total(flat, xs, count)
        return float(log_binomials(flat, xs, count).sum())

    def log_densities_in_turn(self, x: Any, shape: Any) -> Any:
        if type(self) is not Binomial or intercepted() or not compiled():
            return super().log_densities_in_turn(x, shape)
        flat = self.spread_parameters(shape)
        return log_binomials(flat, spread(x, shape), size_of(shape)).reshape(shape)

    def from_normal(self, z: float) -> int:
        n = int(self.n)
        if self.p is None:  # the quick methods count the rarer outcome
            mirrored, p = float(self.logit) > 0, math.exp(log_expit(-abs(float(self.logit))))
        else:
            mirrored, p = self.p > 0.5, 1.0 - self.p if self.p > 0.5 else float(self.p)
        rare_z = -z if mirrored else z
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
        if self.p is None:
            return -log_odds_to_normal(x + 1.0, float(self.n - x), float(self.logit))
        return -beta_to_normal(x + 1.0, float(self.n - x), float(self.p))


@outlined
def log_binomials(flat: Any, xs: Any, count: int) -> Any:
    """Each element's log mass, with the logarithms taken as vectors, or once if there is one."""
    (ns, ps, logits), logs = flat, np.empty(count)
    log_ps = special.log_expit(1.0 * logits) if ps is None else np.log(1.0 * ps)
    log_qs = special.log_expit(-1.0 * logits) if ps is None else np.log1p(-1.0 * ps)
    for i in range(count):
        x, n = float(pick(xs, i)), float(pick(ns, i))
        if is_count(x) and x <= n:
            logs[i] = log_binomial(x, n - x, float(pick(log_ps, i)), float(pick(log_qs, i)))
        else:
            logs[i] = -math.inf if x == x else math.nan
    return logs


@dataclass(frozen=True)
class Geometric(Counting):
    """The number of trials of probability `p` up to and including the first success: 1, 2, ..."""

    p: PositiveProbability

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
class NegativeBinomial(Counting):
    """The number of failures before success number `n`, in trials of probability `p`.

    `n` need not be whole. The mean is n (1 - p) / p, and may be given as `mean` in place of `p`.
    The variance is then mean + mean**2 / n, so a large `n` gives a Poisson count.
    """

    n: Positive
    p: PositiveProbability = None
    mean: NonNegative = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("p", "mean")
    stable_spelling: ClassVar[str] = (
        "give the mean, as in `NegativeBinomial(n, mean=m)`. Centre and scale the predictors."
    )

    def log_density(self, x: float) -> float:
        if not is_count(x):
            return -math.inf
        n = float(self.n)
        if self.p is None:
            return log_negative_binomial(float(x), n, float(self.mean))
        log_any_order = log_binomial(n, float(x), math.log(self.p), log_complement(self.p))
        return log_any_order + math.log(n) - math.log(n + x)

    def from_normal(self, z: float) -> int:
        n = float(self.n)
        if self.p is None:
            odds = min(float(self.mean) / n, NEAR_HUGE)
            q, log_p = odds / (1.0 + odds), -math.log1p(odds)
        else:
            q, log_p = 1.0 - self.p, math.log(self.p)
            odds = q / self.p
        if can_sum(max(n, 1.0) * odds, z):
            return sum_masses(z, math.exp(n * log_p), q, (n - 1.0) * q)
        return search_count(self, z, approximate_count(n * odds, -odds, z), LARGEST_COUNT)

    def to_normal(self, x: float) -> float:
        if x < 0:
            return -math.inf
        n = float(self.n)
        if self.p is not None:
            return beta_to_normal(n, x + 1.0, float(self.p))
        mean = float(self.mean)
        if mean == 0:
            return math.inf
        if n > POISSON_LIKE * (x + 1.0):  # the error is of the order of x**3 / n**2
            odds = mean / n
            rate = (n + 0.5 * x) * math.log1p(odds) if odds > 1e-30 else mean * (1.0 + 0.5 * x / n)
            return -gamma_to_normal(x + 1.0, rate, math.log(rate))
        return log_odds_to_normal(n, x + 1.0, math.log(n) - math.log(mean))


def log_negative_binomial(x: float, n: float, mean: float) -> float:
    """The log mass of a count, for any `n` and mean."""
    if n + x >= STIRLING_FROM:
        return log_negative_binomial_by_stirling(x, n, mean)
    log_ways = math.lgamma(n + x) - math.lgamma(n) - math.lgamma(x + 1.0)
    log_failures = x * log_or_minus_inf(mean) if x > 0 else 0.0
    return log_ways + log_failures + n * math.log(n) - (n + x) * math.log(n + mean)


@outlined
def log_negative_binomial_by_stirling(x: float, n: float, mean: float) -> float:
    """As a ratio of Poisson masses (Loader 2000), so that no terms as large as `n` cancel."""
    excess = (x - mean) / (n + mean)  # of (n + x) p over n, relatively
    log_ratio = math.log1p(excess) if abs(excess) < 0.5 else math.log(n + x) - math.log(n + mean)
    successes = log_poisson_peak(n) - n * (excess - log_ratio)
    failures = log_poisson(x, (n + x) * (mean / (n + mean)), log_or_minus_inf(mean) + log_ratio)
    return successes + failures - log_poisson_peak(n + x) + math.log(n) - math.log(n + x)
