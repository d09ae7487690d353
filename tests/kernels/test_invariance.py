"""Every kernel and every move of the default keeps exact draws exact, and a bug in it does not."""

import functools
import math

import pytest
from checking import TOLERANCE, planted, short_run
from invariance import (
    BLOCK,
    DRIFT,
    INDEPENDENCE,
    JOINT,
    RESTART,
    REWRITE,
    SCATTER,
    WHOLE,
    drift,
    exact_draws,
    formula,
    hidden,
    leaves,
    markov,
    move_of,
    only,
    pieces,
    plant,
    shifting,
    tuned,
)

import lazymc as lm
from lazymc import Cycle, Mixture, RandomWalk, Resample, SingleSite
from lazymc.kernels import resample
from lazymc.kernels.adaptation.copula import GaussianCopulas
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.moves import block_sites, one_site, relabel, site_scan, subtree_rewrite
from lazymc.kernels.moves.adaptive_metropolis import (
    ABOUT_CENTRE,
    ACROSS,
    WITHIN,
    AdaptiveMetropolis,
)
from lazymc.kernels.moves.independence import IndependenceProposal
from lazymc.kernels.moves.prior_reversible import PCN
from lazymc.kernels.moves.subtree_rewrite import SubtreeRewrite
from lazymc.kernels.walker import Walker
from lazymc.language import roles
from lazymc.language.run import Run
from lazymc.language.trace import label

KERNELS = {
    "RandomWalk": RandomWalk(0.3),
    "Resample": Resample(0.4, restart=0.1),
    "SingleSite": SingleSite(),
    "Mixture": Mixture(RandomWalk(0.3), SingleSite(), weights=[1, 2]),
    "Cycle": Cycle(RandomWalk(0.2), SingleSite()),
}
ARMS = {
    "independence": INDEPENDENCE,
    "restart": RESTART,
    "scatter": SCATTER,
    "drift": DRIFT,
    "rewrite": REWRITE,
    "fenced": RESTART,
    "joint": JOINT + ACROSS,
    "within": JOINT + WITHIN,
    "centre": JOINT + ABOUT_CENTRE,
    "block_values": BLOCK,
    "block_coordinates": BLOCK + 1,
    "continuous_block_values": BLOCK + 2,
    "continuous_block_coordinates": BLOCK + 3,
    "value": WHOLE + site_scan.VALUE,
    "among_values": WHOLE + site_scan.AMONG_VALUES,
    "among_coordinates": WHOLE + site_scan.AMONG_COORDINATES,
    "regrow": WHOLE + site_scan.REGROW,
    "exchange": WHOLE + site_scan.EXCHANGE,
}
FREQUENT = {
    shifting: ("n", "y"),
    hidden: ("state", ""),
    pieces: (roles.TABLE, roles.POINT),
    leaves: ("", ""),
    markov: ("state", ""),
    formula: ("kind", ""),
}


def kernel_for(name, model, restarts=0.0):
    if name in KERNELS:
        return KERNELS[name]
    turns = 3 if model is pieces else 2
    kernel = only(model, ARMS[name], restarts, turns=turns if ARMS[name] >= WHOLE else 1)
    move_of(kernel, BLOCK).labels = [
        label(FREQUENT[model][0], True),
        label(FREQUENT[model][1], False),
    ]
    kernel.max_trace_length = 4 if name == "fenced" else kernel.max_trace_length
    move_of(kernel, SCATTER).sizes.logs = [-1.0]
    move_of(kernel, BLOCK).shares.logs = [0.0] * len(block_sites.TITLES)
    return kernel


