"""Mistakes that users of probabilistic programming systems keep running into, one test each.

Only the public API is used. Every expected value is exact. A mean may miss
it by 4.5 Monte Carlo standard errors, which a correct sampler does about once in 150,000 tries.
"""

import itertools
import math
import random
import re
import subprocess
import sys
import warnings

import numpy as np
import pytest
from checking import assert_means, position, short_run
from scipy import stats

import lazymc as lm
from lazymc import (
    Bernoulli,
    Beta,
    Dirichlet,
    DiscreteUniform,
    Exponential,
    Normal,
    Poisson,
    StudentT,
    Uniform,
    condition,
    factor,
    observe,
    sample,
)

SETTINGS = {
    "default": {},
    "interpreted": {"native": False},
    "resample": {"kernel": lm.Resample(0.5)},
    "single_site": {"kernel": lm.SingleSite()},
    "random_walk": {"kernel": lm.RandomWalk(0.7)},
}
pytestmark = pytest.mark.usefixtures("unlisted")


def under(*names):
    """Run a test once for each named entry of SETTINGS."""
    return pytest.mark.parametrize("settings", [SETTINGS[name] for name in names], ids=names)


both_speeds = under("default", "interpreted")
general_kernels = under("default", "interpreted", "resample", "single_site")
continuous_kernels = under(*SETTINGS)  # RandomWalk moves continuous choices only


# --- A support that moves under a value ------------------------------------------------


@general_kernels
def test_a_choice_follows_its_shrinking_range(settings):
    def model():
        n = sample(DiscreteUniform(1, 3))
        k = sample(DiscreteUniform(1, n))
        return {"n_is_1": n == 1, "n_is_3": n == 3, "k_is_1": k == 1, "in_range": k <= n}

    post = lm.infer(model, ess=3000, seed=1, **settings)
    assert np.all(post["in_range"])
    assert_means(post, n_is_1=1 / 3, n_is_3=1 / 3, k_is_1=11 / 18)


@continuous_kernels
def test_a_choice_follows_its_shrinking_interval(settings):
    def model():
        limit = sample(Uniform(0.2, 2))
        x = sample(Uniform(0, limit))
        return {"limit": limit, "x": x}

    post = lm.infer(model, seed=2, **settings)
    assert np.all(post["x"] <= post["limit"])
    assert_means(post, limit=1.1, x=0.55)


@general_kernels
def test_a_stale_index_never_reaches_the_model(settings):
    def model():
        items = [True] * (1 + sample(Poisson(10)))
        index = sample(DiscreteUniform(0, len(items) - 1))
        return {"picked": items[index], "length": len(items), "index": index}

    post = lm.infer(model, seed=3, **settings)
    assert np.all(post["picked"])
    assert_means(post, length=11, index=5)


@continuous_kernels
def test_a_value_outside_its_support_never_reaches_the_model(settings):
    def model():
        wait = sample(Exponential(1))
        return {"root": math.sqrt(wait)}  # raises if a step below zero gets this far

    assert_means(lm.infer(model, seed=4, **settings), root=math.sqrt(math.pi) / 2)


# --- Runs that differ in their number of choices ---------------------------------------


@general_kernels
def test_long_and_short_runs_get_their_due(settings):
    def model():
        tails = 0
        while not sample(Bernoulli(0.5)):
            tails += 1
        return {"tails": tails, "none": tails == 0}

    assert_means(lm.infer(model, seed=5, **settings), tails=1, none=0.5)


@continuous_kernels
def test_a_choice_may_appear_and_vanish(settings):
    def model():
        x = sample(Normal(0, 1))
        z = sample(Normal(3, 1)) if x > 0 else 0.0
        return {"exists": x > 0, "z": z}

    assert_means(lm.infer(model, ess=2000, seed=6, **settings), exists=0.5, z=1.5)


