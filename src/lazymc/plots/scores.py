"""Kernels side by side: a measure of their quality against chain length."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from lazymc.draws.scores import MEASURES, Score
from lazymc.draws.table import shortened
from lazymc.plots.style import CHAIN_COLOURS, GREY, PLAIN, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = "osD^vP"  # so that the lines differ in print too


def plot_scores(
    scores: Sequence[Score], measure: str = "ess", *, log: bool = False, ax: Axes | None = None
) -> Axes:
    """A line for each kernel, with bars of one standard error."""
    if measure not in MEASURES:
        raise ValueError(f"`measure` must be one of {list(MEASURES)}, not {measure!r}")
    if measure == "bias" and all(np.isnan(score.bias.value) for score in scores):
        raise ValueError("the bias is not known: give `compare` the `truth`")
    ax = prepared(ax, "chain length", f"{MEASURES[measure]} of {scores[0].quantity}")
    kernels = list(dict.fromkeys(score.kernel for score in scores))
    lines = []
    for kernel, colour, marker in zip(kernels, cycle(CHAIN_COLOURS), cycle(MARKERS)):
        own = [(s.length, *getattr(s, measure)) for s in scores if s.kernel == kernel]
        lengths, values, errors = np.array(own).T
        lines.append(
            ax.errorbar(lengths, values, errors, color=colour, marker=marker, markersize=4)
        )
    if measure == "bias":
        ax.axhline(0, color=GREY, linewidth=0.6)
    if log:
        ax.set(xscale="log", yscale="linear" if measure in ("mean", "bias") else "log")
    legend = ax.legend(
        lines,
        [shortened(kernel) for kernel in kernels],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    for text in legend.get_texts():
        text.set(**PLAIN)
    return ax
