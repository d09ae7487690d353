"""Sequential Monte Carlo: one pass of a particle filter, as compiled code takes it."""

import math
from array import array
from dataclasses import dataclass, field
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.gibbs.sticks import resample_sticks
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.roles import STICK
from lazymc.language.trace import DISCRETE, EDGE, Trace, label_of

END = 2**62  # the stop of a whole run
STAGE_SPREAD = 1.5  # the log of the factor by which a stage may thin the particles out
ACCEPTANCE, FIRST_LOG_STEP = 0.4, -1.0
STICK_SHARE = 0.1  # of the sticks are moved singly: `resample_sticks` mostly redraws them all


@dataclass
class Particles:
    """Runs that have got equally far, with their choices end to end."""

    ends: "array[int]" = integers()
    addresses: "array[int]" = integers()
    kinds: "array[int]" = integers()
    numbers: "array[float]" = floats()  # the value, or at an edge the coordinate
    logws: "array[float]" = floats()
    gains: "array[float]" = floats()  # the log importance weights of the last stage

    def add(self, trace: Trace, gain: float) -> None:
        self.addresses.extend(trace.addresses)
        self.kinds.extend(trace.kinds)
        for i in range(len(trace.kinds)):
            self.numbers.append(trace.coordinates[i] if trace.kinds[i] == EDGE else trace.values[i])
        self.ends.append(len(self.addresses))
        self.logws.append(trace.logw)
        self.gains.append(gain)

    def fetch(self, index: int, trace: Trace) -> None:
        """Fill an empty trace with as much of a run as a replay of its values needs."""
        for i in range(self.ends[index - 1] if index else 0, self.ends[index]):
            trace.addresses.append(self.addresses[i])
            trace.kinds.append(self.kinds[i])
            trace.values.append(self.numbers[i])
            trace.coordinates.append(self.numbers[i])
            trace.log_priors.append(0.0)
        trace.logw = self.logws[index]

    def clear(self) -> None:
        del self.ends[:], self.addresses[:], self.kinds[:], self.numbers[:]
        del self.logws[:], self.gains[:]


@dataclass
class Rejuvenation:
    """Moves a particle's continuous choices, so that its copies part (Gilks and Berzuini 2001)."""

    rows: dict[int, int] = field(default_factory=dict)  # of `steps`, by stage and label
    steps: RobbinsMonro = field(default_factory=RobbinsMonro)

    def rejuvenate(self, walker: Walker, stage: int) -> None:
        """Visit positions in order. A move keeps all up to its own, so no correction arises."""
        walker.repeat()
        walker.accept()
        walker.decide(resample_sticks(walker))
        position = 0
        while position < len(walker.current.kinds):
            trace = walker.current
            if trace.kinds[position] != DISCRETE and (
                trace.names[position] != STICK or walker.rng.uniform() < STICK_SHARE
            ):
                row = self.row(stage, label_of(trace, position))
                step = self.steps.draw(row, walker.rng)
                accepted = walker.decide(shift_coordinate(walker, position, step, True))
                self.steps.tune(row, accepted, ACCEPTANCE, 0.0)
            position += 1

    def row(self, stage: int, label: int) -> int:
        key = mix(label, stage)
        if key not in self.rows:
            self.rows[key] = len(self.steps.logs)
            self.steps.add(FIRST_LOG_STEP)
        return self.rows[key]


@dataclass
class Filter:
    """Extends each run to the next stop, then resamples (Gordon et al. 1993).

    The product of the stages' mean weights has the evidence as its mean (Del Moral 2004). That
    holds for stages that are fixed, so a pilot pass finds them, and is not counted.
    """

    walker: Walker  # whose run is `Growing`
    stops: list[int]  # of each stage; in the end, the last is `END`
    sizes: list[int]
    rejuvenation: Rejuvenation
    rejuvenates: bool
    length: int = 0  # in a pilot, about the stop at which runs are whole
    wanted: int = 1  # passes
    stage: int = 0
    made: int = 0  # particles of this stage, those of weight zero included
    log_product: float = 0.0
    parents: "array[int]" = integers()
    old: Particles = field(default_factory=Particles)
    new: Particles = field(default_factory=Particles)
    reference: Particles = field(default_factory=Particles)  # a whole run, or none
    spreads: list[float] = field(default_factory=list)  # of a pilot's stages: log(size / ESS)
    passes: list[float] = field(default_factory=list)  # the log evidence that each one gave

    def done(self) -> int:
        return self.stops[self.stage - 1] if self.stage else 0

    def finished(self) -> bool:
        return len(self.passes) == self.wanted or self.walker.run.sweep.refused


