"""Chooses, from example traces, the columns that proposals set and the scales that they work on."""

import math
from collections.abc import Sequence

import numpy as np

from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.table import PartTable
from lazymc.language.trace import Trace

LOG_ADVANTAGE = 0.08  # nats for each value, by which a log-normal must fit better than a normal
USUAL_SHARE = 0.55  # of the parts, which must have a column for proposals to set it


def scaled(family: Family, traces: Sequence[Trace]) -> Family | None:
    """The family, ready for use; or None if the traces have too few of its parts."""
    table, width, found = PartTable(), len(family.columns), []
    for trace in traces:
        if table.read(family, trace):
            found += table.values[: table.size * width]
    rows = np.reshape(found, (-1, width))
    if len(rows) < 4:
        return None
    present = np.isfinite(rows)
    family.smooth = [j for j in family.smooth if present[:, j].mean() > USUAL_SHARE]
    for j in family.smooth:
        column, values = family.columns[j], rows[present[:, j], j]
        column.logged = not (column.discrete or (j == 0 and family.keyed)) and suits_logs(values)
        low, high = np.quantile(np.log(values) if column.logged else values, [0.16, 0.84])
        column.scale = float(high - low) / 2 or 1.0
        column.log_scale = math.log(column.scale)
    if family.keyed:
        low, high = rows[:, 0].min(), rows[:, 0].max()
        margin = 2 * (high - low) / len(rows) + 1e-9 * family.columns[0].scale
        family.low, family.high = float(low - margin), float(high + margin)
        if family.columns[0].discrete:
            family.low, family.high = math.floor(family.low) - 0.5, math.ceil(family.high) + 0.5
    family.examples = [x for trace in traces for x in points_of(family, trace)]
    return family if len(family.examples) >= 4 * len(family.smooth) else None


def suits_logs(values: Floats) -> bool:
    if not (values > 0).all() or np.ptp(values) == 0:
        return False
    logs = np.log(values)
    with np.errstate(over="ignore"):
        return bool(np.log(values.std() / logs.std()) - logs.mean() > LOG_ADVANTAGE)


def points_of(family: Family, trace: Trace) -> list[float]:
    """Those of the complete parts, end to end."""
    table, d = PartTable(), len(family.smooth)
    rows = range(table.size) if table.read(family, trace) else ()
    return [x for row in rows if table.complete[row] for x in table.points[row * d : row * d + d]]
