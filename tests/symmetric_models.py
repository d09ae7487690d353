"""Models with symmetries, and with near misses, as different people would write them."""

import numpy as np

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    DiscreteUniform,
    Gamma,
    Normal,
    Poisson,
    Uniform,
    observe,
    sample,
)

YS = np.array([-4.2, -3.9, -3.6, 0.3, -0.2, 5.1, 4.7, 5.4])
TABLE = np.outer([1.0, -2.0, 0.5, 1.5, -1.0], [1.0, 0.8, -0.7]) + 0.1 * np.arange(15).reshape(5, 3)


def arrays(ys=YS, count=3):
    means = sample(Normal(0, 5), size=count)
    weights = sample(Dirichlet(np.ones(count)))
    for y in ys:
        observe(Normal(means[sample(Categorical(weights))], 1), y)
    return {"means": means, "low": means.min()}


def scalars():
    p = sample(Beta(2, 2))
    a, sa = sample(Normal(0, 5)), sample(Gamma(4, rate=2))
    b, sb = sample(Normal(0, 5)), sample(Gamma(4, rate=2))
    for y in YS:
        observe(Normal(a, sa) if sample(Bernoulli(p)) else Normal(b, sb), y)
    return a, b


def memoised():
    weights = sample(Dirichlet([1, 1, 1]))
    mean, sd = lm.mem(lambda k: sample(Normal(0, 5))), lm.mem(lambda k: sample(Gamma(4, rate=1)))
    for y in YS:
        z = sample(Categorical(weights))
        observe(Normal(mean(z), sd(z)), y)
    return [mean(k) for k in range(3)]


class Component:
    def __init__(self):
        self.mean = sample(Normal(0, 5))
        self.sd = sample(Gamma(4, rate=2))


def objects_beside_a_background():
    parts = [Component() for _ in range(3)]
    weights = sample(Dirichlet([5, 1, 1, 1]))
    observe(lm.MixtureOf([Normal(0, 9)] + [Normal(x.mean, x.sd) for x in parts], weights), YS)
    return parts[0].mean


def hidden_states():
    moves = [sample(Dirichlet(np.ones(3))) for _ in range(3)]
    means = [sample(Normal(0, 5)) for _ in range(3)]
    z = sample(DiscreteUniform(0, 2))
    for y in YS:
        z = sample(Categorical(moves[z]))
        observe(Normal(means[z], 1), y)
    return means


def two_states():
    on, rates = sample(Uniform(0, 1), size=2), sample(Gamma(2, rate=0.5), size=2)
    z = int(sample(Bernoulli(0.5)))
    for count in (1, 0, 2, 9, 11):
        z = int(sample(Bernoulli(on[z])))
        observe(Poisson(rates[z]), count)
    return rates


def peaks(count):
    if count == 0:
        return []
    return [(sample(Uniform(0, 7)), sample(Gamma(4, rate=1))), *peaks(count - 1)]


def recursion():
    found = peaks(sample(DiscreteUniform(3, 4)))
    observe(Normal(sum(h * np.exp(-((np.arange(8) - at) ** 2)) for at, h in found), 2), YS)
    return found[0]


def nearest_site():
    sites, levels = sample(Uniform(0, 7), size=4), sample(Normal(0, 5), size=4)
    drift = sample(Normal(0, 1), size=4)
    nearest = np.abs(np.arange(8)[:, None] - sites).argmin(axis=1)
    observe(Normal(levels[nearest] + np.tile(drift, 2), 1), YS)
    return levels


def one_factor(table=TABLE):
    loadings = sample(Normal(0, 1), size=table.shape[1])
    scores = sample(Normal(0, 1), size=table.shape[0])
    observe(Normal(np.outer(scores, loadings), 0.5), table)
    return {"loadings": loadings, "product": loadings[0] * loadings[1]}


def factors_in_loops():
    loadings = np.array([[sample(Normal(0, 1)) for _ in range(2)] for _ in range(3)])
    scores = sample(Normal(0, 1), size=(5, 2))
    offsets = sample(Normal(0, 1), size=3)
    observe(Normal(offsets + scores @ loadings.T, 0.5), TABLE)
    return loadings, sample(Normal(0, 1), size=2)


def spins():
    up = sample(Bernoulli(0.5), size=6)
    lm.factor(np.arange(1, 6) * (up[1:] == up[:-1]))
    return up


def unequal_priors():
    means = sample(Normal(np.array([-1.0, 1.0]), 5))
    observe(lm.MixtureOf([Normal(means[0], 1), Normal(means[1], 1)]), YS)
    return means


def regression():
    a, b, c = sample(Normal(0, 5)), sample(Normal(0, 5)), sample(Normal(0, 5))
    spread, effects = sample(Normal(0, 1)), sample(Normal(0, 1), size=8)
    xs = np.arange(8.0)
    observe(Normal(a + b * xs + c * xs**2 + np.exp(spread) * effects, 1), YS)
    return a, sample(Normal(0, 1), size=3)
