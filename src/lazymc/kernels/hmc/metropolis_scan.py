"""A pass over the choices that NUTS leaves, for a model whose runs all make the same choices."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.base import Kernel
from lazymc.kernels.moves.one_site import shift_coordinate, shift_value
from lazymc.kernels.walker import Walker
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace, label_of

SMALLEST_REACH = 1e-4
LEAST_CHANCE = 0.125


@dataclass(repr=False)
class MetropolisScan(Kernel):
    """Each moves alone, with the other values held. Sizes vary widely, so none is tuned.

    Discrete choices that forget their values quickly are often passed over.
    """

    labels: dict[int, int] = field(default_factory=dict)  # a set: the continuous ones to move

    chances: dict[int, float] = field(default_factory=dict)  # of a visit, by address; else 1
    rows: dict[int, int] = field(default_factory=dict)  # by address
    # For each row: visits, and over them the sums of values, of their squares and of squared jumps.
    sums: list[float] = field(default_factory=list)
    tuning: bool = True

    def __repr__(self) -> str:
        return "a pass over the other choices"

    def step(self, walker: Walker) -> bool:
        moved, position, rng = False, 0, walker.rng
        while position < len(walker.current.kinds):
            address, before = walker.current.addresses[position], walker.current.values[position]
            due = self.moves(walker.current, position)
            if due and rng.uniform() < self.chances.get(address, 1.0):
                if rng.uniform() < 0.2:
                    log_ratio = shift_value(
                        walker, position, SMALLEST_REACH ** -(rng.uniform() ** 4)
                    )
                else:
                    reach = SMALLEST_REACH ** (rng.uniform() ** 2)
                    log_ratio = shift_coordinate(walker, position, reach, True)
                # A value that left the edge of its support for NUTS would never be moved back.
                if log_ratio > -math.inf and self.moves(walker.proposed, position):
                    moved = walker.decide(log_ratio) or moved
                if self.tuning and walker.current.kinds[position] == DISCRETE:
                    self.note(address, before, walker.current.values[position])
            position += 1
        return moved

    def note(self, address: int, before: float, after: float) -> None:
        row = self.rows.setdefault(address, len(self.sums))
        if row == len(self.sums):
            self.sums.extend([0.0, 0.0, 0.0, 0.0])
        for i, number in enumerate((1.0, after, after * after, (after - before) ** 2)):
            self.sums[row + i] += number

    @classmethod
    def adapt(cls, copies: Sequence[Self]) -> None:
        """Visit each choice as often as it needs, to keep up with the slowest."""
        totals: dict[int, Any] = {}
        for each in copies:
            for address, row in each.rows.items():
                totals[address] = totals.get(address, 0.0) + np.array(each.sums[row : row + 4])
        visits, values, squares, jumps = np.reshape(list(totals.values()), (-1, 4)).T
        # The visits that one takes to forget: 1 over 1 less the autocorrelation, drawn towards 2.
        needs = (2 * (squares - values**2 / visits) + 2) / (jumps + 1)
        chances = np.maximum(needs / needs.max(initial=1.0), LEAST_CHANCE)
        for each in copies:
            each.chances = dict(zip(totals, chances.tolist()))
            each.rows, each.sums = {}, []

    def freeze(self) -> None:
        self.tuning = False

    def moves(self, trace: Trace, position: int) -> bool:
        return trace.kinds[position] != CONTINUOUS or (
            len(self.labels) > 0 and label_of(trace, position) in self.labels
        )
