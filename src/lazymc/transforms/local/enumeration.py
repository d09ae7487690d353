"""Draws all the discrete choices of a loop at once, by forward filtering and backward sampling.

The states are the values that the carried variables can take. With none, this is Gibbs sampling of
each iteration. As in the beam sampler (Van Gael, Saatci, Teh and Ghahramani 2008), a random floor
under each iteration's prior makes its paths finite. Here the floor is uniform below
`min(prior, COMMON)`, so a common path is always listed.
"""

import math
from dataclasses import dataclass
from typing import Any

from lazymc.language.rng import Rng
from lazymc.transforms.local.loop import Loop, Path
from lazymc.transforms.local.turn import LISTING

LOG_COMMON = math.log(0.01)
LOWEST_FLOOR = -600.0  # coordinates do not reach the values that are rarer
# Given the floors, the listing does not depend on the present choices, so it may give up at will.
MOST_STATES, MOST_PATHS = 64, 4096  # of one iteration


@dataclass
class State:
    """The paths that lead to one state: their mass, `total * exp(top)`, and one drawn by mass."""

    top: float
    total: float
    source: int  # the state that the drawn path starts from
    path: Path

    def takes(self, log_mass: float, rng: Rng) -> bool:
        """Count one more path, and say whether it is now the drawn one."""
        if log_mass > self.top:
            self.total, self.top, mass = self.total * math.exp(self.top - log_mass), log_mass, 1.0
        else:
            mass = math.exp(log_mass - self.top)
        self.total += mass
        return rng.uniform() * self.total < mass

    def log_mass(self) -> float:
        return self.top + math.log(self.total)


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
        log_ceiling = min(loop.paths[index].log_prior, LOG_COMMON)
        turn.log_floor = log_ceiling + math.log(turn.rng.uniform())
        end = len(states)
        if turn.log_floor < LOWEST_FLOOR or not extend(loop, index, states, carried, first):
            return math.nan
        if len(states) == end:
            return -math.inf
        first = end
    last = State(-math.inf, 0.0, first, loop.paths[0])
    for source in range(first, len(states)):
        if last.takes(states[source].log_mass(), turn.rng):
            last.source = source
    state = states[last.source]
    for index in range(len(loop.items) - 1, start - 1, -1):
        loop.paths[index] = state.path
        state = states[state.source]
    return last.log_mass() + LOG_COMMON * (len(loop.items) - start)


def extend(loop: Loop, index: int, states: list[State], carried: list[Any], first: int) -> bool:
    """Add the states that an iteration leads to, from those since `first`; False to give up."""
    turn, end, count = loop.turn, len(states), 0
    for source in range(first, end):
        log_start, more = states[source].log_mass(), True
        while more:
            count += 1
            if count > MOST_PATHS or len(states) > end + MOST_STATES:
                return False
            if loop.play(index, carried[source]):
                log_mass = log_start + log_weight(loop)
                target = end
                while target < len(states) and carried[target] != loop.handed[0]:
                    target += 1
                if target == len(states):
                    states.append(State(log_mass, 1.0, source, loop.keep()))
                    carried.append(loop.handed[0])
                elif states[target].takes(log_mass, turn.rng):
                    states[target].source, states[target].path = source, loop.keep()
            more = turn.next_trail()
    return True


def log_weight(loop: Loop) -> float:
    """The prior of the latest path, times its weight, times the density of the floor under it."""
    turn = loop.turn
    return max(turn.log_prior - LOG_COMMON, 0.0) + turn.sweep.beta * turn.new.logw
