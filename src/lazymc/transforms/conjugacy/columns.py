"""Columns: items times arrays of numbers, which a vector of forms adds up only when it must."""

from typing import Any

import numpy as np

from lazymc.deferred import dataclass


@dataclass(frozen=True, eq=False)
class Column:
    """Stands for the flat array `items[index] * weights`. No part of it is ever changed."""

    items: list[Any]
    index: Any  # empty if all elements have the first item
    weights: Any

    def item(self, i: int) -> Any:
        return self.items[self.index[i] if len(self.index) else 0]

    def times(self, weights: Any) -> "Column":
        return Column(self.items, self.index, self.weights * weights)

    def broadcast(self, own: Any, shape: Any) -> "Column":
        """From its own shape to another."""
        index = flat(self.index.reshape(own), shape) if len(self.index) else self.index
        return Column(self.items, index, flat(self.weights.reshape(own), shape))


def constant_column(item: Any, weights: Any) -> Column:
    """One item times an array."""
    return Column([item], np.zeros(0, dtype=int), weights.astype(float).ravel())


def flat(array: Any, shape: Any) -> Any:
    """A new flat array, with the elements of one that broadcasts to a shape."""
    return array.flatten() if array.shape == shape else np.broadcast_to(array, shape).flatten()


def lanes_of(columns: list[Column], shape: Any, axis: int) -> list[Column]:
    """The parts of a matrix's columns that lie at each position along an axis."""
    lanes = []

    def lane(values: Any, j: int) -> Any:
        grid = values.reshape(shape)
        return grid[j].flatten() if axis == 0 else grid[:, j].flatten()

    for column in columns:
        for j in range(shape[axis]):
            index = lane(column.index, j) if len(column.index) else column.index
            if len(index) and (index == index[0]).all():
                lanes.append(constant_column(column.items[index[0]], lane(column.weights, j)))
            else:
                lanes.append(Column(column.items, index, lane(column.weights, j)))
    return lanes
