"""`predict`, against predictive distributions that are known in closed form."""

import math
import pickle
import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checking import TOLERANCE, position, short_run
from scipy import stats

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.inference.predictive import replaying

NAN = math.nan
slow = pytest.mark.slow
both_speeds = pytest.mark.parametrize("native", [False, pytest.param(True, marks=slow)])
pytestmark = short_run


def assert_moments(prediction, name, mean, sd):
    """The mean and the variance of one quantity, each to within its Monte Carlo error."""
    assert prediction.mcse(name) < 0.07 * sd
    assert abs(prediction.mean(name) - mean) < TOLERANCE * prediction.mcse(name)
    squares = lm.draws.diagnostics.summarise(name, (prediction[name] - mean) ** 2)
    assert abs(squares.mean - sd**2) < TOLERANCE * squares.mcse


def fit(model, *args, native=True, **data):
    return lm.infer(model, *args, seed=1, workers=1, native=native, **data)


def few(model, *args, native=False, draws=40, **data):
    """Draws that need not be good ones."""
    return lm.importance(model, *args, draws=draws, seed=1, native=native, **data)


# --- A regression --------------------------------------------------------------------------------

X, Y = np.array([-1.0, 0.5, 2.0]), np.array([-0.7, 1.1, 1.6])
SLOPE_VARIANCE = 1 / (1 + X @ X)
SLOPE = SLOPE_VARIANCE * X @ Y


def line(x, y):
    slope = sample(Normal(0, 1))
    observe(Normal(slope * x, 1), y)
    return {"slope": slope}


@pytest.fixture(scope="module")
def fitted_line():
    return fit(line, X, Y)


def test_the_fitted_data_are_simulated_as_machine_code(fitted_line):
    prediction = fitted_line.predict(seed=1)
    assert prediction.native and prediction.converged and isinstance(prediction, lm.Posterior)
    assert prediction.keys() == ["slope", "y[0]", "y[1]", "y[2]"]
    assert np.array_equal(prediction["slope"], fitted_line["slope"])
    assert prediction["y"].shape == (*fitted_line["slope"].shape, 3)
    assert_moments(prediction, "y[2]", 2 * SLOPE, math.sqrt(1 + 4 * SLOPE_VARIANCE))
    assert np.allclose(prediction.mean("y"), [prediction.mean(f"y[{i}]") for i in range(3)])
    assert "y[1]" in str(prediction)
    noise = np.sort(prediction["y"] - prediction["slope"][..., None] * X, axis=None)
    assert np.mean(np.diff(noise) < 1e-13) < 1e-3  # no two draws or chains share theirs


@pytest.mark.parametrize(
    "blank",
    [None, np.full(2, NAN), *(pytest.param(x, marks=slow) for x in (NAN, [None, None], [0, 0]))],
)
def test_the_observed_value_gives_only_its_shape(fitted_line, blank):
    prediction = fitted_line.predict(np.array([10.0, 0.0]), y=blank, seed=2)
    assert prediction.native
    assert_moments(prediction, "y[0]", 10 * SLOPE, math.sqrt(1 + 100 * SLOPE_VARIANCE))
    assert_moments(prediction, "y[1]", 0.0, 1.0)


def test_a_seed_gives_one_prediction_at_both_speeds(fitted_line):
    first, second = (fitted_line.predict(seed=seed, draws=5)["y"] for seed in (1, 2))
    assert first.shape == (4, 5, 3) and not np.isclose(first, second).any()
    assert np.array_equal(first[:, 0], fitted_line.predict(seed=1)["y"][:, 0])
    slowly, quickly = (few(line, X, Y, native=x).predict(seed=1) for x in (False, True))
    assert quickly.native and not slowly.native
    assert np.allclose(slowly["y"], quickly["y"])


def test_values_hold_the_observations_beside_what_is_returned(fitted_line):
    prediction = fitted_line.predict(seed=1)
    highest = prediction.map(lambda value: value["y"].max() - value["slope"])
    assert np.allclose(highest["value"], prediction["y"].max(axis=-1) - prediction["slope"])


def test_arguments_that_are_left_out_are_the_fitted_ones():
    prediction = few(line, X, Y).predict(x=np.array([0.0, 0.0, 1e6]), seed=1)
    assert np.allclose(prediction["y[2]"] / 1e6, prediction["slope"], atol=1e-4)
    with pytest.raises(TypeError, match="Did you mean 'seed'"):
        few(line, X, Y).predict(sed=1)


