"""`bisect`, `heapq` and `statistics`."""

import bisect
import heapq
import math
import statistics
from typing import Any

from lazymc.compiler.library.intrinsics import require
from lazymc.compiler.library.registry import replaces


def searching(right: bool) -> Any:
    def search(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
        require(lo >= 0)
        end = len(a) if hi is None else hi
        while lo < end:
            middle = (lo + end) >> 1
            item = a[middle] if key is None else key(a[middle])
            if x < item if right else not item < x:
                end = middle
            else:
                lo = middle + 1
        return lo

    return search


def inserting(search: Any) -> Any:
    def insert(a: Any, x: Any, *, key: Any = None) -> None:
        a.insert(search(a, x if key is None else key(x), key=key), x)

    return insert


replaces(bisect.bisect_left)(searching(right=False))
replaces(bisect.bisect_right)(searching(right=True))
replaces(bisect.insort_left)(inserting(bisect.bisect_left))
replaces(bisect.insort_right)(inserting(bisect.bisect_right))


def rise(heap: Any, top: int, position: int) -> None:
    """Move an item up to its place, going no higher than `top`."""
    item = heap[position]
    while position > top and item < heap[(position - 1) >> 1]:
        heap[position] = heap[(position - 1) >> 1]
        position = (position - 1) >> 1
    heap[position] = item


def sink(heap: Any, top: int) -> None:
    """Move an item down to its place, by way of a leaf, so that ties fall as they do in CPython."""
    item, position = heap[top], top
    while (child := 2 * position + 1) < len(heap):
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], position = heap[child], child
    heap[position] = item
    rise(heap, top, position)


@replaces(heapq.heappush)
def heap_push(heap: Any, item: Any) -> None:
    heap.append(item)
    rise(heap, 0, len(heap) - 1)


@replaces(heapq.heappop)
def heap_pop(heap: Any) -> Any:
    least, last = heap[0], heap.pop()
    if heap:
        heap[0] = last
        sink(heap, 0)
    return least


@replaces(heapq.heapify)
def heapify(heap: Any) -> None:
    for top in reversed(range(len(heap) // 2)):
        sink(heap, top)


@replaces(statistics.mean, statistics.fmean)
def mean(data: Any) -> float:
    values = list(data)
    require(isinstance(values[0], (int, float)))  # fractions and decimals keep their class
    return math.fsum(values) / len(values)


@replaces(statistics.median)
def median(data: Any) -> Any:
    values = sorted(data)
    half = len(values) // 2
    return values[half] if len(values) % 2 else (values[half - 1] + values[half]) / 2


def spread(lost: int, power: float) -> Any:
    """A power of the variance, with some degrees of freedom lost."""

    def function(data: Any) -> Any:
        values = list(data)
        centre = mean(values)
        return math.pow(sum((x - centre) ** 2 for x in values) / (len(values) - lost), power)

    return function


replaces(statistics.variance)(spread(1, 1.0))
replaces(statistics.stdev)(spread(1, 0.5))
replaces(statistics.pvariance)(spread(0, 1.0))
replaces(statistics.pstdev)(spread(0, 0.5))
