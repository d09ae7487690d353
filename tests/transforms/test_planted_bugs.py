"""With a bug in any one transformation, a run on defaults notices it and gives the right answer."""

import functools
import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import planted_models
import pytest
from checking import TOLERANCE, assert_means, short_run

import lazymc as lm
from lazymc import Normal, Uniform, observe, sample
from lazymc.inference import independent
from lazymc.inference.driver import sampler
from lazymc.inference.execution.engine import FAILED_CHECK, Engine
from lazymc.inference.validation import replay_check
from lazymc.language.model import Model
from lazymc.transforms.conjugacy.elimination import Factors

# For each: the model, the file, the right text and the wrong.
BUGS = {
    "effects": ("matrix", "transforms/effects", "ON_ADDRESSES = (", 'ON_ADDRESSES = ("", '),
    "slicing": ("matrix", "transforms/slicing", "or effects.changes(self.places)", ""),
    "normal weight": ("hierarchy", "transforms/conjugacy/system", "self.divide(sd)", "pass"),
    "normal draw": ("hierarchy", "transforms/conjugacy/elimination", "rest -= ", "rest += "),
    "gamma": ("pairs", "transforms/conjugacy/pairs", "b += self.scale", "b += 1.0"),
    "beta": ("pairs", "transforms/conjugacy/pairs", "+= tries - count", "+= tries"),
    "restaurant": ("restaurant", "kernels/gibbs/collapsed_crp", "weight(size, o", "weight(1, o"),
    "enumeration": (
        "hidden_states",
        "transforms/loops/ffbs",
        "start.top + turn.sweep.beta *",
        "start.top + 0.5 *",
    ),
    "iteration": (
        "hidden_states",
        "transforms/loops/loop",
        "self.handed[0] = carried",
        "self.handed[0] = self.carried[0]",
    ),
    "steps": ("random_effects", "transforms/loops/steps", "beta * change", "beta * change / 2"),
    "acceptance": (
        "random_effects",
        "transforms/loops/steps",
        ">= log_ratio",
        ">= 0.1 * log_ratio",
    ),
    "support": (
        "mixture",
        "kernels/gibbs/discrete_marginal",
        "run.weigh(float(tables.table[0]), ",
        "run.weigh(float(tables.table[0]) if run.new.values[0] < 0.35 else -math.inf, ",
    ),
    "tape's prior": (
        "smooth",
        "density/unconstrain",
        "w, run.log_held)",
        "w, 0.5 * run.log_held)",
    ),
    "tape's weight": ("smooth", "density/unconstrain", "finish(run", "finish(0.9 * run"),
    "list": ("coins", "kernels/listed", "softmax(log_masses)", "softmax(log_masses[::-1])"),
}
CASES = [(bug, "infer") for bug in BUGS]
CASES += [(bug, "evidence") for bug in ("effects", "normal weight", "gamma", "enumeration")]
QUICK = [("effects", "infer"), ("gamma", "infer"), ("list", "infer")]


@functools.cache
def untransformed(model, entry):
    return planted_models.fit(model, entry, seed=2, transform=False)


@pytest.mark.parametrize(
    ("bug", "entry"), [x if x in QUICK else pytest.param(*x, marks=pytest.mark.slow) for x in CASES]
)
def test_a_planted_bug_is_noticed_and_does_no_harm(bug, entry, tmp_path):
    """The bug is in a copy of the library, since the compiler reads source files."""
    model, file, right, wrong = BUGS[bug]
    path = shutil.copytree(Path(lm.__file__).parent, tmp_path / "lazymc") / f"{file}.py"
    text = path.read_text("utf-8")
    assert text.count(right) == 1
    path.write_text(text.replace(right, wrong), "utf-8")
    command = [sys.executable, planted_models.__file__, model, entry]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    found, error, converged, warned = json.loads(output)
    truth, own_error, _ = untransformed(model, entry)
    assert set(warned) == {FAILED_CHECK}
    assert converged
    assert abs(found - truth) < TOLERANCE * math.hypot(error, own_error)


@short_run
def test_an_extension_that_fails_a_check_keeps_no_earlier_draw(monkeypatch):
    post = lm.infer(planted_models.pairs, planted_models.YS, seed=1, draws=500)
    monkeypatch.setattr(sampler, "lacks_balance", lambda *_: True)
    with pytest.warns(RuntimeWarning, match="differed from the model as written"):
        longer = post.extend(100)
    assert longer["value"].shape == (4, 600)
    assert not np.isin(longer["value"], post["value"]).any()


def walk(ys):
    step, level = sample(Uniform(0, 1)), 0.0
    for y in ys:
        level = sample(Normal(level + 1, step))
        observe(Normal(1e12 * (level - round(level)), 1), y)


def test_rounding_at_an_absurd_state_is_no_disagreement():
    """There the last bit of a value decides the weight. Elsewhere a difference is an error."""

    def trace_at(step):
        walker = engine.walker(1)
        walker.hold_nothing()
        walker.evaluate()
        walker.accept()
        walker.hold_coordinates()[0] = Uniform(0, 1).to_normal(step)
        assert walker.evaluate()
        return walker.proposed

    engine = Engine(Model(walk, ([0.0, 0.0],)), False)
    engine.compiled = engine.model  # so that a difference is put down to the compiler
    absurd, usual = trace_at(1e-14), trace_at(0.1)
    absurd.logw += 1e-3
    usual.logw *= 1.001
    replay_check.check_trace(engine, engine.model.args, absurd)
    assert engine.native
    with pytest.warns(RuntimeWarning, match="disagree"), pytest.raises(lm.errors.Disagreement):
        replay_check.check_trace(engine, engine.model.args, usual)


@pytest.mark.parametrize("family", [lambda p: Normal(p, 1), lm.Bernoulli], ids=["real", "discrete"])
def test_the_prior_notices_runs_whose_parameters_were_stale(family, monkeypatch):
    """The setting changes after the runs, as if they had come from outdated machine code."""
    settings, fill = {"p": 0.5}, independent.fill

    def filled_earlier(engine, sampler):
        settings["p"] = 0.499
        rows = fill(engine, sampler)
        settings["p"] = 0.5
        return rows

    def model():
        return sample(family(settings["p"]))

    monkeypatch.setattr(independent, "fill", filled_earlier)
    with pytest.raises(lm.ModelError, match="different results"):
        lm.prior(model, draws=200, seed=1, native=False)


def test_a_wrong_closed_form_is_noticed(monkeypatch):
    def model():
        x = sample(Normal(0, 1))
        observe(Normal(x, 1), 2.0)
        return {"x": x}

    def without_its_mean(factors):
        factors.pivots[0] = replace(factors.pivots[0], constant=0.0)
        return factors

    monkeypatch.setattr(Factors, "for_draws", without_its_mean)
    with pytest.warns(RuntimeWarning, match="differed from the model as written"):
        assert_means(lm.infer(model, seed=1, workers=1), x=1.0)
