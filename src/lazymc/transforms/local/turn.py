"""The run of one iteration by itself.

Delayed values that were made before the loop belong to the outer run, which answers for them. They
keep their values throughout a sweep, read or not, so their priors never enter a ratio.
"""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lazymc.compiler.hashing import mix, scramble
from lazymc.distributions.base import FARTHEST, Distribution
from lazymc.language.rng import Rng, crank
from lazymc.language.run import Run, is_near
from lazymc.language.trace import EDGE, label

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
class Turn(Run):
    """Refuses an iteration with very many choices, or with one that is improper or at an edge.

    A sweep neither enters a state that has such an iteration nor leaves one, so it stays exact.
    """

    nested: ClassVar[bool] = True

    outer: Any = None
    rng: Any = None
    mode: int = LOADING
    made: list[Choice] = field(default_factory=list)  # by this iteration
    kept: list[Choice] = field(default_factory=list)  # of earlier ones, end to end
    log_prior: float = 0.0  # of those made

    # In listing: the values to take, the last that is worth trying for each, and the least prior.
    trail: list[float] = field(default_factory=list)
    lasts: list[float] = field(default_factory=list)
    log_floor: float = 0.0

    # In stepping: the stretch of `kept` whose values are held, but for the one at `focus`.
    first: int = 0
    end: int = 0

    def choose(self, part: int, dist: Distribution) -> Any:
        address = self.address_of(part, dist)
        self.work += 1
        if len(self.made) == MOST_CHOICES:
            self.refuse()
        before = -1
        if self.mode == LISTING:
            number = self.listed(dist)
        elif self.mode == LOADING:
            number = self.loaded(address)
            self.sweep.labels[label(self.name, dist.discrete)] = 1
        else:
            before = self.held_at(address)
            if before < 0:
                number = float(dist.from_normal(self.rng.normal()))
            elif before == self.focus:
                number = self.stepped(dist, self.kept[before].value)
            else:
                number = self.kept[before].value
        value = dist.from_number(number)
        log_prior = dist.log_density(value)
        self.log_prior += log_prior
        if not (self.log_prior > self.log_floor and log_prior < math.inf and dist.resolves(value)):
            self.reject()
        if before >= 0 and before != self.focus:
            if not is_near(log_prior, self.kept[before].log_prior, STEEPEST):
                self.reject()
            self.log_prior_ratio += log_prior - self.kept[before].log_prior
        self.made.append(Choice(address, number, log_prior, dist.discrete))
        return value

    def loaded(self, address: int) -> float:
        """The value in the chain's current state."""
        position = position_in(self.outer, address)
        if position < 0 or self.outer.old.kinds[position] == EDGE:
            self.reject()
        number: float = self.outer.held[position]
        return number

    def listed(self, dist: Distribution) -> float:
        """The value on the trail. Where that ends, the first that could be likely enough."""
        if not dist.discrete:
            self.refuse()
        depth = len(self.made)
        if depth == len(self.trail):
            z = math.sqrt(2 * (self.log_prior - self.log_floor))  # the tails beyond hold too little
            self.trail.append(float(dist.from_normal(-z)))
            self.lasts.append(float(dist.from_normal(z)))
        return self.trail[depth]

    def next_trail(self) -> bool:
        """Go on to the next values in a depth-first search, and say whether there are any."""
        trail, lasts = self.trail, self.lasts
        while trail and trail[-1] >= lasts[-1]:
            trail.pop()
            lasts.pop()
        if trail:
            trail[-1] += 1
        return len(trail) > 0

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
            z = crank(old, self.reach, z)
            if not (abs(old) < FARTHEST and abs(z) < FARTHEST):
                self.reject()
        moved = float(dist.from_normal(z))
        if moved == number:
            self.reject()
        return moved

    def cancel(self, log_density: float) -> None:
        self.refuse()


def turn_within(run: Run, line: int) -> Turn:
    """A turn for the loop at some line, with random numbers of its own."""
    return Turn(outer=run, rng=Rng(scramble(mix(run.key, line))), sweep=run.sweep)


def position_in(run: Run, address: int) -> int:
    """The position of an address in the trace that a run follows, or -1."""
    position = run.expected
    if position < len(run.old.addresses) and run.old.addresses[position] == address:
        run.expected = position + 1
        return position
    return run.find(address)
