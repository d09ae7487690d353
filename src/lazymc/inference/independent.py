"""Samplers whose runs are independent: the prior, rejection and importance sampling."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from lazymc.compiler.stack import on_deep_stack
from lazymc.errors import ModelError
from lazymc.inference.arguments import options
from lazymc.inference.arguments.hints import naming_model
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.estimators.branch_importance import Branches, keep_run
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.branches import Explorer
from lazymc.inference.exploration.initialisation import Blocked
from lazymc.inference.exploration.prior_sampler import PriorSampler, draw_from_prior
from lazymc.inference.posterior import Posterior
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results, check_size
from lazymc.inference.validation.replay_check import check_rows, check_trace
from lazymc.inference.validation.walls import with_walls

USUAL_DRAWS = 4000
NEEDED_ESS = 100  # of the weights of importance sampling
FIRST_TRIES = 50  # which show how large a draw is
TRIAL_SECONDS = 3.0  # after this long, the rate so far decides whether to go on
MOST_SECONDS = 600.0  # a job that would take longer than this is refused
INCOMPLETE = "The runs come from fits to branches that may have other modes. Compare with `infer`."


def prior(
    model: Callable[..., Any],
    *args: Any,
    draws: int = USUAL_DRAWS,
    seed: int | None = None,
    native: bool | None = None,
    reject_on: Any = (),
    **data: Any,
) -> Posterior:
    """Draw from the prior. `condition` is kept, and all other weights are ignored."""
    model, args = by_position(prior, model, args, data)
    return independent_posterior(model, args, draws, seed, native, reject_on, weighing=False)


def rejection(
    model: Callable[..., Any],
    *args: Any,
    draws: int = USUAL_DRAWS,
    seed: int | None = None,
    log_bound: float = 0.0,
    native: bool | None = None,
    reject_on: Any = (),
    **data: Any,
) -> Posterior:
    """Draw exactly from the posterior, keeping each prior run with chance `weight / bound`.

    Raises `ModelError` if a run's log weight exceeds `log_bound`.
    """
    bound = options.finite("log_bound", log_bound)
    model, args = by_position(rejection, model, args, data)
    return independent_posterior(model, args, draws, seed, native, reject_on, log_bound=bound)


def importance(
    model: Callable[..., Any],
    *args: Any,
    draws: int = USUAL_DRAWS,
    seed: int | None = None,
    native: bool | None = None,
    reject_on: Any = (),
    **data: Any,
) -> Posterior:
    """Draw prior runs of positive weight, and resample them by weight.

    If prior runs would miss the peak of some branch, most runs come from fits to the branches.
    The ESS of the weights caps that of every quantity, and is `post.draws.weights_ess`.
    """
    model, args = by_position(importance, model, args, data)
    return independent_posterior(model, args, draws, seed, native, reject_on, resampling=True)


def independent_posterior(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    draws: int,
    seed: int | None,
    native: bool | None,
    reject_on: Any,
    weighing: bool = True,
    log_bound: float = math.inf,
    resampling: bool = False,
) -> Posterior:
    """One chain of independent draws."""
    model, count = options.model_from(function, args, reject_on), options.count("draws", draws)
    check_size(0, count)
    key, walker_key = options.keys_from(seed, 2)

    def run(engine: Engine) -> Posterior:
        prior_sampler = PriorSampler(engine.walker(walker_key), wanted=count, log_bound=log_bound)
        results = Results(model, key)
        prior_sampler.walker.run.weighing = results.weighing = weighing
        with engine.clock.phase("sampling"):
            rows, weights_ess = fill(engine, prior_sampler), None
            if resampling:
                rows, logws, most_ess, caveats = with_branches(engine, key, prior_sampler, rows)
        with engine.clock.phase("diagnostics"):
            check_rows(engine, args, rows, weighing)
            check_trace(engine, args, prior_sampler.walker.current, weighing, drawn=True)
            if resampling:
                weights = softmax(logws)
                weights_ess = min(1 / float(np.sum(weights**2)), most_ess)
                results.learn_shapes(rows)
                rows = rows.select(np.random.default_rng(key).choice(count, count, p=weights))
            table = replace(results.draws([rows]), weights_ess=weights_ess)
            if resampling:
                table = replace(table, caveats=caveats)
            if weighing:
                table = with_walls(table, engine, [rows], [prior_sampler.walker.run], key)
            errors = dict(prior_sampler.walker.run.errors)
            origin = Origin.of(engine, results, [rows], independent=True, errors=errors)
            verdict = origin.judge(table, min(NEEDED_ESS, count / 2))
        return Posterior(
            Outcome(table, verdict, replace(origin, seconds=dict(engine.clock.seconds)))
        )

    speed = options.switch("native", native)
    return on_deep_stack(lambda: Engine(model, speed).until_agreed(run)).warn_unless_converged()


def with_branches(
    engine: Engine, key: int, prior_sampler: PriorSampler, rows: Rows
) -> tuple[Rows, Any, float, tuple[str, ...]]:
    """Prior runs, or as many from fits to the branches if they would miss one.

    With them come their log weights, a bound on the ESS of those, and any caveats.
    """
    logws, state = rows.column("logw")[rows.column("states")], prior_sampler.walker.current
    explorer = Explorer(engine, key, state, math.inf, thorough=True)
    branches = Branches.of(explorer, explorer.arms(varying=np.ptp(rows.column("sizes")) > 0))
    log_evidence = float(logsumexp(logws)) - math.log(prior_sampler.tries)
    most_ess = math.inf
    if branches.escape(prior_sampler.tries, log_evidence, NEEDED_ESS**-0.5 / 2):
        sampler = branches.sampler(engine, key)
        sampler.checks = prior_sampler.wanted
        while not engine.batch(keep_run, sampler, 2**62):
            engine.review()
        rows, logws = sampler.record.rows, np.array(sampler.logs)
        most_ess = max(branches.efficiency() * sampler.tries, 1.0)
        if not branches.complete:
            explorer.caveats.append(INCOMPLETE)
    return rows, logws, most_ess, tuple(dict.fromkeys(explorer.caveats))


def fill(engine: Engine, prior_sampler: PriorSampler) -> Rows:
    """Run a prior sampler to its end, unless so few runs are kept that it would never get there."""
    rows, seconds = Rows(), 0.0
    while prior_sampler.kept < prior_sampler.wanted:
        rare = prior_sampler.kept < prior_sampler.tries / 100
        if rare and seconds * prior_sampler.wanted > MOST_SECONDS * prior_sampler.kept:
            blocked = Blocked(prior_sampler.walker.proposed.values)
            blocked.play_part(engine.model)
            kept, tries = prior_sampler.kept, prior_sampler.tries
            message = f"only {kept:,} of {tries:,} runs from the prior were kept"
            raise ModelError(blocked.report(message) + "\nFix: use `infer`.")
        seconds += TRIAL_SECONDS if prior_sampler.tries else 0.0
        with naming_model(engine.model):
            tries = 2**62 if prior_sampler.tries else FIRST_TRIES
            rows.extend(draw_from_prior(engine, prior_sampler, tries, TRIAL_SECONDS))
        check_size(len(rows.numbers) // max(len(rows.shapes), 1), prior_sampler.wanted)
    return rows
