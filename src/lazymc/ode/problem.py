"""An initial value problem, apart from its equation; and its solution."""

import math
from typing import Any

from lazymc.deferred import dataclass
from lazymc.ode.vectors import scaled_norm

SOLVED, BAD_START, STEP_VANISHED, TOO_MANY_STEPS = range(4)


@dataclass(frozen=True)
class Problem:
    """The state may be followed by its derivatives by some parameters, a block for each.

    Those follow the state's steps, and have no part in choosing them. Arrays are contiguous floats.
    """

    start: float
    end: float
    y0: Any
    times: Any  # at which the solution is wanted, in order from `start` to `end`
    rtol: float
    atol: Any  # for each element of the state
    most_steps: int  # from one of the times to the next
    longest_step: float = math.inf
    first_step: float = 0.0  # or 0, to have it chosen
    keeps_steps: bool = False  # whether the solution is to list the end of every step

    def norm(self, error: Any, old: Any, new: Any) -> float:
        return scaled_norm(error, old, new, self.rtol, self.atol)


@dataclass(frozen=True)
class Solution:
    rows: Any  # the state at each of the times that were reached
    steps: Any  # if they were kept: a row for the start and for each step, with its time first
    status: int
    t: float  # where it stopped
    y: Any
    tries: int  # steps, with those that were refused
