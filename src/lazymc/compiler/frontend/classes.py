"""Finds the attributes of classes, with the library's Python standing in for builtin ones."""

import dataclasses
from types import FunctionType, GeneratorType
from typing import Any

from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.ir import Function
from lazymc.compiler.library import records
from lazymc.compiler.library.registry import IMPLEMENTATIONS
from lazymc.compiler.source import definition
from lazymc.compiler.types import Const, Object, Scalar, Struct, Type
from lazymc.deferred import Deferred

MISSING: Any = object()


class Restart(Exception):
    """An assumption proved wrong, and has been noted: specialise the program from the start."""


def class_of(of: Type) -> type:
    """The Python class of a value that is not a union."""
    if isinstance(of, Const):
        return type(of.value)
    if isinstance(of, Struct):
        if isinstance(of.kind, Routine):
            return FunctionType
        return GeneratorType if isinstance(of.kind, Function) else of.kind
    return (of.cls or object) if isinstance(of, (Scalar, Object)) else object


def find_attribute(of: Type, name: str, after: type | None = None) -> Any:
    """What the class of a value has under a name, or `MISSING`. `after` is as for `super`."""
    classes = class_of(of).__mro__
    for cls in classes[classes.index(after) + 1 if after else 0 :]:
        stand_in = IMPLEMENTATIONS.get((cls, isinstance(of, Struct)))
        for source in stand_in.__mro__[:-1] if stand_in else ():
            if name in vars(source) and name not in ("__doc__", "__dict__", "__module__"):
                return vars(source)[name]
        if name in vars(cls):
            found = vars(cls)[name]
            found = getattr(cls, name) if isinstance(found, Deferred) else found
            generated = isinstance(found, FunctionType) and not definition(found.__code__)
            if generated and dataclasses.is_dataclass(cls):
                return vars(records.Record).get(name, found)
            if "_fields" in vars(cls) and name in ("_replace", "_asdict"):
                return vars(records.NamedTuple)[name]
            return found
    return MISSING


def find_method(of: Type, name: str) -> FunctionType | None:
    """A method that is written in Python."""
    found = find_attribute(of, name)
    return found if isinstance(found, FunctionType) else None
