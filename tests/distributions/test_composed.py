"""Distributions that are built from several choices, or whose values are not plain numbers."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from lazymc import distributions as d
from lazymc.distributions.circular import UnwrappedVonMises
from lazymc.distributions.flat import FlatReference
from lazymc.errors import ModelError

COV = [[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]]


@dataclass
class Recorder:
    """A site that draws from the prior, or replays given numbers, and notes what was chosen."""

    rng: np.random.Generator = None
    numbers: list = None
    parts: list = field(default_factory=list)
    log_prior: float = 0.0
    logw: float = 0.0

    def choose(self, part, dist):
        if self.numbers is None:
            value = dist.from_normal(self.rng.normal())
        else:
            value = dist.from_number(self.numbers.pop(0))
        self.parts.append(part)
        self.log_prior += dist.log_density(value)
        return value

    def cancel(self, dist, value):
        self.logw -= dist.log_density(value)


def draws(dist, count=2000):
    rng = np.random.default_rng(1)
    return np.array([dist.compose(Recorder(rng)) for _ in range(count)])


def assert_mean(values, truth):
    error = values.std(axis=0) / math.sqrt(len(values))
    assert np.all(abs(values.mean(axis=0) - truth) <= 4.5 * error)


class MultivariateT:
    """SciPy's, with the moments that it lacks."""

    def __init__(self, df, loc, scale):
        self.logpdf = stats.multivariate_t(loc, scale, df).logpdf
        self.mean, self.cov = np.array(loc), np.array(scale) * df / (df - 2)


VECTORS = [
    (d.Dirichlet([0.5, 2, 7]), stats.dirichlet([0.5, 2, 7])),
    (d.MultivariateNormal([1, -2, 0], COV), stats.multivariate_normal([1, -2, 0], COV)),
    (d.MultivariateStudentT(9, [1, -2, 0], COV), MultivariateT(9, [1, -2, 0], COV)),
    (d.Multinomial(12, [1, 0, 3, 4, 0]), stats.multinomial(12, [1 / 8, 0, 3 / 8, 1 / 2, 0])),
]
vectors = pytest.mark.parametrize("dist, scipy", VECTORS, ids=lambda x: type(x).__name__)


@vectors
def test_vectors_have_the_right_moments(dist, scipy):
    xs = draws(dist)
    mean, cov = (m() if callable(m) else m for m in (scipy.mean, scipy.cov))
    assert_mean(xs, mean)
    assert_mean((xs - mean)[:, :, None] * (xs - mean)[:, None, :], cov)


@vectors
def test_vectors_are_scored_by_rows(dist, scipy):
    xs = draws(dist, 6)
    expected = [float((scipy.logpmf if dist.discrete else scipy.logpdf)(x)) for x in xs]
    assert dist.log_prob(list(xs[0])) == pytest.approx(expected[0], abs=1e-12)
    for data in (xs, xs.tolist(), xs.reshape(2, 3, -1), pd.DataFrame(xs)):
        assert np.ravel(dist.log_prob(data)) == pytest.approx(expected, abs=1e-12)
        assert dist.log_likelihood(data) == pytest.approx(sum(expected), abs=1e-11)
    assert dist.log_likelihood([]) == dist.log_likelihood(xs[:0]) == 0


@vectors
def test_bad_vectors(dist, scipy):
    xs = draws(dist, 2).astype(float)
    xs[0, 0] = math.inf
    assert dist.log_likelihood(xs) == -math.inf
    xs[1, -1] = math.nan
    assert math.isnan(dist.log_likelihood(xs))
    for data in (1.0, [0.5, 0.5], xs[:, :2]):
        with pytest.raises(ModelError, match="has values of shape"):
            dist.log_prob(data)


def test_vectors_off_their_support():
    assert d.Dirichlet([2, 2]).log_prob([[0.5, 0.6], [1.5, -0.5], [0, 1]]).max() == -math.inf
    assert d.Dirichlet([1, 2]).log_prob([0, 1]) == pytest.approx(math.log(2))
    assert d.Multinomial(2, [1, 1]).log_prob([[1, 2], [0.5, 1.5], [3, -1]]).max() == -math.inf
    assert d.Multinomial(0, [1, 1]).log_prob([0, 0]) == 0


