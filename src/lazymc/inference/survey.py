"""Independent runs from the prior, and what they say about a chain."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from lazymc.draws.draws import Draws
from lazymc.errors import fail
from lazymc.inference.climbs import search_widely
from lazymc.inference.engine import Engine
from lazymc.inference.record import Record, Rows
from lazymc.inference.values import Results
from lazymc.kernels.walker import Walker

WITNESS_RUNS, WITNESS_WORK = 2_000, 200_000
NOTICEABLE = 0.01  # a chain that has converged has met any event this probable
WITNESS_CLIMBS, LEAST_CLIMBS = 100, 4
CLOSE, COMMON = 3.0, 0.15  # a rough log mass near the best; a share of such tops that is no fluke


@dataclass
class Survey:
    """Keeps runs of positive weight; or, given a bound on weights, those that pass rejection."""

    walker: Walker
    wanted: int = 0  # it stops when it has kept this many
    most_work: int = 2**62
    log_bound: float = math.inf
    tries: int = 0
    kept: int = 0
    record: Record = field(default_factory=Record)


def try_run(survey: Survey) -> bool:
    walker = survey.walker
    survey.tries += 1
    walker.hold_nothing()
    if walker.evaluate() and (survey.log_bound == math.inf or passes(survey)):
        walker.accept()
        survey.record.keep(walker)
        if survey.record.afresh:  # choices that were integrated out are not from their prior
            survey.record.rows.logw[-1] = walker.current.logw - walker.current.log_reference
        survey.kept += 1
    return survey.kept == survey.wanted or walker.run.work > survey.most_work


def passes(survey: Survey) -> bool:
    logw = survey.walker.proposed.logw
    if logw > survey.log_bound + 1e-12:
        fail(
            f"a run has log weight {logw}, which exceeds `log_bound` = {survey.log_bound}",
            "raise `log_bound` to the greatest log weight that any run can have.",
        )
    return survey.walker.rng.uniform() < math.exp(logw - survey.log_bound)


def take_survey(engine: Engine, survey: Survey, most_tries: int, seconds: float = math.inf) -> Rows:
    """Try runs until the survey has what it wants, or the tries or the time run out."""
    rows, finished = Rows(), False
    survey.walker.run.recording = True
    engine.prepare(try_run, survey)
    deadline = time.monotonic() + seconds
    while not finished and survey.tries < most_tries and time.monotonic() < deadline:
        finished = engine.batch(try_run, survey, most_tries - survey.tries)
        survey.record.empty_into(rows)
        engine.review()
    return rows


def suspects(engine: Engine, results: Results, draws: Draws, key: int) -> frozenset[str]:
    """The quantities that never changed in the draws, though they should have."""
    fixed = {n: x.flat[0] for n, x in draws.quantities.items() if np.all(x == x.flat[0])}
    if not fixed:
        return frozenset()
    return frozenset(
        differ_in_prior_runs(engine, results, fixed, draws.logw.mean(), key)
        + differ_in_climbs(engine, results, fixed, key)
    )


def differences(witnesses: Draws, fixed: dict[str, Any]) -> dict[str, NDArray[np.bool_]]:
    """For each quantity, which of one chain of runs lack it or give it another value."""
    lacking = np.full(witnesses.logw.shape, math.nan)
    return {name: witnesses.quantities.get(name, lacking)[0] != x for name, x in fixed.items()}


def differ_in_prior_runs(
    engine: Engine, results: Results, fixed: dict[str, Any], mean_logw: float, key: int
) -> list[str]:
    """The quantities that have other values with noticeable probability, by importance sampling.

    The chance that one differs is the prior mean of the weight where it does, over the evidence.
    The log evidence is at most the posterior mean of the log weight, so this errs on the low side.
    """
    survey = Survey(engine.walker(key), wanted=WITNESS_RUNS, most_work=WITNESS_WORK)
    survey.record.afresh = engine.model.partial
    rows = take_survey(engine, survey, WITNESS_RUNS)
    if not survey.kept:
        return []
    witnesses = results.draws([rows])
    log_shares = witnesses.logw[0] - mean_logw - math.log(survey.tries)
    return [
        name
        for name, differs in differences(witnesses, fixed).items()
        if differs.any() and logsumexp(log_shares[differs]) > math.log(NOTICEABLE)
    ]


def differ_in_climbs(
    engine: Engine, results: Results, fixed: dict[str, Any], key: int
) -> list[str]:
    """The quantities that many climbs give other values, at tops as good as the rest.

    This sees what prior runs cannot when the data are strong or the conditions rare.
    """
    work = WITNESS_WORK // 10 if engine.calls_python else WITNESS_WORK
    climber = search_widely(engine, key, work, WITNESS_CLIMBS)
    scores = np.array(climber.scores)
    if len(scores) < LEAST_CLIMBS:
        return []
    return [
        name
        for name, differs in differences(results.draws([climber.record.rows]), fixed).items()
        if are_rivals(scores, differs)
    ]


def are_rivals(scores: NDArray[np.float64], differs: NDArray[np.bool_]) -> bool:
    """Whether the tops that differ are many among the good ones, however few agree."""
    best = max(np.quantile(some, 0.9) for some in (scores, scores[~differs]) if len(some))
    good = scores > best - CLOSE
    return bool(np.sum(differs & good) >= max(LEAST_CLIMBS, COMMON * good.sum()))
