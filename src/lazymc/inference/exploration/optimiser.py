"""Short climbs from the prior: a cheap, broad search for the places where the posterior lies."""

import math
from array import array
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import Search, try_start
from lazymc.inference.results.rows import Record
from lazymc.kernels.moves.mode_jump import Approximation, evaluate_at, trace_at
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.trace import Trace

ACCEPTED_SHARE = 0.3  # of steps. It is under a half, so that they grow on a slope
WIDEST_STEP = 3.8  # the one that gives this share on a standard normal
MANY_CLIMBS, MOST_FAULTS, ENDLESS = 3000, 20, 2**62
NEAR = 5.0  # beyond this, a coordinate goes outwards by at most 1 at a time
# After this share of the work, a climb is dropped if its first sweeps lead to the best top so far.
THOROUGH_SHARE, EARLY_SWEEPS = 0.3, 3
PATIENCE, LONGEST_CLIMB = 10, 200  # in sweeps
CLIMBING_GAIN, ROAMING_GAIN = 1.2, 0.2  # by which the logarithm of a step size changes


@dataclass
class MultiStart:
    """Sweeps over the coordinates with Metropolis steps whose sizes adapt quickly.

    It keeps the state at the top of each climb, and starts another. When `roaming`, it keeps the
    state after every sweep instead.
    """

    search: Search
    wanted: int  # it stops when it has kept this many
    most_work: int = ENDLESS
    roaming: bool = False
    lost: bool = True  # whether it has yet to find a state of positive weight
    faults: int = 0  # exceptions that the model raised
    loyal: bool = False  # whether this climb keeps the addresses that it began with
    sweeps: int = 0
    position: int = 0  # in this sweep
    risen: int = 0  # the last sweep in which it got clearly higher, or its steps clearly shorter
    log_density: float = -math.inf  # the highest and shortest, at such times
    log_volume: float = 0.0
    score: float = 0.0  # a rough log of the posterior mass of the place, times the evidence
    log_steps: list[float] = field(default_factory=list)
    signs: list[float] = field(default_factory=list)  # on the way up, a step that fails turns back
    best: Trace = field(default_factory=Trace)  # the addresses and coordinates of the best top
    best_score: float = -math.inf
    record: Record = field(default_factory=Record)
    scores: "array[float]" = floats()  # this and the next two have an item for each state kept
    logws: "array[float]" = floats()
    ends: "array[int]" = integers()  # of its part of the next two
    addresses: "array[int]" = integers()
    coordinates: "array[float]" = floats()

    def arrived(self) -> bool:
        return self.sweeps > min(self.risen + PATIENCE, LONGEST_CLIMB)

    def restart(self) -> None:
        self.lost, self.log_density, self.log_volume = True, -math.inf, 0.0
        self.sweeps = self.position = self.risen = 0
        self.log_steps.clear()
        self.signs.clear()
        self.search.restart()

    def kept(self, index: int) -> Trace:
        """The outline of a state that was kept."""
        part = slice(self.ends[index - 1] if index else 0, self.ends[index])
        return trace_at(self.addresses[part], self.coordinates[part])


def climb(optimiser: MultiStart) -> bool:
    """Take a step, and say whether the climber has finished."""
    walker = optimiser.search.walker
    try:
        go_on(optimiser, walker)
    except Exception:
        # A model may break where no chain would go, and a mere search should not stop it for that.
        optimiser.faults += 1
        if optimiser.most_work < ENDLESS:
            optimiser.restart()
        elif optimiser.faults > MOST_FAULTS:
            raise
    spent = walker.run.work > optimiser.most_work or optimiser.faults > MOST_FAULTS
    return spent or len(optimiser.scores) >= optimiser.wanted


def go_on(optimiser: MultiStart, walker: Walker) -> None:
    """One try for a start, or one move of a sweep: CPython may have to repeat it."""
    if optimiser.lost:
        optimiser.lost = not try_start(optimiser.search)
        # Otherwise a branch with more to fit is always left for a simpler one, before it is fitted.
        optimiser.loyal = walker.rng.uniform() < 0.5
        return
    if optimiser.position < len(walker.current.addresses):
        move(optimiser, walker, optimiser.position)
        optimiser.position += 1
        return
    optimiser.position, optimiser.sweeps = 0, optimiser.sweeps + 1
    take_stock(optimiser, walker.current)
    hurried = walker.run.work > THOROUGH_SHARE * optimiser.most_work
    if optimiser.arrived():
        keep(optimiser, walker)
        if not optimiser.roaming:
            optimiser.restart()
    elif hurried and optimiser.sweeps == EARLY_SWEEPS and leads_to_best(optimiser, walker):
        optimiser.restart()


