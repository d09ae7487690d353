"""The memory that compiled code works in."""

import ctypes
import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np

from lazymc.compiler.layout import FUEL, RESULT_WORDS, WORD, Context
from lazymc.compiler.primitives import ARENA, STATE, WORKSPACE

# Areas start small, as Windows and `ulimit -v` count pages that have never been touched.
FIRST_BYTES = {STATE: 8 << 20, ARENA: 4 << 20, WORKSPACE: 4 << 20}
GROWTH = 4
STATE_BYTES = ARENA_BYTES = WORKSPACE_BYTES = 2 << 30  # the most that each grows to
HANDLES, TOP, END = Context.HANDLES.value, Context.TOP.value, Context.END.value
NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # Linux's, which Python names from 3.13

# All of memory as one buffer, in which address `a` has the offset `a - ORIGIN`.
ORIGIN = 8
EVERYTHING = memoryview((ctypes.c_char * 2**62).from_address(ORIGIN)).cast("B")


def view(address: int, size: int) -> memoryview:
    """The bytes at an address."""
    return EVERYTHING[address - ORIGIN : address - ORIGIN + size]


def address_space(size: int) -> mmap.mmap:
    """Pages that Linux does not count as promised, or a few runs would make `fork` fail."""
    if sys.platform == "linux":
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | NO_RESERVE)
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


def start_of(pages: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(pages))


class Full(Exception):
    """There is no room for a value."""


class Heap:
    """Where values are written for compiled code. This one holds data, which never changes."""

    def __init__(self) -> None:
        self.kept: list[Any] = []
        self.handles: list[Any] = []  # handle -1 - i stands for item i
        self.written: dict[tuple[int, int], int] = {}  # addresses, by the ids of object and type
        self.aliases = 0  # the times that an object has been met again
        self.extents: list[int] = []  # the start and end of each object that shares no part
        self.originals: dict[int, Any] = {}  # objects, by address
        self.arrays: dict[int, Any] = {}  # what CPython is given for a whole array, by address
        self.columns: dict[int, Any] = {}  # and for a column
        self.free = self.end = 0

    def allocate(self, size: int) -> int:
        """The address of a number of fresh words."""
        if self.free + size * WORD >= self.end:
            self.make_room(size)
        start = self.free
        self.free = start + size * WORD
        return start

    def make_room(self, size: int) -> None:
        block = np.empty(size + 4096, np.int64)
        self.kept.append(block)
        self.free, self.end = block.ctypes.data, block.ctypes.data + block.nbytes

    def hold(self, numbers: Any) -> int:
        """The address of the elements of a contiguous array of words."""
        self.kept.append(numbers)
        return int(numbers.ctypes.data)

    def hold_array(self, numbers: Any, original: Any) -> int:
        """Like `hold`, for numbers that stand for an array or a column."""
        if type(original) is np.ndarray:
            address, whole = self.hold(numbers), original.view()
        else:  # a column gets an address of its own, by which it is known
            address, whole = self.hold(numbers.copy()), np.asarray(original).view()
            self.columns[address] = original
        whole.flags.writeable = False
        self.arrays[address] = whole
        return address

    def handle(self, value: Any) -> int:
        """A handle on an object that stays in CPython."""
        self.handles.append(value)
        return -len(self.handles)


class Region(Heap):
    """Part of a thread's memory, which compiled code allocates from too."""

    def __init__(self, memory: "Memory") -> None:
        super().__init__()
        self.memory = memory

    def hold(self, numbers: Any) -> int:
        address = self.allocate(numbers.size)
        EVERYTHING[address - ORIGIN : address - ORIGIN + numbers.nbytes] = numbers.tobytes()
        return address

    def hold_array(self, numbers: Any, original: Any) -> int:
        return self.hold(numbers)

    def handle(self, value: Any) -> int:
        handles, context = self.memory.handles, self.memory.context
        count: int = context[HANDLES]
        handles[count:] = (value,)  # in place of those of steps that have ended
        context[HANDLES] = count + 1
        return count


class Arena(Region):
    """Where the results of calls go, among what the step itself has allocated."""

    def allocate(self, size: int) -> int:
        context = self.memory.context
        start: int = context[TOP]
        if start + size * WORD > context[END]:
            context[Context.SHORT] |= ARENA
            raise Full
        context[TOP] = start + size * WORD
        return start


