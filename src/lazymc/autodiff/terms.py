"""The terms of the two totals, each worked out with its last operation. Only ever compiled.

Most terms are a constant factor times a square, a logarithm or a softplus. One loop then finds
their sum and their slopes, and terms with equal factors need only the logarithm of their product.

A term has the operands `x`, its factor `w` and a constant `k`. Its detail holds its kind.
"""

import math
from typing import Any

from lazymc.autodiff import storage
from lazymc.autodiff.algebra import factored, scale
from lazymc.autodiff.rules import SOFTPLUS, SQUARE
from lazymc.autodiff.storage import counters
from lazymc.autodiff.tape import (
    constant,
    detail,
    first,
    op_of,
    record,
    second,
    strike_out,
    third,
    value,
)
from lazymc.compiler.interception import LOG, LOG1P
from lazymc.compiler.library.arrays.exponentials import quotient
from lazymc.compiler.library.arrays.layout import select
from lazymc.compiler.primitives import outlined

PLAIN = 0  # w * x
SQUARED = 1  # w * x ** 2
LOGGED, LOGGED_1P = 2, 3  # w * log(k * x), and w * log(1 + k * x)
LOGISTIC = 4  # k * softplus(x) + (w - k) * softplus(-x), as for a binomial count
KINDS = 8  # an instruction adds this to its kind if all its factors are equal
GREATEST_FACTOR = 1e6  # of a logarithm, whose argument may be rounded to a float near 1


def kind_of(term: int) -> Any:
    return detail(term) & KINDS - 1


@outlined
def add_term(total: int, node: int, factor: float, latest: int) -> Any:
    """Add a node times a factor to a total. The `latest` term may be merged into the new one."""
    op, kind, constant_part = op_of(node), PLAIN, 0.0
    inner, more = factored(first(node))
    if op == SQUARE:
        node, kind = first(node), SQUARED
    elif op in (LOG, LOG1P) and abs(factor) <= GREATEST_FACTOR:
        node, kind, constant_part = inner, LOGGED if op == LOG else LOGGED_1P, more
    elif op == SOFTPLUS and abs(factor) <= GREATEST_FACTOR:
        node, kind, constant_part = scale(inner, abs(more)), LOGISTIC, factor if more > 0 else 0.0
        if latest and kind_of(latest) == LOGISTIC and first(latest) == node:
            factor += value(second(latest))
            constant_part += value(third(latest))
            strike_out(latest)
    own = counters()[storage.NODES] * KINDS + kind  # so that equal terms all count
    return record(total, node, constant(factor), constant(constant_part), own, 0.0)


# Each of these gives a part of a term, its slope, and the number whose logarithm is still to be
# weighed and added. The `decay` is `exp(-abs(x))`, and the `shift` 0 or 1.


def squared(x: float, w: float, k: float, unused: float) -> tuple[float, float, float]:
    return w * x * x, 2.0 * w * x, 1.0


def logged(x: float, w: float, k: float, shift: float) -> tuple[float, float, float]:
    y = shift + k * x
    return 0.0 * select(y > 0.0, y, math.nan), quotient(w * k, y), y  # NaN unless the log is finite


def logistic(x: float, w: float, k: float, decay: float) -> tuple[float, float, float]:
    far = select(x > 0.0, k, k - w)  # the slope far out on this side
    bend = quotient(w * select(x > 0.0, -decay, decay), 1.0 + decay)
    return select(far == 0.0, 0.0 * decay, far * x), far + bend, 1.0 + decay
