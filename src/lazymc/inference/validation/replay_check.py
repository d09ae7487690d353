"""Replays traces in CPython, to catch a miscompilation, outside randomness or changed data."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Number
from types import FrameType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lazymc.compiler.primitives import survives
from lazymc.compiler.source import is_library
from lazymc.deadline import check_time
from lazymc.errors import Disagreement, ModelError, is_ours, quote
from lazymc.inference.arguments.data import copy_of, is_intact
from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.replay import Replay
from lazymc.inference.results.rows import Rows
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.results import flatten
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import CONTINUOUS, Trace
from lazymc.transforms.agreement import NUDGE, FailedCheck, differ, nudged

if TYPE_CHECKING:
    from lazymc.density.unconstrain import Unconstrained
    from lazymc.kernels.hmc.nuts import NUTS

TOLERANCE = 1e-6
REPLAYED_WORK = 5_000  # for each chain
WATCHED_LINES = 20_000
# A tape simplifies, so it rounds differently. NUTS corrects its log weight after each trajectory.
TAPE_TOLERANCE = 0.1
NUDGES = 3  # runs that show how far rounding can move a number
COARSE = 14.0  # the last bit of a value matters if it has more prior mass than `exp(-COARSE)`

Position = tuple[str, int]


def close(first: Any, second: Any) -> bool:
    if first == second:  # as is usual, and far quicker to find
        return True
    same_size = np.shape(first) == np.shape(second)
    return same_size and np.allclose(first, second, TOLERANCE, TOLERANCE, equal_nan=True)


def check_trace(
    engine: Engine,
    originals: tuple[Any, ...],
    trace: Trace,
    weighing: bool = True,
    drawn: bool = False,
    note: Callable[[Any], None] | None = None,
) -> None:
    """Check that CPython finds the same addresses, values and weight from a trace.

    If it was `drawn` from the prior, its log priors must be the same too. Other parameters may give
    a discrete choice the same value, and there may be no weight to show them.
    The returned value is given to `note`.
    """
    model = (lambda run: note(engine.model.value(run))) if note else engine.model

    def facts(of: Trace) -> list[Any]:
        return [of.addresses, of.logw, *of.values, *(of.log_priors if drawn else ())]

    def rerun(nudge: int) -> list[Any]:
        again = Walker(model, Rng(0), Run(old=trace, weighing=weighing))
        held = again.hold_coordinates() if trace.located else again.hold_values()
        if nudge:
            held[:] = nudged_all(held, nudge)
        again.evaluate()
        return facts(again.proposed)

    found, expected = rerun(0), facts(trace)
    if not (matches(found, expected) and engine.is_intact(originals)):
        rounding = is_coarse(trace) or is_rounding(rerun, found, expected)
        explain_difference(engine, originals, trace.values, rounding)


def matches(found: list[Any], expected: list[Any]) -> bool:
    """Whether two runs do. Each is given as its form, and then its numbers."""
    return bool(found[0] == expected[0] and close(found[1:], expected[1:]))


def nudged_all(numbers: list[float], nudge: int) -> list[float]:
    """Whole numbers stay, as they may be discrete choices."""
    first = nudge * len(numbers)
    return [nudged(x, NUDGE, i) if x % 1 else x for i, x in enumerate(numbers, first)]


@np.errstate(all="ignore")
def is_rounding(rerun: Callable[[int], list[Any]], found: list[Any], expected: list[Any]) -> bool:
    """Whether nudging the choices of a run changes it by as much as it differs from another."""
    try:
        others = [rerun(nudge) for nudge in range(1, NUDGES + 1)]
    except (ArithmeticError, ValueError, ModelError):
        return True  # it is that near to where the model breaks
    if any(other[0] != found[0] or len(other) != len(found) for other in others):
        return True
    if found[0] != expected[0] or len(found) != len(expected):
        return False
    noise = np.max([np.abs(np.subtract(other[1:], found[1:])) for other in others], axis=0)
    near = np.isclose(found[1:], expected[1:], TOLERANCE, TOLERANCE, equal_nan=True)
    return bool(np.all(near | (np.abs(np.subtract(found[1:], expected[1:])) <= noise)))


def is_coarse(trace: Trace) -> bool:
    """Whether some prior is so narrow that the last bit of its value or its parameters matters."""
    return any(
        log_prior + math.log(math.ulp(value)) > -COARSE
        for kind, value, log_prior in zip(trace.kinds, trace.values, trace.log_priors)
        if kind == CONTINUOUS
    )


def check_rows(
    engine: Engine, originals: tuple[Any, ...], rows: Rows, weighing: bool = True
) -> None:
    """Check that CPython finds the same weights and results for some kept states."""
    numbers, work = rows.starts("number_counts"), 0
    for state, kept in rows.to_replay():
        if work > REPLAYED_WORK:
            break
        check_time()
        own = rows.numbers[numbers[state] : numbers[state + 1]]
        model = engine.model if state else engine.original  # which may be far slower
        found, cost = outcome(model, kept, weighing)
        work += cost
        expected = [rows.shapes[state], rows.logw[state], *own[: len(found) - 2]]  # but no probes
        if not matches(found, expected):
            rerun = partial(nudged_outcome, model, kept, weighing)
            explain_difference(engine, originals, kept, is_rounding(rerun, found, expected))
    if not engine.is_intact(originals):
        explain_difference(engine, originals, [])


def outcome(model: Model, choices: list[float], weighing: bool = True) -> tuple[list[Any], int]:
    """The shape of a run's result, its weight and its numbers; and the work that it took."""
    run, numbers = Replay(choices), list[float]()
    run.weighing = weighing
    try:
        shape = flatten(run.play(model), numbers)
    except ModelError:
        return [0, -math.inf, len(run.new.values)], run.work
    return [shape, run.new.logw - run.new.log_reference, *numbers], run.work


