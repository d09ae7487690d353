"""What the processes accept, and what they say to anything else."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.distributions.base import RESCALE, Distribution, Unknown
from lazymc.distributions.parameters import NonNegative, Real, blame_any
from lazymc.errors import brief, fail
from lazymc.language.addresses import sample

THREADED = True


def finite(name: str, value: Any) -> float:
    """An argument that must be one finite number."""
    if not (isinstance(value, NUMBER) and -math.inf < value < math.inf):
        refuse(f"{name} must be a finite number, not {brief(value)}", value, Real)
    return float(value)


def non_negative(name: str, value: Any) -> float:
    """An argument that must be one finite number, from 0."""
    if finite(name, value) < 0:
        refuse(f"{name} must be at least 0, not {brief(value)}", value, NonNegative)
    return float(value)


def refuse(message: str, value: Any, annotation: Any) -> NoReturn:
    """Report a number that breaks the rule of an annotation, perhaps by overflow or rounding."""
    cause = blame_any([value], annotation) if isinstance(value, NUMBER) else None
    fail(message, RESCALE if cause else "", cause)


def sampler(base: Any) -> Callable[[], Any]:
    """A function that draws from a base: a distribution, or already such a function."""
    if isinstance(base, Distribution):
        return lambda: sample(base)
    if not callable(base):
        fail(f"`base` must be a distribution or a function of no arguments, not {brief(base)}")
    return base  # type: ignore[no-any-return]


def at_each(function: Callable[[Any], Any], x: Any) -> Any:
    """A function's value at one point, or an array of its values at a list or array of them."""
    if isinstance(x, np.ndarray):
        return as_array([function(item) for item in x.ravel()]).reshape(x.shape)
    if isinstance(x, (list, range)):
        return as_array([function(item) for item in x])
    return function(x)


def as_array(values: list[Any]) -> Any:
    """An array, unless some of the values are being integrated out."""
    known = []
    for value in values:
        if isinstance(value, Unknown):
            return value.gather(values)
        known.append(value)
    return np.array(known)
