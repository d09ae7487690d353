"""Data as people hold it gives the same answer as clean data, natively, or a message."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checking import position, short_run

import lazymc as lm
from lazymc import Normal, observe, sample

pytestmark = short_run
XS, YS = [0.0, 1.0, 2.0, 3.0], [1.0, 3.0, 4.0, 8.0]
SETTINGS = {"kernel": lm.RandomWalk(0.3), "draws": 100, "warmup": 0, "native": True, "seed": 1}


def at_once(xs, ys):
    slope = sample(Normal(0, 3))
    observe(Normal(slope * np.asarray(xs), 1), ys)
    return slope


def one_by_one(xs, ys):
    slope = sample(Normal(0, 3))
    for x, y in zip(xs, ys):
        observe(Normal(slope * x, 1), y)
    return slope


@pytest.fixture(scope="module")
def clean():
    return lm.infer(one_by_one, XS, YS, **SETTINGS).values


HOLDERS = {
    "tuple": tuple,
    "ints": lambda v: [int(x) for x in v],
    "ints and floats": lambda v: [int(v[0]), *v[1:]],
    "numpy scalars": lambda v: list(np.array(v, np.float32)),
    "float32": lambda v: np.array(v, np.float32),
    "uint8": lambda v: np.array(v, np.uint8),
    "big-endian": lambda v: np.array(v, ">f8"),
    "objects": lambda v: np.array(v, object),
    "strided": lambda v: np.repeat(v[::-1], 2)[::-2],
    "masked, none hidden": np.ma.array,
    "pandas": pd.Series,
    "pandas, labelled": lambda v: pd.Series(v, index=[7, 5, 3, 1]),
    "pandas, nullable": lambda v: pd.Series(v, dtype="Int64"),
    "polars": pl.Series,
}


@pytest.mark.parametrize("model", [at_once, one_by_one])
@pytest.mark.parametrize("holder", HOLDERS)
def test_columns(model, holder, clean):
    post = lm.infer(model, HOLDERS[holder](XS), HOLDERS[holder](YS), **SETTINGS)
    assert np.allclose(post.values, clean, rtol=1e-9)


def test_a_range(clean):
    assert np.allclose(lm.infer(one_by_one, range(4), YS, **SETTINGS).values, clean, rtol=1e-9)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("model", [at_once, one_by_one])
def test_tables(model, frame):
    def of_table(table):
        return model(table["x"], table["y"])

    expected = lm.infer(of_table, {"x": XS, "y": YS}, **SETTINGS).values
    post = lm.infer(of_table, frame({"x": XS, "y": YS, "note": list("abcd")}), **SETTINGS)
    assert np.allclose(post.values, expected, rtol=1e-9)


def test_arithmetic_on_the_columns_of_a_data_frame(clean):
    def model(table):
        slope = sample(Normal(0, 3))
        observe(Normal(slope * table.x, 1), table["y"].to_numpy())
        return slope

    post = lm.infer(model, pd.DataFrame({"x": XS, "y": YS}), **SETTINGS)
    assert np.allclose(post.values, clean, rtol=1e-9)


def by_group(groups, ys):
    level = lm.mem(lambda group: sample(Normal(0, 3)))
    for group, y in zip(groups, ys):
        observe(Normal(level(group), 1), y)
    return level("a")


@pytest.mark.parametrize(
    "holder",
    [np.array, pd.Series, pd.Categorical, lambda v: pd.Series(v, dtype="category"), pl.Series],
)
def test_string_categories(holder):
    groups = list("abab")
    expected = lm.infer(by_group, groups, YS, **SETTINGS).values
    assert np.allclose(lm.infer(by_group, holder(groups), YS, **SETTINGS).values, expected)


def test_rows_as_dicts(clean):
    def model(rows):
        slope = sample(Normal(0, 3))
        for row in rows:
            observe(Normal(slope * row["x"], 1), row["y"])
        return slope

    rows = [{"x": x, "y": int(y)} for x, y in zip(XS, YS)]
    assert np.allclose(lm.infer(model, rows, **SETTINGS).values, clean, rtol=1e-9)


def column(ys):
    observe(Normal(sample(Normal(0, 3)), 1), ys)


FLAWED = {
    "nan": [1.0, 2.0, math.nan],
    "none": [1.0, 2.0, None],
    "text": [1.0, 2.0, "3.5"],
    "masked": np.ma.array([1.0, 2.0, 3.0], mask=[0, 0, 1]),
    "pandas nan": pd.Series([1.0, 2.0, None]),
    "pandas NA": pd.Series([1, 2, None], dtype="Int64"),
    "pandas text": pd.Series([1, 2, "n/a"]),
    "polars null": pl.Series([1.0, 2.0, None]),
}


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize("flaw", FLAWED)
def test_a_missing_value_or_text_is_an_error_that_names_the_position(flaw, native):
    with pytest.raises(lm.ModelError, match=position(column, "observe(") + ".*position 2"):
        lm.infer(column, FLAWED[flaw], native=native, seed=1)


@pytest.mark.parametrize("model", [at_once, one_by_one])
@pytest.mark.parametrize("flaw", [flaw for flaw in FLAWED if flaw != "pandas text"])
@pytest.mark.parametrize("name", ["xs", "ys"])
def test_a_flaw_is_placed_however_the_model_meets_it(model, flaw, name):
    data = {"xs": XS[:3], "ys": YS[:3], name: FLAWED[flaw]}
    with pytest.raises((lm.ModelError, TypeError), match=f"`{name}` has .* at position 2"):
        lm.infer(model, *data.values(), seed=1)


@pytest.mark.parametrize("dtype", [float, int, np.uint8, bool])
def test_a_masked_value_stays_missing_when_the_mask_is_dropped(dtype):
    def model(ys):
        observe(Normal(sample(Normal(0, 3)), 1), np.asarray(ys))

    with pytest.raises(lm.ModelError, match="position 2 is NaN"):
        lm.infer(model, np.ma.array([1, 0, 1], dtype, mask=[0, 0, 1]), seed=1)


def records(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def scalars(columns):
    return {name: column[0] for name, column in columns.items()}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, records, scalars])
def test_narrow_numbers_neither_overflow_nor_round(table):
    def model(data):
        x = sample(Normal(0, 1))
        return (data["age"] + data["age"]).sum() + (data["time"] + x).sum() - x

    data = table({"age": np.array([200], np.uint8), "time": np.array([2**24], np.float32)})
    assert np.allclose(lm.infer(model, data, **SETTINGS).values, 400 + 2**24, rtol=1e-12, atol=0)


def test_an_iterator_is_refused_since_one_run_would_use_it_up():
    pairs = zip(XS, YS)

    def enclosing():
        return one_by_one(*zip(*pairs))

    with pytest.raises(lm.ModelError, match="`ys` is or holds an iterator"):
        lm.infer(one_by_one, XS, map(float, YS))
    with pytest.raises(lm.ModelError, match="`pairs` is or holds an iterator"):
        lm.importance(enclosing)


def by_operators(table):
    level = sample(Normal(0, 3), size=2)
    observe(Normal(level[table["group"]] + level[0] * table["x"], 1), table["y"])
    return level


def by_label(table):
    slope = sample(Normal(0, 3))
    observe(Normal(slope * table["x"][0], 1), table["y"].iloc[0])
    return slope


def by_label_of_a_product(table):
    slope = sample(Normal(0, 3))
    observe(Normal((slope * table["x"])[0], 1), table["y"][table["x"] > 1])
    return slope


def aligned(table):
    slope = sample(Normal(0, 3))
    observe(Normal(slope * (table["x"] * table["x"].sort_index()).sum(), 1), 1.0)
    return slope


@pytest.mark.filterwarnings("ignore:.*disagree")
@pytest.mark.parametrize("model", [by_operators, by_label, by_label_of_a_product, aligned])
def test_a_sorted_frame_keeps_the_meaning_of_its_index(model):
    table = pd.DataFrame({"x": XS, "y": YS, "group": [0, 1, 1, 0]}).sort_values("y")[::-1]
    posts = [lm.infer(model, table, **SETTINGS | {"native": speed}) for speed in (None, False)]
    assert np.allclose(posts[0]["value"], posts[1]["value"])
    if model is by_operators:
        assert not posts[0].origin.chains[0].engine.calls_python


def test_an_array_can_be_indexed_by_a_column_that_stays_in_cpython():
    table = pd.DataFrame({"x": XS, "y": YS, "group": [0, 1, 1, 0]}, index=list("abcd"))
    assert lm.infer(by_operators, table, **SETTINGS).native
