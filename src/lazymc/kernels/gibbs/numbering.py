"""Finds how many sites a model has and how to number them, from a few runs in CPython."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.sites import MOST_VALUES, Numbering, support_of
from lazymc.kernels.gibbs.sizing import first_site
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.transforms.pilot import LOOK_AHEAD, Pilot

FEWEST_SITES = 16  # fewer are served as well by moves of one choice
MOST_TERMS, MOST_SCOPE = 1_000_000, 10  # of a model; and the sites that one term may read
MOST_ERRORS = 12  # runs that raise an exception, beyond as many as do not
HEADROOM = 3  # times the most values that a resized site has been seen to have
QUIET_RUNS = 4  # that end the search for the sites that every run reads


class Unsuited(Exception):
    """The model has no sparse factor graph of a fixed form."""


def sites_of(
    model: Model, key: int, known: Numbering, level: Callable[[int], int] | None = None
) -> tuple[list[int] | None, Pilot]:
    """The addresses of the choices with few values in a run, unless it raises; and that run.

    It is to have no more terms than are `known`. `level` picks one of so many values, in place of a
    draw.
    """
    sites = list[int]()

    def pick(address: int, label: str, dist: Distribution) -> Any:
        if not known.is_site(len(sites), address, dist):
            return None
        low, size = support_of(dist, known.most_values)
        sites.append(address)
        return dist.from_number(float(low + level(size))) if level else None

    def is_too_long(run: Pilot) -> bool:
        return run.calls + run.observed > known.terms if run.discrete else run.calls > LOOK_AHEAD

    run = Pilot(key=key, until=is_too_long, pick=pick)
    return sites if run.play(model) else None, run


def in_order(model: Model) -> Numbering:
    """The numbering of a model that has many sites, if all its runs have as many as one does."""
    for key in range(MOST_ERRORS):
        sites, run = sites_of(model, key, Numbering(0, MOST_TERMS))
        terms = run.calls + run.observed
        if sites is not None and run.discrete - len(sites) >= FEWEST_SITES:
            return Numbering(run.discrete, terms, with_counts=True)
        if sites is not None and len(sites) >= FEWEST_SITES:
            return Numbering(len(sites), terms)
        if sites is not None or terms > LOOK_AHEAD:
            break
    raise Unsuited


def resized(model: Model) -> Numbering | None:
    """The numbering of a model whose early choices decide how many values its sites have."""
    found = first_site(model, FEWEST_SITES // 2, MOST_TERMS)
    if found is None:
        return None
    address, large = found
    most_values = max(MOST_VALUES, HEADROOM * max(large.sizes.values()))
    known = Numbering(0, MOST_TERMS, first=address, most_values=most_values)
    sites, run = sites_of(model, large.key, known)
    return replace(known, count=len(sites), terms=run.calls + run.observed) if sites else None


def in_groups(model: Model, first: Numbering) -> Numbering:
    """The numbering of a model in which each site that all runs read may lead to a few more."""
    extremes = [lambda size: 0, lambda size: size - 1]
    picks = itertools.chain(extremes, itertools.repeat(Rng(0).below))
    runs, leaders, quiet = list[list[int]](), set[int](), 0
    known = replace(first, terms=MOST_SCOPE * first.terms, with_counts=False)
    while quiet < QUIET_RUNS:
        sites, _ = sites_of(model, len(runs), known, next(picks))
        if first.with_counts or sites is None:
            raise Unsuited
        common = leaders.intersection(sites) if runs else set(sites)
        if len(common) < FEWEST_SITES:
            raise Unsuited
        leaders, quiet = common, quiet + 1 if common == leaders else 0
        runs.append(sites)
    width = max(longest_group(sites, leaders) for sites in runs)
    if not 1 < width <= MOST_SCOPE:
        raise Unsuited
    count = int(width) * len(leaders)
    return replace(first, count=count, width=int(width), leaders=dict.fromkeys(leaders, True))


def longest_group(sites: list[int], leaders: set[int]) -> float:
    starts = [i for i, address in enumerate(sites) if address in leaders]
    return math.inf if starts[0] else int(np.diff([*starts, len(sites)]).max())
