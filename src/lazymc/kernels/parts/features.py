"""Features of a set of parts in which the output of a solver for a layered medium is nearly linear.

Each part has a *position*. Its values and those of the next part, to the first few powers, are
summed over the parts with weights that are Gaussian bumps in the position.
"""

import math
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.table import PartTable

# A position is a column's value, its midpoint with that of the next part, or the running sum of it
# or of its exponential.
OWN, MIDPOINT, RUNNING_SUM, EXPONENTIAL_SUM = range(4)
DEGREE, FARTHEST = 3, 5.0


def matrix_of(family: Family, table: PartTable) -> Floats:
    """The smooth columns, by rank, with the tail last. A missing value is the one above it."""
    matrix = np.zeros((table.size + 1, len(family.smooth)))
    for i in range(table.size + 1):
        row = table.by_rank[i] if family.keyed and i < table.size else i
        for k, j in enumerate(family.smooth):
            value = table.values[row * len(family.columns) + j]
            if family.columns[j].logged:
                value = math.log(value) if value > 0 else math.nan
            matrix[i, k] = matrix[max(i - 1, 0), k] if math.isnan(value) else value
    return matrix


@dataclass
class Features:
    """The means and sds standardise the columns, and then the choices that no part has."""

    column: int = 0
    position: int = OWN
    ordered: bool = True  # whether the rows come in the order of their positions
    centres: Floats = field(default_factory=lambda: np.zeros(0))  # of the bumps
    widths: Floats = field(default_factory=lambda: np.zeros(0))
    means: Floats = field(default_factory=lambda: np.zeros(0))
    sds: Floats = field(default_factory=lambda: np.zeros(0))

    def in_order(self, matrix: Floats) -> Floats:
        if self.ordered or len(matrix) < 2:
            return matrix
        order = np.argsort(matrix[:-1, self.column])
        return matrix[np.append(order, order[-1])]

    def positions(self, matrix: Floats) -> Floats:
        own = matrix[:-1, self.column].copy()
        if self.position == MIDPOINT:
            return (own + matrix[1:, self.column]) / 2
        if self.position == EXPONENTIAL_SUM:
            return np.cumsum(np.exp(np.minimum(own, 100.0)))
        return np.cumsum(own) if self.position == RUNNING_SUM else own

    def of(self, matrix: Floats, others: Floats) -> Floats:
        matrix, d = self.in_order(matrix), matrix.shape[1]
        scores = np.clip((matrix - self.means[:d]) / self.sds[:d], -FARTHEST, FARTHEST)
        powers = np.zeros((len(matrix), DEGREE * (d - 1)))
        for k in range(d - 1):
            powers[:, DEGREE * k] = score = scores[:, k + int(k >= self.column)]
            for power in range(1, DEGREE):
                powers[:, DEGREE * k + power] = powers[:, DEGREE * k + power - 1] * score
        bumps = np.exp(
            -(((self.positions(matrix) - self.centres[:, None]) / self.widths[:, None]) ** 2)
        )
        rest = np.clip((others - self.means[d:]) / self.sds[d:], -FARTHEST, FARTHEST)
        sums = (bumps.sum(axis=1), (bumps @ powers[1:]).ravel(), (bumps @ powers[:-1]).ravel())
        return np.concatenate((*sums, powers[0], powers[-1], rest, rest * rest, np.ones(1)))


def noise_features(others: Floats) -> Floats:
    """Those in which the log sd of the noise is linear, if it is a choice or a power of one."""
    return np.concatenate((np.log(np.abs(others) + 1e-300), others, np.ones(1)))
