"""Models that rest on `Censored` and `LKJ`, with simulated data."""

import numpy as np

import lazymc as lm
from lazymc import Censored, HalfNormal, Normal, observe, sample


def survival(x, times, limits):
    shape, level, slope = sample(lm.LogNormal(0, 1)), sample(Normal(0, 3)), sample(Normal(0, 1))
    observe(Censored(lm.Weibull(shape, np.exp(level + slope * x)), high=limits), times)
    return {"shape": shape, "level": level, "slope": slope}


def survival_data(rows=600):
    """About half of the rows are censored, each at its own time."""
    rng = np.random.default_rng(1)
    x, limits = rng.normal(size=rows), rng.uniform(1, 4, rows)
    return x, np.minimum(np.exp(1 + 0.5 * x) * rng.weibull(1.5, rows), limits), limits


def tobit(x, y):
    level, slope, sd = sample(Normal(0, 3)), sample(Normal(0, 1)), sample(HalfNormal(2))
    observe(Censored(Normal(level + slope * x, sd), low=0), y)
    return {"level": level, "slope": slope, "sd": sd}


def tobit_data(rows=1200):
    """About half of the rows are censored."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    return x, np.maximum(rng.normal(0.8 * x, 1), 0)


def correlated(x, group, y):
    size = x.shape[1]
    mean, sd = sample(Normal(0, 2), size=size), sample(HalfNormal(1), size=size)
    corr, noise = sample(lm.LKJ(size, 2)), sample(HalfNormal(1))
    effects = sample(lm.MultivariateNormal(mean, corr * np.outer(sd, sd)), size=group.max() + 1)
    observe(Normal((effects[group] * x).sum(axis=1), noise), y)
    return {"mean": mean, "sd": sd, "corr": corr, "noise": noise}


def correlated_by_hand(x, group, y):
    """The same posterior, non-centred as in Stan."""
    size = x.shape[1]
    mean, sd = sample(Normal(0, 2), size=size), sample(HalfNormal(1), size=size)
    corr, noise = sample(lm.LKJ(size, 2)), sample(HalfNormal(1))
    z = sample(Normal(0, 1), size=(group.max() + 1, size))
    effects = mean + z @ (sd[:, None] * np.linalg.cholesky(corr)).T
    observe(Normal((effects[group] * x).sum(axis=1), noise), y)
    return {"mean": mean, "sd": sd, "corr": corr, "noise": noise}


def correlated_data(rows_each, groups=50, size=10):
    """An intercept and nine slopes for each group, with correlations that fade with distance."""
    rng = np.random.default_rng(1)
    sd, lags = np.linspace(1, 0.3, size), abs(np.arange(size)[:, None] - np.arange(size))
    root = np.linalg.cholesky(0.5**lags * np.outer(sd, sd))
    effects = rng.normal(size=size) + rng.normal(size=(groups, size)) @ root.T
    group = np.repeat(np.arange(groups), rows_each)
    x = np.column_stack([np.ones(len(group)), rng.normal(size=(len(group), size - 1))])
    return x, group, rng.normal((effects[group] * x).sum(axis=1), 1)
