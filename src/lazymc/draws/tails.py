"""Long tails, in which a few draws carry the mean and the usual MCSE is too small."""

import math

import numpy as np
from scipy.special import softmax

from lazymc.deferred import dataclass
from lazymc.draws.levels import Floats, Levels

# Shapes of a Pareto tail, which has moments only of an order below 1 / shape.
LONG = 0.5  # no variance
HEAVY = 0.7  # no practical number of draws gives the mean an error (Vehtari et al. 2024)
MANY_CARRIERS, FEW_CARRIERS = 20, 5  # effective draws that make up the variance
UNSEEN = 2.0  # the runs that need it most are those whose tail looks shorter than it is
BLOCKS, PEAKS = 64, 10
LEAST_SPREAD = 0.3  # of the highest peaks: a tail of shape 1 shows less once in 300


@dataclass(frozen=True)
class Tail:
    """A tail too long for a standard deviation."""

    pareto_k: float
    heavy: bool  # whether it is too long for a mean as well
    unseen: float  # allows for what the part beyond the reach of the draws would add to the mean


def long_tail(levels: Levels, scores: Floats, ess: float, kurtosis: float) -> Tail | None:
    """The longer tail of the draws of a score for each level, if either is long.

    Pareto k alone would also object to a small far mode, to a mixture of scales, and by chance to
    one in some hundred skewed quantities. So three more signs of a power law must agree: few draws
    make up the variance, the tail spans orders of magnitude, and its highest peaks lie far apart.
    """
    carriers = ess / kurtosis
    if not carriers < MANY_CARRIERS or levels.total < BLOCKS:
        return None
    heights = scores[levels.codes[levels.codes >= 0]] - scores[levels.quantile_codes((0.5,))]
    tails = [tail for side in (heights, -heights) if (tail := _upper_tail(side, ess, carriers))]
    return max(tails, key=lambda tail: (tail.heavy, tail.unseen), default=None)


def _upper_tail(heights: Floats, ess: float, carriers: float) -> Tail | None:
    # One excursion of a chain gives many draws that are nearly equal, but only one peak.
    starts = np.arange(BLOCKS) * len(heights) // BLOCKS
    peaks = np.unique(np.maximum.reduceat(heights, starts))[-PEAKS - 1 :]
    peaks = peaks[peaks > 0]
    if len(peaks) < PEAKS / 2 or hill(peaks) < LEAST_SPREAD:
        return None
    top = np.sort(heights)[-1 - int(len(heights) * min(0.2, 3 / math.sqrt(ess))) :]
    threshold = max(top[0], 0.0)
    top = top[top > threshold]
    if len(top) < PEAKS:
        return None
    # It starts halfway to the next value, as counts need, unless that is the median.
    top = np.append((threshold + top[0]) / 2 if threshold else 0.999 * top[0], top)
    k = pareto_k(top[1:] - top[0])
    low, high = sorted([k, hill(top)])
    if not low > LONG:
        return None
    share = len(top) / len(heights)
    shape = min(low, HEAVY)
    reach = top[0] * (share * ess) ** shape  # the height that one effective draw would pass
    heavy = (high if carriers < FEW_CARRIERS else low) > HEAVY
    return Tail(k, heavy, unseen=UNSEEN * reach / ess / (1 - shape))


def hill(heights: Floats) -> float:
    """The shape of a power law above the first of some rising heights (Hill 1975)."""
    return float(np.log(heights[1:]).mean() - math.log(heights[0]))


def pareto_k(excesses: Floats) -> float:
    """The shape of a generalised Pareto fit to rising, positive numbers (Zhang and Stephens 2009).

    It has the weak prior of Vehtari et al. (2024), and so equals ArviZ's.
    """
    count = len(excesses)
    points = 30 + int(math.sqrt(count))
    quartile = excesses[int(count / 4 + 0.5) - 1]
    with np.errstate(all="ignore"):
        grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excesses[-1]
        shapes = np.log1p(-grid[:, None] * excesses).mean(axis=1)
        log_likelihoods = np.nan_to_num(count * (np.log(-grid / shapes) - shapes - 1), nan=-np.inf)
        shape = np.log1p(-(grid @ softmax(log_likelihoods)) * excesses).mean()
    return float(count * shape + 5) / (count + 10)
