"""Runs a schedule forwards for the totals, and backwards for the gradient. Only ever compiled."""

import math
from typing import Any

from lazymc.autodiff import foreign, rules, stirling, storage, terms
from lazymc.autodiff.factors import factorise, pass_back_factor
from lazymc.autodiff.loops import (
    FEW,
    Same,
    accumulate,
    copy,
    fill,
    fill_by_vectors,
    spread,
    sum_of_products,
    total_of,
)
from lazymc.autodiff.rules import RULES
from lazymc.autodiff.schedule import REPEATED
from lazymc.autodiff.solves import System, pass_back_solve, solve
from lazymc.autodiff.storage import (
    INSTRUCTION_WORDS,
    adjoints,
    counters,
    values,
)
from lazymc.autodiff.triangles import add_outer_product, apply_triangle, pass_back_vector
from lazymc.compiler.interception import ADD, EQUAL, LESS, LOG, MULTIPLY
from lazymc.compiler.library.arrays.exponentials import decay, log_of_product, multiply_add
from lazymc.compiler.library.intrinsics import call_at, fixed_range, new_array, offset
from lazymc.compiler.library.registry import inlined
from lazymc.compiler.primitives import (
    add_in_any_order,
    outlined,
    seldom,
    transient,
    unchecked,
    unrolled,
)
from lazymc.deferred import dataclass

LOGARITHM = next(rule[1] for rule in RULES if rule[0] == LOG)
BLOCK = 8192  # coefficients; for more, BLAS would start threads, and chains already use the cores


@dataclass(frozen=True)
class Instruction:
    op: int
    length: int
    out: int
    a: int
    b: int
    c: int
    detail: int


@unchecked
def instruction(index: int, start: Any = None) -> Instruction:
    """A loop gives the `start` of the instructions, so that it is found only once."""
    words = offset(storage.instructions() if start is None else start, index * INSTRUCTION_WORDS)
    return Instruction(words[0], words[1], words[2], words[3], words[4], words[5], words[6])


def at(slot: int) -> Any:
    return offset(values(), slot)


def vector(numbers: Any, slot: int, length: int) -> Any:
    return new_array(offset(numbers, slot), (length,), None)


