"""Finds the groups of positions that a scale parameter holds on a tether. Not compiled."""

from typing import Any

import numpy as np

from lazymc.kernels.hmc.mass_matrix import LearnedCentring

SMALLEST_GROUP, MOST_CENTRINGS = 4, 8
LEAST_POWER, MOST_POWER = 0.1, 1.3
LEAST_GAIN = 0.4  # in `misfit`


def misfit(positions: Any, gradients: Any) -> float:
    """It is 0 for independent normals, and otherwise more."""
    return float(np.log(positions.var(axis=0) * gradients.var(axis=0)).sum())


def loosened(centrings: LearnedCentring, positions: Any, gradients: Any) -> tuple[Any, Any]:
    """Tables of positions and gradients, as those of the loose numbers."""
    factors = np.exp(centrings.exponents(positions))
    drags, gradients = (positions * gradients + 1) @ centrings.powers.T, gradients / factors
    np.subtract.at(gradients.T, centrings.scale_parameters, drags.T)
    return positions * factors, gradients


def scale_parameters_of(labels: Any) -> Any:
    """The places of the choices that are in no large group, as hyperparameters are."""
    _, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.flatnonzero(counts[groups] < SMALLEST_GROUP)


def centrings_for(positions: Any, gradients: Any, labels: Any) -> LearnedCentring:
    """Each large group gets the hub, and the power, that leave the least force on that hub."""
    (names, counts), scale_parameters = (
        np.unique(labels, return_counts=True),
        scale_parameters_of(labels),
    )
    large = [g for g in np.argsort(-counts)[:MOST_CENTRINGS] if counts[g] >= SMALLEST_GROUP]
    found, pivots = [], positions.mean(axis=0)
    for group in large if len(scale_parameters) else ():
        members = labels == names[group]
        drag = (positions * gradients)[:, members].sum(axis=1)
        drag, forces = (
            drag - drag.mean(),
            gradients[:, scale_parameters] - gradients[:, scale_parameters].mean(axis=0),
        )
        best = np.argmax(drag @ forces / forces.std(axis=0))
        scale_parameter, power = scale_parameters[best], drag @ forces[:, best] / (drag @ drag)
        centring = LearnedCentring(
            np.array([scale_parameter]), pivots[[scale_parameter]], power * members[None]
        )
        loose = loosened(centring, positions, gradients)
        if (
            LEAST_POWER < power < MOST_POWER
            and misfit(*loose) < misfit(positions, gradients) - LEAST_GAIN
        ):
            found.append(centring)
            positions, gradients = loose
    parts = zip(*((x.scale_parameters, x.pivots, x.powers) for x in found))
    return LearnedCentring(*map(np.concatenate, parts))
