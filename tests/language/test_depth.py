"""Recursion goes deep however a call is spelt. Python 3.12 and later limit recursion through C."""

from functools import partial, reduce

import numpy as np
import pytest

import lazymc as lm
from lazymc import Uniform, sample

DEPTH = 12_000


def bottom():
    return sample(Uniform(0, 1))


def plain(n):
    return 1 + plain(n - 1) if n else bottom()


def by_keyword(n):
    return 1 + by_keyword(n=n - 1) if n else bottom()


def starred(n):
    return 1 + starred(*[n - 1]) if n else bottom()


def double_starred(n):
    return 1 + double_starred(**{"n": n - 1}) if n else bottom()


def by_partial(n):
    return 1 + partial(by_partial, n - 1)() if n else bottom()


def passing(function):
    def wrapper(*args, **named):
        return function(*args, **named)

    return wrapper


@passing
def decorated(n):
    return 1 + decorated(n - 1) if n else bottom()


class Ladder:
    def method(self, n):
        return 1 + self.method(n - 1) if n else bottom()

    def starred(self, n):
        return 1 + self.starred(*[n - 1]) if n else bottom()

    @classmethod
    def of_class(cls, n):
        return 1 + cls.of_class(n - 1) if n else bottom()

    def __call__(self, n):
        return 1 + self(n - 1) if n else bottom()


class Rung:
    def __init__(self, n):
        self.height = 1 + Rung(n - 1).height if n else bottom()


def constructed(n):
    return Rung(n).height


def memoised(n):
    height = lm.mem(lambda n: 1 + height(n - 1) if n else bottom())
    return height(n)


def memoised_method(n):
    class Tower:
        def climb(self, n):
            return 1 + height(n - 1) if n else bottom()

    height = lm.mem(Tower().climb)
    return height(n)


def lazily(n):
    return 1 + lm.lazy(partial(lazily, n - 1))() if n else bottom()


def by_sum(n):
    return 1 + sum(by_sum(m) for m in [n - 1]) if n else bottom()


def by_map(n):
    return 1 + sum(map(by_map, [n - 1])) if n else bottom()


def by_max(n):
    return 1 + max(by_max(m) for m in [n - 1]) if n else bottom()


def by_reduce(n):
    return reduce(lambda total, m: total + by_reduce(m), [n - 1], 1) if n else bottom()


def memoised_sum(n):
    height = lm.mem(lambda n: 1 + sum(height(m) for m in [n - 1]) if n else bottom())
    return height(n)


def memoised_map(n):
    height = lm.mem(lambda n: 1 + sum(map(height, [n - 1])) if n else bottom())
    return height(n)


WAYS = [plain, by_keyword, starred, double_starred, by_partial, decorated, constructed, lazily]
WAYS += [Ladder().method, Ladder().starred, Ladder.of_class, Ladder(), memoised, memoised_method]
WAYS += [by_sum, by_map, by_max, by_reduce, memoised_sum, memoised_map]


@pytest.mark.parametrize("way", WAYS, ids=lambda way: getattr(way, "__name__", "instance"))
def test_deep_recursion(way):
    assert DEPTH < lm.prior(way, DEPTH, draws=1, native=False, seed=1).values[0, 0] < DEPTH + 1


def endless_sort(_=0):
    return sorted([0], key=endless_sort)


def endless_ufunc(_=0):
    return np.frompyfunc(endless_ufunc, 1, 1)(0)


def endless_sum():
    return sum(endless_sum() for _ in [0])


@pytest.mark.parametrize("way", [endless_sort, endless_ufunc, endless_sum])
def test_endless_recursion_through_c_is_an_error_and_no_crash(way):
    with pytest.raises(RecursionError):
        lm.prior(way, draws=1, native=False, seed=1)
