"""Each move on parts keeps the posterior, in every spelling."""

import copy
import functools
from dataclasses import dataclass, replace

import numpy as np
import part_models
import pytest
from checking import planted
from invariance import drift, exact_draws, new_walker, plant

import lazymc as lm
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.parts import discovery, merging, reversible_jump
from lazymc.kernels.parts.discovery import find_families
from lazymc.kernels.parts.draft import Draft
from lazymc.kernels.parts.learning import learn
from lazymc.kernels.parts.ordering import is_exchangeable
from lazymc.kernels.parts.proposals import Proposals
from lazymc.kernels.parts.reversible_jump import (
    ARMS,
    BIRTH,
    JOINT_STEP,
    PRIOR_BIRTH,
    SPLIT,
    SWAP,
    ReversibleJump,
)
from lazymc.kernels.parts.table import PartTable
from lazymc.language.model import Model

COUNT = 1000


@functools.cache
def fitted(model):
    """The move, with proposals that are fitted to exact draws."""
    traces, _ = exact_draws(model, COUNT)
    move = ReversibleJump.of(find_families(Model(model, ()), Model(model, ()), traces[:4]))
    walker = new_walker(model, 3)
    for proposals, seen in zip(move.families, move.seen):
        for trace in traces[:300]:
            walker.run.follow(trace)
            if proposals.draft.begin(walker):
                seen.note(proposals.draft.table, len(proposals.one))
        learn([proposals], [seen])
    move.freeze()
    return move


@dataclass
class Some:
    jump: ReversibleJump
    arms: tuple[int, ...]

    def step(self, walker):
        return self.jump.move(walker, self.arms[walker.rng.below(len(self.arms))], SiteScan())


def drift_of(model, *arms, steps=6, count=COUNT):
    return drift(model, Some(copy.deepcopy(fitted(model)), arms), steps, count)


@pytest.mark.parametrize("model", part_models.MODELS)
def test_the_moves_together_keep_the_posterior(model):
    assert drift_of(model, *range(len(ARMS))) < 4


@pytest.mark.slow
@pytest.mark.parametrize("model", part_models.MODELS)
@pytest.mark.parametrize("arm", range(SWAP))
def test_each_move_keeps_the_posterior(model, arm):
    assert drift_of(model, arm, count=6000) < 4


@planted(
    ("model", "arm", "function", "right", "wrong"),
    [
        (part_models.loop, BIRTH, Draft.log_jacobian, "if column.logged:", "if False:"),
        (part_models.sorted_cuts, PRIOR_BIRTH, Proposals.prior_birth_or_death, "size + 1", "1"),
        (part_models.gaps, BIRTH, Draft.kill, "-= trace.log_priors[source]", "-= 0"),
        (
            part_models.spliced,
            BIRTH,
            Draft.insert,
            "self.counts[cell] + 1)\n    self",
            "9)\n    self",
        ),
        (part_models.arrays, SPLIT, merging.log_split_jacobian, "-math.log(2)", "math.log(9)"),
        (part_models.gaps, JOINT_STEP, Proposals.joint_step, "math.log(before) - log", "0 * log"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, model, arm, function, right, wrong):
    fitted(model)
    plant(monkeypatch, function, right, wrong)
    assert drift_of(model, arm) > 4.5


@pytest.mark.parametrize("model", [part_models.energies, part_models.spiky])
def test_births_match_deaths_at_extreme_scales(model):
    assert drift_of(model, BIRTH, steps=4) < 4


def test_the_rows_of_a_matrix_are_parts():
    assert drift_of(part_models.matrix, *range(len(ARMS)), steps=3) < 4


def test_columns_that_cross_are_left_alone(monkeypatch):
    traces, _ = exact_draws(model := part_models.matrix, COUNT)
    monkeypatch.setattr(discovery, "disjoint", lambda group: group)
    monkeypatch.setattr(discovery, "scaled", lambda family, traces: family)
    crossing, *_ = find_families(Model(model, ()), Model(model, ()), traces[:4])
    assert not any(PartTable().read(crossing, trace) for trace in traces[:10])


def test_a_process_whose_rate_is_misread_is_left_alone():
    family = fitted(part_models.points).families[0].draft.family
    misread = replace(family, width=2 * family.width)
    for trace in exact_draws(part_models.points, COUNT)[0][:10]:
        assert PartTable().read(family, trace)
        assert not PartTable().read(misread, trace)


def test_a_first_flag_is_no_count():
    assert drift_of(part_models.rare, BIRTH) < 4


def test_a_column_that_a_run_lacks_has_no_order():
    family = fitted(model := part_models.loop).families[0].draft.family
    empty = next(x for x in exact_draws(model, COUNT)[0] if len(x.values) == 1)
    assert not is_exchangeable(family, [0], new_walker(model, 1), empty)


def test_a_failed_fit_leaves_the_last_one(monkeypatch):
    def singular(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(reversible_jump, "learn", singular)
    with pytest.warns(lm.ConvergenceWarning):
        post = lm.infer(
            part_models.loop, native=False, draws=5, warmup=8, chains=2, workers=1, seed=1
        )
    assert "birth or death" in str(post.draws.acceptance)
