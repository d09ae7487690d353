"""From a coordinate to a value and its log prior, remembering the last answer at each address.

A move changes few coordinates and few parameters, and an inverse distribution function can take a
microsecond. The answer is the same either way, so CPython does without.
"""

from typing import Any

from lazymc.compiler.hashing import NUMBER, with_number
from lazymc.compiler.primitives import NOTEPAD_WORDS, compiled, fields_of, notepad, outlined
from lazymc.distributions.base import Distribution


def inverted(address: int, dist: Distribution, z: float) -> tuple[Any, float]:
    """The value at a coordinate, and its log density."""
    if not compiled() or not dist.remembered():
        value = dist.from_normal(z)
        return value, dist.log_density(value)
    key = with_number(dist.family, z)
    for parameter in fields_of(dist):
        if isinstance(parameter, NUMBER):
            key = with_number(key, parameter)
        elif parameter is not None:
            for number in parameter:
                key = with_number(key, number)
    keys, answers, first = notepad(int), notepad(float), 4 * (address % (NOTEPAD_WORDS // 4))
    if keys[first] != key:
        remember(first, key, dist, z)
    return dist.from_number(answers[first + 1]), answers[first + 2]


@outlined
def remember(first: int, key: int, dist: Distribution, z: float) -> None:
    answers, value = notepad(float), dist.from_normal(z)
    answers[first + 1], answers[first + 2] = value, dist.log_density(value)
    notepad(int)[first] = key
