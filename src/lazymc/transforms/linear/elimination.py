"""The integral of a system of normal densities, and draws from it.

Each density is a row of a least-squares problem, which a multifrontal QR factorisation solves
(Davis 2011, "Algorithm 915, SuiteSparseQR"). Only variables that share rows ever meet, so
independent blocks are solved apart and a Markov chain takes linear time. Rotations, unlike the
normal equations, lose nothing to a very precise observation or an uncentred predictor.
"""

import math
from dataclasses import dataclass, field

from lazymc.compiler.primitives import outlined
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.transforms.linear.forms import NotAffine
from lazymc.transforms.linear.system import Rows, System, TooLarge

NONE = -1
DETERMINED = 1e-10  # the least pivot of a variable with no prior, as a share of its largest slope


@dataclass
class Factors:
    """The elimination of a system's variables, which go by their ranks here.

    A row waits at the first of its variables. A front gathers the rows of some variables into a
    dense triangle, keeps a pivot row for each of those, and passes the other rows on.
    """

    rows: Rows
    ranks: list[int]
    waiting: list[int]  # for each variable, the first row that waits there
    slots: list[int]  # for each variable, its column in the front
    limit: float
    following: list[int] = field(default_factory=list)  # for each row, the next in its queue
    pivots: list[int] = field(default_factory=list)  # for each variable so far, its row
    columns: list[int] = field(default_factory=list)  # the variables of the front, in order
    places: list[int] = field(default_factory=list)  # where in `cells` the row of each begins
    cells: list[float] = field(default_factory=list)
    incoming: list[float] = field(default_factory=list)
    log_integral: float = 0.0
    operations: int = 0

    def queue(self, row: int, variable: int) -> None:
        self.following.append(self.waiting[variable])
        self.waiting[variable] = row

    def open_front(self) -> None:
        """Start a front with all the variables of the rows that wait at the next one."""
        columns, row = self.columns, self.waiting[len(self.pivots)]
        columns.clear()
        while row != NONE:
            for i in self.rows.span(row):
                variable = self.rows.terms.variables[i]
                if self.slots[variable] == NONE:
                    self.slots[variable] = 0
                    columns.append(variable)
            row = self.following[row]
        columns.sort()
        self.places.clear()
        self.cells.clear()
        for slot in range(len(columns)):
            self.slots[columns[slot]] = slot
            self.places.append(NONE)
        while len(self.incoming) <= len(columns):
            self.incoming.append(0.0)

    def takes(self, variable: int) -> bool:
        """Whether a variable is next, and the front has columns for the rows that wait there."""
        if variable != len(self.pivots):
            return False
        row = self.waiting[variable]
        while row != NONE:
            for i in self.rows.span(row):
                if self.slots[self.rows.terms.variables[i]] == NONE:
                    return False
            row = self.following[row]
        return True

    def absorb(self, row: int, first: int) -> None:
        """Rotate a row, with nothing before column `first`, into the triangle."""
        terms, incoming, cells = self.rows.terms, self.incoming, self.cells
        width = len(self.columns)
        if self.operations > self.limit:
            raise TooLarge
        for i in self.rows.span(row):
            incoming[self.slots[terms.variables[i]]] = terms.slopes[i]
        incoming[width] = self.rows.constants[row]
        for slot in range(first, width):
            entry, place = incoming[slot], self.places[slot]
            if entry == 0:
                continue
            self.operations += 4 + width - slot
            if place == NONE:
                self.places[slot] = len(cells)
                for k in range(slot, width + 1):
                    cells.append(incoming[k])
                    incoming[k] = 0.0
                return
            length = math.sqrt(cells[place] * cells[place] + entry * entry)
            if not 1e-150 < length < 1e150:
                length = math.hypot(cells[place], entry)
            cosine, sine = cells[place] / length, entry / length
            cells[place], incoming[slot] = length, 0.0
            for k in range(1, width + 1 - slot):
                kept, entry = cells[place + k], incoming[slot + k]
                cells[place + k] = cosine * kept + sine * entry
                incoming[slot + k] = cosine * entry - sine * kept
        self.log_integral -= 0.5 * incoming[width] * incoming[width]
        incoming[width] = 0.0

    def release(self, slot: int, variable: int) -> int:
        """Make a sparse row of one row of the triangle, to wait at a variable."""
        place, width = self.places[slot] - slot, len(self.columns)
        for k in range(slot, width):
            if self.cells[place + k] != 0:
                self.rows.terms.add(self.columns[k], self.cells[place + k])
        row = self.rows.end_row(self.cells[place + width])
        self.queue(row, variable)
        return row

    def eliminate_front(self) -> None:
        """Eliminate the next variable, and those after it that fit in the same front."""
        self.open_front()
        columns, done = self.columns, 0
        while done == 0 or (done < len(columns) and self.takes(columns[done])):
            variable = len(self.pivots)
            row = self.waiting[variable]
            while row != NONE:
                self.absorb(row, done)
                row = self.following[row]
            if not columns or columns[done] != variable or self.places[done] == NONE:
                raise NotAffine  # it has no prior, or one that was lost to underflow
            self.log_integral += LOG_SQRT_2PI - math.log(abs(self.cells[self.places[done]]))
            self.pivots.append(self.release(done, variable))
            done += 1
        for slot in range(len(columns)):
            self.slots[columns[slot]] = NONE
            if slot >= done and self.places[slot] != NONE:
                self.release(slot, columns[done])


@outlined
def factorise(system: System) -> Factors:
    """Integrate over all of a system's variables. This uses up its rows."""
    rows, count = system.rows, len(system.degrees)
    factors = Factors(rows, system.ranks(), [NONE] * count, [NONE] * count, system.limit)
    factors.log_integral = system.log_scale
    variables, largest = rows.terms.variables, [0.0] * count
    for row in range(len(rows.constants)):
        first = count
        for i in rows.span(row):
            largest[variables[i]] = max(largest[variables[i]], abs(rows.terms.slopes[i]))
            variables[i] = factors.ranks[variables[i]]
            first = min(first, variables[i])
        factors.queue(row, first)
    while len(factors.pivots) < count:
        factors.eliminate_front()
    for variable in system.flat:
        pivot = rows.terms.slopes[rows.starts[factors.pivots[factors.ranks[variable]]]]
        if abs(pivot) < DETERMINED * largest[variable]:
            raise NotAffine  # it is rounding error, and the posterior is improper
    return factors


@outlined
def draw(factors: Factors, noise: list[float]) -> list[float]:
    """The values of the variables, from their joint distribution, given standard normal noise."""
    rows, values = factors.rows, [0.0] * len(noise)
    for rank in range(len(noise) - 1, -1, -1):
        row = factors.pivots[rank]
        rest, pivot = noise[rank] - rows.constants[row], rows.starts[row]
        for i in range(pivot + 1, rows.starts[row + 1]):
            rest -= rows.terms.slopes[i] * values[rows.terms.variables[i]]
        values[rank] = rest / rows.terms.slopes[pivot]
    return [values[rank] for rank in factors.ranks]
