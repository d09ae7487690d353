"""Arithmetic on arrays, such as `a + b * x`, in one loop and with no arrays in between.

An array that nothing but the next operation will see need not be in C order. A dear function, such
as `np.sin`, has a loop of its own that all programs share, and its results may be remembered.
"""

import ast
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import Any

import numpy as np
import scipy.special

from lazymc.compiler.frontend import allocation, calls, expressions, provenance, scalars
from lazymc.compiler.frontend.builder import Builder, known, known_type, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.library.arrays import (
    exponentials,
    formulas,
    layout,
    operations,
    reductions,
    ufuncs,
)
from lazymc.compiler.library.maths import OF_ONE, SPECIAL
from lazymc.compiler.primitives import text_code
from lazymc.compiler.signatures import array_type
from lazymc.compiler.types import FLOAT, INT, is_struct, widened
from lazymc.deferred import dataclass

STEPS: dict[str, Any] = {
    **{"divide": exponentials.quotient, "sqrt": operations.square_root, "hypot": ufuncs.hypot},
    **{name: getattr(operations, name) for name in ("add", "subtract", "multiply", "negative")},
    **{name: getattr(operations, name) for name in ("square", "absolute", "maximum", "minimum")},
}
OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"},
    **{ast.USub: "negative"},
}
GIVING_FLOATS = ("divide", "sqrt", "hypot")
# These tables go by the identity of a function.
CHEAP = {id(getattr(np, name)): name for name in STEPS} | {id(abs): "absolute"}
DEAR = {
    id(function): f"{module.__name__}.{name}"
    for module, names in ((np, (*OF_ONE, "log", "arctan2", "power")), (scipy.special, SPECIAL))
    for name in names
    if isinstance(function := getattr(module, name, None), np.ufunc)
}
REDUCTIONS = ("sum", "max", "min", "amax", "amin", "argmax", "argmin")
REDUCING = {id(np.linalg.norm), *(id(getattr(np, name)) for name in REDUCTIONS)}
IN_ANY_ORDER = {
    **dict.fromkeys((id(np.sum), id(reductions.total)), reductions.total_in_any_order),
    id(np.linalg.norm): reductions.norm_in_any_order,
}
VECTORS = (array_type(float, 1), array_type(int, 1))
UNMARKED = ("_items", "shape", "_strides")
INERT = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Slice, ast.Tuple)


@dataclass(frozen=True)
class Formula:
    """Arithmetic that is still to be done. In postfix order, None takes the next operand."""

    steps: tuple[str | None, ...]
    operands: tuple[Value, ...]
    dtype: type | None
    ndim: int


Pending = Value | Formula


def as_formula(b: Builder, value: Pending) -> Formula:
    if isinstance(value, Formula):
        return value
    return Formula((None,), (value,), *allocation.alike(b, [value.type]))


def is_thorough(b: Builder) -> bool:
    """Whether to fuse more than the four operations, on vectors.

    Where NumPy's warnings are errors, the result of each other operation has to be checked.
    """
    return not b.routine.ours and not scalars.is_strict(b)


def is_plain(b: Builder, value: Pending) -> bool:
    """Whether a value can be part of a formula. A tape would repeat all work that is broadcast."""
    if isinstance(value, Formula) or value.type in VECTORS or widened(value.type) in (INT, FLOAT):
        return True
    if not (is_struct(value.type, np.ndarray) and value.type.names == UNMARKED):
        return False
    dtype, ndim = allocation.alike(b, [value.type])
    return dtype is not bool and ndim > 0 and not b.program.substitutes and is_thorough(b)


def extended(b: Builder, step: str, values: Sequence[Pending]) -> Formula | None:
    """The formula for one more operation, if that is on an array and can be part of one."""
    if not all(is_plain(b, value) for value in values):
        return None
    parts = [as_formula(b, value) for value in values]
    ndim = max(part.ndim for part in parts)
    operands = [operand for part in parts for operand in part.operands]
    if ndim == 0:
        return None
    if b.program.narrow and not b.routine.ours and all(map(provenance.holds_ints, operands)):
        return None  # each result must be checked against the narrow range
    # A part with fewer axes is worked out once, rather than for each element that it reaches.
    parts = [
        x if x.ndim == ndim else as_formula(b, worked_out(b, y)) for x, y in zip(parts, values)
    ]
    real = step in GIVING_FLOATS or any(part.dtype is float for part in parts)
    steps = (*(each for part in parts for each in part.steps), step)
    operands = [operand for part in parts for operand in part.operands]
    return Formula(steps, tuple(operands), float if real else int, ndim)


def has_array(values: Sequence[Pending]) -> bool:
    return any(isinstance(x, Formula) or is_struct(x.type, np.ndarray) for x in values)


def operated(b: Builder, op: ast.operator | ast.unaryop, *values: Pending) -> Pending | None:
    """The result of an operator, if it is a formula or is to be remembered."""
    if not has_array(values):
        return None
    if type(op) in OPERATORS and (len(values) == 2 or is_thorough(b)):
        return extended(b, OPERATORS[type(op)], values)
    return called(b, literal(np.power), values) if isinstance(op, ast.Pow) else None


