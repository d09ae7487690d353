"""Parts or signs that only their own priors tell apart.

Their labellings differ in mass, so no shuffle of the draws is right. The chains get a move instead,
if some other labelling matters and a valley parts it from theirs.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.inference.symmetries.groups import Flips, Group, Labels, Table
from lazymc.inference.symmetries.neighbours import Neighbours
from lazymc.kernels.relabelling import Relabelling

MOST_PAIRS = 64  # of parts that may swap, the nearest first
NEGLIGIBLE = -15.0  # a log Metropolis ratio
VALLEY = 4.0  # in log density, below both ends


def involutions(group: Group, count: int) -> Iterator[Any]:
    """Elements that are their own inverses: the swaps of two parts, or the flips of one."""
    if isinstance(group, Flips):
        yield from (1 - 2 * np.eye(min(count, MOST_PAIRS), count))[:, None]
        return
    pairs = ([i, i + gap] for gap in range(1, count) for i in range(count - gap))
    for pair in itertools.islice(pairs, MOST_PAIRS):
        order = np.arange(count)
        order[pair] = pair[::-1]
        yield order[None]


def images(group: Group, draws: Sequence[Table]) -> list[tuple[Table, Table]]:
    """Each draw beside its image under each involution."""
    elements = list(involutions(group, group.count(draws[0])))
    return [(draw, group.applied(draw, element)) for draw in draws for element in elements]


def worth_a_move(near: Neighbours, rivals: list[Group], draws: Sequence[Table]) -> Group | None:
    """Of some ways to move the same parts, that which keeps most density; if chains need it."""

    def log_joints(tables: Sequence[Table]) -> Any:
        return np.nan_to_num([x.log_joint for x in near.densities(tables)], nan=-1e100)

    ends = [log_joints([image for _, image in images(group, draws)]) for group in rivals]
    best = max(range(len(rivals)), key=lambda i: ends[i].mean())
    pairs = images(rivals[best], draws)
    starts = np.repeat(log_joints(draws), len(pairs) // len(draws))
    middles = log_joints([halfway(near, *pair) for pair in pairs])
    parted = middles < np.minimum(starts, ends[best]) - VALLEY
    return rivals[best] if (parted & (ends[best] - starts > NEGLIGIBLE)).any() else None


def halfway(near: Neighbours, one: Table, other: Table) -> Table:
    """Discrete choices come from each in turn."""
    return {
        number: np.where(np.arange(values.size) % 2, values, other[number])
        if near.columns[number].prior.discrete
        else (values + other[number]) / 2
        for number, values in one.items()
    }


def relabellings(near: Neighbours, group: Group) -> Iterator[Relabelling]:
    """The involutions of a group, as maps of addresses. Each is affine but for its labels."""
    addresses = np.zeros(near.size, np.int64)
    for number, column in near.columns.items():
        addresses[near.places[number]] = column.addresses
    labels = [action for action in group.actions if isinstance(action, Labels)]
    rest: Any = tuple(action for action in group.actions if action not in labels)
    affine = replace(group, actions=rest)
    numbered = np.arange(1.0, near.size + 1)
    for element in involutions(group, group.count(near.table(numbered))):
        shifts, slopes = np.zeros((2, near.size))
        for found, probe in ((shifts, 0 * numbered), (slopes, numbered)):
            for number, values in affine.applied(near.table(probe), element).items():
                found[near.places[number]] = values[0]
        slopes = np.round(slopes - shifts)  # the number of the source, with the sign of the scale
        moved = slopes != numbered
        pair = np.flatnonzero(element[0] != np.arange(element.size))
        named = [(at, x.first) for x in labels for at in near.columns[x.columns[0]].addresses]
        yield Relabelling(
            addresses[moved].tolist(),
            addresses[np.abs(slopes[moved]).astype(int) - 1].tolist(),
            np.sign(slopes[moved]).tolist(),
            shifts[moved].tolist(),
            [address for address, _ in named],
            [float(first + pair[0]) for _, first in named],
            [float(first + pair[1]) for _, first in named],
        )
