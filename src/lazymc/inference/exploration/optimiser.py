"""Multi-start stochastic optimisation: a cheap, broad search for the modes of a posterior.

A *climb* is one optimisation, from one start.
"""

import math
import time
from array import array
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import place
from lazymc.inference.exploration.initialisation import EARLY_TRIES, Search, try_start
from lazymc.inference.exploration.vague_priors import moderate_spans
from lazymc.inference.results.rows import Record
from lazymc.kernels.adaptation.step_size import robbins_monro
from lazymc.kernels.moves.mode_jump import trace_at
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.trace import Trace

ACCEPTED_SHARE = 0.3  # of steps. It is under a half, so that they grow on a slope
WIDEST_STEP = 3.8  # the one that gives this share on a standard normal
MANY_CLIMBS, MOST_FAULTS, ENDLESS = 3000, 20, 2**62
MOST_REPEATS = 4  # see `Search`
NEAR = 5.0  # beyond this, a coordinate goes outwards by at most 1 at a time
# After this share of the work, a climb is dropped if its first sweeps lead to the best mode so far.
THOROUGH_SHARE, EARLY_SWEEPS = 0.3, 3
PATIENCE, LONGEST_CLIMB = 10, 200  # in sweeps
# A climb from a state adds at most so many choices, and then multiplies them by so much. Its steps
# keep their direction, and so would grow a tree without end where the weight ignores a branch.
ROOM, MOST_GROWTH = 50, 2
CLIMBING_GAIN, SAMPLING_GAIN = 1.2, 0.2  # by which the logarithm of a step size changes


@dataclass(frozen=True)
class Mode:
    """A place where the posterior has a peak."""

    log_mass: float  # a rough, Laplace-style figure, times the evidence
    trace: Trace  # a state there

    @property
    def tolerance(self) -> float:
        """How far below the best its log mass must be, for it to be negligible."""
        return 6 + 2 * math.sqrt(len(self.trace.addresses))

    def rivals(self, log_mass: float) -> bool:
        """Whether it might matter beside a mode of some mass."""
        return self.log_mass > log_mass - self.tolerance


@dataclass
class MultiStart:
    """Sweeps over the coordinates with Metropolis steps whose sizes adapt quickly.

    It keeps the state at the end of each climb, and starts another. When `sampling`, it keeps the
    state after every sweep instead.
    """

    search: Search
    wanted: int  # it stops when it has kept this many
    most_work: int = ENDLESS
    sampling: bool = False
    lost: bool = True  # whether it has yet to find a state of positive weight
    spanned: bool = False  # whether its search has been told of any vague priors
    faults: int = 0  # exceptions that the model raised
    keeps_addresses: bool = False  # in this climb
    pins: dict[int, float] = field(default_factory=dict)  # values that it keeps, by address
    held: int = -1  # the position of a coordinate that it leaves alone
    forgiving: bool = False  # whether a fault only rejects a move
    sweeps: int = 0
    position: int = 0  # in this sweep
    began: int = 0  # the walker's work at the start of this sweep
    cheapest: int = ENDLESS  # the least work that a sweep has taken
    risen: int = 0  # the last sweep in which it got clearly higher, or its steps clearly shorter
    log_density: float = -math.inf  # the highest and shortest, at such times
    log_volume: float = 0.0
    score: float = 0.0  # the `log_mass` of the present mode
    log_steps: list[float] = field(default_factory=list)
    signs: list[float] = field(default_factory=list)  # on the way up, a step that fails turns back
    best: Trace = field(default_factory=Trace)  # the addresses and coordinates of the best mode
    best_score: float = -math.inf
    record: Record = field(default_factory=Record)
    scores: "array[float]" = floats()  # this and the next two have an item for each state kept
    logws: "array[float]" = floats()
    ends: "array[int]" = integers()  # of its part of the next three
    addresses: "array[int]" = integers()
    coordinates: "array[float]" = floats()
    values: "array[float]" = floats()

    def sweeps_left(self) -> int:
        """In this climb, unless it rises again."""
        return min(self.risen + PATIENCE, LONGEST_CLIMB) + 1 - self.sweeps

    def arrived(self) -> bool:
        return self.sweeps_left() <= 0

    def needs_spans(self) -> bool:
        """They take a run in CPython, so it asks only once runs from the prior have failed."""
        return self.lost and not self.spanned and self.search.tries == EARLY_TRIES

    def restart(self) -> None:
        self.lost, self.log_density, self.log_volume = True, -math.inf, 0.0
        self.sweeps = self.position = self.risen = 0
        self.log_steps.clear()
        self.signs.clear()
        self.search.restart()

    def modes(self) -> list[Mode]:
        """The states that were kept."""
        modes = []
        for score, logw, start, end in zip(self.scores, self.logws, [0, *self.ends], self.ends):
            trace = trace_at(self.addresses[start:end], self.coordinates[start:end], logw)
            trace.values = self.values[start:end].tolist()
            modes.append(Mode(score, trace))
        return modes


def climb(optimiser: MultiStart) -> bool:
    """Take a step, and say whether the optimiser has finished, or `needs_spans`."""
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
    needed = walker.run.work  # by when another climb could end, at the soonest
    if optimiser.cheapest < ENDLESS:
        needed += optimiser.cheapest * max(optimiser.sweeps_left() - 1, 0)
    spent = needed > optimiser.most_work or optimiser.faults > MOST_FAULTS
    return spent or len(optimiser.scores) >= optimiser.wanted or optimiser.needs_spans()


