"""Arrays from nothing: constants, ranges and patterns."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.assignment import require_writable
from lazymc.compiler.library.arrays.conversion import (
    as_shape,
    built,
    chosen,
    is_shape,
    on_arrays,
)
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.arrays.layout import blank, copied, filled, stretched, strides_of
from lazymc.compiler.library.intrinsics import dtype_of, index, ndim_of, new_array, offset
from lazymc.compiler.library.registry import per_site, replaces


def holding(dtype: Any, shape: Any, value: Any) -> Any:
    """An array that holds a value all over, or nothing yet if that is None."""
    if dtype is None or not is_shape(shape):
        return NotImplemented
    if value is None:
        return blank(dtype, as_shape(shape))
    if isinstance(value, (int, float)):
        return filled(dtype, as_shape(shape), value)
    return copied(stretched(built(value, dtype), as_shape(shape)), dtype)


def constant(value: Any, plain: object, like: object) -> None:
    @replaces(plain)
    @per_site
    def of_shape(shape: Any, dtype: Any = None) -> Any:
        return holding(chosen(dtype, float), shape, value)

    @on_arrays(like)
    @per_site
    def shaped_like(a: Any, dtype: Any = None) -> Any:
        return holding(chosen(dtype, dtype_of(a)), a.shape, value)


constant(None, np.empty, np.empty_like)
constant(0, np.zeros, np.zeros_like)
constant(1, np.ones, np.ones_like)


@replaces(np.full)
@per_site
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if dtype_of(fill_value) is None:
        return NotImplemented
    return holding(chosen(dtype, dtype_of(fill_value)), shape, fill_value)


@on_arrays(np.full_like)
@per_site
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    cls = chosen(dtype, dtype_of(a))
    return NotImplemented if cls is None else full(a.shape, fill_value, cls)


def are_numbers(values: Any) -> bool:
    return all(isinstance(value, (int, float)) for value in values)


@replaces(np.arange)
@per_site
def arange(first: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, first) if stop is None else (first, stop)
    if not are_numbers((start, stop, step)):
        return NotImplemented
    natural = dtype_of((start, stop, step))
    cls = chosen(dtype, natural)
    if natural is int and (cls is int or cls is float):
        return built(range(start, stop, step), cls)
    return steps(float(start), float(stop), float(step)) if cls is float else NotImplemented


def steps(start: float, stop: float, step: float) -> Any:
    made = blank(float, (max(math.ceil((stop - start) / step), 0),))
    step = (start + step) - start  # as NumPy rounds it
    for i in range(len(made)):
        made._items[i] = start + i * step
    return made


@replaces(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> Any:
    if not are_numbers((start, stop)):
        return NotImplemented
    made = blank(float, as_shape(num))
    step = quotient(float(stop) - start, max(num - 1 if endpoint else num, 1))
    for i in range(len(made)):
        made._items[i] = i * step + start
    if endpoint and num > 1:
        made[-1] = stop
    return made


@replaces(np.logspace)
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    if not are_numbers((start, stop, base)):
        return NotImplemented
    return np.power(base, linspace(start, stop, num, endpoint))


def diagonal_of(a: Any, k: int) -> Any:
    """A view of a diagonal of a matrix."""
    (rows, columns), (down, across) = a.shape, strides_of(a)
    row, column = max(-k, 0), max(k, 0)
    length = max(min(rows - row, columns - column), 0)
    first = row * down + column * across if length else 0
    return new_array(offset(a._items, first), (length,), (down + across,))


@replaces(np.eye)
@per_site
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    made = holding(chosen(dtype, float), (N, N if M is None else M), 0)
    if made is not NotImplemented:
        diagonal_of(made, index(k))[:] = 1
    return made


@replaces(np.identity)
@per_site
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@on_arrays(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    if ndim_of(v) != 1:
        return diagonal(v, k)
    made = filled(dtype_of(v), (len(v) + abs(index(k)),) * 2, 0)
    diagonal_of(made, index(k))[:] = v
    return made


@on_arrays(np.diagonal)
def diagonal(a: Any, offset: Any = 0) -> Any:
    return diagonal_of(a, index(offset)) if ndim_of(a) == 2 else NotImplemented


@on_arrays(np.trace)
def trace(a: Any, offset: Any = 0) -> Any:
    return diagonal_of(a, index(offset)).sum() if ndim_of(a) == 2 else NotImplemented


@replaces(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> Any:
    if not (isinstance(a, np.ndarray) and ndim_of(a) == 2 and dtype_of(val) and ndim_of(val) < 2):
        return NotImplemented
    require_writable(a)
    diagonal_of(a, 0)[:] = val
    return None


@on_arrays(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    return np.where(above_diagonal(m) <= k, m, dtype_of(m)(0)) if m.ndim > 1 else NotImplemented


@on_arrays(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    return np.where(above_diagonal(m) >= k, m, dtype_of(m)(0)) if m.ndim > 1 else NotImplemented


def above_diagonal(m: Any) -> Any:
    """How far above the diagonal each element of a matrix lies."""
    return np.arange(m.shape[-1]) - np.arange(m.shape[-2])[:, None]
