"""A long function gives the same results in pieces as whole."""

import math

import long_models
import numpy as np
import pytest
from both_speeds import Abandoned, check, natively
from checking import assert_means, short_run

import lazymc as lm
from lazymc import Normal, observe, sample
from lazymc.compiler.backend import splitting
from lazymc.compiler.backend.module import Module
from lazymc.compiler.frontend.program import program_of
from lazymc.compiler.runtime import unit
from lazymc.language.model import Model
from lazymc.transforms.analysis import call_of


@pytest.fixture(params=[5, 60])
def pieces(request, monkeypatch):
    """Every function is long. Gives the pieces that have been made."""
    made, pieces = [], splitting.Splitter.pieces
    monkeypatch.setattr(splitting, "LONGEST_WHOLE", 0)
    monkeypatch.setattr(splitting, "PIECE_SIZE", request.param)
    monkeypatch.setattr(splitting.Splitter, "pieces", lambda *x: made.extend(y := pieces(*x)) or y)
    monkeypatch.setattr(unit, "_units", type(unit._units)())
    return made


def swapping(n):
    a, b, seen = 1, 2.5, []
    for i in range(n):
        a, b = b, a
        if i % 3 == 0:
            continue
        last = a
        while True:
            seen.append(last)
            if len(seen) % 4 == 0:
                break
        if i > 20:
            return seen, None
    return seen, (a, b, last)


def recursing(n, label):
    if n == 0:
        return label
    below = recursing(n - 1, None if n % 2 else "even")
    return n if below is None else len(str(label)) + math.floor(n / 2)


def failing(xs, i):
    total = sum(xs)
    if total < 0:
        raise ValueError
    return total + xs[i]


def test_loops_unions_and_recursion(pieces):
    check(swapping, 9)
    check(swapping, 30)
    check(recursing, 7, "first", calls=None)
    assert len(pieces) > 6


def test_a_failure_in_a_piece_abandons_the_step(pieces):
    check(failing, [1.0, 2.0], 1)
    for args in ([1.0, 2.0], 2), ([-1.0], 0):
        with pytest.raises(Abandoned):
            natively(failing, *args)


@short_run
def test_gradients_pass_between_pieces(pieces):
    def model(ys):
        first = sample(Normal(0, 1))
        second = sample(Normal(first, 1))
        for y in ys:
            observe(Normal(second, 2), y)
        return {"first": first}

    post = lm.infer(model, np.full(4, 3.0), kernel=lm.NUTS(), native=True, seed=1)
    assert_means(post, first=1.0)
    assert len(pieces) > 4


def longest_function(shape, lines):
    text = Module(program_of(*call_of(Model(long_models.defined(shape, lines), ())))).text
    return max(body.count("\n") for body in text.split("\ndefine "))


def test_no_function_grows_with_the_model():
    short, long = (longest_function(long_models.variables, lines) for lines in (200, 600))
    assert long < 1.2 * short
