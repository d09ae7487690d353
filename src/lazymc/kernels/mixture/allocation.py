"""The mixture weights of the default kernel: how the work of a step is shared among its arms."""

from collections.abc import Sequence
from dataclasses import field

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Floats, Integers, PooledDraws
from lazymc.kernels.mixture.jump_distance import GROUP_POWER, JumpDistance
from lazymc.kernels.moves.base import Arm
from lazymc.kernels.moves.site_scan import AMONG_COORDINATES, EXCHANGE, WAYS, SiteScan
from lazymc.language.trace import DISCRETE, Trace

# The share of the work that is spread over all arms, whatever they seem to be worth.
TRIAL_SHARE, SLOW_SHARE, FAST_SHARE = 0.4, 0.15, 0.04
SWEPT_SHARE = 0.6  # in place of the slow one: sweeps make shared choices seem to move
SWEPT_GROUP, BESIDE_SWEEPS = 0.02, 0.3  # the claims to it of a swept group, and of the other arms
FEW_LABELS = 100
FAST_RUNS = 8  # for an effective draw
MOST_WORK = 40_000  # of a step, unless one run takes more
LEAST_COST = 0.3  # of an arm with a claim, over that of the dearest
LUCKY = 10  # accepted moves
MOST_EXCHANGE = 0.08  # of the work
FAIR = 0.6  # in a slow chain, the share that serves all features alike, not just the slowest
FIRST_SWEEPING_TURNS = 5
BLIND_CHANCE = 0.005  # of each arm that draws from the prior, and of the scan, where sweeps suffice
FIRST_VISITS = 12  # in a step, to the choices that are not swept, until their worth is known
# Of the fitted independence proposal:
AGAIN, PROMISING = 0.25, 0.025  # its share of later rounds, if this much of it was accepted
RENEWALS = 8  # the most of its draws that it pays to accept for one effective draw
SCOUTING = 4  # over the effective draws that other arms made: the share that it leaves them
SURE = 0.6  # from this acceptance rate on, it is favoured


@dataclass
class StepSchedule:
    """How a step goes: so many turns, each given to an arm of a move or to the scan."""

    turns: int = 1
    bounds: list[float] = field(default_factory=list)  # the running sum of the arms' chances
    odds: list[float] = field(default_factory=list)  # for `SiteScan`
    runs: float = 0.0  # of the model, in a step

    def copy(self) -> "StepSchedule":
        return StepSchedule(self.turns, self.bounds[:], self.odds[:], self.runs)


def most_runs(span: int, rounds: int) -> float:
    """Of a step. The first rounds are kept short, since frequent tuning saves the most runs."""
    return (1 + span / 2) * min(max(rounds - 2, 1), 4)


def first_schedule(arms: Sequence[Arm], trace: Trace) -> StepSchedule:
    work = 1 + len(trace.values) + trace.passed
    runs = int(min(most_runs(len(trace.values), 0), MOST_WORK / work))
    if any(arm.sweeps and arm.ready for arm in arms):
        runs = min(runs, FIRST_SWEEPING_TURNS)
    rest = 1 - sum(arm.claim for arm in arms)
    bounds = np.cumsum([arm.claim + rest * arm.first_chance * arm.ready for arm in arms]).tolist()
    return StepSchedule(max(runs, 1), bounds, [1 / WAYS] * 2 * WAYS, float(runs))


def sweeping_schedule(arms: Sequence[Arm], scan_arms: int) -> StepSchedule:
    """A step is one sweep, or now and then a move that needs no tuning."""
    chances = BLIND_CHANCE * np.array([arm.from_prior for arm in arms])
    chances[[arm.sweeps for arm in arms].index(True)] = 1 - 2 * chances.sum()
    return StepSchedule(1, np.cumsum(chances).tolist(), [1 / WAYS] * scan_arms, FAST_RUNS)


