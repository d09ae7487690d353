"""Many posterior draws in one picture."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lazymc.draws.levels import Floats
from lazymc.plots.style import BLUE, evenly, legend_above, prepared

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def plot_overlay(
    values: Iterable[Any],
    draw: Callable[[Axes, Any], object],
    *,
    best: Any = None,
    most: int = 150,
    alpha: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Call `draw(ax, value)` for up to `most` values, and make what it draws translucent.

    The values are spread evenly over a sequence or array, or are the first of any other iterable.
    `best`, if given, is drawn on top in black outline.
    """
    from matplotlib.collections import Collection
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    ax = prepared(ax)
    picked = _picked(values, most)
    ax.set_prop_cycle(color=[BLUE])
    for artist in _drawn(ax, draw, picked):
        if artist.get_alpha() is None:
            layers = 2 if isinstance(artist, Patch) and artist.get_fill() else 12  # fills pile up
            artist.set_alpha(min(0.5, max(layers / len(picked), 0.01)) if alpha is None else alpha)
    for artist in _drawn(ax, draw, [] if best is None else [best]):
        if isinstance(artist, Patch | Collection):
            artist.set(facecolor="none", edgecolor="black", linewidth=1.5, alpha=1, zorder=2.5)
        elif isinstance(artist, Line2D):
            artist.set(color="black", linewidth=1.5, alpha=1)
    ax.set_prop_cycle(None)
    ax.autoscale_view()  # adding a patch does not
    return ax


def plot_curves(
    functions: Iterable[Callable[[float], float]],
    xs: ArrayLike,
    *,
    most: int = 150,
    ax: Axes | None = None,
) -> Axes:
    """A translucent curve for each of up to `most` functions, called at one x at a time."""
    grid = np.asarray(xs)
    curves = list(_evaluated(functions, grid, most))
    return plot_overlay(curves, lambda ax, ys: ax.plot(grid, ys, linewidth=1), most=most, ax=ax)


def plot_bands(
    functions: Iterable[Callable[[float], float]],
    xs: ArrayLike,
    *,
    probs: Sequence[float] = (0.5, 0.9),
    most: int = 1000,
    ax: Axes | None = None,
) -> Axes:
    """The median of up to `most` functions at each x, within equal-tailed credible bands."""
    if not all(0 < prob < 1 for prob in probs):
        raise ValueError(f"probs must lie between 0 and 1, not {probs}")
    grid = np.asarray(xs)
    ys = _evaluated(functions, grid, most)
    ax = prepared(ax)
    for prob, alpha in zip(sorted(probs, reverse=True), np.linspace(0.2, 0.4, len(probs))):
        low, high = np.nanquantile(ys, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        label = f"{100 * prob:g}%"
        ax.fill_between(grid, low, high, color=BLUE, alpha=alpha, linewidth=0, label=label)
    ax.plot(grid, np.nanmedian(ys, axis=0), color=BLUE, label="median")
    legend_above(ax)
    return ax


def _picked(values: Iterable[Any], most: int) -> list[Any]:
    if isinstance(values, np.ndarray) and values.dtype == object:
        values = values.ravel()  # chains by draws
    if isinstance(values, Sequence | np.ndarray):
        picked = [values[i] for i in evenly(len(values), most).tolist()]
    else:
        picked = list(islice(values, most))
    if not picked:
        raise ValueError("there are no draws to plot")
    return picked


def _drawn(ax: Axes, draw: Callable[[Axes, Any], object], values: list[Any]) -> list[Artist]:
    """What drawing the values adds to the axes."""
    before = set(ax.get_children())
    for value in values:
        draw(ax, value)
    return [artist for artist in ax.get_children() if artist not in before]


def _evaluated(functions: Iterable[Callable[[float], float]], xs: ArrayLike, most: int) -> Floats:
    points = np.asarray(xs).tolist()
    return np.array([[f(x) for x in points] for f in _picked(functions, most)], dtype=float)
