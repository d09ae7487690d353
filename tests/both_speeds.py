"""Runs a function as machine code and in CPython, for tests of the compiler."""

import copy
import enum
import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.runtime.unit import Native
from lazymc.compiler.stack import on_deep_stack


class Abandoned(Exception):
    """Compiled code gave up, for CPython to take over."""


@dataclass
class Job:
    call: Any
    count: int = 0


RESULTS = []


def deliver(result):
    RESULTS.append(copy.deepcopy(result))


def run_data(data, job):
    function, args, send = data
    send(function(*args))


@dataclass
class Holder:
    native: Any
    job: Job


def step(holder):
    holder.native(holder.job)


class Sender:
    """Compiled code cannot see into an object with `__getattr__`, so it calls this in CPython."""

    def __getattr__(self, name):
        raise AttributeError(name)

    def __call__(self, result):
        deliver(result)


def is_users(site):
    return site.position[0] != __file__ and site.name != "assumption"


def natively(function, *args, optimised=True):
    """The result of compiled code, and the names of what it called in CPython to get it."""

    def work():
        job = Job(None)
        native = Native(run_data, (function, args, Sender()), job)
        holder = Holder(native, job)
        stepper = Stepper(step, holder)
        while True:
            RESULTS.clear()
            code = native.current().unit.code
            code.optimise(code.claim(lambda part: optimised))
            stepper.try_batch(holder, 1)
            program = native.loaded.unit.answer.program  # one that was kept leaves nothing out
            for routine, error in program.left_out.items() if program else ():
                if routine.code is getattr(function, "__code__", None):
                    raise error  # the function under test must itself compile
            if RESULTS:
                sites = native.loaded.unit.blueprint.sites
                return RESULTS[0], [site.name for site in sites if is_users(site)]
            if not stepper.outdated:
                raise Abandoned

    return on_deep_stack(work)


def same(got, expected, rtol=1e-12):
    """Equal to rounding, and of one kind. Compiled code may hold a range as a tuple."""
    if isinstance(expected, np.ndarray):
        return (
            isinstance(got, np.ndarray)
            and got.shape == expected.shape
            and got.dtype.kind == expected.dtype.kind
            and np.allclose(got, expected, rtol=rtol, atol=1e-300, equal_nan=True)
        )
    if isinstance(expected, (float, np.floating)):
        both_nan = got != got and expected != expected
        return both_nan or (isinstance(got, float) and math.isclose(got, expected, rel_tol=rtol))
    if isinstance(expected, (int, np.integer, np.bool_)) and not isinstance(expected, enum.Enum):
        return type(got) is type(np.asarray(expected).item()) and got == expected
    if isinstance(expected, (list, tuple)):
        alike = type(got) is type(expected) and len(got) == len(expected)
        return alike and all(same(x, y, rtol) for x, y in zip(got, expected))
    if isinstance(expected, dict):
        return isinstance(got, dict) and same(list(got.items()), list(expected.items()), rtol)
    if is_dataclass(expected):
        pairs = ((getattr(got, f.name), getattr(expected, f.name)) for f in fields(expected))
        return type(got) is type(expected) and all(same(x, y, rtol) for x, y in pairs)
    return bool(got == expected)


def check(function, *args, calls=(), rtol=1e-12):
    """Assert that compiled code gives CPython's result, and calls into CPython only for `calls`.

    `calls=None` allows any.
    """
    expected = function(*copy.deepcopy(args))
    got, called = natively(function, *args)
    assert same(got, expected, rtol), f"compiled code gave {got!r}, and CPython {expected!r}"
    assert calls is None or set(called) <= set(calls), f"it called {called} in CPython"


def never_differs(function, *args):
    """Assert that compiled code gives CPython's result, or else abandons the step."""
    try:
        got, _ = natively(function, *args)
    except Abandoned:
        return
    expected = function(*copy.deepcopy(args))
    assert same(got, expected), f"compiled code gave {got!r}, and CPython {expected!r}"
