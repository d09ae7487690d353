"""Tells a wall from a fault of the model.

A wall is a place where a run fails only because floats overflow or round, or because it meets a
limit of size or an ODE that cannot be solved. A proposal there is rejected, and the verdict checks
that the posterior keeps away. A fault, such as a negative scale, ends the inference.
"""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any

import numpy as np

from lazymc.compiler.primitives import attempt
from lazymc.compiler.source import is_library
from lazymc.distributions.parameters import ROUNDING
from lazymc.errors import Arithmetic, Disagreement, ModelError, is_ours
from lazymc.language.operands import Operation
from lazymc.language.run import RUN, Run
from lazymc.language.solvers import is_solvers_doing
from lazymc.language.trace import DISCRETE, EDGE, Trace

# A count in this range changes by small steps, as a real does. Below it a discrete choice may be a
# switch, and above it a seed.
LEAST_COUNT, MOST_COUNT = 20, 2**24
TRIAL_COORDINATES = (0.0, -3.0, 3.0)
JITTER = 1e-10  # of a matrix's largest entry
ARITHMETIC_UFUNCS = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "reduce",
    "accumulate",
    "matmul",
    "dot",
)

Model = Callable[[Run], Any]


def quiet_floats() -> np.errstate:
    """No warnings from NumPy, as in machine code: our own proposals cause them.

    Any other treatment that the user has asked of NumPy stays.
    """
    modes: dict[str, Any] = {kind: "ignore" for kind, mode in np.geterr().items() if mode == "warn"}
    return np.errstate(**modes)


def wall_behind(error: Exception, model: Model, failed: Trace, sound: Trace) -> Arithmetic | None:
    """The kind of wall that a run has met, or None if the error is a fault of the model.

    The run got as far as `failed`. `sound` is a run of positive weight, if one is known.
    """
    if isinstance(error, Disagreement) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    symptom = symptom_of(error)
    if symptom is Arithmetic.NAN or (
        symptom is Arithmetic.OVERFLOW and type(error) is not OverflowError
    ):
        symptom = source_of_non_finite(model, failed, symptom)
    if symptom is Arithmetic.ROUNDING and is_switched_on(error, model, failed, sound):
        return None
    if symptom is None and is_solvers_doing(model, replay_of(failed), failed.passed):
        return Arithmetic.UNSOLVED
    return symptom


def symptom_of(error: Exception) -> Arithmetic | None:
    """What is wrong with the number that caused an error, if floats could be to blame."""
    if isinstance(error, ModelError):
        return error.arithmetic
    if isinstance(error, (RecursionError, MemoryError)):
        return Arithmetic.SIZE
    if isinstance(error, OverflowError):
        return Arithmetic.OVERFLOW
    if isinstance(error, (FloatingPointError, RuntimeWarning)):  # NumPy was told to raise
        return Arithmetic.OVERFLOW if str(error).startswith("overflow") else Arithmetic.NAN
    if not isinstance(error, (ZeroDivisionError, ValueError)):
        return None
    entry, operation = innermost(error), failed_operation(error)
    token = RUN.set(None)
    try:
        with np.errstate(all="ignore"):
            if found := entry and operation and operation.evaluate(entry.tb_frame):
                return symptom_in(*found)
            if entry and operation and operation.divides_by_integer(entry.tb_frame):
                return None
    finally:
        RUN.reset(token)
    # From Python 3.14 on, the message does not say whether the zero was a float.
    of_floats = sys.version_info >= (3, 14) or "float" in str(error) or "0.0" in str(error)
    return Arithmetic.ROUNDING if isinstance(error, ZeroDivisionError) and of_floats else None


def entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry:
        yield entry
        entry = entry.tb_next


def innermost(error: Exception, ours: bool = True) -> TracebackType | None:
    """The last entry of a traceback that is in the user's code; or, if allowed, in ours."""
    for entry in reversed(list(entries(error))):
        code = entry.tb_frame.f_code
        generated = (code.co_name, code.co_filename) == ("__init__", "<string>")  # a dataclass's
        if is_ours(code.co_filename):
            if ours:
                return entry
        elif not (generated or is_library(code, entry.tb_frame.f_globals)):
            return entry
    return None


def failed_operation(error: Exception) -> Operation | None:
    entry = innermost(error)
    return Operation.at(entry.tb_frame.f_code, entry.tb_lasti) if entry else None


