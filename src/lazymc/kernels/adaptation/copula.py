"""Gaussian copulas with piecewise-linear marginals, which suit a skewed posterior."""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.hashing import MASK
from lazymc.compiler.primitives import compiled
from lazymc.deferred import dataclass
from lazymc.language.trace import Trace

KNOTS = 13  # of a fitted marginal
HEAD = 3  # numbers that come before a copula's axes


@dataclass
class GaussianCopulas:
    """Maps between points and white noise. They are packed into one list, which is quick to copy.

    A copula is: whether it is over values (or else coordinates), the number of knots on an axis,
    and the log of the map's constant stretch; for each axis, its knots and one over their mean gap;
    and the rows of a lower triangle. The triangle correlates the noise, which gives a place on each
    axis, counted in knots from the middle one. The map is linear between and beyond the knots.
    """

    numbers: list[float] = field(default_factory=list)
    point: list[float] = field(default_factory=list)
    noise: list[float] = field(default_factory=list)

    def by_value(self, copula: int) -> bool:
        return self.numbers[copula] > 0

    def parts(self, copula: int, count: int) -> tuple[int, int, int]:
        """The knots on an axis, and where the axes and the triangle start, all within bounds."""
        knots = int(self.numbers[copula + 1])
        row = copula + HEAD + count * (knots + 1)
        assert copula >= 0 and knots >= 2 and row + count * (count + 1) // 2 <= len(self.numbers)
        return knots, copula + HEAD, row

    def unwhiten(self, copula: int) -> float:
        """Set `point` from `noise`, and return the log Jacobian of that map."""
        numbers, noise, point, stretch = self.numbers, self.noise, self.point, 1.0
        knots, axis, row = self.parts(copula, len(noise))
        point.clear()
        for i in range(len(noise)):
            place = (knots - 1) / 2 + dot(numbers, row, noise, i + 1)
            knot = int(min(place, knots - 2.0)) if place > 0 else 0
            low = item(numbers, axis, knot)
            width = item(numbers, axis + 1, knot) - low
            point.append(low + (place - knot) * width)
            stretch *= width * item(numbers, axis, knots)
            axis, row = axis + knots + 1, row + i + 1
        return numbers[copula + 2] + (math.log(stretch) if knots > 2 else 0.0)

    def whiten(self, copula: int) -> float:
        """Set `noise` from `point`, and return the same log Jacobian as `unwhiten`."""
        numbers, noise, stretch = self.numbers, self.noise, 1.0
        knots, axis, row = self.parts(copula, len(self.point))
        noise.clear()
        for i, x in enumerate(self.point):
            knot = 0
            for k in range(1, knots - 1):
                knot += int(x >= item(numbers, axis, k))
            low = item(numbers, axis, knot)
            width = item(numbers, axis + 1, knot) - low
            place = knot + (x - low) / width - (knots - 1) / 2
            noise.append((place - dot(numbers, row, noise, i)) / item(numbers, row, i))
            stretch *= width * item(numbers, axis, knots)
            axis, row = axis + knots + 1, row + i + 1
        return numbers[copula + 2] + (math.log(stretch) if knots > 2 else 0.0)


def item(numbers: Any, start: int, offset: int) -> float:
    """`numbers[start + offset]`. Compiled code takes it on trust that this is within bounds."""
    found: float = (
        numbers.__at__((start + offset) & MASK) if compiled() else numbers[start + offset]
    )
    return found


def dot(numbers: list[float], row: int, noise: list[float], count: int) -> float:
    """The product of a row of a triangle with the start of the noise."""
    total = 0.0
    for j in range(count):
        total += item(numbers, row, j) * item(noise, 0, j)
    return total


def number_at(trace: Trace, position: int, by_value: bool) -> float:
    return trace.values[position] if by_value else trace.coordinates[position]


def squared_length(vector: list[float]) -> float:
    total = 0.0
    for x in vector:
        total += x * x
    return total
