"""The evidence by a particle filter, which takes a run's weights and conditions a few at a time."""

import math
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from lazymc.compiler.hashing import mix
from lazymc.compiler.stack import in_parallel
from lazymc.inference.engine import Engine
from lazymc.inference.record import floats, integers
from lazymc.inference.weighing import Estimate
from lazymc.kernels.leap import evaluate_outline
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Rejected, Run
from lazymc.language.trace import Trace

FEWEST_WEIGHTS, MOST_WEIGHTS = 4, 600  # in a run; the work grows with their square
PILOT_PARTICLES, MOST_PARTICLES = 400, 8000
STAGE_SPREAD = 1.0  # the log of the factor by which a stage may thin the particles out
FILTERS, LEAST_PASSES = 4, 8  # independent passes give the error
WIDEST_SCATTER = 0.8  # of the passes' log evidences; beyond it, their mean has a heavy tail
END = 2**62


@dataclass
class Stopping(Run):
    """A run that ends early, keeping its weight, once it has met some number of weights."""

    stop: int = END

    def weigh(self, logw: float, what: str) -> None:
        Run.weigh(self, logw, what)
        if self.new.passed >= self.stop:
            raise Rejected


@dataclass
class Cloud:
    """Runs that have got equally far, with their choices end to end."""

    ends: "array[int]" = integers()
    addresses: "array[int]" = integers()
    coordinates: "array[float]" = floats()
    logws: "array[float]" = floats()
    gains: "array[float]" = floats()  # what the last stage added to each tempered log weight

    def add(self, trace: Trace, gain: float) -> None:
        self.addresses.extend(trace.addresses)
        self.coordinates.extend(trace.coordinates)
        self.ends.append(len(self.addresses))
        self.logws.append(trace.logw)
        self.gains.append(gain)

    def fetch(self, index: int, trace: Trace) -> None:
        """Make a trace the outline of one of the runs."""
        start, end = self.ends[index - 1] if index else 0, self.ends[index]
        trace.addresses[:] = self.addresses[start:end]
        trace.coordinates[:] = self.coordinates[start:end]

    def clear(self) -> None:
        del self.ends[:], self.addresses[:], self.coordinates[:], self.logws[:], self.gains[:]


@dataclass
class Filter:
    """Extends each run to the next stop from the prior, then resamples (Gordon et al. 1993).

    The product of the stages' mean weights has the evidence as its mean (Del Moral 2004).
    """

    walker: Walker  # whose run is a `Stopping`
    stops: list[int]  # the last is `END`
    size: int
    wanted: int = 1  # passes
    stage: int = 0
    made: int = 0  # particles of this stage, those of weight zero included
    log_product: float = 0.0
    parents: "array[int]" = integers()
    old: Cloud = field(default_factory=Cloud)
    new: Cloud = field(default_factory=Cloud)
    trace: Trace = field(default_factory=Trace)
    spreads: list[float] = field(default_factory=list)  # of each stage: log(size / ESS)
    passes: list[float] = field(default_factory=list)  # the log evidence that each one gave


def extend_particle(state: Filter) -> bool:
    walker, before = state.walker, 0.0
    if state.stage == 0:
        state.trace.clear()
    else:
        state.old.fetch(state.parents[state.made], state.trace)
        before = state.old.logws[state.parents[state.made]]
    run: Any = walker.run
    run.stop = state.stops[state.stage]
    evaluate_outline(walker, state.trace)
    if walker.proposed.logw > -math.inf:
        state.new.add(walker.proposed, walker.beta * (walker.proposed.logw - before))
    state.made += 1
    if state.made == state.size:
        state.log_product += resample(state) if len(state.new.gains) > 0 else -math.inf
        state.old, state.new = state.new, state.old
        state.new.clear()
        state.stage, state.made = state.stage + 1, 0
        if state.stage == len(state.stops) or state.log_product == -math.inf:
            state.passes.append(state.log_product)
            state.stage, state.log_product = 0, 0.0
    return len(state.passes) == state.wanted


