"""What a recorded model runs in place of parts of the library. Only ever compiled.

The originals pick floats apart, branch where the result is continuous, or call BLAS and LAPACK.
"""

import math
from typing import Any

import numpy as np

from lazymc.autodiff.algebra import add, multiply
from lazymc.autodiff.factors import factorise
from lazymc.autodiff.guards import is_less, is_on, opposite
from lazymc.autodiff.loops import sum_of_products
from lazymc.autodiff.rules import FACTOR, LOWER_SOLVE, LOWER_TIMES, SOLVE, STEP
from lazymc.autodiff.solves import System, solve
from lazymc.autodiff.storage import NODES, TERMWISE, counters
from lazymc.autodiff.tape import (
    apply,
    constant,
    is_constant,
    is_safe,
    list_of,
    node_of,
    number_of,
    product,
    record,
    value,
)
from lazymc.autodiff.triangles import apply_triangle
from lazymc.compiler.interception import direct, is_token, substitutes
from lazymc.compiler.library import builtins, maths
from lazymc.compiler.library.arrays import (
    exponentials,
    indicators,
    linear,
    operations,
    trigonometry,
)
from lazymc.compiler.library.arrays.conversion import cast
from lazymc.compiler.library.arrays.layout import contiguous, copied
from lazymc.compiler.library.intrinsics import dtype_of, is_fixed, machine, ndim_of, require
from lazymc.distributions import MultivariateNormal, definite, tails, weights

SHORT = 16  # a product with fewer terms than this is recorded term by term
FEW_ROWS = 10  # likewise, a solve with fewer rows
MANY_ROWS = 32  # and below this, all but the first use of a triangle, so that loops go across uses

substitutes(exponentials.exp)(lambda x: machine("exp", float, x))
substitutes(exponentials.log)(lambda x: machine("log", float, x))
substitutes(exponentials.log1p)(lambda x: machine("log1p", float, x))
substitutes(trigonometry.hypot)(lambda x, y: machine("hypot", float, x, y))
substitutes(exponentials.log_expit)(lambda x: machine("special.log_expit", float, x))
substitutes(tails.log_expit)(lambda x: machine("special.log_expit", float, float(x)))
substitutes(tails.exp_or_inf)(lambda x: machine("exp", float, float(x)))
substitutes(weights.log_share)(lambda row, k: float(row[k]) - weights.log_total_weight(row))
substitutes(maths.lgamma)(maths.log_gamma)
# Its tests would fill the tape. The model makes them anyway, where a trajectory ends.
substitutes(MultivariateNormal.check)(lambda self: None)


@substitutes(tails.log_add)
@substitutes(exponentials.logaddexp)
def logaddexp(x: float, y: float) -> Any:
    gap = abs(x - y) if x > -math.inf else math.inf
    return operations.maximum(x, y) + exponentials.log1p(exponentials.exp(-gap))


@substitutes(builtins.extreme)
def extreme(args: Any, key: Any, named: Any, greatest: bool) -> Any:
    items = args[0] if is_fixed(args) and len(args) == 1 else args
    if key is not None or len(named) or dtype_of(items) is not float or ndim_of(items) != 1:
        return NotImplemented
    best = float(items[0])
    for item in items:
        best = operations.maximum(best, item) if greatest else operations.minimum(best, item)
    return best


# --- Choices -----------------------------------------------------------------------------------


@substitutes(indicators.step)
@direct
def step(x: float, y: float, reverse: bool) -> Any:
    if (x != x and not is_token(x)) or (y != y and not is_token(y)):
        return 0.0
    if not (is_token(x) or is_token(y)):
        return float((x < y) != reverse)
    a, b = node_of(x), node_of(y)
    if (reverse and not (is_safe(a) and is_safe(b))) or counters()[TERMWISE]:
        return float(is_less(a, b) != reverse)
    below = apply(STEP, a, b)
    return number_of(opposite(below) if reverse else below)


@substitutes(indicators.choice)
@direct
def choice(condition: float, x: float, y: float) -> Any:
    """Both sides count, unless that which is not chosen might spoil the sum or its gradient."""
    if not is_token(condition):
        return x if condition > 0.5 else y
    chosen, a, b = node_of(condition), node_of(x), node_of(y)
    if not (is_safe(a) and is_safe(b)):
        return x if is_on(chosen) else y
    return number_of(add(multiply(a, chosen), multiply(b, opposite(chosen))))


# --- Products ----------------------------------------------------------------------------------


