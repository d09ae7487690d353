"""A distribution that lists its values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lazymc.distributions.base import Distribution, Site
from lazymc.distributions.categorical import Categorical, depth
from lazymc.distributions.shapes import is_sequence
from lazymc.distributions.tails import log_add
from lazymc.enumeration.values import value_key
from lazymc.errors import brief, fail

MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Enumerated(Distribution):
    """Finitely many values of any kind, with their probabilities.

    `log_evidence` is the log of the total weight, before that was normalised.
    """

    values: Any  # indexed by position
    positions: dict[Any, int]  # by `value_key`
    log_probs: list[float]
    log_evidence: float
    depth: int  # of sequences within sequences, in the deepest value
    position: Categorical  # the choice that a trace holds
    discrete: ClassVar[bool] = True
    whole_values: ClassVar[bool] = True

    @staticmethod
    def of(
        values: Any, keys: list[Any], log_probs: list[float], log_evidence: float, depth: int
    ) -> "Enumerated":
        """The distribution of distinct values, given the key and log probability of each."""
        positions = {key: position for position, key in enumerate(keys)}
        position = Categorical([math.exp(log_prob) for log_prob in log_probs])
        return Enumerated(values, positions, log_probs, log_evidence, depth, position)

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
        return [self.values[position] for position in range(len(self.log_probs))]

    def prob(self, x: Any) -> Any:
        """The probability of a value, or of each in a sequence."""
        log_prob = self.log_prob(x)
        return math.exp(log_prob) if isinstance(log_prob, float) else np.exp(log_prob)

    def log_density(self, x: Any) -> float:
        position = self.positions.get(value_key(x), -1)
        return self.log_probs[position] if position >= 0 else -math.inf

    def compose(self, site: Site) -> Any:
        return self.values[site.choose(0, self.position)]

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
        return "\n".join(["probability  value", *lines, f"log evidence {self.log_evidence:.6g}"])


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

    def distribution(self) -> Enumerated:
        """The values so far, of which there must be some, with their weights normalised."""
        most = max(self.log_weights)
        log_total = math.log(sum(math.exp(logw - most) for logw in self.log_weights))
        log_probs = [logw - most - log_total for logw in self.log_weights]
        deepest = max(depth(value) for value in self.values)
        return Enumerated.of(
            self.values, list(self.positions), log_probs, most + log_total, deepest
        )
