"""Chains with known properties, made without the library's samplers."""

import numpy as np
from scipy.signal import lfilter

from lazymc.draws.draws import Acceptance, Draws

SHAPE = (4, 2000)


def normals(seed, shape=SHAPE):
    return np.random.default_rng(seed).normal(size=shape)


def autoregression(seed, rho, shape=SHAPE):
    """Stationary standard normal chains, whose ESS per draw is (1 - rho) / (1 + rho)."""
    noise = normals(seed, shape)
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise, axis=1)


def draws_of(quantities, **fields):
    """Draws whose log weight and trace size give no trouble, unless `fields` say otherwise."""
    shape = np.shape(next(iter(quantities.values()))) if quantities else SHAPE
    calm = {
        "logw": np.zeros(shape),
        "log_joint": np.zeros(shape),
        "size": np.ones(shape, dtype=np.int64),
        "moved": np.ones(shape, dtype=bool),
    }
    return Draws(quantities, **(calm | fields))


def rectangle_walk(scale, steps, chains=4, seed=0):
    """Random-walk Metropolis for a rectangle around four points: draws, proposals and flags."""

    def logw(corners):
        x1, x2, y1, y2 = corners.T
        covers = (x1 <= 0.4) & (x2 >= 0.5) & (y1 <= 0.4) & (y2 >= 0.7)
        covers &= ((corners >= 0) & (corners <= 1)).all(axis=-1).T
        return np.where(covers, -4 * np.log(np.abs((x2 - x1) * (y2 - y1))), -np.inf).T

    rng = np.random.default_rng(seed)
    state = np.tile([0.0, 1.0, 0.0, 1.0], (chains, 1))
    history = []
    for _ in range(steps):
        proposal = state + scale * rng.normal(size=state.shape)
        accept = np.log(rng.random(chains)) < logw(proposal) - logw(state)
        state = np.where(accept[:, None], proposal, state)
        history.append((state, proposal, accept))
    states, proposals, accepted = (np.stack(part, axis=1) for part in zip(*history))
    draws = draws_of(
        dict(zip(["x1", "x2", "y1", "y2"], np.moveaxis(states, 2, 0))),
        logw=logw(states),
        moved=accepted,
        acceptance=(Acceptance(f"RandomWalk({scale})", accepted.size, int(accepted.sum())),),
        continuous=True,
    )
    return draws, proposals, accepted


def awkward_quantities(shape=SHAPE):
    """Independent draws of every kind of quantity."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    words = rng.choice(["<b>noun</b>", "$x_{$", "[red]verb"], shape, p=[0.6, 0.3, 0.1])
    return {
        "<script>": x,
        "$x_{": rng.random(shape) < 0.2,
        "count": rng.poisson(3, shape),
        "$word_{$": np.where(x > -1, words.astype(object), np.nan),
        "sometimes": np.where(x > 0, rng.normal(3, 1, shape), np.nan),
        "heavy": np.where(x > 2, np.inf, rng.standard_cauchy(shape)),
        "tiny": 1e-20 * rng.normal(size=shape),
        "offset": 1e12 + rng.normal(size=shape),
        "wide": rng.poisson(900, shape),
        "constant": np.full(shape, 0.25),
        "never": np.full(shape, np.nan),
    }
