"""Resampling of weighted particles. These functions compile.

Each takes log weights, in a list or an array with one axis. A log weight of -inf is weight zero.
"""

import math
from typing import Any


def log_mean_weight(logws: Any) -> float:
    """The logarithm of the mean weight, counting the weights of zero."""
    most = largest(logws)
    if most == -math.inf:
        return most
    total = 0.0
    for logw in logws:
        total += math.exp(logw - most)
    return most + math.log(total / len(logws))


def weights_ess(logws: Any) -> float:
    """The effective sample size of the weights (Kong 1992). It is 0 if all of them are zero."""
    most = largest(logws)
    if most == -math.inf:
        return 0.0
    total = squares = 0.0
    for logw in logws:
        weight = math.exp(logw - most)
        total += weight
        squares += weight * weight
    return total * total / squares


def systematic_resample(logws: Any, uniform: float, parents: Any) -> None:
    """Fill `parents` with indices in rising order, given one uniform number (Kitagawa 1996).

    Each index appears as often as its weight's share of `len(parents)`, rounded up or down, and
    never if its weight is zero. Some weight must be positive.
    """
    most, total, last = largest(logws), 0.0, 0
    for i in range(len(logws)):
        weight = math.exp(logws[i] - most)
        total += weight
        if weight > 0:
            last = i
    parent, reached, spacing = 0, math.exp(logws[0] - most), total / max(len(parents), 1)
    for i in range(len(parents)):
        while reached <= (i + uniform) * spacing and parent < last:
            parent += 1
            reached += math.exp(logws[parent] - most)
        parents[i] = parent


def largest(logws: Any) -> float:
    most = -math.inf
    for logw in logws:
        most = max(most, float(logw))
    return most
