"""`optimize`: the values at which a model's joint density is highest."""

import time
import warnings
from collections.abc import Callable
from typing import Any

from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import deadline, time_limit
from lazymc.deferred import dataclass
from lazymc.errors import ConvergenceWarning, user_frame_depth
from lazymc.inference.arguments import options
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.schedule import USUAL_SECONDS
from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.maximum import (
    Peak,
    agreeing,
    doubts,
    peaks,
    raise_fault_beside,
    remarks,
)
from lazymc.inference.fitting.structure import refuse_unusable
from lazymc.inference.fitting.surface import height_at
from lazymc.inference.results.replay import Replay
from lazymc.inference.results.rows import Record
from lazymc.inference.validation.replay_check import check_rows

FEWEST_SEARCHES, MOST_SEARCHES = 8, 32  # unless told; it goes on while the best stands alone
SEARCHING_SHARE = 0.9  # of the time
UNFINISHED = "no search had ended after {:.3g} s.\nFix: give a larger `max_seconds`."
LATE = "The time ran out after {} of the searches.\nFix: give a larger `max_seconds`."


@dataclass(frozen=True, repr=False)
class Optimum:
    """The best of several searches. Printing it gives the value, and the verdict in words."""

    value: Any  # what the model returned
    log_joint: float
    converged: bool
    notes: tuple[str, ...]  # the verdict, and then any reasons and remarks

    def __repr__(self) -> str:
        return "\n\n".join([f"{self.value!r}\nlog joint density {self.log_joint:.8g}", *self.notes])


def optimize(
    model: Callable[..., Any],
    *args: Any,
    seed: int | None = None,
    searches: int | None = None,
    init: options.Init | None = None,
    native: bool | None = None,
    max_seconds: float = USUAL_SECONDS,
    reject_on: Any = (),
    **data: Any,
) -> Optimum:
    """Find the choices of highest joint density (the MAP estimate), by several searches.

    The density is that of the values as written, with no Jacobian. It has converged if two searches
    reach the best height, and the density falls beyond it. The first search starts from `init`.
    """
    began = time.monotonic()
    model, args = by_position(optimize, model, args, data)
    bound, wanted = (
        options.model_from(model, args, reject_on),
        options.optional_count("searches", searches, 2),
    )
    keys, (start,) = options.keys_from(seed, wanted or MOST_SEARCHES), options.inits_from(init, 1)
    speed, seconds = options.switch("native", native), options.positive("max_seconds", max_seconds)

    def attempt(engine: Engine) -> Optimum:
        found, enough, end = list[Peak](), False, deadline().after(SEARCHING_SHARE)
        try:
            with time_limit(end - time.monotonic(), lack=UNFINISHED):
                for peak in peaks(engine, keys, start):
                    found.append(peak)
                    enough = len(found) >= (wanted or FEWEST_SEARCHES)
                    if (enough and len(agreeing(found)) > 1) or time.monotonic() > end:
                        break
        except TimeoutError:
            if not found or time.monotonic() < end:  # or else it is the model's own
                raise
        if not found:
            refuse_unusable(engine, "optimize")
        late = not enough and time.monotonic() > end
        return judged(engine, args, found, [LATE.format(len(found))] * late)

    def work() -> Optimum:
        deadline().limit_compiling()
        return Engine(bound, speed).until_agreed(attempt)

    with time_limit(seconds, began, UNFINISHED):
        optimum = on_deep_stack(work)
    if not optimum.converged:
        warnings.warn("\n".join(optimum.notes), ConvergenceWarning, stacklevel=user_frame_depth())
    return optimum


def judged(engine: Engine, args: tuple[Any, ...], found: list[Peak], late: list[str]) -> Optimum:
    """The best of some peaks, as CPython finds it in the model as written."""
    deadline().finishing = True
    best, *others = agreeing(found)
    raise_fault_beside(best)
    troubles = [*late, *doubts(found)]
    headline = f"Converged: {1 + len(others)} of {len(found)} searches reached this height."
    notes = (
        ["Not converged: this may not be the maximum.", *troubles]
        if troubles
        else [headline, *remarks(found)]
    )
    surface, record = best.surface, Record()
    height = height_at(surface.density, best.position)
    if surface.run_model():
        surface.walker.accept()
    record.keep(surface.walker)
    check_rows(engine, args, record.rows)
    value = Replay(surface.walker.current.values, surface.walker.rng.key()).play(engine.original)
    return Optimum(value, float(height), not troubles, tuple(notes))
