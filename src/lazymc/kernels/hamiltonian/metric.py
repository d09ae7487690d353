"""The mass matrix, as a linear map to positions from free numbers, near standard normal."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazymc.compiler.primitives import outlined


@dataclass(frozen=True)
class Frame:
    """The map for one trace: a stretch along each of some directions, then along each axis."""

    centres: Any
    scales: Any
    directions: Any  # orthonormal rows
    stretches: Any
    gaussian: bool  # whether the free numbers are known to be centred

    @outlined
    def stretched(self, numbers: Any, by: Any) -> Any:
        if len(by) == 0:
            return numbers
        return numbers + ((by - 1) * (self.directions @ numbers)) @ self.directions

    def position(self, free: Any) -> Any:
        return self.centres + self.scales * self.stretched(free, self.stretches)

    def free(self, position: Any) -> Any:
        return self.stretched((position - self.centres) / self.scales, 1 / self.stretches)

    def pull(self, gradient: Any) -> Any:
        """A gradient with respect to the position, as one with respect to the free numbers."""
        return self.stretched(self.scales * gradient, self.stretches)


@dataclass
class Metric:
    """What has been learned of each address. The directions are for one list, the `core`."""

    rows: dict[int, int] = field(default_factory=dict)
    centres: list[float] = field(default_factory=list)
    scales: list[float] = field(default_factory=list)
    core: list[int] = field(default_factory=list)  # its addresses have the first rows
    directions: Any = field(default_factory=lambda: np.empty((0, 0)))
    stretches: Any = field(default_factory=lambda: np.empty(0))
    gaussian: bool = False
    by_coordinate: dict[int, int] = field(default_factory=dict)  # a set of labels

    @outlined
    def frame(self, addresses: list[int]) -> Frame:
        """It depends on the addresses alone, which a trajectory does not change."""
        if addresses == self.core:
            centres, scales = np.array(self.centres), np.array(self.scales)
            size = len(addresses)
            parts = (centres[:size].copy(), scales[:size].copy(), self.directions, self.stretches)
            return Frame(*parts, self.gaussian)
        rows = [self.rows.get(address, -1) for address in addresses]
        centres = np.array([0.0 if row < 0 else self.centres[row] for row in rows])
        scales = np.array([1.0 if row < 0 else self.scales[row] for row in rows])
        return Frame(centres, scales, np.empty((0, 0)), np.empty(0), False)
