"""Chooses between particle Gibbs and particle marginal Metropolis-Hastings, and tunes it."""

import copy
import math

from lazymc.inference.particles.adaptive_importance import (
    Population,
    reweighted,
    round_size,
)
from lazymc.inference.particles.failures import check_failure
from lazymc.inference.particles.gibbs_trial import GibbsTrial
from lazymc.inference.particles.pilot import Unsuitable
from lazymc.inference.particles.pilot_search import PilotSearch, Tuned
from lazymc.inference.particles.sizing import (
    scatter_at,
    size_for_estimates,
)
from lazymc.kernels.particles.kernel import HEADROOM
from lazymc.kernels.particles.run import NOT_MARKOV

# Of the log estimate. For normal noise 1 is best (Tran et al. 2013), but the cost changes little
# below that, and a chain then sticks less often on an estimate that is far too high.
VARIANCE, FEW_PAIRS, MANY_PAIRS = 0.55, 6, 32
MOST_GROWTH, MOST_RESIZINGS = 4.0, 20
MOST_PASS_WORK = TRIAL_WORK = 10_000_000
TRIAL_DRAWS = 5  # particle Gibbs is tried for the work of so many effective draws of the other
DOUBT, SURE_ESS = 2.0, 80  # its cost may be off by this factor, until it has so many
SURE_POWER = 0.2  # of the likelihood: the search came near enough to do without particle Gibbs
FAIR_ESS = 7  # for each parameter and one more, to fit the proposal to


def best_method(located: PilotSearch, rival: float) -> Tuned:
    """The work of particle Gibbs grows as the length of the data, the other's as its square.

    That one is given up once an effective draw would take more work than with a `rival` kernel.
    """
    gibbs = GibbsTrial(located) if located.layout.lag != NOT_MARKOV else None
    if gibbs is None:
        if marginal := tuned_marginal(located, located.population(), rival):
            return marginal
        raise Unsuitable
    gibbs.run(TRIAL_WORK / 2)
    rival = min(rival, DOUBT * gibbs.tuned().cost if gibbs.telling else math.inf)
    marginal = tuned_marginal(located, gibbs.population(), rival)
    if marginal is None:
        if not gibbs.ess:  # as when a discrete parameter never moved
            raise Unsuitable
        return gibbs.tuned()
    gibbs.run(TRIAL_DRAWS * marginal.cost)
    if gibbs.telling and gibbs.tuned().cost < marginal.cost:
        gibbs.run(SURE_ESS * marginal.cost / 2, SURE_ESS)
    return gibbs.tuned() if gibbs.telling and gibbs.tuned().cost < marginal.cost else marginal


def tuned_for_evidence(located: PilotSearch) -> Tuned:
    population = located.population()
    if located.layout.lag != NOT_MARKOV and population.power < SURE_POWER:
        (gibbs := GibbsTrial(located)).run(TRIAL_WORK / 2)
        population = gibbs.population()
    if tuned := tuned_marginal(located, population):
        return tuned
    raise Unsuitable


def passes_per_draw(d: int) -> float:
    """They grow with the number of parameters, whose proposal fits ever worse."""
    return 2.2 + d * d / 13


def tuned_marginal(
    located: PilotSearch, population: Population, rival: float = math.inf
) -> Tuned | None:
    """Add particles and refit the proposal in turn, unless that would cost more than a rival."""
    pilot, d = located.pilot, len(located.pilot.run.position)
    pilot.run.layout, pairs = copy.deepcopy(located.layout), FEW_PAIRS
    for turn in range(MOST_RESIZINGS):
        scatter = scatter_at(pilot, population.likely(), pairs)
        growth = min(max(scatter.variance / VARIANCE, 1 / MOST_GROWTH), MOST_GROWTH)
        work = scatter.work * growth ** (0.5 if growth < 1 else 0.8)  # the variance falls quickly
        if passes_per_draw(d) * min(work, scatter.work) > rival or work > MOST_PASS_WORK:
            return None
        size_for_estimates(pilot.layout, scatter, work)
        pilot.layout.most_work = int(max(pilot.layout.most_work, HEADROOM * work))
        fitted = not d or (population.power == 1 and population.ess > FAIR_ESS * (d + 1))
        if growth < 2 and pairs > FEW_PAIRS and (fitted or 2 * turn > MOST_RESIZINGS):
            check_failure(pilot.engine, pilot.run)
            return Tuned(copy.deepcopy(pilot.layout), population, passes_per_draw(d) * work)
        if not fitted and growth * population.power**2 < MOST_GROWTH:
            count = round_size(pilot) * (3 if population.power > SURE_POWER else 1)
            passes = pilot.from_proposal(population.proposal, count)
            if max(passes.log_estimates) > -math.inf:
                population = reweighted(pilot, passes, population.power)
        affordable = int(min(max(TRIAL_WORK / work, 2 * FEW_PAIRS), MANY_PAIRS))
        pairs = affordable if population.power == 1 and growth < MOST_GROWTH else FEW_PAIRS
    return None
