"""The logarithm of a standard gamma variable, on which several families rest.

SciPy's incomplete gamma function serves the bulk. It underflows in the far tails and for tiny
shapes, and loses digits for shapes above a few hundred thousand, so those have formulas here.
"""

import math

from scipy.special.cython_special import gammainc, gammaincc, gammainccinv, gammaincinv

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.distributions.base import OnTheLine
from lazymc.distributions.inversion import solve
from lazymc.distributions.parameters import Positive
from lazymc.distributions.tails import (
    HUGE,
    LOG_SQRT_2PI,
    REMOTE,
    clamp,
    exp_or_inf,
    log_normal_cdf,
    log_normal_quantile,
    normal_cdf,
    normal_quantile,
)

STIRLING_FROM = 1000.0  # where Stirling's series beats the rounding in k log(mean) - lgamma(k + 1)
TEMME_FROM = 2e5  # the shape from which Temme's expansion replaces SciPy
FRACTION_DEPTH = 12  # enough for a continued fraction, since they serve remote tails only


def log_poisson(k: float, mean: float, log_mean: float) -> float:
    """log(mean**k exp(-mean) / k!) for any real k >= 0. `mean` may have under- or overflowed."""
    if k < STIRLING_FROM:
        return (k * log_mean if k > 0 else 0.0) - mean - math.lgamma(k + 1.0)
    return log_poisson_by_stirling(k, mean, log_mean)


@outlined
def log_poisson_by_stirling(k: float, mean: float, log_mean: float) -> float:
    stirling = 0.5 * math.log(k) + LOG_SQRT_2PI + (1.0 - 1.0 / 30.0 / k / k) / 12.0 / k
    return -k * divergence(k, mean, log_mean) - stirling


def divergence(k: float, x: float, log_x: float) -> float:
    """r - 1 - log(r) for the ratio r = x / k."""
    excess = (x - k) / k
    return excess - (math.log1p(excess) if abs(excess) < 0.5 else log_x - math.log(k))


def log_poisson_peak(k: float) -> float:
    """`log_poisson` of a positive `k` that is its own mean."""
    return log_poisson(k, k, math.log(k))


def log_gamma_density(shape: float, x: float, log_x: float) -> float:
    """The log density of log(X) at `log_x`, for a standard gamma variable X."""
    return log_poisson(shape, x, log_x) + math.log(shape)


@outlined
def gamma_to_normal(shape: float, x: float, log_x: float) -> float:
    """The coordinate of a standard gamma value, given with its finite logarithm."""
    if x == math.inf:
        return math.inf
    if shape >= TEMME_FROM:
        eta = math.copysign(math.sqrt(2.0 * max(divergence(shape, x, log_x), 0.0)), x - shape)
        return (eta - temme_shift(shape, eta - temme_shift(shape, eta))) * math.sqrt(shape)
    if x < shape + 4.0 * math.sqrt(shape) + 4.0:  # one way for the bulk, so that a tape lasts
        below = gammainc(shape, x)
        if below < REMOTE or x < REMOTE:
            log_below = log_poisson(shape, x, log_x) - math.log(lower_fraction(shape, x, 0.0))
            return log_normal_quantile(log_below)
        if below < 0.9999:
            return normal_quantile(below)
    above = gammaincc(shape, x)
    if above < REMOTE and x > shape + 100:
        log_above = log_gamma_density(shape, x, log_x) - math.log(upper_fraction(shape, x))
        return -log_normal_quantile(log_above)
    return -normal_quantile(above)


@outlined
def log_gamma_from_normal(shape: float, z: float) -> float:
    """The logarithm of the standard gamma value at a coordinate."""
    if shape >= TEMME_FROM and abs(z) < 40:
        eta = z / math.sqrt(shape)
        return math.log(shape) + math.log1p(temme_excess(eta + temme_shift(shape, eta)))
    if abs(z) < 30:
        tail = normal_cdf(-abs(z))
        x = gammaincinv(shape, tail) if z < 0 else gammainccinv(shape, tail)
        if x > REMOTE:
            return math.log(x)
    if z >= 30:
        return solve(LogGamma(shape), z, math.log(shape + z * (math.sqrt(shape) + 0.5 * z)))
    near_zero = max((log_normal_cdf(z) + math.lgamma(shape + 1.0)) / shape, -HUGE)
    return near_zero if near_zero < -40 else solve(LogGamma(shape), z, near_zero)


def temme_shift(shape: float, eta: float) -> float:
    """What takes z / sqrt(shape) to the signed root of twice the `divergence` (Temme 1992)."""
    eta = clamp(eta, -1.0, 1.0)
    first = -1 / 3 + eta * (1 / 36 + eta * (1 / 1620 + eta * (-7 / 6480 + eta * 5 / 18144)))
    return (first - (7 / 405 + eta * 7 / 2592) / shape) / shape


def temme_excess(eta: float) -> float:
    """The r - 1 at which the signed root of twice the `divergence` is a small `eta`."""
    rest = -1 / 270 + eta * (1 / 4320 + eta * (1 / 17010 + eta * (-139 / 5443200 + eta / 204120)))
    return eta * (1 + eta * (1 / 3 + eta * (1 / 36 + eta * rest)))


def lower_fraction(a: float, bx: float, x: float) -> float:
    """The continued fraction that divides the first term of the lower tail of Beta(a, b) at x.

    With x = 0, it is that of the gamma distribution of shape `a` at `bx`.
    """
    fraction = 1.0
    for step in range(FRACTION_DEPTH):
        m = FRACTION_DEPTH - 1 - step
        odd = a + (2 * m + 1)
        fraction = 1.0 + (m + 1) * (bx - (m + 1) * x) / odd / (odd + 1.0) / fraction
        fraction = 1.0 - (a + m) / (a + 2 * m) * (bx + (a + m) * x) / odd / fraction
        fraction = max(fraction, 1e-16)  # rounding can take it to 0 when a exceeds 1e16
    return fraction


def upper_fraction(shape: float, x: float) -> float:
    """Legendre's continued fraction, which divides the density of log(X) to give the upper tail."""
    fraction = x
    for step in range(FRACTION_DEPTH):
        m = FRACTION_DEPTH - step
        fraction = x - shape + (2 * m - 1) - m * (m - shape) / fraction
    return fraction


@dataclass(frozen=True)
class LogGamma(OnTheLine):
    """The logarithm of a gamma variable of rate 1, which floats can hold at any shape."""

    shape: Positive

    def log_density(self, x: float) -> float:
        if not math.isfinite(x):
            return -math.inf
        return log_gamma_density(float(self.shape), exp_or_inf(x), x)

    def from_normal(self, z: float) -> float:
        return log_gamma_from_normal(float(self.shape), z)

    def to_normal(self, x: float) -> float:
        return gamma_to_normal(float(self.shape), exp_or_inf(x), x)
