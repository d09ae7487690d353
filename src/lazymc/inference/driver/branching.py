"""Sees that the chains reach every arm of a switch that matters, or that the verdict says not."""

import copy
import itertools
import math
from collections.abc import Callable
from dataclasses import field

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.deadline import deadline
from lazymc.deferred import dataclass
from lazymc.draws.draws import Draws
from lazymc.inference.driver.planned_kernel import planned_kernel
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.execution.chains import advance
from lazymc.inference.execution.progress import Progress
from lazymc.inference.execution.single_runs import located, place
from lazymc.inference.exploration.branches import Branch, Explorer, distinct, log_total, switches_of
from lazymc.inference.exploration.gaussian_fit import Late
from lazymc.inference.exploration.modes import with_mode_jumps
from lazymc.inference.exploration.optimiser import Mode
from lazymc.inference.exploration.separation import are_new
from lazymc.inference.exploration.switches import Arm, visits
from lazymc.kernels.moves.mode_jump import Approximation
from lazymc.language.trace import Trace

TIME_SHARE, LAST_SHARE = 0.6, 0.95  # of the call's, by which a search ends: in warm-up, and after
MOST_SEARCHES = 3  # each from the better place that the last one found
PILOT_DRAWS, FINAL_DRAWS = 64, 500  # of each chain, that are looked at
MIXING = 4  # entries into an arm among those of the pilot, with which it needs no help
NOTICEABLE = math.log(0.02)  # a share that the draws of a run that has converged would meet
TRIAL_SHARE = 1 / 16  # of a round of warm-up: an arm that is left within it needs no jumps
MOST_TRIALS = 8
UNWEIGHED = "in which {} could not be weighed in the time allowed"
UNVISITED = "in which {} may hold much of the posterior, but has none of the draws"


