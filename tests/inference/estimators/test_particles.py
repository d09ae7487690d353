"""The particle filters agree with exact answers, or decline."""

import math

import numpy as np
import pytest
from checking import partitions
from scipy import stats
from scipy.special import logsumexp

import lazymc as lm
from lazymc import Bernoulli, Categorical, Normal, Poisson, condition, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.arguments import options
from lazymc.inference.estimators.particle_filter import Filtering
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.progress import Progress
from lazymc.inference.exploration.initialisation import find_start

PRECISION = 0.02
YS = [0.5, 2.0, 1.0, 3.5, 2.5, 4.0, 3.0, 1.0]


def filtered(way, model, ys, *args, beta=1.0, workers=1, init=None, key=1):
    def work():
        engine = Engine(options.model_from(model, (ys, *args)), True, transforms=True)
        plain = Engine(engine.original, False)
        walker = plain.walker(1)
        find_start(plain, walker, init)
        filters = Filtering(engine, key, [walker.current], workers, Progress(False))
        return way(filters, beta, PRECISION, math.inf)

    return on_deep_stack(work)


def assert_near(found, truth):
    assert abs(found.log - truth) < 4 * found.standard_error < 4 * PRECISION


def random_walk(ys):
    x = 0.0
    for y in ys:
        x = sample(Normal(x, 1))
        observe(Normal(x, 1), y)


def test_draws_give_the_evidence_of_a_random_walk():
    times = np.arange(1, 9)
    truth = stats.multivariate_normal(cov=np.minimum.outer(times, times) + np.eye(8)).logpdf(YS)
    assert_near(filtered(Filtering.by_draws, random_walk, YS), truth)


def test_draws_decline_when_late_weights_undo_early_choices():
    def model(ys):
        mean = sample(Normal(0, 10))
        for y in ys:
            observe(Normal(mean, 0.2), y)

    assert filtered(Filtering.by_draws, model, [float(y) for y in range(12)]) is None


def two_loops(ys):
    """Rare paths, conditions, and weights before, between and after the loops."""
    high = sample(Bernoulli(0.3))
    observe(Normal(float(high), 1), 0.8)
    state = 0
    for y in ys:
        state = sample(Categorical([0.995, 0.005] if state == 0 else [0.4, 0.6]))
        condition(state == 1 or y < 4)
        observe(Normal(2.0 * state + high, 1), y)
    observe(Normal(float(high), 2), -1.0)
    for y in ys[:3]:
        observe(Normal(float(sample(Bernoulli(0.7 if high else 0.2))), 1), y)
    observe(Normal(float(high), 1), 0.1)


def test_sums_agree_with_enumeration():
    found = filtered(Filtering.by_sums, two_loops, YS)
    assert_near(found, lm.exact(two_loops, YS).log_evidence)


@pytest.mark.slow
def test_sums_give_the_chance_of_a_positive_weight():
    chances = np.linalg.matrix_power([[0.995, 0.005], [0.4, 0.6]], YS.index(4.0) + 1)
    assert_near(filtered(Filtering.by_sums, two_loops, YS, beta=0.0), math.log(chances[0, 1]))


def clusters(ys, alpha):
    next_table = lm.crp(alpha)
    mean = lm.mem(lambda table: sample(Normal(0, 3)))
    for y in ys:
        observe(Normal(mean(next_table()), 1), y)


def evidence_of_clusters(ys):
    def log_block(block):
        normal = stats.multivariate_normal(cov=9 + np.eye(len(block)))
        return math.lgamma(len(block)) + normal.logpdf(block)

    return logsumexp([sum(map(log_block, x)) for x in partitions(ys)]) - math.lgamma(len(ys) + 1)


SCATTERED = [-4.0, -3.5, 0.0, 0.5, 1.5, 4.0]


def test_sums_give_the_evidence_of_a_mixture():
    found = filtered(Filtering.by_sums, clusters, SCATTERED, 1.0)
    assert_near(found, evidence_of_clusters(SCATTERED))


@pytest.mark.slow
def test_the_standard_error_is_honest():
    truth = evidence_of_clusters(SCATTERED)
    found = [filtered(Filtering.by_sums, clusters, SCATTERED, 1.0, key=key) for key in range(20)]
    misses = [(each.log - truth) / each.standard_error for each in found]
    assert 0.5 < np.sqrt(np.mean(np.square(misses))) < 1.5


def turnabout(ys):
    """Both signs fit equally well in the end, but halfway one is ahead by a factor of e^40."""
    up, state = sample(Bernoulli(0.5)), False
    for y in ys:
        state = sample(Bernoulli(0.8 if state else 0.2))
        observe(Normal(1.0 if up else -1.0, 1), y)
        observe(Normal(3.0 * state, 1), 3.0)


TURNING = [-1.0] * 20 + [1.0] * 20


@pytest.mark.parametrize(
    "way", [Filtering.by_draws, pytest.param(Filtering.by_sums, marks=pytest.mark.slow)]
)
def test_a_guide_shows_that_a_mode_is_lost(way):
    assert filtered(way, turnabout, TURNING, init={"up": True}) is None


@pytest.mark.slow
def test_the_passes_alone_do_not_show_it():
    assert filtered(Filtering.by_sums, turnabout, TURNING, init={"up": False}) is not None


@pytest.mark.slow
def test_evidence_counts_a_mode_that_a_filter_loses():
    step = np.array([[0.8, 0.2], [0.2, 0.8]]) * stats.norm.pdf([3.0, 0.0])
    truth = math.log(np.linalg.matrix_power(step, 40)[0].sum())
    truth += stats.norm(1).logpdf(TURNING).sum()
    found = lm.evidence(turnabout, TURNING, seed=1)
    assert abs(found.log_evidence - truth) < found.error < 0.2


def sometimes_continuous(ys):
    for y in ys:
        observe(Normal(sample(Normal(3, 1)) if sample(Bernoulli(0.1)) else 0.0, 1), y)


def many_states(ys):
    total = 0
    for y in ys:
        total += sample(Poisson(400))
        observe(Normal(total, 1000), y)


@pytest.mark.parametrize(
    "model, args",
    [
        (sometimes_continuous, ()),
        pytest.param(many_states, (), marks=pytest.mark.slow),
        pytest.param(clusters, (60.0,), marks=pytest.mark.slow),
    ],
)
def test_sums_decline_if_they_would_miss_paths(model, args):
    assert filtered(Filtering.by_sums, model, YS, *args) is None


@pytest.mark.slow
def test_one_key_gives_one_answer_on_any_number_of_workers():
    first, second = (filtered(Filtering.by_sums, clusters, YS, 1.0, workers=n) for n in (1, 4))
    assert first == second
