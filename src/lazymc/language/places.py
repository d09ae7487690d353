"""The places in which a model could keep something from one run to the next.

Each kind of place can say what it holds, and can be made to hold that again.
"""

import itertools
import operator
from collections import deque
from types import CellType, FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.reflection import attributes, slots_of
from lazymc.deferred import dataclass
from lazymc.language.reach import CACHE, Reach, Variables, has_attributes, is_member

LARGE = 1000  # items. Larger collections and arrays take too long to look at after every run.


class Place:
    """A list or deque; and the base of the other kinds.

    Of a collection with more than `most` items, only the length is watched.
    """

    is_cache = False

    def __init__(self, name: str, holder: Any, most: int = LARGE) -> None:
        self.name, self.holder, self.most = name, holder, most

    def read(self) -> Any:
        """A shallow copy of all that it holds."""
        return list(self.holder)

    def write(self, held: Any) -> None:
        self.holder.clear()
        self.holder.extend(held)

    def glance(self) -> Any:
        """As much of `read` as is quick to take."""
        return self.read() if len(self.holder) <= self.most else len(self.holder)

    def view(self) -> Any:
        """Something that iterates over what it holds at any time; None if nothing quick does."""
        if len(self.holder) > self.most:
            return None
        return dict.values(self.holder) if isinstance(self.holder, dict) else self.holder

    def changes(self, before: Any) -> list[str]:
        """The names of what has changed since a `glance`."""
        now = self.glance()
        if type(now) is not type(before) or isinstance(now, (int, bytes, set)):
            return [] if now == before else [self.name]
        first, second = (x.values() if isinstance(x, dict) else x for x in (before, now))
        if len(first) == len(second) and all(map(operator.is_, first, second)):
            return []
        return self.differences(before, now)

    def differences(self, before: Any, now: Any) -> list[str]:
        return [self.name]

    def as_it_was(self, before: Any) -> Any:
        """What to `write` to undo the changes since a `glance`. Items are added at the end."""
        if not isinstance(before, int):
            return before
        now = self.read()
        return type(now)(itertools.islice(now.items() if isinstance(now, dict) else now, before))


class Keyed(Place):
    """A dict or a set."""

    def read(self) -> Any:
        return dict(self.holder) if isinstance(self.holder, dict) else set(self.holder)

    def write(self, held: Any) -> None:
        self.holder.clear()
        self.holder.update(held)

    def differences(self, before: Any, now: Any) -> list[str]:
        keys = [key for key in before if isinstance(key, str) and now.get(key) is not before[key]]
        named = [f"{self.name}[{key!r}]" for key in keys[:10]]
        return [self.name] * (len(before) != len(now) or not named) + named


class Array(Place):
    def view(self) -> Any:
        return None

    def read(self) -> Any:
        return self.holder.tobytes()

    glance = read

    def write(self, held: Any) -> None:
        self.holder[...] = np.frombuffer(held, self.holder.dtype).reshape(self.holder.shape)


class Cache(Place):
    """A function under `functools.cache` or `lru_cache`. It can only be emptied."""

    is_cache = True

    def view(self) -> Any:
        return None

    def glance(self) -> Any:
        return self.holder.cache_info().misses

    read = glance

    def write(self, held: Any) -> None:
        if held is None:
            self.holder.cache_clear()

    def as_it_was(self, before: Any) -> Any:
        return None


