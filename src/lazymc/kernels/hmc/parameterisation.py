"""Whether each choice is better centred (by value) or non-centred (by coordinate). Not compiled.

If the data leave more than half of a coordinate's variance, a choice should move with its parents,
and otherwise stay where the data hold it.
"""

from typing import Any

import numpy as np

from lazymc.kernels.hmc.mass_matrix import Metric
from lazymc.kernels.hmc.warmup_gradients import PooledGradients

FEWEST = 6  # states, for an address to be judged
HALF, RELUCTANCE = 0.5, 0.06  # it changes only if the share is so far on the other side
RIDGE = 10  # the precision of a coordinate, given all the other choices
DISSENT = 2.5  # standard errors, by which a choice must differ to be read unlike its group


def parameterisation(sample: PooledGradients, old: Metric) -> dict[int, int]:
    """The next `by_coordinate`. Where the two are alike it is the value, which can go further."""
    left, alike = sample.variance(sample.coordinates), sample.alike
    judged = (sample.counts >= FEWEST) & (left > 0) & np.isfinite(sample.mean(sample.transformed))
    left, new = np.where(alike | are_on_ridges(sample), 1e-9, left), dict(old.by_coordinate)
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


def are_on_ridges(sample: PooledGradients) -> Any:
    """Whether each choice has a fixed prior, and is held tightly by the data and the others.

    The data may leave its marginal much like its prior, as among collinear coefficients. But such a
    ridge is usually straight in the values, and coordinates would bend it.
    """
    found = np.zeros(len(sample.addresses), bool)
    if sample.regular:
        own = np.isfinite(sample.mean(sample.coordinates)) & np.isnan(sample.mean(sample.sds))
        columns = sample.transformed, sample.coordinates, sample.positions
        x, z, positions = (sample.table(column)[:, own] for column in columns)
        steps = np.diff(np.take_along_axis(x, z.argsort(axis=0), axis=0), axis=0)
        fixed = (steps > -1e-9 * np.abs(x).max(axis=0)).all(axis=0)
        slopes = interquartile_range(positions) / interquartile_range(z)
        found[own] = fixed & (sample.variance(sample.gradients)[own] * slopes**2 > RIDGE)
    return found


def interquartile_range(table: Any) -> Any:
    ordered = np.sort(table, axis=0)
    return ordered[3 * len(table) // 4] - ordered[len(table) // 4]
