"""emcee on garch11: a vectorised NumPy density, and differential-evolution moves."""

from collections.abc import Callable

import emcee
import numpy as np

from peers.protocol import Array, Chain, Job, drive, until

WALKERS = 256
START_LOW, START_HIGH = [4, 0.5, 0.1, 0.1], [6, 2, 0.5, 0.5]  # near the posterior


def garch11(points: Array, y: Array, sigma1: Array) -> Array:
    mu, alpha0, alpha1, beta1 = np.ascontiguousarray(points.T)
    squares = (y[:, None] - mu) ** 2
    variances = np.vstack([np.full(len(points), sigma1**2), alpha0 + alpha1 * squares[:-1]])
    for t in range(1, len(y)):
        variances[t] += beta1 * variances[t - 1]
    inside = (points[:, 1:] > 0).all(axis=1) & (alpha1 + beta1 < 1)
    return np.where(inside, -0.5 * (np.log(variances) + squares / variances).sum(axis=0), -np.inf)


def prepare(job: Job) -> Callable[[int], Chain]:
    np.seterr(all="ignore")

    def chain(seed: int) -> Chain:
        np.random.seed(seed)  # emcee copies the global generator
        points = np.random.uniform(START_LOW, START_HIGH, (WALKERS, 4))
        sampler = emcee.EnsembleSampler(
            WALKERS, 4, garch11, kwargs=job.arrays(), moves=emcee.moves.DEMove(), vectorize=True
        )
        states = sampler.sample(points, iterations=None, thin_by=job.thin, store=False)
        rows = [next(states).coords.copy() for _ in until(job.seconds)]
        return Chain(np.array(rows), len(rows) * job.thin * WALKERS, burn=0.2)

    return chain


if __name__ == "__main__":
    drive(prepare)
