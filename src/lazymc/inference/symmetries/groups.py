"""Groups of transformations of a run's choices. Each has a Jacobian of 1.

They act on a `Table`: for each column, its values in some draws that have equally many.
"""

import math
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix, scramble
from lazymc.deferred import dataclass

Floats = NDArray[np.float64]
Orders = NDArray[np.intp]  # draws by parts: the old part that comes to each place
Table = dict[int, Floats]  # draws by choices, for each column


@dataclass(frozen=True)
class Axis:
    """Parts that lie along an axis of a column; or along two, as in a transition matrix.

    Several columns are stacked, and are then a part each. `spare` items along the axis are no
    parts, and `first` of those come before the parts.
    """

    columns: tuple[int, ...]
    shape: tuple[int, ...]  # in one run; the length of `axes` may differ in others
    axes: tuple[int, ...]
    spare: int = 0
    first: int = 0

    def count(self, table: Table) -> int:
        """The number of parts, or 0 if the columns do not have this form."""
        sizes = [table[column].shape[1] if column in table else 0 for column in self.columns]
        rest = math.prod(n for axis, n in enumerate(self.shape) if axis not in self.axes)
        length = round((sum(sizes) / rest) ** (1 / len(self.axes)))
        fits = min(sizes) == max(sizes) and rest * length ** len(self.axes) == sum(sizes)
        return max(length - self.spare, 0) if fits else 0

    def block(self, table: Table) -> Floats:
        """A copy of the values, with an axis for the draws before the others."""
        length = self.count(table) + self.spare
        shape = [length if axis in self.axes else n for axis, n in enumerate(self.shape)]
        return np.hstack([table[column] for column in self.columns]).reshape(-1, *shape)

    def along(self, axis: int, items: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
        """An item for each part, among `others` for the whole axis, to broadcast with a block."""
        whole = np.tile(others, (len(items), 1))
        whole[:, self.first : self.first + items.shape[1]] = items
        return whole.reshape(len(items), *(-1 if i == axis else 1 for i in range(len(self.shape))))

    def written(self, table: Table, block: Floats) -> Table:
        pieces = np.hsplit(block.reshape(len(block), -1), len(self.columns))
        return table | dict(zip(self.columns, pieces))

    def permuted(self, table: Table, orders: Orders) -> Table:
        block, places = self.block(table), np.arange(orders.shape[1] + self.spare)
        for axis in self.axes:
            sources = self.along(axis, orders + self.first, places)
            block = np.take_along_axis(block, sources, axis + 1)
        return self.written(table, block)

    def flipped(self, table: Table, signs: Floats) -> Table:
        block = self.block(table)
        for axis in self.axes:
            block *= self.along(axis, signs, np.ones(signs.shape[1] + self.spare))
        return self.written(table, block)

    def parts(self, table: Table) -> Floats:
        """Draws by parts by their values. Of a matrix that has the diagonal."""
        block, axes = self.block(table), [axis + 1 for axis in self.axes]
        block, axis = (block.diagonal(0, *axes), -1) if axes[1:] else (block, axes[0])
        own = np.moveaxis(block, axis, 1)[:, self.first : self.first + self.count(table)]
        return own.reshape(*own.shape[:2], -1)


@dataclass(frozen=True)
class Labels:
    """A discrete column whose values, from `first` on, name the parts."""

    columns: tuple[int]
    first: int

    def permuted(self, table: Table, orders: Orders) -> Table:
        if (values := table.get(self.columns[0])) is None:
            return table
        old = (values - self.first).astype(np.intp)
        known = old.clip(0, orders.shape[1] - 1)
        new = np.take_along_axis(np.argsort(orders, axis=1), known, 1) + self.first
        return table | {self.columns[0]: np.where(old == known, new, values)}


@dataclass(frozen=True)
class Reflection:
    """A column that is mirrored when two parts swap, as the share of one of them is."""

    columns: tuple[int]
    centre: float

    def permuted(self, table: Table, orders: Orders) -> Table:
        if (values := table.get(self.columns[0])) is None:
            return table
        mirrored = 2 * self.centre - values
        return table | {self.columns[0]: np.where(orders[:, :1] == 1, mirrored, values)}


Action = Axis | Labels | Reflection


@dataclass(frozen=True)
class Permutations:
    """Every order of some parts. With reflections alone, its two elements are two signs."""

    actions: tuple[Action, ...]
    usual: int  # the number of parts, unless an `Axis` shows another

    @property
    def is_sign(self) -> bool:
        return all(isinstance(action, Reflection) for action in self.actions)

    def count(self, table: Table) -> int:
        """The number of parts in some draws, or 0 if the group does not act on them."""
        counts = {x.count(table) for x in self.actions if isinstance(x, Axis)} or {self.usual}
        if any(isinstance(action, Reflection) for action in self.actions):
            counts.add(2)
        present = any(action.columns[0] in table for action in self.actions)
        return counts.pop() if present and len(counts) == 1 and min(counts) > 1 else 0

    def element(self, scores: Floats) -> Orders:
        """The element that sorts some scores. For independent ones it is uniform."""
        return np.argsort(scores, axis=1)

    def example(self, count: int) -> Orders:
        """An element that moves every part."""
        return np.roll(np.arange(count), 1)[None]

    def applied(self, table: Table, orders: Orders) -> Table:
        for action in self.actions:
            table = action.permuted(table, orders)
        return table


@dataclass(frozen=True)
class Flips:
    """A sign for each part, as each factor has, with its loadings."""

    actions: tuple[Axis, ...]
    is_sign: bool = field(default=True, init=False)

    def count(self, table: Table) -> int:
        counts = {action.count(table) for action in self.actions}
        return counts.pop() if len(counts) == 1 else 0

    def element(self, scores: Floats) -> Floats:
        """The signs of some scores. For independent, symmetric ones it is uniform."""
        return np.where(scores < 0, -1.0, 1.0)

    def example(self, count: int) -> Floats:
        return np.where(np.arange(count) == 0, -1.0, 1.0)[None]

    def applied(self, table: Table, signs: Floats) -> Table:
        for action in self.actions:
            table = action.flipped(table, signs)
        return table


Group = Permutations | Flips


def columns_of(group: Group) -> set[int]:
    return {column for action in group.actions for column in action.columns}


def shuffled(table: Table, groups: list[Group], keys: NDArray[np.uint64]) -> Table:
    """Each draw under a random element of each group, which the draw's key decides."""
    for number, group in enumerate(groups):
        if count := group.count(table):
            own: Any = scramble(mix(keys[:, None], number))  # type: ignore[arg-type]
            bits: Any = scramble(mix(own, np.arange(count, dtype=np.uint64)))  # type: ignore[arg-type]
            element: Any = group.element(bits / 2.0**63 - 0.5)
            table = group.applied(table, element)
    return table