def test_a_sparse_dirichlet_picks_corners_in_proportion():
    dist = d.Dirichlet([1e-5, 3e-5])
    xs = draws(dist)
    assert_mean(xs, [0.25, 0.75])
    assert np.isfinite(dist.log_prob(xs)).all()


@pytest.mark.parametrize(
    "dist",
    [
        *(dist for dist, _ in VECTORS),
        d.Categorical([1, 2, 3], [0.5, 7, -1]),
        d.VonMises(3, 0.5),
        d.Flat(low=2),
        d.ZeroSumNormal(2, 4),
        d.Ordered(d.Gamma(2, rate=1), 3),
        d.Ordered(d.ZeroInflated(d.Poisson(2), 0.5), 3),
        d.Censored(d.Normal(0, 1), -0.5, 0.5),
        d.BetaBinomial(10**9, 2, 3),
        d.MixtureOf([d.Normal(0, 1), d.Gamma(2, rate=1), d.VonMises(0, 1)]),
        d.MixtureOf([d.Dirichlet([1, 2]), d.Dirichlet([5, 1])], [1, 2]),
    ],
    ids=lambda dist: type(dist).__name__,
)
def test_decompose_undoes_compose(dist):
    for x in draws(dist, 10):
        site = Recorder(numbers=dist.decompose(x))
        assert dist.compose(site) == pytest.approx(x, abs=1e-14)
        assert site.numbers == []
        assert math.isfinite(site.log_prior)


# --- Categorical ---------------------------------------------------------------------------------


def test_categorical_values_may_repeat():
    dist = d.Categorical(np.array([1, 2, 5]), ["a", "b", "a"])
    assert_mean(draws(dist) == "a", 0.75)
    assert dist.log_prob("a") == pytest.approx(math.log(0.75))
    assert dist.log_prob("ab") == dist.log_prob(0) == -math.inf
    for data in (["a", "b"], ("a", "b"), np.array(["a", "b"]), pd.Series(["a", "b"], index=[5, 7])):
        assert dist.log_prob(data) == pytest.approx(np.log([0.75, 0.25]))
        assert dist.log_likelihood(data) == pytest.approx(math.log(0.75 * 0.25))
    assert math.isnan(dist.log_likelihood(pd.Series(["a", math.nan])))
    with pytest.raises(ModelError, match="cannot start at 'c'"):
        dist.decompose("c")


@pytest.mark.parametrize("values", [[(0, 1), (1, 0)], [[0, 1], [1, 0]], np.array([[0, 1], [1, 0]])])
def test_categorical_values_may_be_sequences(values):
    dist = d.Categorical([1, 3], values)
    assert dist.log_likelihood((1, 0)) == dist.log_prob([1, 0]) == pytest.approx(math.log(0.75))
    assert dist.log_prob((1, 1)) == dist.log_prob((1, 0, 0)) == -math.inf
    for data in ([(0, 1), (1, 0)], ((0, 1), (1, 0)), np.array(values)):
        assert dist.log_likelihood(data) == pytest.approx(math.log(3 / 16))
    assert dist.log_likelihood([]) == 0


def test_categorical_takes_other_ordered_collections():
    weights = {"x": 1, "y": 3}
    assert d.Categorical(weights.values(), weights.keys()) == d.Categorical([1, 3], ["x", "y"])
    assert d.Categorical(pd.Series([1, 3], index=[1, 0]), range(2)).log_prob(1) == math.log(0.75)


# --- Mixtures ------------------------------------------------------------------------------------


def test_a_mixture_draws_from_its_density():
    dist = d.MixtureOf([d.Normal(-2, 1), d.Exponential(0.5)], [1, 3])
    first, second = stats.norm(-2, 1), stats.expon(scale=2)
    xs = draws(dist)
    assert stats.kstest(xs, lambda x: (first.cdf(x) + 3 * second.cdf(x)) / 4).pvalue > 1e-4
    expected = np.log((first.pdf(xs) + 3 * second.pdf(xs)) / 4)
    assert dist.log_prob(xs) == pytest.approx(expected, abs=1e-12)
    assert dist.log_likelihood(xs.tolist()) == pytest.approx(expected.sum(), rel=1e-13)
    assert dist.log_density(-100) == pytest.approx(first.logpdf(-100) - math.log(4))
    assert dist.log_likelihood(math.inf) == -math.inf
    assert math.isnan(dist.log_likelihood([0, math.nan]))


