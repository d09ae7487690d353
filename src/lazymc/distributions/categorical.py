"""A choice among listed values."""

import math
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.shapes import (
    SEQUENCE,
    as_list,
    as_numbers,
    common_shape,
    is_sequence,
    plain,
    rows,
    shape_of,
    size_of,
)
from lazymc.distributions.tails import (
    coordinate,
    is_count,
    log_add,
    log_expit,
    log_odds_coordinate,
    log_or_minus_inf,
    normal_cdf,
)
from lazymc.distributions.weights import (
    as_weights,
    check_logits,
    check_weights,
    log_share,
    log_total_weight,
    row_numbers,
    row_of,
)
from lazymc.errors import brief, fail


def depth(value: Any) -> int:
    """How many sequences deep the first item of a value lies."""
    if isinstance(value, SEQUENCE):
        return 1 + depth(value[0]) if len(value) > 0 else 1
    return 0


def is_like(x: Any, value: Any) -> bool:
    """Whether a sequence is one value like this one, rather than a sequence of none or more."""
    return depth(x) <= depth(value) and (len(x) > 0 or len(value) == 0)


def same(one: Any, other: Any) -> bool:
    """Whether two values are equal, taking lists, tuples and arrays alike."""
    if isinstance(one, tuple) and isinstance(other, tuple):
        return one == other
    if isinstance(one, SEQUENCE) and isinstance(other, SEQUENCE):
        return len(one) == len(other) == sum([int(same(a, b)) for a, b in zip(one, other)])
    return not (isinstance(one, SEQUENCE) or isinstance(other, SEQUENCE)) and bool(one == other)


