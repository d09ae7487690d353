"""NUTS keeps the posterior, alone and within the default kernel."""

import itertools
import math
import re

import numpy as np
import pytest
import scipy.stats
from checking import TOLERANCE, assert_matches_reference, assert_means, position, problem, short_run
from invariance import drift, new_walker, plant, shifting
from reference import large

import lazymc as lm
from lazymc import Bernoulli, HalfNormal, Normal, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density import unconstrain
from lazymc.density.linking import runner_for
from lazymc.density.log_density import LogDensity
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.hmc.inactive import InactiveChoices
from lazymc.kernels.hmc.mass_matrix import LearnedCentring, MassMatrix
from lazymc.kernels.hmc.trajectory import Trajectory
from lazymc.language.model import Model


def used_nuts(post):
    return any(move.move == "NUTS" and move.accepted for move in post.draws.acceptance)


# --- Invariance --------------------------------------------------------------------------------


def scaled():
    scale, z = sample(lm.Gamma(3, rate=3)), sample(Normal(0, 1))
    share = sample(lm.Uniform(0, 1 + scale))
    factor(-2 * (scale * z - share) ** 2)
    return {"scale": scale, "z": z, "share": share}


def nested():
    scale = sample(lm.LogNormal(0, 0.5))
    x = sample(Normal(scale - 1, scale))
    y = sample(lm.LogNormal(x / 2, scale / 2))
    factor(-((x - 0.5) ** 2) / 4)
    return {"scale": scale, "x": x, "y": y}


def untuned(model):
    """With long steps. For `scaled` it has a frame with every part, which fits nothing.

    For `nested` it has guides, which are as wrong.
    """
    kernel, walker = lm.NUTS(), new_walker(model, 1)
    kernel.begin(walker)
    kernel.freeze()
    kernel.sizes.log_mean = math.log(0.8)
    walker.hold_nothing()
    walker.evaluate()
    if model is nested:
        kernel.metric.precisions = dict(zip(walker.proposed.addresses[1:], (3.0, 2.0)))
        kernel.metric.shifts = dict(zip(walker.proposed.addresses[1:], (1.0, -0.5)))
    if model is scaled:
        centring = LearnedCentring(np.array([0]), np.array([0.1]), np.array([[0.0, 0.9, 0.0]]))
        parts = np.array([[0.6, 0.0, 0.8]]), np.array([1.4]), centring, True
        kernel.metric.whole = MassMatrix(
            np.array([0.2, 0.4, -0.3]), np.array([0.5, 0.7, 1.2]), *parts
        )
        kernel.metric.core = walker.proposed.addresses
    return kernel


@pytest.mark.parametrize("model", [shifting, scaled, nested])
def test_exact_draws_stay_exact(model):
    assert drift(model, untuned(model), steps=1, count=1000) < TOLERANCE


@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        (Trajectory.complete, "- log_jacobian", "+ log_jacobian"),
        (Trajectory.travel, "math.exp(min(more.log_mass - whole.log_mass, 0.0))", "1"),
        (unconstrain.constrain, "position), position", "position), 0.0"),
    ],
)
def test_a_planted_bug_shows(function, right, wrong, monkeypatch):
    plant(monkeypatch, function, right, wrong)
    assert drift(scaled, untuned(scaled), steps=1, count=1000) > TOLERANCE


@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        (unconstrain.UnconstrainedRun.place, "log_slope - 0.5", "- 0.5"),
        (LogDensity.read, "z = position_of(pseudo, x, z, unconstrained.sds[k])", "pass"),
    ],
)
def test_a_planted_bug_in_the_guides_shows(function, right, wrong, monkeypatch):
    plant(monkeypatch, function, right, wrong)
    assert drift(nested, untuned(nested), steps=1, count=1000) > TOLERANCE


