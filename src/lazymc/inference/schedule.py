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
AMPLE_WARMUP = 1000  # steps, which are allowed however few were asked for
TUNING_SHARE = 0.04  # of the steps to come: a shorter round is followed by another
LONGEST_TUNING = 4096  # but not one of so many steps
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

    def steps(self, cost: float, chains: int) -> float:
        """The steps that each chain needs, if an effective draw takes `cost` of them."""
        return self.draws * (self.thin or 1) if self.draws else self.ess * max(cost, 1.0) / chains

    @property
    def longest_warmup(self) -> float:
        """In steps, unless the user says how many."""
        return max(LONGEST_WARMUP * self.steps(1, 1), AMPLE_WARMUP) if self.draws else math.inf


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


@dataclass
class Plan:
    """How far a sampler has got, so that a copy of it can go on from any point."""

    left: float = 0.0  # steps of warm-up, those of this round included
    length: int = FIRST_ROUND  # of this round of warm-up
    begun: bool = False  # whether that round has
    warm: bool = False
    cost: float = 1.0  # a guess at the steps of one chain that an effective draw takes
    steps: int = 0  # where this round of sampling ends, or 0 between calls


def warm_up(
    sampler: Sampler,
    steps: int | None,
    most: float,
    seconds: float,
    progress: Progress,
    goal: Goal | None = None,
) -> float:
    """Adapt in rounds of doubling length: for some steps, or else until the chains mix.

    The more a `goal` asks for, the longer tuning is worth. Returns the plan's `cost`.
    """
    deadline, count = time.monotonic() + WARMUP_SHARE * seconds, len(sampler.chains)
    if sampler.plan is None:
        sampler.plan = Plan(left=most if steps is None else steps)
    plan: Plan = sampler.plan
    while plan.left > 0:
        if not plan.begun:
            plan.length = int(plan.left if plan.left < 2 * plan.length else plan.length)
            sampler.begin(thin=max(plan.length // PILOT_DRAWS, 1))
            plan.begun = True
        progress.stage(f"warming up, a round of {plan.length:,} steps")
        in_time = sampler.run_to(plan.length, deadline, progress)
        sampler.adapt()
        plan.left, plan.begun = plan.left - plan.length if in_time else 0, False
        if steps is None and plan.left and plan.length >= LEAST_ROUND:
            ess = pilot_ess(sampler.results.draws(sampler.rows()))
            plan.cost = plan.length * count / ess
            worth = TUNING_SHARE * goal.steps(plan.cost, count) if goal else 0.0
            if ess >= PILOT_ESS * count and plan.length >= min(worth, LONGEST_TUNING):
                plan.left = 0
        plan.length *= 2
    if not plan.warm:
        sampler.freeze()
        sampler.begin(thin=(goal and goal.thin) or 1)
        plan.warm = True
    return plan.cost


def sample(
    sampler: Sampler, goal: Goal, cost: float, started: float, progress: Progress
) -> tuple[Draws, Verdict]:
    """Sample for the draws asked for; or in rounds, each as long as the last verdict suggests."""
    count, clock, deadline = len(sampler.chains), sampler.engine.clock, started + goal.seconds
    plan: Plan = sampler.plan

    def aim(steps: float) -> None:
        factor = int(
            steps / sampler.thin / max(DRAWS_PER_EFFECTIVE * goal.ess / count, LEAST_DRAWS)
        )
        if factor > 1 and not (goal.thin or goal.draws):
            sampler.thin_out(factor)
        plan.steps = sampler.thin * math.ceil(steps / sampler.thin)

    if not plan.steps and goal.draws:
        aim((sampler.steps // sampler.thin + goal.draws) * sampler.thin)
    elif not plan.steps:
        aim(max(MARGIN * goal.steps(cost, count), 1.5 * sampler.steps, 100 * sampler.thin))
    progress.stage("sampling")
    while True:
        with clock.phase("sampling"):
            sampler.run_to(plan.steps, deadline, progress)
        with clock.phase("diagnostics"):
            sampler.check_draws()
            draws = sampler.draws()
            verdict = judge(draws, goal.ess)
        if verdict.converged or goal.draws or time.monotonic() > deadline:
            plan.steps = 0
            return draws, verdict
        progress.stage(f"sampling: {verdict.least_ess:,.0f} of {goal.ess:,.0f} effective draws")
        aim(plan.steps * min(max(MARGIN * goal.ess / verdict.least_ess, 1.5), MOST_GROWTH))