@pytest.mark.parametrize("y", [Y, None])
def test_the_prior_predicts_too(y):
    prediction = lm.prior(line, X, y, draws=600, seed=1, native=False).predict(seed=1)
    assert_moments(prediction, "y[2]", 0.0, math.sqrt(5))


def test_a_loaded_file_predicts_and_a_prediction_can_be_saved(tmp_path):
    post = few(line, X, y=Y)
    post.save(path := tmp_path / "fit.lmc")
    prediction = lm.load(path, line, X, y=Y).predict(X[:2], None, seed=1)
    assert np.array_equal(prediction["y"], post.predict(X[:2], None, seed=1)["y"])
    with pytest.raises(ValueError, match=r"load\(path, model"):
        lm.load(path).predict()
    prediction.save(path)
    for copy in (lm.load(path), pickle.loads(pickle.dumps(prediction))):
        assert np.array_equal(copy["y"], prediction["y"])
        assert np.array_equal(copy.values[0, 3]["y"], prediction["y"][0, 3])


def test_a_fit_that_has_not_converged_gives_no_converged_prediction():
    prediction = fit(line, X, Y, native=False, draws=10, kernel=lm.SingleSite()).predict()
    assert not prediction.converged and "Not converged" in str(prediction)


def test_too_many_numbers_are_thinned_with_a_note(monkeypatch):
    monkeypatch.setattr(replaying, "USUAL_CELLS", 40)
    post = few(line, X, Y)
    prediction = post.predict()
    assert np.array_equal(prediction["slope"], post["slope"][:, ::4])
    assert "10 of each chain's 40 draws" in str(prediction)
    assert post.predict(draws=40)["y"].shape == (1, 40, 3)


def test_only_draws_that_kept_their_choices_are_replayed():
    post = lm.prior(line, X, Y, draws=40, seed=1, native=False)
    post.origin.rows[0].forget_choices(12)
    assert np.array_equal(post.predict()["slope"], post["slope"][:, :12])


# --- Choices that a draw lacks -------------------------------------------------------------------


def groups_by_name(names, ys):
    mean = sample(Normal(0, 2))
    level = lm.mem(lambda name: sample(Normal(mean, 1)))
    for name, y in zip(names, ys):
        observe(Normal(level(name), 0.5), y)


def groups_by_number(groups, ys):
    mean = sample(Normal(0, 2))
    levels = sample(Normal(mean, 1), size=groups.max() + 1)
    observe(Normal(levels[groups], 0.5), ys, "y")


def groups_in_a_frame(frame):
    mean = sample(Normal(0, 2))
    levels = sample(Normal(mean, 1), size=frame["group"].nunique() + frame["group"].min())
    observe(Normal(levels[frame["group"].to_numpy()], 0.5), frame["y"])


def conditioned(cov, ys):
    """The means and sds of the later elements of a centred normal vector, given the first ones."""
    n = len(ys)
    gain = np.linalg.solve(cov[:n, :n], cov[:n, n:]).T
    return zip(gain @ ys, np.sqrt(np.diag(cov[n:, n:] - gain @ cov[:n, n:])))


OLD, NEW, LEVELS = np.array([0, 1, 0]), np.array([2, 1]), [2.0, -1.0, 3.0]


@pytest.mark.parametrize(
    "model, old, new",
    [
        (groups_by_name, (list("aba"), LEVELS), (list("cb"), [None, None])),
        pytest.param(groups_by_number, (OLD, np.array(LEVELS)), (NEW, None), marks=slow),
        pytest.param(
            groups_in_a_frame,
            (pd.DataFrame({"group": OLD, "y": LEVELS}),),
            (pd.DataFrame({"group": NEW, "y": NAN}),),
            marks=slow,
        ),
    ],
)
def test_a_new_group_comes_from_its_prior_and_an_old_one_from_the_draw(model, old, new):
    prediction = fit(model, *old).predict(*new, seed=1)
    groups = np.concatenate([OLD, NEW])
    cov = 4 + (groups[:, None] == groups) + 0.25 * np.eye(5)
    assert prediction.native and "New choices came from their priors" in str(prediction)
    for i, moments in enumerate(conditioned(cov, LEVELS)):
        assert_moments(prediction, f"y[{i}]", *moments)


