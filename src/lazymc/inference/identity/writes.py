"""Finds the state that a model keeps for itself, such as a count of its calls or a cache."""

import inspect
import itertools
from collections import deque
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lazymc.inference.identity.code import ATTRIBUTE, ITEM, Path, Step, defaults, enclosed, uses_of
from lazymc.inference.identity.owners import is_users

CONTAINERS = (list, dict, set, deque, bytearray, np.ndarray)
MUTATORS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "subtract"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "move_to_end", "fill"),
}
PLAIN = (int, float, complex, str, bytes, type(None))
MOST_ITEMS, MOST_CALLS = 100, 1000  # what is missed is found by running the model

Arguments = dict[int | str, list[Any]]  # the objects that each may be, by position or keyword


def place(owner: Any, key: Any) -> tuple[Any, Any]:
    """What stands for an attribute or an item. That of a module is one of its globals."""
    return (owner.__name__ if isinstance(owner, ModuleType) else id(owner), key)


def variable(function: FunctionType, name: str) -> tuple[Any, Any]:
    """What stands for a global or an enclosed variable, in any copy of a function."""
    code = function.__code__
    home = code.co_filename if name in code.co_freevars else function.__globals__.get("__name__")
    return home, name


def parts_at(owner: Any, step: Step) -> list[Any]:
    """What a step may lead to, found without running any of the user's code."""
    kind, key = step
    if kind == ATTRIBUTE:
        if isinstance(owner, ModuleType):
            return [vars(owner).get(key)] if is_users(owner) else []
        found = inspect.getattr_static(owner, key, None)
        if inspect.ismemberdescriptor(found) and not isinstance(owner, type):
            return [getattr(owner, key, None)]
        if isinstance(found, (staticmethod, classmethod)):
            return [found.__get__(None, owner if isinstance(owner, type) else type(owner))]
        bound = isinstance(found, FunctionType) and not isinstance(owner, type)
        own = key in getattr(owner, "__dict__", ())
        return [MethodType(found, owner) if bound and not own else found]
    if isinstance(owner, np.ndarray):
        return [owner]  # a view writes to the whole
    if isinstance(owner, dict):
        return [dict.get(owner, key)] if kind == ITEM else first(dict.values(owner))
    return first(owner) if isinstance(owner, (list, tuple)) else []


def first(items: Any) -> list[Any]:
    return list(itertools.islice(items, MOST_ITEMS))


class Writes:
    """What some functions visibly write to, through local names and calls of one another."""

    def __init__(self) -> None:
        self.places: set[Any] = set()  # those of `place` and `variable`, and the ids of containers
        self.followed: set[Any] = set()

    def follow(self, callee: Any, arguments: Arguments) -> None:
        """Add what a call may write to."""
        if is_users(type(callee)):
            callee = parts_at(callee, (ATTRIBUTE, "__call__"))[0]
        if isinstance(callee, MethodType):
            later = {k + 1 if isinstance(k, int) else k: x for k, x in arguments.items()}
            callee, arguments = callee.__func__, {0: [callee.__self__], **later}
        if not (isinstance(callee, FunctionType) and is_users(callee)):
            return
        call = (id(callee), *((key, *map(id, found)) for key, found in arguments.items() if found))
        if call not in self.followed and (not arguments or len(self.followed) < MOST_CALLS):
            self.followed.add(call)
            self.enter(callee, arguments)

    def enter(self, function: FunctionType, arguments: Arguments) -> None:
        code, uses = function.__code__, uses_of(function.__code__)
        self.places.update(variable(function, name) for name in uses.assigned)
        names: dict[int | str, str] = dict(enumerate(code.co_varnames[: code.co_argcount]))
        given = {name: [value] for name, value in defaults(function).items()}
        given |= {names.get(key, str(key)): found for key, found in arguments.items()}
        cells = enclosed(function)

        def objects(path: Path, passed: Sequence[str] = ()) -> list[Any]:
            name, steps = path
            if uses.bindings[name] == 0:
                found = [cells[name] if name in cells else function.__globals__.get(name)]
            elif uses.bindings[name] > 1 or name in passed:  # it may well be a copy
                found = []
            elif name in uses.aliases:
                found = objects(uses.aliases[name], [*passed, name])
            else:
                found = given.get(name, [])
            for step in steps:
                owners = (x for x in found if not isinstance(x, PLAIN))
                found = first(part for owner in owners for part in parts_at(owner, step))
            return [x for x in found if not isinstance(x, PLAIN)]

        for name, steps in uses.writes:
            kind, key = steps[-1]
            for owner in objects((name, steps[:-1])):
                alone = kind == ATTRIBUTE or (kind == ITEM and isinstance(owner, dict))
                self.places.add(place(owner, key) if alone else id(owner))
        for (name, steps), paths in uses.calls:
            if steps and steps[-1][0] == ATTRIBUTE and steps[-1][1] in MUTATORS:
                owners = objects((name, steps[:-1]))
                self.places.update(id(x) for x in owners if isinstance(x, CONTAINERS))
            for callee in objects((name, steps)):
                if is_users(getattr(callee, "__func__", callee)) or is_users(type(callee)):
                    self.follow(callee, {key: objects(path) for key, path in paths.items()})
