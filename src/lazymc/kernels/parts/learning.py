"""Fits a family's proposals to the parts that the chains saw in a round of warm-up."""

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.gaussian_mixture import fit
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.adaptation.warmup_draws import Floats, Integers
from lazymc.kernels.parts.draft import Draft
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.proposals import Proposals, size_count
from lazymc.kernels.parts.table import PartTable
from lazymc.kernels.parts.whole import WholeProposal, fit_whole

LEAST_STATES, ROOM = 64, 1500  # of a chain in a round: states, and parts if those allow more
BASE_COMPONENTS, COMPONENTS_PER_PART, MOST_COMPONENTS = 12, 3, 300
MOST_POINTS = 20_000
POINTS_PER_COMPONENT = 12  # for each dimension, counting distinct points only
OFFSET_COMPONENTS = 6
LEAST_TURNOVER, FIRST_FINEST = 0.1, 0.002


@dataclass
class SeenParts:
    """The complete parts of some states of one chain, evenly spread over a round."""

    gap: int = 1
    turns: int = 0
    counts: list[int] = field(default_factory=list)  # by state
    points: list[float] = field(default_factory=list)

    def note(self, table: PartTable, dimension: int) -> None:
        self.turns += 1
        if self.turns % self.gap:
            return
        count = 0
        for i in range(table.size):
            row = table.by_rank[i] if table.by_rank else i
            if table.complete[row]:
                count += 1
                for j in range(dimension):
                    self.points.append(table.points[row * dimension + j])
        self.counts.append(count)
        enough = len(self.counts) >= 2 * LEAST_STATES or len(self.points) > MOST_POINTS * dimension
        if (
            enough
            and len(self.counts) % 2 == 0
            and len(self.points) + len(self.counts) >= ROOM * dimension
        ):
            self.halve(dimension)

    def halve(self, dimension: int) -> None:
        start = end = 0
        for i, count in enumerate(self.counts):
            for j in range(count * dimension * (i % 2)):
                self.points[end + j] = self.points[start + j]
            start, end = start + count * dimension, end + count * dimension * (i % 2)
        self.counts[:] = self.counts[1::2]
        del self.points[end:]
        self.gap *= 2

    def states(self, dimension: int) -> list[Floats]:
        """All but the first quarter, which may still show where the chain began."""
        points = np.reshape(self.points, (-1, dimension))
        return np.split(points, np.cumsum(self.counts))[len(self.counts) // 4 : -1]


def first_proposals(family: Family) -> Proposals:
    """Those that are fitted to the example traces."""
    d = len(family.smooth)
    points, family.examples = np.reshape(family.examples, (-1, d)), []
    proposals = Proposals(Draft(family), one=[0.0] * d, other=[0.0] * d, offset=[0.0] * d)
    for _ in range(size_count(d)):
        proposals.sizes.add(math.log(0.3))
    proposals.parts, _ = fit(
        points.clip(*np.quantile(points, [0.02, 0.98], axis=0)), 1, least_sd(family) + 0.3
    )
    proposals.offsets, _ = fit(np.zeros((4 * d, d)), 1, least_sd(family) + 0.5)
    proposals.finest = [FIRST_FINEST] * d
    proposals.turnover, proposals.births = [1.0, 1.0], proposals.parts.weights[:]
    return proposals


def least_sd(family: Family) -> Floats:
    columns = (family.columns[j] for j in family.smooth)
    return np.array([0.1 / column.scale if column.discrete else 1e-9 for column in columns])


def learn(copies: Sequence[Proposals], seen: Sequence[SeenParts]) -> None:
    """Give every chain's copy new mixtures, unless too few parts were seen."""
    RobbinsMonro.pool([each.sizes for each in copies])
    family = copies[0].draft.family
    d, floor = len(family.smooth), least_sd(family)
    states = [state for each in seen for state in each.states(d)][:: 1 + len(seen) // 10]
    sizes = np.array([len(state) for state in states], int)
    points = np.concatenate([*states, np.zeros((0, d))])
    stride = 1 + len(points) // MOST_POINTS
    points, state_of = points[::stride], np.repeat(np.arange(len(sizes)), sizes)[::stride]
    affordable = len(np.unique(points.sum(axis=1))) // (POINTS_PER_COMPONENT * d)
    if not affordable:
        return
    wanted = min(BASE_COMPONENTS + COMPONENTS_PER_PART * sizes.mean(), MOST_COMPONENTS)
    parts, shares = fit(points, min(affordable, int(wanted)), floor)
    turnover = [*turnover_of(shares, state_of, len(sizes)).tolist(), 1.0]
    accepted = np.reshape([x for each in copies for x in each.accepted_offsets], (-1, d))
    nearest = neighbour_offsets(family, states, points.std(axis=0) + floor)
    offsets = np.concatenate([spread(nearest, max(len(accepted), 200)), spread(accepted, 1000)])
    if len(offsets) > POINTS_PER_COMPONENT * d:
        most = min(len(offsets) // (POINTS_PER_COMPONENT * d), OFFSET_COMPONENTS)
        copies[0].offsets, _ = fit(offsets, most, floor)
    sds = [[parts.conditional_sd(c, j) for j in range(d)] for c in range(len(parts.weights))]
    finest = np.minimum(np.quantile(sds, 0.1, axis=0) / 3, 0.1).tolist()
    whole = fit_whole(family, states, floor)
    for each in copies:
        each.finest, each.whole = (
            finest[:],
            WholeProposal(whole.column, whole.chances, [x.copy() for x in whole.mixtures]),
        )
        each.parts, each.offsets = parts.copy(), copies[0].offsets.copy()
        each.turnover, each.births = turnover[:], np.multiply(turnover, parts.weights).tolist()
        each.birth_total, each.accepted_offsets = sum(each.births), []


def turnover_of(shares: Floats, state_of: Integers, states: int) -> Floats:
    """For each component, the variance of its number of parts over the mean, within limits.

    That is near 0 for one that always holds one part, and near 1 for one that seldom holds any.
    """
    numbers = np.array([np.bincount(state_of, row, states) for row in shares])
    turnover = np.clip(numbers.var(axis=1) / (numbers.mean(axis=1) + 1e-9), LEAST_TURNOVER, 1.0)
    return turnover  # type: ignore[no-any-return]


def neighbour_offsets(family: Family, states: list[Floats], scales: Floats) -> Floats:
    """Each part less the next, where parts have an order; and otherwise less the nearest."""
    offsets = [np.zeros((0, len(scales)))]
    for state in (x[:200] for x in states[:: max(len(states) // 150, 1)] if len(x) > 1):
        if family.keyed or family.sequence:
            offsets.append(state[:-1] - state[1:])
        else:
            differences = state[:50, None] - state
            distances = ((differences / scales) ** 2).sum(axis=2)
            np.fill_diagonal(distances, np.inf)
            offsets.append(differences[np.arange(len(distances)), distances.argmin(axis=1)])
    found = np.concatenate(offsets)
    found[::2] *= 1 if family.sequence else -1
    return found


def spread(rows: Floats, most: int) -> Floats:
    """At most so many rows, evenly spread."""
    return rows.take(np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int), axis=0)
