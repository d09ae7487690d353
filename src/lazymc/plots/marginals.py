"""The distribution of one quantity, and of two together."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lazymc.draws.levels import is_text
from lazymc.plots.scales import Scale
from lazymc.plots.style import BLUE, evenly, name_ticks, prepared, remark

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_histogram(
    array: ArrayLike, name: str = "", *, bins: int = 40, ax: Axes | None = None
) -> Axes:
    """The marginal distribution: a density, or bars for whole numbers, bools and strings."""
    scale = Scale.of(array)
    present = scale.present
    if not present.size:
        ax = prepared(ax, name)
        remark(ax, "no finite values")
        return ax
    low, high = scale.limits()
    shown = present[(low <= present) & (present <= high)]
    if is_text(np.asarray(array)):
        ax = prepared(ax, "probability", name)
        shares = np.bincount(shown.astype(int)) / present.size
        ax.barh(range(len(shares)), shares, color=BLUE)
        scale.mark(ax.yaxis)
        ax.yaxis.set_inverted(True)
    elif scale.discrete and high - low < 1.5 * bins:
        ax = prepared(ax, name, "probability")
        values, counts = np.unique(shown, return_counts=True)
        ax.bar(values, counts / present.size, color=BLUE)
        scale.mark(ax.xaxis)
    elif high - low <= 1e-14 * abs(high):  # one value, up to rounding
        ax = prepared(ax, name, "probability")
        ax.bar([0], [shown.size / present.size], color=BLUE)
        name_ticks(ax.xaxis, [f"{high:.6g}"])
    else:
        ax = prepared(ax, name, "density")
        edges = np.linspace(low, high, bins + 1)
        if scale.discrete:  # every bin must span equally many whole numbers
            width = math.ceil((high - low + 1) / bins)
            edges = low - 0.5 + width * np.arange((high - low) // width + 2)
        heights = np.histogram(shown, edges)[0] / present.size / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=BLUE)
        ax.locator_params(axis="x", nbins=4)
    if shown.size < scale.positions.size:
        remark(ax, f"{100 * shown.size / scale.positions.size:.4g}% of draws")
    return ax


def plot_pair(
    x: ArrayLike,
    y: ArrayLike,
    names: tuple[str, str] = ("", ""),
    *,
    most: int = 4000,
    ax: Axes | None = None,
) -> Axes:
    """Two quantities against each other, at up to `most` draws. Discrete ones are jittered."""
    scales = Scale.of(x), Scale.of(y)
    xs, ys = (scale.positions.ravel() for scale in scales)
    if xs.size != ys.size:
        raise ValueError(f"x has {xs.size} draws and y has {ys.size}; a pair needs equally many")
    ax = prepared(ax, *names)
    both = np.flatnonzero(~np.isnan(xs) & ~np.isnan(ys))
    if not both.size:
        remark(ax, "never together")
        return ax
    kept = both[evenly(both.size, most)]
    rng = np.random.default_rng(0)
    points = np.array([xs[kept], ys[kept]])
    inside = np.ones(kept.size, dtype=bool)
    ax.locator_params(nbins=4)
    for row, scale, axis in zip(points, scales, (ax.xaxis, ax.yaxis)):
        low, high = Scale(row, scale.categories).limits()
        inside &= (low <= row) & (row <= high)
        if scale.discrete:
            row += rng.uniform(-0.3, 0.3, row.size)
        scale.mark(axis)
    alpha = float(np.clip(600 / kept.size, 0.15, 0.8))
    ax.plot(*points[:, inside], ".", markersize=4, markeredgewidth=0, alpha=alpha, color=BLUE)
    return ax
