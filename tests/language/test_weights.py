"""`observe` with weights and missing values, as written and under each transformation."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checking import TOLERANCE, assert_means, position
from scipy import stats

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.conjugacy.selection import Selection

NAN = math.nan
YS, WS = [0.3, NAN, 1.9, -0.4], [2.0, NAN, 0.5, 0.0]


def weight_of(dist, value, native=False, **options):
    def model(value, weights, skip_missing):
        observe(dist, value, weights=weights, skip_missing=skip_missing)

    arguments = value, options.get("weights"), options.get("skip_missing", False)
    return lm.importance(model, *arguments, draws=2, seed=1, native=native).draws.logw[0, 0]


HOLDERS = {
    "list with None": lambda xs: [None if x != x else x for x in xs],
    "array": np.array,
    "masked": lambda xs: np.ma.array(np.nan_to_num(xs, nan=99.0), mask=np.isnan(xs)),
    "pandas": pd.Series,
    "nullable": lambda xs: pd.Series(xs, dtype="Float64"),
    "polars": lambda xs: pl.Series(xs, nan_to_null=True).fill_nan(None),
}


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_weights_multiply_and_missing_values_are_passed_over(holder, native):
    dist = Normal(np.arange(4.0), 2.0)
    found = weight_of(dist, holder(YS), native, weights=holder(WS), skip_missing=True)
    assert found == pytest.approx(
        2 * stats.norm.logpdf(0.3, 0, 2) + stats.norm.logpdf(1.9, 2, 2) / 2
    )


MIXTURE = lm.MixtureOf([Normal(np.array([0.0, 1.0]), 1.0), lm.Laplace(0.0, 1.0)], [0.3, 0.7])
PAIR = lm.MultivariateNormal(np.zeros(2), np.eye(2))


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "dist, value, expected",
    [
        (lm.Poisson(2.0), 3, stats.poisson.logpmf(3, 2)),
        (lm.Poisson(2.0), None, 0.0),
        (lm.Categorical([1, 3], ["a", "b"]), ["b", None], math.log(0.75)),
        (lm.Categorical(np.array([[1, 1], [1, 3]])), np.array([NAN, 1]), math.log(0.75)),
        (PAIR, np.array([[NAN, NAN], [0.0, 0.0]]), -math.log(2 * math.pi)),
        (MIXTURE, np.array([NAN, 1.0]), math.log(0.3 * stats.norm.pdf(0) + 0.35 / math.e)),
    ],
)
def test_every_kind_of_value_can_be_weighted_and_missing(dist, value, expected, native):
    found = weight_of(dist, value, native, weights=1.5, skip_missing=True)
    assert found == pytest.approx(1.5 * expected)


def test_an_impossible_value_of_weight_zero_counts_for_nothing():
    assert weight_of(lm.Exponential(1.0), [-1.0, 2.0], weights=[0, 1]) == -2


@pytest.mark.parametrize(
    "dist, value, options, words",
    [
        (Normal(0, 1), [1.0, 2.0], {"weights": [1, 2, 3]}, r"`weights` of shape \(3,\) do not"),
        (Normal(0, 1), 1.0, {"weights": [1, 2]}, r"`weights` of shape \(2,\) do not"),
        (Normal(0, 1), [1.0, 2.0], {"weights": [1, -2]}, "weight at position 1 must be finite"),
        (Normal(0, 1), [1.0, 2.0], {"weights": [NAN, 1]}, "weight at position 0 must be finite"),
        (Normal(0, 1), [1.0, None], {"weights": 2}, "position 1 is NaN(.|\n)*skip_missing=True"),
        (Normal(0, 1), [1.0, "2"], {"skip_missing": True}, "expected a number at position 1"),
        (PAIR, [1.0, NAN], {"skip_missing": True}, "only a part of the observed vector"),
    ],
)
def test_bad_weights_and_values_are_named_at_their_line(dist, value, options, words):
    with pytest.raises(lm.ModelError, match=f"{position(weight_of, 'observe(')}: .*{words}"):
        weight_of(dist, value, **options)


def test_weights_in_another_order_are_refused():
    ys = pd.Series([1.0, 2.0], index=["a", "b"])
    with pytest.raises(lm.ModelError, match="different orders"):
        weight_of(Normal(0, 1), ys, weights=ys[::-1])


def test_observe_returns_its_value():
    post = lm.importance(lambda: observe(Normal(0, 1), 0.25), draws=2, seed=1, native=False)
    assert np.all(post["value"] == 0.25)


@pytest.mark.parametrize("value", [None, NAN, np.array([1.0, NAN])])
def test_the_prior_needs_no_data(value):
    def model(y):
        observe(Normal(mean := sample(Normal(0, 1)), 1), y)
        return mean

    assert_means(lm.prior(model, value, draws=500, seed=1, native=False), value=0.0)


# --- Under the transformations -------------------------------------------------------------------

RNG = np.random.default_rng(3)
X, GROUP = RNG.normal(size=40), RNG.integers(0, 3, 40)
W = RNG.choice([0.0, 0.4, 1.0, 3.0], 40)
Y = np.where(RNG.random(40) < 0.2, NAN, 1 + GROUP + 0.5 * X + RNG.normal(size=40))
KEPT = np.where(np.isnan(Y), 0.0, W)
DESIGN = np.column_stack([np.eye(3)[GROUP], X])


def regression(x, group, y, w):
    variance = sample(lm.InverseGamma(3.0, 2.0))
    sd = math.sqrt(variance)
    levels, slope = sample(Normal(0, 2 * sd), size=3), sample(Normal(0, 2 * sd))
    observe(Normal(levels[group] + slope * x, sd), y, weights=w, skip_missing=True)
    return {"slope": slope, "variance": variance}


def regression_truth():
    ys, precision = np.nan_to_num(Y), DESIGN.T @ (KEPT[:, None] * DESIGN) + np.eye(4) / 4
    mean = np.linalg.solve(precision, DESIGN.T @ (KEPT * ys))
    a, b = 3 + KEPT.sum() / 2, 2 + (KEPT @ ys**2 - mean @ precision @ mean) / 2
    log_evidence = math.lgamma(a) - a * math.log(b) - math.lgamma(3) + 3 * math.log(2)
    log_evidence -= (KEPT.sum() * math.log(2 * math.pi) + np.linalg.slogdet(4 * precision)[1]) / 2
    return {"slope": mean[3], "variance": b / (a - 1)}, log_evidence


def test_a_weighted_regression_is_integrated_out():
    post = lm.infer(regression, X, GROUP, Y, W, seed=1, workers=1, native=True)
    assert post.origin.chains[0].engine.model.partial
    assert_means(post, **regression_truth()[0])


@pytest.mark.slow
def test_a_weighted_regression_has_the_right_evidence_and_gradient():
    means, log_evidence = regression_truth()
    found = lm.evidence(regression, X, GROUP, Y, W, seed=1, workers=1)
    assert abs(found.log_evidence - log_evidence) < TOLERANCE * found.error < 0.2
    post = lm.infer(regression, X, GROUP, Y, W, kernel=lm.NUTS(), seed=1, workers=1, native=True)
    assert_means(post, **means)
    assert post.draws.moves[0].accepted > 0.7 * post.draws.moves[0].proposed


def spread_only(x, y, w):
    for _ in range(2):
        variance = sample(lm.InverseGamma(3.0, 2.0))
        observe(Normal(x, math.sqrt(variance)), y, weights=w, skip_missing=True)


@pytest.mark.slow
def test_a_variance_is_integrated_out_of_weighted_observations():
    model, run = Model(spread_only, (X, Y, W)), Run()
    on_deep_stack(lambda: Selection(model, None).marginal(always=True)(run))
    a, b = 3 + KEPT.sum() / 2, 2 + KEPT @ np.nan_to_num(Y - X) ** 2 / 2
    expected = math.lgamma(a) - a * math.log(b) - math.lgamma(3) + 3 * math.log(2)
    assert run.new.logw == pytest.approx(2 * expected - KEPT.sum() * math.log(2 * math.pi))


def by_rows(frame):
    rows = frame.assign(sd=1 + frame.x.abs())
    slope = sample(Normal(0, 1))
    for x, y, w, sd in zip(rows.x, rows.y, rows.w, rows.sd):
        observe(Normal(slope * x, sd), y, weights=w, skip_missing=True)
    return slope


def by_columns(frame):
    slope = sample(Normal(0, 1))
    sds = 1 + frame.x.abs()
    observe(Normal(slope * frame.x, sds), frame.y, weights=frame.w, skip_missing=True)
    return slope


@pytest.mark.slow
@pytest.mark.parametrize("model", [by_rows, by_columns])
def test_weights_from_a_frame_are_hoisted(model):
    post = lm.infer(model, pd.DataFrame({"x": X, "y": Y, "w": W}), seed=1, workers=1, native=True)
    scaled = KEPT / (1 + abs(X)) ** 2
    assert_means(post, value=(scaled * X) @ np.nan_to_num(Y) / (1 + scaled @ X**2))


def level_of(y):
    mean = sample(Normal(0, 1))
    lm.observe(Normal(mean, 1), y, skip_missing=True)
    return mean


@pytest.mark.slow
@pytest.mark.parametrize(
    "holder",
    [
        *HOLDERS.values(),
        lambda xs: pd.Series(xs, index=[7, 5, 3, 1]),
        lambda xs: pd.Series(xs, index=list("abcd"), dtype="Float64"),
        lambda xs: pd.Series([x if x == x else None for x in xs], dtype=object),
    ],
)
def test_missing_values_need_no_call_into_cpython(holder):
    post = lm.infer(level_of, holder(YS), seed=1, workers=1, native=True)
    assert not post.origin.chains[0].engine.calls_python
    assert_means(post, value=np.nansum(YS) / 4)
    assert post.predict()["y"].shape[2:] == (4,) and len(post.loo().pointwise) == 3


def labels_in_a_loop(ys, ws):
    mean = sample(Normal(0, 2))
    zs = []
    for y, w in zip(ys, ws):
        zs.append(z := sample(lm.Bernoulli(0.4)))
        observe(Normal(mean if z else 0.0, 1), y, weights=w, skip_missing=True)
    return {"mean": mean, "first": zs[0]}


def labels_in_an_array(ys, ws):
    mean = sample(Normal(0, 2))
    zs = sample(lm.Bernoulli(0.4), size=len(ys))
    observe(Normal(mean * zs, 1), ys, weights=ws, skip_missing=True)
    return {"mean": mean, "first": zs[0]}


@pytest.mark.slow
@pytest.mark.parametrize("model", [labels_in_a_loop, labels_in_an_array])
def test_weighted_labels_are_summed_out_or_swept(model):
    grid, ys = np.linspace(-8, 8, 2001)[:, None], np.nan_to_num(Y)
    on, off = 0.4 * stats.norm.pdf(ys, grid) ** KEPT, 0.6 * stats.norm.pdf(ys) ** KEPT
    density = stats.norm.pdf(grid[:, 0], 0, 2) * (on + off).prod(axis=1)
    density /= density.sum()
    post = lm.infer(model, Y, W, seed=1, workers=1, native=True)
    assert post.origin.chains[0].engine.model.partial
    assert_means(post, mean=density @ grid[:, 0], first=density @ (on / (on + off))[:, 0])
