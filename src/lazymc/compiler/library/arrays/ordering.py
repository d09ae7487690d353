"""Sorting, searching and counting."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.library.arrays.assignment import assign
from lazymc.compiler.library.arrays.conversion import are_numeric, as_array, built, cast, on_arrays
from lazymc.compiler.library.arrays.elementwise import elementwise
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.arrays.layout import (
    blank,
    contiguous,
    copied,
    filled,
    lanes_of,
    moved,
    plus,
    raveled,
    select,
)
from lazymc.compiler.library.arrays.operations import comes_before
from lazymc.compiler.library.arrays.reductions import reduced, reworked
from lazymc.compiler.library.intrinsics import dtype_of, index, ndim_of, new_array, offset, require
from lazymc.compiler.library.iteration import position
from lazymc.compiler.library.lists import itself, merge_sort
from lazymc.compiler.library.registry import replaces
from lazymc.compiler.primitives import intercepted, outlined

MANY_VALUES, FEW_ITEMS = 32, 64


def require_no_nan(lane: Any) -> None:
    """Sorting is left to NumPy if it has to put NaN last."""
    if dtype_of(lane) is float:
        for x in lane:
            require(x == x)


def sort_lane(lane: Any) -> None:
    require_no_nan(lane)
    merge_sort(lane._items, len(lane), itself)


def order_of(lane: Any) -> Any:
    """The stable order of a contiguous lane."""
    require_no_nan(lane)
    order, items = built(range(len(lane)), int), lane._items
    merge_sort(order._items, len(order), lambda i: items[i])
    return order


@on_arrays(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    return reworked(sort_lane, a, axis, dtype_of(a))


def sort_in_place(a: Any, axis: Any = -1, kind: Any = None) -> None:
    assign(a, sort(a, index(axis)))


@on_arrays(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    """Unless asked to be stable, NumPy puts equal elements in an order that only it can repeat."""
    if axis is None:
        a, axis = raveled(a), 0
    axis, last = position(axis, ndim_of(a)), ndim_of(a) - 1
    turned = moved(a, axis, last)
    made = blank(int, turned.shape)
    for lane, into in zip(lanes_of(turned), lanes_of(made)):
        order = order_of(lane)
        if kind is None or kind not in ("stable", "mergesort"):
            for i in range(1, len(lane)):
                require(lane[order[i - 1]] != lane[order[i]])
        into[:] = order
    return contiguous(moved(made, last, axis))


@on_arrays(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    flat = raveled(ar)
    order = order_of(flat)
    starts, inverse = blank(int, (len(flat) + 1,)), blank(int, ar.shape)
    count = 0
    for i, source in enumerate(order):
        if i == 0 or flat._items[source] != flat._items[order._items[i - 1]]:
            starts._items[count] = i
            count += 1
        inverse._items[source] = count - 1
    starts._items[count] = len(flat)
    firsts = order[starts[:count]]
    extras: Any = (firsts,) if return_index else ()
    if return_inverse:
        extras += (inverse,)
    if return_counts:
        extras += (starts[1 : count + 1] - starts[:count],)
    return (flat[firsts], *extras) if len(extras) else flat[firsts]


@on_arrays(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    if dtype_of(x) is float or not (weights is None or dtype_of(weights)):
        return NotImplemented
    require(ndim_of(x) == 1 and minlength >= 0 and (len(x) == 0 or x.min() >= 0))
    length = max(x.max() + 1 if len(x) else 0, index(minlength))
    made = filled(int if weights is None else float, (length,), 0)
    if weights is None:
        for label in x:
            made._items[label] = plus(made._items[label], 1)
    else:
        require(ndim_of(weights) == 1 and len(weights) == len(x) > 0)
        for label, weight in zip(x, as_array(weights)):
            made._items[label] += weight
    return made


def insertion_point(ordered: Any, x: Any, right: bool) -> Any:
    """Where a number belongs in a sorted array: before its equals, or to their `right`."""
    low, high = 0, len(ordered)
    for _ in range(64):  # unlike `while`, this spends none of the step's allowance of turns
        if low == high:
            break
        middle = plus(low, high) >> 1
        item = ordered.__at__(middle)
        beyond = not comes_before(x, item) if right else comes_before(item, x)
        low, high = select(beyond, plus(middle, 1), low), select(beyond, high, middle)
    return low


def is_sorted(lane: Any) -> Any:
    """Whether a contiguous vector is in order, and has no NaN."""
    items, following = lane._items, offset(lane._items, 1)
    ordered = len(lane) == 0 or items[0] == items[0]
    for i in range(len(lane) - 1):
        ordered &= items[i] <= following[i]
    return ordered


@outlined
def insertion_points(ordered: Any, values: Any, right: bool) -> Any:
    """The `insertion_point` of each of a vector."""
    made, count = blank(int, values.shape), len(values)
    points, items = made._items, values._items
    many = count >= MANY_VALUES and count >= 2 * len(ordered) and is_sorted(ordered)
    if many and is_sorted(values):  # so find where the items of `ordered` belong among those
        start = 0
        for k in range(len(ordered) + 1):
            end = insertion_point(values, ordered[k], not right) if k < len(ordered) else count
            for i in range(start, end):
                points[i] = k
            start = end
    elif many and len(ordered) <= FEW_ITEMS:  # counting vectorises, and bisection does not
        for i in range(count):
            points[i] = len(ordered)
        for item in ordered:
            for i in range(count):
                points[i] = plus(points[i], -int(items[i] < item if right else items[i] <= item))
    else:
        for i in range(count):
            points[i] = insertion_point(ordered, items[i], right)
    return made


@on_arrays(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if dtype_of(v) is None:
        return NotImplemented
    require(ndim_of(a) == 1 and (side == "left" or side == "right"))
    right = side == "right"
    if isinstance(v, np.ndarray) and ndim_of(v) > 0 and not intercepted():
        return new_array(insertion_points(contiguous(a), raveled(v), right)._items, v.shape, None)
    return elementwise(lambda x: insertion_point(a, x, right), v)


@on_arrays(np.digitize, count=2)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    require(ndim_of(bins) == 1)
    side = "left" if right else "right"
    if np.all(bins[:-1] <= bins[1:]):
        return searchsorted(bins, x, side)
    require(np.all(bins[:-1] >= bins[1:]))
    return len(bins) - searchsorted(bins[::-1], x, side)


@replaces(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if not are_numeric((x, xp, fp)):
        return NotImplemented
    knots, values = cast(xp, float), cast(fp, float)
    require(ndim_of(knots) == ndim_of(values) == 1 and len(knots) == len(values) > 0)
    below, above = values[0] if left is None else left, values[-1] if right is None else right

    def at(point: Any) -> float:
        if point != point and len(knots) > 1:
            return math.nan
        j = insertion_point(knots, point, True) - 1
        if j < 0:
            return float(below)
        if point > knots[-1]:
            return float(above)
        if j == len(knots) - 1 or point == knots[j]:
            return float(values[j])
        slope = quotient(values[j + 1] - values[j], knots[j + 1] - knots[j])
        result = slope * (point - knots[j]) + values[j]
        require(result == result)  # NumPy has ways round infinite values
        return float(result)

    if isinstance(x, np.ndarray) and ndim_of(x) == 1 and not intercepted():
        points = contiguous(cast(x, float))
        if len(points) >= MANY_VALUES and is_sorted(points) and is_sorted(contiguous(knots)):
            return interpolated_in_order(points, knots, values, float(below), float(above))
    return elementwise(at, x)


@outlined
def interpolated_in_order(points: Any, knots: Any, values: Any, below: float, above: float) -> Any:
    """`interp` at sorted points, in a loop for each interval between the knots."""
    made, start = filled(float, points.shape, above), insertion_point(points, knots[0], False)
    results, items, defined = made._items, points._items, True
    for i in range(start):
        results[i] = below
    for j in range(len(knots) - 1):
        end, knot, value = insertion_point(points, knots[j + 1], False), knots[j], values[j]
        slope = quotient(values[j + 1] - value, knots[j + 1] - knot)
        for i in range(start, end):
            results[i] = select(items[i] == knot, value, slope * (items[i] - knot) + value)
            defined &= results[i] == results[i]
        start = end
    for i in range(start, insertion_point(points, knots[-1], True)):
        results[i] = values[-1]
    require(defined)
    return made


@on_arrays(np.median)
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    def of_lane(lane: Any) -> Any:
        ordered = copied(lane, float)
        sort_lane(ordered)
        middle = len(lane) // 2
        return ordered[middle] if len(lane) % 2 else (ordered[middle - 1] + ordered[middle]) / 2

    return reduced(of_lane, a, axis, keepdims)


@on_arrays(np.isin, count=2)
def isin(element: Any, test_elements: Any) -> Any:
    wanted = raveled(test_elements)
    return as_array(elementwise(lambda x: any(x == y for y in wanted), element))
