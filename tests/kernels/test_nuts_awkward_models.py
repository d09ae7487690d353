"""Gradients on models that overflow, raise, miss data, sit at an edge or are swept."""

import itertools
import math

import numpy as np
import pytest
import scipy.special
from checking import TOLERANCE, assert_means, short_run
from invariance import drift, new_walker
from slopes import assert_right_gradient

import lazymc as lm
from lazymc import Bernoulli, Normal, Poisson, factor, observe, sample
from lazymc.kernels.hmc.metropolis_scan import MetropolisScan
from lazymc.kernels.hmc.within_gibbs import NUTSWithinGibbs, Part
from lazymc.kernels.mixture.kernel import AdaptiveMixture

RNG = np.random.default_rng(1)
X, COUNTS = RNG.normal(size=(60, 12)), RNG.poisson(3, 12) + 1


def used_nuts(post):
    return any(move.move == "NUTS" and move.accepted for move in post.draws.acceptance)


# --- Wide priors -------------------------------------------------------------------------------


def rates_by_array(counts, sd):
    logs = sample(Normal(0, sd), size=len(counts))
    observe(Poisson(np.exp(logs)), counts)
    return {"rate": np.exp(logs[0]), "constant": 1.0}


def rates_by_loop(counts, sd):
    logs = [sample(Normal(0, sd)) for _ in counts]
    for log, count in zip(logs, counts):
        observe(Poisson(math.exp(log)), count)
    return {"rate": math.exp(logs[0])}


@pytest.mark.parametrize("model", [rates_by_array, rates_by_loop])
@pytest.mark.parametrize("sd", [50.0, 1000.0])
def test_draws_from_a_wide_prior_may_overflow(model, sd):
    post = lm.infer(model, COUNTS + 5, sd, transform=False, seed=1)
    assert_means(post, rate=COUNTS[0] + 5)
    assert used_nuts(post)
    assert ("overflow" in post.rejected) == (sd > 100)


def test_a_model_that_always_overflows_is_still_an_error():
    def model():
        observe(Normal(sample(Normal(0, 1), size=12), math.inf), np.zeros(12))

    with pytest.raises(lm.ModelError, match="`sd` must be"):
        lm.infer(model, seed=1)


def test_a_start_is_found_where_most_of_the_prior_overflows():
    def model(counts):
        precision = sample(lm.Gamma(0.001, rate=0.001))
        logs = sample(Normal(0, 1 / math.sqrt(precision)), size=len(counts))
        observe(Poisson(np.exp(logs)), counts)
        return {"rate": np.exp(logs[0])}

    post = lm.infer(model, np.full(12, 10_000), native=True, seed=1)
    assert_means(post, rate=10_000 - 1 / math.log(10_000))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_is_no_overflow():
    def model():
        observe(Normal(sample(Normal(0, 1), size=12) * np.sqrt(sample(Normal(1, 1))), 1), COUNTS)

    with pytest.raises(lm.ModelError, match="mean=nan"):
        lm.infer(model, seed=1)


def test_other_errors_are_not_forgiven():
    def model():
        xs = sample(Normal(0, 1), size=12)
        observe(Normal(xs, 1 - 2 * sample(Bernoulli(0.01))), np.zeros(12))

    with pytest.raises(lm.ModelError, match="`sd` must be"):
        lm.infer(model, transform=False, seed=1)


def test_a_start_where_probabilities_round_to_one_is_left_behind():
    def model(sizes, wins):
        slopes = sample(Normal(0, 10), size=len(sizes))
        observe(lm.Binomial(100, scipy.special.expit(sizes * slopes)), wins)
        return {"chance": scipy.special.expit(sizes[0] * slopes[0])}

    post = lm.infer(model, np.full(12, 20.0), 10 * COUNTS, transform=False, seed=1)
    assert_means(post, chance=COUNTS[0] / 10)
    assert post.draws.moved.mean() > 0.8


# --- Missing values, exceptions and sweeps -----------------------------------------------------


def test_a_model_can_tell_that_a_residual_is_missing():
    def model(y):
        misses = y - np.tanh(X @ sample(Normal(0, 1), size=12))
        observe(Normal(0, 1), misses[~np.isnan(misses)])
        factor(np.fmax(y, X[:, 0] * misses[1]).sum() + np.sum(y > misses[1]))

    assert_right_gradient(model, np.where(np.arange(60) % 7, X[:, 1], np.nan))


