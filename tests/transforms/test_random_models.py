"""CPython, machine code, each transformation and the gradient agree on random models.

To try more of them, from the project's root:

    PYTHONPATH=tests python tests/transforms/test_random_models.py FIRST STOP [EVERY]

One model in `EVERY` is compared with its machine code too, which takes most of the time.
"""

import copy
import math
import sys
import traceback
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from random_models import DATA, model_from, random_model
from slopes import densities

from lazymc.compiler.stack import on_deep_stack
from lazymc.density.log_density import POSITIVE
from lazymc.errors import Disagreement
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.gibbs import dependence, numbering
from lazymc.kernels.gibbs.blocked import blocked_gibbs
from lazymc.kernels.gibbs.discrete_marginal import discrete_marginal
from lazymc.kernels.gibbs.sweep import Sweeps
from lazymc.language.model import Model
from lazymc.language.trace import CONTINUOUS
from lazymc.transforms import agreement, effects
from lazymc.transforms.analysis import analyse
from lazymc.transforms.conjugacy.selection import Selection
from lazymc.transforms.loops.exposing import with_helpers, with_local_loops
from lazymc.transforms.loops.swept import Swept, swept
from lazymc.transforms.slicing import Slice, Sliced

KEYS = range(1, 7)


def rewrites_of(model):
    """Each transformation that is allowed, by name, whether or not it would pay."""
    try:
        cut = Slice(analyse(model))
    except effects.Unknown:
        return
    yield "sliced", Sliced(model.function, model.args, weights=cut.function())
    selection = Selection(model, cut)
    if marginal := selection.marginal(always=True):
        yield "integrated", marginal
    weights = cut.function()
    if graph := dependence.factor_graph(Model(weights, model.args)):
        if summed := discrete_marginal(model, weights, graph):
            yield "summed", summed
        if gibbs := blocked_gibbs(weights, graph):
            yield "blocked", Swept(model.function, model.args, weights=weights, sweep=gibbs)
    cut = with_local_loops(model, with_helpers(model, cut))
    if local := swept(model, cut)[0]:
        conditional = selection.conditional(local.weights)
        yield "redrawn" if conditional else "swept", replace(local, conditional=conditional)


def propose(walker):
    walker.hold_nothing()
    if walker.evaluate():
        walker.accept()


def sweep(walker):
    sweeps = Sweeps(nested=True, failures=1)
    for way in (0, 1, 0):
        sweeps.sweep(walker, way)


def describe(walker):
    walker.run.describing = True
    walker.repeat()
    walker.run.describing = False


def draws_of(model, native):
    """Some whole runs. A transformed model checks each against the model as written."""
    engine, traces = Engine(model, None if native else False), []
    for key in KEYS:
        walker = engine.walker(key)
        engine.run(propose, walker, 1)
        if walker.current.logw > -math.inf:
            if hasattr(model, "sweep"):
                engine.run(sweep, walker, 1)
            engine.run(describe, walker, 1)
        traces.append(copy.deepcopy(walker.proposed) if walker.current.logw > -math.inf else None)
    abandoned = any(stepper.abandoned for stepper in engine.steppers.values())
    return traces, engine.native and not abandoned


def assert_same(traces, others):
    for one, other in zip(traces, others):
        assert (one is None) == (other is None)
        if one:
            assert (one.addresses, one.shape) == (other.addresses, other.shape)
            found, wanted = ([x.logw, *x.values, *x.log_priors, *x.numbers] for x in (one, other))
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-7)


def compare_gradients(function):
    """Says whether there was a tape. A kink or a wall may spoil the differences at one point."""
    taped, plain = densities(function, DATA)
    rng, start, wrong = np.random.default_rng(1), np.array(plain.unconstrained.position), 0
    for _ in range(4):
        position = start + rng.normal(0, 0.3, len(start))
        for density in (taped, plain):
            density.unconstrained.position[:] = position.tolist()
            density.evaluate()
        if not taped.taped:
            return False
        assert taped.outcome == plain.outcome
        if plain.outcome == POSITIVE:
            found, wanted = (
                [x.log_weight, x.log_prior, *x.held]
                for x in (taped.unconstrained, plain.unconstrained)
            )
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-7)
            scale = 1e-6 * (1 + abs(plain.log_density))
            wrong += not np.allclose(taped.gradient, plain.gradient, rtol=1e-4, atol=scale)
    assert wrong <= 1, "the gradient is wrong"
    return True


@mock.patch.object(agreement, "CHECK_EVERY", 1)
@mock.patch.object(numbering, "FEWEST_SITES", 2)
@mock.patch.object(dependence.Search, "compile", lambda self: None)
def compare(function, native):
    """Raise an error if two ways to run a model differ. Returns the names of those compared."""
    model, done = Model(function, DATA), []
    written, _ = draws_of(model, False)
    for name, rewritten in rewrites_of(model):
        traces, _ = draws_of(rewritten, False)
        done.append(name)
        if name == "sliced":  # the same keys give the same choices, so zeros must agree too
            assert [x is None for x in traces] == [x is None for x in written]
        elif native:
            compiled, whole = draws_of(rewritten, True)
            assert_same(compiled, traces)
            done += [f"{name}, compiled"] * whole
    if native:
        compiled, whole = draws_of(model, True)
        assert_same(compiled, written)
        done += ["compiled"] * whole
        if whole and all(x and CONTINUOUS in x.kinds for x in written):
            done += ["gradient"] * compare_gradients(function)
    return done


def compare_seed(seed, native):
    function, text = random_model(seed)
    try:
        return on_deep_stack(lambda: compare(function, native))
    except Exception as error:
        error.add_note(f"Seed {seed}:\n{text}")
        raise


def test_transformations_agree_with_the_model_as_written():
    done = {name for seed in range(16) for name in compare_seed(seed, False)}
    assert done >= {"sliced", "integrated", "swept", "summed", "blocked"}


def test_machine_code_and_gradients_agree_with_cpython():
    done = {name for seed in range(16, 18) for name in compare_seed(seed, True)}
    assert done >= {"compiled", "gradient"}


def test_a_singular_determinant_is_on_the_tape():
    text = "def model(ys, X):\n    a = sample(Normal(0, 1))\n    B = np.eye(3) * a\n    B[1] = 0\n"
    function = model_from(text + "    observe(Normal(np.linalg.det(B) + a, 1), ys)\n", "<singular>")
    assert on_deep_stack(lambda: compare_gradients(function))


def test_a_blind_analysis_is_caught(monkeypatch):
    text = "def model(ys, X):\n    B = np.eye(3)\n    B[0, 1] = sample(Normal(0, 1))\n"
    function = model_from(text + "    observe(Normal(X @ B, 1), X)\n", "<blind>")
    monkeypatch.setattr(effects, "ON_ADDRESSES", ("",))
    with pytest.raises(Disagreement):
        on_deep_stack(lambda: compare(function, False))


def main(first, stop, every=1):
    totals = Counter()
    for seed in range(first, stop):
        totals["models"] += 1
        try:
            totals.update(compare_seed(seed, seed % every == 0))
        except Exception:
            totals["FAILED"] += 1
            traceback.print_exc(-6)
        if totals["models"] % 25 == 0 or seed == stop - 1:
            print(f"To seed {seed}: {dict(totals)}", flush=True)
    return totals["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
