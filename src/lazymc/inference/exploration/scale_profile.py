"""Looks for a mode at a larger scale, under a vague prior on a precision or a variance.

Chains and climbs start such a choice near 1, as the prior's own draws are absurd. From there they
go down to the first mode. A climb from higher up would too, before what the scale governs had been
fitted. So here the scale is held, at one value after another, while the rest climbs.
"""

import math

from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import evaluate, place
from lazymc.inference.exploration.initialisation import Search
from lazymc.inference.exploration.optimiser import MultiStart, run_optimiser
from lazymc.inference.exploration.vague_priors import moderate_spans
from lazymc.language.trace import CONTINUOUS, Trace

STEPS, FACTOR = 4, 30.0  # so a variance goes up about a million times
THIN = -4.0  # a log prior for each unit of a value's logarithm; `Gamma(0.01, rate=0.01)` has less


def may_be_vague(state: Trace) -> bool:
    """A quick test for a positive choice far from the median of a prior that is thinly spread."""
    choices = zip(state.values, state.coordinates, state.log_priors, state.kinds)
    return any(
        kind == CONTINUOUS and x > 0 and not abs(z) < 1 and log_prior + math.log(x) < THIN
        for x, z, log_prior, kind in choices
    )


def profile_scales(engine: Engine, key: int, state: Trace, work: int) -> MultiStart:
    """Climbs from a state, with each lopsided choice held ever nearer to its prior's median."""
    lows, widths = moderate_spans(engine.model, key)
    optimiser = MultiStart(Search(walker := engine.walker(key)), 0, work)
    for i, address in enumerate(state.addresses):
        if address not in lows or lows[address] < 0 < lows[address] + widths[address]:
            continue
        place(engine, walker, state)
        factor = FACTOR if lows[address] < 0 else 1 / FACTOR
        for change in (1.0, *[factor] * STEPS):  # the first gives a mass to compare with
            if walker.run.work > work or walker.current.addresses != state.addresses:
                break
            walker.hold_values()[i] *= change
            if not evaluate(engine, walker):
                break
            walker.accept()
            optimiser.restart()
            optimiser.lost, optimiser.keeps_addresses, optimiser.held = False, True, i
            optimiser.log_steps = [-1.0] * len(walker.current.addresses)
            optimiser.signs = [1.0] * len(optimiser.log_steps)
            optimiser.log_steps[i] = math.log(widths[address] / 4)
            optimiser.wanted = len(optimiser.scores) + 1
            run_optimiser(engine, optimiser)
    return optimiser
