"""Learns to centre the groups of positions that a scale parameter multiplies. Not compiled."""

from typing import Any

import numpy as np

from lazymc.kernels.hmc.mass_matrix import LearnedCentring

SMALLEST_GROUP, MOST_CENTRINGS = 4, 8
LEAST_POWER, MOST_POWER = 0.1, 1.3
LEAST_GAIN = 0.4  # in `misfit`


def misfit(positions: Any, gradients: Any) -> float:
    """It is 0 for independent normals, and otherwise more."""
    return float(np.log(positions.var(axis=0) * gradients.var(axis=0)).sum())


def centred(centring: LearnedCentring, positions: Any, gradients: Any) -> tuple[Any, Any]:
    """Tables of positions and gradients, as those of the centred numbers."""
    factors = np.exp(centring.exponents(positions))
    corrections, gradients = (positions * gradients + 1) @ centring.powers.T, gradients / factors
    np.subtract.at(gradients.T, centring.places, corrections.T)
    return positions * factors, gradients


def hyperparameters(labels: Any) -> Any:
    """The places of the choices that are in no large group."""
    _, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.flatnonzero(counts[groups] < SMALLEST_GROUP)


def fit_centring(positions: Any, gradients: Any, labels: Any) -> LearnedCentring:
    """Each large group gets the scale parameter, and the power, that leave it the least force."""
    (names, counts), places = np.unique(labels, return_counts=True), hyperparameters(labels)
    large = [g for g in np.argsort(-counts)[:MOST_CENTRINGS] if counts[g] >= SMALLEST_GROUP]
    found, pivots = [], positions.mean(axis=0)
    for group in large if len(places) else ():
        members = labels == names[group]
        total = (positions * gradients)[:, members].sum(axis=1)
        total -= total.mean()
        forces = gradients[:, places] - gradients[:, places].mean(axis=0)
        best = np.argmax(total @ forces / forces.std(axis=0))
        power = total @ forces[:, best] / (total @ total)
        centring = LearnedCentring(places[[best]], pivots[places[[best]]], power * members[None])
        after = centred(centring, positions, gradients)
        better = misfit(*after) < misfit(positions, gradients) - LEAST_GAIN
        if LEAST_POWER < power < MOST_POWER and better:
            found.append(centring)
            positions, gradients = after
    parts = zip(*((x.places, x.pivots, x.powers) for x in found))
    return LearnedCentring(*map(np.concatenate, parts))
