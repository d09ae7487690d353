"""Leave-one-out, against its closed form."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, position, short_run
from scipy import stats

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.inference.predictive.loo import leave_one_out
from lazymc.inference.predictive.observed import LogLikelihood, log_likelihood

YS = np.random.default_rng(1).normal(size=25)


def level(ys, sd):
    mean = sample(Normal(0, 1))
    observe(Normal(mean, sd), ys, skip_missing=True)
    return mean


def exact_pointwise(ys, sd):
    variance = 1 / (1 + (len(ys) - 1) / sd**2)
    return stats.norm.logpdf(ys, variance * (ys.sum() - ys) / sd**2, math.sqrt(sd**2 + variance))


def error_of(loo):
    """The Monte Carlo error of the elpd, for independent draws."""
    ratios = np.exp(-loo.terms)
    return (ratios / ratios.mean(axis=0)).sum(axis=1).std() / math.sqrt(len(ratios))


def test_loo_and_a_difference_match_the_closed_form():
    ys = np.insert(YS, 3, np.nan)
    narrow, wide = (lm.infer(level, ys, sd, seed=1, workers=1).loo() for sd in (1.0, 3.0))
    exact, other = exact_pointwise(YS, 1.0), exact_pointwise(YS, 3.0)
    assert abs(narrow.elpd - exact.sum()) < TOLERANCE * error_of(narrow) < 0.2 * narrow.p_loo
    assert narrow.pointwise == pytest.approx(exact, abs=0.08)
    assert narrow.se == pytest.approx(5 * exact.std(), rel=0.05)
    assert list(narrow.positions[2:5]) == [2, 4, 5]
    assert np.all(narrow.pareto_k < 0.7) and np.all(wide.pareto_k < 0.7)
    difference = narrow - wide
    assert difference.elpd == pytest.approx((exact - other).sum(), abs=0.2)
    assert difference.se == pytest.approx(5 * (exact - other).std(), rel=0.05)


def loo_of(terms):
    return leave_one_out(LogLikelihood({"y": terms}, np.arange(terms.shape[1]), ""), [])


MEANS = np.random.default_rng(2).normal(size=(4, 500, 1))


def test_an_observation_that_sways_the_fit_is_named():
    loo = loo_of(stats.norm.logpdf([0.0, 40.0, 1.0], 0.2 * MEANS))
    assert list(loo.pareto_k > 0.7) == [False, True, False]
    assert "1 of 3 observations" in str(loo) and "Worst: y[1]." in str(loo)


def test_even_weights_give_the_same_with_and_without_smoothing():
    from arviz_stats.base import array_stats

    loo = loo_of(terms := stats.norm.logpdf([0.5, 2.0], 0.01 * MEANS))
    assert np.isnan(loo.known_k).all()
    for i, own in enumerate(terms.reshape(-1, 2).T):
        log_weights, k = array_stats.psislw(own, r_eff=loo.efficiency)
        assert loo.pareto_k[i] == k
        assert loo.pointwise[i] == pytest.approx(np.log(np.exp(own + log_weights).sum()), abs=1e-4)


@pytest.mark.parametrize("cut", [0.0, -1.7, -2.5])
def test_weights_with_few_values_need_no_fit_of_their_tail(cut):
    chances = np.where(cut < MEANS, 0.8, 0.4)
    loo = loo_of(np.log(np.concatenate([chances, np.ones_like(chances)], axis=2)))
    assert loo.pointwise == pytest.approx([-math.log(np.mean(1 / chances)), 0.0])
    assert np.all(loo.pareto_k < 0.7) and not loo.warning()


def test_models_of_other_observations_are_not_compared():
    with pytest.raises(ValueError, match="same observations"):
        loo_of(MEANS) - loo_of(np.tile(MEANS, 2))


def mixed(ys, name):
    mean = sample(Normal(0, 1))
    for y in ys:
        observe(Normal(mean, 1), y, weights=0.5)
    observe(lm.MultivariateNormal([mean, mean], np.eye(2)), np.zeros((3, 2)), "pairs")
    lm.factor(-np.array([0.1, 0.2]) * mean**2, name)
    return mean


@short_run
@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_each_term_is_in_the_log_likelihood(native):
    post = lm.importance(mixed, [0.5], "y", draws=30, seed=1, native=native)
    arrays, means = log_likelihood(post.origin).arrays, post["value"]
    assert arrays["y"].shape == arrays["pairs"].shape == (1, 30, 3)
    assert np.allclose(arrays["y"][..., 0], stats.norm.logpdf(0.5, means) / 2)
    assert np.allclose(arrays["y"].sum(axis=2) + arrays["pairs"].sum(axis=2), post.draws.logw)


@short_run
def test_a_factor_with_no_name_is_reported():
    post = lm.importance(mixed, [0.5], None, draws=30, seed=1, native=False)
    with pytest.warns(UserWarning, match=position(mixed, "factor(") + ".*no name"):
        assert "has no name" in str(post.loo())


def varying():
    for _ in range(sample(lm.DiscreteUniform(1, 2))):
        observe(Normal(0, 1), 0.0)


@short_run
@pytest.mark.parametrize(
    "entry, model, words",
    [
        (lm.prior, varying, "from the prior"),
        (lm.importance, varying, "same observations in every run"),
        (lm.importance, lambda: sample(Normal(0, 1)), "needs observations"),
    ],
)
def test_what_has_no_loo_is_refused(entry, model, words):
    with pytest.raises(ValueError, match=words):
        entry(model, draws=30, seed=1, native=False).loo()