@direct
def count_tokens(numbers: Any) -> Any:
    count = 0
    for number in numbers:
        count = machine("add", int, count, int(is_token(number)))
    return count


@direct
def multiply_rows(matrix: Any, x: Any, made: Any) -> None:
    """Fill `made` with `matrix @ x`. A row of constants times many tokens is one node.

    So it is with a few tokens, once they come up again, as in a loop over the rows of a table.
    """
    columns, count = [j for j in range(len(x)) if is_token(x[j])], counters()[NODES]
    plain: Any = np.array([0.0 if is_token(number) else number for number in x])
    vector, kept = list_of([node_of(x[j]) for j in columns]), np.empty(len(columns))
    numbers: Any = np.array([value(node_of(number)) if is_token(number) else 0.0 for number in x])
    again = vector < count and len(columns) > 2
    termwise = (len(columns) * len(matrix) < SHORT and not again) or counters()[TERMWISE] > 0
    for i, row in enumerate(matrix):
        if count_tokens(row) > 0 and not columns:
            multiply_rows(x.reshape(1, len(x)), row, made[i : i + 1])
        elif count_tokens(row) > 0 or (len(columns) > 0 and termwise):
            total = 0
            for j in range(len(x)):
                total = add(total, multiply(node_of(row[j]), node_of(x[j])))
            made[i] = number_of(total)
        else:
            made[i] = sum_of_products(row._items, plain._items, len(x))
            if columns:
                for k, j in enumerate(columns):
                    kept[k] = row._items[j]
                result = sum_of_products(row._items, numbers._items, len(x))
                made[i] = number_of(add(product(vector, kept, result), constant(made[i])))


@direct
def record_triangular(op: int, matrix: Any, x: Any, made: Any) -> bool:
    """Fill `made` by one operation on a matrix's lower triangle, if that is best. Says whether."""
    size = len(x)
    if size < FEW_ROWS or counters()[TERMWISE] or len(matrix) != size:
        return False
    varying = 0
    for i in range(size):
        varying += count_tokens(matrix[i, : i + 1])
        for j in range(i + 1, size if op == LOWER_TIMES else 0):
            if matrix[i, j] != 0:
                return False
    if 4 * varying < size * size:
        return False
    count = counters()[NODES]
    nodes = [int(node_of(matrix[i, j])) for i in range(size) for j in range(i + 1)]
    lower, items = list_of(nodes), [int(node_of(number)) for number in x]
    if lower < count and size < MANY_ROWS:
        return False
    entries: Any = np.array([value(node) for node in nodes])
    numbers: Any = np.array([value(node) for node in items])
    apply_triangle(op == LOWER_SOLVE, entries._items, numbers._items, made._items, size)
    operands = list_of(items, lower)
    for i in range(size):
        require(math.isfinite(made[i]))
        made[i] = number_of(record(op, operands, 0, 0, size << 32 | i, made[i]))
    return True


@substitutes(linear.matrix_times_vector)
def matrix_times_vector(a: Any, x: Any) -> Any:
    require(a.shape[1] == len(x))
    made = np.empty(len(a))
    a, x = contiguous(a), contiguous(x)
    if not record_triangular(LOWER_TIMES, a, x, made):
        multiply_rows(a, x, made)
    return made


@substitutes(linear.inner_product)
def inner_product(a: Any, b: Any) -> Any:
    if dtype_of(a) is not float and dtype_of(b) is not float:
        return NotImplemented
    row, x = contiguous(cast(a, float)), contiguous(cast(b, float))
    if count_tokens(row) > count_tokens(x):
        row, x = x, row
    return matrix_times_vector(row.reshape(1, len(row)), x)[0]


@substitutes(linear.matrix_product)
def matrix_product(a: Any, b: Any) -> Any:
    turned = count_tokens(a.ravel()) > count_tokens(b.ravel())
    matrix, vectors = contiguous(b.T if turned else a), contiguous(a if turned else b.T)
    made = np.empty((len(vectors), len(matrix)))
    for i in range(len(vectors)):
        made[i] = matrix_times_vector(matrix, vectors[i])
    return made if turned else contiguous(made.T)


# --- Factors -----------------------------------------------------------------------------------


@direct
def record_factor(a: Any, made: Any) -> None:
    places = [(i, j) for i in range(len(a)) for j in range(i + 1)]
    nodes = [int(node_of(a[place])) for place in places]
    matrix: Any = np.array([value(node) for node in nodes])
    factor: Any = np.empty(len(nodes))
    factorise(matrix._items, factor._items, len(a))
    vector, varies = list_of(nodes), not all(is_constant(node) for node in nodes)
    for k, place in enumerate(places):
        require(math.isfinite(factor[k]))
        made[place] = number_of(record(FACTOR, vector, 0, 0, k, factor[k])) if varies else factor[k]


