"""Small models that unfold step by step, with exact answers, and the means to filter them."""

import math

import numpy as np
from scipy import stats

import lazymc as lm
from lazymc import Bernoulli, Exponential, Normal, Poisson, condition, factor, observe, sample
from lazymc.inference.execution.engine import Engine
from lazymc.inference.particles.pilot import Pilot
from lazymc.inference.particles.survey import survey
from lazymc.language.model import Model

YS = np.array([0.9, 1.4, -0.3, 0.2, 2.1, 1.0, 0.4, -0.8, 0.6, 1.7])
PULL, NOISE = 0.7, 0.8


def loop(ys, second=0.0):
    drift, x, before = sample(Normal(0, 1)), 0.0, 0.0
    path = []
    for y in ys:
        x, before = sample(Normal(drift + PULL * x + second * before, 1)), x
        observe(Normal(x, NOISE), y)
        path.append(x)
    return {"drift": drift, "early": path[1], "last": x}


class Walk:
    def __init__(self, drift):
        self.drift, self.path = drift, [0.0]

    def see(self, y):
        self.path.append(sample(Normal(self.drift + PULL * self.path[-1], 1)))
        observe(Normal(self.path[-1], NOISE), y)


def by_object(ys):
    walk = Walk(sample(Normal(0, 1)))
    for y in ys:
        walk.see(y)


def by_stream(ys):
    drift = sample(Normal(0, 1))
    xs = lm.unfold(lambda x: sample(Normal(drift + PULL * x, 1)), 0.0)
    for y, x in zip(ys, xs[1:]):
        observe(Normal(x, NOISE), y)


def by_recursion(ys):
    drift = sample(Normal(0, 1))

    def rest(t, x):
        if t == len(ys):
            return 0
        x = sample(Normal(drift + PULL * x, 1))
        observe(Normal(x, NOISE), ys[t])
        return 1 + rest(t + 1, x)

    return rest(0, 0.0)


def gaussian_answer(pull=PULL, second=0.0):
    """The log likelihood at a drift of 0, and the posterior of the drift and the path."""
    count = len(YS)
    steps = np.linalg.inv(np.eye(count) - pull * np.eye(count, k=-1) - second * np.eye(count, k=-2))
    made = np.block([[1, np.zeros(count)], [steps.sum(axis=1, keepdims=True), steps]])
    prior, noise = made @ made.T, NOISE**2 * np.eye(count)
    gain = np.linalg.solve(prior[1:, 1:] + noise, prior[1:]).T
    log_likelihood = stats.multivariate_normal(cov=steps @ steps.T + noise).logpdf(YS)
    return log_likelihood, gain @ YS, prior - gain @ prior[1:]


SPANS = np.array([0.5, 2.0, 1.0, 0.3, 1.5, 0.8, 2.5, 1.2, 0.6])


def walk(ys):
    x = 0.0
    for y in ys:
        x = sample(Normal(x, 1))
        observe(Normal(x, 1), y)
    return {"last": x}


def walk_answers(ys):
    times = np.arange(1, len(ys) + 1)
    prior = np.minimum.outer(times, times)
    marginal = prior + np.eye(len(ys))
    log_evidence = stats.multivariate_normal(cov=marginal).logpdf(ys)
    return log_evidence, prior[-1] @ np.linalg.solve(marginal, ys)


def events(spans):
    """Each event of a Poisson process must pass a test, and then counts one and a half times."""
    rate, count = sample(Exponential(1)), 0
    for span in spans:
        time = sample(Exponential(rate))
        while time < span:
            condition(sample(Bernoulli(0.5)))
            factor(math.log(1.5))
            count += 1
            time += sample(Exponential(rate))
        factor(0.3 * math.log(rate))
    return {"rate": rate, "count": count}


def events_answer():
    """The shape and rate of the gamma posterior of the rate."""
    return 1 + 0.3 * len(SPANS), 1 + 0.25 * SPANS.sum()


COUNTS = np.array([2, 4, 1, 3, 0, 2, 5, 3, 2])


def matched(counts):
    """Counts that must be matched exactly, each of which raises the next one's rate."""
    rate, count = sample(Exponential(0.5)), 0
    for wanted in counts:
        count = sample(Poisson(rate * (1 + count / 4)))
        condition(count == wanted)
    return {"rate": rate}


def pilot_for(model, *args, size, tries=None, lag=-1):
    pilot = Pilot(Engine(Model(model, args), native=True), 1, math.inf)
    layout = survey(pilot)
    layout.sizes, layout.tries, layout.lag = [size], [tries or size], lag
    layout.most_work = 10**8
    return pilot
