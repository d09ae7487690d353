"""Comparisons of nodes. Only ever compiled.

The tape holds only where each comparison has the answer that it had in the recording. A guard
checks that, and asks no more than it must, so that it seldom fails.
"""

import math
from typing import Any

from lazymc.autodiff.ranges import SMALL
from lazymc.autodiff.rules import INCREASING, STEP
from lazymc.autodiff.tape import (
    apply,
    constant,
    first,
    is_constant,
    is_first_visit,
    known,
    op_of,
    record,
    second,
    value,
)
from lazymc.compiler.interception import ADD, COPYSIGN, EQUAL, LESS, MAXIMUM, MULTIPLY, SUBTRACT
from lazymc.compiler.library.intrinsics import require
from lazymc.compiler.primitives import outlined

# A node is taken never to reach these, so the many checks against overflow need no guards.
VAST, SLIGHT = 1e100, 1e-100


def side_of(node: int, number: float) -> int:
    """1 if a node is always above a number, -1 if it is always below, and otherwise 0."""
    own = known(node)
    if abs(number) >= VAST:
        return -1 if number > 0 else 1
    if own.sign * number < 0 or (own.factors and own.sign * number <= SLIGHT):
        return own.sign
    return -own.sign if own.size == SMALL and own.sign * number >= 1 else 0


def evident_order(a: int, b: int) -> int:
    """The sign of `a - b`, or 0 if that may change."""
    if is_constant(a) and not is_constant(b):
        return -side_of(b, value(a))
    return side_of(a, value(b)) if is_constant(b) and not is_constant(a) else 0


@outlined
def order(a: int, b: int) -> int:
    """The sign of `a - b`. The tape holds only where that stays the same."""
    sign, x, y = evident_order(a, b), value(a), value(b)
    if sign != 0 or a == b:
        return sign
    require(x == x and y == y)
    if x > y:
        record(LESS, b, a, 0, 0, 0.0)
        return 1
    record(LESS if x < y else EQUAL, a, b, 0, 0, 0.0)
    return -int(x < y)


def is_equal(a: int, b: int) -> bool:
    """If they differ, either may become the greater."""
    if value(a) != value(b) and evident_order(a, b) == 0:
        a, b = apply(COPYSIGN, apply(SUBTRACT, a, b), constant(1.0)), 0
    return order(a, b) == 0


@outlined
def is_less(a: int, b: int) -> bool:
    """If it is not, a node may come to equal a constant, as a probability does by rounding."""
    if value(a) >= value(b) and evident_order(a, b) == 0:
        greater, smaller = causes(a, b)
        if value(greater) > value(smaller):
            a, b = greater, smaller
        if is_constant(a) and is_constant(b):
            return False
        if is_constant(b):
            b = constant(math.nextafter(value(b), -math.inf))
        elif is_constant(a):
            a = constant(math.nextafter(value(a), math.inf))
    elif value(a) < value(b) and evident_order(a, b) == 0:
        if is_constant(a) and op_of(b) == MULTIPLY and is_minus_one(second(b)):  # as a minimum is
            a, b = first(b), constant(-value(a))
        # One loop can test all the items. A running maximum gives each of them up only once.
        while op_of(a) == MAXIMUM and is_first_visit(a):
            order(second(a), b)
            a = first(a)
    return order(a, b) < 0


def opposite(step: int) -> Any:
    """Of a `STEP`. As a difference from 1, a large factor of it would cancel in a sum."""
    return first(step) if is_opposite(step) else apply(STEP, step, constant(0.5))


def is_opposite(step: int) -> Any:
    return op_of(first(step)) == STEP and is_constant(second(step)) and value(second(step)) == 0.5


def is_on(step: int) -> bool:
    """Whether a `STEP` is 1. The guard is on its operands, whose gradients show the boundary."""
    reverse = bool(is_opposite(step))
    step = first(step) if reverse else step
    a, b = first(step), second(step)
    if math.isnan(value(a)) or math.isnan(value(b)):
        a, b = constant(0.5), step
    return is_less(a, b) != reverse


def is_minus_one(node: int) -> Any:
    return is_constant(node) and value(node) == -1


@outlined
def causes(a: int, b: int) -> tuple[Any, Any]:
    """Two nodes that are in order only if these are, found by taking off what is done to both.

    Of `expit(eta - low) - expit(eta - high)` and 0 they are `high` and `low`, which all rows share.
    """
    if op_of(a) == SUBTRACT and is_constant(b) and value(b) == 0:
        a, b = first(a), second(a)
    while (op := op_of(a)) == op_of(b):
        x, y, slope = first(a), first(b), int(op in INCREASING)
        if (op in (ADD, SUBTRACT, MULTIPLY)) and (x == y or second(a) == second(b)):
            shared, slope = second(a), 1
            if x == y:
                shared, x, y, slope = x, second(a), second(b), -1 if op == SUBTRACT else 1
            slope = known(shared).sign if op == MULTIPLY else slope
        if slope == 0:
            break
        a, b = (x, y) if slope > 0 else (y, x)
    return a, b
