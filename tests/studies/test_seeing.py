"""The verdict, the report and the exports, on real runs."""

import math

import arviz
import numpy as np
import pytest
from checking import assert_means, short_run
from plots.test_report import Page
from scipy import stats
from studies.examples import control_flow, rectangle

import lazymc as lm
from lazymc import Bernoulli, Flat, Normal, condition, factor, observe, sample

POINTS = rectangle.XS, rectangle.YS


@short_run
@pytest.mark.parametrize(
    "options",
    [
        {"chains": 1, "draws": 10_000, "warmup": 0},
        {"chains": 1, "draws": 50_000},
        {"draws": 2000},
        {"draws": 500, "thin": 100},
        {},  # converges in the end, and says so in a note
    ],
)
def test_the_small_walk_is_told_that_its_steps_are_too_small(options):
    walk = {"kernel": lm.RandomWalk(0.01), "init": rectangle.WHOLE_SQUARE, "seed": 1}
    text = str(lm.infer(rectangle.rectangle, *POINTS, **walk, **options))
    assert "the steps are too small" in text
    assert text.count("Likely cause") == 1


@short_run
def test_a_wide_walk_is_told_that_its_steps_are_too_large():
    post = lm.infer(rectangle.rectangle, *POINTS, kernel=lm.RandomWalk(0.5), draws=5000, seed=1)
    assert "the steps are too large" in str(post)


@short_run
def test_proposals_that_change_nothing_do_not_hide_steps_that_are_too_large():
    data = [0, 0.1, 0.2], [5, 10, 0]
    post = lm.infer(control_flow.linreg, *data, kernel=lm.Resample(0.5), draws=2000, seed=1)
    assert "the steps are too large" in str(post)
    assert str(post).count("Likely cause") == 1


@pytest.mark.parametrize("chains", [1, 2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_single_site_on_the_shared_site_is_told_that_it_is_stuck(chains, seed):
    options = {"kernel": lm.SingleSite(), "chains": chains, "draws": 1000, "seed": seed}
    with pytest.warns(lm.ConvergenceWarning, match="x is stuck"):
        post = lm.infer(control_flow.hard, control_flow.prior1, **options)
    assert not post.converged
    assert "Constant" not in str(post)


def needle():
    x = sample(Normal(0, 1))
    observe(Normal(x, 1e-13), 0.5)
    return {"x": x}


def test_a_frozen_chain_stays_stuck_however_long_it_runs():
    options = {"kernel": lm.RandomWalk(1.0), "init": {"x": 0.5}, "chains": 1, "seed": 1}
    with pytest.warns(lm.ConvergenceWarning, match="never moved"):
        lm.infer(needle, max_seconds=0.5, **options)


def with_constants():
    x, heads = sample(Normal(0, 1)), sample(Bernoulli(0.5))
    condition(heads)
    return {"x": x, "heads": heads, "two": 2}


def only_constant():
    heads = sample(Bernoulli(0.5))
    condition(heads)
    return {"heads": heads}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [with_constants, only_constant])
@pytest.mark.parametrize("chains", [1, 4])
def test_a_true_constant_raises_no_alarm(model, chains):
    post = lm.infer(model, kernel=lm.SingleSite(), chains=chains, seed=1)
    assert post.converged
    assert "Constant: heads" in str(post)


def awkward_names():
    x = sample(Normal(0, 1))
    return {"<script>": x, "$x_{": "<i>$a_{$</i>" if x > 0 else "b"}


def test_names_stay_text_in_the_report_the_notebook_and_the_plots(tmp_path):
    post = lm.infer(awkward_names, kernel=lm.Resample(1), draws=200, native=False, seed=1)
    post.report(tmp_path / "report.html")
    (tmp_path / "notebook.html").write_text(post._repr_html_(), encoding="utf-8")
    for page in map(Page, tmp_path.iterdir()):
        assert not page.tags & {"script", "i"}
        assert all(text in page.text for text in ("<script>", "$x_{", "<i>$a_{$</i>"))
    figure = post.plot()
    figure.canvas.draw()
    assert {"<script>", "$x_{"} <= {ax.get_ylabel() for ax in figure.axes}


YS = np.array([0.3, -0.9, 1.4, 0.8, 0.1, 1.9])


def normal_mean(ys):
    mu = sample(Normal(0, 1))
    observe(Normal(mu, 1), ys)
    return {"mu": mu}


@pytest.fixture(scope="module")
def fitted():
    return lm.infer(normal_mean, YS, kernel=lm.Resample(1), draws=1000, thin=10, seed=1)


def test_loo_is_the_exact_one(fitted):
    loo = arviz.loo(fitted.to_arviz(log_likelihood=True))
    count = len(YS)  # without one point, mu is normal with this precision
    exact = stats.norm.logpdf(YS, (YS.sum() - YS) / count, math.sqrt(1 + 1 / count)).sum()
    elpd = loo.elpd_loo if arviz.__version__.startswith("0.") else loo.elpd
    assert elpd == pytest.approx(exact, abs=0.1)  # its Monte Carlo error is about 0.02


def test_pandas_has_a_row_for_each_draw(fitted):
    frame = fitted.to_pandas()
    assert frame.shape == (4000, 1)
    assert frame.loc[2, "mu"].tolist() == fitted["mu"][2].tolist()


def bare_density():
    x = sample(Flat())
    factor(-abs(x - 3))
    return {"x": x, "distance": abs(x - 3)}


def test_a_bare_log_density_can_be_sampled():
    assert_means(lm.infer(bare_density, kernel=lm.RandomWalk(3.0), seed=1), x=3, distance=1)
