"""The answers that compiled code has found in the present run. Only ever compiled.

Each function has a table of its own, since their values have different types.
"""

from typing import Any

from lazymc.compiler.library.intrinsics import for_each_type, kind_name, with_contents
from lazymc.compiler.primitives import SCRATCH


class Tables:
    """Its attributes are the tables."""


def table_of(function: Any) -> Any:
    return for_each_type(table_for, function)


def table_for(function: Any) -> Any:
    if SCRATCH.get() is None:
        SCRATCH.set(Tables())
    tables, name = SCRATCH.get(), kind_name(function)
    if not hasattr(tables, name):
        setattr(tables, name, {})
    return getattr(tables, name)


def key_of(parts: Any) -> Any:
    """A hash of all that a function and its arguments hold."""
    return with_contents(0, parts, [0][:0])


def keep(table: Any, key: int, answer: Any) -> None:
    table[key] = answer
