"""The table of distributions, each beside an independent account of it."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import mpmath
from scipy import integrate, special, stats

from lazymc import distributions as d

mp = mpmath.mp.clone()
mp.dps = 40


def normal_quantile(log_below, log_above):
    if log_below < log_above:
        return float(special.ndtri_exp(float(log_below)))
    return -float(special.ndtri_exp(float(log_above)))


def coordinate_by_quadrature(log_density, y, mode, sd):
    """The coordinate of `y` under a density with one peak, by integrating away from the peak."""
    side = 1 if y > mode else -1
    unit = side / (1 / sd + abs(mp.diff(log_density, y)))
    top = log_density(y)
    area = integrate.quad(
        lambda t: float(mp.exp(log_density(y + unit * t) - top)), 0, 60, epsabs=0, epsrel=1e-11
    )[0]
    return -side * float(special.ndtri_exp(float(top + mp.log(abs(unit) * area))))


def gamma_coordinate(shape, x):
    shape, x = mp.mpf(shape), mp.mpf(x)
    if shape < 100:
        below = mp.gammainc(shape, 0, x, regularized=True)
        above = 1 - below if below < 0.999 else mp.gammainc(shape, x, regularized=True)
        return normal_quantile(mp.log(below), mp.log(above))
    area = mp.loggamma(shape)
    return coordinate_by_quadrature(
        lambda y: shape * y - mp.exp(y) - area, mp.log(x), mp.log(shape), shape**-0.5
    )


def beta_coordinate(a, b, odds):
    a, b, odds = mp.mpf(a), mp.mpf(b), mp.mpf(odds)
    if odds > 1:
        return -beta_coordinate(b, a, 1 / odds)
    mode, x = mp.log(a / b), odds / (1 + odds)
    if min(a, b) < 2 and x * b < 30 and a < 100:
        below = mp.betainc(a, b, 0, x, regularized=True)
        return normal_quantile(mp.log(below), mp.log(1 - below))
    area = mp.log(mp.beta(a, b))
    return coordinate_by_quadrature(
        lambda y: a * y - (a + b) * mp.log1p(mp.exp(y)) - area,
        mp.log(odds),
        mode,
        mp.sqrt(1 / a + 1 / b),
    )


def odds(p):
    return mp.mpf(p) / (1 - mp.mpf(p))


@dataclass
class Case:
    """A distribution and SciPy's version of it. mpmath stands in where SciPy loses digits."""

    dist: Any
    scipy: Any
    exact_coordinate: Any = None
    exact_log_density: Any = None

    def coordinate(self, x):
        low, high = self.scipy.support()
        if x < low or x >= high:
            return -math.inf if x < low else math.inf
        if self.exact_coordinate:
            return self.exact_coordinate(x)
        return normal_quantile(self.scipy.logcdf(x), self.scipy.logsf(x))

    def log_density(self, x):
        if self.exact_log_density:
            return float(self.exact_log_density(mp.mpf(x)))
        return (self.scipy.logpmf if self.dist.discrete else self.scipy.logpdf)(x)


def gamma(shape, **rate_or_scale):
    rate = rate_or_scale.get("rate") or 1 / rate_or_scale["scale"]
    return Case(
        d.Gamma(shape, **rate_or_scale),
        stats.gamma(shape, scale=1 / rate),
        lambda x: gamma_coordinate(shape, mp.mpf(x) * rate),
        lambda x: shape * mp.log(x * rate) - x * rate - mp.log(x) - mp.loggamma(shape),
    )


def inverse_gamma(shape, scale):
    return Case(
        d.InverseGamma(shape, scale),
        stats.invgamma(shape, scale=scale),
        lambda x: -gamma_coordinate(shape, scale / mp.mpf(x)),
        lambda x: shape * mp.log(scale / x) - scale / x - mp.log(x) - mp.loggamma(shape),
    )


def beta(a, b):
    area = mp.log(mp.beta(a, b))
    return Case(
        d.Beta(a, b),
        stats.beta(a, b),
        lambda x: beta_coordinate(a, b, odds(x)),
        lambda x: a * mp.log(x) + b * mp.log1p(-x) - mp.log(x * (1 - x)) - area,
    )


