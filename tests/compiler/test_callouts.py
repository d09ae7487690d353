"""Calls from compiled code into CPython."""

import functools
import math
import random
import re
import weakref
from contextvars import ContextVar
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from scipy import integrate, optimize

from lazymc.compiler.ir import CompileError
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.stack import on_deep_stack


class Outside:
    """Makes CPython run a function: compiled code cannot see into what has `__getattr__`."""

    def __init__(self, function):
        self.function = function

    def __getattr__(self, name):
        raise AttributeError(name)

    def __call__(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def test_closures_are_passed_to_solvers():
    def work(rate):
        root = optimize.brentq(lambda x, power=2: x**power - rate, 0, 10)
        area, _ = integrate.quad(lambda t: math.exp(-rate * t), 0, root)
        solution = integrate.solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], "RK23", [0.5, 1.0])
        return root, area, solution.y[0] * 2, solution.success

    check(work, 3.0, calls=["brentq", "quad", "solve_ivp", "getattr"])


def test_objects_stay_in_cpython():
    def work(seed):
        rng, order = random.Random(seed), list(range(6))
        rng.shuffle(order)
        share = Fraction(1, 3) + seed
        return order, [rng.gauss(0, sigma=2) for _ in order], float(share), share > 1

    check(work, 4, calls=None)


def test_iterators_from_cpython_are_read_only_as_far_as_needed():
    def work(text):
        matches = re.finditer(r"\d", text)
        for match in matches:
            if match.group() == "2":
                break
        return [int(match.group()) for match in matches]

    check(work, "a1b2c3d4", calls=None)


def test_results_may_change_their_type():
    answer = Outside(lambda i: [1, 2.5, None, "text", (1, 2), 2**70, np.ones(2)][i])
    check(lambda n: [answer(i) for i in range(n)], 7, calls=None)


def test_a_number_is_never_taken_for_a_handle():
    answer = Outside(lambda i: [Fraction(1, 2), 0.5][i])
    check(lambda n: [isinstance(answer(i), float) for i in range(n)], 2, calls=None)


def test_changes_to_arrays_and_flat_lists_are_seen():
    @Outside
    def change(array, items):
        array[0] += 1
        items.append(items[0])

    def work(n):
        array, items = np.zeros(n), [1.5]
        change(array[1:], items)
        items.append(0.5)
        return array, items

    check(work, 3, calls=None)


@dataclass
class Counter:
    count: int


BUMP = Outside(lambda counter: setattr(counter, "count", 1))
CLEAR = Outside(lambda entries: entries.clear())
ITSELF = Outside(lambda items: items)
FILL = Outside(lambda array: array.fill(1))
SHARED = SimpleNamespace(items=[1], array=np.zeros(2))


@pytest.mark.parametrize(
    "function",
    [
        lambda: BUMP(Counter(0)),
        lambda: CLEAR({"a": 1}),
        lambda: CLEAR([[1]]),
        lambda: ITSELF([1]),
        lambda: FILL(SHARED.array),
        lambda: (lambda items: items.append(2))(SHARED.items),
        lambda: optimize.brentq(math.exp, 0, 1),
    ],
)
def test_exceptions_and_changes_that_would_be_lost_abandon_the_step(function):
    with pytest.raises(Abandoned):
        natively(function)
    assert SHARED.items == [1] and not SHARED.array.any()


GRID = np.arange(10, dtype=np.float32)


def test_an_array_of_data_is_passed_without_a_copy():
    probe = Outside(lambda array: np.shares_memory(array, GRID) and array.dtype == GRID.dtype)
    assert natively(lambda: probe(GRID))[0] is True


def test_handles_are_freed():
    alive, most = weakref.WeakSet(), [0]

    @Outside
    def make():
        most[0] = max(most[0], len(alive))
        alive.add(made := Outside(None))
        return made

    def step(state):
        make()
        state.count += 1

    def work():
        state = Counter(0)
        stepper = Stepper(step, state)
        stepper.run(state, 200)
        return state.count, stepper.abandoned

    assert on_deep_stack(work) == (200, 0)
    assert most[0] <= 2


@functools.cache
def slow_square(n):
    return n * n


def test_cached_helpers_are_asked_once():
    slow_square.cache_clear()
    got, _ = natively(lambda n: sum(slow_square(i % 3) for i in range(n)), 300)
    assert got == 500
    assert slow_square.cache_info().hits < 10


def test_printing(capsys):
    natively(lambda x: print("x is", x, [1, 2], sep="|"), 0.5)
    assert capsys.readouterr().out.splitlines()[-1] == "x is|0.5|[1, 2]"


def awkward(x):
    class Local:
        value = 2 * x

    return Local.value


def test_a_helper_that_cannot_be_compiled_is_left_to_cpython():
    def work(x):
        def nested(y):
            yield (yield y)

        def first(y):
            return next(nested(y + x))

        return awkward(x) + first(1.0)

    assert natively(work, 1.5) == (5.5, ["awkward", "first"])


CURRENT = ContextVar("current", default=None)


def read_current():
    return CURRENT.get()


def test_a_helper_that_needs_the_context_is_not():
    def helper(callback):
        class Local:
            pass

        return callback()

    with pytest.raises(CompileError, match="class Local"):
        natively(lambda: helper(read_current))
