"""Hashes that are the same at both speeds and in every process.

They have 63 bits: a product masked by `MASK` is exact in CPython and one instruction when compiled.
"""

import dataclasses
import enum
from typing import Any

import numpy as np

from lazymc.compiler.primitives import (
    compiled,
    float_bits,
    folded,
    in_any_order,
    text_code,
)

MASK = 2**63 - 1
NUMBER = (float, int, np.floating, np.integer, np.bool_)


def mix(state: int, item: int) -> int:
    """Extend a hash by one item. The order of items matters."""
    x = (state * 0x5851F42D4C957F2D + item) & MASK
    return x ^ (x >> 29)


def with_bits(state: int, bits: int) -> int:
    """Like `mix`, for all 64 bits of a word. It is quicker over a long list, and mixes less."""
    return (state * 0x1E3779B97F4A7C15 + (bits ^ (bits >> 32))) & MASK


def with_number(state: int, number: Any) -> int:
    return with_bits(state, float_bits(float(number)))


def scramble(x: int) -> int:
    """A bijection in which every bit affects every other: the finaliser of SplitMix64."""
    x = ((x ^ (x >> 30)) * 0x3F58476D1CE4E5B9) & MASK
    x = ((x ^ (x >> 27)) * 0x14D049BB133111EB) & MASK
    return x ^ (x >> 31)


def compared_values(record: Any) -> tuple[Any, ...]:
    """The values of the fields of a dataclass that its `==` goes by."""
    return tuple(getattr(record, x.name) for x in dataclasses.fields(record) if x.compare)


def has_own_equality(cls: type) -> bool:
    """Whether a user has written the `__eq__` of a class."""
    code = getattr(cls.__eq__, "__code__", None)
    return code is not None and code.co_filename != "<string>"


def stable_hash(key: Any) -> int:
    """A hash that agrees with `==`. Raises `TypeError` for a key that has no lasting value."""
    if isinstance(key, NUMBER):
        if key != key:
            raise TypeError("nan is not equal to itself")
        if not compiled() and isinstance(key, int) and key.bit_length() > 1023:
            return mix(7, text_code(hex(key)))
        real = float(key) + 0.0  # adding zero turns -0.0 into 0.0
        start = 1
        if abs(real) >= 2.0**53 and not isinstance(key, (float, np.floating)):
            start += int(key) - int(real)  # out here, many ints round to one float
        start = mix(start, int(real < 0))  # the mask drops the sign bit
        return scramble(mix(start, float_bits(real)))
    if isinstance(key, str):
        return text_code(key)
    if key is None:
        return 2
    if compiled() and folded(has_own_equality, type(key)):
        raise TypeError("only CPython can tell which of these are equal")
    if isinstance(key, tuple):
        state = 3
        for item in key:
            state = mix(state, stable_hash(item))
        return state
    if isinstance(key, frozenset):
        state = 4
        for item in in_any_order(key):
            state = (state + scramble(stable_hash(item))) & MASK
        return state
    if isinstance(key, enum.Enum):
        return mix(5, text_code(key.name))
    if dataclasses.is_dataclass(key) and type(key).__hash__ not in (None, object.__hash__):
        return mix(text_code(type(key).__name__), stable_hash(compared_values(key)))
    if not compiled() and isinstance(key, bytes):
        return mix(6, text_code(key.hex()))
    raise TypeError(f"a {type(key).__name__} is not compared by a fixed value")
