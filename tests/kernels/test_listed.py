"""A model with few runs gets exact draws from a list of them; any other keeps its chains."""

import math
import time

import numpy as np
import pytest
from checking import assert_means, short_run

import lazymc as lm
from lazymc import Bernoulli, Categorical, DiscreteUniform, Normal, condition, observe, sample
from lazymc.kernels.listed import Listed


def is_listed(post):
    return [move.move for move in post.draws.acceptance] == [repr(Listed())]


def needle(count):
    """Only all heads or all tails will do, so no move of a few coins crosses between them."""
    rate = lm.mem(lambda word: sample(Categorical([1, 3], [0.2, 0.4])))
    coins = [sample(Bernoulli(rate("coin"))) for _ in range(count)]
    condition(all(coins) or not any(coins))
    extra = sample(DiscreteUniform(1, 3)) if coins[0] else 0
    observe(Normal(extra, 2), 3.0)
    return {"heads": coins[0], "extra": extra, "rate": rate("coin")}


@pytest.mark.parametrize("native", [True, False])
def test_draws_are_exact_and_independent(native):
    post = lm.infer(needle, 6, ess=4000, seed=1, native=native)
    truth = lm.exact(lambda: tuple(needle(6).values()))
    means = np.array([truth.prob(x) for x in truth.support]) @ np.array(truth.support)
    assert is_listed(post)
    assert_means(post, **dict(zip(post.keys(), means)))
    assert post.ess("rate") > 0.85 * post["rate"].size


def test_such_a_run_can_be_saved_and_extended(tmp_path):
    post = lm.infer(needle, 6, draws=500, seed=2)
    post.save(tmp_path / "run.npz")
    longer = lm.load(tmp_path / "run.npz", needle, 6).extend(draws=500)
    assert np.array_equal(longer["extra"], lm.infer(needle, 6, draws=1000, seed=2)["extra"])


class Halves(lm.Distribution):
    discrete = True

    def log_density(self, x):
        return math.log(1 / 3) if x in (0.0, 0.5, 1.0) else -math.inf

    def from_normal(self, z):
        return 0.0 if z < -0.430727299 else 0.5 if z < 0.430727299 else 1.0


def endless():
    return 1 + endless() if sample(Bernoulli(0.5)) else 0


def sometimes_continuous():
    return sample(Normal(100, 1)) if sample(Bernoulli(0.01)) else 0.0


def wide():
    return sample(DiscreteUniform(0, 10**5))


@pytest.mark.parametrize("model, mean", [(endless, 1), (sometimes_continuous, 1), (wide, 50_000)])
def test_other_models_are_not_listed(model, mean):
    post = lm.infer(model, seed=3, native=False)
    assert not is_listed(post)
    assert_means(post, value=mean)


@pytest.mark.parametrize("native", [True, False])
def test_mass_between_the_integers_is_refused(native):
    def model():
        return sample(Halves())

    with pytest.raises(lm.ModelError, match=r"(?s)test_listed.py:\d+.*0.5, which is no integer"):
        lm.infer(model, chains=1, seed=5, native=native)


def test_runs_that_an_exception_rejects_are_still_reported():
    def model():
        return 6 / sample(DiscreteUniform(0, 2))

    post = lm.infer(model, seed=4, reject_on=ZeroDivisionError, native=False)
    assert is_listed(post)
    assert_means(post, value=4.5)
    assert "ZeroDivisionError" in str(post)


@short_run
def test_a_slow_listing_stops_when_time_is_up():
    runs = []

    def model():
        runs.append(time.sleep(0.002))
        return sample(DiscreteUniform(1, 4000))

    assert not is_listed(lm.infer(model, seed=6, max_seconds=0.2, native=False, workers=1))
    assert len(runs) < 2000


def test_a_returned_function_has_draws_to_spare_for_what_is_asked_later():
    def model():
        coin = lm.mem(lambda i: sample(Bernoulli(0.3)))
        condition(coin(0) or coin(1))
        return coin

    post = lm.infer(model, seed=4, native=False)
    assert is_listed(post)
    assert all(post.map(lambda coin, i=i: coin(i)).converged for i in range(6))
