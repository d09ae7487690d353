"""Fits the pseudo-observations of partial centring to a round's gradients. Not compiled.

Less its prior's part, the gradient at a choice is on average the slope of the logarithm of all that
comes after it. A pseudo-observation is the straight line through those slopes.
"""

from typing import Any

import numpy as np

from lazymc.density.partial_centring import PseudoObservation, position_of
from lazymc.kernels.hmc.mass_matrix import Metric
from lazymc.kernels.hmc.parameterisation import FEWEST
from lazymc.kernels.hmc.warmup_gradients import CLOSE, PooledGradients

# Of their shares of the precision. Beyond these, plain centring or none does as well.
LEAST_SUM, MOST_MEAN = 0.25, 0.98
MEDIAN_SQUARE = 0.455  # of a standard normal
FARTHEST = 10  # coordinate: only a value can go on from far out


def fit_pseudo_observations(
    sample: PooledGradients, old: Metric, first: bool
) -> dict[int, PseudoObservation]:
    """By address, for the names whose priors vary. The `first` fits are always fitted again."""
    x, z, sds, rows = sample.transformed, sample.coordinates, sample.sds, sample.rows
    if (sample.alike | np.isnan(sample.mean(sds))).all():
        return {}
    by_coordinate, (before, _) = sample.parameterisation(old)
    steps = np.where(by_coordinate[rows], sds / np.sqrt(1 + before[rows] * sds**2), 1.0)
    slopes = sample.gradients / steps + z / sds
    variances = sample.variance(x)
    precisions = -sample.mean(sample.within(slopes) * sample.within(x)) / variances
    errors = np.maximum(sample.variance(slopes) / variances - precisions**2, 1e-9 * precisions**2)
    errors /= sample.counts
    judged = (sample.counts >= FEWEST) & np.isfinite(precisions) & (errors > 0)
    judged &= ~sample.alike & (sample.mean(z * z) < FARTHEST**2)
    groups = [judged & (sample.labels == label) for label in np.unique(sample.labels[judged])]
    for own in groups:
        precisions[own] = pooled(precisions[own], errors[own])
    shifts = sample.mean(slopes) + precisions * sample.mean(x)
    shares = sample.mean(1 - 1 / (1 + precisions[rows] * sds**2))
    positions = position_of((precisions[rows], shifts[rows]), x, z, sds)
    likeness = sample.likeness(positions, sample.positions)
    new: dict[int, PseudoObservation] = {}
    for own in groups:
        addresses = sample.addresses[own].tolist()
        if not first and likeness[own].mean() > CLOSE and before[own].all():
            new |= {address: old.pseudo(address) for address in addresses}
        elif shares[own].sum() > LEAST_SUM and shares[own].mean() < MOST_MEAN:
            new |= zip(addresses, zip(precisions[own].tolist(), shifts[own].tolist()))
    return new


def pooled(estimates: Any, errors: Any) -> Any:
    """Positive estimates, drawn together as far as their squared errors explain their spread.

    None moves by more than two standard errors, since a few may be both unusual and exact.
    """
    usual, reach = np.median(estimates), 2 * np.sqrt(errors)
    spread = max(np.median((estimates - usual) ** 2) / MEDIAN_SQUARE - np.median(errors), 0.0)
    shifts = np.clip((usual - estimates) * errors / (errors + spread), -reach, reach)
    return np.maximum(estimates + shifts, 1e-3 * reach)
