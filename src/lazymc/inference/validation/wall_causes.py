"""Says what ends the weight between two runs that all but coincide, if it is a wall."""

import dataclasses
import math
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.distributions.base import Distribution
from lazymc.distributions.observations import Weighted
from lazymc.errors import Arithmetic, ModelError, describe_here, quote
from lazymc.inference.results.replay import Replay
from lazymc.inference.validation.wall_probes import LIKELY, Crossing
from lazymc.language.model import Model
from lazymc.language.operands import Operation
from lazymc.language.trace import Trace
from lazymc.language.walls import Flags, failed_operation, innermost, wall_behind

SMALL_STEP = 1e-12  # a number that is this near its bound is about to round to it
GENERAL_FIX = (
    "work with logarithms, as in `Bernoulli(logit=...)`, `Poisson(log_rate=...)`, "
    "`Categorical(logits=...)`, `np.logaddexp` and `scipy.special.log_expit`, or rescale the data"
)
STABLE_SPELLINGS = {
    "Bernoulli": "write `Bernoulli(logit=...)`, or weigh by a `log_cdf` or `log_sf`",
    "Binomial": "write `Binomial(n, logit=...)`",
    "Categorical": "write `Categorical(logits=...)`",
    "NegativeBinomial": "write `NegativeBinomial(n, mean=...)`",
    "Poisson": "write `Poisson(log_rate=...)`",
}
LOG_FIX = (
    "take the logarithm before anything can round, with `log_cdf`, `log_sf`, `np.logaddexp`, "
    "`scipy.special.log_expit` or `log_softmax`"
)
UNSOLVED_FIX = (
    "check the equation, and give its parameters priors that keep away from such values. If a "
    "solution has decayed to just below 0, lower `atol` or clip it"
)
TOO_MANY_STEPS = (
    "comes near values at which `solve_ivp` takes too many steps, and is cut off there.\n"
    "Fix: if the equation is stiff, use `odeint(..., stiff=True)`"
)
TROUBLES = {
    Arithmetic.OVERFLOW: "a number overflows",
    Arithmetic.ROUNDING: "a number rounds to a value that it may not have",
    Arithmetic.SIZE: "a run meets a limit of size",
    Arithmetic.UNSOLVED: "an ODE cannot be solved",
}


class Weights(Replay):
    """A replay that notes its observations by their place among the weights, and where it ends."""

    asks_why = True  # so that a failed solve raises an error, which gives the cause

    def __init__(self, choices: list[float]) -> None:
        super().__init__(choices)
        self.observed: dict[int, Distribution] = {}
        self.where = ""

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        self.observed[self.new.passed + 1] = dist.dist if isinstance(dist, Weighted) else dist
        super().observe(dist, value, name)

    def weigh(self, logw: float, what: str) -> None:
        if logw == -math.inf:
            self.where = describe_here("\0")
        super().weigh(logw, what)


class Logarithms(Flags):
    """Flags, and the last operation that was given a zero where it gives an infinity."""

    operation: Operation | None = None

    def write(self, message: str) -> None:
        super().write(message)
        if self[-1].startswith("divide"):
            frame = sys._getframe(1)
            self.operation = Operation.at(frame.f_code, frame.f_lasti)


