"""Normal distributions that have been given a skew."""

import math

from scipy.special.cython_special import erfcx, owens_t

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.distributions.base import OnTheLine
from lazymc.distributions.inversion import solve
from lazymc.distributions.parameters import Positive, Real
from lazymc.distributions.quadrature import NEGLIGIBLE, integral
from lazymc.distributions.real import Normal
from lazymc.distributions.tails import (
    HUGE,
    LOG_2,
    LOG_SQRT_2PI,
    SQRT_HALF,
    clamp,
    exponential_from_normal,
    log_add,
    log_coordinate,
    log_normal_cdf,
    log_normal_quantile,
    log_or_minus_inf,
    normal_quantile,
)

SMALL_TAIL = 1e-6  # one that is found as a difference has lost six digits here
UNSQUARABLE = 1e150
MEAN_DISTANCE = math.sqrt(2.0 / math.pi)  # of a standard normal from 0


@dataclass(frozen=True)
class SkewNormal(OnTheLine):
    """Twice the density of Normal(loc, scale), times ndtr(shape * (x - loc) / scale).

    A positive `shape` gives the longer tail to the right (Azzalini 1985).
    """

    loc: Real
    scale: Positive
    shape: Real

    def log_density(self, x: float) -> float:
        y = (x - self.loc) / self.scale
        if not math.isfinite(y):
            return -math.inf
        return LOG_2 + Normal(self.loc, self.scale).log_density(x) + log_normal_cdf(self.shape * y)

    def from_normal(self, z: float) -> float:
        mean = MEAN_DISTANCE * self.shape / math.hypot(1.0, self.shape)
        guess = mean + math.sqrt(1.0 - mean * mean) * z
        y = solve(SkewNormal(0.0, 1.0, float(self.shape)), z, guess)
        return clamp(self.loc + self.scale * y, -HUGE, HUGE)

    def to_normal(self, x: float) -> float:
        y, shape = float((x - self.loc) / self.scale), float(self.shape)
        below = 0.5 * math.erfc(-SQRT_HALF * y) - 2.0 * owens_t(y, shape)
        if SMALL_TAIL < below < 1.0 - SMALL_TAIL:
            return normal_quantile(below)
        side = -1.0 if shape < 0 else 1.0
        return side * skew_normal_to_normal(side * y, side * shape)


@outlined
def skew_normal_to_normal(y: float, shape: float) -> float:
    """The coordinate of a standard value, for a shape from 0. Nothing in it cancels.

    The densities at y and -y add up to twice the normal's, so the short tail gives the long one.
    """
    if abs(y) > UNSQUARABLE:
        return math.copysign(math.inf, y)
    log_short = log_short_tail(abs(y), shape)
    if y <= 0:
        return log_normal_quantile(log_short)
    log_normal = log_normal_cdf(-y)
    log_above = log_normal + math.log(2.0 - math.exp(min(log_short - log_normal, 0.0)))
    return log_coordinate(log_add(log_or_minus_inf(math.erf(SQRT_HALF * y)), log_short), log_above)


def log_short_tail(distance: float, shape: float) -> float:
    """The log probability that a standard skew normal is below `-distance`."""
    stretch = math.hypot(1.0, shape)
    start, slant = stretch * distance, SQRT_HALF * (shape / stretch)
    if start > UNSQUARABLE:
        return -math.inf
    end = 2.0 * NEGLIGIBLE / (start + math.sqrt(start * start + 2.0 * NEGLIGIBLE))
    area = integral(lambda s: math.exp(-s * (start + 0.5 * s)) * erfcx(slant * (start + s)), end)
    return math.log(area) - 0.5 * start * start - math.log(stretch) - LOG_SQRT_2PI


@dataclass(frozen=True)
class ExGaussian(OnTheLine):
    """The sum of a value from Normal(mean, sd) and one from Exponential(rate)."""

    mean: Real
    sd: Positive
    rate: Positive

    def log_density(self, x: float) -> float:
        return math.log(self.rate) + log_carried((x - self.mean) / self.sd, self.rate * self.sd)

    def from_normal(self, z: float) -> float:
        sd, rate = float(self.sd), float(self.rate)
        guess = z * sd * (sd / math.hypot(sd, 1.0 / rate)) + exponential_from_normal(z) / rate
        return clamp(self.mean + solve(ExGaussian(0.0, sd, rate), z, guess), -HUGE, HUGE)

    def to_normal(self, x: float) -> float:
        log_above = self.log_sum_above(x)
        if log_above < -SMALL_TAIL:
            return -log_normal_quantile(log_above)
        return log_normal_quantile(log_uncarried((x - self.mean) / self.sd, self.rate * self.sd))

    def log_sum_above(self, x: float) -> float:
        """`log_above`, with an error that is small beside 1 but not beside a small lower tail."""
        y = (x - self.mean) / self.sd
        return log_add(log_normal_cdf(-y), log_carried(y, self.rate * self.sd))


def log_carried(y: float, rate: float) -> float:
    """The log chance that a standard normal is below `y`, and an exponential carries it above."""
    if not math.isfinite(y):
        return -math.inf
    if rate - y < 100:  # beyond that, these two terms cancel to fewer than twelve digits
        return rate * (0.5 * rate - y) + log_normal_cdf(y - rate)
    return log_or_minus_inf(0.5 * erfcx(SQRT_HALF * (rate - y))) - 0.5 * y * y


@outlined
def log_uncarried(y: float, rate: float) -> float:
    """The log chance that their sum is still below `y`."""
    if y < -UNSQUARABLE:
        return -math.inf
    log_normal = log_normal_cdf(y)
    if rate > 0.01 * max(-y, 1.0):
        gap = max(log_normal - log_carried(y, rate), 0.001)  # it is more, but for rounding
    else:  # the gap is the integral of `mean_excess` from -y on, here by Gauss's rule of two points
        middle, offset = 0.5 * rate - y, rate / math.sqrt(12.0)
        gap = 0.5 * rate * (mean_excess(middle - offset) + mean_excess(middle + offset))
    return log_normal + log_or_minus_inf(-math.expm1(-gap))


def mean_excess(z: float) -> float:
    """How far above `z` a standard normal is on average, given that it is above."""
    return float(MEAN_DISTANCE / erfcx(SQRT_HALF * z) - z if z < 1e4 else 1.0 / z)
