"""Random matrices, and the vectors that are built on a Cholesky factor or a constraint."""

import math

import numpy as np
import pandas as pd
import pytest
from checking import assert_means
from distributions.test_composed import COV, Recorder, assert_mean, draws
from scipy import special, stats

import lazymc as lm
from lazymc import LKJ, MultivariateNormal, MultivariateStudentT, Wishart, observe, sample

MATRICES = [LKJ(1), LKJ(4, 0.7), LKJ(3, 1e4), Wishart(2.5, COV), Wishart(40, [[2.0]])]
matrices = pytest.mark.parametrize("dist", MATRICES, ids=lambda dist: dist.describe()[:16])


def test_every_correlation_has_the_same_beta_distribution():
    xs = draws(LKJ(4, 0.7), 1000)
    for i, j in zip(*np.tril_indices(4, -1)):
        assert stats.kstest(xs[:, i, j], stats.beta(1.7, 1.7, -1, 2).cdf).pvalue > 1e-4
    assert (xs == xs.transpose(0, 2, 1)).all() and (np.diagonal(xs, 0, 1, 2) == 1).all()


def test_the_density_of_correlations():
    assert LKJ(2, 3).log_prob([[1, 0.4], [0.4, 1]]) == pytest.approx(
        stats.beta(3, 3, -1, 2).logpdf(0.4)
    )
    # The volumes of the sets of correlation matrices (Joe 2006).
    for size, volume in [(3, math.pi**2 / 2), (4, 32 * math.pi**2 / 27)]:
        assert LKJ(size).log_prob(np.eye(size)) == pytest.approx(-math.log(volume))
    bad = [[[1, 2], [2, 1]], [[1, 0], [0.5, 1]], [[2, 0], [0, 2]], [[1, 0], [0, math.inf]]]
    assert LKJ(2).log_prob(bad).max() == -math.inf
    assert math.isnan(LKJ(2).log_likelihood([[1, math.nan], [math.nan, 1]]))
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(9, 3))).corr()
    assert LKJ(3, 2).log_likelihood(frame) == LKJ(3, 2).log_prob(frame.to_numpy())


def test_wishart_matches_scipy():
    dist, scipy = Wishart(4.5, COV), stats.wishart(4.5, COV)
    xs = draws(dist)
    assert_mean(xs, scipy.mean())
    assert_mean((xs - scipy.mean()) ** 2, scipy.var())
    assert dist.log_prob(xs[:5]) == pytest.approx([scipy.logpdf(x) for x in xs[:5]], abs=1e-10)
    vast = Wishart(2e12, [[0.5]])
    assert vast.log_prob([[1e12]]) == pytest.approx(lm.Gamma(1e12, rate=1).log_prob(1e12), abs=1e-8)


@matrices
def test_the_choices_have_the_density_of_the_matrix(dist):
    def entries(numbers):
        matrix = dist.compose(Recorder(numbers=list(numbers)))
        return matrix[np.tril_indices(len(matrix), -isinstance(dist, LKJ))]

    for x in draws(dist, 3):
        numbers = np.array(dist.decompose(x))
        assert dist.compose(site := Recorder(numbers=list(numbers))) == pytest.approx(x)
        assert len(set(site.parts)) == len(numbers)
        steps = 1e-6 * np.eye(len(numbers))
        slopes = [(entries(numbers + step) - entries(numbers - step)) / 2e-6 for step in steps]
        log_jacobian = np.linalg.slogdet(np.reshape(slopes, steps.shape))[1]
        assert site.log_prior - log_jacobian == pytest.approx(dist.log_prob(x), abs=1e-5)


@pytest.mark.parametrize("dist", [LKJ(6, 0.001), Wishart(2.001, COV)], ids=["LKJ", "Wishart"])
def test_a_nearly_singular_draw_has_a_cholesky_factor(dist):
    assert np.isfinite(dist.log_prob(draws(dist, 100))).all()


