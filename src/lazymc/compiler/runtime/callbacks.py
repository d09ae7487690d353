"""The CPython end of a call from compiled code."""

import ctypes
from collections.abc import Callable
from types import CellType
from typing import Any

from lazymc.compiler.frontend.callouts import Site
from lazymc.compiler.layout import Context, field_range, words
from lazymc.compiler.runtime.memory import EVERYTHING, ORIGIN, Memory, Region
from lazymc.compiler.runtime.reading import Reading
from lazymc.compiler.runtime.unit import Loaded
from lazymc.compiler.runtime.writing import Mismatch, packing, put
from lazymc.compiler.signatures import attributes, signature
from lazymc.compiler.types import FLOAT, INT, NUM, Const, Object, positions, reachable, struct

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
MOST_TYPES = 8  # of the results of one call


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
            self.failed_at = self.units[data].unit.module.sites[number]
            if isinstance(error, (KeyboardInterrupt, SystemExit)):
                self.interrupt = error
            return 0
        return 1

    def handler(self, loaded: Loaded, number: int) -> Callable[[int], None]:
        """Makes one call, given the address of its arguments, where it then puts the result."""
        unit, memory, arena = loaded.unit, self.memory, self.arena
        site = unit.module.sites[number]
        whole = struct(tuple, positions(len(site.args)), site.args)
        unpack, kinds = packing(words(whole)).unpack_from, words(site.result)
        parts = [(unit.readers.of(of), field_range(whole, i)) for i, of in enumerate(site.args)]
        write, keywords = unit.strict.of(site.result), site.keywords
        mutable = any(isinstance(part, Object) for part in reachable(whole))
        count = len(site.args) - len(keywords)

        def finish(result: Any, buffer: int) -> None:
            try:
                put(buffer, kinds, write(result, arena))
            except Mismatch:
                found = signature(result, constants=False)
                if found not in site.seen and len(site.seen) < MOST_TYPES:
                    site.seen.append(found)
                raise
            finally:
                if arena.originals:
                    arena.originals.clear()
                    arena.written.clear()

        def general(buffer: int) -> None:
            found = unpack(EVERYTHING, buffer - ORIGIN)
            reading = Reading(memory.handles, loaded.heap.handles, memory.owns, {})
            values = [read(found[span], reading) for read, span in parts]
            before = [contents(x) for x in reading.done.values()] if mutable else None
            if keywords:
                result = values[0](*values[1:count], **dict(zip(keywords, values[count:])))
            else:
                result = values[0](*values[1:])
            if before and not all(map(same, before, map(contents, reading.done.values()))):
                raise Changed
            for copy, original in reading.copies:
                if copy != original:
                    original[:] = copy
            finish(result, buffer)

        callee, *args = site.args
        if keywords or not isinstance(callee, Const) or not {*args} <= {INT, FLOAT, NUM}:
            return general
        return lambda buffer: finish(callee.value(*unpack(EVERYTHING, buffer - ORIGIN)), buffer)


def contents(value: Any) -> list[Any]:
    """What an object holds just now."""
    if isinstance(value, (list, tuple, set)):
        return list(value)
    if isinstance(value, CellType):
        try:
            return [value.cell_contents]
        except ValueError:
            return []
    held = value if isinstance(value, dict) else attributes(value)
    return [*held, *held.values()]


def same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(x is y for x, y in zip(before, after))
