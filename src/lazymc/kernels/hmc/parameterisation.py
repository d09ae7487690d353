"""Whether each choice is better centred (by value) or non-centred (by coordinate). Not compiled.

If the data leave more than half of a coordinate's variance, a choice should move with its parents,
and otherwise stay where the data hold it.
"""

import numpy as np

from lazymc.kernels.hmc.mass_matrix import Metric
from lazymc.kernels.hmc.warmup_gradients import PooledGradients

FEWEST = 6  # states, for an address to be judged
HALF, RELUCTANCE = 0.5, 0.06  # it changes only if the share is so far on the other side
DISSENT = 2.5  # standard errors, by which a choice must differ to be read unlike its group


def parameterisation(sample: PooledGradients, old: Metric) -> dict[int, int]:
    """The next `by_coordinate`. Where the two are alike it is the value, which can go further."""
    left, alike = sample.variance(sample.coordinates), sample.alike
    judged = (sample.counts >= FEWEST) & (left > 0) & np.isfinite(sample.mean(sample.transformed))
    left, new = np.where(alike, 1e-9, left), dict(old.by_coordinate)
    for label in np.unique(sample.labels[judged]).tolist():
        own = judged & (sample.labels == label)
        usual = np.average(np.minimum(left[own], 1.0), weights=sample.counts[own])
        if abs(usual - HALF) > RELUCTANCE:
            new[~label] = int(usual > HALF)
        errors = np.log(left[own] / HALF) * np.sqrt(sample.counts[own] / 8)
        for address, error in zip(sample.addresses[own].tolist(), errors):
            if abs(error) > DISSENT:
                new[address] = int(error > 0)
    return new