def test_a_loop_over_one_new_row_keeps_its_axis():
    assert few(groups_by_name, list("aba"), LEVELS).predict(["c"], [None])["y"].shape == (1, 40, 1)


@both_speeds
def test_each_element_of_a_matrix_keeps_its_value_when_a_later_axis_grows(native):
    def effects(groups):
        return sample(Normal(0, 1), size=(2, groups))

    post = few(effects, 3, native=native)
    grown = post.predict(4)["value"]
    assert np.array_equal(grown[..., :3], post["value"])
    assert len(np.unique(grown[0, 0])) == 8
    assert np.array_equal(post.predict(2)["value"], post["value"][..., :2])


def kernel(s, t):
    return math.exp(-((s - t) ** 2) / 2)


def smooth(ts, ys):
    f = lm.gaussian_process(kernel)
    for t, y in zip(ts, ys):
        observe(Normal(f(t), 0.3), y)
    return f


def rough(ts, ys):
    f = lm.wiener()
    for t, y in zip(ts, ys):
        observe(Normal(f(t), 0.3), y)
    return f


@pytest.mark.parametrize("model, cov", [(smooth, kernel), pytest.param(rough, min, marks=slow)])
def test_new_points_of_a_random_function_are_drawn_given_the_fitted_ones(model, cov):
    ts, ys = [1.0, 2.0, 3.0, 2.5, 0.2], [1.0, 2.0, 1.5]
    prediction = fit(model, ts[:3], ys).predict(ts[3:], [None] * 2, seed=1)
    matrix = np.array([[cov(s, t) for s in ts] for t in ts]) + 0.09 * np.eye(5)
    assert prediction.native
    for i, moments in enumerate(conditioned(matrix, ys)):
        assert_moments(prediction, f"y[{i}]", *moments)
    noise = [value["y"][0] - value["value"](2.5) for value in prediction.values[0, :100]]
    assert stats.kstest(noise, stats.norm(0, 0.3).cdf).pvalue > 1e-4


def walk(ys):
    level = 0.0
    for y in ys:
        level = sample(Normal(level, 1))
        observe(Normal(level, 0.5), y, skip_missing=True)
    return level


@slow
@pytest.mark.parametrize("pad", [lambda ys: [*ys, None, None], lambda ys: np.append(ys, [NAN] * 2)])
def test_a_longer_series_is_a_forecast(pad):
    ys = np.sin(np.arange(15.0)).tolist()
    post = fit(walk, ys)
    assert post.origin.chains[0].exact  # all the levels were integrated out
    prediction, steps = post.predict(pad(ys), seed=1), np.arange(1, 18)
    cov = np.minimum(steps[:, None], steps) + 0.25 * np.eye(17)
    assert prediction.native
    for i, moments in enumerate(conditioned(cov, ys), 15):
        assert_moments(prediction, f"y[{i}]", *moments)


def autoregression(ys):
    previous, rate = 1.0, sample(lm.Uniform(0.5, 0.5 + 1e-9))
    for y in ys:
        previous = observe(Normal(rate * previous, 1), y)
    return {"y": previous}


@both_speeds
def test_observe_returns_the_simulated_value(native):
    post = lm.prior(autoregression, [9.0] * 3, draws=800, seed=1, native=native)
    prediction = post.predict([None] * 3, seed=1)
    assert prediction.native == native
    assert_moments(prediction, "y[2]", 0.125, math.sqrt(1 + 0.25 + 0.0625))
    assert np.array_equal(prediction["y'"], prediction["y[2]"])


def parts(total, scale):
    sizes = [sample(Normal(1, 1)) for _ in range(sample(lm.Poisson(2.0)))]
    observe(Normal(scale * sum(sizes), 1), total)
    return sizes


@slow
def test_a_changing_number_of_parts():
    k = np.arange(30)
    chances = stats.poisson.pmf(k, 2) * stats.norm.pdf(4.0, k, np.sqrt(k + 1))
    chances /= chances.sum()
    means, variances = k + k / (k + 1) * (4 - k), k / (k + 1)
    mean, square = chances @ means, chances @ (variances + means**2)
    prediction = fit(parts, 4.0, 1.0).predict(None, 3.0, seed=1)
    assert_moments(prediction, "total", 3 * mean, math.sqrt(1 + 9 * (square - mean**2)))


