"""The normal unknowns of a run, and the product of the densities that bear on them."""

import math
from dataclasses import field

from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.transforms.conjugacy.forms import Affine, NotAffine, Term, new_terms
from lazymc.transforms.conjugacy.grouping import NONE, Moments

HUB = 4  # a variable in this many times as many rows as the average is eliminated late
LONG = 8  # terms
LEAST_SD = 1e-150  # keeps the entries finite
MODERATE = 1e70  # numbers within this factor of 1 can be squared, and those squares multiplied
KNOWN = 0  # the unit of a density whose standard deviation is a number


class TooLarge(Exception):
    """A system has gone past its limit."""


@dataclass(frozen=True, slots=True)
class Row:
    """A constant plus a stretch of a system's terms. The squares of rows are to be summed."""

    start: int
    stop: int
    constant: float


@dataclass(slots=True)
class Variable:
    """What the rows that have no other term say of an unknown: a normal likelihood."""

    unit: int
    precision: float = 0.0
    mean: float = 0.0

    def pool(self, slope: float, constant: float) -> float:
        """Take in a row, and give what it adds to the least sum of squares (West 1979)."""
        precision, mean, before = slope * slope, -constant / slope, self.precision
        residual = slope * self.mean + constant
        self.precision = total = before + precision
        self.mean = before / total * self.mean + precision / total * mean
        return before / total * residual * residual


@dataclass(slots=True)
class Streak(Moments):
    """Successive rows that differ only in their constants, whose moments these are.

    Its `leader` is their one variable. Adding to it takes no division and no logarithm.
    """

    slope: float = 0.0
    sd: float = 0.0


