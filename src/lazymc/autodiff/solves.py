"""A linear solve and a determinant as one operation, by an LU factorisation. Only ever compiled.

The operands are a square matrix `A` by rows, and then some vectors `b`. The results are each
solution `x` of `A x = b`, the sign and the log size of the determinant, and then the factors and
pivots, which the pullback uses. See Giles (2008), "Collected matrix derivative results".
"""

import math
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.linear import (
    AS_IT_IS,
    TRANSPOSED,
    determinant_of,
    fortran,
    lapack,
)
from lazymc.compiler.library.intrinsics import machine, new_array, offset
from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass


@dataclass(frozen=True)
class System:
    """Where the parts of the operands and results lie."""

    size: int
    count: int  # of the vectors

    @property
    def sign(self) -> int:
        """The place of that result. The log size follows it."""
        return self.size * self.count

    @property
    def operands(self) -> int:
        return self.size * (self.size + self.count)

    @property
    def pivots(self) -> int:
        return self.operands + 2

    @property
    def results(self) -> int:
        return self.pivots + self.size

    def rows(self, numbers: Any, start: int, count: int) -> Any:
        return new_array(offset(numbers, start), (count, self.size), None)

    def divide(self, results: Any, how: int, vectors: Any) -> None:
        """Multiply some rows in place by the inverse of the matrix that LAPACK sees: `A.T`."""
        factors, size = self.rows(results, self.sign + 2, self.size), self.size
        pivots = self.rows(results, self.pivots, 1)
        lapack("dgetrs", how, size, len(vectors), factors, size, pivots, vectors, size)


@outlined
def solve(system: System, operands: Any, results: Any) -> None:
    """A singular matrix gives NaN."""
    size = system.size
    factors = system.rows(results, system.sign + 2, size)
    solutions = system.rows(results, 0, system.count)
    copy(factors._items, operands, size * size)
    copy(results, offset(operands, size * size), system.sign)
    pivots: Any = np.zeros(size, dtype=np.int64)
    if not lapack("dgetrf", size, size, factors, size, pivots):
        for i in range(system.sign + 2):
            results[i] = math.nan
        return
    for i in range(size):  # as they are, since only LAPACK reads them
        results[system.pivots + i] = machine("bitcast", float, pivots._items[i])
    results[system.sign], results[system.sign + 1] = determinant_of(factors, pivots)
    system.divide(results, TRANSPOSED, solutions)


def copy(target: Any, source: Any, length: int) -> None:
    for i in range(length):
        target[i] = source[i]


@outlined
def pass_back_solve(system: System, results: Any, given: Any, target: Any) -> None:
    """Add to the adjoints of the operands. Those of the solutions are overwritten."""
    size, count = system.size, system.count
    matrix, vectors = system.rows(target, 0, size), system.rows(given, 0, count)
    system.divide(results, AS_IT_IS, vectors)
    for i in range(system.sign):
        target[size * size + i] += given[i]
    product = (system.rows(results, 0, count), size, vectors, size)
    fortran("dgemm", AS_IT_IS, TRANSPOSED, size, size, count, -1.0, *product, 1.0, matrix, size)
    if (of_determinant := given[system.sign + 1]) != 0:
        inverse: Any = np.zeros((size, size))
        for i in range(size):
            inverse._items[i * size + i] = of_determinant
        system.divide(results, TRANSPOSED, inverse)
        for i in range(size * size):
            target[i] += inverse._items[i]
