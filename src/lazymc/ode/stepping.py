"""Takes the steps of a method from the start of a problem to its end, choosing their sizes."""

import math
from typing import Any, Protocol

import numpy as np

from lazymc.compiler.interception import direct
from lazymc.ode.dormand_prince import DormandPrince
from lazymc.ode.problem import BAD_START, SOLVED, STEP_VANISHED, TOO_MANY_STEPS, Problem, Solution
from lazymc.ode.radau import Radau
from lazymc.ode.vectors import copy, items, row


class Method(Protocol):
    """It is made from a problem and `slope(t, y, out)`, which fills the `items` of a vector."""

    order: int  # of its estimate of the error
    slope: Any
    y: Any  # the present state
    f: Any  # the slope there, which is filled in for it at the start

    def attempt(self, t: float, h: float, retrying: bool) -> tuple[bool, float]:
        """Take a step if its error is small enough. Says whether, and a factor for the next one."""

    def interpolate(self, x: float, h: float, out: Any) -> None:
        """Give the state at a share of the step that has just been taken."""


class Stepping:
    """If the slope raises a `Signal`, `finish` may be called again, and takes the same steps."""

    def __init__(self, method: Method, problem: Problem) -> None:
        self.method, self.problem = method, problem
        self.direction = 1.0 if problem.end >= problem.start else -1.0
        self.t, self.size = problem.start, 0.0  # of the next step
        self.begun = self.retrying = False
        self.tries, self.tries_then = 0, 0  # in all, and when one of the times was last reached
        self.rows, self.reached = np.empty((len(problem.times), len(problem.y0))), 0
        self.steps: list[float] = []
        self.status = SOLVED

    def finish(self) -> None:
        if not self.begun:
            self.begin()
        while self.t != self.problem.end and self.status == SOLVED:
            self.step()

    def solution(self) -> Solution:
        y = self.method.y
        steps = np.array(self.steps, dtype=float).reshape(-1, 1 + len(y))
        return Solution(self.rows[: self.reached], steps, self.status, self.t, y, self.tries)

    def begin(self) -> None:
        method, problem = self.method, self.problem
        method.slope(self.t, method.y, items(method.f))
        if not np.isfinite(method.f[: len(problem.atol)]).all():
            self.status = BAD_START
        elif self.t != problem.end:
            self.size = problem.first_step or self.first_size()
        while self.reached < len(problem.times) and problem.times[self.reached] == self.t:
            copy(row(self.rows, self.reached), items(method.y), len(method.y))
            self.reached += 1
        self.keep()
        self.begun = True

    def first_size(self) -> float:
        """The rule of section II.4 of Hairer, Nørsett and Wanner (1993)."""
        method, problem, y = self.method, self.problem, items(self.method.y)
        length = abs(problem.end - problem.start)
        size, speed = problem.norm(y, y, y), problem.norm(items(method.f), y, y)
        trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, length)
        if not trial > 0:  # the speed has overflowed
            return 0.0
        h, later = trial * self.direction, np.empty(len(method.y))
        method.slope(self.t + h, method.y + h * method.f, items(later))
        rate = max(speed, problem.norm(items(later - method.f), y, y) / trial)
        if rate <= 1e-15:
            return min(100 * trial, max(1e-6, trial * 1e-3), length)
        return min(100 * trial, math.pow(0.01 / rate, 1 / (method.order + 1)), length)

    def step(self) -> None:
        method, problem, t, direction = self.method, self.problem, self.t, self.direction
        least, size = 10 * abs(math.nextafter(t, direction * math.inf) - t), self.size
        if not self.retrying:
            size = min(max(size, least), problem.longest_step)
        if not size >= least or self.tries - self.tries_then >= problem.most_steps:
            self.status = TOO_MANY_STEPS if size >= least else STEP_VANISHED
            return
        later = t + direction * size
        if direction * (later - problem.end) > 0:
            later = problem.end
        h, times = later - t, problem.times
        taken, factor = method.attempt(t, h, self.retrying)
        self.size, self.retrying, self.tries = abs(h) * factor, not taken, self.tries + 1
        if taken:
            self.t = later
            while self.reached < len(times) and direction * (times[self.reached] - later) <= 0:
                method.interpolate((times[self.reached] - t) / h, h, row(self.rows, self.reached))
                self.reached, self.tries_then = self.reached + 1, self.tries
            self.keep()

    def keep(self) -> None:
        if self.problem.keeps_steps:
            self.steps.append(self.t)
            self.steps.extend(self.method.y.tolist())


def stepping(slope: Any, problem: Problem, stiff: bool) -> Stepping:
    if stiff:
        return Stepping(Radau(slope, problem), problem)
    return Stepping(DormandPrince(slope, problem), problem)


@direct
def solve_plainly(slope: Any, problem: Problem, stiff: bool) -> Solution:
    steps = stepping(slope, problem, stiff)
    steps.finish()
    return steps.solution()


def solve(slope: Any, problem: Problem, stiff: bool) -> Solution:
    """On a gradient's tape, `autodiff.odes` takes the place of this."""
    return solve_plainly(slope, problem, stiff)
