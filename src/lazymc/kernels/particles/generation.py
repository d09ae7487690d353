"""Some paused particles with their weights. Machine code only."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazymc.compiler.continuations import START
from lazymc.compiler.primitives import unchecked
from lazymc.kernels.particles.stepping import new_slots

ENDED = -1  # as the address of a particle's slot
NOBODY = -1


@dataclass
class Generation:
    slots: int  # the address of the first
    sources: Any  # the address of each particle's slot
    nodes: Any  # its place in the ancestry
    logws: Any  # within the stage
    totals: Any  # the log weight of its whole lineage
    cumulative: Any  # the running sum of the weights, scaled
    size: int = 1
    running: int = 1  # how many have not ended
    reference: int = 0  # the one that follows the reference path, in a conditional pass

    @staticmethod
    def with_room(room: int) -> "Generation":
        """One particle, that has not started."""
        sources, nodes = np.full(room, START), np.full(room, NOBODY)
        logws, totals, cumulative = np.zeros(room), np.zeros(room), np.ones(room)
        return Generation(new_slots(room), sources, nodes, logws, totals, cumulative)

    def clear(self) -> None:
        self.size, self.running, self.reference = 0, 0, NOBODY

    @unchecked
    def accumulate(self, logws: Any) -> float:
        """Fill `cumulative`, and return the log of the sum of some weights."""
        most, total, cumulative = -math.inf, 0.0, self.cumulative
        for i in range(self.size):
            most = logws[i] if logws[i] > most else most
        for i in range(self.size):
            cumulative[i] = np.exp(logws[i] - most)
        for i in range(self.size):
            cumulative[i] = total = total + cumulative[i]
        return most + math.log(total) if self.size else -math.inf

    @unchecked
    def concentration(self) -> float:
        """The sum of the squares of the shares of the weight."""
        squares, before, cumulative = 0.0, 0.0, self.cumulative
        for i in range(self.size):
            squares, before = squares + (cumulative[i] - before) ** 2, cumulative[i]
        return squares / (before * before) if self.size else 1.0

    @unchecked
    def pick(self, uniform: float) -> int:
        """A particle, with chances in proportion to the weights."""
        wanted, low, count = uniform * self.cumulative[self.size - 1], 0, self.size
        while count > 1:
            half = count >> 1
            low += half if self.cumulative[low + half - 1] <= wanted else 0
            count -= half
        return low

    @unchecked
    def pick_systematically(self, uniform: float, count: int, parents: Any) -> None:
        """Counts the particles that end before each child, which takes no branch."""
        for i in range(count + 1):
            parents[i] = 0
        scale = count / self.cumulative[self.size - 1]
        for i in range(self.size - 1):
            parents[min(int(self.cumulative[i] * scale + uniform), count)] += 1
        for i in range(1, count):
            parents[i] += parents[i - 1]
