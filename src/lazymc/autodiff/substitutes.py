"""What a recorded model runs in place of parts of the library. Only ever compiled.

The originals pick floats apart, branch where the result is continuous, or call BLAS and LAPACK.
"""

import math
from typing import Any

import numpy as np

from lazymc.autodiff.algebra import add, multiply
from lazymc.autodiff.factors import factorise
from lazymc.autodiff.replay import sum_of_products
from lazymc.autodiff.rules import FACTOR, SOLVE
from lazymc.autodiff.solves import System, solve
from lazymc.autodiff.storage import TERMWISE, counters
from lazymc.autodiff.tape import (
    constant,
    is_constant,
    list_of,
    node_of,
    number_of,
    product,
    record,
    value,
)
from lazymc.compiler.interception import direct, is_token, substitutes
from lazymc.compiler.library import builtins, maths
from lazymc.compiler.library.arrays import exponentials, linear, operations, trigonometry
from lazymc.compiler.library.arrays.conversion import cast
from lazymc.compiler.library.arrays.layout import contiguous, copied
from lazymc.compiler.library.intrinsics import dtype_of, is_fixed, machine, ndim_of, require
from lazymc.distributions import MultivariateNormal, tails, weights

SHORT = 16  # a product with fewer terms than this is recorded term by term
FEW_ROWS = 10  # likewise, a solve with fewer rows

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


# --- Products ----------------------------------------------------------------------------------


@direct
def count_tokens(numbers: Any) -> Any:
    count = 0
    for number in numbers:
        count = machine("add", int, count, int(is_token(number)))
    return count


@direct
def multiply_rows(matrix: Any, x: Any, made: Any) -> None:
    """Fill `made` with `matrix @ x`. A row of constants times many tokens is one node."""
    columns = [j for j in range(len(x)) if is_token(x[j])]
    plain: Any = np.array([0.0 if is_token(number) else number for number in x])
    vector, kept = list_of([node_of(x[j]) for j in columns]), np.empty(len(columns))
    numbers: Any = np.array([value(node_of(number)) if is_token(number) else 0.0 for number in x])
    termwise = len(columns) * len(matrix) < SHORT or counters()[TERMWISE] > 0
    for i, row in enumerate(matrix):
        if count_tokens(row) > 0 or (len(columns) > 0 and termwise):
            total = 0
            for j in range(len(x)):
                total = add(total, multiply(node_of(row[j]), node_of(x[j])))
            made[i] = number_of(total)
            continue
        made[i] = sum_of_products(row._items, plain._items, len(x))
        if columns:
            for k, j in enumerate(columns):
                kept[k] = row._items[j]
            result = sum_of_products(row._items, numbers._items, len(x))
            made[i] = number_of(add(product(vector, kept, result), constant(made[i])))


@substitutes(linear.matrix_times_vector)
def matrix_times_vector(a: Any, x: Any) -> Any:
    require(a.shape[1] == len(x))
    made = np.empty(len(a))
    multiply_rows(contiguous(a), contiguous(x), made)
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
    matrix, size = cast(a, float), len(a)
    made = copied(b.reshape(size, -1), float)
    for step in range(size):
        i = step if lower else size - 1 - step
        require(matrix[i, i] != 0)
        for k in range(made.shape[1]):
            rest = float(made[i, k])
            for earlier in range(step):
                j = earlier if lower else size - 1 - earlier
                rest -= float(matrix[i, j]) * float(made[j, k])
            made[i, k] = rest / float(matrix[i, i])
    return made.reshape(b.shape)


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
