"""Values with more zeros than a family gives."""

from typing import Any, ClassVar

from lazymc.compiler.hashing import NUMBER, mix
from lazymc.compiler.primitives import text_code, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import ComponentSite, Site
from lazymc.distributions.finite import Bernoulli
from lazymc.distributions.modified import Modified
from lazymc.distributions.parameters import Probability
from lazymc.distributions.tails import log_add, log_complement, log_expit, log_or_minus_inf

ZERO_INFLATED = text_code("ZeroInflated")


@dataclass(frozen=True)
class ZeroInflated(Modified):
    """0 with probability `p`, and otherwise a value of `dist`, which may be 0 too."""

    dist: Any
    p: Probability
    has_point_masses: ClassVar[bool] = True

    @property
    def family(self) -> int:  # type: ignore[override]
        return mix(ZERO_INFLATED, self.dist.family)

    def check(self) -> None:
        self.inner()

    def clearly_valid(self) -> bool:
        return self.all_follow_rules()

    def log_density(self, x: float) -> float:
        """A density at 0 counts for nothing beside the point mass there."""
        if x == 0 and not self.dist.is_point_mass(0.0):
            return log_or_minus_inf(self.p)
        log_other = log_complement(self.p) + float(self.dist.log_density(x))
        return log_add(log_or_minus_inf(self.p), log_other) if x == 0 else log_other

    def log_below(self, x: float) -> float:
        return log_expit(self.log_odds(x))

    def log_above(self, x: float) -> float:
        return log_expit(-self.log_odds(x))

    def log_odds(self, x: float) -> float:
        """Of a value up to `x` against one above it."""
        log_zero, log_other = log_or_minus_inf(self.p), log_complement(self.p)
        below, above = log_other + self.dist.log_below(x), log_other + self.dist.log_above(x)
        return float(
            below - log_add(above, log_zero) if x < 0 else log_add(below, log_zero) - above
        )

    def is_point_mass(self, x: float) -> bool:
        return bool(x == 0 or self.dist.is_point_mass(x))

    def is_pole(self, x: float) -> bool:
        return bool(x != 0 and self.dist.is_pole(x))

    def bounds(self) -> tuple[float, float] | None:
        own = self.dist.bounds()
        return own and (min(own[0], 0.0), max(own[1], 0.0))

    def compose(self, site: Site) -> Any:
        if site.choose(0, Bernoulli(self.p)):
            return self.from_number(0.0)
        return self.dist.compose(ComponentSite(site, 0, 1))

    def decompose(self, value: Any) -> list[float]:
        return [1.0] if value == 0 and self.p > 0 else [0.0, *self.dist.decompose(value)]

    def batched(self) -> bool:
        return not isinstance(self.p, NUMBER) or self.dist.batched()

    def parameters(self) -> tuple[Any, ...]:
        return (self.p, *self.inner().parameters())

    def with_parameters(self, values: tuple[Any, ...]) -> "ZeroInflated":
        return with_fields(self, dist=self.dist.with_parameters(values[1:]), p=values[0])