def extend_particle(state: Filter) -> bool:
    """Make one more particle, and say whether the filter has finished."""
    walker = state.walker
    run: Any = walker.run
    run.done = run.stop = state.done()
    if state.stage == 0:
        empty(walker)
    elif not follow_reference(state):
        state.old.fetch(state.parents[state.made], empty(walker))
        if state.rejuvenates:
            state.rejuvenation.rejuvenate(walker, state.stage)
    run.stop, run.log_surplus, run.sweep.beta = state.stops[state.stage], 0.0, walker.beta
    walker.hold_values()
    walker.evaluate()
    if walker.proposed.logw > -math.inf:
        gain = walker.beta * (walker.proposed.logw - walker.current.logw) + run.log_surplus
        state.new.add(walker.proposed, gain)
    state.made += 1
    if state.made == state.sizes[state.stage]:
        end_stage(state)
    return state.finished()


def empty(walker: Walker) -> Trace:
    """Clear a walker's state, and return it."""
    walker.current.clear()
    walker.run.follow(walker.current)
    return walker.current


def follow_reference(state: Filter) -> bool:
    """Make the start of any reference run the parent of a stage's first particle.

    As in a conditional filter (Andrieu, Doucet and Holenstein 2010), a run from the posterior
    changes a pass little, unless the filter loses such runs and the later weights favour them.
    """
    if state.made > 0 or len(state.reference.ends) == 0:
        return False
    walker = state.walker
    state.reference.fetch(0, empty(walker))
    walker.hold_values()
    walker.evaluate()
    walker.accept()
    return walker.current.logw > -math.inf


def end_stage(state: Filter) -> None:
    size, log_mean, spread, weights = state.made, -math.inf, math.inf, [0.0]
    if len(state.new.gains) > 0:
        most = max(state.new.gains)
        weights = [math.exp(gain - most) for gain in state.new.gains]
        log_mean = most + math.log(sum(weights) / size)
        spread = max(math.log(size * sum([w * w for w in weights]) / sum(weights) ** 2), 0.0)
    if state.length == 0 or plan_stage(state, spread):
        state.log_product += log_mean
        state.old, state.new = state.new, state.old
        state.stage += 1
        if state.done() == END or log_mean == -math.inf:
            state.passes.append(state.log_product)
            state.stage, state.log_product = 0, 0.0
        else:
            resample(state, weights)
    state.new.clear()
    state.made = 0


def plan_stage(pilot: Filter, spread: float) -> bool:
    """Keep the pilot's last stage and add another; or else shorten it, to be tried again."""
    stop = pilot.stops[-1]
    stride = min(stop, pilot.length) - pilot.done()
    if spread > STAGE_SPREAD and stride > 1:
        pilot.stops[-1] = pilot.done() + stride // 2
        return False
    pilot.spreads.append(spread)
    if stop < END:
        stop += 2 * stride if spread < STAGE_SPREAD / 2 else stride + 1
        pilot.stops.append(stop if stop < pilot.length else END)
        pilot.sizes.append(pilot.sizes[0])
    return True


def resample(state: Filter, weights: list[float]) -> None:
    """Pick the next stage's parents systematically."""
    size, total = state.sizes[state.stage], sum(weights)
    del state.parents[:]
    parent, reached, offset = 0, weights[0], state.walker.rng.uniform()
    for i in range(size):
        while reached < (i + offset) * total / size and parent + 1 < len(weights):
            parent += 1
            reached += weights[parent]
        state.parents.append(parent)
