"""Rounding, overflow and limits of size: harmless far from the posterior, and named near it."""

import math
import re

import numpy as np
import pytest
from checking import assert_means, position
from scipy import integrate, special

import lazymc as lm
from lazymc import Bernoulli, Beta, Flat, Normal, Poisson, Uniform, factor, observe, sample
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.language.walls import symptom_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
SHARES = RNG.beta(3, 3, 40)
DOSES = np.append(RNG.normal(size=400), 40.0)  # with one far row, whose outcome is unexpected
DEATHS = np.append(RNG.random(400) < special.expit(3 * DOSES[:-1]), False)


def mean_on_grid(log_density, low, high):
    xs = np.linspace(low, high, 4001)
    return np.average(xs, weights=special.softmax([log_density(x) for x in xs]))


def cut_off(model, *args, text, fix, call=lm.infer, **options):
    with pytest.warns(lm.ConvergenceWarning):
        post = call(model, *args, seed=1, **options)
    assert not post.converged
    assert fix in str(post) and re.search(position(model, text), str(post)), str(post)
    return post


# --- Far from the posterior --------------------------------------------------------------------


def beta_regression(x, y):
    b = sample(Normal(0, 10))
    mu = special.expit(b * x)
    observe(Beta(6 * mu, 6 * (1 - mu)), y)
    return {"b": b}


def beta_log_density(b):
    u, v = 6 * special.expit(b * X), 6 * special.expit(-b * X)
    return -b * b / 200 + np.sum(u * np.log(SHARES) + v * np.log1p(-SHARES) - special.betaln(u, v))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "kernel",
    [
        None,
        lm.RandomWalk(0.3),
        pytest.param(lm.Resample(1.0), marks=pytest.mark.slow),
        lm.Tempered(lm.Default()),
        lm.NUTS(),
    ],
)
def test_a_parameter_that_rounds_to_its_bound_rejects_under_any_kernel(kernel):
    kernel = lm.Mixture(kernel, lm.SingleSite()) if isinstance(kernel, lm.RandomWalk) else kernel
    post = lm.infer(beta_regression, X, SHARES, kernel=kernel, seed=1, ess=400, workers=1)
    assert_means(post, b=mean_on_grid(beta_log_density, -1, 1))
    assert post.native
    assert post.rejected["rounding"] > 0 if kernel is None else True


def by_hand(b):
    p = 1 / (1 + math.exp(-b))
    factor(7 * math.log(p) + 3 * math.log(1 - p))


def by_softmax(b):
    odds = np.exp(np.array([0.0, b]))
    observe(lm.Categorical(odds / odds.sum()), [1] * 7 + [0] * 3)


def by_division(b):
    factor(-7 * math.log(1 + 1 / math.exp(b)) - 3 * math.log(1 + 1 / math.exp(-b)))


