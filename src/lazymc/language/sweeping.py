"""What a kernel asks of a model that can sweep its loops, and what it is told."""

from dataclasses import field

from lazymc.deferred import dataclass

# The last two are no sweeps, but proposals.
NO_SWEEP, BY_ENUMERATION, BY_STEPS, SHARES, CLUSTERS = range(5)


@dataclass
class Sweep:
    """A run that is asked for a sweep first moves the choices of each iteration by itself."""

    way: int = NO_SWEEP
    beta: float = 1.0  # the power of the weights
    reach: float = 1.0  # the usual step of a continuous choice's coordinate
    outer: bool = False  # whether to sweep the outer of two nested loops
    active: bool = False  # whether iterations are being run out of turn
    failed: bool = False  # whether some loop was left as it was
    refused: bool = False  # whether some path was left out, though its weight may be positive
    proposed: int = 0  # steps of continuous choices
    accepted: int = 0
    noting: bool = False  # whether to fill `drawn`
    drawn: dict[int, bool] = field(default_factory=dict)  # by address: whether it is a loop's

    def note(self, address: int, looped: bool = False) -> None:
        """Say that a choice has been in play."""
        if self.noting:
            self.drawn.setdefault(address, looped)
