"""Some draws as tables of columns, and their images under a transformation as draws again."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Rows
from lazymc.inference.symmetries.columns import Numbering
from lazymc.inference.symmetries.evaluation import evaluate, same_density
from lazymc.inference.symmetries.groups import Floats, Table

Indices = NDArray[np.intp]


@dataclass
class Layout:
    """The draws in which each column has some one number of choices."""

    draws: Indices
    places: dict[int, Indices]  # of each value of the table, among the choices of all draws
    table: Table


class Tabled:
    """Draws that have a state each, by layout.

    Those that lack their choices, or have one that has rounded to an edge, are `left_out`.
    """

    def __init__(self, engine: Engine, rows: Rows, numbering: Numbering) -> None:
        self.engine, self.rows = engine, rows
        self.values, self.sizes = rows.column("choices"), rows.column("choice_counts")
        self.starts = rows.starts("choice_counts")
        self.layouts: list[Layout] = []
        self.left_out = rows.column("sizes") > 0
        if len(self.values):
            found = evaluate(engine, self.values, self.sizes, detailed=True)
            usable = np.isfinite(found.log_joints) & (self.sizes > 0)
            self.left_out &= ~usable
            numbers = self.numbers(np.array(found.addresses), numbering)
            for size in np.unique(self.sizes[usable]).tolist():
                self.layouts += self.of_size(np.flatnonzero(usable & (self.sizes == size)), numbers)

    def numbers(self, addresses: NDArray[np.int64], numbering: Numbering) -> Indices:
        """The column of each choice. A draw that has a new address is surveyed."""
        distinct, firsts, codes = np.unique(addresses, return_index=True, return_inverse=True)
        for address, first in zip(distinct.tolist(), firsts.tolist()):
            if address >= 0 and address not in numbering.by_address:
                draw = int(np.searchsorted(self.starts, first, "right")) - 1
                numbering.survey(self.engine.model, self.rows.choices_of(draw, self.starts) or [])
        return np.array([numbering.by_address.get(x, -1) for x in distinct.tolist()])[codes]

    def of_size(self, draws: Indices, numbers: Indices) -> Iterator[Layout]:
        places = self.starts[draws, None] + np.arange(self.sizes[draws[0]])
        places = np.take_along_axis(places, np.argsort(numbers[places], 1, kind="stable"), 1)
        ordered = numbers[places]
        while len(draws):
            alike = (ordered == ordered[0]).all(axis=1)
            columns, firsts = np.unique(ordered[0], return_index=True)
            own = dict(zip(columns.tolist(), np.hsplit(places[alike], firsts[1:])))
            yield Layout(draws[alike], own, {n: self.values[at] for n, at in own.items()})
            draws, places, ordered = draws[~alike], places[~alike], ordered[~alike]

    def moved(self, transform: Callable[[Layout], Table]) -> Floats:
        """The choices of all the draws under a map."""
        values = self.values.copy()
        for layout in self.layouts:
            for number, column in transform(layout).items():
                values[layout.places[number]] = column
        return values

    def image(self, transform: Callable[[Layout], Table]) -> tuple[Rows, NDArray[np.bool_]]:
        """The draws under a map, and which of them it failed on.

        It fails on a draw that is `left_out` or whose density it changes, which stays as it was.
        """
        values, owners = self.moved(transform), np.repeat(np.arange(len(self.sizes)), self.sizes)
        changed = np.bincount(owners[values != self.values], minlength=len(self.sizes)) > 0
        own, tried = changed[owners], np.flatnonzero(changed)
        states, failed = np.arange(len(self.sizes)), self.left_out.copy()
        if not len(tried):
            return self.rows, failed
        found = evaluate(self.engine, values[own], self.sizes[tried], describing=True)
        passed = same_density(self.rows.column("log_joint")[tried], np.array(found.log_joints))
        written = np.cumsum(np.isfinite(found.log_joints)) - 1
        states[tried[passed]], failed[tried[~passed]] = len(states) + written[passed], True
        return Rows.joined([self.rows, found.record.rows]).of_states(states), failed