def student(df, loc, scale):
    def coordinate(x):
        t = (mp.mpf(x) - loc) / scale
        both_tails = beta_coordinate(df / 2, 0.5, df / t**2) if t else math.inf
        return math.copysign(special.ndtri_exp(special.log_ndtr(both_tails) - math.log(2)), t)

    area = mp.log(scale * mp.sqrt(df) * mp.beta(df / 2, 0.5))
    return Case(
        d.StudentT(df, loc, scale),
        stats.t(df, loc, scale),
        coordinate,
        lambda x: -(df + 1) / 2 * mp.log1p(((x - loc) / scale) ** 2 / df) - area,
    )


def poisson(rate):
    return Case(
        d.Poisson(rate),
        stats.poisson(rate),
        lambda k: -gamma_coordinate(k + 1, rate),
        lambda k: k * mp.log(rate) - rate - mp.loggamma(k + 1),
    )


def binomial(n, p):
    return Case(
        d.Binomial(n, p),
        stats.binom(n, p),
        lambda k: -beta_coordinate(k + 1, n - k, odds(p)),
        lambda k: mp.log(mp.binomial(n, k)) + k * mp.log(p) + (n - k) * mp.log1p(-p),
    )


def negative_binomial(n, p):
    return Case(
        d.NegativeBinomial(n, p),
        stats.nbinom(n, p),
        lambda k: beta_coordinate(n, k + 1, odds(p)),
        lambda k: mp.log(mp.binomial(k + n - 1, k)) + n * mp.log(p) + k * mp.log1p(-p),
    )


def by_mean(n, mean):
    """The tails are sums of masses, as `n` may be too large for any incomplete beta function."""
    wide = mp.clone()
    wide.dps = 700
    size = wide.mpf(n)
    masses = [wide.power(size / (size + mean), size)]
    for k in range(2500):
        masses.append(masses[-1] * (size + k) / (k + 1) * mean / (size + mean))
    below = list(itertools.accumulate(masses))
    return by_tails(
        d.NegativeBinomial(n, mean=mean),
        stats.nbinom(n, n / (n + mean)) if n < 1e12 else stats.poisson(mean),
        lambda k: below[int(k)],
        lambda k: 1 - below[int(k)],
        lambda k: wide.log(masses[int(k)]),
    )


def respelt(case, dist):
    return Case(dist, case.scipy, case.exact_coordinate, case.exact_log_density)


def by_tails(dist, scipy, below, above, log_density=None):
    def coordinate(x):
        return normal_quantile(mp.log(below(mp.mpf(x))), mp.log(above(mp.mpf(x))))

    return Case(dist, scipy, coordinate, log_density)


def truncated_normal(low, high):
    def mass(a, b):
        return mp.ncdf(-a) - mp.ncdf(-b) if a > 0 else mp.ncdf(b) - mp.ncdf(a)

    return by_tails(
        d.Truncated(d.Normal(0, 1), low, high),
        stats.truncnorm(low, high),
        lambda x: mass(low, x) / mass(low, high),
        lambda x: mass(x, high) / mass(low, high),
    )


def table(dist, weights):
    total = sum(weights.values())
    masses = [weight / total for weight in weights.values()]
    return by_tails(
        dist,
        stats.rv_discrete(values=(list(weights), masses)),
        lambda x: sum(mass for k, mass in zip(weights, masses) if k <= x),
        lambda x: sum(mass for k, mass in zip(weights, masses) if k > x),
    )


def half_student(df, scale):
    whole = student(df, 0, scale)
    return Case(
        d.HalfStudentT(df, scale),
        WithoutScipy(0, lambda x: 2 * whole.scipy.cdf(x) - 1),
        lambda x: beta_coordinate(0.5, df / 2, (mp.mpf(x) / scale) ** 2 / df),
        lambda x: mp.log(2) + whole.exact_log_density(x),
    )


@dataclass
class WithoutScipy:
    """What the tests ask of SciPy, for a family that it lacks or gets wrong at these parameters."""

    low: float
    cdf: Any

    def support(self):
        return self.low, math.inf


