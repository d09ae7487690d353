"""Kernels made of other kernels."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from lazymc.kernels.base import Kernel, Tally, as_number, require
from lazymc.kernels.walker import Walker


class Combination(Kernel):
    """Kernels side by side, with a count of how each has done."""

    def __init__(self, *kernels: Kernel) -> None:
        name = type(self).__name__
        require(len(kernels) > 0, name, "kernels", kernels, "one kernel or more")
        for kernel in kernels:
            require(isinstance(kernel, Kernel), name, "kernels", kernel, "kernels")
        self.kernels = kernels
        self.proposed = [0] * len(kernels)
        self.accepted = [0] * len(kernels)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.kernels))})"

    def step_one(self, index: int, walker: Walker) -> bool:
        """Step with one of the kernels."""
        accepted = self.kernels[index].step(walker)
        self.proposed[index] += 1
        self.accepted[index] += int(accepted)
        return accepted

    def begin(self, walker: Walker) -> None:
        for kernel in self.kernels:
            kernel.begin(walker)

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        for alike in zip(*(copy.kernels for copy in copies)):
            alike[0].adapt(alike)

    def settled(self) -> bool:
        return all(kernel.settled() for kernel in self.kernels)

    def freeze(self) -> None:
        for index, kernel in enumerate(self.kernels):
            self.proposed[index] = self.accepted[index] = 0
            kernel.freeze()

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        counts = zip(self.kernels, self.proposed, self.accepted)
        return [tally for kernel, *own in counts for tally in kernel.tallies(*own)]


class Mixture(Combination):
    """At each step, use one of the kernels, picked in proportion to its weight."""

    def __init__(self, *kernels: Kernel, weights: Sequence[float] | None = None) -> None:
        super().__init__(*kernels)
        given = [1.0] * len(kernels) if weights is None else [*map(as_number, np.ravel(weights))]
        valid = len(given) == len(kernels) and min(given) >= 0 and 0 < sum(given) < math.inf
        require(valid, "Mixture", "weights", weights, "one for each kernel, and none negative")
        self.weights = [weight / sum(given) for weight in given]

    def step(self, walker: Walker) -> bool:
        index, left = 0, walker.rng.uniform() - self.weights[0]
        while left > 0 and index + 1 < len(self.weights):
            index += 1
            left -= self.weights[index]
        return self.step_one(index, walker)


class Cycle(Combination):
    """At each step, use every kernel in turn. The step counts as accepted if any move was."""

    def step(self, walker: Walker) -> bool:
        accepted = False
        for index in range(len(self.kernels)):
            accepted = self.step_one(index, walker) or accepted
        return accepted
