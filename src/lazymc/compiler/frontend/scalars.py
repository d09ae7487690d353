"""The guards on users' operations in which NumPy's scalars differ from Python's numbers."""

from typing import Any

import numpy as np

from lazymc.compiler.frontend import numbers, operators
from lazymc.compiler.frontend.builder import Builder, literal
from lazymc.compiler.frontend.provenance import guard
from lazymc.compiler.ir import Value
from lazymc.compiler.lookups import Lookup, numpy_raises
from lazymc.compiler.types import BOOL, FLOAT, INT, NUM, Type, members_of, widened

NUMPYS: dict[Type, type] = {BOOL: np.bool_, INT: np.int64, FLOAT: np.float64}


def is_strict(b: Builder) -> bool:
    """Whether a result that is not finite must be left to NumPy, which may raise an exception."""
    return not b.silenced and bool(
        b.program.environment.rely_on(numpy_raises, Lookup(numpy_raises))
    )


def unless_both(b: Builder, first: Value, second: Value) -> Value:
    if literal(False).type in (first.type, second.type):
        return literal(True)
    return operators.negation(b, b.machine("and", BOOL, first, second))


def guard_arithmetic(b: Builder, op: str, left: Value, right: Value, result: Value) -> None:
    """Guard an operation on two numbers. A negation counts as a subtraction from a bool."""
    if op in ("add", "sub", "mul"):
        bools = [literal(True) if x in b.products else numbers.is_bool(b, x) for x in (left, right)]
        if op != "mul":
            guard(b, unless_both(b, *bools), left, right)
        elif all(x.type is literal(True).type for x in bools):
            b.products.add(result)
    if op == "pow" and FLOAT not in (widened(left.type), widened(right.type)):
        whole = b.machine("and", BOOL, numbers.is_int(b, left), numbers.is_int(b, right))
        guard(b, unless_both(b, whole, numbers.compare(b, "lt", right, literal(0))), left, right)
    if result.type in (INT, NUM):
        for span in b.program.narrow:
            above = numbers.compare(b, "ge", result, literal(span.start))
            below = numbers.compare(b, "lt", result, literal(span.stop))
            outside = operators.negation(b, b.machine("and", BOOL, above, below))
            guard(b, unless_both(b, outside, numbers.is_int(b, result)), left, right, narrow=span)
    if result.type in (FLOAT, NUM) and is_strict(b):
        size = b.machine("fabs", FLOAT, result)
        guard(b, numbers.compare(b, "lt", size, literal(np.inf)), left, right)


def guard_instance(b: Builder, value: Value, classes: Any) -> None:
    """Guard `isinstance(value, classes)`, or with no classes `type(value)`."""
    members = [of for of in members_of(value.type) if of in NUMPYS]
    for of in members:
        own: Any = getattr(of, "cls")  # noqa: B009
        if classes is None or issubclass(own, classes) != issubclass(NUMPYS[of], classes):
            guard(b, operators.negation(b, b.holds(value, [of])), value)