@dataclass
class Branching:
    """What the search of the arms has found. It is saved with the chains."""

    searches: int = 0
    finished: bool = False
    switchless: bool = False  # whether a search has found no switch at all
    level: float = -math.inf  # a lower bound on the log evidence
    jumps: list[Approximation] = field(default_factory=list)
    doubts: list[tuple[Arm, str]] = field(default_factory=list)  # each is a trouble if unvisited
    caveats: list[str] = field(default_factory=list)

    def revise(self, sampler: Sampler, pilot: Callable[[], Draws]) -> bool:
        """Search, unless that has been done, and say whether the chains were changed."""
        if self.finished or self.searches == MOST_SEARCHES:
            return False
        if not (found := self.search(sampler, pilot, deadline().after(TIME_SHARE))):
            return False
        explorer, homes, rivals = found
        remote = [x for x in rivals if x not in homes]
        best, states = remote[0], states_of(sampler)
        # The log mass of a chain's mode is at most its typical log weight.
        behind = [not Mode(state.logw, state).rivals(best.lower) for state in states]
        for number, chain in enumerate(itertools.compress(sampler.chains, behind)):
            place(sampler.engine, chain.walker, best.fit.state(number))
        gathered = all(x or best.fit.covers(state) for x, state in zip(behind, states))
        if all(behind) or (gathered and len(distinct(rivals)) == 1):
            if not any(behind):
                return False
            self.finished = False  # other arms may look different from there
        else:
            holding = [x for x in remote[:MOST_TRIALS] if holds_chains(sampler, x)]
            if not (any(behind) or holding or best.lower > self.level + NOTICEABLE):
                return False
            self.doubt(holding)
            for chain, branch in zip(sampler.chains[::-2], itertools.cycle(distinct(holding))):
                place(sampler.engine, chain.walker, branch.fit.state())
            self.jumps = [explorer.approximation(x) for x in distinct([*rivals, *homes])]
        _, kernel = planned_kernel(sampler.engine, sampler.chains, tempering=bool(self.jumps))
        for chain in sampler.chains:
            chain.kernel = with_mode_jumps(copy.deepcopy(kernel), self.jumps)
            chain.kernel.begin(chain.walker)
        sampler.engine.forget(advance)
        return True

    def search(
        self, sampler: Sampler, draws: Callable[[], Draws], end: float
    ) -> tuple[Explorer, list[Branch], list[Branch]] | None:
        """The chains' branches, and all that may matter, if one of those is seldom entered."""
        self.searches, self.finished, self.doubts = self.searches + 1, True, []
        first = sampler.chains[0].walker.current
        explorer = Explorer(sampler.engine, mix(sampler.key, -5 - self.searches), first, end)
        if not (arms := explorer.arms()):
            self.switchless = True
            return None
        self.caveats, switches = explorer.caveats, switches_of(arms)
        model, remote = sampler.engine.original, []
        seen = [
            np.reshape([*visits(model, x, arms, PILOT_DRAWS)], (-1, len(arms)))
            for x in sampler.rows()
        ]
        entries = sum(np.sum(np.diff(each.astype(int), axis=0) > 0, axis=0) for each in seen)
        mixing = list(np.ravel((entries >= MIXING) | np.vstack(seen).all(axis=0)))
        try:
            for arm, mixes in zip(arms, mixing):
                branch = explorer.explore(arm, switches, only_if_rugged=mixes)
                if branch and (not mixes or is_new(sampler, branch, draws())):
                    remote.append(branch)
            remote = [branch for branch in remote if branch.fit.may_rival(self.level)]
            homes: list[Branch] = []
            if remote and explorer.as_written:  # a chain's state does not say which arm it is in
                entered = itertools.compress(arms, mixing)
                homes += filter(None, (explorer.explore(arm, switches) for arm in entered))
            for state in states_of(sampler) if remote and not homes else ():
                if not any(x.fit.covers(state) for x in homes):
                    homes += filter(None, [explorer.around(state, switches)])
            rivals = explorer.rivals([*homes, *remote])
        except Late:
            self.finished = False
            self.doubts = [(arm, UNWEIGHED) for arm, mixes in zip(arms, mixing) if not mixes]
            return None
        self.level = max(self.level, log_total(rivals))
        return (explorer, homes, rivals) if any(x not in homes for x in rivals) else None

    def doubt(self, branches: list[Branch]) -> None:
        """Note those with so much mass that the draws must visit them."""
        heavy = [x for x in branches if x.fit.lower + x.fit.upper > 2 * (self.level + NOTICEABLE)]
        self.doubts = [(branch.arm, UNVISITED) for branch in heavy]

    def finish(self, sampler: Sampler, draws: Draws) -> None:
        """Search now, if warm-up had no time for it. It is too late to change the chains."""
        if not self.finished and (
            found := self.search(sampler, lambda: draws, deadline().after(LAST_SHARE))
        ):
            _, homes, rivals = found
            remote = [x for x in rivals if x not in homes][:MOST_TRIALS]
            self.doubt([x for x in remote if holds_chains(sampler, x)])

    def unexplored(self, sampler: Sampler) -> tuple[str, ...]:
        """What is to be said of each arm in doubt that the kept draws lack."""
        model, rows = sampler.engine.original, sampler.rows() if self.doubts else []
        return tuple(
            symptom.format(arm.title)
            for arm, symptom in self.doubts
            if not any(seen for x in rows for (seen,) in visits(model, x, [arm], FINAL_DRAWS))
        )


def is_weighed(sampler: Sampler) -> bool:
    """Whether the posterior is other than the prior, where the chains are."""
    return any(chain.walker.current.passed for chain in sampler.chains)


def states_of(sampler: Sampler) -> list[Trace]:
    """The chains' states with their coordinates, found without disturbing the chains."""
    return [located(sampler.engine, sampler.key, chain.walker.current) for chain in sampler.chains]


def is_new(sampler: Sampler, branch: Branch, draws: Draws) -> bool:
    """Whether a branch's mode is unlike all of some draws."""
    return bool(are_new(sampler.comparable([branch.climbs[0].record.rows]), draws).any())


def holds_chains(sampler: Sampler, branch: Branch) -> bool:
    """Whether copies of the chains stay a while in a branch.

    If they all leave at once, then by detailed balance they enter as often as its mass asks.
    """
    trial = sampler.fork()
    for number, chain in enumerate(trial.chains):
        place(sampler.engine, chain.walker, branch.fit.state(number))
    steps = max(min(int(TRIAL_SHARE * sampler.steps), 1000), 8)
    trial.begin(steps)
    trial.run_to(steps, math.inf, Progress(False))
    model = sampler.engine.original
    return any(seen for rows in trial.rows() for (seen,) in visits(model, rows, [branch.arm], 1))
