"""`infer`, `evidence` and `smc` on models that unfold step by step."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import sequence_models as models
from checking import TOLERANCE, assert_means, position, short_run
from reference import sequences
from scipy import stats
from sequence_models import COUNTS, SPANS

import lazymc as lm
from lazymc import Binomial, Exponential, Normal, Poisson, Uniform, observe, sample

ANSWERS = json.loads(Path(sequences.__file__).with_suffix(".json").read_text())


def moves_of(post):
    return " ".join(move.move for move in post.outcome.draws.acceptance)


def events_evidence():
    shape, scale = models.events_answer()
    return math.lgamma(shape) - shape * math.log(scale)


def test_simulations_get_particles_and_their_evidence():
    shape, scale = models.events_answer()
    post = lm.infer(models.events, SPANS, seed=1)
    assert "particle" in moves_of(post)
    assert_means(post, rate=shape / scale, count=0.75 * SPANS.sum() * shape / scale)
    found = lm.evidence(models.events, SPANS, seed=1, error=0.05)
    assert found.converged and abs(found.log_evidence - events_evidence()) < found.error
    post = lm.smc(models.events, SPANS, seed=1)
    assert_means(post, rate=shape / scale)
    assert abs(post.evidence.log_evidence - events_evidence()) < post.evidence.error < 0.5
    assert "particle filter" in repr(lm.explain(models.events, SPANS))


@short_run
def test_one_seed_gives_one_answer_anywhere_and_a_saved_run_goes_on(tmp_path):
    options = {"seed": 2, "draws": 50, "warmup": 50}
    post = lm.infer(models.events, SPANS, workers=1, **options)
    with ThreadPoolExecutor(2) as executor:
        other = lm.infer(models.events, SPANS, executor=executor, **options)
    assert np.array_equal(post["rate"], other["rate"])
    assert "weights collapse most in step" in str(post)
    post.save(tmp_path / "events.lmc")
    loaded = lm.load(tmp_path / "events.lmc", models.events, SPANS)
    assert str(loaded) == str(post)
    assert np.array_equal(loaded.extend(draws=20)["rate"], post.extend(draws=20)["rate"])
    found = [lm.evidence(models.events, SPANS, seed=2, workers=n) for n in (1, 2)]
    assert found[0] == found[1]


def survivors(counts):
    staying, alive = sample(Uniform(0, 1)), 20
    for count in counts:
        alive = sample(Binomial(alive, staying**0.1))
        observe(Binomial(alive, 0.5), count)
    return staying


def test_an_observation_that_no_particle_reaches_is_named():
    counts = np.array([9, 10, 8, 9, 7, 8, 21, 7, 6, 7])
    with pytest.raises(lm.ModelError, match=position(survivors, "observe")) as caught:
        lm.infer(survivors, counts, seed=1)
    assert "survived step 7" in str(caught.value) and "could not give 21" in str(caught.value)


def colony(sizes):
    growth, size = sample(lm.LogNormal(-1, 2)), 3
    for seen in sizes:
        time = sample(Exponential(growth * size))
        while time < 1:
            size += 1
            time += sample(Exponential(growth * size))
        observe(Normal(size, 1), seen)
    return {"growth": growth}


def test_a_simulation_that_explodes_for_some_parameters_converges_and_says_so():
    sizes = np.array([3.0, 4.2, 4.9, 6.1, 7.0, 8.8, 10.1, 12.3, 14.0])
    growths, states = np.exp(np.linspace(-4, 0, 80)), np.arange(3, 30)
    weights = stats.norm(-1, 2).pdf(np.log(growths))
    for i, growth in enumerate(growths):  # a Yule process has negative binomial steps
        steps = stats.nbinom(states[:, None], math.exp(-growth)).pmf(states - states[:, None])
        chances = np.eye(len(states))[0]
        for seen in sizes:
            chances = chances @ steps * stats.norm(states).pdf(seen)
        weights[i] *= chances.sum()
    post = lm.infer(colony, sizes, seed=1)
    assert_means(post, growth=weights @ growths / weights.sum())
    assert "the simulation explodes" in str(post) and "in step" in str(post)


def faulty(counts):
    rate, table = sample(Exponential(0.5)), [1.0] * 9
    for count in counts:
        hidden = sample(Poisson(rate))
        observe(Normal(hidden * table[hidden], 1), count)


def test_an_error_in_a_particle_is_raised():
    with pytest.raises(IndexError):
        lm.infer(faulty, COUNTS, seed=1)


def assert_right(name, post):
    assert post.converged, str(post)
    for quantity, answer in ANSWERS[name].items():
        if isinstance(answer, dict):
            error = math.hypot(post.mcse(quantity), answer.get("mcse", 0))
            assert abs(post.mean(quantity) - answer["mean"]) < TOLERANCE * error, quantity


@pytest.mark.parametrize(
    "name",
    [x if x == "epidemic" else pytest.param(x, marks=pytest.mark.slow) for x in sequences.PROBLEMS],
)
def test_the_full_size_problems(name):
    model, args = sequences.PROBLEMS[name]
    assert_right(name, lm.infer(model, *args, seed=1, max_seconds=400))
    found = lm.evidence(model, *args, seed=1, max_seconds=400)
    assert found.converged
    assert abs(found.log_evidence - ANSWERS[name]["log_evidence"]) < found.error
