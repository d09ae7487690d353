"""A pass over the choices that NUTS leaves, for a model whose runs all make the same choices."""

import math
from dataclasses import dataclass, field

from lazymc.kernels.adaptive.one_site import shift_coordinate, shift_value
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker
from lazymc.language.trace import CONTINUOUS, Trace, label_of

SMALLEST_REACH = 1e-4


@dataclass(repr=False)
class Scan(Kernel):
    """Each moves alone, with the other values held. Sizes vary widely, so nothing is tuned."""

    labels: dict[int, int] = field(default_factory=dict)  # a set: the continuous ones to move

    def __repr__(self) -> str:
        return "a pass over the other choices"

    def step(self, walker: Walker) -> bool:
        moved, position, rng = False, 0, walker.rng
        while position < len(walker.current.kinds):
            if self.moves(walker.current, position):
                if rng.uniform() < 0.2:
                    log_ratio = shift_value(
                        walker, position, SMALLEST_REACH ** -(rng.uniform() ** 4)
                    )
                else:
                    reach = SMALLEST_REACH ** (rng.uniform() ** 2)
                    log_ratio = shift_coordinate(walker, position, reach, True)
                # A value that left the edge of its support for NUTS would never be moved back.
                if log_ratio > -math.inf and self.moves(walker.proposed, position):
                    moved = walker.decide(log_ratio) or moved
            position += 1
        return moved

    def moves(self, trace: Trace, position: int) -> bool:
        return trace.kinds[position] != CONTINUOUS or (
            len(self.labels) > 0 and label_of(trace, position) in self.labels
        )
