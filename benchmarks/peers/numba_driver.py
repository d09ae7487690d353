"""Random-walk Metropolis in Numba, with a density written for each workload.

Each density drops its constants, takes what it can out of its loop, and may reorder arithmetic.
It still visits every observation, as the model does.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from peers.protocol import WALKS, Array, Chain, Job, drive, until

ROWS = 100  # between looks at the clock
# All of `fastmath` but its assumption that nothing is infinite.
fast = numba.njit(fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}, error_model="numpy")


@fast
def rectangle(point: Array, xs: Array, ys: Array) -> float:
    x1, x2, y1, y2 = point[0], point[1], point[2], point[3]
    if not (0 < x1 < x2 < 1 and 0 < y1 < y2 < 1):
        return -math.inf
    for i in range(len(xs)):
        if not (x1 <= xs[i] <= x2 and y1 <= ys[i] <= y2):
            return -math.inf
    return -len(xs) * math.log((x2 - x1) * (y2 - y1))


@fast
def garch11(point: Array, ys: Array, first_sd: Array) -> float:
    mu, alpha0, alpha1, beta1 = point[0], point[1], point[2], point[3]
    if not (alpha0 > 0 and alpha1 > 0 and beta1 > 0 and alpha1 + beta1 < 1):
        return -math.inf
    variance, total = first_sd[0] ** 2, 0.0
    for i in range(len(ys)):
        square = (ys[i] - mu) ** 2
        total += math.log(variance) + square / variance
        variance = alpha0 + alpha1 * square + beta1 * variance
    return -0.5 * total


@fast
def kidscore_momiq(point: Array, mom_iq: Array, kid_score: Array) -> float:
    intercept, slope, sigma = point[0], point[1], point[2]
    if not sigma > 0:
        return -math.inf
    squares = 0.0
    for i in range(len(mom_iq)):
        squares += (kid_score[i] - intercept - slope * mom_iq[i]) ** 2
    log_prior = -math.log(1 + (sigma / 2.5) ** 2)
    return float(log_prior - len(mom_iq) * math.log(sigma) - 0.5 * squares / sigma**2)


DENSITIES = {
    "rectangle": (rectangle, "x", "y"),
    "garch11": (garch11, "y", "sigma1"),
    "kidscore_momiq": (kidscore_momiq, "mom_iq", "kid_score"),
}


def prepare(job: Job) -> Callable[[int], Chain]:
    (density, *names), (scale, start) = DENSITIES[job.workload], WALKS[job.workload]
    data, size = tuple(np.atleast_1d(job.arrays()[name]) for name in names), len(start)

    @fast
    def walk(rng: Any, point: Array, thin: int, first: Array, second: Array) -> Array:
        rows, proposal = np.empty((ROWS, size)), np.empty(size)
        log_density = density(point, first, second)
        for row in range(ROWS):
            for _ in range(thin):
                for i in range(size):
                    proposal[i] = point[i] + scale * rng.standard_normal()
                proposed = density(proposal, first, second)
                ratio = proposed - log_density
                if ratio >= 0 or (ratio > -math.inf and rng.random() < math.exp(ratio)):
                    log_density = proposed
                    for i in range(size):
                        point[i] = proposal[i]
            for i in range(size):
                rows[row, i] = point[i]
        return rows

    def chain(seed: int) -> Chain:
        rng, point = np.random.default_rng(seed), np.array(list(start.values()))
        rows = np.concatenate([walk(rng, point, job.thin, *data) for _ in until(job.seconds)])
        return Chain(rows, len(rows) * job.thin)

    walk(np.random.default_rng(0), np.array(list(start.values())), 1, *data)  # compiles
    return chain


if __name__ == "__main__":
    drive(prepare)
