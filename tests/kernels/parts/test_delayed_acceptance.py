"""A surrogate spares a solver's calls, and cannot change the posterior however wrong it is."""

import copy
import functools
from dataclasses import dataclass

import numpy as np
import pytest
from invariance import drift, duplicate, exact_draws, new_walker, plant

import lazymc as lm
from lazymc import DiscreteUniform, Normal, Uniform, condition, observe, sample
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.parts.delayed_acceptance import DelayedAcceptance
from lazymc.kernels.parts.discovery import find_families
from lazymc.kernels.parts.reversible_jump import ARMS
from lazymc.kernels.parts.surrogate_fit import fit_surrogates
from lazymc.language.model import Model

SCALES = np.array([0.3, 1.0])
DATA = np.array([0.4, -0.2])


def response(depths, values):
    return values[0] + np.exp(-depths / SCALES[:, None]) @ np.diff(values)


def profile():
    """Its weight is at most 1, since the sd is at least 0.4."""
    k = sample(DiscreteUniform(0, 4))
    depths = np.sort(sample(Uniform(0, 1), size=k))
    values = sample(Normal(0, 0.6), size=k + 1)
    condition(values[-1] > -0.5)
    noise = sample(Uniform(0.4, 0.4 + 0.05 * (k + 1)))
    observe(Normal(predicted := response(depths, values), noise), DATA)
    return {"k": k, "near": predicted[0], "far": predicted[1], "top": values[0], "noise": noise}


@functools.cache
def fitted():
    traces, _ = exact_draws(profile, 700)
    model, walker = Model(profile, ()), new_walker(profile, 3)
    move = DelayedAcceptance.of(find_families(model, model, traces[:4]))
    for trace in traces:
        walker.run.follow(duplicate(trace))
        walker.hold_values()
        move.surrogate.propose(walker, 0)
    fit_surrogates([move.surrogate])
    move.turns.logs[0] = 1.2
    move.freeze()
    return move


@dataclass
class BySurrogate:
    jump: DelayedAcceptance

    def step(self, walker):
        return self.jump.move(walker, len(ARMS) + 1, SiteScan())


def misled():
    move = copy.deepcopy(fitted())
    move.surrogate.weights[:, -1] += 0.6
    return BySurrogate(move)


def test_the_surrogate_predicts_the_weight():
    surrogate, traces = fitted().surrogate, exact_draws(profile, 700)[0]
    assert np.median([abs(surrogate.log_weight(x) - x.logw) for x in traces[:100]]) < 0.02


def test_a_wrong_surrogate_keeps_the_posterior():
    assert drift(profile, misled(), 2, 700) < 4


def test_no_part_changes_beyond_the_early_stop():
    kernel, walker = BySurrogate(copy.deepcopy(fitted())), new_walker(profile, 2)
    kernel.jump.surrogate.later += 1  # which takes in the last value
    for trace in exact_draws(profile, 700)[0][:30]:
        walker.run.follow(duplicate(trace))
        assert not kernel.step(walker)


def test_a_missing_second_stage_is_caught(monkeypatch):
    kernel = misled()
    plant(
        monkeypatch,
        DelayedAcceptance.go_by_surrogate,
        "walker.decide(log_ratio)",
        "walker.decide(0.0)",
    )
    assert drift(profile, kernel, 2, 700) > 4.5


class Diverged(ArithmeticError):
    pass


@np.vectorize(otypes=[float])
def failing(x):
    if x > 0.5:
        raise Diverged
    return x


def direct():
    x = sample(Uniform(0, 1))
    observe(Normal(float(failing(x)), 1), 0.0)
    return x


def guarded():
    x = sample(Uniform(0, 1))
    try:
        y = float(failing(x))
    except Diverged:
        y = 0.0
    observe(Normal(y, 1), 0.0)
    return x


def run(model, native):
    settings = {"kernel": lm.SingleSite(), "draws": 300, "warmup": 0, "chains": 1, "seed": 1}
    with pytest.warns(lm.ConvergenceWarning):
        return lm.infer(model, native=native, reject_on=ArithmeticError, workers=1, **settings)


def test_a_solver_that_often_fails_stays_in_machine_code():
    native, interpreted = run(direct, True), run(direct, False)
    assert native.rejected == interpreted.rejected
    assert native.rejected["Diverged"] > 100
    assert np.array_equal(native.values, interpreted.values)


def test_a_failure_that_the_model_catches_rejects_nothing():
    post = run(guarded, None)
    assert not post.rejected
    assert np.max(post.values) > 0.5