def examine(model: Model, crossing: Crossing, unsolved: bool) -> tuple[str, float]:
    """The wall at a crossing in words, and the density there; or 0, if the zero is the model's.

    `unsolved` says whether some probe had an ODE that could not be solved.
    """
    before, after, flags = Weights(crossing.inside), Weights(crossing.outside), Logarithms()
    likely = max(crossing.density, math.exp(LIKELY))
    try:
        with np.errstate(all="log", call=flags):
            after.play_part(model)
    except Exception as error:
        wall = wall_behind(error, model.value, after.new, Trace())
        if wall is None:
            return "", 0.0
        operation = flags.operation if isinstance(error, ModelError) else failed_operation(error)
        rounded = wall is Arithmetic.ROUNDING and comes_to_zero(operation, model, crossing.inside)
        return describe_error(error, wall), likely if rounded else crossing.density
    place = after.new.passed
    if after.where and place in after.observed:
        with np.errstate(all="ignore"):
            before.play_part(model)
        near, far = before.observed.get(place), after.observed[place]
        if type(near) is type(far) and reaches_bound(numbers_of(near), numbers_of(far)):
            name = type(far).__name__
            what = f"a parameter of `{name}` rounds to 0 or 1"
            return sentence(what, after.where, STABLE_SPELLINGS.get(name, GENERAL_FIX)), likely
    elif after.where and comes_to_zero(flags.operation, model, crossing.inside):
        return sentence("a number rounds to 0", after.where, LOG_FIX), likely
    if after.where and flags.has("overflow"):
        return sentence(TROUBLES[Arithmetic.OVERFLOW], after.where, LOG_FIX), crossing.density
    if unsolved and not after.where:  # SciPy goes on where compiled code has a limit
        return TOO_MANY_STEPS, crossing.density
    return "", 0.0


def sentence(what: str, where: str, fix: str) -> str:
    position = where.replace("\0", "runs are rejected here")
    return f"comes near values at which {what}, and is cut off there.\n{position}\nFix: {fix}"


def describe_error(error: Exception, wall: Arithmetic) -> str:
    fixes = {Arithmetic.SIZE: "use a prior that keeps runs shorter"}
    fix = (fixes | {Arithmetic.UNSOLVED: UNSOLVED_FIX}).get(wall, GENERAL_FIX)
    if isinstance(error, ModelError):
        where, _, own = str(error).partition("\nFix: ")
        family = next((name for name in STABLE_SPELLINGS if f": {name}(" in where), "")
        generic = own.startswith("if some runs") or not own
        fix = STABLE_SPELLINGS.get(family, fix if generic else own.removesuffix("."))
    else:
        where = f"{type(error).__name__}: {error}"
        if entry := innermost(error, ours=False):
            where = quote(entry.tb_frame.f_code.co_filename, entry.tb_lineno, where)
        if isinstance(error, np.linalg.LinAlgError):
            fix = "add a little to the diagonal, such as `1e-9 * np.eye(n)`"
    return sentence(TROUBLES[wall], where, fix)


def numbers_of(value: Any) -> NDArray[np.float64]:
    """The floats that a distribution holds, and those of the distributions within it."""
    if isinstance(value, Distribution) and dataclasses.is_dataclass(value):
        value = [getattr(value, part.name, None) for part in dataclasses.fields(value)]
    if isinstance(value, (list, tuple)):
        return np.concatenate([[], *map(numbers_of, value)])
    real = isinstance(value, (int, float)) or (
        isinstance(value, np.ndarray) and value.dtype.kind == "f"
    )
    return np.ravel(value).astype(float) if real else np.empty(0)


def reaches_bound(near: NDArray[np.float64], far: NDArray[np.float64]) -> bool:
    """Whether some number has come to 0 or 1, and none has jumped."""
    if near.shape != far.shape:
        return False
    arrived = (near != far) & ((far == 0) | (far == 1))
    return bool(arrived.any() and np.all(np.abs(near - far)[arrived] < SMALL_STEP))


def comes_to_zero(operation: Operation | None, model: Model, choices: list[float]) -> bool:
    """Whether in some run an operand is all but zero, or its sum with 1 is, as `log1p` has it."""
    if operation is None:
        return False
    near, node = False, operation.node

    def trace(frame: FrameType, event: str, result: Any) -> Any:
        nonlocal near
        if frame.f_code is not operation.code:
            return None
        if event != "call" and node.lineno <= frame.f_lineno <= (node.end_lineno or 0):
            for operand in (operation.evaluate(frame) or (None, []))[1]:
                numbers = numbers_of(operand)
                gaps = np.abs(np.concatenate([numbers, numbers + 1]))
                near |= bool(np.any((gaps > 0) & (gaps < SMALL_STEP)))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(Exception), np.errstate(all="ignore"):
            Replay(choices).play_part(model)
    finally:
        sys.settrace(previous)
    return near
