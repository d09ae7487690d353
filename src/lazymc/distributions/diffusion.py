"""The time that a Wiener process takes to leave an interval, and the end by which it leaves.

The formulas are for a process between 0 and 1 that leaves by 0. Its density is a series of images
of the start at early times, and of sines at late ones (Navarro and Fuss 2009).
"""

import math
from collections.abc import Callable
from typing import Any

from scipy.special.cython_special import exprel

from lazymc.compiler.primitives import intercepted, outlined
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.inversion import solve
from lazymc.distributions.parameters import NonNegative, OpenProbability, Positive, Real
from lazymc.distributions.tails import (
    LOG_SQRT_2PI,
    TINY,
    exp_or_inf,
    log_add,
    log_expit,
    log_normal_cdf,
    log_normal_mass,
    log_normal_quantile,
    log_odds_coordinate,
    log_or_minus_inf,
    strictly_inside,
)

SPLIT = 0.2  # between early and late times; each series then leaves out under 1e-16 of its sum
IMAGES, SINES = (0, -1, 1, -2), 6
PI_SQUARED = math.pi**2


@dataclass(frozen=True)
class DriftDiffusion(Distribution):
    """A response time, which is negative for a response at the lower boundary (Ratcliff 1978).

    Evidence starts at `bias * boundary`, and moves with this `drift` and a variance of 1 in unit
    time, until it reaches 0 or `boundary`. The response follows after a `delay`.
    """

    drift: Real
    boundary: Positive
    delay: NonNegative
    bias: OpenProbability = 0.5

    def log_density(self, x: float) -> float:
        area = float(self.boundary * self.boundary)
        time = (abs(x) - self.delay) / area if area > 0 else math.inf
        if not 0 < time < math.inf:
            return -math.inf
        start = float(1.0 - self.bias if x > 0 else self.bias)
        towards = float(self.drift if x > 0 else -self.drift) * self.boundary
        of_drift = towards * (start - 0.5 * towards * time)
        return float(of_drift + log_driftless_density(time, start) - math.log(area))

    def from_normal(self, z: float) -> float:
        log_odds = self.log_odds_of(1.0)
        side = 1.0 if z > log_odds_coordinate(-log_odds) else -1.0
        log_later = log_normal_cdf(-side * z) - log_expit(side * log_odds)
        log_time = self.time_to(side).from_normal(-log_normal_quantile(min(log_later, -TINY)))
        time = exp_or_inf(log_time + 2.0 * math.log(self.boundary))
        return side * strictly_inside(self.delay + time, float(self.delay), math.inf)

    def to_normal(self, x: float) -> float:
        if abs(x) <= self.delay:
            return log_odds_coordinate(self.log_odds_of(-1.0))
        side = 1.0 if x > 0 else -1.0
        log_time = math.log(abs(x) - self.delay) - 2.0 * math.log(self.boundary)
        z, log_odds = self.time_to(side).to_normal(log_time), self.log_odds_of(side)
        log_rest = log_add(0.0, log_odds + log_normal_cdf(z))  # over the other side's probability
        return side * log_odds_coordinate(log_rest - (log_odds + log_normal_cdf(-z)))

    def time_to(self, side: float) -> "LogPassageTime":
        """Given a response at the upper boundary, for a `side` of 1, or at the lower, for -1."""
        start = float(1.0 - self.bias if side > 0 else self.bias)
        speed, rest = abs(float(self.drift) * self.boundary), 1.0 - start
        ratio = rest * exprel(-2.0 * speed * rest) / exprel(-2.0 * speed)
        return LogPassageTime(speed, start, log_or_minus_inf(ratio) - speed * start)

    def log_odds_of(self, side: float) -> float:
        """Of a response at one boundary against the other."""
        own, other = self.time_to(side).log_area, self.time_to(-side).log_area
        return float(side * self.drift * self.boundary + own - other)


