"""Independent runs from the prior, and what they say about a chain."""

import math
import time
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from lazymc.deferred import dataclass
from lazymc.draws.draws import Draws
from lazymc.errors import fail
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import located
from lazymc.inference.exploration.optimiser import mode_of, search_widely
from lazymc.inference.results.rows import Record, Rows
from lazymc.inference.results.values import Results
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace

SEARCH_RUNS, SEARCH_WORK = 2_000, 200_000
NOTICEABLE = 0.01  # a chain that has converged has met any event this probable
SEARCH_CLIMBS, LEAST_CLIMBS = 100, 4
CLOSE, COMMON = 3.0, 0.15  # a rough log mass near the best; a share of such modes that is no fluke


@dataclass
class PriorSampler:
    """Keeps runs of positive weight; or, given a bound on weights, those that pass rejection."""

    walker: Walker
    wanted: int = 0  # it stops when it has kept this many
    most_work: int = 2**62
    log_bound: float = math.inf
    tries: int = 0
    kept: int = 0
    record: Record = field(default_factory=Record)


def try_run(prior_sampler: PriorSampler) -> bool:
    walker = prior_sampler.walker
    prior_sampler.tries += 1
    walker.hold_nothing()
    if walker.evaluate() and (prior_sampler.log_bound == math.inf or passes(prior_sampler)):
        walker.accept()
        prior_sampler.record.keep(walker)
        if prior_sampler.record.afresh:  # choices that were integrated out are not from their prior
            prior_sampler.record.rows.logw[-1] = walker.current.logw - walker.current.log_reference
        prior_sampler.kept += 1
    return prior_sampler.kept == prior_sampler.wanted or walker.run.work > prior_sampler.most_work


def passes(prior_sampler: PriorSampler) -> bool:
    logw = prior_sampler.walker.proposed.logw
    if logw > prior_sampler.log_bound + 1e-12:
        fail(
            f"a run has log weight {logw}, which exceeds `log_bound` = {prior_sampler.log_bound}",
            "raise `log_bound` to the greatest log weight that any run can have.",
        )
    return prior_sampler.walker.rng.uniform() < math.exp(logw - prior_sampler.log_bound)


def draw_from_prior(
    engine: Engine, prior_sampler: PriorSampler, most_tries: int, seconds: float = math.inf
) -> Rows:
    """Try runs until the sampler has what it wants, or the tries or the time run out."""
    rows, finished = Rows(), False
    prior_sampler.walker.run.recording = True
    engine.prepare(try_run, prior_sampler)
    deadline = time.monotonic() + seconds
    while not finished and prior_sampler.tries < most_tries and time.monotonic() < deadline:
        finished = engine.batch(try_run, prior_sampler, most_tries - prior_sampler.tries)
        prior_sampler.record.empty_into(rows)
        engine.review()
    return rows


def stuck_quantities(
    engine: Engine, results: Results, draws: Draws, key: int, state: Trace | None = None
) -> frozenset[str]:
    """The quantities that never changed in the draws, though they should have.

    The `state` of a chain may show that its mode is better than any that a search finds.
    """
    fixed = {n: x.flat[0] for n, x in draws.quantities.items() if np.all(x == x.flat[0])}
    if not fixed:
        return frozenset()
    return frozenset(
        differ_in_prior_runs(engine, results, fixed, draws.logw.mean(), key)
        + differ_in_climbs(engine, results, fixed, key, state)
    )


def differences(prior_draws: Draws, fixed: dict[str, Any]) -> dict[str, NDArray[np.bool_]]:
    """For each quantity, which of one chain of runs lack it or give it another value."""
    lacking = np.full(prior_draws.logw.shape, math.nan)
    return {name: prior_draws.quantities.get(name, lacking)[0] != x for name, x in fixed.items()}


def differ_in_prior_runs(
    engine: Engine, results: Results, fixed: dict[str, Any], mean_logw: float, key: int
) -> list[str]:
    """The quantities that have other values with noticeable probability, by importance sampling.

    The chance that one differs is the prior mean of the weight where it does, over the evidence.
    The log evidence is at most the posterior mean of the log weight, so this errs on the low side.
    """
    prior_sampler = PriorSampler(engine.walker(key), wanted=SEARCH_RUNS, most_work=SEARCH_WORK)
    prior_sampler.record.afresh = engine.model.partial
    rows = draw_from_prior(engine, prior_sampler, SEARCH_RUNS)
    if not prior_sampler.kept:
        return []
    prior_draws = results.draws([rows])
    log_shares = prior_draws.logw[0] - mean_logw - math.log(prior_sampler.tries)
    return [
        name
        for name, differs in differences(prior_draws, fixed).items()
        if differs.any() and logsumexp(log_shares[differs]) > math.log(NOTICEABLE)
    ]


def differ_in_climbs(
    engine: Engine, results: Results, fixed: dict[str, Any], key: int, state: Trace | None
) -> list[str]:
    """The quantities that many climbs give other values, at modes as good as the rest.

    This sees what prior runs cannot when the data are strong or the conditions rare.
    """
    work = SEARCH_WORK // 10 if engine.calls_python else SEARCH_WORK
    optimiser = search_widely(engine, key, work, SEARCH_CLIMBS)
    scores = np.array(optimiser.scores)
    if len(scores) < LEAST_CLIMBS:
        return []
    found = differences(results.draws([optimiser.record.rows]), fixed)
    suspects = [name for name, differs in found.items() if are_rivals(scores, differs)]
    if suspects and state:
        own = mode_of(engine, key, located(engine, key, state))
        return [x for x in suspects if np.quantile(scores[found[x]], 0.9) > own.log_mass - CLOSE]
    return suspects


def are_rivals(scores: NDArray[np.float64], differs: NDArray[np.bool_]) -> bool:
    """Whether the modes that differ are many among the good ones, however few agree."""
    best = max(np.quantile(some, 0.9) for some in (scores, scores[~differs]) if len(some))
    good = scores > best - CLOSE
    return bool(np.sum(differs & good) >= max(LEAST_CLIMBS, COMMON * good.sum()))
