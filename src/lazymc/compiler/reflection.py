"""What the compiler needs to know about Python's objects and classes."""

import dataclasses
import enum
import functools
import inspect
import sys
import typing
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, UnionType
from typing import Any

import numpy as np

from lazymc.compiler.source import definition, is_installed

CONSTANTS = (
    *(FunctionType, BuiltinFunctionType, type, ModuleType, enum.Enum, np.ufunc, ContextVar),
    *(type(None), type(NotImplemented), type(...), UnionType, type(np.sum)),
)
# From Python 3.14, a class's annotations are a function, which holds all of the class's caches.
ANNOTATORS = ("__annotate__", "__annotate_func__")
HOOKS = {"__getattr__", "__getattribute__", "__del__"}


def is_constant(value: Any) -> bool:
    """Whether an object stands for itself: a function, a class, a module, None, ..."""
    if isinstance(value, CONSTANTS):
        return True
    return inspect.isroutine(value) and not isinstance(value, (MethodType, functools.partial))


@functools.cache
def is_transparent(cls: Any) -> bool:
    """Whether compiled code may hold a class's instances itself, rather than by a handle."""
    for base in cls.__mro__[:-1]:
        if base is typing.Generic or base.__module__ == "abc" or base.__name__ == "Protocol":
            continue
        if base is tuple and hasattr(cls, "_fields"):
            continue
        module = sys.modules.get(base.__module__)
        if module and base.__module__ != "__main__":
            file = getattr(module, "__file__", None) or "<frozen>"
            if is_installed(file, vars(module)):
                return False
        if HOOKS & vars(base).keys():
            return False
    return cls is not object


def has_generated_init(cls: Any) -> bool:
    """Whether a class is a dataclass with the `__init__` that `dataclasses` wrote."""
    code = getattr(cls.__init__, "__code__", None)
    return (
        dataclasses.is_dataclass(cls)
        and code is not None
        and code.co_filename == "<string>"
        and not definition(code)
    )


def struct_fields(cls: Any) -> tuple[str, ...] | None:
    """The fields of a class whose instances never change, and so are held by value."""
    return fixed_fields(cls, cls.__init__, getattr(cls, "__post_init__", None))


@functools.cache
def fixed_fields(cls: Any, init: Any, after: Any) -> tuple[str, ...] | None:
    """The methods are arguments since they may be replaced."""
    if tuple in cls.__mro__:
        return getattr(cls, "_fields", None)
    if not (has_generated_init(cls) and cls.__dataclass_params__.frozen):
        return None
    fields = dataclasses.fields(cls)
    if (after and "__setattr__" in after.__code__.co_names) or not all(f.init for f in fields):
        return None
    members = (member for base in cls.__mro__ for member in vars(base).values())
    if any(isinstance(member, functools.cached_property) for member in members):
        return None
    return tuple(field.name for field in fields)


def attributes(value: Any) -> dict[str, Any]:
    """What an instance holds, in its dict or its slots."""
    cls: Any = type(value)
    held = dict(getattr(value, "__dict__", ()))
    for name in slots_of(cls):
        if (part := getattr(value, name, held)) is not held:
            held[name] = part
    return held


@functools.cache
def slots_of(cls: Any) -> tuple[str, ...]:
    names = (name for base in cls.__mro__ for name in vars(base).get("__slots__", ()))
    return tuple(name for name in names if name[:2] != "__")
