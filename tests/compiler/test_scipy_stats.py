"""The densities and tails of `scipy.stats` compile, agree with SciPy, and have gradients."""

import itertools
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from both_speeds import Abandoned, check, natively
from checking import assert_means
from scipy import stats
from scipy.stats import norm
from slopes import assert_right_gradient

import lazymc as lm
from lazymc.distributions.scipy_stats.univariate import FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF, NAN = math.inf, math.nan
SHAPES, CHANCES = [0.3, 1.0, 2.0, 7.5, 0.0, -1.0, NAN], [0.0, 0.2, 1.0, -0.1, 1.1, NAN]
TRIED = {
    "t": [[*SHAPES, INF]],
    "truncnorm": [[-INF, -1.0, 2.0, NAN], [0.5, 2.0, 9.0, INF]],
    "bernoulli": [CHANCES],
    "geom": [CHANCES],
    "binom": [[0.0, 1.0, 7.0, 2.5, -1.0, NAN], CHANCES],
    "betabinom": [[0.0, 7.0, 2.5, NAN], SHAPES, [0.3, 2.0, 0.0]],
    "nbinom": [SHAPES, CHANCES],
    "randint": [[-2.0, 1.0, 0.5, NAN], [1.0, 2.0, 7.0]],
}
VALUES = [-3.0, -1.0, 0.0, 0.01, 0.25, 0.5, 1.0, 2.0, 2.5, 7.0, 20.0, NAN]


def continuous(family, x, ends, parameters):
    densities = family.logpdf(x, *parameters), family.pdf(x, *parameters)
    return densities + tails(family, ends, parameters)


def discrete(family, x, ends, parameters):
    masses = family.logpmf(x, *parameters), family.pmf(x, *parameters)
    return masses + tails(family, ends, parameters)


def tails(family, x, parameters):
    logs = family.logcdf(x, *parameters), family.logsf(x, *parameters)
    return *logs, family.cdf(x, *parameters), family.sf(x, *parameters)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_at_its_edges_and_with_bad_parameters(name):
    family = getattr(stats, name)
    counting = isinstance(family, stats.rv_discrete)
    placings = [[0.0, 1.0, NAN]] + ([] if counting else [[1.0, 2.0, 0.0, -1.0, NAN]])
    rows = itertools.product(*TRIED.get(name, [SHAPES] * family.numargs), *placings)
    columns = tuple(np.array(list(rows)).T[:, :, None].copy())
    function = discrete if counting else continuous
    args = family, np.array(VALUES), np.array([*VALUES, -INF, INF]), columns
    found, calls = natively(function, *args)
    assert not calls or name in ("vonmises", "skewnorm")
    for index, (got, wanted) in enumerate(zip(found, function(*args), strict=True)):
        np.testing.assert_allclose(got, wanted, rtol=1e-10, atol=1e-14, err_msg=f"result {index}")


def far_tails(family, x, shapes):
    return family.logcdf(x, *shapes), family.logsf(x, *shapes)


@pytest.mark.parametrize(
    "name, x, shapes",
    [
        ("norm", [-1e3, 1e3], ()),
        ("logistic", [-1e4, 1e4], ()),
        ("lognorm", [1e-200, 1e200], (0.5,)),
        ("expon", [1e4], ()),
        ("weibull_min", [1e3], (2.0,)),
        ("geom", [1e5], (0.5,)),
        ("truncnorm", [-50.0, 50.0], (-60.0, 60.0)),
    ],
)
def test_tails_too_small_for_a_float(name, x, shapes):
    found, _ = natively(far_tails, getattr(stats, name), np.array(x), shapes)
    np.testing.assert_allclose(found, far_tails(getattr(stats, name), x, shapes), rtol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: stats.gamma.logsf(x, 2),
        lambda x: stats.laplace.logpdf(x),
        lambda x: stats.gamma.logpdf(x * INF, 2),
        lambda x: stats.poisson.logpmf(3, x * INF),
        lambda x: stats.multivariate_normal.logpdf([0, 0], [0, 0], [[x, 0], [0, 1e-7]]),
        lambda x: stats.dirichlet.logpdf([0.5, 0.5 + 1e-7], [x, 1]),
    ],
)
def test_what_scipy_rounds_or_refuses_is_left_to_it(function):
    with pytest.raises(Abandoned):
        natively(function, 1e4)


PRIOR, LOG_DENSITY = stats.gamma(2, scale=[1.0, 3.0]), norm.logpdf
COPY = pickle.loads(pickle.dumps(norm))  # as a worker is sent it


def spellings(x, xs, given):
    frozen = scipy.stats.t(df=4, loc=x)
    return [
        norm.logpdf(x) + norm.cdf(x=x, scale=2) + LOG_DENSITY(1, x) + COPY(x, 2).sf(True),
        stats.poisson.logpmf(k=3, mu=x) + stats.binom(5, p=x).pmf(2) + frozen.logsf(1),
        PRIOR.logpdf(x).sum() + given.logcdf(2) + norm.logpdf(xs, [x, 1, 2], 3).sum(),
        sum(each.logpdf(x) for each in [norm(), stats.expon(scale=x), frozen]),
    ]


