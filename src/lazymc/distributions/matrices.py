"""Distributions of positive definite matrices, each composed from the entries of a triangle."""

import math
from typing import Any, ClassVar, NoReturn

import numpy as np
from scipy.special.cython_special import betaln

from lazymc.compiler.primitives import intercepted
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.beta import LogOddsBeta
from lazymc.distributions.definite import (
    TOLERANCE,
    as_doubles,
    check_definite,
    is_nearly_definite,
    is_positive_definite,
    is_symmetric,
    log_determinant,
    solve_lower,
)
from lazymc.distributions.gamma import log_gamma_density
from lazymc.distributions.parameters import Real, blame_any
from lazymc.distributions.positive import Gamma
from lazymc.distributions.real import Normal
from lazymc.distributions.shapes import as_numbers, size_of
from lazymc.distributions.tails import LOG_2
from lazymc.distributions.vectors import ArrayValued
from lazymc.errors import Arithmetic, fail

MARGIN = 1e-13  # a draw's diagonal gains this share, so that rounding leaves it a Cholesky factor
WEIGHT_ZERO = "to give such a matrix weight 0 instead, write `factor(dist.log_prob(matrix))`."


class MatrixValued(ArrayValued):
    """A distribution of symmetric, positive definite matrices. Data may be a stack of them."""

    axes: ClassVar[int] = 2
    kind: ClassVar[str] = "covariance"

    def side(self) -> int:
        """The number of rows in a value."""
        raise NotImplementedError

    def log_density_given(self, factor: Any) -> float:
        """The log density of the value that has this lower Cholesky factor."""
        raise NotImplementedError

    def has_right_diagonal(self, matrix: Any) -> bool:
        return True

    def matrix(self, x: Any) -> Any:
        """One value as an array, which must have the right shape."""
        array, side = as_doubles(x), self.side()
        if array.ndim != 2 or len(array) != side or size_of(array.shape) != side * side:
            fail(f"{self.describe()} has values of shape ({side}, {side}), not {array.shape}")
        return array

    def admits(self, matrix: Any) -> bool:
        """Whether a matrix is in the support. A tape leaves the entries' tests to the model."""
        plausible = intercepted() or (
            np.isfinite(matrix).all() and is_symmetric(matrix) and self.has_right_diagonal(matrix)
        )
        return bool(plausible and is_positive_definite(matrix))

    def log_density(self, x: Any) -> float:
        matrix = self.matrix(x)
        if not self.admits(matrix):
            return -math.inf
        return self.log_density_given(np.linalg.cholesky(matrix))

    def log_likelihood(self, value: Any) -> float:
        """Data outside the support are a mistake, which weight zero would not explain."""
        total = Distribution.log_likelihood(self, value)
        if total == -math.inf:
            stack = as_doubles(value).reshape(-1, self.side(), self.side())
            for position in range(len(stack)):
                if not self.admits(stack[position]):
                    self.refuse_observed(stack, position)
        return total

    def refuse_observed(self, stack: Any, position: int) -> NoReturn:
        where = f" at position {position}" if len(stack) > 1 else ""
        self.refuse_matrix(f"the observed value{where}", stack[position], WEIGHT_ZERO)

    def factor_of_start(self, value: Any) -> Any:
        """The lower Cholesky factor of a value that `init` gives."""
        if not self.admits(matrix := self.matrix(value)):
            self.refuse_matrix("the start that `init` gives", matrix, "")
        return np.linalg.cholesky(matrix)

    def refuse_matrix(self, subject: str, matrix: Any, fix: str) -> NoReturn:
        """Say why a matrix is outside the support."""
        blame = None
        if not np.isfinite(matrix).all():
            reason, blame = "its entries are not all finite", blame_any(matrix.ravel(), Real)
        elif not is_symmetric(matrix):
            i, j = np.unravel_index(np.argmax(abs(matrix - matrix.T)), matrix.shape)
            reason = f"it is not symmetric: [{i}, {j}] is {matrix[i, j]:g}, and [{j}, {i}] is "
            reason += f"{matrix[j, i]:g}"
        elif not self.has_right_diagonal(matrix):
            i = np.argmax(abs(np.diag(matrix) - 1))
            reason = f"its diagonal must be all 1, but [{i}, {i}] is {matrix[i, i]:g}"
        elif is_nearly_definite(matrix):
            reason = "it must be positive definite, but is singular to within rounding"
            blame = Arithmetic.ROUNDING
        else:
            least = np.linalg.eigvalsh(matrix)[0]
            reason = f"it is not positive definite, as it has an eigenvalue of {least:.3g}"
        needed = f"{type(self).__name__} needs"
        fail(f"{subject} is not the {self.kind} matrix that {needed}: {reason}", fix, blame)


