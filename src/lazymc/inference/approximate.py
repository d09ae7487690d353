"""`approximate`: a quick posterior from a variational fit, with importance resampling."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import deadline, time_limit
from lazymc.inference.arguments import options
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.driver.schedule import USUAL_SECONDS
from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.importance import Proposal, adapted, sample_from, smoothed
from lazymc.inference.fitting.modes import fit_modes
from lazymc.inference.fitting.structure import (
    refuse_at,
    refuse_unusable,
    require_fixed,
    scout_around,
)
from lazymc.inference.fitting.surface import Surface
from lazymc.inference.independent import USUAL_DRAWS
from lazymc.inference.posterior import Posterior
from lazymc.inference.results.rows import Rows
from lazymc.inference.results.values import Results, check_size
from lazymc.inference.validation.replay_check import check_rows
from lazymc.inference.validation.walls import with_walls
from lazymc.language.trace import CONTINUOUS, DISCRETE

FEWEST_POINTS = 2000  # that are weighed, however few draws are wanted, so that k can be trusted
# Their weights must be worth this share of them. Hierarchies that had under a fifth, and a k under
# 0.7, had means that were up to 7 standard errors off.
NEEDED_SHARE = 0.25
UNFINISHED = "the approximation was not ready after {:g} s.\nFix: give a larger `max_seconds`."
DISCRETE_CHOICE = (
    "`approximate` fits continuous choices, and this one is discrete and cannot be summed out"
    "\0\nFix: use `infer`, or `exact` if all the choices are discrete."
)
AT_EDGE = (
    "`approximate` cannot move this choice, whose value has rounded to the edge of its support"
    "\0\nFix: use `infer`, or give a start with `init`."
)


def approximate(
    model: Callable[..., Any],
    *args: Any,
    draws: int = USUAL_DRAWS,
    seed: int | None = None,
    searches: int = 8,
    init: options.Init | None = None,
    native: bool | None = None,
    max_seconds: float = USUAL_SECONDS,
    reject_on: Any = (),
    **data: Any,
) -> Posterior:
    """Fit a normal distribution to each mode that some searches find, and resample by weight.

    It has converged only if `post.draws.pareto_k` is under 0.7, and the weights are worth a quarter
    of their number. The first search starts from `init`.
    """
    began = time.monotonic()
    model, args = by_position(approximate, model, args, data)
    bound, count = options.model_from(model, args, reject_on), options.count("draws", draws)
    check_size(0, count)
    key, *keys = options.keys_from(seed, 1 + options.count("searches", searches))
    inits = options.inits_from(init, 1) + [None] * (len(keys) - 1)
    speed, seconds = options.switch("native", native), options.positive("max_seconds", max_seconds)

    def attempt(engine: Engine) -> Posterior:
        rng = np.random.default_rng(key)
        with engine.clock.phase("warmup"):
            surfaces = starts(engine, keys, inits)
            surface, fits = fit_modes(engine, surfaces, rng)
            require_fixed(engine, [*surfaces, surface], "approximate")
            if not fits:
                refuse_unusable(engine, "approximate")
            proposal = adapted(engine, surface, Proposal.of(fits), rng)
        return resampled(engine, args, surface, proposal, count, key)

    def work() -> Posterior:
        deadline().limit_compiling()
        engine = Engine(bound, speed)
        return engine.until_agreed(lambda engine: summed_out(engine, key) or attempt(engine))

    def summed_out(engine: Engine, key: int) -> Posterior | None:
        """The result for a model that has discrete choices, if they can all be summed out."""
        trace = Surface.at_start(engine, key, inits[0]).walker.current
        if DISCRETE not in trace.kinds:
            return None
        other = Engine(bound, speed if engine.native else False, transforms=True)
        other.clock.carry_over(engine.clock.seconds)
        if other.model.partial and other.model.takes_any_run:
            kinds = Surface.at_start(other, key, inits[0]).walker.current.kinds
            if kinds and DISCRETE not in kinds:
                return other.until_agreed(attempt)
        refuse_at(engine, trace, trace.kinds.index(DISCRETE), DISCRETE_CHOICE)

    with time_limit(seconds, began, UNFINISHED):
        return on_deep_stack(work).warn_unless_converged()


def starts(engine: Engine, keys: Sequence[int], inits: Sequence[Any]) -> list[Surface]:
    """Surfaces that all read the same continuous choices in the same way."""
    surfaces = [Surface.at_start(engine, key, init) for key, init in zip(keys, inits)]
    require_fixed(engine, surfaces, "approximate")
    usable = [x for x in surfaces if set(x.walker.current.kinds) == {CONTINUOUS}]
    if not usable and (trace := surfaces[0].walker.current).kinds:
        index = next(i for i, kind in enumerate(trace.kinds) if kind != CONTINUOUS)
        refuse_at(
            engine, trace, index, DISCRETE_CHOICE if trace.kinds[index] == DISCRETE else AT_EDGE
        )
    usable = [surface for surface in usable if surface.read(lambda k: True)]
    if not usable:
        refuse_unusable(engine, "approximate")
    for surface in usable:
        surface.require_compiled(engine)
    scout_around(engine, usable[0])
    require_fixed(engine, usable, "approximate")
    return usable


def resampled(
    engine: Engine,
    args: tuple[Any, ...],
    surface: Surface,
    proposal: Proposal,
    count: int,
    key: int,
) -> Posterior:
    """Its points are new ones, which had no part in choosing the proposal."""
    rng, run, points = np.random.default_rng(key + 1), surface.walker.run, max(count, FEWEST_POINTS)
    with engine.clock.phase("sampling"):
        sample = sample_from(engine, surface, proposal, points, rng)
    require_fixed(engine, [surface], "approximate")
    if not len(sample.logws):
        refuse_unusable(engine, "approximate")
    with engine.clock.phase("diagnostics"):
        weights, pareto_k = smoothed(sample.logws)
        rows = Rows.joined([sample.rows])
        check_rows(engine, args, rows)
        deadline().finishing = True
        results = Results(engine.original, key)
        results.learn_shapes(rows)
        rows = rows.select(rng.choice(len(weights), count, p=weights))
        table = replace(
            results.draws([rows]), weights_ess=1 / float(weights @ weights), pareto_k=pareto_k
        )
        table = with_walls(table, engine, [rows], [run], key)
        origin = Origin.of(engine, results, [rows], independent=True, errors=dict(run.errors))
        verdict = origin.judge(table, NEEDED_SHARE * points)
    return Posterior(Outcome(table, verdict, replace(origin, seconds=dict(engine.clock.seconds))))