@pytest.mark.parametrize("holder", [list, np.array, pd.Series])
def test_spellings(holder):
    check(spellings, 0.4, holder([1, 0, 4]), stats.poisson(1.5, loc=1))


def left_to_scipy(x):
    frozen = norm(x, scale=2)
    own = frozen.ppf(0.3) + frozen.mean() + frozen.args[0] + frozen.kwds["scale"] + norm.ppf(x)
    others = stats.gumbel_l.logpdf(x) + stats.vonmises_line.logpdf(4, x) + stats.lomax(x).sf(2)
    return own, PRIOR.median(), others, norm.name


def test_other_methods_and_families_run_in_cpython():
    check(left_to_scipy, 0.4, calls=None)


SPREAD = stats.multivariate_normal([1.0, 0.0], [[2.0, 0.5], [0.5, 1.0]])


def vectors(a, b):
    cov, rows = np.array([[1 + a, 0.5], [0.5, 1 + b]]), np.array([[0.1, 0.2], [1.0, b]])
    mvn, shares = stats.multivariate_normal, np.array([a, b, 1.0]) / (1 + a + b)
    normal = mvn.logpdf(rows, [a, b], cov).sum() + mvn(cov=cov).pdf([1, 0]) + SPREAD.logpdf([a, b])
    normal += mvn.logpdf([1, 2], mean=[a, 0], cov=b) + mvn.logpdf([1, 2], [0, 0], [a, b])
    counts = stats.multinomial.logpmf([[1, 0, 3], [2, 2, 0]], 4, shares).sum()
    parts = stats.dirichlet.logpdf(shares, [a, 2, b]) + stats.dirichlet([a, b]).pdf([0.3])
    return normal + counts + parts + stats.multinomial(3, shares).pmf([1, 1, 0])


def reals(a, b):
    xs = np.array([0.4, 0.9])
    line = norm.logpdf(xs, a, b) + stats.t.logsf(xs, 2 + a, b) + stats.laplace(a, b).cdf(xs)
    cut = stats.truncnorm.logpdf(xs, -3 / b, INF, a, b) + stats.uniform.logpdf(xs, -a, 2 + a + b)
    return np.sum(line + cut + stats.vonmises.logpdf(xs, a, b) + stats.beta.logcdf(xs, a, b))


def lifetimes(a, b):
    xs = np.array([0.4, 3.0])
    densities = stats.gamma.logpdf(xs, a, scale=b) + stats.lognorm.pdf(xs, a, scale=b)
    return np.sum(densities + stats.weibull_min.logsf(xs, a, scale=b) + stats.chi2.sf(xs, a))


def counts(a, b):
    ks, p = np.array([0, 3]), a / (a + b)
    masses = stats.poisson.logpmf(ks, a) + stats.nbinom.logpmf(ks, b, p) + stats.geom.pmf(ks, p)
    return np.sum(masses + stats.binom.logcdf(ks, 5, p) + stats.bernoulli.logpmf(ks > 0, p))


@pytest.mark.parametrize("function", [vectors, reals, lifetimes, counts])
def test_gradients(function):
    def model():
        lm.factor(function(lm.sample(lm.LogNormal(0, 0.3)), lm.sample(lm.LogNormal(0, 0.3))))

    check(function, 1.3, 0.7, rtol=1e-10)
    assert_right_gradient(model)


def test_a_posterior():
    def rates(ys):
        rate = lm.sample(lm.Gamma(2, rate=1), size=len(ys))
        lm.factor(stats.poisson(rate).logpmf(ys).sum())
        return {"total": rate.sum()}

    ys = np.arange(15)
    assert "NUTS moves the 15" in str(lm.explain(rates, ys))
    assert_means(lm.infer(rates, ys, seed=1, workers=1, native=True), total=np.sum(2 + ys) / 2)


def test_the_compiler_does_not_import_scipy_stats():
    code = "import sys, lazymc.compiler.runtime.stepper; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


SHAPE = np.array([[2.0, 0.5], [0.5, 1.0]])
FROZEN_T = stats.multivariate_t([1.0, 0.0], SHAPE, df=3)


def of_scale_matrices(a, points):
    return (
        stats.multivariate_t.logpdf(points, [a, 0.0], a * SHAPE, df=2 * a).sum()
        + stats.multivariate_t(shape=SHAPE + a).pdf(points[0])
        + FROZEN_T.logpdf(a * points[1])
        + stats.wishart.logpdf(SHAPE + a, 2 + a, a * SHAPE)
        + stats.wishart(df=3, scale=SHAPE).pdf(a * SHAPE)
    )


@pytest.mark.slow
def test_families_with_a_scale_matrix():
    def model(points):
        lm.factor(of_scale_matrices(lm.sample(lm.LogNormal(0, 0.3)), points))

    check(of_scale_matrices, 1.3, np.eye(2), rtol=1e-10)
    assert_right_gradient(model, np.eye(2))
