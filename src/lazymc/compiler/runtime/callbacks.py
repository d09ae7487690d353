"""The CPython end of a call from compiled code."""

import ctypes
import itertools
import operator
import threading
import warnings
from collections import deque
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from lazymc.compiler.backend.machine_code import optimise_at
from lazymc.compiler.backend.tiers import HOT
from lazymc.compiler.layout import WORD, Context, field_range, words
from lazymc.compiler.library.rows import held
from lazymc.compiler.primitives import AWAITED, text_code
from lazymc.compiler.reflection import attributes
from lazymc.compiler.runtime.loans import Loans, is_shared
from lazymc.compiler.runtime.memory import EVERYTHING, ORIGIN, TOP, Arena, Heap, Loan, Memory, view
from lazymc.compiler.runtime.reading import Reading, take
from lazymc.compiler.runtime.recalling import Recall
from lazymc.compiler.runtime.unit import Loaded
from lazymc.compiler.runtime.writing import Mismatch, array_kind, packing, put
from lazymc.compiler.signatures import array_type, column_mark, signature
from lazymc.compiler.sites import SHARED, MethodCaller, Site, is_flat, is_inert
from lazymc.compiler.tables import READERS, ROWS, is_reader, is_table
from lazymc.compiler.types import (
    FLOAT,
    INT,
    OPAQUE,
    Const,
    Type,
    const,
    is_struct,
    item_type,
    positions,
    struct,
)

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
NUMBERS: set[Type] = {INT, FLOAT}
VECTORS = {array_type(float, 1): np.float64, array_type(int, 1): np.int64}
Finisher = Callable[[list[Any], int], None]
Handler = Callable[[int], int | None]
MUTATORS = (setattr, delattr, operator.setitem, operator.delitem)
RUNS = Context.RUNS.value
MOST_TYPES = 8  # of the results of one call

_filters = threading.RLock()  # the filters of warnings are shared by all threads


class Changed(Exception):
    """A call changed a copy of a list or object, which compiled code would not get to see."""


