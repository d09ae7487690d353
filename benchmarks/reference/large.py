"""Models with hundreds of continuous choices, and simulated data for them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazymc import Bernoulli, HalfNormal, Normal, Uniform, observe, sample

Data = dict[str, Any]


def logistic(X: Any, y: Any) -> Data:
    beta = sample(Normal(0, 1), size=X.shape[1])
    observe(Bernoulli(1 / (1 + np.exp(-(X @ beta)))), y)
    return {"beta": beta}


def logistic_data(rows: int = 5000, columns: int = 100) -> Data:
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    odds = np.exp(X @ rng.normal(0, 0.2, columns))
    return {"X": X, "y": (rng.uniform(size=rows) < odds / (1 + odds)).astype(int)}


def intercepts(group: Any, x: Any, y: Any) -> Data:
    mu, tau = sample(Normal(0, 5)), sample(HalfNormal(2))
    slope, sigma = sample(Normal(0, 5)), sample(HalfNormal(2))
    a = sample(Normal(mu, tau), size=group.max() + 1)
    observe(Normal(a[group] + slope * x, sigma), y)
    return {"mu": mu, "tau": tau, "slope": slope, "sigma": sigma, "a": a}


def intercepts_data(rows: int = 4000, groups: int = 400) -> Data:
    rng = np.random.default_rng(2)
    group, x = rng.permutation(np.arange(rows) % groups), rng.normal(size=rows)
    y = rng.normal(1, 0.7, groups)[group] + 0.5 * x + rng.normal(size=rows)
    return {"group": group, "x": x, "y": y}


def volatility(y: Any) -> Data:
    mu, phi, sigma = sample(Normal(0, 2)), sample(Uniform(-1, 1)), sample(HalfNormal(1))
    h = [sample(Normal(mu, sigma / math.sqrt(1 - phi * phi)))]
    for _ in range(len(y) - 1):
        h.append(sample(Normal(mu + phi * (h[-1] - mu), sigma)))
    observe(Normal(0, np.exp(np.array(h) / 2)), y)
    return {"mu": mu, "phi": phi, "sigma": sigma, "h": h}


def volatility_data(steps: int = 500) -> Data:
    rng, h = np.random.default_rng(3), [-1.0]
    for _ in range(steps - 1):
        h.append(rng.normal(-1 + 0.95 * (h[-1] + 1), 0.25))
    return {"y": rng.normal(0, np.exp(np.array(h) / 2))}


PROBLEMS: dict[str, tuple[Callable[..., Data], Callable[[], Data]]] = {
    "logistic": (logistic, logistic_data),
    "intercepts": (intercepts, intercepts_data),
    "volatility": (volatility, volatility_data),
}