def resample(state: Filter) -> float:
    """Pick the next stage's parents systematically, and return this one's log mean weight."""
    most = max(state.new.gains)
    weights = [math.exp(gain - most) for gain in state.new.gains]
    total = sum(weights)
    state.spreads.append(math.log(state.size * sum([w * w for w in weights]) / total**2))
    del state.parents[:]
    parent, reached, offset = 0, weights[0], state.walker.rng.uniform()
    for i in range(state.size):
        while reached < (i + offset) * total / state.size and parent + 1 < len(weights):
            parent += 1
            reached += weights[parent]
        state.parents.append(parent)
    return most + math.log(total / state.size)


def stopping_model(engine: Engine) -> Callable[[Run], None]:
    """The model as written, at the engine's speed, for runs that stop early."""
    if not engine.native:
        return engine.original
    from lazymc.compiler.runtime.unit import Native

    with engine.clock.phase("compile"):
        return Native(Model.__call__, engine.original, Stopping())


def run_filters(engine: Engine, filters: list[Filter], workers: int, deadline: float) -> None:
    """Go on until each has made the passes wanted of it, or time runs out."""
    lanes = 1 if engine.calls_python else min(workers, len(filters))
    engine.prepare(extend_particle, filters[0], lanes)

    def work(lane: int) -> None:
        while time.monotonic() < deadline:
            state = min(filters[lane::lanes], key=lambda each: len(each.passes))
            if len(state.passes) == state.wanted:
                return
            engine.batch(extend_particle, state, END, lane)

    in_parallel([partial(work, lane) for lane in range(lanes)])


def plan_stages(spreads: list[float]) -> tuple[list[int], int]:
    """The stops and the number of particles, from a pass that stopped at every weight."""
    stops, spread, variance = [], 0.0, 0.0
    for passed, more in enumerate(spreads, start=1):
        spread += more
        if spread > STAGE_SPREAD:
            stops.append(passed)
            spread, variance = 0.0, variance + math.expm1(spread)
    return [*stops, END], max(PILOT_PARTICLES, math.ceil(10 * variance))


def filter_evidence(
    engine: Engine,
    key: int,
    beta: float,
    weights: int,
    precision: float,
    workers: int,
    deadline: float,
) -> Estimate | None:
    """The prior mean of the weight to a power, for runs that meet about so many `weights`.

    None if the passes disagree, as they do when early choices matter to late weights.
    """
    if not FEWEST_WEIGHTS <= weights <= MOST_WEIGHTS:
        return None
    model = stopping_model(engine)

    def new_filter(index: int, stops: list[int], size: int) -> Filter:
        return Filter(Walker(model, Rng(mix(key, index)), Stopping(), beta), stops, size)

    pilot = new_filter(-1, [*range(1, weights + 1), END], PILOT_PARTICLES)
    run_filters(engine, [pilot], 1, deadline)
    stops, size = plan_stages(pilot.spreads)
    if size > MOST_PARTICLES or max(pilot.passes, default=-math.inf) == -math.inf:
        return None
    filters, wanted = [new_filter(i, stops, size) for i in range(FILTERS)], 2
    while True:
        for each in filters:
            each.wanted = wanted
        run_filters(engine, filters, workers, deadline)
        logs = np.array([log for each in filters for log in each.passes])
        if len(logs) < 2 or not (np.isfinite(logs).all() and logs.std() < WIDEST_SCATTER):
            return None
        log_mean = float(logsumexp(logs)) - math.log(len(logs))
        error = float(np.exp(logs - log_mean).std(ddof=1)) / math.sqrt(len(logs))
        enough = len(logs) >= FILTERS * LEAST_PASSES
        if (enough and error < precision) or time.monotonic() > deadline:
            return Estimate(log_mean, error if enough else math.inf)
        wanted = max(LEAST_PASSES, math.ceil(wanted * min(1.1 * (error / precision) ** 2, 2)))
