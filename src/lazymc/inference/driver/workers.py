"""Chains in other processes: those of loky, or of any `concurrent.futures` executor.

A task takes one chain some way forward and sends it back. Since a chain's steps depend on its state
alone, a task that is lost is simply done again.
"""

import io
import linecache
import marshal
import multiprocessing
import os
import pickle
import secrets
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from types import CodeType
from typing import Any

from lazymc.compiler.primitives import TEXTS, text_code
from lazymc.compiler.signatures import Linked
from lazymc.compiler.source import text_of
from lazymc.compiler.stack import notice_interrupt, on_deep_stack
from lazymc.compiler.texts import offer_text
from lazymc.deferred import dataclass
from lazymc.errors import PACKAGE
from lazymc.inference.execution.chains import Chain, advance, advance_until
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Rows
from lazymc.inference.validation.replay_check import check_trace

MOST_FAILURES = 3  # rounds of tasks in a row in which none succeeds
LATENCY_SECONDS = 0.2  # allowed for a task's way there and back

_engines: dict[tuple[str, int], Engine] = {}  # in a worker: by job and thread


@dataclass(frozen=True)
class Outcome:
    """What a task sends back."""

    chain: bytes
    rows: Rows
    texts: list[str]
    seconds: dict[str, float]
    process: int
    step_seconds: float  # by the clock


def packed(value: Any) -> bytes:
    """A value for another process, with the source of the functions that travel whole.

    Without their source they would have other addresses there.
    """
    import cloudpickle

    from lazymc.density.linking import runner_for
    from lazymc.kernels.particles.estimator import filter_for, is_filter

    codes: list[CodeType] = []

    class Noting(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, CodeType) and not obj.co_filename.startswith(PACKAGE):
                codes.append(obj)
                return marshal.loads, (marshal.dumps(obj),)  # cloudpickle would drop the name
            if isinstance(obj, Linked):  # the walker's model has been taken out, but not these
                return filter_for if is_filter(obj) else runner_for, ()
            return super().reducer_override(obj)

    Noting(buffer := io.BytesIO()).dump(value)
    sources = {(code.co_filename, text_of(code)) for code in codes}
    return pickle.dumps((sources, buffer.getvalue()))


