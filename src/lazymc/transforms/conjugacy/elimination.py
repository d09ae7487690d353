"""The integral of a system of normal densities, and draws from it.

Each density is a row of a least-squares problem, which a multifrontal QR factorisation solves
(Davis 2011, "Algorithm 915, SuiteSparseQR"). Only variables that share rows ever meet, so
independent blocks are solved apart and a Markov chain takes linear time. Rotations, unlike the
normal equations, lose nothing to a very precise observation or an uncentred predictor.
"""

import math
from dataclasses import field

from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.language.rng import normal_at
from lazymc.transforms.conjugacy.forms import NotAffine, Term
from lazymc.transforms.conjugacy.system import LEAST_SD, Row, System, TooLarge

NONE = -1
DETERMINED = 1e-10  # the least pivot of a variable with no prior, as a share of its largest slope
EXACT = 1e100  # a larger pivot comes from a row that holds to within `LEAST_SD`
FEW = 16  # variables, which make one front


@dataclass
class Factors:
    """The elimination of a system's variables, which go by their ranks here.

    A front gathers the rows of some variables into a dense triangle, keeps a pivot row for each of
    those, and passes the other rows on.
    """

    system: System
    ranks: list[int]
    units: list[int]
    slots: list[int]  # for each variable, its column in the front
    pivots: list[Row] = field(default_factory=roomy_list)  # for each variable so far
    columns: list[int] = field(default_factory=roomy_list)  # the variables of the front, in order
    places: list[int] = field(default_factory=roomy_list)  # where in `cells` each one's row begins
    cells: list[float] = field(default_factory=roomy_list)
    incoming: list[float] = field(default_factory=roomy_list)
    operations: int = 0

    def for_draws(self) -> "Factors":
        """Without what only the elimination needed."""
        system = System(terms=self.system.terms, aliases=self.system.aliases)
        return Factors(system, self.ranks, self.units, [], self.pivots)

    def open_front(self) -> None:
        """Start a triangle on the `columns`."""
        self.places.clear()
        self.cells.clear()
        for slot in range(len(self.columns)):
            self.slots[self.columns[slot]] = slot
            self.places.append(NONE)
        while len(self.incoming) <= len(self.columns):
            self.incoming.append(0.0)

    def absorb(self, row: Row) -> None:
        """Rotate a row into the triangle."""
        terms, incoming, cells = self.system.terms, self.incoming, self.cells
        first = width = len(self.columns)
        if self.operations > self.system.limit:
            raise TooLarge
        for i in range(row.start, row.stop):
            slot = self.slots[terms[i].variable]
            incoming[slot], first = terms[i].slope, min(first, slot)
        incoming[width] = row.constant
        for slot in range(first, width):
            entry = incoming[slot]
            if entry == 0:
                continue
            place = self.places[slot]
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
        unit = self.units[terms[row.start].variable]
        self.system.squares[unit] += incoming[width] * incoming[width]
        incoming[width] = 0.0

    def release(self, slot: int) -> Row:
        """One row of the triangle, as a sparse one."""
        terms, place, width = self.system.terms, self.places[slot] - slot, len(self.columns)
        start = len(terms)
        for k in range(slot, width):
            if self.cells[place + k] != 0:
                terms.append(Term(self.columns[k], self.cells[place + k]))
        return Row(start, len(terms), self.cells[place + width])

    def pivot(self, slot: int) -> None:
        """Eliminate the next variable, all of whose rows have been absorbed."""
        if slot == NONE or self.places[slot] == NONE:
            raise NotAffine  # it has no prior, or one that was lost to underflow
        self.keep_pivot(self.release(slot))

    def keep_pivot(self, row: Row) -> None:
        """Integrate over the first variable of a row, which is in no other."""
        self.system.log_scale += LOG_SQRT_2PI
        self.system.divide(abs(self.system.terms[row.start].slope))
        self.pivots.append(row)

    def eliminate_together(self) -> None:
        """Eliminate all the variables in one front, which needs no bookkeeping."""
        for variable in range(len(self.ranks)):
            self.columns.append(variable)
        self.open_front()
        for row in self.system.rows:
            self.absorb(row)
        for slot in range(len(self.ranks)):
            self.pivot(slot)


