"""The same elements in another shape or order. These are views wherever NumPy's are."""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.conversion import (
    as_lengths,
    as_shape,
    is_integer,
    is_shape,
    on_arrays,
)
from lazymc.compiler.library.arrays.layout import (
    common_shape,
    contiguous,
    copied,
    inserted,
    moved,
    packed_strides,
    place_of,
    raveled,
    select,
    size_of,
    stretched,
    strides_of,
    without,
)
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    fixed_range,
    is_fixed,
    ndim_of,
    new_array,
    offset,
    require,
)
from lazymc.compiler.library.iteration import position
from lazymc.compiler.library.registry import replaces

on_arrays(np.shape)(lambda a: a.shape)
on_arrays(np.size)(lambda a: size_of(a.shape))
on_arrays(np.ndim)(lambda a: ndim_of(a))
on_arrays(np.ravel)(raveled)


def completed(lengths: Any, size: int) -> Any:
    """A shape with this many elements, from lengths of which one may be negative for "the rest"."""
    given, missing = 1, 0
    for length in lengths:
        given *= select(length < 0, 1, length)
        missing += length < 0
    if missing == 0:
        require(given == size)
        return lengths
    require(missing == 1 and size % given == 0)
    return tuple(select(length < 0, size // given, length) for length in lengths)


def can_view(a: Any, blocks: Any) -> bool:
    """Whether each jump in an array's strides comes at the end of a block of a new shape."""
    inner, expected = 1, 0
    for axis in fixed_range(ndim_of(a))[::-1]:
        length, stride = a.shape[axis], a._strides[axis]
        if length != 1:
            if inner > 1 and stride != expected and inner not in blocks:
                return False
            inner, expected = inner * length, stride * length
    return inner > 0


@on_arrays(np.reshape)
def reshape(a: Any, shape: Any) -> Any:
    if not is_shape(shape):
        return NotImplemented
    shape = completed(as_lengths(shape), size_of(a.shape))
    if a._strides is None or len(shape) == 0:
        return new_array(a._items, shape, None)
    blocks = packed_strides(shape)
    if can_view(a, blocks):
        return new_array(a._items, shape, tuple(place_of(a.shape, a._strides, n) for n in blocks))
    return new_array(copied(a, dtype_of(a))._items, shape, blocks)


@on_arrays(np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    strides = strides_of(a)
    if axes is None:
        return a if ndim_of(a) < 2 else new_array(a._items, a.shape[::-1], strides[::-1])
    if not is_fixed(axes) or ndim_of(a) == 0:
        return NotImplemented
    order = tuple(position(axis, ndim_of(a)) for axis in axes)
    require(len(order) == ndim_of(a) and all(k in order for k in fixed_range(ndim_of(a))))
    return new_array(a._items, tuple(a.shape[k] for k in order), tuple(strides[k] for k in order))


@on_arrays(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    i, j = position(axis1, ndim_of(a)), position(axis2, ndim_of(a))
    return transpose(a, tuple(i + j - k if k in (i, j) else k for k in fixed_range(ndim_of(a))))


@on_arrays(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    if not (is_integer(source) and is_integer(destination)):
        return NotImplemented
    return moved(a, position(source, ndim_of(a)), position(destination, ndim_of(a)))


@on_arrays(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Any:
    if not is_integer(axis):
        return NotImplemented
    axis = position(axis, ndim_of(a) + 1)
    strides = None if a._strides is None else inserted(a._strides, axis, 0)
    return new_array(a._items, inserted(a.shape, axis, 1), strides)


@on_arrays(np.squeeze)
def squeeze(a: Any, axis: Any) -> Any:
    """Without an axis, the number of dimensions would depend on the lengths."""
    if not is_integer(axis):
        return NotImplemented
    axis = position(axis, ndim_of(a))
    require(a.shape[axis] == 1)
    strides = None if a._strides is None or ndim_of(a) == 1 else without(a._strides, axis)
    return new_array(a._items, without(a.shape, axis), strides)


@on_arrays(np.atleast_1d)
def atleast_1d(a: Any) -> Any:
    return a if ndim_of(a) else expand_dims(a, 0)


@on_arrays(np.atleast_2d)
def atleast_2d(a: Any) -> Any:
    return a if ndim_of(a) > 1 else expand_dims(atleast_1d(a), 0)


@on_arrays(np.ascontiguousarray)
def ascontiguousarray(a: Any) -> Any:
    return contiguous(atleast_1d(a))


@on_arrays(np.flip)
def flip(a: Any, axis: Any = None) -> Any:
    if ndim_of(a) == 0 or not (axis is None or is_integer(axis)):
        return NotImplemented
    first, own = 0, strides_of(a)
    strides: Any = ()
    for k in fixed_range(ndim_of(a)):
        turned = axis is None or k == position(axis, ndim_of(a))
        first += select(turned, (a.shape[k] - 1) * own[k], 0)
        strides += (select(turned, -own[k], own[k]),)
    return new_array(offset(a._items, first), a.shape, strides)


@on_arrays(np.broadcast_to)
def broadcast_to(a: Any, shape: Any) -> Any:
    return stretched(a, as_shape(shape)) if is_shape(shape) else NotImplemented


@replaces(np.broadcast_shapes)
def broadcast_shapes(*shapes: Any) -> Any:
    whole: Any = ()
    for shape in shapes:
        if not is_shape(shape):
            return NotImplemented
        whole = common_shape(whole, as_shape(shape))
    return whole
