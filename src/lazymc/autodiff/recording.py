"""The hook that puts a model's operations on the tape. Only ever compiled.

Each continuous choice is given to the model as a token that names its node, and so is all that the
model works out from it. A comparison gives a plain answer, and leaves a guard on the tape.
"""

import math
from typing import Any

from lazymc.autodiff import algebra, foreign, rules, storage, tape
from lazymc.autodiff.algebra import add, multiply, scale
from lazymc.autodiff.guards import is_equal, is_less, order
from lazymc.autodiff.storage import counters
from lazymc.autodiff.tape import apply, constant, node_of, number_of, record, value
from lazymc.compiler import interception as ops
from lazymc.compiler.interception import direct, is_token
from lazymc.compiler.library.intrinsics import machine, require

COMPARISONS = (ops.LESS, ops.EQUAL, ops.GREATER, ops.AT_LEAST, ops.UNEQUAL, ops.AT_MOST)
ROUNDINGS = (ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND)


@direct
def begin(recording: bool) -> None:
    counters()[storage.RECORDING] = int(recording)
    tape.clear()


@direct
def new_input(index: int, number: float) -> Any:
    return number_of(record(rules.INPUT, 0, 0, 0, index, number))


@direct
def add_output(index: int, number: float, choice: float) -> None:
    """The number that a move is to hold for a choice, whose value is taken to be finite."""
    tape.declare_safe(node_of(choice))
    record(rules.OUTPUT, node_of(number), 0, 0, index, 0.0)


@direct
def finish(log_weight: float, log_prior: float) -> None:
    counters()[storage.WEIGHT_ROOT] = node_of(log_weight)
    counters()[storage.PRIOR_ROOT] = node_of(log_prior)


@direct
def hook(op: int, address: int, x: float, y: float, z: float) -> float:
    if op == ops.LEAVE:
        storage.insist(not counters()[storage.RECORDING])
        return 0.0
    if op != ops.COPYSIGN and (is_missing(x) or is_missing(y) or is_missing(z)):
        # The model must be able to tell that the result is NaN.
        return float(op == ops.UNEQUAL) if op in COMPARISONS else math.nan
    a, b = node_of(x), node_of(y)
    if op in COMPARISONS:
        return float(compare(op, a, b))
    if op in ROUNDINGS:
        return rounded(op, a)
    if op == ops.REVEAL:
        order(a, constant(value(a)))
        return float(value(a))
    if op == ops.MULTIPLY_ADD:
        return float(number_of(add(multiply(a, b), node_of(z))))
    if not rules.is_foreign(op):
        return float(number_of(arithmetic(op, a, b)))
    if op == rules.POW and (node := algebra.power(a, b)) >= 0:
        return float(number_of(node))
    c = node_of(z)
    result = foreign.value_at(address, value(a), value(b), value(c))
    return float(number_of(record(op, a, b, c, address, result)))


def is_missing(number: float) -> bool:
    return number != number and not is_token(number)


def arithmetic(op: int, a: int, b: int) -> Any:
    """The node of an operation, in terms of those that have `RULES`."""
    match op:
        case ops.ADD:
            return add(a, b)
        case ops.MULTIPLY:
            return multiply(a, b)
        case ops.SUBTRACT:
            return algebra.subtract(a, b)
        case ops.DIVIDE:
            return multiply(a, algebra.reciprocal(b))
        case ops.NEGATE:
            return scale(a, -1.0)
        case ops.ABS:
            return apply(ops.COPYSIGN, a, constant(1.0))
        case ops.LOG:
            return algebra.log(a)
        case ops.LOG1P:
            return algebra.log1p(a)
        case ops.LOG_EXPIT:
            return algebra.log_expit(a)
        case ops.TANH:
            return add(scale(apply(ops.EXPIT, scale(a, 2.0), 0), 2.0), constant(-1.0))
        case ops.MAXIMUM:
            return algebra.maximum(a, b)
        case ops.MINIMUM:
            return algebra.minimum(a, b)
        case ops.REMAINDER:
            turns = rounded(ops.TRUNC, multiply(a, algebra.reciprocal(b)))
            return algebra.subtract(a, scale(b, turns))
    require(op in rules.ELEMENTARY)
    return apply(op, a, 0 if op in rules.UNARY else b)


def compare(op: int, a: int, b: int) -> bool:
    if op in (ops.EQUAL, ops.UNEQUAL):
        return is_equal(a, b) == (op == ops.EQUAL)
    if op in (ops.GREATER, ops.AT_MOST):
        a, b = b, a
    return is_less(a, b) == (op in (ops.LESS, ops.GREATER))


def rounded(op: int, node: int) -> float:
    """A whole number, with guards on the interval that rounds to it."""
    x = value(node)
    require(math.isfinite(x))
    if op == ops.ROUND:
        whole = machine("roundeven", float, x)
        low = whole - 0.5
    else:
        low = machine("floor", float, x)
        whole = low + float(x != low and (op == ops.CEIL or (op == ops.TRUNC and x < 0)))
    order(node, constant(low))
    order(node, constant(low + 1))
    return float(whole)
