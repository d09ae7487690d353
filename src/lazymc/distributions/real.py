"""Distributions on the whole real line."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy.special.cython_special import betaln, stdtr, stdtrit

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import add_in_any_order, intercepted, sum_of_logs
from lazymc.deferred import dataclass
from lazymc.distributions.base import OnTheLine
from lazymc.distributions.beta import LogOddsBeta
from lazymc.distributions.parameters import Positive, Real
from lazymc.distributions.shapes import broadcast, pick
from lazymc.distributions.tails import (
    HUGE,
    LOG_2,
    LOG_PI,
    LOG_SQRT_2PI,
    NEAR_HUGE,
    REMOTE,
    TINY,
    clamp,
    exp_or_inf,
    log1p_square,
    log_add,
    log_expit,
    log_normal_cdf,
    log_normal_quantile,
    log_odds_coordinate,
    normal_cdf,
    normal_quantile,
)


def place(distance: float, z: float, loc: float, scale: float) -> float:
    """The finite value that lies so many scales from `loc`, on the side that `z` gives."""
    return clamp(loc + scale * math.copysign(min(distance, NEAR_HUGE), z), -HUGE, HUGE)


@dataclass(frozen=True)
class Normal(OnTheLine):
    """The normal distribution, by its mean and standard deviation."""

    mean: Real
    sd: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        z: float = (x - self.mean) / self.sd
        return -0.5 * z * z - (math.log(self.sd) + LOG_SQRT_2PI)

    def remembered(self) -> bool:
        return False

    def from_normal(self, z: float) -> float:
        return float(self.mean + self.sd * z)

    def to_normal(self, x: float) -> float:
        return float((x - self.mean) / self.sd)

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        """A sum of squares, which with one `sd` for all needs no division."""
        if type(self) is not Normal or (intercepted() and not isinstance(flat[1], NUMBER)):
            return super().log_total(flat, xs, count)
        means, sd = flat
        squares = 0.0
        if not isinstance(sd, NUMBER):
            for i in range(count):
                z = np.divide(float(pick(xs, i)) - pick(means, i), sd[i])  # with no test for 0
                squares = add_in_any_order(squares, z * z)
            return -0.5 * squares - sum_of_logs(sd) - count * LOG_SQRT_2PI
        scale = 1 / sd
        if scale == math.inf:
            raise OverflowError  # which leaves the step to CPython
        for i in range(count):
            z = (float(pick(xs, i)) - pick(means, i)) * scale
            squares = add_in_any_order(squares, z * z)
        return count * Normal(0.0, sd).log_density(0.0) - 0.5 * squares

    def log_densities(self, x: Any, shape: Any) -> Any:
        """Scale a standard normal, whose density NumPy can take whole."""
        if type(self) is not Normal:  # a subclass may have another density
            return super().log_densities(x, shape)
        mean, sd = (broadcast(value, shape) for value in self.parameters())
        with np.errstate(over="ignore"):
            zs: Any = (broadcast(x, shape).astype(float) - mean) / sd
            return Normal(0.0, 1.0).log_density(zs) - np.log(sd, dtype=float)


@dataclass(frozen=True)
class Cauchy(OnTheLine):
    """The Cauchy distribution, with quartiles at `loc` plus and minus `scale`."""

    loc: Real
    scale: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        return -log1p_square((x - self.loc) / self.scale) - (math.log(self.scale) + LOG_PI)

    def from_normal(self, z: float) -> float:
        return place(1.0 / math.tan(math.pi * normal_cdf(-abs(z))), z, self.loc, self.scale)

    def to_normal(self, x: float) -> float:
        tail = math.atan2(self.scale, abs(x - self.loc)) / math.pi
        return math.copysign(normal_quantile(tail), x - self.loc)


@dataclass(frozen=True)
class StudentT(OnTheLine):
    """Student's t with `df` degrees of freedom, shifted and scaled."""

    df: Positive
    loc: Real = 0.0
    scale: Positive = 1.0
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        ratio = (x - self.loc) / self.scale / math.sqrt(self.df)
        log_area = math.log(self.scale) + 0.5 * math.log(self.df) + betaln(0.5 * self.df, 0.5)
        return float(-0.5 * (self.df + 1.0) * log1p_square(ratio) - log_area)

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        """In loops that vectorise, if only `loc` differs among the values."""
        df, locs, scale = flat
        alike = isinstance(df, NUMBER) and isinstance(scale, NUMBER) and isinstance(xs, np.ndarray)
        if type(self) is StudentT and alike and not intercepted():
            squares, unit = np.empty(count), np.divide(1.0, scale * math.sqrt(df))
            for i in range(count):
                squares[i] = np.square((float(xs[i]) - pick(locs, i)) * unit)
            if (logs := float(np.sum(np.log1p(squares)))) < math.inf:
                peak = StudentT(df, 0.0, scale).log_density(0.0)
                return float(count * peak - 0.5 * (df + 1.0) * logs)
        return super().log_total(flat, xs, count)

    def from_normal(self, z: float) -> float:
        if abs(z) < 1e-5 and self.df > 0.5:  # where SciPy has few digits, or none, if `df` is 4
            area = math.sqrt(self.df) * math.exp(betaln(0.5 * self.df, 0.5))
            distance = abs(z) * area / math.sqrt(2 * math.pi)
        elif abs(z) < 8 and self.df > 0.5:
            distance = -stdtrit(float(self.df), normal_cdf(-abs(z)))
        else:
            log_both_tails = min(LOG_2 + log_normal_cdf(-abs(z)), -TINY)
            log_ratio = self.log_ratio().from_normal(log_normal_quantile(log_both_tails))
            distance = math.sqrt(self.df) * min(exp_or_inf(-0.5 * log_ratio), NEAR_HUGE)
        return place(distance, z, self.loc, self.scale)

    def to_normal(self, x: float) -> float:
        distance = abs(x - self.loc) / self.scale
        tail = stdtr(float(self.df), -distance) if distance < 1e100 else 0.0
        if tail > REMOTE or distance == math.inf:
            return math.copysign(normal_quantile(tail), x - self.loc)
        both_tails = self.log_ratio().to_normal(math.log(self.df) - 2.0 * math.log(distance))
        return math.copysign(log_normal_quantile(log_normal_cdf(both_tails) - LOG_2), x - self.loc)

    def resolves(self, x: float) -> bool:
        reach = 0.1 * NEAR_HUGE * min(self.scale, 1.0) * math.sqrt(min(self.df, 1.0))
        return bool(abs(x - self.loc) < reach)

    def log_ratio(self) -> LogOddsBeta:
        """The distribution of log(df / t**2), which reaches where SciPy's t functions overflow."""
        return LogOddsBeta(0.5 * self.df, 0.5)


