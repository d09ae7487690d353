"""A distribution given that its value lies in a range."""

import math
from typing import Any, ClassVar

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import text_code
from lazymc.distributions.base import Site
from lazymc.distributions.bounded import Uniform
from lazymc.distributions.circular import VonMises
from lazymc.distributions.counts import Counting, refuse_count
from lazymc.distributions.modified import Limited, just_below
from lazymc.distributions.parameters import blame_order
from lazymc.distributions.tails import (
    clamp,
    log_add,
    log_coordinate,
    log_expit,
    log_normal_cdf,
    log_odds_coordinate,
    strictly_inside,
)
from lazymc.distributions.windows import (
    FARTHEST_WINDOW,
    NARROW,
    is_level,
    is_resolved,
    log_mass_between,
    nearby,
    whole_above,
)
from lazymc.errors import Arithmetic

TRUNCATED = text_code("Truncated")


class Truncated(Limited):
    """A distribution of one number, given that it lies from `low` to `high`, both included."""

    stable_spelling: ClassVar[str] = (
        "keep `low` below `high`, and `dist` within reach of them: centre and scale the "
        "predictors, or narrow the priors."
    )

    @property
    def has_point_masses(self) -> bool:  # type: ignore[override]
        return bool(self.dist.has_point_masses)

    @property
    def family(self) -> int:  # type: ignore[override]
        return mix(TRUNCATED, self.dist.family)

    def check(self) -> None:
        if self.inner().batched():
            self.check_elements()
        elif isinstance(self.dist, VonMises) and not max(-self.low, self.high) <= math.pi:
            self.refuse("the range of an angle must lie within -pi to pi")
        elif not (self.low <= self.high and self.has_mass()):
            self.refuse(
                "it has no probability from `low` to `high`, or too little to work out",
                arithmetic=self.blame(),
            )

    def has_mass(self) -> bool:
        """Whether the values that are kept have a probability that floats can work with."""
        start, end = self.window()
        if is_resolved(start, end):
            return True
        return abs(start) < FARTHEST_WINDOW and self.is_uniform(start, end)

    def is_uniform(self, start: float, end: float) -> bool:
        """Whether the range is too narrow for coordinates to resolve, or the density to change."""
        narrow = end - start < NARROW and not self.dist.discrete
        return narrow and is_level(self.dist, float(self.low), float(self.high))

    def blame(self) -> Arithmetic | None:
        """The limit of floats, if any, that could account for a range with no probability."""
        if self.low > self.high or (self.low == self.high and not self.dist.discrete):
            return blame_order(self.low, self.high)
        if self.dist.discrete:  # a parameter may have rounded to its bound, as a rate does to 0
            ends = (whole_above(self.low), -whole_above(-self.high))
            kept = [x for x in ends if self.low <= x <= self.high]
            possible = any(d.log_density(x) > -math.inf for d in nearby(self.dist) for x in kept)
        else:
            ends = self.bounds() or (self.low, self.high)
            possible = ends[0] < ends[1] or blame_order(*ends) is not None
        return Arithmetic.ROUNDING if possible else None

    def window(self) -> tuple[float, float]:
        """The coordinates of `dist` between which its values are kept."""
        low, high = float(self.low), float(self.high)
        if self.dist.discrete:
            low, high = whole_above(low), -whole_above(-high)
        return self.inner_coordinate(just_below(self.dist, low)), self.inner_coordinate(high)

    def inner_coordinate(self, x: float) -> float:
        """The coordinate in `dist` of a value that may be infinite."""
        if not math.isfinite(x):
            return x
        return float(self.dist.to_normal(int(x) if self.dist.discrete else x))

    def log_mass(self) -> float:
        """The log probability that `dist` gives to the values that are kept."""
        start, end = self.window()
        return log_mass_between(self.dist, float(self.low), float(self.high), start, end)

    def log_density(self, x: float) -> float:
        if not self.low <= x <= self.high:
            return -math.inf
        return float(self.dist.log_density(x) - self.log_mass())

    def from_normal(self, z: float) -> Any:
        start, end = self.window()
        if self.is_uniform(start, end):
            return self.from_number(Uniform(self.low, self.high).from_normal(z))
        log_p, log_q = log_normal_cdf(z), log_normal_cdf(-z)
        inner = log_coordinate(
            log_add(log_q + log_normal_cdf(start), log_p + log_normal_cdf(end)),
            log_add(log_q + log_normal_cdf(-start), log_p + log_normal_cdf(-end)),
        )
        if not self.dist.discrete:
            x = self.dist.from_normal(inner)
            return x if self.is_point_mass(x) else strictly_inside(x, self.low, self.high)
        margin = 1e-9 * min(end - start, 1.0)  # rounding must not tip it into a neighbouring cell
        x = float(self.dist.from_normal(clamp(inner, start + margin, end - margin)))
        return self.from_number(clamp(x, whole_above(self.low), -whole_above(-self.high)))

    def to_normal(self, x: float) -> float:
        return log_odds_coordinate(self.log_odds(float(x)))

    def log_below(self, x: float) -> float:
        return log_expit(self.log_odds(x))

    def log_above(self, x: float) -> float:
        return log_expit(-self.log_odds(x))

    def log_odds(self, x: float) -> float:
        """Of a value up to `x` against one above it."""
        if x < self.low or x >= self.high:
            return -math.inf if x < self.low else math.inf
        start, end = self.window()
        inner = clamp(self.inner_coordinate(x), start, end)
        below = log_mass_between(self.dist, float(self.low), x, start, inner)
        return below - log_mass_between(self.dist, x, float(self.high), inner, end)

    def compose(self, site: Site) -> Any:
        value = site.choose(0, self)
        if isinstance(self.dist, Counting) and value >= 2**53:
            refuse_count(self)
        return value

    def is_pole(self, x: float) -> bool:
        return bool(self.low <= x <= self.high and self.dist.is_pole(x))

    def is_point_mass(self, x: float) -> bool:
        return bool(self.low <= x <= self.high and self.dist.is_point_mass(x))
