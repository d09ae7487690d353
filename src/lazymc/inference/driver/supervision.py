"""Reports each round of warm-up to the planner, and carries out the revision that it asks for."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.draws.draws import Draws
from lazymc.inference.driver.branching import Branching, is_weighed, states_of
from lazymc.inference.driver.far_mass import add_ridge_jumps
from lazymc.inference.driver.planned_kernel import planned_kernel
from lazymc.inference.driver.restarts import restarted
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.driver.warmup import pilot_ess
from lazymc.inference.execution.chains import Chain, advance
from lazymc.inference.execution.progress import Progress
from lazymc.inference.execution.single_runs import located, place
from lazymc.inference.exploration.mode_mass import is_doubtful, refined
from lazymc.inference.exploration.modes import approximate_modes, with_mode_jumps
from lazymc.inference.exploration.optimiser import (
    PATIENCE,
    Mode,
    MultiStart,
    mode_of,
    search_widely,
)
from lazymc.inference.exploration.ridges import reweighed, ridge_approximation
from lazymc.inference.exploration.scale_profile import may_be_vague, profile_scales
from lazymc.inference.exploration.separation import are_new, kept_apart
from lazymc.inference.exploration.symmetric_modes import unseen_symmetric_mode
from lazymc.inference.planning.plan import Revision, can_judge_modes, revise, runs_to_beat
from lazymc.inference.planning.profile import RoundReport
from lazymc.inference.planning.tuning import MIXING_ESS, SLOW_RUNS
from lazymc.kernels.base import Kernel
from lazymc.kernels.combinators import Cycle
from lazymc.kernels.default import default_kernel, jump_rates
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.moves.mode_jump import Approximation
from lazymc.kernels.tempered import MILD_RUNGS, MildlyTempered, Tempered
from lazymc.language.trace import Trace
from lazymc.transforms.sequence import FEWEST_STAGES

SEARCH_SHARE = 0.3  # of the work of warm-up
LEAST_WORK, LEAST_PYTHON_WORK = 400_000, 3_000
USUAL_LOOP_COST = 4  # a model whose loops make its work dearer than this is given less of it
DEEPER = 10  # times as much searching, once it is known that there are several modes
REWEIGHING = 2  # times the work of a search, for the mass of a ridge
FIRST_CLIMBS = 300  # enough to find a mode that draws one climb in fifty, 399 times in 400
LEAST_CLIMBS = 3  # or restarts, that must end for a search to count
BRIEF_TRIAL = 1 / 32  # of a round: a start that is left within it needs no longer trial
UNSEARCHED = "Other modes were looked for only from the chains' own starts."
MOST_CLIMBED = 50  # choices: with more, a search must be able to afford a climb


class Supervisor:
    """Of chains that have the default kernel. Their own random numbers are left untouched."""

    def __init__(self) -> None:
        self.apart: list[str] = []  # the quantities in which the chains were apart last round
        self.tempered = self.visited_symmetric = self.seeded = False
        self.searched = False  # for modes, far enough for finding none to count
        self.branching = Branching()

    def __call__(self, sampler: Sampler, pilot: Callable[[], Draws], settled: bool) -> bool:
        """Say whether the chains or their kernels were changed, so that warm-up starts again."""
        if can_judge_modes(sampler.effective_steps, True) and sampler.add_relabellings():
            self.apart.clear()
            return True
        report = self.report(sampler, pilot, settled)
        if runs_to_beat(report) and self.take_up_particles(sampler, report):
            return True
        revision = revise(report)
        ending = settled and revision in (None, Revision.SEARCH_MODES)
        if (ending or revision is Revision.JOIN_MODES) and self.branching.revise(sampler, pilot):
            self.apart.clear()
            self.tempered = False
            return True
        match revision:
            case None if self.tempered or not settled or not mixes_at_once(sampler, pilot):
                return False
            case Revision.FOLLOW_RIDGES:
                return add_ridge_jumps(sampler, None)
            case Revision.ADD_MIXTURE | Revision.DROP_NUTS:
                add_mixture(sampler, keep_nuts=revision is Revision.ADD_MIXTURE)
                return True
            case Revision.TEMPER_MILDLY:
                temper_mildly(sampler)
                sampler.schedule.length //= MILD_RUNGS  # the tuning so far still serves
                self.apart.clear()
                return settled
            case Revision.JOIN_MODES if rescue_stragglers(sampler):
                self.apart.clear()
                return True
            case Revision.SEARCH_MODES | None:
                optimiser = search(sampler) if revision else None
                if not (missed := self.missed_by(sampler, optimiser, pilot())):
                    visited = bool(optimiser and self.visit_symmetric_mode(sampler, optimiser))
                    return add_ridge_jumps(sampler, optimiser) or visited
                # If nothing then crosses to it, the chains will disagree, and the verdict says so.
                place(sampler.engine, sampler.chains[-1].walker, missed)
                if not self.seeded and temper_mildly(sampler):
                    self.seeded = True  # proposals of parts will learn the mode from that chain
                    return True
        temper(sampler, self.branching.jumps)
        self.tempered = True
        return True

    def take_up_particles(self, sampler: Sampler, report: RoundReport) -> bool:
        """Give the chains particle MCMC if that would cost less, and say whether it would."""
        work, option = runs_to_beat(report) * sampler.schedule.run.work, sampler.particles
        return not report.passes and option.has_memory() and option.adopt(sampler.chains, work)

    def report(self, sampler: Sampler, pilot: Callable[[], Draws], settled: bool) -> RoundReport:
        kernel = sampler.chains[0].kernel
        struggling = kernel.has_gradient and lacks_mixture(kernel)
        apart_again, ess, passes = False, 0.0, 0.0
        turns, blind_rate = jump_rates(kernel)
        if turns and not sampler.engine.calls_python:
            passes = turns * sampler.steps * len(sampler.chains) / max(pilot().size.mean(), 1)
        if not (self.tempered or struggling) and can_judge_modes(sampler.effective_steps, settled):
            before, self.apart = set(self.apart), kept_apart(pilot())
            apart_again, ess = (
                not before.isdisjoint(self.apart),
                pilot_ess(pilot()) if settled or passes else 0,
            )
        native, schedule = sampler.engine.native, sampler.schedule
        runs = sampler.steps * len(sampler.chains) * schedule.step_work / schedule.run.work
        if schedule.run.work > FEWEST_STAGES and runs > SLOW_RUNS and sampler.particles.may_suit():
            runs_per_draw = runs / max(pilot_ess(pilot()), len(sampler.chains))
        else:
            runs_per_draw = 0.0
        return RoundReport(
            sampler.effective_steps,
            settled,
            kernel.has_gradient,
            native,
            struggling,
            self.tempered,
            apart_again,
            ess,
            passes,
            blind_rate,
            runs_per_draw,
            runs,
        )

    def missed(self, sampler: Sampler, effort: float) -> Trace | None:
        """A state in a mode that the kept draws lack, by a share of the usual search."""
        return self.missed_by(sampler, search(sampler, effort), sampler.comparable(sampler.rows()))

    def missed_by(
        self, sampler: Sampler, optimiser: MultiStart | None, draws: Draws
    ) -> Trace | None:
        """A missed mode that climbs show; or restarts, if too few ended to say there is none."""
        if optimiser and (missed := missed_mode(sampler, optimiser, draws)):
            return missed
        if missed := missed_scale(sampler, draws):
            return missed
        ended, starts = len(optimiser.scores) if optimiser else 0, list[Trace]()
        # Tuned steps of NUTS are too short for the way in from the prior.
        if is_weighed(sampler) and ended < LEAST_CLIMBS and not has_nuts(sampler.chains[0].kernel):
            arrived, starts = restarted(sampler, draws)
            ended += arrived
        self.searched = ended >= LEAST_CLIMBS
        return first_to_hold(sampler, starts, draws)

    def judged(self, sampler: Sampler, draws: Draws, searching: bool = False) -> Draws:
        """Some draws, with what the searches left open. One of the branches may still be made."""
        if sampler.chains[0].kernel.has_particles:
            from lazymc.inference.particles.verdict import judged_particles

            draws = judged_particles(sampler.engine, sampler.chains, draws)
            return replace(draws, caveats=(*draws.caveats, UNSEARCHED))
        if searching:
            self.branching.finish(sampler, draws)
        unexplored = self.branching.unexplored(sampler)
        caveats = list(self.branching.caveats)
        if is_weighed(sampler) and not (self.searched or self.tempered or sampler.exact):
            caveats.append(UNSEARCHED)
        if not (unexplored or caveats):
            return draws
        return replace(draws, unexplored=unexplored, caveats=tuple(dict.fromkeys(caveats)))

    def visit_symmetric_mode(self, sampler: Sampler, optimiser: MultiStart) -> bool:
        """Once, add jumps to a mode that only its choices set apart, and send chains there."""
        if (
            self.visited_symmetric
            or sampler.shuffler.symmetries.groups
            or sampler.chains[0].relabel
        ):
            return False
        states = [chain.walker.current for chain in sampler.chains]
        symmetric = unseen_symmetric_mode(sampler.engine, optimiser, states, sampler.rows())
        # No climb may have got as high as the chains are.
        if symmetric and symmetric.rivals(median_mass(own := list(own_modes(sampler)))):
            modes = [symmetric, *own]
            fits = approximate_modes(sampler.engine, mix(sampler.key, -4), modes, work=0)
            for chain in sampler.chains:
                chain.kernel = with_mode_jumps(chain.kernel, fits)
            for chain in sampler.chains[1::2]:
                place(sampler.engine, chain.walker, symmetric.trace)
            sampler.engine.forget(advance)
            self.visited_symmetric = True
        return self.visited_symmetric


def mixes_at_once(sampler: Sampler, pilot: Callable[[], Draws]) -> bool:
    """Whether warm-up is ending after rounds too short for the planner to judge modes by."""
    return not can_judge_modes(sampler.effective_steps, True) and pilot_ess(pilot()) > MIXING_ESS


def has_nuts(kernel: Kernel) -> bool:
    if isinstance(kernel, Cycle):
        return any(map(has_nuts, kernel.kernels))
    return kernel.has_gradient


def lacks_mixture(kernel: Any) -> bool:
    """Whether NUTS has only a Metropolis scan beside it, and that is not enough."""
    return bool(kernel.struggling) and not isinstance(kernel.others, AdaptiveMixture)


def add_mixture(sampler: Sampler, keep_nuts: bool) -> None:
    from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs

    for chain in sampler.chains:
        assert isinstance(chain.kernel, NUTSWithinGibbs)
        mixture = default_kernel()
        chain.kernel = NUTSWithinGibbs(mixture, chain.kernel.nuts) if keep_nuts else mixture
        chain.kernel.begin(chain.walker)
    sampler.engine.forget(advance)


def own_modes(sampler: Sampler) -> Iterator[Mode]:
    """The mode in which each chain is, found when it is asked for."""
    states = enumerate(states_of(sampler))
    return (mode_of(sampler.engine, mix(sampler.key, i), state) for i, state in states)


def search_work(sampler: Sampler) -> int:
    cost = max(sampler.schedule.run.loop_cost / USUAL_LOOP_COST, 1)
    least = 0 if sampler.engine.calls_python else LEAST_WORK / cost
    warmup = max(sampler.work, sampler.schedule.usual_work)
    return int(max(least, LEAST_PYTHON_WORK, SEARCH_SHARE * warmup))


def search(sampler: Sampler, effort: float = 1.0) -> MultiStart | None:
    """Climbs from the prior, those made so far included, unless they could show nothing."""
    if not is_weighed(sampler):
        return None
    work = int(effort * search_work(sampler))
    fewest = min(len(chain.walker.current.values) for chain in sampler.chains)
    if work < 2 * PATIENCE * fewest * sampler.schedule.run.work and fewest > MOST_CLIMBED:
        return None  # it would not get to the end of one climb
    key = mix(sampler.key, -1)
    optimiser = search_widely(sampler.engine, key, work, FIRST_CLIMBS, sampler.climbs)
    sampler.climbs = None if sampler.frozen else optimiser
    return optimiser if optimiser.scores else None


def missed_mode(sampler: Sampler, optimiser: MultiStart, draws: Draws) -> Trace | None:
    """A state in a mode that is new, has some mass, and holds a chain that is put there."""
    new = are_new(sampler.comparable([optimiser.record.rows]), draws)[0]
    if not new.any():
        return None
    found, count = optimiser.modes(), len(sampler.chains)
    modes = sorted(itertools.compress(found, new), key=lambda mode: -mode.log_mass)
    known = list(itertools.compress(found, ~new))
    if known and not modes[0].rivals(median_mass(known)):
        return None
    # No climb may have reached the chains' own mode, however like it some look.
    own = own_modes(sampler)
    first = next(own)
    if not modes[0].rivals(first.log_mass - first.tolerance):
        return None  # chains that mix are in modes of like mass, so the others need no climbs
    level = max(median_mass(some) for some in (known, [first, *own]) if some)
    modes = [mode for mode in modes if mode.rivals(level)][:count]
    held = first_to_hold(sampler, [mode.trace for mode in modes], draws)
    modes = list(itertools.dropwhile(lambda mode: mode.trace is not held, modes))
    if held and all(is_doubtful(x, level, sampler.chains[0].walker.current) for x in modes):
        starts = refined(sampler.engine, mix(sampler.key, -32), modes, first.trace)
        return first_to_hold(sampler, starts, draws)
    return held


def missed_scale(sampler: Sampler, draws: Draws) -> Trace | None:
    """A missed mode at a larger scale, if vague priors kept the chains from starting there."""
    key, state = mix(sampler.key, -33), sampler.chains[0].walker.current
    if not (is_weighed(sampler) and may_be_vague(state)):
        return None
    if not may_be_vague(state := located(sampler.engine, key, state)):
        return None
    optimiser = profile_scales(sampler.engine, key, state, search_work(sampler))
    return missed_mode(sampler, optimiser, draws) if optimiser.scores else None


def median_mass(modes: list[Mode]) -> float:
    return float(np.median([mode.log_mass for mode in modes]))


def first_to_hold(sampler: Sampler, starts: list[Trace], known: Draws) -> Trace | None:
    """The first of some starts from which a copy of a chain keeps away from the known draws."""
    brief = max(int(BRIEF_TRIAL * sampler.steps), 4 * sampler.thin)
    if not (starts and shares_away(sampler, starts, known, brief).any()):
        return None
    away = shares_away(sampler, starts, known, max(sampler.steps // 2, sampler.thin)) > 0.5
    return next(itertools.compress(starts, away), None)


def shares_away(sampler: Sampler, starts: list[Trace], known: Draws, steps: int) -> np.ndarray:
    """For each start, how much of the second half of a trial is unlike the known draws."""
    trial = sampler.fork()
    del trial.chains[len(starts) :]
    for chain, start in zip(trial.chains, starts):
        place(sampler.engine, chain.walker, start)
    trial.begin(sampler.thin)
    trial.run_to(steps, math.inf, Progress(False))
    new = are_new(trial.comparable(trial.rows()), known)
    return np.asarray(new[:, new.shape[1] // 2 :].mean(axis=1))


def rescue_stragglers(sampler: Sampler) -> bool:
    """Move the chains that are caught in negligible modes, and say whether there were any."""
    modes, work = list(own_modes(sampler)), REWEIGHING * search_work(sampler)
    best = max(modes, key=lambda mode: mode.log_mass)
    floor = best.log_mass - 2 * best.tolerance

    def is_negligible(chain: Chain, mode: Mode) -> bool:
        # A mode's log mass is at most its typical log weight, which NUTS finds even on a ridge.
        if has_nuts(chain.kernel) and max(chain.walker.current.logw, mode.trace.logw) < floor:
            return True
        return reweighed(sampler.engine, sampler.key, mode, work).log_mass < floor

    low = (pair for pair in zip(sampler.chains, modes) if pair[1].log_mass < floor)
    caught = [chain for chain, mode in low if is_negligible(chain, mode)]
    for chain in caught:
        place(sampler.engine, chain.walker, best.trace)
    return bool(caught)


def temper_mildly(sampler: Sampler) -> bool:
    """Give mild tempering to chains that have reversible jump, and say whether they have it now."""
    for chain in sampler.chains:
        if jump_rates(chain.kernel)[0]:
            chain.kernel = MildlyTempered(chain.kernel)
            sampler.engine.forget(advance)
        if isinstance(chain.kernel, MildlyTempered):
            chain.kernel.begin(chain.walker)
    return isinstance(sampler.chains[0].kernel, MildlyTempered)


def temper(sampler: Sampler, jumps: list[Approximation]) -> None:
    """Give the chains tempering, and jumps between the modes that a deeper search finds."""
    engine, key = sampler.engine, mix(sampler.key, -2)
    modes, work = list(own_modes(sampler)), search_work(sampler)
    fits = jumps + approximate_modes(engine, key, modes, DEEPER * work)
    for i, mode in enumerate(modes):
        if ridge := ridge_approximation(engine, mix(key, ~i), mode, REWEIGHING * work):
            fits.append(ridge)
    _, kernel = planned_kernel(engine, sampler.chains, tempering=True)
    for chain in sampler.chains:
        chain.kernel = with_mode_jumps(Tempered(kernel), fits)
        chain.kernel.begin(chain.walker)
    engine.forget(advance)
