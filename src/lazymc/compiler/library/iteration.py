"""Iteration.

A loop asks its iterable `__has__(i)` once for each `i` in turn, and then `__at__(i)`. So a loop
over a list, a range or a `zip` of those has a counter for its only state.
"""

import itertools
from collections import deque
from collections.abc import Iterator
from types import GeneratorType
from typing import Any, ClassVar

from lazymc.compiler.library.intrinsics import (
    borrowed,
    dtype_of,
    fixed_range,
    in_python,
    index,
    is_fixed,
    iterable,
    machine,
    ndim_of,
    require,
    resume,
    yielded,
)
from lazymc.compiler.library.registry import implements, per_site, replaces
from lazymc.compiler.primitives import is_opaque
from lazymc.deferred import dataclass


def apply(function: Any, args: Any) -> None:
    function(*args)


def matches(item: Any, wanted: Any) -> bool:
    """`==`, as containers apply it. They take a NaN to equal itself, if it is the same object."""
    if item == wanted:
        return True
    if dtype_of(item) is float and dtype_of(wanted) is float and ndim_of((item, wanted)) == 1:
        require(wanted == wanted or item == item)
    return False


def contains(items: Any, wanted: Any) -> bool:
    return any(matches(item, wanted) for item in items)


def unpacked(items: Any, count: int, exactly: bool) -> Any:
    """Items that can be indexed, of which there are `count` or, unless `exactly`, more."""
    whole = items if exactly and isinstance(items, list) else list(items)
    require(len(whole) == count if exactly else len(whole) >= count)
    return whole


def from_python(items: Any) -> Iterator[Any]:
    """The items of an iterable that stays in CPython."""
    source = borrowed(None, contents, items)
    if is_opaque(source):
        while batch := in_python(None, next, source):
            yield from batch
    else:
        yield from source


def contents(items: Any) -> Any:
    """Runs in CPython. A collection comes at once; an iterator, which may never end, singly."""
    if hasattr(items, "__len__"):
        return list(items)
    return itertools.chain(([item] for item in items), [[]])


def position(key: Any, size: int) -> Any:
    """An index from the start, for one that may count from the end."""
    i = index(key)
    i = machine("select", int, i < 0, machine("add", int, i, size), i)  # so that it is one block
    require(machine("icmp ult", bool, i, size))
    return i


def bounds(part: slice, size: int) -> tuple[int, int, int]:
    """The first index, the number of items and the step of a slice."""
    step = 1 if part.step is None else index(part.step)
    require(step != 0)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clipped(end: Any, default: int) -> int:
        if end is None:
            return default
        return max(end + size, low) if index(end) < 0 else min(end, high)

    start = index(clipped(part.start, low if step > 0 else high))
    stop = index(clipped(part.stop, high if step > 0 else low))
    return start, length(start, stop, step), step


