"""Values that are recorded only as far as a limit."""

import math
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import text_code
from lazymc.distributions.base import Site
from lazymc.distributions.modified import Limited, just_below
from lazymc.distributions.parameters import ROUNDING, blame_order
from lazymc.distributions.shapes import as_numbers
from lazymc.distributions.tails import clamp

CENSORED = text_code("Censored")
SPLITTER = 2.0**29 + 1.0  # rounds a float to single precision, by Veltkamp's splitting


class Censored(Limited):
    """A value of `dist`, moved to `low` if it is below that, and to `high` if it is above.

    So a value at a bound stands for that whole tail.
    """

    has_point_masses: ClassVar[bool] = True

    @property
    def family(self) -> int:  # type: ignore[override]
        return mix(CENSORED, self.dist.family)

    def check(self) -> None:
        discrete = self.inner().discrete
        if not self.low < self.high:
            self.refuse("`low` must be below `high`", arithmetic=blame_order(self.low, self.high))
        if discrete and (np.floor(self.low) != self.low or np.floor(self.high) != self.high):
            self.refuse("the bounds of a discrete distribution must be whole numbers")

    def clearly_valid(self) -> bool:
        low, high = as_numbers(self.low), as_numbers(self.high)
        whole = (np.floor(low) == low) & (np.floor(high) == high)
        return bool(np.all((low < high) & (whole | (not self.dist.discrete))))

    def log_density(self, x: float) -> float:
        low, high = float(self.low), float(self.high)
        if self.is_at(x, low):
            return float(self.dist.log_below(low))
        if self.is_at(x, high):
            return float(self.dist.log_above(just_below(self.dist, high)))
        return float(self.dist.log_density(x)) if low < x < high else -math.inf

    def is_at(self, x: float, bound: float) -> bool:
        """Whether a value is a finite bound, but for rounding, even to single precision."""
        if not math.isfinite(bound):
            return False
        if self.dist.discrete:
            return bool(x == bound)
        large = SPLITTER * bound
        return bool(abs(x - bound) <= ROUNDING * abs(bound) or x == large - (large - bound))

    def log_below(self, x: float) -> float:
        if not self.low <= x < self.high:
            return -math.inf if x < self.low else 0.0
        return float(self.dist.log_below(x))

    def log_above(self, x: float) -> float:
        if not self.low <= x < self.high:
            return 0.0 if x < self.low else -math.inf
        return float(self.dist.log_above(x))

    def is_point_mass(self, x: float) -> bool:
        if self.is_at(x, float(self.low)) or self.is_at(x, float(self.high)):
            return True
        return bool(self.low < x < self.high and self.dist.is_point_mass(x))

    def is_pole(self, x: float) -> bool:
        return bool(self.low < x < self.high and self.dist.is_pole(x))

    def compose(self, site: Site) -> Any:
        value = float(self.dist.compose(site))
        return self.from_number(clamp(value, float(self.low), float(self.high)))

    def decompose(self, value: Any) -> list[float]:
        numbers: list[float] = self.dist.decompose(value)
        return numbers
