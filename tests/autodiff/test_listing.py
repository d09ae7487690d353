"""The printout of a tape, and its verifier."""

import copy

import numpy as np
import pytest

import lazymc as lm
from lazymc import Normal, factor, observe, sample
from lazymc.autodiff import rules
from lazymc.autodiff.storage import INSTRUCTION_WORDS


def model(group, ys):
    level = sample(Normal(0, 1), size=12)
    observe(lm.Poisson(np.exp(level[group] * ys.mean() + ys)), ys)
    factor(-np.linalg.slogdet(np.eye(12) + np.outer(level, level))[1])
    return level[0]


@pytest.fixture(scope="module")
def tape():
    return lm.explain(model, np.arange(100) * 5 % 12, np.arange(100) % 7).tape


def test_the_printout_has_a_line_for_each_instruction(tape):
    head, *lines = str(tape).splitlines()
    assert head.startswith("12 inputs") and len(lines) == len(list(tape.instructions()))
    assert sum(" = solve s" in line for line in lines) == 1
    assert all(any(word in line for line in lines) for word in ("= exp", "= gather", "weight s"))


def test_a_model_without_gradients_has_no_tape():
    assert lm.explain(lambda: sample(Normal(0, 1))).tape is None


OP, LENGTH, OUT, FIRST = range(4)  # the words of an instruction


@pytest.mark.parametrize(
    ("word", "wrong"),
    [
        (OP, lambda it: rules.LIST),
        (LENGTH, lambda it: it.length + 1),
        (OUT, lambda it: it.out - 1),
        (FIRST, lambda it: it.out),
        (FIRST, lambda it: -(10**6)),
    ],
)
def test_the_verifier_finds_a_wrong_instruction(tape, word, wrong):
    tape = copy.deepcopy(tape)
    i, it = next((i, it) for i, it in enumerate(tape.instructions()) if it.op == rules.SOLVE)
    tape.words[i * INSTRUCTION_WORDS + word] = wrong(it)
    with pytest.raises(AssertionError, match="malformed"):
        tape.verify()


def test_the_verifier_finds_a_gather_from_a_later_slot(tape):
    tape = copy.deepcopy(tape)
    tape.indices[0] = tape.slots - 1
    with pytest.raises(AssertionError, match="malformed"):
        tape.verify()
