"""BayesBay on `layers` and `voronoi`, from the prior and without parallel tempering.

The settings are the best of three short tries on each. A chain's `steps` are its forward calls.
"""

import random
import time
from collections.abc import Callable

import bayesbay as bb
import numpy as np
from bayesbay.discretization import Voronoi1D, Voronoi2D
from reference import parts
from scipy.spatial.distance import cdist

from peers.protocol import Chain, Job, drive

WARMUP, COOLING = 0.25, 0.2  # shares of the time


def layers(periods, velocities):
    speed = bb.prior.UniformPrior(
        "value", parts.SLOWEST, parts.FASTEST, 0.15, position=parts.DEPTHS
    )
    cells = Voronoi1D(
        "cells", vmin=0, vmax=150, perturb_std=10.0, n_dimensions_min=4, n_dimensions_max=15,
        parameters=[speed], birth_from="prior",
    )  # fmt: skip
    target = bb.likelihood.Target(
        "data", velocities, std_min=0.001, std_max=0.1, std_perturb_std=0.008
    )

    def interfaces(state):
        sites = state["cells"]["discretization"]
        return (sites[1:] + sites[:-1]) / 2

    def forward(state):
        try:
            return parts.dispersion(interfaces(state), state["cells"]["value"], periods)
        except parts.NoTrappedWave:
            return np.full(len(periods), 1e6)

    def report(state):
        return state["cells"]["value"][np.searchsorted(interfaces(state), [25, 50, 100])]

    return cells, target, forward, report


def voronoi(points, y):
    cells = Voronoi2D(
        "cells", vmin=[0, 0], vmax=[1, 1], perturb_std=0.05, n_dimensions_min=2,
        n_dimensions_max=30, parameters=[bb.prior.UniformPrior("value", -3, 3, 0.3)],
        birth_from="neighbour",
    )  # fmt: skip
    target = bb.likelihood.Target("data", y, std_min=0.1, std_max=2, std_perturb_std=0.06)

    def field(state, at):
        distances = cdist(at, state["cells"]["discretization"], "sqeuclidean")
        return state["cells"]["value"][distances.argmin(axis=1)]

    return cells, target, lambda x: field(x, points), lambda x: field(x, parts.PLACES)


# Each with the temperature from which its warm-up cools.
PROBLEMS = {"layers": (layers, 1.0), "voronoi": (voronoi, 3.0)}


def prepare(job: Job) -> Callable[[int], Chain]:
    setup, heat = PROBLEMS[job.workload]

    def chain(seed: int) -> Chain:
        random.seed(seed)
        np.random.seed(seed)
        start, calls, rows, warming = time.process_time(), 0, [], 0
        cells, target, forward, report = setup(*parts.PROBLEMS[job.workload][1])

        def counted(state):
            nonlocal calls
            calls += 1
            return forward(state)

        likelihood = bb.likelihood.LogLikelihood(targets=target, fwd_functions=counted)
        space = bb.parameterization.Parameterization(cells)
        (markov,) = bb.BayesianInversion(space, likelihood, n_chains=1, save_dpred=False).chains
        while (spent := (time.process_time() - start) / job.seconds) < 1:
            markov.temperature = heat ** max(0.0, 1 - spent / COOLING)
            markov.advance_chain(
                job.thin, burnin_iterations=10**12, verbose=False,
                begin_iteration=lambda _: None, end_iteration=lambda _: None,
            )  # fmt: skip
            state = markov.current_state
            rows.append([state["cells"].n_dimensions, state["data"].std, *report(state)])
            warming += spent < WARMUP
        return Chain(np.array(rows), calls, warming / len(rows))

    return chain


if __name__ == "__main__":
    drive(prepare)
