"""`smc` agrees with exact answers, or says where its particles collapse."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from checking import TOLERANCE, position, problem
from kernels.multimodal import two_bells
from scipy import stats
from sequence_models import walk, walk_answers

import lazymc as lm
from lazymc import Bernoulli, Flat, Normal, Poisson, Uniform, condition, factor, observe, sample

YS = [0.5, 2.0, 1.0, 3.5, 2.5, 4.0, 3.0, 1.0, 0.0, 1.5]


def assert_right(post, log_evidence, **means):
    found = post.evidence
    assert post.converged and found.converged, f"{post}\n{found}"
    assert abs(found.log_evidence - log_evidence) < found.error <= 0.5
    for name, mean in means.items():
        assert abs(post.mean(name) - mean) < TOLERANCE * post.mcse(name)


@pytest.fixture
def replaying(monkeypatch):
    """Keep a Markov model from particle MCMC, so that it tests the filter for all models."""
    monkeypatch.setattr("lazymc.inference.smc.by_particle_mcmc", lambda *_: None)


def bounded(ys):
    """Most runs from the prior have weight zero."""
    limit = sample(Uniform(0, 10))
    observe(Uniform(0, limit), ys)
    return {"limit": limit}


def test_tempering_counts_the_chance_of_a_positive_weight():
    post, n = lm.smc(bounded, np.array(YS[:4]), seed=1), 4
    moments = [(3.5 ** (k - n) - 10 ** (k - n)) / (n - k) for k in (1, 2)]
    assert_right(post, math.log(moments[0] / 10), limit=moments[1] / moments[0])
    assert post.evidence.method == "tempered SMC"


def test_a_filter_takes_a_sequence(replaying):
    log_evidence, last = walk_answers(YS)
    post = lm.smc(walk, ys=YS, seed=2, transform=False)
    assert_right(post, log_evidence, last=last)
    assert post.evidence.method == "particle filter"


def test_one_seed_gives_one_answer_wherever_the_passes_run():
    data, given = np.array(YS[:4]), {"seed": 3, "particles": 2000}
    with ThreadPoolExecutor(2) as pool:
        options = ({"workers": 1}, {"workers": 3}, {"executor": pool})
        first, *others = (lm.smc(bounded, data, **given, **each) for each in options)
    assert first["limit"].size == 2000
    for other in others:
        assert other.evidence == first.evidence and (other["limit"] == first["limit"]).all()


def test_the_result_can_be_saved_and_extended(tmp_path):
    data = np.array(YS[:4])
    (post := lm.smc(bounded, data, seed=4)).save(tmp_path / "fit")
    loaded = lm.load(tmp_path / "fit", bounded, data)
    assert loaded.evidence == post.evidence == post.map(lambda value: value["limit"]).evidence
    longer = loaded.extend(500)
    assert longer["limit"].shape[1] == post["limit"].shape[1] + 500
    assert longer.evidence == post.evidence


def arrivals(counts):
    total = 0
    for count in counts:
        total += sample(Poisson(2))
        observe(lm.Binomial(total, 0.5), count)
    return {"total": total}


def test_the_verdict_names_the_step_at_which_the_weights_collapse(replaying):
    counts = [1, 2, 3, 4, 5, 6, 7, 23, 13, 13]
    with pytest.warns(lm.ConvergenceWarning, match=rf"step 8 \({position(arrivals, 'observe')}"):
        post = lm.smc(arrivals, counts, seed=5, particles=400, transform=False)
    assert not post.evidence.converged


def beyond_reach():
    for limit in (1.0, 0.5, 1e-9):
        condition(sample(Uniform(0, 1)) < limit)


@pytest.mark.slow
def test_a_step_that_no_particle_passes_is_named():
    with pytest.raises(lm.ModelError, match=f"{position(beyond_reach, 'condition')}.*step 3"):
        lm.smc(beyond_reach, seed=6)


def test_an_unbounded_flat_is_refused():
    def model():
        observe(Normal(sample(Flat()), 1), 0.0)

    with pytest.raises(lm.ModelError, match=f"{position(model, 'Flat')}.*no evidence"):
        lm.smc(model, seed=7, native=False)


@pytest.mark.parametrize("option", [{"particles": 2}, {"error": 0}, {"executor": 3}])
def test_senseless_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        lm.smc(bounded, YS, **option)


def many_conditions():
    for _ in range(30):
        condition(sample(Bernoulli(0.5)))
    observe(Normal(x := sample(Normal(0, 1)), 0.01), 1.0)
    return {"x": x}


@pytest.mark.slow
def test_a_filter_meets_conditions_one_by_one_and_tempers_a_sharp_weight():
    truth = -30 * math.log(2) + stats.norm(0, math.hypot(1, 0.01)).logpdf(1.0)
    assert_right(lm.smc(many_conditions, seed=8, transform=False), truth, x=1 / 1.0001)


@pytest.mark.slow
def test_separate_modes_get_their_shares():
    assert_right(lm.smc(two_bells, 5, 4.0, 0.1, 0.3, seed=9), -5 * math.log(20))


def needle():
    """Prior runs all but miss half of the evidence, and their weights look perfectly even."""
    xs = [sample(Uniform(-1, 1)) for _ in range(3)]
    factor(np.logaddexp(0.0, lm.Cauchy(0.3, 1e-4).log_likelihood(xs) + 3 * math.log(2)))
    return {"x": xs[0]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")
def test_a_mode_that_the_particles_miss_is_not_passed_over():
    post = lm.smc(needle, seed=10, max_seconds=40)
    assert abs(post.evidence.log_evidence - math.log(2)) < post.evidence.error
    assert post.converged == post.evidence.converged


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linreg", "grammar", "hmm", "dp_small", "piecewise", "funnel"])
def test_reference_problems(name):
    (model, args), answer = problem(name), reference.ANSWERS[name]
    post = lm.smc(model, *args, seed=11)
    means = {key: x["mean"] for key, x in answer.items() if key in post.keys() and x["sd"]}  # noqa: SIM118
    assert_right(post, answer["log_evidence"], **means)
