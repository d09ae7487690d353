"""Gibbs sampling of a Pitman-Yor mixture with auxiliary atoms, as in algorithm 8 of Neal (2000).

Here the number of clusters with no customers is Poisson, and their atoms come from the prior.
Given all the atoms, each such cluster then has the weight of a new one over the Poisson's mean. So
one table of likelihoods serves for any number of passes.
"""

import math
from dataclasses import field

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.partitions import PASSES, PitmanYor, tally
from lazymc.language.rng import Rng


@dataclass
class Pool:
    """Some clusters, not all of which have points."""

    process: PitmanYor
    spare: float  # the mean number of those that have none
    clusters: list[int]  # of each point
    log_likelihoods: list[list[float]] = field(default_factory=list)  # by cluster, then by point


@outlined
def auxiliary_gibbs(pool: Pool, rng: Rng) -> None:
    """Some passes that are reversible as a whole, since their order is as likely as its reverse."""
    clusters, count, table = pool.clusters, len(pool.log_likelihoods), likelihoods(pool)
    sizes, bounds, backwards = tally(clusters, count), [0.0] * count, rng.uniform() < 0.5
    occupied = count - sizes.count(0)
    for turn in range(PASSES * len(clusters)):
        point = (-1 - turn if backwards else turn) % len(clusters)
        sizes[clusters[point]] -= 1
        occupied -= int(sizes[clusters[point]] == 0)
        total = 0.0
        for cluster, size in enumerate(sizes):
            weight = pool.process.weight(size, occupied) / (1.0 if size else pool.spare)
            bounds[cluster] = total = total + weight * table[point * count + cluster]
        share, chosen = rng.uniform() * total, 0
        for bound in bounds:
            chosen += int(bound < share)
        occupied += int(sizes[chosen] == 0)
        sizes[chosen] += 1
        clusters[point] = chosen


def likelihoods(pool: Pool) -> list[float]:
    """Point by point, as shares of each one's greatest. NaN and infinity count as 0."""
    table: list[float] = []
    for point in range(len(pool.clusters)):
        top = -math.inf
        for row in pool.log_likelihoods:
            top = row[point] if top < row[point] < math.inf else top
        for row in pool.log_likelihoods:
            table.append(math.exp(row[point] - top) if row[point] <= top else 0.0)
    return table
