"""What the distributions that alter one other distribution of one number share."""

import math
from typing import Any

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.delta import Delta
from lazymc.distributions.mixture import MixtureOf
from lazymc.distributions.parameters import Extended
from lazymc.distributions.poles import WithPoles

OWN_FAMILY = "in a class of your own, define `log_cdf`, `log_sf` or `from_normal`."
BY_COMPONENT = "apply it to each component instead, or to each element in a loop."


class Modified(WithPoles):
    """Its own `parameters` are followed by those of `dist`, and all broadcast together."""

    dist: Any

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool(self.dist.discrete)

    def inner(self) -> Any:
        """`dist`, if it is a distribution that can be altered in this way."""
        if not compiled():
            self.check_inner()
        return self.dist

    def check_inner(self) -> None:
        check_one_number(self, self.dist)

    def from_number(self, number: float) -> Any:
        return self.dist.from_number(number)

    def resolves(self, x: float) -> bool:
        return bool((self.discrete or not self.is_point_mass(x)) and self.dist.resolves(x))

    def remembered(self) -> bool:
        return False


@dataclass(frozen=True)
class Limited(Modified):
    """A distribution whose values are kept from `low` to `high`."""

    dist: Any
    low: Extended = -math.inf
    high: Extended = math.inf

    def check_inner(self) -> None:
        check_one_number(self, self.dist)
        if type(self.dist).from_normal is Distribution.from_normal:
            self.refuse("`dist` must be a distribution of one number, with a `log_cdf`", OWN_FAMILY)

    def bounds(self) -> tuple[float, float] | None:
        own = self.dist.bounds()
        return own and (max(own[0], float(self.low)), min(own[1], float(self.high)))

    def batched(self) -> bool:
        single = isinstance(self.low, NUMBER) and isinstance(self.high, NUMBER)
        return not single or self.dist.batched()

    def parameters(self) -> tuple[Any, ...]:
        return (self.low, self.high, *self.inner().parameters())

    def with_parameters(self, values: tuple[Any, ...]) -> "Limited":
        dist = self.dist.with_parameters(values[2:])
        return with_fields(self, dist=dist, low=values[0], high=values[1])


def check_one_number(outer: Distribution, dist: object) -> None:
    """Refuse anything but a distribution of one number whose parameters broadcast. Not compiled."""
    if isinstance(dist, MixtureOf):
        for component in dist.components:
            if not (isinstance(component, Delta) and is_point_of(dist, component.value)):
                check_one_number(outer, component)
            if component.batched():
                outer.refuse("its mixture has components with array parameters", BY_COMPONENT)
    elif isinstance(dist, Categorical):
        if dist.values is not None:
            outer.refuse("`dist` must be a distribution of one number, and may not list `values`")
    elif not isinstance(dist, Distribution) or dist.whole_values:
        outer.refuse("`dist` must be a distribution of one number")


def is_point_of(mixture: MixtureOf, value: Any) -> bool:
    """Whether a value is a number, and a whole one if all the others are."""
    return isinstance(value, NUMBER) and (value % 1 == 0 or not mixture.discrete)


def just_below(dist: Any, x: float) -> float:
    """Where the tails of `dist` are those below `x` and from `x` on. A discrete `x` is whole."""
    if dist.discrete:
        return x - 1.0
    return math.nextafter(x, -math.inf) if dist.has_point_masses else x