def leads_to_best(optimiser: MultiStart, walker: Walker) -> bool:
    """Whether the density rises all along the line from here to the best top so far."""
    here, log_density = walker.current, log_density_of(walker.current, walker.beta)
    if here.addresses != optimiser.best.addresses:
        return False
    for share in (0.2, 0.45, 0.7):
        held = walker.hold_coordinates()
        for i in range(len(held)):
            held[i] += share * (optimiser.best.coordinates[i] - held[i])
        if not walker.evaluate() or log_density_of(walker.proposed, walker.beta) < log_density:
            return False
        log_density = log_density_of(walker.proposed, walker.beta)
    return True


def log_density_of(trace: Trace, beta: float) -> float:
    """The log density of the coordinates, over that of typical ones under the prior."""
    log_density = beta * trace.logw
    for z in trace.coordinates:
        log_density += 0.5 - 0.5 * z * z
    return log_density


def log_mass_tolerance(trace: Trace) -> float:
    """How far below the best a rough log mass must be, for its mode to be negligible."""
    return 6 + 2 * math.sqrt(len(trace.addresses))


def move(optimiser: MultiStart, walker: Walker, i: int) -> None:
    arrived, log_steps, signs = optimiser.arrived(), optimiser.log_steps, optimiser.signs
    if i == len(log_steps):
        log_steps.append(-1.0)
        signs.append(1.0)
    held = walker.hold_coordinates()
    z, noise = held[i], walker.rng.normal()
    if not arrived:
        noise = math.copysign(noise, signs[i])
    held[i] = moved = z + WIDEST_STEP * math.exp(log_steps[i]) * noise
    near = abs(moved) < max(NEAR, abs(z) + 1)
    log_ratio = walker.propose() + 0.5 * (z * z - moved * moved) if near else -math.inf
    strays = optimiser.loyal and walker.proposed.addresses != walker.current.addresses
    accepted = not strays and walker.decide(log_ratio)
    gain = ROAMING_GAIN if arrived else CLIMBING_GAIN
    log_steps[i] = min(log_steps[i] + gain * (int(accepted) - ACCEPTED_SHARE), 0.0)
    signs[i] = noise if accepted else -noise


def take_stock(optimiser: MultiStart, trace: Trace) -> None:
    """Note any rise in density. The steps measure the widths of the place, and so give its mass."""
    log_density, log_volume = log_density_of(trace, optimiser.search.walker.beta), 0.0
    for i in range(len(trace.coordinates)):
        log_volume += optimiser.log_steps[i]
    progress = log_density > optimiser.log_density + 1 or log_volume < optimiser.log_volume - 2
    if progress and not optimiser.arrived():
        optimiser.risen, optimiser.score = optimiser.sweeps, log_density + log_volume
        optimiser.log_density = max(optimiser.log_density, log_density)
        optimiser.log_volume = min(optimiser.log_volume, log_volume)
    optimiser.score += 0.25 * (log_density + log_volume - optimiser.score)


def keep(optimiser: MultiStart, walker: Walker) -> None:
    if optimiser.score > optimiser.best_score:
        optimiser.best_score = optimiser.score
        optimiser.best.addresses[:] = walker.current.addresses
        optimiser.best.coordinates[:] = walker.current.coordinates
    optimiser.record.keep(walker)
    optimiser.scores.append(optimiser.score)
    optimiser.logws.append(walker.current.logw)
    optimiser.addresses.extend(walker.current.addresses)
    optimiser.coordinates.extend(walker.current.coordinates)
    optimiser.ends.append(len(optimiser.addresses))


def run_optimiser(engine: Engine, optimiser: MultiStart) -> MultiStart:
    while not engine.batch(climb, optimiser, ENDLESS):
        pass
    engine.excuse(climb)
    return optimiser


def place(walker: Walker, trace: Trace) -> None:
    """Put a walker in the state that a trace or an outline has. The trace is not shared."""
    if evaluate_at(walker, trace):
        walker.accept()


def search_widely(engine: Engine, key: int, work: int, climbs: int = MANY_CLIMBS) -> MultiStart:
    """Climb from the prior some number of times, or until some counted work is spent."""
    return run_optimiser(engine, MultiStart(Search(engine.walker(key)), climbs, work))


def climb_from(
    engine: Engine, key: int, start: Trace, sweeps: int = 0, beta: float = 1
) -> MultiStart:
    """Climb from a state or an outline; and then, if asked, roam for some sweeps."""
    walker = engine.walker(key)
    walker.beta = beta
    place(walker, start)
    optimiser = MultiStart(Search(walker), wanted=max(sweeps, 1), roaming=sweeps > 0, lost=False)
    return run_optimiser(engine, optimiser)


def approximation_around(engine: Engine, key: int, start: Trace, sweeps: int) -> Approximation:
    """Fit a patch to the place around a state, on the addresses that are most often read there."""
    optimiser = climb_from(engine, key, start, sweeps)
    states = [optimiser.kept(i) for i in range(sweeps)]
    ((addresses, _),) = Counter(tuple(state.addresses) for state in states).most_common(1)
    draws = [state.coordinates for state in states if tuple(state.addresses) == addresses]
    return Approximation.fit(addresses, np.array(draws))
