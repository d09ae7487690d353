"""What is known of a model before a method has been chosen, and the start of a kernel."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.execution.chains import Chain
from lazymc.inference.particles.adaptive_importance import (
    Population,
    locate,
    use_few_particles,
)
from lazymc.inference.particles.pilot import Pilot, Unsuitable
from lazymc.inference.particles.survey import survey
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.particles.kernel import ParticleMCMC
from lazymc.kernels.particles.proposal import Proposal
from lazymc.kernels.particles.run import CONDITIONAL_FILTER, FILTER, NOT_MARKOV, Layout

LAG_PASSES, START_PASSES = 4, 200
BEHIND = 0.01  # of the power that the best search reached


@dataclass
class Tuned:
    """A way to move, and its counted work for an effective draw."""

    layout: Layout
    population: Population
    cost: float
    updates: int = 0


@dataclass
class PilotSearch:
    """What is known of a model before either method has been tried."""

    pilot: Pilot
    starts: list[Population]  # each from a search of its own
    layout: Layout  # that found them

    @staticmethod
    def by(pilot: Pilot, searches: int, may_end_early: bool) -> "PilotSearch":
        survey(pilot, may_end_early)
        use_few_particles(pilot)
        starts = [locate(pilot) for _ in range(searches)]
        pilot.layout.lag = markov_lag(pilot, starts[0].best)
        return PilotSearch(pilot, starts, copy.deepcopy(pilot.layout))

    def population(self) -> Population:
        """That of the searches together, but for any that fell far behind."""
        first = max(self.starts, key=lambda start: start.power)
        good = [start for start in self.starts if start.power >= BEHIND * first.power]
        points = np.vstack([start.points[:: len(good)] for start in good])
        ess, power = sum(start.ess for start in good), min(start.power for start in good)
        return Population(points, ess, power, Proposal.fitted(points, ess), first.best)

    def kernel(self, tuned: Tuned, start: Floats) -> ParticleMCMC:
        """A kernel that has a state of positive weight."""
        pilot, population = self.pilot, tuned.population
        pilot.run.layout = copy.deepcopy(self.layout if tuned.updates else tuned.layout)
        find_path(pilot, start)
        estimator, proposal = copy.deepcopy((pilot.estimator, population.proposal))
        run = estimator.run
        run.layout, run.work = copy.deepcopy(tuned.layout), 0
        kernel = ParticleMCMC(estimator, proposal, run.position[:], tuned.updates)
        kernel.log_likelihood = sum(run.reference.terms) if tuned.updates else run.log_estimate
        kernel.known, kernel.known_ess = population.points.ravel().tolist(), population.ess
        return kernel


def find_path(pilot: Pilot, point: Floats) -> None:
    """Give the pilot a reference path."""
    for _ in range(START_PASSES):
        if pilot.at(point[None], FILTER, -math.inf).log_estimates[0] > -math.inf:
            if pilot.run.misread:
                break
            pilot.run.adopt()
            return
    raise Unsuitable


def markov_lag(pilot: Pilot, point: Floats) -> int:
    """The least lag at which conditional passes find that the later terms stay as they were."""
    find_path(pilot, point)
    searching = pilot.layout
    pilot.run.layout = replace(searching, lag=0, tries=searching.sizes[:])
    while pilot.layout.lag != NOT_MARKOV:
        if (
            min(pilot.at(np.tile(point, (LAG_PASSES, 1)), CONDITIONAL_FILTER).log_estimates)
            > -math.inf
        ):
            break
        pilot.layout.raise_lag()
    lag, pilot.run.layout = pilot.layout.lag, searching
    return lag


def start_chains(located: PilotSearch, tuned: Tuned, chains: Sequence[Chain]) -> None:
    """Give each chain a kernel, and a state near where one of the searches ended."""
    kernels = [
        located.kernel(tuned, located.starts[i % len(located.starts)].best)
        for i in range(len(chains))
    ]
    for chain, kernel in zip(chains, kernels):
        chain.kernel, chain.relabel = kernel, None
        kernel.begin(chain.walker)
