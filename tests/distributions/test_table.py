"""The same checks for every distribution of one number."""

import math
import sys

import numpy as np
import pytest
from distributions.references import CASES
from scipy import special

from lazymc import distributions as d

pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case.dist.describe())

COORDINATES = [-37.0, -31.0, -12.0, -4.7, -1.3, -0.2, 0.6, 2.5, 4.7, 12.0, 31.0, 37.0]
GRID = np.linspace(-38, 38, 305).tolist()
# Rounding a value moves its coordinate by 1e-16 of its size over its spread, which is up to 1e5.
# Logarithms and the reference's quadrature each cost another digit or so.
ROUNDING = 1e-8


def test_log_density_matches(case):
    for x in {case.dist.from_normal(z) for z in COORDINATES}:
        assert case.dist.log_prob(x) == pytest.approx(case.log_density(x), abs=ROUNDING)


def test_the_bulk_matches_scipy(case):
    zs = [-1.3, -0.2, 0.6, 2.5]
    xs = [case.dist.from_normal(z) for z in zs]
    for z, x in zip(zs, xs):
        if case.dist.discrete:
            assert case.scipy.cdf(x - 1) < special.ndtr(z) <= case.scipy.cdf(x)
        elif case.dist.resolves(x) and abs(x) < 1e100:  # SciPy's t overflows beyond
            assert case.scipy.cdf(x) == pytest.approx(special.ndtr(z), abs=ROUNDING)


def test_to_normal_matches_far_into_the_tails(case):
    for x in {case.dist.from_normal(z) for z in COORDINATES}:
        if isinstance(case.dist, d.Truncated) and not case.dist.discrete:
            # Near a bound, probability is a difference of two that are each rounded.
            below, above = (special.ndtr(sign * case.coordinate(x)) for sign in (1, -1))
            bound = case.dist.low if below < above else case.dist.high
            if math.isfinite(bound):
                assert special.ndtr(case.dist.to_normal(x)) == pytest.approx(below, abs=1e-11)
                continue
        assert case.dist.to_normal(x) == pytest.approx(case.coordinate(x), abs=ROUNDING)


def test_both_tails_match_however_small(case):
    dist = case.dist
    xs = sorted({dist.from_normal(z) for z in COORDINATES})
    if isinstance(dist, d.Truncated) and not dist.discrete:
        # The reference has 40 digits, and so none for a value within rounding of a bound.
        xs = [x for x in xs if min(x - dist.low, dist.high - x) > 1e-20]
    zs = np.array([case.coordinate(x) for x in xs])
    # An error in a coordinate is up to 38 times as large, relatively, in the smaller tail.
    near = {"rel": 38 * ROUNDING, "abs": 1e-305}
    assert dist.log_cdf(xs) == pytest.approx(special.log_ndtr(zs), **near)
    assert dist.log_sf(xs) == pytest.approx(special.log_ndtr(-zs), **near)
    if dist.discrete:
        assert dist.log_cdf(xs[0] + 0.5) == dist.log_cdf(xs[0])


def test_the_tails_of_any_number_add_up(case):
    xs = [-math.inf, -1e300, -1e18, -1, 0, 1e-200, 0.5, 1, 3, 1e18, 1e300, math.inf]
    below, above = case.dist.log_cdf(xs), case.dist.log_sf(xs)
    assert np.exp(below) + np.exp(above) == pytest.approx(1, abs=1e-12)
    assert (below[0], below[-1], above[0], above[-1]) == (-math.inf, 0, 0, -math.inf)
    assert np.all(np.diff(np.exp(below)) >= 0)
    assert math.isnan(case.dist.log_cdf(math.nan))


def test_from_normal_inverts_to_normal(case):
    dist = case.dist
    for z in GRID:
        x = dist.from_normal(z + 0.01)
        if abs(z) > 37 or not dist.resolves(x):
            continue
        if dist.discrete:
            assert dist.to_normal(x - 1) < z + 0.01 <= dist.to_normal(x)
        else:
            gap = 1e-13 * abs(x) + sys.float_info.min
            assert (
                dist.to_normal(x - gap) - ROUNDING < z + 0.01 < dist.to_normal(x + gap) + ROUNDING
            )


def test_draws_rise_keep_their_type_and_have_finite_density(case):
    dist = case.dist
    xs = [dist.from_normal(z) for z in [-60.0, *GRID, 60.0]]
    assert xs == sorted(xs)
    kind = bool if "Bernoulli" in dist.describe() else int if dist.discrete else float
    for x in xs:
        assert type(x) is kind
        assert math.isfinite(dist.log_prob(x))
        revived = dist.from_number(float(x))
        assert (type(revived), revived) == (kind, x)


def test_outside_the_support(case):
    dist = case.dist
    low, high = case.scipy.support()
    inside = dist.from_normal(0.1)
    for x in [-math.inf, math.inf, low - 1, high + 1, *([inside + 0.5] if dist.discrete else [])]:
        assert dist.log_density(x) == -math.inf
    if math.isfinite(low):
        assert dist.to_normal(int(low - 1) if dist.discrete else low - 1) == -math.inf
    if math.isfinite(high):
        assert dist.to_normal(int(high) if dist.discrete else high) == math.inf


def test_any_number_can_be_scored(case):
    dist = case.dist
    for x in [0, 1, -1, True, False, 3, 5e-324, 1e-200, 1e18, 1e200, 1.7e308, -1.7e308]:
        assert dist.log_density(x) < math.inf
        assert dist.log_density(x) == dist.log_density(float(x))
        if not dist.discrete:
            assert not math.isnan(dist.to_normal(x))
    assert math.isnan(dist.log_prob(math.nan))


def test_many_values_are_scored_one_by_one(case):
    dist = case.dist
    xs = [dist.from_normal(z) for z in (-1.0, 0.1, 0.5, 2.0)]
    each = [dist.log_prob(x) for x in xs]
    assert dist.log_prob(np.reshape(xs, (2, 2))).tolist() == [each[:2], each[2:]]
    for data in (xs, tuple(xs), np.array(xs), [xs[:2], xs[2:]]):
        assert dist.log_likelihood(data) == pytest.approx(sum(each), rel=1e-14)
    assert dist.log_likelihood([]) == 0
    for data in (math.nan, [xs[0], math.nan], np.array([math.inf, math.nan])):
        assert math.isnan(dist.log_likelihood(data))
