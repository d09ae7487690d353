"""Arithmetic on nodes, simplified as it is recorded. Only ever compiled.

A constant operand comes second. Constant factors are moved outwards, where they end up among the
factors of the totals and cost nothing. Logarithms cancel exponentials.
"""

import math
from typing import Any

from lazymc.autodiff import rules
from lazymc.autodiff.rules import SOFTPLUS
from lazymc.autodiff.tape import (
    apply,
    constant,
    first,
    is_constant,
    op_of,
    record,
    second,
    value,
)
from lazymc.compiler.interception import (
    ADD,
    EQUAL,
    EXP,
    EXPIT,
    LESS,
    LOG,
    LOG1P,
    MAXIMUM,
    MULTIPLY,
    SQRT,
    SUBTRACT,
)
from lazymc.compiler.library.intrinsics import require
from lazymc.compiler.primitives import outlined

# A node is taken never to reach these, so the many checks against overflow need no guards.
VAST, SLIGHT = 1e100, 1e-100
DEEPEST = 5  # operations, in the search for a sign


@outlined
def add(a: int, b: int) -> Any:
    if is_constant(a):
        a, b = b, a
    if is_constant(b) and not is_constant(a) and (value(b) == 0 or math.isinf(value(b))):
        return a if value(b) == 0 else b
    return apply(ADD, a, b)


def subtract(a: int, b: int) -> Any:
    if is_constant(b):
        return add(a, constant(-value(b)))
    return a if is_constant(a) and math.isinf(value(a)) else apply(SUBTRACT, a, b)


def factored(node: int) -> tuple[int, float]:
    """A node as another, times a number."""
    if op_of(node) == MULTIPLY and is_constant(second(node)):
        return first(node), value(second(node))
    return node, 1.0


@outlined
def scale(node: int, factor: float) -> Any:
    if math.isinf(factor) and not is_constant(node):  # as for a power of a probability of 0
        return constant(factor * order(node, constant(0.0)))
    node, inner = factored(node)
    factor *= inner
    if factor == 0 or factor == 1:
        return node if factor == 1 else constant(0.0)
    return apply(MULTIPLY, node, constant(factor))


@outlined
def multiply(a: int, b: int) -> Any:
    if is_constant(a) or is_constant(b):
        return scale(b, value(a)) if is_constant(a) else scale(a, value(b))
    (a, left), (b, right) = factored(a), factored(b)
    return scale(apply(rules.SQUARE, a, 0) if a == b else apply(MULTIPLY, a, b), left * right)


def reciprocal(node: int) -> Any:
    inner, factor = factored(node)
    if inner != node and SLIGHT < abs(factor) < VAST:
        return scale(apply(rules.RECIPROCAL, inner, 0), 1 / factor)
    plus_one = op_of(node) == ADD and is_constant(second(node)) and value(second(node)) == 1
    if plus_one and op_of(first(node)) == EXP:
        return apply(EXPIT, scale(first(first(node)), -1.0), 0)
    return apply(rules.RECIPROCAL, node, 0)


def log(node: int) -> Any:
    inner, factor = factored(node)
    if inner != node and SLIGHT < factor < VAST:
        return add(log(inner), constant(math.log(factor)))
    if op_of(node) == EXPIT:
        return log_expit(first(node))
    return first(node) if op_of(node) == EXP else apply(LOG, node, 0)


def log_expit(node: int) -> Any:
    return scale(apply(SOFTPLUS, scale(node, -1.0), 0), -1.0)


def log1p(node: int) -> Any:
    inner, factor = factored(node)
    if op_of(inner) == EXPIT and factor == -1:
        return scale(apply(SOFTPLUS, first(inner), 0), -1.0)
    return apply(SOFTPLUS, first(node), 0) if op_of(node) == EXP else apply(LOG1P, node, 0)


@outlined
def maximum(a: int, b: int) -> Any:
    known = evident_order(a, b)
    return apply(MAXIMUM, a, b) if known == 0 else a if known > 0 else b


def minimum(a: int, b: int) -> Any:
    return scale(maximum(scale(a, -1.0), scale(b, -1.0)), -1.0)


@outlined
def least_sign(node: int, depth: int) -> int:
    """1 if a node is always positive, 0 if it is never negative, and otherwise -1."""
    op = op_of(node)
    if op == rules.CONSTANT:
        return int(value(node) > 0) - int(not value(node) >= 0)
    if op in (EXP, EXPIT):
        return 1
    if depth == 0 or op not in (ADD, MULTIPLY, rules.SQUARE, SQRT, rules.RECIPROCAL):
        return -1
    a = least_sign(first(node), depth - 1)
    if op in (ADD, MULTIPLY):
        b = least_sign(second(node), depth - 1)
        return max(a, b) if op == ADD and min(a, b) == 0 else min(a, b)
    return a if op == rules.RECIPROCAL else max(a, 0)


def side_of(node: int, number: float) -> int:
    """1 if a node is always above a number, -1 if it is always below, and otherwise 0."""
    node, factor = factored(node)
    if abs(factor) != 1 and number != 0:
        node, factor = 0, 1.0
    factor = math.copysign(1.0, factor)
    op, number = op_of(node), number * factor
    if number <= -VAST or (number <= SLIGHT and least_sign(node, DEEPEST) > 0):
        return int(factor)
    return -int(factor) if number >= (1.0 if op == EXPIT else VAST) else 0


def evident_order(a: int, b: int) -> int:
    """The sign of `a - b`, or 0 if that may change."""
    if is_constant(a) and not is_constant(b):
        return -side_of(b, value(a))
    return side_of(a, value(b)) if is_constant(b) and not is_constant(a) else 0


@outlined
def order(a: int, b: int) -> int:
    """The sign of `a - b`. The tape holds only where that stays the same."""
    known, x, y = evident_order(a, b), value(a), value(b)
    if known != 0 or a == b:
        return known
    require(x == x and y == y)
    if x > y:
        record(LESS, b, a, 0, 0, 0.0)
        return 1
    record(LESS if x < y else EQUAL, a, b, 0, 0, 0.0)
    return -int(x < y)
