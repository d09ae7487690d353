"""The mass of a mode that lies along a ridge, which steps along one axis at a time misjudge."""

import math
from array import array

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import place
from lazymc.inference.exploration.optimiser import ENDLESS, NEAR, Mode, log_density_of
from lazymc.kernels.moves.mode_jump import Approximation, trace_at
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats
from lazymc.language.trace import Trace

ACCEPTED_SHARE = 0.25
STRIDE = 2.3  # in standard deviations: the step that gives this share on a normal of any dimension
FIRST_STEP = 0.1
GAIN = 0.25  # by which the logarithm of a step's length changes at first; it fades to nothing
STEPS_PER_ENTRY = 300  # of the matrix
MEMORY = 50  # steps, over which the log density is averaged
MOST_AXES = 40
RIDGE_GAIN = 3.0  # in log mass, over the figure of a climb
LEAST_DRAWS_PER_AXIS = 10


@dataclass
class RobustAdaptiveMetropolis:
    """Metropolis in random directions, on fixed addresses (Vihola 2012).

    A matrix maps directions to steps. It is stretched along each direction that succeeds and shrunk
    along each that fails, so it takes the shape of the mode, and its determinant gives the volume.
    """

    walker: Walker
    matrix: list[float]  # row by row
    log_volume: float  # that the matrix implies
    log_density: float
    most_work: int
    most_steps: int
    steps: int = 0
    visited: "array[float]" = floats()  # the coordinates of some later states, end to end

    def score(self) -> float:
        """A rough log mass, on the scale of a climb's."""
        return self.log_density + self.log_volume


def ram_step(ram: RobustAdaptiveMetropolis) -> bool:
    """Take a step, and say whether it was the last."""
    walker, matrix = ram.walker, ram.matrix
    count = len(walker.current.addresses)
    direction = [walker.rng.normal() for _ in range(count)]
    length = math.sqrt(sum(x * x for x in direction))
    step = [0.0] * count
    for j in range(count):
        direction[j] /= length
    for i in range(count):
        for j in range(count):
            step[i] += matrix[i * count + j] * direction[j]
    log_ratio = propose_step(walker, step)
    walker.decide(log_ratio)
    ram.steps += 1
    left = 1 - max(ram.steps / ram.most_steps, walker.run.work / ram.most_work)
    log_stretch = GAIN * left * (math.exp(min(log_ratio, 0.0)) - ACCEPTED_SHARE)
    growth = math.expm1(log_stretch)
    for i in range(count):
        for j in range(count):
            matrix[i * count + j] += growth * step[i] * direction[j]
    ram.log_volume += log_stretch
    ram.log_density += (log_density_of(walker.current, walker.beta) - ram.log_density) / MEMORY
    if left < 0.5 and ram.steps % count == 0:
        ram.visited.extend(walker.current.coordinates)
    return left <= 0


def propose_step(walker: Walker, step: list[float]) -> float:
    """Add to the coordinates, and return the log Metropolis ratio."""
    held, log_ratio = walker.hold_coordinates(), 0.0
    for i in range(len(held)):
        z, moved = held[i], held[i] + step[i]
        if abs(moved) > max(NEAR, abs(z) + 1):
            return -math.inf
        held[i] = moved
        log_ratio += 0.5 * (z * z - moved * moved)
    try:
        log_ratio += walker.propose()
    except Exception:
        return -math.inf  # as in a climb, a model may break where no chain would go
    return log_ratio if walker.proposed.addresses == walker.current.addresses else -math.inf


def ram_from(engine: Engine, key: int, start: Trace, work: int) -> RobustAdaptiveMetropolis | None:
    """A run that has finished; or none, if the start has too many choices."""
    walker, count = engine.walker(key), len(start.addresses)
    place(engine, walker, start)
    if not (0 < count <= MOST_AXES and walker.current.addresses == start.addresses):
        return None
    matrix = (FIRST_STEP * np.eye(count)).ravel().tolist()
    log_density = log_density_of(walker.current, 1.0)
    steps = STEPS_PER_ENTRY * count**2
    ram = RobustAdaptiveMetropolis(
        walker, matrix, count * math.log(FIRST_STEP / STRIDE), log_density, work, steps
    )
    while not engine.batch(ram_step, ram, ENDLESS):
        engine.review()
    return ram


def reweighed(engine: Engine, key: int, mode: Mode, work: int) -> Mode:
    """A mode, or a weightier one that sampling from it shows. Both figures tend to be too low."""
    ram = ram_from(engine, key, mode.trace, work)
    if ram is None or not ram.score() > mode.log_mass:
        return mode
    state = ram.walker.current
    return Mode(ram.score(), trace_at(state.addresses, state.coordinates, state.logw))


def ridge_approximation(engine: Engine, key: int, mode: Mode, work: int) -> Approximation | None:
    """A fit to a mode that proves to be part of a ridge."""
    ram = ram_from(engine, key, mode.trace, work)
    if ram is None or not ram.score() > mode.log_mass + RIDGE_GAIN:
        return None
    addresses = mode.trace.addresses
    draws = np.reshape(ram.visited, (-1, len(addresses)))
    if len(np.unique(draws, axis=0)) < LEAST_DRAWS_PER_AXIS * len(addresses):
        return None
    return Approximation.fit(addresses, draws, shrink=False)
