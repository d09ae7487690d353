"""A chain's steps in the plane of two choices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.stack import on_deep_stack
from lazymc.draws.levels import Floats
from lazymc.plots.style import BLUE, ORANGE, legend_above, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Step(Protocol):
    """What `chain` yields."""

    @property
    def accepted(self) -> bool: ...

    @property
    def proposed(self) -> Mapping[str, Any]: ...


def plot_proposals(
    steps: Iterable[Step], *planes: tuple[str, str], most: int = 10_000, ax: Axes | None = None
) -> Axes:
    """The proposals of the first `most` steps: dots if accepted, crosses if rejected.

    Each plane is a pair of names of choices, such as `("x1", "y1")`.
    """
    walks, accepted = _proposals(steps, planes, most)
    ax = _labelled(ax, planes)
    for xy in walks:
        ax.plot(*xy[~accepted].T, "x", color=ORANGE, markersize=3, label=_once(ax, "rejected"))
        ax.plot(*xy[accepted].T, ".", color=BLUE, markersize=2.5, label=_once(ax, "accepted"))
    legend_above(ax)
    return ax


def plot_path(
    steps: Iterable[Step], *planes: tuple[str, str], most: int = 1000, ax: Axes | None = None
) -> Axes:
    """The walk of the first `most` steps in each plane, with a spur to each rejected proposal."""
    walks, accepted = _proposals(steps, planes, most)
    ax = _labelled(ax, planes)
    state = np.maximum.accumulate(np.where(accepted, np.arange(len(accepted)), -1))
    refused = ~accepted & (state >= 0)
    for xy in walks:
        path, ends = xy[accepted], xy[refused]
        spurs = np.stack([xy[state[refused]], ends, np.full_like(ends, np.nan)], axis=1)
        ax.plot(*spurs.reshape(-1, 2).T, color=ORANGE, linewidth=0.5, label=_once(ax, "rejected"))
        ax.plot(*path.T, color=BLUE, linewidth=0.8, label=_once(ax, "path"))
        ax.plot(*path[:1].T, "o", color="black", markerfacecolor="white", label=_once(ax, "start"))
        ax.plot(*path[-1:].T, "s", color="black", label=_once(ax, "end"))
    legend_above(ax)
    return ax


def _proposals(
    steps: Iterable[Step], planes: tuple[tuple[str, str], ...], most: int
) -> tuple[list[Floats], NDArray[np.bool_]]:
    """For each plane a row of x and y per step, NaN where a proposal lacks one; and their fates."""
    if not planes or any(isinstance(plane, str) or len(plane) != 2 for plane in planes):
        raise ValueError(f"a plane is a pair of names, such as ('x', 'y'); these are {planes}")
    taken = list(islice(steps, most))
    proposals = on_deep_stack(lambda: [step.proposed for step in taken])  # one thread for them all
    known = list({name: None for proposal in proposals for name in proposal})

    def column(name: str) -> list[Any]:
        if name not in known:
            raise KeyError(f"no proposal has a choice named {name!r}; there are {known[:20]}")
        values = [proposal.get(name, np.nan) for proposal in proposals]
        if any(isinstance(value, (str, list, np.ndarray)) for value in values):
            raise ValueError(f"the choice {name!r} must be one number in each run")
        return values

    walks = [np.array([column(x), column(y)], float).T for x, y in planes]
    return walks, np.array([step.accepted for step in taken], bool)


def _labelled(ax: Axes | None, planes: tuple[tuple[str, str], ...]) -> Axes:
    xs, ys = zip(*planes)
    return prepared(ax, ", ".join(xs), ", ".join(ys))


def _once(ax: Axes, label: str) -> str:
    """A label, unless an earlier walk on these axes has put it in the legend."""
    return "" if label in ax.get_legend_handles_labels()[1] else label
