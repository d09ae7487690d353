"""A short run of particle Gibbs, to find what an effective draw would cost."""

import copy
import math
from dataclasses import field, replace

import numpy as np

from lazymc.compiler.hashing import scramble
from lazymc.deferred import dataclass
from lazymc.inference.particles.adaptive_importance import Population, resampled
from lazymc.inference.particles.failures import check_failure
from lazymc.inference.particles.pilot_search import PilotSearch, Tuned
from lazymc.inference.particles.sizing import scatter_at, size_for_gibbs
from lazymc.kernels.mixture.jump_distance import rough_ess
from lazymc.kernels.particles.kernel import ParticleMCMC
from lazymc.kernels.particles.proposal import Proposal
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE

PAIRS, FIRST_STEPS, FEWEST_STEPS = 6, 32, 256
TELLING_ESS = 20  # a chain that has fewer may have seen only a corner of the posterior
OPTIMISM = 1.2  # of the effective draws of a short chain
MOST_UPDATES = 4  # of each parameter, in a step


@dataclass
class Trial:
    walker: Walker
    kernel: ParticleMCMC
    left: int = 0
    # The parameters after each step: the value of a discrete one, and otherwise the coordinate.
    seen: list[float] = field(default_factory=list)


def trial_step(trial: Trial) -> bool:
    trial.kernel.step(trial.walker)
    run, first = trial.kernel.estimator.run, len(trial.seen)
    trial.seen.extend(trial.kernel.position)
    for i, address in enumerate(run.old.addresses):
        if run.old.kinds[i] == DISCRETE and address in run.layout.parameters:
            trial.seen[first + run.layout.parameters[address]] = run.old.values[i]
    trial.left -= 1
    return trial.left == 0


class GibbsTrial:
    """One chain, in rounds of doubling length."""

    def __init__(self, located: PilotSearch) -> None:
        self.pilot, self.start = located.pilot, located.population()
        layout, count = copy.deepcopy(located.layout), len(self.pilot.run.position) + 1
        self.pilot.run.layout = copy.deepcopy(layout)
        size_for_gibbs(layout, scatter_at(self.pilot, self.start.points, PAIRS))
        share = round(np.mean(layout.sizes) * (1 + layout.lag) / 2)  # a third of the work
        updates = min(max(share, count), MOST_UPDATES * count)
        kernel = located.kernel(Tuned(layout, self.start, math.inf, updates), self.start.best)
        self.trial = Trial(self.pilot.engine.walker(scramble(self.pilot.rng.key())), kernel)
        kernel.begin(self.trial.walker)
        self.steps, self.work, self.ess = FIRST_STEPS // 2, 0, 0.0  # of the last round

    @property
    def telling(self) -> bool:
        return self.ess >= TELLING_ESS

    @property
    def confined(self) -> bool:
        """Whether the parameters decide which choices a path has. No move could change those."""
        return self.trial.kernel.estimator.run.strays > 0

    def run(self, most_work: float, ess: float = TELLING_ESS) -> None:
        """Go on until a round has so many effective draws, or has taken so much work."""
        trial, pilot = self.trial, self.pilot
        while self.steps < FEWEST_STEPS or not (self.ess >= ess or self.work > most_work):
            if self.confined:
                break
            ParticleMCMC.adapt([trial.kernel])
            before, self.steps = trial.walker.run.work, 2 * self.steps
            trial.left, trial.seen = self.steps, []
            while not pilot.engine.batch(trial_step, trial, trial.left):
                pilot.check_time()
            self.work, self.ess = trial.walker.run.work - before, self.effective_draws()
        check_failure(pilot.engine, trial.kernel.estimator.run)

    def draws(self) -> np.ndarray:
        kernel = self.trial.kernel
        return np.reshape(kernel.visited, (self.steps, len(kernel.position)))

    def effective_draws(self) -> float:
        """Stages whose path is seldom renewed hold the chain back too."""
        draws = np.reshape(self.trial.seen, self.draws().shape)
        tallies = self.trial.kernel.estimator.run.tallies
        ess = self.steps * float(np.quantile(np.divide(tallies.renewals, tallies.passes), 0.1))
        if self.confined or not np.ptp(draws, axis=0).all():
            return 0.0
        return min(ess, float(rough_ess(draws.T[:, None]).min())) if draws.size else ess

    def population(self) -> Population:
        """Where the chain has been, if that is a better guide than where it began."""
        draws = self.draws()
        if not draws.size or self.ess < TELLING_ESS / 2:
            return self.start
        visited = resampled(draws, np.zeros(len(draws)), 1.0, draws[-1])
        return replace(visited, ess=self.ess, proposal=Proposal.fitted(draws, self.ess))

    def tuned(self) -> Tuned:
        kernel, cost = self.trial.kernel, OPTIMISM * self.work / max(self.ess, 0.5)
        return Tuned(kernel.estimator.run.layout, self.population(), cost, kernel.updates)
