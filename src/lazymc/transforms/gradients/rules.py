"""The operations of a tape, each with its value and its derivatives. Only ever compiled.

A derivative is a function of the operands `a` and `b`, and of the value `y`. None has a branch, so
loops over them vectorise.
"""

import math
from typing import Any

from lazymc.compiler.library.arrays.exponentials import exp, expit, log, log1p, quotient
from lazymc.compiler.library.arrays.layout import select
from lazymc.compiler.library.intrinsics import machine
from lazymc.compiler.library.registry import inlined

ADD, MULTIPLY, SUBTRACT, MAXIMUM, COPYSIGN = range(5)
SQUARE, RECIPROCAL, SQRT, EXP, LOG, LOG1P, EXPIT, SOFTPLUS = range(5, 13)
FOREIGN = 13  # the C function at the address `detail`, of up to three operands
DOT = 14  # the coefficients that start at `detail`, times a `LIST`
LINK = 15  # `a * b + c`
FACTOR = 16  # the entry `detail` of the Cholesky factor of a `LIST`, both as lower triangles
WEIGHT, PRIOR = 17, 18  # a term of one of the two totals, and its constant factor
LESS, EQUAL = 19, 20  # a comparison that held when the tape was recorded, and must hold still
GATHER = 21  # only in a schedule: a copy of scattered slots
CHAIN = 22  # likewise: links, each with the one before as its `a`
CONSTANT, INPUT, OUTPUT, LIST = range(23, 27)  # a list is a shorter list, and one more item

RELATIVE_STEP = 6e-6  # the cube root of the precision, which is best for a central difference


def is_end(op: int) -> bool:
    return WEIGHT <= op <= EQUAL or op == OUTPUT


def sign(x: float) -> float:
    return math.copysign(1.0, x)


@inlined
def softplus(x: float) -> Any:
    """log(1 + exp(x))."""
    return select(x > 0.0, x, 0.0) + log1p(exp(-abs(x)))


# Each is an operation, its value, and its derivatives with respect to `a` and, if it has one, `b`.
RULES: Any = (
    (ADD, lambda a, b: a + b, lambda a, b, y: 1.0, lambda a, b, y: 1.0),
    (MULTIPLY, lambda a, b: a * b, lambda a, b, y: b, lambda a, b, y: a),
    (SUBTRACT, lambda a, b: a - b, lambda a, b, y: 1.0, lambda a, b, y: -1.0),
    (
        MAXIMUM,
        lambda a, b: select(a < b, b, a),
        lambda a, b, y: float(a >= b),
        lambda a, b, y: float(a < b),
    ),
    (COPYSIGN, lambda a, b: math.copysign(a, b), lambda a, b, y: sign(a * y), lambda a, b, y: 0.0),
    (SQUARE, lambda a, b: a * a, lambda a, b, y: a + a, None),
    (RECIPROCAL, lambda a, b: quotient(1.0, a), lambda a, b, y: -y * y, None),
    (SQRT, lambda a, b: machine("sqrt", float, a), lambda a, b, y: root_slope(y), None),
    (EXP, lambda a, b: exp(a), lambda a, b, y: y, None),
    (LOG, lambda a, b: log(a), lambda a, b, y: quotient(1.0, a), None),
    (LOG1P, lambda a, b: log1p(a), lambda a, b, y: quotient(1.0, 1.0 + a), None),
    (EXPIT, lambda a, b: expit(a), lambda a, b, y: y * (1.0 - y), None),
    (SOFTPLUS, lambda a, b: softplus(a), lambda a, b, y: exp(a - y), None),
)


def root_slope(root: float) -> Any:
    """A root that is exactly 0 is that of a distance from a point to itself, which stays 0."""
    return select(root > 0.0, quotient(0.5, root), 0.0)


def value_of(op: int, a: float, b: float) -> Any:
    for rule in RULES:
        if op == rule[0]:
            return rule[1](a, b)
    return math.nan


def foreign(address: int, a: float, b: float, c: float) -> Any:
    return machine("call", float, address, a, b, c)


def foreign_slope(address: int, which: int, a: float, b: float, c: float) -> Any:
    """A derivative of a C function, by a central difference that keeps within its domain."""
    x = a if which == 0 else b if which == 1 else c
    step, slope = RELATIVE_STEP * (abs(x) if x != 0 else 1e-3), math.nan
    for _ in range(4):
        da, db, dc = step * (which == 0), step * (which == 1), step * (which == 2)
        rise = foreign(address, a + da, b + db, c + dc) - foreign(address, a - da, b - db, c - dc)
        slope = quotient(rise, (x + step) - (x - step))
        if math.isfinite(slope):
            break
        step *= 1e-3
    return slope
