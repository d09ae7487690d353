"""Sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), as compiled code takes it.

A *pass* carries particles through some *stages*. A stage resamples them, moves them by a kernel
that keeps its source, and weighs them for its target. The product of the stages' mean weights has
the evidence as its mean. That holds for stages that are fixed, so a pilot sets them beforehand.
"""

import math
from array import array
from dataclasses import field
from typing import Any

from lazymc.deferred import dataclass
from lazymc.inference.estimators.particles import Particles
from lazymc.inference.results.rows import Record
from lazymc.kernels.base import Kernel
from lazymc.kernels.resampling import log_mean_weight, systematic_resample, weights_ess
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.trace import Trace
from lazymc.transforms.loops.summed import Growing

END = 2.0**62  # the stop of a whole run


@dataclass(frozen=True)
class Target:
    """The prior of the runs that go as far as `stop`, times their weight to the power `beta`.

    Weight zero stays zero at every power. Only a run that is `Growing` can stop before the `END`.
    """

    stop: float
    beta: float


NOTHING, POSTERIOR = Target(0.0, 0.0), Target(END, 1.0)


@dataclass
class Stage:
    """Each parent starts a Markov chain, all of whose states are kept (Dau and Chopin 2022)."""

    source: Target
    target: Target
    kernel: Kernel
    size: int  # particles, those of weight zero included
    length: int = 1  # of a chain, in particles
    steps: float = 0.0  # of the kernel, before each particle. A fraction is a chance of one more.

    def parents(self) -> int:
        return (self.size + self.length - 1) // self.length


@dataclass
class Passes:
    """Some independent passes through the same stages, one after another."""

    walker: Walker
    stages: list[Stage]
    old: Particles = field(default_factory=Particles)  # at the end, those of the last stage
    parents: "array[int]" = integers()  # among those; none, if runs are to come from the prior
    wanted: int = 1  # passes
    ends_wanted: int = 0  # passes of which `kept` particles are put in `ends`
    kept: int = 0
    recording: bool = False  # whether each particle is to be a draw
    reference: Particles = field(default_factory=Particles)  # a whole run, or none

    stage: int = 0
    made: int = 0  # particles of this stage
    improper: bool = False  # whether a run from the prior has read an unbounded `Flat`
    new: Particles = field(default_factory=Particles)
    ends: Particles = field(default_factory=Particles)
    record: Record = field(default_factory=Record)
    # For each stage of each pass: the log of the mean weight, and of the size over the ESS.
    log_means: "array[float]" = floats()
    spreads: "array[float]" = floats()

    def count(self) -> int:
        """How many passes have ended."""
        return len(self.log_means) // len(self.stages)

    def finished(self) -> bool:
        return self.count() >= self.wanted or self.improper or self.walker.run.sweep.refused


def make_particle(passes: Passes) -> bool:
    """Make one more particle, and say whether the passes have finished."""
    walker, stage = passes.walker, passes.stages[passes.stage]
    aim(walker, stage.source, stage.source)
    if len(passes.parents) == 0:
        empty(walker)
    elif not follow_reference(passes):
        if passes.made % stage.length == 0:
            passes.old.fetch(passes.parents[passes.made // stage.length], empty(walker))
            if stage.steps > 0:
                walker.repeat()
                walker.accept()
                walker.changes += 1
        steps = int(stage.steps + walker.rng.uniform())
        for _ in range(steps):
            stage.kernel.step(walker)
        if steps == 0:
            stage.kernel.show(walker)
    log_source = stage.source.beta * walker.current.logw
    if stage.target.stop == stage.source.stop:
        passes.new.add(walker.current, stage.target.beta * walker.current.logw - log_source)
        if passes.recording:
            passes.record.keep(walker)
    else:
        log_target = extend(walker, stage)
        if log_target > -math.inf:
            passes.new.add(walker.proposed, log_target - log_source)
        passes.improper = passes.improper or walker.proposed.improper != 0
    passes.made += 1
    if passes.made == stage.size:
        end_stage(passes)
    return passes.finished()


def aim(walker: Walker, source: Target, target: Target) -> None:
    """Have a walker's runs go on from one target to another."""
    walker.beta = walker.run.sweep.beta = target.beta
    run: Any = walker.run
    if isinstance(run, Growing):
        run.aim(source.stop, target.stop)


def extend(walker: Walker, stage: Stage) -> float:
    """Run the current state on to the target, and give its log weight there."""
    aim(walker, stage.source, stage.target)
    walker.hold_values()
    if not walker.evaluate() or walker.proposed.logw == -math.inf:
        return -math.inf
    run: Any = walker.run
    log_surplus = run.log_surplus if isinstance(run, Growing) else 0.0
    return walker.beta * walker.proposed.logw + log_surplus


def empty(walker: Walker) -> Trace:
    """Clear a walker's state, and return it."""
    walker.current.clear()
    walker.run.follow(walker.current)
    return walker.current


def follow_reference(passes: Passes) -> bool:
    """Make the start of any reference run a stage's first particle.

    As in a conditional filter (Andrieu, Doucet and Holenstein 2010), a run from the posterior
    changes a pass little, unless the filter loses such runs and the later weights favour them.
    """
    if passes.made > 0 or len(passes.reference.ends) == 0:
        return False
    walker = passes.walker
    passes.reference.fetch(0, empty(walker))
    walker.hold_values()
    if not walker.evaluate():
        return False
    walker.accept()
    return True


def end_stage(passes: Passes) -> None:
    """Sum a stage up, and pick the parents of the next."""
    gains, size = passes.new.gains, passes.made
    passes.old, passes.new = passes.new, passes.old
    passes.new.clear()
    passes.stage, passes.made = passes.stage + 1, 0
    if len(gains) == 0:
        for _ in range(passes.stage - 1, len(passes.stages)):
            passes.log_means.append(-math.inf)
            passes.spreads.append(math.inf)
    else:
        passes.log_means.append(log_mean_weight(gains) + math.log(len(gains) / size))
        passes.spreads.append(max(math.log(size / weights_ess(gains)), 0.0))
        if passes.stage < len(passes.stages):
            resample(passes, passes.stages[passes.stage].parents())
            return
        if passes.count() <= passes.ends_wanted:
            resample(passes, passes.kept)
            for parent in passes.parents:
                passes.old.fetch(parent, empty(passes.walker))
                passes.ends.add(passes.walker.current, 0.0)
    passes.stage = 0
    del passes.parents[:]


def resample(passes: Passes, count: int) -> None:
    del passes.parents[:]
    for _ in range(count):
        passes.parents.append(0)
    systematic_resample(passes.old.gains, passes.walker.rng.uniform(), passes.parents)
