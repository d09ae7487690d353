"""Starts for a large mixture or hidden Markov model, which has many poor local optima."""

import math

from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.optimiser import search_widely
from lazymc.language.trace import Trace

CLIMBS, MOST_WORK = 12, 200_000_000  # for all the chains


def best_optima(engine: Engine, key: int) -> list[Trace]:
    """The best optimum that some climbs find, and its rivals, each far from those before it.

    Chains that all had one order of a mixture's components would agree, and miss the other orders.
    """
    modes = search_widely(engine, key, MOST_WORK, CLIMBS).modes()
    modes.sort(key=lambda mode: -mode.log_mass)
    left, taken = [x.trace for x in modes if x.rivals(modes[0].log_mass)], list[Trace]()

    def distance(index: int) -> float:
        alike = (x.coordinates for x in taken if x.addresses == left[index].addresses)
        return min((math.dist(x, left[index].coordinates) for x in alike), default=math.inf)

    while left:
        taken.append(left.pop(max(range(len(left)), key=distance)))
    return taken
