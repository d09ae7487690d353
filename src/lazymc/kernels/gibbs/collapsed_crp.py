"""Collapsed Gibbs sampling of a conjugate Pitman-Yor mixture, with split-merge moves.

The weights and the atoms are integrated out. The Gibbs passes are algorithm 3 of Neal (2000), and
splits and merges go by sequential allocation (Dahl 2003).
"""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.partitions import PASSES, PitmanYor
from lazymc.language.rng import Rng

SPLITS = 2  # between one pass and the next
NEGLIGIBLE = -50.0


@dataclass
class Partition:
    """Each cluster has an atom for each of `priors`, and each point has statistics for each."""

    process: PitmanYor
    priors: list[Any]  # from `conjugates`
    statistics: list[float]  # sufficient ones, point by point: `a`, `b`, `a`, ...
    clusters: list[int] = field(default_factory=list)  # of each point
    sizes: list[int] = field(default_factory=list)  # of each cluster; some are empty
    sums: list[float] = field(default_factory=list)  # of the statistics of each cluster
    scores: list[float] = field(default_factory=list)  # room for `place`
    work: int = 0
    log_claim: float = math.nan  # what `seat` would give, by the odds that moves have used, if kept

    def seat(self, clusters: list[int]) -> float:
        """Start again from some clusters. Gives their log posterior, but for a constant."""
        self.clusters, log_mass = clusters[:], self.process.log_mass(clusters)
        self.sizes = [0] * (max(clusters) + 1)
        self.sums = [0.0] * (2 * len(self.priors) * len(self.sizes))
        for point, cluster in enumerate(clusters):
            log_mass += self.score(point, cluster)
            self.count(point, cluster, 1)
        return log_mass

    def posterior(self, cluster: int, slot: int) -> Any:
        at = 2 * (cluster * len(self.priors) + slot)
        return self.priors[slot].plus(self.sums[at], self.sums[at + 1])

    def score(self, point: int, cluster: int) -> float:
        """The log predictive density of a point that is not in the cluster."""
        width, total = len(self.priors), 0.0
        for slot in range(width):
            at = 2 * (point * width + slot)
            a, b = self.statistics[at], self.statistics[at + 1]
            total += self.posterior(cluster, slot).log_marginal(a, b)
        return total

    def count(self, point: int, cluster: int, sign: int) -> None:
        """Add a point to a cluster, or take it away."""
        width, sums = 2 * len(self.priors), self.sums
        self.sizes[cluster] += sign
        self.clusters[point] = cluster
        for i in range(width):
            total = sums[cluster * width + i] + sign * self.statistics[point * width + i]
            sums[cluster * width + i] = total if self.sizes[cluster] else 0.0

    def empty_cluster(self) -> int:
        for cluster, size in enumerate(self.sizes):
            if size == 0:
                return cluster
        self.sizes.append(0)
        self.sums.extend([0.0] * (2 * len(self.priors)))
        return len(self.sizes) - 1

    def place(self, point: int, rng: Rng) -> None:
        """Draw the cluster of one point, given those of the others."""
        self.count(point, self.clusters[point], -1)
        fresh, scores, sizes = self.empty_cluster(), self.scores, self.sizes
        scores.clear()
        top, total, occupied = -math.inf, 0.0, 0
        for cluster, size in enumerate(sizes):
            score = self.score(point, cluster) if size or cluster == fresh else -math.inf
            scores.append(score)
            top, occupied = max(top, score), occupied + int(size > 0)
        for cluster, size in enumerate(sizes):
            if scores[cluster] - top > NEGLIGIBLE:
                total += self.process.weight(size, occupied) * math.exp(scores[cluster] - top)
            scores[cluster] = total
        share, chosen = rng.uniform() * total, 0
        for bound in scores:
            chosen += int(bound < share)
        if not math.isnan(self.log_claim):
            home = self.clusters[point] if sizes[self.clusters[point]] else fresh
            self.log_claim += log_share(scores, chosen) - log_share(scores, home)
        self.count(point, chosen, 1)
        self.work += len(sizes) * len(self.priors)

    def split_or_merge(self, rng: Rng) -> None:
        """Pick two points. Propose to part their cluster, or to join their two."""
        first, second = rng.below(len(self.clusters)), rng.below(len(self.clusters))
        if first == second:
            return
        homes, process = (self.clusters[first], self.clusters[second]), self.process
        splitting = homes[0] == homes[1]
        points = [i for i, x in enumerate(self.clusters) if x in homes and i not in (first, second)]
        for i in range(1, len(points)):
            j = rng.below(i + 1)
            points[i], points[j] = points[j], points[i]
        points[:0] = [first, second]

        # The parts and their union are built up side by side, as clusters 0, 1 and 2.
        trial = Partition(process, self.priors, self.statistics, self.clusters[:], [0, 0, 0])
        trial.sums = [0.0] * (6 * len(self.priors))
        merged = len(self.sizes) - self.sizes.count(0) - int(not splitting)
        log_odds = math.log(process.weight(0, merged))  # of the parts, over their chance
        log_chance = 0.0
        for rank, point in enumerate(points):
            log_odds -= trial.score(point, 2) + (math.log(process.weight(rank, 0)) if rank else 0)
            trial.count(point, 2, 1)
            if rank < 2:
                part, log_total = rank, trial.score(point, rank)
            else:
                one, other = trial.score(point, 0), trial.score(point, 1)
                top = max(one, other)
                mass = process.weight(trial.sizes[0], 0) * math.exp(one - top)
                total = mass + process.weight(trial.sizes[1], 0) * math.exp(other - top)
                log_total, part = top + math.log(total), int(self.clusters[point] == homes[1])
                if splitting:
                    part = int(rng.uniform() * total >= mass)
                if not math.isnan(self.log_claim):
                    log_chance += log_share([mass, total], part)
            log_odds += log_total
            trial.count(point, part, 1)
        self.work += 3 * len(points) * len(self.priors)

        if math.log(rng.uniform()) < (log_odds if splitting else -log_odds):
            self.log_claim += (log_odds + log_chance) * (1 if splitting else -1)
            target = self.empty_cluster() if splitting else homes[0]
            for point in points:
                if trial.clusters[point] == 1:
                    self.count(point, homes[1], -1)
                    self.count(point, target, 1)


def log_share(bounds: list[float], index: int) -> float:
    """The log of one term's share of a running sum, or NaN if rounding has lost it."""
    share = (bounds[index] - (bounds[index - 1] if index else 0.0)) / bounds[-1]
    return math.log(share) if share > 1e-9 else math.nan


@outlined
def gibbs_and_split_merge(partition: Partition, rng: Rng) -> None:
    """Some moves that are reversible as a whole, since their order is as likely as its reverse."""
    last, backwards = len(partition.clusters) - 1, rng.uniform() < 0.5
    for number in range(PASSES):
        for _ in range(SPLITS if number else 0):
            partition.split_or_merge(rng)
        for point in range(last + 1):
            partition.place(last - point if backwards else point, rng)