def unpacked(package: bytes, model: Any = None) -> Any:
    from lazymc.density.linking import runner_for
    from lazymc.kernels.particles.estimator import filter_for

    sources, payload = pickle.loads(package)
    for name, text in sources:
        offer_text(name, text)
        if text and not linecache.getlines(name):  # so that errors can quote it
            linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)

    class Linking(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return partial(found, model) if found is runner_for or found is filter_for else found

    return Linking(io.BytesIO(payload)).load()


def without_model(chain: Chain) -> bytes:
    return packed(replace(chain, walker=replace(chain.walker, model=print)))


def with_model(package: bytes, engine: Engine) -> Chain:
    model = engine.compiled or engine.model
    chain: Chain = unpacked(package, model)
    chain.walker.model = model
    return chain


def engine_for(job: str, model: bytes, thread: int) -> tuple[Engine, dict[str, float]]:
    """In a worker: a thread's engine for a job, and the seconds that earlier tasks have spent."""
    if engine := _engines.get((job, thread)):
        return engine, dict(engine.clock.seconds)
    for old in [other for other in _engines if other[0] != job]:
        _engines.pop(old, None)
    engine = _engines[job, thread] = Engine(*unpacked(model))
    return engine, {}


def advance_elsewhere(
    job: str, model: bytes, state: bytes, steps: int, seconds: float, revision: int
) -> Outcome:
    """The task. A new `revision` means that the chain has another type, as with another kernel."""

    def work() -> Outcome:
        engine, before = engine_for(job, model, caller)
        chain, rows = with_model(state, engine), Rows()
        with engine.clock.phase("sampling"):
            if advance not in engine.paces:  # it has taken no steps of this type
                check_trace(engine, engine.original.args, chain.walker.current)
            engine.follow_revision(advance, revision)
            engine.prepare(advance, chain)
            start, first = time.monotonic(), chain.steps
            advance_until(
                engine, [(chain, rows)], steps, lambda: time.monotonic() > start + seconds
            )
            engine.check_hoisted()
            pace = (time.monotonic() - start) / max(chain.steps - first, 1)
        spent = engine.clock.since(before)
        return Outcome(without_model(chain), rows, list(TEXTS.values()), spent, os.getpid(), pace)

    caller = threading.get_ident()
    return on_deep_stack(work)


@cache
def lifeline() -> tuple[Any, Any]:
    """The ends of a pipe that nothing is written to. It closes when this process ends, however."""
    return multiprocessing.Pipe(duplex=False)


def end_with_parent(reader: Any) -> None:
    """In a new worker: exit as soon as the other end of a pipe is closed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            reader.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@dataclass(frozen=True)
class Task:
    """One that has been sent. It is of use for as long as its chain stays as it was."""

    future: "Future[Outcome]"
    rows: Rows  # a sampler takes new ones whenever it changes a chain other than by steps
    steps: int
    native: bool

    def continues(self, engine: Engine, chain: Chain, rows: Rows) -> bool:
        return self.rows is rows and (self.steps, self.native) == (chain.steps, engine.native)


class Pool:
    """Sends chains to an executor. Once `trouble` is set, it is of no more use."""

    def __init__(self, executor: Executor | None, workers: int) -> None:
        self.executor, self.workers = executor, workers
        self.trouble, self.failures = "", 0
        self.models: dict[bool, tuple[str, bytes]] = {}  # the job's name and package, by speed
        self.tasks: dict[int, Task] = {}  # not yet answered, by the `id` of their chain
        self.step_seconds: float | None = None  # in the latest answer

    def __deepcopy__(self, memo: Any) -> "Pool":
        return self

    def job(self, engine: Engine) -> tuple[str, bytes]:
        if engine.native not in self.models:
            self.models[engine.native] = (
                secrets.token_hex(),
                packed((engine.original, engine.native, engine.transforms)),
            )
        return self.models[engine.native]

    def own_executor(self) -> Executor:
        """The user's, or else loky's."""
        if self.executor is not None:
            return self.executor
        import loky

        executor: Executor = loky.get_reusable_executor(
            self.workers, initializer=end_with_parent, initargs=lifeline()[:1]
        )
        return executor

    def submit(self, engine: Engine, chain: Chain, steps: int, seconds: float) -> "Future[Outcome]":
        task = (*self.job(engine), without_model(chain), steps, seconds)
        return self.own_executor().submit(advance_elsewhere, *task, engine.revisions[advance])

    def cancel(self) -> None:
        """Give up the tasks that have not been answered."""
        while self.tasks:
            self.tasks.popitem()[1].future.cancel()

    def advance(
        self, engine: Engine, own: Sequence[tuple[Chain, Rows]], steps: int, seconds: float
    ) -> list[tuple[Chain, Rows]]:
        """Take chains towards a number of steps, for some seconds. Returns those that failed.

        A task that is not answered by then is left to the next call. With no seconds at all, the
        steps are overdue, and a task fails unless it is answered in the time that they should take.
        """
        try:
            for chain, rows in own:
                self.send(engine, chain, rows, steps, seconds)
        except Exception as error:
            self.trouble = f"the model could not be sent to the workers: {error}"
            self.cancel()
            return list(own)
        left = sum(steps - chain.steps for chain, _ in own)
        self.wait((seconds or 2 * left * (self.step_seconds or 0.0)) + LATENCY_SECONDS)
        failed, reason = [], None
        for chain, rows in own:
            future = self.tasks[id(chain)].future
            if seconds and not future.done():
                continue
            del self.tasks[id(chain)]
            try:
                outcome = future.result(timeout=0)
            except Exception as error:
                failed.append((chain, rows))
                reason = error if future.done() else reason
                future.cancel()
            else:
                self.receive(engine, chain, rows, outcome)
        if reason is not None and len(failed) == len(own):
            self.failures += 1
        if self.failures == MOST_FAILURES:
            self.trouble = f"the workers keep failing: {reason!r}"
        elif self.executor and not seconds and self.step_seconds is None and reason is None:
            self.trouble = "the executor has answered no task in the time allowed"
        return failed

    def send(self, engine: Engine, chain: Chain, rows: Rows, steps: int, seconds: float) -> None:
        """See that a chain has a task."""
        if task := self.tasks.get(id(chain)):
            if task.continues(engine, chain, rows):
                return
            task.future.cancel()
        future = self.submit(engine, chain, steps, seconds)
        self.tasks[id(chain)] = Task(future, rows, chain.steps, engine.native)

    def wait(self, seconds: float) -> None:
        """Wait for all tasks, for at most some time."""
        futures, end = [task.future for task in self.tasks.values()], time.monotonic() + seconds
        while wait(futures, timeout=0.05).not_done and time.monotonic() < end:
            notice_interrupt()

    def receive(self, engine: Engine, chain: Chain, rows: Rows, outcome: Outcome) -> None:
        vars(chain).update(vars(with_model(outcome.chain, engine)))
        rows.extend(outcome.rows)
        for text in outcome.texts:
            text_code(text)
        if outcome.process != os.getpid():
            engine.clock.add(outcome.seconds)
        self.failures, self.step_seconds = 0, outcome.step_seconds
