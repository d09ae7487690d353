"""Products and solves with a triangle are single operations, as are products that repeat."""

import numpy as np
import pytest
from scipy import linalg
from slopes import assert_right_gradient, densities

from lazymc import MultivariateNormal, Normal, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import listing_of

pytestmark = pytest.mark.slow
X = np.linspace(0, 3, 12)


def correlated(x, table):
    v, z = sample(Normal(0, 0.3), size=2), sample(Normal(0, 1), size=len(x))
    cov = np.exp(v[0] - abs(x[:, None] - x) * np.exp(v[1])) + 0.2 * np.eye(len(x))
    lower = np.linalg.cholesky(cov)
    observe(Normal(lower @ z, 1), x)
    observe(MultivariateNormal(z, 2 * cov + 1), np.sin(x))
    factor(-x @ linalg.cho_solve(linalg.cho_factor(cov + 2), np.outer(z, [1.0, 3.0]) + 1).sum(1))
    factor(linalg.solve_triangular(lower * 3, x, lower=True).sum())
    for row in table:
        factor(np.tanh(z.reshape(3, 4) @ row).sum() + np.tanh(row[:3] @ z[:3]))


@pytest.mark.parametrize("rows", [3, 40])
def test_triangles_and_rows(rows):
    args = X, np.random.default_rng(0).normal(size=(rows, 4))
    assert_right_gradient(correlated, *args, points=2)
    text = str(on_deep_stack(lambda: listing_of(densities(correlated, args)[0])))
    assert text.count("= lower_times") == 1 and text.count("= lower_solve") >= 4
    assert text.count("= factor") == 3
    assert text.count("= dot") == (4 if rows == 40 else 0)
