import math

import numpy as np
import pytest
from draws.synthetic import (
    SHAPE,
    autoregression,
    awkward_quantities,
    draws_of,
    normals,
    rectangle_walk,
)

from lazymc.draws.causes import Cause
from lazymc.draws.draws import Acceptance
from lazymc.draws.verdict import judge

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
STILL = np.zeros(SHAPE, dtype=bool)


def troubles(draws, ess=1000):
    return {trouble.name: trouble.cause for trouble in judge(draws, ess).troubles}


def test_independent_draws_of_every_kind_converge():
    verdict = judge(draws_of(awkward_quantities(), logw=normals(0)), 1000)
    assert verdict.converged
    assert verdict.least_ess >= 1000
    assert verdict.constants == ("constant", "never")
    assert str(verdict).startswith("Converged after 4 chains of 2,000 draws")


def test_a_short_run_names_its_quantity_and_how_far_it_has_to_go():
    verdict = judge(draws_of({"quick": normals(1), "slow": autoregression(2, 0.85)}), 1000)
    assert [(t.name, t.cause) for t in verdict.troubles] == [("slow", Cause.TOO_SHORT)]
    assert verdict.least_ess == verdict.summaries["slow"].ess
    assert "slow has" in str(verdict) and ".extend()" in str(verdict)


def test_a_sticky_tail_is_not_enough():
    array = normals(3)
    for chain in array:
        chain[100:160] = chain[1100:1160] = 5
    verdict = judge(draws_of({"x": array}), 500)
    assert verdict.summaries["x"].ess > 500
    assert "tail" in verdict.troubles[0].symptom
    assert verdict.least_ess < 500


@pytest.mark.parametrize("chains", [1, 4])
def test_small_steps_are_named(chains):
    draws = rectangle_walk(0.01, 4000, chains)[0]
    assert set(troubles(draws).values()) == {Cause.SMALL_STEPS}
    assert "steps are too small" in str(judge(draws, 1000))


def test_large_steps_are_named():
    assert set(troubles(rectangle_walk(0.4, 4000)[0]).values()) == {Cause.LARGE_STEPS}


def test_small_steps_are_mentioned_even_after_convergence():
    draws = draws_of({"x": normals(4)}, thin=500, acceptance=(Acceptance("walk", 100, 90),))
    verdict = judge(draws, 1000)
    assert verdict.converged
    assert "steps are too small" in str(verdict)


def test_one_move_that_is_always_accepted_does_not_make_the_steps_small():
    moves = Acceptance("gibbs", 900, 900), Acceptance("walk", 100, 30), Acceptance("idle", 0, 0)
    draws = draws_of({"x": autoregression(5, 0.99)}, acceptance=moves)
    assert troubles(draws) == {"x": Cause.TOO_SHORT}


def test_modes_are_told_from_slow_travel():
    quantities = {
        "modes": autoregression(6, 0.8) + np.vstack([0, 0, 0, 8]),
        "slow": normals(7).cumsum(axis=1),
    }
    assert troubles(draws_of(quantities)) == {"modes": Cause.MODES, "slow": Cause.TOO_SHORT}


def test_the_log_weight_and_the_trace_size_must_agree_too():
    apart = normals(8) + np.vstack([0, 0, 0, 5])
    quiet = {"x": normals(9)}
    assert troubles(draws_of(quiet, logw=apart)) == {"the log weight": Cause.MODES}
    assert list(troubles(draws_of(quiet, size=apart.astype(int) + 9))) == ["the trace size"]
    assert judge(draws_of(quiet, logw=autoregression(10, 0.85)), 1000).converged


@pytest.mark.parametrize("level", [0.0, -3.7, -1e8])
def test_rounding_in_the_log_weight_is_ignored(level):
    jitter = np.spacing(abs(level) + 1) * np.arange(4)[:, None]
    assert judge(
        draws_of({"x": normals(11)}, logw=level + jitter + np.zeros(SHAPE)), 1000
    ).converged


