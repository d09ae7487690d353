"""Three jobs as new users write them, slips included, against answers found without the library."""

import numpy as np
import pandas as pd
import pytest
from checking import assert_means, short_run
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import gammaln, softmax

import lazymc as lm
from lazymc import (
    Categorical,
    DiscreteUniform,
    Exponential,
    LogNormal,
    Normal,
    Poisson,
    Uniform,
    condition,
    factor,
    observe,
    sample,
)

BRIEF = {"draws": 20, "warmup": 20, "chains": 1, "seed": 1}

# --- How rational a speaker do listeners expect? -------------------------------------------------

OBJECTS = ["blue square", "blue circle", "green square"]
WORDS = ["blue", "green", "square", "circle"]


def literal(word):
    thing = sample(Categorical([1, 1, 1], OBJECTS))
    condition(word in thing.split())
    return thing


def speaker(thing, alpha):
    word = sample(Categorical([1] * len(WORDS), WORDS))
    factor(alpha * lm.exact(literal, word).log_prob(thing))
    return word


def listener(word, alpha):
    thing = sample(Categorical(np.ones(3) / 3, values=OBJECTS))
    observe(lm.exact(speaker, thing, alpha), word)
    return thing


def experiment(trials):
    alpha = sample(Uniform(0, 5))
    for trial in trials:
        observe(lm.exact(listener, trial["word"], alpha), trial["choice"])
    return {"alpha": alpha, "kind": f"{'sharp' if alpha > 1 else 'soft'} speaker"}


def test_a_cognitive_model_with_strings_and_nested_inference():
    trials = [{"word": "blue", "choice": x} for x in ["blue square"] * 18 + ["blue circle"] * 9]
    post = lm.infer(experiment, trials, seed=1, native=True)
    alphas = np.linspace(0, 5, 2001)
    square = 0.5 / (0.5 + 1 / (1 + 2**alphas))
    chances = softmax(18 * np.log(square) + 9 * np.log1p(-square))
    assert_means(post, alpha=chances @ alphas)
    assert set(post["kind"].flat) == {"sharp speaker", "soft speaker"}


def guess(hunch):
    x = sample(Normal(hunch, 1))
    condition(x > 0)
    return x


def test_a_sampler_within_a_model_is_seeded_by_it():
    def model():
        return lm.rejection(guess, 0.0, draws=1).best

    post = lm.prior(model, draws=300, seed=1)
    assert_means(post, value=np.sqrt(2 / np.pi))
    assert "cannot compile a sampler within a model" in str(post)


# --- On which day did the visits rise? -----------------------------------------------------------

COUNTS = np.random.default_rng(0).poisson(np.repeat([12, 17], [25, 15]))
VISITS = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=40), "visits": COUNTS})
VISITS["logged"] = VISITS.visits.astype("Int64").mask(VISITS.index == 5)


def rise(df):
    day = sample(DiscreteUniform(1, len(df) - 1))
    before, after = sample(Exponential(0.1)), sample(Exponential(0.1))
    for i, row in df.iterrows():
        if pd.notna(row["logged"]):
            observe(Poisson(before if i < day else after), row["logged"])
    return {"day": day, "date": df["date"][day]}


def test_a_change_point_in_a_column_with_a_gap():
    def log_evidence(counts):
        return gammaln(counts.sum() + 1) - (counts.sum() + 1) * np.log(counts.count() + 0.1)

    days, logged = np.arange(1, 40), VISITS.logged
    chances = softmax([log_evidence(logged[:day]) + log_evidence(logged[day:]) for day in days])
    post = lm.infer(rise, VISITS, seed=1, native=True)
    assert_means(post, day=chances @ days)
    assert "Neither in the table nor judged: date (Timestamp)" in str(post)


def test_a_check_for_missing_numbers_is_compiled():
    def model(ys):
        rate = sample(Exponential(0.1))
        for y in ys:
            if not pd.isna(y):
                observe(Poisson(rate), y)
        return rate

    ys = pd.Series([3, None, 4])
    assert not lm.explain(model, ys).calls
    assert_means(lm.infer(model, ys, seed=1), value=8 / 2.1)


@short_run
def test_a_model_that_returns_nothing_is_told_so():
    def model(ys):
        observe(Poisson(sample(Exponential(0.1))), ys)

    post = lm.infer(model, VISITS.visits, **BRIEF)
    assert "returns nothing" in str(post) and "returns nothing" in post._repr_html_()


# --- What rate and what coefficient explain these readings? --------------------------------------


@short_run
def test_a_short_run_through_a_solver_points_to_its_calls():
    def decay(times, levels):
        rate = sample(LogNormal(-1, 0.5))
        solved = solve_ivp(lambda t, y: -rate * y, (0, times[-1]), [10.0], "RK23", t_eval=times)
        observe(Normal(solved.y[0], 0.2), levels)
        return rate

    post = lm.infer(decay, [1.0, 2.0], [7.4, 5.5], **BRIEF, native=True)
    assert "Runs call into CPython" in str(post)


def weir(depths):
    k = sample(Normal(1, 1))
    observe(Normal(brentq(lambda h: k * h**1.5 - 2, 0, 10), 0.1), depths)
    return k


def test_a_solver_that_gives_up_suggests_the_option_that_works():
    with pytest.raises(ValueError, match="pass `reject_on=ValueError`"):
        lm.infer(weir, [1.5, 1.6], seed=1)
    ks = np.linspace(0.5, 2.5, 2001)
    fits = stats.norm.logpdf([[1.5], [1.6]], (2 / ks) ** (2 / 3), 0.1).sum(axis=0)
    post = lm.infer(weir, [1.5, 1.6], seed=1, reject_on=ValueError)
    assert_means(post, value=softmax(fits + stats.norm.logpdf(ks, 1, 1)) @ ks)
