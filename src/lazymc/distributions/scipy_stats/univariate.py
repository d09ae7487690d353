"""SciPy's families of one number. A class's fields are SciPy's parameters, in their order.

A parameter that SciPy takes and our distribution refuses, such as an infinite rate, abandons the
step. So does a density at infinity, where SciPy gives NaN for some families and 0 for others.
"""

import math
from typing import Any, ClassVar

import numpy as np

from lazymc import distributions as d
from lazymc.compiler.hashing import mix
from lazymc.compiler.library.arrays.conversion import are_numeric, cast
from lazymc.compiler.library.arrays.elementwise import elementwise
from lazymc.compiler.library.intrinsics import ndim_of, require
from lazymc.compiler.primitives import fields_of, folded, intercepted, remembered, text_code
from lazymc.deferred import dataclass
from lazymc.distributions.tails import exp_or_inf

UNDERFLOWING = -690.0  # SciPy may take the logarithm of a tail so small after it has rounded to 0


class Family:
    """A standard distribution, shifted by `loc` and stretched by `scale`."""

    loc: Any
    scale: Any
    # Whether SciPy works out the logarithm of each tail without underflow.
    exact_below: ClassVar[bool] = False
    exact_above: ClassVar[bool] = False

    def standard(self) -> Any:
        """Our distribution for `loc=0` and `scale=1`, given one number for each parameter."""
        raise NotImplementedError

    def is_valid(self) -> Any:
        """Whether SciPy takes the shapes. Most families need them positive."""
        return all(shape > 0 for shape in fields_of(self)[:-2])

    def standardise(self, x: float) -> Any:
        """NaN, if the parameters are not valid."""
        return (x - self.loc) / self.scale if self.scale > 0 and self.is_valid() else math.nan

    # --- At one value, with one number for each parameter --------------------------------------

    def log_density(self, x: float) -> Any:
        z = self.standardise(x)
        if z != z:
            return math.nan
        require(math.isfinite(z))
        dist = self.standard()
        return (math.inf if dist.is_pole(z) else dist.log_density(z)) - math.log(self.scale)

    def log_below(self, x: float) -> Any:
        z = self.standardise(x)
        return self.standard().log_cdf(z) if z == z else math.nan

    def log_above(self, x: float) -> Any:
        z = self.standardise(x)
        return self.standard().log_sf(z) if z == z else math.nan

    # --- SciPy's methods -----------------------------------------------------------------------

    def each(self, function: Any, x: Any) -> Any:
        """`function(family, value)` for each element of `x` and the parameters."""
        if not are_numeric((x, *fields_of(self))):
            return NotImplemented
        cls = type(self)

        def element(value: Any, *numbers: Any) -> float:
            return float(function(cls(*tuple(float(n) for n in numbers)), float(value)))

        return elementwise(element, x, *fields_of(self))

    def exp_of_each(self, function: Any, name: str, x: Any) -> Any:
        """The exponential of `each`. That of a vector is remembered, as it may be one part's shape.

        The function depends on its `name` alone.
        """
        numbers = all(isinstance(n, (int, float)) for n in fields_of(self))
        if intercepted() or not (numbers and isinstance(x, np.ndarray) and ndim_of(x) == 1):
            return self.each(lambda one, x: exp_or_inf(function(one, x)), x)
        family: Any = folded(code_of, type(self))
        code = mix(family, text_code(name))
        values = (*tuple(float(n) for n in fields_of(self)), cast(x, float))
        return remembered(lambda: np.exp(self.each(function, x)), code, values)

    def logpdf(self, x: Any) -> Any:
        return self.each(lambda one, x: one.log_density(x), x)

    def pdf(self, x: Any) -> Any:
        return self.exp_of_each(lambda one, x: one.log_density(x), "pdf", x)

    def logcdf(self, x: Any) -> Any:
        return self.each(lambda one, x: as_in_scipy(one.log_below(x), one.exact_below), x)

    def cdf(self, x: Any) -> Any:
        return self.exp_of_each(lambda one, x: one.log_below(x), "cdf", x)

    def logsf(self, x: Any) -> Any:
        return self.each(lambda one, x: as_in_scipy(one.log_above(x), one.exact_above), x)

    def sf(self, x: Any) -> Any:
        return self.exp_of_each(lambda one, x: one.log_above(x), "sf", x)


