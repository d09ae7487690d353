"""Labels are summed out where a count decides how many values they have."""

import itertools
import math

import numpy as np
import pytest
from checking import assert_means
from invariance import plant
from scipy import special, stats

import lazymc as lm
from lazymc import Bernoulli, Categorical, Dirichlet, DiscreteUniform, Normal, observe, sample
from lazymc.kernels.gibbs import dependence, numbering, tables
from lazymc.kernels.gibbs.discrete_marginal import discrete_marginal
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.agreement import MisreadGraph

YS = np.random.default_rng(2).normal(np.tile([-1.0, 1.0], 9), 0.7)


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr(dependence.Search, "compile", lambda self: None)


def summed(function, *args):
    model = Model(function, args)
    graph = dependence.factor_graph(model)
    return graph and discrete_marginal(model, function, graph)


def log_mixture(weights, means, ys):
    return np.log(stats.norm.pdf(ys[:, None], means) @ weights).sum()


# Each spelling returns a function that gives the log of its sum over the labels.


def in_a_loop(ys, most=12):
    k = sample(DiscreteUniform(1, most))
    weights, means = sample(Dirichlet(np.ones(k))), sample(Normal(0, 2), size=k)
    for y in ys:
        observe(Normal(means[sample(Categorical(weights))], 1), y)
    return lambda: log_mixture(weights, means, ys)


def labels_first(ys):
    k = 1 + sample(lm.Poisson(2))
    labels = sample(DiscreteUniform(1, k), size=len(ys))
    means = sample(Normal(0, 2), size=k)
    observe(Normal(means[labels - 1], 1), ys)
    return lambda: log_mixture(np.full(k, 1 / k), means, ys)


def counted_by_flips(ys):
    means = [sample(Normal(0, 2))]
    while sample(Bernoulli(0.6)):
        means.append(sample(Normal(3 * sample(Bernoulli(0.5)), 2)))
    for y in ys:
        observe(Normal(means[sample(Categorical(logits=np.array(means)))], 1), y)
    return lambda: log_mixture(special.softmax(means), means, ys)


def with_outliers(ys):
    k = sample(DiscreteUniform(1, 4))
    weights, means = sample(Dirichlet(np.ones(k))), sample(Normal(0, 2), size=k)
    for y in ys:
        observe(
            Normal(5.0 if sample(Bernoulli(0.1)) else means[sample(Categorical(weights))], 1), y
        )
    return lambda: log_mixture(np.append(0.9 * weights, 0.1), np.append(means, 5.0), ys)


def in_groups(ys):
    k = sample(DiscreteUniform(1, 4))
    weights, means = sample(Dirichlet(np.ones(k))), sample(Normal(0, 2), size=(k, 2))
    rows = np.column_stack([ys, ys[::-1]])
    for row in rows:
        observe(Normal(means[sample(Categorical(weights))], 1), row)
    return lambda: np.log(stats.norm.pdf(rows[:, None], means).prod(2) @ weights).sum()


def in_a_chain(ys):
    k, z = sample(DiscreteUniform(1, 4)), 0
    moves = [sample(Dirichlet(np.ones(k))) for _ in range(k)]
    means = sample(Normal(0, 2), size=k)
    for y in ys:
        z = sample(Categorical(moves[z]))
        observe(Normal(means[z], 1), y)

    def forward():
        masses = np.eye(k)[0]
        for y in ys:
            masses = masses @ np.array(moves) * stats.norm.pdf(y, means)
        return math.log(masses.sum())

    return forward


@pytest.mark.parametrize(
    "spelling", [in_a_loop, labels_first, counted_by_flips, with_outliers, in_groups, in_a_chain]
)
def test_the_weight_is_the_sum_over_the_labels_at_each_count(interpreted, spelling):
    model, lengths = summed(spelling, YS), set()
    for key in range(20, 32):
        model(run := Run(key=key))
        whole = Run(key=key)
        assert run.new.logw == pytest.approx(Model(spelling, (YS,)).value(whole)(), abs=1e-9)
        assert len(run.new.values) <= len(whole.new.values) - len(YS)
        lengths.add(len(run.new.values))
    assert len(lengths) >= 3


