"""Weights that need not sum to 1, their logarithms, and tables with a row of either."""

import math
from typing import Any

import numpy as np

from lazymc.compiler.hashing import NUMBER
from lazymc.compiler.primitives import compiled
from lazymc.distributions.base import Distribution
from lazymc.distributions.parameters import (
    LogWeight,
    NonNegative,
    Positive,
    Real,
    blame_any,
)
from lazymc.distributions.shapes import (
    SEQUENCE,
    as_list,
    as_numbers,
    is_sequence,
    plain,
    size_of,
)
from lazymc.distributions.tails import exp_or_inf
from lazymc.errors import Arithmetic

SOFTMAX = "make the weights from their logarithms, with `scipy.special.softmax`."


def check_weights(dist: Distribution, name: str, weights: Any) -> None:
    """Refuse anything but a flat sequence of weights that can be normalised."""
    if not (isinstance(weights, SEQUENCE) and len(weights) > 0 and isinstance(weights[0], NUMBER)):
        dist.refuse(f"`{name}` must be a flat sequence of one or more numbers")
    negative = any(weight < 0 for weight in weights) if compiled() else min(weights) < 0
    if negative or not 0 < sum(weights) < math.inf:
        dist.refuse(
            f"`{name}` must be finite, at least 0 and not all 0", arithmetic=blame_weights(weights)
        )


def blame_weights(weights: Any) -> Arithmetic | None:
    """The limit of floats, if any, that could account for weights that cannot be normalised."""
    if all(0 <= weight < math.inf for weight in weights):
        return blame_any([sum(map(plain, weights))], Positive)
    return blame_any(weights, NonNegative)


def check_logits(dist: Distribution, logits: Any) -> None:
    """Refuse anything but a flat sequence of log weights that can be normalised."""
    if not (isinstance(logits, SEQUENCE) and len(logits) > 0 and isinstance(logits[0], NUMBER)):
        dist.refuse("`logits` must be a flat sequence of one or more numbers")
    valid, possible = True, False
    for logit in logits:
        valid &= logit < math.inf
        possible |= logit > -math.inf
    if not (valid and possible):
        dist.refuse(
            "`logits` must be finite or -inf, and not all -inf",
            arithmetic=blame_any(logits, Real if valid else LogWeight),
        )


def log_total_weight(logits: Any) -> float:
    """The log of the sum of the exponentials."""
    top = max(logits)
    total = 0.0
    for logit in logits:
        total += math.exp(logit - top)
    return float(top + math.log(total))


def log_share(logits: Any, index: int) -> float:
    """The log probability of one position. The odds against it are quicker, where they fit."""
    own, odds = logits[index], 0.0
    for other in range(len(logits)):
        if other != index:
            odds += exp_or_inf(logits[other] - own)
    return -math.log1p(odds) if odds < 1e90 else float(own - log_total_weight(logits))


def as_weights(value: Any) -> Any:
    """Weights as CPython holds them: a list or tuple of numbers, or an array with rows."""
    if value is None:
        return None
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind == "f":
        return value.tolist()  # the commonest case, in a tenth of the time
    items = (
        value
        if isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 1
        else as_list(value)
    )
    if getattr(items, "ndim", 0) > 1 or (len(items) > 0 and is_sequence(items[0])):
        return as_numbers(items)
    return items


def row_numbers(table: Any) -> Any:
    """The number of each row of a table, in the shape that the rows have."""
    shape = as_numbers(table).shape[:-1]
    return np.arange(size_of(shape)).reshape(shape)


def row_of(table: Any, number: int) -> Any:
    """A row of a table, by its number."""
    if table is None:
        return None
    if compiled() and isinstance(table, list) and not isinstance(table[0][0], SEQUENCE):
        return table[number]  # making an array would take as long as the table is
    array = as_numbers(table)
    if not compiled():
        return array[np.unravel_index(number, array.shape[:-1])].tolist()
    return array[number] if array.ndim == 2 else array.reshape(-1, array.shape[-1])[number]
