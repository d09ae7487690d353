"""Distributions on the positive numbers.

Zero is in the support only where the density there is positive and finite.
"""

import math
from dataclasses import field
from typing import ClassVar

from scipy.special.cython_special import erfinv

from lazymc.deferred import dataclass
from lazymc.distributions.base import AboveZero
from lazymc.distributions.beta import LogOddsBeta
from lazymc.distributions.gamma import gamma_to_normal, log_gamma_density, log_gamma_from_normal
from lazymc.distributions.parameters import Positive, Real
from lazymc.distributions.poles import WithPoles
from lazymc.distributions.real import Cauchy, Normal, StudentT
from lazymc.distributions.tails import (
    HUGE,
    LOG_2,
    NEAR_HUGE,
    NEAR_TINY,
    SQRT_HALF,
    TINY,
    clamp,
    coordinate,
    exp_or_inf,
    exponential_from_normal,
    exponential_to_normal,
    log_exponential_to_normal,
    log_normal_cdf,
    log_normal_quantile,
    log_or_minus_inf,
    normal_cdf,
    normal_quantile,
    positive_exp,
)


@dataclass(frozen=True)
class Exponential(AboveZero):
    """A waiting time with mean 1 / rate."""

    rate: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        return math.log(self.rate) - self.rate * float(x) if x >= 0 else -math.inf

    def from_normal(self, z: float) -> float:
        return clamp(exponential_from_normal(z) / self.rate, TINY, HUGE)

    def to_normal(self, x: float) -> float:
        return exponential_to_normal(self.rate * x)

    def log_above(self, x: float) -> float:
        return float(-self.rate * x) if x > 0 else 0.0


@dataclass(frozen=True)
class HalfNormal(AboveZero):
    """The absolute value of Normal(0, sd)."""

    sd: Positive

    def log_density(self, x: float) -> float:
        return LOG_2 + Normal(0.0, self.sd).log_density(x) if x >= 0 else -math.inf

    def from_normal(self, z: float) -> float:
        if z < 0:
            standard = erfinv(normal_cdf(z)) / SQRT_HALF
        else:
            standard = -log_normal_quantile(log_normal_cdf(-z) - LOG_2)
        return clamp(self.sd * standard, TINY, HUGE)

    def to_normal(self, x: float) -> float:
        standard = max(x / self.sd, 0.0)
        if standard < 1:
            return normal_quantile(math.erf(SQRT_HALF * standard))
        return -log_normal_quantile(LOG_2 + log_normal_cdf(-standard))


@dataclass(frozen=True)
class HalfCauchy(AboveZero):
    """The absolute value of Cauchy(0, scale), whose median is `scale`."""

    scale: Positive

    def log_density(self, x: float) -> float:
        return LOG_2 + Cauchy(0.0, self.scale).log_density(x) if x >= 0 else -math.inf

    def from_normal(self, z: float) -> float:
        ratio = math.tan(0.5 * math.pi * normal_cdf(-abs(z)))
        return clamp(self.scale * ratio if z < 0 else self.scale / ratio, TINY, HUGE)

    def to_normal(self, x: float) -> float:
        if x <= 0:
            return -math.inf
        return coordinate(math.atan2(x, self.scale), math.atan2(self.scale, x))


class WideRanging(AboveZero):
    """A positive distribution that some parameters spread beyond the range of floats."""

    def resolves(self, x: float) -> bool:
        return NEAR_TINY < x < NEAR_HUGE


@dataclass(frozen=True)
class HalfStudentT(AboveZero):
    """The absolute value of StudentT(df, 0, scale)."""

    df: Positive
    scale: Positive

    def log_density(self, x: float) -> float:
        return LOG_2 + self.whole().log_density(x) if x >= 0 else -math.inf

    def from_normal(self, z: float) -> float:
        if z > -3:  # below that, a probability near 1/2 would lose the digits of the tail
            return self.whole().from_normal(-log_normal_quantile(log_normal_cdf(-z) - LOG_2))
        return positive_exp(self.log_unit() + 0.5 * self.log_square().from_normal(z))

    def resolves(self, x: float) -> bool:
        return self.whole().resolves(x)

    def whole(self) -> StudentT:
        return StudentT(self.df, 0.0, self.scale)

    def to_normal(self, x: float) -> float:
        return self.log_square().to_normal(2.0 * (log_or_minus_inf(x) - self.log_unit()))

    def log_unit(self) -> float:
        return math.log(self.scale) + 0.5 * math.log(self.df)

    def log_square(self) -> LogOddsBeta:
        """The distribution of the log of a value's square, in that unit."""
        return LogOddsBeta(0.5, 0.5 * self.df)


