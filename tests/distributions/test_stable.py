"""Parameters on the log scale, by the mean or by a factor, and a `Categorical` with rows."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from both_speeds import check
from checking import assert_means
from scipy import integrate, special, stats
from slopes import assert_right_gradient

import lazymc as lm
from lazymc import Bernoulli, Binomial, Categorical, Normal, Poisson, observe, sample

LOGITS = np.array([[0.0, 1.0, -1.0], [2.0, -900.0, 0.5]])
CHOL = np.array([[1.5, 0.0], [-0.4, 0.7]])


def test_nothing_rounds_far_out():
    assert Bernoulli(logit=900).log_prob([0, 1]).tolist() == [-900, 0]
    assert Binomial(3, logit=-900).log_prob(3) == -2700
    assert Poisson(log_rate=-900).log_prob(1) == -900
    assert Poisson(log_rate=900).log_prob(1) == -math.inf
    assert Categorical(logits=[0, 900], values="ab").log_prob("a") == -900


def test_a_factor_gives_the_density_of_its_covariance():
    xs = np.arange(6.0).reshape(3, 2)
    wanted = stats.multivariate_normal([1, 2], CHOL @ CHOL.T).logpdf(xs)
    assert lm.MultivariateNormal([1, 2], chol=CHOL).log_prob(xs) == pytest.approx(wanted)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame, list])
def test_each_observation_has_its_row(form):
    logs = special.log_softmax(LOGITS / 9, axis=1)
    for given in ({"logits": form(LOGITS / 9)}, {"probs": form(3 * np.exp(logs))}):
        dist, named = Categorical(**given), Categorical(values=["a", "b", "c"], **given)
        assert dist.log_prob([2, 1]) == pytest.approx([logs[0, 2], logs[1, 1]])
        assert dist.log_prob(0) == pytest.approx(logs[:, 0])
        assert named.log_prob("a") == pytest.approx(logs[:, 0])
        assert dist.log_likelihood([[2, 1], [2, 1]]) == pytest.approx(
            2 * logs[0, 2] + 2 * logs[1, 1]
        )
        assert named.log_likelihood(["c", "b"]) == pytest.approx(logs[0, 2] + logs[1, 1])
        assert math.isnan(dist.log_likelihood([0, math.nan]))


def weigh(eta, table, ys):
    return [
        Bernoulli(logit=eta).log_likelihood(ys),
        Binomial(4, logit=eta).log_likelihood(ys),
        Poisson(log_rate=eta).log_likelihood(ys),
        lm.NegativeBinomial(np.exp(9 * eta), mean=np.exp(eta)).log_likelihood(ys),
        lm.NegativeBinomial(np.exp(eta[0]), mean=np.exp(eta)).log_likelihood(2000 * ys),
        Categorical(logits=table).log_likelihood(ys),
        Categorical(logits=table[0]).log_likelihood(ys),
        Categorical(logits=[[0.0, eta[0]], [eta[1], 1.0]]).log_likelihood(ys),
        Categorical(logits=table, values=[1, 0, 1]).log_likelihood(ys),
        Categorical(np.exp(table)).log_likelihood(1 - ys),
        lm.Truncated(Categorical(logits=table / 90), high=1).log_likelihood(ys),
        lm.MultivariateNormal(eta, chol=CHOL * np.exp(eta[0])).log_likelihood(ys),
    ]


def test_they_compile():
    check(weigh, np.array([0.3, 2.0]), LOGITS, np.array([0, 1]))


def test_they_have_gradients():
    def model(ys):
        eta = sample(Normal(0, 0.5), size=2)
        table = LOGITS / 90 + sample(Normal(0, 1), size=(2, 3))
        point = sample(lm.MultivariateNormal(eta, chol=CHOL * np.exp(eta[0])))
        lm.factor(sum(weigh(eta, table, ys)) + point[1])

    assert_right_gradient(model, np.array([0, 1]))


def test_exact_keeps_outcomes_whose_chance_underflows():
    def model():
        coin, count = sample(Bernoulli(logit=900)), sample(Binomial(1, logit=-900))
        labels = sample(Categorical(logits=LOGITS))
        lm.condition(not coin and count == 1 and labels[1] == 1)
        return labels[0]

    result = lm.exact(model)
    assert result.prob([0, 1, 2]) == pytest.approx(special.softmax(LOGITS[0]))
    assert result.log_evidence == pytest.approx(-2700 - special.logsumexp(LOGITS[1]))


def test_they_are_not_taken_for_conjugate():
    def model(counts, flips):
        g, b, c = sample(lm.Gamma(2, rate=1)), sample(lm.Beta(2, 2)), sample(lm.Beta(2, 2))
        rate = sample(lm.Gamma(2, rate=1))
        observe(Poisson(log_rate=g), counts)
        observe(Poisson(rate), counts)
        observe(Bernoulli(logit=b), flips)
        observe(Binomial(5, logit=c), 4)
        return {"g": g, "b": b, "c": c, "rate": rate}

    def mean(density, top):
        return (
            integrate.quad(lambda x: x * density(x), 0, top)[0] / integrate.quad(density, 0, top)[0]
        )

    b = mean(lambda x: x * (1 - x) * special.expit(x) ** 4 * special.expit(-x), 1)
    g = mean(lambda x: x * math.exp(7 * x - 2 * math.exp(x)), 9)
    post = lm.infer(model, [3, 5], [1, 1, 1, 1, 0], seed=1, workers=1)
    assert_means(post, g=g, b=b, c=b, rate=10 / 3)


def test_hidden_labels_by_logits():
    ys = np.random.default_rng(1).normal(size=30) + np.arange(30) % 2
    table = np.column_stack([np.zeros(30), np.linspace(-2, 2, 30)])

    def in_a_loop(table, ys):
        ones = 0
        for row, y in zip(table, ys):
            label, shift = sample(Categorical(logits=row)), sample(Bernoulli(logit=-900))
            observe(Normal(label + shift, 1), y)
            ones += label
        return {"ones": ones}

    def at_once(table, ys):
        labels = sample(Categorical(logits=table))
        observe(Normal(labels, 1), ys)
        return {"ones": labels.sum()}

    for model in (in_a_loop, at_once):
        post = lm.infer(model, table, ys, seed=1, workers=1, native=True)
        assert_means(post, ones=special.expit(table[:, 1] + ys - 0.5).sum())


def test_a_subclass_can_add_a_parameter():
    @dataclass(frozen=True)
    class Shifted(Poisson):
        shift: lm.Integer

        def log_prob(self, x):
            return super().log_density(x - self.shift)

    assert Shifted(2.0, [1, 3]).log_prob(3) == pytest.approx(stats.poisson(2).logpmf([2, 0]))


@pytest.mark.parametrize("dist", [Poisson(1e17), lm.Truncated(lm.Geometric(1e-30), low=2)])
def test_a_count_that_floats_would_round_is_refused(dist):
    with pytest.raises(lm.ModelError, match=r"2\*\*53"):
        lm.prior(lambda: sample(dist), draws=1, seed=1, native=False)
