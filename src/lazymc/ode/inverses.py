"""The linear algebra of Newton's iteration in an implicit method. Matrices are held transposed.

The iteration corrects its own errors, so an explicit inverse is as good as a factorisation.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.primitives import compiled, outlined
from lazymc.ode.vectors import row


@outlined
def add_product(out: Any, factor: float, matrix: Any, vector: Any, size: int) -> None:
    """Add the product of a matrix with each block of a vector's first `size` elements."""
    count = len(matrix)
    if not compiled():
        out[:size] += factor * (vector[:size].reshape(-1, count) @ matrix).ravel()
        return
    for start in range(0, size, count):
        for j in range(count):
            column, weight = row(matrix, j), factor * vector[start + j]
            for i in range(count):
                out[start + i] += weight * column[i]


@outlined
def invert_shifted(
    matrix: Any, real: float, imaginary: float, out: Any, out_imaginary: Any
) -> None:
    """The parts of the inverse of `real + i imaginary - matrix`, which are NaN if there is none.

    `out_imaginary` is None for a real shift. Compiled code has no complex numbers, and for a few
    rows a call of LAPACK would cost several times the arithmetic.
    """
    count = len(matrix)
    if not compiled():
        inverse = np.full(matrix.shape, complex(math.nan, math.nan))
        with suppress(np.linalg.LinAlgError):
            inverse = np.linalg.inv(complex(real, imaginary) * np.eye(count) - matrix)
        out[:] = inverse.real
        if out_imaginary is not None:
            out_imaginary[:] = inverse.imag
        return
    rows = np.zeros((count, 4 * count))  # by rows: the matrix and then the identity, as pairs
    for i in range(count):
        own = row(rows, i)
        for j in range(count):
            own[2 * j] = -row(matrix, i)[j]
        own[2 * i], own[2 * i + 1], own[2 * (count + i)] = own[2 * i] + real, imaginary, 1.0
    eliminate(rows)
    for i in range(count):
        for j in range(count):
            row(out, i)[j] = row(rows, i)[2 * (count + j)]
            if out_imaginary is not None:
                row(out_imaginary, i)[j] = row(rows, i)[2 * (count + j) + 1]


@outlined
def eliminate(rows: Any) -> None:
    """Gauss-Jordan elimination with partial pivoting, on rows of pairs. Only ever compiled."""
    count, pairs = len(rows), rows.shape[1] >> 1
    for k in range(count):
        best, largest = k, 0.0
        for i in range(k, count):
            size = abs(row(rows, i)[2 * k]) + abs(row(rows, i)[2 * k + 1])
            if size > largest:
                best, largest = i, size
        pivot, old = row(rows, k), row(rows, best)
        a, b = quotient(old[2 * k], largest), quotient(old[2 * k + 1], largest)
        scale = quotient(1.0, largest * (a * a + b * b))
        a, b = a * scale, -b * scale  # the reciprocal of the pivot
        for j in range(k, pairs):
            x, y = old[2 * j], old[2 * j + 1]
            old[2 * j], old[2 * j + 1] = pivot[2 * j], pivot[2 * j + 1]
            pivot[2 * j], pivot[2 * j + 1] = a * x - b * y, a * y + b * x
        for i in range(count):
            own = row(rows, i)
            a, b = own[2 * k], own[2 * k + 1]
            for j in range(k, pairs if i != k and (a != 0 or b != 0) else 0):
                x, y = pivot[2 * j], pivot[2 * j + 1]
                own[2 * j] -= a * x - b * y
                own[2 * j + 1] -= a * y + b * x
