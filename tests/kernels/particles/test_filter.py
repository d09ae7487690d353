"""The filter's estimates are unbiased with any number of particles, however a model is written."""

import math

import numpy as np
import pytest
import sequence_models as models
from checking import TOLERANCE
from scipy import stats
from sequence_models import COUNTS, SPANS, YS, pilot_for

from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.particles.pilot_search import markov_lag


def estimates(model, *args, passes, **layout):
    def work():
        pilot = pilot_for(model, *args, **layout)
        pilot.rng.counter = 1
        return np.array(pilot.at(np.zeros((passes, 1))).log_estimates)

    return on_deep_stack(work)


def assert_unbiased(logs, truth):
    ratios = np.exp(logs - truth)
    error = ratios.std() / math.sqrt(len(ratios))
    assert error < 0.02
    assert abs(ratios.mean() - 1) < TOLERANCE * error


@pytest.mark.parametrize(("size", "lag"), [(3, -1), (4, 1), (8, 0)])
def test_few_particles_give_an_unbiased_estimate(size, lag):
    """A wrong lag, which sorts the particles or keeps one of them, costs only variance."""
    logs = estimates(models.loop, YS, passes=60_000, size=size, lag=lag)
    assert_unbiased(logs, models.gaussian_answer()[0])


@pytest.mark.parametrize("model", [models.by_object, models.by_stream, models.by_recursion])
def test_every_spelling_gives_the_same_estimates(model):
    ours, theirs = (estimates(x, YS, passes=20, size=50, lag=1) for x in (model, models.loop))
    assert ours == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("tries", [8, 10_000])
def test_the_alive_filter_is_unbiased_whether_or_not_it_runs_out_of_tries(tries):
    logs = estimates(models.matched, COUNTS[[0, 2, 5] * 3], passes=100_000, size=3, tries=tries)
    counts = COUNTS[[0, 2, 5] * 3]
    rates = 2 * math.log(2) * (1 + np.append(0, counts[:-1]) / 4)
    assert_unbiased(logs, stats.poisson(rates).logpmf(counts).sum())


@pytest.mark.parametrize("lag", [-1, 0])
def test_resampling_within_a_stage_is_unbiased(lag):
    rate = math.log(2)
    truth = 0.3 * len(SPANS) * math.log(rate) - 0.25 * rate * SPANS.sum()
    assert_unbiased(estimates(models.events, SPANS, passes=40_000, size=3, lag=lag), truth)


@pytest.mark.parametrize(
    ("model", "args", "lag"),
    [(models.events, (SPANS,), 0), (models.loop, (YS,), 1), (models.loop, (YS, -0.3), 2)],
)
def test_the_lag_is_found(model, args, lag):
    assert on_deep_stack(lambda: markov_lag(pilot_for(model, *args, size=16), np.zeros(1))) == lag


def test_the_events_of_a_long_first_step_are_no_parameters():
    spans = np.append(200.0, SPANS)
    assert on_deep_stack(lambda: len(pilot_for(models.events, spans, size=4).run.position)) == 1
