"""Labellings that only their priors tell apart get their due, and others get no move."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checking import TOLERANCE, assert_means
from invariance import drift, plant
from scipy import special, stats

import lazymc as lm
from lazymc import Bernoulli, Beta, Normal, observe, sample
from lazymc.inference.driver import workers
from lazymc.inference.execution.engine import Engine
from lazymc.inference.symmetries.columns import Numbering
from lazymc.inference.symmetries.groups import Axis, Flips, Labels, Permutations, Reflection
from lazymc.inference.symmetries.near_symmetries import relabellings
from lazymc.inference.symmetries.neighbours import Neighbours
from lazymc.kernels.relabelling import Relabel
from lazymc.language.model import Model

YS = np.random.default_rng(0).normal([-3.0] * 30 + [3.0] * 30)
START = {"a": -3.0, "b": 3.0}


def leaning(gap):
    a, b = sample(Normal(-gap, 3), name="a"), sample(Normal(gap, 3), name="b")
    observe(lm.MixtureOf([Normal(a, 1), Normal(b, 1)]), YS)
    return {"a": a}


def test_each_order_gets_its_mass():
    grid = np.linspace(-4.5, 4.5, 181)
    densities = stats.norm.pdf(YS, grid[:, None])
    logs = np.log(densities[:, None] + densities).sum(axis=2)
    chances = special.softmax(logs - np.add.outer((grid + 1) ** 2, (grid - 1) ** 2) / 18)
    post = lm.infer(leaning, 1.0, init=START, seed=1, workers=1)
    assert_means(post, a=chances.sum(axis=1) @ grid)
    assert post.origin.chains[0].chains[0].relabel and not post.draws.arbitrary


def test_an_executor_compiles_the_step_again_for_the_new_moves():
    with ThreadPoolExecutor(1) as executor:
        post = lm.infer(leaning, 1.0, init=START, seed=1, executor=executor)
    (engine,) = workers._engines.values()
    assert post.converged and not any(x.abandoned for x in engine.steppers.values())


def test_priors_that_settle_the_order_get_no_move():
    post = lm.infer(leaning, 30.0, init=START, seed=1, workers=1)
    assert post.converged and not post.origin.chains[0].chains[0].relabel


def lopsided():
    p = sample(Beta(2, 3))
    means = sample(Normal(np.array([-0.5, 1.0]), 1))
    z = sample(Bernoulli(p))
    lm.factor(-0.1 * means[int(z)] ** 2)
    return {"p": p, "first": means[0], "second": means[1], "z": z}


def moves():
    engine = Engine(Model(lopsided, ()), False)
    near = Neighbours(engine, Numbering().survey(engine.model, [0.5, 0.1, 0.2, 1.0]), 1.0)
    means = Axis((1,), (2,), (0,))
    swap = Permutations((Reflection((0,), 0.5), means, Labels((2,), 0)), 2)
    return [*relabellings(near, swap), *relabellings(near, Flips((means,)))]


def test_the_moves_are_the_swap_and_the_flips():
    swap, *flips = moves()
    assert swap.sources == [swap.targets[i] for i in (0, 2, 1)] and len(swap.labels) == 1
    assert (swap.scales, swap.shifts) == ([-1, 1, 1], [1, 0, 0])
    assert [(x.targets, x.scales) for x in flips] == [([at], [-1]) for at in swap.targets[1:]]


@pytest.mark.parametrize("planted", [False, True])
def test_exact_draws_stay_exact(planted, monkeypatch):
    if planted:
        plant(monkeypatch, Relabel.step, "walker.decide(log_ratio)", "walker.decide(0.0)")
    assert (drift(lopsided, Relabel(moves(), 2.0), steps=2, count=700) > TOLERANCE) == planted