def go_on(optimiser: MultiStart, walker: Walker) -> None:
    """One try for a start, or one move of a sweep: CPython may have to repeat it."""
    if optimiser.lost:
        optimiser.lost = not try_start(optimiser.search)
        # Otherwise a branch with more to fit is always left for a simpler one, before it is fitted.
        optimiser.keeps_addresses = walker.rng.uniform() < 0.5
        return
    if optimiser.position == 0:
        optimiser.began = walker.run.work
    if optimiser.position < len(walker.current.addresses):
        if optimiser.position != optimiser.held:
            move(optimiser, walker, optimiser.position)
        optimiser.position += 1
        return
    optimiser.position, optimiser.sweeps = 0, optimiser.sweeps + 1
    update_score(optimiser, walker.current)
    optimiser.cheapest = min(optimiser.cheapest, walker.run.work - optimiser.began)
    hurried = walker.run.work > THOROUGH_SHARE * optimiser.most_work
    if optimiser.arrived():
        keep(optimiser, walker)
        if not optimiser.sampling:
            optimiser.restart()
    elif hurried and optimiser.sweeps == EARLY_SWEEPS and leads_to_best(optimiser, walker):
        optimiser.restart()


def leads_to_best(optimiser: MultiStart, walker: Walker) -> bool:
    """Whether the density rises all along the line from here to the best mode so far."""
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


def move(optimiser: MultiStart, walker: Walker, i: int) -> None:
    arrived, log_steps, signs = optimiser.arrived(), optimiser.log_steps, optimiser.signs
    if i == len(log_steps):
        search, address = optimiser.search, walker.current.addresses[i]
        width = search.widths.get(address, math.inf) if search.is_moderate() else math.inf
        log_steps.append(math.log(min(width / WIDEST_STEP, 1.0)) - 1.0)
        signs.append(1.0)
    held = walker.hold_coordinates()
    z, noise = held[i], walker.rng.normal()
    if not arrived:
        noise = math.copysign(noise, signs[i])
    held[i] = moved = z + WIDEST_STEP * math.exp(log_steps[i]) * noise
    near = abs(moved) < max(NEAR, abs(z) + 1)
    try:
        log_ratio = walker.propose() + 0.5 * (z * z - moved * moved) if near else -math.inf
    except Exception:
        if not optimiser.forgiving:
            raise
        log_ratio = -math.inf
    strays = optimiser.keeps_addresses and walker.proposed.addresses != walker.current.addresses
    accepted = (
        not strays and keeps_pins(walker.proposed, optimiser.pins) and walker.decide(log_ratio)
    )
    gain = SAMPLING_GAIN if arrived else CLIMBING_GAIN
    log_steps[i] = robbins_monro(log_steps[i], gain, float(accepted) - ACCEPTED_SHARE, 0.0)
    signs[i] = noise if accepted else -noise


def keeps_pins(trace: Trace, pins: dict[int, float]) -> bool:
    """Whether a trace has some values, by address."""
    left = len(pins)
    for i in range(len(trace.addresses)):
        if left == 0:
            break
        left -= pins.get(trace.addresses[i], math.nan) == trace.values[i]
    return left == 0


def update_score(optimiser: MultiStart, trace: Trace) -> None:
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
    optimiser.values.extend(walker.current.values)
    optimiser.ends.append(len(optimiser.addresses))


def run_optimiser(engine: Engine, optimiser: MultiStart, end: float = math.inf) -> MultiStart:
    """Until it has finished, or `time.monotonic` is at the `end`."""
    search = optimiser.search
    while True:
        finished = engine.batch(climb, optimiser, ENDLESS)
        if optimiser.needs_spans():
            search.lows, search.widths = moderate_spans(engine.model, search.walker.run.key)
            optimiser.spanned, finished = True, False
        if finished or time.monotonic() >= end:
            break
    engine.excuse(climb)
    return optimiser


def search_widely(
    engine: Engine,
    key: int,
    work: int,
    climbs: int = MANY_CLIMBS,
    earlier: MultiStart | None = None,
) -> MultiStart:
    """Climb from the prior some number of times, or until some counted work is spent.

    It goes on from an `earlier` search, whose climbs and work then count.
    """
    optimiser = earlier or MultiStart(Search(engine.walker(key)), climbs)
    optimiser.wanted, optimiser.most_work, optimiser.search.repeats = climbs, work, MOST_REPEATS
    if earlier:
        optimiser.restart()
    return run_optimiser(engine, optimiser)


def climb_from(
    engine: Engine, key: int, start: Trace, sweeps: int = 0, beta: float = 1
) -> MultiStart:
    """Climb from a state; and then, if asked, sample for some sweeps."""
    walker = engine.walker(key)
    walker.beta = beta
    place(engine, walker, start)
    walker.run.constraints.longest = MOST_GROWTH * (len(walker.current.addresses) + ROOM)
    optimiser = MultiStart(Search(walker), wanted=max(sweeps, 1), sampling=sweeps > 0, lost=False)
    return run_optimiser(engine, optimiser)


def find_modes(engine: Engine, key: int, work: int) -> list[Mode]:
    """Those that climbs from the prior reach, within some counted work."""
    return search_widely(engine, key, work).modes()


def mode_of(engine: Engine, key: int, start: Trace, beta: float = 1) -> Mode:
    """The one that a climb from a state reaches."""
    return climb_from(engine, key, start, beta=beta).modes()[0]
