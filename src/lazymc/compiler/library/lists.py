"""Lists, and the tuples whose length is not known while compiling.

Both have `_size` items at the start of `_items`, which has room for `_capacity`.
"""

from typing import Any

import numpy as np

from lazymc.compiler import primitives
from lazymc.compiler.library.intrinsics import (
    grown_buffer,
    index,
    is_fixed,
    machine,
    new,
    new_buffer,
    require,
)
from lazymc.compiler.library.iteration import bounds, matches, position
from lazymc.compiler.library.registry import implements, per_site, replaces
from lazymc.compiler.primitives import compiled, outlined, seldom

SHORT = 12  # runs this short are sorted by insertion


@per_site
def new_list(cls: type, size: int) -> Any:
    """A list or tuple whose items are still to be set."""
    made = new(cls)
    made._size = size
    made._capacity = size if size > 0 else 8
    made._items = new_buffer(made._capacity)
    return made


@per_site
def roomy_list() -> Any:
    """An empty list that will get some dozens of items, for code that runs at both speeds."""
    if not compiled():
        return []
    made = new_list(list, 64)
    made.clear()
    return made


@seldom
def grow(items: Any, capacity: int) -> None:
    """Move the items to a buffer with room for at least so many."""
    capacity = machine("llvm.smax.i64", int, capacity, 2 * items._capacity)
    items._items = grown_buffer(items._items, items._size, capacity, items)
    items._capacity = capacity


def reserve(items: Any, capacity: int) -> None:
    """Make room for at least so many items."""
    if capacity > items._capacity:
        grow(items, capacity)


def append(items: Any, item: Any) -> None:
    size = items._size
    after = machine("add nsw", int, size, 1)
    if size == items._capacity:
        grow(items, after)
    items._items[size] = item
    items._size = after


def is_buffered(items: Any) -> bool:
    return isinstance(items, (list, tuple)) and hasattr(items, "_items")


@outlined
def copy_items(target: Any, start: int, source: Any, count: int) -> None:
    for i in range(count):
        target[machine("add nsw", int, start, i)] = source[i]


def extend(items: Any, more: Any) -> None:
    if is_buffered(more):
        size, count = items._size, len(more)
        reserve(items, size + count)
        copy_items(items._items, size, more._items, count)
        items._size = size + count
    else:
        for item in more:
            append(items, item)


@replaces(primitives.refill)
@outlined
def refill(items: Any, item: Any, count: int) -> None:
    reserve(items, count)
    items._size = max(count, 0)
    for i in range(count):
        items._items[i] = item


@outlined
def repeat(made: Any, items: Any, times: int) -> None:
    """Fill an empty list with the items of another, so many times over."""
    size, count = len(items), max(len(items) * times, 0)
    reserve(made, count)
    made._size, source = count, 0
    if size == 1:  # a loop that vectorises
        item = items._items[0]
        for i in range(count):
            made._items[i] = item
        return
    for i in range(count):
        made._items[i] = items._items[source]
        source = source + 1 if source + 1 < size else 0


@replaces(list)
@per_site
def make_list(items: Any = ()) -> Any:
    made = new_list(list, 0)
    extend(made, items)
    return made


@per_site
def joined(first: Any, second: Any) -> Any:
    made = list(first)
    extend(made, second)
    return made


class Ordered:
    """What lists and tuples of either kind share."""

    def __eq__(self: Any, other: Any) -> Any:
        if not is_like(self, other):
            return NotImplemented
        return len(self) == len(other) and all(matches(x, y) for x, y in zip(self, other))

    def __lt__(self: Any, other: Any) -> Any:
        if not is_like(self, other):
            return NotImplemented
        for x, y in zip(self, other):
            if not matches(x, y):
                return x < y
        return len(self) < len(other)

    def __le__(self: Any, other: Any) -> Any:
        return (self == other or self < other) if is_like(self, other) else NotImplemented

    def __add__(self: Any, other: Any) -> Any:
        if not is_like(self, other):
            return NotImplemented
        made = new_list(class_of(self), 0)
        extend(made, self)
        extend(made, other)
        return made

    def __mul__(self: Any, times: Any) -> Any:
        if not isinstance(times, (int, float)):
            return NotImplemented
        made = new_list(class_of(self), 0)
        repeat(made, self if is_buffered(self) else list(self), index(times))
        return made

    __rmul__ = __mul__

    def count(self: Any, wanted: Any) -> int:
        return sum(1 for item in self if matches(item, wanted))

    def index(self: Any, wanted: Any, start: int = 0) -> Any:
        require(start >= 0)
        for i, item in enumerate(self):
            if i >= start and matches(item, wanted):
                return i
        raise ValueError


