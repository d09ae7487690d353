"""`log_cdf` and `log_sf` beyond the shared table, narrow truncations, and mixed measures."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import check
from checking import assert_means
from distributions.references import mp
from scipy import integrate, special, stats
from slopes import assert_right_gradient

import lazymc as lm
from lazymc import MixtureOf, Normal, Truncated, observe, sample

ZERO = lm.DiscreteUniform(0, 0)


@dataclass(frozen=True)
class Gumbel(lm.Distribution):
    """It has quantiles only."""

    loc: lm.Real

    def log_prob(self, x):
        return self.loc - x - math.exp(self.loc - x)

    def from_normal(self, z):
        return self.loc - math.log(-special.log_ndtr(min(z, 37.0)))


@dataclass(frozen=True)
class Gompertz(lm.Distribution):
    """It has one tail only."""

    rate: lm.Positive

    def log_prob(self, x):
        return math.log(self.rate) + x - self.rate * math.expm1(x) if x >= 0 else -math.inf

    def log_sf(self, x):
        return -self.rate * math.expm1(max(x, 0.0))


@pytest.mark.parametrize(
    "got, wanted",
    [
        (Normal(0, 1).log_sf(1000), lambda: mp.ncdf(-1000)),
        (lm.Laplace(0, 1).log_cdf(-1e5), lambda: mp.exp(-1e5) / 2),
        (lm.Exponential(2).log_cdf(1e-250), lambda: mp.mpf(2e-250)),
        (lm.Gamma(3, rate=1).log_sf(1e4), lambda: mp.gammainc(3, 1e4, regularized=True)),
        (lm.Gamma(30, rate=1).log_cdf(1e-99), lambda: mp.gammainc(30, 0, 1e-99, regularized=True)),
        (lm.Beta(20, 3).log_cdf(1e-99), lambda: mp.betainc(20, 3, 0, 1e-99, regularized=True)),
        (lm.Poisson(2).log_sf(900), lambda: mp.gammainc(901, 0, 2, regularized=True)),
        (lm.Poisson(log_rate=-900).log_sf(0), lambda: mp.exp(-900)),
        (lm.Binomial(5000, 0.5).log_cdf(0), lambda: mp.mpf(2) ** -5000),
        (lm.NegativeBinomial(1, mean=1).log_sf(4999), lambda: mp.mpf(2) ** -5000),
        (Truncated(Normal(0, 1), low=0).log_cdf(1e-200), lambda: 2e-200 * mp.npdf(0)),
    ],
)
def test_tails_too_small_for_a_float(got, wanted):
    assert got == pytest.approx(float(mp.log(wanted())), rel=1e-11)


def test_tails_broadcast():
    means, xs = np.array([[0.0], [1.0]]), [0.5, 1, 2]
    assert Normal(means, 2).log_cdf(xs) == pytest.approx(stats.norm(means, 2).logcdf(xs))
    assert lm.Poisson(xs).log_sf(1) == pytest.approx(stats.poisson(xs).logsf(1))
    rows = lm.Categorical([[1, 1, 2], [0, 3, 1]], values=[0.5, -1, 7])
    assert rows.log_cdf([0.7, 0]) == pytest.approx(np.log([0.5, 0.75]))


def test_the_tails_of_a_mixture():
    dist = MixtureOf([ZERO, MixtureOf([Normal(0, 1), Normal([1, 1], 1)])], [1, 3])
    below = 0.25 * np.array([0, 1]) + 0.375 * special.ndtr([[-1, 0], [-2, -1]]).sum(axis=0)
    assert dist.log_cdf([-1, 0]) == pytest.approx(np.log(below))
    assert -dist.log_cdf(30) == pytest.approx(0.375 * special.ndtr(-29), rel=1e-9, abs=0)
    assert dist.log_sf(99) == pytest.approx(math.log(0.375) + special.log_ndtr(-98))


@pytest.mark.parametrize("loc", [0, 3, -2, 9])
def test_the_tails_of_an_angle_start_at_minus_pi(loc):
    dist = lm.VonMises(loc, 4)
    for x in (-3.14, -1, 0.5, 3):
        below = integrate.quad(stats.vonmises(4, loc).pdf, -math.pi, x, epsabs=0)[0]
        assert dist.log_cdf(x) == pytest.approx(math.log(below), abs=1e-8)
        assert math.exp(dist.log_sf(x)) == pytest.approx(1 - below, abs=1e-8)


def test_a_users_tails_are_derived():
    xs = [-2.0, 0.3, 60.0]
    assert Gumbel(1).log_cdf(xs) == pytest.approx(stats.gumbel_r(1).logcdf(xs), rel=1e-11, abs=0)
    assert Gumbel(1).log_sf(xs) == pytest.approx(stats.gumbel_r(1).logsf(xs), rel=1e-11, abs=0)
    assert Gompertz([1, 2]).log_sf(0.5) == pytest.approx(stats.gompertz([1, 2]).logsf(0.5))
    assert Gompertz([1, 2]).log_cdf(0.5) == pytest.approx(stats.gompertz([1, 2]).logcdf(0.5))
    with pytest.raises(lm.ModelError, match="has rounded to 0"):
        Gumbel(1).log_cdf(-9)


@pytest.mark.parametrize("dist", [lm.Flat(), lm.Dirichlet([1, 1]), lm.Categorical([1], ["a"])])
def test_what_has_no_tails_says_so(dist):
    with pytest.raises(lm.ModelError, match="has no `log_cdf`"):
        dist.log_cdf(0.5)


def tails(dist, xs):
    return dist.log_cdf(xs).sum() - 2 * dist.log_sf(xs[0])


def of_reals(a, b, xs):
    return (
        tails(Normal(a, b), xs)
        + tails(lm.StudentT(3 * a, b), xs)
        + tails(lm.Gamma(a, rate=b), xs)
        + tails(lm.Weibull(a, b), xs)
        + tails(lm.Beta(a, b), xs / 4)
        + tails(lm.VonMises(a, b), xs)
    )


def of_counts(a, b, xs):
    return (
        tails(lm.Poisson(a), xs)
        + tails(lm.Binomial(7, logit=a), xs)
        + tails(lm.NegativeBinomial(a, mean=b), xs)
        + tails(lm.Categorical(logits=[a, b, 0.0, 1.0]), xs)
    )


def of_others(a, b, xs):
    mixed = MixtureOf([ZERO, MixtureOf([lm.Poisson(b), Normal(a, 1)]), lm.Exponential(a)])
    return (
        tails(Truncated(Normal(a, b), 0, 3), xs)
        + tails(mixed, xs)
        + mixed.log_likelihood(xs - 0.5)
        + mixed.log_prob(0.0)
        + tails(Gumbel(a), xs)
        + tails(Gompertz(b), xs)
    )


@pytest.mark.parametrize("function", [of_reals, of_counts, of_others])
def test_tails_compile_and_have_gradients(function):
    def model(xs):
        a, b = sample(lm.LogNormal(0, 0.3)), sample(lm.LogNormal(0, 0.3))
        lm.factor(function(a, b, xs))

    xs = np.array([0.5, 1.2, 2.5])
    check(function, 1.3, 0.7, xs)
    assert_right_gradient(model, xs)


def test_censored_lifetimes_under_nuts():
    def lifetimes(failures, running):
        shape, rate = sample(lm.LogNormal(1, 0.5)), sample(lm.LogNormal(0, 0.5))
        observe(lm.Gamma(shape, rate=rate), failures)
        lm.factor(lm.Gamma(shape, rate=rate).log_sf(running).sum())
        return {"shape": shape, "rate": rate}

    failures, running = np.array([0.8, 1.9, 2.2, 3.1, 1.4, 2.7]), np.array([2.5, 3.5, 3.5, 9.0])
    shape, rate = np.exp(np.mgrid[-2:4:150j, -3:3:150j])
    dist = stats.gamma(shape[..., None], scale=1 / rate[..., None])
    logs = dist.logpdf(failures).sum(-1) + dist.logsf(running).sum(-1)
    weights = special.softmax(logs - 2 * (np.log(shape) - 1) ** 2 - 2 * np.log(rate) ** 2)
    post = lm.infer(lifetimes, failures, running, kernel=lm.NUTS(), seed=1, workers=1, native=True)
    assert_means(post, shape=np.sum(weights * shape), rate=np.sum(weights * rate))
    assert_right_gradient(lifetimes, failures, running)


# --- Truncation ----------------------------------------------------------------------------------


@pytest.mark.parametrize("sd", [1e5, 1e7, 1e13, 1e100])
def test_a_vague_prior_in_a_narrow_range_is_uniform(sd):
    dist = Truncated(Normal(0, sd), 1, 3)
    assert dist.log_prob(1.5) == pytest.approx(-math.log(2), abs=1e-9)
    assert dist.from_normal(special.ndtri(0.25)) == pytest.approx(1.5, abs=1e-9)
    assert dist.log_cdf(1.5) == pytest.approx(math.log(0.25), abs=1e-9)


def test_a_range_far_out_is_right_or_refused():
    dist = Truncated(Normal(-9e4, 1), low=0)
    assert dist.log_prob(1e-5) == pytest.approx(math.log(9e4) - 0.9, abs=1e-5)
    assert dist.from_normal(0.0) == pytest.approx(math.log(2) / 9e4, rel=1e-2)
    with pytest.raises(lm.ModelError, match="too little to work out"):
        Truncated(Normal(-1e9, 1), low=0)


# --- Point masses --------------------------------------------------------------------------------


def test_a_point_mass_outweighs_any_density():
    sharp = Normal(0, 1e-3)
    inner = MixtureOf([Truncated(lm.Poisson(1), 1, 1), Truncated(sharp, -1, 1), Normal(1, 1e-3)])
    dist = MixtureOf([ZERO, inner, sharp], [1, 2, 1])
    wanted = [1 / 4, 1 / 6, 5 / 12 * stats.norm(0, 1e-3).pdf(1e-3)]
    assert dist.log_prob([0, 1, 1e-3]) == pytest.approx(np.log(wanted))
    assert [dist.log_prob(x) for x in (0, 1.0, 1e-3)] == pytest.approx(np.log(wanted))
    assert dist.decompose(0.0) == [0, 0]
    assert MixtureOf([ZERO, sharp], [0, 1]).log_prob(0) == -math.inf
    assert MixtureOf([ZERO, lm.Poisson(1)]).log_prob(0) == pytest.approx(
        math.log(0.5 + 0.5 / math.e)
    )


def test_dry_days_count_as_dry():
    def rainfall(ys):
        dry, rate = sample(lm.Beta(1, 1)), sample(lm.Exponential(0.01))
        observe(MixtureOf([ZERO, lm.Exponential(rate)], [dry, 1 - dry]), ys)
        return {"dry": dry, "rate": rate}

    ys = np.concatenate([np.zeros(8), np.linspace(0.01, 0.1, 12)])
    post = lm.infer(rainfall, ys, seed=1, workers=1, native=True)
    assert_means(post, dry=9 / 22, rate=13 / (0.01 + ys.sum()))


@pytest.mark.parametrize("z", [-4.0, -5.0, -6.0, -7.0])
def test_a_t_cut_at_its_median_is_exact_near_there(z):
    value = lm.Truncated(lm.StudentT(4), low=0).from_normal(z)
    assert value == pytest.approx(lm.HalfStudentT(4, 1).from_normal(z), rel=1e-3, abs=0)
