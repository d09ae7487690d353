"""Copies of a paused function give what separate calls in CPython would."""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pytest

from lazymc.compiler.backend.splitting import LONGEST_WHOLE, Splitter
from lazymc.compiler.continuations import (
    ALL_SITES,
    FAILED,
    START,
    SUSPENDED,
    Call,
    allow_pause,
    resumable,
)
from lazymc.compiler.primitives import SCRATCH, compiled
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.stack import on_deep_stack
from lazymc.kernels.particles.stepping import begin_with_spare, new_slots, slot_bytes

pytestmark = pytest.mark.platform
DEPTH = 6


@dataclass
class Game:
    bits: list[int]  # in machine code, only the next
    results: list[int] = field(default_factory=list)
    failures: int = 0


def toss(game):
    bit = game.bits[0] if compiled() else game.bits.pop(0)
    if compiled():
        allow_pause(ALL_SITES)
    return bit


class Counter:
    def __init__(self):
        self.total, self.seen = 1, {}

    def add(self, game):
        bit = toss(game)
        self.total = 3 * self.total + bit
        self.seen[self.total % 4] = self.seen.get(self.total % 4, 0) + 1


def in_objects(game):
    counter, history, table = Counter(), [], np.zeros((2, 3), np.int64)
    alias = history
    for i in range(DEPTH):
        counter.add(game)
        alias.extend([counter.total] * 5)
        table[i % 2] += counter.total * np.arange(3)
    return sum(history) + int(table.sum()) + 1000 * counter.seen.get(1, 0) + counter.total


def tosses(game):
    total = 1
    while True:
        total = 2 * total + toss(game)
        yield total


def in_a_generator(game):
    calls = 0

    def note(x):
        nonlocal calls
        calls = 7 * calls + x
        return x

    return sum([note(x) for _, x in zip(range(DEPTH), tosses(game))]) + calls


def branches(game, count):
    if count == 1:
        return (toss(game), 0.5)
    left, right = branches(game, count // 2), branches(game, count - count // 2)
    return (left[0] * 2 ** (count - count // 2) + right[0], left[1] + right[1])


def in_recursion(game):
    number, halves = branches(game, DEPTH)
    return 1000 // (number - 5) + int(halves)


def with_a_cache(game):
    total = 1
    for _ in range(DEPTH):
        bit = game.bits[0] if compiled() else game.bits.pop(0)
        if compiled():
            allow_pause(ALL_SITES)  # here, so that no new frame keeps the arena from being freed
            if SCRATCH.get() is None:
                SCRATCH.set([7])
        more = [total] * (1 + total % 40)
        total = 3 * total + bit + sum(more) % 5 + (SCRATCH.get()[0] if compiled() else 7)
    return total


def long_function(counter, bit):
    for _ in range(1 + bit):  # so that it is not inlined
        counter.total = 3 * counter.total + bit


def in_a_long_function(game):
    counter = Counter()
    for _ in range(DEPTH):
        long_function(counter, toss(game))
    return counter.total


@resumable
def play(job):
    function, game = job
    game.results.append(function(game))


def explore(job):
    """Breadth first, and from alternate ends, so that copies take turns in every order."""
    game, call, room = job.game, Call(play, (job.function, job.game)), 2 ** (DEPTH + 2)
    slots, sources = new_slots(room), np.full(room, START)
    begin_with_spare()
    first, end = 0, 1
    for depth in range(DEPTH + 1):
        count = end
        for i in range(first, end):
            for bit in range(1 + (depth < DEPTH)):
                game.bits[0], target = bit, slots + count * slot_bytes()
                outcome = call.go_on(sources[i if depth % 2 else first + end - 1 - i], target)
                game.failures += outcome == FAILED
                if outcome == SUSPENDED:
                    sources[count], count = target, count + 1
        first, end = end, count


@dataclass
class Job:
    function: object
    game: Game


@pytest.mark.parametrize("function", [in_objects, in_a_generator, in_recursion, with_a_cache])
def test_each_copy_has_its_own_past(function):
    expected, failures = [], 0
    for bits in itertools.product((0, 1), repeat=DEPTH):
        try:
            expected.append(function(Game(list(bits))))
        except ZeroDivisionError:
            failures += 1
    job = Job(function, Game([0]))
    assert on_deep_stack(lambda: Stepper(explore, job).try_batch(job, 1)) == (1, False)
    assert sorted(job.game.results) == sorted(expected)
    assert job.game.failures == failures


def test_the_writes_of_a_function_that_is_compiled_in_pieces_are_undone(monkeypatch):
    monkeypatch.setattr(
        Splitter, "size", lambda _, x: 2 * LONGEST_WHOLE * (x.name == "long_function")
    )
    test_each_copy_has_its_own_past(in_a_long_function)
