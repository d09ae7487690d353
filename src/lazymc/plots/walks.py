"""A chain's steps in the plane of two choices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lazymc.draws.levels import Floats
from lazymc.plots.style import BLUE, ORANGE, evenly, legend_above, prepared, remark

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_proposals(
    points: ArrayLike,
    accepted: ArrayLike,
    names: tuple[str, str] = ("", ""),
    *,
    most: int = 20_000,
    ax: Axes | None = None,
) -> Axes:
    """Proposed points, a row of x and y for each step: dots if accepted, crosses if rejected."""
    xy, flags = _steps(points, accepted)
    ax = prepared(ax, *names)
    kept = evenly(len(xy), most)
    shown, flags = xy[kept], flags[kept]
    ax.plot(*shown[~flags].T, "x", color=ORANGE, markersize=3.5, label=_once(ax, "rejected"))
    ax.plot(*shown[flags].T, ".", color=BLUE, markersize=2.5, label=_once(ax, "accepted"))
    return _finished(ax, len(kept), len(xy))


def plot_path(
    points: ArrayLike,
    accepted: ArrayLike | None = None,
    names: tuple[str, str] = ("", ""),
    *,
    most: int = 5000,
    ax: Axes | None = None,
) -> Axes:
    """The walk through the accepted points (all, by default), with a spur to each rejected one.

    Only the first `most` steps are drawn, since a path that skips steps is not the chain's.
    """
    xy, flags = _steps(points, accepted)
    ax = prepared(ax, *names)
    shown, flags = xy[:most], flags[:most]
    state = np.maximum.accumulate(np.where(flags, np.arange(len(shown)), -1))
    refused = ~flags & (state >= 0)
    if refused.any():
        ends = shown[refused]
        spurs = np.stack([shown[state[refused]], ends, np.full_like(ends, np.nan)], axis=1)
        ax.plot(*spurs.reshape(-1, 2).T, color=ORANGE, linewidth=0.5, label=_once(ax, "rejected"))
    path = shown[flags]
    ax.plot(*path.T, color=BLUE, linewidth=0.8, label=_once(ax, "path"))
    ax.plot(*path[:1].T, "o", color="black", markerfacecolor="white", label=_once(ax, "start"))
    ax.plot(*path[-1:].T, "s", color="black", label=_once(ax, "end"))
    return _finished(ax, len(shown), len(xy))


def _steps(points: ArrayLike, accepted: ArrayLike | None) -> tuple[Floats, NDArray[np.bool_]]:
    xy = np.asarray(points, dtype=float)
    if xy.ndim != 2 or xy.shape[1] != 2:
        raise ValueError(f"points must have a row of x and y for each step, not shape {xy.shape}")
    flags = np.ones(len(xy), dtype=bool) if accepted is None else np.asarray(accepted, dtype=bool)
    if flags.shape != (len(xy),):
        raise ValueError(f"there are {len(xy)} points, but `accepted` has shape {flags.shape}")
    return xy, flags


def _once(ax: Axes, label: str) -> str:
    """A label, unless an earlier walk on these axes has put it in the legend."""
    return "" if label in ax.get_legend_handles_labels()[1] else label


def _finished(ax: Axes, shown: int, steps: int) -> Axes:
    legend_above(ax)
    if shown < steps:
        remark(ax, f"{shown:,} of {steps:,} steps")
    return ax