def skew_normal(loc, scale, shape):
    def log_density(y):
        return mp.log(2 * mp.npdf(y) * mp.ncdf(shape * y))

    def tail(y, shape):
        """Below y, by the integral that defines Owen's T."""
        if shape < 0:
            return 2 * mp.ncdf(y) - tail(y, -shape)
        if y > 0:
            return mp.erf(y / mp.sqrt(2)) + tail(-y, shape)
        unit = min(1 / (-y + y * y * shape), 1 + shape)

        def part(s):
            t = shape + unit * s
            return math.exp(-float(y * y * unit * s * (t + shape) / 2)) / float(1 + t * t)

        area = integrate.quad(part, 0, math.inf, epsabs=0, epsrel=1e-11, limit=200)[0]
        return mp.exp(-y * y * (1 + mp.mpf(shape) ** 2) / 2) * unit * area / mp.pi

    return by_tails(
        d.SkewNormal(loc, scale, shape),
        stats.skewnorm(shape, loc, scale),
        lambda x: tail((x - loc) / scale, shape),
        lambda x: tail((loc - x) / scale, -shape),
        lambda x: log_density((x - loc) / scale) - mp.log(scale),
    )


def ex_gaussian(mean, sd, rate):
    def carried(x):
        y, k = (x - mean) / sd, mp.mpf(rate) * sd
        return mp.exp(k * k / 2 - k * y) * mp.ncdf(y - k)

    return by_tails(
        d.ExGaussian(mean, sd, rate),
        stats.exponnorm(1 / (rate * sd), mean, sd)
        if rate < 1e3
        else WithoutScipy(-math.inf, stats.norm(mean + 1 / rate, sd).cdf),
        lambda x: mp.ncdf((x - mean) / sd) - carried(x),
        lambda x: mp.ncdf((mean - x) / sd) + carried(x),
        lambda x: mp.log(rate * carried(x)),
    )


def beta_binomial(n, a, b):
    masses = [
        mp.binomial(n, k) * mp.rf(a, k) * mp.rf(b, n - k) / mp.rf(mp.mpf(a) + b, n)
        for k in range(n + 1)
    ]
    return by_tails(
        d.BetaBinomial(n, a, b),
        stats.betabinom(n, a, b) if a < 1e9 else stats.binom(n, a / (a + b)),
        lambda k: sum(masses[: int(k) + 1]),
        lambda k: sum(masses[int(k) + 1 :]),
        lambda k: mp.log(masses[int(k)]),
    )


def ordered_logistic(eta, cuts):
    wide = mp.clone()
    wide.dps = 400
    below = [0, *(1 / (1 + wide.exp(wide.mpf(eta) - cut)) for cut in cuts), 1]
    masses = {k: float(below[k + 1] - below[k]) for k in range(len(cuts) + 1)}
    return table(d.OrderedLogistic(eta, cuts), masses)


def drift_diffusion(drift, boundary, delay, bias):
    """By the series of sines alone (Feller 1968, XIV.6), with the digits that its cancelling needs.

    Where that would take too many terms, the time is so early that one image is exact.
    """
    wide = mp.clone()
    wide.dps = 120

    @functools.cache
    def later(x):
        """The density at x, and the probability of a later response at the same boundary."""
        v, w = wide.mpf(drift) * boundary, wide.mpf(bias)
        v, w = (-v, 1 - w) if x > 0 else (v, w)
        t = (abs(wide.mpf(x)) - delay) / wide.mpf(boundary) ** 2
        whole = wide.expm1(2 * v * (1 - w)) / wide.expm1(2 * v) if v else 1 - w
        if t <= 0:
            return 0, whole
        if t < (1 - w) / 100:
            density = w * wide.npdf((w + v * t) / t**0.5) / t**1.5
            first = wide.ncdf(-(w + v * t) / t**0.5)
            return density, whole - first - wide.exp(-2 * v * w) * wide.ncdf((v * t - w) / t**0.5)
        ks = range(1, int(8 / t**0.5) + 2)
        rates = [(v * v + (k * wide.pi) ** 2) / 2 for k in ks]
        terms = [
            wide.pi * k * wide.sinpi(k * w) * wide.exp(-v * w - r * t) for k, r in zip(ks, rates)
        ]
        return sum(terms), sum(term / r for term, r in zip(terms, rates))

    def below(x):
        return later(x)[1] if x <= 0 else 1 - later(x)[1]

    return by_tails(
        d.DriftDiffusion(drift, boundary, delay, bias),
        WithoutScipy(-math.inf, lambda x: float(below(x))),
        below,
        lambda x: later(x)[1] if x > 0 else 1 - later(x)[1],
        lambda x: wide.log(later(x)[0] / boundary**2),
    )


