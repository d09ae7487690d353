"""The table of conjugate priors.

What some observations say of an unknown is summed up by two sufficient statistics, `a` and `b`,
which add. Each prior is a pair of the same kind, and has these methods:

    plus(a, b)               the posterior
    log_likelihood(a, b, x)  of the observations, up to a term that depends on them alone
    log_marginal(a, b)       the log of the prior mean of that likelihood
    distribution()           the prior as a distribution
    slopes(x, x0)            how much `a` and `b` each add to the log likelihood, from `x0` to `x`
    statistics(a, b)         valid statistics, from fitted coefficients of those slopes
    with_density(a, b)       the prior whose log density has such coefficients, if it `is_proper()`
"""

import math

from lazymc.deferred import dataclass
from lazymc.distributions import Beta, Gamma, Normal
from lazymc.distributions.tails import log_add
from lazymc.language.rng import Rng

STIRLING = 1e4  # from here on, one term of the series is exact to rounding
FARTHEST_MEAN = 1e9  # in prior standard deviations: beyond it, a fitted precision is rounding


@dataclass(frozen=True)
class NormalPrior:
    """Of the mean of normals. `a` is the precision, and `b` is that times the mean."""

    a: float = 1.0
    b: float = 0.0

    def plus(self, a: float, b: float) -> "NormalPrior":
        return NormalPrior(self.a + max(a, 0.0), self.b + b)

    def log_likelihood(self, a: float, b: float, x: float) -> float:
        return -0.5 * (a * x - b) ** 2 / a if a else 0.0

    def log_marginal(self, a: float, b: float) -> float:
        share = self.a / (self.a + a)
        return 0.5 * math.log(share) + share * self.log_likelihood(a, b, self.b / self.a)

    def distribution(self) -> Normal:
        return Normal(self.b / self.a, 1 / math.sqrt(self.a))

    def slopes(self, x: float, x0: float) -> tuple[float, float]:
        return -0.5 * (x - x0) * (x + x0), x - x0

    def statistics(self, a: float, b: float) -> tuple[float, float]:
        informative = abs(b - a * self.b / self.a) * math.sqrt(self.a) < FARTHEST_MEAN * a
        return (a, b) if informative else (0.0, 0.0)

    def with_density(self, a: float, b: float) -> "NormalPrior":
        return NormalPrior(a, b)

    def is_proper(self) -> bool:
        return 0 < self.a < math.inf and math.isfinite(self.b / self.a)


@dataclass(frozen=True)
class GammaPrior:
    """Of the rate of Poisson counts. `a` is the shape or count, and `b` the rate or exposure."""

    a: float = 1.0
    b: float = 1.0

    def plus(self, a: float, b: float) -> "GammaPrior":
        return GammaPrior(self.a + max(a, 0.0), self.b + max(b, 0.0))

    def log_likelihood(self, a: float, b: float, x: float) -> float:
        return a * math.log(x) - b * x

    def log_marginal(self, a: float, b: float) -> float:
        return log_rising(self.a, a) - self.a * math.log1p(b / self.b) - a * math.log(self.b + b)

    def distribution(self) -> Gamma:
        return Gamma(self.a, rate=self.b)

    def slopes(self, x: float, x0: float) -> tuple[float, float]:
        return math.log(x / x0), x0 - x

    def statistics(self, a: float, b: float) -> tuple[float, float]:
        return max(a, 0.0), max(b, 0.0)

    def with_density(self, a: float, b: float) -> "GammaPrior":
        return GammaPrior(a + 1, b)

    def is_proper(self) -> bool:
        return 0 < self.a < math.inf and 0 < self.b < math.inf


@dataclass(frozen=True)
class BetaPrior:
    """Of the chance of binomial counts. `a` counts the successes, and `b` the failures."""

    a: float = 1.0
    b: float = 1.0

    def plus(self, a: float, b: float) -> "BetaPrior":
        return BetaPrior(self.a + max(a, 0.0), self.b + max(b, 0.0))

    def log_likelihood(self, a: float, b: float, x: float) -> float:
        return a * math.log(x) + b * math.log1p(-x)

    def log_marginal(self, a: float, b: float) -> float:
        return log_rising(self.a, a) + log_rising(self.b, b) - log_rising(self.a + self.b, a + b)

    def distribution(self) -> Beta:
        return Beta(self.a, self.b)

    def slopes(self, x: float, x0: float) -> tuple[float, float]:
        return math.log(x / x0), math.log1p(-x) - math.log1p(-x0)

    def statistics(self, a: float, b: float) -> tuple[float, float]:
        return max(a, 0.0), max(b, 0.0)

    def with_density(self, a: float, b: float) -> "BetaPrior":
        return BetaPrior(a + 1, b + 1)

    def is_proper(self) -> bool:
        return 0 < self.a < math.inf and 0 < self.b < math.inf


BY_SUPPORT = {
    (-math.inf, math.inf): NormalPrior(),
    (0.0, math.inf): GammaPrior(),
    (0.0, 1.0): BetaPrior(),
}


def log_rising(start: float, count: float) -> float:
    """`lgamma(start + count) - lgamma(start)`, which would cancel if `start` were huge."""
    end = start + count
    if start < STIRLING:
        return math.lgamma(end) - math.lgamma(start)
    bulk = (start - 0.5) * math.log1p(count / start) + count * (math.log(end) - 1)
    return bulk + (1 / end - 1 / start) / 12


def log_dirichlet_draw(counts: list[float], rng: Rng) -> list[float]:
    """The log shares of a draw from the Dirichlet with some counts: the prior's plus the data's."""
    return normalised([rng.log_gamma(count) for count in counts])


def normalised(logs: list[float]) -> list[float]:
    log_total = logs[0]
    for i in range(1, len(logs)):
        log_total = log_add(log_total, logs[i])
    return [log - log_total for log in logs]
