"""Particle marginal Metropolis-Hastings and particle Gibbs, as one kernel."""

import copy
import math
from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

import numpy as np

from lazymc.deferred import dataclass
from lazymc.distributions.tails import TINY, log_add
from lazymc.kernels.adaptation.step_size import RobbinsMonro
from lazymc.kernels.base import Kernel, Tally
from lazymc.kernels.mixture.jump_distance import rough_ess
from lazymc.kernels.particles.estimator import Estimator
from lazymc.kernels.particles.proposal import Proposal, log_prior
from lazymc.kernels.particles.run import CONDITIONAL_FILTER, FILTER, NOT_MARKOV, SCORE, Tallies
from lazymc.kernels.resampling import log_mean_weight
from lazymc.kernels.walker import Walker
from lazymc.language.constraints import MOST_CHOICES
from lazymc.language.rng import Rng
from lazymc.transforms.agreement import FailedCheck, require_equal

HEADROOM = 10  # a limit is raised whenever a state that is accepted comes within this factor of it
INDEPENDENT, WALK, GIVEN_PATH, PATH = range(4)
MOVES = (
    "particle importance Markov chain",
    "particle marginal Metropolis-Hastings, random walk",
    "particle Gibbs, parameters given the path",
    "particle Gibbs, conditional filter",
)
USUAL_SHARE, LESSER_SHARE = 0.95, 0.2  # of independence proposals, if they do better or worse
ACCEPTANCE, NOISY_ACCEPTANCE = 0.35, 0.15
FIT_DRAWS = 400
MOST_PROPOSALS = 32  # in a step of the importance Markov chain
MOST_LOG = 700.0


@dataclass
class MeanWeight:
    """Of the importance weights in warm-up. It is how far the importance Markov chain steps."""

    log: float = 0.0
    log_sum: float = -math.inf  # of the weights seen lately
    count: float = 0.0

    def add(self, logw: float) -> None:
        self.log_sum, self.count = log_add(self.log_sum, logw), self.count + 1

    def update(self, present: float) -> None:
        """It is never so small that a state with this log weight would hold the chain for long."""
        mean = self.log_sum - math.log(self.count) if self.count else present
        self.log = max(mean, present - math.log(MOST_PROPOSALS))

    @staticmethod
    def pool(copies: Sequence["MeanWeight"]) -> None:
        """Share what the chains have seen, and forget half, as the proposal has changed."""
        log_sum = log_mean_weight([each.log_sum for each in copies]) - math.log(2)
        count = sum(each.count for each in copies) / (2 * len(copies))
        for each in copies:
            each.log_sum, each.count = log_sum, count


