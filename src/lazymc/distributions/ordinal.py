"""The distribution of ordered categories, as of the answers to a question with a scale."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import special

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, intercepted, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import Real, blame_any, blame_order
from lazymc.distributions.shapes import (
    SEQUENCE,
    as_numbers,
    common_shape,
    pick,
    size_of,
)
from lazymc.distributions.tails import (
    is_count,
    log_expit,
    log_normal_cdf,
    log_odds_coordinate,
    log_or_minus_inf,
)
from lazymc.distributions.weights import as_weights, row_numbers, row_of
from lazymc.errors import brief

IN_ORDER = (
    "draw them in order, as in `sample(Ordered(Normal(0, 5), size))`, or add up positive gaps."
)


@dataclass(frozen=True)
class OrderedLogistic(Distribution):
    """How many of the increasing `cuts` lie below a value from Logistic(eta, 1).

    A matrix of cuts stands for one distribution for each row, as in `Categorical`.
    """

    eta: Real
    cuts: Any
    discrete: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not compiled():
            self.simplify_parameters()
            if (table := as_numbers(self.cuts)).ndim == 0 or table.size == 0:
                self.refuse("`cuts` must be a sequence of one or more numbers")
            object.__setattr__(self, "cuts", as_weights(self.cuts))
            common_shape(self.parameters())
        if not np.isfinite(as_numbers(self.eta)).all():
            self.refuse("`eta` must be a finite number", "", blame_any(np.ravel(self.eta), Real))
        if self.has_rows():
            table = as_numbers(self.cuts)
            for row in table.reshape(size_of(table.shape[:-1]), table.shape[-1]):
                self.check_cuts(row)
        else:
            self.check_cuts(self.cuts)

    def check_cuts(self, cuts: Any) -> None:
        for cut in cuts:
            if not math.isfinite(cut):
                self.refuse("`cuts` must be finite", arithmetic=blame_any(cuts, Real))
        for k in range(1, len(cuts)):
            if cuts[k - 1] > cuts[k]:
                self.refuse(
                    f"`cuts` must be in increasing order, but {brief(cuts[k - 1])} at position "
                    f"{k - 1} is followed by {brief(cuts[k])}",
                    IN_ORDER,
                    blame_order(cuts[k - 1], cuts[k]),
                )

    def log_density(self, x: float) -> float:
        """The difference of two logistic tails is a product, in which nothing cancels."""
        if not (is_count(x) and x <= len(self.cuts)):
            return -math.inf
        return self.log_above(x - 1) + self.log_below(x) + self.log_width(int(x))

    def log_width(self, category: int) -> float:
        """The factor of a category's mass that depends on the gap between its cuts alone."""
        if not 0 < category < len(self.cuts):
            return 0.0
        gap = float(self.cuts[category]) - float(self.cuts[category - 1])
        return log_or_minus_inf(-math.expm1(-gap))

    def log_total(self, flat: Any, xs: Any, count: int) -> float:
        """In loops that vectorise, if all values have the same cuts."""
        if type(self) is not OrderedLogistic or self.has_rows() or intercepted():
            return super().log_total(flat, xs, count)
        widths = [self.log_width(k) for k in range(len(self.cuts) + 1)]
        ends = [-math.inf, *[float(cut) for cut in self.cuts], math.inf]
        total, odds = 0.0, np.empty(2 * count)
        for i in range(count):
            x, eta = pick(xs, i), pick(flat[0], i)
            if not (0 <= x < len(widths) and x == int(x)):
                return super().log_total(flat, xs, count)
            odds[2 * i], odds[2 * i + 1] = eta - ends[int(x)], ends[int(x) + 1] - eta
            total += widths[int(x)]
        return total + float(np.sum(special.log_expit(odds)))

    def from_normal(self, z: float) -> int:
        latent = self.eta + (log_normal_cdf(z) - log_normal_cdf(-z))
        count = 0
        for cut in self.cuts:
            count += int(cut < latent)
        return count

    def to_normal(self, x: float) -> float:
        if not 0 <= x < len(self.cuts):
            return -math.inf if x < 0 else math.inf
        return log_odds_coordinate(self.log_odds(x))

    def log_below(self, x: float) -> float:
        if not 0 <= x < len(self.cuts):
            return -math.inf if x < 0 else 0.0
        return log_expit(self.log_odds(x))

    def log_above(self, x: float) -> float:
        if not 0 <= x < len(self.cuts):
            return 0.0 if x < 0 else -math.inf
        return log_expit(-self.log_odds(x))

    def log_odds(self, x: float) -> float:
        """Of a category up to `x`, which is not the last, against one above it."""
        return float(self.cuts[int(x)]) - float(self.eta)

    def remembered(self) -> bool:
        return False

    # --- Many elements -------------------------------------------------------------------------

    def has_rows(self) -> bool:
        """Whether `cuts` has a row for each element."""
        if isinstance(self.cuts, np.ndarray):
            return self.cuts.ndim > 1
        return isinstance(self.cuts[0], SEQUENCE)

    def batched(self) -> bool:
        return not isinstance(self.eta, NUMBER) or self.has_rows()

    def parameters(self) -> tuple[Any, ...]:
        return (self.eta, row_numbers(self.cuts)) if self.has_rows() else (self.eta,)

    def with_parameters(self, values: tuple[Any, ...]) -> "OrderedLogistic":
        if self.has_rows() and isinstance(values[1], NUMBER):
            return with_fields(self, eta=values[0], cuts=row_of(self.cuts, int(values[1])))
        return with_fields(self, eta=values[0])
