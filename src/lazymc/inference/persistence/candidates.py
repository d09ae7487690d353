"""The classes and functions that a file may refer to, all of which the reader supplies.

A file has only a key for each, which is compared with the keys of what is on offer. Nothing is
imported or looked up by a file's word.
"""

import dataclasses
import enum
import hashlib
import importlib
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from lazymc.inference.driver.supervision import Supervisor
from lazymc.inference.identity.fingerprints import release
from lazymc.inference.identity.owners import is_users, package_of, stable_name
from lazymc.inference.identity.traversal import Traversal
from lazymc.kernels.base import Kernel

HALF = 12  # a key has this many digits for a name, and as many for its module


def key_from(module: str, name: str) -> str:
    return "".join(hashlib.sha256(x.encode()).hexdigest()[:HALF] for x in (name, module))


def key_of(thing: Any) -> str:
    """The key of a class or function.

    It lasts for one release if that is internal to the library, or inherits a kernel's fields.
    """
    internal = f"{release()} {thing.__module__} {thing.__qualname__}"
    if package_of(thing) == "lazymc":
        return key_from("lazymc", stable_name(thing) or internal)
    kernels = [x for x in getattr(thing, "__mro__", ()) if issubclass(x, Kernel)]
    inherits = any(x is not Kernel and package_of(x) == "lazymc" for x in kernels)
    return key_from(str(thing.__module__), internal if inherits else thing.__qualname__)


def is_record(cls: Any) -> bool:
    """Whether something is a dataclass, a named tuple or an enum."""
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or issubclass(cls, enum.Enum) or hasattr(cls, "_fields")
    )


def subclasses(cls: Any) -> Iterator[Any]:
    """A class and all that derive from it, the latest first."""
    direct: list[Any] = type.__subclasses__(cls)
    for subclass in reversed(direct):
        yield from subclasses(subclass)
    yield cls


class Candidates:
    """Offers nothing. Its subclasses say what is on offer for each part of a file."""

    def offered(self) -> Iterable[Any]:
        return ()

    @cached_property
    def by_key(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for thing in self.offered():
            key = key_of(thing)
            found.setdefault(key, thing)
            found.setdefault(key[:HALF], thing)  # a script's class, once the script is imported
        return found

    def find(self, key: str) -> Any:
        """The class or function, or None."""
        return self.by_key.get(key) or self.by_key.get(key[:HALF])


class Records(Candidates):
    """For returned values: the dataclasses, named tuples and enums that a model has at hand."""

    def __init__(self, function: Any = None, args: tuple[Any, ...] = ()) -> None:
        self.function, self.args = function, args

    def offered(self) -> Iterable[Any]:
        library = sys.modules["lazymc"]
        public = [getattr(library, name) for name in library.__all__]
        return [x for x in (*self.at_hand(), *public) if is_record(x)]

    def at_hand(self, *homes: Any) -> list[Any]:
        """The user's classes and functions that the model uses; and those at the top level of its
        modules, of the script that is running, and of the user's modules that these import.
        """
        if self.function is None:
            return []
        traversal = Traversal(self.function, self.args)
        modules = [sys.modules.get(name) for name in (*homes, "__main__")]
        scopes = [*traversal.scopes.values(), *(vars(module) for module in modules if module)]
        found = [x for scope in scopes for x in list(scope.values())]
        imported = (x for x in found if type(x) is ModuleType and is_users(x))
        found += [x for module in imported for x in list(vars(module).values())]
        found = [
            *traversal.classes,
            *(x for x in found if issubclass(type(x), (type, FunctionType))),
        ]
        found += [x for cls in found if isinstance(cls, type) for x in vars(cls).values()]
        own = (x for x in found if isinstance(x, (type, FunctionType)) and is_users(x))
        return [x for x in own if isinstance(x, type) or "<" not in x.__qualname__]  # no closures


class Exceptions(Records):
    """For `reject_on`: classes that are only ever caught."""

    def offered(self) -> Iterable[Any]:
        own = (x for x in self.at_hand() if isinstance(x, type) and issubclass(x, Exception))
        return [*own, *subclasses(Exception)]


class Kernels(Records):
    """For chains: kernels, what the user's are made of, and the library's own records of state."""

    def __init__(self, function: Any, args: tuple[Any, ...], given: Mapping[str, Any]) -> None:
        """`given` has, by key, the parts of a kernel that the caller has passed."""
        super().__init__(function, args)
        self.given = given

    def find(self, key: str) -> Any:
        return self.given.get(key) or self.internal.get(key) or super().find(key)

    @cached_property
    def internal(self) -> dict[str, Any]:
        for package in map(importlib.import_module, ("lazymc.kernels", "lazymc.inference")):
            for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(each.name)  # the process that saved may have needed it
        found = [Supervisor, *(x for x in subclasses(Kernel) if package_of(x) == "lazymc")]
        for name, module in list(sys.modules.items()):
            if name.startswith("lazymc.") and not name.startswith("lazymc.compiler"):
                found += [x for x in vars(module).values() if is_record(x) and x.__module__ == name]
        return {key_of(cls): cls for cls in found}

    def offered(self) -> Iterable[Any]:
        own = [cls for cls in subclasses(Kernel) if is_users(cls)]
        return [*self.at_hand(*(cls.__module__ for cls in own)), *own]