@dataclass(repr=False)
class ParticleMCMC(Kernel):
    """Keeps a state of its own, and gives the walker a copy of each new one.

    The filter sees the model with nothing integrated out. The walker's model takes the choices that
    it has, which leaves it with the right marginal.
    """

    has_particles: ClassVar[bool] = True

    estimator: Estimator
    proposal: Proposal
    position: list[float]  # the coordinates of the parameters
    updates: int = 0  # of the parameters in a step of particle Gibbs; 0 for the marginal method
    log_likelihood: float = -math.inf  # its estimate; or for particle Gibbs, the sum of the terms
    share: float = USUAL_SHARE
    remaining: float = 0.5  # the share of the state's importance weight that is yet to be passed
    mean_weight: MeanWeight = field(default_factory=MeanWeight)
    steps: RobbinsMonro = field(default_factory=RobbinsMonro)  # for each parameter, then for all
    known: list[float] = field(default_factory=list)  # the points that the proposal was fitted to
    known_ess: float = 0.0
    visited: list[float] = field(default_factory=list)  # in this round of warm-up
    proposed: list[int] = field(default_factory=lambda: [0] * len(MOVES))
    accepted: list[int] = field(default_factory=lambda: [0] * len(MOVES))

    def __repr__(self) -> str:
        return "the default kernel"

    def step(self, walker: Walker) -> bool:
        work = self.estimator.run.work
        moved = self.gibbs_step(walker) if self.updates else self.marginal_step(walker)
        if moved:
            self.export(walker)
        if self.steps.tuning:
            self.visited.extend(self.position)
        run = self.estimator.run
        walker.run.work += run.work - work
        walker.run.zeros[0] = max(walker.run.zeros[0], run.zeros[0] + run.failures)
        return moved

    def marginal_step(self, walker: Walker) -> bool:
        if walker.rng.uniform() < self.share:
            return self.count(INDEPENDENT, self.importance_step(walker.rng))
        run, rng, count = self.estimator.run, walker.rng, len(self.position)
        run.position[:] = self.position
        self.proposal.walk(run.position, self.steps.draw(count, rng), rng)
        gain = log_prior(run.position) - log_prior(self.position)
        needed = self.log_likelihood + math.log(rng.uniform()) - gain
        accepted = self.count(WALK, self.filter(FILTER, rng.key(), needed))
        self.steps.tune(count, accepted, NOISY_ACCEPTANCE, 1.0)  # noise alone rejects many
        self.steps.logs[count] = max(self.steps.logs[count], -0.5 * math.log(count + 1))
        return accepted

    def importance_step(self, rng: Rng) -> bool:
        """A step of an importance Markov chain (Andral, Douc, Marival and Robert 2024).

        Independent proposals lie end to end, each as long as its importance weight, and a step goes
        a fixed way along them. That needs about half as many filters as a Metropolis test would.
        A step that would pass too many proposals turns back, which keeps the chain exact.
        """
        if self.steps.tuning:
            self.mean_weight.update(self.log_weight())
        run, log_step = self.estimator.run, self.mean_weight.log
        length = math.exp(min(self.log_weight() - log_step, MOST_LOG))
        gap = 1 - self.remaining * length
        if gap < 0:
            self.remaining = -gap / length
            return False
        for _ in range(MOST_PROPOSALS):
            self.proposal.draw(run.position, rng)
            log_ratio = self.proposal.log_weight(run.position)
            moved = self.filter(FILTER, rng.key(), log_step + math.log(gap + TINY) - log_ratio)
            logw, run = self.estimator.run.log_estimate + log_ratio, self.estimator.run
            if self.steps.tuning:
                self.mean_weight.add(logw)
            if moved:
                self.remaining = 1 - math.exp(log_step + math.log(gap + TINY) - logw)
                return True
            gap = max(gap - math.exp(logw - log_step), 0.0)
        self.remaining = 1 - self.remaining
        return False

    def log_weight(self) -> float:
        """The importance weight of the present state."""
        return self.log_likelihood + self.proposal.log_weight(self.position)

    def gibbs_step(self, walker: Walker) -> bool:
        rng, count = walker.rng, len(self.position)
        for _ in range(self.updates if count else 0):
            position, i = self.estimator.run.position, rng.below(count + (count > 1))
            position[:] = self.position
            if i < count:
                position[i] += self.steps.draw(i, rng) * rng.normal()
            else:
                self.proposal.walk(position, self.steps.draw(i, rng), rng)
            gain = log_prior(position) - log_prior(self.position)
            found = self.estimator.ask(SCORE, 0)
            accepted = found + gain > self.log_likelihood + math.log(rng.uniform())
            if self.count(GIVEN_PATH, accepted):
                self.position[:], self.log_likelihood = self.estimator.run.position, found
            self.steps.tune(i, accepted, ACCEPTANCE, 1.0)
        self.estimator.run.position[:] = self.position
        return self.count(PATH, self.filter(CONDITIONAL_FILTER, rng.key(), -math.inf))

    def filter(self, task: int, seed: int, needed: float) -> bool:
        """Make a pass, and take its path and parameters if its estimate is above that needed."""
        work = self.estimator.run.work
        found = self.estimator.ask(task, seed, needed)
        run, layout = self.estimator.run, self.estimator.run.layout
        if run.misread:
            if task == FILTER or layout.lag == NOT_MARKOV:
                raise FailedCheck
            layout.raise_lag()
            return False
        if not found > needed:
            return False
        run.adopt()
        self.position[:] = run.position
        self.log_likelihood = sum(run.reference.terms) if self.updates else found
        longest, start = 0, 0
        for end in run.reference.ends:
            longest, start = max(longest, end - start), end
        layout.most_choices = max(layout.most_choices, min(HEADROOM * longest, MOST_CHOICES))
        layout.most_work = max(layout.most_work, HEADROOM * (run.work - work))
        return True

    def count(self, move: int, accepted: bool) -> bool:
        self.proposed[move] += 1
        self.accepted[move] += int(accepted)
        return accepted

    def export(self, walker: Walker) -> None:
        """Run the walker's own model on the reference path, which also checks that."""
        path = self.estimator.run.old
        walker.constrain(path)
        walker.hold_values()
        if not walker.evaluate():
            raise FailedCheck
        if len(walker.proposed.values) == len(path.values):
            require_equal(walker.proposed.logw, path.logw)
        walker.accept()

    def begin(self, walker: Walker) -> None:
        if not self.steps.logs:
            for i in range(len(self.position)):
                self.steps.add(math.log(self.proposal.wide.conditional_sd(0, i) / 2))
            self.steps.add(math.log(1.5 / math.sqrt(len(self.position) + 1)))
        self.remaining = walker.rng.uniform()
        self.export(walker)

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        first, d = copies[0], len(copies[0].position)
        RobbinsMonro.pool([each.steps for each in copies])
        length = min(len(each.visited) for each in copies) // max(d, 1)
        draws = np.array([each.visited[: length * d] for each in copies])
        draws = draws.reshape(len(copies), length, d)
        proposed, accepted = (
            np.sum([vars(x)[n] for x in copies], 0) for n in ("proposed", "accepted")
        )
        # Most of what a walk accepts moves it a short way.
        rates = (accepted + 1) / (proposed + 2)
        better = rates[INDEPENDENT] > rates[WALK] * min(math.exp(2 * first.steps.logs[d]) / 2, 1)
        known, ess, proposal = first.known, first.known_ess, first.proposal
        if length and draws.std(axis=(0, 1)).all():
            new_ess = float(rough_ess(draws.transpose(2, 0, 1)).min())
            points = pooled(np.reshape(known, (-1, d)), ess / 2, draws.reshape(-1, d), new_ess)
            known, ess = points.ravel().tolist(), ess / 2 + new_ess
            proposal = Proposal.fitted(points, ess)
        MeanWeight.pool([each.mean_weight for each in copies])
        for each in copies:
            each.known, each.known_ess, each.proposal = known[:], ess, copy.deepcopy(proposal)
            each.share = USUAL_SHARE if better else LESSER_SHARE
            each.forget_counts()

    def needs_tuning(self) -> bool:
        return bool(self.updates)

    def freeze(self) -> None:
        if self.steps.tuning:
            self.mean_weight.update(self.log_weight())
        self.steps.tuning, self.known = False, []
        run = self.estimator.run
        run.tallies, run.overruns = Tallies(), 0
        self.forget_counts()

    def forget_counts(self) -> None:
        self.visited, self.proposed, self.accepted = [], [0] * len(MOVES), [0] * len(MOVES)

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        moves = (GIVEN_PATH, PATH) if self.updates else (INDEPENDENT, WALK)
        return [(MOVES[i], self.proposed[i], self.accepted[i]) for i in moves]


def pooled(old: np.ndarray, old_ess: float, new: np.ndarray, new_ess: float) -> np.ndarray:
    """Evenly spaced rows of two tables, in proportion to what each is worth."""
    count = round(FIT_DRAWS * old_ess / (old_ess + new_ess))
    tables = ((old, count), (new, FIT_DRAWS - count))
    return np.vstack([rows[np.arange(n) * len(rows) // max(n, 1)] for rows, n in tables])
