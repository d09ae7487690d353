"""`smc`: a posterior and its evidence, by sequential Monte Carlo."""

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import asdict, replace
from typing import Any

from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import deadline, time_limit
from lazymc.deferred import dataclass
from lazymc.errors import ConvergenceWarning, user_frame_depth
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.arguments.keywords import by_position
from lazymc.inference.driver.origin import Outcome
from lazymc.inference.driver.running import one_blas_thread, run
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import USUAL_ESS, Goal
from lazymc.inference.driver.supervision import Supervisor, first_to_hold, own_modes
from lazymc.inference.estimators.bridge_sampling import approximations_for
from lazymc.inference.estimators.filtered_importance import filtered_evidence
from lazymc.inference.estimators.importance import (
    Estimate,
    fill,
    importance_sampler,
    mean_prior_weight,
    refuse_flat,
)
from lazymc.inference.estimators.particle_filter import MOST_WEIGHTS
from lazymc.inference.estimators.particles import MOST_CHOICES
from lazymc.inference.estimators.pilots import LENGTH, SIZE, Pilot, extend, temper
from lazymc.inference.estimators.replicates import (
    GROUPS,
    MOST_GROWTH,
    Replicates,
    fit_in_memory,
    grown,
    sized,
    steady,
)
from lazymc.inference.estimators.runner import Runner
from lazymc.inference.estimators.sequences import Stopping
from lazymc.inference.estimators.smc import END, NOTHING, Stage, Target
from lazymc.inference.evidence import STANDARD_ERRORS, Evidence, whole_state
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.modes import with_mode_jumps
from lazymc.inference.exploration.optimiser import Mode, mode_of
from lazymc.inference.posterior import Posterior
from lazymc.inference.results.probes import with_probes
from lazymc.inference.sequential.collapse import collapses, noted_run, unreached
from lazymc.inference.sequential.rejuvenation import (
    CHAINS,
    Moves,
    Rejuvenation,
    chain_size,
    first_kernel,
)
from lazymc.kernels.base import Kernel
from lazymc.kernels.default import default_kernel
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs
from lazymc.language.rng import Rng
from lazymc.language.trace import CONTINUOUS, Trace

TEMPERING, FILTER = "tempered SMC", "particle filter"
FEWEST_PARTICLES, PASS_PARTICLES = 16, 256  # in all; and in each pass, before there are more passes
LEAST_PASSES = 16
LEAST_ALIVE_SHARE = 1 / 8  # of prior runs, for tempering to come first
MANY_LATE_CHOICES = 8  # after the first weight: with so many, a filter comes first
FILTER_STEPS = 2.0  # single moves, for each particle in each stage
FIRST_SHARE, PASSES_SHARE = 0.5, 0.8  # of the time: for the first of two methods; for its passes
MISSED = "have all missed a mode that a search from the prior found"
LOST = "lose runs that only the late steps favour: with such a run among them, the evidence rises"
UNFINISHED = (
    "the particles had not reached the posterior after {:g} s.\n"
    "Fix: give a larger `max_seconds`, or use `infer`."
)


