"""Larger arrays from smaller ones."""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.conversion import (
    are_numeric,
    as_array,
    as_shape,
    is_integer,
    is_shape,
    on_arrays,
)
from lazymc.compiler.library.arrays.layout import (
    blank,
    contiguous,
    copied,
    inserted,
    moved,
    raveled,
    same_shape,
    stretched,
    strides_of,
    transfer,
    without,
)
from lazymc.compiler.library.arrays.shapes import atleast_1d, atleast_2d, expand_dims
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    example,
    fixed_range,
    is_fixed,
    ndim_of,
    new_array,
    offset,
    require,
)
from lazymc.compiler.library.iteration import position
from lazymc.compiler.library.registry import replaces


def joined(parts: Any, prepare: Any, axis: Any) -> Any:
    """What `prepare` makes of each of some values, end to end along an axis."""
    if not (is_integer(axis) and holds_arrays(parts)):
        return NotImplemented
    return end_to_end(tuple(prepare(as_array(part)) for part in parts), axis)


def holds_arrays(parts: Any) -> Any:
    """Whether each item of a sequence makes an array, of whatever dimensions. A constant."""
    if is_fixed(parts):
        return are_numeric(parts)
    if dtype_of(parts) is not None:
        return ndim_of(parts) > 0
    return isinstance(parts, (list, tuple)) and dtype_of(example(first_flat, parts)) is not None


def first_flat(parts: Any) -> Any:
    return flat_or_none(parts[0])


def flat_or_none(part: Any) -> Any:
    return None if dtype_of(part) is None else raveled(as_array(part))


def end_to_end(arrays: Any, axis: Any) -> Any:
    require(len(arrays) > 0 and dtype_of(arrays) is not None)
    axis = position(axis, ndim_of(arrays) - 1)
    rest, length = without(arrays[0].shape, axis), 0
    for a in arrays:
        require(same_shape(without(a.shape, axis), rest))
        length += a.shape[axis]
    made = blank(dtype_of(arrays), inserted(rest, axis, length))
    items, strides = made._items, strides_of(made)
    for a in arrays:
        transfer(new_array(items, a.shape, None if ndim_of(made) == 1 else strides), a)
        items = offset(items, a.shape[axis] * strides[axis])
    return made


@replaces(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    return joined(arrays, raveled, 0) if axis is None else joined(arrays, as_array, axis)


@replaces(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((arr, values), axis)


@replaces(np.stack)
def stack(arrays: Any, axis: Any = 0) -> Any:
    return joined(arrays, lambda a: expand_dims(a, axis), axis)


@replaces(np.vstack)
def vstack(tup: Any) -> Any:
    return joined(tup, atleast_2d, 0)


@replaces(np.hstack)
def hstack(tup: Any) -> Any:
    return joined(tup, atleast_1d, 1 if ndim_of(tup) > 2 else 0)


@replaces(np.column_stack)
def column_stack(tup: Any) -> Any:
    return joined(tup, lambda a: a if ndim_of(a) > 1 else raveled(a)[:, None], 1)


@on_arrays(np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if not (is_integer(repeats) or dtype_of(repeats) is int):
        return NotImplemented
    if axis is None:
        a, axis = raveled(a), 0
    axis = position(axis, ndim_of(a))
    counts = stretched(np.asarray(repeats, int), (a.shape[axis],))
    require(np.all(np.asarray(repeats) >= 0))
    sources, done = blank(int, (counts.sum(),)), 0
    for i, count in enumerate(counts):
        for _ in range(count):
            sources._items[done] = i
            done += 1
    return contiguous(moved(moved(a, axis, 0)[sources], 0, axis))


@on_arrays(np.tile)
def tile(a: Any, reps: Any) -> Any:
    if not is_shape(reps):
        return NotImplemented
    counts = as_shape(reps)
    a = a[(None,) * (len(counts) - ndim_of(a)) + (...,)]
    counts = (1,) * (ndim_of(a) - len(counts)) + counts
    own = strides_of(a)
    lengths: Any = ()
    strides: Any = ()
    for k in fixed_range(ndim_of(a)):
        lengths, strides = (*lengths, counts[k], a.shape[k]), (*strides, 0, own[k])
    made = copied(new_array(a._items, lengths, strides if ndim_of(a) else None), dtype_of(a))
    return new_array(made._items, tuple(n * length for n, length in zip(counts, a.shape)), None)


@on_arrays(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if not (is_integer(shift) and (axis is None or is_integer(axis))):
        return NotImplemented
    if axis is None:
        return rolled(raveled(a), shift).reshape(a.shape)
    axis = position(axis, ndim_of(a))
    return contiguous(moved(rolled(moved(a, axis, 0), shift), 0, axis))


def rolled(a: Any, shift: Any) -> Any:
    cut = -shift % max(len(a), 1)
    return end_to_end((a[cut:], a[:cut]), 0)
