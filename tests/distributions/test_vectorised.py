"""The quicker ways to a likelihood, in compiled code, give what CPython finds value by value."""

from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import check

import lazymc as lm
from lazymc.distributions import (
    Bernoulli,
    Binomial,
    DiscreteUniform,
    Laplace,
    MixtureOf,
    Normal,
    Poisson,
    StudentT,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
A, K = np.linspace(-1, 2, 37), np.arange(37.0) % 5


@dataclass(frozen=True)
class Halved(Poisson):
    def log_density(self, x):
        return super().log_density(x) / 2


def last_replaced(values, *lasts):
    return np.array([np.append(values[:-1], last) for last in lasts])


def of_counts(rates, counts):
    return [
        (
            Poisson(rate).log_likelihood(k),
            Poisson(log_rate=np.log(rate)).log_likelihood(k),
            Poisson(rate).log_likelihood(K.astype(int)),
            Halved(rate).log_likelihood(k),
        )
        for rate in rates
        for k in counts
    ]


def test_counts():
    counts = last_replaced(K, 0, 999, 5000, -1, 0.5, np.inf, np.nan)
    check(of_counts, last_replaced(A + 2, 3.0, 0.0), counts)


def of_outcomes(ps, outcomes):
    return [
        (
            Bernoulli(p).log_likelihood(x),
            Bernoulli(logit=np.log(p) - np.log1p(-p)).log_likelihood(x),
            Bernoulli(p).log_likelihood(x > 0),
        )
        for p in ps
        for x in outcomes
    ]


def test_outcomes():
    ps = last_replaced((A + 2) / 5, 1e-300, 0.0, 1.0)
    check(of_outcomes, ps, last_replaced(K % 2, 0, 1, 2, np.nan))


def of_successes(ps, counts):
    return [
        (
            Binomial(4, p).log_likelihood(k),
            Binomial(2000 + K, logit=np.log(p) - np.log1p(-p)).log_likelihood(k),
            Binomial(K + 4, p[-1]).log_prob(k),
        )
        for p in ps
        for k in counts
    ]


def test_successes():
    ps = last_replaced((A + 2) / 5, 1e-300, 0.0, 1.0)
    check(of_successes, ps, last_replaced(K, 0, 4, 5, -1, 0.5, np.nan))


def of_residuals(rows):
    return [
        (
            StudentT(3, A, 0.5).log_likelihood(x),
            StudentT(1e9, 1, 2).log_likelihood(x),
            StudentT(3, 0, A + 2).log_likelihood(x),
        )
        for x in rows
    ]


def test_heavy_tails():
    check(of_residuals, last_replaced(K, 0, 1e200, np.inf, np.nan))


def mixtures_at(xs):
    uneven = MixtureOf([Normal(0.0, 1.0), Normal(1.0, 0.1), Normal(2.0, 1.0)], [1.0, 3.0, 0.0])
    inflated = MixtureOf((DiscreteUniform(0, 0), Normal(0.0, 1.0)))
    return [(uneven.log_prob(x), inflated.log_prob(x)) for x in xs]


def test_a_mixture_at_one_value():
    check(mixtures_at, np.array([0.0, 1.0, 38.5, 1e3, np.inf, np.nan]))


def regressions(slope, ys):
    lines = MixtureOf([Normal(slope * A, 1.0), Normal(-slope * A, 2.0)])
    outliers = MixtureOf((Normal(0.0, 5.0), Laplace(slope * A, 1.0)), [0.1, 0.9])
    return lines.log_likelihood(ys) + outliers.log_likelihood(ys), outliers.log_prob(1.0)


def test_components_with_a_parameter_for_each_value():
    check(regressions, 0.5, K)


def two_lines(ys):
    slope = lm.sample(Normal(0, 1))
    lm.observe(MixtureOf([Normal(slope * A, 1.0), Normal(-slope * A, 2.0)]), ys)
    return slope


@pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")
def test_a_mixture_of_regressions_stays_compiled():
    post = lm.infer(two_lines, K, kernel=lm.SingleSite(), draws=10, warmup=0, native=True, seed=1)
    assert post.native
