"""The default finds modes that its chains miss, and crosses them in the right proportions."""

import pytest
import reference
from checking import TOLERANCE, assert_means, problem
from tempering.multimodal import MULTIMODAL

import lazymc as lm
from lazymc import Normal, factor, sample
from lazymc.inference import modes

QUICK = ["unequal_in_five", "magnet", "rival_explanations"]
ONE_MODE = {"xs": [4.0] * 5}


def is_tempered(post):
    return any("temperatures" in tally.move for tally in post.draws.acceptance)


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in MULTIMODAL]
)
def test_modes_get_their_due(name):
    model, args, means = MULTIMODAL[name]
    assert_means(lm.infer(model, *args, seed=1), **means)


def test_chains_that_all_start_in_one_mode_do_not_pass_by_luck(monkeypatch):
    model, args, means = MULTIMODAL["unequal_in_five"]
    post = lm.infer(model, *args, init=ONE_MODE, seed=2)
    assert is_tempered(post)
    assert_means(post, **means)
    monkeypatch.setattr(modes, "missed_mode", lambda *_: None)
    assert lm.infer(model, *args, init=ONE_MODE, seed=2).mean("right") == 1


def test_a_negligible_mode_is_left_without_tempering():
    def model():
        xs = [sample(Normal(0, 5)) for _ in range(6)]
        factor(max(Normal(4, 0.02).log_likelihood(xs), Normal(-4, 0.02).log_likelihood(xs) - 60))
        return {"x": xs[0]}

    post = lm.infer(model, init=[{"xs": [side] * 6} for side in (4.0, -4.0, 4.0, -4.0)], seed=3)
    assert not is_tempered(post)
    assert_means(post, x=4 / (1 + 0.02**2 / 25))


@pytest.mark.parametrize("name", ["rectangle", "funnel", "narrow", "geometric_depth"])
def test_one_mode_needs_no_tempering(name):
    model, args = problem(name)
    assert not is_tempered(lm.infer(model, *args, seed=4))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::lazymc.ConvergenceWarning")
def test_no_seed_is_both_converged_and_wrong():
    model, args = problem("bimodal")
    posts = [lm.infer(model, *args, seed=seed) for seed in range(100)]
    passed = [post for post in posts if post.converged]
    assert len(passed) >= 95
    assert all(
        max(reference.standard_errors_off("bimodal", x).values()) < TOLERANCE for x in passed
    )
