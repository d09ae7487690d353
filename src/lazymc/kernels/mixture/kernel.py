"""The default kernel: a mixture of moves, weighted in warm-up by their progress for their work."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lazymc.kernels.adaptation.warmup_draws import PooledDraws, WarmupDraws
from lazymc.kernels.base import Kernel, Tally
from lazymc.kernels.gibbs import sweep
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.kernels.mixture.allocation import FAST_RUNS, MOST_WORK, MixtureWeights, most_runs
from lazymc.kernels.mixture.jump_distance import JumpDistance
from lazymc.kernels.mixture.schedule import (
    BLOCK,
    DRIFT,
    INDEPENDENCE,
    JOINT,
    RESTART,
    REWRITE,
    SCATTER,
    SWEEP,
    TITLES,
    WHOLE,
    StepSchedule,
)
from lazymc.kernels.moves import adaptive_metropolis, site_scan
from lazymc.kernels.moves.adaptive_metropolis import AdaptiveMetropolis
from lazymc.kernels.moves.block_sites import BlockSiteUpdate
from lazymc.kernels.moves.independence import IndependenceProposal
from lazymc.kernels.moves.prior_reversible import PCN, AdaptiveResample, Restart
from lazymc.kernels.moves.site_scan import WAYS, SiteScan
from lazymc.kernels.moves.subtree_rewrite import SubtreeRewrite
from lazymc.kernels.walker import Walker
from lazymc.language.run import MOST_CHOICES

SWEEPING_CHANCES = (0.005, 0.005, 0.005, 0.97)  # see `plan_sweeps`; the rest goes to the scan
FIRST_VISITS = 12  # in a step, to the choices that are not swept, until their worth is known
OPEN_SHARE, MANY_LENGTHS = 0.03, 5  # see `is_bounded`


@dataclass(repr=False)
class AdaptiveMixture(Kernel):
    """Every move is a Metropolis step, and is picked without regard to the state.

    A step makes as many moves as it takes to get somewhere, within a bound on its work.
    """

    independence: IndependenceProposal = field(default_factory=IndependenceProposal)
    restart: Restart = field(default_factory=Restart)
    scatter: AdaptiveResample = field(default_factory=AdaptiveResample)
    drift: PCN = field(default_factory=PCN)
    rewrites: SubtreeRewrite = field(default_factory=SubtreeRewrite)
    joint: AdaptiveMetropolis = field(default_factory=AdaptiveMetropolis)
    block: BlockSiteUpdate = field(default_factory=BlockSiteUpdate)
    sweeps: Sweeps = field(default_factory=Sweeps)
    sites: SiteScan = field(default_factory=SiteScan)
    plan: StepSchedule = field(default_factory=StepSchedule)
    final_plan: StepSchedule = field(default_factory=StepSchedule)  # for when warm-up is over
    tuning: bool = True
    rounds: int = 0
    max_trace_length: int = MOST_CHOICES  # a length far beyond those of the last round
    independence_tried: bool = False  # in the last round
    sweeping: bool = False  # whether sweeps suffice
    warmup_draws: WarmupDraws = field(default_factory=WarmupDraws)
    jump_distance: JumpDistance = field(default_factory=JumpDistance)
    proposed: list[int] = field(default_factory=list)  # by arm
    accepted: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        return "the default kernel"

    def step(self, walker: Walker) -> bool:
        if self.tuning:
            noted = self.warmup_draws.note(walker)
            self.jump_distance.read(walker.current, self.independence.covers(walker.current))
            if noted:
                self.jump_distance.readings.extend(self.jump_distance.now)
        # In warm-up a short step finds coordinates as it goes, which spares the diary a run.
        locating = walker.run.locating
        walker.run.locating = locating or (self.tuning and self.plan.runs < FAST_RUNS)
        moved = False
        for _ in range(self.plan.turns):
            moved = self.take_turn(walker) or moved
        walker.run.locating, walker.run.longest = locating, MOST_CHOICES
        return moved

    def take_turn(self, walker: Walker) -> bool:
        work, spin, bounds = walker.run.work, self.sweeps.spin(walker.rng), self.plan.bounds
        arm = INDEPENDENCE if spin < bounds[INDEPENDENCE] else bisect_right(bounds, spin)
        walker.run.longest = self.max_trace_length if self.is_bounded(arm, walker) else MOST_CHOICES
        if len(walker.current.addresses) > walker.run.longest:
            return False
        if arm < WHOLE:
            accepted = self.move_whole(walker, arm)
        else:
            position = self.sites.next_position(walker.rng)
            if position >= len(walker.current.addresses):
                return False
            row = self.sites.row_of(walker.current, position)
            way = self.sites.pick(row, self.plan.odds, walker.rng)
            if way < 0:
                return False
            arm += way
            accepted = self.sites.move(walker, position, row, way % WAYS)
        self.proposed[arm] += 1
        self.accepted[arm] += int(accepted)
        if self.tuning:
            self.jump_distance.work[arm] += walker.run.work - work + overhead(walker, arm)
            if accepted:
                self.jump_distance.read(walker.current, self.independence.covers(walker.current))
                self.jump_distance.add_jump(arm)
                if arm >= WHOLE or arm in (SCATTER, DRIFT):
                    self.rewrites.notice(walker.proposed, walker.current)
        return accepted

    def is_bounded(self, arm: int, walker: Walker) -> bool:
        """Whether a turn is to neither enter nor leave the traces that are longer than the fence.

        The prior of a tree has a long tail, and its huge trees are dear and nearly always refused.
        """
        guessing = arm == WHOLE or RESTART <= arm <= DRIFT
        return (
            guessing and self.max_trace_length < MOST_CHOICES and walker.rng.uniform() > OPEN_SHARE
        )

    def move_whole(self, walker: Walker, arm: int) -> bool:
        if arm == INDEPENDENCE:
            return self.independence.step(walker)
        if arm == RESTART:
            return self.restart.step(walker)
        if arm == SCATTER:
            return self.scatter.step(walker)
        if arm == DRIFT:
            return self.drift.step(walker)
        if arm == REWRITE:
            return self.rewrites.step(walker)
        if arm < BLOCK:
            return self.joint.move(walker, arm - JOINT)
        if arm >= SWEEP:
            return self.sweeps.move(walker, arm - SWEEP)
        return self.block.move(walker, self.sites, arm - BLOCK)

    def begin(self, walker: Walker) -> None:
        if self.plan.odds:
            return
        trace = walker.current
        self.sites.span = len(trace.values)
        work = 1 + len(trace.values) + trace.passed
        runs = int(min(most_runs(len(trace.values), 0), MOST_WORK / work))
        chances = [0.1 if arm in (RESTART, SCATTER, DRIFT) else 0.0 for arm in range(WHOLE)]
        chances[SWEEP:] = self.sweeps.begin(walker)
        runs = min(runs, sweep.FIRST_TURNS) if self.sweeps.able else runs
        odds = [1 / WAYS] * 2 * WAYS
        self.plan = StepSchedule(max(runs, 1), np.cumsum(chances).tolist(), odds, float(runs))
        self.final_plan = self.plan.copy()
        self.forget_counts()
        self.jump_distance.reset(len(self.proposed))

    def forget_counts(self) -> None:
        arms = WHOLE + len(self.plan.odds)
        self.proposed, self.accepted = [0] * arms, [0] * arms

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        suffice = Sweeps.suffice([each.sweeps for each in copies])
        for each in copies:
            each.sweeping = suffice
            if suffice:
                each.plan_sweeps()
        if suffice:
            return
        pooled, first = PooledDraws([each.warmup_draws for each in copies]), copies[0]
        if not len(pooled.sites):
            return
        budget = MixtureWeights(
            [each.jump_distance for each in copies],
            [each.sites for each in copies],
            tries=np.sum([each.proposed for each in copies], axis=0),
            accepted=np.sum([each.accepted for each in copies], axis=0),
            swept=swept_groups(first),
            pooled=pooled,
        )
        IndependenceProposal.learn([each.independence for each in copies], pooled)
        AdaptiveResample.learn([each.scatter for each in copies], pooled)
        PCN.learn([each.drift for each in copies], pooled)
        SubtreeRewrite.learn([each.rewrites for each in copies])
        AdaptiveMetropolis.learn([each.joint for each in copies], pooled)
        BlockSiteUpdate.learn([each.block for each in copies], pooled)
        parents = SiteScan.learn([each.sites for each in copies], pooled)
        ready = [first.independence.ready(), True, True, True, first.rewrites.ready()]
        ready += (
            [first.joint.ready()] * len(adaptive_metropolis.TITLES)
            + first.block.ready()
            + first.sweeps.ready()
        )
        plans = budget.plans(np.array(ready), parents, first.sites.span, first.rounds)
        for plan in plans:
            visit_shared(plan, first, len(budget.group_sizes) // WAYS, pooled)
        lengths = np.unique(pooled.lengths)
        max_trace_length = 3 * int(lengths[-1]) if len(lengths) >= MANY_LENGTHS else MOST_CHOICES
        for each in copies:
            each.plan, each.final_plan = (x.copy() for x in plans)
            each.warmup_draws = each.warmup_draws.next_round(pooled.lengths.mean())
            each.rounds, each.max_trace_length = each.rounds + 1, max_trace_length
            each.independence_tried = bool(budget.tries[INDEPENDENCE] > 0)
            each.forget_counts()
        JumpDistance.watch([each.jump_distance for each in copies], pooled, len(first.proposed))

    def plan_sweeps(self) -> None:
        """Make a step one sweep, or now and then a move that needs no tuning."""
        chances = np.zeros(WHOLE)
        chances[[RESTART, SCATTER, DRIFT, SWEEP]] = SWEEPING_CHANCES
        odds = [1 / WAYS] * len(self.plan.odds)
        self.plan = StepSchedule(1, np.cumsum(chances).tolist(), odds, FAST_RUNS)
        self.final_plan, self.warmup_draws = self.plan.copy(), WarmupDraws()
        self.forget_counts()
        self.jump_distance.reset(len(self.proposed))

    def settled(self) -> bool:
        learned = self.joint.settled and (self.independence_tried or not self.independence.ready())
        return learned or self.sweeping

    def needs_tuning(self) -> bool:
        # Choices outside the loop may have modes, which only a full warm-up looks for.
        return not self.sweeping or bool(self.sweeps.redrawn or self.sweeps.strays)

    def freeze(self) -> None:
        self.tuning = self.joint.sizes.tuning = self.sites.sizes.tuning = False
        self.block.shares.tuning = self.sweeps.tuning = self.rewrites.tuning = False
        self.scatter.freeze()
        self.drift.freeze()
        self.plan = self.final_plan.copy()
        self.warmup_draws, self.jump_distance = WarmupDraws(), JumpDistance()
        self.forget_counts()

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        def by_title(counts: list[int]) -> list[int]:
            return counts[:WHOLE] + [sum(counts[WHOLE + way :: WAYS]) for way in range(WAYS)]

        return list(
            zip(TITLES + site_scan.TITLES, by_title(self.proposed), by_title(self.accepted))
        )


def overhead(walker: Walker, arm: int) -> int:
    """The work of making a proposal, beside that of its run."""
    return 2 + len(walker.current.values) // (1 if JOINT <= arm < BLOCK else 8)


def swept_groups(kernel: AdaptiveMixture) -> NDArray[np.bool_]:
    """For each group, whether sweeps move its choices."""
    rows, groups = kernel.sites.rows, kernel.sites.groups
    swept = [groups[rows.get(~each, each % 2)] for each in kernel.sweeps.labels]
    return np.isin(range(len(kernel.sites.visits)), swept)


def visit_shared(
    plan: StepSchedule, kernel: AdaptiveMixture, known: int, pooled: PooledDraws
) -> None:
    """Have a step scan the trace for the new groups that no sweep moves, so that they get tuned."""
    shared = np.count_nonzero(~np.isin(pooled.labels, kernel.sweeps.labels)) / pooled.count
    new = [g for g, swept in enumerate(swept_groups(kernel)) if g >= known and not swept]
    if not (kernel.sweeps.labels and new):
        return
    whole, scan = np.array(plan.bounds) * plan.turns, (1 - plan.bounds[-1]) * plan.turns
    longer = max(scan, kernel.sites.span + 1)
    odds = np.reshape(plan.odds, (-1, WAYS)) * scan / longer
    odds[new] = np.maximum(odds[new], min(FIRST_VISITS / max(shared, 1), 1) / WAYS)
    odds /= np.maximum(odds.sum(axis=1, keepdims=True), 1)
    plan.turns, plan.odds = round(whole[-1] + longer), odds.ravel().tolist()
    plan.bounds = (whole / plan.turns).tolist()
