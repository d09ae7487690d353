"""Calls into CPython, for all that is not compiled.

What such a call returns is learned by making it. Until then the code after it is not compiled; a
result of a new type is noted, and the program is compiled again.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np

from lazymc.compiler.frontend import calls, provenance
from lazymc.compiler.frontend.builder import Builder, known_type, literal
from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.ir import NOTHING, Function, Value
from lazymc.compiler.library.registry import LIBRARY
from lazymc.compiler.signatures import Signature, column_mark, type_from
from lazymc.compiler.types import (
    BOOL,
    NEVER,
    NUM,
    OPAQUE,
    SCALARS,
    Const,
    Object,
    Pointer,
    Struct,
    Type,
    Union,
    const,
    is_struct,
    item_type,
    join,
    reachable,
)

PLAIN = (*SCALARS.values(), NUM)
SHARED = NEVER  # among the signatures of a call's results: CPython went on holding one of them

_seen: dict[Hashable, list[Signature]] = {}  # by site, for as long as the process lives


@dataclass(frozen=True)
class Rest:
    """The last argument of a call, when that is `*items` for a list of unknown length."""

    items: list[Any]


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
    borrowed: bool  # whether its results belong to CPython, so compiled code may not change them
    lasting: bool  # whether CPython may keep a result with the data, for compiled code to reuse
    pure: bool  # whether its result depends on nothing but the words of its arguments
    kept: bool | None = None  # whether all of its results have been kept; None before the first

    @property
    def outdated(self) -> bool:
        """Whether it has since returned something of another type."""
        return len(self.seen) > self.compiled_for

    @property
    def keyed(self) -> bool:
        """Whether the words of its arguments can stand for them: a list's address cannot."""
        return not any(isinstance(of, Object) for of in self.args)

    @property
    def made_once(self) -> bool:
        """Whether its results are kept, or will be once a run gets here."""
        return self.remembered or (self.lasting and self.pure if self.kept is None else self.kept)

    @property
    def repeated(self) -> bool:
        """Whether runs go on making this call, as far as is known."""
        return self.result is not NEVER and not self.made_once

    @property
    def worth_telling(self) -> bool:
        """Whether this is a call of the user's that runs repeat, or may once they reach it."""
        return not (self.made_once or self.name == assumption.__name__)


def call(
    b: Builder,
    callee: Value,
    args: Sequence[Value],
    keywords: Mapping[str, Value] | None = None,
    returns: Type = NEVER,
    pure: bool = False,
    borrowed: bool = False,
) -> Value:
    """Call into CPython. `returns` is the result's type, if that is known beforehand."""
    keywords = keywords or {}
    named = getattr(callee.type, "value", None) or getattr(callee.type, "kind", None)
    name = getattr(named, "__name__", "")
    if has_rest(args):
        callee, args = literal(spread), [callee, b.tuple(args[:-1]), b.field(args[-1], 0)]
    values = [callee, *args, *keywords.values()]
    types = tuple(value.type for value in values)
    for part in (part for of in types for part in reachable(of)):
        stateful = isinstance(part, Object) and "state" in part.root.origins
        if stateful or not can_leave(part):
            what = "delayed random values" if stateful else "an iterator or a cache"
            fix = "pass the values themselves, such as a list of them."
            b.unsupported(f"passing {what} to {f'`{name}`' if name else 'a call'} in CPython", fix)
    position = b.instance.user_position(b.line)
    key = site_key(b, types)
    seen = _seen.setdefault(key, [])
    site = b.instance.callouts.get((key, types))
    if site is None:
        # As with data, compiled code checks that it owns a result before it changes that.
        found = (type_from(signature, "data", b.program.mutated_keys) for signature in seen)
        result = reduce(join, found, returns)
        pure = pure and all(map(is_flat, types))
        remembered = pure and result in PLAIN
        lasting = (pure and borrowed and result is not OPAQUE) or may_read_table(types, borrowed)
        can_copy = is_shallow(result) and SHARED not in seen
        lasting = lasting and not remembered and (borrowed or can_copy)
        site = b.instance.callouts[key, types] = Site(
            name, position, types, tuple(keywords), result, seen, len(seen),
            remembered, borrowed, lasting, pure,
        )  # fmt: skip
    made = b.emit("python", values, site.result, site)
    b.program.reordered |= provenance.holds_matrices(made)  # their order is no part of their type
    shared = site.lasting and not borrowed and not is_inert(site.result)
    return calls.call_method(b, made, "copy") if shared and not column_mark(site.result) else made


def has_failed(b: Builder, condition: Value) -> bool:
    """Whether a condition has ever been false here. Until it has, the code after may rely on it.

    The first failure makes a call whose result has a new type, so the program is compiled again.
    """
    callee = literal(assumption)
    if _seen.get(site_key(b, (callee.type,))):
        return True

    def report() -> Value:
        call(b, callee, [], returns=BOOL, pure=True)
        b.abandon()

    b.choose(condition, lambda: NOTHING, report)
    return False


def assumption() -> None:
    """See `has_failed`."""


def site_key(b: Builder, types: tuple[Type, ...]) -> Hashable:
    return b.node, b.instance.user_position(b.line), repr(types)


def may_read_table(types: tuple[Type, ...], borrowed: bool) -> bool:
    """Whether a call may be that of a table's method, or a look into one, with plain arguments."""
    callee, *args = types
    if callee is not OPAQUE:
        looks = borrowed or callee is const(len) or isinstance(known_type(callee), MethodCaller)
        if not (looks and args and (args[0] is OPAQUE or column_mark(args[0]))):
            return False
        del args[0]
    return all(is_flat(items_of(of)) for of in args)


def items_of(of: Type) -> Type:
    """The type of the items, if a type is that of a list; otherwise the type itself."""
    return item_type(of.slot("_items").type) if isinstance(of, Object) and of.cls is list else of


def is_inert(of: Type) -> bool:
    """Whether compiled code has no way to change a value."""
    return not any(isinstance(part, (Object, Pointer)) for part in reachable(of))


def is_shallow(of: Type) -> bool:
    """Whether a value shares nothing that compiled code could change with its `copy()`."""
    return is_inert(items_of(of)) or is_struct(of, np.ndarray)


def can_leave(of: Type) -> bool:
    """Whether CPython has a counterpart of a value. The library's iterators have none."""
    kind = of.kind if isinstance(of, Struct) else of.cls if isinstance(of, Object) else None
    if isinstance(kind, Routine):
        return not (kind.comprehension or kind.code.co_filename.startswith(LIBRARY))
    ours = isinstance(kind, Function) or hasattr(kind, "__has__")
    return not ours or hasattr(kind, "__python__")


def is_flat(of: Type) -> bool:
    """Whether a value's words say all there is to it."""
    return all(part in PLAIN or isinstance(part, (Const, Struct, Union)) for part in reachable(of))


def has_rest(args: Sequence[Value]) -> bool:
    return bool(args) and is_struct(args[-1].type, Rest)


def spread(callee: Any, args: Any, rest: Any, /, **keywords: Any) -> Any:
    return callee(*args, *rest, **keywords)


class MethodCaller:
    """Calls a method of its first argument."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, owner: Any, /, *args: Any, **keywords: Any) -> Any:
        return getattr(owner, self.__name__)(*args, **keywords)


method_caller = cache(MethodCaller)  # one for each name, since constants differ by identity
