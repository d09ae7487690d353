"""Functions made of one random piece for each interval between points."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Any

from lazymc.compiler.hashing import NUMBER, mix
from lazymc.compiler.primitives import never_inlined
from lazymc.deferred import dataclass
from lazymc.errors import brief, fail
from lazymc.language.delayed import check_function, numbered, stream
from lazymc.language.run import check_length
from lazymc.processes.arguments import at_each, finite
from lazymc.processes.poisson import PoissonProcess

THREADED = True
FIRST = 0  # the key of the piece before the first point

# Finds the key of the piece at some x, and a stretch `low <= x < high` that has the same key.
Locator = Callable[[float], tuple[int, float, float]]


@dataclass
class Stretch:
    """The part of a piece that was asked for last. The next query is most likely in it too.

    It holds the means to find another, so that a call of the spliced function copies one pointer.
    """

    locate: Locator
    pieces: Callable[[int], Any]
    low: float = 0.0
    high: float = 0.0
    piece: Any = None


def splice(points: Iterable[float], piece: Callable[[], Any]) -> Callable[[Any], Any]:
    """A function that is a separate `piece()` before the first point, and from each point on.

    The points increase, and may be finite or endless. A piece is a function of x itself.
    """
    check_function("splice", piece)
    pieces = numbered(lambda key: piece())
    locate = by_identity(points) if isinstance(points, PoissonProcess) else by_rank(points)
    last = Stretch(locate, pieces)

    def value_at(x: Any) -> Any:
        if not (isinstance(x, NUMBER) and last.low <= x < last.high):
            move_to(last, x)
        return last.piece(x)

    return lambda x: at_each(value_at, x)


@never_inlined
def move_to(last: Stretch, x: Any) -> None:
    key, low, high = last.locate(finite("the argument of a spliced function", x))
    found = last.pieces(key)
    if not callable(found):
        fail(
            f"a piece of `splice` must be a function of x, not {brief(found)}",
            "for a constant piece, return `lambda x: level`.",
        )
    last.low, last.high, last.piece = low, high, found


def by_identity(process: PoissonProcess) -> Locator:
    """Give each piece to the point where it starts, which keeps it as others come and go."""

    def locate(x: float) -> tuple[int, float, float]:
        if x <= process.start:
            return FIRST, -math.inf, process.start
        index = process.cell_of(x)
        high = process.edge(index + 1)
        while index >= 0:
            for point, number in reversed(process.cell(index)):
                if point <= x:
                    return mix(index + 1, number), point, high
                high = point
            index -= 1
        return FIRST, -math.inf, high

    return locate


def by_rank(points: Any) -> Locator:
    """Give each piece to the number of points that come before it."""
    source = iter(points)
    upcoming = stream(lambda: next(source, math.inf))  # in case the points are drawn as they come
    edges = [-math.inf]

    def read_past(x: float) -> None:
        while edges[-1] <= x and edges[-1] < math.inf:
            check_length(len(edges))
            point = upcoming[len(edges)]
            if not (isinstance(point, NUMBER) and point >= edges[-1]):
                fail(
                    f"the points of `splice` must be increasing numbers, but {brief(point)} "
                    f"follows {edges[-1]}",
                    "sort them first.",
                )
            edges.append(float(point))

    def locate(x: float) -> tuple[int, float, float]:
        read_past(x)
        after = bisect_right(edges, x)
        return after - 1, edges[after - 1], edges[after]

    if hasattr(points, "__len__"):
        read_past(math.inf)  # so that disorder anywhere is reported
    return locate
