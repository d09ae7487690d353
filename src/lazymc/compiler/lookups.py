"""How compiled code finds a value in the Python objects around it, in a form that can be kept."""

import builtins
import sys
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from lazymc.compiler.reflection import is_constant

LONGEST_CONSTANT = 16
MISSES = (LookupError, AttributeError, ValueError)  # a name has been deleted, or a cell is empty


class Lookup:
    """A call of one of the library's functions, or a builtin, on constants and scopes."""

    __slots__ = ("args", "find")

    def __init__(self, find: Callable[..., Any], *args: Any) -> None:
        self.find, self.args = find, args

    def __call__(self) -> Any:
        return self.find(*self.args)


def global_named(scope: dict[str, Any], name: str) -> Any:
    return scope[name] if name in scope else getattr(builtins, name)


def enclosed_named(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


def module_named(name: str) -> Any:
    return sys.modules[name]


def defaults_of(function: FunctionType) -> dict[str, Any]:
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]
    named = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1]))
    return named | (function.__kwdefaults__ or {})


def default_named(function: FunctionType, name: str) -> Any:
    return defaults_of(function)[name]


def field_default(cls: Any, name: str) -> Any:
    """That of a named tuple or a dataclass."""
    if tuple in cls.__mro__:
        return cls._field_defaults[name]
    return cls.__dataclass_fields__[name].default


def is_baked(value: Any, ours: bool) -> bool:
    """Whether a global goes into the machine code itself, rather than being read as data.

    Users' floats are data, so that trying another value costs no compilation.
    """
    if type(value) is tuple:
        return len(value) <= LONGEST_CONSTANT and all(is_baked(item, ours) for item in value)
    if isinstance(value, (float, np.floating)):
        return ours and type(value) is float
    return type(value) in (bool, int, str) or is_constant(value)


def is_same(first: Any, second: Any) -> bool:
    """Whether two objects give the same constants in compiled code."""
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) is tuple:
        return len(first) == len(second) and all(map(is_same, first, second))
    return type(first) in (int, float, str) and repr(first) == repr(second)


def numpy_raises() -> bool:
    """Whether NumPy now raises an exception where floats overflow or have no result."""
    if {"raise", "call"} & set(np.geterr().values()):
        return True
    for action, message, category, module, _ in warnings.filters:
        if issubclass(RuntimeWarning, category) and (action == "error" or not (message or module)):
            return action == "error"
    return False