def code_of(family: type) -> int:
    return text_code(f"scipy.stats {family.__name__}")


def as_in_scipy(log_tail: float, exact: bool) -> float:
    """The logarithm of a tail. Where SciPy's might be -inf by underflow, it is left to SciPy."""
    require(exact or not -math.inf < log_tail < UNDERFLOWING)
    return log_tail


@dataclass(frozen=True)
class Shapeless(Family):
    loc: Any = 0.0
    scale: Any = 1.0


class Norm(Shapeless):
    exact_below = exact_above = True

    def standard(self) -> Any:
        return d.Normal(0.0, 1.0)


class Cauchy(Shapeless):
    def standard(self) -> Any:
        return d.Cauchy(0.0, 1.0)


class Laplace(Shapeless):
    def standard(self) -> Any:
        return d.Laplace(0.0, 1.0)

    def logpdf(self, x: Any) -> Any:
        """SciPy takes the logarithm of the density."""
        return self.each(lambda one, x: as_in_scipy(one.log_density(x), False), x)


class Logistic(Shapeless):
    exact_below = exact_above = True

    def standard(self) -> Any:
        return d.Logistic(0.0, 1.0)


class GumbelR(Shapeless):
    exact_below = True

    def standard(self) -> Any:
        return d.Gumbel(0.0, 1.0)


class Expon(Shapeless):
    exact_above = True

    def standard(self) -> Any:
        return d.Exponential(1.0)


class HalfNorm(Shapeless):
    def standard(self) -> Any:
        return d.HalfNormal(1.0)


class HalfCauchy(Shapeless):
    def standard(self) -> Any:
        return d.HalfCauchy(1.0)


class Uniform(Shapeless):
    def standard(self) -> Any:
        return d.Uniform(0.0, 1.0)


@dataclass(frozen=True)
class T(Family):
    df: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def standard(self) -> Any:
        return d.StudentT(self.df) if self.df < math.inf else d.Normal(0.0, 1.0)


class Chi2(T):
    def standard(self) -> Any:
        return d.Gamma(0.5 * self.df, rate=0.5)


@dataclass(frozen=True)
class LogNorm(Family):
    s: Any
    loc: Any = 0.0
    scale: Any = 1.0
    exact_below = exact_above = True

    def standard(self) -> Any:
        return d.LogNormal(0.0, self.s)


@dataclass(frozen=True)
class Gamma(Family):
    a: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def standard(self) -> Any:
        return d.Gamma(self.a, rate=1.0)


class InvGamma(Gamma):
    def standard(self) -> Any:
        return d.InverseGamma(self.a, 1.0)


class SkewNorm(Gamma):
    def is_valid(self) -> Any:
        return math.isfinite(self.a)

    def standard(self) -> Any:
        return d.SkewNormal(0.0, 1.0, self.a)

    def cdf(self, x: Any) -> Any:
        """SciPy's has few digits in the short tail, so it is not ours."""
        return NotImplemented

    logcdf = logsf = sf = cdf


@dataclass(frozen=True)
class ExponNorm(Family):
    K: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def standard(self) -> Any:
        return d.ExGaussian(0.0, 1.0, 1.0 / self.K)


@dataclass(frozen=True)
class Pareto(Family):
    b: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def standard(self) -> Any:
        return d.Pareto(self.b, 1.0)

    logpdf = Laplace.logpdf


@dataclass(frozen=True)
class WeibullMin(Family):
    c: Any
    loc: Any = 0.0
    scale: Any = 1.0
    exact_above = True

    def standard(self) -> Any:
        return d.Weibull(self.c, 1.0)


@dataclass(frozen=True)
class Beta(Family):
    a: Any
    b: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def standard(self) -> Any:
        return d.Beta(self.a, self.b)


class TruncNorm(Beta):
    exact_below = exact_above = True

    def is_valid(self) -> Any:
        return self.a < self.b

    def standard(self) -> Any:
        return d.Truncated(d.Normal(0.0, 1.0), self.a, self.b)


