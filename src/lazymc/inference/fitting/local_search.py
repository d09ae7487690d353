"""Optimisation without gradients, one choice at a time: for discrete ones, steps and edges."""

import math
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity
from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.surface import Surface, finish, height_at
from lazymc.language.rng import Rng
from lazymc.language.trace import DISCRETE

MOST_CONTINUOUS = 100  # choices: any more are left to gradients
COOLING_SWEEPS = 30  # over which the temperature of the discrete choices falls from 1 to 0
LEAST_PATIENCE, MOST_PATIENCES = 4, 20  # in sweeps; and as a multiple of the patience
LEAST_GAIN = 1e-7
FIRST_STEP, GROWTH, SHRINKAGE, FAR_SHARE = 0.01, 3.0, 0.6, 0.3
LEAST_REACH = 30.0  # of a discrete choice


@dataclass
class LocalSearch:
    """The values of the discrete choices are changed in the density's own trace."""

    density: LogDensity
    rng: Rng
    position: Any
    steps: Any  # of the continuous choices that it moves
    discrete: list[int]  # their places in the trace
    patience: int  # it ends after so many sweeps without a gain
    cooling: int
    height: float = math.nan
    best: float = -math.inf
    turn: int = 0
    sweeps: int = 0
    risen: int = 0  # the last sweep with a gain

    def move_continuous(self, k: int) -> None:
        """By a step that adapts; or at times by a long one, to cross a level stretch."""
        rng, old = self.rng, float(self.position[k])
        far = rng.uniform() < FAR_SHARE
        size = 3 * max(abs(old), 1.0) * math.pow(1e-3, rng.uniform()) if far else self.steps[k]
        self.position[k] = old + size * rng.normal()
        found = height_at(self.density, self.position)
        if found > self.height:
            self.height, self.steps[k] = found, size * GROWTH
        else:
            self.position[k] = old
            self.steps[k] *= 1.0 if far else SHRINKAGE

    def move_discrete(self, i: int) -> None:
        """Most steps are of 1, and the others on any scale up to that of the value."""
        rng, values = self.rng, self.density.unconstrained.trace.values
        old, temperature = values[i], max(1 - (self.sweeps + 1) / (self.cooling + 1), 0.0)
        size = math.floor(math.pow(max(abs(old), LEAST_REACH), rng.uniform() ** 3))
        for sign in (1.0, -1.0) if rng.uniform() < 0.5 else (-1.0, 1.0):
            values[i] = old + sign * size
            if (found := height_at(self.density, self.position)) > -math.inf:
                if found > self.height + temperature * math.log(rng.uniform()):
                    self.height = found
                    return
                break
        values[i] = old


def move(search: LocalSearch) -> bool:
    """Try one change, and say whether it was the last."""
    count = len(search.discrete)
    if math.isnan(search.height):
        search.height = height_at(search.density, search.position)
        return count + len(search.steps) == 0
    if search.turn < count:
        search.move_discrete(search.discrete[search.turn])
    else:
        search.move_continuous(search.turn - count)
    search.turn = (search.turn + 1) % (count + len(search.steps))
    if search.turn == 0:
        search.sweeps += 1
        if search.height > search.best + LEAST_GAIN or search.sweeps <= search.cooling:
            search.best, search.risen = search.height, search.sweeps
    longest = search.cooling + MOST_PATIENCES * search.patience
    return search.sweeps >= min(search.risen + search.patience, longest)


def search_from(engine: Engine, surface: Surface, start: Any, runs: int, hot: bool) -> LocalSearch:
    """One that has gone on until about so many runs gained nothing."""
    density, walker = surface.density, surface.walker
    discrete = [i for i, kind in enumerate(density.unconstrained.trace.kinds) if kind == DISCRETE]
    steps = np.full(len(start) * (len(start) <= MOST_CONTINUOUS), FIRST_STEP)
    patience = max(runs // max(len(discrete) + len(steps), 1), LEAST_PATIENCE)
    cooling = COOLING_SWEEPS if hot and discrete else 0
    search = LocalSearch(density, walker.rng, start.copy(), steps, discrete, patience, cooling)
    finish(engine, move, search)
    if discrete:  # the tape is of other values
        density.key = walker.rng.key() | 1
    return search
