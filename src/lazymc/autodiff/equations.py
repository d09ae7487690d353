"""The right-hand side of an ODE as a small tape of its own, and its replay. Only ever compiled.

The user's function is called once, on tokens for `t` and `y`. The nodes that depend on those form a
*path*: instructions on registers, with a guard for each comparison. Other nodes stay on the model's
tape, and are operands of the solve; that is how whatever the function closes over is found. Where
the guards of no path hold, the function is called again for another.

Register 0 is `t`, and `y` follows. Each instruction of a path fills the next. Operand k of the
solve is register `~k`.
"""

import math
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.autodiff import foreign, rules, storage, tape
from lazymc.autodiff.rules import RULES
from lazymc.autodiff.storage import counters
from lazymc.compiler.interception import EQUAL, LESS, direct
from lazymc.compiler.library.intrinsics import offset
from lazymc.compiler.library.registry import inlined
from lazymc.compiler.primitives import Signal, never_inlined, outlined, unchecked, unrolled
from lazymc.deferred import dataclass
from lazymc.ode.vectors import items

WORDS = 5  # of an instruction: its operation, three operands, and the address of a C function
MOST_PATHS = 4096
PACK = 8
LANES = tuple(range(PACK))


class NoPath(Signal):
    """The guards of no path hold."""


@dataclass
class Paths:
    """Each is some instructions, and then the register of each element of the slope."""

    operands: list[int]  # nodes
    places: dict[int, int] = field(default_factory=dict)  # of those that paths have added
    code: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])  # in the code, and then its end

    @direct
    def open(self, registers: Any, size: int) -> Any:
        """Tokens for the time and the state that some registers hold, end to end."""
        storage.insist(len(self.starts) <= MOST_PATHS and not counters()[storage.TERMWISE])
        counters()[storage.TERMWISE] = 1
        return np.array([tape.unknown(registers[i]) for i in range(1 + size)])

    @direct
    def close(self, first: int, slope: Any) -> None:
        """Add the path that has led to a slope from those tokens, given the node of the first."""
        counters()[storage.TERMWISE] = 0
        results = [int(tape.node_of(x)) for x in slope]
        registers = {first + i: i for i in range(len(slope) + 1)}
        for node in needed_nodes(first, len(registers), results):
            op = tape.op_of(node)
            storage.insist(op in rules.ELEMENTARY or op in (LESS, EQUAL) or rules.is_foreign(op))
            self.code.append(op)
            self.code.extend([self.register_of(x, registers) for x in tape.operands(node)])
            self.code.append(tape.detail(node))
            registers[node] = len(registers)
            if op in (LESS, EQUAL):
                tape.strike_out(node)
        self.code.extend([self.register_of(node, registers) for node in results])
        self.starts.append(len(self.code))

    def register_of(self, node: int, registers: dict[int, int]) -> int:
        if node in registers:
            return registers[node]
        if node not in self.places:
            self.places[node] = len(self.operands)
            self.operands.append(node)
        return ~self.places[node]


def needed_nodes(first: int, count: int, results: list[int]) -> list[int]:
    """Those that depend on `count` nodes from the `first`, and lead to a result or a guard."""
    end = counters()[storage.NODES]
    varies = [node < first + count for node in range(first, end)]
    for node in range(first + count, end):
        for operand in tape.operands(node):
            varies[node - first] |= operand >= first and varies[operand - first]
    needed = [rules.is_end(tape.op_of(node)) for node in range(first, end)]
    for node in results:
        if node >= first:
            needed[node - first] = True
    found = []
    for node in range(end - 1, first + count - 1, -1):
        if needed[node - first] and varies[node - first]:
            found.append(node)
            for operand in tape.operands(node):
                if operand >= first:
                    needed[operand - first] = True
    found.reverse()
    return found


