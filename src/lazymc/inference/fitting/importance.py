"""Importance sampling from fits to the modes, with Pareto smoothing (Vehtari et al. 2024)."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field
from typing import Any

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.gaussian_fit import Gaussian, chunks
from lazymc.inference.fitting.surface import Surface, finish, height_at
from lazymc.inference.fitting.variational import Fit
from lazymc.inference.results.rows import Record, Rows
from lazymc.kernels.resampling import weights_ess

LEAST_DF = 4  # and one more for each axis, which costs about a tenth of the effective draws
LEAST_SHARE, LEAST_MASS = 0.02, 1e-6  # of the points, for a fit that has so much of the mass
TRIAL_POINTS, MOST_TRIALS, GOOD_SHARE = 1000, 8, 0.5  # it is refitted until so many are effective
ESS_PER_AXIS = 10  # that a refit needs
FEWEST_WEIGHTS = 100  # for a tail to be fitted


@dataclass(frozen=True)
class Proposal:
    """A mixture of Student's t distributions, with the centres and scales of some normal ones."""

    gaussians: Sequence[Gaussian]
    shares: Any

    @staticmethod
    def of(fits: Sequence[Fit]) -> "Proposal":
        masses = softmax([fit.elbo for fit in fits])
        shares = np.maximum(masses, LEAST_SHARE)[masses > LEAST_MASS]
        kept = [fit.gaussian for fit, mass in zip(fits, masses) if mass > LEAST_MASS]
        return Proposal(kept, shares / shares.sum())

    @property
    def size(self) -> int:
        return len(self.gaussians[0].centre)

    def points(self, count: int, rng: np.random.Generator) -> Any:
        df, picks = LEAST_DF + self.size, rng.choice(len(self.shares), count, p=self.shares)
        points = rng.normal(size=(count, self.size)) * np.sqrt(df / rng.chisquare(df, (count, 1)))
        for k, gaussian in enumerate(self.gaussians):
            points[picks == k] = gaussian.colour(points[picks == k])
        return points

    def log_terms(self, points: Any) -> Any:
        """A row for each part of the mixture."""
        df, size, terms = LEAST_DF + self.size, self.size, []
        constant = gammaln((df + size) / 2) - gammaln(df / 2) + size / 2 * math.log(2 / df)
        for gaussian, share in zip(self.gaussians, self.shares):
            peak = math.log(share) + gaussian.log_density(gaussian.centre) + constant
            squares = np.sum(gaussian.whiten(points) ** 2, axis=1)
            terms.append(peak - (df + size) / 2 * np.log1p(squares / df))
        return np.array(terms)

    def refitted(self, points: Any, logws: Any, rng: np.random.Generator) -> "Proposal":
        """Nearer to the moments of some weighted points, by a step of expectation-maximisation."""
        weights = softmax(self.log_terms(points), axis=0) * softmax(logws)
        gaussians = list(self.gaussians)
        for k, own in enumerate(weights):
            if own.sum() > LEAST_SHARE:
                count = 4 * int(own.sum() ** 2 / (own @ own))
                picks = rng.choice(len(own), count, p=own / own.sum())
                gaussians[k] = gaussians[k].matched(points[picks])
        shares = np.maximum(weights.sum(axis=1), LEAST_SHARE)
        return Proposal(gaussians, shares / shares.sum())


@dataclass
class Runs:
    """The model's runs at some points. Those of positive weight are kept."""

    surface: Surface
    points: Any
    heights: Any
    record: Record
    done: int = 0


def next_run(runs: Runs) -> bool:
    """The walker runs even where the density is zero, to count a wall or raise a fault."""
    surface, walker = runs.surface, runs.surface.walker
    height = height_at(surface.density, runs.points[runs.done])
    alive = surface.run_model() and walker.proposed.addresses == walker.current.addresses
    if alive and height > -math.inf:
        walker.accept()
        runs.record.write(walker)
        runs.heights[runs.done] = height
    runs.done += 1
    return runs.done == len(runs.heights)


@dataclass
class Sample:
    """Points of positive weight, each with a state of the rows."""

    rows: Rows = field(default_factory=Rows)
    logws: Any = field(default_factory=lambda: np.empty(0))
    points: Any = None  # those of the last chunk

    @property
    def ess(self) -> float:
        return weights_ess(self.logws) if len(self.logws) else 0.0


def sample_from(
    engine: Engine, surface: Surface, proposal: Proposal, count: int, rng: np.random.Generator
) -> Sample:
    sample, record = Sample(), Record()
    surface.walker.run.recording = not engine.model.partial  # which spares a run
    for chunk in chunks(count, proposal.size):
        points = proposal.points(len(chunk), rng)
        runs = Runs(surface, points, np.full(len(chunk), -math.inf), record)
        finish(engine, next_run, runs)
        record.empty_into(sample.rows)
        alive = runs.heights > -math.inf
        logws = runs.heights[alive] - logsumexp(proposal.log_terms(points), axis=0)[alive]
        sample.logws, sample.points = np.append(sample.logws, logws), points[alive]
    return sample


def adapted(
    engine: Engine, surface: Surface, proposal: Proposal, rng: np.random.Generator
) -> Proposal:
    """A proposal that has been refitted to its own weighted points, if it has few axes.

    A variational fit is too narrow for a skewed density, and blind to steps and edges.
    """
    best, most, enough = proposal, 0.0, ESS_PER_AXIS * proposal.size
    for _ in range(MOST_TRIALS if 2 * enough < TRIAL_POINTS else 0):
        sample = sample_from(engine, surface, proposal, TRIAL_POINTS, rng)
        if sample.ess > most / 2:  # an earlier trial may have missed its own largest weights
            best, most = proposal, max(most, sample.ess)
        if sample.ess > GOOD_SHARE * TRIAL_POINTS or len(sample.logws) < 2:
            break
        logws = sample.logws
        while weights_ess(logws) < min(enough, len(logws) / 2):  # so that it goes part of the way
            logws = logws / 2
        proposal = proposal.refitted(sample.points, logws, rng)
    return best


def smoothed(logws: Any) -> tuple[Any, float]:
    """Weights that add up to 1, and their Pareto k; which is infinite if none can be fitted."""
    from arviz_stats.base import array_stats

    if len(logws) >= FEWEST_WEIGHTS:
        with np.errstate(all="ignore"), suppress(ValueError):  # as for a tail of ties
            smooth, k = array_stats.psislw(-logws)  # which negates them
            if math.isfinite(k):
                return softmax(smooth), float(k)
    return softmax(logws), math.inf