@dataclass(frozen=True)
class LogPassageTime(Distribution):
    """The log of the time to leave by 0, given that end. The sign of the drift plays no part.

    Its density is in proportion to the driftless one times exp(-speed**2 time / 2).
    """

    speed: Any
    start: Any
    log_area: Any  # of that product, which is log(sinh(speed * (1 - start)) / sinh(speed))

    def log_density(self, x: float) -> float:
        time = exp_or_inf(x)
        if not 0 < time < math.inf:
            return -math.inf
        log_product = log_driftless_density(time, self.start) - 0.5 * self.speed * self.speed * time
        return float(x + log_product - self.log_area)

    def from_normal(self, z: float) -> float:
        usual = self.start / (self.speed + 4.0 / (2.0 - self.start))
        spread = 1.0 / math.sqrt(self.start * (self.speed + 3.0))
        return solve(self, z, math.log(usual) + 2.0 * math.asinh(0.5 * spread * z))

    def to_normal(self, x: float) -> float:
        time, speed, start = exp_or_inf(x), self.speed, self.start
        if time >= SPLIT:
            return -log_normal_quantile(log_late_area(time, speed, start) - self.log_area)
        log_below = log_early_area(0.0, time, speed, start) - self.log_area
        if log_below < -0.001:
            return log_normal_quantile(log_below)
        late, early = log_late_area(SPLIT, speed, start), log_early_area(time, SPLIT, speed, start)
        return -log_normal_quantile(log_add(late, early) - self.log_area)


# --- The two series ----------------------------------------------------------------------------


def log_driftless_density(time: float, start: float) -> float:
    """The log density of leaving by 0 at a time."""
    if intercepted():  # with no comparison, whose outcome would differ at nearly every gradient
        rise = log_late_density(max(time, SPLIT), start) - log_late_density(SPLIT, start)
        return log_early_density(min(time, SPLIT), start) + rise
    return log_early_density(time, start) if time < SPLIT else log_late_density(time, start)


def log_early_density(time: float, start: float) -> float:
    total, rate = start, 1.0 / time
    for k in IMAGES[1:]:
        total += (start + 2 * k) * math.exp(-2 * k * (start + k) * rate)
    log_front = -0.5 * start * start * rate - 1.5 * math.log(time) - LOG_SQRT_2PI
    return log_front + log_or_minus_inf(total)


def log_late_density(time: float, start: float) -> float:
    return log_sine_series(time, start, lambda k: math.pi * k)


def log_sine_series(time: float, start: float, weight: Callable[[int], float]) -> float:
    """The log of the sum of weight(k) sin(k pi start) exp(-(k pi)**2 time / 2), by recurrences."""
    log_first = -0.5 * PI_SQUARED * time
    first, cosine = math.exp(log_first), math.cos(math.pi * start)
    earlier, sine = 0.0, math.sin(math.pi * start)
    total, decay, step = 0.0, 1.0, first
    for k in range(1, SINES + 1):
        total += decay * (weight(k) * sine)
        earlier, sine = sine, 2.0 * cosine * sine - earlier
        step *= first * first
        decay *= step
    return log_first + log_or_minus_inf(total)


@outlined
def log_late_area(time: float, speed: float, start: float) -> float:
    """The log of the integral of the product in `LogPassageTime`, from a late time on."""
    if time == math.inf:
        return -math.inf
    square = speed * speed
    series = log_sine_series(time, start, lambda k: math.tau * k / (square + PI_SQUARED * k * k))
    return series - 0.5 * square * time


@outlined
def log_early_area(since: float, until: float, speed: float, start: float) -> float:
    """The same between two early times. Each image gives an inverse Gaussian probability."""

    def log_mass(distance: float) -> tuple[float, float]:
        """One of an image's two terms, and its sign. The other has the opposite distance."""
        first, last = reach(since, speed, distance), reach(until, speed, distance)
        rising = first < last
        log_size = log_normal_mass(first, last) if rising else log_normal_mass(last, first)
        return log_size - distance * speed, 1.0 if rising == (distance > 0) else -1.0

    log_largest, total = log_mass(start)[0], 0.0
    if log_largest == -math.inf:
        return -math.inf
    for k in IMAGES:
        for distance in (start + 2 * k, -start - 2 * k):
            log_size, sign = log_mass(distance)
            total += (sign if k >= 0 else -sign) * math.exp(min(log_size - log_largest, 0.0))
    return log_largest + log_or_minus_inf(total)


def reach(time: float, speed: float, distance: float) -> float:
    """How many standard deviations beyond a distance the drift has gone by a time."""
    if time == 0:
        return -math.inf if distance > 0 else math.inf
    return (speed * time - distance) / math.sqrt(time)
