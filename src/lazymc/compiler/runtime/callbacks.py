"""The CPython end of a call from compiled code."""

import ctypes
import operator
import threading
import warnings
from collections import deque
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from lazymc.compiler.frontend.callouts import Site, is_flat
from lazymc.compiler.layout import Context, field_range, words
from lazymc.compiler.reflection import attributes
from lazymc.compiler.runtime.memory import EVERYTHING, ORIGIN, Loan, Memory, Region
from lazymc.compiler.runtime.reading import Reading
from lazymc.compiler.runtime.unit import Loaded
from lazymc.compiler.runtime.writing import Mismatch, array_kind, packing, put
from lazymc.compiler.signatures import signature
from lazymc.compiler.types import FLOAT, INT, NUM, Const, is_struct, item_type, positions, struct

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
MOST_TYPES = 8  # of the results of one call

_filters = threading.RLock()  # the filters of warnings are shared by all threads


class Changed(Exception):
    """A call changed a copy of a list or object, which compiled code would not get to see."""


class Callbacks:
    """Answers the calls of one thread. Any exception abandons the step: CPython will meet it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.arena = Region(memory, Context.TOP, Context.END)
        self.units: dict[int, Loaded] = {}  # by the address of their data
        self.handlers: dict[tuple[int, int], Callable[[int], None]] = {}
        self.failed_at: Site | None = None
        self.interrupt: BaseException | None = None
        self.function = CALLBACK(self.answer)
        self.address: int = ctypes.cast(self.function, ctypes.c_void_p).value or 0

    def answer(self, data: int, number: int, buffer: int) -> int:
        try:
            handler = self.handlers.get((data, number))
            if handler is None:
                handler = self.handlers[data, number] = self.handler(self.units[data], number)
            handler(buffer)
        except BaseException as error:
            self.failed_at = self.units[data].unit.blueprint.sites[number]
            if isinstance(error, (KeyboardInterrupt, SystemExit)):
                self.interrupt = error
            return 0
        return 1

    def handler(self, loaded: Loaded, number: int) -> Callable[[int], None]:
        """Makes one call, given the address of its arguments, where it then puts the result."""
        site = loaded.unit.blueprint.sites[number]
        whole = struct(tuple, positions(len(site.args)), site.args)
        unpack, finish = packing(words(whole)).unpack_from, self.finisher(loaded, site)
        callee, *args = site.args
        simple = not (site.keywords or loaded.unit.blueprint.quiet) and {*args} <= {INT, FLOAT, NUM}
        if simple and isinstance(callee, Const):
            function = callee.value
            return lambda buffer: finish(function(*unpack(EVERYTHING, buffer - ORIGIN)), buffer)

        memory, heap, readers = self.memory, loaded.heap, loaded.unit.readers
        parts = [(readers.of(of), field_range(whole, i)) for i, of in enumerate(site.args)]
        call = caller(site.keywords, loaded.unit.blueprint.quiet)
        reading = Reading(memory.handles, heap.handles, memory.owns, {}, heap.arrays)
        copies, done = reading.copies, reading.done

        def general(buffer: int) -> None:
            found = unpack(EVERYTHING, buffer - ORIGIN)
            copies.clear()
            done.clear()
            values = [read(found[span], reading) for read, span in parts]
            result = self.watched(loaded, call, values, reading) if done else call(*values)
            for copy, original in copies:
                if copy != original:
                    original[:] = copy
            finish(result, buffer)

        return general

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
                loaded.unit.strict.sequence(copy, of, address, self.arena)
        return result

    def finisher(self, loaded: Loaded, site: Site) -> Callable[[Any, int], None]:
        """Puts a result at an address, or else notes its type for the next compilation."""
        arena, write = self.arena, loaded.unit.strict.of(site.result)
        kinds = words(site.result)
        pack, real = packing(kinds).pack_into, site.result is FLOAT
        lent = site.borrowed and not is_flat(site.result)

        def finish(result: Any, buffer: int) -> None:
            if real and isinstance(result, float):
                return pack(EVERYTHING, buffer - ORIGIN, result)
            try:
                put(buffer, kinds, write(result, Loan(arena) if lent else arena))
            except Mismatch:
                found = signature(result, constants=False)
                if found not in site.seen and len(site.seen) < MOST_TYPES:
                    site.seen.append(found)
                raise
            finally:
                if arena.originals:
                    arena.originals.clear()
                    arena.written.clear()

        if lent or not is_struct(site.result, np.ndarray):
            return finish
        cls, ndim = array_kind(site.result)
        usual = np.dtype(cls) if cls is not bool else None  # which must be widened to words

        def finish_array(result: Any, buffer: int) -> None:
            if type(result) is np.ndarray and result.dtype is usual and result.ndim == ndim:
                return pack(EVERYTHING, buffer - ORIGIN, arena.hold(result), *result.shape)
            return finish(result, buffer)

        return finish_array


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
