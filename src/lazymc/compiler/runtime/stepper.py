"""Repeats a step natively, and lets CPython take the steps that compiled code abandons.

The state is copied in before a batch of steps, and back after it. An abandoned step leaves no mark:
the steps before it are taken again from a snapshot of the memory, and CPython then takes that one.
"""

import math
import sys
import threading
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, TypeVar

from lazymc.compiler.ir import CompileError
from lazymc.compiler.layout import POSITION_SHIFT, WORD, Context
from lazymc.compiler.library.intrinsics import progress
from lazymc.compiler.primitives import EXCUSED, OVERRUN, transient
from lazymc.compiler.runtime.callbacks import Callbacks
from lazymc.compiler.runtime.memory import Full, Memory, view
from lazymc.compiler.runtime.reading import Reading
from lazymc.compiler.runtime.unit import Loaded, Native
from lazymc.compiler.runtime.writing import Mismatch
from lazymc.compiler.stack import release_at_end
from lazymc.deferred import dataclass
from lazymc.errors import quote

State = TypeVar("State")
Allowance = Callable[[int], int]  # from the steps taken so far, to the most to take before asking

STRETCH_SECONDS = 5e-6  # to leave machine code and come back
FIRST_STRETCH = 16  # steps


@dataclass
class Batch:
    count: int  # of the steps to take; then -1, if one of them returned True
    state: Any


def repeat(step: Callable[[Any], Any], batch: Batch) -> None:
    """Take the steps of a batch, or stop after one that returns True."""
    for _ in range(batch.count):
        finished = transient(step, batch.state)
        progress()
        if finished:
            batch.count = -1
            return


def unlimited(taken: int) -> int:
    return sys.maxsize


