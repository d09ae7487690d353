"""The types of Python objects that compiled code is given.

A signature is a hashable description of a value's type. Two values with one signature can use the
same machine code.
"""

import array
import dataclasses
import enum
import functools
import typing
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from types import MethodType
from typing import Any, TypeAlias

import numpy as np

from lazymc.compiler.primitives import RECORD_MAKERS
from lazymc.compiler.reflection import (
    attributes,
    has_generated_init,
    is_constant,
    is_transparent,
    struct_fields,
)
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
    Const,
    Object,
    Struct,
    Type,
    const,
    is_struct,
    join,
    needs_box,
    positions,
    struct,
)
from lazymc.deferred import dataclass

Signature: TypeAlias = Any  # a `Type`, or a hashable tuple that starts with a class
LONGEST_STRUCT = 16  # longer tuples and dicts are held like lists
DTYPES = {"b": bool, "i": int, "u": int, "f": float}
NUMBERS: dict[type, Type] = {np.bool_: BOOL, np.integer: INT, np.floating: FLOAT, np.str_: STR}
PARTIAL = ("func", "args", "keywords")
DICTS = (dict, Counter, defaultdict, OrderedDict)
KEYED = (*DICTS, set, frozenset)  # the classes that `library.dicts` lays out
DEEPEST_DATA = 60
READ_ONLY = "_read_only"  # a field that only such views have
WHOLE, LABELLED, GAPS = "whole", "labelled", "gaps"


class Linked:
    """A callable that is compiled on its own, and that compiled code calls by pointer."""

    call: Callable[[Any], None]


LINKED = struct(Linked, ("code", "data"), (ADDRESS, ADDRESS))


@dataclass(frozen=True)
class Labels:
    """How compiled code holds an array of strings. `library.labels` has its methods."""

    stands_for: typing.ClassVar[type] = np.ndarray
    texts: tuple[str, ...]

    def __python__(self) -> Any:
        return np.array(self.texts)


def is_labels(value: Any) -> bool:
    """Whether a value is an array of strings with one axis."""
    if type(value) is not np.ndarray or value.ndim != 1:
        return False
    kind = value.dtype.kind
    return kind == "U" or (kind == "O" and set(map(type, value)) == {str})


def stand_in_record(value: Any) -> Any:
    """How compiled code holds an object of another library, if it knows it; or else None."""
    package = ".".join(str(type(value).__module__).split(".")[:2])
    return RECORD_MAKERS[package](value) if package in RECORD_MAKERS else None


@functools.cache
def is_always_opaque(cls: Any) -> bool:
    """Whether every instance of a class is held by a handle. It may say no when in doubt."""
    known = cls.__module__.partition(".")[0] in ("builtins", "numpy", "collections", "array")
    special = issubclass(cls, (enum.Enum, Linked)) or cls.__name__ == "Series"
    return not (known or special or is_transparent(cls))


def first_type(cls: Any) -> Type:
    """What the fields of a new instance hold: `UNBOUND`, unless all are set as it is made."""
    whole = has_generated_init(cls) and all(field.init for field in dataclasses.fields(cls))
    return NEVER if whole else UNBOUND


def as_array(value: Any) -> Any:
    """The array of numbers that compiled code sees for an array or a column; None if neither."""
    if type(value) is not np.ndarray:
        if type(value).__name__ != "Series":
            return None
        if has_labels(value) and (value.index.dtype.kind not in "iuM" or value.hasnans):
            return None
        value = np.asarray(value)
    return value if value.dtype.kind in DTYPES and value.dtype != np.uint64 else None


def has_labels(column: Any) -> bool:
    """Whether a column has an index of its own, so that `column[i]` is not item i."""
    labels = getattr(column, "index", None)
    return labels is not None and not np.array_equal(labels, np.arange(len(column)))


def column_kind(value: Any, numbers: Any) -> str:
    """What `numbers` stand for: "" for an array, or else a `WHOLE`, `LABELLED` or `GAPS` column."""
    if type(value) is np.ndarray:
        return ""
    return GAPS if np.isnan(numbers).any() else LABELLED if has_labels(value) else WHOLE


@functools.cache
def narrow_range(dtype: Any) -> range | None:
    """The values of an integer dtype, if NumPy's arithmetic on it wraps sooner than on `int64`."""
    if dtype.kind not in "iu" or dtype == np.int64:
        return None
    return range(np.iinfo(dtype).min, min(np.iinfo(dtype).max + 1, 2**63 - 1))