@dataclass(frozen=True)
class Laplace(OnTheLine):
    """An exponential distance, of mean `scale`, to either side of `loc`."""

    loc: Real
    scale: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        return float(-abs(x - self.loc) / self.scale - (math.log(self.scale) + LOG_2))

    def from_normal(self, z: float) -> float:
        return place(-LOG_2 - log_normal_cdf(-abs(z)), z, self.loc, self.scale)

    def to_normal(self, x: float) -> float:
        log_tail = -abs(x - self.loc) / self.scale - LOG_2
        return math.copysign(log_normal_quantile(log_tail), x - self.loc)


@dataclass(frozen=True)
class Logistic(OnTheLine):
    """The log odds of a uniform probability, shifted and scaled."""

    loc: Real
    scale: Positive
    smooth_inverse: ClassVar[bool] = True

    def log_density(self, x: float) -> float:
        distance: float = abs(x - self.loc) / self.scale
        return -distance - 2.0 * log_add(0.0, -distance) - math.log(self.scale)

    def from_normal(self, z: float) -> float:
        return place(log_normal_cdf(abs(z)) - log_normal_cdf(-abs(z)), z, self.loc, self.scale)

    def to_normal(self, x: float) -> float:
        return log_odds_coordinate((x - self.loc) / self.scale)

    def log_below(self, x: float) -> float:
        return log_expit((x - self.loc) / self.scale)

    def log_above(self, x: float) -> float:
        return log_expit((self.loc - x) / self.scale)
