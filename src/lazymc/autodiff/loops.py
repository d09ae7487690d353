"""The vector loops that replay a tape. Only ever compiled."""

from typing import Any

from lazymc.compiler.library.intrinsics import offset
from lazymc.compiler.primitives import add_in_any_order, outlined
from lazymc.deferred import dataclass

FEW = 8  # numbers, which fill the widest vector register


@dataclass(frozen=True)
class Same:
    """One number, in place of a run of them."""

    number: float

    def __getitem__(self, index: int) -> float:
        return self.number


@outlined
def fill(function: Any, out: Any, a: Any, b: Any, length: int) -> None:
    for i in range(length):
        out[i] = function(a[i], b[i])


def fill_by_vectors(function: Any, out: Any, a: Any, length: int) -> None:
    """It is quicker to work out some numbers twice than the last few one at a time."""
    whole = length if length < FEW else length & -FEW
    fill(function, out, a, Same(0.0), whole)
    if whole < length:
        fill(function, offset(out, length - FEW), offset(a, length - FEW), Same(0.0), FEW)


def copy(out: Any, source: Any, length: int) -> None:
    fill(lambda a, b: a, out, source, Same(0.0), length)


@outlined
def total_of(function: Any, a: Any, b: Any, length: int) -> float:
    total = 0.0
    for i in range(length):
        total = add_in_any_order(total, function(a[i], b[i]))
    return total


def sum_of_products(a: Any, b: Any, length: int) -> float:
    return total_of(lambda x, y: x * y, a, b, length)


@outlined
def spread(slope: Any, target: Any, given: Any, a: Any, b: Any, y: Any, length: int) -> None:
    for i in range(length):
        target[i] += given[i] * slope(a[i], b[i], y[i])


def accumulate(target: Any, factor: float, source: Any, length: int) -> None:
    spread(lambda a, b, y: a, target, source, Same(factor), Same(0.0), Same(0.0), length)
