"""A lower triangle times a vector, and a solve with one, each as one operation. Only ever compiled.

The triangle is held by rows, as `factors` leaves it.
"""

from typing import Any

from lazymc.autodiff.factors import row_of
from lazymc.autodiff.loops import accumulate, sum_of_products
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.primitives import outlined, unchecked


@outlined
@unchecked
def apply_triangle(solving: bool, lower: Any, x: Any, out: Any, size: int) -> None:
    for i in range(size):
        row = row_of(lower, i)
        if solving:
            out[i] = quotient(x[i] - sum_of_products(row, out, i), row[i])
        else:
            out[i] = sum_of_products(row, x, i + 1)


@outlined
@unchecked
def pass_back_vector(solving: bool, lower: Any, given: Any, size: int) -> None:
    """Turn the adjoints of the results into those of the vector, by the transposed operation."""
    for step in range(size):
        i = size - 1 - step if solving else step
        row = row_of(lower, i)
        own = quotient(given[i], row[i]) if solving else given[i]
        accumulate(given, -own if solving else own, row, i)
        given[i] = own if solving else own * row[i]


@outlined
@unchecked
def add_outer_product(lower: Any, sign: float, left: Any, right: Any, size: int) -> None:
    for i in range(size):
        accumulate(row_of(lower, i), sign * left[i], right, i + 1)
