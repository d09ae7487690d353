"""The vectorised `exp`, `log`, `sin` and their kin are about as accurate as a C library's."""

import mpmath
import numpy as np
import pytest
from both_speeds import check, natively

from lazymc.compiler.primitives import sum_of_logs

RNG = np.random.default_rng(2)
SMALL = RNG.choice([-1, 1], 1000) * 10 ** RNG.uniform(-20, 0, 1000)
POSITIVE = np.concatenate([10 ** RNG.uniform(-323, 308, 1000), RNG.uniform(0.5, 2, 2000)])


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (np.exp, mpmath.exp, np.concatenate([RNG.uniform(-746, 709.78, 3000), SMALL])),
        (np.log, mpmath.log, np.concatenate([POSITIVE, 1 + SMALL])),
        (np.log1p, mpmath.log1p, np.concatenate([POSITIVE, SMALL])),
    ],
)
def test_the_error_is_under_one_unit_in_the_last_place(function, exact, points):
    results, called = natively(lambda function, points: function(points), function, points)
    assert not called
    with mpmath.workdps(40):
        errors = [
            abs(exact(point) - result) / abs(np.spacing(result))
            for point, result in zip(points.tolist(), results.tolist())
        ]
    assert max(errors) < 1


def test_a_log_sum_is_within_three_units_in_the_last_place():
    points = np.concatenate([RNG.uniform(-40, 40, 500), RNG.uniform(-2, 2, 1000), SMALL[:100]])
    results = natively(lambda points: np.logaddexp(0.0, points), points)[0]
    with mpmath.workdps(40):
        for point, result in zip(points.tolist(), results.tolist()):
            assert abs(mpmath.log1p(mpmath.exp(point)) - result) < 3 * np.spacing(result)


ANGLES = np.concatenate([SMALL, RNG.uniform(-7, 7, 500), RNG.uniform(-1e8, 1e8, 500)])
NEAR_ZEROS = np.pi / 2 * np.concatenate([np.arange(50), RNG.integers(0, 6e7, 200)])


@pytest.mark.parametrize(("function", "exact"), [(np.sin, mpmath.sin), (np.cos, mpmath.cos)])
@pytest.mark.parametrize("points", [np.append(ANGLES, NEAR_ZEROS), np.array([1.0, 2e8, -1e22])])
def test_sines_are_within_two_units_in_the_last_place(function, exact, points):
    results, called = natively(lambda function, points: function(points), function, points)
    assert not called and abs(results).max() <= 1
    with mpmath.workdps(60):
        for point, result in zip(points.tolist(), results.tolist()):
            assert abs(exact(point) - result) <= 2 * abs(np.spacing(result))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_hypot_neither_overflows_nor_vanishes():
    sides = np.array([0, 5e-324, 1e-200, -3, 1e153, 1e160, 1e308, np.inf, np.nan])
    got = natively(lambda x: np.hypot(x[:, None], x), sides)[0]
    np.testing.assert_allclose(got, np.hypot(sides[:, None], sides), rtol=4e-16)


def test_a_sum_of_logs_has_no_product_that_overflows():
    for numbers in POSITIVE, np.full(3000, 1.414), np.full(3000, 0.708), np.ones(0):
        check(lambda numbers: sum_of_logs(numbers), numbers)
