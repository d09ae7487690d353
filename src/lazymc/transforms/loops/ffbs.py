"""Draws all the discrete choices of a loop at once, by forward filtering and backward sampling.

The states are the values that the carried variables can take. With none, this is Gibbs sampling of
each iteration. As in the beam sampler (Van Gael, Saatci, Teh and Ghahramani 2008), a random floor
under each iteration's prior makes its paths finite. Here the floor is uniform below
`min(prior, COMMON)`, so a common path is always listed.
"""

import math
from typing import Any

from lazymc.deferred import dataclass
from lazymc.language.rng import Rng
from lazymc.transforms.agreement import is_checked, require_equal
from lazymc.transforms.loops.iteration import LISTING
from lazymc.transforms.loops.loop import Loop, Path

COMMON = 0.01
LOWEST_FLOOR = 1e-260  # coordinates do not reach the values that are rarer
LARGEST_TOTAL = 1e30
# Given the floors, the listing does not depend on the present choices, so it may give up at will.
MOST_STATES, MOST_PATHS = 64, 4096  # of one iteration


@dataclass
class State:
    """The paths that lead to one state: their mass, `total * exp(top)`, and one drawn by mass."""

    top: float
    total: float
    source: int  # the state that the drawn path starts from
    path: Path
    chance: float = 1.0  # that the draws so far had of leaving that one

    def takes(self, top: float, mass: float, rng: Rng) -> bool:
        """Count one more path, and say whether it is now the drawn one."""
        share = self.add(top, mass) / self.total
        taken = rng.uniform() < share
        self.chance = share if taken else self.chance * (1 - share)
        return taken

    def add(self, top: float, mass: float) -> float:
        """Count a path of `mass * exp(top)`, and give its part of the total."""
        ratio = math.exp(-abs(top - self.top))  # one call and no branch, as the order is random
        total = self.total * (ratio if top > self.top else 1.0)
        mass *= 1.0 if top > self.top else ratio
        self.top, self.total = max(top, self.top), total + mass
        return mass

    def settle(self) -> None:
        """Keep the total, which is at least 1 and only grows, far from overflow."""
        if self.total > LARGEST_TOTAL:
            self.top, self.total = self.top + math.log(self.total), 1.0


def redraw(loop: Loop) -> bool:
    """Replace the paths by a draw from their conditional distribution, unless that is too hard."""
    if not (loop.paths and all(choice.discrete for choice in loop.turn.kept)):
        return False
    return redraw_from(loop, 0) > -math.inf


def redraw_from(loop: Loop, start: int) -> float:
    """Redraw the paths from some iteration on. Returns the log of all their mass, or NaN.

    If no old path is rare, so that the floors are all below `COMMON` alone, the mass has the sum of
    prior times weight as its mean.
    """
    turn = loop.turn
    turn.mode = LISTING
    states, carried = [State(0.0, 1.0, 0, loop.paths[0])], [loop.carried[start]]
    first = 0  # of the states before the present iteration
    for index in range(start, len(loop.items)):
        log_prior = loop.paths[index].log_prior
        ceiling = COMMON if log_prior > math.log(COMMON) else math.exp(log_prior)
        turn.trail.floor = ceiling * turn.rng.uniform()
        end = len(states)
        if turn.trail.floor < LOWEST_FLOOR or not extend(loop, index, states, carried, first):
            return math.nan
        if len(states) == end:
            return -math.inf
        first = end
    last = State(-math.inf, 0.0, first, loop.paths[0])
    for source in range(first, len(states)):
        if last.takes(states[source].top, states[source].total, turn.rng):
            last.source = source
    state, checked = states[last.source], is_checked(turn.outer.key)
    found, size = -math.log(last.chance), 0.0  # the mass of the drawn paths, over their chance
    for index in range(len(loop.items) - 1, start - 1, -1):
        loop.paths[index] = state.path
        if checked:
            logw = turn.sweep.beta * state.path.logw
            found += logw + math.log(max(state.path.prior, COMMON) / state.chance)
            size += abs(logw)
        state = states[state.source]
    log_mass = last.top + math.log(last.total) + math.log(COMMON) * (len(loop.items) - start)
    if checked:
        require_equal(found, log_mass, size)
    return log_mass


def extend(loop: Loop, index: int, states: list[State], carried: list[Any], first: int) -> bool:
    """Add the states that an iteration leads to, from those since `first`; False to give up."""
    turn, end, count = loop.turn, len(states), 0
    for source in range(first, end):
        start, more = states[source], True
        start.settle()
        while more:
            count += 1
            if count > MOST_PATHS or len(states) > end + MOST_STATES:
                return False
            if loop.play(index, carried[source]):
                # The prior, times the density of the floor under it, times the weight.
                mass = start.total * max(turn.prior * (1 / COMMON), 1.0)
                top = start.top + turn.sweep.beta * turn.new.logw
                target = end
                while target < len(states) and carried[target] != loop.handed[0]:
                    target += 1
                if target == len(states):
                    states.append(State(top, mass, source, loop.keep()))
                    carried.append(loop.handed[0])
                elif states[target].takes(top, mass, turn.rng):
                    states[target].source, states[target].path = source, loop.keep()
            more = turn.trail.advance()
    return not turn.trail.overflowed
