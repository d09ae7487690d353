"""Where the elements of an array lie, and copying them from one layout to another.

An array has `_items`, `shape` and `_strides`. Strides count elements, and are None if the types
alone show the array to be contiguous in C order.
"""

from typing import Any

from lazymc.compiler.library.intrinsics import (
    dtype_of,
    fixed_range,
    machine,
    ndim_of,
    new_array,
    new_items,
    offset,
    require,
)
from lazymc.compiler.primitives import outlined


def times(x: int, y: int) -> Any:
    """A product within an array's extent. A test for overflow would keep loops from vectorising."""
    return machine("mul nsw", int, x, y)


def plus(x: int, y: int) -> Any:
    """A sum within an array's extent."""
    return machine("add nsw", int, x, y)


def select(condition: bool, yes: Any, no: Any) -> Any:
    """`yes if condition else no` without a branch, for numbers of one type."""
    return machine("select", dtype_of(yes), condition, yes, no)


def size_of(shape: Any) -> Any:
    size = shape[0] if len(shape) else 1
    for length in shape[1:]:
        size *= length
    return size


def same_shape(first: Any, second: Any) -> Any:
    if len(first) != len(second):
        return False
    same = True
    for axis in fixed_range(len(first)):
        same &= first[axis] == second[axis]
    return same


def packed_strides(shape: Any) -> Any:
    """The strides of a contiguous array."""
    strides: Any = (1,) if len(shape) else ()
    for length in shape[:0:-1]:
        strides = (times(length, strides[0]), *strides)
    return strides


def strides_of(a: Any) -> Any:
    return packed_strides(a.shape) if a._strides is None else a._strides


def strided(a: Any) -> Any:
    """An array, with a type that does not say whether it is contiguous."""
    return new_array(a._items, a.shape, strides_of(a))


def is_packed(a: Any) -> Any:
    """Whether an array is contiguous, even if its type does not say so."""
    if a._strides is None:
        return True
    packed, wanted = True, packed_strides(a.shape)
    for axis in fixed_range(ndim_of(a)):
        packed &= (a._strides[axis] == wanted[axis]) | (a.shape[axis] == 1)
    return packed


def blank(dtype: type, shape: Any) -> Any:
    """A contiguous array whose elements are still to be set."""
    return new_array(new_items(dtype, size_of(shape)), shape, None)


def place_of(shape: Any, strides: Any, count: int) -> Any:
    """How far from the first element lies the one that comes `count` later in C order."""
    place = 0
    for axis in fixed_range(len(shape))[:0:-1]:
        place = plus(place, times(machine("srem", int, count, shape[axis]), strides[axis]))
        count = machine("sdiv", int, count, shape[axis])
    return plus(place, times(count, strides[0])) if len(shape) else 0


def unmarked(a: Any) -> Any:
    """An array, or the numbers of a column, as just an array."""
    return new_array(a._items, a.shape, a._strides)


def item_at(a: Any, i: int) -> Any:
    """`a[i]`, unchecked."""
    if ndim_of(a) == 1:
        return a._items[i if a._strides is None else times(i, a._strides[0])]
    items = offset(a._items, times(i, strides_of(a)[0]))
    return new_array(items, a.shape[1:], None if a._strides is None else a._strides[1:])


@outlined
def transfer(target: Any, source: Any) -> None:
    """Copy the elements of an array to one of the same shape that it does not overlap."""
    shape = target.shape
    if target._strides is None and source._strides is None:
        for i in range(size_of(shape)):
            target._items[i] = source._items[i]
        return
    if len(shape) > 1:
        axis, last = long_axis(shape, 8), len(shape) - 1
        target, source = moved(target, axis, last), moved(source, axis, last)
        shape = target.shape
    out, into = strides_of(source), strides_of(target)
    for row in range(size_of(shape[:-1])):
        read = offset(source._items, place_of(shape[:-1], out, row))
        written = offset(target._items, place_of(shape[:-1], into, row))
        for i in range(shape[-1]):
            written[times(i, into[-1])] = read[times(i, out[-1])]


def copied(a: Any, dtype: type) -> Any:
    made = blank(dtype, a.shape)
    transfer(made, a)
    return made


def contiguous(a: Any) -> Any:
    """An array itself if it is contiguous, and otherwise a copy."""
    return new_array(a._items, a.shape, None) if is_packed(a) else copied(a, dtype_of(a))


def raveled(a: Any) -> Any:
    return new_array(contiguous(a)._items, (size_of(a.shape),), None)


def filled(dtype: type, shape: Any, number: Any) -> Any:
    made, element = blank(dtype, shape), dtype(number)
    for i in range(size_of(shape)):
        made._items[i] = element
    return made


# --- Broadcasting ------------------------------------------------------------------------------


def common_shape(first: Any, second: Any) -> Any:
    """The shape to which two broadcast."""
    if len(first) < len(second):
        first, second = second, first
    extra = len(first) - len(second)
    shape = first[:extra]
    for axis in fixed_range(len(second)):
        x, y = first[extra + axis], second[axis]
        require((x == y) | (x == 1) | (y == 1))
        shape += (select(x == 1, y, x),)
    return shape


def stretched(a: Any, shape: Any) -> Any:
    """A view of an array, broadcast to a shape."""
    extra = len(shape) - ndim_of(a)
    require(extra >= 0)
    if len(shape) == 0:
        return a
    own, strides = strides_of(a), (0,) * extra
    for axis in fixed_range(ndim_of(a)):
        fits = a.shape[axis] == shape[extra + axis]
        require(fits | (a.shape[axis] == 1))
        strides += (select(fits, own[axis], 0),)
    return new_array(a._items, shape, strides)


# --- Axes that are known only at run time ------------------------------------------------------


def long_axis(shape: Any, enough: int) -> Any:
    """The last axis if it has `enough` elements, and otherwise the longest."""
    axis, longest = len(shape) - 1, shape[-1]
    for k in fixed_range(len(shape) - 1):
        longer = (shape[k] > longest) & (shape[-1] < enough)
        axis, longest = select(longer, k, axis), select(longer, shape[k], longest)
    return axis


def without(lengths: Any, axis: int) -> Any:
    """A shape or strides, less one axis."""
    rest: Any = ()
    for k in fixed_range(len(lengths) - 1):
        rest += (select(k < axis, lengths[k], lengths[k + 1]),)
    return rest


def inserted(lengths: Any, axis: int, length: int) -> Any:
    """A shape or strides, with one more axis."""
    padded = (0, *lengths, 0)
    more: Any = ()
    for k in fixed_range(len(lengths) + 1):
        more += (select(k == axis, length, select(k < axis, padded[k + 1], padded[k])),)
    return more


def moved(a: Any, source: int, destination: int) -> Any:
    """A view with one axis in another place."""
    if ndim_of(a) == 1:
        return a
    strides = strides_of(a)
    shape = inserted(without(a.shape, source), destination, a.shape[source])
    strides = inserted(without(strides, source), destination, strides[source])
    return new_array(a._items, shape, strides)


def lanes_of(a: Any) -> Any:
    """A contiguous matrix with a row for each run along an array's last axis."""
    return new_array(contiguous(a)._items, (size_of(a.shape[:-1]), a.shape[-1]), None)
