"""Puts the operations of a circuit into few, long steps. Not compiled."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazymc.transforms.tabulation.circuit import EQUAL, FUNCTION, LESS, Circuit, Step
from lazymc.transforms.tabulation.lowering import Lowering, Operation, Tape


def scheduled(
    tape: Tape, outputs: list[int], stages: list[int]
) -> tuple[Circuit, dict[int, int], dict[int, int]]:
    """A circuit; the slot of each output node; and the steps that each stage has taken by its end.

    A stage is a number of inputs that will be known when the circuit is run. They are in order.
    """
    lowering = Lowering(tape, stages[-1], outputs)
    ends = {node: lowering.slot_of(lowering.forms[node]) for node in dict.fromkeys(outputs)}
    operations = lowering.operations
    groups = list(batches(operations, [*ends.values(), *lowering.guards], stages))
    used = [op for op in dict.fromkeys(operations[x[0]].op for _, x in groups) if callable(op)]
    used.sort(key=lambda function: (function.nin, function.__name__))
    codes = {function: code for code, function in enumerate(used, FUNCTION)}
    places, steps, size = np.arange(len(operations)), [], stages[-1]
    for _, members in groups:
        members.sort(key=lambda slot: len(operations[slot].operands))  # so that loops end alike
        rows = [operations[slot] for slot in members]
        operands = places[np.array([x for row in rows for x in row.operands], int)]
        bounds = np.cumsum([0, *(len(row.operands) for row in rows)])
        factors = np.array([x for row in rows for x in row.factors[1:]], float)
        constants = np.array([x for row in rows for x in row.factors[:1]], float)
        op = rows[0].op
        steps.append(Step(codes.get(op, op), size, operands, bounds, factors, constants))
        if op not in (LESS, EQUAL):
            places[members] = range(size, size := size + len(members))
    order = [stage for stage, _ in groups]
    taken = {stage: bisect.bisect_right(order, stage) for stage in stages}
    unary, binary, ternary = (tuple(f for f in used if f.nin == count) for count in (1, 2, 3))
    slots = {node: int(places[slot]) for node, slot in ends.items()}
    return Circuit(steps, size, unary, binary, ternary), slots, taken


def batches(
    operations: list[Operation], ends: list[int], stages: list[int]
) -> Iterator[tuple[int, list[int]]]:
    """The operations that some ends need, in groups of one kind, each with its stage.

    The one with the longest way to go is taken first, with all of its kind that are ready.
    """
    heights, waiting = [0] * len(operations), [0] * len(operations)
    users: list[list[int]] = [[] for _ in operations]
    for slot in ends:
        heights[slot] = 1
    for slot in range(len(operations) - 1, -1, -1):
        for operand in operations[slot].operands if heights[slot] else ():
            heights[operand] = max(heights[operand], heights[slot] + 1)
            users[operand].append(slot)
            waiting[slot] += 1
    ready: dict[Any, list[int]] = defaultdict(list)
    for slot in range(stages[-1], len(operations)):
        if heights[slot] and not waiting[slot]:
            ready[operations[slot].op].append(slot)
    for known, stage in zip([0, *stages], stages):
        done = list(range(known, stage))
        while True:
            for user in (user for slot in done for user in users[slot]):
                waiting[user] -= 1
                if not waiting[user]:
                    ready[operations[user].op].append(user)
            if not ready:
                break
            done = ready.pop(max(ready, key=lambda op: max(map(heights.__getitem__, ready[op]))))
            yield stage, done
