"""Models that are almost linear keep their posterior, and `explain` names the line at fault."""

import math
import re

import numpy as np
import pytest
from checking import assert_matches_reference, assert_means, position, problem
from integrating import notes_on
from scipy import integrate, stats

import lazymc as lm
from lazymc import Bernoulli, Normal, observe, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.conjugacy import proof
from lazymc.transforms.conjugacy.selection import Selection


def typed(x):
    return x if isinstance(x, float) else 0.0


def matched(x):
    match x:
        case float():
            return x
    return 0.0


def handled(x):
    try:
        return x + 1 / sample(lm.DiscreteUniform(0, 1))
    except ZeroDivisionError:
        return x * x


def updated(x):
    values = same = np.zeros(2)
    values += x
    return same[0]


MISUSES = {
    "scalar": lambda x: x if np.isscalar(x) else 0.0,
    "product": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "function": lambda x: math.exp(x),
    "ufunc": lambda x: np.tanh(x),
    "branch": lambda x: 1.0 if x > 0 else 0.0,
    "truth": lambda x: x or 1.0,
    "equality": lambda x: x == 0,
    "key": lambda x: lm.mem(lambda key: 1.0)(x),
    "set": lambda x: len({x}),
    "list": lambda x: max([x, 0.0]),
    "text": lambda x: len(f"{x}"),
    "factor": lambda x: lm.factor(x) or 0.0,
    "variance": lambda x: observe(Normal(0, x), 1.0) or 0.0,
    "density": lambda x: Normal(x, 1).log_prob(0.0),
    "family": lambda x: sample(lm.Cauchy(x, 1)),
    "time": lambda x: lm.wiener()(x),
    "python": lambda x: stats.norm.cdf(0.0) * x * x,
    "type": typed,
    "pattern": matched,
    "handler": handled,
    "in place": updated,
}


def rarely(use):
    x = sample(Normal(0, 1))
    observe(Normal(use(x) if sample(Bernoulli(1e-9)) else x, 1), 0.5)


@pytest.mark.parametrize("name", MISUSES)
def test_a_use_on_a_branch_that_no_trial_takes_is_found(name):
    notes = notes_on(rarely, MISUSES[name])
    assert re.match(r"Not integrated out: `x`.\ntest_linear_eligibility.py:\d+", notes), notes


def test_a_linear_use_on_such_a_branch_is_no_obstacle():
    assert notes_on(rarely, lambda x: 2 * x - 1) == "Integrated out: `x`."


def always(use):
    x = sample(Normal(0, 1))
    observe(Normal(use(x), 1), 0.5)


def solved(use):
    return on_deep_stack(lambda: Selection(Model(always, (use,)), None).solved())


@pytest.mark.parametrize(
    "name", ["product", "branch", "key", "type", "scalar", "pattern", "handler"]
)
def test_a_model_with_no_other_choice_is_not_solved_if_it_misuses_one(name):
    assert solved(MISUSES[name]) is None


def test_a_model_with_no_other_choice_is_solved_without_compiling_its_forms(monkeypatch):
    monkeypatch.setattr(Selection, "marginal", None)
    model, run = solved(lambda x: 2 * x - 1), Run()
    model(run)
    assert run.new.logw == pytest.approx(stats.norm.logpdf(0.5, -1, math.sqrt(5)))


def sometimes_squared():
    x = sample(Normal(0, 1))
    squared = sample(Bernoulli(0.01))
    observe(Normal(x * x if squared else x, 0.5), 4.0)
    return {"squared": squared}


def chance_of_squared():
    square = integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.pdf(4, x * x, 0.5), -4, 4)[0]
    return 0.01 * square / (0.01 * square + 0.99 * stats.norm.pdf(4, 0, math.sqrt(1.25)))


def test_a_rare_branch_keeps_its_posterior_and_is_named():
    assert_means(lm.infer(sometimes_squared, seed=1), squared=chance_of_squared())
    assert re.search(position(sometimes_squared, "x * x"), str(lm.explain(sometimes_squared)))


def test_a_use_that_the_proof_missed_starts_the_run_again(monkeypatch):
    monkeypatch.setattr(proof, "obstacle", lambda program: None)
    assert notes_on(sometimes_squared) == "Integrated out: `x`."
    assert_means(lm.infer(sometimes_squared, seed=1), squared=chance_of_squared())


