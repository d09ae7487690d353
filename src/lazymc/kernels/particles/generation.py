"""Some paused particles with their weights, and their resampling. Machine code only."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.continuations import START
from lazymc.compiler.primitives import never_inlined, unchecked
from lazymc.deferred import dataclass
from lazymc.distributions.tails import TINY
from lazymc.kernels.particles.stepping import new_slots

ENDED = -1  # as the address of a particle's slot
NOBODY = -1
REACH = 3.0  # of the buckets of a sort, in root mean squares of the marks about a typical one


@dataclass
class Generation:
    slots: int  # the address of the first
    sources: Any  # the address of each particle's slot
    nodes: Any  # its place in the ancestry
    logws: Any  # within the stage
    totals: Any  # the log weight of its whole lineage
    marks: Any  # the value of its latest choice
    cumulative: Any  # the running sum of the weights, scaled
    size: int = 1
    running: int = 1  # how many have not ended
    reference: int = 0  # the one that follows the reference path, in a conditional pass

    @staticmethod
    def with_room(room: int) -> "Generation":
        """One particle, that has not started."""
        sources, nodes = np.full(room, START), np.full(room, NOBODY)
        logws, totals, marks = np.zeros(room), np.zeros(room), np.zeros(room)
        return Generation(new_slots(room), sources, nodes, logws, totals, marks, np.ones(room))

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


@dataclass
class Resampler:
    """Systematic resampling (Kitagawa 1996), with room to work in."""

    parents: Any  # of each child
    order: Any
    buckets: Any
    sums: Any

    @staticmethod
    def with_room(room: int) -> "Resampler":
        parents, order = np.empty(room, np.int64), np.empty(room, np.int64)
        return Resampler(parents, order, np.empty(room, np.int64), np.empty(room))

    @never_inlined
    @unchecked
    def resample(self, old: Generation, uniform: float, count: int, by_mark: bool) -> None:
        """Counts the particles that end before each child, which takes no branch."""
        parents, sums = self.parents, self.sorted_sums(old) if by_mark else old.cumulative
        for i in range(count + 1):
            parents[i] = 0
        scale = count / sums[old.size - 1]
        for i in range(old.size - 1):
            parents[min(int(sums[i] * scale + uniform), count)] += 1
        for i in range(1, count):
            parents[i] += parents[i - 1]
        for i in range(count if by_mark else 0):
            parents[i] = self.order[parents[i]]

    @unchecked
    def sorted_sums(self, old: Generation) -> Any:
        """Put the particles roughly in the order of their marks, and add up their weights so.

        Evenly spread children then cover the state and the noise together (Gerber and Chopin 2015).
        """
        size, marks, cumulative, starts = old.size, old.marks, old.cumulative, self.parents
        centre, squares, before = marks[old.pick(0.5)], 0.0, 0.0
        for i in range(size):
            gap = marks[i] - centre
            squares += (cumulative[i] - before) * gap * gap
            starts[i], before = 0, cumulative[i]
        scale = size / (2 * REACH * math.sqrt(squares / before) + TINY)
        for i in range(size):
            place = (marks[i] - centre) * scale + size / 2
            self.buckets[i] = bucket = int(min(place, size - 1.0)) if place > 0 else 0
            starts[bucket] += 1
        for i in range(1, size):
            starts[i] += starts[i - 1]
        before = 0.0
        for i in range(size):
            starts[self.buckets[i]] = rank = starts[self.buckets[i]] - 1
            self.order[rank], self.sums[rank], before = i, cumulative[i] - before, cumulative[i]
        for i in range(1, size):
            self.sums[i] += self.sums[i - 1]
        return self.sums
