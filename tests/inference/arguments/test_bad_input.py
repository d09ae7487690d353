"""Each mistake gets an error that names the user's line, or the option."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
from checking import position

import lazymc as lm
from lazymc import Flat, Normal, Uniform, condition, factor, observe, sample


def negative_sd():
    sd = sample(Normal(0, 1))
    observe(Normal(0, sd), 1.0)  # here


def infinite_weight():
    factor(math.inf)  # here


def nan_in_an_array():
    observe(Normal(sample(Normal(0, 1)), 1), np.array([1.0, 2.0, math.nan]))  # here


def mismatched_shapes():
    observe(Normal(sample(Normal(0, 1), size=3), 1), [1.0, 2.0])  # here


def value_broadcast_to_parameters():
    observe(Normal(sample(Normal(0, 1), size=3), 1), 1.0)  # here


def swapped_arguments():
    observe(1.0, Normal(0, 1))  # here


def data_outside_the_support():
    observe(Uniform(0, sample(Uniform(0.1, 1))), [0.05, 7.0])  # here


def array_condition():
    condition(sample(Normal(0, 1), size=2) > 0)  # here


def nan_condition():
    x = sample(Normal(0, 1))
    condition(1.0 if x < 2.5 else math.nan)  # here


def nan_condition_in_an_array():
    condition(sample(Normal(0, 1), size=1) * math.nan)  # here


def generator_condition():
    xs = sample(Normal(0, 1), size=2)
    condition(x > 0 for x in xs)  # here


def function_condition():
    x = sample(Normal(0, 1))
    condition(lambda: x > 0)  # here


def distribution_condition():
    condition(Normal(0, 1))  # here


def branch_on_a_distribution():
    return 1 if lm.Bernoulli(0.5) else 0  # here


def distribution_as_a_parameter():
    observe(Normal(Normal(0, 1), 1), 0.5)  # here


def values_for_weights():
    sample(lm.Categorical(["a", "b"]))  # here


def name_first():
    sample("x", Normal(0, 1))  # here


def family_without_parameters():
    sample(Normal)  # here


def distribution_of_scipy():
    sample(scipy.stats.norm(0, 1))  # here


def fractional_size():
    sample(Normal(0, 1), size=2.5)  # here


def outside_randomness():
    x = sample(Normal(0, 1))
    noise = random.random()  # here
    observe(Normal(x + noise, 1), 0.5)


FAULTS = {
    negative_sd: r"sd=-\d.*positive",
    infinite_weight: "inf",
    nan_in_an_array: "position 2 is NaN",
    mismatched_shapes: r"\(3,\).*\(2,\)",
    value_broadcast_to_parameters: r"\(3,\).*\(\)",
    swapped_arguments: "needs a distribution",
    data_outside_the_support: r"(?s)no run has positive weight.*could not give 7.0, at position 1",
    array_condition: "one truth value",
    nan_condition: "NaN",
    nan_condition_in_an_array: "NaN",
    generator_condition: r"use `all\(",
    function_condition: "call it",
    distribution_condition: "with `sample",
    branch_on_a_distribution: "with `sample",
    distribution_as_a_parameter: "with `sample",
    values_for_weights: "weights come first",
    name_first: "go in `name=`",
    family_without_parameters: r"as in `Normal\(",
    distribution_of_scipy: "one of lazymc's",
    fractional_size: "2.5",
    outside_randomness: "random",
}


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize("model", FAULTS)
def test_a_fault_in_a_model_is_shown_at_its_line(model, native):
    with pytest.raises(lm.ModelError, match=position(model, "# here")) as error:
        lm.infer(model, native=native, seed=1)
    error.match(FAULTS[model])


@pytest.mark.parametrize("container", [list, np.array])
@pytest.mark.parametrize("native", [None, False])
def test_a_model_that_changes_its_data_is_stopped_and_the_data_is_whole(container, native):
    def model(ys):
        mu = sample(Normal(0, 1))
        ys[0] -= mu
        observe(Normal(0, 1), ys)
        return mu

    data = container([1.0, 2.0])
    with pytest.raises(lm.ModelError, match=position(model, "ys[0] -=") + ".*changes its data"):
        lm.infer(model, data, native=native, seed=2)
    assert list(data) == [1.0, 2.0]


def test_parameters_from_another_library_are_answered_with_ours():
    with pytest.raises(TypeError, match="`Gamma` are: shape, rate=, scale=$"):
        lm.infer(lambda: sample(lm.Gamma(2, 1)))
    with pytest.raises(TypeError, match="`Normal` are: mean, sd$"):
        lm.prior(lambda: sample(Normal(mu=0, sigma=1)))


def test_a_flat_choice_that_only_some_runs_read_is_refused():
    def model():
        if sample(lm.Bernoulli(0.5)):
            observe(Normal(sample(Flat()), 1), 0.0)

    with pytest.raises(lm.ModelError, match="Flat"):
        lm.infer(model, seed=3)
    with pytest.raises(lm.ModelError, match=position(model, "Flat()")):
        lm.prior(model, seed=3)


@pytest.mark.parametrize("native", [None, False])
def test_a_model_cannot_swallow_weight_zero(native):
    def model():
        x = sample(Normal(0, 1))
        try:  # noqa: SIM105
            condition(x > 0)
        except:  # noqa: E722
            pass
        return x

    assert np.all(lm.infer(model, ess=100, native=native, seed=4).values > 0)


def test_sample_outside_a_model_says_so():
    with pytest.raises(lm.ModelError, match="only inside a model"):
        sample(Normal(0, 1))


def plain():
    x = sample(Normal(0, 1))
    return x


@pytest.mark.parametrize(
    "option",
    [
        *({"chains": 0}, {"draws": -1}, {"draws": 2.5}, {"thin": 0}, {"warmup": -1}, {"ess": 0}),
        *({"seed": -1}, {"seed": "one"}, {"native": "yes"}, {"workers": 0}, {"max_seconds": 0}),
        *({"kernel": "NUTS"}, {"kernel": lm.SingleSite}, {"init": [{}]}, {"init": {"y": 0.0}}),
        *({"reject_on": "ValueError"}, {"executor": 4}, {"progress": "on"}, {"drws": 10}),
    ],
    ids=str,
)
def test_a_senseless_option_is_refused_by_name(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        lm.infer(plain, **option)


@pytest.mark.parametrize(
    "make",
    [
        *(lambda: lm.Resample(2), lambda: lm.Resample(0.5, restart=-1), lambda: lm.RandomWalk(0)),
        *(lm.Mixture, lambda: lm.Mixture(lm.SingleSite(), weights=[1, 2]), lambda: lm.Cycle(3)),
    ],
)
def test_a_senseless_kernel_is_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()


def test_the_model_and_its_arguments_must_fit():
    with pytest.raises(TypeError, match="must be a function"):
        lm.infer({"x": 1})
    with pytest.raises(TypeError, match="do not fit `plain`"):
        lm.infer(plain, 1)


def test_more_draws_than_fit_in_memory_are_refused():
    with pytest.raises(MemoryError, match="thin"):
        lm.infer(plain, draws=10**10)


@pytest.mark.parametrize(
    "name, call",
    [
        ("chains", lambda model: lm.infer(model, chains=10**9)),
        ("thin", lambda model: lm.infer(model, thin=10**30)),
        ("checkpoint", lambda model: lm.infer(model, checkpoint=True)),
        ("executor", lambda model: lm.infer(model, executor=ThreadPoolExecutor)),
        ("transform", lambda model: lm.infer(model, transform=3, kernel=lm.SingleSite())),
        ("log_bound", lambda model: lm.rejection(model, log_bound="0")),
        ("draws", lambda model: lm.prior(model, draws=10**12)),
        ("draws", lambda model: lm.prior(lambda: [model()] * 1000, draws=10**7)),
        ("runs", lambda model: lm.compare(model, "default", runs=10**12)),
        ("scale", lambda model: lm.RandomWalk([1, 2])),
        ("p", lambda model: lm.Resample(None)),
        ("weights", lambda model: lm.Mixture(lm.SingleSite(), weights=["a"])),
    ],
)
def test_a_value_of_the_wrong_type_or_an_absurd_size_is_refused_by_name(name, call):
    with pytest.raises((ValueError, MemoryError), match=f"`{name}`"):
        call(lambda: lm.sample(lm.Normal(0, 1)))
