"""The corners in which compiled code could quietly differ from CPython and NumPy.

A case that `compiles` must give CPython's result. One that is `guarded` may instead be abandoned.
"""

import dataclasses
import math
import warnings
from array import array
from collections import deque

import numpy as np
import pytest
from both_speeds import Abandoned, check, natively, never_differs

import lazymc as lm
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.stack import on_deep_stack

COMPILED, GUARDED = [], []
MATRIX = np.array([[4.0, 99, 1], [2, 3, 7]])
REALS, COUNTS = np.array([1.0, 2.0, 0.25]), np.array([2, 3, 1])
BYTES = np.array([200, 100, 0], np.uint8)


def cases(found):
    def given(*args):
        def register(function):
            found.append(pytest.param(function, args, id=function.__name__))
            return function

        return register

    return given


compiles, guarded = cases(COMPILED), cases(GUARDED)

# --- Ints and bools among floats ---------------------------------------------------------------


@compiles([1, 2.0, True, -3, 0.5])
def mixed_numbers_keep_their_classes(xs):
    texts = [str(x) for x in xs], f"{xs}", f"{xs[0]:d}", "%s" % (xs[0],)  # noqa: UP031
    classes = [(isinstance(x, int), isinstance(x, bool), type(x) is float, x is True) for x in xs]
    return xs, texts, classes, list(dict.fromkeys(xs))


