"""Dicts.

One that is written out with strings for keys, and never changed, is a struct: each value has a type
of its own. Any other has lists of `_keys` and `_values` in order of insertion and, once it is past
a few entries, a `_table` of their positions with linear probing.

An entry that is deleted from a table stays in the lists, counted in `_gone`, until they are tidied.
That count is None rather than 0, so that a dict which never loses an entry has no code for it.
"""

import operator
from typing import Any

import numpy as np

from lazymc.compiler.hashing import MASK, NUMBER, stable_hash
from lazymc.compiler.library.intrinsics import (
    field_names,
    fixed_range,
    in_python,
    iterable,
    may_be_int,
    new,
    require,
)
from lazymc.compiler.library.iteration import OnePass, matches
from lazymc.compiler.library.registry import class_method, implements, per_site, replaces
from lazymc.compiler.primitives import fields_of, outlined, refill, seldom
from lazymc.deferred import dataclass

FEW = 8
FREE, DELETED = -1, -2  # the slots of a table that hold no position
MUTATORS = {"__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem"}
MUTATORS |= {"setdefault", "update"}


def table_of(keys: Any) -> list[int]:
    """The table for some keys. CPython calls this too, for dicts that it hands over."""
    table: list[int] = []
    fill(table, keys)
    return table


@outlined
def fill(table: list[int], keys: Any) -> None:
    table.clear()
    if len(keys) > FEW:
        size = 64
        while size < 4 * len(keys):
            size *= 2
        refill(table, FREE, size)
        for i in range(len(keys)):
            table[place(table, keys, keys[i])] = i


def fits_an_int(number: Any) -> bool:
    """It compares no float with a large int, which compiled code would leave to CPython."""
    if not may_be_int(number) and isinstance(number, (int, np.integer, np.bool_)):
        return bool(-(2**63) <= number <= MASK)
    return bool(-(2.0**63) <= number < 2.0**63 and float(int(number)) == number)


def first_slot(key: Any) -> int:
    """A hash that agrees with `==`, and takes one product for a whole number."""
    if isinstance(key, NUMBER) and fits_an_int(key):
        return (int(key) * 0x1E3779B97F4A7C15 & MASK) >> 32
    return stable_hash(key)


@outlined
def place(table: list[int], keys: Any, key: Any) -> int:
    """Where in the table a key is, or would go."""
    mask = len(table) - 1
    slot = first_slot(key) & mask
    while table[slot] != FREE and (table[slot] == DELETED or keys[table[slot]] != key):
        slot = (slot + 1) & mask
    return slot


def find(entries: Any, key: Any) -> int:
    """The position of a key, or -1."""
    require(not isinstance(key, (list, dict, set)))
    keys = entries._keys
    if len(keys) > FEW:
        table = entries._table
        found: int = table[first_slot(key) & len(table) - 1]
        if found == DELETED or (found != FREE and keys[found] != key):
            found = table[place(table, keys, key)]
        return found
    for i, other in enumerate(keys):
        if matches(other, key):
            return i
    return -1


@outlined
def insert(entries: Any, key: Any, value: Any) -> None:
    """Add an entry whose key is new."""
    keys, table = entries._keys, entries._table
    keys.append(key)
    entries._values.append(value)
    if 2 * len(keys) <= len(table):
        table[place(table, keys, key)] = len(keys) - 1
    elif entries._gone:
        table[place(table, keys, key)] = len(keys) - 1
        tidy(entries)
    elif len(keys) > FEW:
        fill(table, keys)


def remove(entries: Any, key: Any) -> Any:
    """Delete an entry, and return its value."""
    position, keys, table = find(entries, key), entries._keys, entries._table
    require(position >= 0)
    if len(keys) <= FEW:
        keys.pop(position)
        return entries._values.pop(position)
    slot = place(table, keys, key)
    if position == len(keys) - 1 > FEW:  # the newest entry lies on the way to no other
        table[slot] = FREE
        keys.pop()
        return entries._values.pop()
    table[slot] = DELETED
    entries._gone = (entries._gone or 0) + 1
    return entries._values[position]


@seldom
def tidy(entries: Any) -> None:
    """Drop the deleted entries from the lists."""
    keys, values, count = entries._keys, entries._values, 0
    alive = [False] * len(keys)
    for position in entries._table:
        if position >= 0:
            alive[position] = True
    for position in range(len(keys)):
        if alive[position]:
            keys[count], values[count] = keys[position], values[position]
            count += 1
    keys._size = values._size = count
    entries._gone = None
    fill(entries._table, keys)


def keys_of(entries: Any) -> Any:
    """The list of keys, with none that has been deleted."""
    if entries._gone:
        tidy(entries)
    return entries._keys


