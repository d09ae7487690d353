"""Labels that are summed out leave the posterior as it is."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_means
from integrating import propose
from invariance import plant
from scipy import special, stats

import lazymc as lm
from lazymc import Bernoulli, Categorical, Normal, Uniform, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.inference.planning.transformations import transformed
from lazymc.kernels.gibbs import tables
from lazymc.language.model import Model
from lazymc.transforms.agreement import MisreadGraph

YS = np.random.default_rng(1).normal([0.0, 2.0, 0.0] * 40).tolist()


def mixture(ys):
    """An iteration has one choice or two, one path has weight zero, and a weight follows."""
    share, labels = sample(Uniform(0, 1)), []
    for y in ys:
        label = 1 + sample(Categorical([3, 1, 1])) if sample(Bernoulli(share)) else 0
        lm.condition(label < 3)
        observe(Normal(2.0 * label, 1), y)
        labels.append(label)
    lm.factor(-5 * share)
    return {"share": share, "first": labels[0] == 0, "zeros": labels.count(0)}


def masses(share):
    """Of each point and label."""
    priors = [1 - share, 0.6 * share, 0.2 * share]
    return priors * stats.norm.pdf(np.array(YS)[:, None], [0, 2, 4])


def log_weight(share):
    return np.log(masses(share).sum(axis=1)).sum() - 5 * share


def zero_chances(share):
    return masses(share)[:, 0] / masses(share).sum(axis=1)


def test_the_posterior_is_that_of_quadrature():
    shares = np.linspace(0.001, 0.999, 300)
    logs = np.array([log_weight(share) for share in shares])
    chances, zeros = np.exp(logs - logs.max()), np.array([zero_chances(x) for x in shares])
    chances /= chances.sum()
    assert "Summed out" in str(lm.explain(mixture, YS))
    assert_means(
        lm.infer(mixture, YS, seed=1),
        share=chances @ shares,
        first=chances @ zeros[:, 0],
        zeros=chances @ zeros.sum(axis=1),
    )


def test_weights_and_labels_are_right_and_a_planted_bug_is_caught(monkeypatch):
    model, _ = on_deep_stack(lambda: transformed(Model(mixture, (YS,))))

    def errors():
        walker = Engine(model, False).walker(1)
        propose(walker)
        walker.accept()
        (share,), surplus = walker.current.values, 0.0
        walker.run.describing, chances = True, zero_chances(share)
        for _ in range(10):
            walker.repeat()
            surplus += walker.proposed.numbers[-1] - chances.sum()
        spread = math.sqrt(10 * chances @ (1 - chances))
        return abs(walker.current.logw - log_weight(share)), abs(surplus) / spread

    weight, labels = errors()
    assert weight < 1e-9
    assert labels < TOLERANCE
    plant(monkeypatch, tables.TableRun.at_empty_site, "-math.inf", "0.0")
    with pytest.raises(MisreadGraph):
        errors()


def test_many_parameters_get_gradients():
    def model(ys):
        slopes = sample(Normal(0, 0.3), size=12)
        for i, y in enumerate(ys):
            observe(Normal(slopes[i % 12] + 2.0 * sample(Bernoulli(0.3)), 1), y)
        return {"first": slopes[0], "second": slopes[1]}

    grid, ys = np.linspace(-2, 2, 400), np.reshape(YS, (-1, 12, 1))
    logs = np.log(0.7 * stats.norm.pdf(ys, grid) + 0.3 * stats.norm.pdf(ys, grid + 2)).sum(0)
    first, second = special.softmax(logs - grid**2 / 0.18, axis=1)[:2] @ grid
    post = lm.infer(model, YS, seed=1)
    (sampler, *_) = post.origin.chains
    assert "Summed out" in str(sampler.engine.notes)
    assert all(chain.kernel.nuts.density.taped for chain in sampler.chains)
    assert_means(post, first=first, second=second)


def nearly_exchangeable(ys):
    a, b = sample(Normal(0, 5), name="a"), sample(Normal(0, 5), name="b")
    for y in ys:
        observe(Normal(b if sample(Bernoulli(0.52)) else a, 1), y)
    return min(a, b)


@pytest.mark.parametrize("count", [200, 70])
def test_orders_of_components_that_are_nearly_alike_both_count(count):
    ys = np.random.default_rng(0).normal([-1.2] * count + [1.2] * count)
    grid = np.linspace(-2, 2, 100)
    densities = stats.norm.pdf(ys, grid[:, None])
    logs = np.log(0.48 * densities[:, None] + 0.52 * densities).sum(axis=2)
    chances = special.softmax(logs - np.add.outer(grid**2, grid**2) / 50)
    post = lm.infer(nearly_exchangeable, ys, init={"a": -1.2, "b": 1.2}, seed=1)
    assert_means(post, value=(chances * np.minimum.outer(grid, grid)).sum())
