"""A compiled function, and the same together with its data."""

import gc
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from lazymc.compiler.answers import answer
from lazymc.compiler.backend.machine_code import MachineCode
from lazymc.compiler.backend.tiers import Listing
from lazymc.compiler.ir import CompileError
from lazymc.compiler.layout import deep_layout, words
from lazymc.compiler.primitives import text_code
from lazymc.compiler.runtime.blueprints import draw_up
from lazymc.compiler.runtime.keeping import Keeper
from lazymc.compiler.runtime.memory import Heap
from lazymc.compiler.runtime.reading import Readers
from lazymc.compiler.runtime.writing import Mismatch, Writers, put
from lazymc.compiler.signatures import Linked, Signature, signature
from lazymc.compiler.tables import are_in_order

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Program

MOST_UNITS = 64  # each keeps a few MB of IR
MOST_ALIKE = 8  # with one machine code, as fresh closures have; those seldom come back
GARBAGE_SHARE = 0.5  # of Python's objects: the growth that is worth a collection

_lock = threading.RLock()
_units: OrderedDict[Hashable, "Unit"] = OrderedDict()
_codes: WeakValueDictionary[Listing, MachineCode] = WeakValueDictionary()
_blocks = 0  # that Python had allocated after the last collection


class Unit:
    """The machine code of `function(data, state)`, for data and state with given signatures."""

    def __init__(self, function: FunctionType, data: Signature, state: Signature) -> None:
        self.call = (function, data, state)
        self.answer = answer(draw_up, self.call)
        self.blueprint, listing = self.answer.value, self.answer.value.listing
        for text in self.blueprint.texts:
            text_code(text)
        self.code = _codes[listing] = _codes.get(listing) or MachineCode(listing)
        self.readers, self.writers, self.strict = Readers(), Writers(False), Writers(True)

    @cached_property
    def state_layout(self) -> str:
        return deep_layout(self.blueprint.state)

    @property
    def outdated(self) -> bool:
        """Whether a call into CPython has since returned something of another type."""
        return any(site.outdated for site in self.blueprint.sites)

    def still_fits(self) -> bool:
        """Whether the globals that it was compiled for are as they were."""
        return not self.outdated and self.answer.still_fits()

    def program(self) -> "Program":
        """Its IR, which is made again if the machine code came from disk."""
        from lazymc.compiler.frontend.program import program_of

        return self.answer.program or program_of(*self.call)


def unit_for(function: FunctionType, data: Any, state: Signature) -> Unit:
    """A unit for this data, compiled unless a recent one still fits."""
    key = (function, signature(data), state)
    with _lock:
        if key in _units and _units[key].still_fits():
            _units.move_to_end(key)
            return _units[key]
        dropped = _units.pop(key, None) is not None
        unit = _units[key] = Unit(*key)
        alike = [each for each in _units if _units[each].code is unit.code]
        for old in alike[:-MOST_ALIKE] or list(_units)[:-MOST_UNITS]:
            del _units[old]
            dropped = True
    if dropped:
        collect_garbage()
    return unit


def collect_garbage() -> None:
    """Free dropped units, once there are enough to repay a full collection.

    Their IR is full of cycles, and the front end hides it from the counts that would set one off.
    """
    global _blocks
    _blocks = _blocks or sys.getallocatedblocks()
    if gc.isenabled() and sys.getallocatedblocks() > (1 + GARBAGE_SHARE) * _blocks:
        gc.collect()
        _blocks = sys.getallocatedblocks()


class Loaded:
    """A unit with its data and globals in memory. Any number of threads may run it."""

    def __init__(self, unit: Unit, data: Any) -> None:
        self.unit, self.data, self.heap = unit, data, Heap()
        self.keeper = Keeper(self.heap)
        values = [data, *unit.answer.globals()]
        types = unit.blueprint.data_types
        kinds = "".join(map(words, types))
        self.address = self.heap.allocate(len(kinds) + 1)
        try:
            parts = (unit.writers.of(of)(value, self.heap) for of, value in zip(types, values))
            put(self.address, kinds, [word for part in parts for word in part])
        except (Mismatch, TypeError, OverflowError) as error:
            fix = "pass numbers, strings, arrays, and containers or dataclasses of them."
            raise CompileError(
                "the data hold something that compiled code cannot", fix=fix
            ) from error
        if program := unit.answer.program:
            arrays = (view.base for view in self.heap.arrays.values())
            program.refuse_changed(map(id, [*self.heap.originals.values(), *arrays]))
        if not are_in_order([*self.heap.columns.values(), *self.heap.handles]):
            raise CompileError(  # since compiled code pairs items by position
                "two pandas objects in the data have the same labels in different orders",
                fix="put them in one order, as with `x.loc[y.index]`, or pass `x.to_numpy()`.",
            )
        self.linked = [each for each in self.heap.kept if isinstance(each, Loaded)]


class Native(Linked):
    """`function(data, state)` as a callable of the state, which compiled code calls by pointer.

    Calling it from CPython runs the function in CPython.
    """

    def __init__(self, function: Callable[[Any, Any], Any], data: Any, example: Any) -> None:
        assert isinstance(function, FunctionType)
        self.function, self.data, self.state = function, data, signature(example)
        self.loaded = Loaded(unit_for(function, data, self.state), data)
        self.siblings: dict[object, Native] = {}
        self.compiling: Callable[[], AbstractContextManager[None]] = nullcontext  # for a clock

    def sibling(self, function: Callable[[Any, Any], Any], example: Any) -> "Native":
        """Another function of the same data."""
        with _lock:
            if function not in self.siblings:
                with self.compiling():
                    self.siblings[function] = Native(function, self.data, example)
            return self.siblings[function]

    def __call__(self, state: Any) -> None:
        self.function(self.data, state)

    def __deepcopy__(self, memo: Any) -> "Native":
        return self

    def current(self) -> Loaded:
        """The loaded code, compiled again first if it is outdated."""
        with _lock:
            if any(each.unit.outdated for each in (self.loaded, *self.loaded.linked)):
                self.loaded = Loaded(unit_for(self.function, self.data, self.state), self.data)
            return self.loaded

    def link(self, heap: Heap) -> tuple[int, int]:
        """The words by which compiled code calls this."""
        loaded = self.current()
        heap.originals[loaded.address] = self
        heap.kept += [loaded, *loaded.linked]
        return loaded.unit.code.address, loaded.address
