"""`infer`, from a model to the right posterior."""

import math

import numpy as np
import pytest
import reference
from checking import assert_matches_reference, assert_means, problem, short_run
from scipy import special

import lazymc as lm
from lazymc import Bernoulli, Categorical, Normal, Uniform, Walker, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.driver.sampler import Sampler
from lazymc.inference.execution.engine import Engine
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("name", ["rectangle", "booleans_hard", "booleans_soft", "linreg"])
def test_the_first_models_are_right_at_both_speeds(name, native):
    model, args = problem(name)
    post = lm.infer(model, *args, native=native, seed=1)
    assert post.native is native
    assert_matches_reference(name, post)


def draw_from_the_prior(walker):
    walker.hold_nothing()
    walker.evaluate()
    walker.accept()


@pytest.mark.parametrize("name", reference.PROBLEMS)
@pytest.mark.parametrize("traces", [150, pytest.param(1000, marks=pytest.mark.slow)])
def test_compiled_code_agrees_with_cpython_on_prior_traces(name, traces):
    model, args = problem(name)

    def compare():
        engine = Engine(Model(model, args), native=True)
        walker = engine.walker(1)
        walker.run.recording = True
        for _ in range(traces):
            engine.run(draw_from_the_prior, walker, 1)
            fast, again = walker.current, Walker(engine.model, Rng(0), Run(old=walker.current))
            again.run.recording = True
            again.hold_coordinates()
            assert again.evaluate() == (fast.logw > -math.inf)
            slow = again.proposed
            assert slow.addresses == fast.addresses
            assert np.allclose([slow.logw, *slow.values], [fast.logw, *fast.values], 1e-9, 1e-9)
            if slow.recorded:
                assert slow.shape == fast.shape
                assert np.allclose(slow.numbers, fast.numbers, 1e-9, 1e-9)
        assert not any(stepper.abandoned for stepper in engine.steppers.values())

    on_deep_stack(compare)


def line():
    a, b = sample(Normal(0, 3)), sample(Normal(0, 3))
    return lambda x: a * x + b


def regress(prior, data):
    f = prior()
    for x, y in data:
        observe(Normal(f(x), 0.5), y)
    return f


def test_a_model_that_returns_and_calls_closures_runs_natively():
    post = lm.infer(regress, line, [(0, 5.0), (0.1, 10.0), (0.2, 0.0)], native=True, seed=2)
    answers = reference.ANSWERS["linreg"]
    assert post.keys() == ["value(0)", "value(0.1)", "value(0.2)"]
    assert post["value(0.1)"][1, 7] == pytest.approx(post.values[1, 7](0.1))
    slopes = post.map(lambda f: {"a": f(1) - f(0), "b": f(0)})
    assert_means(slopes, a=answers["a"]["mean"], b=answers["b"]["mean"])


def test_a_returned_function_that_mixes_badly_does_not_pass():
    def model():
        x = sample(Normal(0, 1))
        f = lambda t: x * t  # noqa: E731
        f(2)
        return f

    with pytest.warns(lm.ConvergenceWarning, match=r"value\(2\)"):
        lm.infer(model, kernel=lm.RandomWalk(0.001), draws=1000, seed=3)


def shifted(y):
    x = sample(Normal(0, 1))
    observe(Normal(x, 1), y)
    return x


@short_run
def test_both_speeds_take_the_same_steps():
    settings = {"kernel": lm.Cycle(lm.RandomWalk(1), lm.Resample(0.5)), "draws": 300, "seed": 4}
    fast, slow = (lm.infer(shifted, 1.0, native=native, **settings) for native in (True, False))
    assert np.allclose(fast.values, slow.values, rtol=1e-9)


@short_run
def test_thinning_keeps_every_nth_step():
    settings = {"kernel": lm.SingleSite(), "warmup": 0, "seed": 5}
    every, fifth = (lm.infer(shifted, 1.0, draws=500 // n, thin=n, **settings) for n in (1, 5))
    assert np.array_equal(every.values[:, 4::5], fifth.values)


@short_run
def test_the_sampling_loop_never_enters_cpython(monkeypatch):
    entered, run_to = [], Sampler.run_to

    def watched(*args):
        with monkeypatch.context() as patch:
            patch.setattr(type(args[0].engine.compiled), "__call__", entered.append)
            return run_to(*args)

    monkeypatch.setattr(Sampler, "run_to", watched)
    model, args = problem("rectangle")
    assert lm.infer(model, *args, draws=500, native=True, seed=6).native
    assert not entered
    assert not lm.explain(model, *args).calls


def test_a_rare_step_that_compiled_code_cannot_take_goes_to_cpython():
    def model():
        x = sample(Uniform(0, 1))
        try:
            value = math.log(x - 0.02)
        except ValueError:
            value = 0.0
        return {"caught": value == 0.0, "x": x}

    post = lm.infer(model, kernel=lm.Resample(1), draws=4000, seed=7)
    assert post.native
    assert_means(post, caught=0.02, x=0.5)


def test_a_model_that_cannot_be_compiled_says_which_line():
    def model():
        class Local:
            level = sample(Normal(3, 1))

        return {"x": Local.level}

    post = lm.infer(model, seed=8)
    assert not post.native
    assert "class Local" in str(post)
    assert "class Local" in str(lm.explain(model))
    assert_means(post, x=3)
    with pytest.raises(lm.ModelError, match="class Local"):
        lm.infer(model, native=True)


def test_explain_names_the_calls_into_cpython():
    def model():
        return special.jn_zeros(1, 2)[0] * shifted(1.0)

    explanation = lm.explain(model)
    assert explanation.native
    assert set(explanation.compiled) == {"model", "shifted"}
    assert "jn_zeros" in str(explanation)


def test_a_miscompilation_is_caught(monkeypatch):
    from lazymc.compiler.library.registry import REPLACEMENTS

    def model():
        x = sample(Normal(0, 1))
        observe(Normal(math.radians(x) * 180 / math.pi, 1), 2.0)
        return {"x": x}

    monkeypatch.setitem(REPLACEMENTS, id(math.radians), REPLACEMENTS[id(math.degrees)])
    with pytest.warns(RuntimeWarning, match="disagree"):
        post = lm.infer(model, seed=9)
    assert not post.native
    assert_means(post, x=1)


def test_new_data_need_no_new_compilation(monkeypatch):
    lm.infer(shifted, 1.0, seed=10)
    monkeypatch.setattr("lazymc.compiler.frontend.program.Program", None)
    assert_means(lm.infer(shifted, 3.0, native=True, seed=10), value=1.5)


def test_it_gives_up_loudly_and_can_go_on():
    with pytest.warns(lm.ConvergenceWarning):
        post = lm.infer(shifted, 1.0, ess=1e9, max_seconds=0.5, seed=11)
    assert not post.converged
    assert_means(post.extend(ess=1000), value=0.5)


@short_run
def test_init_may_be_partial_and_differ_by_chain():
    def model():
        x = sample(Normal(0, 1))
        kind = sample(Categorical([1, 1, 1], ["a", "b", "c"]))
        zs = sample(Normal(0, 1), size=2)
        return {"x": x, "kind": kind, "zs": zs, "free": sample(Bernoulli(0.5))}

    inits = [{"x": 5, "kind": "c"}, {"x": -5.0, "zs": [1, 2]}]
    post = lm.infer(model, kernel=lm.RandomWalk(1e-9), draws=1, warmup=0, chains=2, init=inits)
    assert np.allclose(post["x"], [[5], [-5]])
    assert post["kind"][0, 0] == "c"
    assert np.allclose(post["zs"][1, 0], [1, 2])
