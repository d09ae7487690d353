"""What all plots share: colours, axes, and labels that stay plain text."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.table import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# The palette of Okabe and Ito, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
)
GREY = "#666666"
CHAIN_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY)
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_figure() -> Figure:
    """A figure that pyplot knows of, so that `plt.show()` and notebooks show it."""
    import matplotlib.pyplot as plt

    return plt.figure(layout="constrained")


def unlisted_figure(size: tuple[float, float]) -> Figure:
    """A figure of some inches that pyplot never hears of."""
    from matplotlib.figure import Figure

    return Figure(figsize=size, layout="constrained")


@contextmanager
def panels(
    path: str | os.PathLike[str],
    rows: int = 1,
    columns: int = 1,
    *,
    size: tuple[float, float] = (6.4, 4.4),
) -> Iterator[Any]:
    """Give axes to draw on, as `plt.subplots` does, then save the picture. Makes its folder."""
    figure = unlisted_figure(size)
    yield figure.subplots(rows, columns)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def prepared(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """The given axes, or those of a new figure, labelled."""
    if ax is None:
        ax = new_figure().add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    if xlabel:
        ax.set_xlabel(shortened(xlabel, 30), **PLAIN)
    if ylabel:
        ax.set_ylabel(shortened(ylabel, 24), **PLAIN)
    return ax


def name_ticks(axis: Axis, values: Iterable[object]) -> None:
    """Label the positions 0, 1, ... of an axis."""
    labels = [shortened(str(value), 18) for value in values]
    axis.set_ticks(range(len(labels)), labels, **PLAIN)


def whole_ticks(axis: Axis) -> None:
    """Put ticks at whole numbers only, and few enough for large numbers to fit."""
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(nbins=4, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def remark(ax: Axes, text: str) -> None:
    """Say in small print above the plot what it leaves out."""
    pad = 28 if ax.get_legend() else 6
    ax.set_title(text, loc="right", fontsize="small", color=GREY, pad=pad, **PLAIN)


def legend_above(ax: Axes) -> None:
    """A legend in one row, where it covers nothing."""
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=4,
        frameon=False,
        borderaxespad=0,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1.2,
    )


def chain_colour(chain: int) -> str:
    return CHAIN_COLOURS[chain % len(CHAIN_COLOURS)]


def evenly(length: int, most: int) -> NDArray[np.intp]:
    """At most `most` indices, spread evenly from the first to the last."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(np.intp)
