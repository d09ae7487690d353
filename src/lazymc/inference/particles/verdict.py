"""What the filters of some chains add to the verdict on their draws."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.draws.draws import Draws
from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.engine import Engine
from lazymc.inference.particles.failures import check_failure, explosion, last_weight
from lazymc.kernels.particles.run import ParticleRun

FIX = (
    "Fix: check that observation for an error in the data; or allow for surprises, with heavier "
    "tails or more noise in the observations."
)


def judged_particles(engine: Engine, chains: Sequence[Chain], draws: Draws) -> Draws:
    kernels: list[Any] = [chain.kernel for chain in chains]
    runs: list[ParticleRun] = [kernel.estimator.run for kernel in kernels]
    for run in runs:
        check_failure(engine, run)
    exploded = [run for run in runs if run.overruns and run.overran and run.failed_stage >= 0]
    caveats = [
        f"{explosion(engine, run)}\nSuch particles were dropped. No draw has a tenth as many."
        for run in exploded[:1]
    ]
    return replace(draws, caveats=tuple(caveats), worst_step=worst_step(engine, runs[0]))


def worst_step(engine: Engine, run: ParticleRun) -> str:
    """Sentences on the stage whose weights have the fewest effective particles."""
    tallies = run.tallies
    count = min(len(tallies.passes), run.reference.stages[-1] + 1)
    if not count:
        return ""
    passes = np.array(tallies.passes[:count])
    spreads, tries = tallies.spreads[:count] / passes, tallies.tries[:count] / passes
    stage = int(np.argmax(spreads))
    message = (
        f"the particles' weights collapse most in step {stage + 1:,}, where about "
        f"{tries[stage] / (1 + spreads[stage]):,.1f} of {tries[stage]:,.0f} are effective"
    )
    choices = run.reference.ends[bisect_right(run.reference.stages, stage) - 1]
    return f"{last_weight(engine, run.old, choices, message)}\n{FIX}"
