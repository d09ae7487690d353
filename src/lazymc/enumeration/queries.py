"""The queries that a run makes with `exact`. Each distinct one is solved once."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from lazymc.compiler.primitives import compiled
from lazymc.enumeration import compiled_cache
from lazymc.enumeration.enumerated import Enumerated
from lazymc.enumeration.query import query_within
from lazymc.enumeration.search import search
from lazymc.enumeration.solver import current_solver
from lazymc.enumeration.stored import lasting_key, load, store
from lazymc.language.model import Model
from lazymc.language.run import RUN

Solved = tuple[Enumerated, list[list[int]]]  # with a path to each value, if those are known

# What may answer the queries of one run, but not those within them: see `transforms.tabulation`.
SERVER: ContextVar[Any] = ContextVar("server", default=None)


def current_server() -> Any:
    server = SERVER.get()
    return server if server is not None and server.run is RUN.get() and not server.busy else None


def nested_query(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    named: dict[str, Any],
    errors: tuple[Any, ...],
    tolerance: float,
) -> Enumerated:
    """`exact(function, *args, **named)` within the run in progress."""
    server = current_server()
    if server is None:
        return solved(function, args, named, errors, tolerance)[0]
    server.busy = True
    answer: Enumerated = server.answer(
        bound(function, args, named, errors),
        tolerance == 0,
        partial(solved, function, args, named, errors, tolerance),
    )
    server.busy = False
    return answer


def bound(
    function: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], errors: Any
) -> Model:
    return Model(partial(function, **named) if len(named) > 0 else function, args, errors)


def solved(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    named: dict[str, Any],
    errors: tuple[Any, ...],
    tolerance: float,
) -> Solved:
    """The answer to a query, from a cache if it has been asked before."""
    if compiled():
        table = compiled_cache.table_of(function)
        key = compiled_cache.key_of((function, args, named, errors, tolerance))
        if key not in table:
            lasting = lasting_key(function, args, named) * (len(errors) == 0 and tolerance == 0)
            model = bound(function, args, named, errors)
            compiled_cache.keep(table, key, loaded_or_solved(model, tolerance, lasting))
        return table[key]  # type: ignore[no-any-return]
    outer = RUN.get()
    solver = current_solver(outer)
    rest = (tuple(named.items()), errors, tolerance) if named or errors or tolerance else ()
    key = solver.key_of(outer, (function, args, *rest))
    if (answer := solver.answers.get(key)) is None:
        model = bound(function, args, named, errors)
        answer = solver.once(
            key, model, lambda: solver.solve(model, query_within(outer), tolerance)
        )
    if answer in solver.merged and not rest and all(type(x) is int for x in answer.positions):
        lasting = lasting_key(function, args, named)
        if lasting and lasting not in outer.answer_starts:
            store(outer, lasting, answer, [])
    return answer, []


def loaded_or_solved(model: Model, tolerance: float, lasting_key: int) -> Solved:
    """An answer in compiled code, which an earlier run may have stored."""
    outer = RUN.get()
    paths: list[list[int]] = []
    if lasting_key in outer.answer_starts:
        return load(outer, lasting_key, model), paths
    answer = search(model, query_within(outer), paths, tolerance)
    if lasting_key:
        store(outer, lasting_key, answer, paths)
    return answer, paths
