"""Rewrites each step of a linear recurrence as one `LINK`, `x * slope + shift`. Only ever compiled.

The slopes and shifts do not depend on the recurrence, so vector loops find them first. What else
needs the inner parts of a step gets them afterwards, from the links, by vector loops too.
"""

from typing import Any

import numpy as np

from lazymc.autodiff import rules, tape
from lazymc.autodiff.algebra import add, multiply, scale
from lazymc.autodiff.tape import constant, op_of, operands, record
from lazymc.compiler.interception import ADD, MULTIPLY, SUBTRACT
from lazymc.compiler.primitives import seldom

DEEP, HIGH = 16, 8  # a node of a recurrence has so many operations before it, and after it
LONGEST_STEP = 8  # operations


@seldom
def straighten(users: Any, depths: Any, hub: int) -> None:
    """Record the tape again where it changes. A step ends by adding what is not a `hub`."""
    heights = np.zeros_like(users)
    for node in range(len(users) - 1, 0, -1):
        for operand in operands(node) if depths[node] else (0, 0, 0):
            heights[operand] = max(heights[operand], heights[node] + 1)
    new = np.arange(len(users))
    steps: dict[int, tuple[int, int, int, int]] = {}  # so far: x, slope, shift and length
    for node in range(1, len(users)):
        if depths[node] < DEEP:
            continue
        op, (a, b, c) = op_of(node), operands(node)
        inner, side = (a, b) if depths[a] > depths[b] else (b, a)
        linear = op in (ADD, SUBTRACT, MULTIPLY)
        if linear and heights[node] >= HIGH and depths[inner] > 2 * depths[side]:
            fresh = int(new[inner]), constant(1.0), 0, 0
            x, slope, shift, length = steps.get(inner, fresh)
            slope, shift = extended(op, inner == a, slope, shift, new[side])
            if length == LONGEST_STEP or (op != MULTIPLY and users[side] < hub):
                new[node] = record(rules.LINK, x, slope, shift, 0, 0.0)
                continue
            steps[node] = x, slope, shift, length + 1
        if new[a] != a or new[b] != b or new[c] != c:
            new[node] = record(op, new[a], new[b], new[c], tape.detail(node), 0.0)
            if rules.is_end(op):
                tape.strike_out(node)


def extended(op: int, comes_first: bool, slope: int, shift: int, side: int) -> tuple[int, int]:
    """The slope and the shift after one more operation."""
    if op == MULTIPLY:
        return multiply(slope, side), multiply(shift, side)
    if op == SUBTRACT and not comes_first:
        return scale(slope, -1.0), add(scale(shift, -1.0), side)
    return slope, add(shift, side if op == ADD else scale(side, -1.0))