def blocks(it: Instruction, backwards: bool) -> Any:
    """The rows of a product's matrix, some at a time, each with the number of the first.

    The way back starts with those that are still in the cache.
    """
    width = it.detail
    most = max(BLOCK // width, 1)
    for start in range(0, it.length, most):
        row = (it.length - 1) // most * most - start if backwards else start
        yield row, new_array(at(it.b + row * width), (min(most, it.length - row), width), None)


# --- Forwards ----------------------------------------------------------------------------------


@outlined
@unchecked
def weigh(function: Any, it: Instruction, given: Any, rest: Any) -> float:
    """Apply a function of `terms`. It leaves the slopes, and the numbers whose logs are to come."""
    total, x, slopes, w, k = 0.0, at(it.a), at(it.b), at(it.c), at(it.c + it.length)
    for i in range(it.length):
        part, slopes[i], logged = function(x[i], w[i], k[i], given[i])
        total = add_in_any_order(total, part)
        if rest is not None:
            rest[i] = logged
    return total


def total_of_terms(it: Instruction) -> Any:
    """The adjoints are free until the way back. There is room for twice the terms."""
    kind, room, factors = it.detail % terms.KINDS, adjoints(), at(it.c)
    if kind == terms.PLAIN:
        return sum_of_products(at(it.a), factors, it.length)
    if kind == terms.SQUARED:
        return weigh(terms.squared, it, Same(0.0), None)
    if kind == terms.LOGISTIC:
        decays = offset(room, it.length)
        fill_by_vectors(lambda a, b: decay(a), decays, at(it.a), it.length)
        total = weigh(terms.logistic, it, decays, room)
    else:
        total = weigh(terms.logged, it, Same(float(kind == terms.LOGGED_1P)), room)
    if it.detail >= terms.KINDS:
        return total + factors[0] * log_of_product(vector(room, 0, it.length))
    logs = offset(room, it.length)
    fill_by_vectors(LOGARITHM, logs, room, it.length)
    return total + sum_of_products(logs, factors, it.length)


def suits_stirling(it: Instruction) -> bool:
    if it.op not in rules.LOG_GAMMAS or it.length < FEW:
        return False
    return total_of(lambda a, b: float(not b < a), at(it.a), Same(0.0), it.length) == 0


@unchecked
def add_up(it: Instruction, numbers: Any, slots: Any) -> None:
    """Each result is a sum of `c` products, of a constant and two slots, which may be results."""
    pair = it.detail
    for row in range(it.length):
        total, factors = 0.0, offset(numbers, it.b - row * it.c)
        for i in range(it.c):
            total += factors[i] * numbers[slots[pair]] * numbers[slots[pair + 1]]
            pair = pair + 2
        numbers[it.out + row] = total


def follow_chain(it: Instruction) -> None:
    out, carried, slopes, shifts = at(it.out), values()[it.a], at(it.b), at(it.c)
    for i in range(it.length):
        out[i] = carried = multiply_add(carried, slopes[i], shifts[i])


@outlined
@unchecked
def work_out(it: Instruction) -> None:
    out, a, b = at(it.out), at(it.a), at(it.b)
    if it.op == rules.GATHER and it.detail < 0:
        copy(out, Same(a[0]), it.length)
    elif it.op == rules.GATHER:
        slots, source = offset(storage.indices(), it.detail), values()
        for i in range(it.length):
            out[i] = source[slots[i]]
    elif it.op == rules.CHAIN:
        follow_chain(it)
    elif it.op == rules.FACTOR:
        factorise(a, out, it.detail)
    elif it.op in rules.TRIANGULAR:
        apply_triangle(it.op == rules.LOWER_SOLVE, a, b, out, it.length)
    elif it.op == rules.SOLVE:
        transient(solve, System(it.detail, it.c), a, out)
    elif it.op == rules.LINK:
        c = at(it.c)
        for i in range(it.length):
            out[i] = multiply_add(a[i], b[i], c[i])
    elif it.op == rules.DOT and it.c:
        copy(out, Same(0.0), it.length)
        for j in range(it.detail):
            accumulate(out, a[j], offset(b, j * it.length), it.length)
    elif it.op == rules.DOT:
        for row, matrix in blocks(it, False):
            copy(offset(out, row), (matrix @ vector(a, 0, it.detail))._items, len(matrix))
    elif suits_stirling(it):
        fill_by_vectors(lambda a, b: stirling.lgamma(a), out, a, it.length)
    elif rules.is_foreign(it.op):
        for i in range(it.length):
            out[i] = foreign.value_at(it.detail, a[i], b[i], at(it.c)[i])
    elif it.detail == REPEATED:
        for rule in RULES[:3]:
            if it.op == rule[0]:
                fill(rule[1], out, a, Same(b[0]), it.length)
    else:
        for rule in RULES:
            if it.op != rule[0]:
                continue
            if rule[3] is None:
                fill_by_vectors(rule[1], out, a, it.length)
            else:
                fill(rule[1], out, a, b, it.length)


@outlined
@unchecked
def forwards(position: Any) -> tuple[float, float, bool]:
    """The log weight and log prior, and whether all the guards hold."""
    copy(values(), position._items, len(position))
    weight = prior = breaches = 0.0
    numbers, slots, words = values(), storage.indices(), storage.instructions()
    for index in range(counters()[storage.INSTRUCTIONS]):
        it = instruction(index, words)
        if it.length == 1 and (it.op == ADD or it.op == MULTIPLY):  # the commonest, with no call
            a, b = numbers[it.a], numbers[it.b]
            numbers[it.out] = a + b if it.op == ADD else a * b
        elif it.length == 1 and it.op in rules.ELEMENTARY:
            numbers[it.out] = rules.value_of(it.op, numbers[it.a], numbers[it.b])
        elif it.op == rules.SUM:
            add_up(it, numbers, slots)
        elif it.op == rules.WEIGHT or it.op == rules.PRIOR:
            total = total_of_terms(it)
            weight += total if it.op == rules.WEIGHT else 0.0
            prior += total if it.op == rules.PRIOR else 0.0
        elif it.op == LESS:
            breaches += total_of(lambda a, b: float(not a < b), at(it.a), at(it.b), it.length)
        elif it.op == EQUAL:
            breaches += total_of(lambda a, b: float(a != b), at(it.a), at(it.b), it.length)
        elif it.op == rules.CALL:  # which might take long on numbers that a guard has refused
            if breaches > 0 or not call_at(it.detail, index, 0, foreign.formulas()):
                breaches, weight = breaches + 1, math.nan
        else:
            work_out(it)
    return weight, prior, breaches == 0


# --- Backwards ---------------------------------------------------------------------------------


def pass_back_rule(rule: Any, it: Instruction, b: Any) -> None:
    given, a, y = offset(adjoints(), it.out), at(it.a), at(it.out)
    if it.a >= 0:
        spread(rule[2], offset(adjoints(), it.a), given, a, b, y, it.length)
    if rule[3] is not None and it.b >= 0:
        if isinstance(b, Same):  # `b` then has no part in its own slope
            slope = rule[3]
            adjoints()[it.b] += total_of(lambda g, a: g * slope(a, 0.0, 0.0), given, a, it.length)
        else:
            spread(rule[3], offset(adjoints(), it.b), given, a, b, y, it.length)


def pass_back_chain(it: Instruction) -> None:
    """To all but the shifts. The adjoints of the results are completed first."""
    given, slopes, carried, onward = offset(adjoints(), it.out), at(it.b), 0.0, 0.0
    for i in range(it.length - 1, -1, -1):
        given[i] = carried = multiply_add(carried, onward, given[i])
        onward = slopes[i]
    add_products(it.a, given, slopes, 1)
    add_products(it.b, given, at(it.a), 1)
    add_products(it.b + 1, offset(given, 1), at(it.out), (it.length - 1) * (it.b >= 0))


@unchecked
def pass_back_sums(it: Instruction, numbers: Any, slots: Any, target: Any) -> None:
    for step in range(it.length):
        row = it.length - 1 - step
        given, factors = target[it.out + row], offset(numbers, it.b - row * it.c)
        pairs = offset(slots, it.detail + 2 * row * it.c)
        for i in range(it.c if given != 0 else 0):
            a, b = pairs[2 * i], pairs[2 * i + 1]
            if a >= 0:
                target[a] += factors[i] * numbers[b] * given
            if b >= 0:
                target[b] += factors[i] * numbers[a] * given


def pass_back_triangle(it: Instruction) -> None:
    given, solving = offset(adjoints(), it.out), it.op == rules.LOWER_SOLVE
    if it.a >= 0 and not solving:
        add_outer_product(offset(adjoints(), it.a), 1.0, given, at(it.b), it.length)
    pass_back_vector(solving, at(it.a), given, it.length)
    if it.a >= 0 and solving:
        add_outer_product(offset(adjoints(), it.a), -1.0, given, at(it.out), it.length)
    accumulate(offset(adjoints(), it.b), 1.0, given, it.length * (it.b >= 0))


def add_products(slot: int, given: Any, factors: Any, length: int) -> None:
    if slot >= 0:
        target, unused = offset(adjoints(), slot), Same(0.0)
        spread(lambda a, b, y: a, target, given, factors, unused, unused, length)


@unchecked
@unrolled
def scatter(target: Any, slots: Any, given: Any, length: int) -> None:
    """Neighbours often share a slot, and would wait for one another. So distant ones take turns."""
    share = length >> 2
    for start in range(share):
        for stream in fixed_range(4):
            i = start + stream * share
            if slots[i] >= 0:
                target[slots[i]] += given[i]
    for i in range(4 * share, length):
        if slots[i] >= 0:
            target[slots[i]] += given[i]


@outlined
def pass_back(it: Instruction) -> None:
    given, a, b, target = offset(adjoints(), it.out), at(it.a), at(it.b), adjoints()
    if it.op == rules.GATHER and it.detail < 0:
        target[it.a] += vector(given, 0, it.length).sum()
    elif it.op == rules.GATHER:
        scatter(target, offset(storage.indices(), it.detail), given, it.length)
    elif it.op == rules.FACTOR:
        pass_back_factor(at(it.out), given, it.detail)
        accumulate(offset(target, it.a), 1.0, given, it.length)
    elif it.op in rules.TRIANGULAR:
        pass_back_triangle(it)
    elif it.op == rules.SOLVE:
        transient(pass_back_solve, System(it.detail, it.c), at(it.out), given, offset(target, it.a))
    elif it.op == rules.CHAIN or it.op == rules.LINK:
        if it.op == rules.CHAIN:
            pass_back_chain(it)
        else:
            add_products(it.a, given, b, it.length)
            add_products(it.b, given, a, it.length)
        accumulate(offset(target, it.c), 1.0, given, it.length * (it.c >= 0))
    elif it.op == rules.DOT and it.c:
        for j in range(it.detail):
            target[it.a + j] += sum_of_products(given, offset(b, j * it.length), it.length)
    elif it.op == rules.DOT:
        for row, matrix in blocks(it, True):
            part = vector(given, row, len(matrix)) @ matrix
            accumulate(offset(target, it.a), 1.0, part._items, it.detail)
    elif suits_stirling(it):
        into, unused = offset(target, it.a), Same(0.0)
        spread(lambda a, b, y: stirling.digamma(a), into, given, a, unused, unused, it.length)
    elif rules.is_foreign(it.op):
        for which, slot in enumerate((it.a, it.b, it.c)):
            for i in range(it.length if slot >= 0 else 0):
                if given[i] != 0:
                    point, y = (a[i], b[i], at(it.c)[i]), at(it.out)[i]
                    slope = foreign.slope_at(foreign.formulas(), it.op, it.detail, which, point, y)
                    target[slot + i] += given[i] * slope
    elif it.detail == REPEATED:
        for rule in RULES[:3]:
            if it.op == rule[0]:
                pass_back_rule(rule, it, Same(b[0]))
    else:
        for rule in RULES:
            if it.op == rule[0]:
                pass_back_rule(rule, it, Same(0.0) if rule[3] is None else b)


@inlined
def pass_back_one(it: Instruction, numbers: Any, target: Any) -> None:
    """The same for one number, as in a recurrence, without the cost of starting loops."""
    given, a, b, y = target[it.out], numbers[it.a], numbers[it.b], numbers[it.out]
    for rule in RULES:
        if it.op == rule[0]:
            if it.a >= 0:
                target[it.a] += given * rule[2](a, b, y)
            if rule[3] is not None and it.b >= 0:
                target[it.b] += given * rule[3](a, b, y)
            return


@seldom
def pass_back_breaches(it: Instruction) -> None:
    for i in range(it.length if it.op == LESS else 0):
        breach = max(at(it.a)[i] - at(it.b)[i], 0.0)
        if it.a >= 0:
            adjoints()[it.a + i] += breach
        if it.b >= 0:
            adjoints()[it.b + i] -= breach


@outlined
@unchecked
def backwards(beta: float, gradient: Any, outputs: Any, of_guards: bool) -> None:
    """Find the gradient of `beta * weight + prior` where `forwards` last ran, and the outputs.

    That `of_guards` is instead of half the sum of the squares by which inequalities fail.
    """
    copy(adjoints(), Same(0.0), counters()[storage.SLOTS])
    numbers, slots, words = values(), storage.indices(), storage.instructions()
    target = adjoints()
    guarded = (-1, -1)  # the operands of the last guard; what was gathered for it has no adjoint
    for index in range(counters()[storage.INSTRUCTIONS] - 1, -1, -1):
        it = instruction(index, words)
        if it.length == 1 and it.op in rules.ELEMENTARY:
            if target[it.out] != 0:  # it is 0 for what leads only to a guard
                pass_back_one(it, numbers, target)
        elif it.op == rules.SUM:
            pass_back_sums(it, numbers, slots, target)
        elif of_guards and it.op in rules.REDUCTIONS:
            pass_back_breaches(it)
        elif (it.op == rules.WEIGHT or it.op == rules.PRIOR) and it.a >= 0:
            power = beta if it.op == rules.WEIGHT else 1.0
            accumulate(offset(adjoints(), it.a), power, at(it.b), it.length)
        elif it.op == rules.CALL:
            call_at(it.detail, index, 1, foreign.formulas())
        elif it.op in (LESS, EQUAL):
            guarded = it.a, it.b
        elif it.op not in rules.REDUCTIONS and not (it.op == rules.GATHER and it.out in guarded):
            pass_back(it)
    copy(gradient._items, adjoints(), len(gradient))
    for i in range(len(outputs)):
        outputs._items[i] = values()[storage.outputs()[i]]
