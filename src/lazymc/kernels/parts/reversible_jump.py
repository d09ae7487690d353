"""The move of the default kernel for families of parts whose number varies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field
from typing import Any, Self

import numpy as np

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.gaussian_mixture import pick
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.site_scan import VALUE, SiteScan
from lazymc.kernels.parts.family import Family, address_at
from lazymc.kernels.parts.learning import SeenParts, first_proposals, learn
from lazymc.kernels.parts.merging import variant_count
from lazymc.kernels.parts.proposals import Proposals
from lazymc.kernels.walker import Walker
from lazymc.language.trace import CONTINUOUS

BIRTH, PRIOR_BIRTH, SPLIT, REPLACE, JOINT_STEP, WALK, PAIR_STEP, ANY_SCALE, WHOLE, SWAP = range(10)
ARMS = (  # with their shares of the work on parts, if they are accepted often enough
    ("birth or death", 0.25),
    ("birth or death, from the prior", 0.05),
    ("split or merge", 0.2),
    ("replace a part", 0.08),
    ("one part", 0.15),
    ("one value of a part", 0.12),
    ("two neighbouring parts", 0.07),
    ("one part, at any scale", 0.07),
    ("all parts", 0.15),
    ("swap parts", 0.01),
)
TOTAL = sum(share for _, share in ARMS)
MOST_SHARE = 0.85  # of the default kernel's work
MOST_SHARED, MOST_SHARED_SHARE = 12, 0.25
OFTEN = 0.03  # an acceptance rate
LEAST_CLAIM = 0.15  # what is left of the share of an arm that is never accepted


@dataclass
class Options:
    """The ways to make one arm's move: pairs of a family and a variant, with their chances."""

    pairs: list[tuple[int, int]]
    chances: list[float]
    runs: list[int]  # in this round of warm-up
    accepted: list[int]


