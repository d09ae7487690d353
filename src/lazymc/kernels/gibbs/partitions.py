"""Partitions of some points, given as a cluster's number for each, and their Pitman-Yor prior."""

import math

from lazymc.deferred import dataclass
from lazymc.transforms.conjugacy.conjugates import log_rising

PASSES = 4  # of Gibbs sampling over all the points, in one proposal


@dataclass(frozen=True)
class PitmanYor:
    """With no discount, it is the Chinese restaurant process."""

    alpha: float
    discount: float

    def weight(self, size: int, occupied: int) -> float:
        """The odds that a point joins a cluster of some size; for size 0, a new one."""
        return size - self.discount if size else self.alpha + occupied * self.discount

    def log_mass(self, clusters: list[int]) -> float:
        """The exchangeable partition probability function."""
        total, occupied = -log_rising(self.alpha + 1, len(clusters) - 1.0), 0
        for size in tally(clusters, max(clusters) + 1):
            if size:
                total += math.log(self.weight(0, occupied)) if occupied else 0.0
                total += log_rising(1 - self.discount, size - 1.0)
                occupied += 1
        return total


def tally(numbers: list[int], length: int) -> list[int]:
    counts = [0] * length
    for number in numbers:
        counts[number] += 1
    return counts


def first_appearances(clusters: list[int]) -> tuple[list[int], list[int]]:
    """The same partition, numbered from 0 in order of first appearance; and the old numbers."""
    numbers = [-1] * (max(clusters) + 1)
    old: list[int] = []
    for cluster in clusters:
        if numbers[cluster] < 0:
            numbers[cluster] = len(old)
            old.append(cluster)
    return [numbers[cluster] for cluster in clusters], old
