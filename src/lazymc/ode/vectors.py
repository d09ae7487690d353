"""Arithmetic on vectors that allocates nothing when compiled, and is NumPy's in CPython.

A loop over `elements` takes one turn in CPython, in which its index stands for all of them.
"""

import math
from typing import Any

import numpy as np

from lazymc.compiler.library.intrinsics import offset
from lazymc.compiler.primitives import compiled, unrolled


def elements(count: int) -> Any:
    return range(count) if compiled() else (slice(count),)


def items(vector: Any) -> Any:
    """The elements of a contiguous vector, which compiled code reads and writes unchecked."""
    return vector._items if compiled() else vector


def row(matrix: Any, index: int) -> Any:
    """Likewise, those of a row."""
    return offset(matrix._items, index * matrix.shape[1]) if compiled() else matrix[index]


def copy(out: Any, source: Any, count: int) -> None:
    for i in elements(count):
        out[i] = source[i]


@unrolled
def combine(out: Any, start: Any, factor: float, weights: Any, rows: Any) -> None:
    """`start + factor * (weights @ rows)`, for a tuple of weights. `start` may be None."""
    for i in elements(rows.shape[1]):
        total, j = -0.0, 0  # which adds nothing, and so costs nothing
        for weight in weights:
            total, j = total + weight * row(rows, j)[i], j + 1
        out[i] = factor * total if start is None else start[i] + factor * total


def scaled_norm(error: Any, old: Any, new: Any, rtol: float, atol: Any) -> float:
    """The root mean square of an error, in units of the tolerance at the larger of two states.

    Only as many elements count as `atol` has.
    """
    total = 0.0
    for i in elements(len(atol)):
        share = error[i] / (items(atol)[i] + np.maximum(abs(old[i]), abs(new[i])) * rtol)
        total += share * share if compiled() else float(np.sum(share * share))
    return math.sqrt(total / len(atol))
