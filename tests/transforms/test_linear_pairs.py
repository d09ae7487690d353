"""Gamma rates under Poisson counts, and beta chances under binomial ones."""

import math
import re

import numpy as np
import pytest
from checking import TOLERANCE, assert_matches_reference, assert_means, problem
from integrating import marginal_traces, notes_on
from scipy import integrate, stats

import lazymc as lm
from lazymc import Bernoulli, Beta, Binomial, Gamma, Normal, Poisson, observe, sample
from lazymc.transforms.conjugacy.conjugates import log_rising


def counts_and_flips(exposures, counts, flips):
    rate = sample(Gamma(2.5, scale=2.0))
    observe(Poisson(exposures * rate / 2), counts)
    observe(Poisson(rate), 70)
    chances = sample(Beta(np.array([0.7, 2.0]), 3.0))
    observe(Bernoulli(chances[0]), flips)
    observe(Binomial(np.array([9, 200]), chances), [8, 90])
    return {"rate": rate, "first": chances[0], "second": chances[1]}


DATA = np.array([0.0, 1.5, 2.0]), np.array([0, 3, 11]), [True, False, False]
DENSITIES = {
    "rate": lambda x: (
        stats.gamma.pdf(x, 2.5, scale=2)
        * stats.poisson.pmf([*DATA[1], 70], [*DATA[0] * x / 2, x]).prod()
    ),
    "first": lambda p: stats.beta.pdf(p, 0.7, 3) * p * (1 - p) ** 2 * stats.binom.pmf(8, 9, p),
    "second": lambda p: stats.beta.pdf(p, 2, 3) * stats.binom.pmf(90, 200, p),
}


def moment(name, power):
    end = 100 if name == "rate" else 1
    return integrate.quad(lambda x: x**power * DENSITIES[name](x), 0, end, epsabs=0)[0]


def test_the_weight_equals_quadrature():
    truth = sum(math.log(moment(name, 0)) for name in DENSITIES)
    for trace in marginal_traces(counts_and_flips, *DATA):
        assert not trace.values
        assert trace.logw == pytest.approx(truth, rel=1e-8)


def test_the_draws_have_the_moments_of_the_posterior():
    post = lm.infer(counts_and_flips, *DATA, seed=1, native=True)
    assert [move.move for move in post.draws.acceptance] == ["exact draws"]
    for power in (1, 2):
        powers = post.map(lambda value, power=power: {k: x**power for k, x in value.items()})
        assert_means(powers, **{x: moment(x, power) / moment(x, 0) for x in DENSITIES})


def test_draws_that_round_to_the_edge_are_kept():
    def model():
        p = sample(Beta(1, 0.05))
        observe(Bernoulli(p), True)
        return {"at_edge": p > 1 - 1e-11}

    post = lm.infer(model, seed=1, native=True)
    assert [move.move for move in post.draws.acceptance] == ["exact draws"]
    truth = stats.beta.cdf(1e-11, 0.05, 2)
    assert abs(post.mean("at_edge") - truth) < TOLERANCE * post.mcse("at_edge")


@pytest.mark.parametrize("start", [0.01, 50.0, 9999.0, 1e4, 1e20])
def test_a_rising_factorial_does_not_cancel(start):
    truth = sum(math.log(start + i) for i in range(7))
    assert log_rising(start, 7.0) == pytest.approx(truth, rel=1e-11)


MISUSES = {
    "sum": lambda rate: observe(Poisson(rate + 1), 1),
    "chance": lambda rate: observe(Bernoulli(rate), 1),
    "mean": lambda rate: observe(Normal(rate, 1), 1),
    "sampled": lambda rate: sample(Poisson(rate)),
    "parent": lambda rate: sample(Gamma(1, rate=rate)),
    "bound": lambda rate: lm.condition(rate >= 1),
}


def rarely(use):
    rate = sample(Gamma(2, rate=1))
    observe(Poisson(rate), 3)
    if sample(Bernoulli(1e-9)):
        use(rate)


@pytest.mark.parametrize("name", MISUSES)
def test_another_use_on_a_rare_branch_is_found(name):
    notes = notes_on(rarely, MISUSES[name])
    assert re.match(r"Not integrated out: `rate`.\ntest_linear_pairs.py:\d+", notes), notes


def test_coal():
    model, args = problem("coal")
    post = lm.infer(model, *args, seed=1, native=True)
    assert post.origin.chains[0].engine.notes == ["Integrated out: `level`."]
    assert_matches_reference("coal", post)
