"""The implicit Runge-Kutta method Radau IIA, of order 5, for stiff equations.

It follows section IV.8 of Hairer and Wanner (1996), "Solving ordinary differential equations II".
The increments `Z` of the three stages are found by a simplified Newton iteration. On the variables
`W = T⁻¹ Z`, that parts into one real linear system and one complex one.
"""

import math
from typing import Any

import numpy as np

from lazymc.ode.factors import blank_factors
from lazymc.ode.problem import Problem
from lazymc.ode.vectors import combine, copy, elements, items, row

ROOT = math.sqrt(6)
NODES = ((4 - ROOT) / 10, (4 + ROOT) / 10, 1.0)
ERROR = ((-13 - 7 * ROOT) / 3, (-13 + 7 * ROOT) / 3, -1 / 3)


def transformation() -> tuple[Any, Any, Any]:
    """`T`, its inverse, and `T⁻¹ A⁻¹ T`, which is block diagonal; `A` is the method's matrix."""
    nodes, powers = np.array(NODES)[:, None], np.arange(3)
    inverse = nodes**powers @ np.linalg.inv(nodes ** (powers + 1) / (powers + 1))
    values, vectors = np.linalg.eig(inverse)
    paired, real, _ = (vectors / vectors[-1]).T[np.argsort(values.imag)]
    forth = np.column_stack([real.real, paired.real, paired.imag])
    back = np.linalg.inv(forth)
    matrices = (forth, back, back @ inverse @ forth)
    return tuple(tuple(map(tuple, x.round(14).tolist())) for x in matrices)  # type: ignore[return-value]


TO_Z, TO_W, BLOCKS = transformation()
GAMMA, ALPHA, BETA = BLOCKS[0][0], BLOCKS[1][1], BLOCKS[2][1]  # the parts of the eigenvalues
MOST_ITERATIONS = 7
NEWTON_TOLERANCE = 0.01  # of the error that a step may have
SLOW_RATE = 1e-3  # of an iteration that takes three turns, after which the Jacobian is renewed
LEAST_FACTOR, MOST_FACTOR = 0.2, 8.0
WORTH_FACTORISING = 1.2  # a step that would grow by less keeps its size, and so its factors
RELATIVE_NUDGE = 1.5e-8  # the root of the precision, which is best for a forward difference


