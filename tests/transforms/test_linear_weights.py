"""Integrated weights and conditional draws, against dense algebra and quadrature."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from checking import TOLERANCE, assert_means, problem
from integrating import marginal_traces, propose
from scipy import integrate, stats

import lazymc as lm
from lazymc import Normal, Uniform, observe, sample
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.transforms.conjugacy.elimination import draw
from lazymc.transforms.conjugacy.marginal import Marginal
from lazymc.transforms.conjugacy.marginalising import Marginalising, chooser


def integrating(function, *args, labels):
    run = Marginalising(chooses=chooser(frozenset((name, Normal) for name in labels)))
    Model(function, args).value(run)
    run.integrate()
    return run, run.factors


@dataclass(frozen=True)
class Node:
    """A normal whose mean is affine in earlier choices. It is observed if `y` is not NaN."""

    parents: list[int]
    slopes: list[float]
    offset: float
    sd: float
    y: float


def network(nodes):
    xs = [sample(Normal(1.0, 2.0), name="x")]
    for node in nodes:
        mean = node.offset
        for parent, slope in zip(node.parents, node.slopes):
            mean = mean + slope * xs[parent] if slope > 0 else -(xs[parent] / (-1 / slope) - mean)
        if math.isnan(node.y):
            xs.append(sample(Normal(mean, node.sd), name="x"))
        else:
            observe(Normal(mean, node.sd), node.y)
    return xs


def random_network(seed):
    """Sparse or dense, with repeated parents, separate blocks and observations of nothing."""
    rng = np.random.default_rng(seed)
    nodes, count, most = [Node([0], [1.0], 0.0, 1.0, 0.5)], 1, rng.choice([2, 3, 8, 20])
    for _ in range(rng.integers(1, 60)):
        parents = rng.integers(count, size=rng.integers(most)).tolist()
        y = rng.normal() if rng.random() < 0.5 else math.nan
        slopes = rng.normal(0, 0.7 if most < 9 else 0.3, len(parents)).tolist()
        nodes.append(Node(parents, slopes, rng.normal(), rng.uniform(0.2, 2), y))
        count += math.isnan(y)
    return nodes


def solve_densely(nodes):
    """The log evidence, and the mean and covariance of the choices, from the joint covariance."""
    size = len(nodes) + 1
    means, loadings, latent, seen = np.zeros(size), np.zeros((size, size)), [0], []
    means[0], loadings[0, 0] = 1.0, 2.0
    for i, node in enumerate(nodes, start=1):
        parents = [latent[parent] for parent in node.parents]
        means[i] = node.offset + np.dot(node.slopes, means[parents])
        loadings[i] = np.dot(node.slopes, loadings[parents])
        loadings[i, i] = node.sd
        (latent if math.isnan(node.y) else seen).append(i)
    cov, ys = loadings @ loadings.T, np.array([nodes[i - 1].y for i in seen])
    own, cross = cov[np.ix_(seen, seen)], cov[np.ix_(seen, latent)]
    gain = np.linalg.solve(own, cross).T
    return (
        stats.multivariate_normal(means[seen], own).logpdf(ys),
        means[latent] + gain @ (ys - means[seen]),
        cov[np.ix_(latent, latent)] - gain @ cross,
    )


@pytest.mark.parametrize("seed", range(30))
def test_a_generated_network_has_the_weight_of_its_joint_normal(seed):
    nodes = random_network(seed)
    for trace in marginal_traces(network, nodes):
        assert not trace.values
        assert trace.logw == pytest.approx(solve_densely(nodes)[0], rel=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_a_draw_is_the_right_linear_function_of_its_noise(seed):
    nodes = random_network(seed)
    _, mean, cov = solve_densely(nodes)
    run, factors = integrating(network, nodes, labels={"x"})
    own, count = [factors.ranks[hole.variable] for hole in run.holes], len(factors.ranks)
    rows = np.eye(count + 1, count).tolist()
    for noise in rows:
        draw(factors, noise)
    centre = np.array(rows)[-1, own]
    root = np.array(rows)[:-1, own] - centre
    assert centre == pytest.approx(mean, abs=1e-8)
    assert root.T @ root == pytest.approx(cov, abs=1e-8)


def test_the_draws_of_a_network_are_exact_and_independent():
    nodes = random_network(3)
    _, mean, cov = solve_densely(nodes)
    post = lm.infer(network, nodes, draws=2000, seed=1, native=True)
    assert [move.move for move in post.draws.acceptance] == ["exact draws"]
    xs = np.stack([post[f"value[{i}]"].ravel() for i in range(len(mean))])
    white = np.linalg.solve(np.linalg.cholesky(cov), xs - mean[:, None])
    error = 1 / math.sqrt(xs.shape[1])
    assert np.abs(white.mean(axis=1)).max() < TOLERANCE * error
    assert np.abs(np.cov(white) - np.eye(len(mean))).max() < TOLERANCE * math.sqrt(2) * error
    assert np.abs((white[:, 1:] * white[:, :-1]).mean(axis=1)).max() < TOLERANCE * error


def test_a_weight_that_depends_on_other_choices_equals_quadrature():
    def model(ys):
        u = sample(Uniform(0.5, 2))
        x = sample(Normal(u, math.sqrt(u)))
        observe(Normal(x * math.sin(u) - 1, u), ys)
        lm.factor(-u)

    ys = [0.3, -1.0, 2.0]
    for trace in marginal_traces(model, ys):
        (u,) = trace.values

        def joint(x, u=u):
            likelihood = stats.norm.pdf(ys, x * math.sin(u) - 1, u).prod()
            return stats.norm.pdf(x, u, math.sqrt(u)) * likelihood * math.exp(-u)

        assert trace.logw == pytest.approx(math.log(integrate.quad(joint, -15, 15)[0]), rel=1e-7)


def test_a_kept_draw_uses_the_draw_of_a_proposal_only_if_that_was_accepted():
    def model():
        scale = sample(Uniform(1, 2))
        x = sample(Normal(0, 1))
        observe(Normal(scale * x, 1e-6), 1.0)

    def described():
        walker.run.describing, work = True, walker.run.work
        walker.repeat()
        walker.run.describing = False
        assert math.prod(walker.proposed.values) == pytest.approx(1, abs=1e-5)
        assert walker.proposed.values[0] == walker.current.values[0]
        return walker.proposed.values[1], walker.run.work - work

    marginal = Marginal(model, (), (), (), model, chooser(frozenset({("x", Normal)})))
    walker = Walker(replace(marginal, as_written=Model(model, ())), Rng(1), Run(recording=True))
    propose(walker)
    walker.accept()
    (first, cheap), (second, dear) = described(), described()
    propose(walker)
    assert first != second != described()[0]
    assert cheap < dear


def test_a_small_hierarchy_is_integrated_out():
    model, args = problem("eight_schools")
    assert "Integrated out: `mu`, `z`." in str(lm.explain(model, *args))


def test_arrays_have_the_weight_of_their_joint_normal():
    def mean_of(a, beta, effects, design, groups):
        extra = beta[1:].sum() - effects.mean() + beta @ design[0] - beta[-1] / 2
        return a + design @ beta + 2 * effects[groups] - extra * design[:, 0] / 3

    def model(design, groups, sds, ys):
        a = sample(Normal(0, 1))
        beta = sample(Normal(0, 1), size=design.shape[1])
        effects = sample(Normal(np.zeros(4), 1.0))
        observe(Normal(mean_of(a, beta, effects, design, groups), sds), ys)

    rng = np.random.default_rng(1)
    design, groups = rng.normal(size=(9, 3)), rng.integers(4, size=9)
    sds, ys = rng.uniform(0.5, 1, 9), rng.normal(size=9)
    loadings = np.array([mean_of(x[0], x[1:4], x[4:], design, groups) for x in np.eye(8)])
    truth = stats.multivariate_normal(np.zeros(9), loadings.T @ loadings + np.diag(sds**2))
    for trace in marginal_traces(model, design, groups, sds, ys):
        assert not trace.values
        assert trace.logw == pytest.approx(truth.logpdf(ys), rel=1e-9)


def test_processes_have_the_weight_of_their_covariance():
    def model(ts, ys):
        w, g = lm.wiener(), lm.gaussian_process(lambda s, t: math.exp(-((s - t) ** 2)))
        parity = lm.mem(lambda odd: sample(Normal(0, 2)))
        observe(Normal(w(ts[:9]) + g(ts[:9]), 0.2), ys[:9])
        for i in range(9, len(ts)):
            observe(Normal(w(ts[i]) + g(ts[i]) + parity(i % 2), 0.2), ys[i])

    rng = np.random.default_rng(2)
    ts, ys, odd = rng.uniform(0, 3, 25), rng.normal(size=25), np.arange(25) % 2
    cov = np.minimum.outer(ts, ts) + np.exp(-(np.subtract.outer(ts, ts) ** 2))
    cov[9:, 9:] += 4 * np.equal.outer(odd, odd)[9:, 9:]
    cov += 0.04 * np.eye(25)
    for trace in marginal_traces(model, ts, ys):
        assert not trace.values
        assert trace.logw == pytest.approx(stats.multivariate_normal(cov=cov).logpdf(ys), rel=1e-6)


def test_precise_data_on_an_uncentred_predictor_lose_nothing():
    def model(xs, ys):
        a, b = sample(Normal(0, 1e12)), sample(Normal(0, 1e12))
        observe(Normal(a + b * xs, 1e-4), ys)
        return {"b": b}

    steps = np.arange(-2.0, 3.0)
    post = lm.infer(model, 1e9 + steps, 2 * steps, seed=1, native=True)
    sd = 1e-4 / math.sqrt(10)
    assert abs(post.mean("b") - 2) < TOLERANCE * post.mcse("b")
    assert post["b"].std() == pytest.approx(sd, rel=0.1)


def local_level(count):
    drift, level = sample(Normal(0, 1)), sample(Normal(0, 1))
    for _ in range(count):
        level = sample(Normal(level + drift, 0.3))
        observe(Normal(level, 1), 0.5)


def increments(count):
    level = sample(Normal(0, 1))
    for _ in range(count):
        level = sample(Normal(0.1, 0.3), name="drift") + 0.9 * level
        observe(Normal(level, 1), 0.5)
    return {"level": level}


def test_a_walk_of_increments_agrees_with_a_kalman_filter():
    mean, variance, logw = 0.0, 1.0, 0.0
    for _ in range(100):
        mean, variance = 0.1 + 0.9 * mean, 0.09 + 0.81 * variance
        logw += stats.norm.logpdf(0.5, mean, math.sqrt(variance + 1))
        mean, variance = (mean + 0.5 * variance) / (variance + 1), variance / (variance + 1)
    for trace in marginal_traces(increments, 100):
        assert trace.logw == pytest.approx(logw, rel=1e-9)
    post = lm.infer(increments, 100, draws=1000, seed=1, native=True)
    squares = post.map(lambda value: value | {"square": (value["level"] - mean) ** 2})
    assert_means(squares, level=mean, square=variance)


def late_hub(count):
    effects = sample(Normal(0, 1), size=count)
    level = sample(Normal(0, 1))
    observe(Normal(level + effects, 1), np.zeros(count))


def long_sum(count):
    observe(Normal(sum(sample(Normal(0, 1), name="level") for _ in range(count)), 1), 0.0)


@pytest.mark.parametrize("model", [local_level, increments, late_hub, long_sum])
def test_sparse_models_take_linear_time_and_memory(model):
    def cost(count):
        run, factors = integrating(model, count, labels={"level", "drift", "effects"})
        return np.array([factors.operations, run.system.size(), run.work])

    assert (cost(4000) < 11 * cost(400)).all()


def test_flat_coefficients_have_the_posterior_of_least_squares():
    def model(design, ys):
        intercept, beta = sample(lm.Flat()), sample(lm.Flat(), size=2)
        observe(Normal(intercept + np.dot(design, beta) + np.sum(beta) - np.mean(beta), 0.5), ys)
        return {"intercept": intercept, "first": beta[0]}

    rng = np.random.default_rng(1)
    design, ys = rng.normal(size=(8, 2)), rng.normal(size=8)
    full = np.c_[np.ones(8), design + 0.5]
    best, (residual,), *_ = np.linalg.lstsq(full, ys)
    log_volume = -0.5 * np.linalg.slogdet(full.T @ full / (2 * math.pi * 0.25))[1]
    logw = 8 * stats.norm.logpdf(0, 0, 0.5) - residual / 0.5 + log_volume
    for trace in marginal_traces(model, design, ys):
        assert not trace.values
        assert trace.logw == pytest.approx(logw, rel=1e-9)
    post = lm.infer(model, design, ys, seed=1, native=True)
    assert [move.move for move in post.draws.acceptance] == ["exact draws"]
    assert_means(post, intercept=best[0], first=best[1])
    sd = 0.5 * math.sqrt(np.linalg.inv(full.T @ full)[1, 1])
    assert post["first"].std() == pytest.approx(sd, rel=0.1)


def test_terms_that_are_switched_off_keep_the_weight_and_cost_nothing():
    def model(on, design, ys):
        observe(Normal(design @ (on * sample(Normal(1, 2), size=len(on), name="b")), 0.5), ys)

    rng = np.random.default_rng(1)
    design, ys, costs = rng.normal(size=(30, 40)), rng.normal(size=30), []
    for count in (0, 3, 40):
        on = np.arange(40)[::-1] < count
        cov = 4 * (design * on) @ design.T + 0.25 * np.eye(30)
        run, factors = integrating(model, on, design, ys, labels={"b"})
        assert run.new.logw == pytest.approx(stats.multivariate_normal(design @ on, cov).logpdf(ys))
        costs.append(factors.operations + run.system.size())
    assert costs[1] < costs[2] / 10
