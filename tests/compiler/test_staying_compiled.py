"""Ordinary spellings that must not send a model, or more than one helper, to CPython."""

import functools
import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from both_speeds import check
from scipy import linalg, special

import lazymc as lm


class Rule:
    pass


@dataclass(frozen=True)
class Above(Rule):
    level: float

    def __call__(self, x):
        return x > self.level


@dataclass(frozen=True)
class Both(Rule):
    left: Rule
    right: Rule

    def __call__(self, x):
        return self.left(x) and self.right(x)


def random_rule():
    match lm.sample(lm.Categorical([6, 3, 1], ["above", "both", "finite"])):  # or else None
        case "above":
            return Above(lm.sample(lm.Normal(0, 1)))
        case "both":
            return Both(random_rule(), random_rule())
        case "finite":
            return math.isfinite


def test_a_tree_of_callable_objects_makes_no_calls_into_cpython():
    def model():
        rule = random_rule()
        lm.observe(lm.Bernoulli(0.9 if rule(1.0) else 0.1), True)
        return rule(0.0)

    found = lm.explain(model)
    assert found.native and not found.calls


# --- Star-arguments ----------------------------------------------------------------------------


@dataclass
class Point:
    x: float
    y: float
    z: float = 1.0


class Span:
    def __init__(self, low, high, pad=0):
        self.width = high - low + pad


def of_classes(a, ns):
    return Point(*a), Point(*a, 2), Point(*ns, z=3), Span(*a).width, Span(*ns, 2).width


def of_builtins(a, ns):
    items = [0, 0]
    items.insert(*ns)
    ranges = list(range(*ns)), list(range(*ns[:1])), list(range(*ns, 2))
    return items, ranges, divmod(*ns), pow(*a), max(*a, 0)


def of_maths(a, ns):
    lengths = math.hypot(*a), math.hypot(*a, *ns), math.hypot(*a[:1])
    return lengths, math.atan2(*a), special.betaln(*a), math.gcd(*ns[::-1])


def of_numpy(a, ns):
    grid = np.arange(*ns)
    return grid, np.logaddexp(*a), np.linspace(*a, 4), np.clip(1.0, *a), np.dot(*[a, a])


@pytest.mark.parametrize("function", [of_classes, of_maths, of_numpy, of_builtins])
def test_star_arguments_of_lists_and_arrays_compile(function):
    check(function, np.array([0.5, 2.0]), [1, 3])


def test_a_count_that_the_library_lacks_is_a_call_into_cpython():
    check(lambda ns: pow(*ns), [7, 3, 5], calls=["pow"])


def test_star_arguments_of_a_mem_and_of_distributions():
    def model(games, prior):
        @lm.mem
        def closeness(first, second):
            return lm.sample(lm.Beta(*prior))

        for pair in games:
            lm.observe(lm.Bernoulli(closeness(*sorted(pair))), True)
        return closeness("a", "b")

    args = [["a", "b"], ["b", "a"], ["c", "a"]], np.ones(2)
    assert not lm.explain(model, *args).calls
    post = lm.infer(model, *args, seed=1, workers=1, native=True)
    assert abs(post.mean() - 3 / 4) < 4 * post.mcse() < 0.04


# --- Helpers that count their calls ------------------------------------------------------------

IN_LIST, IN_DICT, LOG, TABLE, TOTAL = [0], {"calls": 0}, [], {}, 0


def in_list(x):
    IN_LIST[0] += 1
    return x


def in_dict(x):
    IN_DICT["calls"] += 1
    return x


def in_log(x):
    LOG.append(x)
    return x


def in_table(x):
    if x not in TABLE:
        TABLE[x] = x
    return TABLE[x]


def in_global(x):
    global TOTAL
    TOTAL += 1
    return x


def in_attribute(x):
    in_attribute.calls += 1
    return x


in_attribute.calls = 0


def counted(function):
    count = 0

    @functools.wraps(function)
    def wrapper(x):
        nonlocal count
        count += 1
        return function(x)

    return wrapper, lambda: count


@pytest.mark.parametrize(
    ("helper", "count"),
    [
        (in_list, lambda: IN_LIST[0]),
        (in_dict, lambda: IN_DICT["calls"]),
        (in_log, lambda: len(LOG)),
        (in_table, lambda: len(TABLE)),
        (in_global, lambda: TOTAL),
        (in_attribute, lambda: in_attribute.calls),
        counted(lambda x: x),
    ],
)
def test_only_the_helper_that_counts_runs_in_cpython(helper, count):
    def model():
        x = lm.sample(lm.Normal(0, 1))
        lm.observe(lm.Normal(helper(x), 1), 1.0)
        return x

    before = count()
    (reason,) = lm.explain(model).left_out
    assert "test_staying_compiled.py:" in reason and "\nFix: " in reason
    assert count() > before  # by the runs that `explain` makes


