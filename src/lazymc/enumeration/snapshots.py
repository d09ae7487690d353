"""Tells, in CPython, whether a query has been asked before.

Its key covers its arguments, what its function has captured, and the globals that it can reach. To
go through those at every call would take longer than most queries do. So each is gone through once,
and a snapshot then shows, by a few comparisons in C, whether anything in it has changed.
"""

import enum
import functools
from array import array
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from operator import itemgetter
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lazymc.compiler.reflection import ANNOTATORS, attributes, is_transparent, slots_of
from lazymc.compiler.source import is_installed, is_library
from lazymc.compiler.tables import is_table
from lazymc.compiler.tallies import tallies_of
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.values import ATOMS
from lazymc.errors import is_ours

LARGE = 1_000  # a global with more items is taken for data, which a model may not change


class Keys:
    """Makes keys that are equal for values which a query cannot tell apart."""

    def __init__(self) -> None:
        self.snapshots: dict[Hashable, Snapshot] = {}
        self.short: dict[Hashable, object] = {}  # a stand-in for each long key

    def of(self, value: Any) -> Hashable:
        kind = type(value)
        if kind in ATOMS or isinstance(value, np.number):
            return value  # type: ignore[no-any-return]
        if kind is tuple:
            return value if ATOMS.issuperset(map(type, value)) else tuple(map(self.of, value))
        if kind is FunctionType and value.__closure__ and is_users(value):
            code = value.__code__  # a closure may be new at every call, but its code is not
            held = [*map(content_of, cells_of(value)), *defaults_of(value), *vars(value).values()]
            parts = map(self.of_part, held)
            return (self.of_whole((code, id(value.__globals__)), Scope(value)), *parts)
        if kind is MethodType:
            return MethodType, self.of(value.__func__), self.of(value.__self__)
        return self.of_whole(id(value), value)

    def of_part(self, value: Any) -> Hashable:
        return value if type(value) in ATOMS else self.of_whole(id(value), value)

    def of_whole(self, identity: Hashable, value: Any) -> Hashable:
        snapshot = self.snapshots.get(identity)
        if snapshot is None or not snapshot.holds():
            snapshot = self.snapshots[identity] = Snapshot(value)
            snapshot.key = self.short.setdefault(tuple(snapshot.tokens), snapshot)
        return snapshot.key


class Scope:
    """The code of a function with its globals, but without what it has captured."""

    def __init__(self, function: FunctionType) -> None:
        self.code, self.globals = function.__code__, function.__globals__


