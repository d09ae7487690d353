"""The typed intermediate form: blocks of instructions over single-assignment values.

Wherever a value goes into a place of a wider type (a field, an argument, a block's parameter, a
result), the conversion is implied. `OPS` is the grammar.
"""

from collections.abc import Iterator
from dataclasses import field
from typing import Any

from lazymc.compiler.types import NEVER, NONE, Const, Slot, Type, members_of
from lazymc.deferred import dataclass
from lazymc.errors import quote

OPS = {
    # op: what it does with its arguments and its detail
    "convert": "the argument, as the result's type; for a narrower type, it is known to have it",
    "zero": "a value of the result's type that must not be used",
    "struct": "a struct of the arguments",
    "field": "field number `detail` of a struct",
    "is": "whether a union holds one of the members in `detail`",
    "machine": "the machine operation or C function `detail`, on numbers or addresses",
    "checked": "the integer operation `detail`; abandons the step on overflow",
    "require": "abandons the step unless the argument is true",
    "tick": "abandons the step if it has looped for too long",
    "count": "adds to the tally of the turns of loops",
    "new": "an object with nothing stored in it",
    "allocate": "room for a number of items; with a second argument, as lasting as that object",
    "copy": "puts in one buffer the first so many items of another of its type",
    "load": "the field `detail` of an object",
    "store": "puts a value in the field `detail` of an object",
    "get": "an item of a buffer or array, unchecked",
    "set": "puts an item in a buffer or array, unchecked",
    "notepad": "the words that compiled code may keep anything in; with a `detail`, its arrays",
    "workspace": "more of those, or with a `detail` their number",
    "writable": "whether an array's memory is the step's own, rather than data",
    "global": "the global datum number `detail`",
    "variable": "the value of the context variable `detail`; with an argument, sets it",
    "frame": "room on the stack for `detail` words, which the pieces of a long function share",
    "spill": "puts a value in such a frame, at the word and as the type in `detail`",
    "reload": "the value at the word `detail` of such a frame",
    "mark": "the extent of the arena",
    "release": "frees the arena back to a mark",
    "progress": "notes that a step is complete",
    "call": "calls the function `detail`",
    "attempt": "calls the function `detail`, and gives whether it did not signal",
    "survives": "the same, and gives whether it did not abandon the step either",
    "address": "that of a word that has the address of the function `detail`",
    "indirect": "calls the function at an address, and gives whether it survived",
    "linked": "calls separately compiled code",
    "python": "calls into CPython at the site `detail`",
    "start": "the frame of the generator `detail`, not yet run",
    "resume": "runs the generator `detail`, and gives whether it yielded",
    "yielded": "what the generator `detail` last yielded",
    "context": "the word `detail` of the context; with an argument, sets it",
    "cast": "an address as an integer, or an integer as an address",
    "frame words": "the size of the largest frame that a pause point writes",
    "resume frame": "goes on from a frame, and gives whether its function returned",
    "pause point": "if a pause is wanted, writes the arguments to a frame and unwinds",
    "pausable call": "a call that adds a frame if its callee pauses",
}
TERMINATORS = {
    "jump": "goes to the block in `detail`, with the arguments as its parameters",
    "branch": "goes to the first block in `detail` if the argument is true, else to the second",
    "yield": "suspends a generator, which resumes at the block in `detail`",
    "return": "returns the argument",
    "signal": "unwinds to the nearest `attempt`",
    "abandon": "gives up the step, for CPython to repeat",
    "unsupported": "stands for code that cannot be compiled; `detail` is the reason and a remedy",
    "forbidden": "the same, for code that a call into CPython could not stand in for either",
}
FIND_SOURCE = "define it in a file or a notebook cell, and run the definition again after any edit."


class CompileError(Exception):
    """Code that the compiler cannot take, the line where it stands, and what to do about it."""

    def __init__(self, reason: str, filename: str = "", line: int = 0, fix: str = "") -> None:
        text = quote(filename, line, reason) if filename else reason
        super().__init__(f"{text}\nFix: {fix}" if fix else text)


@dataclass(eq=False, slots=True)
class Value:
    """The result of an instruction, a parameter or a constant."""

    type: Type


NOTHING = Value(NONE)


@dataclass(eq=False, slots=True)
class Instr:
    """One instruction, with its line in the function's file."""

    op: str
    args: tuple[Value, ...]
    detail: Any
    result: Value
    line: int
    statement: int = 0  # see `Routine.number_of`; jumps have none


@dataclass(eq=False, slots=True)
class Block:
    """Instructions that run in order; the last is a terminator."""

    params: list[Value] = field(default_factory=list)
    instrs: list[Instr] = field(default_factory=list)

    @property
    def successors(self) -> tuple["Block", ...]:
        last = self.instrs[-1]
        return last.detail if last.op in ("jump", "branch", "yield") else ()


@dataclass(eq=False)
class Function:
    """A Python function, specialised to the types of its arguments."""

    name: str
    filename: str
    params: tuple[Type, ...]
    generator: bool = False
    attributes: str = ""  # for LLVM
    result: Slot = field(default_factory=Slot)  # for a generator, what it yields
    blocks: list[Block] = field(default_factory=list)

    def instrs(self) -> Iterator[Instr]:
        for block in self.blocks:
            yield from block.instrs

    def __str__(self) -> str:
        names: dict[object, str] = {block: f"b{i}" for i, block in enumerate(self.blocks)}

        def name(value: Value) -> str:
            if isinstance(value.type, Const):
                return repr(value.type)
            return names.setdefault(value, f"v{len(names) - len(self.blocks)}")

        def detail(part: Any) -> str:
            if isinstance(part, tuple):
                return " ".join(map(detail, part))
            return names.get(part, "b?") if isinstance(part, Block) else label(part)

        lines = [f"def {self.name} -> {self.result.type}:"]
        for block in self.blocks:
            params = ", ".join(f"{name(param)}: {param.type}" for param in block.params)
            lines.append(f"  {names[block]}({params}):")
            for instr in block.instrs:
                words = [instr.op, "" if instr.detail is None else detail(instr.detail)]
                text = " ".join(filter(None, [*words, *map(name, instr.args)]))
                if instr.result.type not in (NONE, NEVER):
                    text = f"{name(instr.result)}: {instr.result.type} = {text}"
                lines.append(f"    {text}")
        return "\n".join(lines)


def label(detail: Any) -> str:
    return str(getattr(detail, "name", detail))


def fits(value: Type, place: Type) -> bool:
    """Whether a place has a member for each type that a value may have."""
    keys = {member.key for member in members_of(place)}
    return all(member.key in keys for member in members_of(value))


def verify(function: Function) -> None:
    """Check a function's form. A failure is a fault in the compiler."""
    defined = {value for block in function.blocks for value in block.params}
    defined.update(instr.result for instr in function.instrs())
    blocks = set(function.blocks)
    for block in function.blocks:
        *body, last = block.instrs
        places: Any = None
        if last.op == "jump":
            places = [param.type for param in last.detail[0].params]
        elif last.op == "yield" or (last.op == "return" and not function.generator):
            places = [function.result.type]
        sound = (
            last.op in TERMINATORS
            and all(instr.op in OPS for instr in body)
            and blocks.issuperset(block.successors)
            and all(a in defined or type(a.type) is Const for i in block.instrs for a in i.args)
            and (places is None or len(places) == len(last.args))
            and all(fits(arg.type, place) for arg, place in zip(last.args, places or ()))
        )
        if not sound:
            raise AssertionError(f"block {function.blocks.index(block)} is malformed:\n{function}")
