"""Random-walk Metropolis on the values of the continuous choices."""

import math

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel, as_number, require
from lazymc.kernels.walker import Walker
from lazymc.language.trace import CONTINUOUS


@dataclass(frozen=True)
class RandomWalk(Kernel):
    """Add normal noise of sd `scale` to every continuous choice at once, in its own units.

    The noise is symmetric, so the ratio is that of the joint densities (Metropolis et al. 1953).
    Discrete choices keep their values: mix it with `SingleSite` if the model has any.
    """

    scale: float

    def __post_init__(self) -> None:
        require(
            0 < as_number(self.scale) < math.inf,
            "RandomWalk",
            "scale",
            self.scale,
            "a positive number",
        )

    def step(self, walker: Walker) -> bool:
        values, kinds, rng = walker.hold_values(), walker.current.kinds, walker.rng
        for i in range(len(values)):
            if kinds[i] == CONTINUOUS:
                values[i] += self.scale * rng.normal()
        return walker.decide(walker.propose())
