import math

import numpy as np
import pytest
from arviz_stats.base import array_stats
from draws.synthetic import SHAPE, autoregression, normals
from statsmodels.tsa import stattools

from lazymc.draws.diagnostics import acf, pacf, summarise
from lazymc.draws.mixing import Halves

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    "array",
    [
        autoregression(0, 0.7),
        np.exp(autoregression(1, -0.3)),
        np.round(autoregression(2, 0.5)).astype(int),
    ],
    ids=["normal", "skewed", "tied"],
)
def test_the_numbers_are_those_of_arviz(array):
    summary = summarise("x", array)
    assert summary.mean == pytest.approx(array.mean())
    assert summary.sd == pytest.approx(array.std(ddof=1))
    assert summary.quantiles[0.05] == np.quantile(array, 0.05, method="inverted_cdf")
    assert summary.ess == pytest.approx(array_stats.ess(array))
    assert summary.ess_tail == pytest.approx(array_stats.ess(array, method="tail", prob=0.05))
    assert summary.mcse == pytest.approx(array_stats.mcse(array))
    assert summary.rhat == pytest.approx(array_stats.rhat(array), abs=1e-5)


@pytest.mark.parametrize("length", [8, 9, 11, 30, 51, 52, 53, 1001])
@pytest.mark.parametrize("correlation", [-0.9, 0.0, 0.8, 0.999])
@pytest.mark.parametrize("chains, gap", [(1, 0), (4, 0), (3, 2)])
def test_chains_of_every_sort_have_the_ess_and_rhat_of_arviz(length, correlation, chains, gap):
    array = autoregression(length, correlation)[:chains, :length] + gap * np.arange(chains)[:, None]
    halves = np.concatenate([array[:, : length // 2], array[:, -(length // 2) :]])
    assert Halves(array).ess == pytest.approx(array_stats.ess(halves, method="identity"))
    assert Halves(array).rhat == pytest.approx(array_stats.rhat(halves, method="identity"))


def test_chains_that_differ_only_in_spread_disagree():
    assert summarise("x", normals(4) * [[1], [1], [1], [3]]).rhat > 1.1


@pytest.mark.parametrize("scale, offset", [(1e-20, 0), (1e-300, 0), (1e300, 0), (1, 1e12)])
def test_scale_and_offset_change_nothing(scale, offset):
    array = np.round(autoregression(5, 0.8) * 1024) / 1024  # exact even beside the offset
    plain, moved = summarise("x", array), summarise("x", array * scale + offset)
    assert moved.ess == pytest.approx(plain.ess)
    assert moved.sd / scale == pytest.approx(plain.sd)
    assert moved.mcse / scale == pytest.approx(plain.mcse)


def test_integers_too_large_for_floats_are_told_apart():
    counts = np.random.default_rng(6).poisson(3, SHAPE)
    assert summarise("n", counts + 2**62).mcse == pytest.approx(summarise("n", counts).mcse)


def test_a_rare_bool_has_every_number():
    array = np.random.default_rng(7).random(SHAPE) < 0.01
    summary = summarise("rare", array)
    assert summary.mean == pytest.approx(array.mean())
    assert summary.mcse == pytest.approx(array_stats.mcse(array.astype(float)))
    assert summary.ess_tail == summary.ess
    assert summary.rhat < 1.01


def test_a_balanced_bool_has_an_rhat_though_its_folded_form_is_constant():
    array = np.random.default_rng(8).permutation(np.arange(8000) % 2 == 0).reshape(SHAPE)
    assert summarise("coin", array).rhat < 1.01


def test_a_tail_that_is_one_value_is_still_judged():
    sticky_top = np.where(autoregression(9, 0.99) > 0, 10, np.round(normals(10)))
    assert summarise("n", sticky_top).ess_tail < 200


def test_infinities_spoil_the_mean_but_not_the_ranks():
    array = autoregression(11, 0.5)
    summary = summarise("x", np.where(array > 1, np.inf, array))
    assert summary.mean == summary.quantiles[0.95] == math.inf
    assert math.isnan(summary.mcse)
    assert summary.ess == pytest.approx(summarise("x", np.minimum(array, 1)).ess)
    assert summarise("x", np.where(array > -1, np.inf, array)).rhat < 1.01
    assert math.isnan(summarise("x", np.where(array > 0, np.inf, -np.inf)).mean)


def test_the_error_of_a_quantity_of_some_draws_is_calibrated():
    """Existence is slow and correlated with the value, whose mean there is sqrt(2 / pi)."""
    runs = 300
    scores = []
    for seed in range(runs):
        array = autoregression(seed, 0.8, (2, 1000))
        summary = summarise("z", np.where(array > 0, array, np.nan))
        scores.append((summary.mean - math.sqrt(2 / math.pi)) / summary.mcse)
    assert abs(np.std(scores) - 1) < 4 / math.sqrt(2 * runs)


def test_existence_is_summarised_apart():
    exists = autoregression(12, 0.99) > 0
    summary = summarise("z", np.where(exists, normals(13), np.nan))
    assert summary.share == summary.existence.mean == exists.mean()
    assert summary.existence.ess < 200 < 2000 < summary.ess


def test_a_value_met_once_has_no_known_error():
    array = np.full(SHAPE, np.nan)
    array[0, 5:9] = 1.5
    assert math.isnan(summarise("z", array).mcse)


def test_strings_are_judged_by_their_worst_common_value():
    quick = np.where(normals(14) > 0, "a", "c").astype(object)
    words = np.where(autoregression(15, 0.99) > 0, "b", quick)
    summary = summarise("word", words)
    assert summary.commonest[0] == ("b", np.mean(words == "b"))
    assert summary.ess == pytest.approx(summarise("b", words == "b").ess)


def test_strings_that_never_repeat_still_show_disagreement():
    words = [[f"{'ab'[chain % 2]}{x}" for x in row] for chain, row in enumerate(normals(16))]
    assert summarise("word", np.array(words, dtype=object)).rhat > 1.5


def test_one_chain_is_split():
    chain = normals(17, 2000)
    assert summarise("x", chain).rhat < 1.01
    assert summarise("x", chain + np.linspace(0, 3, 2000)).rhat > 1.1


@pytest.mark.parametrize("length", [1, 2, 7])
def test_very_few_draws_have_a_mean_and_no_diagnostics(length):
    array = normals(18, (2, length))
    summary = summarise("x", array)
    assert summary.mean == pytest.approx(array.mean())
    assert np.isnan([summary.ess, summary.rhat, summary.mcse]).all()


def test_frozen_chains_get_no_credit():
    constant = summarise("x", np.full(SHAPE, 0.1))
    assert (constant.constant, constant.mean, constant.mcse) == (True, 0.1, 0)
    assert math.isnan(constant.ess)
    apart = summarise("x", np.zeros(SHAPE) + np.vstack([0, 0, 1, 2]))
    assert apart.stuck_chains == (0, 1, 2, 3)
    assert apart.ess < 8


def test_autocorrelations_are_those_of_statsmodels():
    chain = autoregression(19, 0.8, (1, 500))[0] + normals(20, 500)
    np.testing.assert_allclose(acf(chain, 40), stattools.acf(chain, nlags=40), atol=1e-10)
    np.testing.assert_allclose(pacf(chain, 40), stattools.pacf(chain, 40, "ywm"), atol=1e-10)


def test_autocorrelations_pool_chains_about_their_own_means():
    chains = 1e-200 * (autoregression(21, 0.6) + np.vstack([0, 5, 10, 15]))
    assert pacf(chains, 2) == pytest.approx([1, 0.6, 0], abs=4 / math.sqrt(chains.size))


def test_autocorrelations_of_short_and_constant_chains():
    assert len(pacf(normals(22, 5), 50)) == 5
    assert np.isnan(pacf(np.full(100, 0.1), 3)).all()
