"""A depth-first search over the discrete choices of one iteration, above a floor on their prior."""

import math
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.distributions import Bernoulli, Categorical
from lazymc.distributions.base import Distribution

MOST_OPTIONS = 4096  # of one choice


@dataclass(frozen=True)
class Option:
    value: float
    prior: float  # of the path as far as this value


@dataclass
class PathEnumerator:
    """The options that are left for each choice, end to end. A run takes the last of each."""

    floor: float = 0.0
    options: list[Option] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # of each choice's options
    overflowed: bool = False  # whether some choice had too many

    def branch(self, dist: Distribution, prior: float) -> bool:
        """Add a choice, after a path with some prior, and say whether it has any options."""
        start = len(self.options)
        if isinstance(dist, Categorical) and type(dist) is Categorical:
            scale = prior / sum(dist.probs)
            for index in range(len(dist.probs)):
                self.offer(float(index), scale * dist.probs[index])
        elif isinstance(dist, Bernoulli) and type(dist) is Bernoulli:
            self.offer(0.0, prior * (1 - dist.p))
            self.offer(1.0, prior * dist.p)
        else:
            self.offer_range(dist, prior)
        if len(self.options) == start:
            return False
        self.ends.append(len(self.options))
        return True

    def offer(self, value: float, prior: float) -> None:
        if prior > self.floor:
            self.options.append(Option(value, prior))

    def offer_range(self, dist: Distribution, prior: float) -> None:
        z = math.sqrt(2 * math.log(prior / self.floor))  # the tails beyond hold too little
        first, last = float(dist.from_normal(-z)), float(dist.from_normal(z))
        if not last - first < MOST_OPTIONS:
            self.overflowed = True
            return
        for offset in range(int(last - first) + 1):
            value = dist.from_number(first + offset)
            if dist.resolves(value):
                self.offer(first + offset, prior * math.exp(dist.log_density(value)))

    def advance(self) -> bool:
        """Go on to the next path, and say whether there is one."""
        options, ends = self.options, self.ends
        while ends:
            options.pop()
            ends[-1] -= 1
            if ends[-1] > (ends[-2] if len(ends) > 1 else 0):
                return True
            ends.pop()
        return False
