"""Fitted normal distributions, each of whose axes may be bent to suit a skewed posterior."""

import math
from dataclasses import dataclass, field

from lazymc.language.trace import Trace

KNOTS = 13  # of a bent axis
HEAD = 4  # numbers that come before a bell's axes


@dataclass
class Bells:
    """Maps between points and white noise. They are packed into one list, which is quick to copy.

    A bell is: whether it is over values (or else coordinates), the number of knots on an axis,
    their spacing, and the log of the map's constant stretch; for each axis, its knots; and the rows
    of a lower triangle. The triangle correlates the noise, and each axis then maps evenly spaced
    scores to its knots, linearly between and beyond them.
    """

    numbers: list[float] = field(default_factory=list)
    point: list[float] = field(default_factory=list)
    noise: list[float] = field(default_factory=list)

    def by_value(self, bell: int) -> bool:
        return self.numbers[bell] > 0

    def colour(self, bell: int) -> float:
        """Set `point` from `noise`, and return the log Jacobian of that map."""
        numbers, noise, point = self.numbers, self.noise, self.point
        knots, spacing, count = int(numbers[bell + 1]), numbers[bell + 2], len(noise)
        axis, row, stretch = bell + HEAD, bell + HEAD + count * knots, 1.0
        point.clear()
        for i in range(count):
            score = 0.0
            for j in range(i + 1):
                score += numbers[row + j] * noise[j]
            place = score / spacing + (knots - 1) / 2
            knot = int(min(max(place, 0.0), knots - 2.0))
            width = numbers[axis + knot + 1] - numbers[axis + knot]
            point.append(numbers[axis + knot] + (place - knot) * width)
            stretch *= width / (numbers[axis + knots - 1] - numbers[axis]) * (knots - 1)
            axis, row = axis + knots, row + i + 1
        return numbers[bell + 3] + math.log(stretch)

    def whiten(self, bell: int) -> float:
        """Set `noise` from `point`, and return the same log Jacobian as `colour`."""
        numbers, noise, point = self.numbers, self.noise, self.point
        knots, spacing, count = int(numbers[bell + 1]), numbers[bell + 2], len(point)
        axis, row, stretch = bell + HEAD, bell + HEAD + count * knots, 1.0
        noise.clear()
        for i in range(count):
            knot = 0
            for k in range(1, knots - 1):
                knot += int(point[i] >= numbers[axis + k])
            width = numbers[axis + knot + 1] - numbers[axis + knot]
            score = (knot + (point[i] - numbers[axis + knot]) / width - (knots - 1) / 2) * spacing
            for j in range(i):
                score -= numbers[row + j] * noise[j]
            noise.append(score / numbers[row + i])
            stretch *= width / (numbers[axis + knots - 1] - numbers[axis]) * (knots - 1)
            axis, row = axis + knots, row + i + 1
        return numbers[bell + 3] + math.log(stretch)


def reading(trace: Trace, position: int, by_value: bool) -> float:
    return trace.values[position] if by_value else trace.coordinates[position]


def squared_length(vector: list[float]) -> float:
    total = 0.0
    for x in vector:
        total += x * x
    return total
