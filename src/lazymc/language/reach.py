"""The objects that a model can reach and that outlive its runs, each with a name for messages."""

import dis
import functools
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lazymc.compiler.reflection import attributes, is_transparent
from lazymc.compiler.source import is_installed
from lazymc.deferred import dataclass
from lazymc.errors import is_ours

MOST_OBJECTS, MOST_ITEMS = 500, 100  # that are looked into: in all, and in one collection
ATOMS = frozenset((float, int, bool, str, bytes, type(None)))
CACHE = type(functools.cache(len))
STORE_ITEM = dis.opmap["STORE_SUBSCR"]
REBINDS = {dis.opmap[f"STORE_{x}"] for x in ("GLOBAL", "DEREF", "ATTR")}
REFLECTION = {"setattr", "__setattr__", "vars", "__dict__", "globals"}
CHANGERS = {"setdefault", "update", "append", "appendleft", "extend", "insert", "add"}


@dataclass(frozen=True)
class Variables:
    """Some of the variables of a module."""

    scope: dict[str, Any]
    names: tuple[str, ...]


class Reach:
    """A walk from a function and its arguments, nearest objects first. Libraries are left out."""

    def __init__(self, function: Any, args: tuple[Any, ...]) -> None:
        self.found: list[tuple[str, Any]] = []
        self.names: set[str] = set()  # the globals and attributes that the code mentions
        self.writes = False  # whether some of that code may change an object or outer variable
        self.rebinds = False  # or, more narrowly, assign to an attribute or outer variable
        self.properties: set[str] = set()  # the names of those that are cached
        self.modules: list[tuple[str, ModuleType]] = []
        self.seen: dict[int, Any] = {}
        code = getattr(function, "__code__", None)
        labels = code.co_varnames[: code.co_argcount] if code else ()
        self.waiting = deque([(getattr(function, "__name__", "model"), function)])
        for name, value in zip(itertools.chain(labels, itertools.repeat("data")), args):
            self.waiting.extend(itertools.islice(self.shared_parts(name, value), MOST_OBJECTS))
        mentioned = 0
        while self.waiting and self.complete:
            self.visit(*self.waiting.popleft())
            if not self.waiting and mentioned < (mentioned := len(self.names) + len(self.modules)):
                for name, module in self.modules:
                    self.waiting.append((f"{name}.", Variables(vars(module), tuple(self.names))))

    def shared_parts(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """The parts of an argument that are not the model's own copy, which it may not change."""
        if type(value) in (dict, list, tuple):
            for part in items_in(name, value, MOST_ITEMS // 5):
                yield from self.shared_parts(*part)
        elif not isinstance(value, (set, np.ndarray)):
            yield name, value

    @property
    def complete(self) -> bool:
        return len(self.seen) < MOST_OBJECTS

    def visit(self, name: str, value: Any) -> None:
        if type(value) not in ATOMS and id(value) not in self.seen:
            self.seen[id(value)] = value
            self.waiting.extend(self.parts(name, value))

    def parts(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        """What an object leads to. It joins `found`, unless it is a library's code."""
        kind: Any = type(value)
        if kind is FunctionType:
            return self.function_parts(name, value)
        if kind is ModuleType:
            file = getattr(value, "__file__", None) or "<frozen>"
            if value.__name__ == "__main__" or not (
                is_ours(file) or is_installed(file, vars(value))
            ):
                self.modules.append((name, value))
            return ()
        if issubclass(kind, type):
            if value.__module__.startswith("lazymc.") or not is_transparent(value):
                return ()
            self.found.append((name, value))
            members = [(f"{name}.{key}", x) for key, x in vars(value).items() if is_member(key, x)]
            return members + [(base.__name__, base) for base in value.__bases__]
        self.found.append((name, value))
        if kind is Variables:
            return [(name + key, value.scope[key]) for key in value.names if key in value.scope]
        if kind is CellType:
            with suppress(ValueError):  # it may be empty
                return [(name, value.cell_contents)]
            return ()
        if issubclass(kind, (dict, list, tuple, deque)):
            maker = value.default_factory if hasattr(kind, "default_factory") else None
            return [*items_in(name, value, MOST_ITEMS), (name, maker), (kind.__name__, kind)]
        if kind is functools.partial:
            return [(name, value.func), (name, value.args), *value.keywords.items()]
        if kind is MethodType:
            return [("self", value.__self__), (name, value.__func__)]
        if kind in (CACHE, staticmethod, classmethod):
            return [(name, value.__wrapped__)]
        if kind in (property, functools.cached_property):
            if kind is not property:
                self.writes = self.rebinds = True
                self.properties.add(value.attrname)
            return [(name, value.fget if kind is property else value.func)]
        if has_attributes(kind):
            held = [(f"{name}.{key}", x) for key, x in attributes(value).items()]
            return [*held, (kind.__name__, kind)]
        return ()

    def function_parts(self, name: str, function: FunctionType) -> Iterator[tuple[str, Any]]:
        code, scope = function.__code__, function.__globals__
        if is_ours(code.co_filename):
            return
        names, opcodes = mentions(code)
        self.rebinds |= not (REBINDS.isdisjoint(opcodes) and REFLECTION.isdisjoint(names))
        self.writes |= self.rebinds or STORE_ITEM in opcodes or not CHANGERS.isdisjoint(names)
        yield from zip(code.co_freevars, function.__closure__ or ())
        if is_installed(code.co_filename, scope):  # a decorator, which may hold a cache
            return
        self.names.update(names)
        self.found.append((name, function))
        yield "", Variables(scope, names)
        yield from zip(
            code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]
        )
        yield from (function.__kwdefaults__ or {}).items()
        yield from ((f"{name}.{key}", x) for key, x in vars(function).items())
        yield from ((key, sys.modules.get(key)) for key in names if key not in scope)  # imports


def items_in(name: str, collection: Any, most: int) -> list[tuple[str, Any]]:
    """Those of the first items of a collection that hold anything."""
    keyed = isinstance(collection, dict)
    items = list(itertools.islice(dict.values(collection) if keyed else collection, most))
    if ATOMS.issuperset(map(type, items)):
        return []
    pairs = zip(collection, items) if keyed else enumerate(items)
    return [(f"{name}[{shown(key)}]", item) for key, item in pairs if type(item) not in ATOMS]


def has_attributes(kind: Any) -> bool:
    """Whether the instances of a class hold the user's values as attributes."""
    theirs = is_transparent(kind) or issubclass(kind, (SimpleNamespace, MutableMapping))
    return theirs and not kind.__module__.startswith("lazymc.")


def is_member(name: str, value: Any) -> bool:
    """Whether something in a class is the user's, and not put there by Python."""
    return isinstance(value, FunctionType) or not name.endswith("__")


def shown(key: Any) -> str:
    return repr(key) if type(key) in ATOMS else "..."


def mentions(code: CodeType) -> tuple[tuple[str, ...], set[int]]:
    """The globals and attributes that some code names, and the opcodes that it uses."""
    inner = [mentions(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    names = dict.fromkeys(itertools.chain(code.co_names, *(names for names, _ in inner)))
    return tuple(names), set(code.co_code[::2]).union(*(opcodes for _, opcodes in inner))