def test_a_change_of_addresses_has_density_zero():
    def model():
        x = sample(Normal(0, 1))
        y = sample(Normal(0, 1)) if x > 0 else 0.0
        return {"positive": x > 0, "y": y}

    post = lm.infer(model, kernel=lm.Mixture(lm.NUTS(), lm.SingleSite()), ess=4000, seed=1)
    assert_means(post, positive=0.5, y=0)


# --- On its own --------------------------------------------------------------------------------


@pytest.mark.parametrize(
    "name", ["funnel", "eight_schools", "kidscore_momiq", "arK", "garch11", "low_dim_gauss_mix"]
)
def test_reference_problems(name):
    model, args = problem(name)
    assert_matches_reference(name, lm.infer(model, *args, kernel=lm.NUTS(), seed=1))


@pytest.mark.parametrize("kernel", [None, lm.NUTS()], ids=["default", "NUTS"])
def test_eight_schools_written_centred(kernel):
    def centred(y, sigma):
        mu, tau = sample(Normal(0, 5)), sample(lm.HalfCauchy(5))
        theta = sample(Normal(mu, tau), size=len(y))
        observe(Normal(theta, sigma), y)
        return {"mu": mu, "tau": tau} | {f"theta[{j + 1}]": theta[j] for j in range(len(y))}

    post = lm.infer(centred, *problem("eight_schools")[1], kernel=kernel, seed=1)
    assert_matches_reference("eight_schools", post)


@pytest.mark.parametrize("native", [True, False])
def test_constrained_supports(native):
    def model():
        rate, p = sample(lm.Gamma(2, rate=1)), sample(lm.Beta(2, 3))
        observe(lm.Poisson(rate), [3, 5])
        observe(lm.Binomial(10, p), 7)
        return {"rate": rate, "p": p}

    post = lm.infer(model, kernel=lm.NUTS(), native=native, ess=400, workers=1, seed=1)
    assert_means(post, rate=10 / 3, p=9 / 15)


def test_an_overflow_is_a_divergence_that_the_verdict_shows():
    def model():
        x = sample(Normal(0, 1))
        factor(-math.exp(400 * (x - 1)))
        return x

    with pytest.warns(lm.ConvergenceWarning, match=r"NUTS had [\d,]+ of its [\d,]+ trajectories"):
        post = lm.infer(model, kernel=lm.NUTS(), init={"x": 0}, warmup=0, draws=2000, seed=1)
    xs = np.linspace(-8, 1.1, 100_000)
    truth = np.average(xs, weights=np.exp(-(xs**2) / 2 - np.exp(400 * (xs - 1))))
    assert abs(post.mean("value") - truth) < TOLERANCE * post.mcse("value") < 0.1


def survival(x):
    return scipy.stats.gennorm.logsf(x / math.sqrt(2), 2)  # a normal's, which is not compiled


def calling_out(count):
    xs = sample(Normal(0, 1), size=count)
    factor(survival(xs[0]))
    return {"first": xs[0], "last": xs[-1]}


def test_a_call_without_a_derivative_is_differenced():
    post = lm.infer(calling_out, 2, kernel=lm.NUTS(), ess=400, workers=1, seed=1)
    assert_means(post, first=-1 / math.sqrt(math.pi), last=0)


# --- Within the default kernel -----------------------------------------------------------------


def test_the_default_goes_on_without_gradients_and_explains_why():
    post = lm.infer(calling_out, 12, ess=400, workers=1, seed=1)
    assert_means(post, first=-1 / math.sqrt(math.pi), last=0)
    assert not used_nuts(post)
    text = str(lm.explain(calling_out, 12))
    assert "No gradients" in text
    assert re.search(position(survival, "logsf"), text.partition("No gradients")[2])


def centred(y, sd):
    tau = sample(HalfNormal(1))
    theta = sample(Normal(0, tau), size=len(y))
    observe(Normal(theta, sd), y)
    return {"tau": tau, "first": theta[0]}


