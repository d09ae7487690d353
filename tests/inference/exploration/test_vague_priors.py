"""Starts under vague priors."""

import math

import numpy as np
import pytest
from invariance import new_walker
from scipy.special import expit

import lazymc as lm
from lazymc import Binomial, Gamma, Normal, condition, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.inference.exploration.optimiser import search_widely
from lazymc.inference.exploration.vague_priors import find_moderate_start, moderate_start
from lazymc.language.model import Model
from lazymc.transforms.profile import profile

DOSES = np.linspace(-1, 1, 16)
DEATHS = np.array([2, 5, 3, 9, 6, 8, 14, 9, 13, 20, 15, 22, 21, 27, 24, 28])


def tanks():
    level, slope = sample(Normal(0, 1000), size=2)
    sd = 1 / math.sqrt(sample(Gamma(0.001, rate=0.001)))
    effects = sample(Normal(0, sd), size=len(DOSES))
    observe(Binomial(30, expit(level + slope * DOSES + effects)), DEATHS)
    return {"level": level, "slope": slope, "sd": sd}


@pytest.mark.parametrize("key", range(5))
def test_a_start_is_found_near_0(key):
    engine = Engine(Model(tanks, ()), native=False)
    find_start(engine, walker := engine.walker(key), None)
    moderate_start(engine, walker)
    level, slope, precision = walker.current.values[:3]
    assert max(abs(level), abs(slope), abs(math.log(precision))) < 2


def test_only_the_vague_priors_are_drawn_in_and_their_order_is_kept():
    def model():
        low, high = sample(Normal(0, 1e6), size=2)
        condition(low < high)
        observe(Normal(low + sample(Normal(500, 1)) + sample(Normal(900, 50)), 1), 1400)

    walker = new_walker(model, 1)
    find_start(Engine(walker.model, native=False), walker, None)
    before = walker.current.values
    moderate_start(Engine(walker.model, native=False), walker)
    low, high, *others = walker.current.values
    assert -2 < low < high < 2
    assert others == before[2:]


def test_a_wide_prior_on_a_scale_keeps_its_wide_start():
    def model():
        observe(Normal(sample(lm.HalfNormal(100)) * DOSES, 1), DOSES)

    walker = new_walker(model, 1)
    find_start(engine := Engine(walker.model, native=False), walker, None)
    walker.hold_coordinates()[0] = 0.0
    assert walker.evaluate()
    walker.accept()
    moderate_start(engine, walker)
    assert walker.current.values[0] > 60


def test_a_start_that_the_data_prefer_is_kept():
    def model():
        observe(Normal(sample(Normal(0, 1e6)), 1e6), 2e6)

    walker = new_walker(model, 1)
    find_start(Engine(walker.model, native=False), walker, None)
    moderate_start(Engine(walker.model, native=False), walker)
    assert abs(walker.current.values[0]) > 1e4


def test_nothing_is_found_without_vague_priors():
    walker = new_walker(lambda: sample(Normal(0, 1)), 1)
    assert not find_moderate_start(Engine(walker.model, native=False), walker)


def test_a_model_whose_prior_overflows_is_still_seen_to_be_smooth():
    def model():
        level, variance = sample(Normal(0, 1e4)), sample(lm.InverseGamma(0.001, 0.001))
        for count in DEATHS:
            observe(lm.Poisson(math.exp(sample(Normal(level, variance**0.5)))), count)

    assert profile(Model(model, ())).smooth


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_the_priors_of_bugs_need_only_a_short_warm_up(seed):
    post = lm.infer(tanks, workers=1, seed=seed)
    assert post.converged
    assert all(chain.kernel.nuts.rounds <= 5 for chain in post.origin.chains[0].chains)


def many_weights():
    level = sample(Normal(0, 1e6))
    condition(abs(level) < 2)
    for deaths in np.tile(DEATHS, 2):
        observe(Binomial(30, expit(level)), deaths)


def late_effects():
    many_weights()
    effects = sample(Normal(0, 1e6), size=3)
    condition(np.abs(effects).max() < 2)


@pytest.mark.parametrize("model", [many_weights, late_effects])
def test_machine_code_finds_the_same_moderate_start(model):
    def start(native):
        engine = Engine(Model(model, ()), native)
        find_start(engine, walker := engine.walker(1), None)
        return [walker.current.logw, *walker.current.values]

    assert on_deep_stack(lambda: start(True)) == pytest.approx(start(False))


def either_sign():
    root, level = sample(Normal(0, 1000), size=2)
    effect = sample(Normal(0, 1 / math.sqrt(sample(Gamma(0.001, rate=0.001)))))
    observe(Normal(effect, 0.1), 1.0)
    observe(Binomial(300, expit(level)), 150)
    observe(Binomial(300, expit(root**2 - 1)), 150)
    return {"root": root}


@pytest.mark.parametrize("native", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_search_for_modes_starts_as_the_chains_do(native):
    def search():
        return search_widely(Engine(Model(either_sign, ()), native), 1, 40_000, climbs=8).modes()

    roots = [mode.trace.values[0] for mode in on_deep_stack(search)]
    assert len(roots) == 8 and {round(root) for root in roots} == {-1, 1}
