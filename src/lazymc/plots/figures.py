"""Whole figures: the overview of a run, and all pairs of its quantities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.draws import Draws
from lazymc.plots.chains import plot_acf, plot_ranks, plot_trace
from lazymc.plots.marginals import plot_histogram, plot_pair
from lazymc.plots.style import GREY, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROW_INCHES = 2.0
WIDTH_INCHES = 12.0


def overview(
    draws: Draws,
    names: str | Sequence[str] | None = None,
    *,
    most: int = 6,
    figure: Figure | None = None,
) -> Figure:
    """A row for each quantity and for the log weight: histogram, trace, ACF and ranks.

    Without `names` it shows the first `most` quantities that vary.
    """
    varying = [name for name, array in draws.quantities.items() if varies(array)]
    chosen = [names] if isinstance(names, str) else varying[:most] if names is None else names
    if unknown := [name for name in chosen if name not in draws.quantities]:
        raise KeyError(
            f"no quantity is named {unknown[0]!r}; there are {list(draws.quantities)[:20]}"
        )
    rows = [(name, draws.quantities[name]) for name in chosen] + [("log weight", draws.logw)]
    figure = figure or new_figure()
    figure.set_size_inches(WIDTH_INCHES, ROW_INCHES * len(rows))
    grid = figure.subplots(len(rows), 4, squeeze=False, width_ratios=[3, 5, 3, 3])
    for axes, (name, array) in zip(grid, rows):
        draw_row(axes, name, array)
    if names is None and len(varying) > most:
        caption = f"The first {most} of {len(varying):,} quantities that vary"
        figure.suptitle(caption, fontsize="medium", color=GREY)
    return figure


def draw_row(axes: Sequence[Axes], name: str, array: NDArray[Any]) -> None:
    """Fill four axes with the histogram, trace, ACF and ranks of a quantity."""
    plot_histogram(array, name, ax=axes[0])
    plot_trace(array, name, ax=axes[1])
    plot_acf(array, ax=axes[2])
    plot_ranks(array, ax=axes[3])


def plot_pairs(quantities: Mapping[str, NDArray[Any]], *, figure: Figure | None = None) -> Figure:
    """Every pair of two or more quantities, in a triangle."""
    names = list(quantities)
    side = len(names) - 1
    if side < 1:
        raise ValueError(f"pairs need at least two quantities, not {names}")
    figure = figure or new_figure()
    inches = max(4.0, 2.3 * side)
    figure.set_size_inches(inches, 0.9 * inches)
    grid = figure.add_gridspec(side, side)
    for row, y in enumerate(names[1:]):
        for column, x in enumerate(names[: row + 1]):
            labels = (x if row == side - 1 else "", y if column == 0 else "")
            ax = figure.add_subplot(grid[row, column])
            plot_pair(quantities[x], quantities[y], labels, ax=ax)
            if quantities[x].dtype == object:
                ax.tick_params(axis="x", labelrotation=90)
    return figure


def varies(array: NDArray[Any]) -> bool:
    """Whether any two draws of a quantity differ."""
    return bool((array != array.flat[0]).any() and np.any(array == array))
