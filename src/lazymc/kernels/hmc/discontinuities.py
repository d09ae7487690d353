"""Finds the choices of which the weight is a step function, as of a change point. Not compiled.

Gradients say nothing of them, and each step that they cross spoils a trajectory.
"""

import copy

import numpy as np

from lazymc.density.log_density import POSITIVE, LogDensity

MOST_LABELS = 24
SHIFTS = (0.3, -0.3, 0.03, -0.03)  # of the positions, to see whether the weight changes


def stepwise_labels(density: LogDensity, labels: list[int]) -> list[int]:
    """Among those of the moving choices, where the density has last been evaluated."""
    density = copy.deepcopy(density)
    start, groups = np.array(density.unconstrained.position), np.array(labels)

    def evaluate(position: np.ndarray, beta: float) -> tuple[float, np.ndarray]:
        density.unconstrained.position[:], density.beta = position.tolist(), beta
        density.evaluate()
        log_weight = density.unconstrained.log_weight if density.outcome == POSITIVE else np.nan
        return log_weight, np.array(density.gradient)

    (log_weight, whole), (_, prior) = evaluate(start, 1.0), evaluate(start, 0.0)
    found = []
    for label in np.unique(groups)[:MOST_LABELS].tolist():
        own = groups == label
        if (whole[own] == prior[own]).all():
            changes = (evaluate(start + shift * own, 1.0)[0] - log_weight for shift in SHIFTS)
            found += [label] * any(abs(change) > 1e-6 * (1 + abs(log_weight)) for change in changes)
    return found
