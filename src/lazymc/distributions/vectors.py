"""Distributions of vectors, each composed from one choice per element."""

import math
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.counts import Binomial, Poisson
from lazymc.distributions.definite import (
    TOLERANCE,
    as_doubles,
    check_definite,
    check_factor,
    log_determinant,
    solve_lower,
)
from lazymc.distributions.gamma import LogGamma
from lazymc.distributions.parameters import Count, Positive, Real, blame_any
from lazymc.distributions.poles import refuse_at
from lazymc.distributions.real import Normal
from lazymc.distributions.shapes import (
    as_numbers,
    broadcast,
    common_shape,
    has_nan,
    pick,
    size_of,
    spread,
)
from lazymc.distributions.tails import LOG_SQRT_2PI, TINY, is_count, log_or_minus_inf
from lazymc.distributions.weights import SOFTMAX, check_weights, row_numbers
from lazymc.errors import fail


class ArrayValued(Distribution):
    """A distribution whose values are arrays."""

    whole_values: ClassVar[bool] = True
    axes: ClassVar[int] = 1  # of one value

    def is_many(self, x: Any) -> bool:
        array = as_numbers(x)
        return bool(array.ndim > self.axes or (array.ndim == 1 and len(array) == 0))

    def log_prob(self, x: Any) -> Any:
        array = as_numbers(x)
        if array.ndim == self.axes + 1:
            return np.asarray([self.log_density_or_nan(value) for value in array])
        return Distribution.log_prob(self, array)

    def log_density(self, x: Any) -> float:
        """Without this, the `log_prob` above would be taken for that of one value."""
        raise NotImplementedError

    def check_size(self, size: Any, least: int) -> None:
        if not (isinstance(size, NUMBER) and is_count(float(size)) and size >= least):
            self.refuse(f"`size` must be one whole number, at least {least}")

    def check_above(self, name: str, parameter: Any, bound: int) -> None:
        """Refuse a parameter that is not one finite number above a bound."""
        if not isinstance(parameter, NUMBER):
            self.refuse(f"`{name}` must be one number", "for several values, use a loop.")
        if not bound < parameter < math.inf:
            self.refuse(
                f"`{name}` must be finite and above {bound}",
                arithmetic=blame_any([parameter - bound], Positive),
            )


class VectorValued(ArrayValued):
    """A distribution whose values are flat arrays. A matrix of data holds one value in each row."""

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


