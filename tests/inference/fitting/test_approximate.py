"""`approximate` against posteriors that are known in closed form, and its verdict."""

import dataclasses
import math

import numpy as np
import pytest
from checking import assert_means, position
from scipy import stats
from scipy.optimize import brentq

import lazymc as lm
from lazymc import (
    Bernoulli,
    Categorical,
    Dirichlet,
    Flat,
    Gamma,
    Normal,
    Poisson,
    condition,
    factor,
    observe,
    sample,
)

RNG = np.random.default_rng(1)
X = (RNG.normal(size=(40, 1)) + 0.2 * RNG.normal(size=(40, 8))) * np.logspace(-1, 3, 8)
Y = RNG.normal(size=40)
QUICK = {"seed": 1, "native": False, "draws": 2000}


def conjugate(xs, ys):
    """A regression with correlated columns of very different sizes, and two skewed parts."""
    b = sample(Normal(0, 10), size=xs.shape[1])
    rate, shares = sample(Gamma(1, rate=1)), sample(Dirichlet([1, 1, 1]))
    observe(Normal(xs @ b, 1), ys)
    observe(Poisson(rate), 1)
    observe(Categorical(shares), [0, 0, 2])
    return {"first": b[0], "last": b[-1], "rate": rate, "share": shares[1]}


def test_a_conjugate_model(tmp_path):
    post = lm.approximate(conjugate, X, ys=Y, seed=1, native=True)
    covariance = np.linalg.inv(X.T @ X + np.eye(8) / 100)
    b = covariance @ X.T @ Y
    assert_means(post, first=b[0], last=b[-1], rate=1.0, share=1 / 6)
    assert_means(post.map(lambda x: (x["first"] - b[0]) ** 2), value=covariance[0, 0])
    assert post["rate"].shape == (1, 4000)
    assert f"Pareto k of {post.draws.pareto_k:.2f}" in str(post)
    post.save(tmp_path / "fit")
    assert lm.load(tmp_path / "fit").draws.pareto_k == post.draws.pareto_k


def two_modes():
    x = sample(Normal(0, 3))
    factor(np.logaddexp(Normal(-3, 0.1).log_prob(x), np.log(3) + Normal(3, 0.4).log_prob(x)))
    return {"right": x > 0}


def test_modes_get_their_own_masses():
    left, right = stats.norm.pdf(3, 0, np.hypot(3, [0.1, 0.4])) * [1, 3]
    assert_means(lm.approximate(two_modes, **QUICK), right=right / (left + right))


def cut():
    x = sample(Normal(0, 1))
    condition(x > 1)
    return {"x": x}


def test_a_mode_at_an_edge():
    assert_means(lm.approximate(cut, **QUICK), x=stats.truncnorm.mean(1, np.inf))


def through_a_solver():
    cube = sample(Flat())
    root = brentq(lambda h: h + h**3 - cube, -1e6, 1e6)
    observe(Normal(root + root**3, 0.5), 2.0)
    return {"cube": cube}


@pytest.mark.slow
def test_a_model_with_no_gradient():
    assert_means(lm.approximate(through_a_solver, seed=1, native=True), cube=2.0)


def ring():
    xs = sample(Normal(0, 1), size=2)
    observe(Normal(xs[1] - 4 * xs[0] ** 2, 0.01), -1.0)
    return xs


def test_a_poor_fit_has_not_converged():
    with pytest.warns(lm.ConvergenceWarning, match="too far from normal"):
        post = lm.approximate(ring, **QUICK)
    assert not post.converged


def test_a_high_pareto_k_alone_forbids_convergence():
    post = lm.approximate(cut, **QUICK)
    verdict = post.origin.judge(dataclasses.replace(post.draws, pareto_k=0.71), 100)
    assert not verdict.converged
    assert "Pareto k of 0.71" in str(verdict)


def labelled(ys):
    """The labels say nothing, as both have the same mean."""
    mean = sample(Normal(0, 1))
    for y in ys:
        observe(Normal([mean, mean][sample(Categorical([0.5, 0.5]))], 1), y)
    return {"mean": mean}


@pytest.mark.slow
def test_labels_are_summed_out():
    assert_means(lm.approximate(labelled, Y, seed=1, native=True), mean=Y.sum() / 41)


def switched():
    x = sample(Normal(0, 1))
    on = sample(Bernoulli(0.5))
    observe(Normal(x * on, 1), 1.0)


def test_another_discrete_choice_is_refused():
    with pytest.raises(lm.ModelError, match=f"{position(switched, 'on =')}: .* is discrete"):
        lm.approximate(switched, **QUICK)


def catching():
    x = sample(Normal(0, 1))
    try:
        y = math.log(-x)
    except ValueError:
        y = x
    observe(Normal(y, 0.3), 3.0)
    return {"x": x}


@pytest.mark.slow
def test_a_mode_that_only_cpython_can_run():
    assert_means(lm.approximate(catching, seed=1), x=3 / 1.09)


def faulty():
    scale = sample(Normal(2.5, 1))
    observe(Normal(0, scale), 1.0)


def test_a_fault_of_the_model_is_an_error():
    with pytest.raises(lm.ModelError, match=position(faulty, "observe")):
        lm.approximate(faulty, **QUICK)
