"""A search for modes by the chains' own tuned kernel, for models too large for climbs."""

import math
from contextlib import suppress

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.draws.draws import Draws
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.execution.progress import Progress
from lazymc.inference.execution.single_runs import located, place
from lazymc.inference.exploration.initialisation import PRIOR_TRIES, Search, try_start
from lazymc.inference.exploration.separation import are_new
from lazymc.kernels.moves.mode_jump import trace_at
from lazymc.language.trace import Trace

STAGES = (8, 8, 16, 32, 64, 128)  # steps, after each of which the copies are looked at
SPREADS, SLACK = 3.0, 6.0  # a log density so many sds and so much more below the draws' is low


def restarted(sampler: Sampler, known: Draws) -> tuple[int, list[Trace]]:
    """Start copies of the chains afresh, and run them until they join the known draws.

    Returns how many got as high as these, and the states of those among them that stayed away.
    """
    trial, engine = sampler.fork(), sampler.engine
    trial.chains = [x for i, x in enumerate(trial.chains) if restart(trial, i)]
    floor = known.log_joint.mean() - SPREADS * known.log_joint.std() - SLACK
    joined, high = 0, np.zeros(0, bool)
    for steps in STAGES:
        if not trial.chains:
            return joined, []
        trial.begin(thin=steps // STAGES[0])
        trial.run_to(steps, math.inf, Progress(False))
        draws = trial.comparable(trial.rows())
        high = draws.log_joint[:, STAGES[0] // 2 :].mean(axis=1) > floor
        home = high & (are_new(draws, known)[:, STAGES[0] // 2 :].mean(axis=1) < 0.5)
        trial.chains = [chain for chain, done in zip(trial.chains, home) if not done]
        joined, high = joined + int(home.sum()), high[~home]
    away = [chain.walker.current for chain, kept in zip(trial.chains, high) if kept]
    return joined + len(away), [located(engine, sampler.key, state) for state in away]


def restart(trial: Sampler, number: int) -> bool:
    """Put a chain at a run from the prior; or the first one at the mirror image of its state."""
    engine, walker, key = trial.engine, trial.chains[number].walker, mix(trial.key, -20 - number)
    changes = walker.changes
    with suppress(Exception):  # a model may break where no chain would go
        if number == 0:
            state = located(engine, key, walker.current)
            place(engine, walker, trace_at(state.addresses, [-z for z in state.coordinates]))
        search = Search(engine.walker(key))
        if walker.changes == changes and engine.run(try_start, search, PRIOR_TRIES):
            place(engine, walker, search.walker.current)
    engine.excuse(try_start)
    return walker.changes != changes
