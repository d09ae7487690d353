"""Queries that are solved once, as formulas of the continuous choices."""

import functools
import math

import numpy as np
import pytest
from checking import assert_means

import lazymc as lm
from lazymc import choose, condition, factor, flip, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.enumeration.solver import SOLVER, Solver
from lazymc.inference.results import probes
from lazymc.language.model import Model
from lazymc.language.results import flatten
from lazymc.language.run import Run
from lazymc.transforms.tabulation import lowering
from lazymc.transforms.tabulation import tabulated as module

PRICES = list(range(1, 9))
WORDS = {"cheap": (1, 4), "fair": (3, 6), "dear": (5, 8), "any": (1, 8)}


def literal(word):
    price = choose(PRICES)
    condition(WORDS[word][0] <= price <= WORDS[word][1])
    return price


def speaker(price, depth, alpha):
    word = choose(list(WORDS))
    heard = lm.exact(listener, word, depth - 1, alpha) if depth > 1 else lm.exact(literal, word)
    factor(alpha * heard.log_prob(price))
    return word


def listener(word, depth, alpha):
    price = choose(PRICES)
    observe(lm.exact(speaker, price, depth, alpha), word)
    return price


def hierarchy(people):
    """Each person's choice is made only after the queries of the one before."""
    mean = sample(lm.Normal(0, 0.5))
    for price, word in people:
        alpha = math.exp(sample(lm.Normal(mean, 0.5)))
        observe(lm.exact(speaker, price, 2, alpha), word)
    return {"mean": mean, "next": sample(lm.exact(speaker, 4, 2, math.exp(mean))) == "any"}


@functools.cache
def worth(wealth, left, risk):
    """A recursion of its own, which asks a query only for the policy."""
    if left == 0 or wealth == 0:
        return wealth**risk
    return lm.exact(bet, wealth, left, risk).expectation(lambda x: gain(wealth, x, left, risk))


def gain(wealth, stake, left, risk):
    return sum(worth(wealth + side * stake, left - 1, risk) / 2 for side in (-1, 1))


def bet(wealth, left, risk):
    stake = choose([0, 1])
    factor(3 * gain(wealth, stake, left, risk))
    return stake


def gambler(counts):
    risk = sample(lm.Uniform(0.5, 1.5))
    for wealth, count in enumerate(counts, 1):
        observe(lm.Binomial(10, lm.exact(bet, wealth, 4, risk).prob(1)), count)
    return {"worth": worth(2, 4, risk)}


def threshold(answers):
    """Its guards fail in most runs, and its second query has values that are not fixed."""
    theta, weights = sample(lm.Uniform(1, 8)), sample(lm.Dirichlet([2, 2, 2]))

    def judge():
        price = choose(PRICES) + choose([-1, 0, 1], weights)
        return (price > theta) != flip(0.1)

    observe(lm.exact(judge), answers)
    shares = lm.exact(lambda: weights[choose(range(3))])
    return {"share": shares.expectation(), "top": lm.exact(judge).entropy()}


PEOPLE = [(4, "any"), (1, "cheap"), (4, "fair")]
MODELS = [(hierarchy, PEOPLE), (gambler, [3, 5, 4]), (threshold, [True, False, True])]


@pytest.fixture(autouse=True)
def small_queries_are_tabulated(monkeypatch):
    monkeypatch.setattr(module, "LEAST_WORK", 10)


def outcome(model, key):
    run, numbers = Run(key=key), []
    SOLVER.set(solver := Solver())
    flatten(model.value(run), numbers)
    return [run.new.logw, *numbers], solver.work


def tables(function, data):
    return on_deep_stack(lambda: module.tabulated(Model(function, (data,))))


@pytest.mark.parametrize(("function", "data"), MODELS)
def test_a_tabulated_model_does_what_is_written(function, data):
    quick, saved = tables(function, data), 0
    for key in range(20):
        (found, work), (expected, whole) = (
            on_deep_stack(functools.partial(outcome, model, key))
            for model in (quick, Model(function, (data,)))
        )
        assert found == pytest.approx(expected, rel=1e-9)
        saved += work < whole
    assert (0 < saved < 20) if function is threshold else saved >= 15


def test_a_model_whose_discrete_choices_come_first_is_left_alone():
    def model(people):
        depth = choose([1, 2])
        observe(lm.exact(speaker, 4, depth, sample(lm.HalfNormal(1))), "any")

    assert tables(model, PEOPLE) is None


def posterior_mean(people):
    """Of `mean` in `hierarchy`, by quadrature."""
    grid = np.linspace(-4, 4, 81)
    density = np.exp(-2 * grid**2)
    for price, word in set(people):
        fits = [lm.exact(speaker, price, 2, math.exp(x)).prob(word) for x in grid]
        density *= (np.exp(-2 * (grid[:, None] - grid) ** 2) @ fits) ** people.count((price, word))
    return density @ grid / density.sum()


@pytest.mark.slow
@pytest.mark.parametrize("tabulating", [True, False])
def test_a_hierarchy_gets_gradients(tabulating, monkeypatch):
    monkeypatch.setattr(module, "LEAST_WORK", 10 if tabulating else 10**9)
    text = str(lm.explain(hierarchy, PEOPLE * 5))
    assert ("Tabulated: 16 queries" in text) == tabulating and "NUTS moves the 16" in text
    post = lm.infer(hierarchy, PEOPLE * 5, seed=1, workers=1)
    assert_means(post, mean=posterior_mean(PEOPLE * 5))


@pytest.mark.slow
def test_a_wrong_circuit_is_caught(monkeypatch):
    monkeypatch.setitem(lowering.FUNCTIONS, lowering.ops.LOG, np.log1p)
    quick, plain = tables(hierarchy, PEOPLE), Model(hierarchy, (PEOPLE,))
    found, expected = (on_deep_stack(functools.partial(outcome, x, 1))[0] for x in (quick, plain))
    assert abs(found[0] - expected[0]) > 0.1
    post = lm.infer(hierarchy, PEOPLE, seed=1, workers=1)
    assert_means(post, mean=posterior_mean(PEOPLE))


def late_reader():
    alpha, price = sample(lm.HalfNormal(1)), 1

    def model():
        return speaker(price, 2, alpha), price

    answer = lm.exact(model)
    price = 2
    return sample(answer)[1]


def test_an_answer_that_is_read_after_its_closure_has_changed_is_still_right():
    post = lm.prior(late_reader, draws=8, seed=1)
    assert set(post.values.ravel()) == {1}


def fair_die(weight):
    face = lm.sample(lm.DiscreteUniform(1, 6))
    lm.factor(weight * face)
    return face


@pytest.mark.parametrize("with_function", [False, True])
def test_queries_are_run_to_find_probes_only_if_a_function_is_returned(with_function, monkeypatch):
    def numbers():
        return {"mean": lm.exact(fair_die, lm.sample(lm.Normal(0, 1))).expectation()}

    def function():
        mean = numbers()["mean"]
        line = lambda x: mean * x  # noqa: E731
        lm.observe(lm.Normal(line(2), 1), 7.0)
        return {"line": line}

    if not with_function:
        monkeypatch.setattr(probes, "BoundedRun", None)
    model = probes.with_probes(Model(function if with_function else numbers, ()), 1, False, None)
    assert [probe.name for probe in model.probes] == ["line"] * with_function