def test_an_exception_in_reject_on_is_a_wall_and_no_divergence():
    def model():
        x = sample(Normal(0, 1))
        if x < 0:
            raise KeyError
        return x

    post = lm.infer(model, kernel=lm.NUTS(), reject_on=(KeyError,), seed=1)
    assert_means(post, value=math.sqrt(2 / math.pi))


@pytest.mark.slow
def test_gradients_are_dropped_when_a_model_goes_back_to_cpython():
    def model():
        xs = sample(Normal(0, 1), size=12)
        try:
            math.sqrt(xs[0])
        except ValueError:
            factor(math.log(3))
        return {"negative": xs[0] < 0}

    post = lm.infer(model, workers=1, seed=1)
    assert_means(post, negative=0.75)
    assert not used_nuts(post)


def test_labels_and_their_share_are_swept_beside_gradients():
    def model(y):
        means, share = X @ sample(Normal(0, 1), size=12), sample(lm.Beta(1, 9))
        for i in range(len(y)):
            observe(Normal(np.tanh(means[i]), 3.0 if sample(Bernoulli(share)) else 0.5), y[i])

    assert "NUTS moves" in str(lm.explain(model, X[:, 0]))


# --- The kernels -------------------------------------------------------------------------------


def often_at_an_edge():
    share = sample(lm.Beta(1, 0.03))
    return {"edge": share >= 1 - 1e-10, "noise": sample(Bernoulli(0.5))}


def test_a_scan_does_not_drain_the_edge_of_a_support():
    assert drift(often_at_an_edge, MetropolisScan(), count=600) < TOLERANCE


def test_a_scan_visits_slow_choices_most_and_keeps_the_posterior():
    def model():
        slow, quick = sample(lm.DiscreteUniform(0, 30)), sample(Bernoulli(0.3))
        factor(-2.0 * (slow % 2) - 0.5 * quick * (slow > 15))
        return {"slow": slow, "quick": quick}

    kernel, walker = MetropolisScan(), new_walker(model, 1)
    walker.hold_nothing()
    walker.evaluate()
    walker.accept()
    for _ in range(500):
        kernel.step(walker)
    MetropolisScan.adapt([kernel])
    slow, quick = kernel.chances.values()
    assert quick < 0.7 < slow == 1
    assert drift(model, kernel, count=600) < TOLERANCE


@short_run
def test_a_model_may_have_no_choices():
    assert lm.infer(lambda: 1.0, kernel=lm.NUTS(), draws=10, native=False).mean("value") == 1


def test_adaptation_dies_away_in_a_bare_chain():
    def model():
        return sample(lm.Gamma(0.7, rate=1))

    steps = itertools.islice(lm.chain(model, kernel=lm.NUTS(), seed=1), 41_000)
    means = np.log([step.value for step in steps][1000:]).reshape(40, -1).mean(axis=1)
    assert abs(means.mean() - scipy.special.digamma(0.7)) < TOLERANCE * means.std() / 40**0.5


def test_the_work_stays_shared_when_the_other_moves_lengthen_their_steps():
    class Lengthening(AdaptiveMixture):
        @classmethod
        def adapt(cls, copies):
            copies[0].plan.turns *= 16

    kernel = NUTSWithinGibbs(Lengthening(), smooth=Part(1, 10, 10, 800), rest=Part(1, 10, 10, 100))
    NUTSWithinGibbs.adapt([kernel])
    assert (kernel.smooth.rate, kernel.rest.rate) == (2, 1)


def test_explain_does_not_promise_gradients_for_choices_that_some_runs_lack():
    def model(flipped):
        if sample(Bernoulli(0.5)) != flipped:
            factor(-np.sum(sample(Normal(0, 1), size=12) ** 4))

    assert not any("NUTS" in str(lm.explain(model, flipped)) for flipped in (False, True))


@short_run
def test_a_place_without_a_derivative_does_not_stop_nuts_after_warm_up():
    def model():
        xs = sample(Normal(0, 1), size=12)
        if xs[0] > 3:
            factor(np.linalg.eigvalsh(np.diag(xs[:2]))[0] * 0)

    post = lm.infer(model, warmup=0, draws=3000, seed=1)
    assert post.draws.acceptance[0].move == "NUTS"
    assert post.draws.acceptance[0].proposed > 0.9 * 4 * 3000
