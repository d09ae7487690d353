"""`collections`. A deque has its items in `_list`, from the position `_first` on."""

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

from lazymc.compiler.library.dicts import Dict, find, insert, keys_of, new_entries, remove
from lazymc.compiler.library.intrinsics import in_python, index, new, require
from lazymc.compiler.library.iteration import position
from lazymc.compiler.library.registry import implements, per_site, replaces


class Special:
    """What the subclasses of dict share: a copy has the same class, and `==` may be their own."""

    def copy(self: Any) -> Any:
        cls: Any = type(self)
        made: Any = cls(self.default_factory) if cls is defaultdict else cls()
        Dict.update(made, self)
        return made

    def __or__(self, other: Any) -> Any:
        return in_python(None, operator.or_, self, other)

    def __eq__(self, other: Any) -> Any:
        return in_python(bool, operator.eq, self, other)


@replaces(defaultdict)
@per_site
def make_defaultdict(factory: Any = None, entries: Any = (), /) -> Any:
    made = new_entries(defaultdict)
    made.default_factory = factory
    made.update(entries)
    return made


@implements(defaultdict)
class DefaultDict(Special, Dict):
    default_factory: Any

    def __getitem__(self, key: Any) -> Any:
        found = find(self, key)
        if found >= 0:
            return self._values.__at__(found)
        self[key] = value = self.default_factory()
        return value


@replaces(OrderedDict)
@per_site
def make_ordered_dict(entries: Any = (), /, **named: Any) -> Any:
    made = new_entries(OrderedDict)
    made.update(entries, **named)
    return made


@implements(OrderedDict)
class Ordered(Special, Dict):
    def move_to_end(self, key: Any) -> None:
        insert(self, key, remove(self, key))

    def popitem(self, last: bool = True) -> Any:
        key = keys_of(self)[-1 if last else 0]
        return key, remove(self, key)


@replaces(Counter)
@per_site
def make_counter(items: Any = (), /, **named: Any) -> Any:
    made = new_entries(Counter)
    tally(made, items, 1)
    tally(made, named, 1)
    return made


def tally(counts: Any, items: Any, sign: int) -> None:
    if isinstance(items, dict):
        for key, count in items.items():
            counts[key] += sign * count
    else:
        for key in items:
            counts[key] += sign


@implements(Counter)
class Counts(Special, Dict):
    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)

    def __delitem__(self, key: Any) -> None:
        self.pop(key, 0)

    def __ior__(self, other: Any) -> Any:
        return in_python(None, operator.ior, self, other)

    def update(self, entries: Any = (), /, **named: Any) -> None:
        tally(self, entries, 1)
        tally(self, named, 1)

    def subtract(self, entries: Any) -> None:
        tally(self, entries, -1)

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: Any = None) -> Any:
        ranked = sorted(self.items(), key=operator.itemgetter(1), reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def elements(self) -> Any:
        return (key for key, count in self.items() for _ in range(count))


@replaces(deque)
@per_site
def make_deque(iterable: Any = (), maxlen: Any = None) -> Any:
    require(maxlen is None or maxlen >= 0)
    made = new(deque)
    made._list, made._first, made._changes, made.maxlen = [], 0, 0, maxlen
    made.extend(iterable)
    return made


@implements(deque)
class Deque:
    _list: list[Any]
    _first: int
    _changes: int
    maxlen: int | None

    def __len__(self) -> int:
        return len(self._list) - self._first

    def __iter__(self) -> Any:
        changes = self._changes
        for i in range(len(self)):
            yield self[i]
            require(self._changes == changes)

    def __getitem__(self, key: Any) -> Any:
        return self._list[self._first + position(key, len(self))]

    def __setitem__(self, key: Any, item: Any) -> None:
        self._list[self._first + position(key, len(self))] = item

    def __eq__(self, other: Any) -> Any:
        return list(self) == list(other) if isinstance(other, deque) else NotImplemented

    def append(self, item: Any) -> None:
        self._list.append(item)
        self._changes += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self.popleft()

    def appendleft(self, item: Any) -> None:
        if self._first == 0:
            self._first = len(self) + 1
            self._list[:0] = [item] * self._first
        self._first -= 1
        self._list[self._first] = item
        self._changes += 1
        if self.maxlen is not None and len(self) > self.maxlen:
            self.pop()

    def pop(self) -> Any:
        require(len(self) > 0)
        self._changes += 1
        return self._list.pop()

    def popleft(self) -> Any:
        item = self[0]
        self._first += 1
        self._changes += 1
        return item

    def extend(self, items: Any) -> None:
        for item in list(items):
            self.append(item)

    def rotate(self, n: Any = 1) -> None:
        for _ in range(index(n) % max(len(self), 1)):
            self.appendleft(self.pop())

    def clear(self) -> None:
        self._first = len(self._list)
        self._changes += 1

    def copy(self) -> Any:
        return deque(self, self.maxlen)
