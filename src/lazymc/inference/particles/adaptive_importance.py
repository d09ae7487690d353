"""Finds where the posterior of the parameters lies, by tempered adaptive importance sampling."""

import math
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.particles.failures import check_failure, dead_end
from lazymc.inference.particles.pilot import Passes, Pilot, Unsuitable
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.particles.kernel import FIT_DRAWS, HEADROOM
from lazymc.kernels.particles.proposal import Proposal
from lazymc.kernels.particles.run import Layout
from lazymc.kernels.resampling import systematic_resample, weights_ess

FIRST_SIZE, FIRST_TRIES = 16, 64  # for each stage
MORE_TRIES, MOST_TRIES = 4, 20_000  # whenever the passes get no further
FEWEST_PASSES, PASSES_EACH = 20, 10  # in a round; more for each parameter
KEPT_SHARE = 0.35  # of those are effective, once they have been weighted
MOST_ROUNDS, PROGRESS = 40, 1.3  # a round that raises the power by less has stalled


@dataclass
class Population:
    """Points of equal weight, from the prior times a power of the likelihood."""

    points: Floats
    ess: float = 1.0
    power: float = 0.0
    proposal: Proposal = field(default_factory=Proposal)
    best: Floats = field(default_factory=lambda: np.empty(0))  # the point of the greatest estimate

    def likely(self) -> Floats:
        """A guess at points of the posterior itself."""
        if self.power == 1:
            return self.points
        shrunk: Floats = math.sqrt(self.power) * (self.points - self.points.mean(axis=0))
        return self.best + shrunk


def round_size(pilot: Pilot) -> int:
    d = len(pilot.run.position)
    return FEWEST_PASSES + PASSES_EACH * d if d else 2


def kept_passes(pilot: Pilot) -> int:
    return math.ceil(KEPT_SHARE * round_size(pilot))


def furthest_passes(pilot: Pilot, passes: Passes) -> np.ndarray:
    return np.argsort(passes.reached, kind="stable")[::-1][: kept_passes(pilot)]


def use_few_particles(pilot: Pilot) -> None:
    """Size the stages for a search. The survey has left the work of one run as the limit."""
    layout = pilot.layout
    layout.sizes, layout.tries = [FIRST_SIZE] * len(layout.sizes), [FIRST_TRIES] * len(layout.sizes)
    layout.most_work = HEADROOM * max(FIRST_SIZE * layout.most_work, layout.most_choices)


def locate(pilot: Pilot) -> Population:
    """From the prior, until the power reaches 1 or the noise of the estimates holds it back."""
    found, stalls, furthest = Population(np.empty(0)), 0, -1.0
    for _ in range(MOST_ROUNDS):
        passes = pilot.from_proposal(found.proposal, round_size(pilot))
        check_failure(pilot.engine, pilot.run)
        alive, before = np.isfinite(passes.log_estimates).mean(), found.power
        order = furthest_passes(pilot, passes)
        reached = float(np.take(passes.reached, order).mean())
        progress, furthest = reached > PROGRESS * furthest, max(furthest, reached)
        if alive:
            found = reweighted(pilot, passes, found.power)
        elif not found.power:
            elite = passes.points()[order]
            found = Population(elite, proposal=Proposal.fitted(elite, len(elite)))
        if alive < KEPT_SHARE and (progress or try_harder(pilot.layout)):
            continue
        if not found.power:
            pilot.at(passes.points()[order[:1]], needed=-math.inf)
            raise Unsuitable(dead_end(pilot.engine, pilot.run))
        stalls = stalls + 1 if found.power < PROGRESS * before else 0
        if found.power == 1 or stalls == 2:
            break
    if not found.power:
        raise Unsuitable
    return found


def try_harder(layout: Layout) -> bool:
    """Give the alive filter more tries, and say whether it could have more."""
    if layout.tries[0] * MORE_TRIES > MOST_TRIES:
        return False
    layout.tries = [MORE_TRIES * tries for tries in layout.tries]
    layout.most_work *= 2
    return True


def reweighted(pilot: Pilot, passes: Passes, power: float) -> Population:
    """The population at the greatest power that leaves enough of some passes effective."""
    base, logs = np.array(passes.log_weights), np.array(passes.log_estimates)
    alive = logs > -math.inf
    if alive.sum() < (kept := kept_passes(pilot)):
        order = furthest_passes(pilot, passes)  # they stand in for the rest
        logs[order] = np.maximum(logs[order], logs[alive].min())
    wanted = min(kept, 0.8 * np.isfinite(logs).sum())
    powers = np.geomspace(1.0, max(power, 1e-12), 120)
    power = float(next((x for x in powers if weights_ess(base + x * logs) >= wanted), powers[-1]))
    flattenings = np.geomspace(1.0, 1e-12, 120)
    logws = base + power * logs
    logws = next((x * logws for x in flattenings if weights_ess(x * logws) >= wanted), logws)
    best = int(np.argmax(passes.log_estimates))
    pilot.layout.most_work = max(pilot.layout.most_work, HEADROOM * passes.works[best])
    return resampled(passes.points(), logws, power, passes.points()[best])


def resampled(points: Floats, logws: Floats, power: float, best: Floats) -> Population:
    picks, ess = [0] * FIT_DRAWS, weights_ess(logws)
    systematic_resample(logws.tolist(), 0.5, picks)
    return Population(points[picks], ess, power, Proposal.fitted(points[picks], ess), best)
