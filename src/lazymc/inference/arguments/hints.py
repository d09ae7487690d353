"""Notes that add the way forward to Python's own errors, as they leave a model."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_tb

from lazymc import distributions
from lazymc.errors import ModelError, quote
from lazymc.language.model import Model

SOLVERS = ("scipy.", "numpy.linalg")  # by module
BAD_CALL = re.compile(r"(\w+)\.__init__\(\)")
BETWEEN_RUNS = re.compile(r"threading\.py:\d+: (.*)(\n    .*)?(\nwhere .*)?")


@contextmanager
def hinting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if hint := on_parameters(error) or on_solver(error):
            error.add_note(hint)
        raise


@contextmanager
def naming_model(model: Model) -> Iterator[None]:
    """Put an error that arose between runs, on no line of the user's, at the model's definition."""
    try:
        yield
    except ModelError as error:
        code = getattr(getattr(model.function, "func", model.function), "__code__", None)
        if between := BETWEEN_RUNS.match(str(error)):
            message = (
                quote(code.co_filename, code.co_firstlineno, between[1]) if code else between[1]
            )
            error.args = (message + str(error)[between.end() :],)
        raise


def on_parameters(error: Exception) -> str:
    """A distribution's parameters, if it was given others: every library has its own."""
    match = BAD_CALL.match(str(error)) if isinstance(error, TypeError) else None
    if not (match and match[1] in distributions.__all__):
        return ""
    parameters = inspect.signature(getattr(distributions, match[1])).parameters.values()
    shown = (f"{x.name}=" if x.kind is x.KEYWORD_ONLY else x.name for x in parameters)
    return f"The parameters of `{match[1]}` are: {', '.join(shown)}"


def on_solver(error: Exception) -> str:
    """A mention of `reject_on`, if a solver that the model called has given up."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    in_model = not all(name.startswith((*SOLVERS, "lazymc.")) for name in modules)
    numerical = isinstance(error, (ValueError, ArithmeticError, RuntimeError))
    if not (numerical and in_model and modules[-1].startswith(SOLVERS)):
        return ""
    return f"For `infer` to give such runs weight zero, pass `reject_on={type(error).__name__}`."
