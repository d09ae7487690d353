"""What the default kernel asks of a move on the whole trace."""

from collections.abc import Sequence
from typing import ClassVar, Self

from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.base import Kernel


class Move(Kernel):
    """A kernel that learns from the states of all chains."""

    title: ClassVar[str]

    @classmethod
    def learn(cls, copies: Sequence[Self], pooled: PooledDraws) -> None:
        """Tune every chain's copy after a round of warm-up. Not compiled."""

    def ready(self) -> bool:
        """Whether it has learned enough to be of use. Not compiled."""
        return True
