"""Proposals written as programs leave the posterior as it is, whatever they change."""

import itertools
import math

import pytest
from checking import TOLERANCE, assert_matches_reference, assert_means, position, problem

import lazymc as lm
from lazymc import (
    Bernoulli,
    DiscreteUniform,
    Exponential,
    Gamma,
    LogNormal,
    Normal,
    Poisson,
    Proposal,
    Uniform,
    observe,
    sample,
)
from lazymc.kernels import proposal


def waits():
    rate = sample(Exponential(1))
    observe(Exponential(rate), [0.5, 1.5, 1.0])
    return {"rate": rate}  # Gamma(4, rate=4)


def rescale(current):
    sample(LogNormal(math.log(current["rate"]), 0.7), name="rate")


def sized_by_the_state(current):
    wide = sample(Bernoulli(0.9 if current["rate"] > 1 else 0.2))
    rate = sample(Normal(current["rate"], 1.5 if wide else 0.3))
    return rate


def branching_on_the_state(current):
    size = sample(Uniform(0.5, 2)) if current["rate"] > 1 else 0.5
    sample(Normal(current["rate"] + 0.1, size), name="rate")


def switch_branch(current):
    """The two arms of `branch_support` have different addresses and supports."""
    b = sample(Bernoulli(0.2 if current["b"] else 0.7))
    sample(Gamma(2, rate=2) if b else Normal(current["x"], 0.8), name="x")


def flip_only(current):
    sample(Bernoulli(0.2 if current["b"] else 0.7), name="b")


def nested_ranges():
    n = sample(DiscreteUniform(1, 3))
    k = sample(DiscreteUniform(1, n))
    return {"n_is_1": n == 1, "k_is_1": k == 1}


def one_or_both(current):
    sample(DiscreteUniform(1, 3), name="n")
    if current["n"] > 1:
        sample(DiscreteUniform(1, 2), name="k")


def only_k(current):
    sample(DiscreteUniform(1, 3), name="k")


def some_terms():
    n = sample(Poisson(2))
    terms = sample(Exponential(1), size=n)
    lm.factor(-terms.sum())
    return {"n": n, "total": terms.sum()}  # n is Poisson(1), and each term Exponential(2)


def resize(current):
    n = sample(DiscreteUniform(max(int(current["n"]) - 2, 0), int(current["n"]) + 2))
    sample(Exponential(1.5), size=n, name="terms")


def three_terms_whatever(current):
    sample(Poisson(current["n"] + 0.5), name="n")
    sample(Exponential(3), size=3, name="terms")


def shake_terms(current):
    sample(Normal(current.all("terms"), 0.4), name="terms")


def run(model, *functions, args=(), native=True, **options):
    kernel = lm.Cycle(*map(Proposal, functions))
    return lm.infer(model, *args, kernel=kernel, seed=1, native=native, **options)


@pytest.mark.parametrize("function", [rescale, sized_by_the_state, branching_on_the_state])
def test_lopsided_moves_and_auxiliary_choices(function):
    assert_means(run(waits, function, ess=10_000), rate=1)


@pytest.mark.parametrize("function", [switch_branch, flip_only])
def test_a_choice_may_move_to_another_branch(function):
    model, args = problem("branch_support")
    assert_matches_reference("branch_support", run(model, function, args=args, ess=10_000))


def test_a_move_that_cannot_be_undone_is_rejected():
    post = run(
        nested_ranges, one_or_both, only_k, lambda _: sample(Poisson(2), name="n"), ess=10_000
    )
    assert_means(post, n_is_1=1 / 3, k_is_1=11 / 18)


@pytest.mark.parametrize("function", [resize, three_terms_whatever])
def test_an_array_may_change_its_length(function):
    assert_means(run(some_terms, function, shake_terms, ess=10_000), n=1, total=0.5)


def test_both_speeds_take_the_same_steps():
    def steps(native):
        chain = lm.chain(some_terms, kernel=Proposal(resize), seed=2, native=native)
        return [step.value["total"] for step in itertools.islice(chain, 200)]

    assert steps(True) == pytest.approx(steps(False))


def test_it_mixes_with_the_default_and_can_be_tempered():
    for kernel in lm.Mixture(lm.Default(), Proposal(rescale)), lm.Tempered(Proposal(rescale)):
        assert_means(lm.infer(waits, kernel=kernel, ess=4000, seed=3, native=True), rate=1)


@pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")
def test_a_forgotten_hastings_ratio_is_caught(monkeypatch):
    def weight_and_prior_only(start, end, there, back, beta):
        return end.trace.logw + sum(end.trace.log_priors)

    monkeypatch.setattr(proposal, "log_share", weight_and_prior_only)
    post = run(waits, rescale, draws=1500, native=False)
    assert abs(post.mean("rate") - 1) > 2 * TOLERANCE * post.mcse("rate")


def misspelt(current):
    sample(Normal(current["rte"], 1), name="rate")


def weighs(current):
    lm.condition(current["rate"] > 0)


def wrong_kind(current):
    sample(DiscreteUniform(1, 2), name="rate")


def idle(current):
    sample(Normal(current["rate"], 1), name="rte")


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize(
    "function, line, words",
    [
        (misspelt, "rte", "0 choices named 'rte'; its names are 'rate'"),
        (weighs, "condition", "called in a proposal"),
        (wrong_kind, "def", "'rate' is continuous"),
    ],
)
def test_mistakes_name_their_line(function, line, words, native):
    with pytest.raises(lm.ModelError, match=f"{position(function, line)}.*{words}"):
        run(waits, function, native=native)


def test_a_proposal_that_changes_nothing_does_not_pass():
    with pytest.warns(lm.ConvergenceWarning):
        assert not run(waits, idle, draws=200, native=False).converged


@pytest.mark.parametrize("function", [3, lambda: None, lambda a, b: None])
def test_it_needs_a_function_of_the_current_choices(function):
    with pytest.raises(ValueError, match="one argument"):
        Proposal(function)
