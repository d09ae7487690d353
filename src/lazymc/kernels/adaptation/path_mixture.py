"""The mixture of an independence proposal: Gaussian copulas for each path through a model."""

from array import array
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.copula import GaussianCopulas
from lazymc.kernels.adaptation.copula_fit import best_fit, clusters
from lazymc.kernels.adaptation.warmup_draws import Floats, Integers, PooledDraws, entries_from
from lazymc.language.trace import CONTINUOUS, EDGE

MOST_AXES, MOST_FITTED, MOST_ENTRIES = 64, 40, 40_000
LEAST_COVER = 0.1  # of the states; a mixture that has less is of no use
NO_COPULA = [1.0, 2.0, 0.0]


@dataclass
class PathMixture:
    """A path is the addresses up to a run's last weight, with the values of the discrete ones.

    A path has one component for each cluster of its continuous values.
    """

    paths: dict[int, int] = field(default_factory=dict)  # the number of each, by its hash
    first_entries: list[int] = field(default_factory=list)  # by path, and then the end
    first_components: list[int] = field(default_factory=list)  # likewise
    addresses: list[int] = field(default_factory=list)  # by entry
    kinds: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    log_priors: list[float] = field(default_factory=list)  # proposed values stay near these
    owners: list[int] = field(default_factory=list)  # by component: its path
    starts: list[int] = field(default_factory=list)  # of its copula
    log_shares: list[float] = field(default_factory=list)
    bounds: list[float] = field(default_factory=list)  # the running sum of the shares
    copulas: GaussianCopulas = field(default_factory=GaussianCopulas)

    def copy(self) -> "PathMixture":
        """Another chain's. All that a step changes is the copulas' point and noise."""
        return PathMixture(**{**vars(self), "copulas": GaussianCopulas(self.copulas.numbers)})


def fit_path_mixture(pooled: PooledDraws) -> PathMixture:
    """Fit the paths of some draws, the weightiest first, while there is room."""
    hashes, states, visits = np.unique(pooled.paths, return_index=True, return_counts=True)
    if visits[visits > 1].sum() < LEAST_COVER * pooled.count:
        return PathMixture()
    starts = pooled.starts[states]
    lengths = np.minimum(pooled.path_lengths, pooled.counts)[states]
    entries, owners = entries_from(starts, lengths), np.arange(len(states)).repeat(lengths)
    kinds = pooled.kinds[entries]
    axes, edges = (np.bincount(owners, kinds == x, len(states)) for x in (CONTINUOUS, EDGE))
    usable = pooled.whole[states] & (edges == 0) & (axes <= MOST_AXES)
    weights, discrete = visits.astype(float), usable & (axes == 0)
    if discrete.any():  # their masses are known, and tell far more than their visits
        log_priors = np.bincount(owners, pooled.log_priors[entries], len(states))
        log_masses = (pooled.beta * pooled.logw[states] + log_priors)[discrete]
        masses = np.exp((log_masses - log_masses.max()).clip(min=-600))
        weights[discrete] = masses * (visits[discrete].sum() / masses.sum())
    order = np.argsort(-weights, kind="stable")
    order = order[(discrete | (usable & (visits >= 4 + axes)))[order]]
    order = order[discrete[order] | ((~discrete[order]).cumsum() <= MOST_FITTED)]
    order = order[lengths[order].cumsum() - lengths[order] <= MOST_ENTRIES]
    numbers, found = NO_COPULA[:], list[tuple[int, int, float]]()
    for path, weight, plain in zip(*(x.tolist() for x in (order, weights[order], discrete[order]))):
        if plain:
            found.append((path, 0, weight))
            continue
        smooth = np.flatnonzero(pooled.kinds[starts[path] :][: lengths[path]] == CONTINUOUS)
        whole = best_fit(pooled, pooled.starts[pooled.paths == hashes[path], None] + smooth)
        for fit in clusters(whole) if whole else ():
            found.append((path, len(numbers), len(fit.sample.points)))
            numbers += fit.packed()
    if sum(weight for _, _, weight in found) < LEAST_COVER * pooled.count:
        return PathMixture()
    paths, copulas, shares = map(np.array, zip(*found))
    return mixture_of(pooled, states[paths], copulas, shares / shares.sum(), numbers)


def mixture_of(
    pooled: PooledDraws, examples: Integers, copulas: Integers, shares: Floats, numbers: list[float]
) -> PathMixture:
    """Given each component's state on its path, its copula among the numbers, and its share."""
    firsts = np.append(True, examples[1:] != examples[:-1])
    states = examples[firsts]
    entries = entries_from(pooled.starts[states], pooled.path_lengths[states])
    by_entry = (pooled.addresses, pooled.kinds, pooled.values, pooled.log_priors)
    return PathMixture(
        {path: i for i, path in enumerate(pooled.paths[states].tolist())},
        packed(np.append(0, pooled.path_lengths[states].cumsum())),
        packed(np.append(firsts.nonzero()[0], len(examples))),
        *(packed(column[entries]) for column in by_entry),
        *map(packed, (firsts.cumsum() - 1, copulas, np.log(shares), shares.cumsum()[:-1])),
        copulas=GaussianCopulas(numbers),
    )  # type: ignore[misc]


def packed(column: Any) -> Any:
    """A list, in the form that is quickest to copy and to hand to compiled code."""
    code = "d" if column.dtype.kind == "f" else "q"
    return array(code, column.astype(code).tobytes())
