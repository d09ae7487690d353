"""What a chain tunes as it goes, and what it writes down for the end of the round."""

import math
from array import array
from dataclasses import dataclass, field

from lazymc.compiler.primitives import outlined
from lazymc.density.log_density import LogDensity
from lazymc.language.columns import floats, integers

LONGEST_STEP = 1.15  # three of these just pass half a turn of the standard normal
SHORTEST_STEP = 1e-12
ACCEPTANCE = 0.8
FADING = 0.25  # the weight of the latest state among the running moments
MOST_PAGES, MOST_NUMBERS = 96, 1 << 19


@dataclass
class StepSize:
    """Robbins-Monro on the logarithm of the size, with a running mean that favours late values."""

    log_size: float = math.log(0.5)
    log_mean: float = math.log(0.5)
    target: float = ACCEPTANCE
    count: int = 0
    misses: float = 0.0  # the sum of the chances of rejection

    def update(self, chance: float, hurried: bool) -> None:
        self.count += 1
        gain = 1.0 if hurried else 2.0 / (self.count + 3) ** 0.6
        miss = (
            max(chance - self.target, 4 * (self.target - 1)) * (1 - ACCEPTANCE) / (1 - self.target)
        )
        self.misses += 1 - chance
        log_size = self.log_size + gain * miss * (3 if hurried and miss > 0 else 1)
        self.log_size = min(max(log_size, math.log(SHORTEST_STEP)), math.log(1.3 * LONGEST_STEP))
        self.log_mean += (self.log_size - self.log_mean) * 3 / (self.count + 2)

    def size(self, tuning: bool) -> float:
        return min(math.exp(self.log_size if tuning else self.log_mean), LONGEST_STEP)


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


@dataclass
class WarmupGradients:
    """Some states of a round, end to end. It takes them ever less often as it fills."""

    lengths: "array[int]" = integers()
    addresses: "array[int]" = integers()
    labels: "array[int]" = integers()
    positions: "array[float]" = floats()
    gradients: "array[float]" = floats()
    transformed: "array[float]" = floats()
    coordinates: "array[float]" = floats()
    sds: "array[float]" = floats()
    wait: int = 0

    def is_due(self) -> bool:
        self.wait -= 1
        return self.wait < 0

    @outlined
    def note(self, addresses: list[int], labels: list[int], density: LogDensity) -> None:
        self.lengths.append(len(addresses))
        self.addresses.extend(addresses)
        self.labels.extend(labels)
        self.positions.extend(density.unconstrained.position)
        self.gradients.extend(density.gradient)
        self.transformed.extend(density.unconstrained.transformed)
        self.coordinates.extend(density.unconstrained.coordinates)
        self.sds.extend(density.unconstrained.sds)
        fullness = max(len(self.lengths) / MOST_PAGES, len(self.addresses) / MOST_NUMBERS)
        self.wait = int(16 ** min(fullness - 1, 10.0))