def visit_shared(plan: StepSchedule, groups: list[int], choices: float, span: int) -> None:
    """Have a step scan for some new groups, so that they get tuned. No sweep moves `choices`."""
    whole, scan = np.array(plan.bounds) * plan.turns, (1 - plan.bounds[-1]) * plan.turns
    longer = max(scan, span + 1)
    odds = np.reshape(plan.odds, (-1, WAYS)) * scan / longer
    odds[groups] = np.maximum(odds[groups], min(FIRST_VISITS / max(choices, 1), 1) / WAYS)
    odds /= np.maximum(odds.sum(axis=1, keepdims=True), 1)
    plan.turns, plan.odds = round(whole[-1] + longer), odds.ravel().tolist()
    plan.bounds = (whole / plan.turns).tolist()


class MixtureWeights:
    """What a round of warm-up showed about the arms of the moves, and then those of the scan."""

    def __init__(
        self,
        arms: Sequence[Arm],
        jumps: Sequence[JumpDistance],
        scans: Sequence[SiteScan],
        tries: Integers,
        accepted: Integers,
        swept: NDArray[np.bool_],
        pooled: PooledDraws,
    ) -> None:
        """Each chain has its jumps and its scan. The counts are by arm, and `swept` is by group."""
        self.whole, self.tries, self.accepted = len(arms), tries, accepted
        self.sweeps = np.array([arm.sweeps for arm in arms])
        self.fitted = [arm.fitted for arm in arms].index(True)
        self.efficiency = JumpDistance.efficiency(jumps, [arm.restarts for arm in arms].index(True))
        work = np.sum([each.work for each in jumps], axis=0)
        self.run = max(work.sum(), 1) / max(tries.sum(), 1)  # the work of a usual move
        self.costs = (work + self.run) / (tries + 1)
        # An arm that mostly declines to move would turn its claim into a flood of empty turns.
        claiming = np.flatnonzero([arm.claim for arm in arms])
        least = LEAST_COST * self.costs[claiming].max(initial=0)
        self.costs[claiming] = np.maximum(self.costs[claiming], least)
        # The fewer effective draws the other arms made, the likelier that it lacks a path.
        made = np.delete(work[:, None] * self.efficiency.speeds, self.fitted, 0).sum(0)
        scouting = min(SCOUTING / made.max(initial=1), 0.5)
        self.scouting = scouting if DISCRETE in pooled.kinds else 0.0
        visits = np.sum([each.visits for each in scans], axis=0)
        passes = sum(each.turns / (each.span + 1) for each in scans)
        self.group_sizes = np.repeat(visits / max(passes, 1e-9), WAYS)  # in a trace
        self.swept = np.repeat(swept, WAYS)
        self.claims = np.where(self.swept, SWEPT_GROUP, self.group_sizes**GROUP_POWER)

    def plans(
        self, arms: Sequence[Arm], parents: list[int], span: int, rounds: int
    ) -> tuple[StepSchedule, StepSchedule]:
        """The plans for another round and for sampling. A new group is treated as its parent."""
        ready, fitted = np.array([arm.ready for arm in arms]), self.fitted
        even = self.even_shares(ready)
        best, runs = self.best_shares(even)
        slow_share = SWEPT_SHARE if self.swept.any() else SLOW_SHARE
        spread = FAST_SHARE if runs < FAST_RUNS else slow_share

        exploration = np.zeros(len(even))  # a fitted move that is new is likely to be the best
        exploration[: self.whole] = [arm.exploration for arm in arms]
        exploration *= (even > 0) & (self.tries == 0)
        # Each fit of the proposal is far better than the last, so one that works at all is retried.
        promise = min(self.accepted[fitted] / (self.tries[fitted] + 1) / PROMISING, 1.0)
        exploration[fitted] += ready[fitted] * promise * AGAIN

        claims = np.zeros(len(even))
        claims[: self.whole] = [arm.claim for arm in arms]

        def plan(share: float, extra: Floats, runs: float, rounds: int) -> StepSchedule:
            moves = max(min(runs / 2, most_runs(span, rounds), MOST_WORK / self.run), 1.0)
            shares = (1 - extra.sum()) * ((1 - share) * best + share * even) + extra
            shares = (1 - claims.sum()) * shares + claims
            return self.plan(shares, moves * self.run, parents, span)

        # The first round watches no values, so it says little of how long a step should be.
        trial = plan(max(TRIAL_SHARE, spread), exploration, max(runs, 6 * (not rounds)), rounds + 1)
        return trial, plan(spread, 0 * exploration, runs, rounds)

    def even_shares(self, ready: Floats) -> Floats:
        """The arms' shares of the work, before their jumps are considered."""
        sweeps, sweeping = self.sweeps, self.swept.any()
        scan = self.claims / max(self.claims.sum(), sweeping, 1e-9)
        moves = ready / ready.sum()
        if sweeping:
            moves[~sweeps] *= BESIDE_SWEEPS
            if not ready[sweeps].all():  # no move by coordinates gets far among many drawn labels
                claim = FEW_LABELS / max(self.group_sizes[self.swept][::WAYS].sum(), FEW_LABELS)
                moves[~sweeps] *= claim
                scan.reshape(-1, WAYS)[:, AMONG_COORDINATES:] *= claim
            moves[sweeps] = ready[sweeps] / ready[sweeps].sum() / 2
        even: Floats = np.concatenate([moves, scan])
        even *= np.where((self.accepted == 0) & (self.tries > 50), 0.25, 1.0)
        even /= even.sum()
        return even

    def best_shares(self, even: Floats) -> tuple[Floats, float]:
        """The shares that suit their jumps, and the runs that an effective draw then takes."""
        efficiency, fitted = self.efficiency, self.fitted
        exchanges = slice(self.whole + EXCHANGE, None, WAYS)
        efficiency.speeds[exchanges] = 0.0
        # The best of many arms is apt to be one that made a few lucky jumps.
        efficiency.speeds[:] *= ((self.accepted + 1) / (self.accepted + LUCKY))[:, None]
        best = efficiency.best_shares(even, 2)
        runs = efficiency.slowest(best) / self.run - 1
        if runs > FAST_RUNS:
            best = (1 - FAIR) * best + FAIR * efficiency.best_shares(even, 0)
        # One independent draw does all that the next could, until other moves leave its paths.
        runs_to_renew = (self.tries[fitted] + 1) / (self.accepted[fitted] + 1)
        # Jumps understate what such draws are worth, and cannot tell them from other long ones.
        sure = min(max((1 / runs_to_renew - SURE) / (1 - SURE) * 2, 0.0), 1.0)
        best = (1 - sure) * best + sure * (np.arange(len(best)) == fitted)
        most = min(RENEWALS * runs_to_renew / max(runs, 1.0), 1 - self.scouting)
        if best[fitted] > most:
            others = np.where(np.arange(len(even)) == fitted, 0.0, even)
            best = (1 - most) * efficiency.best_shares(others / others.sum(), 2)
            best[fitted] = most
        # The jumps of an exchange are no progress, though they make progress possible.
        success = np.minimum(5 * self.accepted / (self.tries + 10), 1.0)[exchanges]
        claims = success * self.claims[::WAYS]
        share = MOST_EXCHANGE / (4 if runs < FAST_RUNS else 1)
        best[exchanges] = share * success.max() * claims / max(claims.sum(), 1e-9)
        return best / best.sum(), runs

    def plan(self, shares: Floats, work: float, parents: list[int], span: int) -> StepSchedule:
        """A step of about so much work, shared out so."""
        moves, whole = work * shares / self.costs, self.whole
        if self.swept.any():  # a step should hold a sweep, if that is not far more
            moves *= np.clip(1 / max(moves[:whole][self.sweeps].sum(), 1e-9), 1.0, 4.0)
        visits = (moves[whole:] / np.maximum(self.group_sizes, 0.05)).reshape(-1, WAYS)
        scans = max(visits.sum(axis=1).max(), 1e-9)
        odds = visits / scans
        odds[self.group_sizes[::WAYS] == 0] = odds.sum(axis=0).mean() / len(odds) + 1e-3
        turns = np.append(moves[:whole], scans * (span + 1))
        bounds = np.cumsum(turns)[:-1] / turns.sum()
        count, runs = max(round(turns.sum()), 1), float(moves.sum())
        return StepSchedule(count, bounds.tolist(), odds[parents].ravel().tolist(), runs)
