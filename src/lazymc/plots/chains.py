"""How the chains moved: traces, autocorrelations and ranks."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lazymc.draws.diagnostics import acf, pacf
from lazymc.draws.levels import Floats, Levels
from lazymc.plots.scales import Scale
from lazymc.plots.style import BLUE, GREY, chain_colour, evenly, prepared, remark, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRACE_POINTS = 1000
Z_95 = 1.96


def plot_trace(array: ArrayLike, name: str = "", *, ax: Axes | None = None) -> Axes:
    """A line for each chain. A long chain is drawn through its extremes, so no spike is lost."""
    scale = Scale.of(array)
    ax = prepared(ax, "draw", name)
    chains = len(scale.positions)
    style: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.6 if chains > 1 else 1.0}
    lane = 0.0
    if scale.categories:  # lines would fill the plot, so each chain gets a lane of marks
        style, lane = {"linestyle": "", "marker": "|", "markersize": 3}, 0.5 / chains
    elif np.isnan(scale.positions).any():  # a draw between two gaps is on no line
        style |= {"marker": ".", "markersize": 1.5}
    for chain, values in enumerate(scale.positions):
        times = _extremes(values)
        if scale.categories:  # those between the extremes must show too
            times = np.union1d(times, evenly(len(values), TRACE_POINTS))
        heights = values[times] + lane * (chain - (chains - 1) / 2)
        ax.plot(times, heights, color=chain_colour(chain), label=f"chain {chain}", **style)
    whole_ticks(ax.xaxis)
    scale.mark(ax.yaxis)
    return ax


def _extremes(values: Floats) -> NDArray[np.intp]:
    """The times of the least and greatest draw in each short stretch, in order."""
    width = math.ceil(2 * len(values) / TRACE_POINTS)
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    absent = np.isnan(stretches)
    picks = (
        np.where(absent, np.inf, stretches).argmin(1),
        np.where(absent, -np.inf, stretches).argmax(1),
    )
    return np.unique(width * np.arange(len(stretches)) + np.array(picks))


def plot_acf(array: ArrayLike, name: str = "", *, lags: int = 50, ax: Axes | None = None) -> Axes:
    """Autocorrelations, with Bartlett's 95% band for no correlation beyond the earlier lags."""
    scale = Scale.of(array)
    rho = acf(scale.positions, lags)
    variances = 2 * np.cumsum(rho[:-1] ** 2) - 1
    return _stems(prepared(ax, "lag", f"ACF {name}".strip()), rho, variances, scale)


def plot_pacf(array: ArrayLike, name: str = "", *, lags: int = 50, ax: Axes | None = None) -> Axes:
    """Partial autocorrelations, with the 95% band for none."""
    scale = Scale.of(array)
    rho = pacf(scale.positions, lags)
    return _stems(prepared(ax, "lag", f"PACF {name}".strip()), rho, np.ones(len(rho) - 1), scale)


def _stems(ax: Axes, rho: Floats, variances: Floats, scale: Scale) -> Axes:
    """Correlations by lag. `variances` are those of one draw, from lag 1 on."""
    if np.isnan(rho[0]):
        remark(ax, "no chain varies")
        return ax
    lags = np.arange(len(rho))
    band = Z_95 * np.sqrt(variances / scale.present.size)
    ax.fill_between(lags[1:], -band, band, color=GREY, alpha=0.25, linewidth=0)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.vlines(lags, 0, rho, color=BLUE, linewidth=1)
    ax.plot(lags, rho, ".", markersize=3, color=BLUE)
    whole_ticks(ax.xaxis)
    return ax


def plot_ranks(array: ArrayLike, name: str = "", *, bins: int = 20, ax: Axes | None = None) -> Axes:
    """A histogram per chain of its draws' ranks among all. Chains that agree fill it evenly.

    A single chain is cut into quarters, which should agree in the same way.
    """
    draws = np.atleast_2d(np.asarray(array))
    alone = len(draws) == 1 and draws.size >= 4
    levels = Levels.of(draws[0, draws.size % 4 :].reshape(4, -1) if alone else draws)
    ax = prepared(ax, f"rank {name}".strip(), "quarter" if alone else "chain")
    edges = np.linspace(0, 1, bins + 1)
    reached = np.append(0, levels.reached) / max(levels.total, 1)
    heights = []
    for codes in levels.codes:
        # Tied draws are spread evenly over the ranks that they share.
        own = np.cumsum(np.bincount(codes + 1, minlength=len(reached))[1:])
        heights.append(np.diff(np.interp(edges, reached, np.append(0, own))))
    unit = 0.9 / max(np.max(heights), 1.5 * np.mean(heights), 1e-9)
    for chain, height in enumerate(heights):
        ax.stairs(
            chain + unit * height, edges, baseline=chain, fill=True, color=chain_colour(chain)
        )
        ax.hlines(chain + unit * np.mean(heights), 0, 1, "black", "dashed", linewidth=0.7)
    numbered = range(0, len(heights), math.ceil(len(heights) / 8))
    ax.set_yticks([chain + 0.3 for chain in numbered], map(str, numbered))
    ax.set_xticks([0, 0.5, 1], ["lowest", "median", "highest"])
    return ax
