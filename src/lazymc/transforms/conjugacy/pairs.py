"""Unknown rates and chances: a gamma under Poisson counts, and a beta under binomial ones."""

import math
from dataclasses import dataclass
from typing import Any

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.library.registry import per_site
from lazymc.distributions.tails import is_count, log_or_minus_inf
from lazymc.transforms.conjugacy.conjugates import log_rising
from lazymc.transforms.conjugacy.forms import Form, NotAffine, each, equals, not_affine

LOG_FACTORIALS = [math.lgamma(count + 1) for count in range(64)]


def log_factorial(count: float) -> float:
    return LOG_FACTORIALS[int(count)] if count < len(LOG_FACTORIALS) else math.lgamma(count + 1)


@dataclass
class Tally:
    """The sufficient statistics of what has been observed of one gamma or beta choice."""

    prior: Any  # from `conjugates`
    a: float = 0.0
    b: float = 0.0


@dataclass(frozen=True, eq=False)
class Rate(Form):
    """A multiple of a gamma choice."""

    events: Tally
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
        self.events.a += count
        self.events.b += self.scale
        scaling = 0.0 if self.scale == 1 or count == 0 else count * log_or_minus_inf(self.scale)
        return scaling - log_factorial(count)


@dataclass(frozen=True, eq=False)
class Chance(Form):
    """A beta choice."""

    outcomes: Tally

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
        self.outcomes.a += count
        self.outcomes.b += tries - count
        fewer = min(count, tries - count)
        return log_rising(tries - fewer + 1, fewer) - log_factorial(fewer) if fewer else 0.0


def impossible(count: float) -> float:
    """The log mass of what is no count."""
    return math.nan if math.isnan(count) else -math.inf
