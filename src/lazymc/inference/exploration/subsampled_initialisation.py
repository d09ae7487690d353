"""A better start for a model with many labels, from climbs on ever larger portions of its data.

Given thousands of labels the shared choices can barely move, and given those the labels stay put,
so sweeps take very long to leave a poor fit. The climbs have the labels summed out.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from lazymc.compiler.hashing import mix
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import Search
from lazymc.inference.exploration.optimiser import (
    MultiStart,
    log_density_of,
    log_mass_tolerance,
    run_optimiser,
)
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.kernels.moves.mode_jump import evaluate_at
from lazymc.kernels.walker import Walker
from lazymc.language.sweeping import SUMMING
from lazymc.language.trace import DISCRETE, Trace
from lazymc.processes.restaurant import STICK
from lazymc.transforms.loops.discrete_marginal import DiscreteMarginal
from lazymc.transforms.loops.swept import Swept

FEWEST_LABELS, MOST_SHARED = 300, 40
FIRST_PORTION, LARGEST_PORTION, GROWTH = 100, 900, 3  # in labels
CLIMBS, MOST_WORK = 12, 10_000_000  # on the first portion; after it, `GROWTH` times fewer go on


@dataclass
class Arrival:
    walker: Walker
    outline: Trace


def arrive(arrival: Arrival) -> bool:
    """Go to an outline if it has some weight, and say whether it has. Draw the labels to suit."""
    walker = arrival.walker
    if not evaluate_at(walker, arrival.outline):
        return False
    walker.accept()
    if walker.run.sweep.way != SUMMING:
        Sweeps().sweep(walker, 0)
    return True


def improve_start(engine: Engine, walker: Walker, taken: list[Trace]) -> None:
    """Move a walker to a good top that some climbs find, if its model is of that kind.

    The top joins those that other chains have `taken`.
    """
    trace, model = walker.current, engine.model
    held = trace.kinds.count(DISCRETE)
    labels = (
        held if isinstance(model, Swept) else trace.passed * isinstance(model, DiscreteMarginal)
    )
    shared = len(trace.kinds) - held
    if labels < FEWEST_LABELS or not 0 < shared <= MOST_SHARED or STICK in trace.names:
        return
    key, portion = walker.rng.key(), FIRST_PORTION

    def optimiser(wanted: int) -> MultiStart:
        own = engine.walker(mix(key, walker.rng.key()))
        sweep = own.run.sweep
        sweep.way, sweep.stride, sweep.phase = SUMMING, max(labels // portion, 1), key % labels
        return MultiStart(Search(own), wanted, MOST_WORK)

    def arrives(each: MultiStart, start: Trace) -> bool:
        with suppress(Exception):  # a sound model may break where items are missing
            return engine.run(arrive, Arrival(each.search.walker, start), 1)
        return False

    def climbed(start: Trace) -> MultiStart:
        each = optimiser(1)
        each.lost = not arrives(each, start)
        return run_optimiser(engine, each)

    first = optimiser(CLIMBS)
    if not arrives(first, trace):
        return  # its labels cannot be listed
    tops = best_tops([run_optimiser(engine, first)], taken)
    while len(tops) > 1 and portion < min(labels, LARGEST_PORTION):
        portion *= GROWTH
        tops = best_tops([climbed(start) for start in tops[: len(tops) // GROWTH + 1]], taken)
    if tops:
        engine.run(arrive, Arrival(walker, tops[0]), 1)
        taken.append(tops[0])


def best_tops(optimisers: list[MultiStart], taken: list[Trace]) -> list[Trace]:
    """The highest first; but before them, their near equal that is farthest from those taken.

    Chains that all had one order of a mixture's components would agree, and miss the other orders.
    """

    def apart(top: Trace) -> float:
        alike = (x for x in taken if x.addresses == top.addresses)
        return min((math.dist(x.coordinates, top.coordinates) for x in alike), default=math.inf)

    tops = [replace(x.kept(i), logw=logw) for x in optimisers for i, logw in enumerate(x.logws)]
    tops.sort(key=lambda top: -log_density_of(top, 1.0))
    near = [
        top
        for top in tops
        if log_density_of(top, 1.0) >= log_density_of(tops[0], 1.0) - log_mass_tolerance(top)
    ]
    boldest = max(near, key=apart, default=None)
    return sorted(tops, key=lambda top: top is not boldest)
