"""Decides whether trajectories are reflected at the boundaries that conditions set.

Where a guard of the tape fails, the model is run again, which shows a branch or a boundary.
That is dear. So if warm-up meets no branch, most trajectories are *confined*: they take every guard
for a boundary. All positions at which the guards hold have the same tape, so that keeps the
posterior too, and the other trajectories can still cross.
"""

from collections.abc import Sequence

from lazymc.deferred import dataclass

UNCONFINED = 1 / 8
WALLED = 0.02  # the share of trajectories that may meet a boundary before anything is done
FAILING = 0.1  # the share that may end there in spite of reflection
FEW_STOPS = 2


@dataclass
class Boundaries:
    reflecting: bool = False
    branching: bool = False  # whether the last round had `crossings`
    # Trajectories of this round:
    stops: int = 0  # that ended at a boundary
    bounces: int = 0  # that were reflected, and did not
    crossings: int = 0  # that went on under another tape

    def call_for_reflection(self, trajectories: int) -> bool:
        if self.reflecting:
            return self.bounces > 0 and self.stops < max(self.bounces, FAILING * trajectories)
        return self.stops > max(WALLED * trajectories, FEW_STOPS)

    @staticmethod
    def total(copies: Sequence["Boundaries"], first: bool) -> "Boundaries":
        """The `first` round is too wild to show whether reflection works."""
        stops, bounces, crossings = map(
            sum, zip(*((x.stops, x.bounces, x.crossings) for x in copies))
        )
        if first:
            return Boundaries(False, False, stops + bounces, 0, crossings)
        return Boundaries(copies[0].reflecting, False, stops, bounces, crossings)
