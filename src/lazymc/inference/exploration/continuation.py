"""Follows a ridge of the posterior, by numerical continuation along one coordinate.

At each value of that coordinate, the others on the ridge get a Laplace approximation. That gives
its marginal density (Tierney and Kadane 1986), however thin or curved the ridge is.
"""

import math

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.exploration.gaussian_fit import (
    NEWTON_STEPS,
    Floats,
    Gaussian,
    Newton,
    Region,
    log_standard,
    triangular,
)
from lazymc.inference.exploration.optimiser import NEAR
from lazymc.kernels.walker import Walker

MOST_TRIES = 40  # steps in each direction
LEAST_CHANGE, MOST_CHANGE = 0.4, 2.0  # from one end of a segment to the other; steps aim at 1
MOST_GROWTH = 4.0  # of a step
SHORTEST = 1e-4  # of the way so far: steps that must be shorter have met a wall
DEPTH = 16.0  # in log density: a ridge that falls so far below its highest is given up
MOST_MISFIT = 0.1  # of that fall, where a tail counts as normal
ALONG = 0.5  # the standard deviation of a segment, over its length


@dataclass(frozen=True)
class Piece:
    """A normal distribution that stands for a part of the posterior."""

    gaussian: Gaussian
    log_mass: float


class Conditional(Newton):
    """The posterior of the coordinates at some positions, given the rest of a walker's state.

    A ridge is followed along the first of them.
    """

    def __init__(self, engine: Engine, walker: Walker, positions: list[int], end: float) -> None:
        self.engine, self.region, self.end = engine, Region(walker, {}), end
        self.state, self.positions = np.array(walker.current.coordinates), positions

    def log_densities(self, points: Floats) -> Floats:
        whole = np.tile(self.state, (len(points), 1))
        whole[:, self.positions] = points
        return self.region.weights_at(self.engine, whole, self.end) + log_standard(points)

    def laplace(self, start: Gaussian, held: bool) -> Piece:
        """What Newton's method reaches. With the first coordinate `held`, its mass is a density."""
        self.fixed = np.arange(len(start.centre)) < held
        root = np.where(self.fixed | self.fixed[:, None], np.diag(self.fixed), start.root)
        self.gaussian = Gaussian(start.centre, root)
        for _ in range(NEWTON_STEPS):
            if not self.newton_step(True):
                break
        widths = math.sqrt(2 * math.pi) * np.diag(self.gaussian.root)[~self.fixed]
        height = self.log_densities(self.gaussian.centre[None])[0]
        return Piece(self.gaussian, float(height + np.log(widths).sum()))

    def ridge_through(self, start: Gaussian, mode: Piece) -> list[Piece]:
        """The segments of the ridge that is near a start, in both directions.

        There are none if the start is merely deep in the normal tail of a mode.
        """
        first, step = self.laplace(start, True), start.root[0, 0]
        centre, sd = mode.gaussian.centre[0], mode.gaussian.root[0, 0]
        fall = mode.log_mass - math.log(math.sqrt(2 * math.pi) * sd) - first.log_mass
        normal_fall = ((start.centre[0] - centre) / sd) ** 2 / 2
        in_tail = fall > DEPTH and math.isclose(fall, normal_fall, rel_tol=MOST_MISFIT)
        if in_tail or not math.isfinite(first.log_mass):
            return []
        return self.segments(first, step) + self.segments(first, -step)

    def segments(self, first: Piece, step: float) -> list[Piece]:
        """In one direction. Each step starts from the line through the last two centres."""
        last, highest, found = first, first.log_mass, []
        slope, least = np.eye(len(self.positions))[0], LEAST_CHANGE
        for _ in range(MOST_TRIES):
            guess = Gaussian(last.gaussian.centre + step * slope, last.gaussian.root)
            new = self.laplace(guess, True)
            change = max(
                abs(new.log_mass - last.log_mass) / (1 + (highest - last.log_mass) / 2),
                np.abs(new.gaussian.whiten(guess.centre[None])).max(),
                2 * np.abs(np.log(np.diag(new.gaussian.root) / np.diag(guess.root))).max(),
            )
            if not change < MOST_CHANGE:
                step, least = step / 2, 0.0
                if abs(step) < SHORTEST * abs(last.gaussian.centre[0] - first.gaussian.centre[0]):
                    break
                continue
            slope = (new.gaussian.centre - last.gaussian.centre) / step
            if change >= least:
                found.append(segment(last, new))
                last, highest, least = new, max(highest, new.log_mass), LEAST_CHANGE
                if new.log_mass < highest - DEPTH or abs(new.gaussian.centre[0]) > 2 * NEAR:
                    break
            step /= max(math.sqrt(change), 1 / MOST_GROWTH)
        return found


def segment(one: Piece, other: Piece) -> Piece:
    """What lies between two approximations that each hold the first coordinate."""
    line = other.gaussian.centre - one.gaussian.centre
    root = (one.gaussian.root + other.gaussian.root) / 2
    root[:, 0] = ALONG * line
    log_mass = np.logaddexp(one.log_mass, other.log_mass) + math.log(abs(line[0]) / 2)
    return Piece(Gaussian(one.gaussian.centre + line / 2, triangular(root)), float(log_mass))
