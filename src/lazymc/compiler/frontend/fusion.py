"""Arithmetic on vectors, such as `a + b * x`, in one loop and with no arrays in between."""

import ast
from dataclasses import dataclass
from typing import Any

from lazymc.compiler.frontend import calls, expressions, provenance
from lazymc.compiler.frontend.builder import Builder, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.library.arrays import elementwise, exponentials, operations
from lazymc.compiler.signatures import array_type
from lazymc.compiler.types import FLOAT, INT, widened

OPERATIONS: dict[type, Any] = {
    ast.Add: operations.add,
    ast.Sub: operations.subtract,
    ast.Mult: operations.multiply,
    ast.Div: exponentials.quotient,
}
VECTORS = (array_type(float, 1), array_type(int, 1))
INERT = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Slice)


@dataclass(frozen=True)
class Formula:
    """Arithmetic that is still to be done, in the form that `elementwise.fused` takes."""

    steps: tuple[Any, ...]
    operands: tuple[Value, ...]


def is_plain(value: Value) -> bool:
    return value.type in VECTORS or widened(value.type) in (INT, FLOAT)


def joined(
    b: Builder, op: ast.operator, left: Value | Formula, right: Value | Formula
) -> Formula | None:
    """The formula for an operation, if that is arithmetic on a vector."""
    if type(op) not in OPERATIONS:
        return None
    first, second = (x if isinstance(x, Formula) else Formula((None,), (x,)) for x in (left, right))
    operands = first.operands + second.operands
    if not (any(x.type in VECTORS for x in operands) and all(map(is_plain, operands))):
        return None
    if b.program.narrow and not b.routine.ours and all(map(provenance.holds_ints, operands)):
        return None  # each result must be checked against the narrow range
    return Formula((*first.steps, *second.steps, OPERATIONS[type(op)]), operands)


def worked_out(b: Builder, value: Value | Formula) -> Value:
    if isinstance(value, Value):
        return value
    steps = b.tuple([literal(step) for step in value.steps])
    return calls.call(b, literal(elementwise.fused), [steps, *value.operands])


def is_inert(b: Builder, node: ast.expr) -> bool:
    """Whether an expression is sure to change no array, so that a formula can wait for it."""
    parts = [part for part in ast.walk(node) if isinstance(part, ast.expr)]
    return all(isinstance(part, INERT) for part in parts) and all(
        is_plain(expressions.variable(b, part)) for part in parts if isinstance(part, ast.Name)
    )
