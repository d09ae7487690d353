"""Starts for a large mixture or hidden Markov model, which has many poor local optima."""

from lazymc.deadline import deadline
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import Search
from lazymc.inference.exploration.optimiser import MultiStart, run_optimiser
from lazymc.language.trace import Trace

CLIMBS, MOST_WORK = 12, 200_000_000  # for all the chains
TIME_SHARE = 0.3  # of the call's, by which they end


def best_optima(engine: Engine, key: int) -> list[Trace]:
    """The optima that some climbs find, greatest mass first, without the negligible ones."""
    optimiser = MultiStart(Search(engine.walker(key)), CLIMBS, MOST_WORK)
    modes = run_optimiser(engine, optimiser, deadline().after(TIME_SHARE)).modes()
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode.trace for mode in modes if mode.rivals(modes[0].log_mass)]
