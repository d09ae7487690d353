"""Finds a mode whose results overlap the chains', as another order of a mixture's components does.

Its results may yet differ a little, which the verdict can see only if some chain is there.
"""

import math

from lazymc.inference.climbs import Climber, doubt, height_of
from lazymc.kernels.leap import evaluate_outline, outline
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE, Trace


def unseen_twin(climber: Climber, states: list[Trace]) -> Trace | None:
    """If some states share one mode, a good top of a search that lies across a valley from it."""
    first, walker = states[0], climber.search.walker
    if DISCRETE in first.kinds or any(state.addresses != first.addresses for state in states):
        return None
    floor = climber.best_score - doubt(first)
    tops = (climber.kept(i) for i, score in enumerate(climber.scores) if score > floor)
    alike = [top for top in tops if top.addresses == first.addresses]
    top = max(alike, key=lambda top: math.dist(top.coordinates, first.coordinates), default=None)
    if top is None or not are_parted(walker, first, top):
        return None
    return None if any(are_parted(walker, first, state) for state in states[1:]) else top


def are_parted(walker: Walker, state: Trace, other: Trace) -> bool:
    """Whether the density halfway from a state to another is negligible beside the first's."""
    middle = [(x + y) / 2 for x, y in zip(state.coordinates, other.coordinates)]
    try:
        positive = evaluate_outline(walker, outline(state.addresses, middle))
    except Exception:  # as in a climb, a model may break where no chain would go
        return True
    return not positive or height_of(walker.proposed, 1.0) < height_of(state, 1.0) - doubt(state)
