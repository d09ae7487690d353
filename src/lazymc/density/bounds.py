"""Maps between the whole line and the values within two bounds."""

import math


def constrain(position: float, low: float, high: float) -> tuple[float, float]:
    """The value between two bounds at a position, and the log of its derivative."""
    if low > -math.inf and high < math.inf:
        share, rest = 1 / (math.exp(-position) + 1), 1 / (math.exp(position) + 1)
        return low + (high - low) * share, math.log(high - low) + math.log(share) + math.log(rest)
    if low > -math.inf:
        return low + math.exp(position), position
    if high < math.inf:
        return high - math.exp(-position), -position
    return position, 0.0


def unconstrain(value: float, low: float, high: float) -> float:
    """The inverse of `constrain`."""
    if not low < value < high:
        return math.inf
    if low == -math.inf and high == math.inf:
        return value
    above = math.log(value - low) if low > -math.inf else 0.0
    return above - (math.log(high - value) if high < math.inf else 0.0)