class Elliptical(VectorValued):
    """A centre, plus a Cholesky factor times a vector whose density depends on its length alone.

    A matrix of centres stands for one distribution for each row, as in `Categorical`.
    """

    chol: Any
    names: ClassVar[tuple[str, str]]  # of the centre, and of the matrix that `chol` may replace
    stable_spelling: ClassVar[str] = (
        "add a little to the diagonal, as in `cov + 1e-9 * np.diag(np.diag(cov))`, or give a "
        "Cholesky factor as `chol=`, or use `gaussian_process`."
    )

    # --- What a subclass defines ---------------------------------------------------------------

    def centre(self) -> Any:
        raise NotImplementedError

    def dispersion(self) -> Any:
        """The matrix that `chol` may replace."""
        raise NotImplementedError

    def moved(self, centre: Any, factor: Any) -> "Elliptical":
        """A copy with another centre and `chol`, unchecked."""
        raise NotImplementedError

    def log_standard_density(self, squares: float, size: int) -> float:
        """At a vector with this sum of squares, for a centre of 0 and the identity matrix."""
        raise NotImplementedError

    def conditional(self, index: int, centre: float, unit: float, squares: float) -> Distribution:
        """That of an element, given its centre and unit, and the earlier elements' `squares`."""
        raise NotImplementedError

    # --- Checks --------------------------------------------------------------------------------

    def check(self) -> None:
        if (self.dispersion() is None) == (self.chol is None):
            self.refuse(f"give exactly one of `{self.names[1]}=` and `chol=`")
        if self.chol is None:
            check_definite(self, self.names[1], self.matrix(self.names[1], self.dispersion()))
        else:
            check_factor(self, self.matrix("chol", self.chol))

    def matrix(self, name: str, parameter: Any) -> Any:
        """A parameter as an array, which must be square and, like the centre, finite."""
        centre, matrix = as_numbers(self.centre()), as_numbers(parameter)
        if centre.ndim == 0 or centre.shape[-1] == 0:
            self.refuse(f"`{self.names[0]}` must be a sequence of one or more numbers")
        size = centre.shape[-1]
        if matrix.ndim != 2 or len(matrix) != size or size_of(matrix.shape) != size * size:
            self.refuse(f"`{name}` must have shape ({size}, {size}), not {matrix.shape}")
        if not (np.isfinite(centre).all() and np.isfinite(matrix).all()):
            self.refuse(
                f"`{self.names[0]}` and `{name}` must be finite",
                arithmetic=blame_any([*centre.ravel(), *matrix.ravel()], Real),
            )
        return matrix

    # --- One centre ----------------------------------------------------------------------------

    def factor(self) -> Any:
        """The lower Cholesky factor of the dispersion."""
        if self.chol is not None:
            return as_doubles(self.chol)
        return np.linalg.cholesky(as_doubles(self.dispersion()))

    def log_density(self, x: Any) -> float:
        return self.log_density_given(self.factor(), x)

    def log_density_given(self, factor: Any, x: Any) -> float:
        gap = self.vector(x, len(factor)) - as_doubles(self.centre())
        return self.log_shape(factor, gap) - log_determinant(factor)

    def log_shape(self, factor: Any, gap: Any) -> float:
        """The log density at a distance from the centre, but for the factor's determinant."""
        standard = solve_lower(factor, gap)
        if not (squares := float(standard @ standard)) < math.inf:
            return math.nan if has_nan(gap) else -math.inf
        return self.log_standard_density(squares, len(factor))

    def compose(self, site: Site) -> Any:
        centre, factor = as_doubles(self.centre()), self.factor()
        point, standard, squares = np.empty(len(centre)), np.zeros(len(centre)), 0.0
        for i in range(len(centre)):
            middle, unit = float(centre[i] + factor[i] @ standard), float(factor[i, i])
            point[i] = x = site.choose(i, self.conditional(i, middle, unit, squares))
            standard[i] = z = (x - middle) / unit
            squares += z * z
        return point

    def decompose(self, value: Any) -> list[float]:
        return [float(x) for x in self.vector(value, len(self.centre()))]

    # --- Many values or centres, with one factorisation ----------------------------------------

    def batched(self) -> bool:
        return bool(as_numbers(self.centre()).ndim > 1)

    def parameters(self) -> tuple[Any, ...]:
        return (row_numbers(self.centre()),) if self.batched() else ()

    def spread_parameters(self, shape: Any) -> Any:
        """The number of each element's centre, the centres as rows, and the factor."""
        numbers = spread(row_numbers(self.centre()), shape) if self.batched() else 0
        factor = self.factor()
        return numbers, as_doubles(self.centre()).reshape(-1, len(factor)), factor

    def element(self, flat: Any, index: int) -> "Elliptical":
        numbers, centres, factor = flat
        return self.moved(centres[pick(numbers, index)], factor)

    def log_prob(self, x: Any) -> Any:
        points = as_numbers(x)
        if not self.batched() and (points.ndim < 2 or self.is_altered()):
            return ArrayValued.log_prob(self, points)
        return self.log_densities_of_rows(points)

    def log_likelihood(self, value: Any) -> float:
        points = as_numbers(value)
        if self.batched():
            broadcast(row_numbers(self.centre()), points.shape[:-1])  # refuses what does not fit
        elif self.is_altered():
            return Distribution.log_likelihood(self, points)
        elif points.ndim < 2:
            return 0.0 if self.is_many(points) else self.log_density_or_nan(points)
        return float(self.log_densities_of_rows(points).sum())

    def is_altered(self) -> bool:
        """Whether this is of a subclass that has a density of its own."""
        return type(self).log_density is not Elliptical.log_density

    def log_densities_of_rows(self, points: Any) -> Any:
        if self.is_altered():
            self.refuse(f"a subclass with its own density takes one `{self.names[0]}`, not rows")
        centres, factor = as_doubles(self.centre()), self.factor()
        if points.ndim == 0 or points.shape[-1] != len(factor):
            fail(f"{self.describe()} has values of shape ({len(factor)},), not {points.shape[-1:]}")
        if not compiled():
            common_shape((points, centres))  # which says so if their rows do not match
        gaps = points - centres
        rows = gaps if gaps.ndim == 2 else gaps.reshape(size_of(gaps.shape[:-1]), len(factor))
        logs, log_volume = np.empty(len(rows)), log_determinant(factor)
        for i in range(len(rows)):
            logs[i] = self.log_shape(factor, rows[i]) - log_volume
        return logs if gaps.ndim == 2 else logs.reshape(gaps.shape[:-1])


@dataclass(frozen=True)
class MultivariateNormal(Elliptical):
    """The normal distribution of a vector, by its mean and covariance matrix.

    `chol`, a lower triangle with `cov = chol @ chol.T`, may be given in place of `cov`.
    """

    mean: Any
    cov: Any = None
    chol: Any = field(default=None, kw_only=True)
    alternatives: ClassVar[tuple[str, ...]] = ("cov", "chol")
    names: ClassVar[tuple[str, str]] = ("mean", "cov")

    def centre(self) -> Any:
        return self.mean

    def dispersion(self) -> Any:
        return self.cov

    def moved(self, centre: Any, factor: Any) -> "MultivariateNormal":
        return with_fields(self, mean=centre, chol=factor)

    def log_standard_density(self, squares: float, size: int) -> float:
        return -0.5 * squares - size * LOG_SQRT_2PI

    def conditional(self, index: int, centre: float, unit: float, squares: float) -> Distribution:
        return Normal(centre, unit)
