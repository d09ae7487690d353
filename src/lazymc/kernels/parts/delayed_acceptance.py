"""Delayed acceptance, by surrogate transitions (Liu 2001, section 9.4; Christen and Fox 2005).

Many moves on parts are made for the surrogate's posterior. Together they are reversible for it, so
one run of the real model and one Metropolis test make the result exact.
"""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field, replace
from typing import Self

from numpy.linalg import LinAlgError

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.gaussian_mixture import pick
from lazymc.kernels.adaptation.step_size import RobbinsMonro, one_size
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.reversible_jump import ARMS, ReversibleJump
from lazymc.kernels.parts.surrogate import Surrogate
from lazymc.kernels.parts.surrogate_fit import fit_surrogates
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace, copy_choices

ACCEPTANCE, FIRST_TURNS, MOST_TURNS = 0.5, 16, 64
# Of the work on parts: direct moves reach what the surrogate has not seen, and the other choices
# must keep up with parts that now move far.
DIRECT_SHARE, SHARED_SHARE = 0.25, 0.3
TITLE = "many moves of parts, by a surrogate"


@dataclass
class DelayedAcceptance(ReversibleJump):
    """Reversible jump for a model whose runs are dear. Its last arm goes by the surrogate."""

    turns: RobbinsMonro = field(default_factory=lambda: one_size(FIRST_TURNS))
    spare: Trace = field(default_factory=Trace)

    @classmethod
    def of(cls, families: Sequence[Family]) -> Self:
        move = super().of(families)
        move.surrogate = Surrogate(copy.deepcopy(families[0]))
        return move

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        if arm <= len(ARMS):
            return super().move(walker, arm, sites)
        return self.go_by_surrogate(walker)

    def go_by_surrogate(self, walker: Walker) -> bool:
        run, surrogate, start, changes = walker.run, self.surrogate, walker.current, walker.changes
        if (before := surrogate.log_weight(start)) == -math.inf:
            return False
        copy_choices(start, self.spare)
        self.spare.logw, work, moved = before, run.work, False
        run.follow(self.spare)
        surrogate.active = True
        try:
            for turn in range(1 + int(min(self.turns.draw(0, walker.rng), MOST_TURNS))):
                inner = pick(self.claims, sum(self.claims), walker.rng)
                moved = self.jump(walker, inner, self.tuning and turn == 0) or moved
        finally:
            surrogate.active, self.spare = False, walker.current
            run.work, walker.changes = work, changes  # only runs of the real model count as work
            run.follow(start)
        if not moved:
            return False
        walker.constrain(self.spare)
        walker.hold_values()
        log_ratio = surrogate.propose(walker, 0) - walker.beta * (self.spare.logw - before)
        end = walker.proposed
        same = end.addresses == self.spare.addresses and end.values == self.spare.values
        accepted = same and walker.decide(log_ratio)
        self.turns.tune(0, accepted, ACCEPTANCE, math.log(MOST_TURNS))
        return accepted

    def arms(self) -> list[Arm]:
        *direct, shared = super().arms()
        if self.surrogate.others < 0:
            return [*direct, shared, Arm(TITLE, ready=False)]
        total = sum(self.claims)
        extra = SHARED_SHARE * total * shared.ready
        direct = [replace(arm, claim=DIRECT_SHARE * arm.claim) for arm in direct]
        shared = replace(shared, claim=shared.claim + extra)
        return [*direct, shared, Arm(TITLE, claim=(1 - DIRECT_SHARE) * total - extra)]

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        super().learn(copies, pooled)
        RobbinsMonro.pool([each.turns for each in copies])
        with suppress(LinAlgError):  # the last fit still serves
            fit_surrogates([each.surrogate for each in copies])

    def freeze(self) -> None:
        super().freeze()
        self.turns.tuning = self.surrogate.learning = False
        self.surrogate.forget(len(self.surrogate.starts))
