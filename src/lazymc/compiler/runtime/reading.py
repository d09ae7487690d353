"""The words of a type into Python objects."""

import array
import functools
import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.layout import WORD, field_range, object_fields, places, words
from lazymc.compiler.mixed import decode
from lazymc.compiler.primitives import TEXTS
from lazymc.compiler.runtime.memory import EVERYTHING, ORIGIN, view
from lazymc.compiler.runtime.writing import WORD_DTYPES, array_kind, packing
from lazymc.compiler.signatures import KEYED, LINKED, READ_ONLY, column_mark
from lazymc.compiler.types import (
    BOOL,
    FLOAT,
    INT,
    NEVER,
    NUM,
    OPAQUE,
    STR,
    Box,
    Cell,
    Const,
    Object,
    Struct,
    Type,
    Unbound,
    Union,
    is_object,
    item_type,
)


@dataclass(slots=True)
class Reading:
    """One reading of some values.

    An object that was written from an original is read back into it. Arrays are copied, unless
    they are among `arrays` or `columns`; each copy is noted in `copies`, with its source.
    """

    handles: list[Any]
    data_handles: list[Any]
    owned: Callable[[int], bool]
    originals: dict[int, Any]
    arrays: dict[int, Any] = field(default_factory=dict)
    columns: dict[int, Any] = field(default_factory=dict)
    done: dict[int, Any] = field(default_factory=dict)  # all that can be changed, by address
    lists: dict[int, Object] = field(default_factory=dict)  # the types of those that are lists
    copies: list[tuple[bytearray, memoryview]] = field(default_factory=list)


Reader = Callable[[Sequence[Any], Reading], Any]


def take(address: int, kinds: str) -> tuple[Any, ...]:
    """Read words from memory."""
    return packing(kinds).unpack_from(EVERYTHING, address - ORIGIN)


def from_handle(found: Sequence[Any], reading: Reading) -> Any:
    return reading.handles[found[0]] if found[0] >= 0 else reading.data_handles[-1 - found[0]]


BLANKS: dict[type, Callable[[], Any]] = {Cell: CellType, frozenset: set}
FROM_WORD: dict[Type, Callable[[int], Any]] = {BOOL: bool, STR: TEXTS.__getitem__}
SCALAR_READERS: dict[Type, Reader] = {
    **dict.fromkeys((INT, FLOAT), lambda found, reading: found[0]),
    NUM: lambda found, reading: decode(found[0]),
    BOOL: lambda found, reading: bool(found[0]),
    STR: lambda found, reading: TEXTS[found[0]],
    OPAQUE: from_handle,
    NEVER: lambda found, reading: Unbound,
    LINKED: lambda found, reading: reading.originals[found[1]],
}


class Readers:
    """The reader of each type, made when it is first needed."""

    def __init__(self) -> None:
        self.made = dict(SCALAR_READERS)
        self.lock = threading.RLock()  # or another thread could call one that is not yet made

    def of(self, of: Type) -> Reader:
        with self.lock:
            if of not in self.made:
                self.made[of] = lambda found, r: self.made[of](found, r)  # for recursion
                self.made[of] = self.make(of)
            return self.made[of]

    def make(self, of: Type) -> Reader:
        if isinstance(of, Const):
            return lambda found, reading: of.value
        if isinstance(of, Union):
            arms = [(self.of(member), places(of, member)) for member in of.members]
            return lambda found, r: arms[found[0]][0]([found[i] for i in arms[found[0]][1]], r)
        if isinstance(of, Object):
            return self.sequence(of) if of.cls in (list, tuple) else self.object(of)
        assert isinstance(of, Struct)
        if of.kind is np.ndarray:
            return array_reader(of)
        parts = [(self.of(field), field_range(of, i)) for i, field in enumerate(of.fields)]
        build = builder(of)

        def read_struct(found: Sequence[Any], reading: Reading) -> Any:
            made = build([read(found[span], reading) for read, span in parts])
            if of.kind is dict:
                reading.done[id(made)] = made
            return made

        return read_struct

    def sequence(self, of: Object) -> Reader:
        item = item_type(of.slot("_items").type)
        kinds: Any = words(item)
        read_item, header, numbers = self.of(item), packing("qpq"), item in (INT, FLOAT, NUM)

        def read(found: Sequence[Any], reading: Reading) -> Any:
            if found[0] in reading.done:
                return reading.done[found[0]]
            _, address, size = header.unpack_from(EVERYTHING, found[0] - ORIGIN)
            original = reading.originals.get(found[0])
            if isinstance(original, array.array):
                del original[:]
                original.frombytes(view(address, size * WORD))
                items: Any = original
            elif not size:
                items = []
            elif numbers:
                items = view(address, size * WORD).cast(kinds).tolist()
                items = list(map(decode, items)) if item is NUM else items
            elif item in FROM_WORD:
                items = list(map(FROM_WORD[item], view(address, size * WORD).cast("q")))
            else:
                rows = (take(address + i * len(kinds) * WORD, kinds) for i in range(size))
                items = [read_item(row, reading) for row in rows]
            if of.cls is tuple:
                items = tuple(items)
            elif original is not None and items is not original:
                original[:], items = items, original
            reading.done[found[0]], reading.lists[found[0]] = items, of
            return items

        return read

    def object(self, of: Object) -> Reader:
        fields = object_fields(of)[0]
        kinds = "".join(words(held) for _, held in fields.values())
        parts = [
            (name, self.of(held), slice(first, first + len(words(held))))
            for name, (first, held) in fields.items()
        ]
        cls: Any = of.cls

        def read(found: Sequence[Any], reading: Reading) -> Any:
            (address,) = found
            if address in reading.done:
                return reading.done[address]
            row = take(address, kinds)
            if cls is Box:
                return parts[0][1](row, reading)
            made: Any = reading.originals.get(address)
            if made is None:
                made = BLANKS[cls]() if cls in BLANKS else cls.__new__(cls)
            reading.done[address] = made
            fill(made, {name: reader(row[span], reading) for name, reader, span in parts})
            if cls is frozenset:
                made = reading.done[address] = frozenset(made)
            return made

        return read


