"""Shares the work of a step among the default kernel's arms, by what warm-up showed of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lazymc.kernels.adaptation.warmup_draws import Floats, Integers, PooledDraws
from lazymc.kernels.mixture.jump_distance import GROUP_POWER, JumpDistance
from lazymc.kernels.mixture.schedule import (
    BLOCK,
    EXCHANGES,
    INDEPENDENCE,
    JOINT,
    RESTART,
    REWRITE,
    SWEEP,
    WHOLE,
    StepSchedule,
)
from lazymc.kernels.moves.site_scan import AMONG_COORDINATES, WAYS, SiteScan
from lazymc.language.trace import DISCRETE

# The share of the work that is spread over all arms, whatever they seem to be worth.
TRIAL_SHARE, SLOW_SHARE, FAST_SHARE = 0.4, 0.15, 0.04
# Their shares of the first round in which they are ready.
INDEPENDENCE_EXPLORATION, REWRITE_EXPLORATION, JOINT_EXPLORATION = 0.45, 0.2, 0.08
INDEPENDENCE_AGAIN, PROMISING = (
    0.25,
    0.025,
)  # its share of later ones, if this much of it was accepted
SWEPT_SHARE = 0.6  # in place of the slow one: sweeps make shared choices seem to move
SWEPT_GROUP, BESIDE_SWEEPS = 0.02, 0.3  # the claims to it of a swept group, and of the other arms
FEW_LABELS = 100
FAST_RUNS = 8  # for an effective draw
MOST_WORK = 40_000  # of a step, unless one run takes more
RENEWALS = 8  # the most independent draws that it pays to accept for one effective draw
SCOUTING = 4  # over the effective draws that other arms made: the share that the atlas leaves them
SURE = 0.6  # from this acceptance rate on, the atlas is favoured
LUCKY = 10  # accepted moves
MOST_EXCHANGE = 0.08  # of the work
FAIR = 0.6  # in a slow chain, the share that serves all features alike, not just the slowest


def most_runs(span: int, rounds: int) -> float:
    """Of a step. The first rounds are kept short, since frequent tuning saves the most runs."""
    return (1 + span / 2) * min(max(rounds - 2, 1), 4)


class MixtureWeights:
    """What a round of warm-up showed about the arms."""

    def __init__(
        self,
        gauges: Sequence[JumpDistance],
        scanners: Sequence[SiteScan],
        tries: Integers,
        accepted: Integers,
        swept: NDArray[np.bool_],
        pooled: PooledDraws,
    ) -> None:
        """Each chain has a gauge and a scanner. The counts are by arm, and `swept` is by group."""
        self.progress, self.tries, self.accepted = (
            JumpDistance.progress(gauges, RESTART),
            tries,
            accepted,
        )
        work = np.sum([each.work for each in gauges], axis=0)
        self.run = max(work.sum(), 1) / max(self.tries.sum(), 1)  # the work of a usual move
        self.costs = (work + self.run) / (self.tries + 1)
        # The fewer effective draws the other arms made, the likelier that the atlas lacks a path.
        scouted = (
            np.delete(work[:, None] * self.progress.speeds, INDEPENDENCE, 0).sum(0).max(initial=1)
        )
        self.scouting = min(SCOUTING / scouted, 0.5) if DISCRETE in pooled.kinds else 0.0
        visits = np.sum([each.visits for each in scanners], axis=0)
        scans = sum(each.turns / (each.span + 1) for each in scanners)
        self.group_sizes = np.repeat(
            visits / max(scans, 1e-9), WAYS
        )  # choices of a group in a trace
        self.swept = np.repeat(swept, WAYS)
        self.claims = np.where(self.swept, SWEPT_GROUP, self.group_sizes**GROUP_POWER)

    def plans(
        self, ready: Floats, parents: list[int], span: int, rounds: int
    ) -> tuple[StepSchedule, StepSchedule]:
        """The plans for another round and for sampling. A new group is treated as its parent."""
        even = self.even_shares(ready)
        best, runs = self.best_shares(even)
        slow_share = SWEPT_SHARE if self.swept.any() else SLOW_SHARE
        spread = FAST_SHARE if runs < FAST_RUNS else slow_share

        exploration_shares = np.zeros(
            len(even)
        )  # a fitted move that is new is likely to be the best
        (
            exploration_shares[INDEPENDENCE],
            exploration_shares[REWRITE],
            exploration_shares[JOINT:BLOCK],
        ) = INDEPENDENCE_EXPLORATION, REWRITE_EXPLORATION, JOINT_EXPLORATION
        exploration_shares *= (even > 0) & (self.tries == 0)
        # Each fit of the atlas is far better than the last, so one that works at all is retried.
        promise = min(self.accepted[INDEPENDENCE] / (self.tries[INDEPENDENCE] + 1) / PROMISING, 1.0)
        exploration_shares[INDEPENDENCE] += ready[INDEPENDENCE] * promise * INDEPENDENCE_AGAIN

        def plan(
            share: float, exploration_shares: Floats, runs: float, rounds: int
        ) -> StepSchedule:
            moves = max(min(runs / 2, most_runs(span, rounds), MOST_WORK / self.run), 1.0)
            shares = (1 - exploration_shares.sum()) * (
                (1 - share) * best + share * even
            ) + exploration_shares
            return self.plan(shares, moves * self.run, parents, span)

        # The first round watches no values, so it says little of how long a step should be.
        trial = plan(
            max(TRIAL_SHARE, spread), exploration_shares, max(runs, 6 * (not rounds)), rounds + 1
        )
        return trial, plan(spread, 0 * exploration_shares, runs, rounds)

    def even_shares(self, ready: Floats) -> Floats:
        """The arms' shares of the work, before their progress is considered."""
        group_sizes, sweeping = self.claims, self.swept.any()
        even: Floats = np.concatenate(
            [ready / ready.sum(), group_sizes / max(group_sizes.sum(), sweeping, 1e-9)]
        )
        if sweeping:
            even[:SWEEP] *= BESIDE_SWEEPS
            if not ready[WHOLE - 1]:  # no move by coordinates gets far among many drawn labels
                claim = FEW_LABELS / max(self.group_sizes[self.swept][::WAYS].sum(), FEW_LABELS)
                even[:SWEEP] *= claim
                even[WHOLE:].reshape(-1, WAYS)[:, AMONG_COORDINATES:] *= claim
            even[SWEEP:WHOLE] = ready[SWEEP:] / ready[SWEEP:].sum() / 2
        even *= np.where((self.accepted == 0) & (self.tries > 50), 0.25, 1.0)
        even /= even.sum()
        return even

    def best_shares(self, even: Floats) -> tuple[Floats, float]:
        """The shares that suit their progress, and the runs that an effective draw then takes."""
        self.progress.speeds[EXCHANGES] = 0.0
        # The best of many arms is apt to be one that made a few lucky jumps.
        self.progress.speeds[:] *= ((self.accepted + 1) / (self.accepted + LUCKY))[:, None]
        best = self.progress.best_shares(even, 2)
        runs = self.progress.slowest(best) / self.run - 1
        if runs > FAST_RUNS:
            best = (1 - FAIR) * best + FAIR * self.progress.best_shares(even, 0)
        # One independent draw does all that the next could, until other moves leave the atlas.
        runs_to_renew = (self.tries[INDEPENDENCE] + 1) / (self.accepted[INDEPENDENCE] + 1)
        # Jumps understate what such draws are worth, and cannot tell them from other long ones.
        sure = min(max((1 / runs_to_renew - SURE) / (1 - SURE) * 2, 0.0), 1.0)
        best = (1 - sure) * best + sure * (np.arange(len(best)) == INDEPENDENCE)
        most = min(RENEWALS * runs_to_renew / max(runs, 1.0), 1 - self.scouting)
        if best[INDEPENDENCE] > most:
            others = np.where(np.arange(len(even)) == INDEPENDENCE, 0.0, even)
            best = (1 - most) * self.progress.best_shares(others / others.sum(), 2)
            best[INDEPENDENCE] = most
        # The jumps of an exchange are no progress, though they make progress possible.
        success = np.minimum(5 * self.accepted / (self.tries + 10), 1.0)[EXCHANGES]
        claims, share = (
            success * self.claims[::WAYS],
            MOST_EXCHANGE / (4 if runs < FAST_RUNS else 1),
        )
        best[EXCHANGES] = share * success.max() * claims / max(claims.sum(), 1e-9)
        return best / best.sum(), runs

    def plan(self, shares: Floats, work: float, parents: list[int], span: int) -> StepSchedule:
        """A step of about so much work, shared out so."""
        moves = work * shares / self.costs
        if self.swept.any():  # a step should hold a sweep, if that is not far more
            moves *= np.clip(1 / max(moves[SWEEP:WHOLE].sum(), 1e-9), 1.0, 4.0)
        visits = (moves[WHOLE:] / np.maximum(self.group_sizes, 0.05)).reshape(-1, WAYS)
        scans = max(visits.sum(axis=1).max(), 1e-9)
        odds = visits / scans
        odds[self.group_sizes[::WAYS] == 0] = odds.sum(axis=0).mean() / len(odds) + 1e-3
        turns = np.append(moves[:WHOLE], scans * (span + 1))
        bounds = np.cumsum(turns)[:-1] / turns.sum()
        count, runs = max(round(turns.sum()), 1), float(moves.sum())
        return StepSchedule(count, bounds.tolist(), odds[parents].ravel().tolist(), runs)