def test_a_count_may_pass_the_usual_limit_of_a_site(interpreted):
    model = summed(in_a_loop, YS, 90)
    key = next(key for key in itertools.count() if count_at(key, 90) > 70)
    model(run := Run(key=key))
    assert run.new.logw == pytest.approx(Model(in_a_loop, (YS, 90)).value(Run(key=key))())


def count_at(key, most):
    Model(in_a_loop, (YS[:0], most)).value(run := Run(key=key))
    return run.new.values[0]


def test_a_count_beyond_the_largest_tables_stops_the_summed_model(interpreted):
    model = summed(in_a_loop, YS)
    del model.blocks[3:]
    with pytest.raises(MisreadGraph):
        model(Run(key=next(key for key in itertools.count() if count_at(key, 12) > 3)))


def test_masses_that_are_wrongly_reused_are_caught(interpreted, monkeypatch):
    model = summed(in_a_chain, YS)
    plant(monkeypatch, tables.TableRun.repeats, "probs[k] == before[k]", "True")
    with pytest.raises(MisreadGraph):
        for key in range(8):
            model(Run(key=key, describing=True))


def test_labels_that_are_alike_only_in_stretches_are_summed_rightly(interpreted):
    def model(ys):
        shift = sample(Normal(0, 1))
        for count, size in [(18, 2), (1, 3), (18, 3), (17, 2)]:
            labels = sample(Categorical(np.arange(size) + 1.0), size=count)
            observe(Normal(labels + shift, 1), ys[:count])

    made = summed(model, YS)
    made(run := Run(key=1))
    weights = {2: np.array([1, 2]) / 3, 3: np.array([1, 2, 3]) / 6}
    expected = sum(
        log_mixture(weights[size], np.arange(size) + run.new.values[0], YS[:count])
        for count, size in [(18, 2), (1, 3), (18, 3), (17, 2)]
    )
    assert (made.block.elimination.stretches >= 16).any()
    assert run.new.logw == pytest.approx(expected)


def padded(ys):
    k = sample(DiscreteUniform(1, 4))
    means = sample(Normal(0, 2), size=4)
    observe(Normal(means[sample(DiscreteUniform(0, k - 1), size=len(ys))], 1), ys)


def growing(ys):
    means = [sample(Normal(0, 2))]
    for y in ys:
        z = sample(DiscreteUniform(0, len(means)))
        means += [sample(Normal(0, 2))] if z == len(means) else []
        observe(Normal(means[z], 1), y)


@pytest.mark.parametrize("model", [padded, growing])
def test_other_models_with_varying_sizes_keep_no_count(model):
    assert numbering.resized(Model(model, (YS,))) is None


def equal_shares(ys):
    k = sample(DiscreteUniform(1, 3))
    means = sample(Normal(0, 2), size=k)
    labels = sample(DiscreteUniform(0, k - 1), size=len(ys))
    observe(Normal(means[labels], 1), ys)
    return {"k": k, "first": means[labels[0]]}


def test_the_posterior_is_that_of_quadrature():
    grid, masses, firsts = np.linspace(-8, 8, 65), [], []
    for k in (1, 2, 3):
        points = np.array(list(itertools.product(range(len(grid)), repeat=k)))
        densities = stats.norm.pdf(YS[:, None], grid)
        priors = (stats.norm.pdf(grid, 0, 2) * (grid[1] - grid[0]))[points].prod(1)
        joint = priors * math.prod(row[points].mean(1) for row in densities)
        first = (densities[0] * grid)[points].sum(1) / densities[0][points].sum(1)
        masses.append(joint.sum())
        firsts.append(joint @ first)
    post = lm.infer(equal_shares, YS, seed=1)
    assert "number of values varies" in str(post.origin.chains[0].engine.notes)
    assert_means(post, k=np.dot(masses, [1, 2, 3]) / sum(masses), first=sum(firsts) / sum(masses))