def takes_formulas(callee: Value) -> bool:
    return any(id(known(callee)) in table for table in (CHEAP, DEAR, REDUCING))


def called(b: Builder, callee: Value, values: Sequence[Pending]) -> Pending | None:
    """The result of a ufunc, if it is a formula or is to be remembered."""
    function = known(callee)
    if len(values) != getattr(function, "nin", 1) or not (has_array(values) and is_thorough(b)):
        return None
    if id(function) in CHEAP:
        return extended(b, CHEAP[id(function)], values)
    power = known(values[1]) if function is np.power and isinstance(values[1], Value) else None
    if type(power) in (int, float) and power in ufuncs.CHEAP_POWERS:
        keeps_dtype = type(power) is int or as_formula(b, values[0]).dtype is float
        return extended(b, "square", values[:1]) if power == 2 and keeps_dtype else None
    if id(function) not in DEAR or b.program.substitutes or not all(is_plain(b, x) for x in values):
        return None
    return remembered(b, callee, [as_formula(b, value) for value in values])


def remembered(b: Builder, callee: Value, arguments: Sequence[Formula]) -> Pending | None:
    """The result of a dear ufunc, if some of it may be the same as in an earlier run."""
    name, ndim = DEAR[id(known(callee))], max(argument.ndim for argument in arguments)
    if not any(argument.dtype is float for argument in arguments):
        return None
    if ndim == 1 and is_repeated(b):
        kinds = [[allocation.alike(b, [x.type]) for x in each.operands] for each in arguments]
        code = text_code(f"{name} {[each.steps for each in arguments]} {kinds}")
        given = [b.tuple([steps_of(b, each), b.tuple(each.operands)]) for each in arguments]
        return calls.call(b, literal(formulas.applied), [callee, literal(code), *given])
    if ndim == 1 or len(arguments) > 1:
        return None
    leading = [steps_of(b, arguments[0]), callee, literal(text_code(name))]
    made = calls.call(b, literal(formulas.applied_by_rows), [*leading, *arguments[0].operands])
    return as_formula(b, made)


def is_repeated(b: Builder) -> bool:
    """Whether the user's code here is in a loop or a helper, and so may be run for each part."""
    return bool(b.loops) or sum(not each.routine.ours for each in b.instance.lineage()) > 1


def summed(
    b: Builder, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Formula | None:
    """A sum or norm along an axis, if its result has several axes and so an order to choose."""
    bound = is_struct(callee.type, MethodType)
    function = known_type(callee.type.fields[0] if bound else callee.type)  # type: ignore[attr-defined]
    if id(function) not in IN_ANY_ORDER or not kwargs.keys() <= {"axis"}:
        return None
    given = [*b.fields(callee)[1:], *args] if bound else args
    if len(given) + len(kwargs) != 2 or (function is np.linalg.norm and not kwargs):
        return None
    array, axis = *given, *kwargs.values()
    if widened(axis.type) is not INT or not is_plain(b, array) or as_formula(b, array).ndim < 3:
        return None
    if as_formula(b, array).dtype is not float:
        return None
    return as_formula(b, calls.call(b, literal(IN_ANY_ORDER[id(function)]), [array, axis]))


def updated(b: Builder, op: ast.operator, target: Value, value: Pending) -> bool:
    """Carry out the like of `target += value` in one loop, if that is possible."""
    possible = target.type is VECTORS[0] and type(op) in OPERATORS and is_thorough(b)
    if not (possible and as_formula(b, value).ndim <= 1):
        return False
    if formula := extended(b, OPERATORS[type(op)], (target, value)):
        calls.call(b, literal(formulas.fused_in_place), [steps_of(b, formula), *formula.operands])
    return formula is not None


def steps_of(b: Builder, formula: Formula) -> Value:
    return b.tuple([literal(step and STEPS[step]) for step in formula.steps])


def worked_out(b: Builder, value: Pending, ordered: bool = True) -> Value:
    """The value of a formula. Unless it must be `ordered`, it is made in the quickest order."""
    if isinstance(value, Value):
        return value
    if len(value.steps) == 1:  # an array that was made for this expression alone
        (array,) = value.operands
        return calls.call(b, literal(layout.contiguous), [array]) if ordered else array
    leading = [steps_of(b, value), literal(ordered or value.ndim == 1)]
    return calls.call(b, literal(formulas.fused), [*leading, *value.operands])


def before(b: Builder, value: Pending, node: ast.expr) -> Pending:
    """A value that can wait while an expression is evaluated, which might change its operands."""
    if isinstance(value, Value) or is_inert(b, node):
        return value
    made = worked_out(b, value, ordered=False)
    return made if value.ndim == 1 else as_formula(b, made)


def is_inert(b: Builder, node: ast.expr) -> bool:
    """Whether an expression is sure to change no array."""
    parts = [part for part in ast.walk(node) if isinstance(part, ast.expr)]
    return all(isinstance(part, INERT) for part in parts) and all(
        is_plain(b, expressions.variable(b, part)) for part in parts if isinstance(part, ast.Name)
    )
