"""Mistakes that look harmless: each is shown to give a wrong answer, and our moves to avoid it."""

import numpy as np
import pytest
from checking import TOLERANCE, short_run
from invariance import (
    BLOCK,
    DRIFT,
    INDEPENDENCE,
    JOINT,
    WHOLE,
    drift,
    exact_draws,
    move_of,
    new_walker,
    only,
    plant,
    shifting,
)

import lazymc as lm
from lazymc import Bernoulli, Cycle, DiscreteUniform, Normal, Resample, SingleSite, factor, sample
from lazymc.kernels.mixture.kernel import AdaptiveMixture
from lazymc.kernels.moves import block_sites, independence, one_site, relabel, site_scan
from lazymc.language.run import Run
from lazymc.language.trace import label


def assert_only_the_mistake_is_biased(monkeypatch, model, kernel, *mistake, steps=8):
    assert drift(model, kernel, steps) < TOLERANCE
    plant(monkeypatch, *mistake)
    assert drift(model, kernel, steps) > TOLERANCE


def shrinking_range():
    n = sample(DiscreteUniform(1, 3))
    return {"n": n, "k": sample(DiscreteUniform(1, n))}


def test_a_held_value_outside_its_support_is_never_redrawn(monkeypatch):
    kernel = only(shrinking_range, WHOLE + site_scan.AMONG_VALUES, turns=3)
    redraw = "value = dist.from_number(self.held[i])\n        if dist.log_density(value) < -1e9:\n"
    redraw += "            value = dist.from_normal(normal_at(self.key, address))"
    mistake = Run.choose, "value = dist.from_number(self.held[i])", redraw
    assert_only_the_mistake_is_biased(monkeypatch, shrinking_range, kernel, *mistake)


def coin():
    heads = sample(Bernoulli(0.15))
    return {"heads": heads, "x": sample(Normal(0, 1))}


def test_a_discrete_coordinate_is_drawn_afresh_within_its_cell(monkeypatch):
    drifting = only(coin, DRIFT)
    move_of(drifting, DRIFT).sizes.logs = [-1.0]
    kernel = Cycle(lm.RandomWalk(0.1), drifting)
    mistake = Run.coordinate, "unit(scramble(mix(self.key, address)))", "0.5"
    assert_only_the_mistake_is_biased(monkeypatch, coin, kernel, *mistake, steps=20)


def test_a_step_past_the_end_of_a_support_is_not_rounded_back_into_it(monkeypatch):
    kernel = only(coin, WHOLE + site_scan.VALUE, turns=3)
    mistake = one_site.shift_value, "walker.proposed.values[position] != held[position]", "False"
    assert_only_the_mistake_is_biased(monkeypatch, coin, kernel, *mistake)


def tails():
    count = 0
    while not sample(Bernoulli(0.5)):
        count += 1
    return {"count": min(count, 4)}


def test_a_scan_never_takes_its_positions_from_the_trace(monkeypatch):
    kernel = only(tails, WHOLE + site_scan.AMONG_COORDINATES, turns=2)
    position = "self.sites.next_position(walker.rng)"
    mistake = AdaptiveMixture.take_turn, position, "walker.rng.below(len(walker.current.values))"
    assert_only_the_mistake_is_biased(monkeypatch, tails, kernel, *mistake)


def either_mean():
    side = sample(Bernoulli(0.5))
    mean = sample(Normal(2, 2)) if side else 0.0
    factor(-2 * mean**2)
    return {"side": side}


def block_of_sides(way):
    kernel = only(either_mean, BLOCK + way)
    move_of(kernel, BLOCK).labels, move_of(kernel, BLOCK).shares.logs = (
        [label("side", True)],
        [0.0, 0.0],
    )
    return kernel


def test_candidates_share_one_draw_for_each_address(monkeypatch):
    mistake = (
        block_sites.scores,
        "marked.clear()",
        "marked.clear(); run.key = walker.rng.key()",
    )
    keys, walker, start = set(), new_walker(either_mean, 1), Run.start
    walker.run.follow(exact_draws(either_mean, 1)[0][0])
    kernel = block_of_sides(1)
    assert drift(either_mean, kernel) < TOLERANCE
    monkeypatch.setattr(Run, "start", lambda run: (keys.add(run.key), start(run)))
    move_of(kernel, BLOCK).move(walker, 1, kernel.sites)
    assert len(keys) == 1
    plant(monkeypatch, *mistake)
    move_of(kernel, BLOCK).move(walker, 1, kernel.sites)
    assert len(keys) > 2


@pytest.mark.parametrize("arm", [BLOCK, JOINT, JOINT + 1, JOINT + 2])
def test_candidates_held_by_value_and_joint_steps_keep_the_addresses(arm):
    model = either_mean if arm == BLOCK else shifting
    kernel = block_of_sides(0) if arm == BLOCK else only(model, arm)
    walker = new_walker(model, 1)
    for _ in range(100):
        walker.hold_nothing()
        walker.evaluate()
        walker.accept()
        addresses = walker.current.addresses[:]
        kernel.step(walker)
        assert walker.current.addresses == addresses


