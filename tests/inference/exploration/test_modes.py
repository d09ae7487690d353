"""The default finds modes that its chains miss, and crosses them in the right proportions."""

import math

import pytest
import reference
from checking import TOLERANCE, assert_means, problem, short_run
from kernels.multimodal import MULTIMODAL

import lazymc as lm
from lazymc import Bernoulli, Normal, factor, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.arguments import options
from lazymc.inference.driver import supervision
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.initialisation import find_start
from lazymc.inference.exploration.mode_mass import is_doubtful, refined
from lazymc.inference.exploration.modes import approximate_modes
from lazymc.inference.exploration.optimiser import mode_of, search_widely
from lazymc.kernels.moves.mode_jump import trace_at

QUICK = ["magnet", "rival_explanations"]
ONE_MODE = {"xs": [4.0] * 5}


def is_tempered(post):
    return any("temperatures" in tally.move for tally in post.draws.acceptance)


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in MULTIMODAL]
)
def test_modes_get_their_due(name):
    model, args, means = MULTIMODAL[name]
    assert_means(lm.infer(model, *args, seed=1), **means)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_missed_order_of_labels_is_noticed_though_each_value_has_been_seen(seed):
    model, args, means = MULTIMODAL["switching_labels"]
    assert_means(lm.infer(model, *args, seed=seed), **means)


def test_chains_that_all_start_in_one_mode_do_not_pass_by_luck(monkeypatch):
    model, args, means = MULTIMODAL["unequal_in_five"]
    post = lm.infer(model, *args, init=ONE_MODE, seed=2)
    assert is_tempered(post)
    assert_means(post, **means)
    monkeypatch.setattr(supervision, "search", lambda *_: None)
    assert is_tempered(lm.infer(model, *args, init=ONE_MODE, seed=2)), "restarts find it too"
    monkeypatch.setattr(supervision, "restarted", lambda *_: (0, []))
    with pytest.warns(lm.ConvergenceWarning):
        assert lm.infer(model, *args, init=ONE_MODE, draws=500, seed=2).mean("right") == 1


def torus(size):
    """An Ising model well below its critical temperature, in a weak field."""
    up = sample(Bernoulli(0.5), size=(size, size))
    spins = 2 * up - 1
    for i in range(size):
        for j in range(size):
            factor(spins[i, j] * (0.7 * (spins[i - 1, j] + spins[i, j - 1]) + 0.002))
    return {"mean": spins.mean()}


@short_run
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_restarts_find_a_mode_in_a_model_too_large_for_climbs(seed):
    post = lm.infer(torus, 14, init={"up": True}, draws=100, seed=seed, workers=1)
    assert post["mean"].min() < -0.9 and post["mean"].max() > 0.9


def test_a_search_that_could_not_be_made_is_mentioned(monkeypatch):
    model, args = problem("rectangle")
    assert supervision.UNSEARCHED not in str(lm.infer(model, *args, seed=4))
    monkeypatch.setattr(supervision, "search", lambda *_: None)
    monkeypatch.setattr(supervision, "restarted", lambda *_: (0, []))
    post = lm.infer(model, *args, seed=4)
    assert post.converged and supervision.UNSEARCHED in str(post)


def test_a_negligible_mode_is_left_without_tempering():
    def model():
        xs = [sample(Normal(0, 5)) for _ in range(6)]
        factor(max(Normal(4, 0.02).log_likelihood(xs), Normal(-4, 0.02).log_likelihood(xs) - 60))
        return {"x": xs[0]}

    post = lm.infer(model, init=[{"xs": [side] * 6} for side in (4.0, -4.0, 4.0, -4.0)], seed=3)
    assert not is_tempered(post)
    assert_means(post, x=4 / (1 + 0.02**2 / 25))


@pytest.mark.parametrize("name", ["rectangle", "narrow", "geometric_depth"])
def test_one_mode_needs_no_tempering(name):
    model, args = problem(name)
    assert not is_tempered(lm.infer(model, *args, seed=4))


@pytest.mark.slow
@short_run
def test_no_seed_is_both_converged_and_wrong():
    model, args = problem("bimodal")
    posts = [lm.infer(model, *args, seed=seed) for seed in range(100)]
    passed = [post for post in posts if post.converged]
    assert len(passed) >= 95
    assert all(
        max(reference.standard_errors_off("bimodal", x).values()) < TOLERANCE for x in passed
    )


