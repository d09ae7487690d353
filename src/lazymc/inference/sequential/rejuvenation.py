"""Moves a population until it passes as the draws of `infer` must.

Each chain of the result is a population of its own. Resampling keeps the order of particles, so
relatives lie side by side, and their likeness shows as autocorrelation. What a whole population has
in common shows as a difference between chains. So the usual ESS and R-hat apply, however many
generations the particles have been through.
"""

import copy
import math
from array import array
from collections.abc import Sequence
from dataclasses import replace

from lazymc.deferred import dataclass
from lazymc.draws.verdict import judge
from lazymc.inference.driver.origin import Origin, Outcome
from lazymc.inference.driver.planned_kernel import planned_kernel
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.schedule import USUAL_ESS, Goal
from lazymc.inference.driver.stopping import assessed
from lazymc.inference.driver.warmup import first_schedule
from lazymc.inference.estimators.particles import Particles
from lazymc.inference.estimators.pilots import FIRST_ROUNDS, tuned
from lazymc.inference.estimators.runner import Runner
from lazymc.inference.estimators.smc import POSTERIOR, Passes, Stage, empty
from lazymc.inference.execution.single_runs import locate
from lazymc.kernels.base import Kernel
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs
from lazymc.language.trace import Trace

CHAINS = 4
FEWEST_STEPS = 1 / 16  # for each particle: enough to find mass that the weights could not reach
GROWTH, LEAST_ROUND = 0.5, 0.25  # a further round has this share of the steps so far, or so many
DRAWS_PER_EFFECTIVE = 2.4
TUNING_FROM = 0.25  # so many steps for each particle repay a round of tuning
# Moves have stalled if, from so many steps on, four times as many raise the ESS by less than this.
STALLED_FROM, LEAST_GAIN = 8.0, 1.3


@dataclass
class Moves:
    """For each half of the chains: a kernel that adapts to the other half, and its frozen copy."""

    tuning: tuple[Kernel, ...] = ()
    frozen: tuple[Kernel, ...] = ()


def chain_size(goal: Goal) -> int:
    """The particles of each chain."""
    return goal.draws or math.ceil(DRAWS_PER_EFFECTIVE * max(goal.ess, USUAL_ESS) / CHAINS)


def stand_on(sampler: Sampler, populations: Sequence[Particles]) -> None:
    """Put each chain in a state of its population."""
    for chain, particles in zip(sampler.chains, populations):
        particles.fetch(len(particles.ends) // 2, empty(chain.walker))
        locate(sampler.engine, chain.walker)


def first_kernel(sampler: Sampler, scanning: bool = False) -> Kernel:
    """The planner's, for chains that have states.

    No warm-up can revise it, so NUTS has the mixture beside it, unless `scanning` has sufficed.
    """
    _, kernel = planned_kernel(sampler.engine, sampler.chains, tempering=not scanning)
    kernel.begin(sampler.chains[0].walker)
    return kernel


class Rejuvenation:
    """Of one population for each chain of a sampler, whose kept draws they become."""

    def __init__(
        self, sampler: Sampler, runner: Runner, moves: Moves, populations: list[Particles]
    ) -> None:
        self.sampler, self.runner, self.moves = sampler, runner, moves
        self.populations, self.tuned = populations, False
        self.effort = 1.0  # of the search for modes, as a share of the usual
        self.stalled = self.interrupted = False
        self.missed: Trace | None = None  # a state in a mode that no particle is in
        stand_on(sampler, populations)
        sampler.schedule = replace(first_schedule(sampler, 0), warm=True)
        sampler.frozen = True

    def last_round(
        self, goal: Goal, steps: float, deadline: float, hopeful: bool = True
    ) -> Outcome | None:
        """Move in ever longer rounds until the verdict passes, a mode is missed or the moves stall.

        If it is cut short, the round before is the last.
        """
        sampler, total, found, outcome = self.sampler, 0.0, dict[float, float](), None
        try:
            while self.move(steps, deadline):
                with sampler.engine.clock.phase("diagnostics"):
                    if not found and not sampler.exact:
                        sampler.review_symmetries(thorough=True)
                        self.missed = sampler.supervisor.missed(sampler, self.effort)
                    draws, verdict = assessed(sampler, goal, last=False)
                    if not verdict.final:  # it may be on the slowest quantities alone
                        verdict = judge(draws, goal.ess)
                outcome = Outcome(draws, verdict, Origin.of_chains(sampler, goal))
                sampler.schedule.cost = max(draws.logw.size / verdict.least_ess, 1.0)
                total += steps
                steps, found[total] = max(GROWTH * total, LEAST_ROUND), verdict.least_ess
                earlier = max((ess for x, ess in found.items() if 4 * x <= total), default=0.0)
                self.stalled = total >= STALLED_FROM and found[total] < LEAST_GAIN * earlier
                if verdict.final or self.missed or self.stalled or not hopeful:
                    return outcome
        except KeyboardInterrupt:
            if outcome is None:
                raise
        sampler.interrupted_mid_step = self.interrupted = True
        return outcome and Outcome(
            outcome.draws, outcome.verdict, replace(outcome.origin, interrupted=True)
        )

    def tune(self, deadline: float) -> None:
        moves, runner, rounds = self.moves, self.runner, 1 if self.moves.tuning else FIRST_ROUNDS
        if not moves.tuning:
            others = [x.others for x in moves.frozen if isinstance(x, NUTSWithinGibbs)]
            scanning = any(isinstance(x, MetropolisScan) for x in others)
            moves.tuning = (kernel := first_kernel(self.sampler, scanning), copy.deepcopy(kernel))
            runner.forget()
        halves = (Particles.joined(self.populations[1 - half :: 2]) for half in range(2))
        moves.frozen = tuple(
            tuned(runner, kernel, particles, POSTERIOR, rounds, deadline)
            for kernel, particles in zip(moves.tuning, halves)
        )
        self.tuned = True

    def move(self, steps: float, deadline: float) -> bool:
        """Give each particle some steps and keep it as a draw, if there is time."""
        sampler, work, all_passes = self.sampler, self.sampler.work, []
        if not self.moves.frozen or (steps >= TUNING_FROM and not self.tuned):
            with sampler.engine.clock.phase("warmup"):
                self.tune(deadline)
        for chain, particles, kernel in zip(
            sampler.chains, self.populations, 2 * self.moves.frozen
        ):
            size = len(particles.ends)
            stage = Stage(POSTERIOR, POSTERIOR, copy.deepcopy(kernel), size, 1, steps)
            passes = Passes(chain.walker, [stage], particles, array("q", range(size)))
            passes.recording, passes.record.afresh = True, sampler.engine.model.partial
            all_passes.append(passes)
        self.runner.progress.stage("moving the particles")
        if not self.runner.finish(all_passes, deadline):
            return False
        sampler.begin(thin=1)
        for chain, rows, passes in zip(sampler.chains, sampler.kept, all_passes):
            passes.record.empty_into(rows)
            chain.record.restart(rows)
            chain.kernel, chain.steps = passes.stages[0].kernel, len(rows.states)
        self.populations = [passes.old for passes in all_passes]
        taken = steps * sum(chain.steps for chain in sampler.chains)
        sampler.schedule.step_work = max((sampler.work - work) / math.ceil(taken), 1.0)
        sampler.shuffle()
        return True