def non_centred(y, sd):
    tau = sample(HalfNormal(1))
    theta = tau * sample(Normal(0, 1), size=len(y))
    observe(Normal(theta, sd), y)
    return {"tau": tau, "first": theta[0]}


@pytest.mark.parametrize("sd", [0.05, 3.0], ids=["strong data", "weak data"])
def test_both_spellings_of_a_hierarchy_are_right_and_cost_about_the_same(sd):
    y = np.random.default_rng(1).normal(0, math.hypot(0.5, sd), 60)
    taus = np.linspace(0, 6, 6001)
    logs = scipy.stats.norm.logpdf(y, 0, np.hypot(taus, sd)[:, None]).sum(axis=1) - taus**2 / 2
    weights = np.exp(logs - logs.max())
    truth = {"tau": taus, "first": y[0] * taus**2 / (taus**2 + sd**2)}
    gains = []
    for model in (centred, non_centred):
        post = lm.infer(model, y, sd, transform=False, seed=1)
        assert_means(post, **{k: np.average(x, weights=weights) for k, x in truth.items()})
        num_steps = sum(chain.kernel.nuts.num_steps for chain in post.origin.chains[0].chains)
        gains.append(post.ess("tau") / num_steps)
    assert min(gains) > max(gains) / 3 > 0.01


def test_a_random_walk_is_guided_by_what_follows_it():
    def model(y):
        step, x = sample(lm.LogNormal(-1.5, 0.5)), 0.0
        for each in y:
            x = sample(Normal(x, step))
            observe(Normal(x, 1), each)
        return {"step": step}

    rng, steps = np.random.default_rng(1), np.geomspace(0.02, 2, 400)
    y, times = rng.normal(np.cumsum(rng.normal(0, 0.25, 150))), np.arange(1, 151)
    squares, axes = np.linalg.eigh(np.minimum.outer(times, times))
    variances = 1 + steps[:, None] ** 2 * squares
    logs = -((y @ axes) ** 2 / variances + np.log(variances)).sum(axis=1) / 2
    weights = np.exp(logs - logs.max() - 2 * (np.log(steps) + 1.5) ** 2)
    post = lm.infer(model, y, transform=False, seed=1)
    assert_means(post, step=np.average(steps, weights=weights))
    num_steps = sum(chain.kernel.nuts.num_steps for chain in post.origin.chains[0].chains)
    assert post.ess("step") > num_steps / 30


def test_a_smooth_gaussian_process_is_not_misguided():
    def model(times):
        length = sample(lm.LogNormal(-2, 0.3))
        cov = np.exp(-((times[:, None] - times) ** 2) / length) + 1e-6 * np.eye(len(times))
        observe(Normal(sample(lm.MultivariateNormal(0 * times, cov)), 0.3), np.sin(5 * times))
        return {"length": length}

    post = lm.infer(model, np.linspace(0, 1, 16), transform=False, seed=1)
    assert all(len(chain.kernel.nuts.metric.shifts) <= 1 for chain in post.origin.chains[0].chains)
    assert post.converged


def test_a_change_point_is_left_to_other_moves():
    def model(times, y):
        change, levels = sample(lm.Uniform(0, 1)), sample(Normal(0, 1), size=len(y))
        observe(Normal(levels + np.where(times > change, 2.0, 0.0), 1), y)
        return {"change": change}

    times = (np.arange(20) + 1) / 21
    y = np.random.default_rng(1).normal(2.0 * (times > 0.4), math.sqrt(2))
    changes = (np.arange(21) + 0.5) / 21
    weights = np.exp(-((y - 2.0 * (times > changes[:, None])) ** 2).sum(axis=1) / 4)
    post = lm.infer(model, times, y, transform=False, seed=1)
    assert_means(post, change=np.average(changes, weights=weights))
    assert used_nuts(post)
    assert post.origin.chains[0].chains[0].kernel.nuts.density.left_out


