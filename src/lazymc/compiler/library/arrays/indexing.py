"""Subscripts: numbers, slices, None and Ellipsis give views; masks and integer arrays copy."""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays import operations
from lazymc.compiler.library.arrays.assignment import (
    assign,
    require_writable,
    source_for,
)
from lazymc.compiler.library.arrays.conversion import as_array, is_integer, number_in, on_arrays
from lazymc.compiler.library.arrays.elementwise import elementwise
from lazymc.compiler.library.arrays.layout import (
    blank,
    contiguous,
    item_at,
    place_of,
    plus,
    raveled,
    same_shape,
    select,
    size_of,
    strides_of,
    times,
)
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    fixed_range,
    is_fixed,
    machine,
    ndim_of,
    new_array,
    new_items,
    offset,
    require,
)
from lazymc.compiler.library.iteration import bounds, position
from lazymc.compiler.primitives import outlined

BLOCK = 16


def is_mask(part: Any) -> bool:
    return dtype_of(part) is bool and ndim_of(part) > 0


def axes_taken(part: Any) -> Any:
    """How many of an array's axes a part of a subscript stands for. A constant."""
    return 0 if part is None or part is ... else ndim_of(part) if is_mask(part) else 1


def parts_of(key: Any) -> Any:
    return key if is_fixed(key) else (key,)


def is_understood(key: Any) -> bool:
    """Whether a subscript is compiled. NumPy has rules of its own for a lone bool."""
    return (is_fixed(key) or not isinstance(key, tuple)) and all(
        part is None
        or part is ...
        or isinstance(part, slice)
        or is_integer(part)
        or (ndim_of(part) > 0 and (dtype_of(part) is int or is_mask(part)))
        for part in parts_of(key)
    )


def kept(mask: Any, dtype: type, value_at: Any) -> Any:
    """An array of `value_at(i)` for each flat position `i` at which a mask is true."""
    flat = raveled(mask)
    items, found = new_items(dtype, len(flat)), 0
    for i in range(len(flat)):
        items[found] = value_at(i)  # a branch here would be mispredicted
        found = plus(found, int(bool(flat._items[i])))
    return new_array(items, (found,), None)


