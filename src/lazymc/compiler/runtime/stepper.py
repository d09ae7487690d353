"""Repeats a step natively, and lets CPython take the steps that compiled code abandons.

The state is copied in before a batch of steps, and back after it. So an abandoned step leaves no
mark: the steps before it are taken again from the copy in CPython, which then takes that one.
"""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Generic, TypeVar

from lazymc.compiler.ir import CompileError
from lazymc.compiler.layout import POSITION_SHIFT, Context
from lazymc.compiler.library.intrinsics import progress
from lazymc.compiler.primitives import transient
from lazymc.compiler.runtime.callbacks import Callbacks
from lazymc.compiler.runtime.memory import Full, Memory
from lazymc.compiler.runtime.reading import Reading
from lazymc.compiler.runtime.unit import Loaded, Native
from lazymc.compiler.runtime.writing import Mismatch
from lazymc.errors import quote

State = TypeVar("State")


@dataclass
class Batch:
    state: Any
    steps: int


def repeat(step: Callable[[Any], Any], batch: Batch) -> None:
    """Take the steps of a batch, or stop after one that returns True."""
    for _ in range(batch.steps):
        finished = transient(step, batch.state)
        progress()
        if finished:
            batch.steps = -1
            return


class Stepper(Generic[State]):
    """Runs `step(state)` in one thread. Compiled code releases the GIL.

    It must be used on a deep stack (see `lazymc.compiler.stack`).
    """

    def __init__(self, step: Callable[[State], Any], example: State) -> None:
        assert isinstance(step, FunctionType)
        self.step = step
        self.native = Native(repeat, step, Batch(example, 0))
        self.memory = Memory()
        self.callbacks = Callbacks(self.memory)
        self.taken = self.abandoned = 0
        self.turns = 0  # of loops, in the last batch
        self.copying_seconds = 0.0  # in and out, for the last batch
        self.pace = 0.0  # its steps per second, without that
        self.position: tuple[str, int] | None = None  # the user's line where a step last failed

    def run(self, state: State, steps: int) -> bool:
        """Take some steps, and say whether one of them returned True."""
        while steps > 0:
            done, finished = self.try_batch(state, min(steps, self.longest_batch()))
            if finished is None and not self.outdated:
                while done > 0:  # a step that depends on more than its state may fail sooner now
                    again, finished = self.try_batch(state, done)
                    if finished is not None:
                        break
                    done = again
                self.abandoned += 1
                done, finished = done + 1, finished or bool(self.step(state))
            elif finished is None:
                continue
            self.taken += done
            steps -= done
            if finished:
                return True
        return False

    def longest_batch(self) -> int:
        """The batch that best trades copying against the steps that an abandoned one wastes."""
        if self.abandoned < 2:
            return sys.maxsize
        copying_steps = self.copying_seconds * self.pace
        return int(math.sqrt(2 * copying_steps * self.taken / self.abandoned)) + 1

    def complaint(self) -> str:
        """What is known of why steps are abandoned."""
        site = self.callbacks.failed_at
        if site is None:
            reason = (
                "most steps met something that compiled code leaves to CPython, such as a caught "
                "exception, an integer beyond 64 bits or a change to a global"
            )
            return quote(*self.position, reason) if self.position else reason
        what = f"`{site.name}`" if site.name else "a call"
        return quote(*site.position, f"{what} mostly raises, samples or changes its arguments")

    @property
    def outdated(self) -> bool:
        site = self.callbacks.failed_at
        return site is not None and site.outdated

    def try_batch(self, state: State, steps: int) -> tuple[int, bool | None]:
        """The number of steps completed, and whether one returned True; None if abandoned."""
        loaded, memory, callbacks = self.native.current(), self.memory, self.callbacks
        start = time.perf_counter()
        unit, batch = loaded.unit, Batch(state, steps)
        heap = memory.reset(callbacks.address)
        callbacks.failed_at = None
        try:
            (address,) = unit.writers.of(unit.blueprint.state)(batch, heap)
        except (Mismatch, Full):
            return 0, None
        for each in (loaded, *(x for x in heap.kept if isinstance(x, Loaded))):
            callbacks.units[each.address] = each
            if each is not loaded and unit.blueprint.linked_layouts - {each.unit.state_layout}:
                raise CompileError("the kernel and the model disagree about the types in a trace")
        memory.context[Context.STATE_TOP], before = heap.free, heap.words().copy()
        entered = time.perf_counter()
        failed = unit.code.entry(memory.address, loaded.address, address)
        inside = time.perf_counter() - entered
        if callbacks.interrupt:
            raise callbacks.interrupt
        done: int = memory.context[Context.PROGRESS]
        if failed:
            number, data = divmod(memory.context[Context.STATUS], 1 << POSITION_SHIFT)
            culprit = callbacks.units.get(data)
            self.position = culprit.unit.blueprint.positions[number - 1] if culprit else None
            return done, None
        self.turns = memory.context[Context.TURNS]
        reading = Reading(memory.handles, loaded.heap.handles, memory.owns, heap.originals)
        reading.done = heap.unchanged(before)
        unit.readers.of(unit.blueprint.state)((address,), reading)
        self.copying_seconds, self.pace = (
            time.perf_counter() - start - inside,
            done / (inside + 1e-7),
        )
        return done, batch.steps < 0
