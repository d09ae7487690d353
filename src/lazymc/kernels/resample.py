"""Redraw many coordinates at once."""

from dataclasses import dataclass

from lazymc.kernels.base import Kernel, require
from lazymc.kernels.walker import Walker


@dataclass(frozen=True)
class Resample(Kernel):
    """Redraw each coordinate with probability `p`; or, with probability `restart`, all of them.

    The proposal is reversible for the prior on the infinite space of all addresses, read or not,
    so only the weights enter the ratio (Dash, Kaddar, Paquet and Staton 2023: LazyPPL's `mh` and
    `mhirreducible`).
    """

    p: float
    restart: float = 0.0

    def __post_init__(self) -> None:
        require(0 < self.p <= 1, "Resample", "p", self.p, "above 0 and at most 1")
        require(0 <= self.restart <= 1, "Resample", "restart", self.restart, "between 0 and 1")

    def step(self, walker: Walker) -> bool:
        coordinates, rng = walker.hold_coordinates(), walker.rng
        every = self.p == 1 or (self.restart > 0 and rng.uniform() < self.restart)
        for i in range(len(coordinates)):
            if every or rng.uniform() < self.p:
                coordinates[i] = rng.normal()
        return walker.decide(walker.propose())