@dataclass(frozen=True)
class LogNormal(WideRanging):
    """The exponential of Normal(mu, sigma)."""

    mu: Real
    sigma: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        if not x > 0:
            return -math.inf
        log_x = math.log(x)
        return Normal(self.mu, self.sigma).log_density(log_x) - log_x

    def from_normal(self, z: float) -> float:
        return positive_exp(self.mu + self.sigma * z)

    def to_normal(self, x: float) -> float:
        return float((log_or_minus_inf(x) - self.mu) / self.sigma)


@dataclass(frozen=True)
class Gamma(WideRanging, WithPoles):
    """The gamma distribution, with mean shape / rate or shape * scale. Name one of the two."""

    shape: Positive
    rate: Positive | None = field(default=None, kw_only=True)
    scale: Positive | None = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("rate", "scale")

    def log_density(self, x: float) -> float:
        rate = self.inverse_scale()
        if not 0 < x < math.inf:
            return math.log(rate) if x == 0 and self.shape == 1 else -math.inf
        log_x = math.log(x)
        return log_gamma_density(float(self.shape), rate * x, math.log(rate) + log_x) - log_x

    def from_normal(self, z: float) -> float:
        log_standard = log_gamma_from_normal(float(self.shape), z)
        return positive_exp(log_standard - math.log(self.inverse_scale()))

    def to_normal(self, x: float) -> float:
        if x <= 0:
            return -math.inf
        rate = self.inverse_scale()
        return gamma_to_normal(float(self.shape), rate * x, math.log(rate) + math.log(x))

    def is_pole(self, x: float) -> bool:
        return bool(x == 0 and self.shape < 1)

    def inverse_scale(self) -> float:
        """The rate, however it was given."""
        if self.scale is not None:
            return float(1.0 / self.scale)
        return 1.0 if self.rate is None else float(self.rate)


@dataclass(frozen=True)
class InverseGamma(WideRanging):
    """The reciprocal of Gamma(shape, rate=scale)."""

    shape: Positive
    scale: Positive

    def log_density(self, x: float) -> float:
        if not 0 < x < math.inf:
            return -math.inf
        log_x = math.log(x)
        log_standard = math.log(self.scale) - log_x
        return log_gamma_density(float(self.shape), self.scale / x, log_standard) - log_x

    def from_normal(self, z: float) -> float:
        return positive_exp(math.log(self.scale) - log_gamma_from_normal(float(self.shape), -z))

    def to_normal(self, x: float) -> float:
        if x <= 0:
            return -math.inf
        log_standard = math.log(self.scale) - math.log(x)
        return -gamma_to_normal(float(self.shape), self.scale / x, log_standard)


@dataclass(frozen=True)
class Weibull(WideRanging, WithPoles):
    """A lifetime that exceeds x with probability exp(-(x / scale)**shape)."""

    shape: Positive
    scale: Positive

    def log_density(self, x: float) -> float:
        if not 0 < x < math.inf:
            return -math.log(self.scale) if x == 0 and self.shape == 1 else -math.inf
        log_hazard = self.log_cumulative_hazard(x)
        return math.log(self.shape) - math.log(x) + log_hazard - exp_or_inf(log_hazard)

    def from_normal(self, z: float) -> float:
        log_hazard = math.log(exponential_from_normal(z))
        return positive_exp(math.log(self.scale) + log_hazard / self.shape)

    def to_normal(self, x: float) -> float:
        return log_exponential_to_normal(self.log_cumulative_hazard(x))

    def log_above(self, x: float) -> float:
        return -exp_or_inf(self.log_cumulative_hazard(x)) if x > 0 else 0.0

    def is_pole(self, x: float) -> bool:
        return bool(x == 0 and self.shape < 1)

    def log_cumulative_hazard(self, x: float) -> float:
        """The logarithm of (x / scale)**shape."""
        return float(self.shape * (log_or_minus_inf(x) - math.log(self.scale)))
