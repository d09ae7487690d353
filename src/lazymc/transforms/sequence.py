"""Whether a model unfolds step by step, from the starts of a few runs of its prior in CPython."""

from dataclasses import field
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.counts import Counting
from lazymc.language.model import Model
from lazymc.language.roles import PART_COUNTS
from lazymc.transforms.pilot import Pilot

FEWEST_STAGES, ENOUGH_STAGES = 8, 150
LOOK_AHEAD = 3_000  # choices and weights
RUNS, MOST_RUNS = 3, 8
SIMULATION_LENGTHS = 4  # so many different numbers of choices between weights show a simulation


@dataclass(frozen=True)
class Sequence:
    """All false unless choices and weights come in turn."""

    stepwise: bool = False
    counts: bool = False  # whether most steps draw a count, which has too many values to list
    simulations: bool = False  # whether steps vary widely in their number of choices
    uneven: bool = False  # whether runs vary in their number of weights


@dataclass
class Stepwise(Pilot):
    """Notes the choices that come before each weight."""

    lengths: list[int] = field(default_factory=lambda: [0])  # of those that are not delayed
    stages: int = 0
    weights: int = 0
    counting: set[int] = field(default_factory=set)  # the stages that draw a count
    forcing: set[int] = field(default_factory=set)  # and those that make a delayed choice
    chosen: bool = False  # since the last weight
    idle: int = 0  # weights in a row

    def choose(self, part: int, dist: Distribution) -> Any:
        self.lengths[-1] += not self.delayed
        self.chosen = True
        if self.delayed:
            self.forcing.add(self.stages)
        if isinstance(dist, Counting) and self.name not in PART_COUNTS:
            self.counting.add(self.stages)
        return super().choose(part, dist)

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        self.weigh(0.0, "`observe`")

    def weigh(self, logw: float, what: str) -> None:
        self.idle = 0 if self.chosen else self.idle + 1
        self.weights += bool(what)
        if what and self.chosen:
            self.stages, self.chosen = self.stages + 1, False
            self.lengths.append(0)
        super().weigh(logw, what)


def weighing_part(model: Model) -> Model:
    """A model with nothing summed or integrated out, less any lines that it has sliced away."""
    weights = getattr(model, "weights", None)
    return Model(model.function if weights is None else weights, model.args)


@np.errstate(all="ignore")
def sequence_of(model: Model) -> Sequence:
    runs, totals = list[Stepwise](), set[int]()
    for key in range(MOST_RUNS):
        run = Stepwise(key=key, until=has_seen_enough)
        ended = run.play(model)
        if run.stages >= FEWEST_STAGES:
            runs.append(run)
            totals |= {run.weights} if ended else set()
        elif (ended and not run.counting) or run.idle >= ENOUGH_STAGES:
            return Sequence()  # or else an early step may have exploded, or a count died out
        if len(runs) == RUNS:
            break
    # Delayed choices that few steps make are parameters, which a filter cannot move.
    shared = any(0 < 2 * len(run.forcing - {0}) < run.stages for run in runs)
    lengths = {length for run in runs for length in run.lengths[1:-1]}
    counts = any(2 * len(run.counting) > run.stages for run in runs)
    simulations = len(lengths) >= SIMULATION_LENGTHS and not shared
    return Sequence(bool(runs), counts, simulations, len(totals) > 1)


def has_seen_enough(run: Any) -> bool:
    return bool(run.calls >= LOOK_AHEAD or max(run.stages, run.idle) >= ENOUGH_STAGES)
