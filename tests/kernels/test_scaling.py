"""Messages as scaled probabilities are those that logarithms give."""

import math

import numpy as np
import pytest
from both_speeds import natively
from scipy.special import softmax
from slopes import assert_right_gradient, densities

from lazymc import Categorical, Normal, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import listing_of
from lazymc.kernels.gibbs.dependence import factor_graph
from lazymc.kernels.gibbs.discrete_marginal import discrete_marginal
from lazymc.kernels.gibbs.elimination import Factor, elimination_of
from lazymc.kernels.gibbs.scaling import pass_scaled
from lazymc.language.model import Model


def forest(spread, zeros, seed=0):
    """A chain with a side branch and a second chain, in which some moves are impossible."""
    rng, sizes = np.random.default_rng(seed), np.full(60, 3)
    pairs = [(i, i + 1) for i in range(59) if i not in (29, 44)] + [(10, 30)]
    factors = [Factor(9 * k, pair, (3, 1)) for k, pair in enumerate(pairs)]
    plan = elimination_of(factors, sizes, 9 * len(pairs), math.inf)
    moves = rng.normal(0, spread, (len(pairs), 3, 3))
    if zeros:
        moves[:, [1, 2, 2], [0, 0, 1]] = -math.inf
        moves[20, 2, 2] = -math.inf
    return plan, np.append(moves, np.zeros(plan.size - moves.size))


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("spread", [1, 8, 60, 1000])
def test_scaled_messages_are_right_as_far_as_they_go(spread, zeros):
    plan, table = forest(spread, zeros)
    assert plan.scaled_cells
    with np.errstate(all="ignore"):
        plan.log_total(expected := table.copy())
        done = pass_scaled(plan, table)
    end = sum(bucket.rows for bucket in plan.buckets[:done]) + plan.buckets[0].message
    np.testing.assert_allclose(table[:end], expected[:end], rtol=1e-12, atol=1e-12)
    assert done == len(plan.buckets) or spread > 1


def total(plan, table):
    return plan.log_total(table.copy())


@pytest.mark.slow
@pytest.mark.parametrize("spread", [1, 30, 1000])
def test_compiled_code_goes_on_in_logarithms(spread):
    plan, table = forest(spread, True)
    with np.errstate(all="ignore"):
        assert natively(total, plan, table)[0] == pytest.approx(total(plan, table), rel=1e-12)


def switching(ys, sharpness):
    """Three states, and a second chain that hangs from the first."""
    means = sample(Normal(np.arange(3.0), 0.3))
    moves = [
        softmax(sharpness * (np.arange(3) == k) + sample(Normal(0, 1), size=3)) for k in range(3)
    ]
    state = fork = sample(Categorical([1, 2, 3]))
    for t, y in enumerate(ys):
        state = sample(Categorical(moves[fork if t == 20 else state]))
        fork = state if t == 9 else fork
        observe(Normal(means[state], 2 / sharpness), y)


@pytest.mark.slow
@pytest.mark.parametrize("sharpness", [2.0, 200.0], ids=["scaled", "in logarithms"])
def test_the_tape_of_a_summed_chain(sharpness):
    ys = np.random.default_rng(0).normal(np.arange(32) // 5 % 3, 0.01)
    model = Model(switching, (ys, sharpness))
    summed = on_deep_stack(lambda: discrete_marginal(model, switching, factor_graph(model)))
    assert_right_gradient(summed, points=3, reach=0.1)
    text = str(on_deep_stack(lambda: listing_of(densities(summed)[0])))
    assert (text.count("= log ") > len(ys)) == (sharpness > 100)
