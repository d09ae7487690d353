"""Finds the elements of an array operation whose operands are the same, to do their work once.

An operand is given by its *keys*: one number for all elements, or a flat sequence of them.
"""

from typing import Any

import numpy as np

from lazymc.compiler.primitives import add_in_any_order, outlined, unchecked
from lazymc.deferred import dataclass
from lazymc.distributions.shapes import pick

NONE = -1
MOST_SLOTS = 1024
BLOCK = 8  # elements, which are compared at once


@dataclass(frozen=True)
class Groups:
    """Numbers the pairs of keys in the order in which they are met.

    A pair whose slot another has taken gets a second number, which costs only time.
    """

    first: Any
    second: Any
    slots: list[int]  # the latest group with each hash
    leaders: list[int]  # the first element of each group

    @unchecked
    def alike(self, i: int, j: int) -> Any:
        first, second = self.first, self.second
        return (pick(first, i) == pick(first, j)) & (pick(second, i) == pick(second, j))

    @unchecked
    def number(self, i: int) -> int:
        """The group of an element."""
        mask = len(self.slots) - 1
        slot = (hashed(pick(self.first, i)) + 34 * hashed(pick(self.second, i))) & mask
        group = self.slots[slot]
        if group == NONE or not self.alike(i, self.leaders[group]):
            group = self.slots[slot] = len(self.leaders)
            self.leaders.append(i)
        return group

    @unchecked
    def end_of_stretch(self, start: int, count: int) -> int:
        """The first element after `start` that is unlike it."""
        stop = start + 1
        while stop + BLOCK <= count and self.alike(start, stop):
            same = True
            for i in range(BLOCK):
                same &= self.alike(start, stop + i)
            if not same:
                break
            stop += BLOCK
        while stop < count and self.alike(start, stop):
            stop += 1
        return stop


def hashed(key: Any) -> int:
    return 0 if isinstance(key, float) else int(key) & (MOST_SLOTS - 1)


def new_groups(first: Any, second: Any, count: int) -> Groups:
    size = 1
    while size < min(count, MOST_SLOTS):
        size *= 2
    return Groups(first, second, [NONE] * size, [])


@outlined
def number_groups(first: Any, second: Any, numbers: Any) -> list[int]:
    """Fill an array with the group of each element, and give the first element of each group."""
    groups = new_groups(first, second, len(numbers))
    group = NONE
    for i in range(len(numbers)):
        if i == 0 or not groups.alike(i, i - 1):
            group = groups.number(i)
        numbers[i] = group
    return groups.leaders


def refine(numbers: Any, keys: Any) -> list[int]:
    """Part the groups whose elements differ in some keys, and give the first element of each."""
    return number_groups(numbers.copy(), keys, numbers)


@outlined
def sorted_by_group(keys: list[Any], count: int) -> tuple[Any, list[int]]:
    """An order that brings together the elements with the same keys, and where each group ends."""
    if not keys:
        return np.arange(count), [count] * min(count, 1)
    numbers, groups = np.zeros(count, dtype=int), 0
    for own in keys:
        groups = len(refine(numbers, own))
    order, ends = np.empty(count, dtype=int), [0] * (groups + 1)
    for number in numbers:
        ends[number + 1] += 1
    for group in range(groups):
        ends[group + 1] += ends[group]
    for i, number in enumerate(numbers):
        order[ends[number]] = i
        ends[number] += 1
    return order, ends[:groups]


@dataclass(slots=True)
class Moments:
    """The sufficient statistics of some normal observations, about the first of them."""

    leader: int  # the position of that one
    origin: float
    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @unchecked
    def add(self, value: float) -> None:
        distance = value - self.origin
        self.count += 1
        self.total += distance
        self.squares += distance * distance

    def mean(self) -> float:
        return self.origin + self.total / self.count

    def scatter(self) -> float:
        """The sum of the squared distances from the mean."""
        return max(self.squares - self.total * (self.total / self.count), 0.0)


@outlined
@unchecked
def moments_by_group(first: Any, second: Any, values: Any, count: int) -> list[Moments]:
    """The statistics of the values in each group, in one pass."""
    groups, start = new_groups(first, second, count), 0
    found: list[Moments] = []
    while start < count:
        stop = groups.end_of_stretch(start, count)
        if stop - start < BLOCK:  # among unsorted elements, a test for a stretch is mispredicted
            stop = min(start + BLOCK * BLOCK, count)
            for i in range(start, stop):
                if (group := groups.number(i)) == len(found):
                    found.append(Moments(i, float(values[i])))
                found[group].add(float(values[i]))
            start = stop
            continue
        if (group := groups.number(start)) == len(found):
            found.append(Moments(start, float(values[start])))
        moments, total, squares = found[group], 0.0, 0.0
        origin = moments.origin
        for i in range(start, stop):
            distance = float(values[i]) - origin
            total = add_in_any_order(total, distance)
            squares = add_in_any_order(squares, distance * distance)
        moments.count += stop - start
        moments.total += total
        moments.squares += squares
        start = stop
    return found
