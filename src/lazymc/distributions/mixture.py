"""Finite mixtures of other distributions."""

import math
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from scipy import special

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import (
    compiled,
    folded,
    intercepted,
    remembered,
    sum_of_logs,
    text_code,
)
from lazymc.deferred import dataclass
from lazymc.distributions.base import ComponentSite, Distribution, Site
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.cumulative import BELOW, log_tails
from lazymc.distributions.shapes import SEQUENCE, as_list, has_nan, shape_of
from lazymc.distributions.tails import (
    NEAR_TINY,
    exp_or_inf,
    log_add,
    log_or_minus_inf,
)
from lazymc.distributions.vectors import VectorValued
from lazymc.distributions.weights import SOFTMAX, check_weights
from lazymc.errors import fail


@dataclass(frozen=True)
class MixtureOf(Distribution):
    """A value from one of `components`, picked in proportion to `weights` (by default equal)."""

    components: Any
    weights: Any = None
    stable_spelling: ClassVar[str] = SOFTMAX
    whole_values: ClassVar[bool] = True
    has_point_masses: ClassVar[bool] = True

    def check(self) -> None:
        if not compiled():
            for name in ("components", "weights"):
                if getattr(self, name) is not None:
                    object.__setattr__(self, name, as_list(getattr(self, name)))
            if not all(isinstance(item, Distribution) for item in self.components or [None]):
                self.refuse("`components` must be a sequence of one or more distributions")
        if self.weights is not None:
            check_weights(self, "weights", self.weights)
            if len(self.weights) != len(self.components):
                self.refuse("`components` and `weights` must have the same length")

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return all(component.discrete for component in self.components)

    def shares(self) -> list[float]:
        """The probability of each component."""
        if self.weights is None:
            return [1.0 / len(self.components)] * len(self.components)
        total = sum(self.weights)
        return [weight / total for weight in self.weights]

    def log_terms(self, x: Any) -> list[Any]:
        """The log joint density of each component and `x`.

        A continuous draw is never exactly on a point mass, so there a density counts for nothing.
        That holds even if the point's weight is 0: runs must all be weighed in the same units.
        """
        shares = self.shares()
        terms = [
            log_or_minus_inf(shares[index]) + self.components[index].log_prob(x)
            for index in range(len(shares))
        ]
        for component in self.components:
            if (component.discrete or component.has_point_masses) and not self.discrete:
                anywhere = has_point_mass(self, x)
                return [
                    kept_if(has_point_mass(self.components[index], x) == anywhere, terms[index])
                    for index in range(len(terms))
                ]
        return terms

    def log_density(self, x: Any) -> float:
        return float(self.log_prob(x))

    def is_point_mass(self, x: float) -> bool:
        return bool(has_point_mass(self, x))

    def resolves(self, x: float) -> bool:
        return self.discrete or not self.is_point_mass(x)

    def log_prob(self, x: Any) -> Any:
        if compiled() and not intercepted() and isinstance(x, NUMBER) and self.adds_densities():
            total = weights = 0.0
            for index in range(len(self.components)):
                weight = 1.0 if self.weights is None else self.weights[index]
                if isinstance(log_prob := self.components[index].log_prob(x), NUMBER):
                    total, weights = total + weight * exp_or_inf(float(log_prob)), weights + weight
            if min(total, total / weights) > NEAR_TINY and total < math.inf:
                return math.log(total / weights)
        return log_sum(self.log_terms(x))

    def log_cdf(self, x: Any) -> Any:
        return special.log_expit(self.log_odds(x))

    def log_sf(self, x: Any) -> Any:
        return special.log_expit(-self.log_odds(x))

    def log_below(self, x: float) -> float:
        return float(self.log_cdf(x))

    def log_above(self, x: float) -> float:
        return float(self.log_sf(x))

    def log_odds(self, x: Any) -> Any:
        """Of a value up to `x` against one above it. Both tails keep their digits in this form."""
        logs, each = (
            [log_or_minus_inf(share) for share in self.shares()],
            range(len(self.components)),
        )
        below = log_sum([logs[index] + self.components[index].log_cdf(x) for index in each])
        return below - log_sum([logs[index] + self.components[index].log_sf(x) for index in each])

    def log_likelihood(self, value: Any) -> float:
        vector = isinstance(value, np.ndarray) and value.ndim == 1
        if compiled() and not intercepted() and vector and self.adds_densities():
            return self.log_likelihood_by_densities(value)
        if has_nan(value):
            return math.nan
        for component in self.components:
            if component.batched():
                shape = (
                    shape_of(value)[:-1] if isinstance(component, VectorValued) else shape_of(value)
                )
                component.spread_parameters(shape)  # refuses what does not fit the value
        log_probs = self.log_prob(value)
        return float(np.sum(log_probs) if isinstance(log_probs, SEQUENCE) else log_probs)

    def adds_densities(self) -> bool:
        """Whether the components are distributions of one number, all discrete or else none."""
        if self.components[0].whole_values or self.components[0].batched():
            return False  # while compiling, if the components are of one type
        for component in self.components:
            if component.whole_values or component.batched():
                return False
            if (component.discrete or component.has_point_masses) and not self.discrete:
                return False
        return True

    def log_likelihood_by_densities(self, xs: Any) -> float:
        """That of a vector, with logarithms only for the elements that floats need them for."""
        shares, totals, rest = self.shares(), np.zeros(len(xs)), 0.0
        for index in range(len(shares)):
            densities, share = densities_of(self.components[index], xs), shares[index]
            for i in range(len(xs)):
                totals[i] += share * densities[i]
        usual: Any = True
        for total in totals:
            usual &= (total > NEAR_TINY) & (total < math.inf)
        for i in range(0 if usual else len(xs)):
            if not NEAR_TINY < totals[i] < math.inf:
                rest += float(np.sum(self.log_prob(xs[i]))) if xs[i] == xs[i] else math.nan
                totals[i] = 1.0
        return sum_of_logs(totals) + rest

    def compose(self, site: Site) -> Any:
        for component in self.components:
            if component.batched():
                fail(
                    "a mixture whose components have array parameters cannot be sampled",
                    "sample each element in a loop.",
                )
        index = site.choose(0, Categorical(self.shares()))
        return self.components[index].compose(ComponentSite(site, index, len(self.components)))

    def decompose(self, value: Any) -> list[float]:
        terms = self.log_terms(value)
        index = terms.index(max(terms))
        return [float(index), *self.components[index].decompose(value)]


