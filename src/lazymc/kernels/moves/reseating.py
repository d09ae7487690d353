"""Renumbers the tables of a Chinese restaurant and redraws all its sticks, in one run."""

import math

from lazymc.kernels.walker import Walker
from lazymc.transforms.seating import drawn_seating, seating_of


def reseat(walker: Walker) -> float:
    """Make the proposal and return its log ratio.

    It is reversible for the seating's prior, which is divided out of the model's density. The other
    choices are matched in order, so what a table has stays with its customers.
    """
    trace, run = walker.current, walker.run
    before = seating_of(trace)
    if not before.tables:
        return -math.inf
    after = drawn_seating(before.alpha, before.tables, walker.rng)
    if not after.tables:
        return -math.inf
    run.key = walker.rng.key()
    after.dictate(run, trace)
    alive, new = walker.evaluate(), walker.proposed
    run.in_order = False
    run.follow(trace)
    if not (alive and after.was_followed(new, trace)):
        return -math.inf
    return after.log_excess(new, walker.beta) - before.log_excess(trace, walker.beta)
