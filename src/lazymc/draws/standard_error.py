"""The Monte Carlo standard error of a mean that rests on a few draws, or on none."""

import math

import numpy as np

from lazymc.draws.levels import Floats

BATCHES = 64
BY_CHANCE = 1.6  # times the variance: half as many batches show more in one sound run in 50
# The skewness of an average, below which two plain standard errors cover at their stated rate.
HARMLESS_SKEW = 0.15


def standard_error(series: Floats, count: int, ess: float, skewness: float) -> float:
    """Of the mean of `count` standardised draws, given as a series that is 0 where they are absent.

    It is 1 / sqrt(ess), unless long batches of the series show a slow drift or an excursion that
    the autocorrelations hid, or the average is skewed.
    """
    flat, variance, skewness = series.ravel(), 1 / ess, abs(skewness) / math.sqrt(ess)
    if len(flat) >= BATCHES:
        sums = np.add.reduceat(flat, np.arange(BATCHES) * len(flat) // BATCHES) / count
        longer = sums[::2] + sums[1::2]
        if (scatter := float(longer @ longer) / (1 - 1 / len(longer))) > BY_CHANCE * variance:
            variance = scatter
        # Near 1 if one excursion moved the average, and near 0 if many did.
        squares, cubes = float(sums @ sums), float((sums * sums) @ sums)
        skewness = max(skewness, abs(cubes) / max(variance, squares) ** 1.5)
    return math.sqrt(variance) * widening(skewness)


def widening(skewness: float) -> float:
    """The factor by which an average of this skewness needs a wider standard error.

    A run that met too few large values has both too low a mean and too low a variance. A score
    interval allows for that, by taking the variance to rise with the mean; for an event it is that
    of Wilson (1927). This is its longer side at two standard errors, less the harmless part.
    """
    return max(1.0, skewness + math.hypot(1.0, skewness) - HARMLESS_SKEW)


def unseen_chance(ess: float) -> float:
    """The far end of that interval for an event that never happened: two standard errors."""
    return 4 / (ess + 4)
