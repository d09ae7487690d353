"""What can be read from a posterior, from the other samplers, and from `chain`."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from checking import assert_matches_reference, assert_means, problem, short_run

import lazymc as lm
from lazymc import Bernoulli, Categorical, DiscreteUniform, Normal, condition, observe, sample


class Point(NamedTuple):
    x: float
    label: str


@dataclass
class Result:
    level: float
    flag: bool


def everything():
    x = sample(Normal(0, 1))
    n = sample(DiscreteUniform(1, 2))
    return {
        "x": x,
        "n": n,
        "positive": x > 0,
        "word": sample(Categorical([1, 3], ["rare", "common"])),
        "matrix": np.array([[x, 1.0], [2.0, 3.0]]),
        "ragged": [x] * n,
        "nested": {"point": Point(x, "p"), "result": Result(x, True)},
        "nothing": None,
    }


@pytest.mark.parametrize("native", [True, False])
def test_returned_values_keep_their_structure_and_types(native):
    post = lm.prior(everything, draws=200, seed=1, native=native)
    assert [post[name].dtype.kind for name in ("x", "n", "positive", "word")] == list("fibO")
    assert post["matrix"].shape == (1, 200, 2, 2)
    assert np.array_equal(np.isnan(post["ragged[1]"]), post["n"] == 1)
    assert np.array_equal(post["nested.point.x"], post["x"])
    assert post.mean("matrix")[1].tolist() == [2, 3]
    for value, x in zip(post.values[0], post["x"][0]):
        assert value["ragged"] == [x] * value["n"]
        assert value["positive"] is bool(x > 0)
        assert value["nested"] == {"point": Point(x, "p"), "result": Result(x, True)}
        assert value["matrix"][0, 0] == x
        assert value["nothing"] is None


def test_an_unknown_name_gets_a_hint():
    with pytest.raises(KeyError, match="positive"):
        lm.prior(everything, draws=10, seed=1)["positiv"]


def test_an_integer_too_large_for_a_float_comes_back_whole():
    post = lm.prior(lambda: {"big": 2**60 + sample(DiscreteUniform(1, 3))}, draws=50, seed=2)
    assert {value["big"] - 2**60 for value in post.values[0]} == {1, 2, 3}


def test_returned_functions_are_those_of_the_run_whatever_is_assigned_later():
    def model():
        slope = sample(Normal(centre, 0.01))
        observe(Normal(slope, 1), 0.0)
        return lambda x: slope * x

    posts = []
    for centre in (1.0, 5.0):  # noqa: B007
        posts.append(lm.infer(model, ess=100, seed=3))
    assert [round(post.values[0, 0](1)) for post in posts] == [1, 5]


def test_best_has_the_highest_joint_density():
    def model():
        x = sample(Normal(0, 1))
        observe(Normal(x, 1), 4.0)
        return x

    post = lm.infer(model, seed=4)
    assert post.best == post.values.flat[np.argmin(np.abs(post.values - 2))]


@short_run
def test_extending_leaves_the_first_posterior_alone_and_equals_one_long_run():
    model, args = problem("linreg")
    first = lm.infer(model, *args, draws=100, warmup=200, seed=5)
    longer, again = first.extend(draws=50), first.extend(draws=50)
    whole = lm.infer(model, *args, draws=150, warmup=200, seed=5)
    assert first["a"].shape == (4, 100)
    assert np.array_equal(longer["a"], whole["a"])
    assert np.array_equal(again["a"], whole["a"])
    assert np.array_equal(first.map(lambda v: -v["a"]).extend(draws=50).values, -whole["a"])


def test_a_posterior_can_be_the_prior_of_another_model():
    coin = lm.prior(lambda: "heads" if sample(Bernoulli(0.2)) else "tails", seed=6).distribution()
    post = lm.infer(lambda dist: {"heads": sample(dist) == "heads"}, coin, seed=6)
    assert_means(post, heads=coin.prob("heads"))


def test_the_prior_keeps_conditions_and_ignores_weights():
    def model():
        x = sample(Normal(0, 1))
        condition(x > 0)
        observe(lm.Uniform(0, 0.1), x)
        lm.factor(-100 * x)
        return {"x": x}

    assert_means(lm.prior(model, seed=7), x=math.sqrt(2 / math.pi))


@pytest.mark.parametrize("sampler", [lm.rejection, lm.importance])
@pytest.mark.parametrize("name", ["booleans_soft", "branch_support"])
def test_independent_samplers_find_the_posterior(sampler, name):
    model, args = problem(name)
    assert_matches_reference(name, sampler(model, *args, draws=20_000, seed=8))


def test_rejection_refuses_a_weight_above_its_bound():
    model, args = problem("rectangle")
    with pytest.raises(lm.ModelError, match="log_bound"):
        lm.rejection(model, *args, seed=9)


def test_importance_sampling_owns_up_to_uneven_weights():
    model, args = problem("narrow")
    with pytest.warns(lm.ConvergenceWarning, match="weight"):
        post = lm.importance(model, *args, seed=10)
    assert post.draws.weights_ess < 2


@pytest.mark.parametrize("native", [True, False])
def test_a_chain_shows_each_proposal_and_repeats_rejected_states(native):
    model, args = problem("rectangle")
    start = {"x1": 0.0, "x2": 1.0, "y1": 0.0, "y2": 1.0}
    steps = lm.chain(model, *args, kernel=lm.RandomWalk(0.05), init=start, seed=11, native=native)
    state, outside, accepted = start, 0, 0
    for step in itertools.islice(steps, 500):
        assert list(step.proposed) == list(start)
        assert all(abs(step.proposed[name] - state[name]) < 0.3 for name in start)
        state = step.proposed if step.accepted else state
        assert {name: step.value[name] for name in start} == state
        assert step.logw == pytest.approx(-4 * math.log(step.value["area"]))
        outside += step.proposed["x1"] < 0
        accepted += step.accepted
    assert outside > 0
    assert 50 < accepted < 450


def test_a_chain_on_the_default_kernel_finds_the_posterior():
    model, args = problem("booleans_hard")
    xs = [step.value["x"] for step in itertools.islice(lm.chain(model, *args, seed=12), 5000)]
    means = np.reshape(xs, (50, 100)).mean(axis=1)
    assert abs(means.mean() - 4 / 7) < 4.5 * means.std(ddof=1) / math.sqrt(50) < 0.07