def two_sharp_explanations(penalty):
    """No prior run comes near either, and a walk on `x` cannot change `high`."""
    high = sample(Bernoulli(0.5))
    xs = sample(Normal(0, 1), size=3)
    observe(Normal(1 if high else -1, 0.01), xs)
    factor(0.0 if high else -penalty)
    return {"high": high, "x": xs[0]}


@short_run
@pytest.mark.parametrize("penalty, suspects", [(0.0, {"high"}), (12.0, set())])
def test_a_constant_is_suspect_only_if_it_should_have_changed(penalty, suspects):
    given = {"kernel": lm.RandomWalk(0.01), "init": {"high": True, "xs": 1.0}, "seed": 5}
    assert lm.infer(two_sharp_explanations, penalty, **given, draws=500).draws.suspects == suspects


def test_a_model_that_breaks_where_no_chain_goes_survives_the_search():
    def model():
        x = sample(Normal(0, 1))
        observe(Normal(x, 0.1), 0.0)
        return {"x": x, "root": math.sqrt(3.5 - x)}

    engine = Engine(options.model_from(model, ()), False)
    optimiser = search_widely(engine, 6, 100_000)
    assert optimiser.faults > 0 and len(optimiser.scores) > 0


def test_a_jump_can_leave_the_negligible_mode_of_a_chain():
    """Otherwise the rungs that start there stay there, and keep handing it to the coldest."""

    def approximations():
        engine = Engine(options.model_from(two_sharp_explanations, (60.0,)), None)
        found = search_widely(engine, 1, 50_000)
        low = next(mode for mode in found.modes() if mode.trace.coordinates[0] < 0)
        return approximate_modes(engine, 2, [low], 50_000)

    assert {approximation.centre[1] > 0 for approximation in on_deep_stack(approximations)} == {
        True,
        False,
    }


def test_a_search_goes_on_from_an_earlier_one_and_counts_its_work():
    engine = Engine(options.model_from(two_sharp_explanations, (0.0,)), False)
    earlier = search_widely(engine, 1, 4000)
    scores, work = list(earlier.scores), earlier.search.walker.run.work
    assert scores and list(search_widely(engine, 1, work, earlier=earlier).scores) == scores
    later = search_widely(engine, 1, 12_000, earlier=earlier)
    assert len(later.scores) > len(scores) and list(later.scores[: len(scores)]) == scores
    assert later.search.walker.run.work < 12_100


def test_a_search_ends_early_only_when_no_more_climbs_could(monkeypatch):
    engine = Engine(options.model_from(two_sharp_explanations, (0.0,)), False)
    two = search_widely(engine, 1, 10**6, climbs=2).search.walker.run.work
    monkeypatch.setattr("lazymc.inference.exploration.optimiser.THOROUGH_SHARE", 1)
    for work in (two, two + 100):
        found = search_widely(engine, 1, work)
        assert len(found.scores) == 2 and found.search.walker.run.work == two


def three_modes():
    """A round one, a slight one, and a thin ridge that climbs underrate, as heavy as the first."""
    x, y = sample(Normal(0, 1), size=2)
    round_ = Normal(1, 0.1).log_likelihood([x, y])
    slight = Normal(1, 0.1).log_likelihood([x, -y]) - 10
    ridge = Normal(-2, 1e-5).log_prob(x + y) + Normal(0, 0.1).log_prob(x - y) + math.log(2)
    factor(max(round_, slight, ridge))


def test_a_closer_look_drops_a_slight_mode_and_keeps_a_thin_one():
    engine, modes = Engine(options.model_from(three_modes, ()), False), []
    find_start(engine, walker := engine.walker(1), None)
    for point in ([1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]):
        modes.append(mode_of(engine, 2, trace_at(walker.current.addresses, point)))
    known, *others = modes
    assert all(is_doubtful(mode, known.log_mass, walker.current) for mode in others)
    (kept,) = refined(engine, 3, others, known.trace)
    assert sum(kept.coordinates) == pytest.approx(-2, abs=1e-3)
