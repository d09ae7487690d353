"""The mass matrix, as a map to positions from free numbers, which are near standard normal."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazymc.compiler.primitives import fields_of, outlined
from lazymc.density.partial_centring import PseudoObservation


@dataclass(frozen=True)
class LearnedCentring:
    """Groups of positions that shrink as another position grows, which is their hub.

    If the data fix `mu + tau * z`, then `z` goes as `1 / tau`. A tether lets the product
    move instead, as it would have if the model were written centred. No hub is itself tethered.
    """

    scale_parameters: Any = field(default_factory=lambda: np.empty(0, np.int64))
    pivots: Any = field(default_factory=lambda: np.empty(0))  # the usual position of each hub
    powers: Any = field(default_factory=lambda: np.empty((0, 0)))  # by hub and position

    def exponents(self, numbers: Any) -> Any:
        """A loose number is its position, times the exponential of this."""
        return (numbers[..., self.scale_parameters] - self.pivots) @ self.powers


@dataclass(frozen=True)
class MassMatrix:
    """The map for one trace: stretches along some directions, then along the axes; then tethers."""

    centres: Any
    scales: Any
    directions: Any = field(default_factory=lambda: np.empty((0, 0)))  # orthonormal rows
    stretches: Any = field(default_factory=lambda: np.empty(0))
    centrings: LearnedCentring = field(default_factory=LearnedCentring)
    gaussian: bool = False  # whether the free numbers are known to be centred

    @outlined
    def stretched(self, numbers: Any, by: Any) -> Any:
        if len(by) == 0:
            return numbers
        return numbers + ((by - 1) * (self.directions @ numbers)) @ self.directions

    def position(self, free: Any) -> Any:
        loose = self.centres + self.scales * self.stretched(free, self.stretches)
        return (
            loose * np.exp(-self.centrings.exponents(loose))
            if len(self.centrings.scale_parameters)
            else loose
        )

    def free(self, position: Any) -> Any:
        if len(self.centrings.scale_parameters):
            position = position * np.exp(self.centrings.exponents(position))
        return self.stretched((position - self.centres) / self.scales, 1 / self.stretches)

    def pullback(self, position: Any, gradient: Any) -> tuple[Any, float]:
        """The gradient with respect to the free numbers, and the log of the Jacobian."""
        centrings, log_jacobian = self.centrings, 0.0
        if len(centrings.scale_parameters):
            exponents, drags = (
                centrings.exponents(position),
                centrings.powers @ (position * gradient + 1),
            )
            gradient, log_jacobian = gradient * np.exp(-exponents), -float(exponents.sum())
            for scale_parameter, drag in zip(centrings.scale_parameters, drags):
                gradient[scale_parameter] -= drag
        return self.stretched(self.scales * gradient, self.stretches), log_jacobian


@dataclass
class Metric:
    """What has been learned: a whole frame for one list of addresses, and a scale for each."""

    core: list[int] = field(default_factory=list)
    whole: MassMatrix = field(default_factory=lambda: MassMatrix(np.empty(0), np.empty(0)))
    scales: dict[int, float] = field(default_factory=dict)  # by address, or else by ~label
    by_coordinate: dict[int, int] = field(default_factory=dict)  # 1 or 0, likewise
    precisions: dict[int, float] = field(default_factory=dict)  # of the guides, by address
    shifts: dict[int, float] = field(default_factory=dict)

    def copy(self) -> "Metric":
        """Far quicker than a deep one, for which the frozen parts have no need."""
        return Metric(*map(copy.copy, fields_of(self)))

    def pseudo(self, address: int) -> PseudoObservation:
        return self.precisions.get(address, 0.0), self.shifts.get(address, 0.0)

    def reads_coordinate(self, address: int, label: int) -> bool:
        usual = self.by_coordinate.get(~label, 1)
        return address in self.precisions or self.by_coordinate.get(address, usual) == 1

    @outlined
    def mass_matrix(self, addresses: list[int], labels: list[int]) -> MassMatrix:
        """It depends on the addresses alone, which a trajectory does not change."""
        if addresses == self.core:
            return self.whole
        scales = [self.scales.get(a, self.scales.get(~b, 1.0)) for a, b in zip(addresses, labels)]
        return MassMatrix(np.zeros(len(addresses)), np.array(scales))
