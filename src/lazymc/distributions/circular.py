"""Distributions of angles."""

import math
from typing import Any

from scipy.special.cython_special import i0e

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.inversion import solve
from lazymc.distributions.parameters import NonNegative, Real
from lazymc.distributions.quadrature import NEGLIGIBLE, integral
from lazymc.distributions.tails import (
    log_add,
    log_expit,
    log_normal_quantile,
    log_or_minus_inf,
    normal_cdf,
    strictly_inside,
)
from lazymc.distributions.windows import log_mass_between


def wrap(angle: float) -> float:
    """The same angle, between -pi and pi."""
    return float(angle if abs(angle) <= math.pi else (angle + math.pi) % math.tau - math.pi)


@dataclass(frozen=True)
class VonMises(Distribution):
    """An angle near `loc`, with concentration `kappa`.

    Draws lie between -pi and pi. The density is periodic, so data may be on any turn of the circle.
    """

    loc: Real
    kappa: NonNegative

    def log_density(self, x: float) -> float:
        if not math.isfinite(x - self.loc):
            return -math.inf
        fall = 2.0 * self.kappa * math.sin(0.5 * (x - self.loc)) ** 2
        return float(-fall - math.log(math.tau * i0e(float(self.kappa))))

    def log_below(self, x: float) -> float:
        return log_expit(self.log_odds(x))

    def log_above(self, x: float) -> float:
        return log_expit(-self.log_odds(x))

    def log_odds(self, x: float) -> float:
        """Of a draw being below an angle, on the turn from -pi to pi."""
        if not -math.pi < x < math.pi:
            return math.inf if x > 0 else -math.inf
        return self.log_arc(-math.pi, x) - self.log_arc(x, math.pi)

    def log_arc(self, low: float, high: float) -> float:
        """The log probability between two angles of that turn."""
        unwrapped, total = UnwrappedVonMises(wrap(self.loc), self.kappa), -math.inf
        for turn in range(-1, 2):
            a, b = low + turn * math.tau, high + turn * math.tau
            start, end = unwrapped.to_normal(a), unwrapped.to_normal(b)
            total = log_add(total, log_mass_between(unwrapped, a, b, start, end))
        return total

    def compose(self, site: Site) -> float:
        return wrap(site.choose(0, UnwrappedVonMises(self.loc, self.kappa)))

    def decompose(self, value: Any) -> list[float]:
        return [self.loc + wrap(value - self.loc)]


@dataclass(frozen=True)
class UnwrappedVonMises(Distribution):
    """The turn of `VonMises` that is centred on `loc`, so that nearby angles are nearby numbers."""

    loc: Real
    kappa: NonNegative

    def log_density(self, x: float) -> float:
        if not self.loc - math.pi <= x <= self.loc + math.pi:
            return -math.inf
        return VonMises(self.loc, self.kappa).log_density(x)

    def bounds(self) -> tuple[float, float]:
        return self.loc - math.pi, self.loc + math.pi

    def from_normal(self, z: float) -> float:
        if z * z < 3.0 * self.kappa and self.kappa > 0.5:  # 2 sin(x / 2) is nearly normal
            guess = 2.0 * math.asin(0.5 * z / math.sqrt(self.kappa))
        else:
            guess = math.copysign(math.pi * (1.0 - 2.0 * normal_cdf(-min(abs(z), 7.0))), z)
        x = self.loc + solve(UnwrappedVonMises(0.0, self.kappa), z, guess)
        return strictly_inside(x, self.loc - math.pi, self.loc + math.pi)

    def to_normal(self, x: float) -> float:
        start = abs(x - self.loc)
        if start >= math.pi:
            return math.inf if x > self.loc else -math.inf
        log_tail = self.log_density(x) + log_or_minus_inf(self.tail_over_density(start))
        return math.copysign(log_normal_quantile(log_tail), x - self.loc)

    def tail_over_density(self, start: float) -> float:
        """The mass beyond a distance from `loc` over the density there, by Gaussian quadrature."""
        height = math.sin(0.5 * start) ** 2
        end = math.pi
        if 2.0 * self.kappa * (1.0 - height) > NEGLIGIBLE:
            end = 2.0 * math.asin(math.sqrt(min(height + 0.5 * NEGLIGIBLE / self.kappa, 1.0)))

        def fall(gap: float) -> float:
            return float(2.0 * self.kappa * math.sin(start + 0.5 * gap) * math.sin(0.5 * gap))

        return integral(lambda gap: math.exp(-fall(gap)), max(end - start, 0.0))
