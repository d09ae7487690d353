"""Passes of the filter that are made for tuning, or for the evidence."""

import math
import time
from dataclasses import field

import numpy as np

from lazymc.compiler.hashing import scramble
from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.adaptation.warmup_draws import Floats, Integers
from lazymc.kernels.particles.estimator import Estimator, filter_for
from lazymc.kernels.particles.proposal import Proposal
from lazymc.kernels.particles.run import FILTER, Layout, ParticleRun
from lazymc.language.rng import Rng


class Unsuitable(Exception):
    """Particles will not serve. Any argument is a message for a model that nothing else serves."""


@dataclass
class Passes:
    """Some passes, and what came of each."""

    estimator: Estimator
    rng: Rng
    count: int
    task: int = FILTER
    needed: float = math.inf
    proposal: Proposal = field(default_factory=Proposal)  # of those whose position is not given
    positions: list[float] = field(default_factory=list)  # end to end
    log_weights: list[float] = field(default_factory=list)  # of the prior over the proposal
    log_estimates: list[float] = field(default_factory=list)
    reached: list[int] = field(default_factory=list)
    works: list[int] = field(default_factory=list)

    def points(self) -> Floats:
        return np.reshape(self.positions, (len(self.works), len(self.estimator.run.position)))


def next_pass(passes: Passes) -> bool:
    run, done = passes.estimator.run, len(passes.works)
    d, work = len(run.position), run.work
    if len(passes.positions) > done * d:
        run.position[:] = passes.positions[done * d : (done + 1) * d]
    else:
        passes.proposal.draw(run.position, passes.rng)
        passes.positions.extend(run.position)
    passes.log_weights.append(passes.proposal.log_weight(run.position))
    passes.log_estimates.append(passes.estimator.ask(passes.task, passes.rng.key(), passes.needed))
    passes.reached.append(passes.estimator.run.reached)
    passes.works.append(passes.estimator.run.work - work)
    return done + 1 == passes.count


class Pilot:
    """The filter of one model, with random numbers of its own."""

    def __init__(self, engine: Engine, key: int, end: float) -> None:
        """It gives up at the time `end`."""
        self.engine, self.rng, self.end = engine, Rng(scramble(key)), end
        self.estimator = Estimator(filter_for(engine.compiled))

    @property
    def run(self) -> ParticleRun:
        return self.estimator.run

    @property
    def layout(self) -> Layout:
        return self.run.layout

    def from_proposal(self, proposal: Proposal, count: int) -> Passes:
        return self.finish(Passes(self.estimator, self.rng, count, proposal=proposal))

    def at(self, points: Floats, task: int = FILTER, needed: float = math.inf) -> Passes:
        passes = Passes(self.estimator, self.rng, len(points), task, needed)
        passes.positions = np.ravel(points).astype(float).tolist()
        return self.finish(passes)

    def genealogy(self, point: Floats) -> tuple[Integers, Integers]:
        """Of one pass: the parent of each particle, and the first particle of each stage."""
        self.run.keeps_ancestry = True
        self.at(point[None])
        found = np.array(self.run.ancestry, int), np.array(self.run.firsts, int)
        self.run.keeps_ancestry, self.run.ancestry, self.run.firsts = False, [], []
        return found

    def finish(self, passes: Passes) -> Passes:
        while not self.engine.batch(next_pass, passes, passes.count):
            self.check_time()
        self.estimator, self.rng = passes.estimator, passes.rng
        self.check_time()
        return passes

    def check_time(self) -> None:
        if time.monotonic() > self.end:
            raise Unsuitable
