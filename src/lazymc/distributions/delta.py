"""The distribution of a value that is certain."""

import math
from typing import Any, ClassVar

from lazymc.compiler.hashing import NUMBER
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.categorical import is_like, same
from lazymc.distributions.cumulative import no_tail
from lazymc.distributions.shapes import SEQUENCE, has_nan, is_sequence
from lazymc.errors import Arithmetic, brief, fail


@dataclass(frozen=True)
class Delta(Distribution):
    """Always `value`, which may be of any kind. Sampling it makes no choice."""

    value: Any
    discrete: ClassVar[bool] = True
    whole_values: ClassVar[bool] = True

    def check(self) -> None:
        if has_nan(self.value):
            self.refuse("`value` must not be NaN", arithmetic=Arithmetic.NAN)

    def log_density(self, x: Any) -> float:
        return 0.0 if same(self.value, x) else -math.inf

    def log_below(self, x: float) -> float:
        if not isinstance(self.value, NUMBER):
            no_tail(self, x)
        return 0.0 if self.value <= x else -math.inf

    def log_above(self, x: float) -> float:
        return -math.inf if self.log_below(x) == 0 else 0.0

    def compose(self, site: Site) -> Any:
        return self.value

    def decompose(self, value: Any) -> list[float]:
        if not same(self.value, value):
            fail(f"{self.describe()} cannot start at {brief(value)}")
        return []

    def is_many(self, x: Any) -> bool:
        if isinstance(self.value, SEQUENCE) and isinstance(x, SEQUENCE):
            return not is_like(x, self.value)
        return is_sequence(x)
