import itertools
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from draws.synthetic import SHAPE, autoregression, awkward_quantities, draws_of, normals
from matplotlib.patches import Rectangle
from scipy import stats
from statsmodels.tsa import stattools

from lazymc import plots

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
QUANTITIES = awkward_quantities((2, 200))


def texts(labels):
    return [label.get_text() for label in labels]


def labelled(ax, label):
    return next(line.get_xydata().tolist() for line in ax.lines if line.get_label() == label)


def test_every_kind_of_quantity_renders_under_its_own_name():
    figure = plots.overview(draws_of(QUANTITIES), list(QUANTITIES))
    figure.set_layout_engine("none")
    figure.canvas.draw()
    assert [ax.get_ylabel() for ax in figure.axes[1::4]] == [*QUANTITIES, "log weight"]


def test_the_overview_skips_constants_and_says_what_it_left_out():
    figure = plots.overview(draws_of({"one": np.ones((2, 200)), **QUANTITIES}), most=1)
    assert [ax.get_ylabel() for ax in figure.axes[1::4]] == ["<script>", "log weight"]
    assert "1 of 9" in figure.get_suptitle()
    with pytest.raises(KeyError, match="typo"):
        plots.overview(draws_of(QUANTITIES), "typo")


@pytest.mark.parametrize("array", [[[1.5]], [[1.0, 1 + 2e-16]], [[0, 2**62]], [["a"]]])
@pytest.mark.parametrize("plot", ["histogram", "trace", "pacf", "ranks"])
def test_one_or_two_draws_can_be_plotted_on_given_axes(plot, array):
    ax = plt.figure().add_subplot()
    assert getattr(plots, f"plot_{plot}")(array, ax=ax) is ax


def test_a_histogram_is_a_density_that_outliers_do_not_flatten():
    array = np.append(normals(0), 1e9)
    ax = plots.plot_histogram(array)
    heights, edges, _ = ax.patches[0].get_data()
    assert edges[-1] < 5
    assert heights @ np.diff(edges) == pytest.approx(np.mean(array <= edges[-1]))
    assert "% of draws" in ax.get_title("right")


def test_bins_of_whole_numbers_do_not_alias():
    heights = plots.plot_histogram(np.arange(99)).patches[0].get_data().values
    assert heights == pytest.approx(1 / 99)


def test_discrete_values_get_bars():
    ax = plots.plot_histogram([True, False, False, False])
    assert [bar.get_height() for bar in ax.patches] == [0.75, 0.25]
    assert texts(ax.get_xticklabels()) == ["False", "True"]
    ax = plots.plot_histogram([*"zzzzzzzzzz", *"abcdefghij"])
    assert texts(ax.get_yticklabels()) == [*"zabcdefg", "(others)"]
    assert [ax.patches[i].get_width() for i in (0, -1)] == [0.5, 0.15]


def test_a_long_trace_is_light_and_keeps_its_spikes():
    array = normals(1, (4, 250_001))
    array[2, 123_457] = 50
    lines = plots.plot_trace(array).lines
    assert all(len(line.get_xdata()) <= 1000 for line in lines)
    assert [123_457, 50] in lines[2].get_xydata().tolist()


@pytest.mark.filterwarnings("ignore:acf currently returns:FutureWarning")
def test_the_acf_and_its_band_are_those_of_statsmodels():
    chain = autoregression(2, 0.7)[0]
    rho, band = stattools.acf(chain, nlags=10, alpha=0.05)[:2]
    ax = plots.plot_acf(chain, lags=10)
    assert ax.lines[-1].get_ydata() == pytest.approx(rho)
    corners = ax.collections[0].get_paths()[0].vertices
    drawn = [corners[corners[:, 0] == lag, 1].max() for lag in range(1, 11)]
    assert drawn == pytest.approx((band[:, 1] - rho)[1:], rel=1e-4)


def test_ranks_show_a_chain_apart_and_spread_ties():
    def heights(array):
        steps = [patch.get_data() for patch in plots.plot_ranks(array, bins=4).patches]
        return np.array([step.values - step.baseline for step in steps])

    assert (heights(normals(3) + np.vstack([0, 0, 0, 99]))[3] > 0).tolist() == [0, 0, 0, 1]
    assert np.ptp(heights(np.broadcast_to(np.arange(2000) % 10 == 0, SHAPE))) < 1e-9
    assert (heights(np.arange(400.0)) > 1e-9).tolist() == np.eye(4).tolist()  # one chain drifts


def test_a_pair_shows_the_draws_that_have_both():
    ax = plots.plot_pair([0.5, np.nan, 2.5, 3.5], [1.5, 2.5, np.nan, 4.5], ("a", "b"))
    assert ax.lines[0].get_xydata().tolist() == [[0.5, 1.5], [3.5, 4.5]]
    assert len(plots.plot_pairs(dict(list(QUANTITIES.items())[:4])).axes) == 6


STEPS = [
    SimpleNamespace(proposed={"x": x, "y": y, "many": [x, y]}, accepted=x < 5)
    for x, y in [(0, 0), (9, 9), (1, 0), (8, 8), (1, 1)]
]


def test_proposals_are_split_by_their_fate_and_share_one_legend():
    ax = plots.plot_proposals(STEPS, ("x", "y"), ("y", "x"))
    assert labelled(ax, "rejected") == [[9, 9], [8, 8]]
    assert texts(ax.get_legend().get_texts()) == ["rejected", "accepted"]


def test_the_path_of_an_endless_chain_leaves_rejected_points_on_spurs():
    ax = plots.plot_path(itertools.cycle(STEPS), ("x", "y"), most=5)
    assert labelled(ax, "path") == [[0, 0], [1, 0], [1, 1]]
    assert labelled(ax, "rejected")[3:5] == [[1, 0], [8, 8]]


def test_a_plane_must_name_two_single_choices():
    with pytest.raises(ValueError, match="a pair of names"):
        plots.plot_path(STEPS, "x1", "y1")
    with pytest.raises(KeyError, match="'z'; there are"):
        plots.plot_proposals(STEPS, ("x", "z"))
    with pytest.raises(ValueError, match="one number"):
        plots.plot_proposals(STEPS, ("x", "many"))


def test_an_overlay_spreads_over_the_draws_and_outlines_the_best():
    def square(ax, side):
        ax.add_patch(Rectangle((0, 0), side, side))

    ax = plots.plot_overlay(range(101), square, best=7, most=3)
    assert [patch.get_width() for patch in ax.patches] == [0, 50, 100, 7]
    assert [patch.get_alpha() for patch in ax.patches] == [0.5, 0.5, 0.5, 1]
    assert ax.patches[-1].get_facecolor()[3] == 0
    assert ax.get_xlim()[1] >= 100


def test_curves_take_an_endless_iterable_and_functions_of_one_number():
    functions = (lambda x, k=k: k if x > 0 else 0 for k in itertools.count())
    ax = plots.plot_curves(functions, [0, 1], most=3)
    assert [list(line.get_ydata()) for line in ax.lines] == [[0, 0], [0, 1], [0, 2]]


def test_bands_are_the_quantiles_of_the_functions():
    slopes = stats.norm.ppf(np.linspace(0.001, 0.999, 999))
    functions = np.array([lambda x, a=a: a * x for a in slopes]).reshape(3, -1)
    ax = plots.plot_bands(functions, [0, 1], probs=[0.9])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(np.quantile(slopes, 0.95))
    with pytest.raises(ValueError, match="no draws"):
        plots.plot_bands([], [0, 1])
