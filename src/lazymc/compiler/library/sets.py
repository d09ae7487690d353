"""Sets: dicts whose values are all None.

CPython's order depends on all that has happened to a set, so each keeps enough of that to tell
when it is known. `_order` is one of `ADDED`, `LISTED` and `UNKNOWN`. `_largest` is the greatest
member that it has ever had, if all were small ints, and `_room` is no more than the size of
CPython's table. While that is greater, each int lies in the slot with its own number.
"""

from typing import Any

from lazymc.compiler.library.dicts import Keyed, find, insert, keys_of, new_entries, remove
from lazymc.compiler.library.intrinsics import in_python, require
from lazymc.compiler.library.registry import implements, per_site, replaces
from lazymc.compiler.primitives import in_any_order

# It was built by adding one member at a time; its keys are in CPython's order; or neither.
ADDED, LISTED, UNKNOWN = range(3)
SMALLEST_TABLE = 8
NO_SLOT = 2**62  # the `_largest` of a set that has had other members than small ints


def slot_of(item: Any) -> Any:
    if isinstance(item, (int, float)) and 0 <= item < 2**40 and item % 1 == 0:
        return int(item)
    return NO_SLOT


def as_in_set(members: list[Any]) -> list[Any]:
    """Runs in CPython. Some members, in the order of a set that is made by adding them."""
    return list(set(members))


@per_site
def new_set(cls: type, order: int) -> Any:
    made = new_entries(cls)
    made._order, made._largest, made._room = order, 0, SMALLEST_TABLE
    return made


def derived(members: Any, items: Any) -> Any:
    """A set of the same class as another, which CPython may make by way of a copy of that."""
    made = add_all(new_set(type(members), UNKNOWN), items)
    made._largest = max(made._largest, members._largest)
    return made


def allow_rebuilding(members: Any) -> None:
    """CPython may rebuild a table that has had deletions, at four times the number of members."""
    while members._room > max(4 * len(members), SMALLEST_TABLE):
        members._room >>= 1


@replaces(in_any_order)
def unordered(items: Any) -> Any:
    """The items of an iterable, for a use to which their order makes no difference."""
    return keys_of(items) if isinstance(items, (set, frozenset)) else items


def add_all(members: Any, items: Any) -> Any:
    if isinstance(items, (set, frozenset, dict)):  # for which CPython makes room at once
        members._order = UNKNOWN
    for item in unordered(items):
        if find(members, item) < 0:
            insert(members, item, None)
            members._order = ADDED if members._order == ADDED else UNKNOWN
            members._largest = max(members._largest, slot_of(item))
            allow_rebuilding(members)
            while 3 * members._room < 5 * len(members):
                members._room *= 2
    return members


@replaces(set)
@per_site
def make_set(items: Any = ()) -> Any:
    return add_all(new_set(set, ADDED), items)


@replaces(frozenset)
@per_site
def make_frozenset(items: Any = ()) -> Any:
    return add_all(new_set(frozenset, ADDED), items)


@implements(frozenset)
class FrozenSet(Keyed):
    _order: int
    _largest: int
    _room: int

    def __iter__(self) -> Any:
        """The members in CPython's order. It refuses to go on once their number has changed."""
        members = list(keys_of(self))
        if self._largest < self._room:
            members.sort(key=slot_of)
        elif self._order == ADDED and len(members) > 1:
            members = in_python(None, as_in_set, members)
        else:
            require(self._order == LISTED or len(members) <= 1)
        for member in members:
            yield member
            require(len(self) == len(members))

    def __le__(self, other: Any) -> bool:
        return all(item in other for item in keys_of(self))

    def __lt__(self, other: Any) -> bool:
        return len(self) < len(other) and self <= other

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, (set, frozenset)):
            return NotImplemented
        return len(self) == len(other) and self <= other

    def issubset(self, other: Any) -> bool:
        return self <= set(other)

    def issuperset(self, other: Any) -> bool:
        return all(item in self for item in unordered(other))

    def isdisjoint(self, other: Any) -> bool:
        return not any(item in self for item in unordered(other))

    def copy(self) -> Any:
        return derived(self, self)

    def union(self, *others: Any) -> Any:
        made = derived(self, self)
        for other in others:
            add_all(made, other)
        return made

    def intersection(self, other: Any) -> Any:
        return add_all(new_set(type(self), UNKNOWN), [x for x in unordered(other) if x in self])

    def difference(self, other: Any) -> Any:
        others = set(other)
        return derived(self, [x for x in keys_of(self) if x not in others])

    def symmetric_difference(self, other: Any) -> Any:
        return self.union(other).difference(self.intersection(other))

    def __or__(self, other: Any) -> Any:
        return self.union(other)

    def __and__(self, other: Any) -> Any:
        return self.intersection(other)

    def __sub__(self, other: Any) -> Any:
        return self.difference(other)

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(other)


@implements(set)
class Set(FrozenSet):
    def add(self, item: Any) -> None:
        add_all(self, (item,))

    def update(self, items: Any) -> None:
        add_all(self, items)

    def __ior__(self, items: Any) -> Any:
        return add_all(self, items)

    def __isub__(self, items: Any) -> Any:
        for item in list(unordered(items)):
            self.discard(item)
        allow_rebuilding(self)
        return self

    def __iand__(self, items: Any) -> Any:
        self.__isub__(self.difference(items))
        self._order, self._room = UNKNOWN, SMALLEST_TABLE  # CPython makes a new table
        return self

    def __ixor__(self, items: Any) -> Any:
        common = self.intersection(items)
        return add_all(self, items).__isub__(common)

    def difference_update(self, items: Any) -> None:
        self.__isub__(items)

    def intersection_update(self, items: Any) -> None:
        self.__iand__(items)

    def remove(self, item: Any) -> None:
        remove(self, item)
        self._order = UNKNOWN

    def clear(self) -> None:
        Keyed.clear(self)
        self._order, self._largest, self._room = ADDED, 0, SMALLEST_TABLE

    def discard(self, item: Any) -> None:
        if item in self:
            self.remove(item)
