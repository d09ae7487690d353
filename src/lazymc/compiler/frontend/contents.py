"""The intrinsics that go through all the parts of a value, whatever its type."""

from typing import Any

import numpy as np

from lazymc.compiler import hashing, primitives
from lazymc.compiler.frontend import calls, numbers
from lazymc.compiler.frontend.builder import Builder, literal
from lazymc.compiler.frontend.intrinsics import define
from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.ir import Value
from lazymc.compiler.library import contents
from lazymc.compiler.library import intrinsics as native
from lazymc.compiler.signatures import KEYED
from lazymc.compiler.tallies import tallies_of
from lazymc.compiler.types import (
    INT,
    NEVER,
    OPAQUE,
    STR,
    Box,
    Cell,
    Const,
    Object,
    Pointer,
    Struct,
    Type,
    members_of,
    widened,
)


def number_of(b: Builder, of: Type) -> int:
    """A number for a kind of value, such as a class or the code of a closure, in this program."""
    return b.program.kinds.setdefault(of.key, len(b.program.kinds))


define(native.kind_name)(lambda b, value: literal(f"kind{number_of(b, value.type)}"))


@define(native.for_each_type)
def for_each_type(b: Builder, function: Value, value: Value, *args: Value) -> Value:
    return b.split(value, lambda one: calls.call(b, function, [one, *args]))


@define(native.location_of)
def location_of(b: Builder, value: Value) -> Value:
    return b.machine("bitcast" if value.type is OPAQUE else "ptrtoint", INT, value)


@define(native.is_frozen, split=True)
def is_frozen(b: Builder, value: Value) -> Value:
    waiting, seen = [value.type], set[Type]()
    while waiting:
        of = waiting.pop()
        if isinstance(of, Pointer) or (isinstance(of, Object) and of.cls is not Box):
            return literal(False)
        if of not in seen:
            seen.add(of)
            if isinstance(of, Object):
                waiting += members_of(b.read(of.slot("value")))
            waiting += (x for field in getattr(of, "fields", ()) for x in members_of(field))
    return literal(True)


def call(b: Builder, function: Any, *args: Value) -> Value:
    return calls.call(b, literal(function), args)


@define(native.with_contents)
def with_contents(b: Builder, state: Value, value: Value, seen: Value) -> Value:
    return b.split(value, lambda one: with_one(b, state, one, seen))


def with_one(b: Builder, state: Value, value: Value, seen: Value) -> Value:
    of = value.type
    if numbers.is_number(of):
        return call(b, contents.with_number, state, value)
    if widened(of) is STR:
        return call(b, hashing.mix, state, call(b, primitives.text_code, value))
    state = call(b, hashing.mix, state, literal(number_of(b, of)))
    if isinstance(of, Const):
        return state
    if isinstance(of, Struct) and of.kind is np.ndarray:
        return call(b, contents.with_array, state, value)
    if isinstance(of, Struct):
        for i in telling_fields(of):
            state = with_contents(b, state, b.emit("field", [value], of.fields[i], i), seen)
        return state
    address = location_of(b, value)
    by_identity = call(b, hashing.mix, state, address)
    if not isinstance(of, Object) or is_sealed(of):
        return by_identity

    def by_contents() -> Value:
        if of.cls in (list, tuple):
            return call(b, contents.with_items, state, value, seen)
        container = of.cls is Box or of.cls in KEYED
        plain = of.cls.__eq__ is object.__eq__ and of.cls not in (Box, Cell)  # type: ignore[comparison-overlap]
        start, held = by_identity if plain else state, b.tuple([value])
        return call(b, contents.with_object, start, held, address, literal(not container), seen)

    return b.choose(call(b, native.writable, value), by_contents, lambda: by_identity)


def is_sealed(of: Type) -> bool:
    return isinstance(of, Object) and of.cls in primitives.SEALED


def telling_fields(of: Struct) -> list[int]:
    """The fields that can affect what a struct does."""
    names = of.names
    if stands_for := primitives.SEALED.get(of.kind):
        names = (stands_for,)
    elif isinstance(of.kind, Routine) and of.kind.ours:
        sealed = tuple(name for name, field in zip(names, of.fields) if is_sealed(field))
        names = sealed or (("function",) if of.kind.__name__ == "lookup" else names)
    elif isinstance(of.kind, Routine):
        names = tuple(name for name in names if name not in tallies_of(of.kind.code))
    return [of.names.index(name) for name in names]


@define(native.with_slots)
def with_slots(b: Builder, state: Value, held: Value, seen: Value) -> Value:
    assert isinstance(held.type, Struct)
    value = b.emit("field", [held], held.type.fields[0], 0)
    assert isinstance(value.type, Object)
    root = value.type.root
    b.read(root.layout)
    for name in sorted(root.slots):
        if b.read(root.slots[name]) is not NEVER:
            state = with_contents(b, state, b.load(value, name), seen)
    return state
