"""Reversible jump in Numba, with a likelihood written by hand for each of three problems.

Every part, and the noise, is a point of the unit cube with a uniform prior. A likelihood is
`fit(u, k, noise, data, out)`. It fills `out` with the quantities unless that is empty.
"""

import math
import time
from collections.abc import Callable

import numpy as np
from numba import njit
from reference import parts

from peers.protocol import Chain, Job, drive

WARMUP, PILOT_DRAWS = 0.1, 1000


@njit
def propose(u, k, noise, fewest):
    """Changes u in place. Every move has a proposal and prior ratio of 1; k = -1 refuses."""
    most, d = u.shape
    move = np.random.random()
    if move < 0.2:
        if k == most:
            return -1, noise
        for c in range(d):
            u[k, c] = np.random.random()
        return k + 1, noise
    if move < 0.4:
        if k == fewest:
            return -1, noise
        j = np.random.randint(k)
        for c in range(d):
            u[j, c] = u[k - 1, c]
        return k - 1, noise
    scale = math.exp(np.random.uniform(-6.0, -0.7))
    if move < 0.45:
        noise += scale * np.random.randn()
        return (k if 0 < noise < 1 else -1), noise
    if k == 0:
        return -1, noise
    for _ in range(1 if move < 0.85 else 2):
        j, only = np.random.randint(k), np.random.randint(d + 1)
        for c in range(d):
            if only in (c, d):
                u[j, c] += scale * np.random.randn()
                if not 0 < u[j, c] < 1:
                    return -1, noise
    return k, noise


@njit
def jump(fit, data, fewest, most, d, betas, draws, thin, quantities, seed):
    """One tempered chain, started from the prior. Returns the draws at betas[0]."""
    np.random.seed(seed)
    rungs, nothing, new = len(betas), np.empty(0), np.empty((most, d))
    u, k, noise = np.empty((rungs, most, d)), np.zeros(rungs, np.int64), np.random.random(rungs)
    ll, held, out = np.full(rungs, -np.inf), np.arange(rungs), np.zeros((draws, quantities))
    for r in range(rungs):
        while ll[r] == -np.inf:
            u[r], k[r] = np.random.random((most, d)), np.random.randint(fewest, most + 1)
            ll[r] = fit(u[r], k[r], noise[r], data, nothing)
    for draw in range(draws):
        for rung in range(rungs):
            r = held[rung]
            for _ in range(thin):
                for j in range(k[r]):
                    for c in range(d):
                        new[j, c] = u[r, j, c]
                k2, noise2 = propose(new, k[r], noise[r], fewest)
                if k2 >= 0:
                    ll2 = fit(new, k2, noise2, data, nothing)
                    if math.log(np.random.random()) < betas[rung] * (ll2 - ll[r]):
                        k[r], noise[r], ll[r] = k2, noise2, ll2
                        for j in range(k2):
                            for c in range(d):
                                u[r, j, c] = new[j, c]
        for rung in range(draw % 2, rungs - 1, 2):
            a, b = held[rung], held[rung + 1]
            if math.log(np.random.random()) < (betas[rung] - betas[rung + 1]) * (ll[b] - ll[a]):
                held[rung], held[rung + 1] = b, a
        r = held[0]
        out[draw, 0] = k[r]
        fit(u[r], k[r], noise[r], data, out[draw, 1:])
    return out


@njit(fastmath=True)
def fit_pulses(u, k, noise, data, out):
    t, y = data
    signal, dt = np.zeros(len(t)), t[1] - t[0]
    for p in range(k):
        height, centre, width = 2.5 + u[p, 0], 2 * u[p, 1] - 1, 0.01 + 0.2 * u[p, 2]
        first = max(0, int((centre - 6.5 * width + 1) / dt))
        last = min(len(t), int((centre + 6.5 * width + 1) / dt) + 2)
        x, h = (t[first] - centre) / width, dt / width
        value, ratio, curve = (
            height * math.exp(-x * x / 2),
            math.exp(-x * h - h * h / 2),
            math.exp(-h * h),
        )
        for i in range(first, last):  # a Gaussian on an even grid, by recurrence
            signal[i] += value
            value *= ratio
            ratio *= curve
    if len(out):
        out[0], out[1], out[2] = signal[200], signal[250], signal[325]
    squares = 0.0
    for i in range(len(t)):
        squares += (y[i] - signal[i]) ** 2
    return -squares / 8