@general_kernels
def test_a_vector_may_change_its_length(settings):
    def model():
        k = sample(DiscreteUniform(1, 3))
        shares = sample(Dirichlet([1.0] * k))
        valid = len(shares) == k and abs(sum(shares) - 1) < 1e-9
        return {"k_is_1": k == 1, "k_is_3": k == 3, "first": shares[0], "valid": valid}

    post = lm.infer(model, seed=7, **settings)
    assert np.all(post["valid"])
    assert_means(post, k_is_1=1 / 3, k_is_3=1 / 3, first=11 / 18)


def sometimes_z():
    result = {"x": sample(Normal(0, 1))}
    if result["x"] > 0:
        result["z"] = sample(Normal(3, 1))
    return result


@both_speeds
def test_a_quantity_of_some_draws_is_summarised_where_it_exists(settings):
    post = lm.infer(sometimes_z, seed=8, **settings)
    assert np.array_equal(np.isnan(post["z"]), post["x"] <= 0)
    assert_means(post, x=0, z=3)
    assert math.isfinite(post.rhat("z"))
    assert re.search(r"\bz\b", str(post))


@both_speeds
def test_the_chance_that_a_quantity_exists_can_be_read_off(settings):
    post = lm.infer(sometimes_z, ess=2000, seed=9, **settings)
    assert_means(post.map(lambda result: {"exists": "z" in result}), exists=0.5)


# --- Observations inside branches ------------------------------------------------------


def which_side(offset):
    positive = sample(Bernoulli(0.5))
    if positive:
        observe(Normal(offset, 1), offset)
    else:
        observe(Normal(-offset, 1), offset)
    return {"positive": positive}


@general_kernels
def test_observations_in_branches_do_not_cancel(settings):
    post = lm.infer(which_side, 1.0, seed=10, **settings)
    assert_means(post, positive=1 / (1 + math.exp(-2)))


@short_run
@general_kernels
def test_a_decisive_observation_in_a_branch_decides(settings):
    post = lm.infer(which_side, 10.0, draws=300, warmup=200, seed=11, **settings)
    assert np.all(post["positive"])


# --- Periodic chains -------------------------------------------------------------------


@general_kernels
@pytest.mark.parametrize("thin", [1, 2, 3])
def test_two_coins_do_not_flip_in_lockstep(thin, settings):
    def model():
        heads = sample(Bernoulli(0.5)) + sample(Bernoulli(0.5))
        return {"heads": heads, "none": heads == 0, "one": heads == 1, "two": heads == 2}

    post = lm.infer(model, thin=thin, seed=12, **settings)
    assert all(set(chain) == {0, 1, 2} for chain in post["heads"])
    assert_means(post, none=0.25, one=0.5, two=0.25)


# --- Whose randomness is it? -----------------------------------------------------------


@both_speeds
@pytest.mark.parametrize("peek", [False, True])
def test_a_memoised_value_belongs_to_the_run_that_made_it(peek, settings):
    """The inner query takes the bias as given. If it could learn the bias, we would see 2/3."""

    def model(peek):
        bias = lm.mem(lambda coin: sample(Uniform(0, 1)))
        if peek:
            bias("penny")

        def flip_after_heads():
            condition(sample(Bernoulli(bias("penny"))))
            return sample(Bernoulli(bias("penny")))

        return {"heads": sample(lm.exact(flip_after_heads))}

    assert_means(lm.infer(model, peek, seed=13, **settings), heads=0.5)


def noise_from_the_standard_library():
    x = sample(Normal(0, 1))
    observe(Normal(x + random.random(), 1), 0.5)
    return {"x": x}


def noise_from_numpy():
    x = sample(Normal(0, 1))
    observe(Normal(x + np.random.normal(), 1), 0.5)
    return {"x": x}


def noise_in_the_result_only():
    return {"x": sample(Normal(0, 1)) + random.gauss(0, 1)}


@both_speeds
@pytest.mark.parametrize(
    "model", [noise_from_the_standard_library, noise_from_numpy, noise_in_the_result_only]
)
def test_randomness_from_elsewhere_is_reported(model, settings):
    with pytest.raises(lm.ModelError, match="(?i)random"):
        lm.infer(model, draws=200, seed=14, **settings)


