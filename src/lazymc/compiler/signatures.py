"""The types of Python objects that compiled code is given.

A signature is a hashable description of a value's type. Two values with one signature can use the
same machine code.
"""

import array
import dataclasses
import enum
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Hashable, Iterable
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any, TypeAlias

import numpy as np

from lazymc.compiler.source import definition, is_library
from lazymc.compiler.types import (
    ADDRESS,
    BOOL,
    FLOAT,
    INT,
    NEVER,
    NONE,
    OPAQUE,
    POINTERS,
    SCALARS,
    STR,
    UNBOUND,
    Box,
    Buffer,
    Object,
    Type,
    const,
    join,
    needs_box,
    positions,
    struct,
)

Signature: TypeAlias = Hashable  # a `Type`, or a tuple that starts with a class
LONGEST_STRUCT = 16  # longer tuples and dicts are held like lists
DTYPES = {"b": bool, "i": int, "u": int, "f": float}
NUMBERS: dict[type, Type] = {np.bool_: BOOL, np.integer: INT, np.floating: FLOAT, np.str_: STR}
CONSTANTS = (
    *(FunctionType, BuiltinFunctionType, type, ModuleType, enum.Enum, np.ufunc, ContextVar),
    *(type(None), type(NotImplemented), type(...), UnionType, type(np.sum)),
)


class Linked:
    """A callable that is compiled on its own, and that compiled code calls by pointer."""

    call: Callable[[Any], None]


LINKED = struct(Linked, ("code", "data"), (ADDRESS, ADDRESS))


def is_constant(value: Any) -> bool:
    """Whether an object stands for itself: a function, a class, a module, None, ..."""
    return isinstance(value, CONSTANTS) or (inspect.isroutine(value) and not is_method(value))


def is_method(value: Any) -> bool:
    return isinstance(value, MethodType)


@functools.cache
def is_transparent(cls: type) -> bool:
    """Whether compiled code may hold a class's instances itself, rather than by a handle."""
    for base in cls.__mro__[:-1]:
        if base is typing.Generic or base.__module__ == "abc" or base.__name__ == "Protocol":
            continue
        if base is tuple and hasattr(cls, "_fields"):
            continue
        module = sys.modules.get(base.__module__)
        file = getattr(module, "__file__", None)
        if module and base.__module__ != "__main__":
            place = is_constant.__code__.replace(co_filename=file or "<frozen>")
            if is_library(place, vars(module)):
                return False
        if {"__getattr__", "__getattribute__", "__del__"} & vars(base).keys():
            return False
    return cls is not object


@functools.cache
def has_generated_init(cls: type) -> bool:
    """Whether a class is a dataclass with the `__init__` that `dataclasses` wrote."""
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    return (
        dataclasses.is_dataclass(cls)
        and code is not None
        and code.co_filename == "<string>"
        and not definition(code)
    )


@functools.cache
def struct_fields(cls: type) -> tuple[str, ...] | None:
    """The fields of a class whose instances never change, and so are held by value."""
    if issubclass(cls, tuple):
        return getattr(cls, "_fields", None)
    if not (has_generated_init(cls) and cls.__dataclass_params__.frozen):  # type: ignore[attr-defined]
        return None
    after = getattr(cls, "__post_init__", None)
    fields = dataclasses.fields(cls)
    if (after and "__setattr__" in after.__code__.co_names) or not all(f.init for f in fields):
        return None
    return tuple(field.name for field in fields)


def first_type(cls: type) -> Type:
    """What the fields of a new instance hold: `UNBOUND`, unless all are set as it is made."""
    whole = has_generated_init(cls) and all(field.init for field in dataclasses.fields(cls))
    return NEVER if whole else UNBOUND


def attributes(value: Any) -> dict[str, Any]:
    """What an instance holds, in its dict or its slots."""
    slots = (name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ()))
    held = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return getattr(value, "__dict__", {}) | {k: v for k, v in held.items() if k[:2] != "__"}


def as_array(value: Any) -> Any:
    """The array of numbers that compiled code sees for an array or a column; None if neither."""
    if type(value) is not np.ndarray:
        if type(value).__name__ != "Series":
            return None
        labels = getattr(value, "index", None)  # with other labels, `value[i]` is not item i
        if labels is not None and not np.array_equal(labels, np.arange(len(value))):
            return None
        value = np.asarray(value)
    return value if value.dtype.kind in DTYPES and value.dtype != np.uint64 else None


