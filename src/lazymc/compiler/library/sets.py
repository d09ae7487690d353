"""Sets: dicts whose values are all None."""

from typing import Any

from lazymc.compiler.library.dicts import Keyed, find, insert, keys_of, new_entries, remove
from lazymc.compiler.library.intrinsics import in_python
from lazymc.compiler.library.numbers import is_int
from lazymc.compiler.library.registry import implements, per_site, replaces
from lazymc.compiler.primitives import in_any_order


@replaces(in_any_order)
def unordered(items: Any) -> Any:
    """The items of an iterable, for a use to which their order makes no difference."""
    return keys_of(items) if isinstance(items, (set, frozenset)) else items


def add_all(members: Any, items: Any) -> Any:
    for item in unordered(items):
        if find(members, item) < 0:
            insert(members, item, None)
    return members


@replaces(set)
@per_site
def make_set(items: Any = ()) -> Any:
    return add_all(new_entries(set), items)


@replaces(frozenset)
@per_site
def make_frozenset(items: Any = ()) -> Any:
    return add_all(new_entries(frozenset), items)


@implements(frozenset)
class FrozenSet(Keyed):
    def __iter__(self) -> Any:
        """The members in CPython's order, which for small whole numbers is their own."""
        limit = max(8, len(self) * 5 // 3)
        if all(isinstance(x, (int, float)) and is_int(x) and 0 <= x < limit for x in keys_of(self)):
            return sorted(keys_of(self))
        return in_python(None, list, self)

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
        return add_all(new_entries(type(self)), self)

    def union(self, *others: Any) -> Any:
        made = add_all(new_entries(type(self)), self)
        for other in others:
            add_all(made, other)
        return made

    def intersection(self, other: Any) -> Any:
        return add_all(new_entries(type(self)), [x for x in unordered(other) if x in self])

    def difference(self, other: Any) -> Any:
        others = set(other)
        return add_all(new_entries(type(self)), [x for x in keys_of(self) if x not in others])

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
        return self

    def __iand__(self, items: Any) -> Any:
        return self.__isub__(self.difference(items))

    def __ixor__(self, items: Any) -> Any:
        common = self.intersection(items)
        return add_all(self, items).__isub__(common)

    def difference_update(self, items: Any) -> None:
        self.__isub__(items)

    def intersection_update(self, items: Any) -> None:
        self.__iand__(items)

    def remove(self, item: Any) -> None:
        remove(self, item)

    def discard(self, item: Any) -> None:
        if item in self:
            self.remove(item)