@per_site
@outlined
def new_entries(cls: type) -> Any:
    made = new(cls)
    made._keys = []
    made._values = []
    made._table = []
    made._gone = None
    return made


@replaces(dict)
@per_site
def make_dict(entries: Any = (), /, **named: Any) -> Any:
    if len(named) > 0 and isinstance(entries, tuple) and len(entries) == 0:
        return {**named}
    made = new_entries(dict)
    made.update(entries, **named)
    return made


@class_method("fromkeys", dict)
@per_site
def from_keys(cls: type, keys: Any, value: Any = None) -> Any:
    made = new_entries(cls)
    for key in keys:
        made[key] = value
    return made


@dataclass(frozen=True)
class Walk(OnePass):
    """An iterator over a view. CPython refuses to go on once the size of the dict has changed."""

    view: Any
    size: int

    def __has__(self, i: int) -> bool:
        entries = self.view.entries
        require(len(entries._keys) == self.size and not entries._gone)
        return i < self.size

    def __at__(self, i: int) -> Any:
        return self.view.at(i)


@dataclass(frozen=True, eq=False)
class View:
    """What `keys()`, `values()` and `items()` return."""

    entries: Any

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Any:
        return Walk(self, len(keys_of(self.entries)))


class Values(View):
    def at(self, i: int) -> Any:
        return self.entries._values.__at__(i)

    def __python__(self) -> Any:
        return self.entries.values()


class Items(View):
    def at(self, i: int) -> Any:
        return self.entries._keys.__at__(i), self.entries._values.__at__(i)

    def __eq__(self, other: Any) -> Any:
        return in_python(bool, operator.eq, self, other)

    def __python__(self) -> Any:
        return self.entries.items()


class Keys(View):
    def at(self, i: int) -> Any:
        return self.entries._keys.__at__(i)

    def __contains__(self, key: Any) -> bool:
        return key in self.entries

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, (set, frozenset, Keys)) and set(self) == set(iterable(other))

    def __python__(self) -> Any:
        return self.entries.keys()


class Mapping:
    """What both kinds of dict share."""

    def __eq__(self: Any, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return len(self) == len(other) and all(
            k in other and matches(other[k], v) for k, v in self.items()
        )

    def __or__(self: Any, other: Any) -> Any:
        return {**self, **other}

    def copy(self: Any) -> Any:
        return {**self}


class Keyed:
    """What dicts and sets share."""

    _keys: Any
    _values: Any
    _table: list[int]
    _gone: int | None

    def __len__(self) -> int:
        return len(self._keys) - (self._gone or 0)

    def __contains__(self, key: Any) -> bool:
        return find(self, key) >= 0

    def clear(self) -> None:
        self._keys.clear()
        self._values.clear()
        self._table.clear()
        self._gone = None


@implements(dict)
class Dict(Mapping, Keyed):
    def __iter__(self) -> Any:
        return Keys(self).__iter__()

    def __getitem__(self, key: Any) -> Any:
        position = find(self, key)
        require(position >= 0)
        return self._values.__at__(position)

    def __setitem__(self, key: Any, value: Any) -> None:
        position = find(self, key)
        if position < 0:
            insert(self, key, value)
        else:
            self._values[position] = value

    def __delitem__(self, key: Any) -> None:
        remove(self, key)

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def keys(self) -> Keys:
        return Keys(self)

    def values(self) -> Values:
        return Values(self)

    def items(self) -> Items:
        return Items(self)

    def get(self, key: Any, default: Any = None) -> Any:
        position = find(self, key)
        return default if position < 0 else self._values.__at__(position)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            insert(self, key, default)
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        return remove(self, key) if key in self else default[0]

    def popitem(self) -> Any:
        key = keys_of(self)[-1]
        return key, remove(self, key)

    def update(self, entries: Any = (), /, **named: Any) -> None:
        for key, value in entries.items() if isinstance(entries, dict) else entries:
            self[key] = value
        for key, value in named.items():
            self[key] = value


@implements(dict, fixed=True)
class FixedDict(Mapping):
    @per_site
    def __contains__(self, key: Any) -> bool:
        return any(name == key for name in field_names(self))

    @per_site
    def __getitem__(self, key: Any) -> Any:
        for i in fixed_range(len(field_names(self))):
            if field_names(self)[i] == key:
                return fields_of(self)[i]
        raise KeyError

    @per_site
    def get(self: Any, key: Any, default: Any = None) -> Any:
        if key not in self:
            return default
        return self[key]

    def keys(self) -> Any:
        return field_names(self)

    def values(self) -> Any:
        return fields_of(self)

    def items(self) -> Any:
        return zip(field_names(self), fields_of(self))
