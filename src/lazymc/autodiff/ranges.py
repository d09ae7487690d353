"""What an expression shows of its value wherever it is worked out: its sign, and a rough size.

These hold for real numbers. Floats may still underflow to 0 or round to 1, far from any posterior.
A comparison that a range decides needs no guard.
"""

import math

from lazymc.autodiff.rules import (
    CONSTANT,
    DOT,
    ELEMENTARY,
    INPUT,
    LIST,
    LOG_NDTR,
    NDTR,
    RECIPROCAL,
    SOFTPLUS,
    SQUARE,
    STEP,
)
from lazymc.compiler.interception import (
    ADD,
    COPYSIGN,
    EXP,
    EXPIT,
    LOG,
    LOG1P,
    MAXIMUM,
    MULTIPLY,
    SQRT,
    SUBTRACT,
)
from lazymc.deferred import dataclass

ANY, SMALL, ONE, LARGE = range(4)  # sizes: unknown, below 1, exactly 1, and above 1
MOST_FACTORS = 8  # a longer product may well underflow, so it counts as possibly 0
MILD = 1e12  # so does any product with a constant beyond this, or its reciprocal


@dataclass(frozen=True)
class Range:
    sign: int = 0  # 1 if never negative, -1 if never positive, and otherwise 0
    factors: int = 0  # if it has a sign and is never 0: of how many numbers it is the product
    size: int = ANY  # of its absolute value, if it is never 0

    @property
    def positive(self) -> bool:
        return self.sign > 0 and self.factors > 0

    @property
    def bits(self) -> int:
        return (self.sign + 1) | self.size << 2 | self.factors << 4


def from_bits(bits: int) -> Range:
    return Range((bits & 3) - 1, bits >> 4 & 15, bits >> 2 & 3)


def range_of(op: int, a: Range, b: Range, value: float) -> Range:
    """That of a node, from those of its operands. Only a constant goes by its value."""
    if op == CONSTANT:
        sign, size = int(value >= 0) - int(value < 0), abs(value)
        level = ONE if size == 1 else LARGE if size > 1 else SMALL if size > 0 else ANY
        return Range(sign, 1 if 1 / MILD < size < MILD else MOST_FACTORS * (size > 0), level)
    if op in (ADD, SUBTRACT):
        return of_sum(a, Range(b.sign if op == ADD else -b.sign, b.factors, b.size))
    if op in (MULTIPLY, SQUARE):
        return of_product(a, b) if op == MULTIPLY else of_product(absolute(a), absolute(a))
    if op == EXP:
        return Range(1, 1, ANY if a.factors == 0 else LARGE if a.sign > 0 else SMALL)
    if op in (EXPIT, NDTR, SOFTPLUS):
        return Range(1, 1, ANY if op == SOFTPLUS else SMALL)
    if op == SQRT or (op == COPYSIGN and b.positive):
        return absolute(a)
    if op == RECIPROCAL:
        return Range(a.sign, a.factors, SMALL + LARGE - a.size if a.size else ANY)
    if op == LOG and a.positive and a.size in (SMALL, LARGE):
        return Range(1 if a.size == LARGE else -1, 1)
    if op == STEP:
        return Range(1)
    if op == LOG_NDTR:
        return Range(-1, 1)
    if op == LOG1P:
        return Range(a.sign, a.factors)
    if op == MAXIMUM and max(a.sign, b.sign) > 0:
        return Range(1, int(a.positive or b.positive))
    return Range()


def is_partial(op: int, a: Range, value: float) -> bool:
    """Whether an operation may fail to be finite where its operands are of ordinary size."""
    if op == CONSTANT:
        return not math.isfinite(value)
    if op in (LOG, RECIPROCAL):
        return not a.positive
    if op == EXP:
        return a.sign >= 0
    if op in (SQRT, LOG1P):
        return a.sign <= 0
    return not (op in ELEMENTARY or op in (INPUT, LIST, DOT, NDTR, LOG_NDTR))


def absolute(a: Range) -> Range:
    return Range(1, a.factors, a.size)


def of_sum(a: Range, b: Range) -> Range:
    if a.size < b.size:
        a, b = b, a
    if a.sign == b.sign:
        factors = min(a.factors, b.factors) or max(a.factors, b.factors)
        return Range(a.sign, factors, LARGE if a.size >= ONE and b.factors else ANY)
    if a.size >= ONE and b.size == SMALL:  # as for the complement of a probability
        return Range(a.sign, 1, SMALL if a.size == ONE else ANY)
    return Range()


def of_product(a: Range, b: Range) -> Range:
    factors = a.factors + b.factors - int(a.size == ONE or b.size == ONE)
    if a.factors == 0 or b.factors == 0 or factors > MOST_FACTORS:
        return Range(a.sign * b.sign)
    size = a.size if b.size == ONE or a.size == b.size else b.size if a.size == ONE else ANY
    return Range(a.sign * b.sign, factors, size)
