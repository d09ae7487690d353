"""SciPy's families of vectors. A class's fields are SciPy's parameters, in their order.

Wherever SciPy might raise, or adjust what it is given, the step is abandoned for SciPy to decide.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lazymc import distributions as d
from lazymc.compiler.interception import substitutes
from lazymc.compiler.library.intrinsics import dtype_of, ndim_of, require
from lazymc.compiler.library.registry import per_site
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
        if self.mean is None:
            known = has_axes(self.cov, 2, 2) and self.seed is None
            return self.about(np.zeros(len(self.cov)), x) if known else NotImplemented
        return self.about(as_doubles(self.mean), x) if has_axes(self.mean, 1, 1) else NotImplemented

    def about(self, mean: Any, x: Any) -> Any:
        if not (has_axes(x, 1, 2) and has_axes(self.cov, 0, 2)):
            return NotImplemented
        cov = as_doubles(self.cov) if ndim_of(self.cov) == 2 else np.eye(len(mean)) * self.cov
        require(ndim_of(self.cov) == 0 or np.size(self.cov) == len(mean) ** ndim_of(self.cov))
        dist, points = d.MultivariateNormal(mean, cov), as_doubles(x)
        factor = dist.factor()
        require_conditioned(cov, factor)
        require(np.isfinite(points).all())
        if ndim_of(x) == 1:
            return dist.log_density_given(factor, points)
        require(len(points) > 1)  # SciPy drops an axis of length 1
        return np.array([dist.log_density_given(factor, row) for row in points])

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
    "dirichlet": Dirichlet,
    "multinomial": Multinomial,
}
