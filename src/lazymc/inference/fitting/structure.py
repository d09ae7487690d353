"""Refuses a model whose choices do not lie in one fixed space, and names the line."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity
from lazymc.density.unconstrain import EVALUATE
from lazymc.distributions.base import Distribution
from lazymc.errors import ModelError, describe_here, quote
from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.surface import Surface, finish
from lazymc.inference.results.replay import Replay
from lazymc.inference.validation.replay_check import home
from lazymc.language.rng import Rng
from lazymc.language.trace import Trace

SCOUTS, SCOUTS_SPREAD = 200, 2.0
VARYING = (
    "`{}` needs the same choices in every run, but runs of this model differ in theirs, about here"
    "\0\nFix: use `infer`, or fit each branch or size as a model of its own."
)


class Placed(Replay):
    """A replay that notes the user's line at one choice."""

    def __init__(self, choices: Sequence[float], wanted: int) -> None:
        super().__init__(choices)
        self.wanted, self.where = wanted, ""

    def choose(self, part: int, dist: Distribution) -> Any:
        if len(self.new.values) == self.wanted:
            self.where = describe_here("\0")
            self.reject()
        return super().choose(part, dist)


def refuse_at(engine: Engine, trace: Trace, index: int, message: str) -> NoReturn:
    """Raise an error at the line of a choice. The line itself goes where the message has a NUL."""
    (replay := Placed(trace.values, min(index, len(trace.values) - 1))).play_part(engine.model)
    reason, _, rest = message.partition("\0")
    raise ModelError(
        (replay.where or quote(*home(engine.original), "\0")).replace("\0", reason) + rest
    )


def require_fixed(engine: Engine, surfaces: Sequence[Surface], entry: str) -> None:
    """Refuse a model whose runs have so far differed in their choices."""
    first = surfaces[0].walker.current
    for surface in surfaces:
        trace = surface.walker.current
        if trace.addresses != first.addresses:
            same = (a == b for a, b in zip([*trace.addresses, None], [*first.addresses, None]))
            longer = max(trace, first, key=lambda each: len(each.addresses))
            refuse_at(engine, longer, list(same).index(False), VARYING.format(entry))
        if (index := surface.density.unconstrained.strayed) >= 0:
            refuse_at(engine, trace, index, VARYING.format(entry))


@dataclass
class Scout:
    """Runs the model far and wide, to meet a branch that no start is in."""

    density: LogDensity
    rng: Rng
    centre: Any
    left: int = SCOUTS


def look(scout: Scout) -> bool:
    density, rng = scout.density, scout.rng
    noise = np.array([rng.normal() for _ in range(len(scout.centre))])
    spread = SCOUTS_SPREAD * math.sqrt(rng.uniform())
    density.unconstrained.position[:] = (scout.centre + spread * noise).tolist()
    density.carry_out(EVALUATE)
    scout.left -= 1
    return scout.left == 0 or density.unconstrained.strayed >= 0


def scout_around(engine: Engine, surface: Surface) -> None:
    """Over more than the prior of each choice that is read by coordinate."""
    start, unconstrained = surface.position, surface.density.unconstrained
    finish(
        engine,
        look,
        Scout(
            surface.density, surface.walker.rng, np.where(unconstrained.by_coordinate, 0.0, start)
        ),
    )
    unconstrained.position[:] = start.tolist()


def refuse_unusable(engine: Engine, entry: str) -> NoReturn:
    reason = f"`{entry}` found no continuous choices with a finite density around any start"
    raise ModelError(quote(*home(engine.original), reason) + "\nFix: use `infer`.")
