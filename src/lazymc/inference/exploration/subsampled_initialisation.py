"""A better start for a model with many labels, from climbs on ever larger portions of its data.

Given thousands of labels the shared choices can barely move, and given those the labels stay put,
so sweeps take very long to leave a poor fit. The climbs have the labels summed out.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

from lazymc.compiler.hashing import mix
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import Search
from lazymc.inference.exploration.optimiser import (
    MultiStart,
    log_density_of,
    run_optimiser,
)
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.kernels.moves.mode_jump import evaluate_at
from lazymc.kernels.walker import Walker
from lazymc.language.sweeping import SUMMING
from lazymc.language.trace import Trace

FIRST_PORTION, LARGEST_PORTION, GROWTH = 100, 900, 3  # in labels
CLIMBS, MOST_WORK = 12, 10_000_000  # on the first portion; after it, `GROWTH` times fewer go on


@dataclass
class Arrival:
    walker: Walker
    trace: Trace


def arrive(arrival: Arrival) -> bool:
    """Go to some coordinates, and say whether they have weight. Draw the labels to suit."""
    walker = arrival.walker
    if not evaluate_at(walker, arrival.trace):
        return False
    walker.accept()
    if walker.run.sweep.way != SUMMING:
        Sweeps().sweep(walker, 0)
    return True


def improve_start(engine: Engine, walker: Walker, labels: int, taken: list[Trace]) -> None:
    """Move a walker to a good mode that some climbs find. It joins those that are `taken`."""
    trace = walker.current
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
    optima = best_optima([run_optimiser(engine, first)], taken)
    while len(optima) > 1 and portion < min(labels, LARGEST_PORTION):
        portion *= GROWTH
        optima = best_optima(
            [climbed(start) for start in optima[: len(optima) // GROWTH + 1]], taken
        )
    if optima:
        engine.run(arrive, Arrival(walker, optima[0]), 1)
        taken.append(optima[0])


def best_optima(optimisers: list[MultiStart], taken: list[Trace]) -> list[Trace]:
    """The highest first; but before them, their near equal that is farthest from those taken.

    Chains that all had one order of a mixture's components would agree, and miss the other orders.
    """

    def apart(optimum: Trace) -> float:
        alike = (x for x in taken if x.addresses == optimum.addresses)
        return min((math.dist(x.coordinates, optimum.coordinates) for x in alike), default=math.inf)

    modes = [mode for optimiser in optimisers for mode in optimiser.modes()]
    densities = [log_density_of(mode.trace, 1.0) for mode in modes]
    order, best = (
        sorted(range(len(modes)), key=lambda i: -densities[i]),
        max(densities, default=0.0),
    )
    near = [i for i in order if densities[i] >= best - modes[i].tolerance]
    boldest = max(near, key=lambda i: apart(modes[i].trace), default=None)
    return [modes[i].trace for i in sorted(order, key=lambda i: i != boldest)]
