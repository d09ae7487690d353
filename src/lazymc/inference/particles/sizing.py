"""How many particles each stage gets."""

import math

import numpy as np
from scipy.special import expit, ndtri

from lazymc.deferred import dataclass
from lazymc.inference.particles.pilot import Pilot, Unsuitable
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.particles.noise import MOST_TRIES
from lazymc.kernels.particles.run import Layout, Tallies

LEAST_SPREAD = 0.2
LOOK_AHEAD, GENEALOGIES = 4, 6  # stages, and passes
FEWEST = 4  # survivors of a stage
FEW_SURVIVE, PATIENCE = 0.1, 10  # below this share the alive filter takes over, with so many times
GIBBS_SIZE = 3.0  # the particles of a conditional filter, over the root of the spread


@dataclass(frozen=True)
class Scatter:
    """Of the log estimate, at the present sizes."""

    variance: float
    work: float  # of a pass
    # For each stage: what it adds to that variance, times its tries; the share of its tries that
    # survive; and the work of one.
    spreads: Floats
    survivals: Floats
    costs: Floats


def scatter_at(pilot: Pilot, points: Floats, pairs: int) -> Scatter:
    """From two passes at each of some points."""
    pilot.run.tallies = Tallies()
    points = points[[pilot.rng.below(len(points)) for _ in range(pairs)]]
    a, b = np.reshape(pilot.at(np.repeat(points, 2, axis=0)).log_estimates, (-1, 2)).T
    tallies = pilot.run.tallies
    if not tallies.passes:
        raise Unsuitable
    passes, tries = np.array(tallies.passes), np.array(tallies.tries)
    spreads, work = np.maximum(tallies.spreads / passes, 0), np.sum(tallies.works / passes)
    survivals = np.maximum(tallies.survivals / passes, 1 / (tries + 1))
    costs, tries = np.maximum(tallies.works / tries, 1), tries / passes
    if pilot.layout.lag != 0 and not pilot.layout.inner_sites:
        spreads = np.maximum(spreads, tries * coalescences(pilot, points[:GENEALOGIES], len(tries)))
    some = np.maximum(a, b) > -math.inf
    variance = variance_of(np.abs(a[some] - b[some])) if some.any() else math.inf
    return Scatter(variance, float(work), spreads + LEAST_SPREAD, survivals, costs)


def variance_of(gaps: Floats) -> float:
    """That of normal log estimates whose pairs would be as far apart, by a bounded measure.

    An estimate that is far too low costs one rejection, however low it is.
    """
    variances, normals = np.geomspace(1e-3, 1e3, 60), ndtri(np.linspace(0.505, 0.995, 50))
    expected = expit(np.sqrt(2 * variances)[:, None] * normals).mean(axis=1)
    return float(np.interp(expit(gaps).mean(), expected, variances))


def coalescences(pilot: Pilot, points: Floats, count: int) -> Floats:
    """For each stage, the chance that two particles a little later first share an ancestor in it.

    That is its part of the variance (Lee and Whiteley 2018). It is large, whatever the stage's own
    weights, if only a few of its particles can explain what comes next.
    """
    chances = np.zeros((LOOK_AHEAD, count))
    for point in points:
        parents, firsts = pilot.genealogy(point)
        sizes = np.diff(firsts, append=len(parents))[:count]
        stages, ancestors = np.repeat(np.arange(len(sizes)), sizes), parents[: sizes.sum()]
        pairs, shared = np.ones(count + LOOK_AHEAD), np.zeros(count)
        pairs[: len(sizes)] = np.maximum(sizes * (sizes - 1), 1)
        for ahead in range(1, LOOK_AHEAD + 1):
            ancestors = ancestors[ancestors >= 0]
            heirs = np.bincount(ancestors, minlength=len(stages))
            later = np.append(shared[1:], 0.0)
            shared = np.bincount(stages, heirs * (heirs - 1), count) / pairs[ahead : ahead + count]
            chances[ahead - 1] += (shared - later) / np.maximum(1 - later, 0.1)
            ancestors = parents[ancestors]
    most: Floats = chances.max(axis=0) / len(points)
    return most


def size_for_estimates(layout: Layout, scatter: Scatter, work: float) -> None:
    """Share some work out between the stages, so that the estimate varies least."""
    shares, survivals = np.sqrt(scatter.spreads / scatter.costs), scatter.survivals
    tries = np.ceil(shares * work / (shares @ scatter.costs))
    tries = np.clip(tries, FEWEST, MOST_TRIES // (PATIENCE * FEWEST))
    alive = (survivals < FEW_SURVIVE) | (tries * survivals < FEWEST - 1)
    sizes = np.where(alive, np.maximum(np.ceil(tries * survivals), FEWEST), tries)
    tries = np.where(alive, PATIENCE * np.maximum(tries, FEWEST * sizes), tries)
    layout.sizes, layout.tries = sizes.astype(int).tolist(), tries.astype(int).tolist()


def size_for_gibbs(layout: Layout, scatter: Scatter) -> None:
    sizes = np.ceil(GIBBS_SIZE * (0.5 + np.sqrt(scatter.spreads))).astype(int).tolist()
    layout.sizes, layout.tries = sizes, sizes[:]