@both_speeds
def test_a_generator_seeded_by_the_model_is_welcome(settings):
    def model():
        rng = random.Random(sample(lm.Seed()))
        x = rng.random()
        observe(Bernoulli(x), True)
        return {"x": x}

    assert_means(lm.infer(model, seed=15, **settings), x=2 / 3)


# --- Draws that round to the edge of their support -------------------------------------


@pytest.mark.parametrize("a, b", [(9999, 0.1), (0.1, 9999), (0.001, 0.001)])
def test_an_extreme_beta_scores_its_own_draws(a, b):
    post = lm.prior(lambda: {"p": sample(Beta(a, b))}, draws=2000, seed=16)
    for p in np.ravel(post["p"]):
        assert 0 <= p <= 1
        assert math.isfinite(Beta(a, b).log_prob(p))


@general_kernels
@pytest.mark.parametrize("a, b, cut", [(9999, 0.1, 1 - 1e-7), (0.001, 0.001, 0.5)])
def test_an_extreme_beta_can_be_sampled(a, b, cut, settings):
    def model():
        return {"above": sample(Beta(a, b)) > cut}

    assert_means(lm.infer(model, seed=17, **settings), above=stats.beta(a, b).sf(cut))


# --- Finding a start -------------------------------------------------------------------


@both_speeds
def test_an_impossible_condition_is_named(settings):
    def model():
        x = sample(Normal(0, 1))
        condition(x < 100)
        condition(False)
        return {"x": x}

    with pytest.raises(lm.ModelError, match=position(model, "condition(False)")):
        lm.infer(model, seed=18, **settings)


@under("default", "single_site")
def test_a_start_is_found_one_condition_at_a_time(settings):
    def model():
        for _ in range(30):  # one prior draw in a billion gets through
            condition(sample(Bernoulli(0.5)))
        return {"x": sample(Normal(2, 1))}

    assert_means(lm.infer(model, seed=19, **settings), x=2)


def interval(points):
    x1, x2 = sample(Uniform(0, 1)), sample(Uniform(0, 1))
    condition(x1 < x2)
    observe(Uniform(x1, x2), points)
    return {"x1": x1, "x2": x2}


POINTS = [0.40, 0.50, 0.46, 0.43]


@under("default", "interpreted", "random_walk")
@pytest.mark.parametrize(
    "init",
    [{"x1": 0.9, "x2": 0.1}, {"x1": 0.45, "x2": 0.9}, {"x1": -0.5, "x2": 0.9}],
    ids=["fails_the_condition", "misses_a_point", "outside_the_prior"],
)
def test_a_start_of_weight_zero_is_refused(init, settings):
    with pytest.raises((lm.ModelError, ValueError), match="(?i)init|start"):
        lm.infer(interval, POINTS, init=init, seed=20, **settings)


@short_run
@continuous_kernels
def test_no_draw_has_weight_zero_even_without_warm_up(settings):
    post = lm.infer(interval, POINTS, draws=200, warmup=0, seed=21, **settings)
    assert np.all(post["x1"] <= min(POINTS))
    assert np.all(post["x2"] >= max(POINTS))


# --- NaN -------------------------------------------------------------------------------


def undefined_above(limit):
    x = sample(Normal(40, 1))
    factor(math.nan if x > limit else 0.0)
    return {"x": x}


@continuous_kernels
def test_a_nan_weight_is_shown_with_its_line_and_values(settings):
    with pytest.raises(lm.ModelError, match=position(undefined_above, "factor(")) as error:
        lm.infer(undefined_above, 41, seed=22, **settings)
    message = str(error.value)
    assert "nan" in message.lower()
    assert any(41 <= float(number) < 1e4 for number in re.findall(r"\d+\.\d+", message))


def test_the_steps_before_a_nan_weight_are_delivered():
    steps = lm.chain(undefined_above, 42, kernel=lm.RandomWalk(0.2), init={"x": 40.0}, seed=23)
    xs = []
    with pytest.raises(lm.ModelError, match="(?i)nan"):
        for step in itertools.islice(steps, 100_000):
            xs.append(step.value["x"])
    assert xs and max(xs) <= 42