@dataclass(frozen=True)
class VonMises(Family):
    kappa: Any
    loc: Any = 0.0
    scale: Any = 1.0

    def is_valid(self) -> Any:
        return self.kappa >= 0

    def standard(self) -> Any:
        return d.VonMises(0.0, self.kappa)

    def cdf(self, x: Any) -> Any:
        """SciPy's goes on rising with each turn, so it is not ours."""
        return NotImplemented

    logcdf = logsf = sf = cdf


# --- Counts ------------------------------------------------------------------------------------


class Discrete(Family):
    scale = 1.0

    def top(self) -> Any:
        """The end of the support, even for parameters that are not valid."""
        return math.inf

    def logcdf(self, x: Any) -> Any:
        """From the top of the support on, SciPy gives 0 for any parameters."""
        return self.each(
            lambda one, x: (
                0.0 if x - one.loc >= one.top() else as_in_scipy(one.log_below(x), False)
            ),
            x,
        )

    logpmf, pmf = Family.logpdf, Family.pdf


def is_whole(x: float) -> Any:
    return np.rint(x) == x


@dataclass(frozen=True)
class Poisson(Discrete):
    mu: Any
    loc: Any = 0

    def is_valid(self) -> Any:
        return self.mu >= 0

    def standard(self) -> Any:
        return d.Poisson(self.mu)


@dataclass(frozen=True)
class Bernoulli(Discrete):
    p: Any
    loc: Any = 0

    def is_valid(self) -> Any:
        return 0 <= self.p <= 1

    def top(self) -> Any:
        return 1.0

    def standard(self) -> Any:
        return d.Bernoulli(self.p)


@dataclass(frozen=True)
class Geom(Discrete):
    p: Any
    loc: Any = 0
    exact_above = True

    def is_valid(self) -> Any:
        return 0 < self.p <= 1

    def standard(self) -> Any:
        return d.Geometric(self.p)


@dataclass(frozen=True)
class NBinom(Discrete):
    n: Any
    p: Any
    loc: Any = 0

    def is_valid(self) -> Any:
        return self.n > 0 and 0 < self.p <= 1

    def standard(self) -> Any:
        return d.NegativeBinomial(self.n, self.p)


class Binom(NBinom):
    def is_valid(self) -> Any:
        return self.n >= 0 and is_whole(self.n) and 0 <= self.p <= 1

    def top(self) -> Any:
        return self.n

    def standard(self) -> Any:
        return d.Binomial(self.n, self.p)


@dataclass(frozen=True)
class BetaBinom(Discrete):
    n: Any
    a: Any
    b: Any
    loc: Any = 0

    def is_valid(self) -> Any:
        return self.n >= 0 and is_whole(self.n) and self.a > 0 and self.b > 0

    def top(self) -> Any:
        return self.n

    def standard(self) -> Any:
        return d.BetaBinomial(self.n, self.a, self.b)


@dataclass(frozen=True)
class RandInt(Discrete):
    low: Any
    high: Any
    loc: Any = 0

    def is_valid(self) -> Any:
        return self.low < self.high and is_whole(self.low) and is_whole(self.high)

    def top(self) -> Any:
        return self.high - 1.0

    def standard(self) -> Any:
        return d.DiscreteUniform(self.low, self.high - 1.0)


FAMILIES: dict[str, type] = {  # by SciPy's names
    **{"norm": Norm, "cauchy": Cauchy, "t": T, "laplace": Laplace, "logistic": Logistic},
    **{"expon": Expon, "halfnorm": HalfNorm, "halfcauchy": HalfCauchy, "lognorm": LogNorm},
    **{"gamma": Gamma, "chi2": Chi2, "invgamma": InvGamma, "weibull_min": WeibullMin},
    **{"uniform": Uniform, "beta": Beta, "truncnorm": TruncNorm, "vonmises": VonMises},
    **{"gumbel_r": GumbelR, "skewnorm": SkewNorm, "exponnorm": ExponNorm, "pareto": Pareto},
    **{"poisson": Poisson, "bernoulli": Bernoulli, "binom": Binom, "geom": Geom},
    **{"nbinom": NBinom, "randint": RandInt, "betabinom": BetaBinom},
}
