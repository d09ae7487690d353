"""Markov moves on the clusters of a conjugate mixture, with its weights and parameters summed out.

They are Gibbs passes (algorithm 3 of Neal 2000), and splits and merges by sequential allocation
(Dahl 2003).
"""

import math
from dataclasses import dataclass, field

from lazymc.compiler.primitives import outlined
from lazymc.language.rng import Rng
from lazymc.transforms.conjugacy.pairs import log_rising

NORMAL, GAMMA, BETA = range(3)
PASSES, SPLITS = 4, 2  # of one shuffle, and between one pass and the next
NEGLIGIBLE = -50.0


@dataclass(frozen=True)
class Clue:
    """What a prior or an observation says of an unknown. Clues add up.

    Normal: the precision, and that times the mean. Gamma: the count and the exposure. Beta: the
    successes and the failures.
    """

    family: int
    a: float
    b: float


def log_predictive(clue: Clue, a: float, b: float) -> float:
    """Of a clue, given the sum of those before. A term that depends on it alone is left out."""
    if clue.family == NORMAL:
        share = a / (a + clue.a)
        miss = (clue.a * b / a - clue.b) ** 2 / clue.a
        return 0.5 * (math.log(share) - share * miss)
    if clue.family == GAMMA:
        return log_rising(a, clue.a) - a * math.log1p(clue.b / b) - clue.a * math.log(b + clue.b)
    return log_rising(a, clue.a) + log_rising(b, clue.b) - log_rising(a + b, clue.a + clue.b)


@dataclass
class Partition:
    """Each cluster has an unknown for each of `priors`, and each point a clue to each."""

    alpha: float
    priors: list[Clue]
    clues: list[Clue]  # point by point
    clusters: list[int] = field(default_factory=list)  # of each point
    sizes: list[int] = field(default_factory=list)  # of each cluster; some are empty
    sums: list[float] = field(default_factory=list)  # of its points' clues: `a`, `b`, `a`, ...
    scores: list[float] = field(default_factory=list)  # room for `place`
    log_likelihood: float = 0.0  # as of the last `seat`
    work: int = 0
    log_claim: float = math.nan  # what `log_mass` is by the odds that moves have used, if kept

    def seat(self, clusters: list[int]) -> None:
        """Start again from some clusters."""
        self.clusters, self.log_likelihood = clusters[:], 0.0
        self.sizes = [0] * (max(clusters) + 1)
        self.sums = [0.0] * (2 * len(self.priors) * len(self.sizes))
        for point, cluster in enumerate(clusters):
            self.log_likelihood += self.score(point, cluster)
            self.count(point, cluster, 1)

    def log_mass(self) -> float:
        """The log posterior of the clusters as of the last `seat`, but for a constant."""
        sizes = [size for size in self.sizes if size]
        return self.log_likelihood + sum([math.log(self.alpha) + math.lgamma(n) for n in sizes])

    def score(self, point: int, cluster: int) -> float:
        """The log predictive density of a point that is not in the cluster."""
        width, total = len(self.priors), 0.0
        for slot, prior in enumerate(self.priors):
            at = 2 * (cluster * width + slot)
            a, b = prior.a + self.sums[at], prior.b + self.sums[at + 1]
            total += log_predictive(self.clues[point * width + slot], a, b)
        return total

    def count(self, point: int, cluster: int, sign: int) -> None:
        """Add a point to a cluster, or take it away."""
        width, sums = len(self.priors), self.sums
        self.sizes[cluster] += sign
        self.clusters[point] = cluster
        for slot in range(width):
            at, clue = 2 * (cluster * width + slot), self.clues[point * width + slot]
            a, b = sums[at] + sign * clue.a, sums[at + 1] + sign * clue.b
            if self.sizes[cluster] == 0:
                a = b = 0.0
            sums[at], sums[at + 1] = max(a, 0.0), b if clue.family == NORMAL else max(b, 0.0)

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
        top, total = -math.inf, 0.0
        for cluster, size in enumerate(sizes):
            score = self.score(point, cluster) if size or cluster == fresh else -math.inf
            scores.append(score)
            top = max(top, score)
        for cluster, size in enumerate(sizes):
            if scores[cluster] - top > NEGLIGIBLE:
                total += (float(size) if size else self.alpha) * math.exp(scores[cluster] - top)
            scores[cluster] = total
        share, chosen = rng.uniform() * total, 0
        for bound in scores:
            chosen += int(bound < share)
        if not math.isnan(self.log_claim):
            home = self.clusters[point] if sizes[self.clusters[point]] else fresh
            self.log_claim += log_share(scores, chosen) - log_share(scores, home)
        self.count(point, chosen, 1)
        self.work += len(sizes)

    def split_or_merge(self, rng: Rng) -> None:
        """Pick two points. Propose to part their cluster, or to join their two."""
        first, second = rng.below(len(self.clusters)), rng.below(len(self.clusters))
        if first == second:
            return
        homes = (self.clusters[first], self.clusters[second])
        splitting = homes[0] == homes[1]
        points = [i for i, x in enumerate(self.clusters) if x in homes and i not in (first, second)]
        for i in range(1, len(points)):
            j = rng.below(i + 1)
            points[i], points[j] = points[j], points[i]
        points[:0] = [first, second]

        # The parts and their union are built up side by side, as clusters 0, 1 and 2.
        trial = Partition(self.alpha, self.priors, self.clues, self.clusters[:], [0, 0, 0])
        trial.sums = [0.0] * (6 * len(self.priors))
        log_odds = math.log(self.alpha)  # of the parts, over the chance of their allocation
        log_chance = 0.0
        for rank, point in enumerate(points):
            log_odds -= trial.score(point, 2) + math.log(max(rank, 1))
            trial.count(point, 2, 1)
            if rank < 2:
                part, log_total = rank, trial.score(point, rank)
            else:
                one, other = trial.score(point, 0), trial.score(point, 1)
                top = max(one, other)
                mass = trial.sizes[0] * math.exp(one - top)
                total = mass + trial.sizes[1] * math.exp(other - top)
                log_total, part = top + math.log(total), int(self.clusters[point] == homes[1])
                if splitting:
                    part = int(rng.uniform() * total >= mass)
                if not math.isnan(self.log_claim):
                    log_chance += log_share([mass, total], part)
            log_odds += log_total
            trial.count(point, part, 1)
        self.work += 3 * len(points)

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
def shuffle(partition: Partition, rng: Rng) -> None:
    """Some moves that are reversible as a whole, since their order is as likely as its reverse."""
    last, backwards = len(partition.clusters) - 1, rng.uniform() < 0.5
    for number in range(PASSES):
        for _ in range(SPLITS if number else 0):
            partition.split_or_merge(rng)
        for point in range(last + 1):
            partition.place(last - point if backwards else point, rng)
    partition.seat(partition.clusters)
