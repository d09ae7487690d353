"""How the library's Python takes the place of what CPython has built in."""

import importlib
import os
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar

from lazymc.compiler.primitives import ATTRIBUTES

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

LIBRARY = os.path.dirname(__file__)
ARRAYS = os.path.join(LIBRARY, "arrays")
REPLACEMENTS: dict[int, FunctionType] = {}  # by the identity of what they replace
IMPLEMENTATIONS: dict[tuple[type, bool], type] = {}
ORIGINALS: dict[FunctionType, Any] = {}  # the builtin method behind each of the library's
CLASS_METHODS: dict[tuple[int, str], FunctionType] = {}  # by the identity of the class
PER_SITE: set[CodeType] = set()
FINITE: set[CodeType] = set()
# What replaces the functions of modules that are too slow to import for every program.
ON_DEMAND = {
    "scipy.spatial.distance": "lazymc.compiler.library.arrays.distances",
    "scipy.linalg._basic": "lazymc.compiler.library.arrays.scipy_linalg",
    "scipy.linalg._decomp_cholesky": "lazymc.compiler.library.arrays.scipy_linalg",
}


def replacement_of(original: object) -> FunctionType | None:
    if isinstance(original, FunctionType) and original.__module__ in ON_DEMAND:
        importlib.import_module(ON_DEMAND[original.__module__])
    return REPLACEMENTS.get(id(original))


def replaces(*originals: object) -> Callable[[F], F]:
    """Compile this function wherever one of the originals is called.

    If the arguments do not fit its parameters, or it returns `NotImplemented` for their types, the
    original is called in CPython.
    """

    def register(function: Any) -> Any:
        REPLACEMENTS.update(dict.fromkeys(map(id, originals), function))
        return function

    return register


def implements(*classes: type, fixed: bool = False) -> Callable[[C], C]:
    """Take the methods of builtin classes from this one; `fixed`, for instances held by value.

    A public method may decline a call as a function that `replaces` another does.
    """

    def register(stand_in: C) -> C:
        IMPLEMENTATIONS.update({(cls, fixed): stand_in for cls in classes})
        for name, method in vars(stand_in).items():
            if isinstance(method, FunctionType) and name[0] != "_" and hasattr(classes[0], name):
                ORIGINALS[method] = getattr(classes[0], name)
        return stand_in

    return register


def class_method(name: str, *classes: type) -> Callable[[F], F]:
    """Compile this function, given the class first, in place of a method of builtin classes."""

    def register(function: Any) -> Any:
        CLASS_METHODS.update({(id(cls), name): function for cls in classes})
        return function

    return register


def per_site(function: F) -> F:
    """Specialise a function for each call of it.

    Its constant arguments stay constants, and the lists that it makes get types of their own.
    """
    PER_SITE.add(function.__code__)
    return function


def finite(function: F) -> F:
    """Mark a recursive function that makes no new types, so its instances need never be joined."""
    FINITE.add(function.__code__)
    return function


def inlined(function: F) -> F:
    """Put a function in line wherever it is called, however long, so that loops vectorise."""
    ATTRIBUTES[function.__code__] = "alwaysinline"
    return function
