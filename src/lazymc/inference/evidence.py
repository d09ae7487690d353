"""`evidence`: the marginal likelihood of a model, with an error that can be relied on."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.compiler.stack import on_deep_stack
from lazymc.errors import ConvergenceWarning, user_frame_depth
from lazymc.inference import options
from lazymc.inference.engine import Engine
from lazymc.inference.keywords import by_position
from lazymc.inference.particles import Filtering
from lazymc.inference.progress import Progress
from lazymc.inference.sampler import Sampler
from lazymc.inference.stones import Ladder, patches_for
from lazymc.inference.weighing import (
    Estimate,
    chance_of_weight,
    mean_prior_weight,
    prior_work,
    refuse_flat,
)
from lazymc.kernels.default import default_kernel
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace

STANDARD_ERRORS = 4.0  # in an `error`
CHAINS = 4
CHANCE_SHARE = 0.3  # of the error, for the prior chance of a positive weight
TUNING_SHARE = 0.3  # of the time, for the ladder
BRIEF, PATIENT = 0.2, 6  # times `prior_work`: filters are tried if the ladder has no error yet


@dataclass(frozen=True)
class Evidence:
    """The true log evidence is within `error`, which is four standard errors, of `log_evidence`."""

    log_evidence: float
    error: float  # infinite if the run was too short to tell
    converged: bool  # whether the error is as small as was asked
    method: str

    def __str__(self) -> str:
        verdict = "" if self.converged else ": not converged"
        return f"log evidence {self.log_evidence:.3f} +- {self.error:.3f} by {self.method}{verdict}"


def evidence(
    model: Callable[..., Any],
    *args: Any,
    seed: int | None = None,
    error: float = 0.2,
    native: bool | None = None,
    transform: bool = True,
    workers: int | None = None,
    max_seconds: float = 120.0,
    reject_on: Any = (),
    progress: bool | None = None,
    **data: Any,
) -> Evidence:
    """The log of the prior mean of the weight of `model(*args, **data)`, conditions included.

    It runs until the result's `.error` is under `error`, giving up with a `ConvergenceWarning`
    after `max_seconds`. The other options are those of `infer`.
    """
    model, args = by_position(evidence, model, args, data)
    bound, keys = options.model_from(model, args, reject_on), options.keys_from(seed, 1 + CHAINS)
    precision = options.positive("error", error) / STANDARD_ERRORS
    seconds = options.positive("max_seconds", max_seconds)
    threads, speed = options.optional_count("workers", workers), options.switch("native", native)
    transforms = bool(options.switch("transform", transform))

    def run(engine: Engine, bar: Progress) -> tuple[Estimate, str]:
        sampler = Sampler(engine, args, default_kernel(), keys, threads)
        return estimate(sampler, precision, seconds, bar)

    def work() -> tuple[Estimate, str]:
        with Progress(options.switch("progress", progress)) as bar:
            return Engine(bound, speed, transforms).until_agreed(partial(run, bar=bar))

    found, method = on_deep_stack(work)
    converged = found.standard_error < precision
    result = Evidence(found.log, STANDARD_ERRORS * found.standard_error, converged, method)
    if not converged:
        message = f"{result} after {seconds:g} s.\nTry a larger `max_seconds`."
        warnings.warn(message, ConvergenceWarning, stacklevel=user_frame_depth())
    return result


def estimate(
    sampler: Sampler, precision: float, seconds: float, progress: Progress
) -> tuple[Estimate, str]:
    """The log evidence by the cheapest method that suffices, and the name of that method."""
    engine, key = sampler.engine, sampler.key
    sampler.start([None] * CHAINS)
    starts = [chain.walker.current for chain in sampler.chains]
    for start in starts:
        if start.improper:
            refuse_flat(engine, start)
    began = time.monotonic()

    def after(share: float) -> float:
        return began + share * seconds

    plain, peaks = mean_prior_weight(engine, mix(key, 1), precision, after(0.2))
    if plain:
        return plain, "importance sampling"
    aim, early = CHANCE_SHARE * precision, after(0.4)

    def filters() -> Filtering:
        guides = [whole_state(chain.walker) for chain in sampler.chains]
        return Filtering(engine, mix(key, 4), guides, sampler.workers, progress)

    def filtered_chance() -> Estimate | None:
        return filters().by_sums(0.0, aim, early) or filters().by_draws(0.0, aim, early)

    chance = chance_of_weight(engine, mix(key, 2), starts, aim, early, filtered_chance)
    work = prior_work(engine) // 20 if time.monotonic() < after(1) else 0
    patches = patches_for(engine, mix(key, 3), peaks, work)
    rest = precision * math.sqrt(1 - min(chance.standard_error / precision, 0.9) ** 2)
    ladder = Ladder(sampler, patches, rest, progress, TUNING_SHARE * seconds)

    for patience, by_filter in ((BRIEF, Filtering.by_sums), (PATIENT, Filtering.by_draws)):
        ladder.tune(after(1), patience * prior_work(engine))
        slow = ladder.best.standard_error == math.inf and time.monotonic() < after(1)
        if slow and (found := by_filter(filters(), 1.0, precision, after(1))):
            return found, "particle filter"
    ladder.tune(after(1))
    ratio = ladder.cross(after(1))
    sampler.check_traces()
    sampler.check_draws()
    return chance.times(ratio), "stepping stones"


def whole_state(walker: Walker) -> Trace:
    """A chain's state, with any choices that a transformation leaves out."""
    spare = copy.deepcopy(walker, {id(walker.model): walker.model})
    spare.run.describing = True
    spare.repeat()
    return spare.proposed
