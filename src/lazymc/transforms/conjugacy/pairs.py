"""Unknown rates and chances: a gamma under Poisson counts, and a beta under binomial ones."""

import math
from dataclasses import dataclass
from typing import Any

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.library.registry import per_site
from lazymc.distributions import Beta, Gamma
from lazymc.distributions.tails import is_count, log_or_minus_inf
from lazymc.transforms.conjugacy.forms import Form, NotAffine, each, equals, not_affine

STIRLING = 1e4  # from here on, one term of the series is exact to rounding
LOG_FACTORIALS = [math.lgamma(count + 1) for count in range(64)]


def log_rising(start: float, count: float) -> float:
    """`lgamma(start + count) - lgamma(start)`, which would cancel if `start` were huge."""
    end = start + count
    if start < STIRLING:
        return math.lgamma(end) - math.lgamma(start)
    bulk = (start - 0.5) * math.log1p(count / start) + count * (math.log(end) - 1)
    return bulk + (1 / end - 1 / start) / 12


def log_factorial(count: float) -> float:
    return LOG_FACTORIALS[int(count)] if count < len(LOG_FACTORIALS) else math.lgamma(count + 1)


@dataclass
class Events:
    """What has been observed of one gamma choice."""

    prior: Gamma
    address: int
    count: float = 0.0
    exposure: float = 0.0

    def log_integral(self) -> float:
        shape, rate = float(self.prior.shape), self.prior.inverse_scale()
        spread = shape * math.log1p(self.exposure / rate)
        return log_rising(shape, self.count) - spread - self.count * math.log(rate + self.exposure)

    def posterior(self) -> Gamma:
        return Gamma(self.prior.shape + self.count, rate=self.prior.inverse_scale() + self.exposure)


@dataclass
class Outcomes:
    """What has been observed of one beta choice."""

    prior: Beta
    address: int
    successes: float = 0.0
    failures: float = 0.0

    def log_integral(self) -> float:
        a, b = float(self.prior.a), float(self.prior.b)
        both = log_rising(a + b, self.successes + self.failures)
        return log_rising(a, self.successes) + log_rising(b, self.failures) - both

    def posterior(self) -> Beta:
        return Beta(self.prior.a + self.successes, self.prior.b + self.failures)


@dataclass(frozen=True, eq=False)
class Rate(Form):
    """A multiple of a gamma choice."""

    events: Events
    scale: float

    __neg__ = not_affine

    @per_site
    def __ge__(self, other: Any) -> Any:
        return equals(other, 0) or not_affine()

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, NUMBER):
            return each(lambda x, y: x * y, self, other)
        scale = self.scale * float(other)
        if not 0 <= scale < math.inf:
            raise NotAffine
        return Rate(self.events, scale)

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def observe(self, count: float) -> float:
        """Note a Poisson count, and give the part of its log mass that is known."""
        if not is_count(count):
            return impossible(count)
        self.events.count += count
        self.events.exposure += self.scale
        scaling = 0.0 if self.scale == 1 or count == 0 else count * log_or_minus_inf(self.scale)
        return scaling - log_factorial(count)


@dataclass(frozen=True, eq=False)
class Chance(Form):
    """A beta choice."""

    outcomes: Outcomes

    @per_site
    def __ge__(self, other: Any) -> Any:
        return equals(other, 0) or not_affine()

    @per_site
    def __le__(self, other: Any) -> Any:
        return equals(other, 1) or not_affine()

    def observe(self, count: float, tries: float) -> float:
        """Note a binomial count, and give the part of its log mass that is known."""
        if not (is_count(count) and count <= tries):
            return impossible(count)
        self.outcomes.successes += count
        self.outcomes.failures += tries - count
        fewer = min(count, tries - count)
        return log_rising(tries - fewer + 1, fewer) - log_factorial(fewer) if fewer else 0.0


def impossible(count: float) -> float:
    """The log mass of what is no count."""
    return math.nan if math.isnan(count) else -math.inf
