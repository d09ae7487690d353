"""Warm-up: rounds of doubling length, with adaptation after each, until the chains mix."""

import functools
import math
import time

import numpy as np

from lazymc.deadline import deadline
from lazymc.draws.draws import Draws
from lazymc.inference.driver.laplace_initialisation import go_to_modes
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import FIRST_ROUND, Goal, Schedule
from lazymc.inference.execution.chains import advance
from lazymc.inference.execution.costs import RunCost
from lazymc.inference.execution.progress import Progress
from lazymc.inference.planning.tuning import LEAST_ROUND
from lazymc.kernels.mixture.jump_distance import rough_ess

ROUND_WORK = 25_000  # of one chain: in machine code, a round with less is mostly overhead
PILOT_DRAWS = 256  # kept from each round of warm-up, to see how the chains mix
NEARLY_INDEPENDENT = 0.3  # effective draws for each of those
PILOT_ESS = 25  # for each chain, in the last round of warm-up
LONG_ROUND = 1024  # enough to tune by, so a third of that will do
MOST_EXTRAS, AMPLE = 2, 4  # with so many times the effective draws, it need not settle
TUNING_SHARE = 0.06  # of the steps to come: a shorter round is followed by another
LONGEST_TUNING = 4096  # but not one of so many steps
WARMUP_SHARE = 0.4  # of the time allowed
UNSEEN_COST = 1.5  # exact draws for an effective one: the ESS that `map` finds later is noisy


def warm_up(
    sampler: Sampler,
    steps: int | None,
    most: float,
    progress: Progress,
    goal: Goal | None = None,
    seconds: float = math.inf,
) -> float:
    """Adapt in rounds of doubling length: for some steps, or else until the chains mix.

    The more a `goal` asks for, the longer tuning is worth. Returns the schedule's `cost`.
    """
    sampler.engine.prepare(advance, sampler.chains[0])
    limit, now, count = deadline(), time.monotonic(), len(sampler.chains)
    limit.compile_by, end = math.inf, now + min(WARMUP_SHARE * (limit.after(1) - now), seconds)
    if sampler.schedule is None:
        sampler.schedule = first_schedule(
            sampler, 0 if sampler.exact else most if steps is None else steps
        )
    schedule: Schedule = sampler.schedule
    while schedule.left > 0:
        if not schedule.begun:
            schedule.length = int(
                schedule.left if schedule.left < 2 * schedule.length else schedule.length
            )
            sampler.begin(thin=max(schedule.length // PILOT_DRAWS, 1))
            schedule.begun, schedule.work = True, sampler.work
        progress.stage(f"warming up, a round of {schedule.length:,} steps")
        in_time = sampler.run_to(schedule.length, end, progress)
        schedule.step_work = max((sampler.work - schedule.work) / (schedule.length * count), 1.0)
        # Particle MCMC has had a search of its own, and the planner has no revision for it.
        supervised = in_time and sampler.supervisor and not sampler.chains[0].kernel.has_particles
        if supervised and schedule.left > schedule.length:
            go_to_modes(sampler, end)
        sampler.adapt()
        schedule.left, schedule.begun = schedule.left - schedule.length if in_time else 0, False
        if supervised:
            sampler.review_symmetries(thorough=sampler.effective_steps >= LEAST_ROUND)
        draws = functools.cache(lambda: sampler.comparable(sampler.rows()))
        tuning = sampler.chains[0].kernel.needs_tuning()
        if steps is None and schedule.left and (schedule.length >= LEAST_ROUND or not tuning):
            ess = pilot_ess(draws())
            schedule.cost = schedule.length * count / ess
            if ess > NEARLY_INDEPENDENT * schedule.length * count / sampler.thin:
                schedule.cost /= sampler.thin  # they cannot show how few steps would have done
            coming = goal.steps(schedule.cost, count) if goal else 0.0
            enough = count * (
                PILOT_ESS if tuning and schedule.length < LONG_ROUND else PILOT_ESS / 3
            )
            # There is little left to gain once an effective draw takes about one run.
            ideal = schedule.cost * schedule.step_work < 2 * schedule.run.work
            longest = LONG_ROUND if ideal else LONGEST_TUNING
            if ess >= enough and schedule.length >= min(TUNING_SHARE * coming, longest):
                schedule.extras += 1
                if (
                    schedule.extras > MOST_EXTRAS
                    or ess > AMPLE * enough
                    or sampler.chains[0].kernel.settled()
                ):
                    schedule.left = 0
        schedule.length *= 2
        if schedule.left:
            sampler.shuffler.align_chains(sampler.engine, sampler.chains, sampler.kept)
        if supervised and sampler.supervisor(sampler, draws, settled=schedule.left == 0):
            # It has changed the chains or their kernels, so tuning starts again.
            schedule.left, schedule.length, schedule.extras = (
                most if steps is None else steps,
                FIRST_ROUND,
                0,
            )
    if not schedule.warm:
        sampler.freeze()
        schedule.recorded_thin = recorded_thin(sampler)
        sampler.begin(thin=(goal and goal.thin) or 1)
        schedule.warm = True
    return schedule.cost


def first_schedule(sampler: Sampler, left: float) -> Schedule:
    """The first round is short, since early tuning saves the most runs, unless they are cheap."""
    if not sampler.supervisor:  # a kernel that was given takes the same steps at both speeds
        return Schedule(left)
    trace = sampler.chains[0].walker.current
    run = RunCost.of(sampler.engine, trace)
    cheap = ROUND_WORK / (run.work * run.loop_cost * (1 + len(trace.values) / 2))
    length = int(max(min(cheap, PILOT_DRAWS, left / 15), FIRST_ROUND))
    cost = UNSEEN_COST if sampler.exact and run.opaque else 1.0
    return Schedule(left, length, cost=cost, run=run, step_work=run.work)


def pilot_ess(draws: Draws) -> float:
    """A rough, quick figure for the least ESS of what varies, from the means of batches."""
    columns = [x for x in draws.quantities.values() if x.dtype != object][:200]
    table = np.array([draws.logw, draws.size, *columns], float)
    table = table[np.isfinite(table).all(axis=(1, 2))]
    # Heavy tails would let one draw decide.
    ordered = np.sort(table.reshape(len(table), -1), axis=1)
    margin = ordered.shape[1] // 50
    low, high = ordered[:, margin, None, None], ordered[:, -1 - margin, None, None]
    varies = (high - low > 1e-9 * np.abs(high)).ravel()
    scores = (np.clip(table, low, high) - low)[varies] / (high - low)[varies]
    return float(rough_ess(scores).min()) if varies.any() else math.inf


def recorded_thin(sampler: Sampler) -> int:
    """The most steps to a draw at which describing all their runs costs less than one more run."""
    model, run = sampler.engine.model, sampler.schedule.run
    runs = sampler.schedule.step_work / run.work
    if model.partial:  # at most it draws what it has integrated out, for a fifth of a run
        return int(3 / runs)
    if model.probes or run.opaque:
        return 0
    return int(run.work * run.loop_cost / (runs * (0.5 + run.numbers / 8)))
