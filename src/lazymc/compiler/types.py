"""The types of compiled values, and `join`, which finds one type that holds two.

Immutable values have structural types, which are interned, so `is` compares them. A mutable value
has the type of the place that made it, with a `Slot` for each field that grows to hold all that is
ever stored there. Two such types that meet are merged for good.
"""

from collections.abc import Hashable, Iterator
from functools import partial
from types import MethodType
from typing import Any, Protocol, TypeGuard, TypeVar
from weakref import WeakValueDictionary

import numpy as np

DEEPEST = 6  # structs nested deeper than this are boxed, which keeps the set of types finite

T = TypeVar("T")

_interned: WeakValueDictionary[Any, Any] = WeakValueDictionary()


def interned(key: object, cls: type[T], *args: Any) -> T:
    """The one type with a key, made from `args` if there is none yet.

    A key has only the ids of other types. Their slots lead to the IR that uses this type, so a key
    that held them would keep a whole program alive.
    """
    found: T = _interned.get(key) or _interned.setdefault(key, cls(*args))
    return found


class Type:
    """The base of all types."""

    key: Hashable  # a union has at most one member with each key
    depth = 0


class Scalar(Type):
    """One machine word."""

    def __init__(self, name: str, cls: type | None, key: str | None = None) -> None:
        self.name, self.cls, self.key = name, cls, key or name

    def __repr__(self) -> str:
        return self.name


NEVER: Type = Scalar("never", None)  # of a value that is never made; the start of every slot
BOOL = Scalar("bool", bool, "number")
INT = Scalar("int", int, "number")
FLOAT = Scalar("float", float, "number")
NUM = Scalar("number", float, "number")  # a bool, an int or a float: see `compiler.mixed`
STR = Scalar("str", str)  # held as its `text_code`
OPAQUE = Scalar("object", object)  # a handle on an object that stays in CPython
ADDRESS = Scalar("address", None)
SCALARS: dict[type, Scalar] = {bool: BOOL, int: INT, float: FLOAT, str: STR}


class Const(Type):
    """One value, known while compiling. It takes no space."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.scalar = SCALARS.get(type(value))
        self.key = self.scalar.key if self.scalar else self

    def __repr__(self) -> str:
        return f"<{getattr(self.value, '__name__', None) or repr(self.value)}>"


def const(value: Any) -> Const:
    """The type of exactly this value."""
    key = (type(value), repr(value)) if type(value) in SCALARS else id(value)
    return interned(key, Const, value)


class Unbound:
    """Stands for the value of a variable or attribute that has not been set."""


UNBOUND, NONE, TRUE, FALSE = const(Unbound), const(None), const(True), const(False)


class Pointer(Type):
    """The elements of an array."""

    def __init__(self, item: Scalar) -> None:
        self.item, self.key = item, self

    def __repr__(self) -> str:
        return f"*{self.item}"


POINTERS: dict[type, Pointer] = {cls: Pointer(SCALARS[cls]) for cls in (bool, int, float, str)}


class Struct(Type):
    """An immutable value with named fields: a tuple, frozen record, closure, array header, ...

    `kind` is its Python class, or the code of a closure or generator.
    """

    def __init__(self, kind: Any, names: tuple[str, ...], fields: tuple[Type, ...]) -> None:
        self.kind, self.names, self.fields = kind, names, fields
        self.key = self if kind is np.ndarray else (kind, names)
        if kind in (MethodType, partial):  # each function keeps to its own arguments
            self.key = (kind, fields[0].key)
        self.depth = 1 + max((field.depth for field in fields), default=0)
        self.wide: Type | None = None

    def __repr__(self) -> str:
        return f"{self.kind.__name__}({', '.join(map(repr, self.fields))})"


def struct(kind: Any, names: tuple[str, ...], fields: tuple[Type, ...]) -> Struct:
    """The struct type with these fields."""
    return interned((kind, names, *map(id, fields)), Struct, kind, names, fields)


def positions(count: int) -> tuple[str, ...]:
    """The field names of a tuple."""
    return tuple(map(str, range(count)))


class Union(Type):
    """One of several types, with a tag that says which. Zeroed memory is the first."""

    def __init__(self, members: tuple[Type, ...]) -> None:
        self.members, self.key = members, self
        self.depth = max(member.depth for member in members)

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.members))


def union(members: tuple[Type, ...]) -> Type:
    """The type of a value that has one of these types, whose keys differ."""
    if len(members) <= 1:
        return members[0] if members else NEVER
    return interned((Union, *map(id, members)), Union, members)


def members_of(of: Type) -> tuple[Type, ...]:
    """The types that a value may have at run time."""
    return of.members if isinstance(of, Union) else () if of is NEVER else (of,)


class Reader(Protocol):
    """Something worked out from the type of a slot, and to be redone when that grows."""

    stale: bool


class Slot:
    """A place whose type grows to hold everything that is put there."""

    only_floats = False  # whether it turns ints and bools into floats, as an `array("d")` does

    def __init__(self, start: Type = NEVER) -> None:
        self._type = start
        self.readers: list[Reader] = []
        self.moved_to: Slot | None = None

    @property
    def type(self) -> Type:
        return self.moved_to.type if self.moved_to else self._type

    def read(self, reader: Reader) -> Type:
        """The type so far. The reader is marked stale if it grows."""
        if self.moved_to:
            return self.moved_to.read(reader)
        self.readers.append(reader)
        return self._type

    def grow(self, extra: Type) -> None:
        """Make room for another type."""
        while not self.moved_to:
            before = self._type
            extra = join(before, extra)  # which may grow or move this very slot
            extra = FLOAT if self.only_floats and extra is NUM else extra
            if self._type is before and not self.moved_to:
                if extra is not before:
                    self._type = extra
                    self.wake()
                return
        self.moved_to.grow(extra)

    def wake(self) -> None:
        for reader in self.readers:
            reader.stale = True
        self.readers = []

    def absorb(self, other: "Slot") -> None:
        """Become the one slot behind both."""
        other.moved_to = self
        self.only_floats |= other.only_floats
        self.grow(other._type)
        if self.type is other._type:
            for reader in other.readers:
                self.read(reader)
        else:
            other.wake()


class Buffer:
    """The class of a run of items in memory, under a list. Its one slot is `item`."""


class Cell:
    """The class of a variable that closures share. Its one slot is `value`."""


class Box:
    """The class of a struct's field that is held by pointer. Its one slot is `value`."""


