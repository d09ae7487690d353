"""The search for a first state of positive weight."""

from itertools import pairwise

import numpy as np
import pytest
from checking import position, problem

import lazymc as lm
from lazymc import (
    Bernoulli,
    DiscreteUniform,
    Exponential,
    Flat,
    Normal,
    Uniform,
    condition,
    observe,
    sample,
)
from lazymc.inference.exploration import initialisation


def many_conditions():
    for _ in range(200):
        condition(sample(Bernoulli(0.5)))


def conditions_far_out():
    for i in range(20):
        x = sample(Normal(0, 1))
        condition(x > 4 if i % 2 else x < -4)


def ordered_at_once():
    xs = [sample(Normal(0, 1)) for _ in range(40)]
    condition(all(low < high for low, high in pairwise(xs)))


def ordered_in_turn():
    last = 1.0
    for _ in range(60):
        x = sample(Uniform(0, 1))
        condition(x < last)
        last = x


def a_high_total():
    condition(sum(sample(DiscreteUniform(1, 6)) for _ in range(30)) == 170)


def a_bound_in_the_tail(ys):
    observe(Uniform(0, sample(Exponential(1))), ys)


def a_narrow_window(ys):
    centre = sample(Normal(0, 10))
    for y in ys:
        observe(Uniform(centre - 0.5, centre + 0.5), y)


def flat_bounds(ys):
    low, width = sample(Flat()), sample(Flat(low=0))
    observe(Uniform(low, low + width), ys)


def a_line_within_bounds(xs, ys):
    a, b = sample(Normal(0, 3)), sample(Normal(0, 3))
    for x, y in zip(xs, ys):
        observe(Uniform(a * x + b - 1, a * x + b + 1), y)


RNG = np.random.default_rng(0)
XS = RNG.uniform(0, 10, 100)
HARD = [
    problem("rare_constraint"),
    (many_conditions, ()),
    (conditions_far_out, ()),
    (ordered_at_once, ()),
    (ordered_in_turn, ()),
    (a_high_total, ()),
    (a_bound_in_the_tail, (RNG.uniform(0, 60, 50).tolist(),)),
    (a_narrow_window, (RNG.uniform(11.5, 12.5, 300).tolist(),)),
    (flat_bounds, (RNG.uniform(-2e6, 3e6, 50).tolist(),)),
    (a_line_within_bounds, (XS.tolist(), (2 * XS - 1 + RNG.uniform(-1, 1, 100)).tolist())),
]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("model, args", HARD, ids=[model.__name__ for model, _ in HARD])
def test_a_start_is_found(model, args, native):
    step = next(lm.chain(model, *args, kernel=lm.SingleSite(), seed=1, native=native))
    assert step.logw > -np.inf


@pytest.mark.parametrize("native", [True, False])
def test_the_furthest_condition_is_blamed(native, monkeypatch):
    def model():
        for _ in range(10):
            condition(sample(Bernoulli(0.5)))
        condition(sample(Uniform(0, 1)) > 2)

    monkeypatch.setattr(initialisation, "MOST_TRIES", 2000)
    with pytest.raises(lm.ModelError, match=position(model, "> 2")):
        lm.infer(model, seed=2, native=native)


def test_the_result_of_a_start_that_the_chains_leave_shapes_nothing():
    def model():
        x = sample(Normal(0, 1))
        observe(Normal(x, 0.1), 0.0)
        return [x, x] if x > 3 else x

    post = lm.infer(model, init={"x": 3.5}, kernel=lm.RandomWalk(0.3), seed=1, native=False)
    assert post.origin.results.are_single