class Stepper(Generic[State]):
    """Runs `step(state)` in one thread. Compiled code releases the GIL.

    It must be used on a deep stack (see `lazymc.compiler.stack`), and has memory only until that
    call from the user ends.
    """

    def __init__(self, step: Callable[[State], Any], example: State) -> None:
        assert isinstance(step, FunctionType)
        self.step = step
        self.native = Native(repeat, step, Batch(0, example))
        self.memory = Memory()
        self.callbacks = Callbacks(self.memory)
        self.lock = threading.Lock()  # calls that extend one posterior at once share a stepper
        self.taken = self.abandoned = self.excused = 0
        self.overran = False  # whether the last batch met `primitives.note_overrun`
        self.turns = 0  # of loops, in the last batch
        self.copying_seconds = 0.0  # in and out, for the last batch
        self.snapshot_steps = 1.0  # those that take as long as a snapshot
        self.position: tuple[str, int] | None = None  # the user's line where a step last failed

    def run(self, state: State, steps: int, allowed: Allowance = unlimited) -> bool:
        """Take some steps, or as many as are allowed, and say whether one of them returned True."""
        while steps > 0:
            done, finished = self.try_batch(state, steps, allowed)
            if finished is not None:
                return finished
            if not self.outdated:
                self.abandoned += 1
                self.taken += 1
                done, finished = done + 1, self.step_in_cpython(state)
            steps -= done
            if finished or (done and not allowed(self.taken)):
                return bool(finished)
        return False

    def release(self) -> None:
        """Give back the memory. It is mapped again if more steps are taken."""
        with self.lock:
            self.callbacks.handlers.clear()  # they hold addresses
            self.callbacks.recall.results.clear()
            self.memory.close()

    def step_in_cpython(self, state: State) -> bool:
        """Take the step that compiled code has just abandoned."""
        token = OVERRUN.set(self.position if self.overran else None)
        EXCUSED.set(False)
        try:
            return bool(self.step(state))
        finally:
            self.excused += EXCUSED.get()
            OVERRUN.reset(token)

    def longest_stretch(self) -> int:
        """The steps that best trade a snapshot against those that an abandoned one wastes."""
        if not self.abandoned:
            return sys.maxsize
        return int(math.sqrt(2 * self.snapshot_steps * self.taken / self.abandoned)) + 1

    def complaint(self) -> str:
        """What is known of why steps are abandoned."""
        site = self.callbacks.failed_at
        if site is None:
            reason = (
                "most steps met something that compiled code leaves to CPython, such as a caught "
                "exception, an integer beyond 64 bits or a change to a global"
            )
            fix = "test with `if` rather than catch, use floats, and change only copies of data."
            return f"{quote(*self.position, reason) if self.position else reason}\nFix: {fix}"
        what = f"`{site.name}`" if site.name else "a call"
        reason = quote(*site.position, f"{what} mostly raises, samples or changes its arguments")
        return f"{reason}\nFix: make the choices outside that call, and have it return new values."

    @property
    def outdated(self) -> bool:
        site = self.callbacks.failed_at
        return site is not None and site.outdated

    def try_batch(
        self, state: State, steps: int, allowed: Allowance = unlimited
    ) -> tuple[int, bool | None]:
        """The steps taken, and whether the last returned True; None if the next was abandoned."""
        memory = self.memory
        with self.lock:
            release_at_end(self)
            memory.open()
            while True:
                memory.context[Context.OVERRUN] = memory.context[Context.RAISED] = 0
                outcome = self.try_in_memory(state, steps, allowed)
                if not memory.short:
                    self.overran = bool(memory.context[Context.OVERRUN])
                    return outcome
                self.callbacks.handlers.clear()
                memory.grow()

    def try_in_memory(
        self, state: State, steps: int, allowed: Allowance
    ) -> tuple[int, bool | None]:
        """Like `try_batch`. If the memory turns out to be short, the state stays as it was."""
        loaded, memory, callbacks = self.native.current(), self.memory, self.callbacks
        start = time.perf_counter()
        unit, batch = loaded.unit, Batch(steps, state)
        heap = memory.reset(callbacks.address)
        callbacks.failed_at = None
        try:
            (address,) = unit.writers.of(unit.blueprint.state)(batch, heap)
        except (Mismatch, Full):
            return 0, None
        for each in (loaded, *(x for x in heap.kept if isinstance(x, Loaded))):
            callbacks.units[each.address] = each
            layouts = each.unit.blueprint.linked_layouts
            direct = (x for x in heap.kept if isinstance(x, Loaded) and x.address in heap.originals)
            called = direct if each is loaded else each.linked
            if layouts and any(x.unit.state_layout not in layouts for x in called):
                reason = "the kernel and the model disagree about the types in a trace"
                raise CompileError(
                    reason, fix="have the kernel put only floats in a trace's values."
                )
        callbacks.linked = {x for x in heap.kept if isinstance(x, Loaded)}
        memory.context[Context.STATE_TOP], before = heap.free, heap.words().copy()
        entered, done = time.perf_counter(), 0
        finished: bool | None = False
        # One step is always due: the time may have gone on a batch that was short of memory.
        while finished is False and done < steps and (most := allowed(self.taken) or int(not done)):
            most = min(most, steps - done, self.longest_stretch())
            if not unit.code.is_final:  # its optimised version can take over only on entry
                most = min(most, 2 * self.taken + FIRST_STRETCH)
            more, finished = self.stretch(loaded, address, most)
            done, self.taken = done + more, self.taken + more
        inside = time.perf_counter() - entered
        if not done or self.outdated or memory.short:
            return 0, None
        self.turns = memory.context[Context.TURNS]
        reading = Reading(memory.handles, loaded.heap.handles, memory.owns, heap.originals)
        reading.done = heap.unchanged(before)
        unit.readers.of(unit.blueprint.state)((address,), reading)
        self.copying_seconds = time.perf_counter() - start - inside
        return done, finished

    def stretch(self, loaded: Loaded, address: int, steps: int) -> tuple[int, bool | None]:
        """Like `try_batch`, on the batch that is at an address."""
        memory, callbacks, start = self.memory, self.callbacks, time.perf_counter()
        count = view(address, WORD).cast("q")  # a batch's first word, as fields go by name
        snapshot, wanted = memory.snapshot(), steps
        while steps > 0:
            count[0], memory.context[Context.PROGRESS] = steps, 0
            entered = time.perf_counter()
            failed = loaded.unit.code.entry(memory.address, loaded.address, address)
            if callbacks.interrupt:
                raise callbacks.interrupt
            if memory.short:
                break
            done: int = memory.context[Context.PROGRESS]
            if not failed:
                if steps == wanted:
                    pace = done / (time.perf_counter() - entered + 1e-7)
                    self.snapshot_steps = (entered - start + STRETCH_SECONDS) * pace
                return done, True if count[0] < 0 else False if steps == wanted else None
            number, data = divmod(memory.context[Context.STATUS], 1 << POSITION_SHIFT)
            culprit = callbacks.units.get(data)
            self.position = culprit.unit.blueprint.positions[number - 1] if culprit else None
            memory.restore(snapshot)
            steps = 0 if self.outdated else done  # which may fail sooner, if it is not repeatable
        return 0, None
