"""Importance sampling from fits to a model's branches, where prior runs would miss their peaks."""

import math
from dataclasses import field

import numpy as np
from scipy.special import logsumexp

from lazymc.deferred import dataclass
from lazymc.inference.estimators.importance import DefensiveImportanceSampler, Estimate
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.branches import Branch, Explorer, distinct, log_total, switches_of
from lazymc.inference.exploration.gaussian_fit import HEAVY_TAILED
from lazymc.inference.exploration.switches import Arm
from lazymc.kernels.moves.mode_jump import Approximation, ModeJump, evaluate_at
from lazymc.language.trace import Trace

PRIOR_SHARE = 0.25  # of the runs
MOST_BRANCHES = 32
WIDER = 2.0
OVERSHOOT = 2.0  # of a lower bound on a log mass, which is a random one


@dataclass
class BranchImportanceSampler(DefensiveImportanceSampler):
    """Draws each run from the prior or from one of some fits, and weighs it by their mixture."""

    fits: ModeJump = field(default_factory=lambda: ModeJump([]))

    def propose(self) -> float:
        walker, fits = self.walker, self.fits.approximations
        if walker.rng.uniform() < PRIOR_SHARE:
            walker.hold_nothing()
            alive = walker.evaluate()
        else:
            fit = fits[walker.rng.below(len(fits))]
            fit.draw(walker.rng)
            alive = evaluate_at(walker, fit.trace)
            alive = alive and walker.proposed.addresses == fit.trace.addresses
        if not alive:
            return -math.inf
        odds = (1 - PRIOR_SHARE) / (PRIOR_SHARE * len(fits))
        gain = self.fits.log_gain(walker.proposed) + math.log(odds)
        return -math.log(PRIOR_SHARE) - max(gain, 0.0) - math.log1p(math.exp(-abs(gain)))


def keep_run(importance: BranchImportanceSampler) -> bool:
    """Try a run and keep it if it has weight. Says whether there are now as many as `checks`."""
    importance.tries += 1
    walker, correction = importance.walker, importance.propose()
    if correction > -math.inf:
        importance.logs.append(walker.proposed.logw + correction)
        walker.accept()
        importance.record.keep(walker)
    return len(importance.logs) == importance.checks


@dataclass(frozen=True)
class Branches:
    """Those of a model that may have some of its mass."""

    rivals: list[Branch]
    fits: list[Approximation]  # one for each, and a wider one for each that is small
    # Whether they seem to be all of it: each climb that matters ended in one, with no discrete
    # choice but the switches.
    complete: bool

    @staticmethod
    def of(explorer: Explorer, arms: list[Arm]) -> "Branches":
        switches, complete = switches_of(arms), True
        found = [branch for arm in arms if (branch := explorer.explore(arm, switches))]
        for branch in explorer.rivals(found):
            for end in branch.ends:
                if any(x.fit.covers(end) for x in found):
                    continue
                # Another mode, rather than another setting of the switches, may be one of many.
                complete &= len(found) < MOST_BRANCHES and not any(x.fit.has(end) for x in found)
                if len(found) < MOST_BRANCHES and (other := explorer.around(end, switches)):
                    found.append(other)
        rivals = distinct(explorer.rivals(found, tighten=True))
        complete &= all(x.fit.discrete.sum() == len(x.fit.region.pins) for x in rivals)
        fits = [explorer.approximation(x) for x in rivals]
        small = (x for x in rivals if len(x.fit.addresses) <= HEAVY_TAILED)
        return Branches(rivals, fits + [explorer.approximation(x, WIDER) for x in small], complete)

    def escape(self, runs: int, log_evidence: float, precision: float) -> bool:
        """Whether so many prior runs leave a larger relative error than their own weights show.

        The mean square of the prior's weights is the evidence times the posterior mean weight.
        """
        level = max(log_evidence, log_total(self.rivals))
        squares = [x.lower + logsumexp(x.fit.logws, b=1 / len(x.fit.logws)) for x in self.rivals]
        log_variance = np.logaddexp.reduce(squares) - 2 * level - math.log(runs)
        return bool(log_variance > 2 * math.log(2 * precision))

    def efficiency(self) -> float:
        """A bound on the ESS for each run from the fits. It sees weights too rare to be drawn."""
        squares = [branch.fit.lower + branch.fit.upper for branch in self.rivals]
        return math.exp(min(2 * log_total(self.rivals) - np.logaddexp.reduce(squares), 0.0))

    def allow(self, estimate: Estimate) -> bool:
        """Whether an estimate of the evidence is as large as they show it to be."""
        return estimate.log + OVERSHOOT > log_total(self.rivals)

    def sampler(self, engine: Engine, key: int) -> BranchImportanceSampler:
        empty = Approximation(Trace(), [], [])
        return BranchImportanceSampler(engine.walker(key), empty, fits=ModeJump(self.fits))
