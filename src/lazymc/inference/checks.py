"""Replays traces in CPython, to catch a miscompilation, outside randomness or changed data."""

import math
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Number
from types import FrameType
from typing import Any

import numpy as np

from lazymc.compiler.source import is_library
from lazymc.errors import Disagreement, ModelError, is_ours, quote
from lazymc.inference.data import copy_of, is_intact
from lazymc.inference.engine import Engine
from lazymc.inference.record import Rows
from lazymc.inference.replay import Replay
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.results import flatten
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import Trace

TOLERANCE = 1e-6
REPLAYED_DRAWS, REPLAYED_WORK = 12, 5_000  # for each chain: at most this many, or this much
WATCHED_LINES = 20_000

Position = tuple[str, int]


def close(first: Any, second: Any) -> bool:
    if first == second:  # as is usual, and far quicker to find
        return True
    same_size = np.shape(first) == np.shape(second)
    return same_size and np.allclose(first, second, TOLERANCE, TOLERANCE, equal_nan=True)


def check_trace(engine: Engine, originals: tuple[Any, ...], trace: Trace) -> None:
    """Check that CPython finds the same addresses, values and weight from a trace."""
    again = Walker(engine.model, Rng(0), Run(old=trace))
    again.hold_coordinates() if trace.located else again.hold_values()
    again.evaluate()
    new = again.proposed
    agrees = new.addresses == trace.addresses and close(new.values, trace.values)
    if not (agrees and close(new.logw, trace.logw) and is_intact(engine.model.args, originals)):
        explain_difference(engine, originals, trace.values)


def check_rows(
    engine: Engine, originals: tuple[Any, ...], rows: Rows, weighing: bool = True
) -> None:
    """Check that CPython finds the same weights and results for some kept states."""
    choices, numbers, work = rows.starts("choice_counts"), rows.starts("number_counts"), 0
    for state in range(0, len(rows.shapes), len(rows.shapes) // REPLAYED_DRAWS + 1):
        kept = rows.choices_of(state, choices)
        if kept is None or work > REPLAYED_WORK:
            break
        own = rows.numbers[numbers[state] : numbers[state + 1]]
        found, cost = outcome(engine.model, kept, weighing)
        work += cost
        expected = [rows.logw[state], *own[: len(found) - 2]]  # without the answers to probes
        if not (found[0] == rows.shapes[state] and close(found[1:], expected)):
            explain_difference(engine, originals, kept)
    if not is_intact(engine.model.args, originals):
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


def explain_difference(engine: Engine, originals: tuple[Any, ...], choices: list[float]) -> None:
    """Raise the error that accounts for two runs on the same choices having differed."""
    model = engine.model
    if model is not engine.original:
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
    if not engine.native or any(not close(outcome(model, choices)[0], first) for _ in range(30)):
        histories = zip(watch(model, choices, numbers_in), watch(model, choices, numbers_in))
        position = next((one[0] for one, other in histories if one != other), home(model))
        raise ModelError(
            quote(*position, "two runs with the same choices gave different results")
            + "\nThe model takes random numbers from elsewhere (such as `random` or `np.random`), "
            "or keeps something from one run to the next."
            "\nFix: draw with `sample`, or seed a generator of its own with `sample(Seed())`."
        )
    reason = quote(*home(model), "compiled code and CPython disagree about a run of this model")
    engine.interpret(reason)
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
