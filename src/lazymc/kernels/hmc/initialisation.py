"""Shrinks a first state towards the prior's medians, since wide priors give absurd ones."""

import math

from lazymc.compiler.primitives import seldom, survives, transient
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE

HALVINGS, MOST_NAMES, EVERY_NAME = 14, 8, "*"
TOLERANCE, SLACK = 3.0, 100.0  # in log weight: a multiple of the best, and so much more
FAR, NEARER, MOST_TRIES = 4.0, 0.8, 1000  # a coordinate, and the factor that it is tried with
ROUGHLY = 0.01  # of a log weight: less makes no difference to a start


@seldom
def shrink_to_prior_median(walker: Walker) -> None:
    """Halve the continuous coordinates as few times as makes the weight comparable to the best.

    Far out, gradients overflow and probabilities round to 1, so that trajectories get nowhere.
    The directions are kept, and with them the differences between the chains. Where the medians
    are absurd too, each name is taken in turn.
    """
    if not halve(walker, EVERY_NAME):
        names = list(dict.fromkeys(walker.current.names, 1))[:MOST_NAMES]
        for name in names + names:
            halve(walker, name)
    leave_tails(walker)


def leave_tails(walker: Walker) -> None:
    """Draw in the far coordinates one by one, wherever that does not lower the density.

    The search for a run that meets the conditions may leave some there, where priors round.
    """
    tries, moved = 0, True
    while moved and tries < MOST_TRIES:
        moved = False
        for i in range(len(walker.current.kinds)):
            trace = walker.current
            if i < len(trace.kinds) and trace.kinds[i] != DISCRETE and tries < MOST_TRIES:
                z = trace.coordinates[i]
                if abs(z) > FAR:
                    walker.hold_coordinates()[i], tries = NEARER * z, tries + 1
                    gain = walker.beta * (weigh(walker) - trace.logw) + (1 - NEARER**2) * z * z / 2
                    if gain > -ROUGHLY * abs(trace.logw):
                        walker.accept()
                        moved = True


def halve(walker: Walker, name: str) -> bool:
    """Draw in the choices with a name, and say whether their medians have a positive weight."""
    log_weights = [shrink(walker, name, 0.5**i) for i in range(HALVINGS)]
    best = max(log_weights)
    for i, log_weight in enumerate(log_weights):
        if is_comparable(log_weight, best, walker.beta):
            if i > 0 and shrink(walker, name, 0.5**i) > -math.inf:
                walker.accept()
            break
    return log_weights[-1] > -math.inf


def is_comparable(log_weight: float, best: float, beta: float = 1.0) -> bool:
    return beta * (best - log_weight) <= TOLERANCE * abs(best) + SLACK


def shrink(walker: Walker, name: str, factor: float) -> float:
    """Propose a state nearer to the medians of the priors, and return its log weight."""
    held, trace = walker.hold_coordinates(), walker.current
    for i, kind in enumerate(trace.kinds):
        if kind != DISCRETE and name in (EVERY_NAME, trace.names[i]):
            held[i] *= factor
    return weigh(walker)


def weigh(walker: Walker) -> float:
    """Compiled code would leave an overflow to CPython, and with it all of these runs."""
    alive = transient(survives, walker.model, walker.run)
    walker.release()
    return walker.proposed.logw if alive else -math.inf
