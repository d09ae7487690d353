"""Tempering and leaps leave the posterior as it is, and cross what their kernels cannot."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from checking import TOLERANCE, assert_matches_reference, assert_means, problem, short_run

import lazymc as lm
from lazymc import DiscreteUniform, Flat, Normal, Uniform, observe, sample
from lazymc.inference.arguments import options
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.kernels.moves.mode_jump import Approximation, ModeJump
from lazymc.kernels.tempered import respace

WALK = lm.Cycle(lm.SingleSite(), lm.RandomWalk(0.5))


@pytest.mark.parametrize("name", ["geometric_depth", "branch_support", "rectangle"])
def test_changes_of_dimension_and_support(name):
    model, args = problem(name)
    post = lm.infer(model, *args, kernel=lm.Tempered(WALK), ess=3000, seed=1, native=True)
    assert_matches_reference(name, post)


def test_weight_zero_stays_zero_and_values_stay_in_their_support():
    def model():
        n = sample(DiscreteUniform(1, 3))
        k = sample(DiscreteUniform(1, n))
        lm.condition(k != 2)
        lm.factor(math.log(n))
        return {"n": n, "allowed": k != 2 and k <= n}

    post = lm.infer(model, kernel=lm.Tempered(WALK), ess=4000, seed=2, native=True)
    assert np.all(post["allowed"])
    assert_means(post, n=9 / 4)


def test_short_steps_cross_a_deep_valley():
    model, _ = problem("bimodal")
    post = lm.infer(model, kernel=lm.Tempered(lm.RandomWalk(0.5)), init={"x": -4.0}, seed=3)
    assert_matches_reference("bimodal", post)


def test_an_unbounded_flat_stays_proper_on_the_hot_rungs():
    def model():
        x, sd = sample(Flat()), sample(Flat(low=0))
        observe(Normal(x, 1), 3.0)
        observe(lm.Gamma(3, rate=1), sd)
        return {"x": x, "sd": sd}

    post = lm.infer(model, kernel=lm.Tempered(WALK), ess=4000, seed=4, native=True)
    assert_means(post, x=3, sd=3)


def test_the_tuned_ladder_refuses_swaps_evenly_and_reaches_a_needle():
    betas, offset = np.array([0.0, 0.01, 0.1, 1.0]), 1e-6
    for _ in range(5):  # about what a normal likelihood gives
        refusals = np.tanh(np.diff(np.log1p(betas / offset)) / 3)
        betas = np.array(respace(betas, refusals, 1 / offset, resize=True)[0])
    assert (betas[0], betas[-1]) == (0, 1)
    assert np.ptp(refusals) < 0.02 and 0.3 < refusals.mean() < 0.5


def test_a_chain_repeats_its_state_unless_a_step_is_accepted():
    model, args = problem("geometric_depth")
    kernel = lm.Tempered(WALK, rungs=3)
    steps = list(itertools.islice(lm.chain(model, *args, kernel=kernel, seed=5, native=False), 300))
    assert all(b.accepted or a.value == b.value for a, b in itertools.pairwise(steps))
    assert all(step.logw == Normal(step.value["total"], 0.5).log_prob(6.0) for step in steps)


@pytest.mark.parametrize("args", [(lm.SingleSite,), (WALK, 1), (WALK, 2.5)])
def test_senseless_settings_are_refused(args):
    with pytest.raises(ValueError, match="Tempered"):
        lm.Tempered(*args)


def standard_errors_off(kernel):
    post = lm.infer(one_or_two, kernel=kernel, draws=20_000, seed=6, native=True)
    assert post.mcse("two") < 0.01
    return abs(post.mean("two") - TWO) / post.mcse("two")


def one_or_two():
    """Whether there is a second choice depends on a continuous one."""
    x = sample(Uniform(0, 1))
    if x > 0.6:
        observe(Normal(sample(Normal(0, 1)), 1), 2.0)
    return {"two": x > 0.6}


TWO = 1 / (1 + 1.5 * math.exp(1) * math.sqrt(4 * math.pi))


class SwapsBackwards(lm.Tempered):
    def swap_chance(self, hot, cold, beta):
        return math.exp(min((cold.beta - hot.beta) * (cold.trace.logw - hot.trace.logw), 0.0))


@dataclass(repr=False)
class LeapsWithoutDensity(ModeJump):
    def log_gain(self, trace):
        return 0.0


def approximations():
    """Patches that overlap, and that spill over into runs of the other size."""
    engine = Engine(options.model_from(one_or_two, ()), False)
    rng, found = np.random.default_rng(0), []
    for x, centre in (0.3, [-1]), (0.3, [0]), (0.9, [0.7, 1]):
        walker = engine.walker(0)
        find_start(engine, walker, {"x": x})
        mixing = np.tril(np.full((len(centre), len(centre)), 0.6))
        draws = centre + rng.normal(size=(500, len(centre))) @ mixing.T
        found.append(Approximation.fit(walker.current.addresses, draws))
    return found


@short_run
def test_a_wrong_swap_is_caught():
    assert standard_errors_off(lm.Tempered(WALK)) < TOLERANCE
    assert standard_errors_off(SwapsBackwards(WALK)) > 2 * TOLERANCE


@short_run
def test_a_wrong_leap_is_caught():
    assert standard_errors_off(ModeJump(approximations())) < TOLERANCE
    assert standard_errors_off(LeapsWithoutDensity(approximations())) > 2 * TOLERANCE