class Namespace(Place):
    """The attributes of an object, class or function, some globals, or an enclosed variable."""

    def read(self) -> Any:
        holder = self.holder
        if isinstance(holder, Variables):
            return {key: holder.scope[key] for key in holder.names if key in holder.scope}
        if isinstance(holder, type):
            return {key: x for key, x in vars(holder).items() if is_member(key, x)}
        if isinstance(holder, CellType):
            return {} if holder == CellType() else {"cell_contents": holder.cell_contents}
        return attributes(holder)

    def view(self) -> Any:
        holder, kind = self.holder, self.holder.__class__
        plain = hasattr(holder, "__dict__") and not slots_of(kind)
        return vars(holder).values() if plain and not isinstance(holder, Variables) else None

    glance = read

    def write(self, held: Any) -> None:
        holder, now = self.holder, self.read()
        kind = type if isinstance(holder, type) else object  # which passes over a class's guards
        put: Any = kind.__setattr__
        drop: Any = kind.__delattr__
        if isinstance(holder, Variables):
            holder, put, drop = holder.scope, operator.setitem, operator.delitem
        for key in now.keys() - held.keys():
            drop(holder, key)
        for key, value in held.items():
            if now.get(key, now) is not value:
                put(holder, key, value)

    def differences(self, before: Any, now: Any) -> list[str]:
        if isinstance(self.holder, CellType):
            return [self.name]
        stem = self.name if isinstance(self.holder, Variables) else f"{self.name}."
        return [stem + key for key in now if before.get(key, now) is not now[key]]


def place_for(name: str, value: Any, reach: Reach, most: int) -> Place | None:
    """The place that an object is, if the model might change it."""
    kind = type(value)
    if kind is CACHE:
        return Cache(name, value)
    empty = kind in (dict, set, list, deque) and not value  # so it is there to be filled somehow
    if not (reach.writes or empty or hasattr(kind, "__missing__")):
        return None
    if issubclass(kind, (dict, set)):
        return Keyed(name, value, most)
    if issubclass(kind, (list, deque)):
        return Place(name, value, most)
    if kind is np.ndarray:
        usable = value.ndim and value.size <= most and value.dtype.kind in "biuf"
        return Array(name, value) if usable else None
    named = kind in (Variables, CellType, FunctionType) or issubclass(kind, type)
    return Namespace(name, value) if reach.rebinds and (named or has_attributes(kind)) else None


def item_count(value: Any) -> int:
    if type(value) is np.ndarray:
        return value.size
    return len(value) if issubclass(type(value), (dict, set, list, deque)) else 0


@dataclass(frozen=True)
class Change:
    place: Place
    before: Any  # its `glance`
    names: list[str]  # of what has changed in it


class Places:
    """All of a model's places, and what they held when they were last looked at."""

    def __init__(self, reach: Reach, spare: int) -> None:
        """`spare` is the number of items that may be watched in places that are `LARGE`."""
        self.all: dict[Place, Any] = {}
        self.large = False  # whether it has any of those
        for name, value in reach.found:
            size = item_count(value)
            fits = LARGE < size <= spare
            if place := place_for(name, value, reach, 2 * size if fits else LARGE):
                self.all[place] = place.glance()
                spare, self.large = spare - size * fits, self.large or fits
        self.complete = reach.complete
        self.find_views()

    def find_views(self) -> None:
        """Most places are looked at together, in one loop that runs no Python."""
        views = {place: place.view() for place in self.all}
        self.views = [view for view in views.values() if view is not None]
        self.others = [place for place, view in views.items() if view is None]
        self.items = list(itertools.chain.from_iterable(self.views))

    def undo(self, state: list[tuple[Place, Any]]) -> None:
        """Make some places hold given things, and the rest what they held at the last look."""
        given = dict(state)
        for place, glance in self.all.items():
            if place in given:
                place.write(given[place])
            elif not place.is_cache and place.changes(glance):
                place.write(place.as_it_was(glance))

    def changes(self) -> list[Change]:
        """What has changed since the last look."""
        items = list(itertools.chain.from_iterable(self.views))
        same = len(items) == len(self.items) and all(map(operator.is_, items, self.items))
        changes = []
        for place in self.others if same else self.all:
            if names := place.changes(self.all[place]):
                changes.append(Change(place, self.all[place], names))
                self.all[place] = place.glance()
        if not same:
            self.find_views()
        return changes
