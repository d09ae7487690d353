"""`Posterior.update`: from the draws of a fit to the posterior of the same model on other data."""

import copy
import math
import time
from concurrent.futures import Executor
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.compiler.stack import on_deep_stack
from lazymc.deadline import deadline, time_limit
from lazymc.deferred import dataclass
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data import copy_of
from lazymc.inference.arguments.data_errors import naming_flaws
from lazymc.inference.arguments.hints import hinting
from lazymc.inference.driver.branching import Branching
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.driver.planned_kernel import profile_of
from lazymc.inference.driver.running import one_blas_thread, run
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import USUAL_ESS, Goal
from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.driver.warmup import WARMUP_SHARE
from lazymc.inference.estimators.particles import MOST_CHOICES, Particles
from lazymc.inference.estimators.runner import Runner
from lazymc.inference.evidence import STANDARD_ERRORS, Evidence, evidence
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.planning.plan import plan_kernel
from lazymc.inference.posterior import Posterior
from lazymc.inference.predictive.new_data import on_new_data
from lazymc.inference.results.probes import with_probes
from lazymc.inference.sequential.ratio import BLOCKS, Ratio, bridge, is_covered
from lazymc.inference.sequential.rejuvenation import (
    CHAINS,
    FEWEST_STEPS,
    LEAST_ROUND,
    Moves,
    Rejuvenation,
    chain_size,
    stand_on,
)
from lazymc.inference.sequential.reweighting import Side, spread_draws
from lazymc.inference.validation.changes import Watched, watched
from lazymc.kernels.default import default_kernel, jump_rates
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.resampling import weights_ess
from lazymc.language.model import Model
from lazymc.language.rng import Rng

LEAST_WEIGHTS_ESS = 12  # in each chain; with less, the chains are run as `infer` runs them
SEARCH_EFFORT = 0.25  # of an update that follows particles, whose searches so add up
JUMPS = 4  # at most so many old draws are weighed for each new one
UPDATED = "updates"


def fitted(origin: Origin) -> Model:
    """The model of some draws, with the function that was given if that is still at hand."""
    model = origin.chains[0].engine.original if origin.chains else origin.results.needed_model()
    return Model(model.function, model.args, model.reject_on)


def update(
    earlier: Outcome,
    args: tuple[Any, ...],
    named: dict[str, Any],
    seed: int | None,
    ess: float | None,
    workers: int | None,
    executor: Executor | None,
    max_seconds: float | None,
    progress: bool | None,
) -> Posterior:
    """See `Posterior.update`."""
    began, chains = time.monotonic(), earlier.origin.chains
    old = fitted(earlier.origin)
    new = on_new_data(Posterior.update, old, args, named)
    usual = chains[1].ess if chains and not chains[1].draws else USUAL_ESS
    goal = Goal.of(usual if ess is None else ess, None, None, max_seconds)
    work = Update(
        earlier,
        new,
        goal,
        # One seed for a whole series of updates must not give each the same random numbers.
        [mix(key, earlier.origin.results.key) for key in options.keys_from(seed, 1 + CHAINS)],
        options.optional_count("workers", workers) or (chains and chains[0].workers),
        options.executor_from(executor),
        options.switch("progress", progress),
    )
    with time_limit(goal.seconds, began):
        return on_deep_stack(work)


