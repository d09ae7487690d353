"""Recognises a function whose queries may be cached."""

from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER, mix, stable_hash
from lazymc.compiler.primitives import text_code
from lazymc.compiler.reflection import attributes, is_transparent
from lazymc.compiler.source import is_library
from lazymc.errors import is_ours

LARGE = 1_000  # a collection with more items is taken for data, which a model may not change


def fingerprint(function: Any) -> int:
    """A hash of a function's name and of the globals that it can reach; 0 if it can have none.

    Only a function from the top level of a module has one, since a closure may hold random values.
    The globals count in case a model passes what it has sampled through one of them.
    """
    if not isinstance(function, FunctionType):
        return 0
    if function.__globals__.get(function.__name__) is not function:
        return 0
    parts: list[Any] = [function]  # all are kept, so that no two share an `id`
    seen: dict[int, int] = {}
    result = 0
    for part in parts:
        if isinstance(part, (*NUMBER, str)):
            result = mix(result, stable_hash(part) if part == part else 0)
        elif id(part) in seen:
            result = mix(result, seen[id(part)])
        elif is_delayed(part):
            return 0
        else:
            seen[id(part)] = len(seen)
            parts += contents(part)
            result = mix(mix(result, text_code(type(part).__name__)), len(parts))
    return result | 1


def is_delayed(value: Any) -> bool:
    """Whether a value is one of the library's closures, such as a `mem` or a process."""
    is_closure = isinstance(value, FunctionType) and value.__closure__ is not None
    return is_closure and is_ours(value.__code__.co_filename)


def contents(value: Any) -> list[Any]:
    """What a value holds, or a function refers to."""
    if isinstance(value, FunctionType):
        if is_ours(value.__code__.co_filename) or is_library(value.__code__, value.__globals__):
            return [value.__qualname__]
        scope, cells = value.__globals__, value.__closure__ or ()
        found = [scope[name] for name in names_in(value.__code__) if name in scope]
        held = [cell.cell_contents for cell in cells]
        return [value.__module__, value.__qualname__, value.__defaults__, *found, *held]
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.size <= LARGE else []
    if isinstance(value, (list, tuple, set, frozenset, dict)):
        items = value.items() if isinstance(value, dict) else value
        return list(items) if len(value) <= LARGE else []
    kind: Any = type(value)
    return list(attributes(value).values()) if is_transparent(kind) else []


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code mentions, in the functions within it too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
