"""`flip`, `choose` and `Delta`."""

import math

import numpy as np
import pandas as pd
import pytest
from checking import assert_means, position

import lazymc as lm
from lazymc import Delta, choose, flip, sample


@pytest.mark.parametrize(
    "items", ["abc", ("a", "b", "c"), np.array(list("abc")), pd.Series(list("abc"), [5, 1, 0])]
)
def test_any_sequence_can_be_chosen_from(items):
    assert lm.exact(lambda: choose(items)).prob("b") == pytest.approx(1 / 3)
    assert lm.exact(lambda: choose(items, weights=[1, 2, 5])).prob("c") == pytest.approx(5 / 8)


def test_they_are_choices_when_passed_as_values():
    assert lm.exact(lambda: sum(lm.stream(flip)[:2])).prob(1) == pytest.approx(0.5)
    assert lm.exact(choose, range(4)).prob(3) == pytest.approx(0.25)


def test_they_compile_and_take_the_name_of_their_variable():
    def model(sizes):
        heads = flip(p=0.3)
        size = choose(sizes.keys(), sizes.values())
        spike = sample(lm.MixtureOf([Delta(0.0), lm.Normal(2, 1)], [3, 1]))
        lm.observe(Delta((1, "a")), (1, "a"))
        return {"heads": heads, "big": size == "big", "n": choose(range(5)), "spike": spike}

    sizes = {"big": 1.0, "small": 3.0}
    assert_means(lm.prior(model, sizes, seed=1, native=True), heads=0.3, big=0.25, n=2, spike=0.5)
    with pytest.raises(lm.ModelError, match="cannot start at 'huge'"):
        lm.infer(model, sizes, init={"size": "huge"}, native=False)


def test_delta_is_a_point_mass():
    assert list(Delta(2).log_prob([2, 2.0, 3])) == [0, 0, -math.inf]
    assert Delta([1, 2]).log_prob([1, 2]) == 0
    assert (Delta(0.5).log_cdf(0.5), Delta(0.5).log_sf(0.5)) == (0, -math.inf)
    inflated = lm.MixtureOf([Delta(0.0), lm.Normal(0, 1)], [1, 3])
    assert inflated.log_prob(0.0) == pytest.approx(math.log(0.25))
    assert lm.exact(lambda: sample(Delta("x"))).support == ["x"]


BAD = {
    "nothing to choose": lambda: choose([]),
    "not a set": lambda: choose({1, 2}),
    "same length": lambda: choose([1, 2], [1]),
    "`p` must be": lambda: flip(2),
    "not be NaN": lambda: Delta(math.nan),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_arguments_are_reported_at_their_line(message):
    with pytest.raises(lm.ModelError, match=f"{position(BAD[message], 'lambda')}.*{message}"):
        lm.exact(BAD[message])
