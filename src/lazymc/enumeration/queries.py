"""The queries that a run makes with `exact`, and their cache.

Only numbers outlive a step of compiled code. So the cache holds no values, only the path of choices
that leads to each, and a value is made again by one run of its path when somebody asks for it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lazymc.compiler.hashing import mix, stable_hash
from lazymc.compiler.primitives import compiled, folded
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.fingerprints import fingerprint
from lazymc.enumeration.query import Query, refuse_unsteady
from lazymc.enumeration.search import search
from lazymc.language.keys import is_key
from lazymc.language.model import Model
from lazymc.language.run import RUN, Run

MOST_CACHED = 200_000  # numbers; a full cache is emptied
HALF = 32  # a key is stored as two numbers, since a float cannot hold it


def nested_query(
    function: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], reject_on: Any
) -> Enumerated:
    """`exact(function, *args, **named)` within the run in progress."""
    errors = tuple(reject_on) if isinstance(reject_on, (list, tuple)) else (reject_on,)
    outer, mark = RUN.get(), folded(fingerprint, function)
    bound = Model(partial(function, **named) if len(named) > 0 else function, args, errors)
    given = (args, tuple(named.items())) if len(named) > 0 else args
    if mark is None or mark == 0 or len(errors) > 0 or not is_key(given):
        return search(bound, query_within(outer), [])
    key = mix(mark ^ len(named), stable_hash(given))
    if key not in outer.answer_starts:
        paths: list[list[int]] = []
        answer = search(bound, query_within(outer), paths)
        if not compiled() and not all(isinstance(x, int) for x in answer.positions):
            return answer
        store(outer, key, answer, paths)
    return load(outer, key, bound)


def query_within(outer: Run) -> Query:
    """A query that shares the cache of the run around it."""
    return Query(answers=outer.answers, answer_starts=outer.answer_starts)


def store(run: Run, key: int, answer: Enumerated, paths: list[list[int]]) -> None:
    """Add an answer to the cache: its size, evidence and depth, then a record for each value."""
    numbers = [0.0, answer.log_evidence, float(answer.depth)]
    for value_key, position in answer.positions.items():
        numbers.append(float(value_key >> HALF))
        numbers.append(float(value_key & (2**HALF - 1)))
        numbers.append(answer.log_probs[position])
        numbers.append(float(len(paths[position])))
        for taken in paths[position]:
            numbers.append(float(taken))
    numbers[0] = float(len(numbers))
    if len(run.answers) > MOST_CACHED:
        run.answer_starts.clear()
        run.answers.clear()
    start = len(run.answers)
    run.answers.extend(numbers)
    run.answer_starts[key] = start


def load(run: Run, key: int, model: Model) -> Enumerated:
    """An answer that `store` has written."""
    start = run.answer_starts[key]
    numbers = run.answers[start : start + int(run.answers[start])]
    keys: list[int] = []
    log_probs: list[float] = []
    paths: list[int] = []
    at = 3
    while at < len(numbers):
        keys.append(int(numbers[at]) << HALF | int(numbers[at + 1]))
        log_probs.append(numbers[at + 2])
        paths.append(at + 3)
        at += 4 + int(numbers[at + 3])
    values = Rerun(model, run, numbers, paths)
    return Enumerated.of(values, keys, log_probs, numbers[1], int(numbers[2]))


@dataclass(frozen=True)
class Rerun:
    """The values of a cached answer, each made when it is asked for."""

    model: Model
    outer: Run
    numbers: list[float]
    paths: list[int]  # where in `numbers` the length of each path is, followed by the path

    def __getitem__(self, position: int) -> Any:
        query, at = query_within(self.outer), self.paths[position]
        for i in range(int(self.numbers[at])):
            query.path.append(int(self.numbers[at + 1 + i]))
        results: list[Any] = []
        if not query.play(self.model, results):
            refuse_unsteady()
        return results[0]
