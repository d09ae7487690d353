"""Broadcasting and reductions give NumPy's results, along whichever axis they are worked out."""

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from scipy.spatial.distance import cdist

RNG = np.random.default_rng(4)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def distances(p, s):
    squares = (p[:, None, :] - s[None, :, :]) ** 2
    return (
        ((p[:, None, :] - s[None, :, :]) ** 2).sum(axis=2).argmin(axis=1),
        np.argmax(np.sqrt(np.sum(-(p[:, None] - s) * (s - p[:, None]), -1)), axis=0),
        np.linalg.norm(p[:, None] - s, axis=2),
        np.hypot(p[:, :1] - s[:, 0], p[:, 1:2] - s[:, 1]).min(axis=1, keepdims=True),
        np.exp(-abs(p[:, None] - s).sum(2) / 2).ravel(),
        (squares, squares.sum(axis=2), squares.max(axis=0), (squares > 0.1).sum(axis=1)),
    )


@pytest.mark.parametrize(
    "sizes", [(70, 5, 2), (5, 70, 2), (20, 17, 3), (3, 4, 70), (70, 65, 2), (1, 40, 2), (3, 2, 2)]
)
def test_distances_agree_with_numpy(sizes):
    points, sites, axes = sizes
    check(distances, RNG.random((points, axes)), RNG.random((sites, axes)))


def extremes(a):
    return tuple((a.argmin(axis), a.argmax(axis), a.min(axis), a.sum(axis)) for axis in (0, 1))


@pytest.mark.parametrize("shape", [(40, 4), (4, 40)])
def test_the_first_tie_or_nan_is_the_extreme(shape):
    check(extremes, RNG.choice([-np.inf, 0, 0, 1, 1, 2, np.nan], shape))


def test_an_empty_axis_has_a_sum_but_no_extreme():
    check(lambda a, b: ((a[:, None] - b) ** 2).sum(axis=1), np.ones(40), np.ones(0))
    with pytest.raises(Abandoned):
        natively(lambda a, b: (a[:, None] - b).argmin(axis=1), np.ones(40), np.ones(0))


def changed_through_a_view(a, b):
    table = (a[:, None, None] * b[:, None] + b).sum(axis=2)
    table.ravel()[3] = 7.0
    return table


def test_a_result_that_is_kept_is_in_c_order():
    check(changed_through_a_view, RNG.random(70), RNG.random(3))


def searches(cuts, values, levels):
    left = np.searchsorted(cuts, values)
    return left, np.searchsorted(cuts, values, side="right"), levels[left], levels[-1 - left]


@pytest.mark.parametrize("count", [0, 4, 70])
@pytest.mark.parametrize("kind", ["sorted", "shuffled", "with nan"])
def test_many_values_are_placed_as_by_numpy(count, kind):
    cuts, values = np.sort(RNG.integers(0, 9, count)) / 2, RNG.integers(-1, 10, 205) / 2
    values = values if kind == "shuffled" else np.sort(values)
    values[-1] = np.nan if kind == "with nan" else values[-1]
    check(searches, cuts, values, RNG.random(count + 1))


@pytest.mark.parametrize("where", [slice(0, 16), 20, 39])
def test_an_index_out_of_range_is_left_to_numpy(where):
    indices = np.zeros(40, int)
    indices[where] = 3
    with pytest.raises(Abandoned):
        natively(lambda a, indices: a[indices], np.ones(3), indices)


def masked(a):
    own, flags = a.copy(), a > 0.5
    own[flags] = 2
    flags[flags] = False
    return own, flags


def test_a_number_is_put_where_a_mask_holds():
    check(masked, RNG.random(50))


def interpolated(rows, knots, values):
    return [(np.interp(x, knots, values), np.interp(x, knots, values, -9, 9)) for x in rows]


@pytest.mark.parametrize("knots", [[0.5], [0.0, 0.25, 0.25, 0.6, 1.0], [-5.0, 0.3, 0.301, 5.0]])
def test_many_values_are_interpolated_as_by_numpy(knots):
    xs = np.arange(-10, 50) / 40
    rows = np.array([xs, xs[::-1], np.append(xs[1:], np.nan)])
    check(interpolated, rows, np.array(knots), RNG.normal(size=len(knots)))


def convolved(a, v):
    modes = [np.convolve(a, v, mode) for mode in ("full", "same", "valid")]
    return modes, np.convolve(v, a[::-1], mode="same"), np.convolve(a, [1, 2])


@pytest.mark.parametrize("length", [1, 4, 5, 20])
def test_convolutions_agree_with_numpy(length):
    check(convolved, RNG.random(20), RNG.random(length))


def by_metric(p, s):
    return cdist(p, s), cdist(s, p, "sqeuclidean"), cdist(p[:, ::-1], s, metric="cityblock")


def test_distances_agree_with_scipy():
    check(by_metric, RNG.random((40, 3)), RNG.integers(0, 3, (5, 3)))
    check(lambda p: cdist(p, p, "chebyshev"), RNG.random((4, 2)), calls=["cdist"])
