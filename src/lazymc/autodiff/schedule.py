"""Turns the groups of a tape into instructions on runs of slots. Only ever compiled.

An instruction is an operation, a length, the first slot of its results, the first slot of each of
three operands, and a detail. The inputs are the first slots.
"""

import math
from typing import Any

import numpy as np

from lazymc.autodiff import rules, storage
from lazymc.autodiff.grouping import count_users, groups, put_in_order
from lazymc.autodiff.loops import FEW
from lazymc.autodiff.solves import System
from lazymc.autodiff.storage import INSTRUCTION_WORDS, counters
from lazymc.autodiff.tape import (
    HALF,
    detail,
    first,
    is_constant,
    op_of,
    second,
    third,
    value,
)
from lazymc.autodiff.terms import KINDS, PLAIN, kind_of
from lazymc.compiler.hashing import mix
from lazymc.compiler.interception import ADD, EQUAL, LESS, MULTIPLY, SUBTRACT
from lazymc.compiler.library.intrinsics import offset
from lazymc.compiler.primitives import outlined, seldom
from lazymc.deferred import dataclass

CUT_COST = 32  # an instruction takes as long to start as it does to gather so many slots
NARROW = 24  # columns. BLAS is slow on such short rows, so a tall matrix goes column by column.
ONE = -1  # the slot of that constant
REPEATED = 1  # as the detail of a `REPEATABLE`: one slot is the second operand of all


