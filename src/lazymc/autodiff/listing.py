"""A copy of a schedule that CPython can print and verify.

s5:605 = gather s2:62         slots 5 to 604, from scattered ones among 2 to 61
s605:1205 = multiply s5:605 c0    times one constant
weight s605:1205 c1:601       a sum of products, added to the log weight
prior square s0:5 c601:606    likewise, of squares
"""

from collections.abc import Iterator
from dataclasses import field

from lazymc.autodiff import rules, storage, terms
from lazymc.autodiff.replay import Instruction
from lazymc.autodiff.schedule import REPEATED
from lazymc.autodiff.solves import System
from lazymc.autodiff.storage import INSTRUCTION_WORDS, counters
from lazymc.compiler import interception
from lazymc.deferred import dataclass

OPERATIONS = (
    "ADD MULTIPLY SUBTRACT MAXIMUM COPYSIGN SQRT EXP LOG LOG1P EXPIT SQUARE RECIPROCAL SOFTPLUS "
    "LESS EQUAL DOT LINK CHAIN FACTOR SOLVE LOWER_TIMES LOWER_SOLVE STEP "
    "CALL GATHER SUM WEIGHT PRIOR"
)
NAMES = {getattr(rules, name): name.lower() for name in OPERATIONS.split()}
NAMES |= {op: name for name, op in interception.OPERATIONS.items() if rules.is_foreign(op)}
TERMS = (" ", " square ", " log ", " log1p ", " softplus ")  # by their kinds


def scattered(it: Instruction) -> int:
    """How many of the indices an instruction reads."""
    if it.op == rules.SUM:
        return 2 * it.c * it.length
    return it.length if it.op == rules.GATHER and it.detail >= 0 else 0


@dataclass(repr=False)
class Listing:
    """The instructions of a gradient. Slots `s` start with the inputs, and `c` are constants."""

    inputs: int = 0
    slots: int = 0
    constants: int = 0
    words: list[int] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def fill(self, inputs: int, outputs: int) -> None:
        """Copy the thread's schedule. Only ever compiled."""
        self.inputs, self.slots = inputs, counters()[storage.SLOTS]
        self.constants = counters()[storage.SIZE] - self.slots
        for i in range(counters()[storage.INSTRUCTIONS] * INSTRUCTION_WORDS):
            self.words.append(storage.instructions()[i])
        for i in range(counters()[storage.GATHERED]):
            self.indices.append(storage.indices()[i])
        for i in range(outputs):
            self.outputs.append(storage.outputs()[i])

    def instructions(self) -> Iterator[Instruction]:
        for start in range(0, len(self.words), INSTRUCTION_WORDS):
            yield Instruction(*self.words[start : start + INSTRUCTION_WORDS])

    def reads(self, it: Instruction) -> list[range]:
        """The slots of each operand. Those of a `GATHER` or `SUM` lie somewhere in a range."""
        if count := scattered(it):
            sources = self.indices[it.detail : it.detail + count]
            sides = ([x for x in sources if x >= 0], [x for x in sources if x < 0])
            return [range(min(side), max(side) + 1) for side in sides if side]
        lengths = {
            rules.GATHER: [1],
            rules.DOT: [it.detail, it.detail * it.length],
            rules.FACTOR: [it.length],
            rules.SOLVE: [System(it.detail, it.c).operands],
            **{op: [it.length * (it.length + 1) // 2, it.length] for op in rules.TRIANGULAR},
            rules.CALL: [it.c],
            rules.CHAIN: [1, it.length, it.length],
        }.get(it.op)
        if it.op in rules.REPEATABLE and it.detail == REPEATED:
            lengths = [it.length, 1]
        count = 1 if it.op in rules.UNARY else 2 + (it.op == rules.LINK or rules.is_foreign(it.op))
        starts = (it.a, it.b, it.c)
        return [range(start, start + n) for start, n in zip(starts, lengths or [it.length] * count)]

    def line(self, it: Instruction) -> str:
        def spelt(slots: range) -> str:
            letter, start = (
                ("s", slots.start) if slots.start >= 0 else ("c", slots.start + self.constants)
            )
            return f"{letter}{start}" + (f":{start + len(slots)}" if len(slots) > 1 else "")

        text = " ".join([NAMES.get(it.op, f"operation {it.op}"), *map(spelt, self.reads(it))])
        if it.op in rules.TOTALS:
            text = text.replace(" ", TERMS[it.detail % terms.KINDS], 1)
        results = spelt(range(it.out, it.out + it.length))
        return text if it.op in rules.REDUCTIONS else f"{results} = {text}"

    def __repr__(self) -> str:
        sizes = f"{self.inputs:,} inputs, {self.slots:,} slots, {self.constants:,} constants"
        return "\n".join([sizes, *map(self.line, self.instructions())])

    def verify(self) -> None:
        """Check that each slot is filled once, before it is read. A failure is a fault here."""
        filled, own = self.inputs, 0

        def is_ready(slots: range) -> bool:
            lowest, end = (0, filled + own) if slots.start >= 0 else (-self.constants, 0)
            return lowest <= slots.start < slots.stop <= end

        for number, it in enumerate(self.instructions()):
            own = it.length - 1 if it.op == rules.SUM else 0  # the results that it may read
            listed = not scattered(it) or it.detail + scattered(it) <= len(self.indices)
            sound = it.op in NAMES and it.length > 0 and it.out == filled and listed
            if not (sound and all(map(is_ready, self.reads(it)))):
                raise AssertionError(f"instruction {number} is malformed: {self.line(it)}")
            filled += 0 if it.op in rules.REDUCTIONS else it.length
        own = 0
        if filled != self.slots or not all(is_ready(range(x, x + 1)) for x in self.outputs):
            raise AssertionError("the schedule does not fill its slots and outputs")
