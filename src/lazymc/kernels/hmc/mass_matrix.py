"""The mass matrix, as a map to positions from free numbers, which are near standard normal."""

import copy
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.compiler.primitives import fields_of, outlined
from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity
from lazymc.density.partial_centring import PseudoObservation
from lazymc.kernels.hmc.flow import Flow


@dataclass(frozen=True)
class LearnedCentring:
    """Groups of positions that shrink as another position grows, which is their scale parameter.

    If the data fix `mu + tau * z`, then `z` goes as `1 / tau`. This lets the product move instead,
    as it would have if the model were written centred. No scale parameter is itself in a group.
    """

    places: Any = field(default_factory=lambda: np.empty(0, np.int64))  # of the scale parameters
    pivots: Any = field(default_factory=lambda: np.empty(0))  # the usual position of each
    powers: Any = field(default_factory=lambda: np.empty((0, 0)))  # by scale parameter and position

    def exponents(self, numbers: Any) -> Any:
        """A centred number is its position, times the exponential of this."""
        return (numbers[..., self.places] - self.pivots) @ self.powers


@dataclass(frozen=True)
class MassMatrix:
    """Diagonal plus low rank, with a flow before it and centring after it."""

    centres: Any
    scales: Any
    directions: Any = field(default_factory=lambda: np.empty((0, 0)))  # orthonormal rows
    stretches: Any = field(default_factory=lambda: np.empty(0))
    centring: LearnedCentring = field(default_factory=LearnedCentring)
    gaussian: bool = False  # whether the free numbers are known to have mean 0
    flow: Flow = field(default_factory=Flow)

    @outlined
    def stretched(self, numbers: Any, by: Any) -> Any:
        if len(by) == 0:
            return numbers
        return numbers + ((by - 1) * (numbers @ self.directions.T)) @ self.directions

    def position(self, free: Any) -> Any:
        if len(self.flow.leaders):
            free = self.flow.forwards(free)
        centred = self.centres + self.scales * self.stretched(free, self.stretches)
        if len(self.centring.places):
            return centred * np.exp(-self.centring.exponents(centred))
        return centred

    def free(self, position: Any) -> Any:
        if len(self.centring.places):
            position = position * np.exp(self.centring.exponents(position))
        numbers = self.stretched((position - self.centres) / self.scales, 1 / self.stretches)
        return self.flow.backwards(numbers) if len(self.flow.leaders) else numbers

    @outlined
    def pullback(self, free: Any, position: Any, gradient: Any) -> tuple[Any, float]:
        """The gradient with respect to the free numbers, and the log of the Jacobian."""
        centring, log_jacobian = self.centring, 0.0
        if len(centring.places):
            exponents = centring.exponents(position)
            corrections = centring.powers @ (position * gradient + 1)
            gradient, log_jacobian = gradient * np.exp(-exponents), -float(exponents.sum())
            for place, correction in zip(centring.places, corrections):
                gradient[place] -= correction
        gradient = self.stretched(self.scales * gradient, self.stretches)
        if len(self.flow.leaders):
            gradient, log_slope = self.flow.pullback(free, gradient)
            log_jacobian += float(log_slope)
        return gradient, log_jacobian

    def normal(self, free: Any, position: Any, gradient: Any) -> Any:
        """The same for the gradient of a function that is no density, and so has no Jacobian."""
        jacobian_part = self.pullback(free, position, 0 * gradient)[0]
        return self.pullback(free, position, gradient)[0] - jacobian_part


@dataclass
class Metric:
    """All that warm-up learns: a mass matrix for the usual addresses, and a scale for any other."""

    core: list[int] = field(default_factory=list)
    whole: MassMatrix = field(default_factory=lambda: MassMatrix(np.empty(0), np.empty(0)))
    scales: dict[int, float] = field(default_factory=dict)  # by address, or else by ~label
    by_coordinate: dict[int, int] = field(default_factory=dict)  # 1 or 0, likewise
    precisions: dict[int, float] = field(default_factory=dict)  # of pseudo-observations, by address
    shifts: dict[int, float] = field(default_factory=dict)

    def copy(self) -> "Metric":
        """Far quicker than a deep one, for which the frozen parts have no need."""
        return Metric(*map(copy.copy, fields_of(self)))

    def pseudo(self, address: int) -> PseudoObservation:
        return self.precisions.get(address, 0.0), self.shifts.get(address, 0.0)

    def reads_coordinate(self, address: int, label: int) -> bool:
        usual = self.by_coordinate.get(~label, 1)
        return address in self.precisions or self.by_coordinate.get(address, usual) == 1

    def read(self, density: LogDensity, addresses: list[int], labels: list[int]) -> None:
        """Tell a density that has located these choices how to read each."""
        unconstrained = density.unconstrained
        choices = zip(addresses, labels, unconstrained.transformed, unconstrained.coordinates)
        density.read(
            [x != x or (z == z and self.reads_coordinate(a, b)) for a, b, x, z in choices],
            [self.pseudo(address) for address in addresses],
        )

    @outlined
    def mass_matrix(self, addresses: list[int], labels: list[int]) -> MassMatrix:
        """It depends on the addresses alone, which a trajectory does not change."""
        if addresses == self.core:
            return self.whole
        scales = [self.scales.get(a, self.scales.get(~b, 1.0)) for a, b in zip(addresses, labels)]
        return MassMatrix(np.zeros(len(addresses)), np.array(scales))
