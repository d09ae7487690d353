"""Proposals of all the parts at once, from a mixture for each count. Parts are sorted by a column.

They serve where a few parts overlap, so that one more changes all the others.
"""

import math
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.gaussian_mixture import GaussianMixture, fit, pick
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.parts.draft import Draft
from lazymc.kernels.parts.family import Family
from lazymc.kernels.walker import Walker

MOST_NUMBERS, MOST_COMPONENTS = 24, 8
STATES_PER_NUMBER = 5  # for each component
LEAST_SIZE = 0.2  # of a step


@dataclass
class WholeProposal:
    """Lists go by the count. One that has no chance has an empty mixture."""

    column: int = 0
    chances: list[float] = field(default_factory=list)
    mixtures: list[GaussianMixture] = field(default_factory=lambda: [GaussianMixture()])
    order: list[int] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)

    def draft(self, draft: Draft, walker: Walker, point: list[float], stepping: bool) -> float:
        """Draft an independent state, or a step within a component; and give its log ratio."""
        table, rng, d, size = draft.table, walker.rng, len(point), draft.table.size
        if size >= len(self.chances) or not (self.chances[size] and all(table.complete[:size])):
            return -math.inf
        self.order[:] = draft.rows
        self.order.sort(key=lambda row: table.points[row * d + self.column])
        self.numbers.clear()
        for row in self.order:
            for j in range(d):
                self.numbers.append(table.points[row * d + j])
        before = self.chances[size] * self.mixtures[size].density(self.numbers)
        if not before > 0:
            return -math.inf
        count = size if stepping else pick(self.chances, 1.0, rng)
        mixture = self.mixtures[count]
        if stepping:
            c = pick(mixture.terms, before / self.chances[size], rng)
            step = math.pow(LEAST_SIZE, rng.uniform())
            mixture.step(c, self.numbers, step, math.sqrt(1 - step * step), rng)
        else:
            self.numbers[:] = mixture.noise
            mixture.step(pick(mixture.weights, 1.0, rng), self.numbers, 1.0, 0.0, rng)
        after = self.chances[count] * mixture.density(self.numbers)
        for i in range(self.column + d, count * d, d):
            after *= float(self.numbers[i - d] < self.numbers[i])
        if not 0 < after < math.inf:
            return -math.inf
        for row in self.order:
            draft.kill(row, walker.current, False)
        for i in range(count):
            for j in range(d):
                point[j] = self.numbers[i * d + j]
            draft.insert(draft.row_at(point, -1), rng)
        return math.log(before) - math.log(after)


def fit_whole(family: Family, states: list[Floats], least_sd: Floats) -> WholeProposal:
    """For the counts that have few numbers, and enough states to fit them."""
    d, whole = len(family.smooth), WholeProposal()
    sizes = np.array([len(state) for state in states])
    tables = {
        size: np.array([state for state in states if len(state) == size])
        for size in range(1, MOST_NUMBERS // d + 1)
        if np.sum(sizes == size) >= 2 * STATES_PER_NUMBER * size * d
    }
    if family.sequence or not tables:
        return whole
    if not family.keyed:
        usual = max(tables.values(), key=lambda table: table.size)
        spreads = np.sort(usual, axis=1).std(axis=0).mean(axis=0)
        whole.column = int(np.argmin(spreads / (usual.std(axis=(0, 1)) + least_sd)))
    whole.mixtures = [GaussianMixture() for _ in range(max(tables) + 1)]
    chances = np.zeros(len(whole.mixtures))
    for size, table in tables.items():
        order = table[:, :, whole.column].argsort(axis=1)
        points = np.take_along_axis(table, order[:, :, None], axis=1).reshape(len(table), -1)
        most = min(len(points) // (2 * STATES_PER_NUMBER * size * d), MOST_COMPONENTS)
        whole.mixtures[size], _ = fit(points, most, np.tile(least_sd, size))
        chances[size] = len(table)
    whole.chances = (chances / chances.sum()).tolist()
    return whole