def test_a_model_with_a_counter_has_the_right_posterior():
    def model():
        x = lm.sample(lm.Normal(0, 1))
        lm.observe(lm.Normal(in_list(x), 1), 1.0)
        return x

    post = lm.infer(model, seed=1, workers=1, native=True)
    assert abs(post.mean() - 0.5) < 4 * post.mcse() < 0.15


SCALE, SCALES = 1.0, [1.0]


def set_scale(x):
    global SCALE
    SCALE = x


def set_scales(x):
    SCALES[0] = x


def count_and_set(x):
    in_global(x)
    IN_LIST[0] += 1
    set_scales(x)


NESTED = {"scales": [1.0]}
ALIAS = NESTED["scales"]


def set_nested(x):
    NESTED["scales"][0] = x


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (set_scale, lambda: SCALE),
        (set_scales, lambda: SCALES[0]),
        (count_and_set, lambda: SCALES[0]),
        (set_nested, lambda: ALIAS[0]),
    ],
)
def test_a_global_that_compiled_code_would_read_may_not_be_changed(write, read):
    def model():
        write(lm.sample(lm.Exponential(1)))
        lm.observe(lm.Normal(0, read()), 1.0)
        return read()

    found = lm.explain(model)
    assert not found.native
    assert "test_staying_compiled.py:" in found.reason and "read it only there" in found.reason


# --- Reasons and remedies ----------------------------------------------------------------------

NO_SOURCE = {"lm": lm}
exec("def double(x): return 2 * x\ndef model(): return lm.sample(lm.Normal(0, 1))", NO_SOURCE)
STATES = SimpleNamespace(shift=lambda x: x + 1)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (NO_SOURCE["double"], "`double` has no source"),
        (lambda x: linalg.expm(np.array([[x]]))[0, 0], "`expm` has no compiled version"),
        (lambda x: np.sort([x, 0.0], stable=True)[0], "`sort` is not compiled for these arguments"),
        (lambda x: STATES.shift(x), "this uses an object that stays in CPython"),
        (in_global, "`in_global` cannot be compiled"),
    ],
)
def test_a_call_into_cpython_has_a_reason_and_a_remedy(function, words):
    def model():
        x = lm.sample(lm.Normal(0, 1))
        lm.observe(lm.Normal(function(x), 1), 1.0)
        return x

    (call,) = lm.explain(model).calls
    assert words in call and "\nFix: " in call
    assert call in str(lm.infer(model, seed=1, workers=1, ess=100))


def catching():
    x = lm.sample(lm.Normal(0, 1))
    try:
        return [x][1]
    except IndexError:
        return x


def with_a_class():
    class Local:
        pass

    return lm.sample(lm.Normal(0, 1))


@pytest.mark.parametrize("model", [NO_SOURCE["model"], catching, with_a_class])
def test_a_model_in_cpython_has_a_reason_and_a_remedy(model):
    found, post = lm.explain(model), lm.infer(model, seed=1, workers=1, ess=100)
    assert not (found.native or post.native)
    assert "\nFix: " in found.reason and found.reason in str(post)


@pytest.mark.parametrize("native", [False, True])
def test_recursion_through_builtins_goes_as_deep_as_the_docs_say(native):
    def depth(n):
        return n and 1 + sum(map(lambda m: max(depth(k) for k in [m]), [n - 1]))  # noqa: C417

    assert lm.prior(lambda: depth(10_000), draws=4, seed=1, native=native).mean() == 10_000


@pytest.mark.parametrize(
    "keys",
    [
        [i / 4 for i in range(-20, 20)] + [1e30, -(2.0**63), math.inf],
        [i * 2**58 + 1 for i in range(-20, 20)],
        [*range(20), 0.5, 3.0, True],
        [*range(-9, 9), 2**62, "a", None, (1, 2.5)],
    ],
)
def test_a_large_dict_finds_numbers_of_every_kind(keys):
    def look_up(keys, given):
        made = {key: i for i, key in enumerate(keys)}
        found = [(made[key], given[key]) for key in keys]
        return found, [(x in made, x in given) for x in (2.0, 2.25, -0.0)], 3 in made

    check(look_up, keys, dict.fromkeys(keys, 1))
