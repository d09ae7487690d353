"""nutpie's NUTS on PyMC models, compiled by Numba."""

import logging
import time
from collections.abc import Callable
from typing import Any

import nutpie
import pymc as pm
import pytensor.tensor as pt

from peers.protocol import Array, Chain, Job, drive

PILOT_DRAWS, LEAST_DRAWS, MOST_DRAWS = 1500, 1000, 100_000


def rectangle(x: Array, y: Array) -> list[Any]:
    """The edges are kept outside the points by their priors' bounds, so the density is smooth."""
    low = pm.Uniform("low", 0, [x.min(), y.min()])
    high = pm.Uniform("high", [x.max(), y.max()], 1)
    pm.Potential("fit", -len(x) * pt.log(high - low).sum())
    return [low[0], high[0], low[1], high[1]]


def kidscore_momiq(kid_score: Array, mom_iq: Array) -> list[Any]:
    beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", beta[0] + beta[1] * mom_iq, sigma, observed=kid_score)
    return [beta[0], beta[1], sigma]


# Each model, and whether it does better with a low-rank mass matrix.
MODELS: dict[str, tuple[Callable[..., list[Any]], bool]] = {
    "rectangle": (rectangle, False),
    "kidscore_momiq": (kidscore_momiq, True),
}


def prepare(job: Job) -> Callable[[int], Chain]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    build, low_rank = MODELS[job.workload]
    with pm.Model() as model:
        pm.Deterministic("out", pt.stack(build(**job.arrays())))
    compiled = nutpie.compile_pymc_model(model, var_names=["out"])

    def run(seed: int, draws: int) -> Chain:
        trace = nutpie.sample(
            compiled,
            draws=draws,
            chains=1,
            cores=1,
            seed=seed,
            progress_bar=False,
            save_warmup=False,
            low_rank_modified_mass_matrix=low_rank,
        )
        return Chain(trace.posterior["out"].values[0], draws)

    run(0, 10)  # its first call imports more
    start = time.process_time()
    run(0, PILOT_DRAWS)  # sizes the real runs, and is not charged
    # Tuning is much of the pilot's time, so a long run draws about twice as fast.
    draws = int(2 * PILOT_DRAWS * job.seconds / (time.process_time() - start))
    return lambda seed: run(seed, min(max(LEAST_DRAWS, draws), MOST_DRAWS))


if __name__ == "__main__":
    drive(prepare)
