"""The positions and gradients of a round of warm-up: of one chain, and of all as columns."""

from array import array
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from lazymc.compiler.primitives import outlined
from lazymc.deferred import dataclass
from lazymc.density.log_density import LogDensity
from lazymc.density.partial_centring import position_of
from lazymc.kernels.hmc.inactive import own_addresses
from lazymc.kernels.hmc.mass_matrix import Metric
from lazymc.language.columns import floats, integers

CLOSE = 0.99  # in `likeness`: two such positions can share a fit
MOST_STATES, MOST_NUMBERS = 96, 1 << 19


@dataclass
class WarmupGradients:
    """Some states of a round, end to end. It takes them ever less often as it fills."""

    lengths: "array[int]" = integers()
    addresses: "array[int]" = integers()
    labels: "array[int]" = integers()
    positions: "array[float]" = floats()
    gradients: "array[float]" = floats()
    transformed: "array[float]" = floats()
    coordinates: "array[float]" = floats()
    sds: "array[float]" = floats()
    wait: int = 0

    def is_due(self) -> bool:
        self.wait -= 1
        return self.wait < 0

    @outlined
    def note(self, addresses: list[int], labels: list[int], density: LogDensity) -> None:
        self.lengths.append(len(addresses))
        self.addresses.extend(addresses)
        self.labels.extend(labels)
        self.positions.extend(density.unconstrained.position)
        self.gradients.extend(density.gradient)
        self.transformed.extend(density.unconstrained.transformed)
        self.coordinates.extend(density.unconstrained.coordinates)
        self.sds.extend(density.unconstrained.sds)
        fullness = max(len(self.lengths) / MOST_STATES, len(self.addresses) / MOST_NUMBERS)
        self.wait = int(16 ** min(fullness - 1, 10.0))


def repeats(column: Any, size: int) -> Any:
    return (column.reshape(-1, size) == column[:size]).all()


class PooledGradients:
    """A column has an item for each choice of each state. `rows` numbers their addresses."""

    def __init__(self, all_gradients: Sequence[WarmupGradients], share: float) -> None:
        """Only a last `share` of each is used."""
        columns: dict[str, list[Any]] = {part.name: [] for part in fields(WarmupGradients)[:-1]}
        for warmup_gradients in all_gradients:
            skipped = int(len(warmup_gradients.lengths) * (1 - share))
            start = sum(warmup_gradients.lengths[:skipped])
            for name, parts in columns.items():
                column = np.asarray(memoryview(getattr(warmup_gradients, name)))
                parts.append(column[skipped if name == "lengths" else start :])
        lengths, addresses, labels, *numbers = map(np.concatenate, columns.values())
        self.positions, self.gradients, self.transformed, self.coordinates, self.sds = numbers
        ends = np.cumsum([len(x) for x in columns["addresses"]]).tolist()
        self.chains = list(map(slice, [0, *ends], ends))  # the items of each
        size = lengths[0] if len(lengths) else 0
        even = size > 0 and (lengths == size).all()
        # Whether all states have the same choices, and whether the same ones are inactive too.
        self.regular = bool(even and repeats(addresses, size))
        self.steady = self.regular or bool(even and repeats(own_addresses(addresses, labels), size))
        if self.regular:
            firsts, self.rows = np.arange(size), np.tile(np.arange(size), len(lengths))
        else:
            _, firsts, self.rows = np.unique(addresses, return_index=True, return_inverse=True)
        self.addresses, self.labels = addresses[firsts], labels[firsts]
        self.counts = np.bincount(self.rows)

    def needs_inactivity(self) -> bool:
        """Whether some choice is inactive only at times. If not, all get their own addresses."""
        addresses = own_addresses(self.addresses, self.labels)
        if len(np.unique(addresses)) < len(addresses):
            return True
        self.addresses, self.labels = addresses, self.labels & ~1
        return False

    def mean(self, column: Any) -> Any:
        """For each address."""
        if self.regular:
            return self.table(column).mean(axis=0)
        return np.bincount(self.rows, column) / self.counts

    def within(self, column: Any) -> Any:
        """A column, less the mean for its address and chain."""
        column = column.copy()
        for chain in self.chains:
            part, rows = column[chain], self.rows[chain]
            if len(part) and self.regular:
                table = self.table(part)
                table -= np.ones(len(table)) @ table / len(table)  # quicker than `mean`
            elif len(part):
                part -= (np.bincount(rows, part) / np.maximum(np.bincount(rows), 1))[rows]
        return column

    def mean_product(self, one: Any, other: Any) -> Any:
        if self.regular:
            return np.einsum("ij,ij->j", self.table(one), self.table(other)) / self.counts
        return self.mean(one * other)

    def variance(self, column: Any) -> Any:
        deviations = self.within(column)
        return self.mean_product(deviations, deviations)

    def likeness(self, one: Any, other: Any) -> Any:
        """The squared correlation of two columns."""
        x, z = self.within(one), self.within(other)
        return self.mean_product(x, z) ** 2 / (self.mean_product(x, x) * self.mean_product(z, z))

    @cached_property
    def alike(self) -> Any:
        """For each address, whether its value and its coordinate are in proportion."""
        return self.likeness(self.transformed, self.coordinates) > 1 - 1e-6

    def parameterisation(self, metric: Metric) -> tuple[Any, Any]:
        """Whether a metric reads each address by coordinate; and its precisions and shifts."""
        keys = list(zip(self.addresses.tolist(), self.labels.tolist()))
        pseudos = np.array([metric.pseudo(address) for address, _ in keys])
        return np.array([metric.reads_coordinate(*key) for key in keys]), pseudos.T

    def reparameterise(self, old: Metric, new: Metric) -> Any:
        """Take new positions, and such gradients as can be had. Says which changed much."""
        (was, had_pseudos) = self.parameterisation(old)
        (now, pseudos) = self.parameterisation(new)
        rows = self.rows
        changed = (now != was) | (pseudos != had_pseudos).any(axis=0)
        changed &= np.isfinite(self.mean(self.coordinates + self.transformed))
        if not changed.any():
            return changed
        x, z = self.transformed, self.coordinates
        positions = position_of(pseudos[:, rows], x, z, self.sds)
        positions = np.where(pseudos[0, rows] > 0, positions, np.where(now[rows], z, x))
        variances = self.variance(positions)
        alike = self.likeness(positions, self.positions) > CLOSE
        rescaled = self.gradients * np.sqrt(self.variance(self.positions) / variances)[rows]
        fitted = -self.within(positions) / variances[rows]  # those of a normal
        fitted = np.where(pseudos[0, rows] > 0, -positions, fitted)  # which are then standard
        gradients = np.where(alike[rows], rescaled, fitted)
        self.positions = np.where(changed[rows], positions, self.positions)
        self.gradients = np.where(changed[rows], gradients, self.gradients)
        return changed & ~alike

    def table(self, column: Any) -> Any:
        """A column of a regular sample, as states by addresses."""
        return column.reshape(-1, len(self.addresses))
