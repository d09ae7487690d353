"""Predictive checks: simulated data sets over the observed one, in a form that suits the data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.checks import Check
from lazymc.plots.scales import Scale
from lazymc.plots.style import BLUE, SKY, evenly, legend_above, prepared, remark, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW = 20  # observations are shown one by one
MANY = 100  # observations have a shape that a histogram shows
MOST_BARS, MOST_CURVES, MOST_STEPS = 40, 40, 400
OUTER = 0.005  # the share of simulated values that may lie beyond each end of a plot
GROUPS = 8  # of yes-or-no observations, by their predicted chance
OBSERVED: dict[str, Any] = {"color": "black", "label": "observed", "zorder": 3}

Floats = NDArray[np.float64]


def plot_predictive(post: Any, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Data sets simulated from a posterior, a prior or a prediction, over the observed one.

    `name` is that of an observation, and may be left out if there is only one.
    """
    checks = {check.name: check for check in post.predictive_checks()}
    if name is None and len(checks) == 1:
        (name,) = checks
    if name not in checks:
        known = ", ".join(map(repr, list(checks)[:20])) or "none"
        raise KeyError(f"give the name of an observation, not {name!r}; the model has {known}")
    return plot_check(checks[name], ax=ax)


def plot_check(check: Check, *, ax: Axes | None = None) -> Axes:
    """Intervals for a few observations, counts for a few values, and otherwise distributions."""
    known = check.observed is not None
    rows = [check.simulated] if check.observed is None else [check.simulated, check.observed]
    scale = Scale.of(np.vstack(rows))
    simulated, observed = scale.positions[: len(check.simulated)], scale.positions[-1]
    if not scale.present.size:
        remark(ax := prepared(ax, check.name), "no finite values")
        return ax
    count, left_out = simulated.shape[1], 0.0 if scale.categories else OUTER
    low, high = np.quantile(scale.present, [left_out, 1 - left_out], method="nearest")
    if known:
        low, high = np.fmin(low, np.nanmin(observed)), np.fmax(high, np.nanmax(observed))
    chances = np.nanmean(simulated, axis=0) if known and (low, high) == (0, 1) else np.zeros(1)
    seen = observed if known else None
    if scale.discrete and count >= MANY and np.ptp(chances) > 0 and is_uneven(simulated, chances):
        ax = plot_calibration(
            prepared(ax, f"predicted chance of {check.name}"), simulated, observed
        )
    elif scale.discrete and high - low < MOST_BARS and (count > FEW or scale.categories):
        ax = plot_counts(prepared(ax, check.name, "observations"), simulated, seen, low, high)
        if scale.categories:
            scale.mark(ax.xaxis)
    elif count <= FEW:
        ax = plot_intervals(prepared(ax, "position", check.name), simulated, seen, check.positions)
    else:
        ax = plot_distributions(
            prepared(ax, check.name), simulated, seen, low, high, scale.discrete
        )
    legend_above(ax)
    return ax


def is_uneven(simulated: Floats, chances: Floats) -> bool:
    """Whether the chances of yes-or-no observations differ by more than simulation explains."""
    return bool(chances.var() > 3 * chances.mean() * (1 - chances.mean()) / len(simulated))


def draw_ranges(ax: Axes, places: Any, simulated: Floats) -> None:
    """The middle 50% and 90% of each column."""
    lowest, low, high, highest = np.nanquantile(simulated, [0.05, 0.25, 0.75, 0.95], axis=0)
    ax.vlines(places, lowest, highest, color=SKY, linewidth=3, label="simulated: 90%")
    ax.vlines(places, low, high, color=BLUE, linewidth=6, label="50%")


def plot_intervals(ax: Axes, simulated: Floats, observed: Floats | None, positions: Any) -> Axes:
    draw_ranges(ax, positions, simulated)
    if observed is not None:
        ax.plot(positions, observed, "o", markersize=5, **OBSERVED)
    whole_ticks(ax.xaxis)
    return ax


def plot_counts(
    ax: Axes, simulated: Floats, observed: Floats | None, low: float, high: float
) -> Axes:
    """How often each whole number occurs."""
    values, edges = np.arange(low, high + 1), np.arange(low - 0.5, high + 1)
    counts = np.array([np.histogram(row, edges)[0] for row in simulated], float)
    draw_ranges(ax, values, counts)
    if observed is not None:
        ax.plot(values, np.histogram(observed, edges)[0], "o", markersize=4, **OBSERVED)
    ax.update_datalim([(low - 0.3, 0), (high + 0.3, 0)])
    ax.locator_params(integer=True, nbins=6)
    return ax


def plot_calibration(ax: Axes, simulated: Floats, observed: Floats) -> Axes:
    """The share of ones among observations of like predicted chance.

    Half of the draws make the groups, so that their noise is not in the ranges.
    """
    groups = np.array_split(np.argsort(np.nanmean(simulated[::2], axis=0), kind="stable"), GROUPS)
    shares = np.array([np.nanmean(simulated[1::2, group], axis=1) for group in groups]).T
    draw_ranges(ax, shares.mean(axis=0), shares)
    ax.plot(
        shares.mean(axis=0), [observed[x].mean() for x in groups], "o", markersize=5, **OBSERVED
    )
    ax.set_ylabel("share of the group")
    return ax


def plot_distributions(
    ax: Axes, simulated: Floats, observed: Floats | None, low: float, high: float, discrete: bool
) -> Axes:
    """Histograms; or distribution functions, if the data are few or fill little of the range."""
    count, simulated = simulated.shape[1], simulated[evenly(len(simulated), MOST_CURVES)]
    shown = simulated if observed is None else np.vstack([simulated, observed])
    low, high = max(low, np.nanmin(shown)), min(high, np.nanmax(shown))
    as_histograms = count >= MANY and high > low
    if observed is not None:
        as_histograms &= bool(np.nanmax(observed) - np.nanmin(observed) > (high - low) / 4)
    width = (high - low) / min(3 * count ** (1 / 3), 60) or 1.0
    width = np.ceil(width) if discrete else width  # every bin must span equally many whole numbers
    edges = low - 0.5 * discrete + width * np.arange((high - low + discrete / 2) // width + 2)

    def draw(row: Floats, **style: Any) -> None:
        if not len(values := np.sort(row[~np.isnan(row)])):
            return
        if as_histograms:
            heights = np.histogram(values, edges)[0] / len(values) / width
            ax.plot(edges[1:] - width / 2, heights, **style)
        else:
            steps = evenly(len(values), MOST_STEPS)
            ax.step(values[[0, *steps]], [0, *(steps + 1) / len(values)], where="post", **style)

    for i, row in enumerate(simulated):
        draw(row, color=BLUE, alpha=0.25, linewidth=0.8, label=None if i else "simulated")
    if observed is not None:
        draw(observed, linewidth=1.8, **OBSERVED)
    ax.locator_params(axis="x", nbins=6)
    margin = (high - low) / 50 or 1.0
    limits = (edges[0], edges[-1]) if as_histograms else (low - margin, high + margin)
    ax.set(xlim=limits, ylabel="density" if as_histograms else "share up to here")
    return ax
