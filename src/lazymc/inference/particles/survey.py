"""Finds a model's stages and parameters, from a few runs of its prior that ignore the weights."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lazymc.compiler.continuations import SITES
from lazymc.deferred import dataclass
from lazymc.inference.particles.pilot import Pilot, Unsuitable
from lazymc.kernels.particles.run import SURVEY, Layout
from lazymc.transforms.sequence import FEWEST_STAGES

RUNS, FEWEST_RUNS, MOST_TRIES = 5, 2, 200
FIRST_WORK, MOST_WORK = 30_000, 1_000_000  # of one run: cheap ones are looked for first
RECURRING = 3  # stages: a sort of choice that is made in so many is no parameter
MOST_PARAMETERS = 60
LEAST_LIMIT, LIMIT_FACTOR = 10_000, 100  # of a particle's choices in a stage, over the usual most


@dataclass(frozen=True)
class Surveyed:
    """One run, with a pause after every weight."""

    addresses: list[int]
    sorts: list[tuple[str, int]]  # the label and the family of each choice
    ends: list[int]
    sites: list[int]

    def stage_of_each(self, mask: int) -> Any:
        """For each choice, its stage if only some sites pause."""
        ends = [end for end, site in zip(self.ends, self.sites) if site >= 0 and mask >> site & 1]
        return np.searchsorted(ends, np.arange(len(self.addresses)), "right").tolist()


def survey(pilot: Pilot, may_end_early: bool = False) -> Layout:
    """Give the pilot its layout, with one particle in each stage.

    If runs `may_end_early`, so that no site is aligned, every weight ends a stage.
    """
    runs = surveyed_runs(pilot)
    aligned = aligned_sites(runs)
    if may_end_early and sum(site in aligned for site in runs[0].sites) < FEWEST_STAGES:
        aligned = set(range(SITES))
    mask, everywhere = followed_by_choices(runs, aligned), set(range(SITES))
    inner = followed_by_choices(runs, everywhere) & ~sum(1 << site for site in aligned)
    stages = [run.stage_of_each(mask) for run in runs]
    lengths = [np.bincount(each, minlength=1) for each in stages]
    if min(np.count_nonzero(each) for each in lengths) < FEWEST_STAGES:
        raise Unsuitable
    found = parameters(runs, stages)
    if len(found) > MOST_PARAMETERS:
        raise Unsuitable
    layout = Layout(mask | inner, inner, {address: i for i, address in enumerate(found)})
    layout.head = 1 + max(found.values(), default=-1)
    layout.sizes, layout.tries = [1] * max(map(len, lengths)), [1] * max(map(len, lengths))
    layout.most_choices = max(LEAST_LIMIT, LIMIT_FACTOR * int(min(map(max, lengths))))
    layout.most_work = min(len(run.addresses) + 2 * len(run.ends) for run in runs)
    pilot.run.layout, pilot.run.position = layout, [0.0] * len(found)
    return layout


def surveyed_runs(pilot: Pilot) -> list[Surveyed]:
    runs: list[Surveyed] = []
    for attempt in range(MOST_TRIES):
        most = min(FIRST_WORK << (attempt // (4 * RUNS)), MOST_WORK)
        pilot.run.layout = Layout(most_choices=most, most_work=most)
        ended = pilot.at(np.empty((1, 0)), SURVEY).log_estimates[0] == 0
        run, pieces = pilot.run, pilot.run.pieces
        if ended and len(set(pieces.ends)) >= FEWEST_STAGES:  # an outbreak may die out at once
            sorts = list(zip(run.new.names, run.families))
            runs.append(Surveyed(run.new.addresses[:], sorts, pieces.ends[:], pieces.sites[:]))
        if len(runs) == RUNS:
            break
    if len(runs) < FEWEST_RUNS:
        raise Unsuitable
    pilot.run.families = []
    return runs


def aligned_sites(runs: Sequence[Surveyed]) -> set[int]:
    """The sites that every run passes equally often.

    Resampling elsewhere would compare particles that have got unequally far (Lundén et al. 2018).
    """
    counts = [Counter(run.sites[:-1]) for run in runs]
    aligned = {site for site in counts[0] if all(x[site] == counts[0][site] for x in counts)}
    even = len({len(run.sites) for run in runs}) == 1  # as where each arm of an `if` has a weight
    return set[int]().union(*counts) if even else aligned


def followed_by_choices(runs: Sequence[Surveyed], sites: set[int]) -> int:
    """As bits, those of some sites from which a run may make a choice before the next."""
    followed = set()
    for run in runs:
        pauses = [(site, end) for site, end in zip(run.sites, run.ends) if site in sites]
        followed |= {site for (site, end), (_, later) in pairwise(pauses) if later > end}
    return sum(1 << site for site in followed)


def parameters(runs: Sequence[Surveyed], stages: Sequence[list[int]]) -> dict[int, int]:
    """The latest stage of each parameter, by its address.

    They are the choices that all runs make, but for those of a sort that stage after stage makes.
    Of those, the first stage is taken to have as many as the second, at its end; or, if its
    length varies, all from where it first goes as the second begins.
    """
    common = set.intersection(*(set(run.addresses) for run in runs))
    seen: dict[tuple[str, int], set[int]] = defaultdict(set)
    latest: dict[int, int] = defaultdict(int)
    for run, numbers in zip(runs, stages):
        for address, sort, stage in zip(run.addresses, run.sorts, numbers):
            seen[sort].add(stage)
            latest[address] = max(latest[address], stage)
    choices = [x for x in zip(runs[0].addresses, runs[0].sorts, stages[0]) if x[0] in common]
    first, second = ([sort for _, sort, own in choices if own == i] for i in (0, 1))
    count = max(len(first) - len(second), 0)
    if len({numbers.count(0) for numbers in stages}) > 1:
        count = next((i for i in range(len(first)) if first[i : i + 2] == second[:2]), 0)
    leading = {address for address, _, _ in choices[:count]}
    return {
        address: latest[address]
        for address, sort, _ in choices
        if address in leading or len(seen[sort]) < RECURRING
    }
