"""Step sizes that tune themselves during warm-up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lazymc.language.rng import Rng

WILD_SHARE, WILD_SPREAD = 0.08, 2.0  # of the steps, and of their log sizes
SMALLEST_LOG, LARGEST_LOG = -300.0, 300.0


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
            log_size = self.logs[index] + gain * (float(accepted) - target)
            self.logs[index] = min(max(log_size, SMALLEST_LOG), largest_log)

    @staticmethod
    def pool(copies: Sequence["RobbinsMonro"]) -> None:
        """Give every chain the average of their sizes."""
        weights = np.array([each.tries for each in copies]) + 1e-9
        logs = (weights * [each.logs for each in copies]).sum(axis=0) / weights.sum(axis=0)
        for each in copies:
            each.logs, each.tries = logs.tolist(), [0] * len(logs)


def one_size(size: float) -> RobbinsMonro:
    return RobbinsMonro([math.log(size)], [0])
