"""Spares a model's one call into CPython when its arguments are those of a recent run.

Many moves change nothing that reaches a solver. A run is a function of its choices, so a call that
is the only one in its run is a function of its arguments. Where there are several, one may leave
something behind for the next, and so none is spared.
"""

from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any

import numpy as np

MOST_CALLS, MOST_NUMBERS = 16, 1 << 18  # that are kept, and in one array
TRIAL, LEAST_SPARED = 2000, 0.05  # after so many calls, it stops unless it spares this share


class Unsuited(Exception):
    """A value cannot be kept or compared."""


class Recall:
    """The recent calls of one thread."""

    def __init__(self) -> None:
        self.on = True
        self.results: dict[Hashable, Any] = {}  # the oldest first
        self.calls = self.spared = 0
        self.run = -1  # the last in which a call was made
        self.owed = False  # whether that call was spared

    def note_call(self, run: int) -> None:
        """Hear of a call, and stop for good if sparing is unsafe or of no use."""
        self.calls += 1
        useless = self.calls > TRIAL and self.spared < LEAST_SPARED * self.calls
        self.on = run != self.run and not useless
        self.owed, self.run = self.owed and run == self.run, run

    def wrapped(self, function: Callable[..., Any], lasting: list[Any]) -> Callable[..., Any]:
        """A function that is called only for new arguments. `lasting` objects go by identity."""
        known = set(map(id, lasting))

        def recalling(*values: Any) -> Any:
            try:
                key = (function, frozen(values, known))
            except Unsuited:
                return function(*values)
            if key in self.results:
                self.results[key] = result = self.results.pop(key)
                self.spared, self.owed = self.spared + 1, True
                return copied(result)
            result = function(*values)
            try:
                if frozen(values, known) == key[1]:  # it has left its arguments as they were
                    self.results[key] = copied(result)
            except Unsuited:
                return result
            if len(self.results) > MOST_CALLS:
                del self.results[next(iter(self.results))]
            return result

        return recalling


def frozen(value: Any, known: set[int]) -> Any:
    """What is equal only for values that no function could tell apart."""
    cls = type(value)
    if id(value) in known:
        return id, id(value)
    if cls is np.ndarray and value.size <= MOST_NUMBERS and not value.dtype.hasobject:
        return value.dtype.char, value.shape, value.tobytes()
    if cls is float:
        return cls, value.hex()
    if cls in (int, bool, str) or value is None:
        return cls, value
    if cls in (tuple, list, dict):
        return cls, *(frozen(x, known) for x in (value.items() if cls is dict else value))
    if cls is FunctionType:
        try:
            held = [cell.cell_contents for cell in value.__closure__ or ()]
        except ValueError:
            raise Unsuited from None
        if not any(isinstance(x, (FunctionType, tuple, list, dict)) for x in held):  # no cycle
            return value.__code__, frozen((held, value.__defaults__, value.__kwdefaults__), known)
    raise Unsuited


def copied(result: Any) -> Any:
    """A copy of a result that is just numbers. A solver may use its own array again."""
    if type(result) is np.ndarray and result.size <= MOST_NUMBERS and result.dtype.kind in "bif":
        return result.copy()
    if type(result) is tuple:
        return tuple(map(copied, result))
    if isinstance(result, (float, int, np.number)):
        return result
    raise Unsuited
