"""How the library's Python takes the place of what CPython has built in."""

import os
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

LIBRARY = os.path.dirname(__file__)
REPLACEMENTS: dict[int, FunctionType] = {}  # by the identity of what they replace
IMPLEMENTATIONS: dict[tuple[type, bool], type] = {}
ORIGINALS: dict[FunctionType, Any] = {}  # the builtin method behind each of the library's
PER_SITE: set[CodeType] = set()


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


def per_site(function: F) -> F:
    """Specialise a function for each call of it.

    Its constant arguments stay constants, and the lists that it makes get types of their own.
    """
    PER_SITE.add(function.__code__)
    return function