def nudged_outcome(model: Model, choices: list[float], weighing: bool, nudge: int) -> list[Any]:
    return outcome(model, nudged_all(choices, nudge), weighing)[0]


def check_tape(engine: Engine, chains: Sequence[Chain]) -> None:
    """Check that CPython finds the weight, the log prior and the values that a tape last gave.

    Beside a wall the model rounds its weight coarsely, and NUTS makes up for that. So if only the
    weight differs, the other chains decide.
    """
    doubted = False
    for chain in chains if engine.native else ():
        trace = chain.walker.current
        for nuts in nuts_within(chain.kernel):
            if nuts.density.taped and nuts.last.addresses == trace.addresses and not nuts.edged:
                unconstrained = nuts.density.unconstrained
                last = replace(trace, values=nuts.last.values)
                rerun = partial(unconstrained_outcome, engine.model, unconstrained, last)
                found, log_weight = rerun(0), unconstrained.log_weight
                expected = [True, found[1], unconstrained.log_prior, *unconstrained.held]
                if densities_differ(found, expected) and not is_rounding(rerun, found, expected):
                    raise FailedCheck
                whole = [*found[:1], log_weight, *found[2:]]
                near = abs(found[1] - log_weight) < TAPE_TOLERANCE
                if near or not densities_differ(found, whole) or is_rounding(rerun, found, whole):
                    return
                doubted = True
    if doubted:
        raise FailedCheck


def nuts_within(part: Any) -> Iterator["NUTS"]:
    if isinstance(part, Kernel) and part.has_gradient and hasattr(part, "density"):
        yield cast("NUTS", part)
    elif isinstance(part, (Kernel, list, tuple)):
        for inner in getattr(part, "__dict__", {}).values() if isinstance(part, Kernel) else part:
            yield from nuts_within(inner)


