"""A model's log density over the positions of its continuous choices, from one starting state."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lazymc.compiler.library.intrinsics import require
from lazymc.compiler.primitives import compiled
from lazymc.deadline import check_time
from lazymc.deferred import dataclass
from lazymc.density.linking import runner_for
from lazymc.density.log_density import BROKEN, POSITIVE, LogDensity
from lazymc.density.partial_centring import NO_PSEUDO_OBSERVATION
from lazymc.density.unconstrain import EVALUATE, run_unconstrained
from lazymc.errors import Disagreement
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.inference.exploration.optimiser import ENDLESS, climb_from
from lazymc.kernels.hmc.initialisation import shrink_to_prior_median
from lazymc.kernels.walker import Walker
from lazymc.language.trace import EDGE


@dataclass
class Surface:
    """The density has a trace of its own, with the values of the choices that stay."""

    walker: Walker
    density: LogDensity

    @staticmethod
    def at_start(
        engine: Engine, key: int, init: Mapping[str, Any] | None, runner: Any = run_unconstrained
    ) -> "Surface":
        """At a run from the prior, or from `init`. Its positions are yet to be `read`."""
        walker = engine.walker(key)
        find_start(engine, walker, init)
        if init and engine.model.partial:  # it is of the model as written
            walker.repeat()
            walker.accept()
        if EDGE in walker.current.kinds:  # as under a vague gamma prior; such a value cannot move
            walker = climb_from(engine, key, walker.current).search.walker
        elif not init:
            finish(engine, draw_in, walker)
        return Surface(walker, LogDensity(runner_for(walker.model, runner)))

    def twin(self, engine: Engine) -> "Surface":
        """Another of the same model, with no state yet."""
        density = LogDensity(self.density.runner, self.density.taped)
        return Surface(engine.walker(self.walker.rng.key()), density)

    @property
    def position(self) -> Any:
        return np.array(self.density.unconstrained.position)

    def read(self, by_coordinate: Callable[[int], bool]) -> bool:
        """Move to the walker's state, and say whether that could be done. Not compiled.

        Of a moving choice that can be read in either way, the function is asked, by its number.
        """
        density, unconstrained = self.density, self.density.unconstrained
        if not density.locate(copy.deepcopy(self.walker.current)):
            return False
        pairs = enumerate(zip(unconstrained.transformed, unconstrained.coordinates))
        readings = [x != x or (z == z and by_coordinate(k)) for k, (x, z) in pairs]
        density.read(readings, [NO_PSEUDO_OBSERVATION] * len(readings))
        return True

    def require_compiled(self, engine: Engine) -> None:
        """Begin again in CPython if only it can make this run, as where a model catches an error.

        To a tape, all such runs have density zero.
        """
        engine.run(evaluate_here, self.density, 1)
        stepper = engine.steppers.get((evaluate_here, 0))
        if stepper and stepper.abandoned and self.density.outcome == POSITIVE:
            engine.interpret(stepper.complaint())
            raise Disagreement
        engine.excuse(evaluate_here)

    def run_model(self) -> bool:
        """Have the walker propose the run of the last `height_at`. Says whether it has weight."""
        walker, unconstrained = self.walker, self.density.unconstrained
        held, k = walker.hold_values(), 0
        for i, stays in enumerate(unconstrained.staying):
            if stays:
                held[i] = unconstrained.trace.values[i]
            else:
                held[i] = unconstrained.held[k]
                walker.run.by_value[i] = not unconstrained.by_coordinate[k]
                k += 1
        return walker.evaluate()


def height_at(density: LogDensity, position: Any) -> float:
    """The log density, from a run of the model itself. It is -inf wherever that fails."""
    density.unconstrained.position[:] = position.tolist()
    outcome = density.carry_out(EVALUATE)
    if compiled():
        require(outcome != BROKEN)  # CPython may get further
    return checked(density, outcome)


def slope_at(density: LogDensity, position: Any, gradient: Any) -> float:
    """The same from the tape, or by differences, with the gradient put in an array."""
    density.unconstrained.position[:] = position.tolist()
    density.evaluate()
    gradient[:] = density.gradient
    return checked(density, density.outcome) if np.isfinite(gradient).all() else -math.inf


def checked(density: LogDensity, outcome: int) -> float:
    height = density.log_density
    return height if outcome == POSITIVE and math.isfinite(height) else -math.inf


def evaluate_here(density: LogDensity) -> None:
    alive = height_at(density, np.array(density.unconstrained.position)) > -math.inf
    density.outcome = POSITIVE if alive else BROKEN


def draw_in(walker: Walker) -> bool:
    shrink_to_prior_median(walker)
    return True


def finish(engine: Engine, step: Callable[[Any], bool], state: Any) -> None:
    """Take steps until one says that it is the last."""
    while not engine.batch(step, state, ENDLESS):
        check_time()
    engine.excuse(step)