def class_of(items: Any) -> type:
    return list if isinstance(items, list) else tuple


def is_like(items: Any, other: Any) -> bool:
    return isinstance(other, class_of(items))


def sliced(items: Any, part: slice) -> Any:
    start, size, step = bounds(part, len(items))
    made = new_list(class_of(items), size)
    for i in range(size):
        made._items[i] = items.__at__(start + i * step)
    return made


@implements(tuple)
class Sequence(Ordered):
    _size: int
    _items: Any

    def __len__(self) -> int:
        return self._size

    def __has__(self, i: int) -> bool:
        return i < self._size

    def __at__(self, i: int) -> Any:
        return self._items[i]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return sliced(self, key)
        return self._items[position(key, self._size)]


@implements(list)
class List(Sequence):
    append = append
    extend = extend

    def __setitem__(self: Any, key: Any, item: Any) -> None:
        if not isinstance(key, slice):
            self._items[position(key, self._size)] = item
        elif key.start is None and key.stop is None and key.step is None and isinstance(item, list):
            if item is not self:
                self._size = 0
                extend(self, item)
        else:
            replace(self, key, list(item))

    def __delitem__(self: Any, key: Any) -> None:
        if isinstance(key, slice):
            require(key.step is None)
            replace(self, key, self[:0])
        else:
            self.pop(key)

    def __iadd__(self, more: Any) -> Any:
        if isinstance(more, np.ndarray):  # whose `__radd__` comes first
            return NotImplemented
        extend(self, more)
        return self

    def clear(self) -> None:
        self._size = 0

    def __imul__(self: Any, times: Any) -> Any:
        self[:] = self * times
        return self

    def copy(self: Any) -> Any:
        return list(self)

    def pop(self, key: Any = -1) -> Any:
        first = position(key, self._size)
        item = self._items[first]
        self._size -= 1
        for i in range(first, self._size):
            self._items[i] = self._items[i + 1]
        return item

    def remove(self, item: Any) -> None:
        self.pop(self.index(item))

    def insert(self, key: Any, item: Any) -> None:
        first = bounds(slice(key, None), self._size)[0]
        append(self, item)
        for i in range(self._size - 1, first, -1):
            self._items[i] = self._items[i - 1]
        self._items[first] = item

    def reverse(self) -> None:
        items, last = self._items, self._size - 1
        for i in range(self._size // 2):
            items[i], items[last - i] = items[last - i], items[i]

    def sort(self: Any, *, key: Any = None, reverse: bool = False) -> None:
        if reverse:  # before and after, so that equal items keep their order
            self.reverse()
        if key is None:
            require(all(is_ordered(item) for item in self))
            merge_sort(self._items, self._size, itself)
        else:
            pairs: Any = [(key(item), item) for item in self]
            require(all(is_ordered(pair[0]) for pair in pairs))
            merge_sort(pairs._items, len(pairs), first_of)
            for i in range(len(pairs)):
                self[i] = pairs[i][1]
        if reverse:
            self.reverse()


def replace(items: Any, part: slice, others: Any) -> None:
    start, size, step = bounds(part, len(items))
    if step != 1:
        require(size == len(others))
        for i in range(size):
            items[start + i * step] = others[i]
        return
    tail = items[start + size :]
    items._size = start
    extend(items, others)
    extend(items, tail)


def is_ordered(item: Any) -> bool:
    """Whether an item is free of what has no total order: how that sorts depends on the method."""
    if is_fixed(item):
        return all(is_ordered(part) for part in item)
    if isinstance(item, (int, float)):
        return bool(item == item)
    return not isinstance(item, (set, frozenset))


def itself(item: Any) -> Any:
    return item


def first_of(pair: Any) -> Any:
    return pair[0]


@outlined
def merge_sort(items: Any, size: int, key: Any) -> None:
    """Sort a buffer, or the elements of an array, keeping the order of equal items."""
    for i in range(1, size):
        item, j = items[i], i
        while j % SHORT and key(item) < key(items[j - 1]):
            items[j] = items[j - 1]
            j -= 1
        items[j] = item
    width = SHORT
    spare = new_buffer(size if size > SHORT else 0)
    while width < size:
        for low in range(0, size - width, 2 * width):
            right, high = low + width, min(low + 2 * width, size)
            for i in range(width):
                spare[i] = items[low + i]
            left, out = 0, low
            while left < width:
                if right < high and key(items[right]) < key(spare[left]):
                    items[out] = items[right]
                    right += 1
                else:
                    items[out] = spare[left]
                    left += 1
                out += 1
        width *= 2
