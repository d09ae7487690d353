"""Moves that start from the choice at one position of the trace.

All before that position is unchanged, so the new run reads the same choice there, from the same
distribution. Each function makes a proposal and returns its log Metropolis ratio.
"""

import math

from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE, EDGE

LONGEST_STRIDE = 1e15  # floats hold every integer up to here
LONGEST_BLOCK = 64


def shift_value(walker: Walker, position: int, size: float) -> float:
    """Add symmetric noise to one value, and hold the other values."""
    kind, rng = walker.current.kinds[position], walker.rng
    if kind == EDGE:
        return -math.inf
    # Two humps waste fewer runs on tiny steps than one (Yang and Rodriguez 2013).
    stride = size * (0.95 + 0.31 * rng.normal())
    if kind == DISCRETE:
        stride = 1.0 + math.floor(min(abs(stride), LONGEST_STRIDE))
    held = walker.hold_values()
    held[position] += stride if rng.uniform() < 0.5 else -stride
    log_ratio = walker.propose_near()
    if log_ratio > -math.inf and walker.proposed.values[position] != held[position]:
        return -math.inf  # a distribution may round, as `Bernoulli` takes -1 and 2 for `True`
    return log_ratio


def shift_coordinate(walker: Walker, position: int, size: float, by_value: bool) -> float:
    """Move one coordinate, and hold the values of the other choices or else their coordinates.

    A continuous choice takes a step that is reversible for its prior. A discrete one is drawn from
    its prior less its present value, which beats Gibbs for each run that it costs (Liu 1996).
    """
    run, discrete = walker.run, walker.current.kinds[position] == DISCRETE
    others = -math.expm1(walker.current.log_priors[position]) if discrete else 1.0
    if not others > 0:
        return -math.inf
    held = walker.hold_values() if by_value else walker.hold_coordinates()
    held[position] = walker.rng.uniform() if discrete else walker.rng.normal()
    run.by_value[position] = False
    run.constraints.focus, run.constraints.reach = position, min(size, 1.0)
    log_ratio = walker.propose()
    if discrete and log_ratio > -math.inf:
        others_after = -math.expm1(walker.proposed.log_priors[position])
        return log_ratio + math.log(others / others_after) if others_after > 0 else -math.inf
    return log_ratio


def regrow(walker: Walker, position: int) -> float:
    """Draw a block of successive choices from the prior, and hold the values of the rest.

    A subtree is such a block. The move back redraws the same positions, so a choice that both runs
    read must lie in the block in both or in neither.
    """
    run, rng = walker.run, walker.rng
    end = position + int(min(2 / rng.uniform(), LONGEST_BLOCK))
    held = walker.hold_values()
    for i in range(position, min(end, len(held))):
        held[i], run.by_value[i] = rng.normal(), False
    log_ratio = walker.propose()
    addresses = walker.proposed.addresses
    if log_ratio > -math.inf and addresses != walker.current.addresses:
        for i in range(position, len(addresses)):
            before = run.find(addresses[i])
            if before >= 0 and (before < end) != (i < end):
                return -math.inf
    return log_ratio