@np.errstate(all="ignore")
def unconstrained_outcome(
    model: Model, unconstrained: "Unconstrained", trace: Trace, nudge: int
) -> list[Any]:
    """Whether CPython finds a density at a position; its two parts; and what is held."""
    from lazymc.density.unconstrain import EVALUATE, run_unconstrained

    position = nudged_all(unconstrained.position, nudge) if nudge else unconstrained.position
    own = replace(
        unconstrained, task=EVALUATE, trace=trace, position=position, held=unconstrained.held[:]
    )
    alive = survives(run_unconstrained, model, own) and own.alive
    return [alive, own.log_weight, own.log_prior, *own.held]


def densities_differ(found: list[Any], expected: list[Any]) -> bool:
    """A tape has no guard against overflow, so it may go where the model does not."""
    densities = any(map(differ, found[1:3], expected[1:3]))
    return found[0] and (densities or not close(found[3:], expected[3:]))


def explain_difference(
    engine: Engine, originals: tuple[Any, ...], choices: list[float], rounding: bool = False
) -> None:
    """Raise the error that accounts for two runs on the same choices having differed.

    There is none if the model is repeatable and `rounding` could have done it.
    """
    model = engine.model
    if model is not engine.original:
        if rounding and engine.is_intact(originals) and not engine.calls_python:
            return
        raise Disagreement  # the model as written will show why
    if not is_intact(model.args, originals):
        fresh = replace(model, args=copy_of(originals))
        history = watch(fresh, choices, lambda frame: is_intact(fresh.args, originals))
        position = next((where for where, intact in history if not intact), home(model))
        raise ModelError(
            quote(*position, "the model changes its data, so no two runs see the same")
            + "\nFix: work on a copy, such as `list(data)` or `data.copy()`."
        )
    first = outcome(model, choices)[0]
    repeatable = all(close(outcome(model, choices)[0], first) for _ in range(30))
    if repeatable and rounding and engine.native:
        return
    if not (engine.native and repeatable):
        histories = zip(watch(model, choices, numbers_in), watch(model, choices, numbers_in))
        position = next((one[0] for one, other in histories if one != other), home(model))
        raise ModelError(
            quote(*position, "two runs with the same choices gave different results")
            + "\nThe model takes random numbers from elsewhere (such as `random` or `np.random`), "
            "or keeps something from one run to the next."
            "\nFix: draw with `sample`, or seed a generator of its own with `sample(Seed())`."
        )
    reason = quote(*home(model), "compiled code and CPython disagree about a run of this model")
    engine.interpret(f"{reason}\nFix: have nothing change a global or an object that runs read.")
    warnings.warn(f"{reason}\nIt will run in CPython.", RuntimeWarning, stacklevel=1)
    raise Disagreement


def home(model: Model) -> Position:
    """Where the model is defined."""
    code = getattr(model.function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else (repr(model.function), 0)


def numbers_in(frame: FrameType) -> list[str]:
    values = list(frame.f_locals.values())
    return [repr(value) for value in values if isinstance(value, (Number, str, np.ndarray))]


def watch(
    model: Model, choices: list[float], look: Callable[[FrameType], Any]
) -> list[tuple[Position, Any]]:
    """Each line of the user's that a run executes, with what `look` finds after it."""
    history: list[tuple[Position, Any]] = []
    last: dict[FrameType, Position] = {}
    run = Replay(choices)

    def trace(frame: FrameType, event: str, result: Any) -> Any:
        code = frame.f_code
        theirs = is_ours(code.co_filename) or code.co_filename == "<string>"
        if theirs or is_library(code, frame.f_globals) or len(history) > WATCHED_LINES:
            return None
        if frame in last:
            seen = look(frame)
            weighed = [run.new.logw, repr(result) if isinstance(result, (Number, dict)) else ""]
            history.append((last[frame], seen + weighed if isinstance(seen, list) else seen))
        last[frame] = (code.co_filename, frame.f_lineno)
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(Exception):
            run.play_part(model)
    finally:
        sys.settrace(previous)
    return history
