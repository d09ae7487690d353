"""These hold for ArviZ 0.23 and 1.x, whichever is installed."""

import sys

import numpy as np
import pytest
from draws.synthetic import SHAPE, awkward_quantities, draws_of, normals
from scipy import stats

from lazymc.draws.exports import Group, Labels, to_arviz, to_pandas

pytestmark = pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")


def test_pandas_gets_a_row_for_each_draw():
    quantities = awkward_quantities()
    frame = to_pandas(draws_of(quantities))
    assert list(frame.columns) == list(quantities)
    assert frame.loc[(2, 17), "<script>"] == quantities["<script>"][2, 17]
    assert frame["$x_{"].dtype == bool
    assert frame["$word_{$"].isna().sum() == np.sum(quantities["<script>"] <= -1)


def test_complete_arrays_are_regrouped():
    names = [f"theta[{i}]" for i in reversed(range(11))]
    names += [f"m[{i}, {j}]" for i in range(2) for j in range(3)]
    names += ["n[0][0]", "n[1][0]", "gap[0]", "gap[2]", "both", "both[0]", "draw"]
    quantities = {name: normals(seed) for seed, name in enumerate(names)}
    posterior = to_arviz(draws_of(quantities)).posterior
    assert {name: array.shape[2:] for name, array in posterior.data_vars.items()} == {
        "theta": (11,),
        "m": (2, 3),
        "n": (2, 1),
        **dict.fromkeys(["gap[0]", "gap[2]", "both", "both[0]", "draw_"], ()),
    }
    assert np.array_equal(posterior["theta"][:, :, 10], quantities["theta[10]"])
    assert np.array_equal(posterior["m"][:, :, 1, 0], quantities["m[1, 0]"])


def test_arviz_gets_every_kind_of_quantity_and_the_run():
    draws = draws_of(awkward_quantities(), log_joint=normals(0))
    data = to_arviz(draws)
    assert set(data.posterior.data_vars) == set(draws.quantities)
    assert np.array_equal(data.sample_stats["lp"], draws.log_joint)


def test_loo_matches_the_exact_answer():
    """Under a flat prior and unit noise, the mean of the other points predicts each point."""
    import arviz

    ys = normals(1, 20)
    n = len(ys)
    mu = ys.mean() + normals(2) / np.sqrt(n)
    pointwise = stats.norm.logpdf(ys, mu[..., None])
    groups = {"log_likelihood": Group({"ys": pointwise}, np.arange(SHAPE[1]))}
    loo = arviz.loo(to_arviz(draws_of({"mu": mu}), groups))
    exact = stats.norm.logpdf(ys, (ys.sum() - ys) / (n - 1), np.sqrt(n / (n - 1))).sum()
    ratios = np.exp(-pointwise)
    error = (ratios / ratios.mean(axis=(0, 1))).sum(axis=2).std() / np.sqrt(mu.size)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert abs(elpd - exact) < 4 * error


@pytest.mark.parametrize(
    "labels, words",
    [
        (Labels({"site": "abc"}, {"x": ["site"]}), "3 labels for 'site', but 'x' has 2"),
        (Labels({}, {"x": ["site", "year"]}), "names 2 axes of 'x'"),
        (Labels({}, {"x": "site", "z": "site"}), "differ along their axis 'site'"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, words):
    with pytest.raises(ValueError, match=words):
        to_arviz(draws_of(dict.fromkeys(["x[0]", "x[1]", "z[0]"], normals(3))), labels=labels)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        to_pandas(draws_of({}))
