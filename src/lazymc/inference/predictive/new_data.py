"""The arguments of a prediction, and what to say if the model cannot take them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from traceback import walk_tb
from typing import Any

import numpy as np

from lazymc.compiler.source import is_library
from lazymc.errors import ModelError, is_ours, quote
from lazymc.inference.arguments import options
from lazymc.inference.arguments.data import is_frame_or_column
from lazymc.inference.arguments.data_errors import named_arguments, parts_of
from lazymc.inference.arguments.keywords import by_position, signature_of
from lazymc.language.model import Model

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
MOST_DIFFERENCES = 4


def on_new_data(
    entry: Callable[..., Any], fitted: Model, args: tuple[Any, ...], named: dict[str, Any]
) -> Model:
    """The model with new arguments. If they make no complete call, the rest are as in the fit."""
    if not (args or named):
        return fitted
    signature, named = signature_of(fitted.function, follow_wrapped=False), dict(named)
    try:
        signature.bind(*args, **named)
    except TypeError:
        names = [name for name, x in signature.parameters.items() if x.kind in POSITIONAL]
        args += tuple(named.pop(name, old) for name, old in [*zip(names, fitted.args)][len(args) :])
    return options.model_from(*by_position(entry, fitted.function, args, named), fitted.reject_on)


@contextmanager
def naming_differences(fitted: Model, new: Model) -> Iterator[None]:
    """Put an error at the user's line, and add how the new data differ from the fitted ones."""
    try:
        yield
    except Exception as error:
        theirs = [
            (frame.f_code.co_filename, line)
            for frame, line in walk_tb(error.__traceback__)
            if not (is_ours(frame.f_code.co_filename) or is_library(frame.f_code, frame.f_globals))
        ]
        if new is fitted or not theirs:
            raise
        old = dict(named_arguments(fitted))
        found = [x for name, y in named_arguments(new) for x in differences(name, old.get(name), y)]
        found.sort(key=lambda text: "lacks" not in text)
        more = f"\nIn the new data, {'; '.join(found[:MOST_DIFFERENCES])}." if found else ""
        if isinstance(error, ModelError):
            error.args = (f"{error}{more}",)
            raise
        cause = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
        message = quote(*theirs[-1], f"the model cannot take the new data ({cause})")
        raise ModelError(message + more) from error


def differences(name: str, old: Any, new: Any) -> Iterator[str]:
    """Phrases on the columns that an argument lacks, or on its shape."""
    if has_columns(old) and has_columns(new):
        columns = dict(parts_of(new))
        if lacking := [repr(key) for key, _ in parts_of(old) if key not in columns]:
            yield f"`{name}` lacks {', '.join(lacking)}"
        for key, column in parts_of(old) if isinstance(new, Mapping) else ():
            yield from differences(f"{name}[{key!r}]", column, columns.get(key, column))
    elif new is None and old is not None:
        yield f"`{name}` is None"
    elif (before := shape_of(old)) != (after := shape_of(new)):
        yield f"`{name}` has shape {after}, where the fit had {before}"


def has_columns(value: Any) -> bool:
    is_frame = is_frame_or_column(value) and hasattr(value, "columns")
    is_records = isinstance(value, np.ndarray) and value.dtype.names is not None
    return is_frame or is_records or isinstance(value, Mapping)


def shape_of(value: Any) -> tuple[int, ...]:
    """That of an array, or of a nest of lists by its first items."""
    if isinstance(value, (list, tuple)):
        return (len(value), *(shape_of(value[0]) if value else ()))
    return tuple(getattr(value, "shape", ()))
