"""Arithmetic on nodes, simplified as it is recorded. Only ever compiled.

A constant operand comes second. Constant factors are moved outwards, where they end up among the
factors of the totals and cost nothing. Logarithms cancel exponentials, and split products of
positive numbers. Probabilities that were made to sum to 1 are seen to do so.
"""

import math
from typing import Any

from lazymc.autodiff import foreign
from lazymc.autodiff.guards import SLIGHT, VAST, evident_order, is_on, order
from lazymc.autodiff.rules import NDTR, RECIPROCAL, SOFTPLUS, SQUARE, STEP
from lazymc.autodiff.tape import (
    apply,
    constant,
    detail,
    first,
    is_constant,
    known,
    op_of,
    record,
    second,
    value,
)
from lazymc.compiler.interception import (
    ADD,
    EXP,
    EXPIT,
    LOG,
    LOG1P,
    MAXIMUM,
    MULTIPLY,
    SQRT,
    SUBTRACT,
)
from lazymc.compiler.primitives import outlined


@outlined
def add(a: int, b: int) -> Any:
    if is_constant(a):
        a, b = b, a
    if is_constant(b) and not is_constant(a) and (value(b) == 0 or math.isinf(value(b))):
        return a if value(b) == 0 else b
    per = second(a)
    if op_of(a) == op_of(b) == MULTIPLY and per == second(b) and op_of(per) == RECIPROCAL:
        subtotal = add(first(a), first(b))
        if subtotal <= first(per):  # it was on the tape already, so these are shares of a total
            return multiply(subtotal, per)
    for one, other in (a, b), (b, a):  # the gaps between cumulative probabilities
        if op_of(one) == SUBTRACT and second(one) == other:
            return first(one)
        if op_of(one) == op_of(other) == SUBTRACT and second(one) == first(other):
            return subtract(first(one), second(other))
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
    if op_of(b) == RECIPROCAL and first(b) == a and known(a).factors:
        return constant(left * right)
    return scale(apply(SQUARE, a, 0) if a == b else apply(MULTIPLY, a, b), left * right)


def reciprocal(node: int) -> Any:
    inner, factor = factored(node)
    if inner != node and SLIGHT < abs(factor) < VAST:
        return scale(apply(RECIPROCAL, inner, 0), 1 / factor)
    if op_of(node) == ADD and is_one(second(node)) and op_of(first(node)) == EXP:
        return apply(EXPIT, scale(first(first(node)), -1.0), 0)
    return apply(RECIPROCAL, node, 0)


@outlined
def log(node: int) -> Any:
    inner, factor = factored(node)
    if inner != node and SLIGHT < factor < VAST:
        return add(log(inner), constant(math.log(factor)))
    op, a, b = op_of(node), first(node), second(node)
    if op == EXP:
        return a
    if op == STEP:  # where it is 0, there is a boundary
        return constant(0.0 if is_on(node) else -math.inf)
    for step, other in (a, b), (b, a):
        if op == MULTIPLY and op_of(step) == STEP and inner == node:
            return log(other) if is_on(step) else constant(-math.inf)
    if op in (EXPIT, NDTR):
        return log_tail(node, 1.0)
    if op == SUBTRACT and is_one(a) and (op_of(b) == EXPIT or op_of(b) == NDTR):
        return log_tail(b, -1.0)
    if op == ADD and is_one(b) and op_of(a) == EXP:
        return apply(SOFTPLUS, first(a), 0)
    if known(node).positive and known(a).positive:
        if op == MULTIPLY and inner == node:
            return add(log(a), log(b))
        if op in (RECIPROCAL, SQRT, SQUARE):
            return scale(log(a), -1.0 if op == RECIPROCAL else 0.5 if op == SQRT else 2.0)
    return apply(LOG, node, 0)


def is_one(node: int) -> Any:
    return is_constant(node) and value(node) == 1


def signed(node: int, sign: float) -> Any:
    """A node times 1 or -1, with the same shape for both, so that one loop serves them."""
    inner, factor = factored(node)
    return apply(MULTIPLY, inner, constant(sign * factor))


@outlined
def log_tail(node: int, sign: float) -> Any:
    """The log of an `EXPIT` or `NDTR`; or, for a sign of -1, of 1 less that."""
    if op_of(node) == EXPIT:
        return log_expit(scale(first(node), sign))
    x = signed(first(node), sign)
    chance = foreign.value_at(detail(node), value(x), 0.0, 0.0)
    return apply(LOG, record(NDTR, x, 0, 0, detail(node), chance), 0)


def log_expit(node: int) -> Any:
    return scale(apply(SOFTPLUS, signed(node, -1.0), 0), -1.0)


def log1p(node: int) -> Any:
    inner, factor = factored(node)
    if factor == -1 and (op_of(inner) == EXPIT or op_of(inner) == NDTR):
        return log_tail(inner, -1.0)
    return apply(SOFTPLUS, first(node), 0) if op_of(node) == EXP else apply(LOG1P, node, 0)


def power(a: int, b: int) -> Any:
    """`a ** b` by operations that vectorise, or -1 if that takes a call of `pow`."""
    if is_constant(b) and (value(b) == 0 or value(b) == 1 or value(b) == 2):
        return constant(1.0) if value(b) == 0 else a if value(b) == 1 else multiply(a, a)
    return apply(EXP, multiply(b, log(a)), 0) if known(a).positive else -1


@outlined
def maximum(a: int, b: int) -> Any:
    sign = evident_order(a, b)
    return apply(MAXIMUM, a, b) if sign == 0 and a != b else a if sign > 0 else b


def minimum(a: int, b: int) -> Any:
    return scale(maximum(scale(a, -1.0), scale(b, -1.0)), -1.0)
