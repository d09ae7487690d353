"""How long to warm up, how long to sample, and how much to keep."""

import functools
import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lazymc.deadline import deadline
from lazymc.draws.draws import Draws
from lazymc.draws.screening import likely_slowest
from lazymc.draws.verdict import Verdict, judge
from lazymc.inference.arguments import options
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.execution.chains import advance
from lazymc.inference.execution.costs import RunCost
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.prior_sampler import stuck_quantities
from lazymc.inference.results.values import room_for
from lazymc.inference.validation.walls import with_walls
from lazymc.kernels.mixture.jump_distance import rough_ess

USUAL_ESS, USUAL_SECONDS = 1000, 120.0
FIXED_RUN_ESS = 400  # what a run of given length needs, to pass (Vehtari et al. 2021)
FIRST_ROUND = 32
ROUND_WORK = 25_000  # of one chain: in machine code, a round with less is mostly overhead
PILOT_DRAWS = 256  # kept from each round of warm-up, to see how the chains mix
NEARLY_INDEPENDENT = 0.3  # effective draws for each of those
LEAST_ROUND = 128
PILOT_ESS = 25  # for each chain, in the last round of warm-up
LONG_ROUND = 1024  # enough to tune by, so a third of that will do
MOST_EXTRAS, AMPLE = 2, 4  # with so many times the effective draws, it need not settle
LONGEST_WARMUP = 2  # times the steps asked for, if a number was asked for
AMPLE_WARMUP = 1000  # steps, which are allowed however few were asked for
TUNING_SHARE = 0.06  # of the steps to come: a shorter round is followed by another
LONGEST_TUNING = 4096  # but not one of so many steps
WARMUP_SHARE = 0.4  # of the time allowed
MARGIN = 1.25
UNSEEN_COST = 1.5  # exact draws for an effective one: the ESS that `map` finds later is noisy
HOPED_GAIN = 3.0  # of the tuned kernel over the pilot: where runs are dear, it pays to look early
MOST_GROWTH = 8.0
VARYING_SIZE_FACTOR = 3  # times the steps that warm-up suggests, before the first verdict
DRAWS_PER_EFFECTIVE = 2.5  # more than this are thinned out
AMPLE_DRAWS = 100_000  # kept by a run whose `ess` could never fit, which so runs until time is up
LEAST_DRAWS = 1000  # for each chain, before any are thinned out
# Cheap draws go on past the target: to so many for each effective one, within so much counted work.
SPARE_GAIN, SPARE_WORK = 40, 8_000_000
NUMBER_WORK = 25  # of keeping and judging one number of a draw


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
    # Heavy tails would let one draw decide.
    ordered = np.sort(table.reshape(len(table), -1), axis=1)
    margin = ordered.shape[1] // 50
    low, high = ordered[:, margin, None, None], ordered[:, -1 - margin, None, None]
    varies = (high - low > 1e-9 * np.abs(high)).ravel()
    scores = (np.clip(table, low, high) - low)[varies] / (high - low)[varies]
    return float(rough_ess(scores).min()) if varies.any() else math.inf


@dataclass
class Schedule:
    """How far a sampler has got, so that a copy of it can go on from any point."""

    left: float = 0.0  # steps of warm-up, those of this round included
    length: int = FIRST_ROUND  # of this round of warm-up
    begun: bool = False  # whether that round has
    extras: int = 0  # rounds granted only because the kernel had not settled
    warm: bool = False
    cost: float = 1.0  # a guess at the steps of one chain that an effective draw takes
    aim: float = 0.0  # the steps at which the next verdict is due, or 0 between calls
    leg: int = 0  # those at which thinning is next reviewed
    run: RunCost = field(default_factory=RunCost)
    work: int = 0  # of all chains, when this round began
    step_work: float = 1.0  # in the last round
    recorded_thin: int = 0