def slabs_by_branches(X, y):
    beta = np.array([sample(Normal(0, 1)) if sample(Bernoulli(0.2)) else 0.0 for _ in X.T])
    observe(Normal(X @ beta, sample(lm.LogNormal(0, 0.3))), y)
    return {"beta": beta, "used": beta != 0}


def slabs_by_arrays(X, y):
    used = sample(Bernoulli(0.2), size=X.shape[1])
    beta = used * sample(Normal(0, 1), size=X.shape[1])
    observe(Normal(X @ beta, sample(lm.LogNormal(0, 0.3))), y)
    return {"beta": beta, "used": used}


def sparse_data(rows, columns):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :4] @ [1.0, -0.5, 0.3, 0.2] + rng.normal(size=rows)


@pytest.mark.parametrize("model", [slabs_by_branches, slabs_by_arrays])
@pytest.mark.parametrize("transform", [True, False])
def test_spike_and_slab_matches_enumeration(model, transform):
    X, y = sparse_data(30, 10)
    patterns, sds = np.array(list(itertools.product([0, 1], repeat=10))), np.geomspace(0.3, 3, 80)
    weights, means = [], []
    for used in patterns:
        squares, axes = np.linalg.eigh((X * used) @ X.T)
        variances, rotated = squares + sds[:, None] ** 2, y @ axes
        logs = -(rotated**2 / variances + np.log(variances)).sum(axis=1) / 2
        own = np.exp(logs - np.log(sds) ** 2 / 0.18) * 0.25 ** used.sum()
        weights.append(own.sum())
        means.append((X * used).T @ axes @ np.average(rotated / variances, axis=0, weights=own))
    truth = {"used": np.average(patterns, 0, weights), "beta": np.average(means, 0, weights)}
    post = lm.infer(model, X, y, transform=transform, seed=1)
    assert_means(post, **{f"{k}[{j}]": x[j] for k, x in truth.items() for j in range(1, 10)})


def test_a_slab_has_one_scale_when_it_is_used_and_another_when_it_is_not():
    post = lm.infer(slabs_by_arrays, *sparse_data(1000, 12), transform=False, seed=1)
    kernels = [chain.kernel for chain in post.origin.chains[0].chains]
    assert not any(kernel.nuts.divergences for kernel in kernels)
    assert all(kernel.nuts.num_steps < 10 * kernel.nuts.trajectories for kernel in kernels)


def test_idleness_goes_by_the_other_choices_and_not_by_the_position():
    def model():
        used, b, c = sample(Bernoulli(0.5)), sample(Normal(0, 1)), sample(Normal(0, 1))
        factor(-((used * b - 1) ** 2) - max(c - 0.5, 0.0))

    def work():
        engine, seen = Engine(Model(model, ()), True), set()
        walker, density = new_walker(model, 1), LogDensity(runner_for(engine.compiled))
        for _ in range(30):
            walker.hold_nothing()
            assert walker.evaluate() and density.locate(walker.proposed)
            (inactivity := InactiveChoices()).look(density)
            seen.add((walker.proposed.values[0], *inactivity.inactive))
        assert seen == {(0, 1, 1), (1, 0, 1)}

    on_deep_stack(work)


@pytest.mark.slow
@pytest.mark.parametrize("model", [slabs_by_branches, slabs_by_arrays])
def test_a_hundred_spikes_and_slabs_converge(model):
    post = lm.infer(model, *sparse_data(300, 100), seed=1)
    assert post.converged, str(post)
    assert (
        post.mean("used[1]") > 0.9 > 0.1 > np.mean([post.mean(f"used[{j}]") for j in range(4, 100)])
    )


@short_run
def test_one_seed_gives_the_same_draws_on_any_number_of_workers():
    data = large.intercepts_data(2000, 50).values()
    one, two = (lm.infer(large.intercepts, *data, draws=100, workers=n, seed=1) for n in (1, 2))
    assert used_nuts(one)
    np.testing.assert_array_equal(one["tau"], two["tau"])
