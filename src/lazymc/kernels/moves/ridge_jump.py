"""Jumps along ridges, each of which involves only a few of a run's choices."""

import math

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel
from lazymc.kernels.moves.mode_jump import ModeJump
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace


@dataclass
class Ridge:
    """A mixture of fits to segments of a ridge, over the choices at some positions of a trace."""

    positions: list[int]
    mixture: ModeJump
    part: Trace  # the addresses of those choices, and room for their coordinates

    def log_gain(self, trace: Trace) -> float:
        """The log of the mixture's density over the prior's, or -inf if a choice is missing."""
        for j, i in enumerate(self.positions):
            if i >= len(trace.addresses) or trace.addresses[i] != self.part.addresses[j]:
                return -math.inf
            self.part.coordinates[j] = trace.coordinates[i]
        return self.mixture.log_gain(self.part)

    def jump(self, walker: Walker) -> bool:
        """Independence Metropolis-Hastings on its choices. The others keep their coordinates."""
        held, fits = walker.hold_coordinates(), self.mixture.approximations
        before = self.log_gain(walker.current)
        if before == -math.inf:
            return False
        fit = fits[walker.rng.below(len(fits))]
        fit.draw(walker.rng)
        for j, i in enumerate(self.positions):
            held[i] = fit.trace.coordinates[j]
        log_ratio = walker.propose()
        after = self.log_gain(walker.proposed) if log_ratio > -math.inf else -math.inf
        return after > -math.inf and walker.decide(log_ratio + before - after)


@dataclass(repr=False)
class RidgeJump(Kernel):
    """Jump along each of some ridges in turn."""

    ridges: list[Ridge]

    def __repr__(self) -> str:
        return "jump along a ridge"

    def step(self, walker: Walker) -> bool:
        accepted = False
        for ridge in self.ridges:
            accepted = ridge.jump(walker) or accepted
        return accepted
