"""The value and the derivatives of a C function on the tape. Only ever compiled."""

import math
from typing import Any

from lazymc.autodiff.derivatives import DERIVATIVES
from lazymc.autodiff.storage import SLOPE
from lazymc.compiler.interception import OPERATIONS
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.intrinsics import address_of, call_at, fixed_range, machine
from lazymc.compiler.primitives import outlined, seldom, workspace

Point = tuple[float, float, float]  # the operands, padded with zeros

ROW = 16  # the compiler takes no longer tuple as a constant
CODED = [(OPERATIONS[name], *each) for name, each in DERIVATIVES.items() if name in OPERATIONS]
TABLE: Any = tuple(tuple(CODED[i : i + ROW]) for i in range(0, len(CODED), ROW))
FIRST_STEP = 1e-3  # relative to the operand, or to 1 if that is larger
AGREEMENT = 1e-5  # of two differences, which leaves about its square after extrapolation


def value_at(address: int, a: float, b: float, c: float) -> Any:
    return machine("call", float, address, a, b, c)


def formulas() -> Any:
    """The address of `by_formula`. A kernel hands it on, so that no model has to compile that."""
    return address_of(by_formula, 0, 0, (0.0, 0.0, 0.0), 0.0)


def slope_at(table: int, op: int, address: int, which: int, point: Point, y: float) -> float:
    """The derivative by operand `which`: from the `formulas`, unless one is missing or raises."""
    slope: float = workspace(float)[SLOPE] if call_at(table, op, which, point, y) else math.nan
    return slope if slope == slope else by_differences(address, which, point)


@outlined
def by_formula(op: int, which: int, point: Point, y: float) -> None:
    workspace(float)[SLOPE] = math.nan
    for row in TABLE:
        for entry in row:
            if op == entry[0]:
                workspace(float)[SLOPE] = one_of(entry[1:], which, point, y)
                return


def one_of(formulas: Any, which: int, point: Point, y: float) -> float:
    for index in fixed_range(len(formulas)):
        if formulas[index] is not None and index == which:
            return float(formulas[index](*point[: len(formulas)], y))
    return math.nan


@seldom
def by_differences(address: int, which: int, point: Point) -> float:
    """Richardson's extrapolation of two central differences, with steps at which they agree."""
    size = abs(point[which])
    step, best, least_gap = FIRST_STEP * max(size, 1.0), math.nan, math.inf
    for _ in range(10):
        wide = difference(address, which, point, step)
        narrow = difference(address, which, point, 0.5 * step)
        gap = quotient(abs(narrow - wide), abs(narrow)) if narrow != wide else 0.0
        if gap < least_gap and (gap > 0 or best != best):  # a step lost in rounding gives 0 twice
            best, least_gap = narrow + (narrow - wide) / 3, gap
        if least_gap < AGREEMENT:
            break
        # A step that has left the domain has most likely crossed 0.
        step = step / 8 if gap == gap or size == 0 else min(step / 8, FIRST_STEP * size)
    return best


@seldom
def difference(address: int, which: int, point: Point, step: float) -> Any:
    (a, b, c), x = point, point[which]
    da, db, dc = step * (which == 0), step * (which == 1), step * (which == 2)
    rise = value_at(address, a + da, b + db, c + dc) - value_at(address, a - da, b - db, c - dc)
    return quotient(rise, (x + step) - (x - step))
