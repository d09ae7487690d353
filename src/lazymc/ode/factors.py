"""The linear systems of Newton's iteration in an implicit method: `(shift - J) x = b`.

CPython keeps the inverse, which will do, as the iteration corrects its own errors. Compiled code
has an LU factorisation of its own, which passes over the zeros outside a band. For a few rows, a
call of LAPACK would cost more than the arithmetic.

A matrix is held by columns. A complex number or vector is a pair, and a real one has None second.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.intrinsics import offset
from lazymc.compiler.primitives import compiled, outlined
from lazymc.deferred import dataclass
from lazymc.ode.vectors import items, row


@dataclass(frozen=True)
class Factors:
    """The diagonal has the reciprocals of the pivots. A singular matrix gives NaN."""

    real: Any
    imaginary: Any
    pivots: Any
    tops: Any  # of each column: its first row that is not 0, and the end of those
    bottoms: Any

    def column(self, j: int) -> Any:
        return row(self.real, j), None if self.imaginary is None else row(self.imaginary, j)

    @outlined
    def factorise(self, jacobian: Any, shift: Any) -> None:
        count = len(jacobian)
        if not compiled():
            self.invert(complex(shift[0], shift[1] or 0.0) * np.eye(count) - jacobian)
            return
        for j in range(count):
            column = self.column(j)
            for i in range(count):
                put(column, i, (-row(jacobian, j)[i], 0.0))
            put(column, j, (shift[0] - row(jacobian, j)[j], shift[1]))
        for k in range(count):
            self.choose_pivot(k)
            for j in range(k + 1, count):
                self.eliminate(self.column(j), k)

    def invert(self, matrix: Any) -> None:
        inverse = np.full(matrix.shape, complex(math.nan, math.nan))
        with suppress(np.linalg.LinAlgError):
            inverse = np.linalg.inv(matrix)
        self.real[:] = inverse.real
        if self.imaginary is not None:
            self.imaginary[:] = inverse.imag

    def choose_pivot(self, k: int) -> None:
        """Bring a column's largest entry from row `k` on to the diagonal."""
        column, pivot, largest, top, bottom = self.column(k), k, 0.0, k, k + 1
        for i in range(len(self.real)):
            if (size := size_of(entry(column, i))) != 0:
                top, bottom = min(top, i), max(bottom, i + 1)
            if i >= k and size > largest:
                pivot, largest = i, size
        items(self.pivots)[k], items(self.tops)[k], items(self.bottoms)[k] = pivot, top, bottom
        a, b = exchange(column, k, pivot)
        if b is None:
            put(column, k, (quotient(1.0, a), None))
        else:
            a, b = quotient(a, largest), quotient(b, largest)  # so that no square overflows
            scale = quotient(1.0, largest * (a * a + b * b))
            put(column, k, (a * scale, -b * scale))

    def eliminate(self, x: Any, k: int) -> None:
        """One step of the elimination, on a later column or on a right-hand side."""
        own = exchange(x, k, items(self.pivots)[k])
        if size_of(own) != 0:
            column = self.column(k)
            subtract(x, times(own, entry(column, k)), column, k + 1, items(self.bottoms)[k])

    @outlined
    def solve(self, vector: Any, size: int) -> None:
        """In place, for each block of a vector's first `size` elements."""
        count, (real, imaginary) = len(self.real), vector
        if not compiled():
            given = real[:size] + (0 if imaginary is None else 1j * imaginary[:size])
            inverse = self.real + (0 if imaginary is None else 1j * self.imaginary)
            found = (given.reshape(-1, count) @ inverse).ravel()
            put(vector, slice(size), (found.real, found.imag))
            return
        for start in range(0, size, count):
            x = offset(real, start), None if imaginary is None else offset(imaginary, start)
            for k in range(count):
                self.eliminate(x, k)
            for k in range(count - 1, -1, -1):
                column = self.column(k)
                put(x, k, own := times(entry(x, k), entry(column, k)))
                subtract(x, own, column, items(self.tops)[k], k)


def blank_factors(count: int, imaginary: Any) -> Factors:
    places = np.empty((3, count), dtype=np.int64)
    return Factors(np.empty((count, count)), imaginary, places[0], places[1], places[2])


def entry(vector: Any, i: int) -> Any:
    return vector[0][i], None if vector[1] is None else vector[1][i]


def put(vector: Any, i: Any, number: Any) -> None:
    vector[0][i] = number[0]
    if vector[1] is not None:
        vector[1][i] = number[1]


def exchange(vector: Any, i: int, j: int) -> Any:
    """Swap two entries, and give the one that is then at `i`."""
    own = entry(vector, j)
    if i != j:
        put(vector, j, entry(vector, i))
        put(vector, i, own)
    return own


def size_of(x: Any) -> Any:
    return abs(x[0]) if x[1] is None else abs(x[0]) + abs(x[1])


def times(x: Any, y: Any) -> Any:
    if x[1] is None:
        return x[0] * y[0], None
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


def subtract(vector: Any, factor: Any, column: Any, start: int, end: int) -> None:
    for i in range(start, end):
        (a, b), (c, d) = entry(vector, i), times(factor, entry(column, i))
        put(vector, i, (a - c, None if b is None else b - d))
