"""Distributions made from other distributions."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from scipy import special

from lazymc.compiler.hashing import NUMBER, mix
from lazymc.compiler.primitives import (
    compiled,
    folded,
    intercepted,
    remembered,
    sum_of_logs,
    text_code,
    with_fields,
)
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.bounded import Uniform
from lazymc.distributions.categorical import Categorical
from lazymc.distributions.counts import Counting, refuse_count
from lazymc.distributions.parameters import Extended, blame_order
from lazymc.distributions.poles import WithPoles
from lazymc.distributions.shapes import SEQUENCE, as_list, has_nan, shape_of
from lazymc.distributions.tails import (
    NEAR_TINY,
    clamp,
    exp_or_inf,
    log_add,
    log_coordinate,
    log_expit,
    log_normal_cdf,
    log_odds_coordinate,
    log_or_minus_inf,
    strictly_inside,
)
from lazymc.distributions.weights import SOFTMAX, check_weights
from lazymc.distributions.windows import (
    FARTHEST_WINDOW,
    NARROW,
    is_level,
    is_resolved,
    log_mass_between,
    nearby,
    whole_above,
)
from lazymc.errors import Arithmetic, fail

TRUNCATED = text_code("Truncated")


@dataclass(frozen=True)
class Truncated(WithPoles):
    """A distribution of one number, given that it lies from `low` to `high`, both included."""

    dist: Any
    low: Extended = -math.inf
    high: Extended = math.inf
    stable_spelling: ClassVar[str] = (
        "keep `low` below `high`, and `dist` within reach of them: centre and scale the "
        "predictors, or narrow the priors."
    )

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return bool(self.dist.discrete)

    @property
    def family(self) -> int:  # type: ignore[override]
        return mix(TRUNCATED, self.dist.family)

    def check(self) -> None:
        if self.inner().batched():
            self.check_elements()
        elif not (self.low <= self.high and self.has_mass()):
            self.refuse(
                "it has no probability from `low` to `high`, or too little to work out",
                arithmetic=self.blame(),
            )

    def has_mass(self) -> bool:
        """Whether the values that are kept have a probability that floats can work with."""
        start, end = self.window()
        if is_resolved(start, end):
            return True
        return abs(start) < FARTHEST_WINDOW and self.is_uniform(start, end)

    def is_uniform(self, start: float, end: float) -> bool:
        """Whether the range is too narrow for coordinates to resolve, or the density to change."""
        narrow = end - start < NARROW and not self.dist.discrete
        return narrow and is_level(self.dist, float(self.low), float(self.high))

    def blame(self) -> Arithmetic | None:
        """The limit of floats, if any, that could account for a range with no probability."""
        if self.low > self.high or (self.low == self.high and not self.dist.discrete):
            return blame_order(self.low, self.high)
        if self.dist.discrete:  # a parameter may have rounded to its bound, as a rate does to 0
            ends = (whole_above(self.low), -whole_above(-self.high))
            kept = [x for x in ends if self.low <= x <= self.high]
            possible = any(d.log_density(x) > -math.inf for d in nearby(self.dist) for x in kept)
        else:
            ends = self.bounds() or (self.low, self.high)
            possible = ends[0] < ends[1] or blame_order(*ends) is not None
        return Arithmetic.ROUNDING if possible else None

    def inner(self) -> Any:
        """`dist`, if it is a distribution that can be truncated."""
        if not compiled() and not has_quantiles(self.dist):
            self.refuse("`dist` must be a distribution of one number, with `from_normal`")
        return self.dist

    def window(self) -> tuple[float, float]:
        """The coordinates of `dist` between which its values are kept."""
        low, high = float(self.low), float(self.high)
        if self.dist.discrete:
            low, high = whole_above(low) - 1.0, -whole_above(-high)
        return self.inner_coordinate(low), self.inner_coordinate(high)

    def inner_coordinate(self, x: float) -> float:
        """The coordinate in `dist` of a value that may be infinite."""
        if not math.isfinite(x):
            return x
        return float(self.dist.to_normal(int(x) if self.dist.discrete else x))

    def log_mass(self) -> float:
        """The log probability that `dist` gives to the values that are kept."""
        start, end = self.window()
        return log_mass_between(self.dist, float(self.low), float(self.high), start, end)

    def log_density(self, x: float) -> float:
        if not self.low <= x <= self.high:
            return -math.inf
        return float(self.dist.log_density(x) - self.log_mass())

    def from_normal(self, z: float) -> Any:
        start, end = self.window()
        if self.is_uniform(start, end):
            return self.from_number(Uniform(self.low, self.high).from_normal(z))
        log_p, log_q = log_normal_cdf(z), log_normal_cdf(-z)
        inner = log_coordinate(
            log_add(log_q + log_normal_cdf(start), log_p + log_normal_cdf(end)),
            log_add(log_q + log_normal_cdf(-start), log_p + log_normal_cdf(-end)),
        )
        if not self.dist.discrete:
            return strictly_inside(self.dist.from_normal(inner), self.low, self.high)
        margin = 1e-9 * min(end - start, 1.0)  # rounding must not tip it into a neighbouring cell
        x = float(self.dist.from_normal(clamp(inner, start + margin, end - margin)))
        return self.from_number(clamp(x, whole_above(self.low), -whole_above(-self.high)))

    def to_normal(self, x: float) -> float:
        return log_odds_coordinate(self.log_odds(float(x)))

    def log_below(self, x: float) -> float:
        return log_expit(self.log_odds(x))

    def log_above(self, x: float) -> float:
        return log_expit(-self.log_odds(x))

    def log_odds(self, x: float) -> float:
        """Of a value up to `x` against one above it."""
        if x < self.low or x >= self.high:
            return -math.inf if x < self.low else math.inf
        start, end = self.window()
        inner = clamp(self.inner_coordinate(x), start, end)
        below = log_mass_between(self.dist, float(self.low), x, start, inner)
        return below - log_mass_between(self.dist, x, float(self.high), inner, end)

    def bounds(self) -> tuple[float, float] | None:
        own = self.dist.bounds()
        return own and (max(own[0], float(self.low)), min(own[1], float(self.high)))

    def resolves(self, x: float) -> bool:
        return bool(self.dist.resolves(x))

    def compose(self, site: Site) -> Any:
        value = site.choose(0, self)
        if isinstance(self.dist, Counting) and value >= 2**53:
            refuse_count(self)
        return value

    def is_pole(self, x: float) -> bool:
        return bool(self.low <= x <= self.high and self.dist.is_pole(x))

    def from_number(self, number: float) -> Any:
        return self.dist.from_number(number)

    def batched(self) -> bool:
        single = isinstance(self.low, NUMBER) and isinstance(self.high, NUMBER)
        return not single or self.dist.batched()

    def parameters(self) -> tuple[Any, ...]:
        return (self.low, self.high, *self.inner().parameters())

    def with_parameters(self, values: tuple[Any, ...]) -> "Truncated":
        dist = self.dist.with_parameters(values[2:])
        return with_fields(self, dist=dist, low=values[0], high=values[1])


def has_quantiles(dist: object) -> bool:
    """Whether something is a distribution whose `from_normal` gives its values."""
    if isinstance(dist, Categorical):
        return dist.values is None
    return isinstance(dist, Distribution) and type(dist).from_normal is not Distribution.from_normal


@dataclass(frozen=True)
class ComponentSite:
    """The site of a mixture as one component sees it, with part numbers that no other uses."""

    site: Site
    index: int
    count: int

    def choose(self, part: int, dist: Distribution) -> Any:
        return self.site.choose(1 + self.index + self.count * part, dist)

    def cancel(self, dist: Distribution, value: float) -> None:
        self.site.cancel(dist, value)


@dataclass(frozen=True)
class MixtureOf(Distribution):
    """A value from one of `components`, picked in proportion to `weights` (by default equal)."""

    components: Any
    weights: Any = None
    stable_spelling: ClassVar[str] = SOFTMAX
    whole_values: ClassVar[bool] = True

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
            if (component.discrete or isinstance(component, MixtureOf)) and not self.discrete:
                anywhere = has_point_mass(self, x)
                return [
                    kept_if(has_point_mass(self.components[index], x) == anywhere, terms[index])
                    for index in range(len(terms))
                ]
        return terms

    def log_density(self, x: Any) -> float:
        return float(self.log_prob(x))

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
                component.spread_parameters(shape_of(value))  # refuses what does not fit the value
        log_probs = self.log_prob(value)
        return float(np.sum(log_probs) if isinstance(log_probs, SEQUENCE) else log_probs)

    def adds_densities(self) -> bool:
        """Whether the components are distributions of one number, all discrete or else none."""
        if self.components[0].whole_values or self.components[0].batched():
            return False  # while compiling, if the components are of one type
        for component in self.components:
            if component.whole_values or component.batched():
                return False
            if component.discrete and not self.discrete:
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
        return dist.log_prob(x) > -math.inf if dist.discrete else False
    found: Any = False
    for component in dist.components:
        found = found | has_point_mass(component, x)
    return found


def kept_if(keep: Any, term: Any) -> Any:
    """A log term, or -inf in its place, for each element."""
    if isinstance(keep, np.ndarray) or isinstance(term, np.ndarray):
        return np.where(keep, term, -math.inf)
    return term if keep else -math.inf
