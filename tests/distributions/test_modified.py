"""`Censored`, `ZeroInflated`, `Ordered`, and `Truncated` of whatever has a `log_cdf`."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from checking import assert_means
from distributions.test_composed import Recorder, assert_mean, draws
from scipy import special, stats

import lazymc as lm
from lazymc import Censored, MixtureOf, Normal, Ordered, Truncated, ZeroInflated, observe, sample


@dataclass(frozen=True)
class Gompertz(lm.Distribution):
    """It has an upper tail only, which overflows far out."""

    rate: lm.Positive

    def log_prob(self, x):
        return math.log(self.rate) + x - self.rate * math.expm1(x) if x >= 0 else -math.inf

    def log_sf(self, x):
        return -self.rate * math.expm1(max(x, 0.0))


@dataclass(frozen=True)
class LogLogistic(lm.Distribution):
    """It has a lower tail only."""

    shape: lm.Positive

    def log_prob(self, x):
        if x <= 0:
            return -math.inf
        return math.log(self.shape / x) - self.shape * math.log(x) + 2 * self.log_cdf(x)

    def log_cdf(self, x):
        return -math.log1p(x**-self.shape) if x > 0 else -math.inf

    def bounds(self):
        return 0.0, math.inf


@dataclass(frozen=True)
class Failures(lm.Distribution):
    p: lm.Probability
    discrete = True

    def log_prob(self, x):
        return math.log(self.p) + x * math.log1p(-self.p) if x >= 0 else -math.inf

    def log_sf(self, x):
        return max(x + 1, 0) * math.log1p(-self.p)


class TwoNormals:
    def cdf(self, x):
        return 0.25 * special.ndtr(x) + 0.75 * special.ndtr(np.subtract(x, 3))

    def logpdf(self, x):
        return np.log(0.25 * stats.norm.pdf(x) + 0.75 * stats.norm.pdf(x, 3))


continuous = pytest.mark.parametrize(
    "dist, scipy",
    [
        (Gompertz(0.5), stats.gompertz(0.5)),
        (LogLogistic(3), stats.fisk(3)),
        (lm.VonMises(0, 0.5), stats.vonmises(0.5)),
        (MixtureOf([Normal(0, 1), Normal(3, 1)], [1, 3]), TwoNormals()),
        (Truncated(lm.Weibull(1, 1), high=9), stats.truncexpon(9)),
    ],
    ids=lambda x: type(x).__name__,
)


@continuous
def test_any_family_with_a_tail_is_truncated(dist, scipy):
    kept, (low, high) = Truncated(dist, 0.5, 2), scipy.cdf(np.array([0.5, 2]))
    assert kept.log_prob(1.0) == pytest.approx(scipy.logpdf(1.0) - math.log(high - low))
    for z in (-3.0, 0.2, 2.0):
        share = (scipy.cdf(kept.from_normal(z)) - low) / (high - low)
        assert share == pytest.approx(special.ndtr(z), abs=1e-9)


@continuous
def test_any_family_with_a_tail_is_censored(dist, scipy):
    censored, (low, high) = Censored(dist, 0.5, 2), scipy.cdf(np.array([0.5, 2]))
    wanted = [-math.inf, math.log(low), scipy.logpdf(1.0), math.log(1 - high), -math.inf]
    assert censored.log_prob([0.4, 0.5, 1, 2, 2.1]) == pytest.approx(wanted)
    xs = draws(censored, 300)
    assert_mean(xs[:, None] <= [0.5, 1, 1.999], [low, *scipy.cdf(np.array([1, 1.999]))])
    assert (xs.min(), xs.max()) == (0.5, 2)


def test_a_users_counts_get_quantiles_from_their_tail():
    for z in (-9.0, 0.3, 2.0, 30.0):
        count = Failures(0.1).from_normal(z)
        assert (type(count), count) == (int, lm.Geometric(0.1).from_normal(z) - 1)
    assert Censored(Failures(0.1), high=4).log_prob(4) == pytest.approx(4 * math.log(0.9))
    assert Truncated(Failures(0.1), low=3).log_prob(3) == pytest.approx(math.log(0.1))


def test_each_row_has_its_own_bound():
    frame = pd.DataFrame({"time": [1.0, 2.0, 3.0, 40.0], "died": [True, False, True, False]})
    scales, limits = np.array([1, 2, 3, 0.1]), frame.time.where(~frame.died, math.inf)
    scipy = stats.weibull_min(2, scale=scales)
    wanted = np.where(frame.died, scipy.logpdf(frame.time), scipy.logsf(frame.time))
    dist = Censored(lm.Weibull(2, scales), high=limits)
    assert dist.log_prob(frame.time) == pytest.approx(wanted)
    assert dist.log_likelihood(frame.time.tolist()) == pytest.approx(wanted.sum())
    assert math.isnan(dist.log_likelihood([1, 2, math.nan, 40]))


def test_a_rounded_bound_is_still_the_bound():
    dist, tail = Censored(Normal(0, 1), 0.1, 2.3), special.log_ndtr([0.1, -2.3])
    for xs in (np.float32([0.1, 2.3]), np.nextafter([0.1, 2.3], 1), np.nextafter([0.1, 2.3], 9)):
        assert dist.log_prob(xs) == pytest.approx(tail)
    assert dist.log_prob(0.1 + 1e-9) == pytest.approx(stats.norm.logpdf(0.1))


def test_extra_zeros_of_a_continuous_family_are_all_its_zeros():
    dist = ZeroInflated(lm.Gamma([0.5, 1, 1], rate=9), [0.2, 0.3, 0.4])
    wanted = [0.2, 0.3, 0.6 * 9 * math.exp(-9)]
    assert dist.log_prob([0, 0, 1]) == pytest.approx(np.log(wanted))
    assert dist.log_likelihood([0, 0, 1]) == pytest.approx(np.log(wanted).sum())


def test_point_masses_survive_nesting():
    tobit, rain = Censored(Normal(0, 1), low=0), ZeroInflated(lm.Exponential(1), 0.3)
    assert ZeroInflated(tobit, 0.2).log_prob(0) == pytest.approx(math.log(0.6))
    mixed = MixtureOf([tobit, rain, Normal(0, 1e-3)], [1, 1, 2])
    assert mixed.log_prob([0, 0.0]) == pytest.approx(np.log([0.2, 0.2]))
    assert Censored(ZeroInflated(Normal(0, 1), 0.2), high=0).log_prob(0) == pytest.approx(
        math.log(0.6)
    )
    spiked = MixtureOf([lm.Delta(0.5), Normal(0.5, 1)])
    assert Censored(spiked, high=0.5).log_prob(0.5) == pytest.approx(math.log(0.75))
    kept, share = Truncated(rain, 0, 1), 0.3 / (1 - 0.7 / math.e)
    assert kept.log_prob(0) == pytest.approx(math.log(share))
    assert kept.from_normal(special.ndtri(share) - 1e-6) == 0 and not kept.resolves(0.0)
    assert 0 < kept.from_normal(special.ndtri(share) + 1e-6) < 1e-5


# --- Order statistics ----------------------------------------------------------------------------


def test_ordered_values_are_order_statistics():
    dist = Ordered(lm.Exponential(1), 3)
    xs = draws(dist)
    assert_mean(xs, np.cumsum([1 / 3, 1 / 2, 1]))
    assert dist.log_prob(xs[:5]) == pytest.approx(math.log(6) - xs[:5].sum(axis=1))
    assert dist.log_prob([1, 3, 2]) == -math.inf
    for x in ([0.5, 0.6, 4], [1e-200, 2e-200, 900]):
        dist.compose(site := Recorder(numbers=list(x)))
        assert site.log_prior == pytest.approx(dist.log_prob(x))
    assert Ordered(Normal(0, 1), 0).compose(Recorder()).shape == (0,)


def test_ordered_counts_may_tie():
    dist = Ordered(lm.Binomial(2, 0.3), 3)
    listed = lm.exact(lambda: tuple(sample(dist).tolist()))
    for value in itertools.combinations_with_replacement(range(3), 3):
        assert dist.log_prob(value) == pytest.approx(listed.log_prob(value))


# --- Posteriors ----------------------------------------------------------------------------------


def test_censored_waits_have_a_gamma_posterior():
    def waits(times, limits):
        rate = sample(lm.Gamma(2, rate=1))
        observe(Censored(lm.Exponential(rate), high=limits), times)
        return {"rate": rate, "next": sample(Censored(lm.Exponential(rate), high=1.0))}

    limits = np.linspace(0.2, 2, 30)
    times = np.minimum(np.random.default_rng(1).exponential(1, 30), limits)
    shape, rate = 2 + np.sum(times < limits), 1 + times.sum()
    post = lm.infer(waits, times, limits, seed=1, workers=1, native=True)
    within = rate / (shape - 1) * (1 - (rate / (rate + 1)) ** (shape - 1))
    assert_means(post, rate=shape / rate, next=within)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [None, lm.NUTS()], ids=str)
def test_ordered_chances_and_a_users_truncation(kernel):
    def model(hits):
        p = sample(Ordered(lm.Uniform(0, 1), 2))
        observe(lm.Binomial(5, p), hits)
        return {"low": p[0], "high": p[1], "x": sample(Truncated(LogLogistic(3), 0.5, 2))}

    low, high = np.mgrid[0.001:1:0.002, 0.001:1:0.002]
    weights = stats.binom.pmf(3, 5, low) * stats.binom.pmf(2, 5, high) * (np.sign(high - low) + 1)
    post = lm.infer(model, np.array([3, 2]), kernel=kernel, seed=1, workers=1, native=True)
    means = [np.average(x, weights=weights) for x in (low, high)]
    x = stats.fisk(3).expect(lb=0.5, ub=2, conditional=True)
    assert_means(post, low=means[0], high=means[1], x=x)


@pytest.mark.slow
def test_sampled_point_masses_keep_their_weight():
    def model():
        x = sample(ZeroInflated(Normal(0, 1), 0.3))
        y = sample(Truncated(ZeroInflated(lm.Exponential(1), 0.3), 0, 1))
        observe(Normal(x, 1), 1.0)
        lm.factor(y)
        return {"x": x == 0, "y": y == 0}

    zero, other = 0.3 * stats.norm.pdf(1), 0.7 * stats.norm.pdf(1, 0, math.sqrt(2))
    post = lm.infer(model, seed=1, workers=1, native=True)
    assert_means(post, x=zero / (zero + other), y=0.3)


@pytest.mark.slow
def test_categories_that_count_from_1_are_named():
    def model(stars):
        observe(lm.OrderedLogistic(0.0, sample(Ordered(Normal(0, 2), 2))), stars)

    with pytest.raises(lm.ModelError, match="could not give 3, at position 2"):
        lm.infer(model, np.array([1, 2, 3]), seed=1, workers=1)
