"""Redraw many coordinates at once."""

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel, as_number, require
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
        require(0 < as_number(self.p) <= 1, "Resample", "p", self.p, "above 0 and at most 1")
        require(
            0 <= as_number(self.restart) <= 1,
            "Resample",
            "restart",
            self.restart,
            "between 0 and 1",
        )

    def step(self, walker: Walker) -> bool:
        restart = self.restart > 0 and walker.rng.uniform() < self.restart
        redraw(walker, 1.0 if restart else self.p)
        return walker.decide(walker.propose())


def redraw(walker: Walker, p: float) -> None:
    """Start a move that redraws each coordinate with probability `p`."""
    if p == 1:
        walker.hold_nothing()
        return
    coordinates, rng = walker.hold_coordinates(), walker.rng
    for i in range(len(coordinates)):
        if rng.uniform() < p:
            coordinates[i] = rng.normal()
