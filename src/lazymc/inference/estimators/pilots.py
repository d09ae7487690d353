"""Pilot passes, which set the stages of sequential Monte Carlo and tune their kernels.

A stage goes on until the weights are uneven enough to need resampling. No pilot is counted.
"""

import copy
import math
from array import array
from dataclasses import field, replace

import numpy as np
from scipy.special import softmax

from lazymc.deferred import dataclass
from lazymc.inference.estimators.particles import MOST_CHOICES, Particles
from lazymc.inference.estimators.runner import Runner
from lazymc.inference.estimators.sequences import Rejuvenation
from lazymc.inference.estimators.smc import END, NOTHING, Passes, Stage, Target
from lazymc.kernels.base import Kernel
from lazymc.kernels.hmc.within_gibbs import turns_of

SIZE, LENGTH = 512, 8  # of a stage of a pilot, and of the chains of tempering
MOST_TRIES = 1 << 19  # for runs of positive weight, in one stage
LEAST_ALIVE = 16
# The logs of the factors by which a stage may thin the particles out. Moves cost most in tempering.
TEMPERING_SPREAD, SEQUENCE_SPREAD = 0.5, 1.5
SHORTEST_STRIDE = 1e-9  # as a power of one weight
MOST_STAGES = 2000
TUNING_STEPS, TUNING_TURNS = 256, 6000  # a round of tuning has no more of either
MOST_SHOWN, FIRST_ROUNDS = 1024, 3
MOST_STEPS, CORRELATION = 64.0, 0.5  # between neighbours in a chain, of the log weight
WITNESSES = 24


@dataclass
class Pilot:
    """The stages so far, and the particles that they gave."""

    runner: Runner
    deadline: float
    stages: list[Stage] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)  # by stage: log(size / ESS)
    witnesses: list[Particles] = field(default_factory=list)  # by stage: a few of its parents
    particles: Particles = field(default_factory=Particles)
    dead: bool = False  # whether the last stage left no particle

    def __post_init__(self) -> None:
        self.walker = self.runner.walker()

    @property
    def target(self) -> Target:
        return self.stages[-1].target if self.stages else NOTHING

    def attempt(self, stage: Stage) -> Passes | None:
        """Take a stage from the present particles, if there is time."""
        passes = Passes(self.walker, [stage])
        if self.stages:
            passes.old = self.particles.resampled(stage.parents(), self.walker.rng.uniform())
            passes.parents = array("q", range(stage.parents()))
        in_time = self.runner.finish([passes], self.deadline)
        return passes if in_time and not self.walker.run.sweep.refused else None

    def persist(self, stage: Stage) -> Passes | None:
        """Like `attempt`, with ever more particles while few have a positive weight."""
        while (passes := self.attempt(stage)) and len(passes.old.ends) < LEAST_ALIVE:
            length = len(self.particles.kinds) / max(len(self.particles.ends), 1)
            if stage.size >= MOST_TRIES or stage.parents() * length > MOST_CHOICES / 4:
                break
            stage.size *= 4
        return passes

    def keep(self, stage: Stage, particles: Particles) -> None:
        """Add a stage, whose kernel is frozen, and go on from its particles."""
        parents = self.particles.resampled(WITNESSES, 0.5) if self.stages else Particles()
        self.stages.append(stage)
        self.witnesses.append(parents)
        self.spreads.append(spread_of(np.array(particles.gains), stage.size))
        self.particles, self.dead = particles, not particles.ends


def spread_of(gains: np.ndarray, size: int) -> float:
    """The log of a number of particles over their ESS. Those of weight zero have no gain."""
    return max(math.log(size * np.sum(softmax(gains) ** 2)), 0.0) if len(gains) else math.inf


def temper(pilot: Pilot, kernel: Kernel) -> bool:
    """Raise the power of the weights from 0 to 1, and say whether it got there.

    Runs of weight zero are lost in the first stage, which so counts the chance of a positive one.
    """
    stage, steps = Stage(NOTHING, Target(END, 0.0), kernel, SIZE), 1.0
    passes = pilot.persist(stage)
    while passes:
        logws, beta = np.array(passes.old.logws), stage.source.beta
        step = longest_step(logws, 1 - beta)
        stage.target = Target(END, 1.0 if step == 1 - beta else beta + step)
        passes.old.gains = array("d", (step * logws).tobytes())
        pilot.keep(stage, passes.old)
        if pilot.dead or stage.target.beta == 1 or len(pilot.stages) == MOST_STAGES:
            return not pilot.dead and stage.target.beta == 1
        pilot.runner.progress.stage(f"tempering, at a power of {stage.target.beta:.2g}")
        rounds = FIRST_ROUNDS if len(pilot.stages) == 1 else 1
        frozen = tuned(pilot.runner, kernel, pilot.particles, stage.target, rounds, pilot.deadline)
        stage = Stage(stage.target, stage.target, frozen, SIZE, LENGTH, steps)
        if passes := pilot.attempt(stage):
            stage.steps = steps = steps_for(np.array(passes.old.logws), steps)
    return False