class Object(Type):
    """A pointer to mutable fields.

    Its `origins` may include "data", which must never change, and "state", which outlives a step.
    """

    def __init__(self, cls: type, start: Type = NEVER, origin: str = "") -> None:
        self.cls, self.key = cls, (Object, cls)
        self.start = start  # `UNBOUND` if a field can be read before it is set
        self.origins = {origin}
        self.slots: dict[str, Slot] = {}
        self.layout = Slot()  # its readers are woken when there is a new slot
        self.merged_into: Object | None = None

    @property
    def root(self) -> "Object":
        """The type that stands for all that have been merged with this one."""
        return self.merged_into.root if self.merged_into else self

    def slot(self, name: str) -> Slot:
        root = self.root
        if name not in root.slots:
            declared = name in getattr(root.cls, "__dataclass_fields__", (name,))
            root.slots[name] = Slot(root.start if declared else UNBOUND)
            root.layout.wake()
        return root.slots[name]

    def declare(self, name: str, of: Type) -> None:
        """Give a slot its first type. Programs share their state, so its floats stay floats."""
        self.slot(name).grow(of)
        self.slot(name).only_floats = of is FLOAT and "state" in self.origins

    def merge(self, other: "Object") -> None:
        mine, theirs = self.root, other.root
        if mine is not theirs:
            theirs.merged_into = mine
            mine.origins |= theirs.origins
            theirs.layout.wake()
            for name, slot in list(theirs.slots.items()):
                mine.slot(name).absorb(slot)

    def __repr__(self) -> str:
        return self.cls.__name__


def is_object(of: Type, cls: type) -> bool:
    """Whether a type is that of a mutable instance of exactly this class."""
    return isinstance(of, Object) and of.cls is cls


def is_struct(of: Type, kind: Any) -> TypeGuard[Struct]:
    """Whether a type is that of a struct of exactly this kind."""
    return isinstance(of, Struct) and of.kind is kind


def item_type(of: Type) -> Type:
    """What a buffer, or the memory of an array, holds."""
    if isinstance(of, Pointer):
        return of.item
    assert isinstance(of, Object)
    return of.slot("item").type


def widened(of: Type) -> Type:
    """A type without the numbers and strings that it knows by value."""
    if isinstance(of, Const):
        return of.scalar or of
    if isinstance(of, Struct) and of.kind is not np.ndarray:
        if of.wide is None:
            of.wide = struct(of.kind, of.names, tuple(map(widened, of.fields)))
        return of.wide
    if isinstance(of, Union):
        return union(tuple(map(widened, of.members)))
    return of


def join(a: Type, b: Type) -> Type:
    """A type that holds both. It is `a` itself if that is enough."""
    if a is b or b is NEVER:
        return a
    if a is NEVER:
        return b
    joined = {member.key: member for member in members_of(a)}
    for member in members_of(b):
        joined[member.key] = join_alike(joined.get(member.key, member), member)
    return union(tuple(joined.values()))


def join_alike(a: Type, b: Type) -> Type:
    """The join of two types with the same key."""
    if a is b:
        return a
    if isinstance(a, Object) and isinstance(b, Object):
        a.merge(b)
        return a
    if isinstance(a, Struct) and isinstance(b, Struct):
        return struct(a.kind, a.names, tuple(map(join_fields, a.fields, b.fields)))
    return widened(a) if widened(a) is widened(b) else NUM


def join_fields(a: Type, b: Type) -> Type:
    """The join of two fields of structs, either of which may be boxed."""
    if is_object(a, Box) == is_object(b, Box):
        return join(a, b)
    box, content = (a, b) if is_object(a, Box) else (b, a)
    assert isinstance(box, Object)
    box.slot("value").grow(widened(content))
    return box


def needs_box(field: Type) -> bool:
    """Whether a field may be part of a recursive value, and so must be held by pointer."""
    if isinstance(field, Union):
        return any(isinstance(m, Struct) and m.kind is not np.ndarray for m in field.members)
    return field.depth >= DEEPEST


def reachable(of: Type, seen: set[Type] | None = None) -> Iterator[Type]:
    """A type and all the types within it."""
    seen = set() if seen is None else seen
    if of in seen:
        return
    seen.add(of)
    yield of
    if isinstance(of, Object):
        inner = tuple(slot.type for slot in of.root.slots.values())
    else:
        inner = getattr(of, "fields", None) or getattr(of, "members", ())
    for part in inner:
        yield from reachable(part, seen)