def zero_inflated_poisson(rate, p):
    masses = {k: (1 - p) * stats.poisson.pmf(k, rate) + p * (k == 0) for k in range(9)}
    return table(d.Truncated(d.ZeroInflated(d.Poisson(rate), p), high=8), masses)


CASES = [
    Case(d.Normal(1, 2), stats.norm(1, 2)),
    Case(d.Cauchy(-1, 0.5), stats.cauchy(-1, 0.5)),
    *(student(*p) for p in [(3, 1, 2), (0.2, 0, 1), (0.002, 0, 0.1), (30, 0, 1), (1e4, -2, 0.1)]),
    Case(d.Laplace(1, 3), stats.laplace(1, 3)),
    Case(d.Logistic(1, 3), stats.logistic(1, 3)),
    Case(d.Exponential(2), stats.expon(scale=0.5)),
    by_tails(
        d.HalfNormal(2),
        stats.halfnorm(scale=2),
        lambda x: mp.erf(x / mp.sqrt(8)),
        lambda x: mp.erfc(x / mp.sqrt(8)),
    ),
    by_tails(
        d.HalfCauchy(5),
        stats.halfcauchy(scale=5),
        lambda x: mp.atan(x / 5) * 2 / mp.pi,
        lambda x: mp.atan(5 / x) * 2 / mp.pi,
        lambda x: mp.log(10 / mp.pi / (25 + x * x)),
    ),
    Case(d.LogNormal(1, 0.5), stats.lognorm(0.5, scale=math.e)),
    gamma(3, rate=2),
    gamma(1, scale=4),
    *(gamma(shape, rate=1) for shape in [0.001, 0.4, 150, 1.9e5, 2e5, 1e9]),
    inverse_gamma(3, 2),
    inverse_gamma(0.001, 0.001),
    Case(d.Weibull(1.5, 2), stats.weibull_min(1.5, scale=2)),
    by_tails(d.Uniform(-1, 0), stats.uniform(-1, 1), lambda x: x + 1, lambda x: -x),
    *(beta(*p) for p in [(2, 5), (1, 1), (0.5, 0.5), (0.001, 0.001), (9999, 0.1), (0.1, 9999)]),
    *(beta(*p) for p in [(300, 2), (1000, 20), (1e3, 1e9), (1e7, 2e7)]),
    *(truncated_normal(*ends) for ends in [(-1, 2), (50, math.inf), (-math.inf, -3)]),
    by_tails(
        d.Truncated(d.Exponential(1), high=3),
        stats.truncexpon(3),
        lambda x: mp.expm1(-x) / mp.expm1(-3),
        lambda x: mp.expm1(3 - x) / mp.expm1(3),
    ),
    table(d.Bernoulli(0.3), {0: 0.7, 1: 0.3}),
    table(d.Bernoulli(1e-200), {0: 1, 1: 1e-200}),
    table(d.Bernoulli(1), {1: 1}),
    table(d.Bernoulli(0), {0: 1}),
    table(d.Categorical([1, 2, 5]), {0: 1, 1: 2, 2: 5}),
    table(d.Categorical([0, 1e-99, 1, 0, 1, 1e-99, 0]), {1: 1e-99, 2: 1, 4: 1, 5: 1e-99}),
    Case(d.DiscreteUniform(-2, 3), stats.randint(-2, 4)),
    table(d.DiscreteUniform(4.0, 4.0), {4: 1}),
    by_tails(
        d.Seed(),
        stats.randint(0, 2**32),
        lambda k: (k + 1) / 2**32,
        lambda k: 1 - (k + 1) / 2**32,
    ),
    *(poisson(rate) for rate in [1e-9, 3, 20, 700, 1e9]),
    table(d.Poisson(0), {0: 1}),
    *(binomial(*p) for p in [(10, 0.3), (40, 0.9), (1030, 0.5), (10**9, 0.3), (10**9, 1e-8)]),
    table(d.Binomial(7, 0), {0: 1}),
    table(d.Binomial(7, 1), {7: 1}),
    table(d.Binomial(0, 0.5), {0: 1}),
    Case(d.Geometric(0.3), stats.geom(0.3)),
    Case(d.Geometric(1e-6), stats.geom(1e-6)),
    table(d.Geometric(1), {1: 1}),
    *(negative_binomial(*p) for p in [(3, 0.4), (0.1, 0.01), (5000.5, 0.2)]),
    table(d.NegativeBinomial(2, 1), {0: 1}),
    table(d.NegativeBinomial(2, mean=0), {0: 1}),
    *(by_mean(*p) for p in [(3, 4.5), (2000, 60), (1e7, 6), (1e10, 6), (1e18, 700), (1e300, 6)]),
    respelt(negative_binomial(5000.5, 0.2), d.NegativeBinomial(5000.5, mean=20002)),
    respelt(negative_binomial(2, 2**-20), d.NegativeBinomial(2, mean=2**21 - 2)),
    *(respelt(poisson(math.exp(x)), d.Poisson(log_rate=x)) for x in [-20, 1, 9]),
    table(d.Poisson(log_rate=-math.inf), {0: 1}),
    *(respelt(binomial(30, special.expit(x)), d.Binomial(30, logit=x)) for x in [-40, -1, 2]),
    table(d.Binomial(2, logit=50), {0: math.exp(-100), 1: 2 * math.exp(-50), 2: 1}),
    table(d.Binomial(2, logit=math.inf), {2: 1}),
    *(table(d.Bernoulli(logit=x), {0: 1, 1: math.exp(x)}) for x in [-300, 0.7, 60]),
    table(d.Bernoulli(logit=-math.inf), {0: 1}),
    table(d.Categorical(logits=[900, -math.inf, 901, 800]), {0: 1, 2: math.e, 3: math.exp(-100)}),
    table(d.Truncated(d.Poisson(2), 0.5, 3), {1: 2, 2: 2, 3: 4 / 3}),
    table(d.Truncated(d.Categorical([1, 0, 1, 3, 0, 1]), 1, 4), {2: 1, 3: 3}),
    table(d.Truncated(d.Bernoulli(0.5), low=1), {1: 1}),
    *(half_student(*p) for p in [(3, 2.5), (0.2, 1), (400, 0.1)]),
    by_tails(
        d.Gumbel(1, 2),
        stats.gumbel_r(1, 2),
        lambda x: mp.exp(-mp.exp((1 - x) / 2)),
        lambda x: -mp.expm1(-mp.exp((1 - x) / 2)),
    ),
    *(
        by_tails(
            d.Pareto(shape, 2),
            stats.pareto(shape, scale=2),
            lambda x, shape=shape: 1 - (2 / x) ** shape,
            lambda x, shape=shape: (2 / x) ** shape,
            lambda x, shape=shape: mp.log(shape / x * (2 / x) ** shape),
        )
        for shape in [3, 0.01]
    ),
    *(skew_normal(*p) for p in [(1, 2, 4), (0, 1, -0.3), (-1, 0.5, 0), (0, 1, 1e4)]),
    *(
        ex_gaussian(*p)
        for p in [(0.4, 0.05, 5), (0, 1, 0.02), (0, 1, 1e-7), (1, 2, 60), (0, 1, 1e9)]
    ),
    *(beta_binomial(*p) for p in [(12, 2, 3), (30, 0.001, 0.01), (300, 900, 2), (20, 1e18, 3e18)]),
    table(d.BetaBinomial(0, 1, 1), {0: 1}),
    *(ordered_logistic(*p) for p in [(0.3, [-1, 0.5, 2]), (-300, [0, 1e-9, 90]), (80, [1.0])]),
    *(
        drift_diffusion(*p)
        for p in [(1, 1.5, 0.3, 0.5), (0, 1, 0, 0.2), (-12, 2, 0.1, 0.9), (0.1, 0.5, 0.2, 0.01)]
    ),
    table(d.OrderedLogistic(1, [1, 1]), {0: 1, 2: 1}),
    table(d.Censored(d.Geometric(0.5), 2, 4), {2: 6, 3: 1, 4: 1}),
    table(d.ZeroInflated(d.DiscreteUniform(-1, 2), 0.2), {-1: 1, 0: 2, 1: 1, 2: 1}),
    zero_inflated_poisson(3, 0.4),
]