def longest_step(logws: np.ndarray, most: float) -> float:
    """The rise in the power at which the weights have their spread, by bisection of its log."""
    if len(logws) == 0 or spread_of(most * logws, len(logws)) <= TEMPERING_SPREAD:
        return most
    low, high = -700.0, math.log(most)
    while high - low > 0.01:
        middle = (low + high) / 2
        even = spread_of(math.exp(middle) * logws, len(logws)) <= TEMPERING_SPREAD
        low, high = (middle, high) if even else (low, middle)
    return math.exp(low)


def steps_for(logws: np.ndarray, steps: float) -> float:
    """The steps between particles that leave them about half correlated, given some chains."""
    ranks = np.searchsorted(np.sort(logws), logws).reshape(-1, LENGTH).astype(float)
    if ranks.var() == 0:
        return steps
    correlation = 1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var())
    needed = steps * math.log(CORRELATION) / math.log(min(max(correlation, 0.1), 0.9))
    return min(max(needed, 1.0), MOST_STEPS)


def tuned(
    runner: Runner,
    kernel: Kernel,
    particles: Particles,
    target: Target,
    rounds: int,
    deadline: float,
) -> Kernel:
    """Adapt a kernel to some weighted particles, and return a frozen copy.

    It must not then move those same particles. A proposal that is fitted to them finds each of them
    likelier than it is, and so would draw them out of the tails.
    """
    walker, size = runner.walker(), min(max(len(particles.ends), TUNING_STEPS), MOST_SHOWN)
    for _ in range(rounds):
        steps = max(min(TUNING_STEPS, TUNING_TURNS / turns_of(kernel)), TUNING_STEPS / 4)
        stage = Stage(target, target, kernel, size, 1, steps / size)
        parents = particles.resampled(stage.parents(), walker.rng.uniform())
        passes = Passes(walker, [stage], parents, array("q", range(stage.parents())))
        if runner.finish([passes], deadline):
            kernel.adapt([kernel])
    frozen = copy.deepcopy(kernel)
    frozen.freeze()
    return frozen


def extend(pilot: Pilot, last: int, beta: float, steps: float, summing: bool) -> bool:
    """Take the weights a few at a time, and say whether runs were whole in the end.

    They are about `last`, or else the iterations are. Where particles take `steps` of moves, a
    single weight that would thin them out too much is tempered.
    """
    kernel, stride = Rejuvenation(), 1.0
    while pilot.target.stop < END and not pilot.dead and len(pilot.stages) < MOST_STAGES:
        done = pilot.target.stop
        stop = math.floor(done + stride) if stride >= 1 else min(done + stride, done // 1 + 1)
        if pilot.stages and not summing:
            kernel.span = max(int(np.median(pilot.particles.lengths())), 1)
        whole = done >= last or (stop >= last and stride >= 1)
        target = Target(END if whole else float(stop), beta)
        stage = Stage(pilot.target, target, kernel, SIZE, 1, steps)
        if not (passes := pilot.attempt(stage)):
            return False
        gains, stride = np.array(passes.old.gains), min(stop, max(last, done + 1)) - done
        if stride > 1 and passes.spreads[0] > SEQUENCE_SPREAD:
            stride = stride // 2
            continue
        uneven = len(gains) and spread_of(gains, len(gains)) > SEQUENCE_SPREAD
        if uneven and steps and not summing and stride > SHORTEST_STRIDE and done < last:
            stride = min(stride, 1.0) * min(longest_step(gains, 1.0), 0.5)
            continue
        if len(gains) < LEAST_ALIVE and not (passes := pilot.persist(stage)):
            return False
        frozen = copy.deepcopy(kernel)
        frozen.freeze()
        pilot.keep(replace(stage, kernel=frozen), passes.old)
        kernel.steps.tries = [0] * len(kernel.steps.tries)
        easy = passes.spreads[0] < SEQUENCE_SPREAD / 2
        stride = 2 * stride if easy or stride < 1 else stride + 1
    return pilot.target.stop == END and not pilot.dead
