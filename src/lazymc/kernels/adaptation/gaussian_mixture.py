"""A mixture of normals, fitted to points by binary splits and then by expectation-maximisation."""

import heapq
import math
from dataclasses import field, replace

import numpy as np

from lazymc.compiler.primitives import unchecked
from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Floats, Integers
from lazymc.language.rng import Rng

CUTS, EM_STEPS = 15, 3
SIZE_BONUS = 0.1  # nats for each point: a cut that gains nothing may uncover one that does
BROAD_SHARE, INFLATION = 0.03, 1.15  # of a last component that covers all points; of every sd
NEGLIGIBLE = 80.0  # a squared distance


@dataclass
class GaussianMixture:
    """Its methods are compiled. Matrices are lower triangular, and stored whole, row by row."""

    dimension: int = 0
    weights: list[float] = field(default_factory=list)
    means: list[float] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)  # the Cholesky factors of the covariances
    whiteners: list[float] = field(default_factory=list)  # their inverses
    heights: list[float] = field(default_factory=list)  # each weight times its density at the mean
    terms: list[float] = field(default_factory=list)  # the components' parts of the last `density`
    noise: list[float] = field(default_factory=list)

    @unchecked
    def density(self, point: list[float]) -> float:
        d, total, last = self.dimension, 0.0, len(self.weights) - 1
        for c in range(last + 1):
            square = 0.0
            for i in range(d):
                z = 0.0
                for j in range(i + 1):
                    z += self.whiteners[(c * d + i) * d + j] * (point[j] - self.means[c * d + j])
                square += z * z
            near = square < NEGLIGIBLE + 3 * d or c == last
            self.terms[c] = self.heights[c] * math.exp(-square / 2) if near else 0.0
            total += self.terms[c]
        return total

    def step(self, c: int, point: list[float], size: float, pull: float, rng: Rng) -> None:
        """Keep `pull` of a point's offset from a component, and add `size` times its noise."""
        d = self.dimension
        for i in range(d):
            self.noise[i], mean = size * rng.normal(), self.means[c * d + i]
            point[i] = mean + pull * (point[i] - mean) if pull else mean
            for j in range(i + 1):
                point[i] += self.factors[(c * d + i) * d + j] * self.noise[j]

    def conditional_sd(self, c: int, j: int) -> float:
        """In a component, of one coordinate given the others."""
        d, precision = self.dimension, 0.0
        for i in range(j, d):
            precision += self.whiteners[(c * d + i) * d + j] ** 2
        return 1 / math.sqrt(precision)

    def copy(self) -> "GaussianMixture":
        """One that shares all but its working room."""
        return replace(self, terms=self.terms[:], noise=self.noise[:])


def pick(weights: list[float], total: float, rng: Rng) -> int:
    """An index, with chances in proportion to weights that have this total."""
    left, last = total * rng.uniform(), 0
    for i, weight in enumerate(weights):
        left -= weight
        last = i if weight > 0 else last
        if left < 0:
            break
    return last


def fit(points: Floats, most: int, least_sd: Floats) -> tuple[GaussianMixture, Floats]:
    """At most so many components and a broad one; and each one's share of each point."""
    count, d = points.shape
    centre = points.mean(axis=0)
    points = points - centre
    floor = np.diag(np.maximum(least_sd, 1e-6 * points.std(axis=0)) ** 2)
    clusters = split(points, most, floor)
    shares = np.zeros((len(clusters), count))
    for row, members in zip(shares, clusters):
        row[members] = 1.0
    for _ in range(EM_STEPS):
        shares = shares[shares.sum(axis=1) > d + 1] if len(shares) > 1 else shares
        weights, means, covariances = moments(points, shares, floor)
        shares = responsibilities(points, weights, means, covariances)
    whole = moments(points, np.ones((1, count)), floor)
    weights = np.append((1 - BROAD_SHARE) * weights, BROAD_SHARE)
    means, covariances = np.vstack([means, whole[1]]), np.vstack([covariances, 2 * whole[2]])
    factors = INFLATION * np.linalg.cholesky(covariances)
    heights = weights / np.einsum("cii->ci", factors).prod(axis=1) / (2 * math.pi) ** (d / 2)
    arrays = (
        weights,
        means + centre,
        factors,
        np.linalg.inv(factors),
        heights,
        0 * weights,
        0 * centre,
    )
    return GaussianMixture(d, *(x.ravel().tolist() for x in arrays)), shares


