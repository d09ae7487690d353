"""The operations of a tape, each with its value and its derivatives. Only ever compiled.

A derivative is a function of the operands `a` and `b`, and of the value `y`. None has a branch, so
loops over them vectorise.
"""

import math
from typing import Any

from lazymc.compiler.interception import (
    ADD,
    COPYSIGN,
    EQUAL,
    EXP,
    EXPIT,
    FOREIGN,
    LESS,
    LOG,
    LOG1P,
    MAXIMUM,
    MULTIPLY,
    OPERATIONS,
    SPARE,
    SQRT,
    SUBTRACT,
)
from lazymc.compiler.library.arrays.exponentials import (
    SMALLEST_NORMAL,
    exp,
    expit,
    log,
    log1p,
    log1p_of_share,
    quotient,
)
from lazymc.compiler.library.arrays.layout import select
from lazymc.compiler.library.intrinsics import machine
from lazymc.compiler.library.registry import inlined

# Nodes have the codes of `interception`, and these. One from `FOREIGN` on is the C function at the
# address `detail`. `LESS` and `EQUAL` held when the tape was recorded, and must hold still.
SQUARE, RECIPROCAL, SOFTPLUS = range(SPARE, SPARE + 3)
DOT = SPARE + 3  # the coefficients that start at `detail`, times a `LIST`
LINK = SPARE + 4  # `a * b + c`
FACTOR = SPARE + 5  # the entry `detail` of the Cholesky factor of a `LIST`, both as lower triangles
WEIGHT, PRIOR = SPARE + 6, SPARE + 7  # a term of one of the two totals: see `terms`
GATHER = SPARE + 8  # only in a schedule: a copy of scattered slots
CHAIN = SPARE + 9  # likewise: links, each with the one before as its `a`
CONSTANT, INPUT, OUTPUT = range(SPARE + 10, SPARE + 13)
LIST = SPARE + 13  # a shorter list, and one more item
SOLVE = SPARE + 14  # a result of `solves.solve` on a `LIST`: `detail` has its place, and the size
CALL = SPARE + 15  # the result `detail` of a routine of the model's own: see `tape.call_of`
UNKNOWN = SPARE + 16  # see `tape.unknown`
SUM = SPARE + 17  # only in a schedule: see `replay.add_up`
LOWER_TIMES, LOWER_SOLVE = (
    SPARE + 18,
    SPARE + 19,
)  # see `triangles`; the `LIST` ends with the vector
STEP = SPARE + 20  # 1 if `a < b`, and otherwise 0
POW, NDTR, LOG_NDTR = (OPERATIONS[x] for x in ("pow", "special.ndtr", "special.log_ndtr"))
LOG_GAMMAS = (OPERATIONS["lgamma"], OPERATIONS["special.gammaln"])
INCREASING = (EXP, EXPIT, SOFTPLUS, NDTR, LOG_NDTR)

UNARY = (SQUARE, RECIPROCAL, SQRT, EXP, LOG, LOG1P, EXPIT, SOFTPLUS)
REPEATABLE = (ADD, MULTIPLY, SUBTRACT)  # the first of `RULES`; one number may be the `b` of a loop
ELEMENTARY = (*REPEATABLE, MAXIMUM, COPYSIGN, STEP, *UNARY)  # those in `RULES`
TRIANGULAR = (LOWER_TIMES, LOWER_SOLVE)
ON_LISTS = (DOT, FACTOR, SOLVE, CALL, *TRIANGULAR)
TOTALS = (WEIGHT, PRIOR)
REDUCTIONS = (*TOTALS, LESS, EQUAL)  # their instructions fill no slots


def is_end(op: int) -> bool:
    return op in REDUCTIONS or op == OUTPUT


def is_foreign(op: int) -> bool:
    return op >= FOREIGN


def sign(x: float) -> float:
    return math.copysign(1.0, x)


@inlined
def softplus(x: float) -> Any:
    """log(1 + exp(x))."""
    return select(x > 0.0, x, 0.0) + log1p_of_share(exp(-abs(x)))


def flat(a: float, b: float, y: float) -> float:
    return 0.0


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
    (COPYSIGN, lambda a, b: math.copysign(a, b), lambda a, b, y: sign(a * y), flat),
    (STEP, lambda a, b: float(a < b), flat, flat),
    (SQUARE, lambda a, b: a * a, lambda a, b, y: a + a, None),
    (RECIPROCAL, lambda a, b: quotient(1.0, a), lambda a, b, y: -y * y, None),
    (SQRT, lambda a, b: machine("sqrt", float, a), lambda a, b, y: root_slope(y), None),
    (EXP, lambda a, b: exp(a), lambda a, b, y: y, None),
    (LOG, lambda a, b: log(a), lambda a, b, y: log_slope(a), None),
    (LOG1P, lambda a, b: log1p(a), lambda a, b, y: log_slope(1.0 + a), None),
    (EXPIT, lambda a, b: expit(a), lambda a, b, y: y * (1.0 - y), None),
    (SOFTPLUS, lambda a, b: softplus(a), lambda a, b, y: exp(a - y), None),
)


def log_slope(x: float) -> Any:
    """It is finite at 0, so that a term of probability 0 in a sum passes back nothing."""
    return quotient(1.0, x + SMALLEST_NORMAL)


def root_slope(root: float) -> Any:
    """A root that is exactly 0 is that of a distance from a point to itself, which stays 0."""
    return select(root > 0.0, quotient(0.5, root), 0.0)


def value_of(op: int, a: float, b: float) -> Any:
    for rule in RULES:
        if op == rule[0]:
            return rule[1](a, b)
    return math.nan
