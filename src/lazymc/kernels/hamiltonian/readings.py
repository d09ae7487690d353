"""Whether each choice is better read by value or by coordinate. Not compiled.

If the data leave more than half of a coordinate's variance, a choice should move with its parents,
and otherwise stay where the data hold it.
"""

import numpy as np

from lazymc.kernels.hamiltonian.metric import Metric
from lazymc.kernels.hamiltonian.sample import Sample

FEWEST = 6  # states, for an address to be judged
HALF, RELUCTANCE = 0.5, 0.06  # a reading changes only if the share is so far on the other side
DISSENT = 2.5  # standard errors, by which a choice must differ to be read unlike its group


def readings(sample: Sample, old: Metric) -> dict[int, int]:
    """The next `by_coordinate`. A choice whose two readings are in proportion is left alone."""
    x, z = sample.within(sample.stretched), sample.within(sample.coordinates)
    xx, zz, xz = sample.mean(x * x), sample.mean(z * z), sample.mean(x * z)
    matters = (sample.counts >= FEWEST) & (xz * xz < (1 - 1e-6) * xx * zz)
    new = dict(old.by_coordinate)
    for label in np.unique(sample.labels[matters]).tolist():
        own = matters & (sample.labels == label)
        left = np.average(np.minimum(zz[own], 1.0), weights=sample.counts[own])
        if abs(left - HALF) > RELUCTANCE:
            new[~label] = int(left > HALF)
        errors = np.log(zz[own] / HALF) * np.sqrt(sample.counts[own] / 8)
        for address, error in zip(sample.addresses[own].tolist(), errors):
            if abs(error) > DISSENT:
                new[address] = int(error > 0)
    return new
