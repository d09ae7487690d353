"""Independence Metropolis-Hastings, with a proposal for each path that warm-up visited."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import field
from typing import Self

from lazymc.deferred import dataclass
from lazymc.distributions.base import FARTHEST
from lazymc.distributions.tails import LOG_SQRT_2PI, log_add
from lazymc.kernels.adaptation.copula import number_at, squared_length
from lazymc.kernels.adaptation.path_mixture import MOST_AXES, PathMixture, fit_path_mixture
from lazymc.kernels.adaptation.warmup_draws import PooledDraws, path_of
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.walker import STEEPEST, Walker
from lazymc.language.rng import Rng
from lazymc.language.run import is_near
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace

WIDE, WIDER, WIDEST = 0.12, 0.04, 0.01  # the shares of the noise with variances of 2, 4 and 16
HALVINGS = [0.5 ** (axes / 2) for axes in range(MOST_AXES + 1)]  # of a peak, by twice the variance


@dataclass
class IndependenceProposal(Move):
    """Picks a component, and proposes its path, with continuous choices from its copula.

    The proposal ignores the current state (Tierney 1994), so it jumps between modes and between
    numbers of choices. It has density zero off its paths: a run that leaves the chosen path is
    rejected, and a state on no path stays. Choices after the last weight come from their priors.
    """

    mixture: PathMixture = field(default_factory=PathMixture)
    template: Trace = field(default_factory=Trace)  # stands in for the state during a proposal
    template_path: int = -1
    known: list[float] = field(default_factory=list)  # the values of the last state scored
    known_score: float = math.nan

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        before = self.score_of_current(walker)
        if before == -math.inf:
            return False
        mixture = self.mixture
        component = bisect_right(mixture.bounds, walker.rng.uniform())
        path = mixture.owners[component]
        log_ratio, log_density = self.propose(walker, component)
        new = walker.proposed
        if not log_ratio > -math.inf:
            return False
        if not keeps_to(new, self.template):
            return False
        after = self.score(new, path, component, log_density)
        if not walker.decide(log_ratio + before - after):
            return False
        self.known[:], self.known_score = new.values, after
        return True

    def propose(self, walker: Walker, component: int) -> tuple[float, float]:
        """Run on a draw from a component. Gives the log weight ratio, and its log density."""
        mixture, template, run = self.mixture, self.template, walker.run
        copulas, copula = mixture.copulas, mixture.starts[component]
        self.lay_out(mixture.owners[component])
        draw_noise(copulas.noise, template.kinds.count(CONTINUOUS), walker.rng)
        log_density = log_noise_density(copulas.noise) - copulas.unwhiten(copula)
        if log_density == -math.inf:
            return -math.inf, log_density
        walker.constrain(template)
        by_value, axis = copulas.by_value(copula), 0
        if len(copulas.point) == len(template.kinds):
            walker.hold(copulas.point, by_value)
        else:
            held = walker.hold_values()
            for i in range(len(held)):
                if template.kinds[i] == CONTINUOUS:
                    held[i], run.by_value[i] = copulas.point[axis], by_value
                    axis += 1
        log_ratio = walker.propose_near()
        return (
            log_ratio - run.log_prior_ratio if log_ratio > -math.inf else log_ratio
        ), log_density

    def lay_out(self, path: int) -> None:
        """Make the template a trace of a path."""
        if path != self.template_path:
            mixture, template, self.template_path = self.mixture, self.template, path
            template.clear()
            for entry in range(mixture.first_entries[path], mixture.first_entries[path + 1]):
                address, kind = mixture.addresses[entry], mixture.kinds[entry]
                template.add(address, mixture.values[entry], 0.0, mixture.log_priors[entry], kind)

    def covers(self, trace: Trace) -> bool:
        return len(self.mixture.paths) > 0 and path_of(trace) in self.mixture.paths

    def score_of_current(self, walker: Walker) -> float:
        if self.known != walker.current.values or EDGE in walker.current.kinds or not self.known:
            path = self.mixture.paths.get(path_of(walker.current), -1)
            if path < 0:
                return -math.inf
            if not self.mixture.copulas.by_value(
                self.mixture.starts[self.mixture.first_components[path]]
            ):
                walker.locate_continuous()
            self.known[:] = walker.current.values
            self.known_score = self.score(walker.current, path, -1, -math.inf)
        return self.known_score

    def score(self, trace: Trace, path: int, source: int, log_density: float) -> float:
        """The log of the proposal's density over the prior's, given that under one component."""
        mixture, copulas = self.mixture, self.mixture.copulas
        first = mixture.first_components[path]
        by_value, log_prior = copulas.by_value(mixture.starts[first]), 0.0
        for i in range(trace.weighed):
            own = trace.log_priors[i]
            if by_value or trace.kinds[i] == DISCRETE:
                log_prior += own
                if source < 0:  # the run has checked a proposal
                    usual = mixture.log_priors[mixture.first_entries[path] + i]
                    if not is_near(own, usual, STEEPEST):
                        return -math.inf
            elif abs(trace.coordinates[i]) >= FARTHEST:
                return -math.inf  # the run would refuse to propose it
            else:
                log_prior -= 0.5 * trace.coordinates[i] ** 2 + LOG_SQRT_2PI
        total, end = mixture.log_shares[source] + log_density, mixture.first_components[path + 1]
        if source >= 0 and end == first + 1:
            return total - log_prior
        copulas.point.clear()
        for i in range(trace.weighed):
            if trace.kinds[i] == CONTINUOUS:
                copulas.point.append(number_at(trace, i, by_value))
        for component in range(first, end):
            if component != source:
                log_stretch = copulas.whiten(mixture.starts[component])
                term = (
                    mixture.log_shares[component] + log_noise_density(copulas.noise) - log_stretch
                )
                total = log_add(total, term) if total > -math.inf else term
        return total - log_prior

    def arms(self) -> list[Arm]:
        ready = bool(self.mixture.paths)
        return [Arm("independent proposal", ready, exploration=0.45, fitted=True)]

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        mixture = fit_path_mixture(pooled)
        for each in copies:
            each.mixture = mixture.copy()
            each.template_path, each.known = -1, []


def keeps_to(trace: Trace, template: Trace) -> bool:
    """Whether a trace has the path of a template, whose discrete values it was given."""
    for i in range(min(trace.weighed, len(template.kinds))):
        if trace.addresses[i] != template.addresses[i] or trace.kinds[i] != template.kinds[i]:
            return False
    return trace.weighed == len(template.kinds)


def draw_noise(noise: list[float], count: int, rng: Rng) -> None:
    noise.clear()
    if count > 0:
        share, scale = rng.uniform(), 1.0
        if share < WIDE + WIDER + WIDEST:
            scale = 4.0 if share < WIDEST else 2.0 if share < WIDEST + WIDER else math.sqrt(2)
        for _ in range(count):
            noise.append(scale * rng.normal())


def log_noise_density(noise: list[float]) -> float:
    count, square = len(noise), squared_length(noise)
    if count == 0:
        return 0.0
    if square > 100 + 4 * count:
        return -math.inf  # never proposed: rounding breaks sound models so far out
    half, widest = HALVINGS[count], math.exp(-square / 32)  # each other one is a power of this
    wider = (widest * widest) * (widest * widest)
    wide, quarter = wider * wider, half * half
    tails = WIDE * half * wide + quarter * (WIDER * wider + WIDEST * quarter * widest)
    return math.log((1 - WIDE - WIDER - WIDEST) * wide * wide + tails) - count * LOG_SQRT_2PI
