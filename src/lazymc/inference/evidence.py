"""`evidence`: the marginal likelihood of a model, with an error that can be relied on."""

import copy
import math
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from lazymc.compiler.hashing import mix
from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import OutOfTime, deadline, time_limit
from lazymc.deferred import dataclass
from lazymc.errors import ConvergenceWarning, user_frame_depth
from lazymc.inference.arguments import options
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.warmup import warm_up
from lazymc.inference.estimators.branch_importance import Branches
from lazymc.inference.estimators.bridge_sampling import TemperatureSchedule, approximations_for
from lazymc.inference.estimators.filtered_importance import filtered_evidence
from lazymc.inference.estimators.importance import (
    CHECKED_RUNS,
    DefensiveImportanceSampler,
    Estimate,
    chance_of_weight,
    fill,
    importance_sampler,
    mean_prior_weight,
    prior_work,
    refuse_flat,
    weigh_run,
)
from lazymc.inference.estimators.particle_filter import Filtering
from lazymc.inference.execution.chains import advance
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.branches import Explorer, log_total
from lazymc.inference.exploration.gaussian_fit import Late
from lazymc.inference.validation.detailed_balance import check_support
from lazymc.inference.validation.walls import may_have_met_wall, with_walls
from lazymc.kernels.default import default_kernel
from lazymc.kernels.walker import Walker
from lazymc.language.run import Run
from lazymc.language.trace import Trace

STANDARD_ERRORS = 4.0  # in an `error`
CHAINS = 4
CHANCE_SHARE = 0.3  # of the error, for the prior chance of a positive weight
LAST_SHARE = 0.97  # of the time, after which the checks begin
WALL_STEPS = 500  # of each chain that looks for walls, and as many of warm-up
TUNING_SHARE = 0.3  # of the time, for the ladder
BY_FILTER = "particle filter"
BY_BRANCH = "importance sampling of each branch"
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
    began = time.monotonic()
    model, args = by_position(evidence, model, args, data)
    bound, keys = options.model_from(model, args, reject_on), options.keys_from(seed, 1 + CHAINS)
    precision = options.positive("error", error) / STANDARD_ERRORS
    seconds = options.positive("max_seconds", max_seconds)
    threads, speed = options.optional_count("workers", workers), options.switch("native", native)
    transforms = bool(options.switch("transform", transform))

    so_far = [(Estimate(math.nan, math.inf), "importance sampling")]

    def run(engine: Engine, bar: Progress) -> str:
        sampler = Sampler(engine, args, default_kernel(), keys, threads)
        del so_far[1:]
        importance = importance_sampler(engine, mix(sampler.key, 1), beta=1.0)
        for each in estimates(sampler, importance, precision, bar):
            so_far.append(each)
        fresh = Sampler(engine, args, default_kernel(), keys, threads)
        return wall_near(fresh, [*sampler.runs, importance.walker.run])

    def work() -> str:
        deadline().limit_compiling()
        with Progress(options.switch("progress", progress)) as bar:
            return Engine(bound, speed, transforms).until_agreed(partial(run, bar=bar))

    wall = None  # until it has been looked for
    with time_limit(seconds, began), suppress(OutOfTime):
        wall = on_deep_stack(work)
    found, method = so_far[-1]
    converged = found.standard_error < precision and wall == ""
    spread = math.inf if wall else STANDARD_ERRORS * found.standard_error
    result = Evidence(found.log, spread, converged, method)
    if not converged:
        late = f" after {seconds:g} s.\nTry a larger `max_seconds`."
        message = f"{result}.\nThe posterior {wall}." if wall else f"{result}{late}"
        warnings.warn(message, ConvergenceWarning, stacklevel=user_frame_depth())
    return result


