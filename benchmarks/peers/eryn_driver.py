"""Eryn on `pulses` and `sinusoids`: Gaussian steps, and births from the prior.

The settings are the best of three or four short tries on each. A chain is a whole ensemble. On
`sinusoids` it is given a start at the two strong lines.
"""

from collections.abc import Callable

import numpy as np
from eryn.ensemble import EnsembleSampler
from eryn.moves import GaussianMove
from eryn.prior import ProbDistContainer, uniform_dist
from eryn.state import State
from reference import parts

from peers.protocol import Chain, Job, drive, until

np.in1d = np.isin  # Eryn 1.2.6 calls it, and NumPy 2.4 lacks it

WALKERS, LEAVES, WARMUP = 16, 8, 0.25


class Pulses:
    bounds = {"part": [(2.5, 3.5), (-1, 1), (0.01, 0.21)]}
    steps = {"part": [0.2, 0.012, 0.012]}
    start = None  # one pulse, from the prior
    temperatures = 4
    at = [200, 250, 325]

    @staticmethod
    def shapes(p, t):
        return p[:, :1] * np.exp(-((t - p[:, 1:2]) ** 2) / (2 * p[:, 2:] ** 2))


class Sinusoids:
    """A part is its amplitude's prior quantile, its frequency, and its phase at mid-record."""

    bounds = {"part": [(0, 1), (0.01, 0.5), (0, 2 * np.pi)], "noise": [(0.2, 3)]}
    steps = {"part": [0.0125, 1.5e-4, 0.03], "noise": [0.01]}
    start = {
        "part": [
            (-np.expm1(-((a / 0.7) ** 2)), f, (p + 100 * np.pi * f) % (2 * np.pi))
            for a, f, p in [(1.0, 0.113, 0.5), (0.6, 0.271, 2.0)]  # the two strong lines
        ],
        "noise": [(1.0,)],
    }
    temperatures = 1
    at = [100, 250, 400]

    @staticmethod
    def shapes(p, t):
        return (
            0.7
            * np.sqrt(-np.log1p(-p[:, :1]))
            * np.sin(2 * np.pi * p[:, 1:2] * (t - 50) + p[:, 2:])
        )


def ensemble(problem, t, y):
    """Yields the quantities of the cold walkers after each step."""
    names, noisy = list(problem.bounds), "noise" in problem.bounds
    temperatures = problem.temperatures

    def signals(p, owner, count, t):
        return (owner == np.arange(count)[:, None]) @ problem.shapes(p, t)

    def likelihood(params, groups):
        if not noisy:
            return -((signals(params, groups, groups.max() + 1, t) - y) ** 2).sum(axis=1) / 8
        noise = params[1][:, 0]
        squares = ((signals(params[0], groups[0], len(noise), t) - y) ** 2).sum(axis=1)
        return -len(y) * np.log(noise) - squares / (2 * noise**2)

    priors = {
        b: ProbDistContainer({i: uniform_dist(*ends) for i, ends in enumerate(problem.bounds[b])})
        for b in names
    }
    most = {b: LEAVES if b == "part" else 1 for b in names}
    periodic = {"periodic": {"part": {2: 2 * np.pi}, "noise": {}}} if noisy else {}
    sampler = EnsembleSampler(
        WALKERS,
        {b: len(problem.bounds[b]) for b in names},
        likelihood,
        priors,
        provide_groups=True,
        vectorize=True,
        tempering_kwargs={"ntemps": temperatures} if temperatures > 1 else {},
        branch_names=names,
        nbranches=len(names),
        nleaves_max=most,
        nleaves_min={b: int(b != "part") for b in names},
        rj_moves="together",
        moves=GaussianMove({b: np.diag(problem.steps[b]) ** 2 for b in names}),
        **periodic,
    )
    coords = {b: priors[b].rvs(size=(temperatures, WALKERS, most[b])) for b in names}
    inds = {b: np.zeros((temperatures, WALKERS, most[b]), bool) for b in names}
    for b in names:
        count = len(problem.start[b]) if problem.start else 1
        inds[b][:, :, :count] = True
        if problem.start:
            coords[b][:, :, :count] = problem.start[b]
    for state in sampler.sample(State(coords, inds=inds), iterations=10**9, store=False):
        part = state.branches["part"]
        alive = part.inds[0]
        noise = [state.branches["noise"].coords[0, :, 0]] if noisy else []
        at = signals(part.coords[0][alive], np.nonzero(alive)[0], WALKERS, t[problem.at])
        yield np.column_stack([alive.sum(axis=1), *noise, at])


def prepare(job: Job) -> Callable[[int], Chain]:
    problem = {"pulses": Pulses, "sinusoids": Sinusoids}[job.workload]

    def chain(seed: int) -> Chain:
        np.random.seed(seed)
        steps = ensemble(problem, *parts.PROBLEMS[job.workload][1])
        rows = np.array([next(steps) for _ in until(job.seconds)])
        return Chain(rows, len(rows) * WALKERS * problem.temperatures, WARMUP)

    return chain


if __name__ == "__main__":
    drive(prepare)
