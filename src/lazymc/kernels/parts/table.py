"""The parts of one state, as a table."""

import math
from dataclasses import field

from lazymc.compiler.primitives import refill
from lazymc.deferred import dataclass
from lazymc.kernels.parts.family import Family, address_at
from lazymc.language.rng import Rng
from lazymc.language.trace import EDGE, Trace

ABSENT, BORN = -1, -2  # in place of a position in the trace


@dataclass
class PartTable:
    """Rows come in the order of the first column's slots.

    One more row follows them, the *tail*, for the slot after the last: a flag that says "no more",
    or the last of the k + 1 levels between k cuts. A draft adds rows of its own after that.
    A row is *complete* if it has all the smooth columns. Its *point* is those, as proposals see
    them: scaled, and with noise added to integers.
    """

    valid: bool = False  # whether the trace has the form that the family describes
    size: int = 0
    counts: list[int] = field(default_factory=list)  # by cell
    counters: list[int] = field(default_factory=list)  # the position of each cell's count
    width: float = 1.0  # of a cell
    cells: list[int] = field(default_factory=list)  # by row
    complete: list[bool] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)  # positions, by row and column
    values: list[float] = field(default_factory=list)  # likewise; a key in place of a gap
    points: list[float] = field(default_factory=list)  # by row and smooth column
    by_rank: list[int] = field(default_factory=list)  # the rows
    owned: list[bool] = field(default_factory=list)  # by position: whether a row or count has it
    positions: dict[int, int] = field(default_factory=dict)  # by address
    addresses: list[int] = field(default_factory=list)  # of the trace that was read
    trace_values: list[float] = field(default_factory=list)

    def read(self, family: Family, trace: Trace) -> bool:
        """Take the parts from a trace, unless they are here already. Says whether it is `valid`."""
        if trace.addresses != self.addresses:
            self.addresses[:] = trace.addresses
            self.positions.clear()
            for i, address in enumerate(trace.addresses):
                self.positions[address] = i
        elif trace.values == self.trace_values:
            return self.valid
        self.trace_values[:] = trace.values
        self.valid = self.count_rows(family) and self.gather(family, trace)
        return self.valid

    def count_rows(self, family: Family) -> bool:
        first, cell = family.columns[0], family.first_cell
        self.counts.clear()
        self.counters.clear()
        while family.process or not self.counts:
            if family.count:
                counter = self.positions.get(address_at(family.count, cell, 0), ABSENT)
                if counter == ABSENT:
                    break
                self.counters.append(counter)
            slot = 0
            while first.address(cell, slot, 0) in self.positions:
                slot += 1
            self.counts.append(slot // first.axes)
            cell += 1
        self.size = sum(self.counts)
        return len(self.counts) > 0

    def gather(self, family: Family, trace: Trace) -> bool:
        columns, size = family.columns, self.size
        self.truncate(family, 0)
        for _ in range(size + 1):
            self.add_row(family, family.first_cell)
        row = 0
        for i, count in enumerate(self.counts):
            for slot in range(count + int(not family.process)):
                self.cells[row] = family.first_cell + i
                for j, column in enumerate(columns):
                    if j == 0 or not column.ranked:
                        self.take(family, trace, row, j, slot)
                row += 1
        if (family.keyed and not self.rank(family, trace)) or self.shares_a_choice():
            return False
        for row in range(size):
            self.complete[row] = self.find_point(family, trace, row)
            for j, column in enumerate(columns):
                flag = not math.isnan(column.constant)
                if flag and self.values[row * len(columns) + j] != column.constant:
                    return False
        self.width = family.width
        if family.process and math.isnan(self.width) and size:
            self.width = math.exp(-trace.log_priors[self.sources[0]])
        return not family.process or self.keys_are_in_cells(family)

    def shares_a_choice(self) -> bool:
        """Whether one choice is in two places, as where a row and a column of a matrix cross."""
        refill(self.owned, False, len(self.addresses))
        for counter in self.counters:
            self.owned[counter] = True
        for source in self.sources:
            if source != ABSENT:
                if self.owned[source]:
                    return True
                self.owned[source] = True
        return False

    def keys_are_in_cells(self, family: Family) -> bool:
        """Whether each point of a process is in the cell to which a birth would send it."""
        for row in range(self.size):
            cell = (self.values[row * len(family.columns)] - family.origin) / self.width
            if not self.cells[row] <= cell < self.cells[row] + 1:
                return False
        return not math.isnan(self.width)

    def take(self, family: Family, trace: Trace, row: int, j: int, slot: int) -> None:
        column, entry = family.columns[j], row * len(family.columns) + j
        if slot < self.size or column.axes == 1:
            address = column.address(0 if column.ranked else self.cells[row], slot, self.size)
            self.sources[entry] = source = self.positions.get(address, ABSENT)
            self.values[entry] = math.nan if source == ABSENT else trace.values[source]

    def rank(self, family: Family, trace: Trace) -> bool:
        """Find the keys and their order, and take the columns that go by it."""
        width, key = len(family.columns), 0.0 if family.gaps else -math.inf
        self.by_rank.clear()
        for row in range(self.size):
            source = self.sources[row * width]
            if source == ABSENT or trace.kinds[source] == EDGE:
                return False
            if family.columns[0].ranked:
                before, key = key, self.values[row * width] + (key if family.gaps else 0.0)
                if not key > before:
                    return False
                self.values[row * width] = key
            self.by_rank.append(row)
        self.by_rank.sort(key=lambda row: self.values[row * width])
        for j in range(1, width):
            for slot in range(self.size + 1 if family.columns[j].ranked else 0):
                self.take(family, trace, self.by_rank[slot] if slot < self.size else slot, j, slot)
        return True

    def find_point(self, family: Family, trace: Trace, row: int) -> bool:
        for i, j in enumerate(family.smooth):
            column, entry = family.columns[j], row * len(family.columns) + j
            source, value = self.sources[entry], self.values[entry]
            if source == ABSENT or trace.kinds[source] == EDGE or (column.logged and value <= 0):
                return False
            value = math.log(value) if column.logged else value
            if not column.allows(value):
                return False
            self.points[row * len(family.smooth) + i] = value / column.scale
        return True

    def add_noise(self, family: Family, rng: Rng) -> None:
        """Spread each integer evenly over the reals that round to it, as auxiliary variables."""
        for i, j in enumerate(family.smooth):
            column = family.columns[j]
            for row in range(self.size if column.discrete else 0):
                value = self.values[row * len(family.columns) + j] + rng.uniform() - 0.5
                self.points[row * len(family.smooth) + i] = value / column.scale

    def add_row(self, family: Family, cell: int) -> int:
        """Add a row that has no choices, and return its number."""
        self.cells.append(cell)
        self.complete.append(False)
        for _ in family.columns:
            self.sources.append(ABSENT)
            self.values.append(math.nan)
        for _ in family.smooth:
            self.points.append(0.0)
        return len(self.complete) - 1

    def truncate(self, family: Family, rows: int) -> None:
        del self.cells[rows:]
        del self.complete[rows:]
        del self.sources[rows * len(family.columns) :]
        del self.values[rows * len(family.columns) :]
        del self.points[rows * len(family.smooth) :]

    def copy_point(self, row: int, point: list[float]) -> None:
        for i in range(len(point)):
            point[i] = self.points[row * len(point) + i]
