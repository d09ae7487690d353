"""An adaptive mixture of kernels, weighted in warm-up by their squared jumps for their work."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import PooledDraws, WarmupDraws
from lazymc.kernels.base import Kernel, Tally
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.kernels.mixture.allocation import (
    FAST_RUNS,
    MixtureWeights,
    StepSchedule,
    first_schedule,
    sweeping_schedule,
    visit_shared,
)
from lazymc.kernels.mixture.jump_distance import JumpDistance
from lazymc.kernels.moves import site_scan
from lazymc.kernels.moves.adaptive_metropolis import AdaptiveMetropolis
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.block_sites import BlockSiteUpdate
from lazymc.kernels.moves.independence import IndependenceProposal
from lazymc.kernels.moves.prior_reversible import PCN, AdaptiveResample, Restart
from lazymc.kernels.moves.site_scan import WAYS, SiteScan
from lazymc.kernels.moves.subtree_rewrite import SubtreeRewrite
from lazymc.kernels.walker import Walker
from lazymc.language.constraints import MOST_CHOICES

MOVES = (
    IndependenceProposal,
    Restart,
    AdaptiveResample,
    PCN,
    SubtreeRewrite,
    AdaptiveMetropolis,
    BlockSiteUpdate,
)
OPEN_SHARE, MANY_LENGTHS = 0.03, 5  # see `is_bounded`


@dataclass(repr=False)
class AdaptiveMixture(Kernel):
    """Every move keeps the posterior, and is picked without regard to the state.

    A step has as many turns as it takes to get somewhere, within a bound on its work. A turn goes
    to an arm of a move, or to the scan. The arms of the scan, by group and way, are numbered last.
    """

    moves: tuple[Move, ...] = field(default_factory=lambda: (*(x() for x in MOVES), Sweeps()))
    sites: SiteScan = field(default_factory=SiteScan)
    plan: StepSchedule = field(default_factory=StepSchedule)
    final_plan: StepSchedule = field(default_factory=StepSchedule)  # for when warm-up is over
    tuning: bool = True
    rounds: int = 0
    max_trace_length: int = MOST_CHOICES  # a length far beyond those of the last round
    untried: bool = False  # whether an independence proposal has yet to have a round
    sweeping: bool = False  # whether sweeps suffice
    warmup_draws: WarmupDraws = field(default_factory=WarmupDraws)
    jump_distance: JumpDistance = field(default_factory=JumpDistance)
    proposed: list[int] = field(default_factory=list)  # by arm
    accepted: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        counts = [len(move.arms()) for move in self.moves]
        self.owners = [i for i, count in enumerate(counts) for _ in range(count)]  # by arm
        self.numbers = [number for count in counts for number in range(count)]  # in its move
        self.traits = self.arms()

    def __repr__(self) -> str:
        return "the default kernel"

    @property
    def sweeps(self) -> Sweeps:
        return self.moves[-1]  # type: ignore[return-value]

    def arms(self) -> list[Arm]:
        return [arm for move in self.moves for arm in move.arms()]

    # --- A step, which is compiled -------------------------------------------------------------

    @outlined
    def step(self, walker: Walker) -> bool:
        if self.tuning:
            noted = self.warmup_draws.note(walker)
            self.measure(walker)
            if noted:
                self.jump_distance.series.extend(self.jump_distance.now)
        # In warm-up a short step finds coordinates as it goes, which spares `warmup_draws` a run.
        locating = walker.run.locating
        walker.run.locating = locating or (self.tuning and self.plan.runs < FAST_RUNS)
        moved = False
        for _ in range(self.plan.turns):
            moved = self.take_turn(walker) or moved
        walker.run.locating, walker.run.constraints.longest = locating, MOST_CHOICES
        return moved

    def show(self, walker: Walker) -> None:
        if self.tuning:
            self.warmup_draws.note(walker)

    def take_turn(self, walker: Walker) -> bool:
        work, spin, bounds = walker.run.work, self.sweeps.spin(walker.rng), self.plan.bounds
        arm = 0 if spin < bounds[0] else bisect_right(bounds, spin)
        scanning = arm == len(bounds)
        blind = scanning or self.traits[arm].from_prior
        bounded = blind and self.is_bounded(walker)
        walker.run.constraints.longest = self.max_trace_length if bounded else MOST_CHOICES
        if len(walker.current.addresses) > walker.run.constraints.longest:
            return False
        if scanning:
            position = self.sites.next_position(walker.rng)
            if position >= len(walker.current.addresses):
                return False
            row = self.sites.row_of(walker.current, position)
            way = self.sites.pick(row, self.plan.odds, walker.rng)
            if way < 0:
                return False
            arm += way
            accepted = self.sites.move(walker, position, row, way % WAYS)
        else:
            accepted = self.moves[self.owners[arm]].move(walker, self.numbers[arm], self.sites)
        self.proposed[arm] += 1
        self.accepted[arm] += int(accepted)
        if self.tuning:
            dense = not scanning and self.traits[arm].dense
            overhead = 2 + len(walker.current.values) // (1 if dense else 8)
            self.jump_distance.work[arm] += walker.run.work - work + overhead
            if accepted:
                self.measure(walker)
                self.jump_distance.add_jump(arm)
                if scanning or (blind and not self.traits[arm].restarts):
                    for move in self.moves:
                        move.notice(walker.proposed, walker.current)
        return accepted

    def is_bounded(self, walker: Walker) -> bool:
        """Whether a blind turn is to neither enter nor leave traces beyond `max_trace_length`.

        The prior of a tree has a long tail, and its huge trees are dear and nearly always refused.
        """
        return self.max_trace_length < MOST_CHOICES and walker.rng.uniform() > OPEN_SHARE

    def measure(self, walker: Walker) -> None:
        covered = False
        for move in self.moves:
            covered = covered or move.covers(walker.current)
        self.jump_distance.read(walker.current, covered)

    # --- Warm-up -------------------------------------------------------------------------------

    def begin(self, walker: Walker) -> None:
        if not self.plan.odds:
            self.sites.span = len(walker.current.values)
            for move in self.moves:
                move.begin(walker)
            self.follow(first_schedule(self.arms(), walker.current))

    def follow(self, plan: StepSchedule) -> None:
        self.plan, self.final_plan = plan, plan.copy()
        self.forget_counts()
        self.jump_distance.reset(len(self.proposed))

    def forget_counts(self) -> None:
        arms = len(self.owners) + len(self.plan.odds)
        self.proposed, self.accepted = [0] * arms, [0] * arms

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        suffice, first = Sweeps.suffice([each.sweeps for each in copies]), copies[0]
        for each in copies:
            each.sweeping = suffice
            if suffice:
                each.warmup_draws = WarmupDraws()
                each.follow(sweeping_schedule(each.arms(), len(each.plan.odds)))
        if suffice or not len((pooled := PooledDraws([x.warmup_draws for x in copies])).sites):
            return
        weights = MixtureWeights(
            first.traits,
            [each.jump_distance for each in copies],
            [each.sites for each in copies],
            tries=np.sum([each.proposed for each in copies], axis=0),
            accepted=np.sum([each.accepted for each in copies], axis=0),
            swept=first.swept_groups(),
            pooled=pooled,
        )
        known = len(first.sites.visits)
        for alike in zip(*(each.moves for each in copies)):
            alike[0].learn(alike, pooled)
        parents, arms = SiteScan.learn([each.sites for each in copies], pooled), first.arms()
        plans = weights.plans(arms, parents, first.sites.span, first.rounds)
        new = [g for g, swept in enumerate(first.swept_groups()) if g >= known and not swept]
        if first.sweeps.labels and new:
            shared = np.count_nonzero(~np.isin(pooled.labels, first.sweeps.labels)) / pooled.count
            for plan in plans:
                visit_shared(plan, new, shared, first.sites.span)
        lengths = np.unique(pooled.lengths)
        for each in copies:
            each.plan, each.final_plan = (x.copy() for x in plans)
            each.warmup_draws = each.warmup_draws.next_round(pooled.lengths.mean())
            varied = len(lengths) >= MANY_LENGTHS
            each.max_trace_length = 3 * int(lengths[-1]) if varied else MOST_CHOICES
            each.untried = arms[weights.fitted].ready and not weights.tries[weights.fitted]
            each.rounds += 1
            each.forget_counts()
        sites = set(pooled.sites.tolist())
        renamed = [x for move in first.moves for x in move.renames(sites)]
        JumpDistance.watch([x.jump_distance for x in copies], pooled, len(first.proposed), renamed)

    def swept_groups(self) -> NDArray[np.bool_]:
        """For each group of the scan, whether sweeps move its choices."""
        rows, groups = self.sites.rows, self.sites.groups
        swept = [groups[rows.get(~each, each % 2)] for each in self.sweeps.labels]
        return np.isin(range(len(self.sites.visits)), swept)

    def settled(self) -> bool:
        return self.sweeping or (all(move.settled() for move in self.moves) and not self.untried)

    def needs_tuning(self) -> bool:
        # Choices outside the loop may have modes, which only a full warm-up looks for.
        return not self.sweeping or bool(self.sweeps.redrawn or self.sweeps.strays)

    def freeze(self) -> None:
        self.tuning = self.sites.sizes.tuning = False
        for move in self.moves:
            move.freeze()
        self.plan = self.final_plan.copy()
        self.warmup_draws, self.jump_distance = WarmupDraws(), JumpDistance()
        self.forget_counts()

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        whole = len(self.owners)

        def by_title(counts: list[int]) -> list[int]:
            return counts[:whole] + [sum(counts[whole + way :: WAYS]) for way in range(WAYS)]

        titles = [*(arm.title for arm in self.traits), *site_scan.TITLES]
        return list(zip(titles, by_title(self.proposed), by_title(self.accepted)))
