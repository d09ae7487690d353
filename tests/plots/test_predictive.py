"""The predictive check takes the form that suits the data, and shows a misfit."""

import numpy as np
import pytest
from checking import short_run

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.draws.checks import Check
from lazymc.plots import plot_predictive
from lazymc.plots.predictive import plot_check
from lazymc.plots.style import unlisted_figure

RNG = np.random.default_rng(0)
CHANCES = np.linspace(0.05, 0.95, 200)


def axes():
    return unlisted_figure((6, 4)).subplots()


def check_of(draw, count, observed=True):
    sets = draw((1, 61, count))
    return Check.of("$y_{", sets[:, 1:], sets[0, 0] if observed else None)


@pytest.mark.parametrize("observed", [True, False])
@pytest.mark.parametrize(
    "draw, count, label",
    [
        (lambda size: RNG.normal(size=size), 1, "$y_{"),
        (lambda size: RNG.normal(size=size), 50, "share up to here"),
        (lambda size: RNG.normal(size=size), 300, "density"),
        (lambda size: RNG.poisson(3, size), 50, "observations"),
        (lambda size: RNG.poisson(500, size), 300, "density"),
        (lambda size: RNG.binomial(1, 0.3, size), 200, "observations"),
        (lambda size: RNG.choice(["a", "$b"], size).astype(object), 5, "observations"),
        (lambda size: np.full(size, 0.5), 300, "share up to here"),
        (lambda size: np.full(size, np.nan), 30, ""),
    ],
)
def test_each_kind_of_data_gets_its_plot(draw, count, label, observed):
    ax = plot_check(check_of(draw, count, observed), ax=axes())
    assert ax.get_ylabel() == label
    assert ("observed" in ax.get_legend_handles_labels()[1]) == (observed and bool(label))
    ax.figure.draw_without_rendering()


def test_yes_or_no_data_are_grouped_by_their_predicted_chance():
    simulated = RNG.binomial(1, CHANCES, (1, 200, 200))
    ax = plot_check(Check.of("y", simulated, (CHANCES < 0.5).astype(int)), ax=axes())
    predicted, shares = ax.lines[0].get_data()
    assert predicted[0] < 0.2 < 0.8 < predicted[-1] and (shares[0], shares[-1]) == (1, 0)


def test_a_statistic_that_the_model_cannot_give_is_marked():
    observed = np.array([np.nan, *[0] * 30, *RNG.poisson(8, 30)])
    check = Check.of("y", RNG.poisson(np.nanmean(observed), (2, 100, 61)), observed)
    marks = {x.name: x.unusual for x in check.statistics()}
    assert marks["share of zeros"] and marks["sd"] and not marks["mean"]


def two_kinds(ys):
    mean = sample(Normal(0, 1))
    observe(Normal(mean, 1), ys, "<b>height", skip_missing=True)
    observe(Normal(0, 1), mean - 1, "residual")
    return mean


@short_run
def test_a_posterior_is_checked_against_the_data_that_it_was_given(tmp_path):
    post = lm.importance(two_kinds, [0.5, None, 2.0], draws=50, seed=1, native=False)
    assert np.array_equal(
        plot_predictive(post, "<b>height", ax=axes()).lines[0].get_data(), [[0, 2], [0.5, 2.0]]
    )
    assert not plot_predictive(post, "residual", ax=axes()).lines  # which is no data
    held_out = plot_predictive(post.predict([7.0]), "<b>height", ax=axes())
    assert list(held_out.lines[0].get_ydata()) == [7.0]
    with pytest.raises(KeyError, match="'residual'"):
        plot_predictive(post)
    post.report(page := tmp_path / "report.html")
    assert "Simulated and observed &lt;b&gt;height" in page.read_text("utf-8")
    post.save(tmp_path / "fit")
    lm.load(tmp_path / "fit").report(page)
    assert "None could be made: this takes the model" in page.read_text("utf-8")
