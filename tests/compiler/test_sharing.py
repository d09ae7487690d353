"""The state's lists of one kind share a type, unless that would change what one of them holds."""

from dataclasses import dataclass

from lazymc.compiler.frontend.program import Program
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.signatures import signature
from lazymc.compiler.stack import on_deep_stack

LARGE = 2**62 + 1  # no float holds it


@dataclass
class State:
    keys: list
    counts: list
    table: dict


def counting(state):
    state.keys.append(state.keys[-1] + 2)
    state.counts.append(len(state.counts))
    state.table[len(state.table)] = state.keys[-1]


def halving(state):
    state.keys.append(state.keys[-1] + 2)
    state.counts.append(state.counts[-1] / 2)


def fresh():
    return State([LARGE], [3], {0: 0})


def appends_in(step):
    program = Program(lambda _, state: step(state), signature(None), signature(fresh()))
    return sum(function.name == "append" for function in program.functions)


def assert_agrees(step):
    state, expected = fresh(), fresh()
    stepper = Stepper(step, state)
    on_deep_stack(lambda: stepper.run(state, 20))
    for _ in range(20):
        step(expected)
    assert state == expected and not stepper.abandoned


def test_lists_of_one_kind_share_their_code():
    assert appends_in(counting) == 1
    assert_agrees(counting)


def test_a_list_that_gets_another_kind_of_item_leaves_the_others_as_they_are():
    assert_agrees(halving)
