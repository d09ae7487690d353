"""The normal unknowns of a run, and the product of the densities that bear on them."""

import math
from dataclasses import dataclass, field

from lazymc.compiler.library.lists import roomy_list
from lazymc.compiler.primitives import outlined
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.transforms.conjugacy.forms import Affine, NotAffine, Term, new_terms

HUB = 4  # a variable in this many times as many rows as the average is eliminated late
LONG = 8  # terms
LEAST_SD = 1e-150  # keeps the entries finite


class TooLarge(Exception):
    """A system has gone past its limit."""


@dataclass(frozen=True, slots=True)
class Row:
    """A constant plus a stretch of a system's terms. The squares of rows are to be summed."""

    start: int
    stop: int
    constant: float


@dataclass
class System:
    """The unknowns of one run, and the densities that bear on them."""

    singles: list[Term] = field(default_factory=new_terms)  # one for each variable
    sums: list[Term] = field(default_factory=new_terms)
    terms: list[Term] = field(default_factory=new_terms)  # of the rows
    rows: list[Row] = field(default_factory=roomy_list)
    aliases: list[int] = field(default_factory=list)  # the variables that only stand for a total
    flat: list[int] = field(default_factory=list)  # and those that have no prior
    log_scale: float = 0.0  # the factor outside the integral is `exp(log_scale) / divisor`
    divisor: float = 1.0
    limit: float = math.inf  # on its terms, and on the operations that factorise it

    def unknown(self) -> Affine:
        """A new variable."""
        variable = len(self.singles)
        self.singles.append(Term(variable, 1.0))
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
            total = self.unknown()
            self.aliases.append(total.start)
            self.add_density(self.merge(a.placed(-a.scale, 0.0), total), LEAST_SD)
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

    def add_density(self, residual: Affine, sd: float) -> None:
        """Multiply by the density of a form under a normal with mean 0."""
        if not (math.isfinite(residual.constant) and math.isfinite(residual.scale)):
            raise NotAffine  # the model as written will report it
        sd, terms, start = max(sd, LEAST_SD), self.terms, len(self.terms)
        self.divide(sd)
        self.log_scale -= LOG_SQRT_2PI
        scale, constant = residual.scale / sd, residual.constant / sd
        if residual.start == residual.stop:
            self.log_scale -= 0.5 * constant * constant
            return
        for i in range(residual.start, residual.stop):
            term = residual.terms[i]
            terms.append(Term(term.variable, scale * term.slope))
        self.rows.append(Row(start, len(terms), constant))
        if self.size() > self.limit:
            raise TooLarge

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
