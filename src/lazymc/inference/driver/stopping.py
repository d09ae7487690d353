"""The stopping rule: sample in rounds until R-hat and the ESS pass, or the time is up."""

import math
import time
from dataclasses import replace

import numpy as np

from lazymc.deadline import deadline
from lazymc.draws.draws import Draws
from lazymc.draws.screening import likely_slowest
from lazymc.draws.verdict import Verdict, judge
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import USUAL_ESS, Goal, Schedule
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.prior_sampler import stuck_quantities
from lazymc.inference.results.values import room_for
from lazymc.inference.validation.walls import with_walls

MARGIN = 1.25
# Of the tuned kernel over warm-up's figure, which is the least of many noisy ones, and was measured
# while the kernel still tried other moves. A look that comes too early costs only a verdict.
HOPED_GAIN = 3.0
MOST_GROWTH = 8.0
VARYING_SIZE_FACTOR = 3  # times the steps that warm-up suggests, before the first verdict
CAUTIOUS_WORK = 60_000_000  # unless that takes more counted work than this, a few seconds
DRAWS_PER_EFFECTIVE = 2.5  # more than this are thinned out
AMPLE_DRAWS = 100_000  # kept by a run whose `ess` could never fit, which so runs until time is up
LEAST_DRAWS = 1000  # for each chain, before any are thinned out
# Cheap draws go on past the target: to so many for each effective one, within so much counted work.
SPARE_GAIN, SPARE_WORK = 10, 4_000_000
NUMBER_WORK = 25  # of keeping and judging one number of a draw


def sample(sampler: Sampler, goal: Goal, cost: float, progress: Progress) -> tuple[Draws, Verdict]:
    """Sample for the draws asked for; or in rounds, each as long as the last verdict suggests.

    Chains that have missed a region which they would leave slowly have a high ESS, so an early
    verdict favours them. Their draws cannot show it, and only a length fixed beforehand helps. Such
    regions are common where the number of choices varies, so those chains are judged later.
    """
    count, clock, limit = len(sampler.chains), sampler.engine.clock, deadline()
    stop = limit.after(1)
    schedule: Schedule = sampler.schedule
    spare = spare_draws(sampler, goal)
    most_draws = max(draws_to_keep(sampler, goal.ess) / count, LEAST_DRAWS, spare)
    hoped = goal.steps(cost if sampler.exact else cost / HOPED_GAIN, count)
    suggested = hoped if sampler.engine.calls_python else goal.steps(cost, count)
    affordable = CAUTIOUS_WORK / (count * schedule.step_work)
    least = 0.0 if goal.draws or sampler.exact else min(VARYING_SIZE_FACTOR * suggested, affordable)
    if not schedule.aim and goal.draws:
        schedule.aim = schedule.leg = (sampler.steps // sampler.thin + goal.draws) * sampler.thin
    elif not schedule.aim:
        schedule.aim = max(hoped, 1.5 * sampler.steps, 100 * sampler.thin, spare)
        schedule.leg = sampler.steps
    progress.stage("sampling")
    while True:
        with clock.phase("sampling"):
            while sampler.run_to(schedule.leg, stop, progress) and schedule.leg < schedule.aim:
                # Thinning for a far aim all at once would leave few draws if time ran out.
                end = min(
                    schedule.aim, max(MOST_GROWTH * schedule.leg, schedule.length, most_draws)
                )
                if (factor := int(end / sampler.thin / most_draws)) > 1 and not goal.thin:
                    sampler.thin_out(factor)
                schedule.leg = sampler.thin * math.ceil(end / sampler.thin)
            if schedule.leg < least and time.monotonic() < stop and varies_in_size(sampler):
                schedule.aim = least
                continue
            sampler.run_to(sampler.thin, stop, progress)
        with clock.phase("diagnostics"):
            limit.finishing = time.monotonic() > stop
            last = bool(goal.draws) or limit.finishing
            draws, verdict = assessed(sampler, goal, last)
        if verdict.final or last:
            schedule.aim = 0.0
            return draws, verdict
        progress.stage(f"sampling: {verdict.least_ess:,.0f} of {goal.ess:,.0f} effective draws")
        growth = MARGIN * max(goal.ess / verdict.least_ess, 1.0)
        schedule.aim = schedule.leg * min(growth, MOST_GROWTH)


def assessed(sampler: Sampler, goal: Goal, last: bool) -> tuple[Draws, Verdict]:
    """The kept draws and their verdict, which may be on only some unless it is final or last."""
    sampler.check_draws()
    if not deadline().finishing:
        sampler.review_symmetries(thorough=True)
    draws = with_walls(sampler.draws(), sampler.engine, sampler.rows(), sampler.runs, sampler.key)
    some = draws if last else likely_slowest(draws)
    verdict = judge(some, goal.ess)
    if verdict.final or last:
        if sampler.supervisor and not sampler.exact:
            draws = sampler.supervisor.judged(sampler, draws, searching=True)
        state = sampler.chains[0].walker.current
        if stuck := stuck_quantities(sampler.engine, sampler.results, draws, sampler.key, state):
            draws = replace(draws, suspects=stuck)
        verdict = verdict if some is draws else judge(draws, goal.ess)
    return draws, verdict


def varies_in_size(sampler: Sampler) -> bool:
    """Whether the kept draws differ in their number of choices."""
    return bool(np.ptp(np.concatenate([rows.sizes for rows in sampler.rows()])))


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
    schedule: Schedule = sampler.schedule
    if schedule.run.opaque or goal.thin or goal.draws:
        return 0.0
    numbers = schedule.run.numbers + 2  # with the log weight and the trace size
    work = schedule.step_work * schedule.run.loop_cost + NUMBER_WORK * numbers
    return min(SPARE_GAIN * min(goal.ess, USUAL_ESS), SPARE_WORK / work) / len(sampler.chains)