@dataclass
class Schedule:
    """The instructions so far."""

    slots: Any  # of each node
    used: int  # slots
    chain: list[int]  # links that are about to form a `CHAIN`
    partial: Any  # for each node, whether a `SUM` takes it in
    count: int = 0
    constants: int = 1
    gathered: int = 0

    def emit(self, op: int, length: int, a: int, b: int, c: int, more: int) -> int:
        """Add an instruction, and return the first slot of its results."""
        out, words = self.used, storage.instructions()
        self.used += 0 if op in rules.REDUCTIONS else length
        storage.make_room(self.used, 2)
        storage.make_room(self.count, 1)
        for i, word in enumerate((op, length, out, a, b, c, more)):
            words[self.count * INSTRUCTION_WORDS + i] = word
        self.count += 1
        return out

    def reserve(self, count: int) -> int:
        """The first of some slots for constants."""
        self.constants += count
        storage.make_room(self.constants, 4)
        return -self.constants

    def place(self, node: int) -> int:
        """The slot of one node. A constant gets a new one."""
        if not is_constant(node):
            return int(self.slots[node])
        slot = self.reserve(1)
        storage.values()[slot] = value(node)
        return slot

    @outlined
    def in_a_row(self, nodes: list[int]) -> int:
        """The first of a run of slots that hold these nodes, which may have to be copied there."""
        if all(is_constant(node) for node in nodes):
            start = self.reserve(len(nodes))
            for i, node in enumerate(nodes):
                storage.values()[start + i] = value(node)
            return start
        for node in nodes:
            if is_constant(node):
                self.slots[node] = slot = self.reserve(1)
                storage.values()[slot] = value(node)
        start = int(self.slots[nodes[0]])
        if start >= 0 and all(self.slots[node] == start + i for i, node in enumerate(nodes)):
            return start
        if are_same(nodes):
            return self.emit(rules.GATHER, len(nodes), start, 0, 0, -1)
        slots = [int(self.slots[node]) for node in nodes]
        return self.emit(rules.GATHER, len(nodes), 0, 0, 0, self.listed(slots))

    def listed(self, slots: list[int]) -> int:
        """Add to the indices, and give the place of the first."""
        start = self.gathered
        self.gathered += len(slots)
        storage.make_room(self.gathered, 2)
        for i, slot in enumerate(slots):
            storage.indices()[start + i] = slot
        return start

    def add_sum(self, total: int) -> int:
        """Its parts stay in order, as the latest is most often the last to be known."""
        pairs, factors, waiting = [], [], [(total, 1.0)]
        while waiting:
            node, factor = waiting.pop()
            op, a, b = op_of(node), int(first(node)), int(second(node))
            whole = node != total and not self.partial[node]
            if whole or not is_linear(node):
                pairs.append(self.place(node if whole else a))
                pairs.append(ONE if whole else self.place(b))
                factors.append(factor)
            elif op in (MULTIPLY, rules.LINK):
                if op == rules.LINK:
                    waiting.append((int(third(node)), factor))
                waiting.append((a, factor * value(b)))
            else:
                waiting.append((b, factor if op == ADD else -factor))
                waiting.append((a, factor))
        start = self.reserve(len(factors))
        for i, factor in enumerate(factors):
            storage.values()[start + i] = factor
        count, place = len(factors), self.listed(pairs)
        last = offset(storage.instructions(), max(self.count - 1, 0) * INSTRUCTION_WORDS)
        if self.count and last[0] == rules.SUM and last[5] == count:
            done = last[1] * count
            if last[4] - done == start and last[6] + 2 * done == place:  # it is the next row
                last[1], self.used = last[1] + 1, self.used + 1
                storage.make_room(self.used, 2)
                return self.used - 1
        return self.emit(rules.SUM, 1, 0, start, count, place)

    def add_terms(self, op: int, group: list[int]) -> None:
        """`b` has the slopes. Unless those are constant, `c` has each `w` and then each `k`."""
        kind, count = kind_of(group[0]), len(group)
        slopes = start = self.reserve(count * (1 if kind == PLAIN else 3))
        factors = storage.values()
        start += 0 if kind == PLAIN else count
        equal = True
        for i, term in enumerate(group):
            factors[start + i] = value(second(term))
            equal &= factors[start + i] == factors[start]
            if kind != PLAIN:
                factors[start + count + i] = value(third(term))
        operands = self.in_a_row([first(term) for term in group])
        self.emit(op, count, operands, slopes, start, kind + KINDS * equal)

    def add_products(self, group: list[int]) -> int:
        vector = items_of(first(group[0]))
        width = len(vector)
        matrix = self.reserve(len(group) * width)
        small = len(group) * width < FEW * FEW  # so that no loop or call of BLAS would pay
        by_columns = width <= NARROW and len(group) > 2 * width and not small
        down, across = (1, len(group)) if by_columns else (width, 1)
        for i, node in enumerate(group):
            row = offset(storage.coefficients(), detail(node))
            for j in range(width):
                storage.values()[matrix + i * down + j * across] = row[j]
        if small:
            pairs = [ONE if k & 1 else self.place(vector[k >> 1]) for k in range(2 * width)]
            start, out = self.listed(pairs), self.used
            for i in range(len(group)):
                self.emit(rules.SUM, 1, 0, matrix + i * width, width, start)
            return out
        start = self.in_a_row(vector)
        return self.emit(rules.DOT, len(group), start, matrix, int(by_columns), width)

    def add_factor(self, group: list[int]) -> None:
        entries = items_of(first(group[0]))
        size = int(math.sqrt(2 * len(entries)))
        out = self.emit(rules.FACTOR, len(entries), self.in_a_row(entries), 0, 0, size)
        for node in group:
            self.slots[node] = out + detail(node)

    @seldom
    def add_triangular(self, op: int, group: list[int]) -> None:
        entries, size = items_of(first(group[0])), detail(group[0]) >> 32
        lower, vector = self.in_a_row(entries[:-size]), self.in_a_row(entries[-size:])
        out = self.emit(op, size, lower, vector, 0, 0)
        for node in group:
            self.slots[node] = out + (detail(node) & HALF)

    def add_solve(self, group: list[int]) -> None:
        entries, size = items_of(first(group[0])), detail(group[0]) >> 32
        system = System(size, len(entries) // size - size)
        out = self.emit(rules.SOLVE, system.results, self.in_a_row(entries), 0, system.count, size)
        for node in group:
            self.slots[node] = out + (detail(node) & HALF)

    @seldom
    def add_call(self, group: list[int]) -> None:
        call = first(group[0])
        head = offset(storage.coefficients(), int(value(second(call))))
        operands, words = items_of(first(call)), self.reserve(1 + int(head[2]))
        for i in range(1 + int(head[2])):
            storage.values()[words + i] = head[2 + i]
        start = self.in_a_row(operands)
        out = self.emit(rules.CALL, int(head[1]), start, words, len(operands), int(head[0]))
        for node in group:
            self.slots[node] = out + detail(node)

    @outlined
    def add_elementwise(self, op: int, group: list[int]) -> int:
        left, right = [first(node) for node in group], [second(node) for node in group]
        more, c = detail(group[0]), 0
        if op in rules.REPEATABLE:
            if op != SUBTRACT and are_same(left) and not are_same(right):
                left, right = right, left
            if are_same(right):
                right, more = right[:1], REPEATED
        elif op in rules.UNARY:
            right = right[:1]
        elif rules.is_foreign(op) or op == rules.LINK:
            c = self.in_a_row([third(node) for node in group])
        return self.emit(op, len(group), self.in_a_row(left), self.in_a_row(right), c, more)

    def end_chain(self) -> None:
        """Emit the links of a recurrence as one instruction, so that a register can carry it."""
        chain = self.chain
        if len(chain) < FEW:
            self.add_singly(chain)
        else:
            slopes = self.in_a_row([second(node) for node in chain])
            shifts = self.in_a_row([third(node) for node in chain])
            start = self.place(first(chain[0]))
            self.assign(chain, self.emit(rules.CHAIN, len(chain), start, slopes, shifts, 0))
        chain.clear()

    @outlined
    def add_singly(self, nodes: list[int]) -> None:
        """An instruction for each, which needs no `GATHER` and starts no loop."""
        for node in nodes:
            if self.partial[node]:
                continue
            if self.partial[first(node)] or self.partial[second(node)]:
                self.slots[node] = self.add_sum(node)
                continue
            op, a, b = op_of(node), self.place(first(node)), self.place(second(node))
            if op == rules.LINK:
                if not (is_constant(second(node)) and value(second(node)) == 1):
                    a = self.emit(MULTIPLY, 1, a, b, 0, 0)
                op, b = ADD, self.place(third(node))
            self.slots[node] = self.emit(op, 1, a, b, 0, 0)

    def assign(self, nodes: list[int], out: int) -> None:
        for i, node in enumerate(nodes):
            self.slots[node] = out + i

    def add(self, group: list[int]) -> None:
        op = op_of(group[0])
        linking = len(group) == 1 and op == rules.LINK and not self.partial[first(group[0])]
        if not (linking and self.chain and self.continues_chain(group[0])):
            self.end_chain()
        if linking:
            self.chain.append(group[0])
            self.slots[group[0]] = -1  # not known yet
        elif op == rules.OUTPUT:
            for node in group:
                storage.outputs()[detail(node)] = self.place(first(node))
        elif op == rules.DOT:
            self.assign(group, self.add_products(group))
        elif op == rules.FACTOR:
            self.add_factor(group)
        elif op in rules.TRIANGULAR:
            self.add_triangular(op, group)
        elif op == rules.SOLVE:
            self.add_solve(group)
        elif op == rules.CALL:
            self.add_call(group)
        elif (len(group) < FEW and (op in rules.ELEMENTARY or op == rules.LINK)) or any(
            self.partial[node] for node in group
        ):
            self.add_singly(group)
        elif op != rules.LIST:
            storage.insist(op != rules.UNKNOWN)
            for piece in self.pieces(group):
                if op in rules.TOTALS:
                    self.add_terms(op, piece)
                else:
                    self.assign(piece, self.add_elementwise(op, piece))

    def continues_chain(self, node: int) -> bool:
        known = self.slot_of(second(node)) >= 0 and self.slot_of(third(node)) >= 0
        return bool(known and first(node) == self.chain[-1])

    def pieces(self, group: list[int]) -> list[list[int]]:
        """A group, cut where its operands' slots jump, if a few cuts spare a `GATHER`.

        Any order will do for a reduction, which has no results. Its short pieces are put together.
        """
        free = op_of(group[0]) in rules.REDUCTIONS
        if free:
            group = [(self.slot_of(first(x)) + self.slot_of(second(x))) << 32 | x for x in group]
            put_in_order(group)
            group = [x & HALF for x in group]
        cuts = [0]
        for i in range(1, len(group)):
            a = self.slot_of(first(group[i])) - self.slot_of(first(group[i - 1]))
            b = self.slot_of(second(group[i])) - self.slot_of(second(group[i - 1]))
            if not (0 <= a <= 1 and 0 <= b <= 1) or (free and a + b == 0):
                cuts.append(i)
        if not free and len(cuts) * CUT_COST > len(group):
            return [group]
        cuts.append(len(group))
        pieces, rest = [], group[:0]
        for i in range(len(cuts) - 1):
            piece = group[cuts[i] : cuts[i + 1]]
            if free and len(piece) < CUT_COST:
                rest.extend(piece)
            else:
                pieces.append(piece)
        if rest:
            pieces.append(rest)
        return pieces

    def slot_of(self, node: int) -> int:
        return 0 if is_constant(node) else int(self.slots[node])


def items_of(vector: int) -> list[int]:
    nodes = []
    while vector:
        nodes.append(int(second(vector)))
        vector = first(vector)
    nodes.reverse()
    return nodes


def are_same(nodes: list[int]) -> bool:
    return all(node == nodes[0] for node in nodes)


def is_linear(node: int) -> Any:
    op = op_of(node)
    return op in (ADD, SUBTRACT) or (op in (MULTIPLY, rules.LINK) and is_constant(second(node)))


def partial_sums(ordered: list[list[int]]) -> Any:
    """Which sums and products lead only to a linear node that is outside any loop."""
    users = count_users()
    single, partial = np.zeros_like(users), np.zeros_like(users)
    for group in ordered:
        op = op_of(group[0])
        for node in group if len(group) < (CUT_COST if op == MULTIPLY else FEW) else group[:0]:
            single[node] = op in rules.REPEATABLE
            if len(group) < FEW and is_linear(node):
                for operand in (first(node), second(node)):
                    partial[operand] = single[operand] * (users[operand] == 1)
    return partial


def arrange(inputs: int, key: int, widest: int) -> None:
    """Replace the schedule with that of the tape, whose first nodes after 0 are its inputs."""
    counters()[storage.KEY] = 0
    ordered = groups(widest)
    schedule = Schedule(np.arange(counters()[storage.NODES]) - 1, inputs, [], partial_sums(ordered))
    storage.values()[ONE] = 1.0
    for group in ordered:
        schedule.add(group)
    schedule.end_chain()
    counters()[storage.INSTRUCTIONS], counters()[storage.SLOTS] = schedule.count, schedule.used
    counters()[storage.GATHERED] = schedule.gathered
    path = 0
    for group in ordered:
        for node in group if op_of(group[0]) in (LESS, EQUAL) else group[:0]:
            path = mix(mix(path, first(node)), second(node) + schedule.used)
    counters()[storage.PATH] = path
    counters()[storage.SIZE], counters()[storage.KEY] = schedule.used + schedule.constants, key
