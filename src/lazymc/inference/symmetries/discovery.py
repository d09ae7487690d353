"""What is known of a model's symmetries, kept up to date from samples of its draws."""

import functools
import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix, scramble
from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Rows
from lazymc.inference.symmetries.alignment import References, aligned
from lazymc.inference.symmetries.columns import Numbering
from lazymc.inference.symmetries.groups import Group, Table, columns_of, shuffled
from lazymc.inference.symmetries.images import Indices, Layout, Tabled
from lazymc.inference.symmetries.near_symmetries import relabellings, worth_a_move
from lazymc.inference.symmetries.neighbours import Neighbours
from lazymc.inference.symmetries.search import Search
from lazymc.kernels.relabelling import Relabelling
from lazymc.language.results import OPAQUE

SAMPLE, SAMPLE_OF_DEAR = 128, 24  # draws; fewer, if runs call CPython
SAMPLE_CHOICES = 1 << 20
MOST_SEARCHES = 4
FAILING_SHARE = 0.02  # of draws, on which a true symmetry may fail by rounding


@dataclass
class Symmetries:
    """The groups that have been found, and the labelling to which draws are aligned."""

    groups: list[Group] = field(default_factory=list)
    nearly: list[list[Group]] = field(default_factory=list)  # see `Search`; none has a move yet
    shown: list[str] = field(default_factory=list)  # what the result depends on: "order", "sign"
    numbering: Numbering = field(default_factory=Numbering)
    references: References = field(default_factory=dict)
    searched: list[int] = field(default_factory=list)  # the size of each one's draw; 0 to try again
    run_work: float = math.inf  # counted, with that of its loops

    def review(self, engine: Engine, kept: Sequence[Rows], key: int, thorough: bool) -> None:
        """Drop the groups that fail on some draws, and find what the rest do to the result.

        The first review searches. A `thorough` one searches again if runs have changed.
        """
        searching = (thorough or not self.searched) and len(self.searched) < MOST_SEARCHES
        if not self.groups and not (searching and self.has_new_size(kept)):
            return
        rows = sample_of(kept, SAMPLE_OF_DEAR if engine.calls_python else SAMPLE)
        if not self.groups:
            self.search(engine, rows, np.arange(len(rows.states)), key)
            searching = False
        if self.groups:
            self.test(tabled := Tabled(engine, rows, self.numbering), key)
            bare = [x.draws for x in tabled.layouts if not self.acts_on(x.table)]
            if searching and bare and self.search(engine, rows, np.concatenate(bare), key):
                self.test(tabled, key)

    def stop_searching(self) -> None:
        self.searched = [0] * MOST_SEARCHES

    def has_new_size(self, kept: Sequence[Rows]) -> bool:
        return max(max(rows.sizes[-SAMPLE:], default=0) for rows in kept) not in self.searched

    def acts_on(self, table: Table) -> bool:
        return any(group.count(table) for group in self.groups)

    def test(self, tabled: Tabled, key: int) -> None:
        rows, shown = tabled.rows, set()
        for group in list(self.groups):
            image, failed = shuffled_image(tabled, [group], keys_for(key, len(rows.states)))
            if failed.mean() > FAILING_SHARE:
                self.groups.remove(group)
                self.searched = [0] * len(self.searched)  # a smaller group may hold
            elif results_differ(rows, image):
                shown.add("sign" if group.is_sign else "order")
        self.shown = sorted(shown.union(self.shown)) if self.groups else []
        self.references = {}
        for layout in tabled.layouts:
            aligned(layout.table, self.groups, self.references, fit=True)

    def search(self, engine: Engine, rows: Rows, among: Indices, key: int) -> bool:
        """Add the groups of the largest of some draws, and say whether there were any."""
        draw = max(among, key=lambda i: rows.choice_counts[i], default=0)
        choices = rows.choices_of(draw, rows.starts("choice_counts")) if len(among) else None
        if not choices or len(choices) in self.searched:
            return False
        self.searched.append(len(choices))
        near = Neighbours(engine, self.numbering.survey(engine.model, choices), self.run_work)
        if near.size < len(choices):
            return False  # rounding has made the run another in CPython

        @functools.cache
        def others() -> Tabled:
            return Tabled(engine, sample_of([rows], SAMPLE_OF_DEAR), self.numbering)

        def holds(group: Group) -> bool:
            keys = keys_for(key, len(others().sizes))
            if shuffled_image(others(), [group], keys)[1].mean() > FAILING_SHARE:
                self.searched[-1] = 0  # it may hold once the chains have settled
                return False
            return True

        table = near.table(np.array(choices))
        (density,) = near.densities([table])
        if math.isnan(density.log_joint):  # a value has rounded to an edge
            self.searched[-1] = 0
            return False
        search = Search(near, table, density, holds)
        found = search.groups()
        self.groups += [group for group in found if group not in self.groups]
        self.nearly = search.nearly
        return bool(found)

    def moves(self, engine: Engine, kept: Sequence[Rows]) -> list[Relabelling]:
        """Those of the near symmetries that the latest draws need, and that had none before."""
        rows = sample_of(kept, 0) if self.nearly else Rows()
        if not rows.states or len({size for each in kept for size in each.sizes}) > 1:
            return []
        matrix, moves = rows.column("choices").reshape(len(rows.states), -1), list[Relabelling]()
        near = Neighbours(
            engine, self.numbering.survey(engine.model, matrix[0].tolist()), self.run_work
        )
        draws = [near.table(choices) for choices in matrix]
        for rivals in list(self.nearly):
            fit = all(x.count(draws[0]) and columns_of(x) <= set(near.columns) for x in rivals)
            if fit and near.size == rows.sizes[0] and (group := worth_a_move(near, rivals, draws)):
                self.nearly.remove(rivals)
                moves += relabellings(near, group)
        return moves

    def align(self, layout: Layout) -> Table:
        return aligned(layout.table, self.groups, self.references)


def sample_of(kept: Sequence[Rows], count: int) -> Rows:
    """About so many states that have their choices, evenly spread, the latest first."""
    pieces = []
    for rows in kept:
        counts = rows.column("choice_counts")
        states = np.flatnonzero(counts)[::-1]
        most = min(count, SAMPLE_CHOICES // counts.max(initial=1)) // len(kept) + 1
        pieces.append(rows.of_states(states[:: len(states) // most + 1]))
    return Rows.joined(pieces)


def keys_for(key: int, numbers: Any) -> NDArray[np.uint64]:
    """A key for each of some numbers, or for each below one."""
    own: Any = np.arange(numbers) if isinstance(numbers, int) else numbers
    return scramble(mix(own.astype(np.uint64), key))  # type: ignore[return-value]


def shuffled_image(
    tabled: Tabled, groups: list[Group], keys: NDArray[np.uint64]
) -> tuple[Rows, NDArray[np.bool_]]:
    return tabled.image(lambda layout: shuffled(layout.table, groups, keys[layout.draws]))


def results_differ(rows: Rows, image: Rows) -> bool:
    """Whether what the model returned may differ, by more than the order of a sum."""
    if rows.shapes != image.shapes or (rows.column("shapes") & OPAQUE).any():
        return True
    return differ(rows.column("numbers"), image.column("numbers"))


def differ(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if object in (first.dtype, second.dtype):
        return not np.array_equal(first.astype(str), second.astype(str))
    return not np.allclose(first, second, rtol=1e-7, atol=0.0, equal_nan=True)
