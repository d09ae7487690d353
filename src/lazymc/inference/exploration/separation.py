"""Whether two sets of draws lie in different modes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.draws import Draws

OUTLYING = 0.02  # the share of its draws at each end that a chain may have among another's
NEIGHBOURS = 0.05  # the share of the draws that set the scale of a gap beside them
FAR = 2.0  # on that scale
WIDE_GAP = 0.1  # of a quantity's range: it parts two clusters of values


def columns(draws: Draws) -> dict[str, NDArray[Any]]:
    """All by which one mode can be told from another."""
    return {"the log weight": draws.logw, "the size": draws.size, **draws.quantities}


def kept_apart(draws: Draws) -> list[str]:
    """The quantities in which two chains, neither of them drifting, have no values in common."""
    apart, half, named = [], draws.logw.shape[1] // 2, columns(draws)
    margin, names = int(OUTLYING * draws.logw.shape[1]), list(named)
    tables = np.array([as_numbers(column) for column in named.values()], float)
    if not np.isfinite(tables).all():
        np.nan_to_num(tables, False, -1e99, 1e99, -1e99)
    ends = np.sort(tables, axis=2)[:, :, [margin, -1 - margin]]
    for i in np.flatnonzero(ends[:, :, 0].max(axis=1) > ends[:, :, 1].min(axis=1)):
        table = tables[i]
        drift = np.abs(table[:, :half].mean(axis=1) - table[:, half:].mean(axis=1))
        lows, highs = ends[i, drift <= table.std(axis=1) + 1e-12 * np.abs(table[:, 0])].T
        if len(lows) > 1 and lows.max() - highs.min() > 1e-9 * abs(lows.max()):
            apart.append(names[i])
    return apart


def as_numbers(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype != object:
        return column
    return np.unique(column.astype(str), return_inverse=True)[1].reshape(column.shape)


def are_new(found: Draws, known: Draws) -> NDArray[np.bool_]:
    """For each draw found, whether some quantity lies well away from all its known values."""
    new, theirs = np.zeros(found.logw.shape, bool), columns(known)
    for name, column in columns(found).items():
        seen = theirs.get(name, np.array([math.nan])).ravel()
        if object in (column.dtype, seen.dtype):
            new |= ~np.isin(column.astype(str), seen.astype(str))
            continue
        xs, ordered = column.astype(float), np.sort(seen[np.isfinite(seen)].astype(float))
        near = ~np.isfinite(xs) & (len(ordered) < len(seen))
        if len(ordered):
            above, reach = np.searchsorted(ordered, xs), math.ceil(NEIGHBOURS * len(ordered))
            for nearest, farthest in ((above - 1, above - 1 - reach), (above, above + reach)):
                edge, inner = (ordered.take(i, mode="clip") for i in (nearest, farthest))
                near |= np.abs(xs - edge) <= FAR * np.abs(edge - inner) + 1e-9 * np.abs(edge)
            low, inner = ordered.take([0, reach], mode="clip")
            if low > 0:  # a scale may be near them, and yet far below in its logarithm
                near &= (xs <= 0) | (xs >= low * ((low / inner) ** FAR - 1e-9))
        if column is found.logw:  # a climb that stopped short is nothing new
            near |= xs < seen.max()
        new |= ~near
    return new | are_new_combinations(found, known)


def are_new_combinations(found: Draws, known: Draws) -> NDArray[np.bool_]:
    """For each draw found, whether its quantities fall in clusters that were never seen together.

    That means nothing where the known draws themselves keep making new combinations.
    """
    codes = [np.zeros(draws.logw.shape, np.int64) for draws in (found, known)]
    for name, seen in known.quantities.items():
        own = found.quantities.get(name)
        if own is None or object in (own.dtype, seen.dtype) or not np.isfinite(seen).all():
            continue
        ordered = np.unique(seen).astype(float)
        gaps = np.diff(ordered)
        cuts = (ordered[:-1] + gaps / 2)[gaps > WIDE_GAP * np.ptp(ordered)]
        if len(cuts):  # the codes may wrap around
            codes = [31 * code + np.searchsorted(cuts, x) for code, x in zip(codes, (own, seen))]
    combinations, counts = np.unique(codes[1], return_counts=True)
    exhausted = bool(np.sum(counts == 1) < 0.01 * counts.sum())
    return ~np.isin(codes[0], combinations) & exhausted
