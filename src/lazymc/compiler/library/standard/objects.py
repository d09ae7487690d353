"""Enums and `copy`."""

import copy
import dataclasses
from typing import Any

import numpy as np

from lazymc.compiler.library.registry import per_site, replaces
from lazymc.compiler.primitives import is_opaque, with_fields

ATOMS = (int, float, str, type(None))


@per_site
def member(cls: Any, value: Any) -> Any:
    """`cls(value)`, for an enum."""
    if isinstance(value, cls):
        return value
    for candidate in cls:
        if candidate.value == value:
            return candidate
    raise ValueError


@replaces(copy.copy)
def shallow_copy(x: Any) -> Any:
    if is_opaque(x) or hasattr(x, "__post_init__"):  # which may set more than the fields
        return NotImplemented
    if isinstance(x, (*ATOMS, tuple, frozenset)):
        return x
    if isinstance(x, (list, dict, set, np.ndarray)):
        return x.copy()
    if dataclasses.is_dataclass(x) and not hasattr(x, "__copy__"):
        return with_fields(x)
    return NotImplemented