def is_real(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def symptom_in(function: Callable[..., Any], args: list[Any]) -> Arithmetic | None:
    """Why a call fails: for an infinite argument, a NaN, or one that is all but valid."""
    reals = [arg for arg in args if is_real(arg)]
    if any(np.isnan(real).any() for real in reals):
        return Arithmetic.NAN
    if any(np.isinf(real).any() for real in reals):
        return Arithmetic.OVERFLOW
    for i, arg in enumerate(args):
        for near in neighbours(arg):
            with suppress(Exception):
                function(*args[:i], near, *args[i + 1 :])
                return Arithmetic.ROUNDING
    return None


def neighbours(value: Any) -> list[Any]:
    """Some values that differ from a float or a square matrix by no more than rounding can."""
    if isinstance(value, float):
        return [value + ROUNDING, value - ROUNDING]
    if is_real(value) and value.ndim > 1 and value.shape[-1] == value.shape[-2] > 0:
        return [value + max(JITTER * np.abs(value).max(), 1e-300) * np.eye(value.shape[-1])]
    return []


def replay_of(trace: Trace) -> Run:
    """A run that makes the choices of a trace again."""
    return Run(old=trace, held=list(trace.values), by_value=[True] * len(trace.values))


class Flags(list[str]):
    """The floating-point exceptions that NumPy logs, as "overflow encountered in exp"."""

    def write(self, message: str) -> None:
        self.append(message.removeprefix("Warning: ").strip())

    def has(self, kind: str) -> bool:
        return any(flag.startswith(kind) for flag in self)


def source_of_non_finite(model: Model, failed: Trace, symptom: Arithmetic) -> Arithmetic | None:
    """Whether an overflow or a zero led to an infinity or a NaN, from a replay of the run."""
    flags, scope = Flags(), list[Any]()
    try:
        with np.errstate(all="log", call=flags):
            attempt(model, replay_of(failed))
    except Exception as error:
        frames = (entry.tb_frame for entry in entries(error.__cause__ or error))
        scope = [
            x for f in frames if not is_ours(f.f_code.co_filename) for x in f.f_locals.values()
        ]
    invalid = next((flag for flag in flags if flag.startswith("invalid")), "")
    before = Flags(flags[: flags.index(invalid)] if invalid else flags)
    if before.has("overflow"):
        return Arithmetic.OVERFLOW
    if invalid and not invalid.endswith(ARITHMETIC_UFUNCS):
        return None  # such as the root or the logarithm of a negative number
    if invalid or before.has("divide"):  # as in 0 / 0, and 0 * log(0)
        return Arithmetic.ROUNDING
    # Python's own floats overflow without a flag, and so do SciPy's functions.
    infinite = any(is_real(value) and np.isinf(value).any() for value in scope)
    return Arithmetic.OVERFLOW if infinite or symptom is Arithmetic.OVERFLOW else None


def is_gradual(trace: Trace, i: int) -> bool:
    """Whether a choice is a real or a large count, and so can come up to a wall by degrees."""
    return trace.kinds[i] != DISCRETE or LEAST_COUNT < abs(trace.values[i]) < MOST_COUNT


def is_switched_on(error: Exception, model: Model, failed: Trace, sound: Trace) -> bool:
    """Whether the discrete choices alone cause an error, as a count of 0 does in `1 / count`."""
    if sound.logw == -math.inf:
        return False  # the search for a start reports an error that it cannot get away from
    known = {address: i for i, address in enumerate(sound.addresses)}
    gradual = [is_gradual(failed, i) for i in range(len(failed.values))]
    if all(
        moves or (address in known and sound.values[known[address]] == value)
        for moves, address, value in zip(gradual, failed.addresses, failed.values)
    ):
        return False
    again = False
    for z in (None, *TRIAL_COORDINATES):
        run = replay_of(failed)
        for i in np.flatnonzero(gradual).tolist():
            j = known.get(failed.addresses[i])
            if z is None and j is not None and EDGE not in (sound.kinds[j], failed.kinds[i]):
                run.held[i] = sound.values[j]
            else:
                run.held[i], run.by_value[i] = (z or 0.0) + 0.1 * math.sin(i), False
        try:
            with np.errstate(all="ignore"):
                if attempt(model, run) or run.new.passed > failed.passed:
                    return False
        except Exception as other:
            again |= type(other.__cause__ or other) is type(error)
    return again
