"""The intrinsics that deal with memory: buffers, arrays, the arena and context variables."""

from contextvars import ContextVar
from typing import Any

import numpy as np

from lazymc.compiler import primitives
from lazymc.compiler.frontend import calls, numbers, operators
from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.frontend.classes import class_of
from lazymc.compiler.frontend.intrinsics import define
from lazymc.compiler.ir import Value
from lazymc.compiler.layout import Context
from lazymc.compiler.library import intrinsics as native
from lazymc.compiler.library import iteration
from lazymc.compiler.library.registry import ARRAYS
from lazymc.compiler.types import (
    ADDRESS,
    BOOL,
    DEEPEST,
    INT,
    POINTERS,
    Box,
    Buffer,
    Object,
    Struct,
    Type,
    members_of,
    struct,
    widened,
)


@define(native.new_buffer)
def new_buffer(b: Builder, count: Value) -> Value:
    return b.emit("allocate", [numbers.as_int(b, count)], b.object_type(Buffer))


@define(native.grown_buffer)
def grown_buffer(b: Builder, old: Value, used: Value, count: Value, owner: Value) -> Value:
    fresh = b.emit("allocate", [numbers.as_int(b, count), owner], old.type)
    b.emit("copy", [fresh, old, numbers.as_int(b, used)])
    return fresh


@define(native.new_items, split=True)
def new_items(b: Builder, dtype: Value, count: Value) -> Value:
    return b.emit("allocate", [numbers.as_int(b, count)], POINTERS[known(dtype)])


@define(native.offset)
def offset(b: Builder, items: Value, count: Value) -> Value:
    return b.machine("getelementptr", items.type, items, numbers.as_int(b, count))


@define(native.new_array)
def new_array(b: Builder, *parts: Value) -> Value:
    def whole(value: Value) -> Value:
        if not isinstance(value.type, Struct):
            return value
        return b.tuple([numbers.as_int(b, item) for item in b.fields(value)])

    return b.struct(np.ndarray, ("_items", "shape", "_strides"), [whole(part) for part in parts])


def as_array(b: Builder, of: Type, depth: int) -> tuple[type | None, int]:
    """The dtype and the number of dimensions that NumPy finds in a value. None is no dtype."""
    if numbers.is_number(of):
        return class_of(of), 0
    if isinstance(of, Struct) and of.kind is np.ndarray:
        return of.fields[0].item.cls, len(of.fields[1].fields)  # type: ignore[attr-defined]
    if isinstance(of, Struct) and of.kind is iteration.Range:
        return int, 1
    if isinstance(of, Object) and of.cls is Box:
        return alike(b, [b.read(of.slot("value"))], depth + 1)
    if isinstance(of, Struct) and operators.is_tuple(of):
        items = list(of.fields)
    elif isinstance(of, Object) and of.cls in (list, tuple):
        buffers: Any = members_of(b.read(of.slot("_items")))
        items = [b.read(buffer.slot("item")) for buffer in buffers]
    else:
        return None, 0
    dtype, ndim = alike(b, items, depth + 1)
    return dtype, ndim + 1 if dtype else 0


def alike(b: Builder, types: list[Type], depth: int = 0) -> tuple[type | None, int]:
    """What `as_array` finds in all of some types. NumPy takes an empty list to hold floats."""
    if depth > DEEPEST:  # a list that may hold itself
        return None, 0
    found = [as_array(b, member, depth) for of in types for member in members_of(of)]
    dtypes, ndims = map(set, zip(*found or [(float, 0)]))
    if None in dtypes or len(ndims) > 1:
        return None, 0
    return max(dtypes, key=(bool, int, float).index), ndims.pop()


define(native.dtype_of)(lambda b, value: literal(alike(b, [value.type])[0]))
define(native.ndim_of)(lambda b, value: literal(alike(b, [value.type])[1]))


@define(primitives.transient)
def transient(b: Builder, function: Value, *args: Value) -> Value:
    mark = b.emit("mark", [], struct(tuple, ("0", "1"), (ADDRESS, INT)))
    result = calls.call(b, function, args)
    b.emit("release", [mark])
    if not b.instance.filename.startswith(ARRAYS):  # which runs none of the user's code
        b.forget(primitives.SCRATCH)
    return result


define(native.context_word)(lambda b, name: b.emit("context", [], INT, Context[known(name)]))
define(native.words_at)(lambda b, at: b.emit("cast", [b.convert(at, INT)], POINTERS[int]))
define(native.items_address)(lambda b, items: b.emit("cast", [items], INT))
define(native.frame_words)(lambda b: b.emit("frame words", [], INT))
define(native.resume_frame)(lambda b, at: b.emit("resume frame", [b.convert(at, INT)], BOOL))


@define(native.set_context_word)
def set_context_word(b: Builder, name: Value, word: Value) -> Value:
    return b.emit("context", [b.convert(word, INT)], detail=Context[known(name)])


@define(ContextVar.get, ContextVar.set)
def context_variable(b: Builder, owner: Value, value: Value | None = None) -> Value:
    """A context variable starts as None at each entry to compiled code."""
    slot = b.program.variable(known(owner))
    if value is None:
        return b.emit("variable", [], b.read(slot), slot)
    slot.grow(widened(value.type))
    return b.emit("variable", [value], detail=slot)
