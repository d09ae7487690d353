"""The moves on subtrees keep exact draws exact, however the recursion is written."""

import math
from dataclasses import dataclass

import pytest
from checking import TOLERANCE, planted
from invariance import drift, exact_draws, formula, leaves, plant, shifting
from reference import nested as nested_problems

import lazymc as lm
from lazymc import Bernoulli, Categorical, Normal, Uniform, factor, sample
from lazymc.compiler.stack import on_deep_stack
from lazymc.inference.execution.engine import Engine
from lazymc.kernels.base import Kernel
from lazymc.kernels.trees.discovery import find_grammar
from lazymc.kernels.trees.moves import GRAFT, REGENERATE, RELABEL, SubtreeMoves
from lazymc.kernels.trees.parsing import OUTSIDE, Parse
from lazymc.language.model import Model


def pick(*options):
    return sample(Categorical([1] * len(options), options))


def total(depth, constant):
    """Two kinds of node, whose chances depend on the depth. Constants are shared."""
    if sample(Bernoulli(0.6 / (1 + depth))):
        parts = [product(depth, constant) for _ in range(pick(1, 2))]
        return 1 + sum(size for size, _ in parts), sum(value for _, value in parts)
    return 1, constant(pick(0, 1)) if pick(False, False, True) else 1.0


def product(depth, constant):
    factor_of = pick(1, 2, -1)
    size, value = total(depth + 1, constant)
    return size + 1, factor_of * value


def nested():
    """A tree between other choices, one of which exists only beside some trees."""
    before = sample(Normal(0, 1))
    size, value = total(0, lm.mem(lambda i: sample(Normal(0, 1))))
    after = sample(Normal(size, 1)) if size != 5 else 0.0
    factor(-0.2 * min((value + before - 2) ** 2, 9) - 0.05 * min(after**2, 9))
    return {"size": min(size, 8), "value": max(min(value, 5), -5), "after": after}


def rule():
    """A continuous choice decides the production."""
    u = sample(Uniform(0, 1))
    if u < 0.6:
        return 1, pick(False, True)
    size, truth = rule()
    return size + 1, not truth if u < 0.8 else truth


def thresholds():
    size, truth = rule()
    factor(-1.0 * truth - 0.7 * (size == 1))
    return {"size": min(size, 6), "truth": truth}


@dataclass
class OneArm(Kernel):
    moves: SubtreeMoves
    arm: int

    def step(self, walker):
        return self.moves.move(walker, self.arm, None)


def grammar_of(model):
    return find_grammar(Model(model, ()), exact_draws(model, 1500)[0][:24])


def drift_of(model, arm, steps=4):
    return drift(model, OneArm(SubtreeMoves(grammar_of(model)), arm), steps)


def test_a_model_without_recursion_has_no_grammar():
    assert grammar_of(shifting) is None


def test_the_parse_has_one_node_for_each_call():
    routes = grammar_of(thresholds).routes
    for trace, (size, *_) in zip(*exact_draws(thresholds, 1500)):
        (parse := Parse()).read(trace.addresses, routes)
        assert min(sum(kind != OUTSIDE for kind in parse.kinds), 6) == size


@pytest.mark.parametrize(
    "model, arm",
    [
        (formula, GRAFT),
        (formula, REGENERATE),
        (formula, RELABEL),
        (nested, GRAFT),
        (thresholds, GRAFT),
        pytest.param(nested, REGENERATE, marks=pytest.mark.slow),
        pytest.param(leaves, GRAFT, marks=pytest.mark.slow),
        pytest.param(leaves, REGENERATE, marks=pytest.mark.slow),
    ],
)
def test_exact_draws_stay_exact(model, arm):
    assert drift_of(model, arm, 12 if model is nested else 4) < TOLERANCE


@planted(
    "function, right, wrong, arm",
    [
        (SubtreeMoves.log_odds_in, "math.log(self.old.total / self.new.total)", "0.0", REGENERATE),
        (SubtreeMoves.prune, "- log_heads)", "- 2 * log_heads)", GRAFT),
        (SubtreeMoves.graft, "-math.log(wrapper.chance)", "0.0", GRAFT),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, function, right, wrong, arm):
    plant(monkeypatch, function, right, wrong)
    assert drift_of(formula, arm, 8) > TOLERANCE


def sum_of_terms():
    if lm.flip(0.7):
        return ("x",) if lm.flip() else ("constant", sample(Normal(0, 1)))
    return ("sin", sum_of_terms()) if lm.flip() else ("+", sum_of_terms(), sum_of_terms())


def value_at(node, x):
    if node[0] == "x":
        return x
    if node[0] == "constant":
        return node[1]
    if node[0] == "sin":
        return math.sin(value_at(node[1], x))
    return value_at(node[1], x) + value_at(node[2], x)


def test_a_tree_of_tagged_tuples_makes_no_call_into_cpython():
    def model(x, y):
        lm.observe(Normal(value_at(sum_of_terms(), x), 1), y)

    engine = on_deep_stack(lambda: Engine(Model(model, (0.5, 1.0)), True))
    assert not engine.calls_python


@pytest.mark.slow
def test_a_boolean_grammar_converges_to_its_answer():
    (model, args), answers = nested_problems.PROBLEMS["rules"], nested_problems.ANSWERS["rules"]
    post = lm.infer(model, *args, seed=1)
    assert post.converged
    for name in post:
        assert abs(post.mean(name) - answers[name]["mean"]) < TOLERANCE * post.mcse(name)
    found = lm.evidence(model, *args, seed=1)
    assert abs(found.log_evidence - answers["learning_curve"][-1]) < found.error < 0.2