class Snapshot:
    """All that a value holds or a function can reach, as it was at one time."""

    def __init__(self, root: Any, as_global: bool = False) -> None:
        self.key: Hashable = None
        self.tokens: list[Any] = []  # they spell out the contents
        self.watched: list[Any] = []  # the collections and cells that may change
        self.copies: list[Any] = []
        self.glances: list[tuple[Callable[[], Any], Any]] = []  # for the rest, with their results
        self.spaces: dict[int, tuple[Any, dict[str, Any]]] = {}  # with the variables that are read
        self.parts = [
            (root, as_global)
        ]  # each with whether it is global; all are kept for their `id`
        seen: dict[int, int] = {}
        for part, is_global in self.parts:
            if type(part) in ATOMS:
                self.tokens.append(part)
            elif id(part) in seen:
                self.tokens.append((Snapshot, seen[id(part)]))
            else:
                seen[id(part)] = len(seen)
                self.visit(part, is_global)
                self.tokens.append((type(part), len(self.parts)))
        for space, known in self.spaces.values():
            if known:
                self.glance(functools.partial(itemgetter(*known), space))

    def holds(self) -> bool:
        """Whether all is as it was."""
        try:
            for glance, found in self.glances:
                if glance() != found:
                    return False
            return self.watched == self.copies
        except Exception:  # such as from the comparison of two arrays
            return False

    def add(self, values: Any, is_global: bool) -> None:
        if ATOMS.issuperset(map(type, values)):
            self.tokens.append(tuple(values))
        else:
            self.parts += ((value, is_global) for value in values)

    def watch(self, holder: Any, copy: Any) -> None:
        self.watched.append(holder)
        self.copies.append(copy)

    def glance(self, look: Callable[[], Any]) -> Any:
        self.glances.append((look, found := look()))
        return found

    def visit(self, value: Any, is_global: bool) -> None:
        """Add the tokens of a value, and its parts to those that are waiting."""
        if isinstance(value, (list, tuple, set, frozenset, dict, deque)):
            if is_global and len(value) > LARGE:
                self.tokens.append(id(value))
                return
            self.add([*value, *value.values()] if isinstance(value, dict) else value, is_global)
            if not isinstance(value, (tuple, frozenset)):
                self.watch(value, value.copy())
        elif isinstance(value, np.ndarray) and not (is_global and value.size > LARGE):
            self.tokens += [value.shape, value.dtype, self.glance(value.tobytes)]
            self.add(value.ravel().tolist() if value.dtype == object else (), is_global)
        elif isinstance(value, (array, bytearray)):
            self.tokens.append(self.glance(functools.partial(bytes, value)))
        elif isinstance(value, Scope):
            self.visit_scope(value)
        elif isinstance(value, FunctionType) and is_users(value):
            self.visit_scope(Scope(value))
            for cell in (cells := cells_of(value)):
                self.watch(cell, CellType(content_of(cell)))
            self.add([*map(content_of, cells), *defaults_of(value), vars(value)], is_global)
        elif isinstance(value, MethodType):
            self.add([value.__func__, value.__self__], is_global)
        elif isinstance(value, functools.partial):
            self.add([value.func, value.args, value.keywords], is_global)
        elif isinstance(value, (staticmethod, classmethod)) or is_cache(value):
            self.add([value.__wrapped__], is_global)
        elif isinstance(value, property):
            self.add([value.fget], is_global)
        else:
            self.visit_object(value, is_global)

    def visit_scope(self, scope: Scope) -> None:
        names = [name for name in names_in(scope.code) if name not in tallies_of(scope.code)]
        found = (scope.globals.get(name) for name in names)
        self.tokens.append(scope.code)
        for space in (scope.globals, *(vars(x) for x in found if is_users_module(x))):
            self.read(space, [name for name in names if name in space])

    def read(self, space: Any, names: list[str]) -> None:
        """Add some variables of a module or a class."""
        _, known = self.spaces.setdefault(id(space), (space, {}))
        known.update({name: space[name] for name in names})
        self.add([space[name] for name in names], True)

    def visit_object(self, value: Any, is_global: bool) -> None:
        kind: Any = type(value)
        if isinstance(value, type) and is_users_class(value):
            space = vars(value)
            names = [name for name, x in space.items() if name[:2] != "__" or callable(x)]
            self.read(space, [name for name in names if name not in ANNOTATORS])
            self.add(value.__bases__, True)
        elif is_table(value):
            if not is_global and hasattr(value, "equals"):
                copy = value.clone() if hasattr(value, "clone") else value.copy()
                self.glance(functools.partial(value.equals, copy))
                self.tokens.append(object())  # so that a table which has changed is a new one
        elif not isinstance(value, (type, ModuleType, FunctionType, enum.Enum, Enumerated)):
            plain = is_transparent(kind) or kind is SimpleNamespace
            if plain or (not is_global and hasattr(value, "__dict__")):
                if slots_of(kind):
                    self.add([self.glance(functools.partial(attributes, value))], is_global)
                else:
                    self.add([getattr(value, "__dict__", None)], is_global)
                self.add([kind], True)
                if kind.__eq__ is not object.__eq__:
                    return
            elif kind.__hash__ is not None:
                self.tokens.append(value)
                return
        self.tokens.append(id(value))


def is_users(function: FunctionType) -> bool:
    """A closure of the library's, such as a `mem`, gives the same for as long as it lives."""
    code = function.__code__
    return not (is_ours(code.co_filename) or is_library_code(code, function.__globals__))


def is_library_code(code: CodeType, scope: dict[str, Any]) -> bool:
    if code.co_filename not in _libraries:
        _libraries[code.co_filename] = is_library(code, scope)
    return _libraries[code.co_filename]


_libraries: dict[str, bool] = {}  # by the name of a file


def is_users_class(cls: Any) -> bool:
    return is_transparent(cls) and not cls.__module__.startswith("lazymc.")


def is_users_module(value: Any) -> bool:
    if not isinstance(value, ModuleType):
        return False
    file = getattr(value, "__file__", None) or "<frozen>"
    return not (is_ours(file) or is_installed(file, vars(value)))


def is_cache(value: Any) -> bool:
    """Whether a value is what `functools.cache` or `lru_cache` makes."""
    return type(value) is CACHE


CACHE = type(functools.cache(print))


def cells_of(function: FunctionType) -> list[CellType]:
    """The variables that a function has captured, but for counters and logs."""
    code = function.__code__
    tallies, cells = tallies_of(code), zip(code.co_freevars, function.__closure__ or ())
    return [cell for name, cell in cells if name not in tallies]


def content_of(cell: CellType) -> Any:
    with suppress(ValueError):  # it is empty
        return cell.cell_contents


def defaults_of(function: FunctionType) -> list[Any]:
    return [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code mentions, in the functions within it too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
