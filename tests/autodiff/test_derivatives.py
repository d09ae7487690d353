"""The tape gives the density that CPython does, and the gradient that its differences do."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from reference import large
from slopes import assert_right_gradient, densities

import lazymc as lm
from lazymc import Normal, Uniform, condition, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import POSITIVE, listing_of
from lazymc.density.unconstrain import EVALUATE

GUIDED = {"coordinates": True, "pseudo": (3.0, -0.7)}
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(30, 20)), RNG.normal(size=30)


def arithmetic(x, y):
    product = x * y - x / y + (2 - x) * (y + 3) / 7 - 1 / x + -y * x * x
    return product + x**2 + x**3 + x**y + 2.0**y + x % 0.37 + abs(x - y) + math.copysign(x, y - 1)


def rounding(x, y):
    wholes = math.floor(3 * x) + math.ceil(-4 * y) + round(5 * x) + int(-7 * y) + x // 0.3
    return wholes * x + [x, y, x * y][int(2.9 * x / (1 + x))]


def exponentials(x, y):
    plain = math.exp(x) + math.log(y) + math.log1p(x) + math.sqrt(y) + math.expm1(x) + math.log2(y)
    chance = 1 / (1 + math.exp(-x))
    cancelling = math.log(math.exp(y)) + math.log(chance) + math.log1p(-chance) + chance
    return plain + cancelling + math.log1p(math.exp(y)) + math.log10(x) + math.log(x, 1 + y)


def angles(x, y):
    circle = math.sin(x) + math.cos(y) + math.tan(x / 9) + math.atan2(x, y) + math.hypot(x, y)
    return circle + math.tanh(x) + math.sinh(y / 3) + math.asinh(x) + math.acos(x / (1 + x))


def specials(x, y):
    own = math.lgamma(x) + math.erf(y) + math.erfc(x) + math.gamma(1 + y / 4)
    incomplete = scipy.special.gammainc(x, y) + scipy.special.betainc(x, y, x / (1 + x))
    return own + incomplete + scipy.special.expit(x) + scipy.special.ndtri(y / (1 + y))


def extremes(x, y):
    picks = max(x, y) + 2 * min(x, 1.0) + 3 * max([x, y, x * y]) + min(v * v for v in (x, y))
    return picks + (x if x < y else -2 * y) + sorted([y, x, 1.0])[1]


@pytest.mark.parametrize(
    "function", [arithmetic, rounding, exponentials, angles, specials, extremes]
)
@pytest.mark.parametrize("count", [1, 5], ids=["alone", "in a group"])
def test_each_operation_on_numbers(function, count):
    def model(count):
        for _ in range(count):
            factor(function(sample(lm.LogNormal(0, 0.3)), sample(lm.LogNormal(0, 0.3))))

    assert_right_gradient(model, count)


def elementwise(v):
    smooth = np.exp(v) + np.log(1 + v**2) + np.log1p(abs(v)) + np.sqrt(2 + np.tanh(v)) / v[0]
    kinked = np.maximum(v, 0.1) + np.where(v > 0, v, 0.3 * v) + np.clip(v, -0.5, 0.5)
    logistic = scipy.special.expit(v) + scipy.special.log_expit(v) + np.logaddexp(v, v[::-1])
    return np.sum(smooth + kinked + logistic)


def log_gammas(v):
    return np.sum(scipy.special.gammaln(np.exp(v)) - scipy.special.gammaln(v - 0.05) * 0.5)


def reductions(v):
    table = v.reshape(4, 5)
    moments = v.mean() * v.std() + v.max() - np.prod(table[0]) + np.linalg.norm(v)
    running = np.cumsum(v)[7] * np.sort(v)[3] + table.sum(axis=0)[2]
    return moments + running + scipy.special.logsumexp(v) + scipy.special.softmax(v)[1]


def assignments(v):
    path = np.zeros(len(v))
    for t in range(1, len(v)):
        path[t] = 0.5 * path[t - 1] + v[t] * v[0]
    path[::2] *= v[np.arange(10) % 3]
    return -np.sum(np.concatenate([path, v]) ** 2)


def products(v):
    mixed = v * (np.arange(20) % 3) + 1.0 * (np.arange(20) % 2)
    rows = sum([math.sin(X[i] @ v) + np.dot(v[:3], X[i, :3]) for i in range(5)])
    both = np.sin(X @ v.reshape(20, 1)).sum() + np.sin(v.reshape(1, 20) @ X.T).sum() + v @ v
    squares = np.sin(v.reshape(4, 5) @ v.reshape(5, 4)).sum()
    return np.sin(X @ mixed) @ Y + np.sin(v @ X.T).sum() + rows + both + squares


def factors(v):
    square = v[:16].reshape(4, 4)
    spread = square @ square.T + np.eye(4)
    solved = (
        np.linalg.solve(square + 3 * np.eye(4)[::-1], v[16:]).sum() + np.linalg.inv(spread)[0, 1]
    )
    return solved + np.linalg.cholesky(spread)[3, 2] + np.linalg.slogdet(square)[1]


def dense_solves(v):
    square = X[:12, :12] + 0.2 * np.outer(v[:12], v[8:]) + 4 * np.eye(12)[::-1]  # needs pivots
    vectors = np.sin(np.linalg.solve(square, X[12:24, :3] * v[:3])).sum()
    inverse = np.linalg.inv(square.T)[2] @ v[4:16] + np.linalg.solve(square, Y[:12])[3]
    sign, log_size = np.linalg.slogdet(square)
    return vectors + inverse + sign * log_size + np.linalg.det(square[::-1][1:, :11] / 4)


def triangles(v):
    square = v[:16].reshape(4, 4) + 4 * np.eye(4)
    upper = scipy.linalg.solve_triangular(square, square[:, :2] + v[16:, None])
    lower = scipy.linalg.solve_triangular(square, Y[:4], lower=True)
    solved = scipy.linalg.cho_solve(scipy.linalg.cho_factor(square @ square.T), v[16:])
    return np.sin(upper).sum() + lower @ solved


@pytest.mark.parametrize(
    "function",
    [elementwise, log_gammas, reductions, assignments, products, factors, dense_solves, triangles],
)
def test_each_operation_on_arrays(function):
    assert_right_gradient(lambda: factor(function(sample(Normal(0, 1), size=20))), reach=0.2)


@dataclass(frozen=True)
class Gumbel(lm.Distribution):
    loc: lm.Real

    def log_density(self, x):
        return self.loc - x - math.exp(self.loc - x)

    def from_normal(self, z):
        return self.loc - math.log(-scipy.special.log_ndtr(z))


def on_the_line(a, b):
    return [Normal(a, b), lm.Cauchy(a, b), lm.StudentT(2 + a, a, b), lm.Laplace(a, b)]


def above_zero(a, b):
    return [lm.Exponential(a), lm.HalfNormal(a), lm.HalfCauchy(b), lm.LogNormal(a, b)]


def waiting(a, b):
    gammas = [lm.Gamma(a, rate=b), lm.Gamma(a, scale=b), lm.InverseGamma(a, b)]
    return [*gammas, lm.Weibull(a, b)]


def bounded(a, b):
    return [Uniform(-a, 1 + b), lm.Beta(a, b), lm.VonMises(a, b), lm.Flat(-a, 1 + b)]


def derived(a, b):
    cut = [lm.Truncated(Normal(a, b), -a, 1 + b), lm.Truncated(lm.Gamma(a, rate=b), high=3 + b)]
    return [*cut, lm.MixtureOf([Normal(a, 1), Normal(0, b)], [a, b]), lm.Logistic(a, b), Gumbel(a)]


@pytest.mark.parametrize("families", [on_the_line, above_zero, waiting, bounded, derived])
@pytest.mark.parametrize("coordinates", [False, True])
def test_each_distribution_sampled_and_observed(families, coordinates):
    def model():
        for dist in families(sample(lm.LogNormal(0.3, 0.2)), sample(lm.LogNormal(0.3, 0.2))):
            factor(math.sin(sample(dist)))
            observe(dist, 0.6)

    assert_right_gradient(model, coordinates=coordinates)


@pytest.mark.parametrize("coordinates", [False, True])
def test_vectors_and_improper_priors(coordinates):
    def model():
        a, b = sample(lm.Flat()), sample(lm.Flat(low=0))
        c, s = sample(lm.Flat(high=1)), sample(lm.LogNormal(0, 0.2))
        observe(Normal(a + c, 1 + b), 0.3)
        shares = sample(lm.Dirichlet([s, 1.0, 2.0]))
        observe(lm.Dirichlet(1 + shares), [0.2, 0.3, 0.5])
        observe(lm.Multinomial(5, shares), [1, 2, 2])
        cov = np.array([[1 + s, 0.5], [0.5, s + shares[0]]])
        observe(lm.MultivariateNormal(sample(lm.MultivariateNormal([s, 0], cov)), cov), [1.0, 2.0])

    assert_right_gradient(model, coordinates=coordinates)


def test_a_latent_gaussian_process():
    def model(times):
        length, gaps = sample(lm.LogNormal(-1.5, 0.2)), times[:, None] - times
        cov = np.exp(-abs(gaps) / length) * (gaps**2 < 4) + 0.3 * np.eye(len(times))
        observe(lm.Poisson(np.exp(sample(lm.MultivariateNormal(times, cov)))), ROWS[:25] % 4)
        observe(lm.MultivariateNormal(times * length, np.eye(25) + 1), Y[:25])

    assert_right_gradient(model, np.linspace(0, 3, 25), points=2)


def test_discrete_choices_and_observations_pass_gradients_to_their_parameters():
    def model():
        p, rate = sample(lm.Beta(2, 2)), sample(lm.Gamma(3, rate=1))
        shift = sample(lm.Bernoulli(p)) + sample(lm.Poisson(rate)) + sample(lm.Binomial(4, p))
        observe(lm.Poisson(rate + shift), [0, 3, 2000])
        observe(lm.NegativeBinomial(rate, p), [0, 4])
        observe(lm.Geometric(p), 3)
        observe(lm.Categorical([p, rate, 1.0]), sample(lm.Categorical([rate, p, p])))

    assert_right_gradient(model)


def test_closures_recursion_and_delayed_values():
    def line():
        a, b = sample(Normal(0, 1)), sample(Normal(0, 1))
        return lambda x: a * x + b

    def model():
        @lm.mem
        def walk(t):
            return sample(Normal(walk(t - 1) if t else 0.0, 1))

        lines, w = {name: line() for name in ("up", "down")}, lm.wiener()
        for t, step in zip(range(4), lm.stream(lambda: sample(Normal(0, 1)))):
            observe(Normal(lines["up"](walk(t)) * lines["down"](step) + w(t * 0.5), 1), 0.3)

    assert_right_gradient(model)


def test_a_wall_and_a_change_of_addresses_have_density_zero():
    def model():
        x, y = sample(Normal(0, 0.2)), sample(Normal(0, 0.2))
        condition(y < 0.3)
        factor(x * (sample(Normal(0, 1)) if x > 0.1 else y))

    assert_right_gradient(model, points=30)


@pytest.mark.parametrize("reading", [{}, {"coordinates": True}, GUIDED], ids=str)
@pytest.mark.parametrize(
    ("name", "sizes"), [("logistic", (500, 20)), ("intercepts", (200, 20)), ("volatility", (80,))]
)
def test_the_large_models(name, sizes, reading):
    model, simulate = large.PROBLEMS[name]
    assert_right_gradient(model, *simulate(*sizes).values(), points=2, **reading)


def drifting(x, last, z, a, t):
    return a + 0.5 * a * (x - a) + 0.1 * z


def alternating(x, last, z, a, t):
    return (Y[t % 30] - x * 0.9 if t % 3 else z * z - x * math.tanh(z)) - 0.2


def second_order(x, last, z, a, t):
    return 0.3 * a * x - 0.2 * last + z


def bent(x, last, z, a, t):
    return a * math.sin(x) * 0.5 + z if t % 10 == 0 else (x + a) * 0.7


@pytest.mark.parametrize("step", [drifting, alternating, second_order, bent])
@pytest.mark.parametrize("series", [1, 3])
def test_recurrences(step, series):
    def model(series):
        a = sample(Uniform(0.5, 1))
        for _ in range(series):
            x = last = 0.0
            for t in range(90):
                x, last = step(x, last, sample(Normal(0, 1)), a, t), x
                observe(lm.StudentT(4, x, 1 + abs(last)), Y[t % 30])

    assert_right_gradient(model, series, points=2)


def test_a_sum_over_a_moving_window_is_one_instruction():
    def model():
        season = np.ones(40)
        for t in range(6, 40):
            season[t] = sample(Normal(0, 0.1)) - season[t - 6 : t].sum()
        observe(Normal(season[10:], 1), Y)

    def slots():
        taped, _ = densities(model)
        return listing_of(taped).slots

    assert_right_gradient(model, points=2)
    assert on_deep_stack(slots) < 220  # partial sums would add over 100


def test_a_comparison_is_guarded_unless_its_sign_is_certain():
    def model():
        x, s = sample(Normal(0, 0.1)), sample(lm.LogNormal(0, 1))
        signed = [-3 * s, x * s, x + s * s / 9, x * x * s - 0.05, 1 / x, math.sqrt(s) + x * x]
        factor(sum([x * 2**i for i, number in enumerate(signed) if number > 0]) + x * s)

    assert_right_gradient(model, points=30)


# --- Sums of squares ---------------------------------------------------------------------------

ROWS = np.arange(1200)
GROUP, OTHER, WIDE = ROWS % 40, RNG.integers(0, 5, 1200), RNG.normal(size=(1200, 20))


def by_group(v):
    return v[GROUP] + v[40] * WIDE[:, 0]


def with_slopes(v):
    return 3 - v[40] * v[GROUP] - v[GROUP // 2 + 20] * WIDE[:, 1] + v[OTHER]


def dense(v):
    return 2 * (WIDE @ v[:20]) + v[GROUP] + v[3]


@pytest.mark.parametrize("means", [by_group, with_slopes, dense])
def test_squared_residuals_are_compressed(means):
    def model():
        mean, sd = means(sample(Normal(0, 1), size=41)), sample(lm.LogNormal(0, 0.3), size=2)
        observe(Normal(mean, sd[ROWS // 600] * (1 + ROWS % 3)), WIDE[:, 2])
        factor(np.sum(mean[:2] ** 2))

    assert assert_right_gradient(model, points=3) < 7 * len(ROWS)  # and over 10, if not


def test_compressed_squares_keep_their_digits_far_from_zero():
    def model(years, y):
        levels, slope = sample(Normal(1e8, 1), size=40), sample(Normal(2, 1e-4))
        observe(Normal(levels[GROUP] + slope * years, sample(lm.LogNormal(0, 0.1))), y)

    def work():
        years = 1990.0 + OTHER
        taped, plain = densities(model, (years, 1e8 + 2 * years + WIDE[:, 0]), coordinates=True)
        taped.evaluate()
        assert taped.size < 2 * len(ROWS)
        assert plain.carry_out(EVALUATE) == POSITIVE
        assert taped.unconstrained.log_weight == pytest.approx(
            plain.unconstrained.log_weight, abs=1e-4
        )

    on_deep_stack(work)
