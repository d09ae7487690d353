"""How long to warm up, how long to sample, and how much to keep."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazymc.draws.draws import Draws
from lazymc.draws.verdict import Verdict, judge
from lazymc.inference import options
from lazymc.inference.progress import Progress
from lazymc.inference.sampler import Sampler

USUAL_ESS, USUAL_SECONDS = 1000, 120.0
FIXED_RUN_ESS = 400  # what a run of given length needs, to pass (Vehtari et al. 2021)
FIRST_ROUND = 32
PILOT_DRAWS = 256  # kept from each round of warm-up, to see how the chains mix
LEAST_ROUND = 128
PILOT_ESS = 25  # for each chain, in the last round of warm-up
LONGEST_WARMUP = 2  # times the steps asked for, if a number was asked for
WARMUP_SHARE = 0.4  # of the time allowed
MARGIN = 1.25
MOST_GROWTH = 8.0
DRAWS_PER_EFFECTIVE = 2.5  # more than this are thinned out
LEAST_DRAWS = 1000  # for each chain, before any are thinned out


@dataclass(frozen=True)
class Goal:
    """When to stop: after `draws` more for each chain if that is given, and otherwise at `ess`."""

    ess: float
    draws: int | None
    thin: int | None
    seconds: float

    @staticmethod
    def of(ess: Any, draws: Any, thin: Any, max_seconds: Any) -> "Goal":
        """The goal that a user's options set."""
        ess, draws = options.positive("ess", ess), options.optional_count("draws", draws)
        if max_seconds is None:
            max_seconds = math.inf if draws else USUAL_SECONDS
        return Goal(
            FIXED_RUN_ESS if draws and ess == USUAL_ESS else ess,
            draws,
            options.optional_count("thin", thin),
            options.positive("max_seconds", max_seconds),
        )


def pilot_ess(draws: Draws) -> float:
    """A rough, quick figure for the least ESS of what varies, from the means of batches."""
    columns = [x for x in draws.quantities.values() if x.dtype != object][:200]
    table = np.array([draws.logw, draws.size, *columns], float)
    table = table[np.isfinite(table).all(axis=(1, 2))]
    chains, length = table.shape[1:]
    size = max(length // 8, 1)
    table = table[:, :, length % size :]
    # Heavy tails would let one draw decide.
    table = np.clip(table, *np.quantile(table, [0.02, 0.98], axis=(1, 2), keepdims=True))
    spread = table.std(axis=(1, 2))
    varies = spread > 1e-9 * np.abs(table).max(axis=(1, 2))
    if not varies.any():
        return math.inf
    means = (
        (table[varies] / spread[varies, None, None]).reshape(varies.sum(), -1, size).mean(axis=2)
    )
    effective = means.shape[1] / max(means.var(axis=1, ddof=1).max(), 1e-12)
    # Batches that are too short to be independent give about one each, whatever the truth.
    return float(min(max(effective - means.shape[1], 1.0), chains * length))


def warm_up(
    sampler: Sampler, steps: int | None, most: float, seconds: float, progress: Progress
) -> float:
    """Adapt in rounds of doubling length: for some steps, or else until the chains mix.

    Returns a guess at the steps of one chain that an effective draw takes.
    """
    deadline = time.monotonic() + WARMUP_SHARE * seconds
    left, length, cost = most if steps is None else steps, FIRST_ROUND, 1.0
    while left > 0:
        length = int(left if left < 2 * length else length)
        progress.stage(f"warming up, a round of {length:,} steps")
        sampler.begin(thin=max(length // PILOT_DRAWS, 1))
        in_time = sampler.run_to(length, deadline, progress)
        sampler.adapt()
        left -= length
        if steps is None and in_time and length >= LEAST_ROUND:
            ess = pilot_ess(sampler.results.draws(sampler.rows()))
            cost = length * len(sampler.chains) / ess
            if ess >= PILOT_ESS * len(sampler.chains):
                break
        if not in_time:
            break
        length *= 2
    sampler.freeze()
    return cost


def sample(
    sampler: Sampler, goal: Goal, cost: float, started: float, progress: Progress
) -> tuple[Draws, Verdict]:
    """Sample for the draws asked for; or in rounds, each as long as the last verdict suggests."""
    count, clock, deadline = len(sampler.chains), sampler.engine.clock, started + goal.seconds
    most_draws = max(DRAWS_PER_EFFECTIVE * goal.ess / count, LEAST_DRAWS)
    steps = max(MARGIN * goal.ess * max(cost, 1.0) / count, 1.5 * sampler.steps, 100 * sampler.thin)
    if goal.draws:
        steps = (sampler.steps // sampler.thin + goal.draws) * sampler.thin
    progress.stage("sampling")
    while True:
        factor = int(steps / sampler.thin / most_draws)
        if factor > 1 and not (goal.thin or goal.draws):
            sampler.thin_out(factor)
        with clock.phase("sampling"):
            steps = sampler.thin * math.ceil(steps / sampler.thin)
            sampler.run_to(int(steps), deadline, progress)
        with clock.phase("diagnostics"):
            sampler.check_draws()
            draws = sampler.draws()
            verdict = judge(draws, goal.ess)
        if verdict.converged or goal.draws or time.monotonic() > deadline:
            return draws, verdict
        progress.stage(f"sampling: {verdict.least_ess:,.0f} of {goal.ess:,.0f} effective draws")
        steps *= min(max(MARGIN * goal.ess / verdict.least_ess, 1.5), MOST_GROWTH)