@both_speeds
def test_nan_in_the_data_is_an_error(settings):
    def model(ys):
        mu = sample(Normal(0, 1))
        observe(Normal(mu, 1), ys)
        return {"mu": mu}

    with pytest.raises(lm.ModelError, match=position(model, "observe(")) as error:
        lm.infer(model, [0.3, math.nan, 0.1], seed=24, **settings)
    assert "nan" in str(error.value).lower()


# --- A posterior far narrower than its prior -------------------------------------------


@both_speeds
@pytest.mark.parametrize(
    "noise, sd",
    [
        pytest.param(lambda mu: Normal(mu, 0.01), 0.01, id="normal"),
        pytest.param(lambda mu: StudentT(10, mu, 0.01), 0.01 * math.sqrt(10 / 8), id="student"),
    ],
)
def test_the_defaults_find_a_needle_in_a_wide_prior(noise, sd, settings):
    def model():
        mu = sample(Normal(0, 100))
        observe(noise(mu), 3.0)
        return {"mu": mu}

    post = lm.infer(model, seed=25, **settings)
    assert_means(post, mu=3)  # the prior moves it by 3e-8
    assert np.std(post["mu"]) == pytest.approx(sd, rel=0.2)


# --- Stuck is not the same as constant -------------------------------------------------


def agreeing_booleans():
    x = sample(Bernoulli(0.5))
    y = sample(Bernoulli(0.4 if x else 0.7))
    condition(x == y)
    return {"x": x}


@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize("init", [None, {"x": True, "y": True}], ids=["apart", "together"])
def test_chains_that_cannot_move_never_pass(init, native):
    """No change of one choice keeps the booleans equal, so every chain stays where it began."""
    kernel = lm.SingleSite()
    with pytest.warns(lm.ConvergenceWarning):
        post = lm.infer(
            agreeing_booleans, kernel=kernel, draws=2000, init=init, native=native, seed=26
        )
    assert not post.converged


@under("default", "interpreted", "resample")
def test_the_same_model_passes_with_a_kernel_that_can_move(settings):
    post = lm.infer(agreeing_booleans, init={"x": True, "y": True}, seed=27, **settings)
    assert_means(post, x=4 / 7)


@both_speeds
def test_a_true_constant_raises_no_alarm(settings):
    def model():
        x = sample(Normal(0, 1))
        return {"x": x, "dimensions": 1, "finite": math.isfinite(x)}

    with warnings.catch_warnings():
        warnings.simplefilter("error", lm.ConvergenceWarning)
        post = lm.infer(model, seed=28, **settings)
    assert_means(post, x=0)
    assert post.mean("dimensions") == 1


# --- Depth and size --------------------------------------------------------------------


@short_run
@both_speeds
def test_recursion_ten_thousand_deep(settings):
    def climb(rungs):
        return sample(Uniform(0, 1)) if rungs == 0 else 1 + climb(rungs - 1)

    def model():
        return {"height": climb(10_000)}

    post = lm.infer(model, kernel=lm.Resample(1), draws=10, warmup=0, thin=1, seed=29, **settings)
    assert np.all((post["height"] >= 10_000) & (post["height"] <= 10_001))
    assert np.ptp(post["height"]) > 0


@both_speeds
def test_endless_recursion_ends_in_an_error(settings):
    def descend(depth):
        return 1 + descend(depth + 1)

    def model():
        return {"x": sample(Normal(0, 1)) + descend(0)}

    with pytest.raises((lm.ModelError, RecursionError), match="(?i)recurs"):
        lm.infer(model, seed=30, **settings)


def rows_at_once(ys):
    mu = sample(Normal(0, 1))
    observe(Normal(mu, 1), ys)
    return {"mu": mu}


def rows_one_by_one(ys):
    mu = sample(Normal(0, 1))
    for y in ys:
        observe(Normal(mu, 1), y)
    return {"mu": mu}


@pytest.mark.parametrize("model, container", [(rows_at_once, np.array), (rows_one_by_one, list)])
def test_a_hundred_thousand_rows(model, container):
    ys = np.random.default_rng(0).normal(0.5, 1, size=100_000)
    post = lm.infer(model, container(ys.tolist()), ess=400, seed=31)
    assert_means(post, mu=ys.sum() / (len(ys) + 1))