def code_of(cls: Any) -> int:
    """What stands for a class whose density is known to depend on its `parameters` alone; or 0."""
    ours = cls.__module__.startswith("lazymc.distributions.")
    numeric = ours and [field.name for field in fields(cls)] == list(cls.rules)
    return text_code(cls.__qualname__) if numeric else 0


def densities_of(dist: Distribution, xs: Any) -> Any:
    """The density at each of a vector. Most moves leave most components as they were."""

    def work() -> Any:
        return np.exp(np.ravel(dist.log_prob(xs)))

    code = folded(code_of, type(dist))
    if not code or dist.batched():
        return work()
    numbers = tuple(math.nan if x is None else float(x) for x in dist.parameters())
    return remembered(work, code, (*numbers, np.asarray(xs, float)))


def log_sum(terms: list[Any]) -> Any:
    """The log of the sum of the exponentials of some numbers or arrays."""
    total = terms[0]
    for term in terms[1:]:
        if isinstance(total, float) and isinstance(term, float):
            total = log_add(total, term)
        else:
            total = np.logaddexp(total, term)
    return total


def has_point_mass(dist: Any, x: Any) -> Any:
    """Whether a distribution, or any component of it, has a point mass at each element of `x`."""
    if not isinstance(dist, MixtureOf):
        if dist.discrete:
            return dist.log_prob(x) > -math.inf
        if dist.has_point_masses:  # `log_tails` broadcasts, and is never positive by itself
            return log_tails(dist, x, BELOW, lambda one, value: one.is_point_mass(value)) > 0
        return False
    found: Any = False
    for component in dist.components:
        found = found | has_point_mass(component, x)
    return found


def kept_if(keep: Any, term: Any) -> Any:
    """A log term, or -inf in its place, for each element."""
    if isinstance(keep, np.ndarray) or isinstance(term, np.ndarray):
        return np.where(keep, term, -math.inf)
    return term if keep else -math.inf
