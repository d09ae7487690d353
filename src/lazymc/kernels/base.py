"""The protocol that every kernel follows."""

import dataclasses
import math
from collections.abc import Sequence
from numbers import Real
from typing import ClassVar, Self

from lazymc.kernels.walker import Walker

Tally = tuple[str, int, int]  # the name of a move, and how often it was proposed and accepted
# A `Tally` with one of these names counts the trajectories of NUTS, and those that diverged.
DIVERGENCES = "divergent trajectories"
COVERED_DIVERGENCES = "divergent trajectories, beside moves that need no gradient"


class Kernel:
    """A Markov transition that leaves the posterior as it is.

    A subclass is a dataclass that defines `step`, which is compiled along with the library's own
    code. Each chain has its own deep copy, so a kernel may keep state in annotated fields.
    """

    independent: ClassVar[bool] = False  # whether its draws are exact, and so need no warm-up
    has_particles: ClassVar[bool] = False  # whether it is particle MCMC
    has_gradient: ClassVar[bool] = False  # whether it is NUTS, alone or within the default kernel

    def step(self, walker: Walker) -> bool:
        """Make one move, and say whether it was accepted."""
        raise NotImplementedError

    def show(self, walker: Walker) -> None:
        """In warm-up, see a state of the posterior from which no step is to be taken."""

    def begin(self, walker: Walker) -> None:
        """Get ready for a chain that has just found its first state, keeping any tuning.

        Not compiled.
        """

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        """Tune every chain's copy from what they all saw in a round of warm-up. Not compiled."""

    def settled(self) -> bool:
        """Whether the last `adapt` changed so little that warm-up may end. Not compiled."""
        return True

    def needs_tuning(self) -> bool:
        """Whether warm-up has more to do than to leave the start behind. Not compiled."""
        return True

    def freeze(self) -> None:
        """Stop adapting, and forget the counts so far: warm-up is over. Not compiled."""

    def tallies(self, proposed: int, accepted: int) -> list[Tally]:
        """The counts for each move within this kernel, given its own. Not compiled."""
        return [
            (
                repr(self) if dataclasses.is_dataclass(self) else type(self).__name__,
                proposed,
                accepted,
            )
        ]


def as_number(value: object) -> float:
    """A setting as a float; or NaN, which fails every comparison, if it is no number."""
    return float(value) if isinstance(value, Real) else math.nan


def require(ok: bool, kernel: str, name: str, value: object, wanted: str) -> None:
    """Refuse a senseless setting, by name."""
    if not ok:
        raise ValueError(f"{kernel}: `{name}` must be {wanted}, not {value!r}")