@compiles([7, 2.0, True, -3, 0])
def mixed_arithmetic_keeps_classes(xs):
    pairs = [(x + y, x * y, x - y, x // y, x % y, x / y, x**y) for x in xs[:4] for y in xs[:4]]
    return pairs, [(-x, +x, abs(x), round(x, 1), max(x, 0), math.copysign(1, -x)) for x in xs]


@compiles([True, False, 3])
def mixed_bits_keep_classes(xs):
    return [(x & y, x | True, x ^ y) for x in xs for y in xs]


@compiles([0, 1.5])
def calls_into_cpython_get_ints(xs):
    return dataclasses.asdict(Pair(xs[0], xs[1])), xs[0].__class__ is int


@guarded([1.0, 1])
def a_whole_float_is_no_index(xs):
    try:
        return "ab"[xs[0]], [5, 6][xs[0]]
    except TypeError:
        return None


@compiles(-1.0)
def mixed_ints_make_integer_arrays(x):
    xs = [0, 0]
    if x > 0:
        xs[0] = x
    a, b, c = np.array(xs), np.full(2, max(0, x)), max(0, x) * COUNTS
    a[0] = b[0] = c[0] = 0.75
    return a, b, c, np.sum(xs), np.maximum(max(0, x), 0), np.arange(2 ** int(-x))


@compiles(1.0)
def mixed_bools_make_boolean_arrays(x):
    flags = [0, 0]
    for i in range(2):
        flags[i] = x > i
    return np.array(flags) + np.array(flags), np.array([[1, x], [0, 1]])


# --- NumPy's scalars ---------------------------------------------------------------------------


@guarded(REALS)
def numpys_bools_add_as_or(a):
    flags = [x > 0 for x in a]
    return int(flags[0] + flags[1])


@guarded(REALS)
def products_of_numpys_bools_add_as_or(a):
    return int((a[0] > 0) * (a[1] > 0) + (a[2] > 0) * (a[1] > 0))


@guarded({"x": np.float64(1)})
def scalars_in_data_are_numpys(data):
    return int((data["x"] > 0) + (data["x"] > 0))


@compiles(REALS, [1.0, 2.0])
def pythons_bools_beside_arrays_add_as_ints(a, xs):
    flags = [bool(x > 0) for x in a] + [not a[0], float(a[0]) > 0, len(a) > 1, a.tolist()[0] > 0]
    total = sum(x > 0 for x in a)
    return flags[0] + flags[1], (xs[0] > 0) + (xs[1] > 0), total, isinstance(a.shape[0], int)


@guarded(REALS)
def numpys_true_is_not_true(a):
    return (a[0] > 0) is True


@guarded(COUNTS)
def numpys_ints_are_not_ints(a):
    return isinstance(a[0], int)


@guarded(REALS)
def numpys_floats_have_their_own_type(a):
    return type(a.sum()) is float


@compiles(COUNTS, REALS)
def questions_that_hold_for_both_kinds(a, b):
    return isinstance(a[0], (int, np.integer)), isinstance(b[0], float), str(a[0]), round(b[2], 1)


@guarded(COUNTS)
def numpys_ints_have_no_negative_powers(a):
    try:
        return a[0] ** -a[2]
    except ValueError:
        return None


@guarded(np.array([2.675]))
def numpy_rounds_the_product(a):
    return round(a[0], 2)


@guarded(COUNTS)
def numpys_scalars_are_spelt_out_in_containers(a):
    return str([a[0]])


@guarded(COUNTS)
def numpys_scalars_are_spelt_out_by_repr(a):
    return f"{a[0]!r}"


@guarded(BYTES)
def narrow_arrays_wrap(a):
    return (a - 1) * 0.5


@guarded(BYTES)
def narrow_differences_wrap(a):
    return np.diff(a).tolist()


@guarded(BYTES)
def narrow_scalars_wrap(a):
    with np.errstate(over="ignore"):
        return sum(x for x in a)


@guarded()
def narrow_globals_wrap():
    return int((BYTES * 2)[0])


@compiles(BYTES, np.array([0, 1], np.int8))
def narrow_data_compile_where_nothing_wraps(a, codes):
    sizes = [i * 1000 + int(a[i]) * 5 for i in range(len(a))]
    return sizes, a.sum() * 9, a.astype(int) - 1, (COUNTS * 500)[codes] + 1, a * 2.0, codes + 1


# --- Keys, NaN, sets and iterators -------------------------------------------------------------


@dataclasses.dataclass(frozen=True)
class Pair:
    key: int
    note: float = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class Parity:
    number: int

    def __eq__(self, other):
        return self.number % 20 == other.number % 20

    def __hash__(self):
        return self.number % 20


@compiles(40)
def keys_go_by_the_fields_that_are_compared(n):
    return len({Pair(i % 20, float(i)) for i in range(n)}), Pair(1, 2.0) == Pair(1, 3.0)


@guarded(40)
def keys_go_by_their_own_equality(n):
    return len({Parity(i) for i in range(n)})


for _look in (
    lambda x: x in [1.0, x],
    lambda x: [x].count(x),
    lambda x: (x, 1) == (x, 1),
    lambda x: (x, 1) < (x, 2),
    lambda x: len({x, x}),
    lambda x: {1: x} == {1: x},
    lambda x: x in deque([x]),
    lambda x: sorted([3.0, 2.0, x, 1.0, 0.5, 4.0, x, 0.0] * 3),
):
    guarded(math.nan)(_look)


@compiles(math.nan)
def nan_beside_other_numbers(x):
    return x in [1.0], 1.0 in [x, 1.0]


@guarded(8)
def order_after_a_deletion(n):
    members = {n, 0}
    members.add(1)
    members.remove(n)
    return list(members)


@guarded(70)
def order_after_set_operations(n):
    return list(set(range(n)) - set(range(n - 3))), list({64, 33, 9, 17, 1})


@compiles({64, 33, 9, 17, 1} - {33}, 20)
def known_orders_of_sets(given, n):
    alive = set(range(n))
    for i in range(0, n, 2):
        alive.remove(i)
    return list(given), list(alive), list({3, 1} | {2}), list({n * i for i in range(9)})


@guarded(3)
def a_set_may_not_grow_in_a_loop(n):
    members = set(range(n))
    try:
        for x in members:
            members.add(x + n)
    except RuntimeError:
        return None
    return len(members)


@compiles((1, 2), [3.0, 4.0])
def iterators_are_used_up(pair, xs):
    first, second, third = zip(pair, pair), enumerate(pair), reversed(pair)
    kept = [zip(xs, xs)], {"m": map(abs, xs)}, (enumerate(xs),)
    return [
        (list(first), list(second), list(third), list(kept[0][0]), *kept[1]["m"], *kept[2][0])
        for _ in range(2)
    ]


@compiles([1e100, 1.0, -1e100, 1e-100, 1e50, -1.0, -1e50], [1.0, 2.0**-53, 2.0**-106])
def fsum_is_exact(xs, tie):
    return math.fsum(xs), math.fsum(tie) > 1, math.fsum(xs[:0])


# --- Views and copies --------------------------------------------------------------------------


def flattened_and_changed(b):
    b.ravel()[0] = -1000.0
    flat = b.reshape(-1)
    b[1, 1] = -5.0
    return b, flat


for _make in (
    lambda m: flattened_and_changed(m.T * 2),
    lambda m: flattened_and_changed((m.T * 2).T),
    lambda m: flattened_and_changed(np.zeros_like(m.T)),
    lambda m: flattened_and_changed(m[:, [0, 2]]),
    lambda m: flattened_and_changed(sum([m.T, m.T])),
    lambda m: flattened_and_changed([np.exp(m.T)][0][:, :]),
):
    guarded(MATRIX)(_make)
guarded(np.asfortranarray(MATRIX))(lambda m: flattened_and_changed(m + 1))
compiles(MATRIX)(lambda m: flattened_and_changed(m + 1))
compiles(MATRIX)(lambda m: (flattened_and_changed(m + 1), m.T * 2))


@compiles(MATRIX)
def other_arrays_may_change_beside_a_flattened_one(m):
    before, square = np.zeros(2), m.T @ m + m.T[:, :1]
    square[0, 0] = 1
    flat, after = square.ravel(), np.zeros(2)
    before[0] = after[0] = flat[1]
    return before, after


def is_writable(view):
    try:
        view[0] = 1.0
    except ValueError:
        return False
    return True


for _view in (
    lambda m: is_writable(np.diag(m + 1)),
    lambda m: is_writable((m + 1).diagonal()[::-1]),
    lambda m: is_writable(np.broadcast_to(m[0] + 1, (2, 3))[0]),
    lambda m: is_writable(np.asarray(np.broadcast_to(m + 1, (2, 3)).T)),
    lambda m: [is_writable(row) for _, row in enumerate(np.broadcast_to(m + 1, (2, 3)))],
):
    guarded(MATRIX)(_view)


@compiles(MATRIX)
def copies_of_read_only_views_can_be_changed(m):
    square = m @ m.T
    diagonal = np.diag(square)
    square[0, 0] = 5
    copies = diagonal.copy(), diagonal + 1, diagonal[[1, 0]], np.diag(diagonal)
    return diagonal, [is_writable(each) for each in copies]


# --- What CPython goes on holding --------------------------------------------------------------


class Store:
    """An object with `__getattr__` stays in CPython."""

    def __getattr__(self, name):
        raise AttributeError(name)

    def reset(self):
        self.items, self.numbers = [1.0], np.zeros(2)

    def add(self, x):
        self.items.append(x)

    def all_items(self):
        return self.items

    def all_numbers(self):
        return self.numbers

    def fresh(self):
        return [1.0]


@guarded(Store())
def a_list_follows_later_changes(store):
    store.reset()
    items = store.items
    store.add(2.0)
    return len(items)


@guarded(Store())
def a_change_to_a_returned_list_is_seen(store):
    store.reset()
    store.all_items().append(2.0)
    return len(store.items)


@guarded(Store())
def a_change_to_a_returned_array_is_seen(store):
    store.reset()
    store.all_numbers()[0] = 2.0
    return store.numbers[0]


@guarded(REALS)
def a_change_to_a_returned_view_is_seen(a):
    b = a + 1
    np.atleast_3d(b)[0] = 9.0
    return b


@compiles(Store(), REALS)
def fresh_results_can_be_changed(store, a):
    items, numbers = store.fresh(), np.convolve(a, a)
    items.append(2.0)
    numbers[0] = 2.0
    return items, numbers


@pytest.mark.parametrize(("function", "args"), COMPILED)
def test_compiled_code_agrees(function, args):
    check(function, *args, calls=None)


@pytest.mark.parametrize(("function", "args"), GUARDED)
def test_compiled_code_agrees_or_abandons_the_step(function, args):
    never_differs(function, *args)


@pytest.mark.parametrize(
    ("function", "shift"),
    [(lambda a: np.log(a - 1), 2), (lambda a: 1 / (a - 1), 2), (lambda a: a[0] * 1e308 * 10, 0)],
)
def test_errors_that_numpy_is_told_to_raise_are_left_to_it(function, shift):
    natively(function, REALS)
    with np.errstate(all="raise"), pytest.raises(Abandoned):
        natively(function, REALS)
    with warnings.catch_warnings(action="error"):
        check(function, REALS * 1e-9 + shift)
        with pytest.raises(Abandoned):
            natively(function, REALS)


def test_ints_become_floats_in_the_floats_of_a_state():
    @dataclasses.dataclass
    class State:
        numbers: array
        last: float = 0.5

    def step(state):
        row = [0.5, 0.5]
        row[1] = state.last = len(state.numbers)
        state.numbers.extend(row)

    state = State(array("d"))
    stepper = on_deep_stack(lambda: Stepper(step, state))
    on_deep_stack(lambda: stepper.run(state, 2))
    assert (state.numbers.tolist(), state.last, stepper.abandoned) == ([0.5, 0, 0.5, 2], 2, 0)


def test_sums_of_coin_flips_stay_compiled_beside_numpy_data():
    def model(chances, rates):
        flips = [lm.sample(lm.Bernoulli(p)) for p in chances]
        count = lm.sample(lm.Poisson(rates[0]))
        choice = lm.sample(lm.Categorical(chances / chances.sum()))
        lm.observe(lm.Normal(flips[0] + flips[1], 1), rates[1])
        return isinstance(count, int), isinstance(choice, int), flips[0] is True

    assert lm.infer(model, np.array([0.5, 0.9]), REALS, seed=1, workers=1).native
