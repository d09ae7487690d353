"""What an atlas knows of the paths through a model, and how it learns that."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazymc.kernels.adaptive.bell import Bells
from lazymc.kernels.adaptive.fitting import best_fit, clusters
from lazymc.kernels.adaptive.history import Floats, History, Integers, entries_from
from lazymc.language.trace import CONTINUOUS, EDGE

MOST_AXES, MOST_FITTED, MOST_ENTRIES = 64, 40, 40_000
LEAST_COVER = 0.1  # of the states; an atlas that has less is of no use
NO_BELL = [1.0, 2.0, 0.0]


@dataclass
class Charts:
    """A path is the addresses up to a run's last weight, with the values of the discrete ones.

    A path has one chart for each cluster of its continuous values.
    """

    paths: dict[int, int] = field(default_factory=dict)  # the number of each, by its hash
    first_entries: list[int] = field(default_factory=list)  # by path, and then the end
    first_charts: list[int] = field(default_factory=list)  # likewise
    addresses: list[int] = field(default_factory=list)  # by entry
    kinds: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    log_priors: list[float] = field(default_factory=list)  # proposed values stay near these
    owners: list[int] = field(default_factory=list)  # by chart: its path
    starts: list[int] = field(default_factory=list)  # of its bell
    log_shares: list[float] = field(default_factory=list)
    bounds: list[float] = field(default_factory=list)  # the running sum of the shares
    bells: Bells = field(default_factory=Bells)

    def copy(self) -> "Charts":
        """Another chain's. All that a step changes is the bells' point and noise."""
        return Charts(**{**vars(self), "bells": Bells(self.bells.numbers)})


def survey(history: History) -> Charts:
    """Chart the paths of a history, the weightiest first, while there is room."""
    hashes, states, visits = np.unique(history.paths, return_index=True, return_counts=True)
    if visits[visits > 1].sum() < LEAST_COVER * history.count:
        return Charts()
    starts, lengths = (
        history.starts[states],
        np.minimum(history.path_lengths, history.counts)[states],
    )
    entries, owners = entries_from(starts, lengths), np.arange(len(states)).repeat(lengths)
    kinds = history.kinds[entries]
    axes, edges = (np.bincount(owners, kinds == x, len(states)) for x in (CONTINUOUS, EDGE))
    usable = history.whole[states] & (edges == 0) & (axes <= MOST_AXES)
    weights, discrete = visits.astype(float), usable & (axes == 0)
    if discrete.any():  # their masses are known, and tell far more than their visits
        log_priors = np.bincount(owners, history.log_priors[entries], len(states))
        log_masses = (history.beta * history.logw[states] + log_priors)[discrete]
        masses = np.exp((log_masses - log_masses.max()).clip(min=-600))
        weights[discrete] = masses * (visits[discrete].sum() / masses.sum())
    order = np.argsort(-weights, kind="stable")
    order = order[(discrete | (usable & (visits >= 4 + axes)))[order]]
    order = order[discrete[order] | ((~discrete[order]).cumsum() <= MOST_FITTED)]
    order = order[lengths[order].cumsum() - lengths[order] <= MOST_ENTRIES]
    numbers, found = NO_BELL[:], list[tuple[int, int, float]]()
    for path, weight, plain in zip(*(x.tolist() for x in (order, weights[order], discrete[order]))):
        if plain:
            found.append((path, 0, weight))
            continue
        smooth = np.flatnonzero(history.kinds[starts[path] :][: lengths[path]] == CONTINUOUS)
        whole = best_fit(history, history.starts[history.paths == hashes[path], None] + smooth)
        for fit in clusters(whole) if whole else ():
            found.append((path, len(numbers), len(fit.cloud.points)))
            numbers += fit.packed()
    if sum(weight for _, _, weight in found) < LEAST_COVER * history.count:
        return Charts()
    paths, bells, shares = map(np.array, zip(*found))
    return charts_of(history, states[paths], bells, shares / shares.sum(), numbers)


def charts_of(
    history: History, examples: Integers, bells: Integers, shares: Floats, numbers: list[float]
) -> Charts:
    """Given, for each chart, a state on its path, its bell among the numbers, and its share."""
    firsts = np.append(True, examples[1:] != examples[:-1])
    states = examples[firsts]
    entries = entries_from(history.starts[states], history.path_lengths[states])
    by_entry = (history.addresses, history.kinds, history.values, history.log_priors)
    return Charts(
        {path: i for i, path in enumerate(history.paths[states].tolist())},
        packed(np.append(0, history.path_lengths[states].cumsum())),
        packed(np.append(firsts.nonzero()[0], len(examples))),
        *(packed(column[entries]) for column in by_entry),
        *map(packed, (firsts.cumsum() - 1, bells, np.log(shares), shares.cumsum()[:-1])),
        bells=Bells(numbers),
    )  # type: ignore[misc]


def packed(column: Any) -> Any:
    """A list, in the form that is quickest to copy and to hand to compiled code."""
    code = "d" if column.dtype.kind == "f" else "q"
    return array(code, column.astype(code).tobytes())