def smc(
    model: Callable[..., Any],
    *args: Any,
    particles: int | None = None,
    seed: int | None = None,
    ess: float = USUAL_ESS,
    error: float = 0.5,
    native: bool | None = None,
    transform: bool = True,
    workers: int | None = None,
    executor: Executor | None = None,
    max_seconds: float | None = None,
    reject_on: Any = (),
    progress: bool | None = None,
    **data: Any,
) -> Posterior:
    """The posterior of `model(*args, **data)` by sequential Monte Carlo, with its `.evidence`.

    It goes on until the verdict passes and the error of the log evidence is under `error`, giving
    up with a `ConvergenceWarning` after `max_seconds`. Or it takes a number of `particles`, which
    are shared among independent passes and become the draws. The other options are `infer`'s.
    """
    began = time.monotonic()
    model, args = by_position(smc, model, args, data)
    bound, keys = options.model_from(model, args, reject_on), options.keys_from(seed, 1 + CHAINS)
    count = options.optional_count("particles", particles, FEWEST_PARTICLES)
    goal = Goal.of(ess, count and count // CHAINS, None, max_seconds)
    precision = options.positive("error", error) / STANDARD_ERRORS
    threads, speed = options.optional_count("workers", workers), options.switch("native", native)
    transforms, pool = bool(options.switch("transform", transform)), options.executor_from(executor)
    shown = options.switch("progress", progress)

    def attempt(engine: Engine) -> Outcome:
        sampler = Sampler(engine, args, default_kernel(), keys, threads, pool)
        with Progress(shown) as bar, one_blas_thread(engine), engine.clock.phase("sampling"):
            option = sampler.particles
            stepwise = option.comes_first() or option.is_markov()
            outcome = by_particle_mcmc(sampler, goal, precision) if stepwise else None
            outcome = outcome or Fit(sampler, goal, precision, bar).outcome()
        outcome.origin = replace(outcome.origin, seconds=dict(engine.clock.seconds))
        return outcome

    def work() -> Outcome:
        with naming_flaws(bound), hinting():
            probed = with_probes(bound, keys[0], forgiving=False, native=speed)
        deadline().limit_compiling()
        return Engine(probed, speed, transforms).until_agreed(attempt)

    with time_limit(goal.seconds, began):
        post = Posterior(on_deep_stack(work))
    if post.converged and not (count or post.evidence.converged):
        message = f"{post.evidence}.\nTry a larger `max_seconds`."
        warnings.warn(message, ConvergenceWarning, stacklevel=user_frame_depth())
    return post.warn_unless_converged()


def by_particle_mcmc(sampler: Sampler, goal: Goal, precision: float) -> Outcome | None:
    """For a sequence whose parameters no single pass could learn: a filter for each of many."""
    option, found = sampler.particles, Estimate(math.nan, math.inf)
    with sampler.engine.clock.phase("warmup"):
        if not option.adopt(sampler.chains, math.inf):
            return None
    *_, found = (
        found,
        *filtered_evidence(option, precision, sampler.workers, deadline().after(FIRST_SHARE)),
    )
    error = STANDARD_ERRORS * found.standard_error
    result = Evidence(found.log, error, found.standard_error < precision, FILTER)
    sampler.supervisor = Supervisor()
    outcome = run(sampler, goal, None, False, lambda outcome: outcome)
    outcome.origin = replace(outcome.origin, estimates={"evidence": asdict(result)})
    return outcome


@dataclass
class Fit:
    """One call of `smc`, at one speed."""

    sampler: Sampler
    goal: Goal
    precision: float
    progress: Progress

    def __post_init__(self) -> None:
        self.rng = Rng(self.sampler.key)
        self.errors: list[Exception] = []  # of methods that lost all their particles
        self.modes: list[Mode] = []  # one that particles have missed, and theirs

    def outcome(self) -> Outcome:
        """The first that passes; or else the best, when the methods or the time have run out."""
        best: Outcome | None = None
        try:
            for outcome in self.outcomes():
                if outcome.verdict.converged or outcome.draws.walls:
                    return outcome
                best = outcome if best is None else min(outcome, best, key=gravity)
        except KeyboardInterrupt:
            if best is None:
                raise
            self.sampler.interrupted_mid_step = True
            best.origin = replace(best.origin, interrupted=True)
        if best is None:
            raise (
                self.errors[-1]
                if self.errors
                else TimeoutError(UNFINISHED.format(self.goal.seconds))
            )
        return best

    def outcomes(self) -> Iterator[Outcome]:
        sampler, limit = self.sampler, deadline()
        with sampler.engine.clock.phase("warmup"):
            sampler.start([None] * CHAINS)
            for chain in sampler.chains:
                if chain.walker.current.improper:
                    refuse_flat(sampler.engine, chain.walker.current)
            kernel = first_kernel(sampler)
            weights = max(whole_state(chain.walker).passed for chain in sampler.chains)
            methods = self.methods(kernel, weights)
        limit.compile_by = math.inf
        for method in methods:
            yield from self.by(
                method, kernel, weights, 1.0 if method == methods[-1] else FIRST_SHARE
            )
            if self.modes:
                yield from self.by(TEMPERING, kernel, weights, 1.0)
                return

    def by(self, method: str, kernel: Kernel, weights: int, share: float) -> Iterator[Outcome]:
        """The outcomes of one method, within a share of the time that is left.

        Tempering jumps between any known `modes`. The last moves do not, or they would hide that
        the passes, and so the evidence, still lack one.
        """
        engine, now = self.sampler.engine, time.monotonic()
        end = now + share * (deadline().after(1) - now)
        with engine.clock.phase("warmup"):
            pilot = Pilot(self.runner(method), now + PASSES_SHARE * (end - now))
            if method == FILTER:
                whole, moves = extend(pilot, weights, 1.0, FILTER_STEPS, False), Moves()
            else:
                fits = self.modes and approximations_for(engine, self.rng.key(), self.modes, 0)
                whole = temper(pilot, with_mode_jumps(kernel := copy.deepcopy(kernel), fits or []))
                moves = Moves((kernel, copy.deepcopy(kernel)))
        if whole:
            yield from self.attempts(pilot, method, moves, end)
        elif pilot.dead:
            self.errors.append(unreached(pilot))

    def runner(self, method: str) -> Runner:
        engine, pool = self.sampler.engine, self.sampler.pool
        if method == FILTER:
            return Runner(engine, self.rng.key(), pool, self.progress, Stopping())
        return Runner(engine, self.rng.key(), pool, self.progress)

    def methods(self, kernel: Kernel, weights: int) -> list[str]:
        """Those to try, in order. A filter suits choices that are made as the weights come."""
        engine, state = self.sampler.engine, self.sampler.chains[0].walker.current
        if not 2 <= weights <= MOST_WEIGHTS:
            return [TEMPERING]
        pilot = Pilot(self.runner(TEMPERING), deadline().after(1))
        first = pilot.attempt(Stage(NOTHING, Target(END, 0.0), kernel, SIZE))
        rare = first and len(first.old.ends) < LEAST_ALIVE_SHARE * SIZE
        run = noted_run(engine.untransformed, whole_state(self.sampler.chains[0].walker), 0)
        late = min(run.choices[-1] - run.choices[0], len(state.kinds)) if run.choices else 0
        served = isinstance(kernel, NUTSWithinGibbs) or engine.model.sweeps
        filtering = rare or (late >= MANY_LATE_CHOICES and not served)
        return [FILTER, TEMPERING] if filtering else [TEMPERING, FILTER]

    def attempts(self, pilot: Pilot, method: str, moves: Moves, end: float) -> Iterator[Outcome]:
        """Outcomes from ever more particles, unless their number was given."""
        size = chain_size(self.goal)
        if size * len(pilot.particles.kinds) > MOST_CHOICES * len(pilot.particles.ends):
            raise MemoryError(
                f"{CHAINS * size:,} particles of this model would not fit in memory: the limit is "
                f"{CHAINS * MOST_CHOICES:,} choices in all. Give fewer `particles`, or use `infer`."
            )
        stages = sized(pilot)
        while True:
            found = self.passes(pilot, stages, size)
            populations = [found.ends(chain, CHAINS) for chain in range(CHAINS)]
            if not all(x.ends for x in populations):  # the pilot's serve, if time is short
                populations = [pilot.particles] * CHAINS
            populations = [x.resampled(size, self.rng.uniform()) for x in populations]
            sampler = self.sampler.fork()
            sampler.supervisor = Supervisor()
            sampler.chains[0].walker.run.errors.update(pilot.runner.errors())
            rejuvenation = Rejuvenation(sampler, self.runner(TEMPERING), moves, populations)
            if outcome := rejuvenation.last_round(self.goal, 1.0, end, found.is_sound):
                pilot.runner.forget()
                yield (outcome := self.judged(outcome, rejuvenation, pilot, found, method))
            stages = grown(found.stages, MOST_GROWTH / 2)
            if rejuvenation.interrupted and time.monotonic() < end:
                raise KeyboardInterrupt
            hopeless = not outcome or {MISSED, LOST} & set(outcome.draws.collapses)
            if self.goal.draws or hopeless or time.monotonic() > pilot.deadline:
                return
            if not fit_in_memory(pilot, stages):
                return

    def passes(self, pilot: Pilot, stages: list[Stage], size: int) -> Replicates:
        """Passes that leave enough particles for chains of some size."""
        if not self.goal.draws:
            each = LEAST_PASSES // GROUPS
            found = steady(pilot, stages, math.inf, pilot.deadline, each, size // 2)
            if found.is_sound:
                found.pool(LEAST_PASSES, self.precision, pilot.deadline)
            return found
        each = min(max(CHAINS * size // (GROUPS * PASS_PARTICLES), 1), 4)
        own = math.ceil(CHAINS * size / (GROUPS * each))
        length = max(LENGTH, math.isqrt(own) // 2)
        stages = [
            replace(x, size=own, length=min(length, own) if x.length > 1 else 1) for x in stages
        ]
        found = Replicates(pilot.runner, stages, each, own)
        found.take(each, pilot.deadline)
        return found

    def judged(
        self,
        outcome: Outcome,
        rejuvenation: Rejuvenation,
        pilot: Pilot,
        found: Replicates,
        method: str,
    ) -> Outcome:
        """An outcome with its evidence, and with all that is wrong with its particles."""
        sampler, draws, origin = rejuvenation.sampler, outcome.draws, outcome.origin
        troubles = collapses(pilot, found, outcome.verdict.final or not rejuvenation.stalled)
        estimate = found.estimate()
        if missed := rejuvenation.missed or (not troubles and self.spike(sampler, estimate.log)):
            self.modes = [mode_of(sampler.engine, self.rng.key(), missed), *own_modes(sampler)]
            troubles.append(MISSED)
        if method == FILTER and not troubles:
            references = [whole_state(chain.walker) for chain in sampler.chains]
            troubles += [LOST] * found.lose(references, deadline().after(1))
        unsound = MISSED in troubles or LOST in troubles or draws.walls or draws.unexplored
        error = math.inf if unsound else STANDARD_ERRORS * estimate.standard_error
        result = Evidence(estimate.log, error, error < STANDARD_ERRORS * self.precision, method)
        draws = replace(draws, collapses=tuple(troubles))
        estimates = {"evidence": asdict(result)}
        origin = replace(origin, estimates=estimates, tuning=rejuvenation.moves.tuning)
        return Outcome(draws, origin.judge(draws, self.goal.ess), origin)

    def spike(self, sampler: Sampler, log_evidence: float) -> Trace | None:
        """A peak that the draws lack, if the heaviest run from the prior leads up to one."""
        engine, draws = sampler.engine, sampler.comparable(sampler.rows())
        if not any(CONTINUOUS in run.old.kinds for run in sampler.runs):
            return None
        importance = importance_sampler(engine, self.rng.key(), beta=1.0)
        fill(engine, importance, self.precision, 0, deadline().after(1))
        _, modes = mean_prior_weight(engine, self.rng.key(), importance, False, self.precision)
        floor = draws.logw.max() + 1
        starts = [x.trace for x in modes if x.trace.logw > floor and x.rivals(log_evidence)]
        return first_to_hold(sampler, starts, draws)


def gravity(outcome: Outcome) -> tuple[bool, float]:
    """Of its troubles."""
    return outcome.origin.estimates["evidence"]["error"] == math.inf, -outcome.verdict.least_ess
