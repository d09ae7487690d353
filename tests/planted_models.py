"""A model for each transformation. As a script, it fits one and prints what it found as JSON."""

import json
import math
import sys
import warnings

import numpy as np

import lazymc as lm
from lazymc import Bernoulli, Beta, Binomial, Gamma, Normal, Poisson, Uniform, observe, sample

YS = np.random.default_rng(1).normal([0.0, 2.0, 0.0] * 40)


def matrix(ys):
    slopes = np.zeros((2, 2))
    for i in range(2):
        for j in range(2):
            slopes[i, j] = sample(Normal(0, 2))
    observe(Normal(np.array([[1.0, 0.5], [0.0, 1.0]]) @ slopes, 1), ys[:4].reshape(2, 2))
    return slopes[0, 1]


def hierarchy(ys):
    spread, centre = sample(Uniform(0.2, 4)), sample(Normal(0, 2))
    for y in ys[:5]:
        observe(Normal(sample(Normal(centre, spread)), 0.5), y)
    return spread + centre


def pairs(ys):
    rate, chance = sample(Gamma(2, rate=1)), sample(Beta(2, 2))
    observe(Poisson(3 * rate), 4)
    observe(Binomial(6, chance), 4)
    return rate + 5 * chance


def restaurant(ys):
    next_table, mean, tables = lm.crp(1.0), lm.mem(lambda table: sample(Normal(0, 2))), []
    for y in ys[:40]:
        table = next_table()
        observe(Normal(mean(table), 1), y)
        tables.append(table)
    return len(set(tables))


def hidden_states(ys):
    on, count = False, 0
    for y in ys[:30]:
        on = sample(Bernoulli(0.6)) and (on or sample(Bernoulli(0.3)))
        observe(Normal(2.0 * on, 1), y)
        count += on
    return count


def random_effects(ys):
    total = 0.0
    for y in ys[:10]:
        effect = sample(Uniform(-3, 3)) * (1 + sample(Bernoulli(0.1)))
        observe(Normal(effect, 0.5), y)
        total += (effect - y) ** 2
    return total


def mixture(ys):
    share = sample(Uniform(0, 1))
    for y in ys:
        observe(Normal(2.0 * sample(Bernoulli(share)), 1), y)
    return share


def smooth(ys):
    log_rates = sample(Normal(0, 1), size=12)
    observe(Poisson(np.exp(log_rates)), np.round(np.abs(ys[:12])))
    return log_rates.sum()


def coins(ys):
    heads = sample(Bernoulli(0.3)) + sample(Bernoulli(0.3)) + sample(Bernoulli(0.3))
    lm.factor(-math.sqrt(heads))
    return heads


def fit(name, entry, **options):
    """An estimate, its standard error, and whether it converged."""
    if entry == "evidence":
        found = lm.evidence(globals()[name], YS, workers=1, **options)
        return found.log_evidence, found.error / 4, found.converged
    post = lm.infer(globals()[name], YS, workers=1, **options)
    return post.mean(), post.mcse(), post.converged


if __name__ == "__main__":
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = fit(*sys.argv[1:], seed=1)
    print(json.dumps([*map(float, found), [str(each.message) for each in caught]]))
