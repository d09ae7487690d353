"""Gives each kept draw a random element of the model's symmetries.

The chains keep their own labelling, to which their proposals are tuned. An element is used only if
the draw's density stays the same, which is a Metropolis test that a true symmetry always passes.
Shuffling makes any chains look alike, so each draw is also aligned, and the verdict judges both.
"""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import field, replace

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.deferred import dataclass
from lazymc.draws.draws import Draws
from lazymc.inference.execution.chains import Chain
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import locate
from lazymc.inference.results.rows import KEEP_ALL_CHOICES, MOST_KEPT_CHOICES, Rows
from lazymc.inference.symmetries.discovery import (
    FAILING_SHARE,
    Symmetries,
    differ,
    keys_for,
    shuffled_image,
)
from lazymc.inference.symmetries.evaluation import evaluate
from lazymc.inference.symmetries.images import Tabled

CHUNK = 1 << 20  # choices that are transformed at once


@dataclass
class Shuffler:
    """The kept draws of each chain in two more forms, if the result depends on a symmetry."""

    symmetries: Symmetries = field(default_factory=Symmetries)
    shuffled: list[Rows] = field(default_factory=list)
    aligned: list[Rows] = field(default_factory=list)
    tried: int = 0  # draws
    failed: int = 0

    def review(self, engine: Engine, kept: Sequence[Rows], key: int, thorough: bool) -> None:
        """See `Symmetries.review`. Once draws are being shuffled, the groups stay as they are."""
        if not self.shuffled:
            self.symmetries.review(engine, kept, mix(key, -5), thorough)

    def forget(self) -> None:
        self.shuffled, self.aligned, self.tried, self.failed = [], [], 0, 0

    def catch_up(
        self, engine: Engine, chains: Sequence[Chain], kept: Sequence[Rows], key: int
    ) -> None:
        """Transform the draws that are new."""
        if not self.symmetries.shown:
            return
        if not self.shuffled:
            self.aligned, self.shuffled = [Rows() for _ in kept], [Rows() for _ in kept]
        for number, (chain, rows) in enumerate(zip(chains, kept)):
            done = len(self.shuffled[number].states)
            for tabled in self.chunks(engine, rows, done):
                count = len(tabled.sizes)
                steps = chain.thin * np.arange(done + 1, done + count + 1)
                keys, done = keys_for(mix(mix(key, -6), number), steps), done + count
                image, failed = shuffled_image(tabled, self.symmetries.groups, keys)
                append(self.aligned[number], tabled.image(self.symmetries.align)[0], 0)
                append(self.shuffled[number], image, MOST_KEPT_CHOICES)
                self.tried, self.failed = self.tried + count, self.failed + int(failed.sum())
            self.shuffled[number].stats = rows.stats[:]
            rows.forget_choices()
            chain.record.choice_count = KEEP_ALL_CHOICES  # until they have been transformed

    def chunks(self, engine: Engine, rows: Rows, first: int = 0) -> Iterator[Tabled]:
        states = rows.column("states")[first:]
        length = CHUNK // max(rows.sizes[-1], 1) + 1 if len(states) else 1
        for start in range(0, len(states), length):
            own = rows.of_states(states[start : start + length])
            yield Tabled(engine, own, self.symmetries.numbering)

    def thin_out(self, draws: slice) -> None:
        self.aligned, self.shuffled = (
            [rows.select(draws) for rows in chains] for chains in (self.aligned, self.shuffled)
        )

    def comparable(self, engine: Engine, rows: Rows) -> Rows:
        """Some draws in a form that does not depend on their labelling."""
        if not self.symmetries.shown:
            return rows
        return Rows.joined([x.image(self.symmetries.align)[0] for x in self.chunks(engine, rows)])

    def partners(self) -> list[Rows]:
        """The aligned draws that have shuffled ones. An interrupted run may have a few more."""
        counts = (len(rows.states) for rows in self.shuffled)
        return [rows.first(count) if count else Rows() for rows, count in zip(self.aligned, counts)]

    def described(self, draws: Draws, aligned: Draws) -> Draws:
        """Shuffled draws, with the aligned form of each quantity that has another."""
        own = draws.quantities
        changed = {n: x for n, x in aligned.quantities.items() if n not in own or differ(own[n], x)}
        arbitrary = " and ".join(self.symmetries.shown) if changed else ""
        share = self.failed / self.tried if self.failed > FAILING_SHARE * self.tried else 0.0
        moved = np.zeros_like(draws.moved)  # by more than a shuffle
        for column in (aligned.log_joint, *changed.values()):
            moved[:, 1:] |= column[:, 1:] != column[:, :-1]
        return replace(draws, moved=moved, aligned=changed, arbitrary=arbitrary, unshuffled=share)

    def align_chains(self, engine: Engine, chains: Sequence[Chain], kept: Sequence[Rows]) -> None:
        """Put the chains in one labelling, so that they can be tuned together.

        Each goes on from its latest draw, so this is for warm-up only.
        """
        if not self.symmetries.groups or len({x for rows in kept for x in rows.sizes}) != 1:
            return
        for chain, rows in zip(chains, kept):
            (tabled,) = self.chunks(engine, rows, len(rows.states) - 1)
            values = tabled.image(self.symmetries.align)[0].column("choices")
            if (values != tabled.values).any():
                walker = chain.walker
                walker.run.follow(evaluate(engine, values, [len(values)]).walker.current)
                locate(engine, walker)  # from the model as written to the one that the chain runs


def append(rows: Rows, more: Rows, most_choices: int) -> None:
    """Add draws that have a state each."""
    more.states = array("q", range(len(rows.shapes), len(rows.shapes) + len(more.shapes)))
    rows.extend(more)
    rows.forget_choices(most_choices)
