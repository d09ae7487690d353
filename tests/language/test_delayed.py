"""`mem`, `lazy`, `stream` and `unfold`."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest
from checking import assert_means, position, short_run

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.language import run
from lazymc.language.model import Model

both_speeds = pytest.mark.parametrize("native", [True, False])


def noise(*args):
    return sample(Normal(0, 1))


def assert_all_hold(model, native):
    for value in lm.prior(model, draws=5, seed=1, native=native).values.ravel():
        assert all(value), value


@dataclass(frozen=True)
class Person:
    name: str
    age: int


@both_speeds
def test_keys_are_equal_as_in_a_dict(native):
    def model():
        f = lm.mem(noise)
        return [
            f(1) == f(1.0) == f(True) != f("1"),
            f(0.0) == f(-0.0) != f(None) != f(),
            f(1) != f(-1) != f(-2) != f(2),
            f(1, 2) != f(2, 1) != f((2, 1)),
            f(2) != f(None) != f(0) != f(0, 0) != f(0.5),
            f(-1) != f(2**63 - 1),
            f(2**53) != f(2**53 + 1),
            f(2**60) == f(2.0**60),
            f(Person("a", 1)) == f(Person("a", 1)) != f(Person("a", 2)),
            f(frozenset([1, 2])) == f(frozenset([2, 1])),
        ]

    assert_all_hold(model, native)


def test_keys_may_be_huge_or_come_from_numpy():
    def model():
        f, items = lm.mem(noise), lm.stream(noise)
        return [
            f(10**400) == f(10**400) != f(10**400 + 1),
            f(np.int32(3)) == f(np.float64(3)) == f(3),
            items[np.int64(2)] == items[2],
        ]

    assert_all_hold(model, False)


def scaled(x, scale=2.0):
    return sample(Normal(x, scale))


@both_speeds
def test_an_argument_is_the_same_by_position_name_or_default(native):
    def model():
        data = [1.0]
        f, g = lm.mem(scaled), lm.mem(lambda i, data=data, *more, flag=False, **rest: noise())
        return [
            f(1) == f(x=1) == f(1, 2) == f(scale=2, x=1) != f(1, scale=3),
            g(0) == g(i=0, flag=False) != g(0, flag=True),
            g(0, a=1, b=2) == g(0, b=2, a=1) != g(0, a=2, b=1),
        ]

    assert_all_hold(model, native)


class Team:
    def __init__(self, mean):
        self.mean = mean
        self.skill = lm.mem(self.draw_skill)

    def draw_skill(self, player):
        return sample(Normal(self.mean, 1))


@both_speeds
def test_methods_and_partials_can_be_memoised(native):
    def model():
        one, other, f = Team(0.0), Team(0.0), lm.mem(functools.partial(scaled, 0.0))
        return [one.skill(1) == one.skill(player=1) != other.skill(1), f(1) == f(1) != f(2)]

    assert_all_hold(model, native)


@short_run
@both_speeds
def test_recursion_through_mem_goes_ten_thousand_deep(native):
    def model():
        @lm.mem
        def walk(t):
            return 0.0 if t == 0 else walk(t - 1) + sample(lm.Uniform(0, 1))

        return walk(10_000) - walk(9_999)

    steps = lm.prior(model, draws=2, seed=1, native=native).values
    assert np.all((steps > 0) & (steps < 1))


@both_speeds
def test_streams_index_slice_and_iterate(native):
    def model():
        items, powers, once = lm.stream(noise), lm.unfold(lambda x: 2 * x, 1), lm.lazy(noise)
        first = []
        for item in items:
            first.append(item)
            if len(first) == 6:
                break
        return [
            items[:6] == first and items[1:6:2] == first[1::2] and len(items[4:2]) == 0,
            items[2::3][1] == items[5] != items[10**15],
            powers[:4] == [1, 2, 4, 8],
            once() == once() != items[0],
        ]

    assert_all_hold(model, native)


def test_what_is_not_read_is_not_drawn():
    def model():
        lm.lazy(noise), lm.mem(noise), lm.unfold(noise, 0.0)
        return lm.stream(noise)[1000]

    only = run.Run()
    Model(model, ()).value(only)
    assert len(only.new.values) == 1


def test_delayed_values_have_the_right_posterior():
    def model():
        walk, effect = lm.unfold(lambda x: sample(Normal(x, 1)), 0.0), lm.mem(noise)
        observe(Normal(walk[2] + effect("a"), 1), 4.0)
        return {"step": walk[1], "later": walk[5], "a": effect("a"), "b": effect("b")}

    assert_means(lm.infer(model, seed=2, native=True), step=1, later=2, a=1, b=0)


@short_run
def test_returned_values_answer_alike_in_any_order():
    def model():
        f = lm.mem(noise)
        observe(Normal(f(0), 0.01), 1.0)
        return f, lm.stream(lambda: f(0) + noise())

    one, other = (lm.infer(model, draws=20, seed=3, native=True) for _ in range(2))
    for (f, items), (g, same) in zip(one.values.ravel(), other.values.ravel()):
        assert abs(f(0) - 1) < 0.1
        assert [f(1), items[7], f(2), f(1)] == [g(1), g(2), same[7], g(1)][::-1]
    assert len({f(1) for f, _ in one.values.ravel()}) == one.values.size


BAD = {
    "`observe` was called inside delayed": lambda: lm.mem(lambda: observe(Normal(0, 1), 0))(),
    "`condition` was called inside delayed": lambda: lm.lazy(lambda: lm.condition(True))(),
    "`factor` was called inside delayed": lambda: lm.stream(lambda: lm.factor(0))[0],
    r"memoise on the argument \[1\]": lambda: lm.mem(noise)([1]),
    "memoise on the argument nan": lambda: lm.mem(noise)(np.nan),
    "memoise on the argument <object": lambda: lm.mem(noise)(object()),
    "memoise on the argument array": lambda: lm.mem(scaled)(x=np.zeros(2)),
    "`mem` needs a function": lambda: lm.mem(noise()),
    "`stream` needs a function": lambda: lm.stream(Normal(0, 1)),
    "no end to count back from": lambda: lm.stream(noise)[-1],
    "whole numbers": lambda: lm.stream(noise)[1.5],
    "which is the limit": lambda: lm.stream(noise)[: 10**9],
    "the limit": lambda: lm.unfold(noise, 0.0)[10**9],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_reported_at_its_line(message):
    with pytest.raises(lm.ModelError, match=f"{position(BAD[message], 'lambda')}.*{message}"):
        lm.prior(BAD[message], draws=2, seed=1, native=False)


def test_reading_a_stream_to_its_end_is_an_error(monkeypatch):
    def model():
        return sum(lm.stream(lambda: 1))

    monkeypatch.setattr(run, "MOST_CHOICES", 1000)
    with pytest.raises(lm.ModelError, match=position(model, "sum(")):
        lm.infer(model, seed=1, native=False)


@pytest.mark.slow
def test_endless_recursion_through_mem_is_an_error():
    def model():
        @lm.mem
        def again(x):
            return again(x)

        return again(0)

    with pytest.raises((lm.ModelError, RecursionError), match=r"(?i)recurs"):
        lm.infer(model, seed=1)


def test_a_mem_outside_a_run_is_an_error():
    with pytest.raises(lm.ModelError, match="only inside a model"):
        lm.mem(noise)


@pytest.mark.parametrize("native", [None, False])
def test_a_stream_kept_from_an_earlier_run_is_an_error(native):
    kept = functools.cache(lambda: lm.stream(noise))

    def model():
        return noise() + kept()[0]

    with pytest.raises(lm.ModelError, match=position(model, "kept()") + ".*earlier run"):
        lm.infer(model, seed=1, native=native, workers=1)


def test_a_returned_function_may_be_data_for_another_model():
    f = lm.prior(lambda: lm.mem(noise), draws=1, seed=1, native=False).values[0, 0]
    assert np.all(lm.prior(lambda: f(1), draws=3, seed=2).values == f(1))


@pytest.mark.parametrize("method", [lm.infer, lm.prior])
def test_cpython_does_not_follow_compiled_code_to_the_limit(method):
    def model():
        long = sum(lm.stream(lambda: 1)[: 2 * run.LONG])
        for i, step in enumerate(lm.stream(lambda: lm.sample(lm.Normal(0, 1)))):
            long += i * step

    with pytest.raises(lm.ModelError, match=position(model, "enumerate(")) as caught:
        method(model, seed=1)
    assert f"i = {run.LONG - 1}," in str(caught.value)
