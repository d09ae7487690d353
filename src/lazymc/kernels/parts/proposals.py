"""The moves on one family of parts. Each method drafts one, and returns its log proposal ratio.

Ratios are for unordered sets of parts, and `Draft` adds the terms for their slots. A move that adds
a part is paired with one that takes it away, and a coin decides between them.
"""

import math
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.gaussian_mixture import GaussianMixture, pick
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.parts.draft import Draft
from lazymc.kernels.parts.merging import log_split_jacobian, merged, recipe_for, split_first
from lazymc.kernels.parts.whole import WholeProposal
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng

ACCEPTANCE, MOST_OFFSETS = 0.33, 1000
SPREAD = 0.7  # of the log sizes of steps
LARGEST_LOG_SIZE = 3.0


@dataclass
class Proposals:
    """`parts` is fitted to the parts seen in warm-up, and `offsets` to those between neighbours."""

    draft: Draft
    parts: GaussianMixture = field(default_factory=GaussianMixture)
    offsets: GaussianMixture = field(default_factory=GaussianMixture)
    whole: WholeProposal = field(default_factory=WholeProposal)
    turnover: list[float] = field(
        default_factory=list
    )  # by component: how readily parts come and go
    births: list[float] = field(default_factory=list)  # its weight times that
    birth_total: float = 1.0
    sizes: RobbinsMonro = field(default_factory=RobbinsMonro)  # see `size_count`
    sized: int = -1  # the one that the latest move used, if any
    finest: list[float] = field(default_factory=list)  # by column: the least useful size of a step
    one: list[float] = field(default_factory=list)  # room for points
    other: list[float] = field(default_factory=list)
    offset: list[float] = field(default_factory=list)
    nearness: list[float] = field(default_factory=list)  # by row
    accepted_offsets: list[float] = field(default_factory=list)  # of splits and merges in warm-up

    def tune(self, accepted: bool, merging: bool) -> None:
        """Learn from the outcome of the latest move."""
        if self.sized >= 0:
            self.sizes.tune(
                self.sized, accepted, ACCEPTANCE, LARGEST_LOG_SIZE if self.sized else 1.0
            )
        if accepted and merging and len(self.accepted_offsets) < MOST_OFFSETS * len(self.offset):
            self.accepted_offsets.extend(self.offset)
        self.sized = -1

    def some_row(self, rng: Rng) -> int:
        """A row at random, with its point in `one`; or -1 if it is not complete."""
        table = self.draft.table
        row = rng.below(table.size) if table.size else -1
        if row < 0 or not table.complete[row]:
            return -1
        table.copy_point(row, self.one)
        return row

    # --- Births and deaths ---------------------------------------------------------------------

    def birth_or_death(self, walker: Walker) -> float:
        """Births come from `parts`, reweighted by turnover. Deaths are thinned to match."""
        draft, rng, size = self.draft, walker.rng, self.draft.table.size
        if rng.uniform() * (1 + self.birth_total) < self.birth_total:
            self.parts.step(pick(self.births, self.birth_total, rng), self.one, 1.0, 0.0, rng)
            draft.insert(draft.row_at(self.one, -1), rng)
            return -log(self.parts.density(self.one) * (size + 1))
        if (row := self.some_row(rng)) < 0:
            return -math.inf
        if not self.is_let_go(density := self.parts.density(self.one), rng):
            return -math.inf
        draft.kill(row, walker.current, False)
        return math.log(density * size)

    def is_let_go(self, density: float, rng: Rng) -> bool:
        """Whether to try the death of the part whose density was found last."""
        thinned = 0.0
        for c, turnover in enumerate(self.turnover):
            thinned += turnover * self.parts.terms[c]
        return rng.uniform() * density < thinned

    def prior_birth_or_death(self, walker: Walker) -> float:
        """A key is drawn evenly, and all other choices of the new part from their priors."""
        draft, rng, family, size = self.draft, walker.rng, self.draft.family, self.draft.table.size
        low, high = family.low, family.high
        if family.process:
            low = family.origin + family.first_cell * draft.table.width
            high = low + len(draft.counts) * draft.table.width
        if rng.uniform() < 0.5:
            draft.blind = row = draft.new_row(-1)
            if family.keyed:
                draft.set_value(row, 0, low + (high - low) * rng.uniform())
            draft.insert(row, rng)
            return math.log((high - low) / (size + 1))
        if not size:
            return -math.inf
        row = rng.below(size)
        if family.keyed and not low < draft.key(row) < high:
            return -math.inf
        draft.kill(row, walker.current, True)
        return math.log(size / (high - low))

    def replace(self, walker: Walker) -> float:
        """A death and a birth at once."""
        rng = walker.rng
        if (row := self.some_row(rng)) < 0:
            return -math.inf
        if not self.is_let_go(before := self.parts.density(self.one), rng):
            return -math.inf
        self.parts.step(pick(self.births, self.birth_total, rng), self.one, 1.0, 0.0, rng)
        self.draft.change(row, self.one, rng)
        return math.log(before) - log(self.parts.density(self.one))

    def swap(self, walker: Walker) -> float:
        """Move a part to another slot."""
        draft = self.draft
        if draft.table.size < 2:
            return -math.inf
        row = walker.rng.below(draft.table.size)
        draft.remove(row)
        draft.insert(row, walker.rng)
        return 0.0 if draft.rows[row] != row else -math.inf

    # --- Steps, of a size that suits the component that a part is in -----------------------------

    def step_size(self, index: int, rng: Rng) -> float:
        self.sized = index
        return self.sizes.draw(index, rng) * math.exp(SPREAD * rng.normal())

    def joint_step(self, walker: Walker) -> float:
        """Preconditioned Crank-Nicolson within a component, drawn given the part."""
        rng, parts = walker.rng, self.parts
        if (row := self.some_row(rng)) < 0 or not (before := parts.density(self.one)) > 0:
            return -math.inf
        size = min(self.step_size(0, rng), 1.0)
        parts.step(pick(parts.terms, before, rng), self.one, size, math.sqrt(1 - size * size), rng)
        self.draft.change(row, self.one, rng)
        return math.log(before) - log(parts.density(self.one))

    def walk(self, walker: Walker, j: int) -> float:
        """A random walk in one column."""
        rng, parts = walker.rng, self.parts
        if (row := self.some_row(rng)) < 0 or not (total := parts.density(self.one)) > 0:
            return -math.inf
        c = pick(parts.terms, total, rng)
        before, size = log_share(parts.terms[c], total), self.step_size(1 + j, rng)
        self.one[j] += size * parts.conditional_sd(c, j) * rng.normal()
        self.draft.change(row, self.one, rng)
        total = parts.density(self.one)
        return log_share(parts.terms[c], total) - before

    def step_at_any_scale(self, walker: Walker) -> float:
        """A random walk in one column or in all. It serves where the fit is poor."""
        rng, d = walker.rng, len(self.one)
        if (row := self.some_row(rng)) < 0:
            return -math.inf
        only, power = rng.below(2 * d), rng.uniform()
        for j in range(d):
            if only == j or only >= d:
                self.one[j] += math.pow(self.finest[j], power) * rng.normal()
        self.draft.change(row, self.one, rng)
        return 0.0

    # --- Moves of two neighbours ---------------------------------------------------------------

    def weigh_neighbours(self, row: int) -> float:
        """Fill `nearness` with the odds of each drafted row as the partner of one, and sum them.

        In a sequence the partner is the next row. Otherwise its odds are the offset's density.
        """
        draft, table, d, total = self.draft, self.draft.table, len(self.one), 0.0
        self.nearness.clear()
        for i, other in enumerate(draft.rows):
            odds = 0.0
            if draft.family.sequence:
                odds = float(i > 0 and draft.rows[i - 1] == row and table.complete[other])
            elif other != row and table.complete[other]:
                for j in range(d):
                    self.offset[j] = table.points[row * d + j] - table.points[other * d + j]
                odds = self.offsets.density(self.offset)
            self.nearness.append(odds)
            total += odds
        return total

    def log_chance_of(self, row: int, partner: int) -> float:
        """That a drafted row picks a partner."""
        total = self.weigh_neighbours(row)
        return log_share(self.nearness[self.draft.rows.index(partner)], total)

    def some_pair(self, rng: Rng) -> tuple[int, int, float]:
        """A row, its partner and that one's log chance, with their points in `one` and `other`."""
        if (row := self.some_row(rng)) < 0 or not (total := self.weigh_neighbours(row)) > 0:
            return -1, -1, 0.0
        partner = pick(self.nearness, total, rng)
        self.draft.table.copy_point(partner, self.other)
        return row, partner, log_share(self.nearness[partner], total)

    def split_or_merge(self, walker: Walker, variant: int) -> float:
        return (
            self.split(walker, variant)
            if walker.rng.uniform() < 0.5
            else self.merge(walker, variant)
        )

    def split(self, walker: Walker, variant: int) -> float:
        draft, rng, offsets = self.draft, walker.rng, self.offsets
        if (row := self.some_row(rng)) < 0:
            return -math.inf
        offsets.step(pick(offsets.weights, 1.0, rng), self.offset, 1.0, 0.0, rng)
        log_ratio = log_split_jacobian(variant) - log(offsets.density(self.offset))
        for j in range(len(self.one)):
            self.one[j] = split_first(recipe_for(variant, j), self.one[j], self.offset[j])
            self.other[j] = self.one[j] - self.offset[j]
        first, second = draft.change(row, self.one, rng), draft.row_at(self.other, -1)
        if not draft.log_ratio > -math.inf:
            return -math.inf
        draft.insert(second, rng, first if draft.family.sequence else -1)
        log_ratio += self.log_chance_of(first, second) + math.log(1 - 1 / len(draft.rows))
        for j in range(len(self.one)):
            self.offset[j] = self.one[j] - self.other[j]
        return log_ratio

    def merge(self, walker: Walker, variant: int) -> float:
        draft = self.draft
        row, partner, log_chance = self.some_pair(walker.rng)
        if row < 0:
            return -math.inf
        for j in range(len(self.one)):
            self.offset[j] = self.one[j] - self.other[j]
            self.one[j] = merged(recipe_for(variant, j), self.one[j], self.other[j])
        log_ratio = -log_split_jacobian(variant) - log_chance - math.log(1 - 1 / len(draft.rows))
        if not (density := self.offsets.density(self.offset)) > 0:
            return -math.inf
        draft.kill(partner, walker.current, False, draft.family.sequence)
        draft.change(row, self.one, walker.rng)
        return log_ratio + math.log(density)

    def pair_step(self, walker: Walker, variant: int) -> float:
        """In one column, move two neighbours by the same amount, or by opposite ones."""
        draft, rng, j, index = self.draft, walker.rng, variant // 2, 1 + len(self.one) + variant
        row, partner, log_chance = self.some_pair(rng)
        if row < 0:
            return -math.inf
        step = self.step_size(index, rng) * rng.normal()
        self.one[j] += step
        self.other[j] += step if variant % 2 else -step
        first, second = draft.change(row, self.one, rng), draft.change(partner, self.other, rng)
        return self.log_chance_of(first, second) - log_chance


def size_count(dimension: int) -> int:
    """One step size for joint steps, one for each column's walk, and two for its pair steps."""
    return 1 + 3 * dimension


def log(density: float) -> float:
    """Of the density of a proposed point. If that has underflowed, the move back is never made."""
    return math.log(density) if density > 0 else math.inf


def log_share(part: float, total: float) -> float:
    return math.log(part) - math.log(total) if part > 0 else -math.inf
