"""Tells whether two returned values are the same, by what they hold, and copies them."""

import copy
import dataclasses
import enum
import functools
from numbers import Real
from typing import Any

import numpy as np

from lazymc.compiler.hashing import MASK, NUMBER, mix, scramble, stable_hash
from lazymc.compiler.interception import is_token
from lazymc.compiler.library.contents import with_float
from lazymc.compiler.library.intrinsics import is_frozen
from lazymc.compiler.primitives import compiled, fields_of, intercepted, text_code
from lazymc.errors import brief, fail

NAN, SEQUENCE, SET, DICT, TOKEN = range(1, 6)
ATOMS = frozenset((bool, int, float, str, type(None)))


def value_key(value: Any) -> Any:
    """What stands for a value in a dict. Lists, tuples and arrays with equal items are alike.

    It is a hash, unless the value holds something that only CPython knows how to compare.
    """
    if not compiled() and is_flat(value):
        return flat_key(value)
    return key_by_parts(value)


def is_flat(value: Any) -> bool:
    """Whether a value is a number, a string, or a tuple of those. Not compiled."""
    return type(value) in ATOMS or (type(value) is tuple and ATOMS.issuperset(map(type, value)))


def key_by_parts(value: Any) -> Any:
    if isinstance(value, NUMBER):
        if intercepted() and isinstance(value, float) and is_token(value):
            return with_float(TOKEN, value)  # asking for its number would pin the tape to that
        return stable_hash(value) if value == value else NAN
    if value is None or isinstance(value, (str, enum.Enum)):
        return stable_hash(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return value_key(value.item())
    if isinstance(value, (list, tuple, np.ndarray)):
        key = SEQUENCE
        for item in value:
            key = ordered(key, value_key(item))
        return key
    if isinstance(value, (set, frozenset)):
        return ordered(SET, unordered([value_key(item) for item in value]))
    if isinstance(value, dict):
        return ordered(DICT, unordered([value_key(pair) for pair in value.items()]))
    if dataclasses.is_dataclass(value) and type(value).__hash__ is not object.__hash__:
        return ordered(text_code(type(value).__name__), value_key(fields_of(value)))
    return foreign_key(value)


flat_key = functools.lru_cache(1 << 14)(key_by_parts)


def foreign_key(value: Any) -> Any:
    """The key of a value that has its own idea of equality."""
    if isinstance(value, Real) and value == float(value):
        return value_key(float(value))
    try:
        hash(value)
    except TypeError:
        fail(
            f"cannot tell when two values like {brief(value)} are the same",
            "return numbers, strings, tuples, lists, dicts, dataclasses or anything hashable.",
        )
    return (value,)


def ordered(first: Any, second: Any) -> Any:
    """The key of one thing after another."""
    if compiled() or (isinstance(first, int) and isinstance(second, int)):
        return mix(first, second)
    return first, second


def unordered(keys: list[Any]) -> Any:
    """The key of distinct things in any order."""
    if not compiled() and not all(isinstance(key, int) for key in keys):
        return frozenset(keys)
    total = 0
    for key in keys:
        total = (total + scramble(key)) & MASK
    return total


def copied(value: Any) -> Any:
    """A value that its reader may change. What is compared by identity is shared."""
    if is_frozen(value) if compiled() else is_flat(value):
        return value
    if isinstance(value, (np.ndarray, set)):
        return value.copy()
    if type(value) is list:
        return [copied(item) for item in value]
    if type(value) is tuple:
        return tuple(copied(item) for item in value)
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and type(value).__hash__ is None:
        return copy.copy(value) if compiled() else copy.deepcopy(value)
    return value
