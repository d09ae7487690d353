"""A choice among listed values."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled, with_fields
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.parameters import NonNegative, Positive, blame_any
from lazymc.distributions.shapes import SEQUENCE, as_list, is_sequence, plain
from lazymc.distributions.tails import coordinate, is_count, log_or_minus_inf, normal_cdf
from lazymc.errors import Arithmetic, brief, fail

SOFTMAX = "make the weights from their logarithms, with `scipy.special.softmax`."


def check_weights(dist: Distribution, name: str, weights: Any) -> None:
    """Refuse anything but a flat sequence of weights that can be normalised."""
    if not (isinstance(weights, SEQUENCE) and len(weights) > 0 and isinstance(weights[0], NUMBER)):
        dist.refuse(f"`{name}` must be a flat sequence of one or more numbers")
    negative = any(weight < 0 for weight in weights) if compiled() else min(weights) < 0
    if negative or not 0 < sum(weights) < math.inf:
        reason = f"`{name}` must be finite, at least 0 and not all 0"
        dist.refuse(reason, arithmetic=blame_weights(weights))


def blame_weights(weights: Any) -> Arithmetic | None:
    """The limit of floats, if any, that could account for weights that cannot be normalised."""
    if all(0 <= weight < math.inf for weight in weights):
        return blame_any([sum(map(plain, weights))], Positive)
    return blame_any(weights, NonNegative)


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

    `from_normal` and `to_normal` speak of positions in `values`.
    """

    probs: Any
    values: Any = None
    stable_spelling: ClassVar[str] = "give the log weights, as in `Categorical(logits=eta)`."
    discrete: ClassVar[bool] = True
    whole_values: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not compiled() and not isinstance(self.probs, (list, tuple)):
            object.__setattr__(self, "probs", as_list(self.probs))
        if not compiled() and any(isinstance(weight, str) for weight in self.probs[:1]):
            self.refuse("its weights come first", "write `Categorical([1] * len(values), values)`.")
        check_weights(self, "probs", self.probs)
        if self.values is not None:
            if not compiled() and not isinstance(self.values, SEQUENCE):
                object.__setattr__(self, "values", as_list(self.values))
            if len(self.values) != len(self.probs):
                self.refuse("`probs` and `values` must have the same length")

    def log_density(self, x: Any) -> float:
        weight = 0.0
        if self.values is not None:
            for index in range(len(self.probs)):
                if same(self.values[index], x):
                    weight += self.probs[index]
        elif not isinstance(x, NUMBER):
            fail(f"expected a number, but found {brief(x)}", "give `Categorical` its `values`.")
        elif is_count(float(x)) and x < len(self.probs):
            weight += self.probs[int(x)]
        return log_or_minus_inf(weight / sum(self.probs))

    def from_normal(self, z: float) -> int:
        probs = self.probs
        remaining = normal_cdf(-abs(z)) * sum(probs)
        index, step = (0, 1) if z <= 0 else (len(probs) - 1, -1)
        while remaining > probs[index] or probs[index] == 0:  # it stops by half the total weight
            remaining -= probs[index]
            index += step
        return index

    def to_normal(self, x: float) -> float:
        below = above = 0.0
        for index, weight in enumerate(self.probs):
            if index <= x:
                below += weight
            else:
                above += weight
        return coordinate(below, above)

    def remembered(self) -> bool:
        return self.values is None

    def compose(self, site: Site) -> Any:
        if self.values is None:
            return site.choose(0, self)
        return self.values[site.choose(0, with_fields(self, values=None))]

    def decompose(self, value: Any) -> list[float]:
        if self.values is None:
            return [float(value)]
        for index in range(len(self.probs)):
            if self.probs[index] > 0 and same(self.values[index], value):
                return [float(index)]
        fail(f"{self.describe()} cannot start at {brief(value)}")

    def is_many(self, x: Any) -> bool:
        if self.values is not None and isinstance(x, SEQUENCE):
            for value in self.values:
                if isinstance(value, SEQUENCE) and is_like(x, value):
                    return False
        return is_sequence(x)
