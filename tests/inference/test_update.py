"""`update` gives the posterior and the change in the evidence that a fresh fit would."""

import math

import numpy as np
import pytest
from checking import TOLERANCE, position
from scipy import special, stats
from sequence_models import walk, walk_answers

import lazymc as lm
from lazymc import Bernoulli, Normal, Poisson, Uniform, observe, sample

YS = np.array([0.5, 2.0, 1.0, 3.5, 2.5, 4.0, 3.0, 1.0, 0.0, 1.5, 2.0, 2.5])
COUNTS = np.random.default_rng(1).poisson(3.0, 400)


def assert_right(post, log_ratio, widest=0.3, **means):
    assert post.converged, str(post)
    assert abs(post.log_evidence_ratio - log_ratio) <= post.log_evidence_ratio_error < widest
    for name, mean in means.items():
        assert abs(post.mean(name) - mean) < TOLERANCE * post.mcse(name)


def has_particles(post):
    """Whether it was made by moving particles, and not by chains that had to warm up."""
    return not post.origin.chains[0].plan


def rate(counts):
    """Written so that the rate is not integrated out."""
    log_rate = math.log(sample(lm.Gamma(2, rate=1)))
    observe(Poisson(math.exp(log_rate)), counts)
    return {"rate": math.exp(log_rate)}


def rate_answers(counts):
    shape, exposure = 2 + counts.sum(), 1 + len(counts)
    log_evidence = math.lgamma(shape) - shape * math.log(exposure)
    return log_evidence - special.gammaln(counts + 1).sum(), shape / exposure


def assert_rate(post, before, after, **given):
    (old, _), (new, mean) = rate_answers(before), rate_answers(after)
    assert_right(post, new - old, rate=mean, **given)


@pytest.fixture(scope="module")
def first():
    return lm.infer(rate, COUNTS[:10], seed=1)


def test_more_data(first):
    post = first.update(counts=COUNTS[:20], seed=2)
    assert_rate(post, COUNTS[:10], COUNTS[:20])
    assert has_particles(post)
    assert (post["rate"] == first.update(COUNTS[:20], seed=2, workers=3)["rate"]).all()


def test_one_seed_gives_each_update_its_own_random_numbers(first):
    second = first.update(seed=2)
    assert second.update(seed=2).origin.results.key != second.origin.results.key
    assert abs(second.log_evidence_ratio) < 1e-9


def test_less_data(first):
    assert_rate(first.update(COUNTS[:2], seed=3), COUNTS[:10], COUNTS[:2])


def test_data_far_from_the_old(first):
    post = first.update(COUNTS[:40] + 20, seed=4)
    assert_rate(post, COUNTS[:10], COUNTS[:40] + 20)
    assert not has_particles(post)


def test_a_chain_of_updates_keeps_the_evidence():
    post = lm.smc(rate, COUNTS[:1], seed=5)
    for count in range(2, 14):
        post = post.update(COUNTS[:count], seed=count)
        found = post.evidence
        assert abs(found.log_evidence - rate_answers(COUNTS[:count])[0]) < found.error < 0.5
        assert has_particles(post)


def test_saved_and_mapped_posteriors(first, tmp_path):
    first.save(tmp_path / "fit")
    post = lm.load(tmp_path / "fit", rate, COUNTS[:10]).update(COUNTS[:12], seed=6)
    assert_rate(post, COUNTS[:10], COUNTS[:12])
    post.save(tmp_path / "fit")
    assert lm.load(tmp_path / "fit").log_evidence_ratio == post.log_evidence_ratio
    with pytest.raises(ValueError, match="takes the model"):
        lm.load(tmp_path / "fit").update(COUNTS[:13])
    doubled = first.map(lambda value: 2 * value["rate"]).update(COUNTS[:12], seed=7)
    assert abs(doubled.mean() - 2 * rate_answers(COUNTS[:12])[1]) < TOLERANCE * doubled.mcse()


def test_the_prior_can_be_updated():
    post = lm.prior(rate, COUNTS[:1], seed=8).update(COUNTS[:3], seed=8)
    assert_rate(post, COUNTS[:0], COUNTS[:3])


def test_only_an_update_has_a_ratio(first):
    assert not hasattr(first, "log_evidence_ratio") and not hasattr(first, "evidence")


def bounded(ys):
    limit = sample(Uniform(0, 10))
    observe(Uniform(0, limit), ys)
    return {"limit": limit}