class Radau:
    """A `Method` for stiff equations. The Jacobian comes from differences."""

    order = 3

    def __init__(self, slope: Any, problem: Problem) -> None:
        size, count = len(problem.y0), len(problem.atol)
        self.slope, self.problem = slope, problem
        self.y, self.f = problem.y0.copy(), np.empty(size)
        self.old, self.stage, self.error = np.empty(size), np.empty(size), np.empty(size)
        self.z, self.w, self.slopes = np.empty((3, size)), np.empty((3, size)), np.empty((3, size))
        self.changes = np.empty((3, size))
        self.last_z, self.last_h = np.zeros((3, size)), math.inf  # of the last step taken
        self.jacobian = np.empty((count, count))  # by columns
        self.real = blank_factors(count, None)  # of GAMMA / h - J
        self.complex = blank_factors(count, np.empty((count, count)))  # with ALPHA + i BETA
        self.factorised_for = 0.0  # the step, or 0
        self.renewing, self.fresh = True, False  # whether the Jacobian is due, or is of this state

    def attempt(self, t: float, h: float, retrying: bool) -> tuple[bool, float]:
        if self.renewing:
            self.differentiate(t)
        if not abs(h - self.factorised_for) < 1e-6 * abs(h):  # the time has rounded it
            self.real.factorise(self.jacobian, (GAMMA / h, None))
            self.complex.factorise(self.jacobian, (ALPHA / h, BETA / h))
            self.factorised_for = h
        iterations, rate = self.iterate(t, h)
        if iterations == 0:
            self.renewing = not self.fresh
            return False, 0.5
        error = self.estimate_error(t, h, retrying)
        safety = 0.9 * (2 * MOST_ITERATIONS + 1) / (2 * MOST_ITERATIONS + iterations)
        factor = MOST_FACTOR if error == 0 else safety / math.sqrt(math.sqrt(error))
        if not error < 1:
            return False, max(LEAST_FACTOR, factor)
        self.slope(t + h, self.stage, row(self.slopes, 0))
        copy(items(self.f), row(self.slopes, 0), len(self.f))
        self.old, self.y, self.stage = self.y, self.stage, self.old
        self.last_z, self.z, self.last_h = self.z, self.last_z, h
        self.renewing, self.fresh = iterations > 2 and rate > SLOW_RATE, False
        if not self.renewing and 1 <= factor < WORTH_FACTORISING:
            return True, 1.0
        return True, min(factor, 1.0 if retrying else MOST_FACTOR)

    def interpolate(self, x: float, h: float, out: Any) -> None:
        combine(out, items(self.old), 1.0, lagrange_weights(x), self.last_z)

    def differentiate(self, t: float) -> None:
        y, stage, nudged = items(self.y), items(self.stage), row(self.slopes, 0)
        count = len(self.jacobian)
        copy(stage, y, len(self.y))
        for j in range(count):
            stage[j] += RELATIVE_NUDGE * max(abs(y[j]), self.problem.atol[j] / self.problem.rtol)
            self.slope(t, self.stage, nudged)
            for i in elements(count):
                row(self.jacobian, j)[i] = (nudged[i] - items(self.f)[i]) / (stage[j] - y[j])
            stage[j] = y[j]
        self.renewing, self.fresh, self.factorised_for = False, True, 0.0

    def iterate(self, t: float, h: float) -> tuple[int, float]:
        """Find `z`. Returns the number of iterations, or 0 if they fail, and their rate."""
        y, z, w, size = items(self.y), self.z, self.w, len(self.y)
        for k in range(3):  # from the polynomial of the last step
            a, b, c = lagrange_weights(1 + NODES[k] * h / self.last_h)
            combine(row(z, k), None, 1.0, (a, b, c - 1), self.last_z)
        transform(w, TO_W, z)
        last = 0.0
        for iteration in range(1, MOST_ITERATIONS + 1):
            for k in range(3):
                for i in elements(size):
                    items(self.stage)[i] = y[i] + row(z, k)[i]
                self.slope(t + NODES[k] * h, self.stage, row(self.slopes, k))
            change = self.improve(h)
            rate = change / last if last else 0.0
            if not (change < math.inf and rate < 1):
                break
            left = rate / (1 - rate) * change  # the sum of the changes to come
            if (last or change < 1e-3 * NEWTON_TOLERANCE) and left < NEWTON_TOLERANCE:
                return iteration, rate
            last = change
        return 0, 1.0

    def improve(self, h: float) -> float:
        """One iteration, given the slopes at the stages. Returns the size of the change."""
        w, changes, y, size, total = self.w, self.changes, items(self.y), len(self.y), 0.0
        transform(changes, TO_W, self.slopes)
        for k in range(3):
            combine(row(changes, k), row(changes, k), -1 / h, BLOCKS[k], w)
        self.real.solve((row(changes, 0), None), size)
        self.complex.solve((row(changes, 1), row(changes, 2)), size)
        for k in range(3):
            norm = self.problem.norm(row(changes, k), y, items(self.stage))
            total += norm * norm
            for i in elements(size):
                row(w, k)[i] += row(changes, k)[i]
        transform(self.z, TO_Z, w)
        return math.sqrt(total / 3)

    def estimate_error(self, t: float, h: float, retrying: bool) -> float:
        """By a formula of order 3, with its stiff parts damped. It leaves the end in `stage`."""
        y, stage, size = items(self.y), items(self.stage), len(self.y)
        error = self.damped_error(items(self.f), h)
        if retrying and error > 1:  # the first estimate does not vanish for a very stiff part
            for i in elements(size):
                stage[i] = y[i] + items(self.error)[i]
            self.slope(t, self.stage, row(self.slopes, 0))
            error = self.damped_error(row(self.slopes, 0), h)
        return error

    def damped_error(self, slope: Any, h: float) -> float:
        y, stage, error = items(self.y), items(self.stage), items(self.error)
        combine(error, slope, 1 / h, ERROR, self.z)
        self.real.solve((error, None), len(self.jacobian))
        for i in elements(len(self.y)):
            stage[i] = y[i] + row(self.z, 2)[i]
        return self.problem.norm(error, y, stage)


def transform(out: Any, matrix: Any, rows: Any) -> None:
    for k in range(3):
        combine(row(out, k), None, 1.0, matrix[k], rows)


def lagrange_weights(x: float) -> tuple[float, float, float]:
    """Of the three increments, in the cubic through them that is 0 at the start of the step."""
    a, b, c = NODES
    return (
        x * (x - b) * (x - c) * (1 / (a * (a - b) * (a - c))),
        x * (x - a) * (x - c) * (1 / (b * (b - a) * (b - c))),
        x * (x - a) * (x - b) * (1 / (c * (c - a) * (c - b))),
    )