def by_arrays(b):
    p, y = np.exp(b) / (1 + np.exp(b)), np.array([1] * 7 + [0] * 3)
    factor(np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("native", [None, False])
@pytest.mark.parametrize("weigh", [by_hand, by_softmax, by_division, by_arrays])
def test_each_way_to_overflow_under_a_vague_prior_is_a_counted_rejection(weigh, native):
    def model():
        b = sample(Normal(0, 1000))
        weigh(b)
        return {"b": b}

    post = lm.infer(model, seed=1, ess=400, native=native, workers=1)
    assert_means(post, b=special.digamma(7) - special.digamma(3))
    assert post.rejected and post.native == (native is None)


@pytest.mark.parametrize("by_cholesky", [False, True])
def test_a_covariance_that_is_singular_by_rounding_rejects(by_cholesky):
    xs = np.linspace(0, 1, 8)
    ys = np.sin(9 * xs)

    def covariance(length):
        return np.exp(-0.5 * ((xs[:, None] - xs) / length) ** 2)

    def model():
        length = sample(lm.LogNormal(0, 3))
        if by_cholesky:
            chol = np.linalg.cholesky(covariance(length))
            factor(-0.5 * np.sum(np.linalg.solve(chol, ys) ** 2) - np.sum(np.log(np.diag(chol))))
        else:
            observe(lm.MultivariateNormal(np.zeros(8), covariance(length)), ys)
        return {"log_length": math.log(length)}

    def log_density(t):
        cov = covariance(math.exp(t))
        return -t * t / 18 - 0.5 * (ys @ np.linalg.solve(cov, ys) + np.linalg.slogdet(cov)[1])

    post = lm.infer(model, seed=1, workers=1)
    assert_means(post, log_length=mean_on_grid(log_density, -15, -0.7))
    assert post.rejected["rounding"] > 0


def test_a_recursion_that_has_no_end_far_out_rejects():
    def depth(x):
        return 0 if x < 3 else depth(x)

    def model():
        x = sample(Normal(0, 1))
        observe(lm.StudentT(30, x + depth(x), 0.1), 0.0)
        return {"x": x}

    kernel = lm.Mixture(lm.RandomWalk(0.2), lm.SingleSite())
    post = lm.infer(model, kernel=kernel, draws=1500, seed=1, workers=1)
    assert_means(post, x=0)
    assert post.rejected["size limit"] > 0


def test_a_wall_beyond_a_fall_in_the_density_is_harmless():
    def separated():
        b = sample(Normal(0, 100))
        observe(Bernoulli(special.expit(-b)), [False, False])
        return {"b": b}

    truth = mean_on_grid(lambda b: 2 * special.log_expit(b) - b * b / 2e4, -50, 600)
    assert_means(lm.infer(separated, seed=1, workers=1), b=truth)


@pytest.mark.parametrize(
    "weigh",
    [
        lambda x: observe(Bernoulli(float(x > 0.5)), True),
        lambda x: observe(Bernoulli(np.where(np.array([x, 1]) > 0.5, 0.9, 0.0)), [True, True]),
        lambda x: observe(lm.Truncated(lm.Laplace(0, 1e9), 0, 1e6 * (x > 0.5) + 1), 2.0),
        lambda x: factor(0.0 if x > 0.5 else -math.inf),
        lambda x: factor(np.log(np.float64(x > 0.5))),
    ],
)
def test_a_zero_that_the_model_means_is_no_wall(weigh):
    def model():
        x = sample(Uniform(0, 1))
        weigh(x)
        return {"x": x}

    assert_means(lm.infer(model, seed=1, workers=1), x=0.75)


def test_a_probability_that_is_clipped_is_no_wall():
    def model():
        x = sample(Normal(1, 1))
        observe(Bernoulli(min(max(x, 0.0), 1.0)), False)
        return {"x": x}

    def moment(k):
        return integrate.quad(
            lambda x: x**k * min(1 - x, 1) * math.exp(-((x - 1) ** 2) / 2), -9, 1
        )[0]

    assert_means(lm.infer(model, seed=1, workers=1), x=moment(1) / moment(0))


def test_a_switch_onto_a_far_out_value_is_no_fault():
    def model():
        on, b = sample(Bernoulli(0.99)), sample(Normal(0, 300))
        observe(lm.Exponential(math.exp(3 * b * on)), 1.0)
        return {"on": on}

    odds = 99 / (900 * math.sqrt(2 * math.pi)) / math.exp(-1)
    post = lm.infer(model, seed=1, workers=1, max_seconds=1000)
    assert post.converged, str(post)
    assert abs(post.mean("on") - odds / (1 + odds)) < 4.5 * post.mcse("on")


# --- Near the posterior ------------------------------------------------------------------------


def logistic(x, y):
    b = sample(Normal(0, 5))
    observe(Bernoulli(1 / (1 + np.exp(-b * x))), y)
    return {"b": b}


@pytest.mark.filterwarnings("error:.*differed from the model as written")
@pytest.mark.parametrize("kernel", [None, lm.RandomWalk(0.02), lm.NUTS()])
def test_a_probability_that_rounds_to_one_forbids_convergence(kernel):
    cut_off(logistic, DOSES, DEATHS, text="observe", fix="Bernoulli(logit=", kernel=kernel)


def test_so_it_does_for_independent_draws():
    cut_off(logistic, DOSES, DEATHS, text="observe", fix="logit=", call=lm.importance)


@pytest.mark.slow
def test_so_it_does_among_many_choices():
    groups = np.arange(len(DOSES)) % 100

    def model(x, y):
        a, b = sample(Normal(0, 0.3), size=100), sample(Normal(0, 5))
        observe(Bernoulli(special.expit(a[groups] + b * x)), y)
        return {"b": b}

    cut_off(model, DOSES, DEATHS, text="observe", fix="logit=", draws=300, warmup=300)


def test_the_stable_spelling_gives_the_posterior():
    def stable(x, y):
        b = sample(Normal(0, 5))
        observe(Bernoulli(logit=b * x), y)
        return {"b": b}

    signs = 2 * DEATHS - 1
    truth = mean_on_grid(lambda b: special.log_expit(signs * b * DOSES).sum() - b * b / 50, 0, 4)
    assert_means(lm.infer(stable, DOSES, DEATHS, seed=1), b=truth)


@pytest.mark.parametrize("log", [np.log, math.log])
def test_a_survival_chance_that_rounds_to_zero_forbids_convergence(log):
    def censored():
        mu = sample(Normal(0, 0.2))
        factor(log(1 - special.ndtr(8.6 - mu)))
        return mu

    cut_off(censored, text="factor", fix="log_")


@pytest.mark.slow
def test_an_overflow_within_a_heavy_tail_forbids_convergence():
    def model():
        b = sample(lm.Cauchy(0, 50))
        observe(Bernoulli(1 / (1 + math.exp(-b))), False)
        return b < -710

    assert "overflow" in str(cut_off(model, text="observe", fix="logit="))


def test_an_overflow_of_a_large_count_forbids_convergence():
    def model():
        k = sample(Poisson(165))
        factor(math.log(float(math.factorial(k))) - math.lgamma(k + 1))
        return k

    cut_off(model, text="factor", fix="logarithms", draws=300)


def test_a_wall_outlives_map_and_saving(tmp_path):
    post = cut_off(logistic, DOSES, DEATHS, text="observe", fix="logit=")
    post.save(tmp_path / "run")
    assert not lm.load(tmp_path / "run").converged
    with pytest.warns(lm.ConvergenceWarning, match="logit="):
        post.map(lambda value: value["b"] ** 2)


def two_points():
    mu, sd = sample(Flat()), sample(Flat(0))
    observe(Normal(mu, sd), [1.0, 2.0])
    return mu


def pole_at_a_bound():
    x = sample(Flat(1))
    factor(-math.log(x - 1) - x)
    return x


def unweighed():
    x, y = sample(Flat()), sample(Normal(0, 1))
    return {"positive": x > 0, "y": y}


@pytest.mark.parametrize("model", [two_points, pole_at_a_bound, unweighed])
def test_an_improper_posterior_is_named(model):
    assert "improper" in str(cut_off(model, text="Flat", fix="proper prior", max_seconds=30))


def test_flat_reaches_large_proper_values():
    def model():
        mass = sample(Flat(0))
        observe(lm.LogNormal(math.log(mass), 0.1), 2e30)
        return {"log_mass": math.log(mass)}

    assert_means(lm.infer(model, seed=1), log_mass=math.log(2e30) + 0.01)


# --- Faults of the model -----------------------------------------------------------------------


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.parametrize(
    ("scale", "error"),
    [
        (lambda x, k: x, lm.ModelError),
        (lambda x, k: math.sqrt(x), ValueError),
        (lambda x, k: 1 + math.log(x) ** 2, ValueError),
        (lambda x, k: np.sqrt(x), lm.ModelError),
        (lambda x, k: 1 / k, ZeroDivisionError),
        (lambda x, k: x * x / float(k), ZeroDivisionError),
        (lambda x, k: x * x / np.float64(k), lm.ModelError),
        (lambda x, k: x * x * k, lm.ModelError),
        (lambda x, k: 1 + math.log(k), ValueError),
        (lambda x, k: 1 / sum([x > 0]), ZeroDivisionError),
        (lambda x, k: np.linalg.cholesky(np.array([[x]]))[0, 0], np.linalg.LinAlgError),
    ],
)
def test_a_fault_of_the_model_is_an_error(scale, error):
    def model():
        x, k = sample(Normal(2, 1)), sample(Poisson(4))
        observe(Normal(0, scale(x, k)), 1.0)

    with pytest.raises(error):
        lm.infer(model, seed=1, workers=1)


@pytest.mark.parametrize(("function", "symptom"), [(math.floor, None), (float, "rounding")])
def test_a_divisor_that_samples_is_judged_by_its_function_and_not_its_name(function, symptom):
    def model(int):
        return 1.0 / int(sample(lm.Delta(0.0)))

    with pytest.raises(ZeroDivisionError) as caught:
        Model(model, (function,)).value(Run())
    assert getattr(symptom_of(caught.value), "value", None) == symptom


def test_nan_data_is_an_error_where_most_runs_overflow():
    def model(x):
        observe(Poisson(np.exp(sample(Normal(0, 1)) * x)), [1, 2, 3])

    with pytest.raises(lm.ModelError, match="position 2"):
        lm.infer(model, np.array([1e4, 2e4, np.nan]), seed=1)


def test_evidence_that_a_wall_cuts_off_claims_nothing():
    with pytest.warns(lm.ConvergenceWarning, match="logit="):
        found = lm.evidence(logistic, DOSES, DEATHS, seed=1, workers=1)
    assert not found.converged and found.error == math.inf


def test_an_overflow_in_the_result_alone_is_a_wall_whether_or_not_it_is_sliced_away():
    def model():
        observe(lm.StudentT(3, x := sample(Normal(0, 400)), 500), 0.0)
        return {"x": x, "grown": math.exp(x) > 1}

    cut_off(model, text="grown", fix="logarithms")


def test_a_model_that_always_underflows_is_told_to_use_logarithms():
    def model(ys):
        mean = sample(Normal(0, 1))
        factor(math.log(np.prod(np.exp(-((ys - mean) ** 2)))))

    with pytest.raises(ValueError, match="work with logarithms"):
        lm.infer(model, np.linspace(-3, 3, 1000), seed=1)
