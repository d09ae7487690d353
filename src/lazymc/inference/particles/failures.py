"""What went wrong with particles, found by running one of them again in CPython."""

from typing import Any

from lazymc.distributions.base import Distribution
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import Blocked
from lazymc.kernels.particles.run import ParticleRun
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import Trace
from lazymc.transforms.agreement import FailedCheck
from lazymc.transforms.sequence import weighing_part


class CPythonGoesOn(FailedCheck):
    """Machine code gave a particle up where CPython does not, so it was wrong to drop it."""


def check_failure(engine: Engine, run: ParticleRun) -> None:
    """Raise the error that has ended some particle, unless that was a wall."""
    failed = run.aside
    if run.failed_stage < 0 or run.overran:
        return
    walker = Walker(weighing_part(engine.model), Rng(0), Run())
    walker.run.follow(run.old)
    walker.constrain(failed)
    walker.hold_values()
    walker.run.constraints.last = len(failed.values) + 1
    walker.evaluate()
    run.failed_stage = -1
    if not walker.run.errors:
        raise CPythonGoesOn


def place_of(engine: Engine, trace: Trace) -> Blocked:
    """Where a run with some choices ends."""
    blocked = Blocked(trace.values)
    blocked.play_part(weighing_part(engine.model))
    return blocked


def dead_end(engine: Engine, run: ParticleRun) -> str:
    """A message on the step that no particle of the latest pass survived."""
    step, tries = run.reached + 1, run.layout.tries[0]
    if run.overran and run.failed_stage == run.reached:
        return (
            f"{explosion(engine, run)}\nFix: narrow the priors, or stop the simulation at a bound."
        )
    blocked = place_of(engine, run.new)
    message = f"no run has positive weight: none of {tries:,} particles survived step {step:,}"
    return f"{blocked.report(message)}\nFix: {blocked.fix}."


def explosion(engine: Engine, run: ParticleRun) -> str:
    most, step = run.layout.most_choices, run.failed_stage + 1
    message = f"the simulation explodes: a particle made over {most:,} choices in step {step:,}"
    return place_of(engine, run.aside).report(message)


class Weighing(Blocked):
    """A replay that notes the first weight after its last choice."""

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        self.weigh(0.0, "")

    def weigh(self, logw: float, what: str) -> None:
        if len(self.new.values) == len(self.choices):
            self.reject()


def last_weight(engine: Engine, path: Trace, choices: int, message: str) -> str:
    """A message with the line of the weight that follows so many choices of a path."""
    replay = Weighing(path.values[:choices])
    replay.play_part(weighing_part(engine.model))
    return replay.report(message)