def bounded_answers(ys):
    n = len(ys)
    mass, moment = ((ys.max() ** (k - n) - 10.0 ** (k - n)) / (n - k) for k in (1, 2))
    return math.log(mass / 10), moment / mass


@pytest.mark.parametrize("before, after", [(5, 6), (6, 5)])
def test_a_support_that_shrinks_or_grows(before, after):
    post = lm.infer(bounded, YS[:before], seed=9).update(YS[:after], seed=9)
    (old, _), (new, mean) = bounded_answers(YS[:before]), bounded_answers(YS[:after])
    assert_right(post, new - old, limit=mean)


@pytest.mark.slow
def test_data_that_no_run_can_give_are_named_and_nothing_is_lost():
    post = lm.infer(bounded, YS[:5], seed=10)
    with pytest.raises(lm.ModelError, match=position(bounded, "observe")):
        post.update(np.append(YS[:5], 11.0), seed=10)
    assert post.update(YS[:6], seed=10).converged


@pytest.mark.parametrize("transform", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_new_data_bring_new_choices(transform):
    post = lm.infer(walk, YS[:4], seed=11, transform=transform).update(YS[:6], seed=11)
    (old, _), (new, last) = walk_answers(YS[:4]), walk_answers(YS[:6])
    assert_right(post, new - old, last=last)


def forecast(ys):
    """What follows the last weight has the same addresses, and another support, after an update."""
    last = walk(ys)["last"]
    return {"last": last, "ahead": sample(Uniform(last + len(ys), last + len(ys) + 1))}


def test_a_forecast_is_made_afresh():
    post = lm.infer(forecast, YS[:4], seed=14, transform=False).update(YS[:5], seed=14)
    (old, _), (new, last) = walk_answers(YS[:4]), walk_answers(YS[:5])
    assert_right(post, new - old, last=last, ahead=last + 5.5)
    assert has_particles(post)


def labelled(ys):
    """The labels are summed out."""
    share = sample(Uniform(0, 1))
    for y in ys:
        observe(Normal(3.0 if sample(Bernoulli(share)) else 0.5, 1), y)
    return {"share": share}


def labelled_answers(ys):
    shares = np.linspace(0, 1, 2001)[1::2, None]
    terms = shares * stats.norm(3).pdf(ys) + (1 - shares) * stats.norm(0.5).pdf(ys)
    return math.log(terms.prod(1).mean()), np.average(shares[:, 0], weights=terms.prod(1))


@pytest.mark.slow
def test_choices_that_are_summed_out():
    ys = np.tile(YS, 4)
    post = lm.infer(labelled, ys[:45], seed=12).update(ys, seed=12)
    (old, _), (new, share) = labelled_answers(ys[:45]), labelled_answers(ys)
    assert_right(post, new - old, share=share)
    assert has_particles(post) and post.origin.chains[0].engine.model.partial


def mirrored(ys, tilt):
    """No move crosses between its two modes, and the tilt alone decides between them."""
    xs = sample(Normal(0, 3), size=3)
    observe(Normal(np.abs(xs.sum()), 0.05), ys)
    observe(Normal(xs[1:] - xs[0], 0.05), np.zeros(2))
    lm.factor(tilt * (xs[0] > 0))
    return {"positive": xs[0] > 0}


@pytest.mark.slow
def test_a_mode_that_the_old_draws_lack_is_found():
    post = lm.infer(mirrored, 9.0, -30.0, seed=13).update(9.0, 1.0, seed=13)
    assert_right(post, math.log(1 + math.e), 1.0, positive=special.expit(1.0))


@pytest.mark.slow
def test_the_errors_stay_honest_along_a_chain():
    ratios, totals, means = [], [], []
    for seed in range(12):
        post = lm.smc(rate, COUNTS[:1], seed=seed)
        for count in range(2, 16):
            post = post.update(COUNTS[:count], seed=seed)
            (old, _), (new, mean) = rate_answers(COUNTS[: count - 1]), rate_answers(COUNTS[:count])
            ratios.append(4 * (post.log_evidence_ratio - new + old) / post.log_evidence_ratio_error)
            totals.append(4 * (post.evidence.log_evidence - new) / post.evidence.error)
            means.append((post.mean() - mean) / post.mcse())
    for misses in (ratios, totals, means):
        assert 0.4 < np.sqrt(np.mean(np.square(misses))) < 1.4