def labels(ys):
    for y in ys:
        observe(Normal(4.0 * sample(lm.Bernoulli(0.3)), 1), y)


@slow
def test_labels_that_were_summed_out_are_held_and_new_ones_drawn():
    ys = [2.2] * 30
    prediction = fit(labels, ys).predict([*ys, None], seed=1)
    odds = 0.3 * stats.norm.pdf(2.2, 4) / (0.7 * stats.norm.pdf(2.2))
    for name, p in (("y[0]", odds / (1 + odds)), ("y[30]", 0.3)):
        assert_moments(prediction, name, 4 * p, math.sqrt(1 + 16 * p * (1 - p)))


def positive_levels(count):
    levels = [sample(Normal(0, 1)) for _ in range(count)]
    lm.condition(min(levels) > 0)
    return levels


@both_speeds
def test_new_choices_meet_the_conditions(native):
    prediction = lm.prior(positive_levels, 1, draws=600, seed=1, native=native).predict(2, seed=1)
    assert_moments(prediction, "value[1]", stats.halfnorm.mean(), stats.halfnorm.std())


def guess(chance):
    heads = lm.flip(chance)
    observe(lm.Bernoulli(0.9 if heads else 0.2), 1, "inner")
    return heads


def with_a_query(chance, ys):
    observe(lm.exact(guess, chance), ys)


@both_speeds
def test_a_query_within_the_model_still_weighs(native):
    post = lm.prior(with_a_query, 0.5, [True], draws=600, seed=1, native=native)
    prediction, p = post.predict(0.25, [None], seed=1), 0.225 / (0.225 + 0.15)
    assert prediction.keys() == ["ys[0]"] and prediction.native == native
    assert_moments(prediction, "ys[0]", p, math.sqrt(p * (1 - p)))


# --- Kinds of observation ------------------------------------------------------------------------

CHANCES = np.array([[0.9, 0.1], [0.2, 0.8]])
MIXTURE = lm.MixtureOf([Normal(np.array([0.0, 10.0]), 1.0), lm.Laplace(1.0, 1.0)], [0.3, 0.7])
PAIR = lm.MultivariateNormal(np.array([1.0, 2.0]), np.eye(2))


def one_kind(dist, y):
    observe(dist, y, skip_missing=True)


@both_speeds
@pytest.mark.parametrize(
    "dist, like, kind, means",
    [
        (lm.Poisson(3.0), 2, "i", 3.0),
        (lm.Bernoulli(np.array([0.2, 0.7])), None, "i", [0.2, 0.7]),
        (lm.Gamma(np.array([1.0, 2.0]), rate=1.0), np.ones((3, 2)), "f", [[1.0, 2.0]] * 3),
        (lm.Categorical(CHANCES), [0, 1], "i", [0.1, 0.8]),
        (MIXTURE, None, "f", [0.7, 3.7]),
        (PAIR, [0.0, 0.0], "f", [1.0, 2.0]),
        (PAIR, np.full((3, 2), NAN), "f", [[1.0, 2.0]] * 3),
        (lm.MultivariateNormal(CHANCES, np.eye(2)), None, "f", CHANCES),
        (lm.ZeroInflated(lm.Poisson(np.array([2.0, 4.0])), 0.5), [0, 0], "i", [1.0, 2.0]),
        (lm.Bernoulli(0.3), pl.Series([True, None]), "i", [0.3, 0.3]),
        (lm.Multinomial(5, [0.2, 0.8]), None, "i", [1.0, 4.0]),
    ],
)
def test_each_kind_of_distribution_is_simulated(dist, like, kind, means, native):
    prediction = lm.prior(one_kind, dist, like, draws=400, seed=1, native=native).predict(seed=1)
    assert prediction.native == native
    assert prediction["y"].dtype.kind == kind and prediction["y"].shape[2:] == np.shape(means)
    errors = prediction["y"].std(axis=(0, 1)) / math.sqrt(400)  # the draws are independent
    assert np.all(abs(prediction.mean() - means) < TOLERANCE * errors)


