"""Draws that wrap round the ends of a circle, whose plain mean points the wrong way."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from lazymc.deferred import dataclass
from lazymc.draws.levels import Floats, Levels

NEAR = 0.05  # of a turn
NEIGHBOURS = 20
FEWEST_VALUES = 8
STEEPEST = 20  # ratio of the densities at the two ends
NARROWER = 0.95  # than the plain sd, or the plain summary will do
LEAST_RAYLEIGH = 10.0  # directions that are uniform pass this once in 22,000


@dataclass(frozen=True)
class Circle:
    """A range whose ends are the same direction."""

    low: float
    turn: float
    label: str

    def joins(self, levels: Levels) -> bool:
        """Whether the draws go on across the ends, with no gap and no leap in their density."""
        below = float(levels.values[0]) - self.low
        above = self.low + self.turn - float(levels.values[-1])
        gap, whole = below + above, levels.values.dtype.kind != "f"
        if min(below, above) < 0 or gap > max(NEAR * self.turn, whole):
            return False
        places = levels.values.astype(float) - self.low
        if len(places) < FEWEST_VALUES:
            return False
        if gap > min(np.ptp(places[:NEIGHBOURS]), np.ptp(places[-NEIGHBOURS:])):
            return False
        fewer, more = sorted(levels.counts[[0, -1]])
        if more > STEEPEST * fewer and more > levels.total / 100:  # as with the zeros of a count
            return False
        middle = int(places.searchsorted(self.turn / 2))
        nearest = min(FEWEST_VALUES, middle, len(places) - middle)
        reaches = places[nearest - 1], self.turn - places[-nearest]
        return bool(max(reaches) < STEEPEST * (min(reaches) + whole))


CIRCLES = (
    Circle(-math.pi, math.tau, "-pi to pi"),
    Circle(0.0, math.tau, "0 to 2 pi"),
    Circle(-180.0, 360.0, "-180 to 180"),
    Circle(0.0, 360.0, "0 to 360"),
    Circle(0.0, 24.0, "0 to 24"),
)


@dataclass(frozen=True)
class Angle:
    """A quantity read as a direction. The quantiles go round from opposite the mean."""

    circle: Circle
    mean: float
    sd: float
    quantiles: Mapping[float, float]
    mcse: float


def as_angle(
    levels: Levels, sd: float, probs: tuple[float, ...], ess_of: Callable[[Floats], float]
) -> Angle | None:
    """The circular summary, if it is narrower than the plain `sd`.

    `ess_of` gives the ESS of the mean of a score for each level.
    """
    circle = next((circle for circle in CIRCLES if circle.joins(levels)), None)
    if circle is None:
        return None
    values, radian = levels.values.astype(float), circle.turn / math.tau
    x, y = levels.mean(np.cos(values / radian)), levels.mean(np.sin(values / radian))
    direction, length = math.atan2(y, x), math.hypot(x, y)
    offsets = (values / radian - direction + math.pi) % math.tau - math.pi
    spread, sines = math.sqrt(levels.mean(offsets**2)), np.sin(offsets)
    if not 0 < radian * spread < NARROWER * sd:
        return None
    ess = ess_of(sines / spread)
    if not ess * length**2 > LEAST_RAYLEIGH:
        return None
    order = np.argsort(offsets)
    places = np.cumsum(levels.counts[order]).searchsorted(np.multiply(probs, levels.total))
    shortfall = levels.mean(2 * np.sin(offsets / 2) ** 2)  # 1 - length, without rounding
    return Angle(
        circle,
        mean=(radian * direction - circle.low) % circle.turn + circle.low,
        sd=radian * math.sqrt(-2 * math.log1p(-shortfall)),
        quantiles=dict(zip(probs, values[order[places]].tolist())),
        mcse=radian * math.sqrt(levels.mean(sines**2) / ess) / length,
    )
