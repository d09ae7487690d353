"""Relabels draws to match a reference, as Stephens (2000) does for mixtures.

All the labellings of a draw have one aligned form, so whatever is worked out from that form is
invariant. Chains that differ in it differ in more than their labels.
"""

from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.symmetries.groups import (
    Axis,
    Flips,
    Floats,
    Group,
    Labels,
    Reflection,
    Table,
    columns_of,
)

MOST_FEATURES = 64  # from one column
MOST_MATCHED = 64  # parts: more are sorted instead
REFITS = 3
LEAST_VARIANCE = 1e-4  # of a feature about its reference, as a share of its whole variance


@dataclass
class Reference:
    """The typical features of each part, and the precision of each feature."""

    centres: Floats
    precisions: Floats


References = dict[tuple[int, ...], Reference]  # by the number of the group and `centres.shape`


def in_aligning_order(groups: list[Group]) -> list[Group]:
    """Orders, then signs. Each group of signs has a column that those found before it lack."""
    return [x for x in groups if not x.is_sign] + [x for x in reversed(groups) if x.is_sign]


def aligned(table: Table, groups: list[Group], references: References, fit: bool = False) -> Table:
    """Some draws, aligned. With `fit`, the references that are missing are fitted to them."""
    groups = in_aligning_order(groups)
    for number, group in enumerate(groups):
        if not group.count(table):
            continue
        found = features(table, group, groups[number + 1 :])
        key = (number, *found.shape[1:])
        if fit and key not in references and found.shape[1] <= MOST_MATCHED:
            references[key] = fitted(group, found)
        table = group.applied(table, matching(group, found, references.get(key)))
    return table


def features(table: Table, group: Group, later: list[Group]) -> Floats:
    """Draws by parts by numbers that move with the part, and that no later group changes."""
    count, draws = group.count(table), len(next(iter(table.values())))
    signed = {n for x in later if x.is_sign for n in columns_of(x)}
    permuted = {n for x in later if not x.is_sign for n in columns_of(x)}
    centres = {
        x.columns[0]: x.centre for g in later for x in g.actions if isinstance(x, Reflection)
    }
    mirrored = {x.columns[0] for x in group.actions if isinstance(x, Reflection)}
    pieces = []
    for action in group.actions:
        number = action.columns[0]
        if number not in table or (number in signed and group.is_sign):
            continue
        if isinstance(action, Axis):
            if number in mirrored or (group.is_sign and action.axes[1:]):
                continue
            piece = action.parts(table)
        elif isinstance(action, Labels):
            piece = 1.0 * (table[number][:, None] == action.first + np.arange(count)[:, None])
        elif any(isinstance(x, Axis) and number in x.columns for x in group.actions):
            continue
        else:
            piece = (table[number][:, None] - action.centre) * np.array([[1.0], [-1.0]])
        if number in signed:
            piece = np.abs(piece - centres.get(number, 0.0))
        if number in permuted:
            piece = np.sort(piece, axis=2)
        pieces.append(piece[:, :, :: piece.shape[2] // MOST_FEATURES + 1])
    return np.concatenate(pieces, axis=2) if pieces else np.zeros((draws, count, 1))


def matching(group: Group, found: Floats, reference: Reference | None) -> Any:
    """For each draw, the element that takes its features nearest to the reference, greedily."""
    if reference is None:
        return group.element(found[:, :, 0])
    weighted = reference.centres * reference.precisions
    if isinstance(group, Flips):
        return group.element((found * weighted).sum(axis=2))
    draws, count = np.arange(len(found)), found.shape[1]
    distances = (found**2 @ reference.precisions)[:, :, None] - 2 * found @ weighted.T
    distances += (weighted * reference.centres).sum(axis=1)
    orders = np.zeros((len(found), count), np.intp)
    for _ in range(count):
        old, new = np.divmod(distances.reshape(len(found), -1).argmin(axis=1), count)
        orders[draws, new] = old
        distances[draws, old, :] = distances[draws, :, new] = np.inf
    return orders


def fitted(group: Group, found: Floats) -> Reference:
    """Start from the first draw, then match and average in turn."""
    spread = (found**2).mean(axis=(0, 1)) if group.is_sign else found.var(axis=(0, 1))
    spread[spread == 0] = 1.0
    reference = Reference(found[0], 1 / spread)
    for _ in range(REFITS):
        element = matching(group, found, reference)[:, :, None]
        moved = (
            found * element if isinstance(group, Flips) else np.take_along_axis(found, element, 1)
        )
        variances = moved.var(axis=0).mean(axis=0) + LEAST_VARIANCE * spread
        reference = Reference(moved.mean(axis=0), 1 / variances)
    return reference
