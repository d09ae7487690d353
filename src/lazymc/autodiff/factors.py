"""A Cholesky factor as one operation, on the rows of lower triangles. Only ever compiled."""

from typing import Any

from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.intrinsics import machine, offset
from lazymc.compiler.primitives import add_in_any_order, outlined


def row_of(triangle: Any, i: int) -> Any:
    return offset(triangle, i * (i + 1) >> 1)


@outlined
def factorise(matrix: Any, factor: Any, size: int) -> None:
    """A matrix that is not positive definite gives NaN."""
    for j in range(size):
        upper = row_of(factor, j)
        for i in range(j, size):
            row, total = row_of(factor, i), 0.0
            for k in range(j):
                total = add_in_any_order(total, row[k] * upper[k])
            rest = row_of(matrix, i)[j] - total
            row[j] = quotient(rest, upper[j] if i > j else machine("sqrt", float, rest))


@outlined
def pass_back_factor(factor: Any, given: Any, size: int) -> None:
    """Turn the adjoints of a factor into those of its matrix, by the same steps in reverse."""
    for j in range(size - 1, -1, -1):
        upper, upper_given = row_of(factor, j), row_of(given, j)
        for i in range(size - 1, j - 1, -1):
            row, row_given = row_of(factor, i), row_of(given, i)
            rest = row_given[j] = quotient(row_given[j], upper[j] if i > j else 2 * upper[j])
            if i > j:
                upper_given[j] -= rest * row[j]
            for k in range(j):
                row_given[k] -= rest * upper[k]
            for k in range(j):
                upper_given[k] -= rest * row[k]
