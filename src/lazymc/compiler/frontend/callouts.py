"""Calls into CPython, for all that is not compiled.

What such a call returns is learned by making it. Until then the code after it is not compiled; a
result of a new type is noted, and the program is compiled again.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from lazymc.compiler.frontend.builder import Builder
from lazymc.compiler.ir import Function, Value
from lazymc.compiler.signatures import Signature, type_from
from lazymc.compiler.types import (
    NEVER,
    NUM,
    SCALARS,
    Const,
    Object,
    Struct,
    Type,
    Union,
    join,
    reachable,
)

PLAIN = (*SCALARS.values(), NUM)

_seen: dict[Hashable, list[Signature]] = {}  # by site, for as long as the process lives


@dataclass(eq=False)
class Site:
    """One call into CPython. Its first argument is the callee, and its last are the keywords."""

    name: str
    position: tuple[str, int]
    args: tuple[Type, ...]
    keywords: tuple[str, ...]
    result: Type
    seen: list[Signature]  # the signatures of its results so far
    compiled_for: int  # how many of those `result` allows for
    remembered: bool  # whether compiled code keeps its results, by their arguments


def call(
    b: Builder,
    callee: Value,
    args: Sequence[Value],
    keywords: Mapping[str, Value] | None = None,
    returns: Type = NEVER,
    pure: bool = False,
) -> Value:
    """Call into CPython. `returns` is the result's type, if that is known beforehand."""
    keywords = keywords or {}
    values = [callee, *args, *keywords.values()]
    types = tuple(value.type for value in values)
    name = getattr(callee.type.value, "__name__", "") if isinstance(callee.type, Const) else ""
    for part in (part for of in types for part in reachable(of)):
        stateful = isinstance(part, Object) and "state" in part.root.origins
        if stateful or (isinstance(part, Struct) and not can_leave(part)):
            what = "delayed random values" if stateful else "an iterator"
            b.unsupported(f"passing {what} to {f'`{name}`' if name else 'a call'} in CPython")
    position = b.instance.user_position(b.line)
    key = (b.node, position, repr(types))
    seen = _seen.setdefault(key, [])
    site = b.instance.callouts.get((key, types))
    if site is None:
        found = (type_from(signature, "", b.program.mutated_keys) for signature in seen)
        result = reduce(join, found, returns)
        flat = result in PLAIN and all(is_plain(part) for of in types for part in reachable(of))
        site = Site(name, position, types, tuple(keywords), result, seen, len(seen), pure and flat)
        b.instance.callouts[key, types] = site
    return b.emit("python", values, site.result, site)


def can_leave(of: Struct) -> bool:
    """Whether CPython has a counterpart of a struct."""
    if isinstance(of.kind, Function) or getattr(of.kind, "comprehension", ""):
        return False
    return hasattr(of.kind, "__python__") or not hasattr(of.kind, "__has__")


def is_plain(of: Type) -> bool:
    """Whether a value's words, and those of its parts, say all there is to it."""
    return of in PLAIN or isinstance(of, (Const, Struct, Union))


def listed(items: Any) -> list[Any]:
    """The items of a collection that stays in CPython. An iterator might never end."""
    return list(items) if len(items) else []
