"""Redraw one coordinate."""

import math

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker


@dataclass(frozen=True)
class SingleSite(Kernel):
    """Redraw the coordinate of one choice, picked at random, and keep the other coordinates.

    The choice is read by the new run too, since all before it is unchanged. So the ratio has the
    weights, and the chances of picking it before and after (LazyPPL's `mh1`).
    """

    def step(self, walker: Walker) -> bool:
        coordinates = walker.hold_coordinates()
        count = len(coordinates)
        if count > 0:
            coordinates[walker.rng.below(count)] = walker.rng.normal()
        log_ratio = walker.propose()
        after = len(walker.proposed.addresses)
        if log_ratio > -math.inf and after != count:
            log_ratio += math.log(count / after)
        return walker.decide(log_ratio)
