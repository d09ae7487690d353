"""Whatever is unusual makes compiled code give up the step, or is refused with the user's line."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively

from lazymc.compiler.ir import CompileError
from lazymc.compiler.runtime import memory
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.stack import on_deep_stack

SEEN = [1.0]
RATE, COUNT = 2.0, 3


def deeper(n):
    return 0 if n == 0 else 1 + deeper(n - 1) % 1000003


def spin(n):
    while n != 0:
        n |= 1
    return n


def unset(flag):
    if flag:
        value = 1
    return value


def grow_while_iterating(n):
    entries = {0: 0}
    for key in entries:
        if n:
            entries[key + 1] = 0
    return len(entries)


def caught(key):
    try:
        return [1.0, 2.0][key]
    except IndexError:
        return 0.0


def checked(x):
    assert x > 0
    return x


def unpack(n):
    a, b = range(n)
    return a + b


# Each function has an argument that it handles, and one on which it must give up.
CASES = {
    "sum": (lambda n: n + n, 2**61, 2**62),
    "product": (lambda n: n * n, 2**31, 2**32),
    "power": (lambda n: 3**n, 30, 50),
    "shift": (lambda n: 1 << n, 62, 63),
    "negation": (lambda n: -n, 1 - 2**63, -(2**63)),
    "quotient": (lambda n: n // -1, 5, -(2**63)),
    "int of a float": (lambda x: int(x), 1e18, 1e19),
    "int held as a float": (lambda n: [0.5, n][1] == n, 2**53, 2**53 + 1),
    "division": (lambda x: 1 / x, 2.0, 0.0),
    "remainder": (lambda n: 1 % n, 2, 0),
    "logarithm": (lambda x: math.log(x), 1.0, 0.0),
    "root": (lambda x: math.sqrt(x), 0.0, -1.0),
    "exponential": (lambda x: math.exp(x), 700.0, 800.0),
    "complex power": (lambda x: x**0.5, 4.0, -4.0),
    "list index": (lambda i: [1, 2][i], -2, -3),
    "tuple index": (lambda i: (1, 2)[i], 1, 2),
    "key": (lambda k: {1: 2}[k], 1, 2),
    "empty maximum": (lambda n: max(range(n)), 1, 0),
    "None": (lambda flag: (1 if flag else None) + 1, True, False),
    "unpacking": (unpack, 2, 3),
    "unset variable": (unset, True, False),
    "assertion": (checked, 1, -1),
    "caught exception": (caught, 1, 2),
    "dict that grows": (grow_while_iterating, 0, 1),
    "endless recursion": (deeper, 100, -1),
    "endless loop": (spin, 0, 1),
    "huge list": (lambda n: len([0.0] * n), 10, 2**40),
    "changing a list of data": (lambda xs: xs and xs.append(1.0), [], [1.0]),
    "changing a global": (lambda flag: flag and (items := SEEN) and items.append(2.0), False, True),
}


@pytest.mark.parametrize("name", CASES)
def test_gives_up(name):
    function, usual, unusual = CASES[name]
    check(function, usual)
    with pytest.raises(Abandoned):
        natively(function, unusual)
    assert SEEN == [1.0]


def test_deep_recursion_is_allowed():
    assert natively(deeper, 100_000)[0] == 100_000


def test_arrays_of_data_are_never_changed():
    def spoil(xs):
        xs[0] = 5.0

    xs = np.zeros(3)
    with pytest.raises(Abandoned):
        natively(spoil, xs)
    assert not xs.any()


def test_a_full_arena(monkeypatch):
    monkeypatch.setattr(memory, "ARENA_BYTES", 1 << 20)

    def hoard(n):
        return len([[i] for i in range(n)])

    check(hoard, 1000)
    with pytest.raises(Abandoned):
        natively(hoard, 100_000)


def test_globals_are_read_afresh(monkeypatch):
    def total():
        return RATE * COUNT + sum(SEEN)

    check(total)
    for name, value in [("RATE", 3.0), ("COUNT", 4), ("SEEN", [1, 2]), ("RATE", 5)]:
        monkeypatch.setitem(globals(), name, value)
        check(total)


@dataclass
class Tally:
    values: list


def tally(state):
    state.values.append(len(state.values))
    state.values.append(caught(len(state.values) % 5))


def test_cpython_repeats_only_the_steps_that_were_abandoned():
    def work():
        state, expected = Tally([0.5]), Tally([0.5])
        stepper = Stepper(tally, state)
        stepper.run(state, 10)
        for _ in range(10):
            tally(expected)
        assert state == expected
        assert stepper.abandoned == 6
        assert "test_abandoning.py" in stepper.complaint()
        assert "return [1.0, 2.0][key]" in stepper.complaint()

    on_deep_stack(work)


def count_calls():
    global COUNT
    COUNT += 1


def define_class():
    class Local:
        pass


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: COUNT and count_calls(), "assigning `COUNT`.*\n    COUNT \\+= 1"),
        (define_class, "a `class` statement\n    class Local:"),
        (lambda: len([], []), "the compiler failed here"),
    ],
)
def test_refusals_quote_the_line(function, words):
    with pytest.raises(CompileError, match=rf"test_abandoning.py:\d+: .*{words}"):
        natively(function)
    assert COUNT == 3
