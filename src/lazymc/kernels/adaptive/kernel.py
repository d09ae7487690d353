"""The default kernel: a mixture of moves, weighted in warm-up by their progress for their work."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lazymc.kernels import sweep
from lazymc.kernels.adaptive import joint, sites
from lazymc.kernels.adaptive.atlas import Atlas
from lazymc.kernels.adaptive.blind import Drift, Restart, Scatter
from lazymc.kernels.adaptive.budget import FAST_RUNS, MOST_WORK, Budget, most_runs
from lazymc.kernels.adaptive.flock import Flock
from lazymc.kernels.adaptive.gauge import Gauge
from lazymc.kernels.adaptive.history import Diary, History
from lazymc.kernels.adaptive.joint import Joint
from lazymc.kernels.adaptive.plan import (
    ATLAS,
    DRIFT,
    FLOCK,
    JOINT,
    RESTART,
    REWRITE,
    SCATTER,
    SWEEP,
    TITLES,
    WHOLE,
    Plan,
)
from lazymc.kernels.adaptive.rewrites import Rewrites
from lazymc.kernels.adaptive.sites import WAYS, Sites
from lazymc.kernels.base import Kernel, Tally
from lazymc.kernels.sweep import Sweeps
from lazymc.kernels.walker import Walker
from lazymc.language.run import MOST_CHOICES

SWEEPING_CHANCES = (0.005, 0.005, 0.005, 0.97)  # see `plan_sweeps`; the rest goes to the scan
FIRST_VISITS = 12  # in a step, to the choices that are not swept, until their worth is known
OPEN_SHARE, MANY_LENGTHS = 0.03, 5  # see `fenced`


@dataclass(repr=False)
class Adaptive(Kernel):
    """Every move is a Metropolis step, and is picked without regard to the state.

    A step makes as many moves as it takes to get somewhere, within a bound on its work.
    """

    atlas: Atlas = field(default_factory=Atlas)
    restart: Restart = field(default_factory=Restart)
    scatter: Scatter = field(default_factory=Scatter)
    drift: Drift = field(default_factory=Drift)
    rewrites: Rewrites = field(default_factory=Rewrites)
    joint: Joint = field(default_factory=Joint)
    flock: Flock = field(default_factory=Flock)
    sweeps: Sweeps = field(default_factory=Sweeps)
    sites: Sites = field(default_factory=Sites)
    plan: Plan = field(default_factory=Plan)
    final_plan: Plan = field(default_factory=Plan)  # for when warm-up is over
    tuning: bool = True
    rounds: int = 0
    fence: int = MOST_CHOICES  # a length far beyond those of the last round
    atlas_tried: bool = False  # in the last round
    sweeping: bool = False  # whether sweeps suffice
    diary: Diary = field(default_factory=Diary)
    gauge: Gauge = field(default_factory=Gauge)
    proposed: list[int] = field(default_factory=list)  # by arm
    accepted: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        return "the default kernel"

    def step(self, walker: Walker) -> bool:
        if self.tuning:
            noted = self.diary.note(walker)
            self.gauge.read(walker.current, self.atlas.covers(walker.current))
            if noted:
                self.gauge.readings.extend(self.gauge.now)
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
        arm = ATLAS if spin < bounds[ATLAS] else bisect_right(bounds, spin)
        walker.run.longest = self.fence if self.fenced(arm, walker) else MOST_CHOICES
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
            self.gauge.work[arm] += walker.run.work - work + overhead(walker, arm)
            if accepted:
                self.gauge.read(walker.current, self.atlas.covers(walker.current))
                self.gauge.add_jump(arm)
                if arm >= WHOLE or arm in (SCATTER, DRIFT):
                    self.rewrites.notice(walker.proposed, walker.current)
        return accepted

    def fenced(self, arm: int, walker: Walker) -> bool:
        """Whether a turn is to neither enter nor leave the traces that are longer than the fence.

        The prior of a tree has a long tail, and its huge trees are dear and nearly always refused.
        """
        guessing = arm == WHOLE or RESTART <= arm <= DRIFT
        return guessing and self.fence < MOST_CHOICES and walker.rng.uniform() > OPEN_SHARE

    def move_whole(self, walker: Walker, arm: int) -> bool:
        if arm == ATLAS:
            return self.atlas.step(walker)
        if arm == RESTART:
            return self.restart.step(walker)
        if arm == SCATTER:
            return self.scatter.step(walker)
        if arm == DRIFT:
            return self.drift.step(walker)
        if arm == REWRITE:
            return self.rewrites.step(walker)
        if arm < FLOCK:
            return self.joint.move(walker, arm - JOINT)
        if arm >= SWEEP:
            return self.sweeps.move(walker, arm - SWEEP)
        return self.flock.move(walker, self.sites, arm - FLOCK)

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
        self.plan = Plan(max(runs, 1), np.cumsum(chances).tolist(), odds, float(runs))
        self.final_plan = self.plan.copy()
        self.forget_counts()
        self.gauge.reset(len(self.proposed))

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
        history, first = History([each.diary for each in copies]), copies[0]
        if not len(history.sites):
            return
        budget = Budget(
            [each.gauge for each in copies],
            [each.sites for each in copies],
            tries=np.sum([each.proposed for each in copies], axis=0),
            accepted=np.sum([each.accepted for each in copies], axis=0),
            swept=swept_groups(first),
            history=history,
        )
        Atlas.learn([each.atlas for each in copies], history)
        Scatter.learn([each.scatter for each in copies], history)
        Drift.learn([each.drift for each in copies], history)
        Rewrites.learn([each.rewrites for each in copies])
        Joint.learn([each.joint for each in copies], history)
        Flock.learn([each.flock for each in copies], history)
        parents = Sites.learn([each.sites for each in copies], history)
        ready = [first.atlas.ready(), True, True, True, first.rewrites.ready()]
        ready += (
            [first.joint.ready()] * len(joint.TITLES) + first.flock.ready() + first.sweeps.ready()
        )
        plans = budget.plans(np.array(ready), parents, first.sites.span, first.rounds)
        for plan in plans:
            visit_shared(plan, first, len(budget.crowds) // WAYS, history)
        lengths = np.unique(history.lengths)
        fence = 3 * int(lengths[-1]) if len(lengths) >= MANY_LENGTHS else MOST_CHOICES
        for each in copies:
            each.plan, each.final_plan = (x.copy() for x in plans)
            each.diary = each.diary.next_round(history.lengths.mean())
            each.rounds, each.fence = each.rounds + 1, fence
            each.atlas_tried = bool(budget.tries[ATLAS] > 0)
            each.forget_counts()
        Gauge.watch([each.gauge for each in copies], history, len(first.proposed))

    def plan_sweeps(self) -> None:
        """Make a step one sweep, or now and then a move that needs no tuning."""
        chances = np.zeros(WHOLE)
        chances[[RESTART, SCATTER, DRIFT, SWEEP]] = SWEEPING_CHANCES
        odds = [1 / WAYS] * len(self.plan.odds)
        self.plan = Plan(1, np.cumsum(chances).tolist(), odds, FAST_RUNS)
        self.final_plan, self.diary = self.plan.copy(), Diary()
        self.forget_counts()
        self.gauge.reset(len(self.proposed))

    def settled(self) -> bool:
        learned = self.joint.settled and (self.atlas_tried or not self.atlas.ready())
        return learned or self.sweeping

    def needs_tuning(self) -> bool:
        # Choices outside the loop may have modes, which only a full warm-up looks for.
        return not self.sweeping or bool(self.sweeps.redrawn or self.sweeps.strays)

    def freeze(self) -> None:
        self.tuning = self.joint.sizes.tuning = self.sites.sizes.tuning = False
        self.flock.shares.tuning = self.sweeps.tuning = self.rewrites.tuning = False
        self.scatter.freeze()
        self.drift.freeze()
        self.plan = self.final_plan.copy()
        self.diary, self.gauge = Diary(), Gauge()
        self.forget_counts()

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        def by_title(counts: list[int]) -> list[int]:
            return counts[:WHOLE] + [sum(counts[WHOLE + way :: WAYS]) for way in range(WAYS)]

        return list(zip(TITLES + sites.TITLES, by_title(self.proposed), by_title(self.accepted)))


def overhead(walker: Walker, arm: int) -> int:
    """The work of making a proposal, beside that of its run."""
    return 2 + len(walker.current.values) // (1 if JOINT <= arm < FLOCK else 8)


def swept_groups(kernel: Adaptive) -> NDArray[np.bool_]:
    """For each group, whether sweeps move its choices."""
    rows, groups = kernel.sites.rows, kernel.sites.groups
    swept = [groups[rows.get(~each, each % 2)] for each in kernel.sweeps.labels]
    return np.isin(range(len(kernel.sites.visits)), swept)


def visit_shared(plan: Plan, kernel: Adaptive, known: int, history: History) -> None:
    """Have a step scan the trace for the new groups that no sweep moves, so that they get tuned."""
    shared = np.count_nonzero(~np.isin(history.labels, kernel.sweeps.labels)) / history.count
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
