"""Moves the customers of a Chinese restaurant with the unknowns of their tables integrated out.

A run is read as a conjugate mixture, on the guess that its observations follow the customers in
order. Moves on that mixture need no model, so they are quick. Their result is a Metropolis proposal
for the model itself, which is accepted as a matter of course if the guess was right.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import attempt, fields_of
from lazymc.distributions import Binomial, Normal, Poisson
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import Trace
from lazymc.transforms.agreement import is_checked, require_equal
from lazymc.transforms.conjugacy.forms import Affine, Form
from lazymc.transforms.conjugacy.marginal import Conditional, redraw
from lazymc.transforms.conjugacy.marginalising import Marginalising
from lazymc.transforms.conjugacy.pairs import Chance, Rate
from lazymc.transforms.conjugacy.partition import BETA, GAMMA, NORMAL, Clue, Partition, shuffle
from lazymc.transforms.seating import Seating, drawn_seating, seating_of

WIDEST = 1e50  # of a scale that is squared and multiplied
SCORES_PER_WORK = 2


@dataclass
class Gathering(Marginalising):
    """Notes a clue for each observation of one unknown that has a prior of its own."""

    normal_priors: dict[int, Clue] = field(default_factory=dict)  # by variable
    clues: list[Clue] = field(default_factory=list)
    priors: list[Clue] = field(default_factory=list)  # for each clue, of its unknown
    latest: tuple[int, int, int] = (-1, -1, -1)  # the weight, family and unknown of the last clue

    def unknown(self, site: int, dist: Any) -> Any:
        if isinstance(dist, Normal):
            mean, sd = dist.mean, float(dist.sd)
            if not isinstance(mean, Form) and 1 / WIDEST < sd < WIDEST and abs(mean) < WIDEST:
                self.normal_priors[len(self.system.singles)] = Clue(NORMAL, sd**-2, mean / sd**2)
        return Marginalising.unknown(self, site, dist)

    def take_in(self, dist: Any, value: Any) -> Any:
        logw = Marginalising.take_in(self, dist, value)
        if isinstance(dist, Normal):
            mean = dist.mean
            if isinstance(mean, Affine) and not isinstance(value, Form):
                self.note_normal(mean, float(dist.sd), float(value))
        elif isinstance(dist, Poisson):
            rate = dist.rate
            if isinstance(rate, Rate):
                gamma = rate.events.prior
                prior = Clue(GAMMA, float(gamma.shape), gamma.inverse_scale())
                self.note_clue(rate.events.address, prior, float(value), rate.scale)
        else:
            p, tries = dist.p, float(dist.n) if isinstance(dist, Binomial) else 1.0
            if isinstance(p, Chance):
                prior = Clue(BETA, float(p.outcomes.prior.a), float(p.outcomes.prior.b))
                self.note_clue(p.outcomes.address, prior, float(value), tries - float(value))
        return logw

    def note_normal(self, mean: Affine, sd: float, value: float) -> None:
        variable = mean.terms[mean.start].variable
        slope, offset = mean.scale * mean.terms[mean.start].slope / sd, value - mean.constant
        usual = 1 / WIDEST < abs(slope) < WIDEST and abs(offset) < WIDEST * sd
        if mean.stop == mean.start + 1 and variable in self.normal_priors and usual:
            self.note_clue(variable, self.normal_priors[variable], slope**2, slope * offset / sd)

    def note_clue(self, unknown: int, prior: Clue, a: float, b: float) -> None:
        """The elements of one `observe` that bear on one unknown make one clue."""
        source = (self.new.passed, prior.family, unknown)
        if source == self.latest:
            last = self.clues[-1]
            self.clues[-1] = Clue(prior.family, last.a + a, last.b + b)
        else:
            self.clues.append(Clue(prior.family, a, b))
            self.priors.append(prior)
        self.latest = source


@dataclass(frozen=True)
class Clustering(Conditional):
    """If the sweep asks, it moves the customers before it draws the unknowns."""

    def __call__(self, run: Run) -> None:
        found = self.gathering(run, run.new)
        self.solve(run, found)
        seating = seating_of(found.new)
        width = len(found.clues) // max(len(seating.tables), 1)
        if run.sweep.clustering and seating.tables and width:
            priors = found.priors[:width]
            if found.priors == priors * len(seating.tables):
                mixture = Partition(seating.alpha, priors, found.clues)
                found = self.moved(run, found, seating, mixture)
        redraw(found)

    def gathering(self, run: Run, into: Trace) -> Gathering:
        inner = Gathering(*fields_of(run), self.chooses)  # type: ignore[call-arg]
        inner.new = into
        return inner

    def moved(self, run: Run, old: Gathering, before: Seating, mixture: Partition) -> Gathering:
        """The run after a Metropolis step."""
        rng = Rng(scramble(mix(run.key, -1)))
        mixture.seat(before.tables)
        log_before = before.log_excess(old.new, 1.0) - mixture.log_likelihood
        log_mass = mixture.log_claim = mixture.log_mass() if is_checked(run.key) else math.nan
        shuffle(mixture, rng)
        if is_checked(run.key):
            require_equal(mixture.log_mass(), mixture.log_claim, abs(log_mass))
        run.work += mixture.work // SCORES_PER_WORK
        after = drawn_seating(before.alpha, mixture.clusters, rng)
        if not after.tables:
            return old
        current = run.old
        after.dictate(run, old.new)
        new = self.gathering(run, Trace())
        alive = attempt(self.solve, run, new)
        run.in_order = False
        run.follow(current)
        same = alive and new.clues == old.clues and new.priors == old.priors
        if not (same and after.was_followed(new.new, old.new)):
            return old
        log_after = after.log_excess(new.new, 1.0) - mixture.log_likelihood
        if not math.log(rng.uniform()) < log_after - log_before:
            return old
        run.sweep.clustered = True
        return new
