"""`chain`: one Markov chain, step by step."""

import copy
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

from lazymc.compiler.primitives import fields_of
from lazymc.compiler.stack import on_deep_stack
from lazymc.deferred import dataclass
from lazymc.inference.arguments import options
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.warmup import warm_up
from lazymc.inference.execution.engine import Engine, UnhoistedModel
from lazymc.inference.execution.progress import Progress
from lazymc.inference.results.replay import Replay, by_name
from lazymc.inference.results.rows import Record, Rows
from lazymc.inference.results.values import Results
from lazymc.inference.validation.replay_check import check_rows
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers

LONGEST_BATCH = 4096


@dataclass
class Log:
    """A chain that writes down each proposal as well as each state."""

    walker: Walker
    kernel: Kernel
    record: Record = field(default_factory=Record)
    accepted: "array[int]" = integers()
    ends: "array[int]" = integers()  # of each step's part of `numbers`
    reached: "array[int]" = integers()  # the number of choices that each proposal's run made
    numbers: "array[float]" = floats()  # their values, then the held values that it never read


def log_step(log: Log) -> None:
    walker, run = log.walker, log.walker.run
    accepted = log.kernel.step(walker)
    proposal = walker.current if accepted else walker.proposed
    log.numbers.extend(proposal.values)
    count = len(proposal.values)
    if proposal.logw < -1e308 and proposal.addresses == run.old.addresses[:count]:
        while count < len(run.held) and run.by_value[count]:
            log.numbers.append(run.held[count])
            count += 1
    log.accepted.append(1 if accepted else 0)
    log.reached.append(len(proposal.values))
    log.ends.append(len(log.numbers))
    log.record.keep(walker)


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a chain. A rejected step repeats the state before it."""

    logw: float
    accepted: bool
    _value: Callable[[], Any]
    _proposed: Callable[[], dict[str, Any]]

    @cached_property
    def value(self) -> Any:
        """What the model returned in the state after this step."""
        return self._value()

    @cached_property
    def proposed(self) -> dict[str, Any]:
        """The proposal's choices by name; a list, for a name that it used more than once."""
        return self._proposed()

    def __repr__(self) -> str:
        return f"Step(value={self.value!r}, logw={self.logw!r}, accepted={self.accepted})"


def chain(
    model: Callable[..., Any],
    *args: Any,
    kernel: Kernel | None = None,
    seed: int | None = None,
    init: options.Init | None = None,
    native: bool | None = None,
    reject_on: Any = (),
    **data: Any,
) -> Iterator[Step]:
    """The endless steps of one chain, from its very start.

    Only the default kernel is warmed up first, on a chain of its own, since it must be tuned.
    """
    model, args = by_position(chain, model, args, data)
    bound, moves = options.model_from(model, args, reject_on), options.kernel_from(kernel)
    keys, inits = options.keys_from(seed, 2), options.inits_from(init, 1)

    def start(engine: Engine) -> tuple[Sampler, Log]:
        sampler = Sampler(engine, args, moves, keys, 1)
        sampler.start(inits)
        tuned = sampler.fork() if kernel is None else sampler
        if kernel is None:
            tuned.chains[0].walker.rng.counter = keys[0]
            warm_up(tuned, None, 2**14, Progress(False), seconds=10)
        return sampler, Log(sampler.chains[0].walker, copy.deepcopy(tuned.chains[0].kernel))

    speed = options.switch("native", native)
    whole = UnhoistedModel(*fields_of(bound))  # as steps that have been given cannot be taken back
    return steps_of(*on_deep_stack(lambda: Engine(whole, speed).until_agreed(start)))


def steps_of(sampler: Sampler, log: Log) -> Iterator[Step]:
    """Take steps a batch ahead. Those before an error are given before it is raised."""
    engine, results, size, batches = sampler.engine, sampler.results, 16, 0
    while True:
        log, error = Log(log.walker, log.kernel), None
        try:
            on_deep_stack(lambda log=log, size=size: engine.batch(log_step, log, size))  # type: ignore[misc]
        except Exception as caught:
            error = caught
        rows = log.record.rows
        if batches in (0, 8) and not error:
            on_deep_stack(lambda rows=rows: check_rows(engine, sampler.originals, rows))  # type: ignore[misc]
        yield from batch_steps(results, log, rows, batches)
        if error:
            raise error
        engine.review()
        size, batches = min(2 * size, LONGEST_BATCH), batches + 1


def batch_steps(results: Results, log: Log, rows: Rows, batch: int) -> Iterator[Step]:
    on_deep_stack(lambda: results.learn_shapes(rows))
    value_of, starts = results.reader(rows, batch), rows.starts("choice_counts")

    def proposed(i: int) -> dict[str, Any]:
        numbers = log.numbers[log.ends[i - 1] if i else 0 : log.ends[i]]
        current = rows.choices_of(rows.states[i], starts) or []
        return proposal_by_name(results, numbers, log.reached[i], current)

    for i, state in enumerate(rows.states):
        yield Step(
            rows.logw[state],
            bool(log.accepted[i]),
            lambda i=i: value_of(i),  # type: ignore[misc]
            lambda i=i: on_deep_stack(lambda: proposed(i)),  # type: ignore[misc]
        )


def proposal_by_name(
    results: Results, numbers: Sequence[float], reached: int, current: Sequence[float]
) -> dict[str, Any]:
    """Name a proposal's choices by replaying it; and those that it never read, by the state's."""
    run = Replay(numbers[:reached])
    run.play_part(results.needed_model())
    if len(numbers) > reached:
        _, state = results.replay(current)
        for address, number in zip(state.new.addresses[reached:], numbers[reached:]):
            if address in state.names:
                run.named.setdefault(state.names[address], []).append(number)
    return by_name(run.named)
