"""A product of normal densities of affine forms: its integral, and draws from it.

Each density is a row of a least-squares problem, which a multifrontal QR factorisation solves
(Davis 2011, "Algorithm 915, SuiteSparseQR"). Only variables that share rows ever meet, so
independent blocks are solved apart and a Markov chain takes linear time. Rotations, unlike the
normal equations, lose nothing to a very precise observation or an uncentred predictor.
"""

import math
from dataclasses import dataclass, field

from lazymc.compiler.primitives import outlined
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.transforms.linear.forms import Affine, NotAffine, Terms

HUB = 4  # a variable in this many times as many rows as the average is eliminated late
LEAST_SD = 1e-150  # keeps the entries finite
NONE = -1


class TooLarge(Exception):
    """A system has gone past its limit."""


@dataclass
class Rows:
    """Sparse rows, each a constant and some terms, whose squares are to be summed."""

    terms: Terms = field(default_factory=Terms)
    starts: list[int] = field(default_factory=lambda: [0])
    constants: list[float] = field(default_factory=list)

    def end_row(self, constant: float) -> int:
        """Make a row of the terms added since the last, and give its number."""
        self.starts.append(len(self.terms.variables))
        self.constants.append(constant)
        return len(self.constants) - 1

    def span(self, row: int) -> range:
        return range(self.starts[row], self.starts[row + 1])


@dataclass
class System:
    """The unknowns of one run, and the densities that bear on them."""

    singles: Terms = field(default_factory=Terms)
    sums: Terms = field(default_factory=Terms)
    rows: Rows = field(default_factory=Rows)
    degrees: list[int] = field(default_factory=list)  # the number of rows that each variable is in
    log_scale: float = 0.0  # of the densities' constant factors
    limit: float = math.inf  # on its terms, and on the operations that factorise it
    last_sd: float = 1.0
    last_log_sd: float = 0.0

    def unknown(self) -> Affine:
        """A new variable."""
        variable = len(self.degrees)
        self.singles.add(variable, 1.0)
        self.degrees.append(0)
        return Affine(self.sums, self.singles, variable, variable + 1, 1.0, 0.0)

    def size(self) -> int:
        """The number of terms that have been written down."""
        return len(self.sums.slopes) + len(self.rows.terms.slopes)

    @outlined
    def add_density(self, residual: Affine, sd: float) -> None:
        """Multiply by the density of a form under a normal with mean 0."""
        if not (math.isfinite(residual.constant) and math.isfinite(residual.scale)):
            raise NotAffine  # the model as written will report it
        sd = max(sd, LEAST_SD)
        if sd != self.last_sd:
            self.last_sd, self.last_log_sd = sd, math.log(sd)
        self.log_scale -= self.last_log_sd + LOG_SQRT_2PI
        scale = residual.scale / sd
        for i in range(residual.start, residual.stop):
            variable = residual.terms.variables[i]
            self.rows.terms.add(variable, scale * residual.terms.slopes[i])
            self.degrees[variable] += 1
        self.rows.end_row(residual.constant / sd)
        if self.size() > self.limit:
            raise TooLarge

    def ranks(self) -> list[int]:
        """The turn on which each variable is eliminated: children before parents, and hubs last."""
        count = len(self.degrees)
        ranks, rank = [0] * count, 0
        for late in range(2):
            for variable in range(count - 1, -1, -1):
                if (self.degrees[variable] * count > HUB * len(self.rows.terms.variables)) == late:
                    ranks[variable] = rank
                    rank += 1
        return ranks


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
                raise NotAffine  # its prior has been lost to underflow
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
    variables = rows.terms.variables
    for row in range(len(rows.constants)):
        first = count
        for i in rows.span(row):
            variables[i] = factors.ranks[variables[i]]
            first = min(first, variables[i])
        factors.queue(row, first)
    while len(factors.pivots) < count:
        factors.eliminate_front()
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