@pytest.mark.parametrize("df", [0.5, 4, 1e15])
def test_each_row_may_have_its_own_centre(df):
    rng = np.random.default_rng(1)
    centres, xs = rng.normal(size=(2, 5, 3))
    dist = MultivariateStudentT(df, centres.tolist(), chol=np.linalg.cholesky(COV))
    if df > 1e9:
        wanted = stats.multivariate_normal(cov=COV).logpdf(xs - centres)
        assert MultivariateNormal(centres, COV).log_prob(xs) == pytest.approx(wanted)
    else:
        wanted = stats.multivariate_t(shape=COV, df=df).logpdf(xs - centres)
    assert dist.log_prob(xs) == pytest.approx(wanted)
    assert dist.log_likelihood(pd.DataFrame(xs)) == pytest.approx(wanted.sum())
    flat = dist.spread_parameters((5,))
    dist.element(flat, 3).compose(site := Recorder(numbers=list(xs[3])))
    assert site.log_prior == pytest.approx(wanted[3])


def test_effects_that_sum_to_zero():
    dist, cov = lm.ZeroSumNormal(2, 4), 4 * (np.eye(4) - 0.25)
    xs = draws(dist)
    assert abs(xs.sum(axis=1)).max() < 1e-14
    assert_mean(xs[:, :, None] * xs[:, None, :], cov)
    scipy = stats.multivariate_normal(cov=cov, allow_singular=True)
    assert dist.log_prob(xs[:5]) == pytest.approx(scipy.logpdf(xs[:5]))
    assert dist.log_prob([1, 0, 0, 0]) == -math.inf
    assert draws(lm.ZeroSumNormal(1, 1), 1).tolist() == [[0]]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [None, lm.NUTS()], ids=str)
def test_a_wishart_precision_has_a_wishart_posterior(kernel):
    def model(xs):
        precision = sample(Wishart(4, np.eye(3)))
        observe(MultivariateNormal(np.zeros(3), np.linalg.inv(precision)), xs)
        return {"own": precision[2, 2], "between": precision[0, 1]}

    xs = np.random.default_rng(1).multivariate_normal(np.zeros(3), COV, 12)
    mean = 16 * np.linalg.inv(np.eye(3) + xs.T @ xs)
    post = lm.infer(model, xs, kernel=kernel, seed=1, workers=1, native=True)
    assert_means(post, own=mean[2, 2], between=mean[0, 1])


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [None, lm.NUTS()], ids=str)
def test_correlations_match_a_grid_over_their_entries(kernel):
    def model(xs):
        corr = sample(LKJ(3, 2))
        observe(MultivariateStudentT(4, np.zeros(3), corr), xs)
        return {"first": corr[1, 0], "last": corr[2, 1]}

    xs = np.random.default_rng(1).multivariate_normal(np.zeros(3), COV, 6)
    a, b, c = np.mgrid[-0.99:1:0.02, -0.99:1:0.02, -0.99:1:0.02].reshape(3, -1)
    keep = (det := 1 + 2 * a * b * c - a * a - b * b - c * c) > 1e-9
    a, b, c, det, one = a[keep], b[keep], c[keep], det[keep], np.ones(keep.sum())
    inverses = np.linalg.inv(np.array([[one, a, b], [a, one, c], [b, c, one]]).T)
    squares = np.einsum("ni,mij,nj->mn", xs, inverses, xs)
    weights = special.softmax((1 - 3) * np.log(det) - 3.5 * np.log1p(squares / 4).sum(axis=1))
    post = lm.infer(model, xs, kernel=kernel, seed=1, workers=1, native=True)
    assert_means(post, first=weights @ a, last=weights @ c)


def test_a_subclass_keeps_its_own_density_for_rows():
    class Doubled(MultivariateNormal):
        def log_prob(self, x):
            return 2 * super().log_density(x)

    plain = MultivariateNormal([0, 1, 2], COV).log_prob(np.eye(3))
    assert Doubled([0, 1, 2], COV).log_prob(np.eye(3)) == pytest.approx(2 * plain)
    assert Doubled([0, 1, 2], COV).log_likelihood(np.eye(3)) == pytest.approx(2 * plain.sum())