@dataclass
class ReversibleJump(Move):
    """Births, deaths, splits, merges and steps of parts, with proposals fitted in warm-up."""

    families: list[Proposals]
    seen: list[SeenParts]  # by family
    options: list[Options]  # by arm
    claims: list[float] = field(default_factory=lambda: [MOST_SHARE * x / TOTAL for _, x in ARMS])
    shared: list[int] = field(default_factory=list)  # the addresses of a few choices of no part
    shared_claim: float = 0.0
    blind_rate: float = 1.0  # the share of births and deaths from the prior that were accepted
    surrogate: Any = None  # see `DelayedAcceptance`
    tuning: bool = True

    @classmethod
    def of(cls, families: Sequence[Family]) -> Self:
        options = []
        for arm in range(len(ARMS)):
            pairs = [(i, v) for i, x in enumerate(families) for v in range(variants(x, arm))]
            count = len(pairs)
            options.append(Options(pairs, [1 / count] * count, [0] * count, [0] * count))
        proposals = [first_proposals(family) for family in families]
        return cls(proposals, [SeenParts() for _ in families], options)

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        if arm < len(ARMS):
            return self.jump(walker, arm, self.tuning)
        if not self.shared:
            return False
        # The scan finds such a choice only by its position, which parts keep changing.
        position = walker.run.find(self.shared[walker.rng.below(len(self.shared))])
        return position >= 0 and sites.move(
            walker, position, sites.row_of(walker.current, position), VALUE
        )

    @outlined
    def jump(self, walker: Walker, arm: int, noting: bool) -> bool:
        options, work = self.options[arm], walker.run.work
        option = pick(options.chances, 1.0, walker.rng)
        family, variant = options.pairs[option]
        proposals = self.families[family]
        if not proposals.draft.begin(walker):
            return False
        if noting:
            self.seen[family].note(proposals.draft.table, len(proposals.one))
        log_ratio = draft_move(proposals, walker, arm, variant)
        accepted = proposals.draft.decide(walker, log_ratio, self.surrogate)
        if self.tuning:
            proposals.tune(accepted, arm == SPLIT)
        options.runs[option] += int(walker.run.work > work)
        options.accepted[option] += int(accepted)
        return accepted

    def arms(self) -> list[Arm]:
        arms = [Arm(title, claim=claim) for (title, _), claim in zip(ARMS, self.claims)]
        return [*arms, Arm("one value of no part", bool(self.shared), claim=self.shared_claim)]

    def renames(self, addresses: set[int]) -> set[int]:
        return {x for each in self.families for x in each.draft.family.addresses_among(addresses)}

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        first, sizes = copies[0], []
        for i in range(len(first.families)):
            with suppress(np.linalg.LinAlgError):  # the last fit still serves
                learn([each.families[i] for each in copies], [each.seen[i] for each in copies])
            sizes.append(float(np.mean([1, *(x for each in copies for x in each.seen[i].counts)])))
        in_parts = np.isin(pooled.sites, list(first.renames(set(pooled.sites.tolist()))))
        owned = pooled.visits[in_parts].sum() / pooled.visits.sum()
        always = (pooled.visits == pooled.count) & (pooled.kinds[pooled.firsts] == CONTINUOUS)
        shared = pooled.sites[always & ~in_parts & (pooled.group_sizes < MOST_SHARED)][:MOST_SHARED]
        shared_share = min(len(shared) / pooled.counts.mean(), MOST_SHARED_SHARE)
        rates = [reweigh([x.options[arm] for x in copies], sizes) for arm in range(len(ARMS))]
        rates[WHOLE] *= any(each.whole.chances for each in first.families)
        claims = np.clip(np.array(rates) / OFTEN, LEAST_CLAIM**2, 1.0) ** 0.5 * [x for _, x in ARMS]
        # If most blind births are accepted, the data say little of any one part. Moves of many
        # choices at once then do better.
        needed = np.clip(3 * (1 - rates[PRIOR_BIRTH]), 0.1, 1.0) ** 2
        claims *= MOST_SHARE * min(1.5 * owned, 1.0) * min(1 / claims.sum(), 1.5) * needed
        shared_claim = float(shared_share * claims.sum())
        if needed < 1:  # one of those is a long step of the count
            counts = {address_at(x.draft.family.count, 0, 0) for x in first.families}
            shared = np.append(shared, np.intersect1d(pooled.sites, list(counts)))
            shared_claim += float((1 - needed) * MOST_SHARED_SHARE * bool(len(shared)))
        for each in copies:
            each.claims = ((1 - shared_share) * claims).tolist()
            each.shared, each.shared_claim = shared.tolist(), shared_claim
            each.blind_rate = rates[PRIOR_BIRTH]
            each.seen = [SeenParts() for _ in each.seen]

    def freeze(self) -> None:
        self.tuning = False


def reweigh(copies: Sequence[Options], sizes: Sequence[float]) -> float:
    """Favour the options that were accepted, and large families. Returns the rate to expect."""
    runs = np.sum([each.runs for each in copies], axis=0)
    accepted = np.sum([each.accepted for each in copies], axis=0)
    rates = (accepted + 1) / (runs + (runs.sum() + 10) / (accepted.sum() + 1))
    chances = rates**1.5 * [sizes[family] for family, _ in copies[0].pairs]
    chances = 0.9 * chances / chances.sum() + 0.1 / len(chances)
    for each in copies:
        each.chances, each.runs, each.accepted = chances.tolist(), [0] * len(runs), [0] * len(runs)
    return float(rates @ chances)


def variants(family: Family, arm: int) -> int:
    d = len(family.smooth)
    return {SPLIT: variant_count(d), WALK: d, PAIR_STEP: 2 * d, WHOLE: 2}.get(arm, 1)


@outlined
def draft_move(proposals: Proposals, walker: Walker, arm: int, variant: int) -> float:
    if arm == BIRTH:
        return proposals.birth_or_death(walker)
    if arm == PRIOR_BIRTH:
        return proposals.prior_birth_or_death(walker)
    if arm == SPLIT:
        return proposals.split_or_merge(walker, variant)
    if arm == REPLACE:
        return proposals.replace(walker)
    if arm == JOINT_STEP:
        return proposals.joint_step(walker)
    if arm == ANY_SCALE:
        return proposals.step_at_any_scale(walker)
    if arm == WHOLE:
        return proposals.whole.draft(proposals.draft, walker, proposals.one, variant == 1)
    if arm == WALK:
        return proposals.walk(walker, variant)
    return proposals.pair_step(walker, variant) if arm == PAIR_STEP else proposals.swap(walker)
