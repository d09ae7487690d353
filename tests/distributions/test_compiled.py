"""Families weigh, draw and give tails alike at both speeds, and have gradients."""

import math

import numpy as np
import pytest
from both_speeds import check
from distributions.test_composed import assert_mean
from distributions.test_modified import Gompertz
from slopes import assert_right_gradient

import lazymc as lm
from lazymc import Censored, Normal, Ordered, OrderedLogistic, ZeroInflated, observe, sample

XS, COUNTS = np.array([0.5, 1.2, 2.5, 9.0]), np.array([0, 1, 3, 2])
SIGNED = XS * [1, -1, -1, 1]

OF_ONE_NUMBER = {
    "HalfStudentT": (lambda a, b: lm.HalfStudentT(3 * a, b * XS), XS),
    "Gumbel": (lambda a, b: lm.Gumbel(a * XS, b), SIGNED),
    "Pareto": (lambda a, b: lm.Pareto(a * XS, 0.05 * b), XS),
    "SkewNormal": (lambda a, b: lm.SkewNormal(0.1 * a * XS, b, 3 * a), SIGNED),
    "ExGaussian": (lambda a, b: lm.ExGaussian(a, 0.5 * b, b * np.array([1, 1e-4, 1, 1e3])), SIGNED),
    "DriftDiffusion": (
        lambda a, b: lm.DriftDiffusion(a * XS, 2 * b, 0.05 * a, a / (a + b)),
        SIGNED,
    ),
    "BetaBinomial": (lambda a, b: lm.BetaBinomial(COUNTS + 2, a * XS**6, b), COUNTS),
    "OrderedLogistic": (lambda a, b: OrderedLogistic(a * XS, [-b, a, a + b]), COUNTS),
    "rows of cuts": (lambda a, b: OrderedLogistic(b, np.outer(XS, [-b, a, a + b])), COUNTS),
    "Censored": (lambda a, b: Censored(Normal(a * XS, b), 0.5, XS + (XS < 2)), XS),
    "censored counts": (lambda a, b: Censored(lm.Poisson(a * XS + b), high=3), COUNTS),
    "a user's": (
        lambda a, b: Censored(lm.Truncated(Gompertz(a / XS), 0.1 * b), high=2.5),
        XS[::-1] % 6.5,
    ),
    "ZeroInflated": (lambda a, b: ZeroInflated(lm.Poisson(a * XS), 1 / (1 + b * XS)), COUNTS),
    "of a mixture": (
        lambda a, b: Censored(lm.MixtureOf([Normal(a, 1), lm.Gumbel(0, b)]), high=XS + (XS < 2)),
        XS,
    ),
    "in a mixture": (
        lambda a, b: lm.MixtureOf([Censored(Normal(a, 1), 0.5), Normal(0, b)], [a, b]),
        XS,
    ),
    "hurdle": (lambda a, b: ZeroInflated(lm.Gamma(a, rate=XS), 1 / (1 + b)), 0.5 * COUNTS),
}
QUICK = ("Censored", "OrderedLogistic", "DriftDiffusion")
NAMES = [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in OF_ONE_NUMBER]


class Fixed:
    """A site whose coordinates are known."""

    def choose(self, part, dist):
        return dist.from_normal(2 * math.sin(3.0 + part))


def all_of(make, xs):
    dist = make(1.3, 0.7)
    flat = dist.spread_parameters(xs.shape)
    drawn = np.array([dist.element(flat, i).compose(Fixed()) for i in range(len(xs))])
    return dist.log_likelihood(xs), dist.log_prob(xs), dist.log_cdf(xs), dist.log_sf(xs), drawn


@pytest.mark.parametrize("name", NAMES)
def test_a_family_of_one_number(name):
    def model(make, xs):
        dist = make(sample(lm.LogNormal(0, 0.3)), sample(lm.LogNormal(0, 0.3)))
        observe(dist, xs)
        lm.factor(dist.log_cdf(xs).sum() + 2 * dist.log_sf(xs - 1)[1])

    check(all_of, *OF_ONE_NUMBER[name], rtol=1e-10)
    assert_right_gradient(model, *OF_ONE_NUMBER[name])


OF_ARRAYS = {
    "LKJ": lambda a: lm.LKJ(4, 2 * a),
    "Wishart": lambda a: lm.Wishart(4 + a, np.eye(3) + a),
    "MultivariateStudentT": lambda a: lm.MultivariateStudentT(4 * a, [0, a, 1], np.eye(3) + a),
    "rows of means": lambda a: lm.MultivariateNormal(np.outer(XS, [a, 1]), np.eye(2) + a),
    "ZeroSumNormal": lambda a: lm.ZeroSumNormal(a, 5),
    "Ordered": lambda a: Ordered(lm.StudentT(3, a, 2), 4),
    "ordered and flat": lambda a: Ordered(lm.Flat(-a, 9), 3),
}


def drawn_and_weighed(make):
    dist = make(1.3)
    flat = dist.spread_parameters((4,))
    drawn = np.array([dist.element(flat, i).compose(Fixed()) for i in range(4)])
    return drawn, dist.log_prob(drawn), dist.log_likelihood(drawn), dist.log_prob(drawn[0])


@pytest.mark.parametrize(
    "name", [x if x == "LKJ" else pytest.param(x, marks=pytest.mark.slow) for x in OF_ARRAYS]
)
def test_a_family_of_arrays(name):
    def model(make):
        a = sample(lm.LogNormal(0, 0.3))
        observe(make(2 * a), sample(make(a), size=4))

    check(drawn_and_weighed, OF_ARRAYS[name], rtol=1e-10)
    assert_right_gradient(model, OF_ARRAYS[name])


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_observations_are_predicted_row_by_row(native):
    def model(heights, grades, points, corrs):
        a = sample(lm.LogNormal(0, 1e-6))
        observe(Censored(Normal(a * XS, 1), high=XS), heights)
        observe(OrderedLogistic(a * XS, np.outer(XS, [1, 2])), grades)
        observe(lm.MultivariateStudentT(5, np.outer(XS, [a, -1]), np.eye(2)), points)
        observe(lm.LKJ(2, a), corrs)

    data = XS, COUNTS % 3, np.ones((4, 2)), np.array([np.eye(2)] * 3)
    post = lm.prior(model, *data, draws=500, seed=1, native=native)
    predicted = post.predict(seed=1)
    assert_mean(predicted["heights"][0] == XS, 0.5)
    assert_mean(predicted["grades"][0] == 0, 0.5)
    assert_mean(predicted["points"][0], np.outer(XS, [1, -1]))
    assert_mean(predicted["corrs"][0, :, :, 0, 1] ** 2, np.full(3, 1 / 3))