# What is tested, on which model; and where to plant which bug.
BUGS = [
    ("RandomWalk", shifting, Walker.propose, " + run.log_prior_ratio", ""),
    ("Resample", shifting, resample.redraw, "= rng.normal()", "+= rng.normal()"),
    ("SingleSite", leaves, SingleSite.step, "math.log(count / after)", "0.0"),
    ("Mixture", shifting, Mixture.step, "walker.rng.uniform()", "walker.current.values[2] / 3"),
    (
        "Cycle",
        shifting,
        Walker.hold_coordinates,
        "self.locate()",
        "self.run.old.coordinates[:] = [0.0] * len(self.run.old.values)",
    ),
    ("independence", leaves, IndependenceProposal.move, " + before - after", ""),
    ("independence", leaves, IndependenceProposal.propose, " - run.log_prior_ratio", ""),
    ("restart", shifting, Walker.propose, "run.new.logw - run.old.logw", "run.new.logw / 4"),
    ("scatter", shifting, resample.redraw, "= rng.normal()", "= abs(rng.normal())"),
    ("drift", hidden, PCN.change, "pcn_step(coordinates[i], size, ", "(coordinates[i] + size * "),
    ("fenced", formula, AdaptiveMixture.take_turn, "> walker.run.constraints.longest", "< 0"),
    ("rewrite", formula, SubtreeRewrite.swap, "back * total / self.chances[block]", "1.0"),
    ("rewrite", leaves, SubtreeRewrite.propose, "rng.normal(), False", "rng.normal() + 1, False"),
    (
        "joint",
        shifting,
        AdaptiveMetropolis.move,
        "+= copulas.unwhiten(copula) + self.log_shape(by_value, arm)",
        "+= copulas.unwhiten(copula)",
    ),
    (
        "within",
        shifting,
        AdaptiveMetropolis.move,
        "size * rng.normal()",
        "size * abs(rng.normal())",
    ),
    (
        "centre",
        shifting,
        AdaptiveMetropolis.log_shape,
        "0.5 * squared_length(self.copulas.noise)",
        "0.0",
    ),
    (
        "centre",
        shifting,
        GaussianCopulas.unwhiten,
        "(place - knot) * width",
        "(place - knot + 0.5) * width",
    ),
    ("block_values", markov, block_sites.propose_block, "log_ratio + log_odds", "log_ratio"),
    ("block_coordinates", markov, block_sites.propose_block, "log_odds += bias", "pass"),
    (
        "continuous_block_values",
        hidden,
        block_sites.propose_block,
        "log_ratio + log_odds",
        "log_ratio",
    ),
    (
        "continuous_block_coordinates",
        hidden,
        block_sites.propose_block,
        "log_ratio + log_odds",
        "log_ratio",
    ),
    ("value", shifting, one_site.shift_value, "uniform() < 0.5", "uniform() < 0.7"),
    ("among_values", markov, one_site.shift_coordinate, "math.log(others / others_after)", "0"),
    ("among_coordinates", shifting, Run.moved, "value), noise)", "value), noise**3)"),
    ("regrow", leaves, one_site.regrow, "rng.normal(), False", "rng.normal() + 0.5, False"),
    ("exchange", hidden, relabel.swap, "log_ratio if same", "0.0 if same"),
    ("exchange", pieces, relabel.reorder_sticks, "return first - one", "return 9 * (one - first)"),
    ("exchange", leaves, relabel.exchange, "return log_ratio", "return log_ratio / 9"),
]


def count_for(name):
    return 4000 if name == "among_coordinates" else 1500


@pytest.mark.parametrize(
    ("name", "model"),
    dict.fromkeys(bug[:2] for bug in BUGS),
    ids=lambda x: getattr(x, "__name__", x),
)
def test_exact_draws_stay_exact(name, model):
    assert drift(model, kernel_for(name, model), count=count_for(name)) < TOLERANCE


@planted(("name", "model", "where", "right", "wrong"), BUGS, quick=3)
def test_a_planted_bug_is_caught(name, model, where, right, wrong, monkeypatch):
    kernel = kernel_for(name, model)
    exact_draws(model, count_for(name))
    plant(monkeypatch, where, right, wrong)
    assert drift(model, kernel, count=count_for(name)) > TOLERANCE


def test_rewrites_with_a_gap_keep_exact_draws_exact(monkeypatch):
    kernel = only(formula, REWRITE)
    monkeypatch.setattr(subtree_rewrite, "GAP_SHARE", 1.0)
    monkeypatch.setattr(subtree_rewrite, "LONGEST_GAP", 3)
    assert drift(formula, kernel) < TOLERANCE
    plant(monkeypatch, SubtreeRewrite.propose, "log_mass(old, middle + self.gap, end)", "0.0")
    assert drift(formula, kernel, steps=3) > TOLERANCE


@functools.cache
def truth(model):
    post = lm.rejection(model, draws=40_000, seed=1)
    return {name: (post.mean(name), post[name].std() / post[name].size ** 0.5) for name in post}


def assert_long_run_is_right(model, kernel, draws, thin=20):
    post = lm.infer(model, kernel=kernel, draws=draws, thin=thin, warmup=0, native=True, seed=3)
    for name, (mean, error) in truth(model).items():
        assert post.mcse(name) < 0.05 * post[name].std()
        assert abs(post.mean(name) - mean) < TOLERANCE * math.hypot(error, post.mcse(name)), name


@short_run
@pytest.mark.slow
@pytest.mark.parametrize("name", ARMS)
@pytest.mark.parametrize("model", [shifting, hidden, pieces, leaves, formula])
def test_a_long_compiled_run_of_each_move_is_right(model, name):
    """A few restarts make it irreducible, and leave its own bias to show."""
    if JOINT <= ARMS[name] < BLOCK and not tuned(model).arms()[JOINT].ready:
        return  # no continuous choice is in every run
    if name == "rewrite" and not tuned(model).rewrites.ready():
        return
    assert_long_run_is_right(model, kernel_for(name, model, restarts=0.08), 1500)


@short_run
def test_a_long_compiled_run_of_the_basic_kernels_is_right():
    assert_long_run_is_right(shifting, Mixture(*KERNELS.values()), 3000)


@short_run
@pytest.mark.parametrize("model", [shifting, pieces])
def test_a_long_compiled_run_of_the_default_is_right(model):
    assert_long_run_is_right(model, tuned(model), 1500, thin=40)
