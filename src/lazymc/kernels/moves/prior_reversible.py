"""Moves of many coordinates that are reversible for the prior, so only the weights count."""

from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar, Self

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.step_size import RobbinsMonro, one_size
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.base import Arm, Move
from lazymc.kernels.moves.site_scan import SiteScan
from lazymc.kernels.resample import redraw
from lazymc.kernels.walker import Walker
from lazymc.language.rng import pcn_step

ACCEPTANCE = 0.25
FIRST_CHANCE = 0.1


@dataclass
class Restart(Move):
    """Propose a run from the prior. This alone makes a chain irreducible and aperiodic."""

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        walker.hold_nothing()
        return walker.decide(walker.propose())

    def arms(self) -> list[Arm]:
        return [Arm("restart", first_chance=FIRST_CHANCE, from_prior=True, restarts=True)]


@dataclass
class Sized(Move):
    """A move with one size, of at most 1."""

    title: ClassVar[str]
    sizes: RobbinsMonro = field(default_factory=lambda: one_size(0.3))

    def move(self, walker: Walker, arm: int, sites: SiteScan) -> bool:
        self.change(walker, min(self.sizes.draw(0, walker.rng), 1.0))
        accepted = walker.decide(walker.propose())
        self.sizes.tune(0, accepted, ACCEPTANCE, 0.0)
        return accepted

    def change(self, walker: Walker, size: float) -> None:
        raise NotImplementedError

    def arms(self) -> list[Arm]:
        return [Arm(self.title, first_chance=FIRST_CHANCE, from_prior=True)]

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        RobbinsMonro.pool([each.sizes for each in copies])

    def freeze(self) -> None:
        self.sizes.tuning = False


@dataclass
class AdaptiveResample(Sized):
    """`Resample`, at a learned rate."""

    title: ClassVar[str] = "redraw some choices"

    def change(self, walker: Walker, size: float) -> None:
        redraw(walker, size)


@dataclass
class PCN(Sized):
    """Move every coordinate by preconditioned Crank-Nicolson (Cotter et al. 2013)."""

    title: ClassVar[str] = "drift"

    def change(self, walker: Walker, size: float) -> None:
        coordinates = walker.hold_coordinates()
        for i in range(len(coordinates)):
            coordinates[i] = pcn_step(coordinates[i], size, walker.rng.normal())
