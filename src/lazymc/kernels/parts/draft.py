"""Changes to the parts of a state, and the Metropolis-Hastings test of the result.

A changed table is written to a copy of the trace, which the model then replays. Choices that only
change address keep their values. Those that the copy lacks are drawn from their priors, and those
that the run does not read are dropped, so both cancel in the ratio.
"""

import math
from dataclasses import field
from typing import Any

from lazymc.deferred import dataclass
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.table import ABSENT, BORN, PartTable
from lazymc.kernels.walker import STEEPEST, Walker
from lazymc.language.rng import Rng
from lazymc.language.run import is_near
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace, copy_choices


@dataclass
class Draft:
    """The rows of a proposal. `log_ratio` gathers what its changes add to the Metropolis ratio."""

    family: Family
    table: PartTable = field(default_factory=PartTable)
    proposed: PartTable = field(default_factory=PartTable)
    rows: list[int] = field(default_factory=list)  # of the table, in the order of their new slots
    counts: list[int] = field(default_factory=list)  # by cell
    blind: int = -1  # a new row that is left to the prior
    log_ratio: float = 0.0
    by_rank: list[int] = field(default_factory=list)
    template: Trace = field(default_factory=Trace)

    def begin(self, walker: Walker) -> bool:
        """Start from the current state, and say whether it has parts that can be moved."""
        table = self.table
        if not table.read(self.family, walker.current):
            return False
        table.truncate(self.family, table.size + 1)
        table.add_noise(self.family, walker.rng)
        self.rows.clear()
        self.rows.extend(range(table.size))
        self.counts[:] = table.counts
        self.blind, self.log_ratio = -1, 0.0
        return True

    # --- Changes -------------------------------------------------------------------------------

    def new_row(self, parent: int) -> int:
        """A row with the choices of a parent, or with only the flags if that is -1."""
        family, table = self.family, self.table
        row = table.add_row(family, family.first_cell if parent < 0 else table.cells[parent])
        width = len(family.columns)
        for j, column in enumerate(family.columns):
            if parent >= 0:
                table.sources[row * width + j] = table.sources[parent * width + j]
                table.values[row * width + j] = table.values[parent * width + j]
            elif not math.isnan(column.constant):
                self.set_value(row, j, column.constant)
        return row

    def set_value(self, row: int, j: int, value: float) -> None:
        family, table = self.family, self.table
        entry = row * len(family.columns) + j
        table.values[entry] = float(round(value)) if family.columns[j].discrete else value
        table.sources[entry] = BORN if table.sources[entry] == ABSENT else table.sources[entry]
        if j == 0 and family.process:
            cell = (value - family.origin) / table.width
            if family.first_cell <= cell < family.first_cell + len(self.counts):
                table.cells[row] = int(cell)
            else:
                self.log_ratio = -math.inf

    def row_at(self, point: list[float], parent: int) -> int:
        """A new row with this point. It is in no slot yet."""
        family, table, row = self.family, self.table, self.new_row(parent)
        for i, j in enumerate(family.smooth):
            column = family.columns[j]
            table.points[row * len(point) + i], value = point[i], point[i] * column.scale
            if not column.allows(value):
                self.log_ratio, value = -math.inf, 0.0
            if parent < 0 or point[i] != table.points[parent * len(point) + i]:
                self.set_value(row, j, math.exp(value) if column.logged else value)
        table.complete[row] = True
        self.log_ratio += self.log_jacobian(row)
        return row

    def log_jacobian(self, row: int) -> float:
        """Of the map from a row's point to its values."""
        total, family = 0.0, self.family
        for i, j in enumerate(family.smooth):
            column = family.columns[j]
            total += column.log_scale
            if column.logged:
                total += self.table.points[row * len(family.smooth) + i] * column.scale
        return total

    def insert(self, row: int, rng: Rng, after: int = -1) -> None:
        """Put a row where its key says, or else after another, or else in a random slot."""
        cell, place = self.table.cells[row] - self.family.first_cell, 0
        if self.family.columns[0].ranked:
            while place < len(self.rows) and self.key(self.rows[place]) < self.key(row):
                place += 1
        elif after >= 0:
            place = self.rows.index(after) + 1
        else:
            for i in range(cell):
                place += self.counts[i]
            place += rng.below(self.counts[cell] + 1)
            self.log_ratio += math.log(self.counts[cell] + 1)
        self.rows.insert(place, row)
        self.counts[cell] += 1

    def remove(self, row: int, adjacent: bool = False) -> None:
        """Undo an `insert`: one that was made after another row, if `adjacent`."""
        cell = self.table.cells[row] - self.family.first_cell
        if not (self.family.columns[0].ranked or adjacent):
            self.log_ratio -= math.log(self.counts[cell])
        self.rows.remove(row)
        self.counts[cell] -= 1

    def change(self, row: int, point: list[float], rng: Rng) -> int:
        """Give a complete row another point. Returns the row that takes its place."""
        new = self.row_at(point, row)
        self.log_ratio -= self.log_jacobian(row)
        if self.family.columns[0].ranked or self.table.cells[new] != self.table.cells[row]:
            self.remove(row)
            self.insert(new, rng)
        else:
            self.rows[self.rows.index(row)] = new
        return new

    def kill(self, row: int, trace: Trace, blind: bool, adjacent: bool = False) -> None:
        """Undo the birth of a row: one that chose only its key, if `blind`."""
        family = self.family
        self.remove(row, adjacent)
        self.log_ratio -= 0.0 if blind else self.log_jacobian(row)
        for j, column in enumerate(family.columns):
            chosen = (j == 0 and family.keyed) if blind else j in family.smooth
            if chosen or not math.isnan(column.constant):
                entry = row * len(family.columns) + j
                source = self.table.sources[entry]
                self.log_ratio -= trace.log_priors[source]
                usual = column.usual_log_prior(self.table.values[entry])
                if not is_near(trace.log_priors[source], usual, STEEPEST):
                    self.log_ratio = -math.inf  # as the run would reject its birth

    def key(self, row: int) -> float:
        return self.table.values[row * len(self.family.columns)]

    # --- The test ------------------------------------------------------------------------------

    def decide(self, walker: Walker, log_ratio: float, surrogate: Any = None) -> bool:
        """Accept or reject, given the log proposal ratio. A `Surrogate` makes the run, if given."""
        if not log_ratio + self.log_ratio > -math.inf:
            return False
        self.write(walker.current)
        log_ratio += self.log_ratio
        walker.constrain(self.template)
        walker.hold_values()
        if surrogate is None:
            log_ratio += walker.propose_near()
        else:
            growth = (len(self.rows) - self.table.size) * len(self.family.columns)
            log_ratio += surrogate.propose(walker, growth)
        if not (math.log(walker.rng.uniform()) < log_ratio and self.is_as_drafted(walker.proposed)):
            return False
        if surrogate is not None and not (
            surrogate.reaches(self.table) and surrogate.reaches(self.proposed)
        ):
            return False
        walker.accept()
        self.table, self.proposed = self.proposed, self.table
        return True

    def write(self, trace: Trace) -> None:
        family, table, template = self.family, self.table, self.template
        copy_choices(trace, template)
        for source in table.sources:
            if source >= 0:
                template.addresses[source] = ~source  # which no run asks for
        for i, counter in enumerate(table.counters):
            template.values[counter] += self.counts[i] - table.counts[i]
        self.by_rank[:] = self.rows
        if family.keyed:
            self.by_rank.sort(key=lambda row: self.key(row))
        size = len(self.rows)
        for j, column in enumerate(family.columns):
            rows, slot, cell = self.by_rank if column.ranked else self.rows, 0, -1
            for i, row in enumerate(rows):
                own = 0 if column.ranked else table.cells[row]
                slot, cell = slot + 1 if own == cell else 0, own
                before = self.key(rows[i - 1]) if family.gaps and j == 0 and i > 0 else 0.0
                self.put(trace, column.address(cell, slot, size), row, j, before)
            if column.axes == 1 and (column.ranked or not family.process):
                self.put(trace, column.address(0, size, size), table.size, j, 0.0)

    def put(self, trace: Trace, address: int, row: int, j: int, before: float) -> None:
        """Write one choice, or see that the template lacks it."""
        template, entry = self.template, row * len(self.family.columns) + j
        source, position = self.table.sources[entry], self.table.positions.get(address, ABSENT)
        if source == ABSENT:
            if position >= 0:
                template.addresses[position] = ~position
            return
        if position == ABSENT:
            position = len(template.addresses)
            template.add(address, 0.0, 0.0, 0.0, 0)
        template.addresses[position] = address
        template.values[position] = self.table.values[entry] - before
        if source == BORN:  # the run bounds its log prior's distance from this, and adds that
            column = self.family.columns[j]
            template.log_priors[position] = column.usual_log_prior(self.table.values[entry])
            self.log_ratio += template.log_priors[position]
            template.coordinates[position] = 0.0
            template.kinds[position] = DISCRETE if column.discrete else CONTINUOUS
        else:
            template.log_priors[position] = trace.log_priors[source]
            template.coordinates[position] = trace.coordinates[source]
            template.kinds[position] = trace.kinds[source]

    def is_as_drafted(self, trace: Trace) -> bool:
        """Whether a run has the drafted parts. If not, no move of this kind would lead back."""
        family, table, found = self.family, self.table, self.proposed
        if not (found.read(family, trace) and found.counts == self.counts):
            return False
        for i, counter in enumerate(table.counters):
            if trace.values[found.counters[i]] != self.template.values[counter]:
                return False
        width = len(family.columns)
        for i, row in enumerate(self.rows):
            if row != self.blind and found.complete[i] != table.complete[row]:
                return False
            for j in family.smooth:  # a distribution may round, as `Bernoulli` takes 2 for `True`
                held = family.columns[j].discrete and table.sources[row * width + j] != ABSENT
                if held and found.values[i * width + j] != table.values[row * width + j]:
                    return False
        return True
