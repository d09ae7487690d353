"""Takes the place of `functools.cache` around a function that asks queries.

The user's cache would keep every continuous argument for good, and only CPython could look in it.
This one is that of the queries, so it works in compiled code and on a tape.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from lazymc.compiler.primitives import STAND_INS, compiled
from lazymc.enumeration import compiled_cache
from lazymc.enumeration.queries import bound, current_server
from lazymc.enumeration.snapshots import CACHE, Snapshot, is_users, names_in
from lazymc.enumeration.solver import current_solver
from lazymc.errors import fail
from lazymc.language.addresses import COUNTED, at, direct
from lazymc.language.model import Model
from lazymc.language.run import RUN

_made: WeakKeyDictionary[Any, Callable[..., Any] | None] = WeakKeyDictionary()


def stand_in_for(cache: Any) -> Callable[..., Any] | None:
    """None for a cache that asks no query, or that a model makes anew in each run."""
    function = cache.__wrapped__
    if not isinstance(function, FunctionType) or "<locals>" in function.__qualname__:
        return None
    if cache not in _made:
        _made[cache] = remembering(function) if asks_queries(function) else None
    return _made[cache]


STAND_INS[CACHE] = stand_in_for


def asks_queries(value: Any) -> bool:
    """Whether any code that a function or other value can reach mentions `exact`."""
    reached = (
        part for part, _ in Snapshot(value, as_global=True).parts if isinstance(part, FunctionType)
    )
    return any(
        "exact" in (names_in(part.__code__) if is_users(part) else [part.__name__])
        for part in reached
    )


def has_queries(model: Model) -> bool:
    """Whether its function, or one among its arguments, may ask any."""
    return asks_queries((model.function, *filter(callable, model.args)))


def remembering(function: FunctionType) -> Callable[..., Any]:
    def call(args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any]:
        run = RUN.get()
        work = run.work
        value = direct(at(function, COUNTED))(*args, **named)
        if run.work != work:
            fail(
                f"`{function.__name__}` is cached, but it makes a choice or weighs the run, which "
                "later calls would not do",
                "cache only a function that returns the answer to a query; or use `lm.mem`.",
            )
        return (value,)

    def remembered(*args: Any, **named: Any) -> Any:
        server = current_server()  # it must be asked the same queries in every run
        if compiled():
            table, key = compiled_cache.table_of(call), compiled_cache.key_of((args, named, server))
            if key not in table:
                compiled_cache.keep(table, key, call(args, named))
            return table[key][0]
        if (run := RUN.get()) is None:
            return function(*args, **named)
        solver = current_solver(run)
        key = call, server, solver.key_of(run, (function, args, tuple(named.items())))
        model = bound(function, args, named, ())
        return (solver.answers.get(key) or solver.once(key, model, lambda: call(args, named)))[0]

    return remembered
