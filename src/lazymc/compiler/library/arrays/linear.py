"""Products and linear algebra. Matrices of floats go to SciPy's BLAS and LAPACK.

Those count in columns, so each sees the transpose of a contiguous matrix.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from lazymc.compiler.library.arrays import operations
from lazymc.compiler.library.arrays.conversion import cast, is_integer, on_arrays, wider
from lazymc.compiler.library.arrays.layout import blank, contiguous, copied, filled, raveled
from lazymc.compiler.library.arrays.reductions import accumulate, reduced
from lazymc.compiler.library.intrinsics import (
    count_turns,
    dtype_of,
    machine,
    ndim_of,
    new_items,
    offset,
    require,
)
from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import outlined

AS_IT_IS, TRANSPOSED, UPPER, LOWER = ord("N"), ord("T"), ord("U"), ord("L")
SMALL_MATRIX = 64  # elements, which take less time than a call of BLAS
LOW_HALF = 2**32 - 1


def reference(value: Any) -> Any:
    """Fortran takes everything by address. Its ints and letters are the low ends of our words."""
    if not isinstance(value, (int, float)):
        return value._items
    if dtype_of(value) is int:
        require(value < 2**31)
    cell = new_items(dtype_of(value), 1)
    cell[0] = value
    return cell


@per_site
def fortran(name: str, *args: Any) -> None:
    for arg in args:
        if isinstance(arg, np.ndarray):
            count_turns(arg.size)
    machine("special." + name, int, *tuple(reference(arg) for arg in args))


@per_site
def lapack(name: str, *args: Any) -> Any:
    """Call a routine of LAPACK, and say whether it succeeded."""
    status = filled(int, (), 0)
    fortran(name, *args, status)
    return status._items[0] == 0


def inner_product(a: Any, b: Any) -> Any:
    require(len(a) == len(b))
    total = wider(dtype_of(a), dtype_of(b))(0)
    for i in range(len(a)):
        total = accumulate(total, operations.multiply(a.__at__(i), b.__at__(i)))
    return total


def for_blas(a: Any) -> Any:
    """A matrix as BLAS takes it: a contiguous one, and whether to transpose that."""
    if a._strides is not None and a._strides[0] == 1:
        return contiguous(a.T), TRANSPOSED
    return contiguous(a), AS_IT_IS


@outlined
def multiply_small(a: Any, x: Any, made: Any) -> None:
    for i in range(len(a)):
        row, total = a.__at__(i)._items, 0.0
        for j in range(len(x)):
            total += row[j] * x._items[j]
        made._items[i] = total


def matrix_times_vector(a: Any, x: Any) -> Any:
    require(a.shape[1] == len(x))
    made, (held, how) = filled(float, (len(a),), 0), for_blas(a)
    if a.size < SMALL_MATRIX and how == AS_IT_IS:
        multiply_small(held, contiguous(x), made)
        return made
    rows, columns = held.shape
    how = AS_IT_IS + TRANSPOSED - how
    fortran("dgemv", how, columns, rows, 1.0, held, max(columns, 1), contiguous(x), 1, 1.0, made, 1)
    return made


def matrix_product(a: Any, b: Any) -> Any:
    (rows, inner), columns = a.shape, b.shape[1]
    require(inner == len(b))
    (left, left_how), (right, right_how) = for_blas(a), for_blas(b)
    made = blank(float, (rows, columns))
    operands = (right, max(right.shape[1], 1), left, max(left.shape[1], 1))
    sizes = (columns, rows, inner)
    fortran("dgemm", right_how, left_how, *sizes, 1.0, *operands, 0.0, made, max(columns, 1))
    return made


@on_arrays(np.matmul, count=2)
def matmul(a: Any, b: Any, /) -> Any:
    if not (0 < ndim_of(a) <= 2 and 0 < ndim_of(b) <= 2):
        return NotImplemented
    if ndim_of(a) == ndim_of(b) == 1:
        return inner_product(a, b)
    if ndim_of(a) == 1:
        return matmul(b.T, a)
    if dtype_of(a) is float or dtype_of(b) is float:
        product = matrix_times_vector if ndim_of(b) == 1 else matrix_product
        return product(cast(a, float), cast(b, float))
    require(a.shape[1] == len(b))
    terms = a * b if ndim_of(b) == 1 else a[:, None] * b.T
    return terms.any(-1) if dtype_of(terms) is bool else terms.sum(-1)


@on_arrays(np.convolve, count=2)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    if ndim_of(a) != 1 or ndim_of(v) != 1 or wider(dtype_of(a), dtype_of(v)) is not float:
        return NotImplemented
    first, second = contiguous(cast(a, float)), contiguous(cast(v, float))
    long, short = (first, second) if len(a) >= len(v) else (second, first)
    require(len(short) > 0 and (mode == "full" or mode == "same" or mode == "valid"))
    full = convolution(long, short)
    start = 0 if mode == "full" else (len(short) - 1) // 2 if mode == "same" else len(short) - 1
    return full[start : start + len(long) if mode == "same" else len(full) - start]


@outlined
def convolution(long: Any, short: Any) -> Any:
    made = filled(float, (len(long) + len(short) - 1,), 0)
    for k, weight in enumerate(short):
        shifted = offset(made._items, k)
        for i in range(len(long)):
            shifted[i] += weight * long._items[i]
    return made


@on_arrays(np.dot, count=2)
def dot(a: Any, b: Any) -> Any:
    return a * b if ndim_of(a) == 0 or ndim_of(b) == 0 else matmul(a, b)


@on_arrays(np.inner, count=2)
def inner(a: Any, b: Any, /) -> Any:
    return dot(a, b.T) if ndim_of(b) <= 2 else NotImplemented


@on_arrays(np.outer, count=2)
def outer(a: Any, b: Any) -> Any:
    return raveled(a)[:, None] * raveled(b)


@on_arrays(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = cast(x, float)
    if ord is None:
        return reduced(lambda lane: math.sqrt(inner_product(lane, lane)), x, axis, keepdims)
    if not isinstance(ord, (int, float)) or not (ndim_of(x) == 1 or is_integer(axis)):
        return NotImplemented

    def of_lane(lane: Any) -> Any:
        if math.isinf(ord):
            return abs(lane).max() if ord > 0 else abs(lane).min()
        return np.power(np.sum(abs(lane) ** ord), 1 / ord) if ord else np.sum(lane != 0) + 0.0

    return reduced(of_lane, x, axis, keepdims)


def square_copy(a: Any) -> Any:
    require(a.shape[0] == a.shape[1])
    return copied(a, float)


@on_arrays(np.linalg.cholesky)
def cholesky(a: Any, /) -> Any:
    return lower_factor(square_copy(a)) if ndim_of(a) == 2 else NotImplemented


def lower_factor(made: Any) -> Any:
    """It may overwrite its argument."""
    size = len(made)
    require(lapack("dpotrf", UPPER, size, made, max(size, 1)))
    for i in range(size):
        for j in range(i + 1, size):
            made._items[i * size + j] = 0.0
    return made


@on_arrays(np.linalg.solve, count=2)
def solve(a: Any, b: Any) -> Any:
    if ndim_of(a) != 2 or not 0 < ndim_of(b) <= 2:
        return NotImplemented
    require(len(b) == len(a) == a.shape[1])
    return solution(a, b)


def solution(a: Any, b: Any) -> Any:
    size, stride, count = len(a), max(len(a), 1), 1 if ndim_of(b) == 1 else b.shape[1]
    made, pivots = copied(b.T, float), blank(int, (size,))
    require(lapack("dgesv", size, count, square_copy(a.T), stride, pivots, made, stride))
    return contiguous(made.T)


def triangular_solution(a: Any, b: Any, lower: bool) -> Any:
    """The same for one triangle of a square matrix. The other is not read."""
    size, stride, count = len(a), max(len(a), 1), 1 if ndim_of(b) == 1 else b.shape[1]
    made, (held, how) = copied(b.T, float), for_blas(cast(a, float))
    half = UPPER if lower == (how == AS_IT_IS) else LOWER
    how = AS_IT_IS + TRANSPOSED - how
    require(lapack("dtrtrs", half, how, AS_IT_IS, size, count, held, stride, made, stride))
    return contiguous(made.T)


@on_arrays(np.linalg.inv)
def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a))) if ndim_of(a) == 2 else NotImplemented


class SlogdetResult(NamedTuple):
    sign: float
    logabsdet: float


@on_arrays(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return signed_log_determinant(a) if ndim_of(a) == 2 else NotImplemented


def signed_log_determinant(a: Any) -> Any:
    factors, size = square_copy(a.T), len(a)
    pivots = filled(int, (size,), 0)
    if not lapack("dgetrf", size, size, factors, max(size, 1), pivots):
        return SlogdetResult(0.0, -math.inf)
    return determinant_of(factors, pivots)


def determinant_of(factors: Any, pivots: Any) -> Any:
    """Its sign and log size, from what `dgetrf` has made."""
    sign, log_size = 1.0, 0.0
    for i in range(len(factors)):
        pivot = (pivots[i // 2] >> 32 * (i % 2)) & LOW_HALF  # two to a word, counting from 1
        if (pivot != i + 1) != (factors[i, i] < 0):
            sign = -sign
        log_size += np.log(abs(factors[i, i]))
    return SlogdetResult(sign, log_size)


@on_arrays(np.linalg.det)
def det(a: Any) -> Any:
    if ndim_of(a) != 2:
        return NotImplemented
    sign, log_size = slogdet(a)
    return sign * np.exp(log_size)
