"""Runs passes of sequential Monte Carlo: in this thread, in several, or in other processes.

What a pass does depends on its own state alone, so where it runs changes nothing.
"""

import copy
import math
import os
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import TEXTS, fields_of, text_code
from lazymc.compiler.stack import in_parallel, notice_interrupt, on_deep_stack
from lazymc.errors import Disagreement, ModelError
from lazymc.inference.driver.workers import Pool, engine_for, packed, unpacked
from lazymc.inference.estimators.importance import refuse_flat
from lazymc.inference.estimators.sequences import Stopped, Stopping
from lazymc.inference.estimators.smc import Passes, make_particle
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run

ENDLESS = 2**62
SLICE_SECONDS = 2.0  # of a task in another process
LATENCY_SECONDS = 1.0  # allowed for its way back
PROCESS_SECONDS = 4.0  # less work than this is not worth the start of other processes
PLAIN = Run()

Runnable = Callable[[Any], None]


def compiled(engine: Engine, model: Model, run: Run) -> Runnable:
    """A model for another kind of run, at the engine's speed."""
    if not engine.native:
        return model
    from lazymc.compiler.runtime.unit import Native

    with engine.clock.phase("compile"):
        return Native(type(model).__call__, model, run)


def model_for(engine: Engine, run: Run) -> Runnable:
    """The engine's own model; or the model as written, for a run that stops early."""
    if isinstance(run, Stopping):
        return compiled(engine, Stopped(*fields_of(engine.untransformed)[:3]), run)
    return engine.compiled or engine.model


class Runner:
    """Of passes that have one model, one kind of run, and one type of kernel."""

    def __init__(
        self,
        engine: Engine,
        key: int,
        pool: Pool,
        progress: Progress,
        run: Run = PLAIN,
        model: Runnable | None = None,
    ) -> None:
        """Only a model that is not given can go to other processes."""
        self.engine, self.key, self.pool, self.progress, self.run = engine, key, pool, progress, run
        self.model, self.travels = model or model_for(engine, run), model is None
        self.walkers: list[Walker] = []
        self.seconds = 0.0  # spent in this process on passes that could have gone elsewhere
        self.forget()

    def forget(self) -> None:
        """Get ready for passes of another type than the engine has last taken."""
        self.engine.forget(make_particle)

    def errors(self) -> dict[str, int]:
        """How many runs each exception has rejected, in all its walkers."""
        return dict(sum((Counter(walker.run.errors) for walker in self.walkers), Counter()))

    def walker(self) -> Walker:
        """One with random numbers of its own."""
        rng = Rng(mix(self.key, len(self.walkers)))
        self.walkers.append(Walker(self.model, rng, copy.deepcopy(self.run)))
        return self.walkers[-1]

    def finish(self, all_passes: Sequence[Passes], deadline: float = math.inf) -> bool:
        """Run some passes to their ends, and say whether there was time."""
        pool, engine = self.pool, self.engine
        while (waiting := [x for x in all_passes if not x.finished()]) and (
            (seconds := min(deadline - time.monotonic(), SLICE_SECONDS)) > 0
        ):
            slow = engine.calls_python and pool.workers > 1 and self.seconds > PROCESS_SECONDS
            several = self.travels and len(all_passes) > 1
            if several and not pool.trouble and (pool.executor or slow):
                self.run_elsewhere(waiting, seconds, deadline)
            else:
                self.run_here(waiting, seconds)
                self.seconds += seconds * several * (not waiting[-1].finished())
            engine.review()
            self.progress.show(sum(x.count() / x.wanted for x in all_passes) / len(all_passes))
        for passes in all_passes:
            if passes.improper:
                refuse_improper(engine, passes.walker)
        return not waiting

    def run_here(self, waiting: Sequence[Passes], seconds: float) -> None:
        engine = self.engine
        lanes = 1 if engine.calls_python else min(self.pool.workers, len(waiting))
        engine.prepare(make_particle, waiting[0], lanes)
        end = time.monotonic() + seconds
        in_parallel([partial(advance, engine, waiting[i::lanes], end, i) for i in range(lanes)])

    def run_elsewhere(self, waiting: Sequence[Passes], seconds: float, deadline: float) -> None:
        """After a failure, all work stays here, where a fault of the model is raised again."""
        engine, pool, futures = self.engine, self.pool, []
        try:
            revision = engine.revisions[make_particle]
            for passes in waiting:
                task = (*pool.job(engine), without_model(passes), seconds, revision)
                futures.append(pool.own_executor().submit(advance_elsewhere, *task))
            while wait(futures, 0.05).not_done and time.monotonic() < deadline + LATENCY_SECONDS:
                notice_interrupt()
            for passes, future in zip(waiting, futures):
                if future.done():
                    self.receive(passes, *future.result())
        except (ModelError, Disagreement):
            self.travels = False
        except Exception as error:
            pool.trouble = repr(error)
            warnings.warn(f"The particles run in this process: {error!r}", RuntimeWarning, 1)
        finally:
            for future in futures:
                future.cancel()

    def receive(
        self, passes: Passes, state: bytes, texts: list[str], seconds: dict[str, float], pid: int
    ) -> None:
        walker, answer = passes.walker, unpacked(state, self.model)
        vars(walker).update(vars(answer.walker), model=self.model)
        vars(passes).update(vars(answer), walker=walker)
        for text in texts:
            text_code(text)
        if pid != os.getpid():
            self.engine.clock.add(seconds)


def refuse_improper(engine: Engine, walker: Walker) -> None:
    if isinstance(walker.run, Stopping) and engine.model is not engine.original:
        raise Disagreement
    refuse_flat(engine, walker.proposed)


def advance(engine: Engine, own: Sequence[Passes], end: float, lane: int = 0) -> None:
    """Take some passes forward, those that lag first, until they finish or the time is up."""
    while waiting := [passes for passes in own if not passes.finished()]:
        engine.batch(make_particle, min(waiting, key=Passes.count), ENDLESS, lane)
        if time.monotonic() > end:
            return


def without_model(passes: Passes) -> bytes:
    return packed(replace(passes, walker=replace(passes.walker, model=print)))


def advance_elsewhere(
    job: str, model: bytes, state: bytes, seconds: float, revision: int
) -> tuple[bytes, list[str], dict[str, float], int]:
    """The task of another process. A new `revision` means that the passes have another type."""

    def work() -> tuple[bytes, list[str], dict[str, float], int]:
        engine, before = engine_for(job, model, caller)
        passes = unpacked(state, engine.compiled or engine.model)
        with engine.clock.phase("sampling"):
            passes.walker.model = model_for(engine, passes.walker.run)
            engine.follow_revision(make_particle, revision)
            engine.prepare(make_particle, passes)
            advance(engine, [passes], time.monotonic() + seconds)
            engine.check_hoisted()
        return without_model(passes), list(TEXTS.values()), engine.clock.since(before), os.getpid()

    caller = threading.get_ident()
    return on_deep_stack(work)
