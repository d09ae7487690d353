"""The kernel for a model that has no choices left to move."""

from typing import ClassVar

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel
from lazymc.kernels.walker import Walker


@dataclass(frozen=True, repr=False)
class Exact(Kernel):
    """A transformed model draws all its choices afresh for each kept draw, so a step is nothing."""

    independent: ClassVar[bool] = True

    def __repr__(self) -> str:
        return "exact draws"

    def step(self, walker: Walker) -> bool:
        walker.rng.key()  # so that the next draw has other random numbers
        return True
