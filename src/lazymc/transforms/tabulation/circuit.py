"""Arithmetic with no branches, held as data, and run as vector loops at either speed."""

from typing import Any

import numpy as np

from lazymc.compiler.primitives import compiled, unchecked
from lazymc.deferred import dataclass

SUM, MAXIMUM, LESS, EQUAL, FUNCTION = range(5)  # from `FUNCTION` on, the circuit's own functions


@dataclass(frozen=True)
class Step:
    """One operation on many rows of operands. Its results fill the slots from `start` on.

    `LESS` and `EQUAL` are guards: they fill nothing, and must hold in every row.
    """

    op: int
    start: int
    operands: Any  # the slots of each row, end to end
    bounds: Any  # where each row starts, and then where the last ends
    factors: Any  # of a `SUM`: one for each operand
    constants: Any  # and a term for each row


@dataclass(frozen=True)
class Circuit:
    """The first slots are the inputs."""

    steps: list[Step]
    size: int  # in slots
    unary: tuple[Any, ...]  # NumPy functions, numbered in this order from `FUNCTION` on
    binary: tuple[Any, ...]
    ternary: tuple[Any, ...]

    def run(self, slots: Any, first: int, last: int) -> bool:
        """Take some steps, and say whether their guards hold."""
        for number in range(first, last):
            step = self.steps[number]
            out = slots[step.start : step.start + len(step.bounds) - 1]
            if step.op == SUM:
                add_up(out, slots, step)
            elif step.op == MAXIMUM:
                take_greatest(out, slots, step)
            elif step.op < FUNCTION:
                pairs = gathered(slots, step.operands)
                left, right = pairs[::2], pairs[1::2]
                if not np.all(left < right if step.op == LESS else left == right):
                    return False
            else:
                self.apply(step.op - FUNCTION, out, gathered(slots, step.operands))
        return True

    def apply(self, number: int, out: Any, operands: Any) -> None:
        for function in self.unary:
            if number == 0:
                out[:] = function(operands)
            number -= 1
        for function in self.binary:
            if number == 0:
                out[:] = function(operands[::2], operands[1::2])
            number -= 1
        for function in self.ternary:
            if number == 0:
                out[:] = function(operands[::3], operands[1::3], operands[2::3])
            number -= 1


@unchecked
def gathered(slots: Any, operands: Any) -> Any:
    if not compiled():
        return slots[operands]
    numbers = np.empty(len(operands))
    for k in range(len(operands)):
        numbers[k] = slots[operands[k]]
    return numbers


@unchecked
def add_up(out: Any, slots: Any, step: Step) -> None:
    operands, bounds, factors = step.operands, step.bounds, step.factors
    if not compiled():
        rows = np.repeat(np.arange(len(out)), np.diff(bounds))
        out[:] = step.constants + np.bincount(rows, factors * slots[operands], len(out))
        return
    for i in range(len(out)):
        total = step.constants[i]
        for k in range(bounds[i], bounds[i + 1]):
            total += factors[k] * slots[operands[k]]
        out[i] = total


@unchecked
def take_greatest(out: Any, slots: Any, step: Step) -> None:
    operands, bounds = step.operands, step.bounds
    if not compiled():
        out[:] = np.maximum.reduceat(slots[operands], bounds[:-1])
        return
    for i in range(len(out)):
        greatest = slots[operands[bounds[i]]]
        for k in range(bounds[i] + 1, bounds[i + 1]):
            greatest = np.maximum(greatest, slots[operands[k]])
        out[i] = greatest