@dataclass
class Fronts:
    """Eliminates a sparse system front by front. A row waits at the first of its variables."""

    factors: Factors
    waiting: list[int]  # for each variable, the first row that waits there
    following: list[int] = field(default_factory=list)  # for each row, the next in its queue

    def queue(self, variable: int) -> None:
        """Have the system's next row wait at a variable."""
        self.following.append(self.waiting[variable])
        self.waiting[variable] = len(self.following) - 1

    def widen(self, variable: int, allowed: bool) -> bool:
        """Give the front columns for the rows that wait at a variable; or say whether it has."""
        factors, row = self.factors, self.waiting[variable]
        while row != NONE:
            for i in range(factors.system.rows[row].start, factors.system.rows[row].stop):
                other = factors.system.terms[i].variable
                if factors.slots[other] == NONE:
                    if not allowed:
                        return False
                    factors.slots[other] = 0
                    factors.columns.append(other)
            row = self.following[row]
        return True

    def eliminate_front(self) -> None:
        """Eliminate the next variable, and those after it that fit in the same front."""
        factors, done = self.factors, 0
        columns, rows, first = factors.columns, factors.system.rows, len(factors.pivots)
        columns.clear()
        self.widen(first, True)
        columns.sort()
        factors.open_front()
        while done == 0 or (
            done < len(columns)
            and columns[done] == first + done
            and self.widen(first + done, False)
        ):
            row = self.waiting[first + done]
            while row != NONE:
                factors.absorb(rows[row])
                row = self.following[row]
            factors.pivot(factors.slots[first + done])
            done += 1
        for slot in range(len(columns)):
            factors.slots[columns[slot]] = NONE
            if slot >= done and factors.places[slot] != NONE:
                rows.append(factors.release(slot))
                self.queue(columns[done])


@outlined
def factorise(system: System) -> Factors:
    """Integrate over all of a system's variables, into its scale. This uses up its rows."""
    terms, count = system.terms, len(system.singles)
    others = len(system.rows)
    system.add_pooled_rows()
    independent = others == 0 and len(system.rows) == count
    sparse = count > FEW and not independent
    ranks, units = system.ranks() if sparse else [count - 1 - i for i in range(count)], [0] * count
    for variable in range(count):
        units[ranks[variable]] = system.variables[variable].unit
    factors = Factors(system, ranks, units, [NONE] * count)
    largest = [0.0] * (count if system.flat else 0)
    for i in range(len(terms)):
        term = terms[i]
        terms[i] = Term(ranks[term.variable], term.slope)
        if system.flat:
            largest[term.variable] = max(largest[term.variable], abs(term.slope))
    if independent:
        for rank in range(count):
            factors.keep_pivot(system.rows[count - 1 - rank])
    elif sparse:
        fronts = Fronts(factors, [NONE] * count)
        for row in system.rows:
            fronts.queue(min(terms[i].variable for i in range(row.start, row.stop)))
        while len(factors.pivots) < count:
            fronts.eliminate_front()
    else:
        factors.eliminate_together()
    for variable in system.flat:
        if abs(terms[factors.pivots[ranks[variable]].start].slope) < DETERMINED * largest[variable]:
            raise NotAffine  # it is rounding error, and the posterior is improper
    return factors


@outlined
def log_density_of_draw(factors: Factors, key: int) -> float:
    """That of the draw whose noise has some key, without the variables that stand for totals.

    It is NaN if some other variable is fixed as tightly as those are.
    """
    terms, total, exact = factors.system.terms, 0.0, 0
    for rank, row in enumerate(factors.pivots):
        pivot = abs(terms[row.start].slope)
        if pivot > EXACT:
            total, exact = total + math.log(pivot * LEAST_SD), exact + 1
        else:
            total += math.log(pivot) - LOG_SQRT_2PI - 0.5 * normal_at(key, rank) ** 2
    return total if exact == len(factors.system.aliases) else math.nan


def draw(factors: Factors, values: list[float]) -> None:
    """Turn standard normal noise into a joint draw of the variables, which go by their ranks."""
    terms = factors.system.terms
    for rank in range(len(values) - 1, -1, -1):
        row = factors.pivots[rank]
        rest = values[rank] - row.constant
        for i in range(row.start + 1, row.stop):
            rest -= terms[i].slope * values[terms[i].variable]
        values[rank] = rest / terms[row.start].slope
