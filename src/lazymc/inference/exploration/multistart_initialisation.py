"""Starts for a large mixture or hidden Markov model, which has many poor local optima."""

from lazymc.deadline import deadline
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import Search
from lazymc.inference.exploration.optimiser import MultiStart, run_optimiser
from lazymc.language.trace import Trace

CLIMBS, MOST_WORK = 12, 200_000_000  # for all the chains
TIME_SHARE = 0.3  # of the call's, by which they end


def first_climbs(engine: Engine, key: int) -> MultiStart:
    optimiser = MultiStart(Search(engine.walker(key)), CLIMBS, MOST_WORK)
    return run_optimiser(engine, optimiser, deadline().after(TIME_SHARE))


def best_optima(optimiser: MultiStart) -> list[Trace]:
    """The optima that some climbs found, greatest mass first, without the negligible ones."""
    modes = sorted(optimiser.modes(), key=lambda mode: -mode.log_mass)
    return [mode.trace for mode in modes if mode.rivals(modes[0].log_mass)]