@dataclass
class Update:
    """One call of `update`."""

    earlier: Outcome
    model: Model
    goal: Goal
    keys: list[int]
    workers: int | None
    executor: Executor | None
    progress: bool | None

    def __call__(self) -> Posterior:
        self.args = copy_of(self.model.args)  # to show whether a run changes the model's own
        before, origin = self.before, self.earlier.origin
        native = None if origin.native or origin.reason else False
        transforms = before.engine.transforms if before else True
        with naming_flaws(self.model), hinting():
            model = with_probes(self.model, self.keys[0], forgiving=False, native=native)
        deadline().limit_compiling()
        return Posterior(Engine(model, native, transforms).until_agreed(self.attempt))

    @property
    def before(self) -> Sampler | None:
        """The chains of the earlier posterior, if they are at hand and sound."""
        chains = self.earlier.origin.chains
        return chains[0] if chains and not chains[0].interrupted_mid_step else None

    @cached_property
    def old(self) -> Side:
        origin = self.earlier.origin
        if self.before:
            return Side(self.before.engine)
        engine = Engine(fitted(origin), None if origin.native else False)
        return Side(engine, origin.results.weighing)

    @cached_property
    def old_particles(self) -> Particles | None:
        """The earlier draws, if they can be trusted."""
        rows = spread_draws(self.earlier.origin.rows, CHAINS, JUMPS * chain_size(self.goal))
        trusted = rows and self.earlier.verdict.converged
        return self.old.particles_of(rows, self.keys[0]) if rows and trusted else None

    def attempt(self, engine: Engine) -> Outcome:
        """By moving particles, if their weights allow that; or else by chains that start there."""
        new, arrived, populations = Side(engine), None, []
        with engine.clock.phase("sampling"):
            if self.old_particles:
                arrived = new.jump_from(self.old, self.old_particles, mix(self.keys[0], 1))
            if arrived and new.improper == self.old.improper:
                populations = split(arrived)
        forward = np.array(arrived.gains if arrived and populations else [])
        given = self.before and not self.before.supervisor
        length = len(arrived.kinds) / len(arrived.ends) if arrived else 0
        even = all(weights_ess(x.gains) >= LEAST_WEIGHTS_ESS for x in populations)
        fits = chain_size(self.goal) * length <= MOST_CHOICES
        if populations and even and fits and not (given or (self.before and self.before.exact)):
            with Progress(self.progress) as bar, one_blas_thread(engine):
                outcome = self.by_particles(engine, new, populations, forward, bar)
            if outcome:
                return outcome
        outcome = self.by_chains(engine, populations)
        if outcome.verdict.converged and len(forward):
            return self.with_ratio(outcome, forward, self.backward(new, outcome))
        return self.with_ratio(outcome, forward, None)

    def sampler(self, engine: Engine, keys: list[int]) -> Sampler:
        given = self.before.kernel if self.before and not self.before.supervisor else None
        kernel = given or default_kernel()
        sampler = Sampler(engine, self.args, kernel, keys, self.workers, self.executor)
        sampler.supervisor = None if given else Supervisor()
        return sampler

    def by_particles(
        self,
        engine: Engine,
        new: Side,
        weighted: list[Particles],
        forward: np.ndarray,
        bar: Progress,
    ) -> Outcome | None:
        """None if the weights have missed some of the posterior, or the moves cannot mix it."""
        limit, rng = deadline(), Rng(mix(self.keys[0], 2))
        sampler, limit.compile_by = self.sampler(engine, self.keys), math.inf
        sampler.chains[0].walker.run.errors.update(new.errors)
        runner = Runner(engine, rng.key(), sampler.pool, bar)
        populations = [x.resampled(chain_size(self.goal), rng.uniform()) for x in weighted]
        rejuvenation = Rejuvenation(sampler, runner, Moves(), populations)
        rejuvenation.moves = self.inherited(sampler)
        self.spare_searches(rejuvenation)
        share, steps = weights_ess(forward) / len(forward), FEWEST_STEPS
        if share * self.earlier.verdict.least_ess < self.goal.ess:
            steps = min(LEAST_ROUND - math.log(share), 2.0)
        with engine.clock.phase("sampling"):
            outcome = rejuvenation.last_round(self.goal, steps, limit.after(1))
            if outcome is None or rejuvenation.interrupted:
                return outcome and self.with_ratio(outcome, forward, None)
            if rejuvenation.missed or not outcome.verdict.final or outcome.draws.unexplored:
                return None
            backward = self.backward(new, outcome)
        if backward is None or not is_covered(forward, backward):
            return None
        seconds = dict(engine.clock.seconds)
        outcome.origin = replace(outcome.origin, tuning=rejuvenation.moves.tuning, seconds=seconds)
        return self.with_ratio(outcome, forward, backward)

    def spare_searches(self, rejuvenation: Rejuvenation) -> None:
        """Look again for what the data decide, but not for what the model was found to lack.

        Particles keep their labellings. If a new symmetry stalls them, chains take over.
        """
        sampler, before = rejuvenation.sampler, self.before
        if not self.earlier.draws.arbitrary:
            sampler.shuffler.symmetries.stop_searching()
        if before and before.supervisor.branching.switchless:
            sampler.supervisor.branching = Branching(finished=True, switchless=True)
        if before and not before.plan:
            rejuvenation.effort = SEARCH_EFFORT

    def inherited(self, sampler: Sampler) -> Moves:
        """The earlier kernels, if the planner would choose as it did and they hold no data."""
        before, engine = self.before, sampler.engine
        if not (before and before.frozen and type(before.engine.model) is type(engine.model)):
            return Moves()
        plans = [plan_kernel(profile_of(x.engine, x.chains), True) for x in (before, sampler)]
        kernel = before.chains[0].kernel
        usual = type(kernel) in (AdaptiveMixture, NUTSWithinGibbs)
        surrogate = engine.calls_python and jump_rates(kernel)[0]
        if plans[0] != plans[1] or surrogate or not usual:
            return Moves()
        frozen = tuple(copy.deepcopy(chain.kernel) for chain in (2 * before.chains)[:2])
        moves = Moves(copy.deepcopy(self.earlier.origin.tuning), frozen)
        for each in (*moves.tuning, *moves.frozen):
            each.begin(sampler.chains[0].walker)
        for each in moves.frozen:
            each.freeze()
        return moves

    def by_chains(self, engine: Engine, weighted: list[Particles]) -> Outcome:
        sampler = self.sampler(engine, [mix(key, 3) for key in self.keys])
        alive = [x.resampled(1, 0.5) for x in weighted if max(x.gains) > -math.inf]
        with engine.clock.phase("warmup"):
            stand_on(sampler, alive)
            traces = [chain.walker.current for chain in sampler.chains[: len(alive)]]
            sampler.start([None] * CHAINS, traces, deadline().after(WARMUP_SHARE))
        return run(sampler, self.goal, None, self.progress, Posterior).outcome

    def backward(self, new: Side, outcome: Outcome) -> Any:
        """The log weights of the jumps back from the new draws, unless those cannot be replayed."""
        key = mix(self.keys[0], 4)
        rows = spread_draws(outcome.origin.rows, CHAINS, JUMPS * chain_size(self.goal))
        if not (particles := rows and new.particles_of(rows, key)):
            return None
        gains = np.array(self.old.jump_from(new, particles, key).gains)
        return gains[np.array(particles.logws) > -math.inf]

    def with_ratio(self, outcome: Outcome, forward: np.ndarray, backward: Any) -> Outcome:
        """An outcome with what the bridge gives; or else with the means to find that later."""
        ess = self.earlier.verdict.least_ess
        ratio = None if backward is None else bridge(forward, backward, ess)
        known, estimates = self.earlier.origin.estimates, dict[str, Any]()
        if ratio:
            estimates["ratio"] = [ratio.log, STANDARD_ERRORS * ratio.standard_error]
        if ratio and "evidence" in known:
            first = Evidence(**known["evidence"])
            effects, unseen = known.get("errors", ([0.0] * BLOCKS, first.error / STANDARD_ERRORS))
            total = Ratio(first.log_evidence, np.array(effects), unseen).times(ratio)
            error = STANDARD_ERRORS * total.standard_error if unseen < math.inf else unseen
            method = first.method if "errors" in known else f"{first.method}, then {UPDATED}"
            estimates["evidence"] = asdict(Evidence(total.log, error, first.converged, method))
            estimates["errors"] = [total.effects.tolist(), total.unseen]
        origin = self.earlier.origin
        old = known.get("evidence") or watched(origin.results)
        later = partial(estimated, None if ratio else old, origin.results.weighing, self.keys[0])
        outcome.origin = replace(outcome.origin, estimates=estimates, later=later)
        return outcome


def split(particles: Particles) -> list[Particles]:
    """One population for each chain, with their weights."""
    pieces, size = [], len(particles.ends) // CHAINS
    for start in range(0, CHAINS * size, size):
        pieces.append(particles.select(np.arange(start, start + size)))
        pieces[-1].gains = particles.gains[start : start + size]
    return pieces


def estimated(old: Any, weighing: bool, seed: int, origin: Origin, name: str) -> dict[str, Any]:
    """What the bridge could not give, by `evidence`. `old` is the earlier evidence or model."""

    def evidence_of(model: Watched, key: int) -> dict[str, Any]:
        model.check()
        options: Any = {"seed": mix(seed, key), "reject_on": model.reject_on}
        return asdict(evidence(model.function, *model.args, **options))

    new = origin.estimates.get("evidence") or evidence_of(watched(origin.results), 0)
    if name == "evidence":
        return {"evidence": new}
    if not weighing:
        raise ValueError("the prior and the posterior overlap too little: use `.evidence`")
    old = old if isinstance(old, dict) else evidence_of(old, 1)
    ratio = [new["log_evidence"] - old["log_evidence"], math.hypot(new["error"], old["error"])]
    return {"evidence": new, "ratio": ratio}
