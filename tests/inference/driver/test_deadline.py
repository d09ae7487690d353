"""`max_seconds` ends every phase. A clock that the test moves stands in for waiting."""

import math
import time

import numpy as np
import pytest

import lazymc as lm
from lazymc import Bernoulli, Normal, StudentT, deadline, observe, sample
from lazymc.compiler.frontend import statements
from lazymc.inference.driver import supervision
from lazymc.kernels.gibbs import dependence

pytestmark = pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")
LIMIT = 1000


@pytest.fixture
def wait(monkeypatch):
    """A function that moves the clock on by some seconds."""
    skipped = [0.0]
    for name in ("monotonic", "perf_counter"):
        real = getattr(time, name)
        monkeypatch.setattr(time, name, lambda real=real: real() + sum(skipped))
    return skipped.append


def robust(y):
    x = sample(Normal(0, 1))
    observe(StudentT(3, x, 1), y)
    return {"x": x}


def slow(wait, runs, seconds):
    def model():
        runs.append(wait(seconds))
        return robust(1.0)

    return model


def test_a_slow_simulator_is_not_run_long_past_the_limit(wait):
    runs = []
    post = lm.infer(slow(wait, runs, 1), seed=1, native=False, workers=1, max_seconds=LIMIT)
    assert not post.converged and post["x"].size
    assert 0.9 * LIMIT < len(runs) < 1.1 * LIMIT


def test_nor_is_it_by_evidence(wait):
    runs = []
    found = lm.evidence(slow(wait, runs, 1), seed=1, native=False, workers=1, max_seconds=LIMIT)
    assert not found.converged and found.error == math.inf
    assert abs(found.log_evidence - lm.evidence(robust, 1.0, seed=1).log_evidence) < 0.5
    assert len(runs) < 1.1 * LIMIT


def test_a_first_step_that_outlasts_the_time_leaves_the_start(wait):
    class Stuck(lm.Kernel):
        def step(self, walker):
            wait(2 * LIMIT)
            while True:
                time.sleep(0.01)

    post = lm.infer(robust, 1.0, kernel=Stuck(), seed=1, native=False, max_seconds=LIMIT)
    assert post["x"].size == 1 and "stopped in warm-up" in str(post)


def test_a_search_for_modes_ends_with_the_draws_of_warm_up(wait, monkeypatch):
    search = supervision.search
    monkeypatch.setattr(
        supervision, "search", lambda sampler: wait(1.04 * LIMIT) or search(sampler)
    )
    post = lm.infer(robust, 1.0, seed=1, workers=1, max_seconds=LIMIT)
    assert "stopped in warm-up" in str(post) and not post.converged
    monkeypatch.setattr(supervision, "search", search)
    assert post.extend().converged


def test_a_search_for_a_start_names_the_line(wait):
    def model():
        wait(1)
        lm.condition(sample(Normal(0, 1)) == 0.5)

    with pytest.raises(lm.ModelError, match="no run has positive weight"):
        lm.infer(model, seed=1, native=False, max_seconds=LIMIT)


@pytest.mark.parametrize("part", ["model", "kernel"])
def test_slow_compiling_leaves_the_rest_of_the_time_to_cpython(wait, monkeypatch, part):
    def model(y):
        observe(StudentT(4, x := sample(Normal(0, 1)), 1), y)
        return {"x": x}

    class Step(lm.Kernel):
        def step(self, walker):
            walker.hold_coordinates()[0] = walker.rng.normal()
            return walker.decide(walker.propose())

    def function(b, usual=statements.function):
        wait(0.8 * LIMIT * (b.routine.__name__ == {"model": "model", "kernel": "step"}[part]))
        usual(b)

    monkeypatch.setattr(statements, "function", function)
    post = lm.infer(model, 1.0, kernel=Step(), seed=1, workers=1, ess=200, max_seconds=LIMIT)
    assert post.converged and not post.native and "max_seconds" in str(post)


def test_a_slow_search_for_structure_leaves_the_model_as_written(wait, monkeypatch):
    def labelled(ys):
        mean = sample(Normal(0, 1))
        for y in ys:
            observe(Normal(mean * sample(Bernoulli(0.5)), 1), y)
        return mean

    sparse = dependence.Search.is_sparse
    monkeypatch.setattr(dependence.Search, "is_sparse", lambda x: wait(LIMIT / 2) or sparse(x))
    post = lm.infer(labelled, [0.5] * 20, seed=1, workers=1, ess=200, max_seconds=LIMIT)
    assert post.converged and post.native and not post.origin.chains[0].engine.model.partial


def test_an_endless_run_is_a_timeout(wait):
    def model():
        wait(2 * LIMIT)
        while sample(Normal(0, 1), name="x") is not None:
            np.linalg.svd(np.eye(50))

    with pytest.raises(TimeoutError, match="max_seconds"):
        lm.infer(model, seed=1, max_seconds=LIMIT)


def test_a_run_that_sticks_leaves_the_earlier_draws(wait):
    runs = []

    def coins():
        return sum(sample(Bernoulli(0.5)) for _ in range(40))

    def model():
        runs.append(0)
        if len(runs) == 3000:
            wait(2 * LIMIT)
            lm.exact(coins)
        return robust(1.0)

    options = {"kernel": lm.RandomWalk(1.0), "warmup": 0, "native": False, "ess": 1e6}
    post = lm.infer(model, seed=1, workers=1, chains=1, max_seconds=LIMIT, **options)
    assert post["x"].size > 100


def test_an_inner_call_has_no_more_time_than_the_outer():
    with deadline.time_limit(10):
        outer = deadline.deadline().after(1)
        with deadline.time_limit(100):
            assert deadline.deadline().after(1) == pytest.approx(outer, abs=1e-6)
    assert deadline.deadline().after(1) == math.inf