def estimates(
    sampler: Sampler, importance: DefensiveImportanceSampler, precision: float, progress: Progress
) -> Iterator[tuple[Estimate, str]]:
    """Ever better estimates, each with its method. The last is by the cheapest that suffices."""
    engine, key = sampler.engine, sampler.key
    if sampler.particles.comes_first() and (yield from by_filter(sampler, precision)):
        return
    sampler.start([None] * CHAINS)
    starts = [chain.walker.current for chain in sampler.chains]
    for start in starts:
        if start.improper:
            refuse_flat(engine, start)
    limit, began = deadline(), time.monotonic()
    limit.compile_by, seconds = math.inf, limit.after(LAST_SHARE) - began

    def after(share: float) -> float:
        return began + share * seconds

    importance.checks = CHECKED_RUNS * engine.model.partial
    enough = fill(engine, importance, precision, prior_work(engine), after(0.2))
    yield Estimate(importance.estimate(importance.ess()).log, math.inf), "importance sampling"
    plain, modes = mean_prior_weight(engine, mix(key, 1), importance, enough, precision)
    explorer = Explorer(engine, mix(key, 5), starts[0], after(1), thorough=True)
    try:
        branches = Branches.of(explorer, explorer.arms())
    except Late:
        return
    if plain and not branches.escape(importance.tries, plain.log, precision):
        yield plain, "importance sampling"
        return
    if branches.rivals:
        yield Estimate(log_total(branches.rivals), math.inf), BY_BRANCH
        if branches.complete and (found := by_branch(engine, key, branches, precision, after(1))):
            yield found, BY_BRANCH
            return
    aim, early = CHANCE_SHARE * precision, after(0.4)

    def filters() -> Filtering:
        references = [whole_state(chain.walker) for chain in sampler.chains]
        return Filtering(engine, mix(key, 4), references, sampler.workers, progress)

    def filtered_chance() -> Estimate | None:
        return filters().by_sums(0.0, aim, early) or filters().by_draws(0.0, aim, early)

    chance = chance_of_weight(engine, mix(key, 2), starts, aim, early, filtered_chance)
    work = prior_work(engine) // 20 if time.monotonic() < after(1) else 0
    approximations = branches.fits + approximations_for(engine, mix(key, 3), modes, work)
    rest = precision * math.sqrt(1 - min(chance.standard_error / precision, 0.9) ** 2)
    ladder = TemperatureSchedule(sampler, approximations, rest, progress, TUNING_SHARE * seconds)

    for patience, replaying in ((BRIEF, Filtering.by_sums), (PATIENT, Filtering.by_draws)):
        ladder.tune(after(1), patience * prior_work(engine))
        slow = ladder.best.standard_error == math.inf and time.monotonic() < after(1)
        markov = slow and patience == BRIEF and sampler.particles.is_markov()
        if markov and (yield from by_filter(sampler, precision)):
            return
        found = replaying(filters(), 1.0, precision, after(1)) if slow else None
        if found and branches.allow(found):
            yield found, BY_FILTER
            return
        if math.isfinite(ladder.best.log):
            yield Estimate(chance.times(ladder.best).log, math.inf), "stepping stones"
    ladder.tune(after(1))
    ratio = ladder.cross(after(1))
    sampler.check_traces()
    sampler.check_draws()
    if math.isfinite(ratio.log):
        found = chance.times(ratio)
        yield found if branches.allow(found) else Estimate(found.log, math.inf), "stepping stones"


def by_filter(sampler: Sampler, precision: float) -> Generator[tuple[Estimate, str], None, bool]:
    """The estimates of the filter that particle MCMC uses. Returns whether there were any."""
    found = False
    for each in filtered_evidence(
        sampler.particles, precision, sampler.workers, deadline().after(LAST_SHARE)
    ):
        found = True
        yield each, BY_FILTER
    return found


def by_branch(
    engine: Engine, key: int, branches: Branches, precision: float, end: float
) -> Estimate | None:
    """The evidence from runs that are drawn from the fits, if they soon suffice."""
    importance = branches.sampler(engine, mix(key, 6))
    importance.checks = CHECKED_RUNS * engine.model.partial
    engine.forget(weigh_run)  # for another type of sampler
    enough = fill(engine, importance, precision, PATIENT * prior_work(engine), end)
    engine.forget(weigh_run)
    if importance.record.rows.states:
        check_support(engine, [importance.record.rows], key, importance.walker.run.work)
    seen = branches.efficiency() * importance.tries > importance.ess() / 2
    return importance.estimate(importance.ess()) if enough and seen else None


def wall_near(sampler: Sampler, earlier: list[Run]) -> str:
    """A sentence on a wall that cuts the posterior off, if some earlier run may have met one."""
    if not any(map(may_have_met_wall, earlier)):
        return ""
    engine = sampler.engine
    engine.forget(advance)
    sampler.start([None] * CHAINS)
    warm_up(sampler, WALL_STEPS, WALL_STEPS, Progress(False))
    sampler.run_to(WALL_STEPS, math.inf, Progress(False))
    runs = [*earlier, *sampler.runs]
    return "".join(with_walls(sampler.draws(), engine, sampler.rows(), runs, sampler.key).walls[:1])


def whole_state(walker: Walker) -> Trace:
    """A chain's state, with any choices that a transformation leaves out."""
    spare = copy.deepcopy(walker, {id(walker.model): walker.model})
    spare.run.describing = True
    spare.repeat()
    return spare.proposed
