"""Gaussian random functions, drawn only where they are asked, given all earlier answers.

Each answer is one normal choice, in the function's own units, at an address made from its point.
The joint density of the answers is the same in any order of asking, so a move that holds values
keeps the function in place even if it changes that order.
"""

import math
from array import array
from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.primitives import compiled
from lazymc.distributions import Normal
from lazymc.distributions.definite import is_nearly_definite
from lazymc.errors import Arithmetic, brief, fail
from lazymc.language.addresses import here, sample
from lazymc.language.delayed import check_function, mem
from lazymc.language.ownership import in_order
from lazymc.language.run import current_run
from lazymc.processes.arguments import at_each, finite

THREADED = True
SAME_TIME = 1e-14  # times as close as this, relatively, differ by rounding only
JITTER = 1e-10  # the share added to each variance, which keeps the factorisation stable
INDEFINITE = 1e-6  # a variance that is negative by this share is not due to rounding


def wiener() -> Callable[[Any], Any]:
    """Standard Brownian motion, which is 0 at time 0 and runs both ways from there."""
    times, heights = [0.0], [0.0]

    def draw_height(t: float) -> float:
        after = bisect_left(times, t)
        left, right = max(after - 1, 0), min(after, len(times) - 1)
        near, far = (left, right) if t - times[left] < times[right] - t else (right, left)
        distance = abs(t - times[near])
        if distance <= SAME_TIME * abs(t):
            return heights[near]
        pull = 0.0 if near == far else distance / (times[right] - times[left])
        mean = heights[near] if near == far else (1 - pull) * heights[near] + pull * heights[far]
        height: float = sample(Normal(mean, math.sqrt(distance) * math.sqrt(1 - pull)))
        times.insert(after, t)
        heights.insert(after, height)
        return height

    height_at = in_order(here(), mem(draw_height))
    return lambda t: at_each(lambda one: height_at(finite("a time", one)), t)


def gaussian_process(cov: Callable[[Any, Any], float]) -> Callable[[Any], Any]:
    """A random function with mean 0 and covariance `cov(s, t)`.

    A point is a number, a tuple or any other key of `mem`. Each new one adds a row to a Cholesky
    factor, so n points cost n**3 / 6 multiplications.
    """
    check_function("gaussian_process", cov)
    points: list[Any] = []
    factor: Any = [] if compiled() else array("d")  # its lower triangle, row by row
    surprises: list[float] = []  # of each answer given those before, in standard deviations

    def draw_height(t: Any) -> float:
        variance = finite("a covariance", cov(t, t))
        if variance == 0:
            return 0.0
        row = solve_lower(factor, [finite("a covariance", cov(s, t)) for s in points])
        mean, unexplained = 0.0, variance * (1 + JITTER)
        for weight, surprise in zip(row, surprises):
            mean = mean + weight * surprise
            unexplained -= weight * weight
        if unexplained < -INDEFINITE * abs(variance):
            refuse_covariance(cov, [*points, t])
        sd = math.sqrt(max(unexplained, JITTER * variance))
        height: float = sample(Normal(mean, sd))
        row.append(sd)
        points.append(t)
        factor.extend(row)
        surprises.append((height - mean) / sd)
        return height

    height_at = in_order(here(), mem(draw_height))
    return lambda t: at_each(height_at, t)


def refuse_covariance(cov: Callable[[Any, Any], float], points: list[Any]) -> NoReturn:
    """Report a negative variance at the last point. Close points magnify rounding errors."""
    message = (
        f"`cov` is not positive definite: it leaves a negative variance at {brief(points[-1])}"
    )
    if not compiled() and is_nearly_definite([[cov(s, t) for s in points] for t in points]):
        fix = "add a little to the variance, as in `cov(s, t) + 1e-6 * (s == t)`."
        fail(f"{message}, by rounding", fix, Arithmetic.ROUNDING)
    fail(message)


def solve_lower(triangle: Any, values: list[float]) -> list[float]:
    """Solve a lower triangular system. Its right-hand side may be overwritten.

    BLAS rounds differently, which near points magnify, so it is left out of the run itself: there
    CPython must agree with compiled code.
    """
    if not compiled() and values and getattr(current_run(), "finished", False):
        from scipy.linalg.blas import dtpsv

        return list(dtpsv(len(values), np.frombuffer(triangle), values, trans=1).tolist())
    start = 0
    for i in range(len(values)):
        rest = values[i]
        for j in range(i):
            rest -= triangle[start + j] * values[j]
        values[i] = rest / triangle[start + i]
        start += i + 1
    return values