class Callbacks:
    """Answers the calls of one thread. An exception abandons the step, so that CPython meets it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.arena = Arena(memory)
        self.units: dict[int, Loaded] = {}  # by the address of their data
        self.handlers: dict[tuple[int, int], Handler] = {}
        self.recall = Recall()
        self.loans = Loans()
        self.linked: set[Loaded] = set()  # the units that are models
        self.failed_at: Site | None = None
        self.interrupt: BaseException | None = None
        self.compiling_seconds = 0.0  # of the CPU, until the engine takes them
        self.function = CALLBACK(self.answer)
        self.address: int = ctypes.cast(self.function, ctypes.c_void_p).value or 0

    def answer(self, data: int, number: int, buffer: int) -> int:
        if number == HOT:
            return self.optimise(buffer)
        try:
            if self.recall.on:
                self.note_call(self.units[data].unit.blueprint.sites[number])
            handler = self.handlers.get((data, number))
            if handler is None:
                handler = self.handlers[data, number] = self.handler(self.units[data], number)
            answer = handler(buffer) or 1
            if self.loans.lent:
                site, run = self.units[data].unit.blueprint.sites[number], self.memory.context[RUNS]
                if not (site.pure or site.borrowed) and self.loans.changed(run):
                    raise Changed
            return answer
        except BaseException as error:
            self.loans.lent.clear()
            if self.rejects(self.units[data], error):
                self.memory.context[Context.RAISED] = text_code(type(error).__name__)
                return -1
            self.recall.results.clear()  # its run has not shown whether it makes other calls
            self.failed_at = self.units[data].unit.blueprint.sites[number]
            if isinstance(error, (KeyboardInterrupt, SystemExit)):
                self.interrupt = error
            return 0

    def optimise(self, cell: int) -> int:
        """Answer a part that has become hot. It goes on, whatever happens here."""
        try:
            self.compiling_seconds += optimise_at(cell)
        except BaseException as error:
            self.interrupt = error
        return 1

    def rejects(self, loaded: Loaded, error: BaseException) -> bool:
        """Whether an exception just ends the run, as `primitives.attempt_model` allows."""
        awaited = self.memory.context[Context.RAISED] == text_code(AWAITED)
        ours = type(error).__module__.startswith("lazymc.") or not isinstance(error, Exception)
        if ours or not awaited or loaded.unit.blueprint.catches:
            return False
        listed = getattr(loaded.data, "reject_on", ())
        return any(isinstance(error, x) for x in listed if x not in (Exception, BaseException))

    def note_call(self, site: Site) -> None:
        if not (site.pure or (site.lasting and site.kept is not False)):
            self.recall.note_call(self.memory.context[RUNS])
            if not self.recall.on:
                self.handlers.clear()
            if self.recall.owed:
                raise Changed  # this call may need what the one that was spared would have done

    def handler(self, loaded: Loaded, number: int) -> Handler:
        """Makes one call, given the address of its arguments, where it then puts the result.

        If it keeps the result with the data too, it returns that address.
        """
        site = loaded.unit.blueprint.sites[number]
        whole = struct(tuple, positions(len(site.args)), site.args)
        unpack, finish = packing(words(whole)).unpack_from, self.finisher(loaded, site)
        callee, *args = site.args
        simple = not (site.keywords or site.lasting or loaded.unit.blueprint.quiet)
        function = callee.value if simple and isinstance(callee, Const) else None
        call = caller(site.keywords, loaded.unit.blueprint.quiet)
        keep = self.keeper(loaded, number, call) if site.lasting else None
        if self.recall.on and loaded in self.linked and not (site.pure or site.borrowed):
            constants = [of.value for of in site.args if isinstance(of, Const)]
            data = [*loaded.heap.handles, *loaded.heap.arrays.values()]
            function, call = None, self.recall.wrapped(call, [*constants, *data])
        if function and {*args} <= NUMBERS:
            return lambda buffer: finish([function(*unpack(EVERYTHING, buffer - ORIGIN))], buffer)

        memory, heap, readers = self.memory, loaded.heap, loaded.unit.readers
        parts = [(readers.of(of), field_range(whole, i)) for i, of in enumerate(site.args)]
        reading = Reading(memory.handles, heap.handles, memory.owns, {}, heap.arrays, heap.columns)
        copies, done = reading.copies, reading.done
        changes = "inplace" in site.keywords or any(callee is const(x) for x in MUTATORS)

        def general(buffer: int) -> int | None:
            found = unpack(EVERYTHING, buffer - ORIGIN)
            copies.clear()
            done.clear()
            values = [read(found[span], reading) for read, span in parts]
            if (
                changes
                and found
                and found[0] < 0
                and any(is_table(x) or is_reader(x) for x in values[:2])
            ):
                raise Changed  # what has been kept of it would be out of date
            if keep and (address := keep(found, values, buffer)):
                return address
            result = [self.watched(loaded, call, values, reading) if done else call(*values)]
            for copy, original in [pair for pair in copies if pair[0] != pair[1]]:
                original[:] = copy  # only now, since two of them may share memory
            finish(result, buffer)
            return None

        if function and {*args} <= NUMBERS | VECTORS.keys():
            return self.with_vectors(site, function, finish, heap, general)
        return general

    def with_vectors(
        self, site: Site, function: Any, finish: Finisher, heap: Heap, general: Handler
    ) -> Handler:
        """A quick handler for numbers and plain vectors. It falls back on `general`."""
        args, base = site.args[1:], self.memory.base
        owned = len(self.memory.block) // WORD - Context.SIZE
        unpack = packing("".join(map(words, args))).unpack_from
        starts = itertools.accumulate((len(words(of)) for of in args), initial=0)
        vectors = [
            (i, np.frombuffer(view(base, owned * WORD), VECTORS[of]))
            for i, of in zip(starts, args)
            if of in VECTORS
        ][::-1]

        def handle(buffer: int) -> int | None:
            values: list[Any] = list(unpack(EVERYTHING, buffer - ORIGIN))
            copies = []
            for i, numbers in vectors:
                address, size = values[i], values.pop(i + 1)
                if 0 <= (start := (address - base) // WORD) < owned:
                    original = numbers[start : start + size]
                    values[i] = copy = original.copy()
                    copies.append((copy, original, copy.tobytes()))
                elif (whole := heap.arrays.get(address)) is not None and whole.shape == (size,):
                    values[i] = whole
                else:
                    return general(buffer)
            result = [function(*values)]
            for copy, original, before in copies:
                if copy.tobytes() != before:
                    original[:] = copy
            finish(result, buffer)
            return None

        return handle

    def keeper(self, loaded: Loaded, number: int, call: Any) -> Callable[..., int]:
        """Makes a call just once, if it is pure or only reads a table in the data. Else gives 0."""
        site = loaded.unit.blueprint.sites[number]
        kinds, write = words(site.result), loaded.unit.strict.of(site.result)
        first = int(site.args[0] is not OPAQUE)  # the argument that may be a table, or its method
        columns = loaded.heap.columns

        def keep(found: tuple[Any, ...], values: list[Any], buffer: int) -> int:
            in_data = site.pure or found[0] < 0 or found[0] in columns
            name = reading_name(values, first) if in_data and not site.pure else None
            if not (site.pure or name):
                site.kept = False
                return 0
            made = []

            def make() -> Any:
                made.append(held(list(call(*values)) if name in ROWS else call(*values)))
                return made[0]

            key = (number, found if site.keyed else (found[0], repr(values[first + 1 :])))
            try:
                address = loaded.keeper.address(key, make, write, kinds)
            except Mismatch:
                note_type(site, made[0])
                raise
            site.kept = bool(address) and site.kept is not False
            if address:
                put(buffer, kinds, take(address, kinds))
            return address

        return keep

    def watched(self, loaded: Loaded, call: Any, values: list[Any], reading: Reading) -> Any:
        """Make a call on copies of mutable objects. Changes to flat lists are written back."""
        before = {address: contents(copy) for address, copy in reading.done.items()}
        lists, reading.lists = reading.lists, {}
        result = call(*values)
        for address, copy in reading.done.items():
            if copy is result and not isinstance(copy, (tuple, frozenset)):
                raise Changed  # compiled code would have two objects where CPython has one
            if not same(before[address], contents(copy)):
                of = lists.get(address) if self.memory.owns(address) else None
                if not (of and is_flat(item_type(of.slot("_items").type))):
                    raise Changed
                loaded.unit.strict.sequence(of)(copy, address, self.arena)
        return result

    def finisher(self, loaded: Loaded, site: Site) -> Finisher:
        """Puts a result at an address, or else notes its type for the next compilation.

        The result comes in a list of its own, so that `is_shared` can count its references.
        """
        arena, write = self.arena, loaded.unit.strict.of(site.result)
        kinds = words(site.result)
        pack, real = packing(kinds).pack_into, site.result is FLOAT
        lent = site.borrowed and not is_flat(site.result)
        mutable = not is_inert(site.result)

        def finish(box: list[Any], buffer: int) -> None:
            if real and isinstance(box[0], float):
                return pack(EVERYTHING, buffer - ORIGIN, box[0])
            shared, result = lent or (mutable and is_shared(box)), box[0]
            if shared and site.lasting and not site.borrowed and SHARED not in site.seen:
                site.seen.append(SHARED)  # compiled code would take a copy, as of a table's part
                note_type(site, result)
                raise Changed
            if shared and not site.pure:
                self.loans.add(self.memory.context[RUNS], result)
            try:
                put(buffer, kinds, write(result, Loan(arena) if shared else arena))
            except Mismatch:
                note_type(site, result)
                raise
            finally:
                if arena.originals:
                    arena.originals.clear()
                    arena.written.clear()
                    arena.extents.clear()

        if lent or column_mark(site.result) or not is_struct(site.result, np.ndarray):
            return finish
        cls, ndim = array_kind(site.result)
        usual = np.dtype(cls) if cls is not bool else None  # which must be widened to words
        context, limit = self.memory.context, self.memory.address + len(self.memory.block)

        def finish_array(box: list[Any], buffer: int) -> None:
            if is_shared(box):
                return finish(box, buffer)
            if (
                type(result := box[0]) is np.ndarray
                and result.dtype is usual
                and result.ndim == ndim
            ):
                start, content = context[TOP], result.tobytes()  # `arena.hold`, but quicker
                if (end := start + len(content)) <= limit:
                    context[TOP], EVERYTHING[start - ORIGIN : end - ORIGIN] = end, content
                    return pack(EVERYTHING, buffer - ORIGIN, start, *result.shape)
            del result  # or it would count as shared
            return finish(box, buffer)

        return finish_array


def note_type(site: Site, result: Any) -> None:
    """Have the next compilation allow for a result."""
    found = signature(result, constants=False)
    if found not in site.seen and len(site.seen) < MOST_TYPES:
        site.seen.append(found)


def reading_name(values: list[Any], first: int) -> str | None:
    """The name of what is called, if it only reads a table."""
    callee = values[0]
    if not first:
        return callee.__name__ if is_reader(callee) else None
    looks = not isinstance(callee, MethodCaller) or callee.__name__ in READERS
    return callee.__name__ if looks and is_table(values[1]) else None


def caller(keywords: tuple[str, ...], quiet: bool) -> Callable[..., Any]:
    """Calls its first argument on the others, of which the last have these names."""

    def with_keywords(function: Any, *values: Any) -> Any:
        count = len(values) - len(keywords)
        return function(*values[:count], **dict(zip(keywords, values[count:])))

    def silently(*values: Any) -> Any:
        with _filters, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return with_keywords(*values)

    return silently if quiet else with_keywords if keywords else operator.call


def contents(value: Any) -> list[Any]:
    """What an object holds just now."""
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return list(value)
    if isinstance(value, CellType):
        try:
            return [value.cell_contents]
        except ValueError:
            return []
    held = value if isinstance(value, dict) else attributes(value)
    return [*held, *held.values()]


def same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(map(operator.is_, before, after))
