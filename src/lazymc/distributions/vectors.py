"""Distributions of vectors, each composed from one choice per element."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.counts import Binomial, Poisson
from lazymc.distributions.gamma import LogGamma
from lazymc.distributions.parameters import Count, Positive, Real, blame_any
from lazymc.distributions.poles import refuse_at
from lazymc.distributions.real import Normal
from lazymc.distributions.shapes import as_numbers, has_nan, size_of
from lazymc.distributions.tails import TINY, is_count, log_or_minus_inf
from lazymc.distributions.weights import SOFTMAX, check_weights
from lazymc.errors import Arithmetic, fail

TOLERANCE = 1e-6  # for sums to 1 and for symmetry; enough for data in single precision
SINGULAR = 1e-10  # an eigenvalue that is negative by this share of the greatest may be 0 rounded


class VectorValued(Distribution):
    """A distribution whose values are flat arrays. A matrix of data holds one value in each row."""

    whole_values: ClassVar[bool] = True

    def is_many(self, x: Any) -> bool:
        array = as_numbers(x)
        return bool(array.ndim > 1 or (array.ndim == 1 and len(array) == 0))

    def vector(self, x: Any, length: int) -> Any:
        """One value as an array, which must have this length."""
        array = as_numbers(x)
        if array.ndim != 1 or len(array) != length:
            fail(f"{self.describe()} has values of shape ({length},), not {array.shape}")
        return array

    def flat_parameter(self, name: str, parameter: Any) -> Any:
        """A parameter as an array, which must be flat and not empty."""
        array = as_numbers(parameter)
        if array.ndim != 1 or len(array) == 0:
            self.refuse(f"`{name}` must be a flat sequence of one or more numbers")
        return array


@dataclass(frozen=True)
class Dirichlet(VectorValued):
    """Shares that sum to 1, with means in proportion to `alphas`."""

    alphas: Any
    stable_spelling: ClassVar[str] = (
        "keep each alpha above 0, as in `np.maximum(k * softmax(eta), 1e-300)`. Centre and scale "
        "the predictors."
    )

    def check(self) -> None:
        for alpha in self.flat_parameter("alphas", self.alphas):
            if not 0 < alpha < math.inf:
                self.refuse(
                    "`alphas` must be positive and finite",
                    arithmetic=blame_any(as_numbers(self.alphas), Positive),
                )

    def log_likelihood(self, value: Any) -> float:
        """A share of 0 is a pole of the density if its alpha is below 1: see `WithPoles`."""
        total = Distribution.log_likelihood(self, value)
        if total == -math.inf:
            shares, alphas = as_numbers(value), as_numbers(self.alphas)
            if ((shares == 0) & (alphas < 1)).any():
                refuse_at(self, shares, int(np.argmax((shares == 0) & (alphas != 1))))
        return total

    def log_density(self, x: Any) -> float:
        alphas = as_numbers(self.alphas)
        shares = self.vector(x, len(alphas))
        total, result = 0.0, math.lgamma(alphas.sum())
        for i in range(len(alphas)):
            alpha, share = float(alphas[i]), float(shares[i])
            if not (share > 0 or (share == 0 and alpha == 1)):
                return -math.inf
            total += share
            result += ((alpha - 1.0) * math.log(share) if share > 0 else 0.0) - math.lgamma(alpha)
        return result if abs(total - 1.0) < TOLERANCE else -math.inf

    def compose(self, site: Site) -> Any:
        alphas = as_numbers(self.alphas)
        logs = [site.choose(i, LogGamma(float(alphas[i]))) for i in range(len(alphas))]
        top = max(logs)
        weights = [math.exp(log - top) for log in logs]
        total = sum(weights)
        return np.asarray([max(weight / total, TINY) for weight in weights])

    def decompose(self, value: Any) -> list[float]:
        alphas = as_numbers(self.alphas)
        shares = self.vector(value, len(alphas))
        log_total = math.log(alphas.sum()) if self.log_density(shares) > -math.inf else -math.inf
        return [log_total + log_or_minus_inf(share) for share in shares]


@dataclass(frozen=True)
class Multinomial(VectorValued):
    """How often each outcome occurs in `n` trials, with chances in proportion to `probs`."""

    n: Any
    probs: Any
    stable_spelling: ClassVar[str] = SOFTMAX
    discrete: ClassVar[bool] = True

    def check(self) -> None:
        if not (isinstance(self.n, NUMBER) and is_count(float(self.n))):
            self.refuse(
                "`n` must be one whole number, at least 0",
                arithmetic=blame_any([self.n], Count) if isinstance(self.n, NUMBER) else None,
            )
        check_weights(self, "probs", self.flat_parameter("probs", self.probs))

    def log_density(self, x: Any) -> float:
        """The mass of independent Poisson counts, given their sum."""
        probs = as_numbers(self.probs)
        counts = self.vector(x, len(probs))
        n, weight = float(self.n), float(probs.sum())
        total, result = 0.0, -Poisson(n).log_density(n)
        for i in range(len(probs)):
            total += float(counts[i])
            result += Poisson(n * (float(probs[i]) / weight)).log_density(float(counts[i]))
        return result if total == n else -math.inf

    def compose(self, site: Site) -> Any:
        probs = as_numbers(self.probs)
        last = len(probs) - 1
        later = np.zeros(last + 1)  # summed from the end, as subtracting would leave residues
        for i in range(last, 0, -1):
            later[i - 1] = later[i] + probs[i]
        counts = np.zeros(last + 1, dtype=np.int64)
        left = int(self.n)
        for i in range(last):
            p = float(probs[i] / (probs[i] + later[i])) if probs[i] > 0 else 0.0
            count = site.choose(i, Binomial(left, p))
            counts[i] = count
            left -= count
        counts[last] = left
        return counts

    def decompose(self, value: Any) -> list[float]:
        counts = self.vector(value, len(self.probs))
        if counts.sum() != self.n:
            fail(f"{self.describe()} cannot start at counts that sum to {counts.sum()}")
        return [float(count) for count in counts[:-1]]


@dataclass(frozen=True)
class MultivariateNormal(VectorValued):
    """The normal distribution of a vector, by its mean and covariance matrix.

    `chol`, a lower triangle with `cov = chol @ chol.T`, may be given in place of `cov`.
    """

    mean: Any
    cov: Any = None
    chol: Any = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("cov", "chol")
    stable_spelling: ClassVar[str] = (
        "add a little to the diagonal, as in `cov + 1e-9 * np.diag(np.diag(cov))`, or give a "
        "Cholesky factor as `chol=`, or use `gaussian_process`."
    )

    def check(self) -> None:
        if (self.cov is None) == (self.chol is None):
            self.refuse("give exactly one of `cov=` and `chol=`")
        if self.chol is None:
            self.check_covariance(self.matrix("cov", self.cov))
        else:
            self.check_factor(self.matrix("chol", self.chol))

    def matrix(self, name: str, parameter: Any) -> Any:
        """A parameter as an array, which must be square and, like the mean, finite."""
        mean, matrix = self.flat_parameter("mean", self.mean), as_numbers(parameter)
        size = len(mean)
        if matrix.ndim != 2 or len(matrix) != size or size_of(matrix.shape) != size * size:
            self.refuse(f"`{name}` must have shape ({size}, {size}), not {matrix.shape}")
        if not (np.isfinite(mean).all() and np.isfinite(matrix).all()):
            self.refuse(
                f"`mean` and `{name}` must be finite",
                arithmetic=blame_any([*mean, *matrix.ravel()], Real),
            )
        return matrix

    def check_factor(self, chol: Any) -> None:
        for i in range(len(chol)):
            for j in range(i + 1, len(chol)):
                if chol[i, j] != 0:
                    self.refuse(
                        "`chol` must be lower triangular",
                        "give `np.linalg.cholesky(cov)`, or the transpose of an upper factor.",
                    )
            if not chol[i, i] > 0:
                self.refuse(
                    "the diagonal of `chol` must be positive",
                    arithmetic=blame_any(np.diag(chol), Positive),
                )

    def check_covariance(self, cov: Any) -> None:
        if abs(cov - 1.0 * cov.T).max() > TOLERANCE * abs(cov).max():
            self.refuse("`cov` must be symmetric")
        if not compiled() and not is_positive_definite(cov):  # compiled code finds out in `factor`
            if is_nearly_definite(cov):
                reason = "`cov` must be positive definite, but is singular to within rounding"
                self.refuse(reason, arithmetic=Arithmetic.ROUNDING)
            self.refuse("`cov` must be positive definite")

    def factor(self) -> Any:
        """The lower Cholesky factor of the covariance."""
        if self.chol is not None:
            return as_doubles(self.chol)
        return np.linalg.cholesky(as_doubles(self.cov))

    def log_density(self, x: Any) -> float:
        return self.log_density_given(self.factor(), x)

    def log_likelihood(self, value: Any) -> float:
        rows = as_numbers(value)
        if has_nan(rows):
            return math.nan
        factor = self.factor()
        if rows.ndim == 2:
            return sum([self.log_density_given(factor, row) for row in rows], 0.0)
        if self.is_many(rows):
            return sum([self.log_likelihood(block) for block in rows], 0.0)
        return self.log_density_given(factor, rows)

    def log_density_given(self, factor: Any, x: Any) -> float:
        """The log density of one value, as the sum over its elements given the earlier ones."""
        mean = as_doubles(self.mean)
        point = self.vector(x, len(mean))
        result, zs = 0.0, np.zeros(len(mean))
        for i in range(len(mean)):
            element = conditional(mean, factor, zs, i)
            result += element.log_density(float(point[i]))
            if not result > -math.inf:
                break
            zs[i] = element.to_normal(float(point[i]))
        return result

    def compose(self, site: Site) -> Any:
        mean, factor = as_doubles(self.mean), self.factor()
        point, zs = np.empty(len(mean)), np.zeros(len(mean))
        for i in range(len(mean)):
            element = conditional(mean, factor, zs, i)
            x = site.choose(i, element)
            point[i], zs[i] = x, element.to_normal(x)
        return point

    def decompose(self, value: Any) -> list[float]:
        return [float(x) for x in self.vector(value, len(self.mean))]


def conditional(mean: Any, factor: Any, zs: Any, index: int) -> Normal:
    """The distribution of an element, given the coordinates before it; the others must be 0."""
    return Normal(float(mean[index] + factor[index] @ zs), float(factor[index, index]))


def as_doubles(value: Any) -> Any:
    """Numbers as an array of double precision."""
    return np.asarray(as_numbers(value), dtype=np.float64)


def is_nearly_definite(matrix: Any) -> bool:
    """Whether no eigenvalue of a symmetric matrix is below 0 by more than a rounding error."""
    eigenvalues = np.linalg.eigvalsh(as_doubles(matrix))
    return bool(eigenvalues[0] >= -SINGULAR * eigenvalues[-1])


def is_positive_definite(matrix: Any) -> bool:
    """Whether a symmetric matrix has a Cholesky factor."""
    try:
        np.linalg.cholesky(as_doubles(matrix))
    except np.linalg.LinAlgError:
        return False
    return True
