"""Sorts the nodes of a tape into groups, each of which one loop can work out. Only ever compiled.

Nodes are alike if the same expression leads to them, as in the turns of a loop or the elements of
an array. A node that leads to no total, guard or output is left out.
"""

import heapq
from typing import Any

import numpy as np

from lazymc.autodiff import rules, storage
from lazymc.autodiff.algebra import factored
from lazymc.autodiff.recurrences import DEEP, straighten
from lazymc.autodiff.rules import CONSTANT, INPUT, is_end
from lazymc.autodiff.squares import compress
from lazymc.autodiff.storage import counters
from lazymc.autodiff.tape import (
    constant,
    first,
    op_of,
    operands,
    second,
    value,
)
from lazymc.autodiff.terms import LOGGED, add_term, kind_of
from lazymc.compiler.hashing import mix
from lazymc.compiler.interception import ADD, SUBTRACT
from lazymc.compiler.primitives import outlined

HUB = 64  # nodes that share an operand with so many users form a group of their own
LONG = 4 * DEEP  # operations in a row, which only a recurrence has


def spell_out(total: int, term: int) -> None:
    """Record a total as separate terms with constant factors, so that no sum needs a node."""
    factors = np.zeros(total + 1)
    factors[total] = 1.0
    for node in range(total, 0, -1):
        factor, op = factors[node], op_of(node)
        inner, more = factored(node)
        if factor != 0 and (op in (ADD, SUBTRACT)):
            factors[first(node)] += factor
            factors[second(node)] += factor if op == ADD else -factor
            factors[node] = 0.0
        elif factor != 0 and inner != node:
            factors[inner] += factor * more
            factors[node] = 0.0
    rest, latest = 0.0, 0
    for node in range(1, total + 1):
        if factors[node] != 0 and op_of(node) == CONSTANT:
            rest += factors[node] * value(node)
        elif factors[node] != 0:
            latest = add_term(term, node, factors[node], latest)
    add_term(term, constant(rest), 1.0, 0)


@outlined
def count_users() -> Any:
    """For each node, how often it is an operand of those that are needed."""
    users = np.zeros(counters()[storage.NODES], dtype=np.int64)
    for node in range(len(users) - 1, 0, -1):
        if users[node] > 0 or is_end(op_of(node)):
            for operand in operands(node):
                users[operand] += 1
    return users


@outlined
def describe(users: Any) -> tuple[Any, Any]:
    """For each node, a hash of its expression as far as that is its own, and its depth."""
    shapes, depths = np.zeros_like(users), np.zeros_like(users)
    for node in range(1, len(users)):
        op = op_of(node)
        if op == CONSTANT or not (users[node] > 0 or is_end(op)):
            continue
        shape = mix(op + 1, first(node) if op in rules.ON_LISTS else 0)
        for operand in operands(node):
            if op_of(operand) == CONSTANT or users[operand] == 1:
                shape = mix(shape, shapes[operand])
            else:
                shape = mix(shape, operand if users[operand] >= HUB else 1)
            rise = int(op != rules.LIST or op_of(operand) != op)  # a long list is not a deep one
            depths[node] = max(depths[node], depths[operand] + rise)
        shape = mix(shape, int(depths[node] > LONG))  # steps of a chain are unlike what feeds them
        if op in rules.TOTALS:  # any order suits these, so their operands need not be alike
            common = kind_of(node) >= LOGGED and users[second(node)] >= HUB
            shape = mix(mix(op, kind_of(node)), second(node) if common else 0)
        shapes[node] = shape
    return shapes, depths


@outlined
def put_in_order(numbers: list[int]) -> None:
    numbers.sort()


def groups(widest: int) -> list[list[int]]:
    """The groups, each after those that give its operands.

    They are found from the ends backwards. After the terms the deepest go first, so that while a
    long chain is taken link by link, the nodes that hang from it collect into groups. `widest` is
    for `compress`.

    Nodes with one user stay in the order of their users, which then find them in a row. A group
    with many shared nodes goes in the order of recording, as does one that hangs from a chain.
    """
    spell_out(counters()[storage.WEIGHT_ROOT], rules.WEIGHT)
    spell_out(counters()[storage.PRIOR_ROOT], rules.PRIOR)
    if widest:
        compress(count_users(), widest)
    users = count_users()
    shapes, depths = describe(users)
    if depths.max() > LONG:
        straighten(users, depths, HUB)
        users = count_users()
        shapes, depths = describe(users)
    shared = users > 1
    places: dict[int, int] = {}  # by shape, in `begun`
    begun: list[list[int]] = []
    deepest: list[int] = []  # by place: the greatest depth so far, or -1 once the group is done
    queue: list[int] = []  # minus the depth of each open group, with its place in the low half
    done: list[list[int]] = []

    def offer(node: int, urgent: bool) -> None:
        place = places.get(shapes[node], -1)
        if place < 0:
            places[shapes[node]] = place = len(begun)
            begun.append([])
            deepest.append(-1)
        depth = len(users) if urgent else depths[node]
        if depth > deepest[place]:
            deepest[place] = depth
            heapq.heappush(queue, place - (depth << 32))
        begun[place].append(node)

    for node in range(len(users)):
        if is_end(op_of(node)):
            offer(node, op_of(node) in rules.TOTALS)
    while queue:
        place = heapq.heappop(queue) & 2**32 - 1
        if deepest[place] < 0:
            continue
        group = begun[place]
        places[shapes[group[0]]] = deepest[place] = -1
        backwards = all(group[i] > group[i + 1] for i in range(len(group) - 1))
        if backwards or 8 * sum(shared[node] for node in group) >= len(group):
            put_in_order(group)
        done.append(group)
        chained = len(group) == 1 and op_of(group[0]) == rules.LINK  # so nothing comes between
        for which in range(3):
            for node in group:
                operand = operands(node)[which]
                users[operand] -= 1
                if users[operand] == 0 and op_of(operand) != CONSTANT and op_of(operand) != INPUT:
                    offer(operand, chained and which == 0 and op_of(operand) == rules.LINK)
    done.reverse()
    return done
