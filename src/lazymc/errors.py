"""The errors and warnings that users see, and how they come to name the user's line."""

import linecache
import os
import reprlib
import sys
import time
from enum import Enum
from numbers import Number
from types import FrameType
from typing import NoReturn

PACKAGE = os.path.dirname(__file__) + os.sep
IMPORTED_AT = time.time_ns()
GENERATED = "<lazymc"  # starts the file name of source that the library writes for itself


class Arithmetic(Enum):
    """What is wrong with a number, where the limits of floats may be to blame and not the model."""

    OVERFLOW = "overflow"  # it is infinite
    ROUNDING = "rounding"  # it is on a bound that it may not reach, or past it by a rounding error
    NAN = "nan"
    SIZE = "size limit"  # the run has met a limit on its choices, turns or depth
    UNSOLVED = "failed ODE solve"


class ModelError(Exception):
    """A fault in a model or its data. The message starts with `file.py:line`."""

    arithmetic: Arithmetic | None = None  # set if a sound model can meet this, far from its mass


class Disagreement(Exception):
    """Two runs disagree. Start again: untransformed, or with the engine now in CPython."""


class ConvergenceWarning(UserWarning):
    """The draws cannot be trusted yet."""


def is_ours(filename: str) -> bool:
    """Whether a file name is the library's own."""
    return filename.startswith((PACKAGE, GENERATED))


def user_frame() -> FrameType | None:
    """The innermost frame that runs the user's code."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (is_ours(frame.f_code.co_filename) or frame.f_code.co_name == "__init__"):
        if not is_ours(frame.f_code.co_filename) and frame.f_code.co_filename != "<string>":
            break  # a constructor with source is the user's; a dataclass's has none
        frame = frame.f_back
    return frame


def user_frame_depth() -> int:
    """The `stacklevel` at which the caller's warning names the user's line."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and is_ours(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    return depth


def without_our_frames(error: BaseException) -> BaseException:
    """An error whose traceback is the user's own, if their code has a part in it.

    The frames that lead to the model are dropped; so are those after it, for a `ModelError`.
    """
    frames, entry = [], error.__traceback__
    while entry:
        frames.append(entry)
        entry = entry.tb_next
    theirs = [i for i, x in enumerate(frames) if not is_ours(x.tb_frame.f_code.co_filename)]
    if not theirs:
        return error
    if isinstance(error, ModelError):
        frames[theirs[-1]].tb_next = None
    return error.with_traceback(frames[theirs[0]])


def quote(filename: str, line: int, message: str) -> str:
    """A message under its position, followed by the line itself."""
    text = linecache.getline(filename, line).strip()
    return f"{os.path.basename(filename)}:{line}: {message}" + (f"\n    {text}" if text else "")


def describe_here(message: str) -> str:
    """A message with the user's current line, and the numbers in scope there."""
    frame = user_frame()
    if frame is None:
        return message
    text = quote(frame.f_code.co_filename, frame.f_lineno, message)
    scope = {} if frame.f_code.co_name == "<module>" else frame.f_locals
    numbers = [
        f"{name} = {value}"
        for name, value in scope.items()
        if isinstance(value, Number) and not name.startswith("__")
    ]
    return text + (f"\nwhere {', '.join(numbers[:12])}" if numbers else "")


def fail(message: str, fix: str = "", arithmetic: Arithmetic | None = None) -> NoReturn:
    """Raise a `ModelError` at the user's current line.

    Compiled code abandons its step on reaching a function that never returns, without evaluating
    the arguments, so a message may use any Python.
    """
    error = ModelError(describe_here(message) + (f"\nFix: {fix}" if fix else ""))
    error.arithmetic = arithmetic
    raise error


def brief(value: object) -> str:
    """A value as it should appear in a message: short, whatever its size."""
    if isinstance(value, Number):
        return str(value)
    if type(value).__name__ in ("Series", "DataFrame", "Posterior"):  # whose text has many lines
        return f"a {type(value).__name__}"
    return reprlib.repr(value)
