"""The beta-binomial distribution."""

import math
from typing import Any

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.distributions.base import ComponentSite, Site
from lazymc.distributions.bounded import Beta
from lazymc.distributions.counts import Binomial, Counting, log_negative_binomial
from lazymc.distributions.parameters import Count, Positive
from lazymc.distributions.tails import is_count, log_add, log_normal_cdf, log_odds_coordinate

LARGE = 1e5  # the log gamma functions of larger numbers cancel to fewer than ten digits
MOST_SUMMED = 1000  # trials: with more, a draw does not add up the masses one by one


@dataclass(frozen=True)
class BetaBinomial(Counting):
    """The number of successes in `n` trials that share one probability, drawn from Beta(a, b)."""

    n: Count
    a: Positive
    b: Positive

    def log_density(self, x: float) -> float:
        if not (is_count(x) and x <= self.n):
            return -math.inf
        hits, n, a, b = float(x), float(self.n), float(self.a), float(self.b)
        if n + a + b > LARGE:
            return log_mass_of_large(hits, n, a, b)
        return log_ways(hits, a) + log_ways(n - hits, b) - log_ways(n, a + b)

    def from_normal(self, z: float) -> int:
        log_tail = log_normal_cdf(-abs(z))
        if z <= 0:
            return self.sum_from_zero(float(self.n), log_tail)[0]
        return int(self.n) - self.failures().sum_from_zero(float(self.n), log_tail)[0]

    def to_normal(self, x: float) -> float:
        if x < 0 or x >= self.n:
            return -math.inf if x < 0 else math.inf
        log_below = self.sum_from_zero(float(x), math.inf)[1]
        log_above = self.failures().sum_from_zero(self.n - x - 1.0, math.inf)[1]
        return log_odds_coordinate(log_below - log_above)

    def failures(self) -> "BetaBinomial":
        """The distribution of the number of failures."""
        return BetaBinomial(self.n, self.b, self.a)

    def sum_from_zero(self, last: float, enough: float) -> tuple[int, float]:
        """Add masses until the count is `last` or their log total is `enough`, and give both."""
        n, a, b = float(self.n), float(self.a), float(self.b)
        count = 0
        log_total = log_mass = self.log_density(0.0)
        while count < last and log_total < enough:
            left = n - count
            log_mass += math.log((count + a) / (count + 1)) - math.log((left - 1 + b) / left)
            count, log_total = count + 1, log_add(log_total, log_mass)
        return count, log_total

    def compose(self, site: Site) -> Any:
        if self.n <= MOST_SUMMED:
            return site.choose(0, self)
        p = site.choose(0, Beta(self.a, self.b))
        return Binomial(self.n, p).compose(ComponentSite(site, 0, 1))

    def decompose(self, value: Any) -> list[float]:
        if self.n <= MOST_SUMMED:
            return [float(value)]
        return [(self.a + value) / (self.a + self.b + self.n), float(value)]


def log_ways(count: float, shape: float) -> float:
    """The log of the binomial coefficient of count + shape - 1 over count."""
    return math.lgamma(count + shape) - math.lgamma(shape) - math.lgamma(count + 1.0)


@outlined
def log_mass_of_large(hits: float, n: float, a: float, b: float) -> float:
    """As that of two negative binomial counts given their sum, so that no large terms cancel."""
    of_hits = log_negative_binomial(hits, a, n * (a / (a + b)))
    of_misses = log_negative_binomial(n - hits, b, n * (b / (a + b)))
    return of_hits + of_misses - log_negative_binomial(n, a + b, n)
