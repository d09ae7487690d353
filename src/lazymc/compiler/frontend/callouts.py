"""Calls into CPython, for all that is not compiled.

What such a call returns is learned by making it. Until then the code after it is not compiled; a
result of a new type is noted, and the program is compiled again.
"""

import ast
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from lazymc.compiler.frontend import calls, provenance
from lazymc.compiler.frontend.builder import Builder, known_type, literal
from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.inventory import summary_of
from lazymc.compiler.ir import NOTHING, Function, Value
from lazymc.compiler.library.registry import LIBRARY
from lazymc.compiler.signatures import Signature, column_mark, type_from
from lazymc.compiler.sites import (
    PLAIN,
    SEEN,
    SHARED,
    MethodCaller,
    Site,
    assumption,
    is_flat,
    is_inert,
    spread,
)
from lazymc.compiler.types import (
    BOOL,
    NEVER,
    OPAQUE,
    Object,
    Struct,
    Type,
    const,
    is_struct,
    item_type,
    join,
    reachable,
)
from lazymc.deferred import dataclass


@dataclass(frozen=True)
class Rest:
    """The last argument of a call, when that is `*items` for a list of unknown length."""

    items: list[Any]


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
    seen, place = results_seen(b, key), (b.node, key, types)
    site = b.instance.callouts.get(place)
    if site is None:
        # As with data, compiled code checks that it owns a result before it changes that.
        found = (type_from(signature, "data", b.program.mutated_keys) for signature in seen)
        result = reduce(join, found, returns)
        pure = pure and all(map(is_flat, types))
        remembered = pure and result in PLAIN
        lasting = (pure and borrowed and result is not OPAQUE) or may_read_table(types, borrowed)
        can_copy = is_shallow(result) and SHARED not in seen
        lasting = lasting and not remembered and (borrowed or can_copy)
        site = b.instance.callouts[place] = Site(
            name, position, types, tuple(keywords), result, key, len(seen),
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
    if results_seen(b, site_key(b, (callee.type,))):
        return True

    def report() -> Value:
        call(b, callee, [], returns=BOOL, pure=True)
        b.abandon()

    b.choose(condition, lambda: NOTHING, report)
    return False


def site_key(b: Builder, types: tuple[Type, ...]) -> Hashable:
    code, position = summary_of(b.routine.code).digest, b.instance.user_position(b.line)
    return code, place_of(b.node), position, repr(types)


def place_of(node: Hashable) -> Any:
    """What tells a site from the others of its function, in any process."""
    if isinstance(node, tuple):
        return tuple(map(place_of, node))
    if isinstance(node, ast.AST):
        return type(node).__name__, *(getattr(node, name, 0) for name in node._attributes)
    return node if isinstance(node, (int, str)) else type(node).__name__


def results_seen(b: Builder, key: Hashable) -> tuple[Signature, ...]:
    """What is known of a call's results. The program depends on it."""
    return b.program.environment.learned.setdefault(key, tuple(SEEN[key]))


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


def has_rest(args: Sequence[Value]) -> bool:
    return bool(args) and is_struct(args[-1].type, Rest)