def test_a_choice_that_sets_a_variance_stays_and_the_rest_go():
    def model(ys):
        log_sd = sample(Normal(0, 1))
        means = [sample(Normal(0, math.exp(log_sd))) for _ in ys]
        for mean, y in zip(means, ys):
            observe(Normal(mean, 0.5), y)
        return {"log_sd": log_sd, "first": means[0]}

    ys = np.random.default_rng(1).normal(0, 0.7, 60).tolist()
    grid = np.linspace(-6, 3, 2000)
    variance = np.exp(2 * grid)
    weights = stats.norm.pdf(grid) * stats.norm.pdf(np.c_[ys], 0, np.sqrt(variance + 0.25)).prod(0)
    first = np.average(ys[0] * variance / (variance + 0.25), weights=weights)
    assert_means(lm.infer(model, ys, seed=1), log_sd=np.average(grid, weights=weights), first=first)
    text = str(lm.explain(model, ys))
    assert "Integrated out: `means`." in text
    assert re.search(f"Not integrated out: `log_sd`.\n{position(model, 'math.exp')}", text)


def test_a_list_stands_in_the_way_only_if_the_weight_reads_it():
    def unread():
        xs = [sample(Normal(0, 1)) for _ in range(2)]
        observe(Normal(sum(xs), 1), 0.0)
        return {"most": max(xs)}

    def read():
        xs = [sample(Normal(0, 1)) for _ in range(2)]
        observe(Normal(sum(xs), 1), 0.0)
        lm.condition(sorted(xs) == xs)
        return {"most": xs[1]}

    assert "Integrated out: `xs`." in str(lm.explain(unread))
    assert re.search(position(read, "sorted"), str(lm.explain(read)))
    for model in (unread, read):
        assert_means(lm.infer(model, seed=1), most=1 / math.sqrt(math.pi))


def test_a_parent_stays_if_its_child_must():
    def model():
        parent = sample(Normal(0, 1))
        child = sample(Normal(parent, 1))
        observe(Normal(parent, abs(child)), 1.0)

    assert "Integrated out" not in notes_on(model)


def test_the_atoms_of_a_dirichlet_process_can_go():
    def model(ys):
        draw = lm.dirichlet_process(1.0, Normal(0, 3))
        for y in ys:
            observe(Normal(draw(), 1), y)

    assert notes_on(model, [1.0, 2.0]) == "Integrated out: each unnamed `Normal`."


def test_no_unknown_is_left_in_a_list_of_the_users():
    seen = []

    def model():
        x = sample(Normal(0, 1))
        seen.append(x)
        observe(Normal(x, 1), 0.0)

    assert re.search(position(model, "seen.append"), notes_on(model))
    assert all(isinstance(x, float) for x in seen)


def test_a_branch_that_fits_but_is_negligible_raises_no_alarm():
    def model():
        wide = sample(Bernoulli(0.5))
        observe(Normal(sample(Normal(0, 1e9 if wide else 1.0)), 1), 0.0)
        return {"wide": wide}

    post = lm.infer(model, seed=1)
    assert post.converged, str(post)


def test_a_fault_in_the_data_is_reported_as_usual():
    def model(ys):
        observe(Normal(sample(Normal(0, 1)), 1), ys)

    with pytest.raises(lm.ModelError, match="NaN"):
        lm.infer(model, [1.0, math.nan], seed=1)


def test_init_may_name_an_integrated_choice():
    model, args = problem("geometric_depth")
    post = lm.infer(model, *args, init={"step": 1.0}, seed=1)
    assert_matches_reference("geometric_depth", post)


@pytest.mark.parametrize("name", ["piecewise", "wiener"])
def test_reference_problems(name):
    model, args = problem(name)
    post = lm.infer(model, *args, seed=1, native=True)
    assert post.origin.chains[0].engine.notes[0].startswith("Integrated out")
    assert_matches_reference(name, post)


def test_flat_choices_stay_if_they_have_a_bound_or_the_data_do_not_part_them():
    def bounded():
        x = sample(lm.Flat(low=0))
        observe(Normal(x, 1), 0.0)

    def collinear(xs):
        x = sample(lm.Flat(), size=2)
        observe(Normal(x[0] * xs + x[1] * (xs / 3), 1), xs)

    assert "Integrated out" not in notes_on(bounded)
    assert "Integrated out" not in notes_on(collinear, np.array([0.1, 0.7, 1.3]))


def test_a_dense_block_is_left_in_while_other_choices_must_move():
    def ridge(design, ys):
        scale = sample(lm.HalfNormal(1))
        beta = sample(Normal(0, scale), size=design.shape[1])
        observe(Normal(design @ beta, 1), ys)

    rng = np.random.default_rng(1)
    selection = Selection(Model(ridge, (rng.normal(size=(60, 60)), rng.normal(size=60))), None)
    assert selection.labels
    assert selection.marginal() is None