def sometimes_two():
    x = sample(Normal(0, 1))
    y = sample(Normal(0, 1)) if x > 0 else 0.0
    factor(0.0)
    return {"x": x, "y": y}


def test_an_independent_proposal_that_leaves_its_path_is_rejected(monkeypatch):
    """Shrinking is the easy case to miss, since the run then finds all that it reads."""
    kernel = only(sometimes_two, INDEPENDENCE)
    numbers, mixture = (
        move_of(kernel, INDEPENDENCE).mixture.copulas.numbers,
        move_of(kernel, INDEPENDENCE).mixture,
    )
    for component, start in enumerate(mixture.starts):  # so that proposals often cross zero
        if (
            mixture.first_entries[mixture.owners[component] + 1]
            - mixture.first_entries[mixture.owners[component]]
            == 2
        ):
            for knot in range(int(numbers[start + 1])):
                numbers[start + 3 + knot] -= 0.8
    mistake = independence.keeps_to, "trace.weighed == len", "trace.weighed <= len"
    assert_only_the_mistake_is_biased(monkeypatch, sometimes_two, kernel, *mistake)


def sometimes_weighed_late():
    x = sample(Normal(0, 1))
    factor(-0.3 * x * x)
    late = sample(Bernoulli(0.5))
    if late:
        factor(-0.2)
    return {"x": x, "late": late, "y": sample(Normal(x, 1))}


def test_choices_after_a_path_may_not_lead_to_a_further_weight(monkeypatch):
    kernel = only(sometimes_weighed_late, INDEPENDENCE)
    mistake = independence.keeps_to, "trace.weighed == len", "trace.weighed >= len"
    assert_only_the_mistake_is_biased(monkeypatch, sometimes_weighed_late, kernel, *mistake)


def signs():
    first = sample(Normal(0, 1), name="x")
    x = sample(Normal(0, 1), name="x") if first > 0 else sample(Normal(0, 2), name="x")
    return {"first": first, "x": x}


def test_a_swap_never_changes_the_address_that_set_its_odds(monkeypatch):
    kernel = only(signs, WHOLE + site_scan.EXCHANGE, turns=9)
    addresses = sorted({trace.addresses[1] for trace in exact_draws(signs, 1500)[0]})
    group = kernel.sites.groups[kernel.sites.rows[addresses[0]]]
    favoured = group * site_scan.WAYS + site_scan.EXCHANGE
    kernel.plan.odds = [float(way == favoured) for way in range(len(kernel.plan.odds))]
    kernel = Cycle(kernel, only(signs, WHOLE + site_scan.AMONG_VALUES))
    mistake = relabel.swap, "new.addresses[position] == trace.addresses[position]", "True"
    assert_only_the_mistake_is_biased(monkeypatch, signs, kernel, *mistake, steps=4)


def booleans(prior, hard):
    x = sample(Bernoulli(0.5))
    if prior == "shared":
        y = sample(Bernoulli(0.4 if x else 0.7))
    elif prior == "eager":
        if_true, if_false = sample(Bernoulli(0.4)), sample(Bernoulli(0.7))
        y = if_true if x else if_false
    else:
        y = sample(Bernoulli(0.4)) if x else sample(Bernoulli(0.7))
    lm.condition(x == y or not hard)
    factor(np.log(0.9 if x == y else 0.1))
    return {"x": x}


@short_run
@pytest.mark.parametrize(
    ("prior", "kernel", "hard", "per_step"),
    [  # from the transition matrices
        ("shared", Resample(0.3), True, 63 / 3937),
        ("eager", Resample(0.33), True, 0.04397),
        ("arms", Resample(0.33), True, 231 / 3769),
        ("shared", Resample(1), True, 7 / 33),
        ("shared", SingleSite(), False, 0.03634),
        ("arms", SingleSite(), True, 7 / 73),
    ],
)
def test_the_exact_ess_per_step(prior, kernel, hard, per_step):
    """The variance of 2,000 long batches has a standard error of 3%."""
    thin = max(int(0.1 / per_step), 1)
    size = int(40 / per_step / thin)
    post = lm.infer(booleans, prior, hard, kernel=kernel, draws=500 * size, thin=thin, seed=1)
    x = post["x"].astype(float)
    measured = x.var() / (x.reshape(-1, size).mean(axis=1).var() * size * thin)
    assert measured == pytest.approx(per_step, rel=0.1)


@short_run
def test_single_site_cannot_change_two_booleans_that_must_agree():
    x = lm.infer(booleans, "shared", True, kernel=SingleSite(), draws=2000, seed=1)["x"]
    assert (x == x[:, :1]).all()
