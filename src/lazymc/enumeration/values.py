"""Tells whether two returned values are the same, by what they hold."""

import dataclasses
import enum
from numbers import Real
from typing import Any

import numpy as np

from lazymc.compiler.hashing import MASK, NUMBER, mix, scramble, stable_hash
from lazymc.compiler.primitives import compiled, fields_of, text_code
from lazymc.errors import brief, fail

NAN, SEQUENCE, SET, DICT = range(1, 5)


def value_key(value: Any) -> Any:
    """What stands for a value in a dict. Lists, tuples and arrays with equal items are alike.

    It is a hash, unless the value holds something that only CPython knows how to compare.
    """
    if isinstance(value, NUMBER):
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
