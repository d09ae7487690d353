"""The Mondrian process (Roy and Teh 2008): a box, cut again and again along its axes."""

from collections.abc import Callable, Sequence
from typing import Any

from lazymc.deferred import dataclass
from lazymc.distributions import Categorical, Exponential, Positive, Uniform
from lazymc.distributions.shapes import is_sequence
from lazymc.errors import brief, fail
from lazymc.language.addresses import sample
from lazymc.language.delayed import lazy
from lazymc.processes.arguments import finite, non_negative, refuse, sampler

THREADED = True
SIDE = "a side of `box` must be `(low, high)` with low below high"

Box = list[tuple[float, float]]


@dataclass(frozen=True)
class Block:
    """A box that is cut no further."""

    box: Box
    value: Callable[[], Any]


@dataclass(frozen=True)
class Cut:
    """A box in two parts, each of which is grown when it is first entered."""

    axis: int
    position: float
    below: Callable[[], "Block | Cut"]
    above: Callable[[], "Block | Cut"]


@dataclass(frozen=True, eq=False, repr=False)
class Mondrian:
    """A function of a point that is constant on each block of a random partition."""

    box: Box
    root: Callable[[], Block | Cut]

    def __call__(self, *coordinates: Any) -> Any:
        point = coordinates[0] if is_sequence(coordinates[0]) else coordinates
        if len(point) != len(self.box):
            fail(f"the box has {len(self.box)} axes, but the point is {brief(point)}")
        for axis, (low, high) in enumerate(self.box):
            if not low <= point[axis] <= high:
                fail(f"the point {brief(point)} lies outside the box {self.box}")
        part = self.root()
        while isinstance(part, Cut):
            part = part.below() if point[part.axis] < part.position else part.above()
        return part.value()

    def blocks(self) -> list[tuple[Box, Any]]:
        """Every block, with its value. This grows the whole partition."""
        found, waiting = [], [self.root()]
        while waiting:
            part = waiting.pop()
            if isinstance(part, Cut):
                waiting.append(part.above())
                waiting.append(part.below())
            else:
                found.append((part.box, part.value()))
        return found


def mondrian(budget: float, box: Sequence[Sequence[float]], base: Any) -> Mondrian:
    """A random function on a box, given as `(low, high)` for each axis, with values from `base`.

    Any line parallel to an axis meets `budget` cuts to a unit of length, on average.
    """
    whole, funds, draw = as_box(box), non_negative("`budget`", budget), sampler(base)

    def grow(funds: float, box: Box, value: Callable[[], Any]) -> Block | Cut:
        sides = [high - low for low, high in box]
        cut_cost = sample(Exponential(sum(sides)))
        if cut_cost >= funds:
            return Block(box, value)
        cut_axis = sample(Categorical(sides))
        low, high = box[cut_axis]
        cut = sample(Uniform(low, high))
        lower, upper = list(box), list(box)
        lower[cut_axis], upper[cut_axis] = (low, cut), (cut, high)
        # One part keeps the value, so that a new cut changes the function on the other only.
        below = lazy(lambda: grow(funds - cut_cost, lower, value))
        above = lazy(lambda: grow(funds - cut_cost, upper, lazy(draw)))
        return Cut(cut_axis, cut, below, above)

    return Mondrian(whole, lazy(lambda: grow(funds, whole, lazy(draw))))


def as_box(box: Any) -> Box:
    """The sides of a box, checked."""
    if not (is_sequence(box) and len(box) > 0):
        fail(f"`box` must list `(low, high)` for each axis, not {brief(box)}")
    sides: Box = []
    for side in box:
        if not (is_sequence(side) and len(side) == 2):
            fail(f"{SIDE}, not {brief(side)}")
        sides.append((finite("an end of `box`", side[0]), finite("an end of `box`", side[1])))
        if not side[0] < side[1]:
            refuse(f"{SIDE}, not {brief(side)}", side[1] - side[0], Positive)
    return sides
