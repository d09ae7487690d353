"""Dicts.

One that is written out with strings for keys, and never changed, is a struct: each value has a type
of its own. Any other has lists of `_keys` and `_values` in order of insertion and, once it is past
a few entries, a `_table` of their positions with linear probing.
"""

from dataclasses import dataclass
from typing import Any

from lazymc.compiler.hashing import stable_hash
from lazymc.compiler.library.intrinsics import field_names, fixed_range, new, require
from lazymc.compiler.library.registry import implements, per_site, replaces
from lazymc.compiler.primitives import fields_of

FEW = 8
MUTATORS = {"__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem"}
MUTATORS |= {"setdefault", "update"}


def table_of(keys: Any) -> list[int]:
    """The table for some keys. CPython calls this too, for dicts that it hands over."""
    table: list[int] = []
    fill(table, keys)
    return table


def fill(table: list[int], keys: Any) -> None:
    table.clear()
    if len(keys) > FEW:
        size = 64
        while size < 4 * len(keys):
            size *= 2
        for _ in range(size):
            table.append(-1)
        for i in range(len(keys)):
            table[place(table, keys, keys[i])] = i


def place(table: list[int], keys: Any, key: Any) -> int:
    """Where in the table a key is, or would go."""
    mask = len(table) - 1
    slot = stable_hash(key) & mask
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


def find(entries: Any, key: Any) -> int:
    """The position of a key, or -1."""
    require(not isinstance(key, (list, dict, set)))
    keys = entries._keys
    if len(keys) > FEW:
        found: int = entries._table[place(entries._table, keys, key)]
        return found
    for i, other in enumerate(keys):
        if other == key:
            return i
    return -1


def insert(entries: Any, key: Any, value: Any) -> None:
    """Add an entry whose key is new."""
    keys, table = entries._keys, entries._table
    keys.append(key)
    entries._values.append(value)
    if 2 * len(keys) <= len(table):
        table[place(table, keys, key)] = len(keys) - 1
    elif len(keys) > FEW:
        fill(table, keys)


def remove(entries: Any, position: int) -> Any:
    require(position >= 0)
    entries._keys.pop(position)
    fill(entries._table, entries._keys)
    return entries._values.pop(position)


@per_site
def new_entries(cls: type) -> Any:
    made = new(cls)
    made._keys = []
    made._values = []
    made._table = []
    return made


@replaces(dict)
@per_site
def make_dict(entries: Any = (), /, **named: Any) -> Any:
    if len(named) > 0 and isinstance(entries, tuple) and len(entries) == 0:
        return named
    made = new_entries(dict)
    made.update(entries, **named)
    return made


@dataclass(frozen=True)
class Items:
    """What `items()` returns."""

    entries: Any

    def __len__(self) -> int:
        return len(self.entries)

    def __has__(self, i: int) -> bool:
        return i < len(self.entries)

    def __at__(self, i: int) -> Any:
        return self.entries._keys.__at__(i), self.entries._values.__at__(i)

    def __python__(self) -> Any:
        return self.entries.items()


class Mapping:
    """What both kinds of dict share."""

    def __eq__(self: Any, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return len(self) == len(other) and all(
            k in other and other[k] == v for k, v in self.items()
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

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: Any) -> bool:
        return find(self, key) >= 0

    def clear(self) -> None:
        self._keys.clear()
        self._values.clear()
        self._table.clear()


@implements(dict)
class Dict(Mapping, Keyed):
    def __iter__(self) -> Any:
        return self._keys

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
        remove(self, find(self, key))

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def keys(self) -> Any:
        return self._keys

    def values(self) -> Any:
        return self._values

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
        position = find(self, key)
        return default[0] if position < 0 else remove(self, position)

    def popitem(self) -> Any:
        return self._keys[-1], remove(self, len(self) - 1)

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
        return self[key] if key in self else default  # noqa: SIM401

    def keys(self) -> Any:
        return field_names(self)

    def values(self) -> Any:
        return fields_of(self)

    def items(self) -> Any:
        return zip(field_names(self), fields_of(self))
