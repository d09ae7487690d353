"""Finds a mode whose results overlap the chains', as another order of a mixture's components does.

Its results may yet differ a little, which the verdict can see only if some chain is there.
"""

import copy
import math

from lazymc.inference.exploration.optimiser import Mode, MultiStart
from lazymc.kernels.moves.mode_jump import evaluate_at
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE, Trace, log_joint


def unseen_symmetric_mode(optimiser: MultiStart, states: list[Trace]) -> Trace | None:
    """If some states share one mode, a good mode of a search that lies across a valley from it."""
    first, walker = states[0], optimiser.search.walker
    if DISCRETE in first.kinds or any(state.addresses != first.addresses for state in states):
        return None
    modes = (mode for mode in optimiser.modes() if mode.rivals(optimiser.best_score))
    alike = [mode.trace for mode in modes if mode.trace.addresses == first.addresses]
    optimum = max(
        alike, key=lambda optimum: math.dist(optimum.coordinates, first.coordinates), default=None
    )
    if optimum is None or not evaluate_at(walker, optimum):
        return None
    if not are_parted(walker, first, copy.deepcopy(walker.proposed)):
        return None
    return None if any(are_parted(walker, first, state) for state in states[1:]) else optimum


def are_parted(walker: Walker, state: Trace, other: Trace) -> bool:
    """Whether the density halfway between the values of two states is negligible beside both."""
    floor = min(log_joint(state), log_joint(other)) - Mode(0.0, state).tolerance
    walker.run.follow(state)
    walker.hold([(x + y) / 2 for x, y in zip(state.values, other.values)], by_value=True)
    try:
        return not walker.evaluate() or log_joint(walker.proposed) < floor
    except Exception:  # as in a climb, a model may break where no chain would go
        return True
