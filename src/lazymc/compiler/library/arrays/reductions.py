"""Reductions and running totals. Each is written for one contiguous lane, and serves any axis.

The commonest can also combine whole rows, which is quicker if the lanes are short or strided.
"""

from typing import Any

import numpy as np

from lazymc.compiler.library.arrays import operations
from lazymc.compiler.library.arrays.conversion import is_integer, on_arrays, wider
from lazymc.compiler.library.arrays.elementwise import elementwise
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.arrays.layout import (
    blank,
    contiguous,
    copied,
    filled,
    inserted,
    item_at,
    lanes_of,
    moved,
    raveled,
    size_of,
    strided,
    without,
)
from lazymc.compiler.library.arrays.rows import across_rows, axis_across, combining, locating
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    example,
    ndim_of,
    new_array,
    require,
)
from lazymc.compiler.library.iteration import position
from lazymc.compiler.primitives import add_in_any_order, intercepted


def reduced(
    function: Any, a: Any, axis: Any, keepdims: Any, by_rows: Any = None, ordered: bool = True
) -> Any:
    """Turn each lane along an axis into one number.

    `by_rows` is a `combine` for `across_rows`, and the length of lane below which it is quicker.
    """
    if not (axis is None or is_integer(axis)):
        return NotImplemented
    if axis is not None:
        axis = position(axis, ndim_of(a))
    if axis is None or ndim_of(a) < 2:
        result = function(raveled(a))
        return (
            filled(dtype_of(result), (1,) * ndim_of(a), result) if keepdims and a.ndim else result
        )
    dtype = dtype_of(example(function, new_array(a._items, a.shape[:1], None)))
    shape = without(a.shape, axis)
    if (
        by_rows is not None
        and not intercepted()
        and (inner := axis_across(a, axis, by_rows[1])) >= 0
    ):
        turned = across_rows(by_rows[0], dtype, strided(a), axis, inner)
        if not ordered:
            return turned
        made = contiguous(turned)
    else:
        lanes, made = lanes_of(moved(a, axis, ndim_of(a) - 1)), blank(dtype, shape)
        for i in range(size_of(shape)):
            made._items[i] = function(item_at(lanes, i))
        if not ordered:
            return strided(made)
    return new_array(made._items, inserted(shape, axis, 1), None) if keepdims else made


def reworked(function: Any, a: Any, axis: Any, dtype: type) -> Any:
    """A copy of an array, in which a function has changed each lane along an axis."""
    if not (axis is None or is_integer(axis)):
        return NotImplemented
    if axis is None:
        a, axis = raveled(a), 0
    axis, last = position(axis, ndim_of(a)), ndim_of(a) - 1
    made = copied(moved(a, axis, last), dtype)
    for lane in lanes_of(made):
        function(lane)
    return contiguous(moved(made, last, axis))


def accumulate(total: Any, term: Any) -> Any:
    if dtype_of(total) is float:
        return add_in_any_order(total, term)
    return operations.add(total, term)


def sum_of(lane: Any) -> Any:
    total = wider(dtype_of(lane), int)(0)
    for x in lane:
        total = accumulate(total, x)
    return total


def product_of(lane: Any) -> Any:
    product = wider(dtype_of(lane), int)(1)
    for x in lane:
        product = operations.multiply(product, x)
    return product


def mean_of(lane: Any) -> Any:
    total = 0.0
    for x in lane:
        total = add_in_any_order(total, x)
    return quotient(total, len(lane))


def count_in(lane: Any) -> Any:
    count = 0
    for x in lane:
        count = operations.add(count, bool(x))
    return count


def extreme(better: Any) -> Any:
    def of_lane(lane: Any) -> Any:
        best = lane[0]
        for x in lane:
            best = better(best, x)
        return best

    return of_lane


max_of, min_of = extreme(operations.maximum), extreme(operations.minimum)


def first_at(lane: Any, wanted: Any) -> Any:
    """Where an extreme is first reached. It is NaN if any element is."""
    for i in range(len(lane)):
        x = lane._items[i]
        if x == wanted or x != x:
            return i
    raise ValueError


def reduction(function: Any, *originals: object, by_rows: Any = None) -> Any:
    @on_arrays(*originals)
    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return reduced(function, a, axis, keepdims, by_rows)

    return reduce


ADDING = (combining(operations.add), 6)
HIGHEST, LOWEST = (locating(lambda x, y: x > y), 48), (locating(lambda x, y: x < y), 48)

total = reduction(sum_of, np.sum, by_rows=ADDING)
product = reduction(product_of, np.prod)
mean = reduction(mean_of, np.mean)
greatest = reduction(max_of, np.max, np.amax, by_rows=(combining(operations.maximum), 16))
least = reduction(min_of, np.min, np.amin, by_rows=(combining(operations.minimum), 16))
argmax = reduction(lambda lane: first_at(lane, max_of(lane)), np.argmax, by_rows=HIGHEST)
argmin = reduction(lambda lane: first_at(lane, min_of(lane)), np.argmin, by_rows=LOWEST)
any_true = reduction(lambda lane: count_in(lane) > 0, np.any)
all_true = reduction(lambda lane: count_in(lane) == len(lane), np.all)
reduction(count_in, np.count_nonzero)
reduction(lambda lane: operations.subtract(max_of(lane), min_of(lane)), np.ptp)


def total_in_any_order(a: Any, axis: Any) -> Any:
    return reduced(sum_of, a, axis, False, ADDING, False)


def norm_in_any_order(a: Any, axis: Any) -> Any:
    squares = elementwise(lambda x: float(x) * x, a, ordered=False)
    totals = total_in_any_order(squares, axis)
    return elementwise(operations.square_root, totals, ordered=False)


@on_arrays(np.var)
def var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    def of_lane(lane: Any) -> Any:
        centre, squares = mean_of(lane), 0.0
        for x in lane:
            squares = add_in_any_order(squares, (x - centre) * (x - centre))
        return quotient(squares, max(len(lane) - ddof, 0))

    return reduced(of_lane, a, axis, keepdims)


@on_arrays(np.std)
def std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@on_arrays(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    if dtype_of(weights) is None or ndim_of(weights) != ndim_of(a):
        return NotImplemented
    weights = np.asarray(weights, float)
    scale = total(weights, axis)
    require(weights.shape == a.shape and np.all(scale))
    return total(a * weights, axis) / scale


def accumulated(operation: Any, a: Any, axis: Any) -> Any:
    def of_lane(lane: Any) -> None:
        items = lane._items
        for i in range(1, len(lane)):
            items[i] = operation(items[i - 1], items[i])

    return reworked(of_lane, a, axis, wider(dtype_of(a), int))


@on_arrays(np.cumsum)
def cumsum(a: Any, axis: Any = None) -> Any:
    return accumulated(operations.add, a, axis)


@on_arrays(np.cumprod)
def cumprod(a: Any, axis: Any = None) -> Any:
    return accumulated(operations.multiply, a, axis)


@on_arrays(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    require(n > 0)  # with no differences, NumPy returns its very argument
    axis = position(axis, ndim_of(a))
    made = contiguous(moved(a, axis, 0))
    for _ in range(n):
        made = made[1:] ^ made[:-1] if dtype_of(a) is bool else made[1:] - made[:-1]
    return contiguous(moved(made, 0, axis))


@on_arrays(np.array_equal, count=2)
def array_equal(a: Any, b: Any) -> Any:
    return a.shape == b.shape and np.all(a == b)


@on_arrays(np.allclose, count=2)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return np.all(np.isclose(a, b, rtol, atol))