def first_schedule(sampler: Sampler, left: float) -> Schedule:
    """The first round is short, since early tuning saves the most runs, unless they are cheap."""
    if not sampler.watch:  # a kernel that was given takes the same steps at both speeds
        return Schedule(left)
    trace = sampler.chains[0].walker.current
    run = RunCost.of(sampler.engine, trace)
    cheap = ROUND_WORK / (run.work * run.loop_cost * (1 + len(trace.values) / 2))
    length = int(max(min(cheap, PILOT_DRAWS, left / 15), FIRST_ROUND))
    cost = UNSEEN_COST if sampler.exact and run.opaque else 1.0
    return Schedule(left, length, cost=cost, run=run, step_work=run.work)


def warm_up(
    sampler: Sampler,
    steps: int | None,
    most: float,
    progress: Progress,
    goal: Goal | None = None,
    seconds: float = math.inf,
) -> float:
    """Adapt in rounds of doubling length: for some steps, or else until the chains mix.

    The more a `goal` asks for, the longer tuning is worth. Returns the plan's `cost`.
    """
    sampler.engine.prepare(advance, sampler.chains[0])
    limit, now, count = deadline(), time.monotonic(), len(sampler.chains)
    limit.compile_by, end = math.inf, now + min(WARMUP_SHARE * (limit.after(1) - now), seconds)
    if sampler.plan is None:
        sampler.plan = first_schedule(
            sampler, 0 if sampler.exact else most if steps is None else steps
        )
    plan: Schedule = sampler.plan
    while plan.left > 0:
        if not plan.begun:
            plan.length = int(plan.left if plan.left < 2 * plan.length else plan.length)
            sampler.begin(thin=max(plan.length // PILOT_DRAWS, 1))
            plan.begun, plan.work = True, sampler.work
        progress.stage(f"warming up, a round of {plan.length:,} steps")
        in_time = sampler.run_to(plan.length, end, progress)
        sampler.adapt()
        plan.step_work = max((sampler.work - plan.work) / (plan.length * count), 1.0)
        plan.left, plan.begun = plan.left - plan.length if in_time else 0, False
        draws = functools.cache(lambda: sampler.results.draws(sampler.rows()))
        tuning = sampler.chains[0].kernel.needs_tuning()
        if steps is None and plan.left and (plan.length >= LEAST_ROUND or not tuning):
            ess = pilot_ess(draws())
            plan.cost = plan.length * count / ess
            if ess > NEARLY_INDEPENDENT * plan.length * count / sampler.thin:
                plan.cost /= sampler.thin  # they cannot show how few steps would have done
            coming = goal.steps(plan.cost, count) if goal else 0.0
            enough = count * (PILOT_ESS if tuning and plan.length < LONG_ROUND else PILOT_ESS / 3)
            if ess >= enough and plan.length >= min(TUNING_SHARE * coming, LONGEST_TUNING):
                plan.extras += 1
                if (
                    plan.extras > MOST_EXTRAS
                    or ess > AMPLE * enough
                    or sampler.chains[0].kernel.settled()
                ):
                    plan.left = 0
        plan.length *= 2
        if in_time and sampler.watch and sampler.watch(sampler, draws, settled=plan.left == 0):
            # It has changed the chains or their kernels, so tuning starts again.
            plan.left, plan.length, plan.extras = most if steps is None else steps, FIRST_ROUND, 0
    if not plan.warm:
        sampler.freeze()
        plan.recorded_thin = recorded_thin(sampler)
        sampler.begin(thin=(goal and goal.thin) or 1)
        plan.warm = True
    return plan.cost


def draws_to_keep(sampler: Sampler, ess: float) -> float:
    """Over all chains; up to twice as many are held before they are thinned out."""
    wanted = DRAWS_PER_EFFECTIVE * ess
    if wanted < AMPLE_DRAWS:
        return wanted
    room = room_for(sampler.width()) / 2
    return min(wanted, room) if ess < room else min(AMPLE_DRAWS, room)


def spare_draws(sampler: Sampler, goal: Goal) -> float:
    """The draws that each chain of the default kernel can make in a moment.

    A model that is this cheap has spent far longer on being compiled and tuned, so stopping at the
    target would save no time that anyone could notice. The draws add precision, and chances to meet
    a rare event or a tail. Warm-up takes no account of them.
    """
    plan: Schedule = sampler.plan
    if plan.run.opaque or goal.thin or goal.draws:
        return 0.0
    numbers = plan.run.numbers + 2  # with the log weight and the trace size
    work = plan.step_work * plan.run.loop_cost + NUMBER_WORK * numbers
    return min(SPARE_GAIN * min(goal.ess, USUAL_ESS), SPARE_WORK / work) / len(sampler.chains)


def recorded_thin(sampler: Sampler) -> int:
    """The most steps to a draw at which describing all their runs costs less than one more run."""
    model, run = sampler.engine.model, sampler.plan.run
    runs = sampler.plan.step_work / run.work
    if model.partial:  # at most it draws what it has integrated out, for a fifth of a run
        return int(3 / runs)
    if model.probes or run.opaque:
        return 0
    return int(run.work * run.loop_cost / (runs * (0.5 + run.numbers / 8)))


def sample(sampler: Sampler, goal: Goal, cost: float, progress: Progress) -> tuple[Draws, Verdict]:
    """Sample for the draws asked for; or in rounds, each as long as the last verdict suggests.

    Chains that have missed a region which they would leave slowly have a high ESS, so an early
    verdict favours them. Their draws cannot show it, and only a length fixed beforehand helps. Such
    regions are common where the number of choices varies, so those chains are judged later.
    """
    count, clock, limit = len(sampler.chains), sampler.engine.clock, deadline()
    stop = limit.after(1)
    plan: Schedule = sampler.plan
    spare = spare_draws(sampler, goal)
    most_draws = max(draws_to_keep(sampler, goal.ess) / count, LEAST_DRAWS, spare)
    cost /= HOPED_GAIN if sampler.engine.calls_python and not sampler.exact else 1.0
    suggested = goal.steps(cost, count)
    least = 0.0 if goal.draws or sampler.exact else VARYING_SIZE_FACTOR * suggested
    if not plan.aim and goal.draws:
        plan.aim = plan.leg = (sampler.steps // sampler.thin + goal.draws) * sampler.thin
    elif not plan.aim:
        plan.aim = max(suggested, 1.5 * sampler.steps, 100 * sampler.thin, spare)
        plan.leg = sampler.steps
    progress.stage("sampling")
    while True:
        with clock.phase("sampling"):
            while sampler.run_to(plan.leg, stop, progress) and plan.leg < plan.aim:
                # Thinning for a far aim all at once would leave few draws if time ran out.
                end = min(plan.aim, max(MOST_GROWTH * plan.leg, plan.length, most_draws))
                if (factor := int(end / sampler.thin / most_draws)) > 1 and not goal.thin:
                    sampler.thin_out(factor)
                plan.leg = sampler.thin * math.ceil(end / sampler.thin)
            if plan.leg < least and time.monotonic() < stop and np.ptp(sampler.draws().size):
                plan.aim = least
                continue
            sampler.run_to(sampler.thin, stop, progress)
        with clock.phase("diagnostics"):
            limit.finishing = time.monotonic() > stop
            sampler.check_draws()
            draws = with_walls(
                sampler.draws(), sampler.engine, sampler.rows(), sampler.runs, sampler.key
            )
            last = bool(goal.draws) or limit.finishing
            some = draws if last else likely_slowest(draws)
            verdict = judge(some, goal.ess)
            if verdict.final or last:
                if stuck := stuck_quantities(sampler.engine, sampler.results, draws, sampler.key):
                    draws = replace(draws, suspects=stuck)
                verdict = verdict if some is draws else judge(draws, goal.ess)
        if verdict.final or last:
            plan.aim = 0.0
            return draws, verdict
        progress.stage(f"sampling: {verdict.least_ess:,.0f} of {goal.ess:,.0f} effective draws")
        plan.aim = plan.leg * min(max(MARGIN * goal.ess / verdict.least_ess, 1.5), MOST_GROWTH)