def fill(made: Any, fields: dict[str, Any]) -> None:
    """Make an object hold what compiled code has in its fields."""
    if type(made) is deque:
        deque.__init__(made, fields["_list"][fields["_first"] :], fields["maxlen"])
    elif type(made) in KEYED:
        fill_keyed(made, **fields)
    else:
        for name, value in fields.items():
            if value is not Unbound:
                object.__setattr__(made, "cell_contents" if type(made) is CellType else name, value)


def fill_keyed(made: Any, _keys: Any, _values: Any, _table: Any, _gone: Any, **others: Any) -> None:
    if isinstance(made, frozenset):
        return
    entries = list(zip(_keys, _values))
    if _gone:
        entries = [entries[position] for position in sorted(_table) if position >= 0]
    made.clear()
    made.update(dict(entries) if isinstance(made, dict) else [key for key, _ in entries])
    if isinstance(made, defaultdict):
        made.default_factory = others["default_factory"]


def builder(of: Struct) -> Callable[[list[Any]], Any]:
    """Makes the Python object for a struct from those of its fields."""
    kind, names = of.kind, of.names
    if kind is dict:
        return lambda values: dict(zip(names, values))
    if isinstance(kind, Routine):
        return functools.partial(function_from, of)
    if issubclass(kind, tuple):
        return functools.partial(tuple.__new__, kind)
    if kind in (slice, MethodType, super):
        return lambda values: kind(*values)
    if kind is functools.partial:
        return lambda values: kind(values[0], *values[1], **values[2])

    def record(values: list[Any]) -> Any:
        made = object.__new__(kind)
        fill(made, dict(zip(names, values)))
        return made.__python__() if hasattr(kind, "__python__") else made

    return record


def function_from(of: Struct, values: list[Any]) -> FunctionType:
    routine = of.kind
    held = {
        name: value if is_object(field, Cell) else CellType(*[value][: value is not Unbound])
        for name, field, value in zip(of.names, of.fields, values)
    }
    cells = tuple(held.get(name) or CellType() for name in routine.code.co_freevars)
    defaults = {name[1:]: cell.cell_contents for name, cell in held.items() if name[0] == "="}
    positional = tuple(defaults.pop(name) for name in routine.positional if name in defaults)
    function = FunctionType(routine.code, routine.scope, None, positional, cells)
    function.__kwdefaults__ = defaults
    return function


def array_reader(of: Struct) -> Reader:
    cls, ndim = array_kind(of)
    dtype, column = np.dtype(WORD_DTYPES[cls]), column_mark(of)

    def read(found: Sequence[Any], reading: Reading) -> Any:
        address, shape, steps = found[0], tuple(found[1 : ndim + 1]), found[ndim + 1 :]
        whole = (reading.columns if column else reading.arrays).get(address)
        if whole is not None and whole.shape == shape and not steps:
            return whole
        if 0 in shape:
            return np.empty(shape, cls)
        before, size, strides = 0, math.prod(shape), None
        if steps:
            reaches = [(length - 1) * step for length, step in zip(shape, steps)]
            before, size = -sum(x for x in reaches if x < 0), 1 + sum(map(abs, reaches))
            strides = [step * WORD for step in steps]
        start = address - ORIGIN - before * WORD
        memory = EVERYTHING[start : start + size * WORD]
        copy: Any = bytearray(memory)  # it may be kept after the arena has been reused
        if reading.owned(address) and cls is not bool and READ_ONLY not in of.names:
            reading.copies.append((copy, memory))
            return np.ndarray(shape, dtype, copy, before * WORD, strides)
        numbers: Any = np.ndarray(shape, dtype, copy, before * WORD, strides)
        numbers = numbers.astype(cls, copy=False)
        numbers.flags.writeable = False  # a change would be lost
        return numbers

    return read
