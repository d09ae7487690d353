"""Solves queries in CPython: each distinct one once, with errors that say who asked it."""

import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any

import numpy as np

from lazymc.compiler.stack import call_storage
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.flow import Unmergeable
from lazymc.enumeration.merging import merged
from lazymc.enumeration.query import Query, TooLarge
from lazymc.enumeration.search import name_of, search
from lazymc.enumeration.snapshots import Keys
from lazymc.errors import ModelError, brief, fail
from lazymc.language.model import Model
from lazymc.language.run import Run

MOST_KEPT = 20_000  # answers and snapshots; with more, all are forgotten before the next run
MERGING_WORK = 50_000  # a query that takes more is worth merging
MOST_SHOWN = 8  # queries, of a chain
CHAIN = "\nThe chain of queries: "


class Solver:
    """The answers that one thread has found in one call from the user."""

    def __init__(self) -> None:
        self.keys = Keys()
        self.answers: dict[Hashable, Any] = {}
        self.merged: set[Enumerated] = set()  # those that compiled code could not find itself
        self.asking: dict[Hashable, Model] = {}  # the queries in progress, outermost first
        self.run: Any = None  # the latest that has asked anything
        self.run_key = 0
        self.work = 0  # of all its queries

    def key_of(self, run: Run, parts: tuple[Any, ...]) -> Hashable:
        """The key of a function and its arguments."""
        if not self.asking and (run is not self.run or run.key != self.run_key):
            self.run, self.run_key = run, run.key
            if len(self.answers) + len(self.keys.snapshots) > MOST_KEPT:
                self.keys, self.answers, self.merged = Keys(), {}, set()
        return tuple(map(self.keys.of, parts))

    def solve(self, model: Model, query: Query, tolerance: float) -> Enumerated:
        """Try the runs one by one; if they are many, merge them, where that can be done."""
        try:
            answer = search(model, query, [], tolerance, MERGING_WORK)
            self.work += query.work
            return answer
        except TooLarge:
            query.path, query.options, query.work = [], [], 0
        try:
            self.merged.add(answer := merged(model, tolerance, query.depth))
            return answer
        except (Unmergeable, TooLarge):
            pass
        return search(model, query, [], tolerance)

    def once(self, key: Hashable, model: Model, work: Callable[[], Any]) -> Any:
        """Do the work of a query that has no answer yet, and keep the answer."""
        if key in self.asking:
            circle = [*self.asking.values(), model]
            message = f"`{name_of(model.function)}` asks a query that is still waiting for it"
            fix = "give it an argument that shrinks, such as a depth, and a case that asks nothing."
            fail(f"{message}{CHAIN}{chain_of(circle)}", fix)
        self.asking[key] = model
        given = (*model.args, *getattr(model.function, "keywords", {}).values())
        data = tuple(x for x in given if isinstance(x, (list, dict, set, np.ndarray)))
        before = self.keys.of(data)
        try:
            answer = self.answers[key] = work()
            if self.keys.of(data) != before:
                refuse_change(model)
        except ModelError as error:
            self.answers.pop(key, None)
            error.__class__ = ModelError if type(error) is TooLarge else type(error)  # it is final
            if CHAIN not in str(error):
                message, fix, rest = str(error).partition("\nFix: ")
                error.args = (f"{message}{CHAIN}{chain_of([*self.asking.values()])}{fix}{rest}",)
            raise
        finally:
            del self.asking[key]
        return answer


SOLVER: ContextVar[Solver | None] = ContextVar("solver", default=None)
_latest = threading.local()  # for a run outside any call, such as that of `post.best`


def current_solver(run: Run) -> Solver:
    """It lasts no longer than a call from the user, since a key cannot show every change."""
    if (solver := SOLVER.get()) is not None:
        return solver
    if (storage := call_storage()) is not None:
        key = Solver, threading.get_ident()
        return storage.get(key) or storage.setdefault(key, Solver())  # type: ignore[no-any-return]
    solver = getattr(_latest, "solver", None)
    if solver is None or not (solver.asking or solver.run is run):
        solver = _latest.solver = Solver()
    return solver


def refuse_change(model: Model) -> None:
    fail(
        f"`{name_of(model.function)}` changes its data, so no two runs see the same",
        "have it work on a copy, such as `list(data)` or `data.copy()`.",
    )


def chain_of(models: list[Model]) -> str:
    """Some queries with their arguments, and without the middle of a long chain."""
    half, hidden = MOST_SHOWN // 2, len(models) - MOST_SHOWN
    if hidden > 0:
        return f"{chain_of(models[:half])} -> ({hidden:,} more) -> {chain_of(models[-half:])}"
    return " -> ".join(map(call_text, models))


def call_text(model: Model) -> str:
    named = getattr(model.function, "keywords", {})
    texts = [*map(brief, model.args), *(f"{name}={brief(x)}" for name, x in named.items())]
    return f"{name_of(model.function)}({', '.join(texts)})"
