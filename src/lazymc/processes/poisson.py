"""The Poisson process on a half line."""

from collections.abc import Callable

from lazymc.deferred import dataclass
from lazymc.distributions import Poisson, Uniform
from lazymc.distributions.base import RESCALE
from lazymc.errors import Arithmetic, fail
from lazymc.language.addresses import here, sample
from lazymc.language.delayed import Stream, numbered
from lazymc.language.ownership import check_current, owned
from lazymc.language.roles import POINT, POINT_COUNT
from lazymc.language.run import check_length
from lazymc.processes.arguments import finite, non_negative

THREADED = True
WIDEST = 1e300  # of a cell; at a rate of 0, the points lie further out than anyone will ask

Cell = list[tuple[float, int]]  # its points in increasing order, each with its number in the cell


@dataclass(frozen=True, eq=False, repr=False)
class PoissonProcess(Stream[float]):
    """A stream of increasing points, which can also be read anywhere by cells of equal width."""

    cell: Callable[[int], Cell]
    start: float
    width: float

    def edge(self, index: int) -> float:
        """Where a cell begins."""
        return self.start + index * self.width

    def cell_of(self, x: float) -> int:
        """The number of the cell that holds `x`, which is not before the start."""
        index = int((x - self.start) / self.width)
        if x < self.edge(index):  # the division rounded
            return index - 1
        return index if x < self.edge(index + 1) else index + 1


def poisson_process(rate: float, start: float = 0.0) -> Stream[float]:
    """The increasing points after `start` of a Poisson process, `rate` to a unit on average.

    The line is cut into cells that expect one point each. A cell has a Poisson count and uniform
    positions, so a change of one choice moves, inserts or removes a point and leaves the rest.
    """
    width = 1.0 / max(non_negative("`rate`", rate), 1.0 / WIDEST)
    origin = finite("`start`", start)

    def scatter(index: int) -> Cell:
        low, high = origin + index * width, origin + (index + 1) * width
        if not width > 1e-14 * abs(high):
            fail(
                f"floats near {low} are too coarse to hold points at a rate of {rate}",
                RESCALE,
                Arithmetic.ROUNDING,
            )
        point_count = sample(Poisson(1.0), None, POINT_COUNT)
        cell: Cell = []
        for number in range(point_count):
            point = sample(Uniform(low, high), None, POINT)
            cell.append((point, number))
        cell.sort()
        return cell

    cell = numbered(scatter)
    points: list[float] = []
    cells_read, owner = [0], owned(here())

    def item(index: int) -> float:
        check_current(owner)
        check_length(index)
        while len(points) <= index:
            for point, _ in cell(cells_read[0]):
                points.append(point)
            cells_read[0] += 1
        return points[index]

    return PoissonProcess(item, cell, origin, width)
