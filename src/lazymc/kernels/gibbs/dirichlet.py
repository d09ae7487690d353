"""Gibbs sampling of the Dirichlet and beta choices whose shares are the chances of labels.

Two probes hold all the other choices. From one to the other, each share changes by a factor that
encodes its number. So the change in the mass of a label, or of an observation, says which share it
counts for. The proposal is the posterior given those counts, which do not depend on the present
shares. The model's own density corrects it if they tell only part.
"""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.hashing import scramble
from lazymc.compiler.primitives import fields_of, survives
from lazymc.deferred import dataclass
from lazymc.distributions import Beta
from lazymc.distributions.base import Distribution
from lazymc.distributions.gamma import LogGamma
from lazymc.distributions.tails import log_complement, log_or_minus_inf
from lazymc.kernels.gibbs.terms import Termwise
from lazymc.language.model import Model
from lazymc.language.rng import GOLDEN, Rng
from lazymc.language.run import Run
from lazymc.language.trace import EDGE, Trace
from lazymc.transforms.conjugacy.conjugates import log_dirichlet_draw, normalised

ROUNDING = 1e-6  # of a share's number, as it is decoded


@dataclass
class Vector:
    """Shares that sum to 1: of a Dirichlet, with a choice for each, or of one beta choice."""

    positions: list[int]
    alphas: list[float]

    def log_shares(self, values: list[float]) -> list[float]:
        own = [values[i] for i in self.positions]
        if len(own) < len(self.alphas):
            return [log_or_minus_inf(own[0]), log_complement(own[0])]
        return normalised(own)

    def hold(self, held: list[float], log_shares: list[float], log_total: float) -> None:
        if len(self.positions) < len(log_shares):
            held[self.positions[0]] = math.exp(log_shares[0])
        else:
            for i, log_share in zip(self.positions, log_shares):
                held[i] = log_total + log_share

    def encode(self, before: list[float], after: list[float], first: int, unit: float) -> None:
        """Hold shares that grow and shrink in turn, by 1 plus `unit` times their numbers."""
        factors = [(1 + unit * (first + k)) ** (1 - k % 2 * 2.0) for k in range(len(self.alphas))]
        gain, loss = sum([x - 1 for x in factors[::2]]), sum([1 - x for x in factors[1::2]])
        logs = normalised([math.log(gain if k % 2 else loss) for k in range(len(factors))])
        self.hold(before, logs, 0.0)
        self.hold(after, [log + math.log(factor) for log, factor in zip(logs, factors)], 0.0)

    def log_posterior(self, trace: Trace, counts: list[float]) -> float:
        """But for a constant."""
        pairs = zip(counts, self.log_shares(trace.values))
        log_prior = sum([trace.log_priors[i] for i in self.positions])
        return log_prior + sum([count * log_share for count, log_share in pairs if count > 0])


@dataclass
class Counting(Termwise):
    """A run that notes its vectors. A probe also lists its terms."""

    vectors: list[Vector] = field(default_factory=list)
    probing: bool = False
    choosing: bool = False
    log_masses: list[float] = field(default_factory=list)  # of its discrete choices
    log_weights: list[float] = field(default_factory=list)  # element by element

    def choose(self, part: int, dist: Distribution) -> Any:
        self.choosing = True
        value, position = Run.choose(self, part, dist), len(self.new.values) - 1
        self.choosing = False
        if isinstance(dist, LogGamma):
            if part == 0 or not self.vectors:
                self.vectors.append(Vector([], []))
            self.vectors[-1].positions.append(position)
            self.vectors[-1].alphas.append(float(dist.shape))
        elif isinstance(dist, Beta) and self.new.kinds[position] != EDGE:
            self.vectors.append(Vector([position], [float(dist.a), float(dist.b)]))
        elif self.probing and dist.discrete:
            self.log_masses.append(self.new.log_priors[position])
        return value

    def is_probe(self) -> bool:
        return self.probing

    def at_term(self, logw: float) -> None:
        self.log_weights.append(logw)

    def reject(self) -> None:
        """A probe goes on past a failed condition."""
        if self.choosing or not self.probing:
            Run.reject(self)


@dataclass(frozen=True)
class Shares(Model):
    """Makes a proposal from a run that holds its values, and adds to its `log_prior_ratio`."""

    def __call__(self, run: Run) -> None:
        rng, vectors = Rng(scramble(run.key)), self.vectors(run, run.aside)
        counts = self.counts(run, vectors)
        counted = [i for i in range(len(vectors)) if sum(counts[i]) > 0]
        for i in counted:
            alphas = vectors[i].alphas
            log_shares = log_dirichlet_draw([a + n for a, n in zip(alphas, counts[i])], rng)
            vectors[i].hold(run.held, log_shares, rng.log_gamma(sum(alphas)))
        after = self.vectors(run, run.new) if counted else vectors
        same = run.new.addresses == run.old.addresses and run.new.kinds == run.old.kinds
        if not (counted and same and all(after[i] == vectors[i] for i in counted)):
            run.reject()
        for i in counted:
            run.log_prior_ratio += vectors[i].log_posterior(run.old, counts[i])
            run.log_prior_ratio -= vectors[i].log_posterior(run.new, counts[i])
            for position in vectors[i].positions:
                run.sweep.note(run.old.addresses[position])

    def vectors(self, run: Run, into: Trace) -> list[Vector]:
        """Run the model on the held values. A Dirichlet of one share is left out."""
        inner = Counting(*fields_of(run))
        inner.new = into
        try:
            Model(self.function, self.args).value(inner)
        finally:
            run.work, run.log_prior_ratio = inner.work, inner.log_prior_ratio
        return [vector for vector in inner.vectors if len(vector.alphas) > 1]

    def counts(self, run: Run, vectors: list[Vector]) -> list[list[float]]:
        """For each share of each vector."""
        before, after = Counting(*fields_of(run)), Counting(*fields_of(run))
        before.held, after.held, firsts = run.held[:], run.held[:], [1]
        for vector in vectors:
            firsts.append(firsts[-1] + len(vector.alphas))
        unit = GOLDEN / firsts[-1]  # irrational, so that no product of factors is another
        for vector, first in zip(vectors, firsts):
            vector.encode(before.held, after.held, first, unit)
        for probe in (before, after):
            probe.new, probe.probing, probe.work = run.aside, True, 0
            ended = survives(Model(self.function, self.args).value, probe)
            run.work += probe.work
            if not ended:
                run.reject()
        counts = [0.0] * firsts[-1]  # number 0 takes all that is no share
        for one, other in zip(before.log_masses, after.log_masses):
            counts[decoded(other - one, unit)] += 1
        for one, other in zip(before.log_weights, after.log_weights):
            counts[decoded(other - one, unit)] += run.sweep.beta
        return [counts[firsts[i] : firsts[i + 1]] for i in range(len(vectors))]


def decoded(change: float, unit: float) -> int:
    """The number of the share whose logarithm changes by so much, or 0."""
    number = math.expm1(abs(change)) / unit if abs(change) < 1 else 0.0
    nearest = int(number + 0.5)
    return nearest if abs(number - nearest) < ROUNDING and (nearest + 0.5) * unit < GOLDEN else 0