@dataclass
class System:
    """The unknowns of one run, and the densities that bear on them.

    A density's standard deviation is a multiple of a *unit*, which is 1 or else an unknown. All the
    densities that bear on a variable have one unit, so the integral is that for units of 1, with
    the squares of each unit kept apart.
    """

    singles: list[Term] = field(default_factory=new_terms)  # one for each variable
    variables: list[Variable] = field(default_factory=roomy_list)
    squares: list[float] = field(default_factory=lambda: [0.0])  # of the residuals, by unit
    sums: list[Term] = field(default_factory=new_terms)
    terms: list[Term] = field(default_factory=new_terms)  # of the rows
    rows: list[Row] = field(default_factory=roomy_list)
    aliases: list[int] = field(default_factory=list)  # the variables that only stand for a total
    flat: list[int] = field(default_factory=list)  # and those that have no prior
    streak: Streak = field(default_factory=lambda: Streak(NONE, 0.0))  # not yet pooled
    log_scale: float = 0.0  # the factor outside the integral is `exp(log_scale) / divisor`
    divisor: float = 1.0
    limit: float = math.inf  # on its terms, and on the operations that factorise it

    def unknown(self, unit: int) -> Affine:
        """A new variable."""
        variable = len(self.singles)
        self.singles.append(Term(variable, 1.0))
        self.variables.append(Variable(unit))
        return Affine(self, self.singles, variable, variable + 1, 1.0, 0.0)

    @outlined
    def add(self, a: Affine, b: Affine) -> Affine:
        """The sum of two forms.

        A long total of fresh choices, such as a random walk, gets a variable of its own now and
        then. That keeps the rows short, at the price of one row that holds to within `LEAST_SD`.
        """
        if a.stop - a.start < b.stop - b.start:
            a, b = b, a
        if b.start == b.stop:
            return a.placed(a.scale, a.constant + b.constant)
        fresh = b.terms is self.singles and b.stop == len(self.singles)
        if fresh and a.stop - a.start >= LONG and a.terms[a.stop - 1].variable < b.start:
            unit = self.variables[a.terms[a.start].variable].unit
            total = self.unknown(unit)
            self.aliases.append(total.start)
            self.add_density(self.merge(a.placed(-a.scale, 0.0), total), LEAST_SD, unit)
            return self.merge(b, total.placed(1.0, a.constant))
        return self.merge(a, b)

    @outlined
    def merge(self, a: Affine, b: Affine) -> Affine:
        """Add term by term. The latest sum grows in place, so a running total is not copied."""
        sums, start, i, j = self.sums, len(self.sums), a.start, b.start
        latest = a.terms is sums and a.stop == start and a.scale == 1
        if latest and sums[start - 1].variable < b.terms[j].variable:
            start, i = i, a.stop
        while i < a.stop or j < b.stop:
            from_a = j == b.stop or (i < a.stop and a.terms[i].variable <= b.terms[j].variable)
            variable, slope = a.terms[i].variable if from_a else b.terms[j].variable, 0.0
            if from_a:
                slope = a.scale * a.terms[i].slope
                i += 1
            if j < b.stop and b.terms[j].variable == variable:
                slope += b.scale * b.terms[j].slope
                j += 1
            sums.append(Term(variable, slope))
        return Affine(self, sums, start, len(sums), 1.0, a.constant + b.constant)

    def size(self) -> int:
        """The number of terms that have been written down."""
        return len(self.sums) + len(self.terms)

    def divide(self, number: float) -> None:
        """Divide the integral by a positive number. A logarithm is seldom needed."""
        product = self.divisor * number
        if 1e-100 < product < 1e100:
            self.divisor = product
        else:
            self.log_scale -= math.log(self.divisor) + math.log(number)
            self.divisor = 1.0

    def normalise(self, sd: float) -> float:
        """Multiply by the peak of a normal density, and give the inverse of its scale."""
        sd = max(sd, LEAST_SD)
        self.divide(sd)
        self.log_scale -= LOG_SQRT_2PI
        return 1 / sd

    def add_density(self, residual: Affine, sd: float, unit: int) -> None:
        """Multiply by the density of a form under a normal with mean 0."""
        if not (math.isfinite(residual.constant) and math.isfinite(residual.scale)):
            raise NotAffine  # the model as written will report it
        if residual.stop == residual.start + 1:
            term, streak = residual.terms[residual.start], self.streak
            slope, constant = residual.scale * term.slope, residual.constant
            if self.variables[term.variable].unit == unit and abs(constant) < MODERATE * sd:
                if term.variable == streak.leader and slope == streak.slope and sd == streak.sd:
                    streak.add(constant)
                    return
                if (
                    sd < MODERATE * abs(slope)
                    and abs(slope) < MODERATE * sd
                    and 1 / MODERATE < sd < MODERATE
                ):
                    self.end_streak()
                    streak.leader, streak.slope, streak.sd = term.variable, slope, sd
                    streak.origin, streak.count = constant, 1
                    return
        self.add_row(residual, sd, unit)

    @outlined
    def end_streak(self) -> None:
        streak = self.streak
        if streak.count:
            variable, sd, constant = self.variables[streak.leader], streak.sd, streak.origin
            if streak.count > 1:
                sd = self.add_scatter(streak.count, streak.scatter(), sd, variable.unit)
                constant = streak.mean()
            inverse = self.normalise(sd)
            self.squares[variable.unit] += variable.pool(streak.slope * inverse, constant * inverse)
            streak.leader, streak.count, streak.total, streak.squares = NONE, 0, 0.0, 0.0

    def add_scatter(self, count: int, scatter: float, sd: float, unit: int) -> float:
        """Multiply by the density of some normals given their mean, and give the scale of that."""
        sd, root = max(sd, LEAST_SD), math.sqrt(count)
        self.squares[unit] += scatter / sd / sd
        self.log_scale -= (count - 1) * (math.log(sd) + LOG_SQRT_2PI)
        self.divide(root)
        return sd / root

    @outlined
    def add_row(self, residual: Affine, sd: float, unit: int) -> None:
        terms, start, inverse = self.terms, len(self.terms), self.normalise(sd)
        scale, constant = residual.scale * inverse, residual.constant * inverse
        if residual.start == residual.stop:
            self.squares[unit] += constant * constant
            return
        for i in range(residual.start, residual.stop):
            term = residual.terms[i]
            if self.variables[term.variable].unit != unit:
                raise NotAffine
            terms.append(Term(term.variable, scale * term.slope))
        self.rows.append(Row(start, len(terms), constant))
        if self.size() > self.limit:
            raise TooLarge

    def add_pooled_rows(self) -> None:
        """Give each variable one row for all those that it has pooled."""
        self.end_streak()
        terms = self.terms
        for i, variable in enumerate(self.variables):
            if variable.precision > 0:
                slope = math.sqrt(variable.precision)
                self.rows.append(Row(len(terms), len(terms) + 1, -slope * variable.mean))
                terms.append(Term(i, slope))

    def ranks(self) -> list[int]:
        """The turn on which each variable is eliminated: children before parents, and hubs last."""
        count = len(self.singles)
        degrees, ranks, rank = [0] * count, [0] * count, 0
        for term in self.terms:
            degrees[term.variable] += 1
        for variable in self.aliases:
            degrees[variable] = 0
        for late in range(2):
            for variable in range(count - 1, -1, -1):
                if (degrees[variable] * count > HUB * len(self.terms)) == late:
                    ranks[variable] = rank
                    rank += 1
        return ranks
