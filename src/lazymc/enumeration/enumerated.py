"""A distribution that lists its values."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import SEALED, compiled
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.categorical import Categorical, depth
from lazymc.distributions.shapes import as_numbers, is_sequence
from lazymc.distributions.tails import log_add
from lazymc.enumeration.values import ATOMS, copied, flat_key, is_flat, value_key
from lazymc.errors import brief, fail
from lazymc.language.addresses import at, here
from lazymc.language.run import RUN

MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Enumerated(Distribution):
    """Finitely many values of any kind, with their probabilities.

    `log_evidence` is the log of the total weight, before that was normalised. `missing_mass` is the
    prior probability of the runs that a tolerance left out.
    """

    values: Any  # indexed by position
    positions: dict[Any, int]  # by `value_key`
    log_probs: list[float]
    log_evidence: float
    depth: int  # of sequences within sequences, in the deepest value
    position: Categorical  # the choice that a trace holds
    missing_mass: float = 0.0
    discrete: ClassVar[bool] = True
    whole_values: ClassVar[bool] = True

    @staticmethod
    def of(
        values: Any,
        positions: dict[Any, int],
        log_probs: list[float],
        log_evidence: float,
        depth: int,
        missing_mass: float = 0.0,
    ) -> "Enumerated":
        """The distribution of distinct values, given their log probabilities, which are trusted."""
        position = object.__new__(Categorical)  # its checks would leave guards on a tape
        object.__setattr__(position, "probs", [math.exp(log_prob) for log_prob in log_probs])
        object.__setattr__(position, "values", None)
        object.__setattr__(position, "logits", None)
        return Enumerated(values, positions, log_probs, log_evidence, depth, position, missing_mass)

    @staticmethod
    def from_weights(values: Iterable[Any], weights: Iterable[float]) -> "Enumerated":
        """The distribution in which each value has a share of the weight. Equal values merge."""
        listed, shares = list(values), list(weights)
        if len(listed) != len(shares):
            fail(f"there are {len(listed)} values but {len(shares)} weights")
        tally = Tally()
        for value, weight in zip(listed, shares):
            if not 0 <= weight < math.inf:
                fail(f"a weight must be finite and at least 0, not {brief(weight)}")
            if weight > 0:
                tally.add(value, math.log(weight))
        if not tally.values:
            fail("no value has a positive weight")
        return tally.distribution()

    @property
    def support(self) -> list[Any]:
        """The values of positive probability, in the order in which they were found."""
        if not compiled() and type(self.values) is list and all(map(is_flat, self.values)):
            return self.values[:]
        return [self.value_at(position) for position in range(len(self.log_probs))]

    @property
    def mode(self) -> Any:
        """The likeliest value; the first that was found, if several are."""
        best = 0
        for position in range(1, len(self.log_probs)):
            if self.log_probs[position] > self.log_probs[best]:
                best = position
        return self.value_at(best)

    def items(self) -> list[tuple[Any, float]]:
        """Each value with its probability."""
        return list(zip(self.support, self.position.probs))

    def prob(self, x: Any) -> Any:
        """The probability of a value, or of each in a sequence."""
        if not compiled() and type(x) in ATOMS and x == x:  # the usual case, in a tenth of the time
            position = self.positions.get(flat_key(x), -1)
            return self.position.probs[position] if position >= 0 else 0.0
        log_prob = self.log_prob(x)
        return math.exp(log_prob) if isinstance(log_prob, float) else np.exp(log_prob)

    def expectation(self, f: Callable[[Any], Any] | None = None) -> Any:
        """The mean of `f(value)`, or of the value itself: a number, or an array."""
        terms = [prob * as_summand(x if f is None else applied(f, x)) for x, prob in self.items()]
        total = terms[0]
        for i in range(1, len(terms)):
            total = total + terms[i]
        return total

    def map(self, f: Callable[[Any], Any]) -> "Enumerated":
        """The distribution of `f(value)`."""
        tally = Tally()
        for position, value in enumerate(self.support):
            tally.add(applied(f, value), self.log_probs[position])
        return tally.scaled(0.0, self.log_evidence, self.missing_mass)

    def entropy(self) -> float:
        """In nats."""
        total = 0.0
        for position, log_prob in enumerate(self.log_probs):
            total -= self.position.probs[position] * log_prob
        return total

    def kl(self, other: Distribution) -> float:
        """The Kullback-Leibler divergence of another discrete distribution from this, in nats."""
        if not (isinstance(other, Distribution) and other.discrete):
            fail(f"`kl` needs a discrete distribution, not {brief(other)}")
        total = 0.0
        for position, value in enumerate(self.support):
            log_other = other.log_density(value)
            if log_other == -math.inf:
                return math.inf
            total += self.position.probs[position] * (self.log_probs[position] - log_other)
        return total

    def value_at(self, position: int) -> Any:
        """An answer is shared by all who ask its query, so each gets a copy of the value."""
        return copied(self.values[position])

    def log_prob(self, x: Any) -> Any:
        if not compiled() and is_flat(x) and (self.depth > 0 or type(x) is not tuple):
            position = self.positions.get(flat_key(x), -1)
            if all(item == item for item in x) if type(x) is tuple else x == x:
                return self.log_probs[position] if position >= 0 else -math.inf
        return Distribution.log_prob(self, x)

    def log_density(self, x: Any) -> float:
        position = self.positions.get(value_key(x), -1)
        return self.log_probs[position] if position >= 0 else -math.inf

    def compose(self, site: Site) -> Any:
        return self.value_at(site.choose(0, self.position))

    def decompose(self, value: Any) -> list[float]:
        if value_key(value) not in self.positions:
            fail(f"{self.describe()} cannot start at {brief(value)}")
        return [float(self.positions[value_key(value)])]

    def is_many(self, x: Any) -> bool:
        if not is_sequence(x) or (isinstance(x, tuple) and self.depth > 0):
            return False
        return self.depth == 0 or depth(x) > self.depth

    def describe(self) -> str:
        return f"Enumerated({brief(self.support)})"

    def __repr__(self) -> str:
        order = sorted(range(len(self.log_probs)), key=lambda position: -self.log_probs[position])
        rows = [(math.exp(self.log_probs[i]), repr(self.values[i])) for i in order[:MOST_SHOWN]]
        if rest := [math.exp(self.log_probs[i]) for i in order[MOST_SHOWN:]]:
            rows.append((sum(rest), f"({len(rest):,} more)"))
        lines = [f"{prob:>11.6g}  {text}" for prob, text in rows]
        lines.append(f"log evidence {self.log_evidence:.6g}")
        lines += [f"missing mass {self.missing_mass:.3g}"] * (self.missing_mass > 0)
        return "\n".join(["probability  value", *lines])


SEALED[Enumerated] = "log_probs"


def applied(f: Callable[[Any], Any], value: Any) -> Any:
    """`f(value)`, as a model itself would call it."""
    return f(value) if RUN.get() is None else at(f, here())(value)


def as_summand(value: Any) -> Any:
    """A value that can be averaged."""
    if isinstance(value, NUMBER):
        return value
    if not is_sequence(value):
        fix = "give a function that makes a number of it, as in `.expectation(lambda x: x == 1)`."
        fail(f"`expectation` needs numbers, but found {brief(value)}", fix)
    return as_numbers(value)


class Tally:
    """Adds up the weights of equal values."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.positions: dict[Any, int] = {}
        self.log_weights: list[float] = []

    def add(self, value: Any, logw: float) -> bool:
        """Count a value of positive weight, and say whether it is new."""
        key = value_key(value)
        position = self.positions.get(key, -1)
        if position >= 0:
            self.log_weights[position] = log_add(self.log_weights[position], logw)
            return False
        self.positions[key] = len(self.values)
        self.values.append(value)
        self.log_weights.append(logw)
        return True

    def distribution(self, missing_mass: float = 0.0) -> Enumerated:
        """The values so far, of which there must be some, with their weights normalised."""
        most = max(self.log_weights)
        total = 0.0
        for position, logw in enumerate(self.log_weights):
            self.log_weights[position] = logw - most
            total += math.exp(logw - most)
        log_total = math.log(total)
        return self.scaled(log_total, most + log_total, missing_mass)

    def scaled(self, log_total: float, log_evidence: float, missing_mass: float) -> Enumerated:
        """The same, if the log of the total weight is known."""
        log_probs = [logw - log_total for logw in self.log_weights]
        deepest = max(depth(value) for value in self.values)
        return Enumerated.of(
            self.values, self.positions, log_probs, log_evidence, deepest, missing_mass
        )
