"""The run that makes a particle's choices, with all that the filter is given and gives back."""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.continuations import ALL_SITES, allow_pause
from lazymc.compiler.primitives import never_inlined
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.kernels.particles.noise import Noise
from lazymc.language.inverting import inverted
from lazymc.language.run import Run, kind_of
from lazymc.language.trace import EDGE

SURVEY, FILTER, CONDITIONAL_FILTER, SCORE = range(4)
NOT_MARKOV, MOST_LAG = -1, 3


@dataclass
class Layout:
    """How a model is cut into stages, and how many particles each stage has."""

    sites: int = ALL_SITES  # the pause points that are in use, as bits
    inner_sites: int = 0  # those of them that do not end a stage
    parameters: dict[int, int] = field(default_factory=dict)  # their numbers, by address
    head: int = 0  # the stages in which parameters are read
    # The stages ahead whose terms depend on the past. With 0, stages are independent.
    lag: int = NOT_MARKOV
    # For each stage; any further ones are like the last. Where `tries` is the greater, the filter
    # goes on until it has `sizes` particles of positive weight.
    sizes: list[int] = field(default_factory=lambda: [1])
    tries: list[int] = field(default_factory=lambda: [1])
    most_choices: int = 0  # of one piece
    most_work: int = 0  # of one pass

    def raise_lag(self) -> None:
        """Allow for a longer memory. Ancestors are drawn only where each stage is one piece."""
        more = 0 <= self.lag < MOST_LAG and not self.inner_sites
        self.lag = self.lag + 1 if more else NOT_MARKOV


@dataclass
class Pieces:
    """Of one run: an item for each piece."""

    stages: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # the number of choices made by its end
    sites: list[int] = field(default_factory=list)  # where it paused; -1 if it did not
    terms: list[float] = field(
        default_factory=list
    )  # its log weight plus the log prior of its path

    def add(self, stage: int, end: int, site: int, term: float) -> None:
        self.stages.append(stage)
        self.ends.append(end)
        self.sites.append(site)
        self.terms.append(term)

    def clear(self) -> None:
        self.stages.clear()
        self.ends.clear()
        self.sites.clear()
        self.terms.clear()


@dataclass
class Tallies:
    """For each stage, sums over the passes that reached it."""

    passes: list[int] = field(default_factory=list)
    spreads: list[float] = field(
        default_factory=list
    )  # the weights' variance over their mean squared
    survivals: list[float] = field(default_factory=list)  # the share of weights that were positive
    tries: list[int] = field(default_factory=list)
    works: list[int] = field(default_factory=list)
    renewals: list[int] = field(default_factory=list)  # conditional passes that changed its path

    def add(self, stage: int, spread: float, survival: float, tries: int, work: int) -> None:
        if stage == len(self.passes):
            self.passes.append(0)
            self.spreads.append(0.0)
            self.survivals.append(0.0)
            self.tries.append(0)
            self.works.append(0)
            self.renewals.append(0)
        self.passes[stage] += 1
        self.spreads[stage] += spread
        self.survivals[stage] += survival
        self.tries[stage] += tries
        self.works[stage] += work


@dataclass
class ParticleRun(Run):
    """A particle's choices are drawn from a key, or else follow the reference path in `old`.

    No trace is written for it. The one that is picked in the end is run again, into `new`.
    """

    layout: Layout = field(default_factory=Layout)
    task: int = FILTER
    seed: int = 0
    position: list[float] = field(default_factory=list)  # the coordinates of the parameters
    needed: float = -math.inf  # a pass with no greater estimate picks no path

    log_estimate: float = -math.inf  # of the likelihood; or the sum of the terms, of a `SCORE`
    reached: int = 0  # the stages that some particle survived
    pieces: Pieces = field(default_factory=Pieces)  # of `new`
    reference: Pieces = field(default_factory=Pieces)  # of `old`
    families: list[int] = field(default_factory=list)  # of the choices of a `SURVEY`
    tallies: Tallies = field(default_factory=Tallies)
    misread: bool = False  # whether a path was not what `lag` or the filter took it to be
    strays: int = 0  # times that the parameters of a `SCORE` led to other choices than the path's
    # Particles that raised an error, or made too many choices. `aside` has the choices of one.
    failures: int = 0
    overruns: int = 0
    overran: bool = False  # whether that one made too many
    failed_stage: int = -1
    answers_given: int = 0

    ancestry: list[int] = field(default_factory=list)  # the parent of each particle so far
    keys: list[int] = field(default_factory=list)  # and the key that made it
    firsts: list[int] = field(default_factory=list)  # the first particle of each stage
    keeps_ancestry: bool = False  # and those, after a pass
    picks: list[int] = field(default_factory=list)  # the keys of one lineage, latest first
    noise: Noise = field(default_factory=Noise)
    latest: float = 0.0  # the value of the latest choice
    limit: int = 0  # of `work`
    careful: bool = False  # whether any of the next three holds
    looking: bool = False  # for parameters
    following: bool = False
    noting: bool = False

    def choose(self, part: int, dist: Distribution) -> Any:
        self.work += 1
        if self.work > self.limit:
            Run.reject(self)
        if self.careful:
            value = self.choose_carefully(self.address_of(part, dist), dist)
        else:
            value = self.noise.draw(dist)
        self.latest = float(value)
        return value

    @never_inlined
    def choose_carefully(self, address: int, dist: Distribution) -> Any:
        old, i, z, log_prior = self.old, self.expected, math.nan, 0.0
        if self.following:
            if i == len(old.addresses) or old.addresses[i] != address:
                self.strays += self.task == SCORE
                self.reject()
            self.expected = i + 1
        number = self.layout.parameters.get(address, -1) if self.looking else -1
        if number >= 0:
            z = self.position[number]
            value = inverted(address, dist, z)[0]
        elif self.following and old.kinds[i] != EDGE:
            value = dist.from_number(old.values[i])
            log_prior = dist.log_density(value)
            if not (abs(log_prior) < math.inf and dist.resolves(value)):
                self.reject()
        elif self.following:  # only its coordinate says where it is
            z = old.coordinates[i]
            value = dist.from_normal(z)
            if dist.resolves(value):
                self.reject()
        else:
            value = self.noise.draw(dist)
            if self.noting and dist.resolves(value):
                log_prior = dist.log_density(value)
            elif self.noting:
                z = self.noise.z
        self.log_held += log_prior
        if self.noting:
            self.note(address, value, z, log_prior, kind_of(dist, value))
            if self.task == SURVEY:
                self.families.append(dist.family)
        return value

    def weigh(self, logw: float, what: str) -> None:
        Run.weigh(self, logw, what)
        allow_pause(self.layout.sites)

    def reject(self) -> None:
        """A survey goes on past a weight of zero, to see the whole of a run."""
        if self.task != SURVEY:
            Run.reject(self)

    def adopt(self) -> None:
        """Make the latest path the reference."""
        self.old, self.new = self.new, self.old
        self.reference, self.pieces = self.pieces, self.reference