@substitutes(linear.lower_factor)
def lower_factor(a: Any) -> Any:
    made = np.zeros(a.shape)
    record_factor(cast(a, float), made)
    return made


@direct
def is_dense(a: Any) -> bool:
    """Whether a solve is best recorded whole. Elimination passes over zeros and constants."""
    below = above = 0
    for i in range(len(a)):
        for j in range(i):
            below, above = below + int(a[i, j] != 0), above + int(a[j, i] != 0)
    varies = count_tokens(a.ravel()) > 0 and not counters()[TERMWISE]
    return len(a) >= FEW_ROWS and varies and 8 * min(below, above) > len(a) ** 2


@direct
def record_solve(rows: Any, made: Any) -> None:
    """Fill `made` with the first results of `solve`, given its operands as rows."""
    size = rows.shape[1]
    system, nodes = System(size, len(rows) - size), [int(node_of(x)) for x in rows.ravel()]
    operands: Any = np.array([value(node) for node in nodes])
    results: Any = np.empty(system.results)
    solve(system, operands._items, results._items)
    vector = list_of(nodes)
    for k in range(len(made)):
        require(math.isfinite(results[k]))
        made[k] = number_of(record(SOLVE, vector, 0, 0, size << 32 | k, results[k]))


def eliminate(rows: Any) -> float:
    """Make the square on the left of some rows diagonal. Returns the sign of their reordering.

    That is 0 if the square is singular.
    """
    sign = 1.0
    for j in range(len(rows)):
        pivot = j
        for i in range(j + 1, len(rows)):
            if abs(rows[i, j]) > 8 * abs(rows[pivot, j]):  # a lax rule seldom changes its mind
                pivot = i
        if rows[pivot, j] == 0:
            return 0.0
        if pivot != j:
            rows[j], rows[pivot], sign = rows[pivot].copy(), rows[j].copy(), -sign
        for i in range(len(rows)):
            if i != j:
                rows[i, j:] -= float(rows[i, j]) / float(rows[j, j]) * rows[j, j:]
    return sign


@substitutes(linear.solution)
def solution(a: Any, b: Any) -> Any:
    matrix, columns = contiguous(cast(a, float)), cast(b, float).reshape(len(b), -1)
    if is_dense(matrix):
        made = np.empty(b.size)
        record_solve(np.vstack((matrix, columns.T)), made)
        return contiguous(made.reshape(-1, len(a)).T).reshape(b.shape)
    rows = np.hstack((matrix, columns))
    require(eliminate(rows) != 0)
    return (rows[:, len(a) :] / np.diag(rows[:, : len(a)])[:, None]).reshape(b.shape)


@substitutes(linear.triangular_solution)
def triangular_solution(a: Any, b: Any, lower: bool) -> Any:
    size, way = len(a), 1 if lower else -1  # backwards, an upper triangle is a lower one
    matrix, made = contiguous(cast(a, float)[::way, ::way]), copied(b.reshape(size, -1).T, float)
    for column in made:
        column[::way] = lower_solution(matrix, contiguous(column[::way]))
    return contiguous(made.T).reshape(b.shape)


@substitutes(definite.solve_lower)
def solve_lower(factor: Any, vector: Any) -> Any:
    return lower_solution(contiguous(cast(factor, float)), contiguous(cast(vector, float)))


def lower_solution(matrix: Any, x: Any) -> Any:
    made = np.empty(len(x))
    if not record_triangular(LOWER_SOLVE, matrix, x, made):
        for i in range(len(x)):
            rest = float(x[i])
            for j in range(i):
                rest -= float(matrix[i, j]) * float(made[j])
            made[i] = rest / float(matrix[i, i])
    return made


@substitutes(linear.signed_log_determinant)
def signed_log_determinant(a: Any) -> Any:
    rows = linear.square_copy(a)
    if is_dense(rows):
        record_solve(rows, made := np.empty(2))
        return linear.SlogdetResult(1.0 if made[0] > 0 else -1.0, made[1])
    sign = eliminate(rows)
    if sign == 0:
        return linear.SlogdetResult(0.0, -math.inf)
    pivots = np.diag(rows)
    return linear.SlogdetResult(sign * np.prod(np.sign(pivots)), np.log(abs(pivots)).sum())
