"""A default run goes past its target only where that takes no noticeable time."""

import math

import numpy as np
import pytest
from checking import assert_means

import lazymc as lm
from lazymc import Exponential, Normal, observe, sample


def rough(turns, matrix):
    x = y = sample(Exponential(1))
    for _ in range(turns):
        y = math.sqrt(x * y)
    observe(Normal(y + (matrix @ matrix)[0, 0], 1), 0.0)
    return {"x": x}


def test_cheap_draws_go_on_and_are_the_same_on_any_number_of_workers():
    one, two = (lm.infer(rough, 1, np.zeros((1, 1)), workers=n, seed=1) for n in (1, 2))
    assert one.ess("x") > 4_000 and one["x"].size == 10_000
    assert np.array_equal(one["x"], two["x"])
    assert_means(one, x=0.525135)  # the mean of N(-1, 1) above 0


@pytest.mark.parametrize("turns, size", [(20_000, 1), (1, 100)])
def test_work_that_makes_no_choice_is_counted(turns, size):
    assert lm.infer(rough, turns, np.zeros((size, size)), ess=400, seed=1)["x"].size < 8_000


def test_draws_that_hold_functions_stop_at_the_target():
    def model():
        x = sample(Exponential(1))
        observe(Normal(x, 1), 0.0)
        return {"x": x, "f": lambda t: x * t}

    assert lm.infer(model, seed=1)["x"].size < 8_000


def test_chains_whose_size_varies_are_not_judged_early(monkeypatch):
    def model(more):
        terms = [sample(Exponential(1)) for _ in range(1 + more * sample(lm.Poisson(1)))]
        return {"first": terms[0]}

    def steps(more):
        post = lm.infer(model, more, kernel=lm.Resample(1), warmup=0, seed=1, native=False)
        assert_means(post, first=1)
        return post["first"].size * post.draws.thin

    monkeypatch.setattr("lazymc.inference.driver.stopping.HOPED_GAIN", 1)
    assert steps(0) < 3000 <= steps(1)
