"""Calls of the array library from users' code, where NumPy goes by more than the types show."""

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.frontend import allocation, callouts, calls, numbers, operators
from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.library.arrays import indexing, kinds
from lazymc.compiler.mixed import KINDS
from lazymc.compiler.types import NUM, Object, Struct, Type, members_of

Keywords = Mapping[str, Value]


def call(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Like `calls.call_function`."""
    return with_exact_dtype(b, function, args, kwargs)


def leaves(b: Builder, of: Type) -> list[Type]:
    """The types of the numbers and arrays in a value that makes an array."""
    if isinstance(of, Object):
        inner = [b.read(slot) for name, slot in of.root.slots.items() if name in ITEMS]
    else:
        inner = list(of.fields) if isinstance(of, Struct) and operators.is_tuple(of) else []
    parts = [member for each in inner for member in members_of(each)]
    return [leaf for part in parts for leaf in leaves(b, part)] if parts else [of]


ITEMS = ("_items", "item", "value")  # the slots of a list, its buffer and a box


def with_exact_dtype(
    b: Builder, function: FunctionType, args: Sequence[Value], kwargs: Keywords
) -> Value | None:
    """Make a call in which the dtype may depend on whether any `NUM` is a float.

    The library takes each to be one. Where none is, it is given them as ints or bools instead.
    """
    values = [*args, *kwargs.values()]
    found = {x: leaves(b, x.type) for x in values if allocation.alike(b, [x.type])[0]}
    mixed = [x for x, types in found.items() if NUM in types]
    others = [of for types in found.values() for of in types if of is not NUM]
    settled = any(known(x) in (float, np.float64) for x in values) or any(
        allocation.alike(b, [of])[0] is float for of in others
    )
    if not mixed or settled or function in (indexing.get_item, indexing.set_item):
        return calls.call_directly(b, function, args, kwargs)
    node = b.node

    def call_as(cls: Any) -> Value:
        b.node = node
        recast = literal(kinds.recast)
        given = {x: calls.call(b, recast, [x, literal(cls)]) for x in mixed if cls is not float}
        named = {name: given.get(x, x) for name, x in kwargs.items()}
        result = calls.call_directly(b, function, [given.get(x, x) for x in args], named)
        result = result or literal(NotImplemented)
        return result if cls is float else b.without(result, operators.DECLINED)

    kind = calls.call(b, literal(kinds.widest_kind), [b.tuple(mixed)])

    def is_kind(cls: type) -> Value:
        return numbers.compare(b, "eq", kind, literal(KINDS.index(cls)))

    # A list such as `[0, x]` nearly always holds a float, and a second dtype is slow to compile.
    listed = any(x.type is not NUM for x in mixed)
    if listed and not callouts.has_failed(b, is_kind(float)):
        return call_as(float)

    def without_floats() -> Value:
        return b.choose(is_kind(int), lambda: call_as(int), lambda: call_as(bool))

    return b.choose(is_kind(float), lambda: call_as(float), without_floats)
