"""The planner's decisions, from facts alone; and that `explain` gives those that `infer` takes."""

import numpy as np
import pytest

import lazymc as lm
from lazymc import Bernoulli, Normal, StudentT, observe, sample
from lazymc.inference.planning.plan import (
    Initialiser,
    Method,
    Revision,
    Transformation,
    plan_kernel,
    plan_start,
    plan_transformations,
    revise,
    sweeps_serve,
)
from lazymc.inference.planning.profile import RoundReport, StateProfile
from lazymc.transforms.profile import Profile


@pytest.mark.parametrize(
    ("profile", "first"),
    [
        (StateProfile(0, transformed=True, all_discrete=True), Method.EXACT),
        (StateProfile(3, all_discrete=True), Method.ENUMERATION),
        (StateProfile(3, all_discrete=True, takes_any_run=False), Method.MIXTURE),
        (StateProfile(11, continuous=11), Method.MIXTURE),
        (StateProfile(12, continuous=12), Method.NUTS_AND_SCAN),
        (StateProfile(4, continuous=4, labels=300), Method.NUTS_AND_SCAN),
        (StateProfile(4, continuous=4, labels=299), Method.MIXTURE),
        (StateProfile(5, continuous=4, labels=300), Method.MIXTURE),
        (StateProfile(12, continuous=12, calls_python=True), Method.MIXTURE),
        (StateProfile(12, continuous=12, taped=False), Method.MIXTURE),
        (StateProfile(20, continuous=12, fixed_structure=False), Method.NUTS_AND_MIXTURE),
        (StateProfile(20, continuous=12, sweeps=True), Method.NUTS_AND_MIXTURE),
    ],
)
def test_the_kernel(profile, first):
    methods = plan_kernel(profile)
    assert methods[0] is first and methods[-1] is not Method.ENUMERATION


def test_the_transformations():
    def names(profile, *flags):
        return [step.name for step in plan_transformations(profile, *flags)]

    other = Profile(smooth=False, rich=False)
    assert names(Profile(smooth=True, rich=True)) == ["SLICE"]
    assert names(Profile(smooth=True, rich=False)) == ["INTEGRATE_OUT", "SLICE"]
    assert plan_transformations(other) == tuple(Transformation)
    assert names(other, True) == ["INTEGRATE_OUT", "SWEEP", "SLICE"]
    assert names(other, False, False) == ["CLUSTER_MOVES", "INTEGRATE_OUT", "SWEEP", "SLICE"]


def test_tempering_has_all_the_moves():
    assert plan_kernel(StateProfile(12, continuous=12), True) == (Method.NUTS_AND_MIXTURE,)
    assert plan_kernel(StateProfile(3, all_discrete=True), True) == (Method.MIXTURE,)


@pytest.mark.parametrize(
    ("labels", "shared", "start"),
    [(1000, 5, "MULTISTART"), (100, 5, "PRIOR"), (1000, 0, "PRIOR"), (1000, 100, "PRIOR")],
)
def test_the_start(labels, shared, start):
    assert plan_start(StateProfile(1, labels=labels, shared=shared)) is Initialiser[start]


@pytest.mark.parametrize(
    ("report", "revision"),
    [
        (RoundReport(32, nuts=True, native=False), Revision.DROP_NUTS),
        (RoundReport(32, nuts=True, struggling=True), Revision.ADD_MIXTURE),
        (RoundReport(128, apart_again=True), None),
        (RoundReport(256, apart_again=True), Revision.JOIN_MODES),
        (RoundReport(64, runs=1e6), Revision.FOLLOW_RIDGES),
        (RoundReport(256, apart_again=True, tempered=True), None),
        (RoundReport(128, settled=True, ess=100), Revision.SEARCH_MODES),
        (RoundReport(128, settled=True, ess=10), None),
    ],
)
def test_the_revision(report, revision):
    assert revise(report) is revision


def robust(size):
    observe(StudentT(3, x := sample(Normal(0, 1), size=size), 1), np.ones(size))
    return x[0]


def conjugate(size):
    observe(Normal(x := sample(Normal(0, 1)), 1), np.ones(size))
    return x


def coins(size):
    heads = sum(sample(Bernoulli(0.5)) for _ in range(size))
    lm.condition(heads > 0)
    return heads


@pytest.mark.parametrize(
    ("model", "size", "method"),
    [
        (robust, 2, Method.MIXTURE),
        (robust, 20, Method.NUTS_AND_SCAN),
        (conjugate, 5, Method.EXACT),
        (coins, 3, Method.ENUMERATION),
    ],
)
def test_explain_gives_the_plan_that_infer_follows(model, size, method):
    assert f"Kernel: {method.value}." in str(lm.explain(model, size))
    assert method in lm.infer(model, size, seed=1, workers=1, ess=100).origin.chains[0].plan


def test_a_family_in_each_iteration_of_a_swept_loop_is_left_to_the_sweeps():
    swept = StateProfile(500, fixed_structure=False, sweeps=True)
    assert sweeps_serve(swept, 64)
    assert not sweeps_serve(swept, 2)
    assert not sweeps_serve(StateProfile(500, fixed_structure=False), 64)
