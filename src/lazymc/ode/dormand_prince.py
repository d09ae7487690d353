"""The explicit Runge-Kutta pair of orders 5 and 4 of Dormand and Prince (1980).

The interpolant is Shampine's (1986). Both, and the control of the step, are as in SciPy's `RK45`,
so that a compiled `solve_ivp` takes the same steps.
"""

from typing import Any

import numpy as np

from lazymc.ode.problem import Problem
from lazymc.ode.vectors import combine, copy, items, row

STAGES = (  # the share of the step at which each lies, and the weights of the slopes before it
    (1 / 5, (1 / 5,)),
    (3 / 10, (3 / 40, 9 / 40)),
    (4 / 5, (44 / 45, -56 / 15, 32 / 9)),
    (8 / 9, (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729)),
    (1.0, (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656)),
    (1.0, (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)),
)
ERROR = (-71 / 57600, 0.0, 71 / 16695, -71 / 1920, 17253 / 339200, -22 / 525, 1 / 40)
INTERPOLANT = (  # the weight of each slope at a share x of the step: the factors of x to x**4
    (1.0, -8048581381 / 2820520608, 8663915743 / 2820520608, -12715105075 / 11282082432),
    (0.0, 0.0, 0.0, 0.0),
    (0.0, 131558114200 / 32700410799, -68118460800 / 10900136933, 87487479700 / 32700410799),
    (0.0, -1754552775 / 470086768, 14199869525 / 1410260304, -10690763975 / 1880347072),
    (0.0, 127303824393 / 49829197408, -318862633887 / 49829197408, 701980252875 / 199316789632),
    (0.0, -282668133 / 205662961, 2019193451 / 616988883, -1453857185 / 822651844),
    (0.0, 40617522 / 29380423, -110615467 / 29380423, 69997945 / 29380423),
)
SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.9, 0.2, 10.0


class DormandPrince:
    """A `Method` for equations that are not stiff."""

    order = 4

    def __init__(self, slope: Any, problem: Problem) -> None:
        size = len(problem.y0)
        self.slope, self.problem = slope, problem
        self.y, self.f = problem.y0.copy(), np.empty(size)
        self.other = np.empty(size)  # a stage; after a step, the state before it
        self.slopes, self.error = np.empty((len(ERROR), size)), np.empty(size)

    def attempt(self, t: float, h: float, retrying: bool) -> tuple[bool, float]:
        y, stage, slopes, count = self.y, self.other, self.slopes, 1
        copy(row(slopes, 0), items(self.f), len(y))
        for share, weights in STAGES:
            combine(items(stage), items(y), h, weights, slopes)
            self.slope(t + share * h, stage, row(slopes, count))
            count += 1
        combine(items(self.error), None, h, ERROR, slopes)
        error = self.problem.norm(items(self.error), items(y), items(stage))
        factor = MOST_FACTOR if error == 0 else SAFETY * error**-0.2
        if not error < 1:
            return False, max(LEAST_FACTOR, factor)
        self.y, self.other = stage, y
        copy(items(self.f), row(slopes, count - 1), len(y))
        return True, min(factor, 1.0 if retrying else MOST_FACTOR)

    def interpolate(self, x: float, h: float, out: Any) -> None:
        weights = tuple(x * (a + x * (b + x * (c + x * d))) for a, b, c, d in INTERPOLANT)
        combine(out, items(self.other), h, weights, self.slopes)
