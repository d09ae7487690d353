"""The default kernel, with nothing but a model and its data."""

import math

import numpy as np
import pytest
import reference
from checking import assert_matches_reference, assert_means, problem, short_run
from invariance import BLOCK, DRIFT, JOINT, SCATTER, drift, move_of, shifting, tuned

import lazymc as lm
from lazymc import Bernoulli, Exponential, Normal, Poisson, observe, sample
from lazymc.inference.execution.engine import Engine
from lazymc.language.model import Model

QUICK = ("geometric_depth", "branch_support", "funnel", "narrow", "rare_constraint", "garch11")
SLOW = [pytest.param(x, marks=pytest.mark.slow) for x in reference.PROBLEMS if x not in QUICK]


@pytest.mark.parametrize("name", [*QUICK, *SLOW])
def test_a_reference_problem(name):
    model, args = problem(name)
    assert_matches_reference(name, lm.infer(model, *args, seed=1))


@pytest.mark.parametrize("name", ["booleans_hard", "linreg", "bimodal"])
def test_an_easy_problem_takes_a_few_moves_for_each_effective_draw(name):
    model, args = problem(name)
    post = lm.infer(model, *args, kernel=lm.Default(), seed=1)
    moves = sum(move.proposed for move in post.draws.acceptance)
    assert moves < 4 * min(post.ess(quantity) for quantity in post)


def test_it_finds_a_posterior_far_from_the_prior_and_far_narrower():
    def model():
        x, y = sample(Normal(0, 1)), sample(Exponential(1))
        observe(Normal(x, 0.001), 1e4)
        observe(Normal(y, 0.001), 500.0)
        return {"x": x, "y": y}

    assert_means(lm.infer(model, kernel=lm.Default(), seed=1), x=1e4 / (1 + 1e-6), y=500 - 1e-6)


def test_a_posterior_may_straddle_the_farthest_coordinate():
    def model():
        x = sample(Normal(0, 1))
        observe(Normal(x, 0.1), 38.38)
        return {"x": x, "y": sample(Exponential(1))}

    assert_means(lm.infer(model, kernel=lm.Default(), ess=10_000, seed=1), x=38)


def test_absurd_values_never_reach_the_model():
    def model():
        count, x = sample(Poisson(0.001)), sample(Normal(0, 1))
        assert count < 100 and abs(x) < 30
        return {"x": x}

    assert_means(lm.infer(model, kernel=lm.Default(), ess=20_000, seed=1), x=0)


def test_many_labels_take_a_few_runs_for_each_sweep():
    def model(ys):
        total = 0
        for y in ys:
            high = sample(Bernoulli(0.5))
            observe(Normal(float(high), 0.5), y)
            total += high
        return {"total": total}

    ys = np.linspace(-1, 2, 300).tolist()
    post = lm.infer(model, ys, kernel=lm.Default(), ess=400, seed=1)
    assert_means(post, total=sum(1 / (1 + math.exp(2 - 4 * y)) for y in ys))
    assert sum(move.proposed for move in post.draws.acceptance) < 100 * post.ess("total")


def two_choices():
    x = sample(Normal(0, 1))
    observe(Normal(x + sample(Bernoulli(0.5)), 1), 0.5)
    return {"x": x}


def test_it_works_without_warm_up():
    assert_means(lm.infer(two_choices, kernel=lm.Default(), draws=2000, warmup=0, seed=1), x=0)


def test_a_model_without_choices():
    assert lm.infer(lambda: {"x": 1.5}, seed=1).mean("x") == 1.5


def test_nothing_is_learned_after_warm_up():
    def settings(kernel):
        parts = (
            move_of(kernel, DRIFT),
            move_of(kernel, SCATTER),
            move_of(kernel, JOINT),
            kernel.sites,
        )
        return repr([kernel.plan, move_of(kernel, BLOCK), *(part.sizes.logs for part in parts)])

    kernel = tuned(shifting)
    before = settings(kernel).replace("wild=True", "wild=False")
    assert drift(shifting, kernel, steps=1) < 4.5
    assert settings(kernel).replace("wild=True", "wild=False") == before


@pytest.mark.parametrize("beta", [0.0, 0.3])
def test_it_targets_the_tempered_posterior(beta):
    def model():
        x = sample(Normal(0, 1))
        observe(Normal(x, 0.5), 2.0)

    walker, kernel, xs = Engine(Model(model, ()), native=False).walker(1), lm.Default(), []
    walker.beta = beta
    walker.hold_nothing()
    walker.evaluate()
    walker.accept()
    kernel.begin(walker)
    for steps in (100, 200, 400, 3000):
        xs.clear()
        for _ in range(steps):
            kernel.step(walker)
            xs.append(walker.current.values[0])
        kernel.adapt([kernel])
        if steps == 400:
            kernel.freeze()
    assert np.mean(xs) == pytest.approx(8 * beta / (1 + 4 * beta), abs=4.5 / 1000**0.5)


@short_run
@pytest.mark.slow
def test_a_million_choices():
    def model():
        xs = sample(Normal(0, 1), size=1_000_000)
        observe(Normal(xs[0], 1), 0.0)
        return {"last": xs[-1]}

    assert np.ptp(lm.infer(model, draws=30, warmup=40, chains=2, seed=1)["last"]) > 1