# --- Seeds -----------------------------------------------------------------------------


def waiting_time(waits):
    rate = sample(Exponential(1))
    observe(Exponential(rate), waits)
    return {"rate": rate}


WAITS = [0.5, 1.5, 1.0]  # the posterior is Gamma(4, rate=4)


@both_speeds
def test_chains_differ_within_a_seed_and_between_seeds(settings):
    first, second = (lm.infer(waiting_time, WAITS, seed=seed, **settings) for seed in (32, 33))
    assert len(first["rate"]) == 4
    for one, other in itertools.combinations([*first["rate"], *second["rate"]], 2):
        assert len(np.intersect1d(one, other)) == 0
    assert_means(first, rate=1)


@both_speeds
def test_one_seed_gives_one_answer_on_any_number_of_workers(settings):
    alone = lm.infer(waiting_time, WAITS, workers=1, seed=34, **settings)
    shared = lm.infer(waiting_time, WAITS, workers=4, seed=34, **settings)
    assert np.array_equal(alone["rate"], shared["rate"])


# --- Saving and resuming ---------------------------------------------------------------

RESUMING_SCRIPT = """
import sys

import lazymc as lm

def model(ys):
    level = lm.mem(lambda name: lm.sample(lm.Exponential(1)))
    name = "east" if lm.sample(lm.Bernoulli(0.5)) else "west"
    lm.observe(lm.Poisson(level(name)), ys)
    return {"level": level(name)}

if __name__ == "__main__":
    stage, speed = sys.argv[1:]
    ys = [2, 0, 3]
    if stage == "begin":
        native = False if speed == "interpreted" else None
        settings = dict(chains=2, warmup=200, thin=1, workers=1, native=native, seed=35)
        lm.infer(model, ys, draws=1000, **settings).save("whole.npz")
        lm.infer(model, ys, draws=500, **settings).save("half.npz")
    else:
        lm.load("half.npz", model, ys).extend(draws=500).save("resumed.npz")
"""


@short_run
@pytest.mark.parametrize("speed", ["default", "interpreted"])
def test_resuming_in_a_new_process_equals_never_stopping(speed, tmp_path):
    script = tmp_path / "study.py"
    script.write_text(RESUMING_SCRIPT, encoding="utf-8")
    for stage in ("begin", "resume"):
        subprocess.run([sys.executable, script, stage, speed], cwd=tmp_path, check=True, timeout=90)
    whole, resumed = lm.load(tmp_path / "whole.npz"), lm.load(tmp_path / "resumed.npz")
    assert resumed["level"].shape == (2, 1000)
    assert np.array_equal(resumed["level"], whole["level"])


@short_run
@both_speeds
def test_returned_functions_survive_saving(settings, tmp_path):
    def model(y):
        height = lm.mem(lambda x: sample(Normal(0, 1)))
        observe(Normal(height(0), 0.5), y)
        return lambda x: height(x) + x

    post = lm.infer(model, 1.0, draws=50, seed=36, **settings)
    post.save(tmp_path / "curves.npz")
    loaded = lm.load(tmp_path / "curves.npz", model, 1.0)
    for before, after in zip(post.values[0], loaded.values[0], strict=True):
        assert after(0) == before(0)
        assert after(7) == before(7)  # never asked during sampling


@short_run
def test_a_saved_run_refuses_other_data_and_other_models(tmp_path):
    def wider_prior(waits):
        rate = sample(Exponential(0.1))
        observe(Exponential(rate), waits)
        return {"rate": rate}

    path = tmp_path / "waits.npz"
    lm.infer(waiting_time, WAITS, draws=100, seed=37).save(path)
    lm.load(path, waiting_time, WAITS)
    with pytest.raises((lm.ModelError, ValueError), match="(?i)data|argument"):
        lm.load(path, waiting_time, [0.5, 1.5, 1.1])
    with pytest.raises((lm.ModelError, ValueError), match="(?i)model"):
        lm.load(path, wider_prior, WAITS)