def moments(points: Floats, shares: Floats, floor: Floats) -> tuple[Floats, Floats, Floats]:
    """Weights, means and covariances. The correlations of few points are shrunk."""
    sizes, d = shares.sum(axis=1), points.shape[1]
    means = shares @ points / sizes[:, None]
    products = (points[:, :, None] * points[:, None, :]).reshape(len(points), -1)
    covariances = (shares @ products / sizes[:, None]).reshape(-1, d, d)
    covariances -= means[:, :, None] * means[:, None, :]
    covariances += covariances * np.eye(d) * (d / sizes)[:, None, None] + floor
    return sizes / sizes.sum(), means, covariances


def responsibilities(points: Floats, weights: Floats, means: Floats, covariances: Floats) -> Floats:
    whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
    scores = whiteners @ points.T - whiteners @ means[:, :, None]
    logs = np.log(np.einsum("cii->ci", whiteners)).sum(axis=1) + np.log(weights)
    logs = logs[:, None] - np.einsum("cin,cin->cn", scores, scores) / 2
    shares: Floats = np.exp(np.maximum(logs - logs.max(axis=0), -NEGLIGIBLE))
    return shares / shares.sum(axis=0)  # type: ignore[no-any-return]


def split(points: Floats, most: int, floor: Floats) -> list[Integers]:
    """Clusters, made by always cutting the one that gains most by it."""
    smallest, pending = 4 * (points.shape[1] + 2), [np.arange(len(points))]
    heap: list[tuple[float, int, Integers, Integers]] = []
    whole: list[Integers] = []  # those that will not be cut
    while True:
        for members in pending:
            if len(members) < 2 * smallest or len(heap) + len(whole) + len(pending) >= most:
                whole.append(members)
            else:
                gain, below = best_cut(points[members], smallest, floor)
                heapq.heappush(heap, (-gain, int(members[0]), members, below))
        if not heap or len(heap) + len(whole) >= most:
            return whole + [entry[2] for entry in heap]
        *_, members, below = heapq.heappop(heap)
        pending = [members[below], members[~below]]


def best_cut(points: Floats, smallest: int, floor: Floats) -> tuple[float, Integers]:
    """The gain in log likelihood of the best cut across an axis, and the points below it."""
    count = len(points)
    order = points.argsort(axis=0).T
    sizes = np.unique(
        np.clip(count * np.arange(1, CUTS + 1) // (CUTS + 1), smallest, count - smallest)
    )
    extended = np.column_stack([np.ones(count), points - points.mean(axis=0)])
    pieces = np.split(extended[order], sizes, axis=1)
    sums = np.stack([x.transpose(0, 2, 1) @ x for x in pieces], axis=1).cumsum(axis=1)

    def score(sums: Floats) -> Floats:
        """The determinant of the moments of (1, x) is that of the covariance of x."""
        size = sums[..., 0, 0]
        means = sums / size[..., None, None]
        means[..., 1:, 1:] += floor
        return size * (np.log(size) - np.linalg.slogdet(means)[1] / 2)  # type: ignore[no-any-return]

    gains = score(sums[:, :-1]) + score(sums[:, -1:] - sums[:, :-1]) - score(sums[:, -1:])
    axis, cut = np.unravel_index(gains.argmax(), gains.shape)
    below = np.zeros(count, bool)
    below[order[axis, : sizes[cut]]] = True
    return float(gains[axis, cut]) + SIZE_BONUS * count, below
