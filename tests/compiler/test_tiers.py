"""Parts are compiled quickly at first, and optimised once they are hot."""

import math
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import natively
from checking import short_run

import lazymc as lm
from lazymc.compiler.backend import images, machine_code, tiers
from lazymc.compiler.cores import SPARE_CORE
from lazymc.compiler.primitives import outlined
from lazymc.compiler.runtime import unit
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.stack import on_deep_stack


@pytest.fixture
def forget(tmp_path, monkeypatch):
    """Empties the caches, and does so once to begin with."""

    def forget():
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        monkeypatch.setenv("LAZYMC_CACHE", str(folder))
        monkeypatch.setattr(images, "_kept", {})
        monkeypatch.setattr(unit, "_units", type(unit._units)())
        monkeypatch.setattr(unit, "_codes", type(unit._codes)())

    forget()
    return forget


@dataclass
class Tally:
    turns: int
    total: int = 0


@outlined
def often(total):
    return (3 * total + 1) % 1000003


@outlined
def never(total):
    return -total


def step(tally):
    for _ in range(tally.turns):
        tally.total = often(tally.total) if tally.total >= 0 else never(tally.total)


def quick_parts_after(turns, steps=1):
    tally, expected = Tally(turns), Tally(turns * steps)
    stepper = Stepper(step, tally)
    on_deep_stack(lambda: stepper.run(tally, steps))
    step(expected)
    assert tally.total == expected.total and not stepper.abandoned
    return {part.name.partition(".")[0] for part in stepper.native.loaded.unit.code.quick}


def test_only_hot_parts_are_optimised_and_they_stay_so(forget):
    assert quick_parts_after(10) == {"entry", "often", "never"}
    assert quick_parts_after(10 * tiers.BUDGET) == {"never"}
    for kept in unit._units, unit._codes, images._kept:  # as in a new process
        kept.clear()
    assert quick_parts_after(1) == {"never"}


def test_the_loop_over_steps_is_left_so_that_its_optimised_version_takes_over(forget, monkeypatch):
    entered, entry = [], machine_code.MachineCode.entry
    monkeypatch.setattr(
        machine_code.MachineCode, "entry", lambda *x: entered.append(x[0].is_final) or entry(*x)
    )
    quick_parts_after(1, steps=20 * tiers.BUDGET)
    assert entered[-1] and len(entered) < 20


def test_an_interrupt_while_optimising_is_raised_and_loses_nothing(forget, monkeypatch):
    def interrupted(parts, hot=False):
        if hot:
            raise KeyboardInterrupt
        return images.images_of(parts)

    quick_parts_after(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(machine_code, "images_of", interrupted)
        quick_parts_after(10 * tiers.BUDGET)
    assert quick_parts_after(10 * tiers.BUDGET) == {"never"}


def test_with_a_core_to_spare_a_part_runs_while_it_is_optimised(forget, monkeypatch):
    may_end, generated = threading.Event(), images.generated

    def held_back(text, optimised):
        assert not optimised or may_end.wait(60)
        return generated(text, optimised)

    def work():
        SPARE_CORE.set(True)
        quick_parts_after(10 * tiers.BUDGET)  # which would not end if it waited
        may_end.set()

    monkeypatch.setattr(images, "generated", held_back)
    on_deep_stack(work)
    machine_code.finish_optimising()
    assert sorted(image.optimised for image in images._kept.values()) == [False, True, True]


def powers(xs):
    return [(x**2.0, x**0.5, x**-1.0, 2.0**x, 10.0**x, math.exp2(int(x)), x / 3) for x in xs]


def sums(xs):
    return float(np.sum(np.exp(np.array(xs) / 10))), float(np.dot(xs, xs))


@pytest.mark.parametrize("function", [powers, sums])
def test_both_versions_round_alike(forget, function):
    xs = np.random.default_rng(1).uniform(0.1, 30, 5000).tolist()
    assert natively(function, xs, optimised=False) == natively(function, xs)


def test_powers_at_the_edges():
    xs = np.array([-math.inf, -2.0, -0.0, 0.0, 1e-320, 2.0, 1e200, math.inf, math.nan])
    for y in 2.0, 0.5, -1.0, 3.0:
        with np.errstate(all="ignore"):
            expected = np.power(xs, np.full(len(xs), y))
        np.testing.assert_allclose(natively(lambda x, y: np.power(x, y), xs, y)[0], expected, 1e-15)


def varied(ys):
    scale = lm.sample(lm.Gamma(2, rate=1)) ** 0.5
    means = [lm.sample(lm.StudentT(4, 0, 3)) for _ in range(1 + lm.sample(lm.Poisson(1)))]
    for y in ys:
        lm.observe(lm.Normal(lm.choose(means), scale), y)
    return scale


def smooth(ys):
    scales = lm.sample(lm.Gamma(2, rate=1), size=len(ys))
    lm.observe(lm.StudentT(4, 0, scales**1.5), ys)
    return scales[0]


@pytest.mark.slow
@short_run
@pytest.mark.parametrize("model", [varied, smooth])
def test_draws_do_not_depend_on_what_has_been_optimised(forget, monkeypatch, model):
    draws = []
    monkeypatch.setattr(sys.modules["lazymc.inference.infer"], "usable_cores", lambda: 2)
    for budget in 10**12, 100:
        forget()
        monkeypatch.setattr(tiers, "BUDGET", budget)
        post = lm.infer(model, np.linspace(-3, 4, 14), draws=300, seed=1, max_seconds=1000)
        draws.append(post.draws.logw)
        machine_code.finish_optimising()
    assert post.native and np.array_equal(*draws)
