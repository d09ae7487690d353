"""Context managers that compiled code has no need to act on."""

import contextlib
import warnings
from typing import Any

import numpy as np

from lazymc.compiler.library.intrinsics import require
from lazymc.compiler.library.registry import replaces
from lazymc.deferred import dataclass


@dataclass(frozen=True)
class Idle:
    """A manager that does nothing. A step that raises is abandoned, so none is ever told of it."""

    result: Any = None

    def __enter__(self) -> Any:
        return self.result

    def __exit__(self, *raised: Any) -> None:
        pass


class Quiet(Idle):
    """Compiled code never warns. A program with one of these silences its calls into CPython."""


@replaces(np.errstate)
def error_state(**actions: Any) -> Quiet:
    require(all(action in ("ignore", "warn") for action in actions.values()))
    return Quiet()


@replaces(np.seterr)
def set_error_state(*actions: Any, **named: Any) -> Any:
    for action in (*actions, *named.values()):
        require(action is None or action in ("ignore", "warn"))
    return NotImplemented


@replaces(warnings.catch_warnings)
def catch_warnings(*, action: Any = "ignore", category: Any = None) -> Quiet:
    require(action != "error")
    return Quiet()


@replaces(warnings.simplefilter, warnings.filterwarnings)
def filter_warnings(action: Any, *args: Any, **named: Any) -> None:
    require(action != "error")


@replaces(contextlib.suppress)
def suppress(*exceptions: Any) -> Idle:
    return Idle()


@replaces(contextlib.nullcontext)
def null_context(enter_result: Any = None) -> Idle:
    return Idle(enter_result)