class State(Region):
    """Where the state of a batch goes. An object's parts follow it, with no gaps."""

    def __init__(self, memory: "Memory") -> None:
        super().__init__(memory)
        self.free, self.end = memory.base, memory.base + memory.sizes[STATE]

    def make_room(self, size: int) -> None:
        self.memory.context[Context.SHORT] |= STATE
        raise Full

    def words(self) -> Any:
        """What has been written, as it now stands."""
        return np.frombuffer(view(self.memory.base, self.free - self.memory.base), np.int64)

    def unchanged(self, before: Any) -> dict[int, Any]:
        """The objects whose words are as they were, by address. They need no reading."""
        changes = self.memory.base + WORD * (before != self.words()).nonzero()[0]
        extents = np.array(self.extents, np.int64)
        earlier = changes.searchsorted(extents)
        starts = extents[::2][earlier[::2] == earlier[1::2]].tolist()
        return {start: self.originals[start] for start in starts}


class Loan(Heap):
    """Holds one result that compiled code may only read, for as long as a handle would last."""

    def __init__(self, arena: Region) -> None:
        super().__init__()
        self.arena = arena
        arena.handle(self)

    def handle(self, value: Any) -> int:
        return self.arena.handle(value)


class Memory:
    """The context, state, arena and workspace of one thread. It has pages only while it is open.

    Values hold addresses, so an area cannot grow while it is in use. Compiled code notes that it
    is short of room and gives up, and the batch of steps starts again in new pages.
    """

    block: mmap.mmap  # the context, the state and the arena
    workspace: mmap.mmap
    results: mmap.mmap  # remembered arrays
    context: memoryview

    def __init__(self) -> None:
        self.limits = {STATE: STATE_BYTES, ARENA: ARENA_BYTES, WORKSPACE: WORKSPACE_BYTES}
        self.sizes = {area: min(FIRST_BYTES[area], most) for area, most in self.limits.items()}
        self.address = self.base = self.end = self.runs = 0
        self.handles: list[Any] = []

    def open(self) -> None:
        """Map empty pages, unless there are pages already."""
        if self.address:
            return
        size = Context.SIZE * WORD + self.sizes[STATE] + self.sizes[ARENA]
        self.block, self.workspace = address_space(size), address_space(self.sizes[WORKSPACE])
        self.results = address_space(RESULT_WORDS * WORD)
        if sys.platform == "linux":  # the first touch of a small page costs more than its draws
            with suppress(OSError):
                self.block.madvise(mmap.MADV_HUGEPAGE, 0, self.sizes[STATE])
        address = start_of(self.block)
        self.base, self.end = address + Context.SIZE * WORD, address + size
        self.context = view(address, Context.SIZE * WORD).cast("q")
        self.context[Context.RUNS] = self.runs
        self.address = address

    def close(self) -> None:
        """Give the pages back. The sizes are remembered."""
        if self.address:
            self.address, self.runs = 0, self.context[Context.RUNS]
            self.handles.clear()
            del self.context, self.block, self.workspace, self.results

    @property
    def short(self) -> int:
        """The bits of the areas that have run out of room, and can grow."""
        return self.context[Context.SHORT] & self.context[Context.GROWABLE]

    def grow(self) -> None:
        """Move to new pages, with more for the areas that were short, if the system has them."""
        short, before = self.short, dict(self.sizes)
        areas = [area for area in before if area & short]
        self.close()
        self.sizes |= {area: min(GROWTH * before[area], self.limits[area]) for area in areas}
        try:
            self.open()
        except OSError:
            self.sizes = before
            self.limits |= {area: before[area] for area in areas}
            self.open()

    def reset(self, callback: int) -> State:
        """Free everything but the remembered results. Returns the place for the state."""
        context, sizes = self.context, self.sizes
        ctypes.memset(self.address, 0, Context.RUNS * WORD)
        context[Context.BASE], context[Context.END] = self.base, self.end
        context[Context.SCRATCH] = context[Context.TOP] = self.base + sizes[STATE]
        context[Context.FUEL], context[Context.CALLBACK] = FUEL, callback
        context[Context.WORKSPACE] = start_of(self.workspace)
        context[Context.WORKSPACE_WORDS] = sizes[WORKSPACE] // WORD
        context[Context.RESULTS] = start_of(self.results)
        context[Context.SHORT] = 0
        context[Context.GROWABLE] = sum(area for area in sizes if sizes[area] < self.limits[area])
        self.handles.clear()
        return State(self)

    def snapshot(self) -> list[tuple[memoryview, bytes]]:
        """All that a step can change, but for what it merely remembers."""
        state = view(self.base, self.context[Context.STATE_TOP] - self.base)
        return [(part, bytes(part)) for part in (view(self.address, Context.RUNS * WORD), state)]

    def restore(self, snapshot: list[tuple[memoryview, bytes]]) -> None:
        for part, content in snapshot:
            part[:] = content

    def owns(self, address: int) -> bool:
        """Whether an address is that of state or of the arena, rather than of data."""
        return self.base <= address < self.end
