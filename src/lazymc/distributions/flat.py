"""The improper flat prior, as a proper choice and a weight that cancels its density."""

import math

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.bounded import Uniform
from lazymc.distributions.parameters import Extended
from lazymc.distributions.tails import LOG_SQRT_2PI, clamp, strictly_inside

STRETCH = 2.0  # of the reference: |z| < 3 gives up to 200, and z = 37 gives 7e31
FARTHEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Flat(Distribution):
    """Density 1 between `low` and `high`, which is improper. With two finite bounds, `Uniform`."""

    low: Extended = -math.inf
    high: Extended = math.inf

    def check(self) -> None:
        if not self.low < self.high:
            self.refuse("`low` must be below `high`")

    def bounded(self) -> bool:
        """Whether both bounds are finite."""
        return math.isfinite(self.low) and math.isfinite(self.high)

    def log_density(self, x: float) -> float:
        if self.bounded():
            return Uniform(self.low, self.high).log_density(x)
        inside = self.low <= x <= self.high and math.isfinite(x)
        return 0.0 if inside else -math.inf

    def compose(self, site: Site) -> float:
        if self.bounded():
            x = site.choose(0, Uniform(self.low, self.high))
        else:
            reference = FlatReference(self.low, self.high)
            x = site.choose(0, reference)
            site.cancel(reference, x)
        return float(x)


@dataclass(frozen=True)
class FlatReference(Distribution):
    """What an unbounded `Flat` is drawn from: sinh(2z), or a distance of exp(2z) from its bound."""

    low: Extended
    high: Extended

    def log_density(self, x: float) -> float:
        if not self.low < x < self.high:
            return -math.inf
        if self.low > -math.inf or self.high < math.inf:
            slope = float(min(x - self.low, self.high - x))  # of the value, against STRETCH * z
            z = self.to_normal(x)
        else:  # `hypot` and `asinh` take four times as long, for digits that are not needed here
            slope = math.sqrt(1.0 + x * x) if abs(x) < 1e150 else abs(x)
            z = math.log(abs(x) + slope) / STRETCH
        return -0.5 * z * z - math.log(slope) - (math.log(STRETCH) + LOG_SQRT_2PI)

    def bounds(self) -> tuple[float, float]:
        return float(self.low), float(self.high)

    def from_normal(self, z: float) -> float:
        t = clamp(STRETCH * z, -FARTHEST_EXPONENT, FARTHEST_EXPONENT)
        if self.low > -math.inf:
            return strictly_inside(self.low + unit(self.low) * math.exp(t), self.low, self.high)
        if self.high < math.inf:
            return strictly_inside(self.high - unit(self.high) * math.exp(-t), self.low, self.high)
        return math.sinh(t)

    def to_normal(self, x: float) -> float:
        if not self.low < x < self.high:
            return -math.inf if x <= self.low else math.inf
        if self.low > -math.inf:
            return (math.log(x - self.low) - math.log(unit(self.low))) / STRETCH
        if self.high < math.inf:
            return (math.log(unit(self.high)) - math.log(self.high - x)) / STRETCH
        return math.asinh(x) / STRETCH


def unit(bound: float) -> float:
    """The median distance from a bound: 1, unless the floats there are too coarse for that."""
    return max(1.0, 1e-6 * abs(bound))