def length(start: int, stop: int, step: int) -> int:
    if step == 1:
        return max(stop - start, 0)
    return max((stop - start + step - (1 if step > 0 else -1)) // step, 0)


@dataclass(frozen=True)
class Range:
    stands_for: ClassVar[type] = range
    start: int
    size: int
    step: int

    def __has__(self, i: int) -> bool:
        return i < self.size

    def __at__(self, i: int) -> Any:
        return machine("add nsw", int, self.start, machine("mul nsw", int, i, self.step))

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            first, size, step = bounds(key, self.size)
            return Range(self.__at__(first), size, self.step * step)
        return self.__at__(position(key, self.size))

    def __eq__(self, other: Any) -> Any:
        return list(iterable(self)) == list(other) if isinstance(other, range) else NotImplemented

    def __python__(self) -> range:
        return range(self.start, self.start + self.size * self.step, self.step)


@replaces(range)
def make_range(start: Any, stop: Any = None, step: Any = None) -> Range:
    if stop is None:
        return Range(0, max(index(start), 0), 1)
    if step is None:
        return Range(index(start), max(index(stop) - index(start), 0), 1)
    require(step != 0)
    return Range(index(start), length(index(start), index(stop), index(step)), index(step))


class OnePass:
    """An iterator that has no place of its own. One that a user keeps is put in a `Cursor`."""

    one_pass: ClassVar[bool] = True


@dataclass(frozen=True)
class Enumerate(OnePass):
    items: Any
    start: int

    def __has__(self, i: int) -> Any:
        return self.items.__has__(i)

    def __at__(self, i: int) -> Any:
        return machine("add", int, self.start, i), self.items.__at__(i)


@replaces(enumerate)
def make_enumerate(items: Any, start: Any = 0) -> Any:
    items = iterable(items)
    if is_fixed(items):
        return tuple((start + i, items[i]) for i in fixed_range(len(items)))
    return Enumerate(items, index(start))


@dataclass(frozen=True)
class Zip(OnePass):
    sources: tuple[Any, ...]

    def __has__(self, i: int) -> bool:
        return all(source.__has__(i) for source in self.sources)

    def __at__(self, i: int) -> Any:
        return tuple(source.__at__(i) for source in self.sources)


@dataclass(frozen=True)
class StrictZip(Zip):
    def __has__(self, i: int) -> bool:
        having = sum(source.__has__(i) for source in self.sources)
        require(having == 0 or having == len(self.sources))
        return bool(having > 0)


class Prompt:
    """An iterator whose item is taken at once, since the rest of a `zip` may move it on."""

    def __init__(self, items: Any) -> None:
        self.items = items

    def __has__(self, i: int) -> bool:
        if not self.items.__has__(i):
            return False
        self.item = self.items.__at__(i)
        return True

    def __at__(self, i: int) -> Any:
        return self.item


@replaces(zip)
def make_zip(*sources: Any, strict: bool = False) -> Any:
    if not is_fixed(sources):
        return transposed(sources, strict)
    if len(sources) == 0:
        return ()
    sources = tuple(iterable(source) for source in sources)
    if all(is_fixed(source) and len(source) == len(sources[0]) for source in sources):
        return tuple(tuple(source[i] for source in sources) for i in fixed_range(len(sources[0])))
    firsts = tuple(Prompt(x) if isinstance(x, ITERATORS) else x for x in sources[:-1])
    return StrictZip((*firsts, sources[-1])) if strict else Zip((*firsts, sources[-1]))


def transposed(rows: Any, strict: bool) -> Any:
    """`zip(*rows)`. Where the rows are fixed tuples, each column keeps a type of its own."""
    require(len(rows) > 0)
    if is_fixed(rows[0]):
        width = len(rows[0])
        require(all(len(row) == width for row in rows))
        return tuple(column(rows, i) for i in fixed_range(width))
    require(not isinstance(rows[0], ITERATORS))
    lists = [list(row) for row in rows]
    width = min(len(row) for row in lists)
    require(not strict or all(len(row) == width for row in lists))
    return Cursor([column(lists, i) for i in range(width)])


@per_site
def column(rows: Any, i: int) -> Any:
    return tuple(row[i] for row in rows)


@dataclass(frozen=True)
class Map(OnePass):
    function: Any
    rows: Any

    def __has__(self, i: int) -> Any:
        return self.rows.__has__(i)

    def __at__(self, i: int) -> Any:
        return self.function(*self.rows.__at__(i))


@replaces(map)
def make_map(function: Any, *sources: Any) -> Map:
    return Map(function, zip(*sources))


@dataclass(frozen=True)
class Reversed(OnePass):
    items: Any
    size: int

    def __has__(self, i: int) -> bool:
        return i < self.size

    def __at__(self, i: int) -> Any:
        return self.items[self.size - 1 - i]


@replaces(reversed)
def make_reversed(items: Any) -> Any:
    if is_fixed(items):
        return items[::-1]
    if is_opaque(items):
        return NotImplemented
    if hasattr(items, "__reversed__") and not isinstance(items, (list, dict, deque)):
        return items.__reversed__()
    indexed = hasattr(items, "__getitem__") and not isinstance(items, dict)
    return Reversed(items if indexed else list(items), len(items))


@replaces(filter)
def make_filter(keep: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if item if keep is None else keep(item):
            yield item


@implements(GeneratorType, fixed=True)
class Generator:
    def __has__(self, i: int) -> Any:
        return resume(self)

    def __at__(self, i: int) -> Any:
        return yielded(self)


@dataclass
class Cursor:
    """An iterator that remembers how far it has got."""

    items: Any
    taken: int = 0

    def __has__(self, i: int) -> bool:
        if not self.items.__has__(self.taken):
            return False
        self.taken += 1
        return True

    def __at__(self, i: int) -> Any:
        return self.items.__at__(self.taken - 1)


ITERATORS = (GeneratorType, Cursor, OnePass)


@replaces(iter)
@per_site
def make_iterator(items: Any) -> Any:
    if is_opaque(items):
        return NotImplemented
    return items if isinstance(items, (GeneratorType, Cursor)) else Cursor(iterable(items))


@replaces(next)
def take_next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, ITERATORS):
        items = iterable(iterator)
        return items.__at__(0) if items.__has__(0) else default[0]
    return NotImplemented
