"""Writes the text of one LLVM function. A value is a list of operands, one for each word."""

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lazymc.compiler.layout import Context, places, words
from lazymc.compiler.primitives import ARENA, STATE, text_code
from lazymc.compiler.types import (
    BOOL,
    INT,
    NUM,
    STR,
    Box,
    Const,
    Object,
    Scalar,
    Struct,
    Type,
    Union,
    is_object,
    members_of,
)

if TYPE_CHECKING:
    from lazymc.compiler.backend.module import Module
    from lazymc.compiler.backend.part import Part

Words = list[str]
LLVM = {"b": "i1", "q": "i64", "d": "double", "p": "ptr"}
ZERO = {"b": "false", "q": "0", "d": "0.0", "p": "null"}
LIKELY = ", !prof !0"
# That a length is neither negative nor huge lets LLVM drop many checks of signs and overflow.
RANGES = dict.fromkeys(("list._size", "tuple._size"), f", !range !{{i64 0, i64 {2**48}}}")


def typed(kinds: str, operands: Sequence[str]) -> list[str]:
    return [f"{LLVM[kind]} {operand}" for kind, operand in zip(kinds, operands, strict=True)]


def zeros(of: Type) -> Words:
    return [ZERO[kind] for kind in words(of)]


class Assembler:
    """Instructions, memory and conversions. `%abandon` and `%fail` are labels of every function."""

    def __init__(self, part: "Part") -> None:
        self.part = part
        self.module: Module = part.module
        self.lines: list[str] = []
        self.label = "body"
        self.count = 0
        self.can_fail = False

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def do(self, text: str) -> None:
        self.lines.append(text)

    def let(self, text: str) -> str:
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    def note_failure(self, target: str) -> None:
        """Note that the current block may leave for `%abandon` or `%fail`."""
        self.can_fail = True

    def require(self, condition: str, otherwise: str = "abandon") -> None:
        onward, self.can_fail = self.name(), True
        self.do(f"br i1 {condition}, label %{onward}, label %{otherwise}{LIKELY}")
        self.start(onward)

    def cases(self, tag: str, kinds: str, arms: dict[int, Callable[[], Words]]) -> Words:
        """The result of the arm that a tag picks. The last arm takes all other tags."""
        labels, done = {key: self.name() for key in arms}, self.name()
        table = " ".join(f"i64 {key}, label %{label}" for key, label in list(labels.items())[:-1])
        self.do(f"switch i64 {tag}, label %{list(labels.values())[-1]} [{table}]")
        ends = []
        for key, arm in arms.items():
            self.start(labels[key])
            ends.append((arm(), self.label))
            self.do(f"br label %{done}")
        self.start(done)
        return [
            self.let(f"phi {LLVM[kind]} " + ", ".join(f"[{w[i]}, %{end}]" for w, end in ends))
            for i, kind in enumerate(kinds)
        ]

    # --- Memory --------------------------------------------------------------------------------

    def address(self, base: str, word: int | str) -> str:
        return self.let(f"getelementptr inbounds i64, ptr {base}, i64 {word}") if word else base

    def load(self, base: str, first: int, kinds: str, region: str) -> Words:
        """Read words. Accesses to different regions, or of different kinds, never overlap."""
        loaded = []
        for i, kind in enumerate(kinds, first):
            tail = f"ptr {self.address(base, i)}, align 8, !tbaa {self.part.tag(region + kind)}"
            tail += RANGES.get(region, "")
            word = self.let(f"load {'i64' if kind == 'b' else LLVM[kind]}, {tail}")
            loaded.append(self.let(f"icmp ne i64 {word}, 0") if kind == "b" else word)
        return loaded

    def store(self, base: str, first: int, kinds: str, operands: Words, region: str) -> None:
        for i, (kind, word) in enumerate(zip(kinds, operands, strict=True), first):
            tail = f"ptr {self.address(base, i)}, align 8, !tbaa {self.part.tag(region + kind)}"
            if kind == "b":
                self.do(f"store i64 {self.let(f'zext i1 {word} to i64')}, {tail}")
            else:
                self.do(f"store {LLVM[kind]} {word}, {tail}")

    def get(self, field: Context, kind: str) -> str:
        return self.load("%ctx", field.value, kind, field.name)[0]

    def put(self, field: Context, kind: str, operand: str) -> None:
        self.store("%ctx", field.value, kind, [operand], field.name)

    def allocate(self, size: int | str, top: Context = Context.TOP) -> str:
        """Room for a number of words, in the arena or among the state."""
        start = self.get(top, "p")
        after = self.let(f"getelementptr i64, ptr {start}, i64 {size}")
        end = self.get(Context.END if top is Context.TOP else Context.SCRATCH, "p")
        fits, short, onward = self.let(f"icmp ule ptr {after}, {end}"), self.name(), self.name()
        self.do(f"br i1 {fits}, label %{onward}, label %{short}{LIKELY}")
        self.start(short)
        areas = self.let(f"or i64 {self.short_areas()}, {ARENA if top is Context.TOP else STATE}")
        self.store("%ctx", Context.SHORT.value, "q", [areas], "element")
        self.note_failure("abandon")
        self.do("br label %abandon")
        self.start(onward)
        self.put(top, "p", after)
        return start

    def short_areas(self) -> str:
        """The word `SHORT`. Its region is the notepad's, through which it is set too."""
        return self.load("%ctx", Context.SHORT.value, "q", "element")[0]

    def within(self, pointer: str, first: Context, last: Context) -> str:
        above = self.let(f"icmp uge ptr {pointer}, {self.get(first, 'p')}")
        below = self.let(f"icmp ult ptr {pointer}, {self.get(last, 'p')}")
        return self.let(f"and i1 {above}, {below}")

    # --- Conversions ---------------------------------------------------------------------------

    def convert(self, value: Words, source: Type, target: Type) -> Words:
        """A value as another type. If that is narrower, the value is known to have it."""
        if source is target or isinstance(target, Const):
            return value if source is target else []
        if isinstance(target, Object) and target.cls is Box and not is_object(source, Box):
            content = target.slot("value").type
            value = self.convert(value, source, content)
            box = self.allocate(len(value))
            self.store(box, 0, words(content), value, "Box.value")
            return [box]
        if isinstance(source, Union):
            return self.from_union(value, source, target)
        if isinstance(target, Union):
            tag = next(i for i, member in enumerate(target.members) if member.key == source.key)
            result, member = [str(tag), *zeros(target)[1:]], target.members[tag]
            for place, word in zip(places(target, member), self.convert(value, source, member)):
                result[place] = word
            return result
        if isinstance(source, Struct) and isinstance(target, Struct):
            result, start = [], 0
            for old, new in zip(source.fields, target.fields, strict=True):
                size = len(words(old))
                result += self.convert(value[start : start + size], old, new)
                start += size
            return result
        if isinstance(target, Scalar):
            return [self.number(value, source, target)]
        return value

    def from_union(self, value: Words, source: Union, target: Type) -> Words:
        wanted = {member.key: (i, member) for i, member in enumerate(members_of(target))}
        shared = {i: m for i, m in enumerate(source.members) if m.key in wanted}

        def arm(member: Type) -> Callable[[], Words]:
            return lambda: self.convert([value[i] for i in places(source, member)], member, target)

        if len(shared) == 1:
            return arm(*shared.values())()
        if not (isinstance(target, Union) and all(wanted[m.key][1] is m for m in shared.values())):
            return self.cases(value[0], words(target), {i: arm(m) for i, m in shared.items()})
        result = [value[0], *zeros(target)[1:]]  # each member keeps its words; only tags change
        for old, member in shared.items():
            for place, origin in zip(places(target, member), places(source, member)):
                result[place] = value[origin]
            if (new := wanted[member.key][0]) != old:
                matches = self.let(f"icmp eq i64 {value[0]}, {old}")
                result[0] = self.let(f"select i1 {matches}, i64 {new}, i64 {result[0]}")
        return result

    def number(self, value: Words, source: Type, target: Scalar) -> str:
        kind = words(target)
        if isinstance(source, Const):
            return self.constant(source.value, target)
        if words(source) == kind:
            return value[0]
        if source is BOOL:
            return self.let(f"{'zext' if kind == 'q' else 'uitofp'} i1 {value[0]} to {LLVM[kind]}")
        return self.let(f"sitofp i64 {value[0]} to double")

    def constant(self, value: int | float | str, target: Scalar) -> str:
        if target is BOOL:
            return "true" if value else "false"
        if isinstance(value, str):
            assert target is STR
            self.module.texts.add(value)
            return str(text_code(value))
        limit = 2**63 if target is INT else 2**53 + 1 if target is NUM else 2**1023
        if isinstance(value, int) and not -limit <= value < limit:
            self.require("false")
            value = 0
        if target is INT:
            return str(int(value))
        return f"0x{struct.unpack('Q', struct.pack('d', value))[0]:016X}"
