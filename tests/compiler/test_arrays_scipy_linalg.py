"""The factors and solves of `scipy.linalg` compile, and give what SciPy does."""

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from scipy import linalg

RNG = np.random.default_rng(5)
SQUARE, COLUMNS = RNG.normal(size=(4, 4)) + 4 * np.eye(4), RNG.normal(size=(4, 3))
LOPSIDED = SQUARE @ SQUARE.T + np.triu(np.ones((4, 4)), 1)  # shows which triangle was read


def triangular(a, b, lower):
    plain = linalg.solve_triangular(a, b, lower=lower), linalg.solve_triangular(a.T, b[:, 0])
    turned = linalg.solve_triangular(a, b, 1, lower), linalg.solve_triangular(a, b, trans="T")
    return plain, turned


def definite(a, b, lower):
    solved = linalg.cho_solve(linalg.cho_factor(a, lower=lower), b[:, 1])
    return linalg.cholesky(a, lower), solved, linalg.solve(a, b, assume_a="pos")


@pytest.mark.parametrize("lower", [False, True])
def test_each_triangle(lower):
    check(triangular, SQUARE, COLUMNS, lower)
    check(definite, LOPSIDED, COLUMNS, lower)


def test_general_matrices():
    check(lambda a, b: (linalg.solve(a, b), linalg.inv(a), linalg.det(a)), SQUARE, COLUMNS)


def test_other_options_are_left_to_scipy():
    def unit(a, b):
        return linalg.solve_triangular(a, b, unit_diagonal=True)

    check(unit, SQUARE, COLUMNS, calls=["solve_triangular"])


@pytest.mark.parametrize("matrix", [0 * SQUARE, np.nan * SQUARE, SQUARE[:3]])
def test_where_scipy_raises_the_step_is_abandoned(matrix):
    with pytest.raises(Abandoned):
        natively(triangular, matrix, COLUMNS, True)
