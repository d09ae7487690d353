"""An observed value as single observations, each with its own distribution. Some may be missing."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import add_in_any_order, compiled, is_opaque, with_fields
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.mixture import MixtureOf
from lazymc.distributions.shapes import (
    as_numbers,
    fits,
    is_sequence,
    pick,
    rows,
    shape_of,
    size_of,
    spread,
)
from lazymc.distributions.vectors import ArrayValued
from lazymc.errors import brief, fail


def is_missing(item: Any) -> bool:
    """Whether one item is None, NaN, masked, or the `NA` of pandas."""
    if isinstance(item, NUMBER):
        return bool(item != item)
    if compiled():
        return item is None
    return item is None or item is np.ma.masked or type(item).__name__ == "NAType"


def with_nans(value: Any) -> Any:
    """A number, or an array of numbers, with NaN for each one that is missing."""
    if is_opaque(value):
        return np.ma.filled(np.ma.asarray(value, dtype=float), math.nan)
    if not is_sequence(value):
        return math.nan if is_missing(value) else value
    if compiled():
        if isinstance(value, np.ndarray):
            return np.asarray(value)
        return np.asarray([1.0 * with_nans(item) for item in value])
    listed = isinstance(value, (list, tuple))
    if listed or np.ma.is_masked(value) or np.asarray(value).dtype.kind == "O":
        return as_numbers([with_nans(item) for item in rows(value)])
    return as_numbers(value)


def gives_numbers(dist: Distribution) -> bool:
    """Whether each value of a distribution is one number, so that an array holds many."""
    if isinstance(dist, MixtureOf):
        return gives_numbers(dist.components[0])
    if isinstance(dist, Categorical):
        return dist.values is None
    return not dist.whole_values


def gives_vectors(dist: Distribution) -> bool:
    """Whether each value of a distribution is an array of numbers."""
    if isinstance(dist, MixtureOf):
        return gives_vectors(dist.components[0])
    return isinstance(dist, ArrayValued)


def holds_many(dist: Distribution, value: Any) -> bool:
    """For a distribution of more than numbers: whether a value is a sequence of its values."""
    if isinstance(dist, MixtureOf):
        return holds_many(dist.components[0], value)
    if not (is_sequence(value) or is_opaque(value)):
        return False
    return dist.is_many(with_nans(value) if gives_vectors(dist) else value)


def elements(dist: Distribution, shape: Any) -> Callable[[int], Distribution]:
    """A function that gives the distribution of each element of a shape, in order."""
    if isinstance(dist, MixtureOf):
        parts = [elements(component, shape) for component in dist.components]
        return lambda i: with_fields(dist, components=[part(i) for part in parts])
    flat = dist.spread_parameters(shape)
    return lambda i: dist.element(flat, i)


def is_absent(dist: Distribution, item: Any) -> bool:
    """Whether one value of a distribution is missing. A vector must be so as a whole."""
    if not gives_vectors(dist):
        return is_missing(item)
    gaps = np.isnan(with_nans(item))
    if np.any(gaps) and not np.all(gaps):
        fail(
            f"only a part of the observed vector {brief(item)} is missing",
            "observe the rest under its own marginal distribution, or `sample` the missing part.",
        )
    return bool(np.all(gaps))


@dataclass(frozen=True)
class Weighted(Distribution):
    """What `observe` weighs by, if it has `weights` or is to skip missing values.

    The log density of a value that is skipped, or has weight 0, is 0 and is never worked out.
    """

    dist: Any
    weights: Any  # or None
    skip_missing: bool

    def log_likelihood(self, value: Any) -> float:
        total, (shape, term) = 0.0, self.terms(value)
        for i in range(size_of(shape)):
            total = add_in_any_order(total, term(i))
        return total

    def log_density(self, x: Any) -> float:
        return self.log_likelihood(x)

    def log_prob(self, x: Any) -> Any:
        shape, term = self.terms(x)
        result = np.empty(size_of(shape))
        for i in range(len(result)):
            result[i] = term(i)
        return result.reshape(shape)

    def terms(self, value: Any) -> tuple[Any, Callable[[int], float]]:
        """The shape of some observations, and a function that gives the log weight of each."""
        if gives_numbers(self.dist):
            numbers = with_nans(value)
            shape, flat = shape_of(numbers), spread(numbers, shape_of(numbers))
            return shape, self.term_of(shape, lambda i: pick(flat, i))
        if holds_many(self.dist, value):
            items = list(rows(value))
            return (len(items),), self.term_of((len(items),), lambda i: items[i])
        return (), self.term_of((), lambda i: value)

    def term_of(self, shape: Any, item: Callable[[int], Any]) -> Callable[[int], float]:
        element, weights = elements(self.dist, shape), spread_weights(self.weights, shape)

        def term(i: int) -> float:
            x, weight = item(i), pick(weights, i)
            if is_absent(self.dist, x):
                return 0.0 if self.skip_missing else math.nan
            if not 0 <= weight < math.inf:
                where = f" at position {i}" if shape else ""
                fail(f"the weight{where} must be finite and at least 0, not {weight}")
            return 0.0 if weight == 0 else float(weight * element(i).log_likelihood(x))

        return term

    def describe(self) -> str:
        return str(self.dist.describe())


def spread_weights(weights: Any, shape: Any) -> Any:
    """One weight for all elements of a shape, or one for each."""
    if weights is None:
        return 1.0
    numbers = with_nans(weights)
    if not fits(shape_of(numbers), shape):
        fail(
            f"`weights` of shape {shape_of(numbers)} do not match the shape {shape} of the "
            "observations",
            "give one weight, or one for each observation.",
        )
    return spread(numbers, shape)
