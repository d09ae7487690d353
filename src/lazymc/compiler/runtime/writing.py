"""Python objects into the words of a type."""

import array
import functools
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazymc.compiler.layout import WORD, object_fields, places, words
from lazymc.compiler.library.dicts import FEW, table_of
from lazymc.compiler.library.sets import LISTED, NO_SLOT, SMALLEST_TABLE, slot_of
from lazymc.compiler.mixed import encode
from lazymc.compiler.primitives import text_code
from lazymc.compiler.reflection import attributes
from lazymc.compiler.runtime.memory import EVERYTHING, ORIGIN, Heap
from lazymc.compiler.signatures import (
    DICTS,
    KEYED,
    LINKED,
    Labels,
    as_array,
    column_kind,
    column_mark,
    is_always_opaque,
    is_labels,
    signature,
    stand_in_record,
)
from lazymc.compiler.types import (
    BOOL,
    FLOAT,
    INT,
    NEVER,
    NUM,
    OPAQUE,
    STR,
    Box,
    Const,
    Object,
    Pointer,
    Struct,
    Type,
    Unbound,
    Union,
    item_type,
)

Writer = Callable[[Any, Heap], Sequence[Any]]
Filler = Callable[[Any, int, Heap], None]
SHORT = 64  # a list this short is packed faster than NumPy converts it
BOOLS, INTS, FLOATS = (bool, np.bool_), (int, np.integer), (float, np.floating)
ACCEPTED: dict[Type, tuple[type, ...]] = {BOOL: BOOLS, INT: INTS, FLOAT: FLOATS}
ACCEPTED[NUM] = BOOLS + INTS + FLOATS
PLAIN: dict[Type, type] = {BOOL: bool, INT: int, FLOAT: float}
STAND_INS = ((array.array, list), (range, tuple))
WORD_DTYPES = {bool: np.int64, int: np.int64, float: np.float64}


class Mismatch(Exception):
    """A value does not have the type that compiled code expects."""


@functools.cache
def packing(kinds: str) -> struct.Struct:
    return struct.Struct(kinds.replace("b", "q").replace("p", "q"))


def put(address: int, kinds: str, values: Sequence[Any]) -> None:
    """Write words to memory."""
    try:
        packing(kinds).pack_into(EVERYTHING, address - ORIGIN, *values)
    except struct.error as error:  # an integer is too large
        raise Mismatch from error


def expect(holds: bool) -> None:
    if not holds:
        raise Mismatch


def write_handle(value: Any, heap: Heap) -> Sequence[Any]:
    """A handle, for a result that compiled code could not hold itself."""
    cls: Any = type(value)
    expect(is_always_opaque(cls) or signature(value, constants=False) is OPAQUE)
    return (heap.handle(value),)


def write_mixed(value: Any, heap: Heap) -> Sequence[Any]:
    expect(
        isinstance(value, FLOATS + BOOLS) or (isinstance(value, INTS) and abs(int(value)) <= 2**53)
    )
    return (encode(value),)


def array_kind(of: Struct) -> tuple[type, int]:
    """The class of an array's elements, and its number of axes."""
    items, shape = of.fields[:2]
    assert isinstance(items, Pointer) and items.item.cls
    return items.item.cls, len(words(shape))