def test_a_suspect_is_stuck_and_other_constants_are_not():
    quantities = {"x": normals(12), "flag": STILL, "one": np.ones(SHAPE)}
    verdict = judge(draws_of(quantities, suspects=frozenset({"flag"})), 1000)
    assert [(t.name, t.cause) for t in verdict.troubles] == [("flag", Cause.STUCK)]
    assert verdict.constants == ("one",)
    assert math.isnan(verdict.summaries["flag"].mcse)


@pytest.mark.parametrize("reason", [{"suspects": frozenset({"x"})}, {"continuous": True}])
def test_a_lone_chain_that_never_moved_is_stuck(reason):
    still = STILL[:1]
    verdict = judge(draws_of({"x": still, "y": still}, moved=still, **reason), 1000)
    assert {t.name: t.cause for t in verdict.troubles} == dict.fromkeys("xy", Cause.NEVER_MOVED)
    assert "stuck" in str(verdict)
    assert verdict.least_ess == 1


def test_a_frozen_run_that_returns_no_quantity_is_stuck():
    assert troubles(draws_of({}, moved=STILL, continuous=True)) == {"the run": Cause.NEVER_MOVED}


def test_a_posterior_with_one_state_converges():
    assert judge(draws_of({"x": STILL}, moved=STILL), 1000).converged


def test_a_model_without_choices_converges_at_once():
    once = np.zeros((1, 1), dtype=int)
    assert judge(draws_of({"x": once}, size=once, moved=once > 0), 1000).constants == ("x",)


@pytest.mark.parametrize("array", [normals(13, (4, 3)), np.ones((4, 3)), np.ones((1, 50))])
def test_very_few_draws_never_converge(array):
    verdict = judge(draws_of({"x": array}), 100)
    assert [t.cause for t in verdict.troubles] == [Cause.TOO_SHORT]
    assert 1 <= verdict.least_ess < 100


def test_a_frozen_chain_among_moving_ones_is_named():
    array, moved = normals(14), ~STILL
    array[2], moved[2] = 0.0, False
    verdict = judge(draws_of({"x": array}, moved=moved), 1000)
    assert verdict.troubles[0].cause is Cause.NEVER_MOVED
    assert "chain 2" in str(verdict)


@pytest.mark.parametrize("chance, converged", [(0.001, True), (0.015, False)])
def test_one_chain_may_miss_an_event_only_if_it_is_rare(chance, converged):
    event = np.random.default_rng(15).random(SHAPE) < chance
    event[0] = False
    verdict = judge(draws_of({"event": event}), 1000)
    assert verdict.summaries["event"].rhat < 1.01
    assert verdict.converged == converged


def test_existence_must_converge():
    z = np.where(autoregression(16, 0.99) > 0, normals(17), np.nan)
    assert list(troubles(draws_of({"z": z}))) == ["whether z exists"]


def test_the_rare_elements_of_a_list_do_not_block_convergence():
    length = np.random.default_rng(18).geometric(0.5, SHAPE)
    items = {f"v[{i}]": np.where(length > i, normals(i), np.nan) for i in range(length.max())}
    verdict = judge(draws_of(items), 1000)
    assert verdict.converged
    assert "roughly known" in str(verdict) and "v[8]" in str(verdict)


def test_the_weights_cap_the_ess_and_widen_the_error():
    verdict = judge(draws_of({"x": normals(19)}, weights_ess=25.0), 1000)
    assert verdict.troubles[0].cause is Cause.UNEVEN_WEIGHTS
    assert verdict.least_ess == verdict.summaries["x"].ess == 25
    assert verdict.summaries["x"].mcse > verdict.summaries["x"].sd / 5


def test_copies_of_one_weighted_run_are_not_constants():
    verdict = judge(draws_of({"x": np.ones(SHAPE)}, weights_ess=1.0), 1000)
    assert not verdict.converged and not verdict.constants
