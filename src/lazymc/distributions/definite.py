"""Positive definite matrices and their Cholesky factors: checks and arithmetic."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.primitives import compiled, intercepted, survives
from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import Positive, blame_any
from lazymc.distributions.shapes import as_numbers
from lazymc.errors import Arithmetic

TOLERANCE = 1e-6  # for sums and for symmetry; enough for data in single precision
SINGULAR = 1e-10  # an eigenvalue that is negative by this share of the greatest may be 0 rounded


def as_doubles(value: Any) -> Any:
    """Numbers as an array of double precision."""
    return np.asarray(as_numbers(value), dtype=np.float64)


def is_symmetric(matrix: Any) -> bool:
    return bool(abs(matrix - 1.0 * matrix.T).max() <= TOLERANCE * abs(matrix).max())


def is_nearly_definite(matrix: Any) -> bool:
    """Whether no eigenvalue of a symmetric matrix is below 0 by more than a rounding error."""
    eigenvalues = np.linalg.eigvalsh(as_doubles(matrix))
    return bool(eigenvalues[0] >= -SINGULAR * eigenvalues[-1])


def is_positive_definite(matrix: Any) -> bool:
    """Whether a symmetric matrix has a Cholesky factor."""
    return survives(lambda doubles: np.linalg.cholesky(doubles), as_doubles(matrix))


def check_definite(dist: Distribution, name: str, matrix: Any) -> None:
    """Refuse a finite, square parameter that is not symmetric and positive definite."""
    if not (intercepted() or is_symmetric(matrix)):  # the test would fill a tape
        dist.refuse(f"`{name}` must be symmetric")
    if not compiled() and not is_positive_definite(matrix):  # compiled code finds out in factoring
        if is_nearly_definite(matrix):
            reason = f"`{name}` must be positive definite, but is singular to within rounding"
            dist.refuse(reason, arithmetic=Arithmetic.ROUNDING)
        least = np.linalg.eigvalsh(as_doubles(matrix))[0]
        dist.refuse(f"`{name}` must be positive definite, but has an eigenvalue of {least:.3g}")


def check_factor(dist: Distribution, chol: Any) -> None:
    """Refuse a finite, square parameter that is no lower Cholesky factor."""
    for i in range(len(chol)):
        for j in range(i + 1, len(chol)):
            if chol[i, j] != 0:
                dist.refuse(
                    "`chol` must be lower triangular",
                    "give `np.linalg.cholesky(cov)`, or the transpose of an upper factor.",
                )
        if not chol[i, i] > 0:
            dist.refuse(
                "the diagonal of `chol` must be positive",
                arithmetic=blame_any(np.diag(chol), Positive),
            )


def log_determinant(factor: Any) -> float:
    """Of a triangular matrix with a positive diagonal."""
    total = 0.0
    for i in range(len(factor)):
        total += math.log(factor[i, i])
    return total


def solve_lower(factor: Any, vector: Any) -> Any:
    """The x of `factor @ x = vector`. It ends, with inf, at an element too large to square."""
    solution = np.zeros(len(factor))
    for i in range(len(factor)):
        x = (float(vector[i]) - float(factor[i] @ solution)) / float(factor[i, i])
        if not abs(x) < 1e150:
            solution[i] = math.inf
            break
        solution[i] = x
    return solution
