"""Finds how many sites a model has and how to number them, from a few runs in CPython."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lazymc.compiler.primitives import survives
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.sites import Numbering, support_of
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run

FEWEST_SITES = 16  # fewer are served as well by moves of one choice
MOST_TERMS, MOST_SCOPE = 1_000_000, 10  # of a model; and the sites that one term may read
LOOK_AHEAD = 5_000  # terms, within which a model must read its first site
MOST_ERRORS = 12  # runs that raise an exception, beyond as many as do not
QUIET_RUNS = 4  # that end the search for the sites that every run reads


class Unsuited(Exception):
    """The model has no sparse factor graph of a fixed form."""


@dataclass
class Counting(Run):
    """A run that lists its sites, and gives up soon if there are none."""

    pick: Callable[[int], int] | None = None  # one of so many values, in place of a draw
    most_terms: int = MOST_TERMS
    sites: list[int] = field(default_factory=list)  # the addresses of those with few values
    counts: int = 0  # the other discrete choices
    terms: int = 0

    def choose(self, part: int, dist: Distribution) -> Any:
        low, size = support_of(dist)
        self.sites += [self.address_of(part, dist)] if size else []
        self.counts += dist.discrete and not size
        self.weigh(0.0, "")
        if size and self.pick:
            return dist.from_number(float(low + self.pick(size)))
        return super().choose(part, dist)

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        self.terms += np.size(value) - 1 if self.sites or self.counts else 0
        self.weigh(0.0, "")

    def weigh(self, logw: float, what: str) -> None:
        self.terms += 1
        if self.terms > (self.most_terms if self.sites or self.counts else LOOK_AHEAD):
            raise Unsuited

    def reject(self) -> None:
        """Go on past a failed condition."""


def in_order(model: Model) -> Numbering:
    """The numbering of a model that has many sites, if all its runs have as many as one does."""
    for key in range(MOST_ERRORS):
        run = Counting(key=key)
        if survives(model.value, run):
            if run.counts >= FEWEST_SITES:
                return Numbering(len(run.sites) + run.counts, run.terms, with_counts=True)
            if len(run.sites) >= FEWEST_SITES:
                return Numbering(len(run.sites), run.terms)
            break
        if run.terms > LOOK_AHEAD:
            break
    raise Unsuited


def in_groups(model: Model, first: Numbering) -> Numbering:
    """The numbering of a model in which each site that all runs read may lead to a few more."""
    extremes = [lambda size: 0, lambda size: size - 1]
    picks = itertools.chain(extremes, itertools.repeat(Rng(0).below))
    runs, leaders, quiet = list[list[int]](), set[int](), 0
    while quiet < QUIET_RUNS:
        run = Counting(key=len(runs), pick=next(picks), most_terms=MOST_SCOPE * first.terms)
        if first.with_counts or not survives(model.value, run):
            raise Unsuited
        common = leaders.intersection(run.sites) if runs else set(run.sites)
        if len(common) < FEWEST_SITES:
            raise Unsuited
        leaders, quiet = common, quiet + 1 if common == leaders else 0
        runs.append(run.sites)
    width = max(longest_group(sites, leaders) for sites in runs)
    if not 1 < width <= MOST_SCOPE:
        raise Unsuited
    count = int(width) * len(leaders)
    return replace(first, count=count, width=int(width), leaders=dict.fromkeys(leaders, True))


def longest_group(sites: list[int], leaders: set[int]) -> float:
    starts = [i for i, address in enumerate(sites) if address in leaders]
    return math.inf if starts[0] else int(np.diff([*starts, len(sites)]).max())
