"""SciPy's families of arrays. A class's fields are SciPy's parameters, in their order.

Wherever SciPy might raise, or adjust what it is given, the step is abandoned for SciPy to decide.
"""

from typing import Any

import numpy as np

from lazymc import distributions as d
from lazymc.compiler.interception import substitutes
from lazymc.compiler.library.intrinsics import dtype_of, ndim_of, require
from lazymc.compiler.library.registry import per_site
from lazymc.deferred import dataclass
from lazymc.distributions.definite import as_doubles

SINGULAR = 1e6 * 2.0**-52  # SciPy refuses a covariance whose eigenvalues have a smaller ratio


@per_site
def has_axes(value: Any, fewest: int, most: int) -> Any:
    """Whether a value is numbers, with so many axes. A constant."""
    return dtype_of(value) is not None and fewest <= ndim_of(value) <= most


def exponential(logs: Any) -> Any:
    return logs if logs is NotImplemented else np.exp(logs)


def require_conditioned(cov: Any, factor: Any) -> None:
    """The traces of a matrix and of its inverse bound its largest and smallest eigenvalues."""
    require(SINGULAR * np.trace(cov) * np.sum(np.linalg.inv(factor) ** 2) < 1)


# The test would fill the tape. The model makes it anyway, where a trajectory ends.
substitutes(require_conditioned)(lambda cov, factor: None)


@dataclass(frozen=True)
class MultivariateNormal:
    mean: Any = None
    cov: Any = 1
    allow_singular: Any = False
    seed: Any = None

    def logpdf(self, x: Any) -> Any:
        if self.mean is None and self.seed is not None:
            return NotImplemented
        return log_elliptical(d.MultivariateNormal, self.mean, self.cov, x)

    def pdf(self, x: Any) -> Any:
        return exponential(self.logpdf(x))


@dataclass(frozen=True)
class MultivariateT:
    loc: Any = None
    shape: Any = 1
    df: Any = 1
    allow_singular: Any = False
    seed: Any = None

    def logpdf(self, x: Any) -> Any:
        if not has_axes(self.df, 0, 0):
            return NotImplemented
        df = float(self.df)
        return log_elliptical(
            lambda loc, scale: d.MultivariateStudentT(df, loc, scale), self.loc, self.shape, x
        )

    def pdf(self, x: Any) -> Any:
        return exponential(self.logpdf(x))


def log_elliptical(make: Any, centre: Any, spread: Any, x: Any) -> Any:
    """The log density of `make(centre, matrix)`. The spread may be a matrix, or its diagonal."""
    if centre is None:
        known = has_axes(spread, 2, 2)
        return log_elliptical(make, np.zeros(len(spread)), spread, x) if known else NotImplemented
    if not (has_axes(centre, 1, 1) and has_axes(x, 1, 2) and has_axes(spread, 0, 2)):
        return NotImplemented
    matrix = as_doubles(spread) if ndim_of(spread) == 2 else np.eye(len(centre)) * spread
    require(ndim_of(spread) == 0 or np.size(spread) == len(centre) ** ndim_of(spread))
    dist, points = make(as_doubles(centre), matrix), as_doubles(x)
    factor = dist.factor()
    require_conditioned(matrix, factor)
    require(np.isfinite(points).all())
    if ndim_of(x) == 1:
        return dist.log_density_given(factor, points)
    require(len(points) > 1)  # SciPy drops an axis of length 1
    return np.array([dist.log_density_given(factor, row) for row in points])


@dataclass(frozen=True)
class Wishart:
    df: Any = None
    scale: Any = None
    seed: Any = None

    def logpdf(self, x: Any) -> Any:
        if not (has_axes(x, 2, 2) and has_axes(self.df, 0, 0) and has_axes(self.scale, 2, 2)):
            return NotImplemented
        require(np.size(x) > 1)  # SciPy reads a row of numbers as many values
        log_density = d.Wishart(float(self.df), self.scale).log_density(x)
        require(np.isfinite(log_density))
        return log_density

    def pdf(self, x: Any) -> Any:
        return exponential(self.logpdf(x))


@dataclass(frozen=True)
class Dirichlet:
    alpha: Any
    seed: Any = None

    def logpdf(self, x: Any) -> Any:
        if not (has_axes(x, 1, 1) and has_axes(self.alpha, 1, 1)):
            return NotImplemented
        shares = as_doubles(x).copy()
        if len(shares) == len(self.alpha) - 1:  # the last may be left out
            shares = np.append(shares, 1.0 - shares.sum())
        require((shares > 0).all() and (shares <= 1).all() and abs(shares.sum() - 1.0) < 9e-10)
        return d.Dirichlet(self.alpha).log_density(shares)

    def pdf(self, x: Any) -> Any:
        return exponential(self.logpdf(x))


@dataclass(frozen=True)
class Multinomial:
    n: Any
    p: Any
    seed: Any = None

    def logpmf(self, x: Any) -> Any:
        if not (has_axes(x, 1, 2) and has_axes(self.n, 0, 0) and has_axes(self.p, 1, 1)):
            return NotImplemented
        probs, counts = as_doubles(self.p), as_doubles(x)
        require(self.n > 0 and abs(probs.sum() - 1.0) < 1e-14 and np.isfinite(counts).all())
        dist = d.Multinomial(self.n, probs)
        if ndim_of(x) == 1:
            return dist.log_density(counts)
        return np.array([dist.log_density(row) for row in counts])

    def pmf(self, x: Any) -> Any:
        return exponential(self.logpmf(x))


FAMILIES: dict[str, type] = {  # by SciPy's names
    "multivariate_normal": MultivariateNormal,
    "multivariate_t": MultivariateT,
    "wishart": Wishart,
    "dirichlet": Dirichlet,
    "multinomial": Multinomial,
}
