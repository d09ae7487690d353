"""The normal unknowns of a run, and the product of the densities that bear on them."""

import math
from dataclasses import dataclass, field

from lazymc.compiler.primitives import outlined
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.transforms.linear.forms import Affine, NotAffine, Terms

HUB = 4  # a variable in this many times as many rows as the average is eliminated late
LONG = 8  # terms
LEAST_SD = 1e-150  # keeps the entries finite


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
    aliases: list[bool] = field(default_factory=list)  # whether it only stands for a total
    flat: list[int] = field(default_factory=list)  # the variables that have no prior
    log_scale: float = 0.0  # of the densities' constant factors
    limit: float = math.inf  # on its terms, and on the operations that factorise it
    last_sd: float = 1.0
    last_log_sd: float = 0.0

    def unknown(self) -> Affine:
        """A new variable."""
        variable = len(self.degrees)
        self.singles.add(variable, 1.0)
        self.degrees.append(0)
        self.aliases.append(False)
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
        fresh = b.terms is self.singles and b.stop == len(self.degrees)
        if fresh and a.stop - a.start >= LONG and a.terms.variables[a.stop - 1] < b.start:
            total = self.unknown()
            self.aliases[total.start] = True
            self.add_density(self.merge(a.placed(-a.scale, 0.0), total), LEAST_SD)
            return self.merge(b, total.placed(1.0, a.constant))
        return self.merge(a, b)

    @outlined
    def merge(self, a: Affine, b: Affine) -> Affine:
        """Add term by term. The latest sum grows in place, so a running total is not copied."""
        sums, left, right = self.sums, a.terms.variables, b.terms.variables
        start, i, j = len(sums.variables), a.start, b.start
        if a.terms is sums and a.stop == start and a.scale == 1 and left[start - 1] < right[j]:
            start, i = i, a.stop
        while i < a.stop or j < b.stop:
            from_a = j == b.stop or (i < a.stop and left[i] <= right[j])
            variable, slope = left[i] if from_a else right[j], 0.0
            if from_a:
                slope = a.scale * a.terms.slopes[i]
                i += 1
            if j < b.stop and right[j] == variable:
                slope += b.scale * b.terms.slopes[j]
                j += 1
            sums.add(variable, slope)
        return Affine(self, sums, start, len(sums.variables), 1.0, a.constant + b.constant)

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
        if residual.start == residual.stop:
            self.log_scale -= 0.5 * (residual.constant / sd) * (residual.constant / sd)
            return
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
                hub = self.degrees[variable] * count > HUB * len(self.rows.terms.variables)
                if (hub and not self.aliases[variable]) == late:
                    ranks[variable] = rank
                    rank += 1
        return ranks
