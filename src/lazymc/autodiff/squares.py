"""Replaces many squared residuals in the weight with a few. Only ever compiled.

If the residuals are `A v` for some nodes `v`, their sum of squares is that of `R v`, where `R` is
`A` after any rotations of its rows. Givens rotations leave at most one row for each node. Nothing
is squared along the way, so data far from zero lose no more digits than they do in the model.
"""

import math
from typing import Any

import numpy as np

from lazymc.autodiff import rules, storage, tape
from lazymc.autodiff.algebra import add, factored, multiply, scale
from lazymc.autodiff.tape import constant, first, op_of, second, value
from lazymc.autodiff.terms import SQUARED, add_term, kind_of
from lazymc.compiler.hashing import mix
from lazymc.compiler.interception import ADD, MULTIPLY, SUBTRACT
from lazymc.compiler.library.intrinsics import offset
from lazymc.compiler.primitives import outlined, seldom
from lazymc.deferred import dataclass

FEWEST = 64  # residuals with one scale
COMMON = 32  # a node in more than one residual out of so many has a column in every block
MOST_OWN = 16  # other nodes, in a residual
MANY_USES, LEEWAY = 6, 1  # the leeway is in sums that have more than one use, one within another
DENSE = 4  # so many entries of a matrix cost as much as one that is gathered
SHORT = 4  # a product with fewer columns is recorded term by term

Form = list[tuple[int, float]]  # nodes with their factors; node 0 stands for the number 1


@dataclass(frozen=True)
class Block:
    """Rows of `R`, with columns for some nodes of their own, then the common ones, then 1."""

    own: list[int]
    rows: Any


@seldom
def compress(users: Any, widest: int) -> None:
    """Where that at least halves the rows, with no more than `widest` common columns."""
    by_scale: dict[int, list[int]] = {}
    for term in range(len(users)):
        squared = op_of(term) == rules.WEIGHT and kind_of(term) == SQUARED
        if squared and value(second(term)) < 0:
            by_scale.setdefault(parts_of(term, users)[1], []).append(term)
    for hub, terms in by_scale.items():
        if len(terms) >= FEWEST:
            replace(terms, hub, users, widest)


def parts_of(term: int, users: Any) -> tuple[int, int]:
    """What a term squares, as a residual times a node that others share (or 0, for none)."""
    root = int(first(term))
    a, b = int(first(root)), int(second(root))
    if op_of(root) != MULTIPLY or tape.is_constant(b):
        return root, 0
    return (a, b) if users[a] <= users[b] else (b, a)


@seldom
def expand(node: int, factor: float, users: Any, leeway: int, form: Form) -> None:
    """Add a node to a form. A sum with many uses stays whole, as do those past the `leeway`."""
    inner, more = factored(node)
    op, factor, uses = op_of(inner), factor * more, max(users[node], users[inner])
    leeway -= int(uses > 1)
    if op == rules.CONSTANT:
        form.append((0, factor * value(inner)))
    elif op == rules.DOT:
        start, vector = len(form), first(inner)
        while vector:  # from the last item
            form.append((second(vector), factor))
            vector = first(vector)
        for k in range(start, len(form)):
            place = tape.detail(inner) + len(form) - 1 - k
            form[k] = form[k][0], factor * storage.coefficients()[place]
    elif (op in (ADD, SUBTRACT)) and uses < MANY_USES and leeway >= 0:
        expand(first(inner), factor, users, leeway, form)
        expand(second(inner), factor if op == ADD else -factor, users, leeway, form)
    else:
        form.append((inner, factor))


def read(term: int, users: Any, form: Form) -> Form:
    form.clear()
    expand(parts_of(term, users)[0], math.sqrt(-value(second(term))), users, LEEWAY, form)
    return form


def replace(terms: list[int], hub: int, users: Any, widest: int) -> None:
    counts, form = np.zeros_like(users), [(0, 0.0)]
    for term in terms:
        for node, _ in read(term, users, form):
            counts[node] += 1
    common = [node for node in range(1, len(counts)) if counts[node] * COMMON > len(terms)]
    if len(common) > min(widest, len(terms) // 2):
        return
    columns, width = np.zeros_like(users), len(common) + 1
    for j, node in enumerate([*common, 0]):
        columns[node] = MOST_OWN + j
    row: Any = np.zeros(MOST_OWN + width)
    shared, most = np.zeros((width, width)), min(len(terms) // 2, DENSE * counts.sum() // width)
    blocks, own, height = {0: Block(common[:0], shared)}, [0], width
    for term in terms:
        own.clear()
        key, row[:] = 0, 0.0
        for node, factor in read(term, users, form):
            if columns[node]:
                row[columns[node]] += factor
            elif len(own) < MOST_OWN:
                own.append(node)
                key, row[MOST_OWN - len(own)] = mix(key, node), factor
            else:
                return
        if key not in blocks:
            blocks[key] = Block(own[::-1], np.zeros((len(own), len(own) + width)))
            height += len(own)
            if height > most:
                return
        if own:
            rotate(blocks[key].rows, offset(row._items, MOST_OWN - len(own)))
        rotate(shared, offset(row._items, MOST_OWN))
    for term in terms:
        tape.strike_out(term)
    for block in blocks.values():
        record_rows(block, common, hub)


@outlined
def rotate(rows: Any, row: Any) -> None:
    """Turn a row into some triangular ones, until it starts with a zero for each of them."""
    height, width = rows.shape
    for j in range(height):
        upper = offset(rows._items, j * width)
        if row[j] != 0:
            length = math.hypot(upper[j], row[j])
            cos, sin = upper[j] / length, row[j] / length
            for k in range(j, width):
                upper[k], row[k] = cos * upper[k] + sin * row[k], cos * row[k] - sin * upper[k]


def record_rows(block: Block, common: list[int], hub: int) -> None:
    short = len(common) < SHORT
    singles, vector = (block.own + common, 0) if short else (block.own, tape.list_of(common))
    for row in block.rows:
        total = 0 if short else tape.product(vector, row[len(singles) : -1], 0.0)
        for j, node in enumerate(singles):
            total = add(total, scale(node, row[j]))
        total = add(total, constant(row[-1]))
        square = tape.apply(rules.SQUARE, multiply(total, hub) if hub else total, 0)
        add_term(rules.WEIGHT, square, -1.0, 0)
