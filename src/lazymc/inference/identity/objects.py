"""Which parts of a class or an object are data, and which are generated or cached."""

import dataclasses
import functools
import inspect
import sys
from collections import defaultdict
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lazymc.compiler.reflection import attributes
from lazymc.inference.identity.data import ABSENT, ATOMS
from lazymc.inference.identity.owners import is_users, package_of

# The objects of these packages are no data: logs, files, locks, generators and progress bars.
SERVICES = (
    *("logging", "loguru", "structlog", "io", "_io", "tempfile", "socket", "sqlite3", "weakref"),
    *("threading", "_thread", "queue", "multiprocessing", "concurrent", "distributed"),
    *("random", "numpy.random", "itertools", "tqdm", "rich", "matplotlib", "_pytest"),
)


def is_service(cls: type) -> bool:
    return f"{cls.__module__}.".startswith(tuple(f"{package}." for package in SERVICES))


def item_of(owner: Any, key: Any) -> Any:
    """An item of a dict, or a column of a table."""
    try:
        return owner[key]
    except Exception:  # each library has its own
        return ABSENT


def default_items(mapping: Any) -> list[Any]:
    """What a `defaultdict` has for a new key, as one item; or none, if asking might do anything."""
    factory = mapping.default_factory if isinstance(mapping, defaultdict) else None
    if isinstance(factory, FunctionType):
        constant = not (factory.__code__.co_names or factory.__closure__)
        return [factory()] if constant else []
    return [factory()] if factory and factory in (int, float, bool, str, list, dict, set) else []


def imported(names: list[str], scope: dict[str, Any]) -> dict[str, ModuleType]:
    """The user's modules that some `import` statements may mean, relative ones included."""
    package = (scope.get("__package__") or "").split(".")
    homes = [package[:end] for end in range(len(package) + 1)]
    paths = [".".join(filter(None, [*home, name])) for name in names for home in homes]
    return {path: sys.modules[path] for path in paths if is_users(sys.modules.get(path))}


def is_table(value: Any) -> bool:
    return type(value).__name__ == "DataFrame" and package_of(type(value)) in ("pandas", "polars")


def is_namespace(value: Any) -> bool:
    cls = type(value)
    return cls is SimpleNamespace or (cls.__module__, cls.__name__) == ("argparse", "Namespace")


def is_derived(cls: type) -> bool:
    """Whether a class has a library's for a base, whose code may call any of its methods."""
    return any(not is_users(x) and x.__module__ not in ("abc", "typing") for x in cls.__mro__[:-1])


def function_of(member: Any) -> Any:
    """The function behind a member of a class; or the member itself."""
    if isinstance(member, (staticmethod, classmethod)):
        return member.__func__
    if isinstance(member, functools.cached_property):
        return member.func
    if isinstance(member, functools.singledispatchmethod):
        return member.dispatcher
    return member.fget if isinstance(member, property) else member


def is_generated(attribute: str, member: Any) -> bool:
    """Whether a member of a class is one that Python put there."""
    made = isinstance(member, FunctionType) and not is_users(inspect.unwrap(member))
    return made or attribute[0] == "_" == attribute[-1] or inspect.isdatadescriptor(member)


def field_defaults(cls: Any) -> dict[str, Any]:
    """Those of a dataclass or a named tuple, by step."""
    found = dict(getattr(cls, "_field_defaults", {}))
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        for default in (field.default, field.default_factory):
            if default is not dataclasses.MISSING:
                found[field.name] = default
    return {f".{name}": default for name, default in found.items()}


def state_of(value: Any) -> dict[str, Any]:
    """The attributes of an object, less those that it works out and keeps."""
    cls, cached = type(value), functools.cached_property
    held = attributes(value).items()
    return {key: x for key, x in held if not isinstance(getattr(cls, key, None), cached)}


def is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) in ATOMS and value == default)


def is_data_attribute(attribute: str, value: Any) -> bool:
    """Whether an attribute of a library's object is likely to be no cache, flag or bound method."""
    if value is None or attribute[:2] == "__" or inspect.isroutine(value):
        return is_users(getattr(value, "__func__", value))
    return attribute[0] != "_" or not isinstance(value, (bool, dict, list, set, np.vectorize))