def product_with_transpose(factor: Any) -> Any:
    """`factor @ factor.T`, exactly symmetric, and shrunk by `MARGIN` off the diagonal."""
    matrix = np.empty(factor.shape)
    for i in range(len(factor)):
        matrix[i, i] = factor[i] @ factor[i]
        for j in range(i):
            matrix[i, j] = matrix[j, i] = (1.0 - MARGIN) * (factor[i] @ factor[j])
    return matrix


@dataclass(frozen=True)
class LKJ(MatrixValued):
    """A correlation matrix, with a density in proportion to its determinant to the power eta - 1.

    Its choices are the partial correlations of a C-vine, which are independent (Lewandowski,
    Kurowicka and Joe 2009). Each is held as the log odds of (1 + r) / 2.
    """

    size: Any
    eta: Any = 1.0
    kind: ClassVar[str] = "correlation"

    def check(self) -> None:
        self.check_size(self.size, 1)
        self.check_above("eta", self.eta, 0)

    def side(self) -> int:
        return int(self.size)

    def has_right_diagonal(self, matrix: Any) -> bool:
        return bool((abs(np.diag(matrix) - 1.0) <= TOLERANCE).all())

    def beta_shape(self, column: int) -> float:
        """Both shapes of the beta distribution of the partial correlations in a column."""
        return float(self.eta) + 0.5 * (self.side() - 2 - column)

    def log_density_given(self, factor: Any) -> float:
        total = (float(self.eta) - 1.0) * 2.0 * log_determinant(factor)
        for j in range(self.side() - 1):
            total -= (self.side() - 1 - j) * betaln(self.beta_shape(j), 0.5)
        return float(total)

    def compose(self, site: Site) -> Any:
        side = self.side()
        factor = np.zeros((side, side))
        for i in range(side):
            rest = 1.0  # the length that the row has yet to be given
            for j in range(i):
                shape = self.beta_shape(j)
                half = 0.5 * site.choose(i * (i - 1) // 2 + j, LogOddsBeta(shape, shape))
                small = math.exp(-abs(half))
                factor[i, j] = rest * math.tanh(half)
                rest *= 2.0 * small / (1.0 + small * small)  # which is sqrt(1 - tanh(half)**2)
            factor[i, i] = rest
        matrix = product_with_transpose(factor)
        for i in range(side):
            matrix[i, i] = 1.0
        return matrix

    def decompose(self, value: Any) -> list[float]:
        return [
            2.0 * math.asinh(row[j] / np.linalg.norm(row[j + 1 :]))
            for i, row in enumerate(self.factor_of_start(value))
            for j in range(i)
        ]


@dataclass(frozen=True)
class Wishart(MatrixValued):
    """The sum of `np.outer(x, x)` over `df` normal vectors of mean 0 and covariance `scale`.

    `df` need not be whole. The choices are those of Bartlett's decomposition.
    """

    df: Any
    scale: Any
    stable_spelling: ClassVar[str] = "add a little to the diagonal of `scale`."

    def check(self) -> None:
        scale = as_numbers(self.scale)
        if scale.ndim != 2 or len(scale) == 0 or size_of(scale.shape) != len(scale) ** 2:
            self.refuse(f"`scale` must be a square matrix, not of shape {scale.shape}")
        self.check_above("df", self.df, len(scale) - 1)
        if not np.isfinite(scale).all():
            self.refuse("`scale` must be finite", arithmetic=blame_any(scale.ravel(), Real))
        check_definite(self, "scale", scale)

    def side(self) -> int:
        return len(self.scale)

    def root(self) -> Any:
        """The lower Cholesky factor of `scale`."""
        return np.linalg.cholesky(as_doubles(self.scale))

    def log_density_given(self, factor: Any) -> float:
        """That of Bartlett's triangle, over the Jacobian of the map from it to the matrix."""
        side, root = self.side(), self.root()
        total = -(side + 1) * log_determinant(root)
        for j in range(side):
            column = solve_lower(root, factor[:, j])
            pivot = float(column[j])
            log_pivot = math.log(factor[j, j]) - math.log(root[j, j])
            shape = 0.5 * (float(self.df) - j)
            total += log_gamma_density(shape, 0.5 * pivot * pivot, 2.0 * log_pivot - LOG_2)
            total -= (side + 1 - j) * log_pivot
            for i in range(j + 1, side):
                total += Normal(0.0, 1.0).log_density(float(column[i]))
        return total

    def compose(self, site: Site) -> Any:
        side = self.side()
        triangle = np.zeros((side, side))
        for i in range(side):
            first = i * (i + 1) // 2
            for j in range(i):
                triangle[i, j] = site.choose(first + j, Normal(0.0, 1.0))
            square = site.choose(first + i, Gamma(0.5 * (float(self.df) - i), rate=0.5))
            triangle[i, i] = math.sqrt(square)
        return product_with_transpose(self.root() @ triangle)

    def decompose(self, value: Any) -> list[float]:
        triangle = np.linalg.solve(self.root(), self.factor_of_start(value))
        return [
            float(row[j] ** 2 if j == i else row[j])
            for i, row in enumerate(triangle)
            for j in range(i + 1)
        ]
