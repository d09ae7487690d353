"""The log odds of a beta variable, on which several families rest.

Log odds keep the digits of both x and 1 - x. SciPy's inverse of the incomplete beta function can be
far off for extreme parameters or tails, so there the quantile is solved for.
"""

import math

from scipy.special.cython_special import betainc, betaincc, betaln

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.distributions.base import OnTheLine
from lazymc.distributions.gamma import STIRLING_FROM, log_poisson, lower_fraction
from lazymc.distributions.inversion import solve
from lazymc.distributions.parameters import Positive
from lazymc.distributions.tails import (
    REMOTE,
    log_expit,
    log_normal_cdf,
    log_normal_quantile,
    normal_quantile,
)


def log_binomial(hits: float, misses: float, log_p: float, log_q: float) -> float:
    """The log chance of so many hits and misses, which may be any real numbers from 0."""
    n = hits + misses
    if n < STIRLING_FROM:
        log_ways = math.lgamma(n + 1.0) - math.lgamma(hits + 1.0) - math.lgamma(misses + 1.0)
        log_hits = hits * log_p if hits > 0 else 0.0
        return log_ways + log_hits + (misses * log_q if misses > 0 else 0.0)
    log_n = math.log(n)
    return (
        log_poisson(hits, n * math.exp(log_p), log_n + log_p)
        + log_poisson(misses, n * math.exp(log_q), log_n + log_q)
        - log_poisson(n, n, log_n)
    )


def log_odds_density(a: float, b: float, log_x: float, log_y: float) -> float:
    """The log density of the log odds of Beta(a, b), at x = 1 - y."""
    return log_binomial(a, b, log_x, log_y) + math.log(a) + math.log(b) - math.log(a + b)


@outlined
def beta_to_normal(a: float, b: float, x: float) -> float:
    """The coordinate of a value of Beta(a, b)."""
    if not 0 < x < 1:
        return -math.inf if x <= 0 else math.inf
    if x <= 0.5:
        return lower_half_to_normal(a, b, x, math.log(x))
    return -lower_half_to_normal(b, a, 1.0 - x, math.log1p(-x))


@outlined
def log_odds_to_normal(a: float, b: float, log_odds: float) -> float:
    """The coordinate of the value of Beta(a, b) that has these log odds."""
    if math.isinf(log_odds):
        return log_odds
    log_smaller = log_expit(-abs(log_odds))
    if log_odds <= 0:
        return lower_half_to_normal(a, b, math.exp(log_smaller), log_smaller)
    return -lower_half_to_normal(b, a, math.exp(log_smaller), log_smaller)


def lower_half_to_normal(a: float, b: float, x: float, log_x: float) -> float:
    """The coordinate of a value up to 1/2, which may have underflowed."""
    if b > 1e4:  # for whole parameters SciPy sums powers of the rounded 1 - x, and loses digits
        b = math.nextafter(b, math.inf)
    below = betainc(a, b, x)
    if x < REMOTE or (below < REMOTE and x * (a + b) < a):
        log_first = log_odds_density(a, b, log_x, math.log1p(-x)) - math.log(a)
        return log_normal_quantile(log_first - math.log(lower_fraction(a, b * x, x)))
    if below < 0.999:
        return normal_quantile(below)
    above = betainc(b, a, 1.0 - x) if x > 0.01 else betaincc(a, b, x)  # the first is quicker
    if above < REMOTE and x * (a + b) > a + 1.0:
        log_first = log_odds_density(a, b, log_x, math.log1p(-x)) - math.log(b)
        fraction = lower_fraction(b, a * (1.0 - x), 1.0 - x)
        return -log_normal_quantile(log_first - math.log(fraction))
    return -normal_quantile(above)


@dataclass(frozen=True)
class LogOddsBeta(OnTheLine):
    """log(X / (1 - X)) for X from Beta(a, b). The parameters must be floats."""

    a: Positive
    b: Positive

    def log_density(self, x: float) -> float:
        return log_odds_density(self.a, self.b, log_expit(x), log_expit(-x))

    def from_normal(self, z: float) -> float:
        a, b = self.a, self.b
        if min(a, b) > 1 and z * z < 4.0 * min(a, b):
            return solve(self, z, math.log(a) - math.log(b) + z * math.sqrt(1.0 / a + 1.0 / b))
        # Each tail is below an exponential, which it approaches: the quantile lies between theirs.
        low = (log_normal_cdf(z) + math.log(a) + betaln(a, b)) / a
        high = -(log_normal_cdf(-z) + math.log(b) + betaln(a, b)) / b
        return solve(self, z, low if low + high < 0 else high)

    def to_normal(self, x: float) -> float:
        return log_odds_to_normal(self.a, self.b, x)
