"""The loops behind `intrinsics.with_contents`, which hashes all that a value holds."""

from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix, scramble, with_bits
from lazymc.compiler.interception import direct
from lazymc.compiler.library.intrinsics import location_of, with_contents, with_slots, writable
from lazymc.compiler.library.registry import finite
from lazymc.compiler.primitives import float_bits


@direct
def with_float(state: int, number: float) -> int:
    """A token counts by its own bits, and not by the number that it stands for."""
    return scramble(with_bits(state, float_bits(number)))


def with_number(state: int, number: Any) -> int:
    if isinstance(number, (float, np.floating)):
        return with_float(state, float(number))
    return scramble(with_bits(state, int(number)))


def with_array(state: int, array: Any) -> int:
    for length in array.shape:
        state = mix(state, length)
    if array._strides is None and not writable(array._items):
        return mix(state, location_of(array._items))
    for number in array.flatten():
        state = with_number(state, number)
    return state


@finite
def with_items(state: int, items: Any, seen: list[int]) -> int:
    for item in items:
        state = with_contents(state, item, seen)
    return mix(state, len(items))


@finite
def with_object(state: int, held: Any, address: int, cyclic: bool, seen: list[int]) -> Any:
    """`held` is a tuple of the object, since a variable would be taken for what a cell holds."""
    if cyclic:
        for i in range(len(seen)):
            if seen[i] == address:
                return mix(state, i)
        seen.append(address)
    return with_slots(state, held, seen)
