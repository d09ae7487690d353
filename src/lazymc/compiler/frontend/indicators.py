"""Comparisons that only choose between numbers, as in `np.where(x > k, a, b)` or `(x > k) * a`.

In an intercepted program they give floats, 1 or 0, which may be tokens. A hook can then follow
both outcomes, which it cannot do for a bool.
"""

import ast

import numpy as np

from lazymc.compiler.frontend import allocation, calls, expressions, operators
from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.library.arrays import indicators
from lazymc.compiler.types import FLOAT, INT, is_struct, widened

# Whether `left < right` is to have its sides swapped, and its answer reversed.
ORDERS = {
    **{ast.Lt: (False, False), ast.Gt: (True, False)},
    **{ast.LtE: (True, True), ast.GtE: (False, True)},
}


def is_candidate(b: Builder, node: ast.expr) -> bool:
    ordering = isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in ORDERS
    return ordering and bool(b.program.substitutes) and not b.routine.ours


def kind_of(b: Builder, value: Value) -> type | None:
    """Of a number, or of the numbers in a plain array."""
    plain = is_struct(value.type, np.ndarray) and value.type.names == (
        "_items",
        "shape",
        "_strides",
    )
    return (
        allocation.alike(b, [value.type])[0]
        if plain or widened(value.type) in (INT, FLOAT)
        else None
    )


def outcome(b: Builder, node: ast.expr) -> tuple[Value, bool]:
    """The value of a candidate, and whether that is in floats."""
    assert isinstance(node, ast.Compare)
    sides = [expressions.evaluate(b, side) for side in (node.left, *node.comparators)]
    b.at(node)
    kinds = [kind_of(b, side) for side in sides]
    if None in kinds or float not in kinds:
        return expressions.relation(b, node.ops[0], *sides), False
    swapped, reverse = ORDERS[type(node.ops[0])]
    given = [*sides[:: -1 if swapped else 1], literal(reverse)]
    return calls.call(b, literal(indicators.below), given), True


def as_bools(b: Builder, value: Value) -> Value:
    return operators.binary(b, expressions.OPERATORS[ast.Gt], value, literal(0.5))


def product(b: Builder, node: ast.BinOp) -> Value | None:
    """The value of a product, if a comparison is one of its factors."""
    marks = [is_candidate(b, side) for side in (node.left, node.right)]
    if not isinstance(node.op, ast.Mult) or sum(marks) != 1:
        return None
    sides = [
        outcome(b, side) if marked else (expressions.evaluate(b, side), False)
        for side, marked in zip((node.left, node.right), marks)
    ]
    b.at(node)
    real = kind_of(b, sides[marks.index(False)][0]) is float
    left, right = (as_bools(b, value) if floats and not real else value for value, floats in sides)
    return operators.binary(b, expressions.OPERATORS[ast.Mult], left, right)


def where(b: Builder, callee: Value, node: ast.Call) -> Value | None:
    """The value of a call, if it is of `np.where` on a comparison."""
    if known(callee) is not np.where or len(node.args) != 3 or node.keywords:
        return None
    if not is_candidate(b, node.args[0]) or any(map(expressions.is_starred, node.args)):
        return None
    condition, floats = outcome(b, node.args[0])
    choices = [expressions.evaluate(b, choice) for choice in node.args[1:]]
    b.at(node)
    kinds = [kind_of(b, choice) for choice in choices]
    if floats and None not in kinds and float in kinds:
        return calls.call(b, literal(indicators.where), [condition, *choices])
    return calls.call(b, callee, [as_bools(b, condition) if floats else condition, *choices])
