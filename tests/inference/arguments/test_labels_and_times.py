"""Data are never paired against their labels, nor read in the unit that they are stored in."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checking import position, short_run

import lazymc as lm
from lazymc import Exponential, MixtureOf, Normal, factor, observe, sample

pytestmark = short_run
INDEXES = {
    "default": range(4),
    "integers": [3, 5, 8, 9],
    "dates": pd.date_range("2020-01-01", periods=4),
    "names": list("abcd"),
}


def columns(index):
    return pd.Series([1.0, 2, 3, 4], index), pd.Series([2.0, 4, 6, 8], index)


def regression(x, y):
    observe(Normal(sample(Normal(0, 1)) * x, 1), y)


def mixture(x, y):
    observe(MixtureOf([Normal(x, 1), Normal(0, 5)], [0.5, 0.5]), y)


def parameters(x, y):
    sample(Normal(x, y))


def seldom(x, y):
    if sample(Normal(0, 1)) > 3:
        observe(Normal(2 * x, 1), y)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
@pytest.mark.parametrize("model", [regression, mixture, parameters, seldom])
def test_columns_in_different_orders_are_refused(model, index):
    x, y = columns(index)
    with pytest.raises(lm.ModelError, match=r"times.py:\d+: .*same labels in different orders"):
        lm.importance(model, x[::-1], y, draws=10_000, seed=1)


@pytest.mark.parametrize("framed", [False, True])
def test_arithmetic_goes_by_label_even_in_a_rare_branch(framed):
    def model(x, y):
        if sample(Normal(0, 1)) < 3:
            return -1.0
        return abs(2 * x["v"] - y["v"]).sum() if framed else abs(2 * x - y).sum()

    x, y = (c.to_frame("v") if framed else c for c in columns(INDEXES["integers"]))
    prior = lm.prior(model, x[::-1], y, draws=10_000, seed=1)
    assert set(prior.values.flat) == {-1.0, 0.0}
    assert framed or "different orders" in str(prior)  # the frames' arithmetic is hoisted
    post = lm.infer(model, x[::-1], y, draws=3000, seed=1, workers=1)
    assert set(post.values.flat) == {-1.0, 0.0}


def test_columns_in_one_order_or_with_a_lag_are_paired_by_position():
    x, y = columns(INDEXES["integers"])
    for pair in ((x[::-1], y[::-1]), (x.iloc[:-1], y.iloc[1:])):
        plain = [column.to_numpy() for column in pair]
        weights = [
            lm.importance(regression, *data, draws=5, seed=1, native=True).draws.logw
            for data in (pair, plain)
        ]
        assert np.allclose(*weights)


WAITS = np.array([2, 3, 4], "m8[D]").astype("m8[ns]")
TIMES = {
    "array": WAITS,
    "list": list(WAITS),
    "pandas": pd.Series(WAITS),
    "polars": pl.Series(WAITS),
    "dates": np.datetime64("2020-01-01") + WAITS,
}


def whole(waits):
    observe(Exponential(sample(Exponential(1))), waits)


def one_by_one(waits):
    for wait in waits:
        observe(Exponential(1), wait)


def as_parameter(waits):
    sample(Normal(waits[0], 1))


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
@pytest.mark.parametrize("model", [whole, one_by_one, as_parameter])
def test_times_are_not_numbers(model, times):
    with pytest.raises(lm.ModelError, match=r"(?s)times.py:\d+: .*date or a duration.*Fix: divide"):
        lm.importance(model, times, native=False)


def test_a_duration_is_no_log_weight_and_no_quantity():
    def weighed():
        factor(-WAITS[0])

    def returned():
        x = sample(Exponential(1))
        return {"wait": WAITS[0] * x, "x": x}

    with pytest.raises(lm.ModelError, match=position(weighed, "factor") + ".*duration"):
        lm.importance(weighed)
    post = lm.prior(returned, draws=20, seed=1, native=False)
    assert "Neither in the table nor judged: wait (timedelta64)" in post.summary()
    assert post.map(lambda v: v["wait"] / WAITS[0]).mean() == pytest.approx(post.mean("x"))


def test_a_duration_over_a_unit_is_a_number_even_in_a_rare_branch():
    def model(waits, day):
        return waits[0] / day if sample(Normal(0, 1)) > 3 else 0.0

    post = lm.prior(model, list(WAITS), np.timedelta64(1, "D"), draws=10_000, seed=1)
    assert set(post.values.flat) == {0.0, 2.0}
