"""L-BFGS (Nocedal 1980), upwards. Its diagonal is scaled as by Gilbert and Lemaréchal (1989).

The line search asks only for the weak Wolfe conditions, and narrows by bisection. That copes with
kinks, and with places where the density is zero (Lewis and Overton 2013).
"""

import math
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity
from lazymc.inference.execution.engine import Engine
from lazymc.inference.fitting.surface import Surface, finish, slope_at

MEMORY = 12  # steps
ENOUGH_RISE, ENOUGH_BEND = 1e-4, 0.9  # of Wolfe's conditions
MOST_TRIALS, MOST_ITERATIONS = 40, 5000
LEAST_GAIN, ROUNDING, PATIENCE = 1e-10, 1e-14, 3  # it ends after so many steps that gain no more
LATE_GAIN = 1e-5


@dataclass
class Ascent:
    density: LogDensity
    position: Any
    gradient: Any
    steps: Any  # the latest, in a ring
    bends: Any  # the fall in the gradient over each
    diagonal: Any  # of the inverse Hessian, before those steps correct it
    milestones: Any  # two earlier positions, of which the first is `LATE_GAIN` or more lower
    milestone_heights: Any
    height: float = math.nan
    count: int = 0  # of the steps that have been remembered
    iterations: int = 0
    idle: int = 0

    def direction(self) -> Any:
        """The inverse Hessian times the gradient, by the two-loop recursion."""
        if self.count == 0:
            return self.gradient / max(np.abs(self.gradient).max(), 1e-300)
        ring = [k % MEMORY for k in range(max(self.count - MEMORY, 0), self.count)]
        found, shares = self.gradient.copy(), np.zeros(MEMORY)
        for k in ring[::-1]:
            shares[k] = (self.steps[k] @ found) / (self.steps[k] @ self.bends[k])
            found -= shares[k] * self.bends[k]
        found *= self.diagonal
        for k in ring:
            back = (self.bends[k] @ found) / (self.steps[k] @ self.bends[k])
            found += (shares[k] - back) * self.steps[k]
        return found

    def search_line(self, direction: Any) -> None:
        start, height, rate = self.position.copy(), self.height, float(direction @ self.gradient)
        low, high, length, gradient = 0.0, math.inf, 1.0, np.empty(len(start))
        for _ in range(MOST_TRIALS):
            if not length * rate > ROUNDING * abs(height):
                return
            found = slope_at(self.density, start + length * direction, gradient)
            if found > max(height + ENOUGH_RISE * length * rate, self.height):
                self.position[:], self.gradient[:] = start + length * direction, gradient
                self.height, low = found, length
                if direction @ gradient < ENOUGH_BEND * rate:
                    return
            else:
                high = length
            length = 4 * low if high == math.inf else (low + high) / 2 if low else high / 4

    def remember(self, step: Any, bend: Any) -> None:
        product, old = float(step @ bend), self.diagonal
        if not product > 0:
            return
        if self.count == 0:
            old[:] = 1.0
        ratio = (bend @ (old * bend)) / product
        new = 1 / (ratio / old * (1 - step**2 / old / (step @ (step / old))) + bend**2 / product)
        if np.all((new > 0) & (new < math.inf)):
            self.steps[self.count % MEMORY], self.bends[self.count % MEMORY] = step, bend
            old[:], self.count = new, self.count + 1


def ascend(ascent: Ascent) -> bool:
    """Take a step, and say whether it was the last."""
    if math.isnan(ascent.height):
        ascent.height = slope_at(ascent.density, ascent.position, ascent.gradient)
        ascent.milestone_heights[:] = ascent.height
        return ascent.height == -math.inf
    position, gradient, height = ascent.position.copy(), ascent.gradient.copy(), ascent.height
    ascent.search_line(ascent.direction())
    ascent.remember(ascent.position - position, gradient - ascent.gradient)
    if ascent.height == height:
        ascent.count = 0  # the remembered steps may be misleading
    places, heights = ascent.milestones, ascent.milestone_heights
    if ascent.height > heights[1] + LATE_GAIN:
        places[0], heights[0] = places[1], heights[1]
        places[1], heights[1] = ascent.position, ascent.height
    ascent.idle = 0 if ascent.height > height + LEAST_GAIN else ascent.idle + 1
    ascent.iterations += 1
    return ascent.idle == PATIENCE or ascent.iterations == MOST_ITERATIONS


def ascent_from(engine: Engine, surface: Surface, start: Any) -> Ascent:
    """One that has been taken to its end."""
    size = len(start)
    rings = np.zeros((MEMORY, size)), np.zeros((MEMORY, size))
    milestones = np.array([start, start]), np.zeros(2)
    ascent = Ascent(
        surface.density, start.copy(), np.zeros(size), *rings, np.ones(size), *milestones
    )
    if size:
        finish(engine, ascend, ascent)
    return ascent
