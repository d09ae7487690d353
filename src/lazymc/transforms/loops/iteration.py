"""The run of one iteration by itself.

Delayed values that were made before the loop belong to the outer run, which answers for them. They
keep their values throughout a sweep, read or not, so their priors never enter a ratio.
"""

import math
from dataclasses import field
from typing import Any, ClassVar

from lazymc.compiler.hashing import mix, scramble
from lazymc.deferred import dataclass
from lazymc.distributions.base import FARTHEST, Distribution
from lazymc.language.rng import Rng, pcn_step
from lazymc.language.run import Run, is_near
from lazymc.language.trace import EDGE
from lazymc.transforms.loops.path_enumerator import PathEnumerator

LOADING, LISTING, STEPPING = range(3)
MOST_CHOICES = 32  # of one iteration
STEEPEST = 100.0


@dataclass(frozen=True)
class Choice:
    address: int
    value: float
    log_prior: float
    discrete: bool


@dataclass
class IterationRun(Run):
    """Refuses an iteration with very many choices, or with one that is improper or at an edge.

    A sweep neither enters a state that has such an iteration nor leaves one, so it stays exact.
    """

    nested: ClassVar[bool] = True

    outer: Any = None
    rng: Any = None
    mode: int = LOADING
    made: list[Choice] = field(default_factory=list)  # by this iteration
    kept: list[Choice] = field(default_factory=list)  # of earlier ones, end to end
    log_prior: float = 0.0  # of those made, in loading

    # In listing: the values to take, and the prior of those taken so far.
    trail: PathEnumerator = field(default_factory=PathEnumerator)
    prior: float = 1.0

    # In stepping: the stretch of `kept` whose values are held, but for the one at `focus`.
    focus: int = -1
    reach: float = 1.0
    first: int = 0
    end: int = 0

    def choose(self, part: int, dist: Distribution) -> Any:
        address = self.address_of(part, dist)
        self.work += 1
        if len(self.made) == MOST_CHOICES:
            self.refuse()
        if self.mode == LISTING:
            choice = self.listed(address, dist)
        elif self.mode == LOADING:
            choice = self.loaded(address, dist)
        else:
            choice = self.proposed(address, dist)
        self.made.append(choice)
        return dist.from_number(choice.value)

    def loaded(self, address: int, dist: Distribution) -> Choice:
        """The choice in the chain's current state."""
        outer = self.outer
        position = position_in(outer, address)
        if position < 0 or outer.old.kinds[position] == EDGE:
            self.reject()
        log_prior = outer.old.log_priors[position]
        if not log_prior < math.inf:
            self.reject()
        self.log_prior += log_prior
        return Choice(address, outer.held[position], log_prior, dist.discrete)

    def listed(self, address: int, dist: Distribution) -> Choice:
        """The choice on the trail. Nothing needs its log prior, which is left at 0."""
        if not dist.discrete:
            self.refuse()
        trail, depth = self.trail, len(self.made)
        if depth == len(trail.ends) and not trail.branch(dist, self.prior):
            self.reject()
        option = trail.options[trail.ends[depth] - 1]
        self.prior = option.prior
        return Choice(address, option.value, 0.0, True)

    def proposed(self, address: int, dist: Distribution) -> Choice:
        """The choice in a Metropolis proposal: new, moved or held."""
        before = self.held_at(address)
        if before < 0:
            number = float(dist.from_normal(self.rng.normal()))
        elif before == self.focus:
            number = self.stepped(dist, self.kept[before].value)
        else:
            number = self.kept[before].value
        value = dist.from_number(number)
        log_prior = dist.log_density(value)
        if not (math.isfinite(log_prior) and dist.resolves(value)):
            self.reject()
        if before >= 0 and before != self.focus:
            if not is_near(log_prior, self.kept[before].log_prior, STEEPEST):
                self.reject()
            self.log_prior_ratio += log_prior - self.kept[before].log_prior
        return Choice(address, number, log_prior, dist.discrete)

    def held_at(self, address: int) -> int:
        for position in range(self.first, self.end):
            if self.kept[position].address == address:
                return position
        return -1

    def stepped(self, dist: Distribution, number: float) -> float:
        """Another value, by a move that is reversible for the prior."""
        z = self.rng.normal()
        if not dist.discrete:
            old = dist.to_normal(number)
            z = pcn_step(old, self.reach, z)
            if not (abs(old) < FARTHEST and abs(z) < FARTHEST):
                self.reject()
        moved = float(dist.from_normal(z))
        if moved == number:
            self.reject()
        return moved

    def cancel(self, dist: Distribution, value: float) -> None:
        self.refuse()


def turn_within(run: Run, line: int) -> IterationRun:
    """A turn for the loop at some line, with random numbers of its own each time it is reached."""
    key = mix(mix(run.key, line), run.work)
    return IterationRun(outer=run, rng=Rng(scramble(key)), sweep=run.sweep)


def position_in(run: Run, address: int) -> int:
    """The position of an address in the trace that a run follows, or -1."""
    position = run.expected
    if position < len(run.old.addresses) and run.old.addresses[position] == address:
        run.expected = position + 1
        return position
    return run.find(address)
