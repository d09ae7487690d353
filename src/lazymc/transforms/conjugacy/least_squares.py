"""Reduces many observations of a sum of columns to a few that say the same of its unknowns.

The elements that have the same item in every column are a regression on those items. A QR
factorisation leaves one row for each item, so `n` elements and `k` columns cost `n k^2` flops.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazymc.compiler.primitives import outlined
from lazymc.transforms.conjugacy.columns import Column
from lazymc.transforms.conjugacy.forms import Affine, is_zero, not_affine

LEAST_SQUARES = 1e-280  # of a column that can be normalised without underflow


def residuals(columns: list[Column], table: list[Any], leader: int) -> Iterator[tuple[Any, int]]:
    """Residuals with the same sum of squares as those of a group, and how many each stands for.

    The table has the group's stretch of each column's weights and then its values. It is used up.
    """
    values, items, rows = table[-1], [], []
    for j, column in enumerate(columns):
        item = column.item(leader)
        if isinstance(item, float):
            values -= item * table[j]
        elif not isinstance(item, Affine):
            not_affine()
        elif not is_zero(item):
            items.append(item)
            rows.append(table[j])
    rows.append(values)
    spare = len(values) - len(items)
    if spare > 0:
        rest = triangulate(rows)
        yield math.sqrt(rest / spare), spare
    for i in range(min(len(values), len(items))):
        residual = items[0] * float(rows[0][i]) - float(values[i])
        for j in range(1, len(items)):
            residual = residual + items[j] * float(rows[j][i])
        yield residual, 1


@outlined
def triangulate(columns: list[Any]) -> float:
    """Modified Gram-Schmidt, which is stable for least squares (Björck 1967).

    Each column then begins with its column of the triangle. Gives the squared length of the part
    of the last column that the others cannot fit.
    """
    count = len(columns) - 1
    triangle = np.zeros((count + 1, count))
    for j in range(count):
        own = columns[j]
        squares = own @ own
        if squares < LEAST_SQUARES:
            continue
        triangle[j, j] = length = math.sqrt(squares)
        for later in range(j + 1, count + 1):
            other = columns[later]
            product = own @ other
            triangle[later, j] = product / length
            other -= (product / squares) * own
    rest = float(columns[count] @ columns[count])
    for j in range(count + 1):
        columns[j][:count] = triangle[j]
    return rest
