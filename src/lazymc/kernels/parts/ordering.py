"""Finds what the order of a family's slots means, by rotating their values in a run."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.parts.draft import Draft
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.table import PartTable
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace, log_joint

MOST_KEYS = 6  # columns that are tried as the key


def with_order(
    family: Family, extras: list[int], walker: Walker, traces: Sequence[Trace]
) -> list[Family]:
    """The family with its key, if it has one. `extras` are its columns' slots beyond the parts.

    Of k + 1 levels between k cuts, a cut may own the one before it or the one after. Each reading
    gives a family, since a birth leaves the other level as it is.
    """
    if not family.smooth:
        return []
    level = [j for j in family.smooth if extras[j]]
    key, by_slot, gaps = find_key(family, level, walker, traces)
    if gaps and key in level:  # the last gap passes the end, and so has no part of its own
        level = []
    if key >= 0:
        order = [key, *(j for j in range(len(extras)) if j != key)]
        columns = [replace(family.columns[j], ranked=j not in by_slot) for j in order]
        smooth, level = sorted(map(order.index, family.smooth)), list(map(order.index, level))
        extras = [extras[j] for j in order]
        family = replace(family, columns=columns, smooth=smooth, keyed=True, gaps=gaps)
    else:
        family.sequence = not by_slot
    readings = []
    for side in range(2 if level else 1):
        readings.append(copy.deepcopy(family))
        for j in level:
            readings[-1].columns[j].first += max(extras[j] - 1, side)
    return readings


def find_key(
    family: Family, level: list[int], walker: Walker, traces: Sequence[Trace]
) -> tuple[int, list[int], bool]:
    """The key column or -1; the columns whose slots mean nothing; and whether the key is gaps."""
    everything, table = list(range(len(family.columns))), PartTable()
    sized = [(table.size, x) for x in traces if x.logw > -math.inf and table.read(family, x)]
    size, trace = min(sized, key=lambda x: abs(x[0] - 4.4), default=(0, traces[0]))
    if size < 2 or is_exchangeable(family, everything, walker, trace):
        return -1, everything, False
    own = [j for j in family.smooth if j not in level]
    for columns in [[j] for j in own[:MOST_KEYS]] + [own] * bool(level and len(own) > 1):
        if is_exchangeable(family, columns, walker, trace):
            return columns[0], columns, False
    flagged = any(not math.isnan(column.constant) for column in family.columns)
    for j in family.smooth[:MOST_KEYS]:
        series = [values_of(family, j, x) for _, x in sized]
        steps = np.concatenate([np.diff(x) for x in series])
        if j not in level and len(steps) > 5 and (steps > 0).all():
            return j, [], False
        if not (family.count or flagged) and pass_one_bound([x for x in series if len(x)]):
            return j, [], True
    return -1, [], False


def is_exchangeable(family: Family, columns: list[int], walker: Walker, trace: Trace) -> bool:
    """Whether rotating the parts in some columns leaves the log joint of a trace as it is."""
    draft = Draft(Family([family.columns[j] for j in columns]))
    walker.run.follow(trace)
    if not (draft.begin(walker) and draft.rows):
        return False
    draft.rows.append(draft.rows.pop(0))
    draft.write(trace)
    walker.constrain(draft.template)
    walker.hold_values()
    with suppress(Exception):
        if walker.evaluate():
            return math.isclose(log_joint(walker.proposed), log_joint(trace), abs_tol=1e-7)
    return False


def values_of(family: Family, j: int, trace: Trace) -> Floats:
    table = PartTable()
    table.read(Family([family.columns[j]]), trace)
    return np.array(table.values[: table.size])


def pass_one_bound(series: list[Floats]) -> bool:
    """Whether all are positive, and end when their sums first pass the same bound."""
    if not series or any((x <= 0).any() for x in series):
        return False
    return bool(max(x[:-1].sum() for x in series) < min(x.sum() for x in series))
