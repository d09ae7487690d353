"""Finds the groups of positions that a scale parameter holds on a tether. Not compiled."""

from typing import Any

import numpy as np

from lazymc.kernels.hamiltonian.metric import Tethers

SMALLEST_GROUP, MOST_TETHERS = 4, 8
LEAST_POWER, MOST_POWER = 0.1, 1.3
LEAST_GAIN = 0.4  # in `misfit`


def misfit(positions: Any, gradients: Any) -> float:
    """It is 0 for independent normals, and otherwise more."""
    return float(np.log(positions.var(axis=0) * gradients.var(axis=0)).sum())


def loosened(tethers: Tethers, positions: Any, gradients: Any) -> tuple[Any, Any]:
    """Tables of positions and gradients, as those of the loose numbers."""
    factors = np.exp(tethers.exponents(positions))
    drags, gradients = (positions * gradients + 1) @ tethers.powers.T, gradients / factors
    np.subtract.at(gradients.T, tethers.hubs, drags.T)
    return positions * factors, gradients


def hubs_of(labels: Any) -> Any:
    """The places of the choices that are in no large group, as hyperparameters are."""
    _, groups, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.flatnonzero(counts[groups] < SMALLEST_GROUP)


def tethers_for(positions: Any, gradients: Any, labels: Any) -> Tethers:
    """Each large group gets the hub, and the power, that leave the least force on that hub."""
    (names, counts), hubs = np.unique(labels, return_counts=True), hubs_of(labels)
    large = [g for g in np.argsort(-counts)[:MOST_TETHERS] if counts[g] >= SMALLEST_GROUP]
    found, pivots = [], positions.mean(axis=0)
    for group in large if len(hubs) else ():
        members = labels == names[group]
        drag = (positions * gradients)[:, members].sum(axis=1)
        drag, forces = drag - drag.mean(), gradients[:, hubs] - gradients[:, hubs].mean(axis=0)
        best = np.argmax(drag @ forces / forces.std(axis=0))
        hub, power = hubs[best], drag @ forces[:, best] / (drag @ drag)
        tether = Tethers(np.array([hub]), pivots[[hub]], power * members[None])
        loose = loosened(tether, positions, gradients)
        if (
            LEAST_POWER < power < MOST_POWER
            and misfit(*loose) < misfit(positions, gradients) - LEAST_GAIN
        ):
            found.append(tether)
            positions, gradients = loose
    parts = zip(*((x.hubs, x.pivots, x.powers) for x in found))
    return Tethers(*map(np.concatenate, parts))
