"""A diagonal mass matrix that adapts at every step, for the first round of warm-up."""

import math
from dataclasses import field

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity

FADING = 0.25  # the weight of the latest state among the running moments


@dataclass
class OnlineDiagonalScale:
    """Scales that follow a chain on its way in from the prior.

    For a normal, the variance of the position over that of the gradient is the fourth power of the
    standard deviation, wherever the points lie.
    """

    rows: dict[int, int] = field(default_factory=dict)  # by address
    # For each row, running means of the position and the gradient, and then their variances.
    moments: list[float] = field(default_factory=list)

    @outlined
    def follow(self, scales: dict[int, float], addresses: list[int], density: LogDensity) -> None:
        moments = self.moments
        for address, x, g in zip(addresses, density.unconstrained.position, density.gradient):
            row, g = self.rows.get(address, -1), min(max(g, -1e50), 1e50)
            if row < 0:
                self.rows[address] = len(moments)
                moments.extend([x, g, 0.0, 0.0])
                scales[address] = 1 / math.sqrt(max(abs(g), 1e-2 / (1 + x * x), 1e-100))
                continue
            for i, number in enumerate((x, g)):
                change = number - moments[row + i]
                moments[row + i] += FADING * change
                moments[row + 2 + i] += FADING * (change * change - moments[row + 2 + i])
            if moments[row + 2] > 0 and moments[row + 3] > 0:
                scale = math.sqrt(math.sqrt(moments[row + 2] / moments[row + 3]))
                scales[address] = min(scale, 4 * scales[address])
