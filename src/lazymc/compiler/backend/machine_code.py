"""A loaded program, whose parts are replaced by optimised ones as they become hot: see `tiers`."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from lazymc.compiler.backend import tiers
from lazymc.compiler.backend.images import Image, images_of
from lazymc.compiler.backend.jit import link, symbols_for
from lazymc.compiler.backend.tiers import CODE, ENTRY, LEFT, Listing, Source, cell_of
from lazymc.compiler.cores import SPARE_CORE
from lazymc.deadline import deadline

Cell = ctypes.c_int64 * 8  # a line of the processor's cache, as threads write to it
Entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3)
LATEST = 0.8  # as a share of a call's time: after that, optimising would only make the call late

_owners: WeakValueDictionary[int, "MachineCode"] = WeakValueDictionary()  # by a cell's address


class MachineCode:
    """It is unloaded when this object is dropped."""

    def __init__(self, listing: Listing) -> None:
        self.cells = dict(zip(listing.parts, (Cell * len(listing.parts))()))
        self.constants = {name: ctypes.c_int64(value) for name, value in listing.constants}
        variables = {cell_of(part.name): cell for part, cell in self.cells.items()} | self.constants
        self.symbols = {name: ctypes.addressof(x) for name, x in variables.items()}
        self.symbols |= symbols_for(listing.functions)
        self.libraries: list[Any] = []  # code that has been replaced may still be running
        self.quick: set[Source] = set()  # the parts that nothing has begun to optimise
        self.lock = threading.Lock()
        (self.main,) = (part for part in listing.parts if part.name == ENTRY)
        self.address = ctypes.addressof(self.cells[self.main])  # by which other programs call it
        self.is_final = False  # whether the main part will not be replaced
        self.install(listing.parts, images_of(listing.parts))

    def entry(self, context: int, data: int, state: int) -> int:
        failed: int = Entry(self.cells[self.main][CODE])(context, data, state)
        return failed

    def install(self, parts: Sequence[Source], images: Sequence[Image]) -> None:
        named = {part.name: image.content for part, image in zip(parts, images)}
        library, addresses = link(named, self.symbols)
        self.libraries.append(library)
        for part, image, address in zip(parts, images, addresses):
            self.cells[part][CODE] = address
            if part.lines and not image.optimised:
                _owners[ctypes.addressof(self.cells[part])] = self
                self.start_counting(part)
            elif part is self.main:
                self.is_final = True

    def start_counting(self, part: Source) -> None:
        self.quick.add(part)
        self.cells[part][LEFT] = tiers.BUDGET * part.lines

    def is_warm(self, part: Source) -> bool:
        """Whether a part has used half of its budget, and so may as well be optimised now."""
        return bool(2 * self.cells[part][LEFT] < tiers.BUDGET * part.lines)

    def claim(self, wanted: Callable[[Source], bool]) -> list[Source]:
        """Some of the quick parts. They stop counting, and the caller is to optimise them."""
        with self.lock:
            parts = list(filter(wanted, self.quick))
            self.quick.difference_update(parts)
            for part in parts:
                self.cells[part][LEFT] = 0
        return parts

    def optimise(self, parts: Sequence[Source]) -> float:
        """Optimise some parts that have been claimed, and give the CPU seconds that it took."""
        seconds = 0.0
        try:
            if parts and time.monotonic() < deadline().latest(LATEST):
                images = images_of(parts, hot=True)
                self.install(parts, images)
                parts, seconds = [], sum(image.seconds for image in images)
        finally:
            with self.lock:
                for part in parts:
                    self.start_counting(part)
        return seconds


class Optimiser(threading.Thread):
    """It may outlast a short call, and even the main thread, so that the cache gets its work."""


def optimise_at(cell: int) -> float:
    """Answer the part whose cell is at an address, which has used up its budget.

    With a core to spare, the part goes on meanwhile. Otherwise it waits: this gives the CPU time.
    """
    code = _owners[cell]
    parts = code.claim(code.is_warm)
    if parts and SPARE_CORE.get():
        with suppress(RuntimeError):  # if there is no room for a thread
            Optimiser(target=code.optimise, args=[parts], daemon=False).start()
            return 0.0
    return code.optimise(parts)


def finish_optimising() -> None:
    for thread in threading.enumerate():
        if isinstance(thread, Optimiser) and thread.is_alive():
            thread.join()


if sys.platform != "win32":  # a child would inherit LLVM's locks without the threads that hold them
    os.register_at_fork(before=finish_optimising)