class TapedEquation:
    """The slope of a state, and of its derivatives by some operands (forward sensitivities).

    An operand's *lane* says which block of derivatives is by it, from 1. Each run of a path carries
    the derivatives of a `PACK` of lanes with every register.
    """

    def __init__(self, size: int, blocks: int, formulas: int) -> None:
        """`formulas` is for `foreign.slope_at`."""
        self.size, self.blocks, self.formulas = size, blocks, formulas
        self.latest = 0  # the path
        self.load(
            np.zeros(0, dtype=int), np.zeros(1, dtype=int), np.zeros(0), np.zeros(0, dtype=int)
        )

    @outlined
    def load(self, code: Any, starts: Any, operands: Any, lanes: Any) -> None:
        longest = int(np.diff(starts).max()) // WORDS if len(starts) > 1 else 0
        count = len(operands) + 1 + self.size + longest  # of the registers
        self.code, self.starts, self.paths = code._items, starts._items, len(starts) - 1
        self.stride = count * PACK  # from the tangents of one pack to those of the next
        self.values = offset(items(np.zeros(count)), len(operands))
        tangents = np.zeros(self.stride * (1 + self.blocks // PACK))
        self.tangents = offset(items(tangents), len(operands) * PACK)
        for k in range(len(operands)):
            self.values[~k] = operands[k]
            if lanes[k] > 0:
                pack, lane = divmod(lanes[k] - 1, PACK)
                self.tangents[pack * self.stride + ~k * PACK + lane] = 1.0

    @outlined
    @unchecked
    @unrolled
    def __call__(self, t: float, y: Any, out: Any) -> None:
        size, values, tangents, state = self.size, self.values, self.tangents, y._items
        values[0], first = t, 1  # the first block of the pack
        while True:
            count = min(self.blocks + 1 - first, PACK)
            for i in range(size):
                values[1 + i] = state[i]
                for lane in LANES:
                    present = state[(first + lane) * size + i] if lane < count else 0.0
                    tangents[(1 + i) * PACK + lane] = present
            held = self.follow(self.latest, tangents)
            if held == 0:
                held = self.search(tangents)
            results = offset(self.code, self.starts[self.latest + 1] - size)
            for i in range(size):
                out[i] = held * values[results[i]]
                for lane in LANES:
                    if lane < count:
                        out[(first + lane) * size + i] = tangents[results[i] * PACK + lane]
            first, tangents = first + PACK, offset(tangents, self.stride)
            if first > self.blocks:
                return

    @never_inlined
    def search(self, tangents: Any) -> float:
        """Follow the path that holds. They are in order of time, so it is near the latest."""
        for distance in range(1, self.paths):
            for path in (self.latest + distance, self.latest - distance):
                if (held := self.follow(path, tangents)) != 0:
                    self.latest = path
                    return held
        raise NoPath

    @never_inlined
    @unchecked
    def follow(self, path: int, tangents: Any) -> float:
        """Run a path. Gives 1; or 0 if there is none or a guard fails; or NaN if one meets that."""
        if not 0 <= path < self.paths:
            return 0.0
        code, values, at = self.code, self.values, self.starts[path]
        out, end = self.size, self.starts[path + 1] - self.size
        while at < end:
            op, a, b, out = code[at], code[at + 1], code[at + 2], out + 1
            x, y = values[a], values[b]
            if op in (LESS, EQUAL):
                if not (x < y if op == LESS else x == y):
                    return 0.0 if x == x and y == y else math.nan
            elif rules.is_foreign(op):
                self.follow_foreign(offset(code, at), out, tangents)
            else:
                values[out], by_a, by_b = value_and_slopes(op, x, y)
                chain(tangents, out, by_a, a, by_b, b)
            at = at + WORDS
        return 1.0

    @outlined
    def follow_foreign(self, words: Any, out: int, tangents: Any) -> None:
        values = self.values
        point = values[words[1]], values[words[2]], values[words[3]]
        values[out] = foreign.value_at(words[4], *point)
        for lane in LANES:
            tangents[out * PACK + lane] = 0.0
        for which in range(3):
            register = words[1 + which]
            if any(tangents[register * PACK + lane] != 0 for lane in LANES):
                at = (words[0], words[4], which, point, values[out])
                chain(tangents, out, 1.0, out, foreign.slope_at(self.formulas, *at), register)


@inlined
def value_and_slopes(op: int, a: float, b: float) -> tuple[float, float, float]:
    for rule in RULES:
        if op == rule[0]:
            y = rule[1](a, b)
            return y, rule[2](a, b, y), 0.0 if rule[3] is None else rule[3](a, b, y)
    return math.nan, 0.0, 0.0


@inlined
@unchecked
@unrolled
def chain(tangents: Any, out: int, by_a: float, a: int, by_b: float, b: int) -> None:
    """The chain rule. All is read before any is written, so that it takes vector instructions."""
    p, q, target = offset(tangents, a * PACK), offset(tangents, b * PACK), out * PACK
    pack = tuple(by_a * p[lane] + by_b * q[lane] for lane in LANES)
    for lane in LANES:
        tangents[target + lane] = pack[lane]
