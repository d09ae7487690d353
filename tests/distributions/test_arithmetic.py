"""A refusal says whether the limits of floats may be to blame, and then gives a stable spelling."""

import math

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively

import lazymc as lm
from lazymc.errors import Arithmetic, ModelError

OVERFLOW, ROUNDING, NAN = Arithmetic.OVERFLOW, Arithmetic.ROUNDING, Arithmetic.NAN
X = np.linspace(0, 5, 30)
SMOOTH = np.exp(-0.5 * (X[:, None] - X) ** 2)

CAUSES = [
    (lambda: lm.Normal(0, 0.0), ROUNDING),
    (lambda: lm.Normal(0, -1.0), None),
    (lambda: lm.Poisson(np.array([1, math.inf])), OVERFLOW),
    (lambda: lm.Categorical([0.0, 0.0]), ROUNDING),
    (lambda: lm.Categorical([0, 0]), None),
    (lambda: lm.Categorical([1.0, -1e-17]), ROUNDING),
    (lambda: lm.Categorical([math.inf, -0.1]), None),
    (lambda: lm.Categorical([1e308, 1e308]), OVERFLOW),
    (lambda: lm.Categorical(np.array([0, math.nan])), NAN),
    (lambda: lm.Multinomial(3, np.zeros(2)), ROUNDING),
    (lambda: lm.Multinomial(-1, [1, 1]), None),
    (lambda: lm.MixtureOf([lm.Seed(), lm.Seed()], [1, math.inf]), OVERFLOW),
    (lambda: lm.Dirichlet([1, 0.0]), ROUNDING),
    (lambda: lm.Dirichlet([0.0, -1]), None),
    (lambda: lm.Dirichlet([1, math.nan]), NAN),
    (lambda: lm.Uniform(1e20, 1e20 + 1), ROUNDING),
    (lambda: lm.Uniform(1, 1), None),
    (lambda: lm.Uniform(2.0, 1.0), None),
    (lambda: lm.Uniform(-1e308, 1e308), OVERFLOW),
    (lambda: lm.MultivariateNormal(X, SMOOTH), ROUNDING),
    (lambda: lm.MultivariateNormal([0, 0], np.zeros((2, 2))), ROUNDING),
    (lambda: lm.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), None),
    (lambda: lm.MultivariateNormal([0, 0], np.eye(3)), None),
    (lambda: lm.MultivariateNormal([0, math.inf], np.eye(2)), OVERFLOW),
    (lambda: lm.Truncated(lm.Normal(1e20, 1), 0, 1), ROUNDING),
    (lambda: lm.Truncated(lm.Poisson(0.0), low=1), ROUNDING),
    (lambda: lm.Truncated(lm.Binomial(3, 0.0), low=4), None),
    (lambda: lm.Truncated(lm.Poisson(1.0), 0.2, 0.8), None),
    (lambda: lm.Truncated(lm.Exponential(1.0), -2, -1), None),
    (lambda: lm.Truncated(lm.Normal(0, 1), low=math.inf), OVERFLOW),
    (lambda: lm.crp(0.0), ROUNDING),
    (lambda: lm.crp(-1.0), None),
    (lambda: lm.crp(1.0, 1.0), ROUNDING),
    (lambda: lm.ibp(math.inf), OVERFLOW),
    (lambda: lm.poisson_process(math.nan), NAN),
    (lambda: lm.poisson_process(-1.0), None),
    (lambda: lm.poisson_process(1e20, 1.0)[0], ROUNDING),
    (lambda: lm.mondrian(1, [(1.0, 1.0)], lm.Seed()), ROUNDING),
    (lambda: lm.gaussian_process(lambda s, t: math.inf)(0), OVERFLOW),
    (lambda: lm.gaussian_process(lambda s, t: 1 + abs(s - t))([0, 1]), None),
]


@pytest.mark.parametrize("make, cause", CAUSES)
def test_a_refusal_names_its_cause(make, cause):
    with pytest.raises(ModelError) as error:
        lm.prior(make, draws=1, seed=1, native=False)
    assert error.value.arithmetic is cause
    assert cause is None or "Fix:" in str(error.value)


def test_the_fix_for_a_singular_covariance_works():
    assert lm.MultivariateNormal(X, SMOOTH + 1e-9 * np.diag(np.diag(SMOOTH))).log_prob(X) > 0


@pytest.mark.parametrize(
    "dist, data, position",
    [
        (lm.Beta(0.5, 2), np.array([0.3, 1.0, 0.0]), 1),
        (lm.Beta([2, 1, 0.5], 2), [0.3, 0, 0], 2),
        (lm.Gamma(0.5, rate=1), [[1, 2], [3], [0]], 3),
        (lm.Weibull(0.9, 1), (1.0, 0.0), 1),
        (lm.Truncated(lm.Gamma(0.5, rate=1), high=3), [1, 0], 1),
        (lm.Dirichlet([1, 0.5, 2]), [[0, 0.5, 0.5], [0.5, 0, 0.5]], 4),
    ],
)
def test_data_on_a_pole_are_refused_by_position(dist, data, position):
    with pytest.raises(ModelError, match=f"position {position} is exactly") as error:
        dist.log_likelihood(data)
    assert error.value.arithmetic is ROUNDING


def test_an_end_of_density_zero_only_rules_the_run_out():
    def weight(shape, delays):
        return lm.Gamma(shape, rate=1).log_likelihood(delays)

    for delays in (0.0, [1.0, 0.0], np.array([1.0, 0.0])):
        assert weight(2.0, delays) == -math.inf
        check(weight, 2.0, delays)
        with pytest.raises(Abandoned):
            natively(weight, 0.5, delays)
