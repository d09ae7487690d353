"""Answers as plain numbers, which is all that can outlive a run of compiled code.

A value that is a number is stored itself. Any other is stored as the path of choices that leads to
it, and is made again by one run of that path when somebody first asks for it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import NUMBER, mix, stable_hash
from lazymc.compiler.library.intrinsics import dtype_of, example, may_be_int, ndim_of, require
from lazymc.compiler.primitives import compiled, folded, intercepted, text_code
from lazymc.deferred import dataclass
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.query import query_within
from lazymc.enumeration.values import value_key
from lazymc.errors import Disagreement
from lazymc.language.keys import is_key
from lazymc.language.model import Model
from lazymc.language.run import Run

MOST_STORED = 200_000  # numbers; a full store is emptied
HALF = 32  # a key is stored as two numbers, since a float cannot hold it
OTHER, BOOL, INT, FLOAT = range(4)  # the kinds of value
NO_PATH = -1


def lasting_key(function: Any, args: tuple[Any, ...], named: dict[str, Any]) -> int:
    """A hash of a query that is the same in every run and at both speeds; 0 if it can have none."""
    mark = folded(name_code, function)
    given = (args, tuple(named.items())) if len(named) > 0 else args
    if intercepted() or mark is None or mark == 0 or not is_key(given):
        return 0
    return mix(mark ^ len(named), stable_hash(given)) | 1


def name_code(function: Any) -> int:
    """A hash of the name of a function from the top level of a module, and 0 for any other."""
    if not isinstance(function, FunctionType):
        return 0
    named = function.__globals__.get(function.__name__) is function
    return text_code(f"{function.__code__.co_filename}:{function.__name__}") if named else 0


def write(answer: Enumerated, paths: list[list[int]], numbers: list[float]) -> None:
    """Append an answer: its length, evidence and depth, and then a record for each value.

    That has its key, its log probability, its kind and number, and its path after the length of it.
    """
    start = len(numbers)
    numbers.extend([0.0, answer.log_evidence, float(answer.depth)])
    for key, position in answer.positions.items():
        numbers.append(float(key >> HALF))
        numbers.append(float(key & (2**HALF - 1)))
        numbers.append(answer.log_probs[position])
        numbers.extend(as_number(answer.values[position]))
        numbers.append(float(len(paths[position]) if paths else NO_PATH))
        for taken in paths[position] if paths else [0][:0]:
            numbers.append(float(taken))
    numbers[start] = float(len(numbers) - start)


def as_number(value: Any) -> tuple[float, float]:
    """The kind of a value, and the number that stands for it."""
    if not isinstance(value, NUMBER):
        return float(OTHER), 0.0
    if isinstance(value, (float, np.floating)):
        return float(FLOAT), float(value)
    if isinstance(value, (bool, np.bool_)):
        return float(BOOL), float(value)
    return float(INT if abs(float(value)) < 2**53 else OTHER), float(value)


def records(numbers: Sequence[float], start: int) -> list[int]:
    """Where each record of a written answer starts."""
    starts, at = [0][:0], start + 3
    while at < start + int(numbers[start]):
        starts.append(at)
        at += 6 + max(int(numbers[at + 5]), 0)
    return starts


def positions_in(numbers: Sequence[float], starts: list[int]) -> dict[int, int]:
    return {int(numbers[at]) << HALF | int(numbers[at + 1]): i for i, at in enumerate(starts)}


def store(run: Run, key: int, answer: Enumerated, paths: list[list[int]]) -> None:
    if len(run.answers) > MOST_STORED:
        run.answer_starts.clear()
        run.answers.clear()
    run.answer_starts[key] = len(run.answers)
    write(answer, paths, run.answers)


def load(run: Run, key: int, model: Model) -> Enumerated:
    """An answer that `store` has kept."""
    start = run.answer_starts[key]
    numbers = run.answers[start : start + int(run.answers[start])]
    starts = records(numbers, 0)
    values, log_probs = Stored(model, run, numbers, starts), [numbers[at + 2] for at in starts]
    positions = positions_in(numbers, starts)
    return Enumerated.of(values, positions, log_probs, numbers[1], int(numbers[2]))


@dataclass(frozen=True)
class Stored:
    """The values of a written answer, each made when it is first asked for."""

    model: Model
    outer: Run
    numbers: list[float]
    starts: list[int]  # of the records
    made: Any = field(default_factory=dict)  # by position

    def __getitem__(self, position: int) -> Any:
        at = self.starts[position]
        kind, number = self.numbers[at + 3], self.numbers[at + 4]
        if not compiled():
            if kind != OTHER:
                return (bool, int, float)[int(kind) - BOOL](number)
        else:
            like = example(Stored.rerun, self, at)
            if ndim_of(like) == 0 and dtype_of(like) and not may_be_int(like) and kind != OTHER:
                return dtype_of(like)(number)
        if position not in self.made:
            self.keep(position, self.rerun(at))
        return self.made[position]

    def keep(self, position: int, value: Any) -> None:
        self.made[position] = value

    def rerun(self, at: int) -> Any:
        query, length = query_within(self.outer), int(self.numbers[at + 5])
        require(length != NO_PATH)  # only CPython, which merges paths, can find this value
        for i in range(length):
            query.path.append(int(self.numbers[at + 6 + i]))
        results: list[Any] = []
        key = int(self.numbers[at]) << HALF | int(self.numbers[at + 1])
        if compiled():
            query.play(self.model, results)
        else:
            with suppress(Exception):
                query.play(self.model, results)
        if len(results) == 0 or value_key(results[0]) != key:
            refuse_changed()
        return results[0]


def refuse_changed() -> NoReturn:
    """Give up a stored answer, as something that its query reads has changed since."""
    raise Disagreement
