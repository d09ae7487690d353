"""Starts for a large mixture or hidden Markov model, which has many poor local optima."""

from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.optimiser import search_widely
from lazymc.language.trace import Trace

CLIMBS, MOST_WORK = 12, 200_000_000  # for all the chains


def best_optima(engine: Engine, key: int) -> list[Trace]:
    """The optima that some climbs find, greatest mass first, without the negligible ones."""
    modes = search_widely(engine, key, MOST_WORK, CLIMBS).modes()
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode.trace for mode in modes if mode.rivals(modes[0].log_mass)]
