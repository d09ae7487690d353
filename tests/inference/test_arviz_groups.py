"""ArviZ's own functions take the export. These hold for 0.23 and 1.x, whichever is installed."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from checking import short_run

import lazymc as lm
from lazymc import Normal, observe, sample

pytestmark = [pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning"), short_run]

RNG = np.random.default_rng(0)
SITES, SITE = ["north", "south", "east"], RNG.integers(0, 3, 30)
Y = np.where(np.arange(30) == 4, np.nan, SITE + RNG.normal(size=30))
ROWS = [f"row {i}" for i in range(30)]


def by_site(site, y, sd):
    levels = sample(Normal(0, 2), size=3)
    observe(Normal(levels[site], sd), y, skip_missing=True)
    return {"levels": levels, "named": {"north": levels[0], "south": levels[1]}}


@pytest.fixture(scope="module")
def fits():
    options = {"kernel": lm.NUTS(), "draws": 300, "seed": 1, "workers": 1}
    return [lm.infer(by_site, SITE, Y, sd, **options) for sd in (1.0, 3.0)]


@pytest.fixture(scope="module")
def data(fits):
    dims = {"levels": ["site"], "y": ["row"]}
    return fits[0].to_arviz(True, True, {"site": SITES, "row": ROWS}, dims)


def test_dimensions_are_labelled(fits, data):
    posterior = data["posterior"]
    assert np.array_equal(posterior["levels"].sel(site="east"), fits[0]["levels[2]"])
    assert np.array_equal(posterior["named"].sel(named_dim_0="south"), fits[0]["named.south"])
    for group in ("log_likelihood", "posterior_predictive", "observed_data"):
        assert list(data[group]["y"]["y_observed"].values) == ROWS[:4] + ROWS[5:]
    assert np.array_equal(data["observed_data"]["y"], np.delete(Y, 4))


def test_arviz_finds_the_same_loo_and_the_better_model(fits, data):
    import arviz

    loo = arviz.loo(data)
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(
        fits[0].loo().elpd, abs=0.02
    )
    ranks = arviz.compare({"wide": fits[1].to_arviz(log_likelihood=True), "right": data})
    assert list(ranks.index) == ["right", "wide"]


def test_arviz_draws_the_check_and_the_energy(data):
    import arviz

    plt.switch_backend("agg")
    (getattr(arviz, "plot_ppc", None) or arviz.plot_ppc_dist)(data)
    arviz.plot_energy(data)
    plt.close("all")


def test_the_statistics_are_those_of_each_draws_trajectory(fits, data, tmp_path):
    stats = data["sample_stats"]
    kinetic = (stats["energy"] + stats["lp"]).values  # up to a constant, half a chi-square of 3
    assert kinetic.var() == pytest.approx(1.5, rel=0.3)
    assert np.corrcoef(kinetic.ravel(), stats["lp"].values.ravel())[0, 1] == pytest.approx(
        0, abs=0.15
    )
    assert stats["diverging"].dtype == bool and not stats["diverging"].any()
    assert (stats["n_steps"] < 2 ** stats["tree_depth"]).all()
    assert 0.6 < stats["acceptance_rate"].mean() <= 1
    fits[0].extend(10).save(tmp_path / "longer")
    longer = lm.load(tmp_path / "longer").to_arviz()["sample_stats"]["energy"]
    assert longer.shape == (4, 310) and np.array_equal(longer[:, :300], stats["energy"])


def funnel():
    log_sd = sample(Normal(0, 1))
    x = sample(lm.Uniform(-5, 5), size=3)
    lm.factor(-0.5 * (x * np.exp(-3 * log_sd)) ** 2 - 3 * log_sd)


@pytest.mark.slow
def test_each_divergence_is_marked():
    post = lm.infer(funnel, kernel=lm.NUTS(), draws=300, thin=1, seed=1, workers=1)
    counted = next(x.accepted for x in post.draws.acceptance if "divergent" in x.move)
    assert 0 < post.to_arviz()["sample_stats"]["diverging"].sum() == counted


def with_series(index):
    return {"effect": pd.Series(sample(Normal(np.array([0.0, 100.0]), 1)), index=index)}


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("index", [["low", "high"], [1990, 2020]])
def test_a_series_keeps_its_labels(index, native):
    data = lm.prior(with_series, index, draws=20, seed=1, native=native).to_arviz()
    assert (data["posterior"]["effect"].sel(effect_dim_0=index[1]) > 90).all()
    assert "energy" not in data["sample_stats"]


def test_a_prediction_exports_its_own_observations():
    prior = lm.prior(by_site, SITE, Y, 1.0, draws=20, seed=1, native=False)
    prediction = prior.predict(SITE[:2], None, 1.0)
    assert np.array_equal(prediction.to_arviz()["prior_predictive"]["y"], prediction["y"])
