"""`evidence` is right to within the error that it states, or says that it is not."""

import math
from itertools import pairwise

import numpy as np
import pytest
import reference
from checking import position, problem
from kernels.multimodal import two_bells

import lazymc as lm
from lazymc import Bernoulli, Flat, Normal, Poisson, Uniform, condition, factor, observe, sample

QUICK = ["rectangle", "booleans_hard", "funnel", "linreg", "rare_constraint"]
KNOWN = [name for name, answer in reference.ANSWERS.items() if "log_evidence" in answer]


def assert_evidence(truth, model, *args, seed=1, **given):
    found = lm.evidence(model, *args, seed=seed, **given)
    assert found.converged and found.error < 0.2
    assert abs(found.log_evidence - truth) <= found.error, f"{found}, not {truth}"
    return found


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in KNOWN],
)
def test_reference_problems(name):
    model, args = problem(name)
    assert_evidence(reference.ANSWERS[name]["log_evidence"], model, *args)


def test_the_ladder_reaches_a_needle_far_in_the_tail():
    model, args = problem("narrow")
    found = assert_evidence(
        reference.ANSWERS["narrow"]["log_evidence"], model, *args, transform=False
    )
    assert found.method == "stepping stones"


def ordered(size):
    xs = [sample(Normal(0, 1)) for _ in range(size)]
    condition(all(low < high for low, high in pairwise(xs)))


def many_conditions():
    for _ in range(30):
        condition(sample(Bernoulli(0.5)))
    observe(Normal(sample(Normal(0, 1)), 1), 1.0)


def rare_and_of_any_size():
    condition(sample(Uniform(0, 1)) < 1e-7)
    for _ in range(sample(Poisson(3))):
        condition(sample(Bernoulli(0.5)))


def needle_on_a_plateau():
    """Prior runs all but miss half of the evidence, and their weights look perfectly even."""
    xs = [sample(Uniform(-1, 1)) for _ in range(3)]
    needle = lm.Cauchy(0.3, 1e-4).log_likelihood(xs) + 3 * math.log(2)
    factor(np.logaddexp(0.0, needle))


@pytest.mark.parametrize(
    "model, args, truth",
    [
        (ordered, (12,), -math.lgamma(13)),
        (many_conditions, (), -30 * math.log(2) + Normal(0, 2**0.5).log_prob(1.0)),
        (rare_and_of_any_size, (), math.log(1e-7) - 1.5),
    ],
)
def test_the_chance_of_a_positive_weight_is_included(model, args, truth):
    assert_evidence(truth, model, *args)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, args, truth",
    [
        (two_bells, (5, 4.0, 0.1, 0.3), -5 * math.log(20)),
        (needle_on_a_plateau, (), math.log(2)),
    ],
)
def test_narrow_modes_are_counted(model, args, truth):
    assert_evidence(truth, model, *args)


def test_cpython_gives_it_too():
    model, args = problem("branch_support")
    truth = reference.ANSWERS["branch_support"]["log_evidence"]
    assert_evidence(truth, model, *args, native=False)


@pytest.mark.slow
def test_one_seed_gives_one_answer_on_any_number_of_workers():
    first, second = (lm.evidence(many_conditions, seed=2, workers=n) for n in (1, 4))
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rectangle", "rare_constraint", "linreg"])
def test_the_error_is_four_standard_errors(name):
    model, args = problem(name)
    truth = reference.ANSWERS[name]["log_evidence"]
    found = [assert_evidence(truth, model, *args, seed=seed, transform=False) for seed in range(40)]
    misses = [4 * (each.log_evidence - truth) / each.error for each in found]
    assert 0.5 < np.sqrt(np.mean(np.square(misses))) < 1.4


def test_a_run_that_is_cut_short_warns_and_claims_nothing():
    model, args = problem("narrow")
    with pytest.warns(lm.ConvergenceWarning, match="max_seconds"):
        found = lm.evidence(model, *args, seed=3, max_seconds=1e-9, transform=False)
    assert not found.converged and found.error == math.inf


def test_an_unbounded_flat_is_refused():
    def model():
        observe(Normal(sample(Flat()), 1), 0.0)

    with pytest.raises(lm.ModelError, match=f"{position(model, 'Flat')}.*no evidence"):
        lm.evidence(model, seed=4)


def test_a_flat_that_few_runs_read_is_refused_too():
    def model():
        if sample(Bernoulli(0.01)):
            observe(Normal(sample(Flat()), 1), 0.0)

    with pytest.raises(lm.ModelError, match=f"{position(model, 'Flat')}.*no evidence"):
        lm.evidence(model, seed=5, native=False)


@pytest.mark.parametrize("option", [{"error": 0}, {"max_seconds": -1}, {"seed": "a"}])
def test_senseless_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        lm.evidence(many_conditions, **option)
