"""Going through an array of several axes by rows that are long enough to vectorise.

The rows of a 300 by 2 array are taken along its first axis. Results are made in that order too, so
they are strided views, and the caller puts them in C order if anything could notice.
"""

from typing import Any

from lazymc.compiler.library.arrays.layout import (
    blank,
    copied,
    long_axis,
    moved,
    place_of,
    select,
    size_of,
    stretched,
    strided,
    strides_of,
    times,
    without,
)
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    fixed_range,
    ndim_of,
    new_items,
    offset,
)
from lazymc.compiler.primitives import outlined

SHORTEST_ROW = 16
LONG_ROW = 64  # a last axis of this length is as good as any


def with_rows(a: Any, axis: int) -> Any:
    """An array with an axis moved last, copied unless the elements along it are adjacent."""
    turned = moved(strided(a), axis, ndim_of(a) - 1)
    if (turned._strides[-1] == 1) | (turned.shape[-1] == 1):
        return turned
    return strided(copied(turned, dtype_of(a)))


@outlined
def rows_of(a: Any, shape: Any, axis: int) -> Any:
    """What `row_at` needs of an array that broadcasts to a shape: a view, and room for a row."""
    turned = with_rows(stretched(a, (1,) * (len(shape) - ndim_of(a)) + a.shape), axis)
    whole = stretched(turned, (*without(shape, axis), shape[axis]))
    return whole, new_items(dtype_of(a), shape[axis])


@outlined
def row_at(rows: Any, row: int) -> Any:
    """The elements of a row. They last until the next is asked for."""
    a, room = rows
    items = offset(a._items, place_of(a.shape[:-1], a._strides, row))
    if a._strides[-1] != 0:
        return items
    repeated = items[0]
    for i in range(a.shape[-1]):
        room[i] = repeated
    return room


# --- Reductions that combine whole rows --------------------------------------------------------


def axis_across(a: Any, axis: int, short_lane: int) -> Any:
    """The axis of the rows by which to reduce along another; or -1, if lanes are quicker."""
    strides, others = strides_of(a), without(a.shape, axis)
    inner = long_axis(others, LONG_ROW)
    for k in fixed_range(len(others)):
        inner = select((without(strides, axis)[k] == 1) & (others[k] >= LONG_ROW), k, inner)
    awkward = (a.shape[axis] < short_lane) | (strides[axis] != 1)
    worth = awkward & (others[inner] >= SHORTEST_ROW) & (size_of(a.shape) > 0)
    return select(worth, inner, -1)


@outlined
def across_rows(combine: Any, dtype: type, a: Any, axis: int, inner: int) -> Any:
    """Reduce along an axis, by rows along the result's axis `inner`.

    `combine(result, items, length, count, stride)` is given `count` rows that lie `stride` apart.
    """
    rows = with_rows(moved(a, axis, 0), inner + 1)
    made, length = blank(dtype, rows.shape[1:]), rows.shape[-1]
    for row in range(size_of(made.shape[:-1])):
        first = offset(rows._items, place_of(made.shape[:-1], rows._strides[1:], row))
        result = offset(made._items, times(row, length))
        combine(result, first, length, rows.shape[0], rows._strides[0])
    return moved(strided(made), ndim_of(made) - 1, inner)


def combining(operation: Any) -> Any:
    """The `combine` of `across_rows` that applies an operation to each row in turn."""

    def combine(result: Any, items: Any, length: int, count: int, stride: int) -> None:
        for i in range(length):
            result[i] = items[i]
        for k in range(1, count):
            row = offset(items, times(k, stride))
            for i in range(length):
                result[i] = operation(result[i], row[i])

    return combine


def locating(beats: Any) -> Any:
    """The `combine` that finds the first row with an extreme, or else with NaN."""

    def combine(result: Any, items: Any, length: int, count: int, stride: int) -> None:
        best = new_items(dtype_of(items[0]), length)
        for i in range(length):
            best[i], result[i] = items[i], 0
        for k in range(1, count):
            row = offset(items, times(k, stride))
            for i in range(length):
                x, so_far = row[i], best[i]
                better = beats(x, so_far) | ((x != x) & (so_far == so_far))
                best[i], result[i] = select(better, x, so_far), select(better, k, result[i])

    return combine