@dataclass(frozen=True)
class Categorical(Distribution):
    """One of `values`, or else of 0, 1, 2, ..., with chances in proportion to `probs`.

    `logits`, the logarithms of the weights, may be given in place of `probs`. A matrix of either
    stands for one distribution for each row. The one parameter that broadcasts is then the number
    of the row. `from_normal` and `to_normal` speak of positions in `values`.
    """

    probs: Any = None
    values: Any = None
    logits: Any = field(default=None, kw_only=True)
    stable_spelling: ClassVar[str] = "give the log weights, as in `Categorical(logits=eta)`."
    discrete: ClassVar[bool] = True
    whole_values: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if (self.probs is None) == (self.logits is None):
            self.refuse("give exactly one of `probs` and `logits=`")
        if not compiled():
            probs = self.probs
            if not (type(probs) is list and probs and isinstance(probs[0], (float, int))):
                object.__setattr__(self, "probs", as_weights(probs))
                object.__setattr__(self, "logits", as_weights(self.logits))
                if any(isinstance(weight, str) for weight in self.table()[:1]):
                    fix = "write `Categorical([1] * len(values), values)`."
                    self.refuse("its weights come first", fix)
            if self.values is not None and not isinstance(self.values, SEQUENCE):
                object.__setattr__(self, "values", as_list(self.values))
        if self.batched():
            table = as_numbers(self.table())
            for row in table.reshape(size_of(table.shape[:-1]), table.shape[-1]):
                self.check_row(row)
        else:
            self.check_row(self.logits if self.probs is None else self.probs)

    def check_row(self, row: Any) -> None:
        if self.logits is None:
            check_weights(self, "probs", row)
        else:
            check_logits(self, row)
        if self.values is not None and len(self.values) != len(row):
            self.refuse("its weights and `values` must have the same length")

    def table(self) -> Any:
        """`probs` or `logits`, whichever was given."""
        return self.logits if self.probs is None else self.probs

    def weights(self) -> Any:
        """Numbers in proportion to the chances."""
        if self.logits is None:
            return self.probs
        top = max(self.logits)
        return [math.exp(logit - top) for logit in self.logits]

    # --- One row -------------------------------------------------------------------------------

    def log_density(self, x: Any) -> float:
        if self.values is None and not isinstance(x, NUMBER):
            fail(f"expected a number, but found {brief(x)}", "give `Categorical` its `values`.")
        if self.logits is not None:
            if self.values is None and is_count(float(x)) and x < len(self.logits):
                return log_share(self.logits, int(x))
            return self.logit_of(x) - log_total_weight(self.logits)
        weight = 0.0
        if self.values is not None:
            for index in range(len(self.probs)):
                if same(self.values[index], x):
                    weight += self.probs[index]
        elif is_count(float(x)) and x < len(self.probs):
            weight += self.probs[int(x)]
        return log_or_minus_inf(weight / sum(self.probs))

    def logit_of(self, x: Any) -> float:
        """The log weight of a value."""
        if self.values is None:
            listed = is_count(float(x)) and x < len(self.logits)
            return float(self.logits[int(x)]) if listed else -math.inf
        logit = -math.inf
        for index in range(len(self.logits)):
            if same(self.values[index], x):
                logit = log_add(logit, float(self.logits[index]))
        return logit

    def from_normal(self, z: float) -> int:
        probs = self.probs if self.logits is None else self.weights()
        remaining = normal_cdf(-abs(z)) * sum(probs)
        index, step = (0, 1) if z <= 0 else (len(probs) - 1, -1)
        while remaining > probs[index] or probs[index] == 0:  # it stops by half the total weight
            remaining -= probs[index]
            index += step
        return index

    def to_normal(self, x: float) -> float:
        if self.logits is not None:
            return log_odds_coordinate(with_fields(self, values=None).log_odds(x))
        below = above = 0.0
        for index, weight in enumerate(self.probs):
            if index <= x:
                below += weight
            else:
                above += weight
        return coordinate(below, above)

    def log_below(self, x: float) -> float:
        return log_expit(self.log_odds(x))

    def log_above(self, x: float) -> float:
        return log_expit(-self.log_odds(x))

    def log_odds(self, x: float) -> float:
        """Of a value up to `x` against one above it."""
        below = above = -math.inf
        for index, number in enumerate(self.table()):
            value = index if self.values is None else self.values[index]
            if not isinstance(value, NUMBER):
                fail(
                    f"{self.describe()} has no `log_cdf` or `log_sf`, as its values are no numbers"
                )
            logit = log_or_minus_inf(number) if self.logits is None else float(number)
            if value <= x:
                below = log_add(below, logit)
            else:
                above = log_add(above, logit)
        return below - above

    def remembered(self) -> bool:
        return self.values is None

    def compose(self, site: Site) -> Any:
        if self.logits is not None and type(self) is Categorical:
            position = site.choose(0, LogitCategorical(logits=self.logits))
        else:
            position = site.choose(
                0, self if self.values is None else with_fields(self, values=None)
            )
        return position if self.values is None else self.values[position]

    def decompose(self, value: Any) -> list[float]:
        if self.values is None:
            return [float(value)]
        for index, weight in enumerate(self.weights()):
            if weight > 0 and same(self.values[index], value):
                return [float(index)]
        fail(f"{self.describe()} cannot start at {brief(value)}")

    def is_many(self, x: Any) -> bool:
        if self.values is not None and isinstance(x, SEQUENCE):
            for value in self.values:
                if isinstance(value, SEQUENCE) and is_like(x, value):
                    return False
        return is_sequence(x)

    # --- Many rows -----------------------------------------------------------------------------

    def batched(self) -> bool:
        table = self.logits if self.probs is None else self.probs
        if isinstance(table, np.ndarray):
            return table.ndim > 1
        if compiled():
            return isinstance(table[0], SEQUENCE)
        return False

    def parameters(self) -> tuple[Any, ...]:
        return (row_numbers(self.table()),) if self.batched() else ()

    def with_parameters(self, values: tuple[Any, ...]) -> "Categorical":
        if len(values) == 0 or not isinstance(values[0], NUMBER):
            return self
        number = int(values[0])
        return with_fields(
            self, probs=row_of(self.probs, number), logits=row_of(self.logits, number)
        )

    def log_prob(self, x: Any) -> Any:
        if not self.batched():
            return Distribution.log_prob(self, x)
        if self.values is None:
            return self.log_densities_in_turn(x, common_shape((x, *self.parameters())))
        return self.log_masses_by_row(x if self.is_many(x) else [x] * len(self.table()))

    def log_likelihood(self, value: Any) -> float:
        if not compiled() and isinstance(value, (int, np.integer)) and not self.batched():
            return self.log_density(plain(value))  # the commonest case, in half the time
        if not self.batched():
            if self.logits is not None and self.values is None and isinstance(value, np.ndarray):
                return self.log_likelihood_by_logits(as_numbers(value).ravel())
            return Distribution.log_likelihood(self, value)
        if self.values is None:
            return float(self.log_densities_in_turn(value, shape_of(value)).sum())
        return float(self.log_masses_by_row(value if self.is_many(value) else [value]).sum())

    def log_likelihood_by_logits(self, xs: Any) -> float:
        """For many values under one row, whose total weight is then found once."""
        total = -len(xs) * log_total_weight(self.logits)
        for x in xs:
            total += self.logit_of(x) if x == x else math.nan
        return total

    def log_masses_by_row(self, xs: Any) -> Any:
        """The log mass of each of a sequence of `values`, under its own row."""
        flat = self.spread_parameters((len(xs),))
        masses = [self.element(flat, i).log_density_or_nan(x) for i, x in enumerate(rows(xs))]
        return np.asarray(masses)


class LogitCategorical(Categorical):
    """The choice that `Categorical(logits=)` makes. A plain `Categorical` choice has `probs`."""