def numpy_parts(of: Signature) -> Iterator[Signature]:
    """The signatures of the arrays and NumPy scalars within one. Each ends in a `narrow_range`."""
    if type(of) is tuple and of:
        if of[0] is np.ndarray or of[0] is np.generic:
            yield of
        else:
            for part in of:
                yield from numpy_parts(part)


def signature(value: Any, constants: bool = True) -> Signature:
    """The signature of a value. Functions and classes are `constants`, or else handles."""
    return Survey(constants).of(value)


class Survey:
    """One walk through a value. Whatever leads to a cycle, or too deep, stays in CPython."""

    def __init__(self, constants: bool) -> None:
        self.constants = constants
        self.done: dict[int, tuple[Any, Signature]] = {}  # each value is kept alive with its id
        self.tangled: set[int] = set()
        self.path: list[int] = []

    def of(self, value: Any) -> Signature:
        cls, key = type(value), id(value)
        if cls in SCALARS:
            return OPAQUE if cls is int and not -(2**63) <= value < 2**63 else SCALARS[cls]
        if isinstance(value, np.generic):
            found = next((of for kind, of in NUMBERS.items() if isinstance(value, kind)), None)
            return (np.generic, found, narrow_range(value.dtype)) if found else OPAQUE
        if value is None or isinstance(value, enum.Enum) or (self.constants and is_constant(value)):
            return const(value)
        if key in self.tangled or key in self.path or len(self.path) > DEEPEST_DATA:
            self.tangled.update(self.path)
            return OPAQUE
        if key not in self.done:
            self.path.append(key)
            found = self.container(value, cls) or self.instance(value, cls)
            self.path.pop()
            # A struct has no identity to lose, so it may hold handles.
            if key in self.tangled and found is not OPAQUE and found[0] is not Struct:
                found = OPAQUE
            self.done[key] = (value, found)
        return self.done[key][1]

    def each(self, values: Iterable[Any]) -> tuple[Signature, ...]:
        return tuple(map(self.of, values))

    def distinct(self, values: Any) -> tuple[Signature, ...]:
        kinds = dict.fromkeys(map(type, values))
        if kinds.keys() <= {float, str, bool}:
            return tuple(SCALARS[kind] for kind in kinds)
        return tuple(dict.fromkeys(self.each(values)))

    def container(self, value: Any, cls: type) -> Signature:
        """The signature of an array or a builtin collection; None for other values."""
        if (numbers := as_array(value)) is not None:
            held = (DTYPES[numbers.dtype.kind], numbers.ndim, column_kind(value, numbers))
            in_order = numbers.ndim < 2 or numbers.flags.c_contiguous
            return (np.ndarray, *held, in_order, narrow_range(numbers.dtype))
        if is_labels(value):
            return (Struct, Labels, ("texts",), ((tuple, (STR,)),))
        if cls is array.array:
            return (list, (FLOAT if value.typecode == "d" else INT,))
        if cls is tuple and len(value) <= LONGEST_STRUCT:
            return (Struct, tuple, positions(len(value)), self.each(value))
        if cls in (list, tuple, range):
            return (tuple if cls is range else cls, self.distinct(value))
        if cls is dict and 0 < len(value) <= LONGEST_STRUCT and set(map(type, value)) == {str}:
            return (Struct, dict, tuple(value), self.each(value.values()))
        if cls in (set, frozenset):
            return (cls, self.distinct(value), (NONE,))
        if cls in DICTS:
            factory = self.of(getattr(value, "default_factory", None))
            return (cls, self.distinct(value), self.distinct(value.values()), factory)
        return None

    def instance(self, value: Any, cls: Any) -> Signature:
        if isinstance(value, Linked):
            return LINKED
        if self.constants and cls is MethodType:
            parts = self.each((value.__func__, value.__self__))
            return (Struct, cls, ("__func__", "__self__"), parts)
        if self.constants and cls is functools.partial:
            keywords = (Struct, dict, tuple(value.keywords), self.each(value.keywords.values()))
            return (Struct, cls, PARTIAL, (*self.each((value.func, value.args)), keywords))
        if self.constants and (record := stand_in_record(value)):
            parts = self.of(record._family), OPAQUE
            return (Struct, type(record), struct_fields(type(record)), parts)
        if is_constant(value) or not is_transparent(cls):
            return OPAQUE
        if (names := struct_fields(cls)) is not None:
            return (Struct, cls, names, self.each(getattr(value, name) for name in names))
        held, declared = attributes(value), annotated_fields(cls)
        found = (declared.get(name) or self.of(item) for name, item in held.items())
        return (Object, cls, tuple(held), tuple(found))


