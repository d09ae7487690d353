"""Brings a first state in from the absurd places to which wide priors can send it."""

import math

from lazymc.compiler.primitives import seldom
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE

HALVINGS = 14
TOLERANCE, SLACK = 3.0, 100.0  # in log weight: a multiple of the best, and so much more


@seldom
def draw_in(walker: Walker) -> None:
    """Halve the continuous coordinates as few times as makes the weight comparable to the best.

    Far out, gradients overflow and probabilities round to 1, so that trajectories get nowhere.
    The directions are kept, and with them the differences between the chains.
    """
    log_weights = [shrink(walker, 0.5**i) for i in range(HALVINGS)]
    best = max(log_weights)
    for i, log_weight in enumerate(log_weights):
        if walker.beta * (best - log_weight) <= TOLERANCE * abs(best) + SLACK:
            if i > 0 and shrink(walker, 0.5**i) > -math.inf:
                walker.accept()
            return


def shrink(walker: Walker, factor: float) -> float:
    """Propose a state nearer to the medians of the priors, and return its log weight."""
    held = walker.hold_coordinates()
    for i, kind in enumerate(walker.current.kinds):
        if kind != DISCRETE:
            held[i] *= factor
    return walker.proposed.logw if walker.evaluate() else -math.inf
