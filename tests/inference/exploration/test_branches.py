"""Every arm of a switch is tried, whatever its prior, by `infer`, `evidence` and `importance`."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, assert_means, position, short_run
from scipy import special, stats

import lazymc as lm
from lazymc import (
    Bernoulli,
    Categorical,
    DiscreteUniform,
    Normal,
    Poisson,
    Uniform,
    condition,
    observe,
    sample,
)
from lazymc.compiler.primitives import attempt
from lazymc.inference.arguments import options
from lazymc.inference.driver import branching
from lazymc.inference.exploration.switches import arms_of
from lazymc.language.run import Run

slow = pytest.mark.slow


def sites(counts):
    varies = sample(Bernoulli(0.5))
    if varies:
        observe(Poisson(20 * np.exp(sample(Normal(0, 1), size=len(counts)))), counts)
    else:
        observe(Poisson(20), counts)
    return {"varies": varies}


def sites_by_threshold(counts):
    varies = sample(Uniform(0, 1)) < 0.5
    effects = sample(Normal(0, 1), size=len(counts)) if varies else np.zeros(len(counts))
    observe(Poisson(20 * np.exp(effects)), counts)
    return {"varies": varies}


def sites_by_mask(counts):
    varies = sample(Bernoulli(0.5))
    observe(Poisson(20 * np.exp(varies * sample(Normal(0, 1), size=len(counts)))), counts)
    return {"varies": varies}


def site_counts(log_odds):
    """Counts at 40 sites with about some log odds of varying; that chance; the log evidence."""
    grid, found = np.linspace(-8, 8, 801), []
    for sd in np.linspace(0.2, 0.8, 31):
        counts = np.round(20 * np.exp(sd * special.ndtri((np.arange(40) + 0.5) / 40))).astype(int)
        each = stats.poisson.pmf(counts[:, None], 20 * np.exp(grid)) @ stats.norm.pdf(grid) * 0.02
        found.append((counts, np.log(each).sum(), stats.poisson.logpmf(counts, 20).sum()))
    counts, varying, alike = min(found, key=lambda x: abs(x[1] - x[2] - log_odds))
    return counts, special.expit(varying - alike), np.logaddexp(varying, alike) - math.log(2)


SPELLINGS = [sites, *(pytest.param(x, marks=slow) for x in (sites_by_threshold, sites_by_mask))]


@pytest.mark.parametrize("model", SPELLINGS)
def test_a_large_arm_gets_its_share_of_the_draws(model):
    counts, chance, _ = site_counts(0)
    assert 0.05 < chance < 0.95
    assert_means(lm.infer(model, counts, seed=1, workers=1), varies=chance)


@pytest.mark.parametrize("model", SPELLINGS)
def test_a_large_arm_counts_in_the_evidence(model):
    counts, _, log_evidence = site_counts(0)
    found = lm.evidence(model, counts, seed=1, workers=1)
    assert found.converged and abs(found.log_evidence - log_evidence) < found.error


@pytest.mark.parametrize("model", SPELLINGS)
def test_importance_weighs_an_arm_that_prior_runs_miss(model):
    counts, chance, _ = site_counts(0)
    assert_means(lm.importance(model, counts, seed=1), varies=chance)


@slow
@pytest.mark.parametrize("log_odds", [-40, 80])
def test_an_arm_with_all_the_mass_gets_all_the_draws(log_odds):
    post = lm.infer(sites, site_counts(log_odds)[0], seed=1, workers=1)
    assert post.converged and post.mean("varies") == (log_odds > 0)


def test_an_arm_that_there_was_no_time_for_forbids_convergence(monkeypatch, tmp_path):
    monkeypatch.setattr(branching, "TIME_SHARE", 0.0)
    monkeypatch.setattr(branching, "LAST_SHARE", 0.0)
    words = position(alarm, "Bernoulli") + " gives True could not be weighed"
    with pytest.warns(lm.ConvergenceWarning, match=words):
        post = lm.infer(alarm, 0.0, seed=1, workers=1)
    post.save(tmp_path / "run")
    assert not lm.load(tmp_path / "run").converged


def test_without_warm_up_the_verdict_names_an_arm_that_the_draws_lack():
    given = {"init": {"varies": False}, "warmup": 0, "draws": 200, "seed": 1, "workers": 1}
    with pytest.warns(lm.ConvergenceWarning, match="may hold much of the posterior"):
        lm.infer(sites, site_counts(80)[0], **given)


def alarm(reading):
    fault = sample(Bernoulli(1e-8))
    observe(Normal(sample(Normal(0, 10)) if fault else 0.0, 1), reading)
    return {"fault": fault}


def test_a_rare_arm_with_all_the_mass_is_not_called_stuck():
    post = lm.infer(alarm, 12.0, seed=1, workers=1, max_seconds=20)
    assert post.converged and post["fault"].all()


def test_a_rare_arm_counts_in_the_evidence():
    found = lm.evidence(alarm, 12.0, seed=1, workers=1)
    truth = math.log(1e-8) + stats.norm.logpdf(12, 0, math.sqrt(101))
    assert found.converged and abs(found.log_evidence - truth) < found.error


def test_the_highest_of_many_peaks_in_an_arm_is_found():
    """The chains enter the arm freely, by peaks of noise. The signal's has odds of over 1e9."""

    def periodic(times, ys):
        present, signal = sample(Bernoulli(0.5)), np.zeros(len(times))
        if present:
            frequency, phase = sample(Uniform(0, 3)), sample(Uniform(0, 2 * math.pi))
            signal = sample(Uniform(0, 2)) * np.sin(frequency * times + phase)
        observe(Normal(signal, 1), ys)
        return {"found": present and abs(frequency - 2.2) < 0.01}

    rng = np.random.default_rng(1)
    times = rng.uniform(-2000, 2000, 100)
    ys = 1.3 * np.sin(2.2 * times + 1) + rng.normal(size=100)
    post = lm.infer(periodic, times, ys, seed=1, workers=1, ess=200)
    assert post.converged and post["found"].all()


@slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_a_switch_that_only_masks_a_choice_is_tried(seed):
    def model():
        on, b = sample(Bernoulli(0.99)), sample(Normal(0, 300))
        observe(lm.Exponential(math.exp(3 * b * on)), 1.0)
        return {"on": on}

    odds = 99 / (900 * math.sqrt(2 * math.pi)) / math.exp(-1)
    post = lm.infer(model, seed=seed, workers=1, ess=200)
    assert post.converged and abs(post.mean("on") - odds / (1 + odds)) < TOLERANCE * post.mcse("on")


@short_run
def test_an_arm_that_raises_is_mentioned():
    def model():
        x = sample(Normal(0, 1))
        if sample(Bernoulli(1e-30)):
            raise NotImplementedError
        observe(Normal(x * x, 1), 0.3)
        return x

    assert "NotImplementedError" in str(lm.importance(model, seed=1, draws=200, native=False))


# --- What counts as a switch ---------------------------------------------------------------------


def nested():
    if sample(Bernoulli(1e-12)) and sample(Bernoulli(1e-12)):
        sample(Normal(0, 1))


def pooling():
    sample(Normal(0, 1), size=(1, 5, 50)[sample(Categorical([1, 1, 1]))])


def after_many_labels():
    sample(Bernoulli(0.5), size=100)
    if sample(Bernoulli(0.5)):
        sample(Normal(0, 1))


def counted():
    for _ in range(sample(DiscreteUniform(0, 8))):
        sample(Normal(0, 1))


def one_or_two():
    sample(Normal(0, 1), size=(sample(DiscreteUniform(1, 2)), 3))


def counted_under_a_condition():
    cuts = sample(Uniform(0, 1), size=sample(DiscreteUniform(1, 8)))
    condition(np.all(np.diff(cuts) > 0))


def counted_by_flips():
    while sample(Bernoulli(0.5)):
        sample(Normal(0, 1))


def tree():
    return tree() + tree() if sample(Bernoulli(0.3)) else sample(Normal(0, 1))


def labels():
    return [sample(Categorical([1, 1])) for _ in range(6)]


ARMS = {nested: 4, pooling: 3, after_many_labels: 2, labels: 0, tree: 0}
ARMS |= {counted: 0, one_or_two: 0, counted_under_a_condition: 0, counted_by_flips: 0}


@pytest.mark.parametrize("function", ARMS)
def test_switches_are_told_from_counts_and_labels(function):
    model = options.model_from(function, ())
    for key in range(12):
        run = Run(key=key)
        if attempt(model.value, run):
            assert len(arms_of(model, run.new, [], key)) == ARMS[function]
