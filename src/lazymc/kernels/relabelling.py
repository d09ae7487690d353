"""Metropolis moves that swap two parts or change a sign, where only the priors tell them apart."""

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.trace import EDGE


@dataclass
class Relabelling:
    """A map of values that is its own inverse and has a Jacobian of 1. Choices go by address."""

    targets: list[int]  # each takes `scale * value + shift`, with the value of its source
    sources: list[int]
    scales: list[float]
    shifts: list[float]
    labels: list[int]  # discrete choices, in each of which two values swap
    ones: list[float]
    others: list[float]

    def propose(self, walker: Walker) -> bool:
        """Hold the new values, and say whether there are any.

        The state may lack whole columns of them, if those are integrated or summed out.
        """
        held, old, run = walker.hold_values(), walker.current, walker.run
        for n in range(len(self.targets)):
            i, j = run.find(self.targets[n]), run.find(self.sources[n])
            if (i < 0) != (j < 0):
                return False
            if i >= 0:
                held[i] = self.scales[n] * old.values[j] + self.shifts[n]
        for n in range(len(self.labels)):
            i, one, other = run.find(self.labels[n]), self.ones[n], self.others[n]
            if i >= 0 and (held[i] == one or held[i] == other):
                held[i] = one + other - held[i]
        return EDGE not in old.kinds


@dataclass(repr=False)
class Relabel(Kernel):
    """Try a random number of relabellings, each picked at random."""

    relabellings: list[Relabelling]
    tries: float  # in a step, on average

    def step(self, walker: Walker) -> bool:
        accepted = False
        while walker.rng.uniform() * (1 + self.tries) > 1:
            if self.relabellings[walker.rng.below(len(self.relabellings))].propose(walker):
                log_ratio = walker.propose()
                if walker.proposed.addresses == walker.current.addresses:
                    accepted = walker.decide(log_ratio) or accepted
        return accepted