@functools.cache
def annotated_fields(cls: Any) -> dict[str, Signature]:
    """The fields whose annotations say all there is to say, whatever they hold just now.

    Only containers of numbers count, and floats: those are what an empty list or a 0 would hide.
    """

    def item(annotation: Any) -> Signature:
        fields = tuple(map(SCALARS.get, typing.get_args(annotation)))
        if typing.get_origin(annotation) is tuple and all(fields):
            return (Struct, tuple, positions(len(fields)), fields)
        return SCALARS.get(annotation) or parse(annotation)

    def parse(annotation: Any) -> Signature:
        origin, args = typing.get_origin(annotation), typing.get_args(annotation)
        if origin in (list, dict):
            inner = list(map(item, args))
            return (origin, *((each,) for each in inner)) if all(inner) else None
        return FLOAT if annotation is float else None

    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    trusted = cls.__module__.startswith("lazymc.") or hasattr(cls, "step")
    return {field.name: parse(field.type) for field in fields if trusted}


def list_type(cls: type, item: Type, origin: str) -> Object:
    """The type of a list, as `library.lists` lays it out."""
    items, made = Object(Buffer, origin=origin), Object(cls, origin=origin)
    items.declare("item", item)
    for name, of in (("_size", INT), ("_capacity", INT), ("_items", items)):
        made.slot(name).grow(of)
    return made


def array_type(dtype: type, ndim: int, column: str = "") -> Type:
    """The type of a contiguous array, as `library.arrays` lays it out. A column's has a mark."""
    shape = struct(tuple, positions(ndim), (INT,) * ndim)
    fields = {"_items": POINTERS[dtype], "shape": shape, "_strides": NONE}
    fields |= {"_column": const(column)} if column else {}
    return struct(np.ndarray, tuple(fields), tuple(fields.values()))


def column_mark(of: Type) -> str:
    """The `column_kind` of the values of a type."""
    mark = of.fields[-1] if is_struct(of, np.ndarray) and "_column" in of.names else None
    return str(mark.value) if isinstance(mark, Const) else ""


def type_from(
    of: Any,
    origin: str,
    mutated_keys: set[tuple[str, ...]],
    inner: Callable[[Signature], Type] | None = None,
) -> Type:
    """A fresh type for the values that have a signature. `inner` may give those of its parts."""
    if isinstance(of, Type):
        return of

    def build(part: Signature) -> Type:
        return inner(part) if inner else type_from(part, origin, mutated_keys)

    def any_of(parts: Iterable[Signature]) -> Type:
        return functools.reduce(join, map(build, parts), NEVER)

    def boxed(content: Type) -> Type:
        if not needs_box(content):
            return content
        box = Object(Box)
        box.slot("value").grow(content)
        return box

    head, *rest = of
    if head is Struct and rest[0] is dict and rest[1] in mutated_keys:
        head, rest = dict, [(STR,), rest[2], NONE]
    if head is Struct:
        return struct(rest[0], rest[1], tuple(boxed(build(part)) for part in rest[2]))
    if head is np.ndarray:
        return array_type(*rest[:3])
    if head is np.generic:
        return build(rest[0])
    if head in (list, tuple):
        return list_type(head, any_of(rest[0]), origin)
    if head is Object:
        made = Object(rest[0], first_type(rest[0]), origin)
        fields = zip(rest[1], map(build, rest[2]))
    else:
        made = Object(head, origin=origin)
        lists = (build((list, items)) for items in (rest[0], rest[1], (INT,)))
        fields = zip(("_keys", "_values", "_table"), lists)
        made.slot("_gone").grow(NONE)
        for name in ("_order", "_largest", "_room") if head in (set, frozenset) else ():
            made.slot(name).grow(INT)
        if head is defaultdict:
            made.slot("default_factory").grow(build(rest[2]))
    for name, field in fields:
        made.declare(name, field)
    return made