@njit(fastmath=True)
def fit_voronoi(u, k, noise, data, out):
    """Cell values are integrated out. The last four points are those reported, and have no data."""
    px, py, y, yy = data
    sigma, best, cell = 0.1 + 1.9 * noise, np.full(len(px), 9.0), np.zeros(len(px), np.int64)
    for p in range(k):
        sx, sy = u[p, 0], u[p, 1]
        for i in range(len(px)):
            distance = (px[i] - sx) ** 2 + (py[i] - sy) ** 2
            cell[i] = p if distance < best[i] else cell[i]
            best[i] = min(distance, best[i])
    count, total = np.zeros(k), np.zeros(k)
    for i in range(len(y)):
        count[cell[i]] += 1
        total[cell[i]] += y[i]
    ll, volume = -len(y) * math.log(sigma) - yy / (2 * sigma**2), 1.0
    for p in range(k):
        if count[p]:
            mean, width = total[p] / count[p], sigma * math.sqrt(2 / count[p])
            ll += (mean / width) ** 2
            inside = math.erfc((abs(mean) - 3) / width) - math.erfc((abs(mean) + 3) / width)
            volume *= inside * width * math.sqrt(np.pi) / 12
    if len(out):
        out[0] = sigma
        for c in range(4):
            p = cell[len(y) + c]
            value = 9.0 if count[p] else np.random.uniform(-3, 3)
            while abs(value) > 3:
                value = np.random.normal(total[p] / count[p], sigma / math.sqrt(count[p]))
            out[1 + c] = value
    return ll + math.log(volume + 1e-300)


@njit
def probit(p):
    x = math.log(p / (1 - p)) / 1.7
    x = math.copysign(min(abs(x), math.sqrt(-2 * math.log(min(p, 1 - p)))), x)
    for _ in range(50):  # Newton's method on the log of the nearer tail
        tail = math.erfc(abs(x) / math.sqrt(2)) / 2
        step = math.log(tail / min(p, 1 - p)) * tail * math.sqrt(2 * np.pi) * math.exp(x * x / 2)
        x = math.copysign(abs(x) + step, x)
        if abs(step) < 1e-7:
            break
    return x


@njit(fastmath=True)
def fit_mixture(u, k, noise, data, out):
    """Dirichlet weights are normalised exponentials. The last three points are those reported."""
    (x,) = data
    density, total = np.zeros(len(x)), 0.0
    for p in range(k):
        weight, mean, inverse = (
            -math.log(u[p, 0]),
            4 * probit(u[p, 1]),
            math.exp(0.3 - 0.5 * probit(u[p, 2])),
        )
        total += weight
        for i in range(len(x)):
            z = ((x[i] - mean) * inverse) ** 2 / 2
            if z < 30:
                density[i] += weight * inverse * math.exp(-z)
    scale, ll, product = 1 / (total * math.sqrt(2 * np.pi)), 0.0, 1.0
    for i in range(len(x) - 3):
        product *= density[i] * scale + 1e-30
        if product < 1e-200:
            ll, product = ll + math.log(product), 1.0
    for c in range(len(out)):
        out[c] = density[len(x) - 3 + c] * scale
    return ll + math.log(product)


def pulses(t, y):
    return fit_pulses, (t, y), 0, 8, 3, np.array([1, 0.55, 0.3])


def voronoi(points, y):
    px, py = np.vstack([points, parts.PLACES]).T.copy()
    return fit_voronoi, (px, py, y, y @ y), 2, 30, 2, np.array([1, 0.8, 0.64, 0.5])


def mixture(y):
    return fit_mixture, (np.append(y, [-3, 1, 5]),), 1, 10, 3, np.array([1.0])


# Each gives the leading arguments of `jump`.
SAMPLERS = {"pulses": pulses, "voronoi": voronoi, "mixture": mixture}


def prepare(job: Job) -> Callable[[int], Chain]:
    setup = SAMPLERS[job.workload](*parts.PROBLEMS[job.workload][1])

    def run(draws: int, seed: int) -> Chain:
        rows = jump(*setup, draws, job.thin, len(parts.quantities(job.workload)), seed)
        return Chain(rows, draws * job.thin * len(setup[-1]), WARMUP)

    run(1, 0)  # compiles
    start = time.process_time()
    run(PILOT_DRAWS, 0)
    draws = int(PILOT_DRAWS * job.seconds / (time.process_time() - start))
    return lambda seed: run(draws, seed)


if __name__ == "__main__":
    drive(prepare)
