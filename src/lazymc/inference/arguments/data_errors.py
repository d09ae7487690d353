"""What is wrong with a model's data, in words that say where."""

import inspect
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.source import is_library
from lazymc.errors import ModelError, is_ours, quote
from lazymc.inference.arguments.data import ATOMS, is_frame_or_column
from lazymc.inference.identity.code import outer_values
from lazymc.language.model import Model

MOST_FLAWS, DEEPEST = 3, 4
SYMPTOM = re.compile(r"\bnan\b|masked|expected a number|\bNA\b", re.IGNORECASE)
NUMERAL = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def named_arguments(model: Model) -> Iterator[tuple[str, Any]]:
    code = getattr(model.function, "__code__", None)
    names = code.co_varnames[inspect.ismethod(model.function) : code.co_argcount] if code else ()
    for i, argument in enumerate(model.args):
        yield names[i] if i < len(names) else f"argument {i + 1}", argument
    function = model.function  # which holds any data of keyword-only parameters
    yield from (getattr(function, "__kwdefaults__", None) or {}).items()
    yield from function.keywords.items() if isinstance(function, partial) else ()


def parts_of(value: Any) -> list[tuple[Any, Any]]:
    """The columns of a table, or the items of a collection, with their names or positions."""
    if isinstance(value, Mapping):
        return list(value.items())
    if is_frame_or_column(value):
        if hasattr(value, "columns"):
            return [(name, value[name]) for name in value.columns]
        return list(enumerate(value.to_list()))
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [(name, value[name]) for name in value.dtype.names]
    if isinstance(value, np.ndarray) and value.ndim:
        return list(enumerate(value.tolist()))  # a masked item becomes None
    return list(enumerate(value)) if isinstance(value, (list, tuple)) else []


# --- Iterators ---------------------------------------------------------------------------------


def refuse_iterators(model: Model) -> None:
    """Refuse data that the first run would use up, leaving the prior to pass for the posterior."""
    for name, value in [*named_arguments(model), *values_used(model.function, set())]:
        if holds_iterator(value, 0):
            message = f"`{name}` is or holds an iterator, which the first run would use up"
            if code := getattr(model.function, "__code__", None):
                message = quote(code.co_filename, code.co_firstlineno, message)
            raise ModelError(f"{message}\nFix: make a `list` of it first.")


def values_used(function: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The globals and enclosed variables that the user's functions loop over, or may."""
    if not isinstance(function, FunctionType) or id(function) in seen:
        return
    seen.add(id(function))
    code = function.__code__
    if not (is_ours(code.co_filename) or is_library(code, function.__globals__)):
        for name, value in outer_values(function).items():
            yield name, value
            yield from values_used(value, seen)


def holds_iterator(value: Any, depth: int) -> bool:
    if isinstance(value, io.IOBase):
        return not value.closed and value.readable() and not value.writable()  # and so is no log
    if type(value) in (dict, list, tuple) and depth < DEEPEST:
        items = value.values() if isinstance(value, dict) else value
        plain = set(map(type, items)) <= ATOMS
        return not plain and any(holds_iterator(x, depth + 1) for x in itertools.islice(items, 100))
    return isinstance(value, Iterator) and not isinstance(
        value, (itertools.count, itertools.repeat)
    )


# --- Missing values and text -------------------------------------------------------------------


@contextmanager
def naming_flaws(model: Model) -> Iterator[None]:
    """Add the places of missing values and of text to an error that they may have caused.

    A model may well expect them, so they are no error in themselves.
    """
    try:
        yield
    except (ModelError, TypeError, ValueError) as error:
        if isinstance(error, TypeError) or SYMPTOM.search(str(error)):
            found = (x for name, value in named_arguments(model) for x in flaws(value, name, 0))
            if shown := "; ".join(itertools.islice(found, MOST_FLAWS)):
                if isinstance(error, ModelError):
                    error.args = (f"{error}\nIn the data, {shown}.",)
                else:
                    error.add_note(f"In the data, {shown}.")
        raise


def flaws(value: Any, name: str, depth: int) -> Iterator[str]:
    """The first flaw of each column in a value."""
    for key, item in parts_of(value) if depth < DEEPEST else ():
        if flaw := flaw_of(item):
            yield f"`{name}` has {flaw} at {'position ' * isinstance(key, int)}{key!r}"
            if isinstance(key, int):
                return
        elif type(item) not in ATOMS:
            yield from flaws(item, f"{name}[{key!r}]", depth + 1)


def flaw_of(item: Any) -> str:
    if isinstance(item, (float, np.floating)):
        return "" if item == item else "a missing value (NaN)"
    if item is None or item is np.ma.masked or type(item).__name__ in ("NAType", "NaTType"):
        return "a missing value"
    if isinstance(item, str):
        return f"a number held as text, {str(item)!r}," if NUMERAL.fullmatch(item) else ""
    if isinstance(item, (Decimal, Fraction)):
        return f"a {type(item).__name__}, where a float is needed,"
    return ""
