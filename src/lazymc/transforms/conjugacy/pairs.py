"""Unknowns that are integrated one by one, each with its own sufficient statistics.

| Prior         | Observed through                                       |
|---------------|--------------------------------------------------------|
| gamma         | the rate of Poisson counts, or the precision of normals |
| inverse gamma | the variance of normals                                |
| beta          | the chance of binomial counts                          |
| uniform       | the mean of normals                                    |

A *tally* holds the statistics. It has the prior mean of the likelihood, and draws from the
posterior. The class of a form says what function of the unknown it is, so that the compiler can
tell which uses are conjugate.
"""

import math
from typing import Any

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.library.registry import per_site
from lazymc.deferred import dataclass
from lazymc.distributions import Beta, InverseGamma, Uniform
from lazymc.distributions.tails import (
    LOG_SQRT_2PI,
    TINY,
    exp_or_inf,
    is_count,
    log_normal_mass,
    log_or_minus_inf,
    positive_exp,
    strictly_inside,
)
from lazymc.language.cells import normal_between
from lazymc.language.rng import Rng
from lazymc.transforms.conjugacy.conjugates import BetaPrior, GammaPrior, log_rising
from lazymc.transforms.conjugacy.forms import Form, NotAffine, each, equals, not_affine
from lazymc.transforms.conjugacy.system import MODERATE, Variable

LOG_FACTORIALS = [math.lgamma(count + 1) for count in range(64)]
NARROW = 1e-6  # standard deviations, across which a normal density is taken to be constant
FAR = 9.0  # standard deviations, beyond which a normal's tail is lost to rounding


def log_factorial(count: float) -> float:
    return LOG_FACTORIALS[int(count)] if count < len(LOG_FACTORIALS) else math.lgamma(count + 1)


def impossible(count: float) -> float:
    """The log mass of what is no count."""
    return math.nan if math.isnan(count) else -math.inf


# --- Gamma and inverse gamma ---------------------------------------------------------------------


@dataclass
class GammaTally:
    """The likelihood of a gamma variable `g` is `g**a * exp(-b * g)`."""

    gamma: GammaPrior
    unit: int  # of the normal densities whose precision is a multiple of it
    inverted: bool  # whether the choice is `1 / g`
    a: float = 0.0
    b: float = 0.0

    def log_marginal(self) -> float:
        return self.gamma.log_marginal(self.a, self.b)

    def distribution(self, gamma: GammaPrior) -> Any:
        return InverseGamma(gamma.a, gamma.b) if self.inverted else gamma.distribution()

    def prior(self) -> Any:
        return self.distribution(self.gamma)

    def log_posterior(self, x: float) -> Any:
        return self.distribution(self.gamma.plus(self.a, self.b)).log_density(x)

    def draw(self, rng: Rng) -> float:
        gamma = self.gamma.plus(self.a, self.b)
        log_g = rng.log_gamma(gamma.a) - math.log(gamma.b)
        return positive_exp(-log_g if self.inverted else log_g)

    def deviation(self, choice: float) -> float:
        """The value of its unit."""
        return math.sqrt(choice if self.inverted else 1 / choice)


@dataclass(frozen=True, eq=False)
class Power(Form):
    """A multiple of a power of a gamma variable."""

    tally: GammaTally
    scale: float

    __neg__ = not_affine

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, NUMBER):
            return each(lambda x, y: x * y, self, other)
        scale = self.scale * float(other)
        if not 0 <= scale < math.inf:
            raise NotAffine
        return type(self)(self.tally, scale)

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)


@dataclass(frozen=True, eq=False)
class Rate(Power):
    """The power 1: a rate, or a precision."""

    @per_site
    def __ge__(self, other: Any) -> Any:
        return equals(other, 0) or not_affine()

    def square_root(self) -> Any:
        return InverseDeviation(self.tally, math.sqrt(self.scale))

    def reciprocal(self) -> Any:
        return Variance(self.tally, 1 / self.scale)

    def observe(self, count: float) -> float:
        """Note a Poisson count, and give the part of its log mass that is known."""
        if not is_count(count):
            return impossible(count)
        self.tally.a += count
        self.tally.b += self.scale
        scaling = 0.0 if self.scale == 1 or count == 0 else count * log_or_minus_inf(self.scale)
        return scaling - log_factorial(count)


@dataclass(frozen=True, eq=False)
class Variance(Power):
    """The power -1."""

    def square_root(self) -> Any:
        return Deviation(self.tally, math.sqrt(self.scale))