@both_speeds
def test_strings_are_simulated(native):
    dist = lm.Categorical([1, 3], ["no", "yes"])
    prediction = lm.prior(one_kind, dist, ["no"] * 2, draws=400, seed=1, native=native).predict()
    assert prediction.native == native and set(prediction["y"].flat) == {"no", "yes"}


Result = namedtuple("Result", "count")


def joined(blocks):
    count = sample(lm.DiscreteUniform(1, 2))
    for block in blocks:
        observe(Normal(len(block), 1e-9), block, "joined")
        observe(PAIR, [0.0, 0.0], "pairs")
    for _ in range(count):
        observe(lm.Poisson(1.0), 1, "varying")
    lm.factor(NAN if len(blocks) > 2 else 0.0)
    return Result(count)


@both_speeds
def test_observations_of_one_name_are_joined_in_order(native):
    prediction = lm.prior(joined, [[1.0]], draws=20, native=native).predict([[0.0] * 2, [], [0.0]])
    assert np.allclose(prediction["joined"], [2, 2, 1]) and prediction.native == native
    assert prediction["pairs"].shape == (1, 20, 3, 2)
    assert np.array_equal(np.isnan(prediction["varying[1]"]), prediction["count"] == 1)
    assert prediction.values[0, 0].keys() == {"count", "joined", "pairs", "varying"}


# --- Bad input -----------------------------------------------------------------------------------


def plane(x, y):
    observe(Normal(x @ sample(Normal(0, 1), size=2), 1), y)


def from_frame(frame):
    observe(Normal(sample(Normal(0, 1)) * frame["dose"], 1), frame["y"])


def bounded(limit):
    level = sample(lm.Uniform(0, limit))
    lm.condition(limit < 100)
    return level


def flat_groups(count):
    for _ in range(count):
        observe(Normal(sample(lm.Flat()), 1), 0.0)


FRAME = pd.DataFrame({"dose": X, "y": Y})


@both_speeds
@pytest.mark.parametrize(
    "model, old, new, text, words",
    [
        (line, (X, Y), (X[:2], Y), "observe", r"does not match(.|\n)*`x` has shape \(2,\), where"),
        (plane, (np.eye(2), Y[:2]), (np.eye(3), None), "observe", r"`x` has shape \(3, 3\), where"),
        (from_frame, (FRAME,), (FRAME[["y"]],), "observe", "KeyError(.|\n)*`frame` lacks 'dose'"),
        (from_frame, (dict(FRAME),), ({"dose": X},), "observe", "`frame` lacks 'y'"),
        (bounded, (5.0,), (1.0,), "sample", "in a draw of the fit, which with these data Uniform"),
        (bounded, (5.0,), (200.0,), "condition", "rules out a draw of the fit"),
        (flat_groups, (1,), (2,), "observe", "no prior to draw from"),
    ],
)
def test_new_data_that_do_not_fit_are_named_at_the_line(model, old, new, text, words, native):
    with pytest.raises(lm.ModelError, match=f"{position(model, text)}: (.|\n)*{words}"):
        few(model, *old, native=native).predict(*new)


def overdispersed(xs, ys):
    for x, y in zip(xs, ys):
        log_rate = sample(Normal(x, 1))
        observe(lm.Poisson(log_rate=log_rate), y)


@both_speeds
def test_a_row_that_takes_the_choice_of_another_gets_a_warning(native):
    post = few(overdispersed, [0.0, 1.0], [1, 3], native=native)
    with pytest.warns(UserWarning, match=position(overdispersed, "sample") + ".*keeps its fitted"):
        post.predict([5.0], [None])
    with warnings.catch_warnings(action="error"):
        post.predict([0.0, 1.0, 5.0], [None] * 3)


@both_speeds
def test_effects_that_sum_to_zero_keep_their_number(native):
    def groups(ys):
        effects = sample(lm.ZeroSumNormal(1.0, len(ys)))
        observe(Normal(effects, 3), ys)
        return {"last": effects[2]}

    post = few(groups, Y, native=native)
    same = post.predict(np.zeros(3), seed=1)
    assert same.native == native and np.array_equal(same["last"], post["last"])
    with pytest.raises(lm.ModelError, match="sum to 0 over the 3 groups"):
        post.predict(np.zeros(4), seed=1)
