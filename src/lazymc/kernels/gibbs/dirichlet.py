"""Redraws the Dirichlet and beta choices whose shares are the chances of labels, all at once.

A label or an observation is counted for a share if its mass equals that share. The proposal is the
posterior given those counts, and the model's own density corrects it if they tell only part.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from lazymc.compiler.hashing import scramble
from lazymc.compiler.primitives import fields_of
from lazymc.distributions import Beta
from lazymc.distributions.base import Distribution
from lazymc.distributions.gamma import LogGamma
from lazymc.distributions.tails import log_complement, log_or_minus_inf
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, EDGE, Trace
from lazymc.transforms.conjugacy.conjugates import log_dirichlet_draw, normalised

RESOLUTION, LEAST_LOG = 1e9, -700.0  # of the log masses that are told apart


@dataclass
class Vector:
    """Shares that sum to 1: of a Dirichlet, with a choice for each, or of one beta choice."""

    positions: list[int]
    alphas: list[float]
    counts: list[float]

    def log_shares(self, values: list[float]) -> list[float]:
        own = [values[i] for i in self.positions]
        if len(own) < len(self.alphas):
            return [log_or_minus_inf(own[0]), log_complement(own[0])]
        return normalised(own)

    def log_posterior(self, trace: Trace) -> float:
        """But for a constant."""
        pairs = zip(self.counts, self.log_shares(trace.values))
        log_prior = sum([trace.log_priors[i] for i in self.positions])
        return log_prior + sum([count * log_share for count, log_share in pairs if count > 0])

    def redraw(self, held: list[float], rng: Rng) -> None:
        logs = log_dirichlet_draw([a + n for a, n in zip(self.alphas, self.counts)], rng)
        if len(self.positions) < len(logs):
            held[self.positions[0]] = math.exp(logs[0])
        else:
            log_total = rng.log_gamma(sum(self.alphas))
            for i, log_share in zip(self.positions, logs):
                held[i] = log_total + log_share


@dataclass
class Counting(Run):
    """A run that notes its vectors and its single weights."""

    vectors: list[Vector] = field(default_factory=list)
    log_weights: list[float] = field(default_factory=list)

    def choose(self, part: int, dist: Distribution) -> Any:
        value, position = Run.choose(self, part, dist), len(self.new.values) - 1
        if isinstance(dist, LogGamma):
            if part == 0 or not self.vectors:
                self.vectors.append(Vector([], [], []))
            self.vectors[-1].positions.append(position)
            self.vectors[-1].alphas.append(float(dist.shape))
        elif isinstance(dist, Beta) and self.new.kinds[position] != EDGE:
            self.vectors.append(Vector([position], [float(dist.a), float(dist.b)], []))
        return value

    def weigh(self, logw: float, what: str) -> None:
        Run.weigh(self, logw, what)
        self.log_weights.append(logw)

    def counted(self) -> list[Vector]:
        """The vectors that something counts for, once the model has run."""
        trace, slots, counts = self.new, {0: 0}, [0.0]  # slot 0 takes all that is no share
        for vector in self.vectors:
            for log_share in vector.log_shares(trace.values):
                slots.setdefault(key_of(log_share), len(counts))
                counts.append(0.0)
        for i, kind in enumerate(trace.kinds):
            if kind == DISCRETE:
                counts[slots.get(key_of(trace.log_priors[i]), 0)] += 1
        for logw in self.log_weights:
            counts[slots.get(key_of(logw), 0)] += self.sweep.beta
        first = 1
        for vector in self.vectors:
            vector.counts = counts[first : first + len(vector.alphas)]
            first += len(vector.alphas)
        return [vector for vector in self.vectors if sum(vector.counts) > 0]


def key_of(log_mass: float) -> int:
    return int(log_mass * RESOLUTION) if LEAST_LOG < log_mass < 0 else 0


@dataclass(frozen=True)
class Shares(Model):
    """Makes a proposal from a run that holds its values, and adds to its `log_prior_ratio`."""

    def __call__(self, run: Run) -> None:
        before, rng = self.counted(run, run.aside), Rng(scramble(run.key))
        for vector in before:
            vector.redraw(run.held, rng)
        after = self.counted(run, run.new) if before else before
        if not (before and after == before and run.new.addresses == run.old.addresses):
            run.reject()
        for vector in before:
            run.log_prior_ratio += vector.log_posterior(run.old) - vector.log_posterior(run.new)
            for i in vector.positions:
                run.sweep.note(run.old.addresses[i])

    def counted(self, run: Run, into: Trace) -> list[Vector]:
        inner = Counting(*fields_of(run))
        inner.new = into
        try:
            Model(self.function, self.args).value(inner)
        finally:
            run.work, run.log_prior_ratio = inner.work, inner.log_prior_ratio
        return inner.counted()