@on_arrays(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return kept(a, int, lambda i: i)


@on_arrays(np.nonzero)
def nonzero(a: Any) -> Any:
    require(ndim_of(a) > 0)
    axes = fixed_range(ndim_of(a))
    return tuple(masked_places(a, a.shape, tuple(int(k == axis) for k in axes)) for axis in axes)


def masked_places(mask: Any, shape: Any, strides: Any) -> Any:
    require(same_shape(mask.shape, shape))
    return kept(mask, int, lambda i: place_of(shape, strides, i))


def indexed_places(indices: Any, length: int, stride: int) -> Any:
    flat, made = raveled(indices), blank(int, indices.shape)
    valid = True
    for i in range(len(flat)):
        given = flat._items[i]
        counted = operations.add(given, select(given < 0, length, 0))
        valid &= machine("icmp ult", bool, counted, length)
        made._items[i] = operations.multiply(counted, stride)
    require(valid)
    return made


def selection(a: Any, parts: Any) -> Any:
    """The view that a subscript leaves and, if it has arrays, the place of each element it picks.

    Places count from the start of the view. All but they and the lengths is known while compiling.
    """
    spare = ndim_of(a) - sum(axes_taken(part) for part in parts)
    require(spare >= 0 and sum(part is ... for part in parts) <= 1)
    own, items, packed = strides_of(a), a._items, a._strides is None
    shape: Any = ()
    strides: Any = ()
    places: Any = None
    axis, runs, first, picking, opened = 0, 0, 0, False, False
    for part in parts:
        end = axis + (spare if part is ... else axes_taken(part))
        if dtype_of(part) is not None:
            if not picking:  # the picked axes stay where they are only if they are all together
                runs, first = runs + 1, 0 if runs else len(shape)
            packed = packed and not opened
        picking = dtype_of(part) is not None
        if part is None:
            shape, strides = (*shape, 1), (*strides, 0)
        elif part is ... or (isinstance(part, slice) and is_whole(part)):
            shape, strides = shape + a.shape[axis:end], strides + own[axis:end]
            opened = opened or end > axis
        elif isinstance(part, slice):
            start, length, step = bounds(part, a.shape[axis])
            items = offset(items, times(select(length > 0, start, 0), own[axis]))
            shape, strides = (*shape, length), (*strides, step * own[axis])
            packed, opened = packed and not opened and part.step is None, True
        elif is_integer(part):
            items = offset(items, times(position(part, a.shape[axis]), own[axis]))
        else:
            if is_mask(part):
                more = masked_places(as_array(part), a.shape[axis:end], own[axis:end])
            else:
                more = indexed_places(as_array(part), a.shape[axis], own[axis])
            places, packed = more if places is None else places + more, False
        axis = end
    shape, strides = shape + a.shape[axis:], strides + own[axis:]
    if places is not None and len(shape) > 0:
        places = crossed(places, shape[:first], shape[first:], strides)
    return new_array(items, shape, None if packed or len(shape) == 0 else strides), places


def is_whole(part: slice) -> bool:
    return part.start is None and part.stop is None and part.step is None


def crossed(places: Any, before: Any, after: Any, strides: Any) -> Any:
    """The places of all elements, given those along the axes that lie between two shapes."""
    made, picked = blank(int, before + places.shape + after), raveled(places)
    inner, items = size_of(after), made._items
    for i in range(size_of(before)):
        start = place_of(before, strides, i)
        for place in picked:
            for k in range(inner):
                items[k] = plus(plus(start, place), place_of(after, strides[len(before) :], k))
            items = offset(items, inner)
    return made


@outlined
def gathered(a: Any, indices: Any) -> Any:
    """`a[indices]`, for two vectors. A block of equal indices, as sorted ones have, is filled."""
    made, length, items = blank(dtype_of(a), indices.shape), len(a), indices._items
    done = 0
    for _ in range(len(indices) // BLOCK):
        block, into, differences = offset(items, done), offset(made._items, done), 0
        for i in range(BLOCK):
            differences |= block[i] ^ block[0]
        if differences == 0:
            element = item_at(a, position(block[0], length))
            for i in range(BLOCK):
                into[i] = element
        else:
            for i in range(BLOCK):
                into[i] = item_at(a, position(block[i], length))
        done = plus(done, BLOCK)
    for i in range(done, len(indices)):
        made._items[i] = item_at(a, position(items[i], length))
    return made


def get_item(a: Any, key: Any) -> Any:
    if is_integer(key):
        return item_at(a, position(key, a.shape[0]))
    if not is_understood(key):
        return NotImplemented
    if isinstance(key, np.ndarray) and is_mask(key) and ndim_of(key) == ndim_of(a):
        require(same_shape(key.shape, a.shape))
        items = contiguous(a)._items
        return kept(key, dtype_of(a), lambda i: items[i])
    if (
        isinstance(key, np.ndarray)
        and dtype_of(key) is int
        and ndim_of(key) > 0
        and ndim_of(a) == 1
    ):
        picked = gathered(a, raveled(key))
        return new_array(picked._items, key.shape, None)
    parts = parts_of(key)
    view, places = selection(a, parts)
    if places is not None:
        return elementwise(lambda place: view._items[place], places)
    return view if ndim_of(view) or any(part is ... for part in parts) else view._items[0]


def set_item(a: Any, key: Any, value: Any) -> Any:
    if is_integer(key) and ndim_of(a) == 1 and isinstance(value, (int, float)):
        require_writable(a)
        a._items[times(position(key, a.shape[0]), strides_of(a)[0])] = value
        return None
    if not is_understood(key) or dtype_of(value) is None:
        return NotImplemented
    require_writable(a)
    whole_mask = isinstance(key, np.ndarray) and is_mask(key) and ndim_of(key) == ndim_of(a)
    if whole_mask and a._strides is None and ndim_of(value) == 0:
        require(same_shape(key.shape, a.shape))
        fill_where(a._items, raveled(key), dtype_of(a)(number_in(value)))
        return None
    view, places = selection(a, parts_of(key))
    if places is not None:
        scatter(a, view._items, places, value)
    elif ndim_of(view) == 0:
        require(ndim_of(value) == 0)
        view._items[0] = number_in(value)
    else:
        assign(view, value)
    return None


@outlined
def fill_where(items: Any, mask: Any, number: Any) -> None:
    for i in range(len(mask)):
        items[i] = select(mask._items[i], number, items[i])


def scatter(a: Any, items: Any, places: Any, value: Any) -> None:
    """Assign a value to some places among the elements of an array."""
    if ndim_of(value) == 0:
        number = dtype_of(a)(number_in(value))
        for place in raveled(places):
            items[place] = number
        return
    require(ndim_of(value) <= ndim_of(places))
    source = contiguous(source_for(a, places.shape, value))
    for i in range(size_of(places.shape)):
        items[places._items[i]] = source._items[i]


@on_arrays(np.take, count=2)
def take(a: Any, indices: Any) -> Any:
    return raveled(a)[indices[()]] if dtype_of(indices) is int else NotImplemented