@dataclass(frozen=True, eq=False)
class InverseDeviation(Power):
    """The power 1/2."""

    def reciprocal(self) -> Any:
        return Deviation(self.tally, 1 / self.scale)


@dataclass(frozen=True, eq=False)
class Deviation(Power):
    """The power -1/2: a standard deviation."""

    @per_site
    def __gt__(self, other: Any) -> Any:
        return self.scale > 0 if equals(other, 0) else not_affine()


# --- Beta ----------------------------------------------------------------------------------------


@dataclass
class BetaTally:
    """Counts the successes in `a`, and the failures in `b`."""

    beta: BetaPrior
    a: float = 0.0
    b: float = 0.0

    def log_marginal(self) -> float:
        return self.beta.log_marginal(self.a, self.b)

    def prior(self) -> Beta:
        return self.beta.distribution()

    def log_posterior(self, x: float) -> float:
        return self.beta.plus(self.a, self.b).distribution().log_density(x)

    def draw(self, rng: Rng) -> float:
        beta = self.beta.plus(self.a, self.b)
        odds_against = exp_or_inf(rng.log_gamma(beta.b) - rng.log_gamma(beta.a))
        return strictly_inside(max(1 / (1 + odds_against), TINY), 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Chance(Form):
    """A beta choice."""

    tally: BetaTally

    @per_site
    def __ge__(self, other: Any) -> Any:
        return equals(other, 0) or not_affine()

    @per_site
    def __le__(self, other: Any) -> Any:
        return equals(other, 1) or not_affine()

    def observe(self, count: float, tries: float) -> float:
        """Note a binomial count, and give the part of its log mass that is known."""
        if not (is_count(count) and count <= tries):
            return impossible(count)
        self.tally.a += count
        self.tally.b += tries - count
        fewer = min(count, tries - count)
        return log_rising(tries - fewer + 1, fewer) - log_factorial(fewer) if fewer else 0.0


# --- Uniform -------------------------------------------------------------------------------------


@dataclass
class UniformTally:
    """A normal likelihood between two bounds."""

    low: float
    high: float
    likelihood: Variable

    def standardised(self, x: float) -> float:
        return (x - self.likelihood.mean) * math.sqrt(self.likelihood.precision)

    def width(self) -> float:
        """In standard deviations of the likelihood."""
        return (self.high - self.low) * math.sqrt(self.likelihood.precision)

    def log_marginal(self) -> float:
        low, high, width = self.standardised(self.low), self.standardised(self.high), self.width()
        if width < NARROW:
            return -(low + high) * (low + high) / 8
        log_mass = 0.0 if low < -FAR and high > FAR else log_normal_mass(low, high)
        return log_mass + LOG_SQRT_2PI - math.log(width)

    def prior(self) -> Uniform:
        return Uniform(self.low, self.high)

    def log_posterior(self, x: float) -> float:
        z = self.standardised(x)
        return -0.5 * z * z - self.log_marginal() - math.log(self.high - self.low)

    def draw(self, rng: Rng) -> float:
        if self.width() < NARROW:
            x = self.low + rng.uniform() * (self.high - self.low)
        else:
            low, high = self.standardised(self.low), self.standardised(self.high)
            z = normal_between(low, high, rng.uniform())
            x = self.likelihood.mean + z / math.sqrt(self.likelihood.precision)
        return strictly_inside(x, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Bounded(Form):
    """`constant` plus `scale` times a uniform choice. No other unknown can be added to it."""

    tally: UniformTally
    scale: float
    constant: float

    def __add__(self, other: Any) -> Any:
        if isinstance(other, NUMBER):
            return Bounded(self.tally, self.scale, self.constant + float(other))
        return each(lambda x, y: x + y, self, other)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, NUMBER):
            return Bounded(self.tally, self.scale * float(other), self.constant * float(other))
        return each(lambda x, y: x * y, self, other)

    def __truediv__(self, other: Any) -> Any:
        return self * (1 / other)

    def observe(self, inverse_sd: float) -> float:
        """Note that it is a normal's residual. Gives what that adds to the least sum of squares."""
        slope, constant, tally = self.scale * inverse_sd, self.constant * inverse_sd, self.tally
        reach = abs(slope) * max(-tally.low, tally.high)
        if reach <= 1e-17 * max(abs(constant), 1.0):  # the choice changes no digit
            return constant * constant
        if not 1 / MODERATE < abs(slope) < MODERATE:
            raise NotAffine
        return tally.likelihood.pool(slope, constant)
