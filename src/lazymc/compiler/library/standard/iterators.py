"""`itertools`."""

import itertools
from collections.abc import Iterator
from typing import Any

from lazymc.compiler.library.intrinsics import fixed_range, index, is_fixed, is_known, require
from lazymc.compiler.library.registry import class_method, per_site, replaces

Items = Iterator[Any]


@replaces(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Items:
    while True:
        yield start
        start = start + step


@replaces(itertools.repeat)
def repeat(item: Any, times: Any = None) -> Items:
    for _ in itertools.count() if times is None else range(times):
        yield item


@replaces(itertools.cycle)
def cycle(items: Any) -> Items:
    saved = []
    for item in items:
        saved.append(item)
        yield item
    while saved:
        yield from saved


@replaces(itertools.islice)
def islice(items: Any, *bounds: Any) -> Items:
    part = slice(*bounds)
    wanted = 0 if part.start is None else index(part.start)
    step = 1 if part.step is None else index(part.step)
    stop = 2**62 if part.stop is None else index(part.stop)
    require(wanted >= 0 and stop >= 0 and step > 0)
    last = max(wanted, stop) - 1  # CPython reads up to here, and no further
    if last >= 0:
        for i, item in enumerate(items):
            if i == wanted and i < stop:
                wanted += step
                yield item
            if i == last:
                return


@replaces(itertools.takewhile)
def takewhile(keep: Any, items: Any) -> Items:
    for item in items:
        if not keep(item):
            return
        yield item


@replaces(itertools.dropwhile)
def dropwhile(drop: Any, items: Any) -> Items:
    started = False
    for item in items:
        started = started or not drop(item)
        if started:
            yield item


@replaces(itertools.compress)
def compress(data: Any, selectors: Any) -> Items:
    return (item for item, keep in zip(data, selectors) if keep)


@replaces(itertools.starmap)
def starmap(function: Any, rows: Any) -> Items:
    return (function(*row) for row in rows)


@class_method("from_iterable", itertools.chain)
def chain_from(cls: type, sources: Any) -> Items:
    for source in sources:
        yield from source


@replaces(itertools.chain)
def chain(*sources: Any) -> Items:
    return chain_from(itertools.chain, sources)


@replaces(itertools.accumulate)
def accumulate(items: Any, func: Any = None, *, initial: Any = None) -> Items:
    remaining = iter(items)
    for total in remaining if initial is None else (initial,):
        yield total
        for item in remaining:
            total = total + item if func is None else func(total, item)
            yield total


@replaces(itertools.pairwise)
def pairwise(items: Any) -> Items:
    remaining = iter(items)
    for before in remaining:
        for item in remaining:
            yield before, item
            before = item


@replaces(itertools.product)
@per_site
def product(*sources: Any, repeat: Any = 1) -> Items:
    if is_fixed(sources) and is_known(repeat) and len(sources) * repeat <= 8:
        return rows_of(tuple(list(source) for source in sources) * repeat)
    return rows_of([list(source) for source in sources] * repeat)


def rows_of(pools: Any) -> Items:
    places = [0] * len(pools)
    going = all(len(pool) > 0 for pool in pools)
    while going:
        if is_fixed(pools):
            yield tuple(pools[i][places[i]] for i in fixed_range(len(pools)))
        else:
            yield tuple(pool[place] for pool, place in zip(pools, places))
        going = advance(places, [len(pool) for pool in pools])


def advance(places: list[int], limits: list[int]) -> bool:
    """Count up by one, with a limit for each digit. Says whether that was possible."""
    for i in reversed(range(len(places))):
        places[i] += 1
        if places[i] < limits[i]:
            return True
        places[i] = 0
    return False


def rising(items: Any, size: int, gap: int) -> Items:
    """The selections in which each place is at least `gap` beyond the one before."""
    pool, places = list(items), [gap * i for i in range(size)]
    require(size >= 0)
    while size == 0 or places[-1] < len(pool):
        yield tuple(pool[place] for place in places)
        first = size - 1
        while first >= 0 and places[first] == len(pool) - 1 - gap * (size - 1 - first):
            first -= 1
        if first < 0:
            return
        places[first] += 1
        for i in range(first + 1, size):
            places[i] = places[i - 1] + gap


@replaces(itertools.combinations)
def combinations(items: Any, r: Any) -> Items:
    return rising(items, index(r), 1)


@replaces(itertools.combinations_with_replacement)
def combinations_with_replacement(items: Any, r: Any) -> Items:
    return rising(items, index(r), 0)


@replaces(itertools.permutations)
def permutations(items: Any, r: Any = None) -> Items:
    pool = list(items)
    size = len(pool) if r is None else index(r)
    require(size >= 0)
    ranks, limits = [0] * size, [len(pool) - i for i in range(size)]
    going = size <= len(pool)
    while going:
        left = pool.copy()
        yield tuple(left.pop(rank) for rank in ranks)
        going = advance(ranks, limits)