def test_components_share_no_choices():
    pair = d.MultivariateNormal([0, 0], np.eye(2))
    dist = d.MixtureOf([pair, d.MixtureOf([pair, pair])])
    parts = []
    for picks in ([0], [1, 0], [1, 1]):
        site = Recorder(numbers=[*picks, 0.0, 0.0])
        dist.compose(site)
        assert len(set(site.parts)) == len(site.parts)
        parts += site.parts[-2:]
    assert len(set(parts)) == 6


def test_a_mixture_of_regressions_is_observed_element_wise():
    xs, ys = np.array([1.0, 2.0, 3.0]), np.array([1.1, -2.2, 0.0])
    dist = d.MixtureOf([d.Normal(xs, 1), d.Normal(-xs, 1)])
    expected = np.log((stats.norm.pdf(ys, xs) + stats.norm.pdf(ys, -xs)) / 2).sum()
    assert dist.log_likelihood(ys) == pytest.approx(expected)
    with pytest.raises(ModelError, match="does not match"):
        dist.log_likelihood(1.0)
    with pytest.raises(ModelError, match="in a loop"):
        draws(dist)


# --- Angles --------------------------------------------------------------------------------------


def test_angles_wrap_around():
    dist = d.VonMises(3, 2)
    xs = draws(dist)
    assert abs(xs).max() <= math.pi
    assert_mean(np.cos(xs - 3), special.i1(2) / special.i0(2))
    assert_mean(np.sin(xs - 3), 0)
    turns = np.linspace(-10, 10, 21)
    assert dist.log_prob(turns) == pytest.approx(stats.vonmises(2, 3).logpdf(turns), abs=1e-13)
    assert dist.log_prob(math.inf) == -math.inf


@pytest.mark.parametrize("kappa", [0, 0.01, 2, 17, 40, 1e3, 1e8])
def test_the_quantiles_of_an_angle(kappa):
    dist = UnwrappedVonMises(0, kappa)
    assert dist.from_normal(0.0) == pytest.approx(0, abs=1e-14)
    for z in [0.3, 2, 4.5, *([12, 37] if kappa >= 1e3 else [])]:
        x = dist.from_normal(-z)
        assert dist.from_normal(z) == pytest.approx(-x, rel=1e-12)
        start = max(-math.pi, x - 12 / math.sqrt(kappa + 1))
        tail = integrate.quad(
            lambda t: math.exp(-2 * kappa * math.sin(t / 2) ** 2), start, x, epsabs=0, epsrel=1e-11
        )[0]
        assert special.ndtri(tail / math.tau / special.i0e(kappa)) == pytest.approx(-z, abs=1e-9)
    assert math.isfinite(dist.log_density(dist.from_normal(37.0)))


# --- Flat ----------------------------------------------------------------------------------------

UNBOUNDED = [(-math.inf, math.inf), (0, math.inf), (-math.inf, 0), (1e20, math.inf)]


@pytest.mark.parametrize("low, high", UNBOUNDED)
def test_flat_cancels_its_reference(low, high):
    site = Recorder(np.random.default_rng(2))
    x = d.Flat(low, high).compose(site)
    assert low < x < high
    assert site.log_prior + site.logw == 0 == d.Flat(low, high).log_prob(x)
    assert d.Flat(low, high).log_prob([-math.inf, math.inf]).max() == -math.inf


@pytest.mark.parametrize("low, high", UNBOUNDED[:3])
def test_the_reference_density_is_that_of_its_draws(low, high):
    reference, step = FlatReference(low, high), 1e-5
    for z in np.linspace(-37, 37, 38):
        x = reference.from_normal(z)
        assert reference.to_normal(x) == pytest.approx(z, abs=1e-13)
        slope = (reference.from_normal(z + step) - reference.from_normal(z - step)) / (2 * step)
        expected = stats.norm.logpdf(z) - math.log(slope)
        assert reference.log_density(x) == pytest.approx(expected, abs=100 * step**2)


def test_flat_between_two_bounds_is_uniform():
    site = Recorder(numbers=[2.0])
    assert d.Flat(1, 5).compose(site) == 2
    assert (site.log_prior, site.logw) == (d.Flat(1, 5).log_prob(2), 0) == (-math.log(4), 0)
