"""Step-size adaptation, by the Robbins-Monro rule. It has the place of Stan's dual averaging."""

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.language.rng import Rng

WILD_SHARE, WILD_SPREAD = 0.08, 2.0  # of the steps, and of their log sizes
SMALLEST_LOG, LARGEST_LOG = -300.0, 300.0
# Of NUTS. Three of the longest steps just pass half a turn of the standard normal.
NUTS_ACCEPTANCE, SHORTEST_STEP, LONGEST_STEP = 0.8, 1e-12, 1.15


def robbins_monro(log_size: float, gain: float, surplus: float, largest_log: float) -> float:
    """The next log step size, given by how much a step's acceptance was above its target."""
    return min(max(log_size + gain * surplus, SMALLEST_LOG), largest_log)


@dataclass
class RobbinsMonro:
    """Numbered step sizes, each steered to an acceptance rate (Robbins and Monro 1951).

    A few steps are wild, of a far larger or smaller size, since one size seldom suits all of a
    posterior. No size depends on the state of the chain.
    """

    logs: list[float] = field(default_factory=list)
    tries: list[int] = field(default_factory=list)  # in this round of warm-up
    tuning: bool = True
    wild: bool = False  # whether the latest step was

    def add(self, log_size: float) -> None:
        self.logs.append(log_size)
        self.tries.append(0)

    def draw(self, index: int, rng: Rng) -> float:
        """The size of the next step."""
        self.wild = rng.uniform() < WILD_SHARE
        return math.exp(self.logs[index] + (WILD_SPREAD * rng.normal() if self.wild else 0.0))

    def tune(self, index: int, accepted: bool, target: float, largest_log: float) -> None:
        """Learn from the step whose size was drawn last."""
        if self.tuning and not self.wild:
            self.tries[index] += 1
            gain = 2.5 / math.sqrt(self.tries[index] + 2)
            surplus = float(accepted) - target
            self.logs[index] = robbins_monro(self.logs[index], gain, surplus, largest_log)

    @staticmethod
    def pool(copies: Sequence["RobbinsMonro"]) -> None:
        """Give every chain the average of their sizes."""
        weights = np.array([each.tries for each in copies]) + 1e-9
        logs = (weights * [each.logs for each in copies]).sum(axis=0) / weights.sum(axis=0)
        for each in copies:
            each.logs, each.tries = logs.tolist(), [0] * len(logs)


def one_size(size: float) -> RobbinsMonro:
    return RobbinsMonro([math.log(size)], [0])


@dataclass
class LeapfrogStepSize:
    """That of NUTS. Sampling uses a running mean of its logarithm, which favours late values."""

    log_size: float = math.log(0.5)
    log_mean: float = math.log(0.5)
    target: float = NUTS_ACCEPTANCE
    count: int = 0
    misses: float = 0.0  # the sum of the chances of rejection

    def update(self, chance: float, hurried: bool) -> None:
        self.count += 1
        self.misses += 1 - chance
        gain = 1.0 if hurried else 2.0 / (self.count + 3) ** 0.6
        surplus = max(chance - self.target, 4 * (self.target - 1))
        surplus = surplus * (1 - NUTS_ACCEPTANCE) / (1 - self.target)
        gain *= 3 if hurried and surplus > 0 else 1
        log_size = robbins_monro(self.log_size, gain, surplus, math.log(1.3 * LONGEST_STEP))
        self.log_size = max(log_size, math.log(SHORTEST_STEP))
        self.log_mean += (self.log_size - self.log_mean) * 3 / (self.count + 2)

    def size(self, tuning: bool) -> float:
        return min(math.exp(self.log_size if tuning else self.log_mean), LONGEST_STEP)
