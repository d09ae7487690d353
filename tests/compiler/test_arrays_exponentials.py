"""The vectorised `exp` and `log` are as accurate as those of a C library."""

import mpmath
import numpy as np
import pytest
from both_speeds import natively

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
