"""Newton's method in warm-up: what it finds, what it saves, and what it must not lose."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_means

import lazymc as lm
from lazymc import Flat, HalfNormal, Normal, Uniform, condition, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.arguments.options import model_from
from lazymc.inference.driver import warmup
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import located
from lazymc.inference.exploration.initialisation import find_start
from lazymc.inference.exploration.laplace import Laplace

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(400), RNG.normal(1000, 5, 400), RNG.normal(3, 0.01, 400)])
Y = X @ [5.0, 0.3, -20.0] + RNG.normal(0, 2, 400)
BEST = np.linalg.lstsq(X, Y)[0]
SPREAD = np.linalg.inv(X.T @ X) * np.var(Y - X @ BEST)


def ridge(x, y):
    beta, sd = sample(Flat(), size=3), sample(HalfNormal(10))
    observe(Normal(x @ beta, sd), y)
    return {"beta": beta}


def laplace_of(model, *args):
    def work():
        engine = Engine(model_from(model, args), False)
        find_start(engine, walker := engine.walker(1), None)
        laplace = Laplace(engine, 2, [located(engine, 3, walker.current)])
        with np.errstate(all="ignore"):
            found = laplace.find_modes(math.inf)
            return laplace, found, found and laplace.is_accurate()

    return on_deep_stack(work)


def test_it_finds_the_mode_and_the_shape_of_a_ridge_from_the_prior():
    laplace, _, accurate = laplace_of(ridge, X, Y)
    assert accurate and laplace.by_value.tolist() == [True, True, True, False]
    whiten = np.linalg.inv(np.linalg.cholesky(SPREAD))
    assert np.linalg.norm(whiten @ (laplace.centres[0, :3] - BEST)) < 1
    root = laplace.roots[0][:, :3] @ whiten.T
    assert np.allclose(root.T @ root, np.eye(3), atol=0.3)


def test_it_gives_up_where_the_mode_is_against_a_wall():
    def walled():
        x, y = sample(Normal(0, 1)), sample(Normal(0, 1))
        condition(x + y < 1)
        observe(Normal(x + y, 0.1), 3.0)

    assert not laplace_of(walled)[1]


def test_it_shortens_warm_up_and_keeps_the_posterior(monkeypatch):
    def last_round(post):
        return post.origin.chains[0].schedule.length

    post = lm.infer(ridge, X, Y, seed=1)
    assert post.converged
    assert (abs(post.mean("beta") - BEST) < TOLERANCE * post.mcse("beta")).all()
    assert np.allclose(post["beta"].std(axis=(0, 1)), np.sqrt(np.diag(SPREAD)), rtol=0.1)
    monkeypatch.setattr(warmup, "go_to_modes", lambda *_: None)
    assert last_round(lm.infer(ridge, X, Y, seed=1)) >= 4 * last_round(post)


def two_ridges():
    """The one at x = 3 has three quarters of the mass, and draws few of the starts."""
    x, y = sample(Uniform(-4, 4)), sample(Uniform(-4, 4))
    near = Normal(-1, 0.3).log_prob(x) + math.log(0.25)
    far = Normal(3, 0.03).log_prob(x) + math.log(0.75)
    factor(np.logaddexp(near, far) + Normal(x, 0.001).log_prob(y))
    return {"x": x, "far": x > 2}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_a_second_mode_is_still_found(seed):
    post = lm.infer(two_ridges, seed=seed)
    assert post.converged
    assert abs(post.mean("far") - 0.75) < TOLERANCE * post.mcse("far")


DOSES = np.arange(1.0, 9.0)
RATES = 10 * DOSES / (12 + DOSES) + [0.1, -0.1, 0.05, 0.1, -0.08, 0.02, -0.1, -0.03]


def saturating():
    """Michaelis-Menten. A straight line fits nearly as well, so a thin ridge goes far out."""
    top, half = sample(Normal(0, 1000)), sample(Normal(0, 1000))
    condition(top > 0 and half > 0)
    observe(Normal(top * DOSES / (half + DOSES), 0.17), RATES)
    return {"far": half > 60}


def test_a_mode_on_a_long_ridge_is_left_to_the_chains(monkeypatch):
    answers, is_accurate = [], Laplace.is_accurate
    monkeypatch.setattr(Laplace, "is_accurate", lambda x: answers.append(is_accurate(x)))
    for seed in range(3):
        lm.infer(saturating, seed=seed)
    assert answers and not any(answers)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_far_end_of_a_ridge_keeps_its_mass(seed):
    half = np.geomspace(0.01, 6000, 20_000)
    shapes = DOSES / (half[:, None] + DOSES) / 0.17
    precision, pull = np.sum(shapes**2, axis=1) + 1e-6, shapes @ RATES / 0.17
    logs = pull**2 / precision / 2 - np.log(precision) / 2 - (half / 1000) ** 2 / 2
    masses = half * np.exp(logs - logs.max())
    truth = masses[half > 60].sum() / masses.sum()
    assert 0.04 < truth < 0.06
    assert_means(lm.infer(saturating, seed=seed), far=truth)