class Writers:
    """The writer of each type, made when it is first needed.

    If `strict`, an int is no float: what comes from a call must have the very type expected.
    """

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.made: dict[Type, Writer] = {}
        self.lock = threading.RLock()  # or another thread could call one that is not yet made

    def of(self, of: Type) -> Writer:
        with self.lock:
            if of not in self.made:
                self.made[of] = lambda value, heap: self.made[of](value, heap)  # for recursion
                self.made[of] = self.make(of)
            return self.made[of]

    def make(self, of: Type) -> Writer:
        if isinstance(of, Union):
            return self.union(of)
        if isinstance(of, Struct):
            return self.array(of) if of.kind is np.ndarray else self.struct(of)
        if isinstance(of, Object):
            return self.object(of)
        if of is OPAQUE:
            return write_handle if self.strict else lambda value, heap: (heap.handle(value),)
        if of is NUM:
            return write_mixed
        accepted = ACCEPTED.get(of if self.strict or of is not FLOAT else NUM, ())
        refused = bool if self.strict and of is INT else None

        def write(value: Any, heap: Heap) -> Sequence[Any]:
            if isinstance(value, accepted) and type(value) is not refused:
                return (bool(value) if of is BOOL else value,)
            if of is STR and isinstance(value, str):
                return (text_code(value),)
            expect(isinstance(of, Const) and value is of.value)
            return ()

        return write

    def union(self, of: Union) -> Writer:
        blank = [0] * len(words(of))
        arms = sorted(enumerate(of.members), key=lambda pair: pair[1] is not OPAQUE)

        def write(value: Any, heap: Heap) -> Sequence[Any]:
            for tag, member in arms:
                try:
                    expect(member is not OPAQUE or signature(value, not self.strict) is OPAQUE)
                    found = self.of(member)(value, heap)
                except Mismatch:
                    continue
                result = [tag, *blank[1:]]
                for place, word in zip(places(of, member), found):
                    result[place] = word
                return result
            raise Mismatch

        return write

    def struct(self, of: Struct) -> Writer:
        if of is LINKED:
            return lambda value, heap: value.link(heap)
        writers = [self.of(field) for field in of.fields]

        def write(value: Any, heap: Heap) -> Sequence[Any]:
            if of.kind is Labels and is_labels(value):
                value = Labels(tuple(value.tolist()))
            elif type(value) is not of.kind:
                value = stand_in_record(value)
            expect(type(value) is of.kind)
            if of.kind is dict:
                expect(tuple(value) == of.names)
                parts = list(value.values())
            else:
                parts = value if of.kind is tuple else [getattr(value, name) for name in of.names]
            expect(len(parts) == len(writers))
            return [word for writer, part in zip(writers, parts) for word in writer(part, heap)]

        return write

    def array(self, of: Struct) -> Writer:
        dtype, ndim = array_kind(of)
        kinds = {bool: "b", int: "iu", float: "f"}[dtype]
        usual, held = np.dtype(dtype), np.dtype(WORD_DTYPES[dtype])
        mark = column_mark(of)

        def write(value: Any, heap: Heap) -> Sequence[Any]:
            numbers = value
            if type(value) is not np.ndarray or value.dtype is not usual:
                numbers = as_array(value)
                expect(numbers is not None and numbers.dtype.kind in kinds)
            if numbers.ndim != ndim or column_kind(value, numbers) != mark:
                raise Mismatch
            return (heap.hold_array(np.asarray(numbers, held, "C"), value), *numbers.shape)

        return write

    def object(self, of: Object) -> Writer:
        """Writes an object, unless it has been met before."""
        root, size, cls = id(of.root), object_fields(of)[1] or 1, of.cls
        fill = self.sequence(of) if cls in (list, tuple) else self.fields(of)
        classes = {cls, *(other for other, usual in STAND_INS if usual is cls)}

        def write(value: Any, heap: Heap) -> Sequence[Any]:
            key, aliases = (id(value), root), heap.aliases
            if key in heap.written:
                heap.aliases += 1
                return (heap.written[key],)
            if type(value) not in classes and cls is not Box:
                raise Mismatch
            address = heap.written[key] = heap.allocate(size)
            heap.originals[address] = value
            fill(value, address, heap)
            if heap.aliases == aliases:
                heap.extents += (address, heap.free)
            return (address,)

        return write

    def fields(self, of: Object) -> Filler:
        """Writes an instance, a dict or a set at an address."""
        fields, cls = object_fields(of)[0], of.cls
        kinds = "".join(words(held) for _, held in fields.values())
        held = {name: field for name, (_, field) in fields.items() if field is not NEVER}
        writers = [(name, self.of(field), PLAIN.get(field)) for name, field in held.items()]

        def write(value: Any, address: int, heap: Heap) -> None:
            parts = parts_of(value, cls)
            found: list[Any] = []
            expect(parts.keys() <= held.keys())
            for name, writer, plain in writers:
                part = parts.get(name, Unbound)
                if type(part) is plain:
                    found.append(part)
                else:
                    found += writer(part, heap)
            put(address, kinds, found)

        return write

    def sequence(self, of: Object) -> Filler:
        """Writes a list or tuple at an address."""
        item = item_type(of.slot("_items").type)
        kinds, write_item, put_header = words(item), self.of(item), packing("qpq").pack_into
        cls, lax = PLAIN.get(item), not self.strict

        def write(values: Any, address: int, heap: Heap) -> None:
            size = len(values)
            if not size:
                items = address  # never read, since there is no room
            elif cls and lax and size <= SHORT and type(values[0]) is cls:
                put(items := heap.allocate(size), kinds * size, values)
            elif cls and (lax or set(map(type, values)) <= {float} & {cls}):
                items = heap.hold(np.array(values, WORD_DTYPES[cls]))
            elif item is STR and set(map(type, values)) == {str}:
                items = heap.hold(np.array(list(map(text_code, values)), np.int64))
            else:
                items = heap.allocate(len(kinds) * size)
                for i, value in enumerate(values):
                    put(items + i * len(kinds) * WORD, kinds, write_item(value, heap))
            put_header(EVERYTHING, address - ORIGIN, size, items, size)  # its capacity comes first

        return write


@functools.lru_cache(16)
def known_table(keys: tuple[Any, ...]) -> tuple[int, ...]:
    """Chains hand over the same keys batch after batch, and hashing them here is slow."""
    return tuple(table_of(keys))


def parts_of(value: Any, cls: type) -> dict[str, Any]:
    """The fields of an object, as compiled code names them."""
    if cls is Box:
        return {"value": value}
    if cls not in KEYED:
        return attributes(value)
    keys = list(value)
    table = list(known_table(tuple(keys))) if len(keys) > FEW else []
    values = list(value.values()) if cls in DICTS else [None] * len(keys)
    parts: dict[str, Any] = {"_keys": keys, "_values": values, "_table": table, "_gone": None}
    if cls not in DICTS:
        slots = list(map(slot_of, keys))
        largest = max(slots, default=0) if slots == sorted(slots) else NO_SLOT
        parts |= {"_order": LISTED, "_largest": largest, "_room": SMALLEST_TABLE}
    return parts | ({"default_factory": value.default_factory} if cls is defaultdict else {})