def signature(value: Any, constants: bool = True, depth: int = 0) -> Signature:
    """The signature of a value. Functions and classes are `constants`, or else handles."""
    cls = type(value)
    if cls in SCALARS:
        return OPAQUE if cls is int and not -(2**63) <= value < 2**63 else SCALARS[cls]
    if isinstance(value, np.generic):
        return next((of for kind, of in NUMBERS.items() if isinstance(value, kind)), OPAQUE)
    if value is None or (constants and is_constant(value)) or isinstance(value, enum.Enum):
        return const(value)
    if depth > 60:
        return OPAQUE

    def each(values: Iterable[Any]) -> tuple[Signature, ...]:
        return tuple(signature(item, constants, depth + 1) for item in values)

    def distinct(values: Any) -> tuple[Signature, ...]:
        kinds = dict.fromkeys(map(type, values))
        if kinds.keys() <= {float, str, bool}:
            return tuple(SCALARS[kind] for kind in kinds)
        return tuple(dict.fromkeys(each(values)))

    if (numbers := as_array(value)) is not None:
        return (np.ndarray, DTYPES[numbers.dtype.kind], numbers.ndim)
    if cls is array.array:
        return (list, (FLOAT if value.typecode == "d" else INT,))
    if cls is tuple and len(value) <= LONGEST_STRUCT:
        return (struct, tuple, positions(len(value)), each(value))
    if cls in (list, tuple, range):
        return (tuple if cls is range else cls, distinct(value))
    if cls is dict and 0 < len(value) <= LONGEST_STRUCT and all(type(k) is str for k in value):
        return (struct, dict, tuple(value), each(value.values()))
    if cls in (dict, set, frozenset):
        return (cls, distinct(value), distinct(value.values()) if cls is dict else (NONE,))
    if isinstance(value, Linked):
        return LINKED
    if constants and cls is MethodType:
        return (struct, cls, ("__func__", "__self__"), each((value.__func__, value.__self__)))
    if constants and cls is functools.partial:
        keywords = (struct, dict, tuple(value.keywords), each(value.keywords.values()))
        return (struct, cls, PARTIAL, (*each((value.func, value.args)), keywords))
    if is_constant(value) or not is_transparent(cls):
        return OPAQUE
    if (names := struct_fields(cls)) is not None:
        return (struct, cls, names, each(getattr(value, name) for name in names))
    held = attributes(value)
    declared = annotated_fields(cls)
    found = (
        declared.get(name) or signature(item, constants, depth + 1) for name, item in held.items()
    )
    return (Object, cls, tuple(held), tuple(found))


PARTIAL = ("func", "args", "keywords")


@functools.cache
def annotated_fields(cls: type) -> dict[str, Signature]:
    """The fields whose annotations say all there is to say, whatever they hold just now.

    Only containers of numbers count, and floats: those are what an empty list or a 0 would hide.
    """

    def parse(annotation: Any) -> Signature:
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        if origin in (list, dict):
            inner = [SCALARS.get(arg) or parse(arg) for arg in args]
            return (origin, *((item,) for item in inner)) if all(inner) else None
        return FLOAT if annotation is float else None

    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    trusted = cls.__module__.startswith("lazymc.") or hasattr(cls, "step")
    return {field.name: parse(field.type) for field in fields if trusted}


def list_type(cls: type, item: Type, origin: str) -> Object:
    """The type of a list, as `library.lists` lays it out."""
    items, made = Object(Buffer, origin=origin), Object(cls, origin=origin)
    items.slot("item").grow(item)
    for name, of in (("_size", INT), ("_capacity", INT), ("_items", items)):
        made.slot(name).grow(of)
    return made


def array_type(dtype: type, ndim: int) -> Type:
    """The type of a contiguous array, as `library.arrays` lays it out."""
    shape = struct(tuple, positions(ndim), (INT,) * ndim)
    return struct(np.ndarray, ("_items", "shape", "_strides"), (POINTERS[dtype], shape, NONE))


def type_from(of: Any, origin: str, mutated_keys: set[tuple[str, ...]]) -> Type:
    """A fresh type for the values that have a signature."""
    if isinstance(of, Type):
        return of

    def build(part: Signature) -> Type:
        return type_from(part, origin, mutated_keys)

    def any_of(parts: Iterable[Signature]) -> Type:
        return functools.reduce(join, map(build, parts), NEVER)

    def boxed(content: Type) -> Type:
        if not needs_box(content):
            return content
        box = Object(Box)
        box.slot("value").grow(content)
        return box

    head, *rest = of
    if head is struct and rest[0] is dict and rest[1] in mutated_keys:
        head, rest = dict, [(STR,), rest[2]]
    if head is struct:
        return struct(rest[0], rest[1], tuple(boxed(build(part)) for part in rest[2]))
    if head is np.ndarray:
        return array_type(*rest)
    if head in (list, tuple):
        return list_type(head, any_of(rest[0]), origin)
    if head is Object:
        made = Object(rest[0], first_type(rest[0]), origin)
        fields = zip(rest[1], map(build, rest[2]))
    else:
        made = Object(head, origin=origin)
        lists = (list_type(list, item, origin) for item in (any_of(rest[0]), any_of(rest[1]), INT))
        fields = zip(("_keys", "_values", "_table"), lists)
    for name, field in fields:
        made.slot(name).grow(field)
    return made
