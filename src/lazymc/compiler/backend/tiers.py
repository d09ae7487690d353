"""Tiered compilation: a part is compiled quickly at first, and optimised once it has run for long.

Most of a program runs seldom or never. So the quick version of a part counts the lines that it
runs, and calls CPython when they have used up its budget. Parts call each other through cells,
which lets the optimised version take over in the middle of a step.

Both versions must give the same bits, since a seed's draws may not depend on what is cached.
"""

import hashlib
import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from lazymc.compiler.layout import Context
from lazymc.compiler.primitives import RUN_ONCE

ENTRY = "entry"  # the function of the main part
HOT = -1  # in place of the number of a site, when a part calls CPython
BUDGET = 30_000  # for each line of a part; running so many takes a tenth as long as optimising it
OPTIMISE_AT_ONCE = "; optimise at once"
# The optimiser may round these differently.
INEXACT = (" reassoc ", "@llvm.fmuladd.")
C_FUNCTION = re.compile(r"declare \S+ @(?:llvm\.)?((?:special\.)?\w+)(?:\.f64)?\(")
IMPLIED = ("fmod", "ldexp")  # LLVM may call these for `frem` and `exp2`

# A cell's words: the address of the part's function, and what is left of its budget.
CODE, LEFT = 0, 1
WORK = "call void @work(ptr %ctx, i64 "
COUNTER = f"""
@CELL = external global ptr
define internal void @work(ptr %ctx, i64 %lines) nounwind {{
%place = getelementptr i64, ptr @CELL, i64 {LEFT}
%before = load volatile i64, ptr %place
%counting = icmp sgt i64 %before, 0
br i1 %counting, label %count, label %done
count:
%after = sub i64 %before, %lines
store volatile i64 %after, ptr %place
%cold = icmp sgt i64 %after, 0
br i1 %cold, label %done, label %hot
hot:
%field = getelementptr i64, ptr %ctx, i64 {Context.CALLBACK.value}
%callback = load ptr, ptr %field
call i64 %callback(ptr null, i64 {HOT}, ptr @CELL)
br label %done
done:
ret void
}}"""


def cell_of(name: str) -> str:
    """The symbol for the cell of the part whose function has a name."""
    return f"cell.{name}"


def work(lines: int) -> str:
    """A comment, which in the quick version of a part charges some lines to its budget."""
    return f";{WORK}{lines})"


class Source(NamedTuple):
    """The text of one part."""

    name: str
    digest: str
    packed: bytes
    lines: int  # or 0, if it is never to be optimised
    tiered: bool  # whether it may run before it has been optimised

    @staticmethod
    def of(name: str, text: str) -> "Source":
        data = text.encode()
        tiered = RUN_ONCE in text or not any(x in text for x in (OPTIMISE_AT_ONCE, *INEXACT))
        lines = 0 if RUN_ONCE in text else text.count("\n") + 1
        return Source(name, hashlib.sha256(data).hexdigest(), zlib.compress(data, 1), lines, tiered)

    def text(self, optimised: bool) -> str:
        text = zlib.decompress(self.packed).decode()
        if optimised or not self.lines:
            return text
        return text.replace(f";{WORK}", WORK) + COUNTER.replace("CELL", cell_of(self.name))


class Listing(NamedTuple):
    """A program's parts, the constants that they read, and the C functions that they may call."""

    parts: tuple[Source, ...]
    constants: tuple[tuple[str, int], ...]
    functions: tuple[str, ...]

    @staticmethod
    def of(texts: Mapping[str, str], constants: Mapping[str, int]) -> "Listing":
        functions = {name for text in texts.values() for name in C_FUNCTION.findall(text)}
        parts = tuple(Source.of(name, text) for name, text in texts.items())
        return Listing(parts, tuple(constants.items()), tuple(sorted({*functions, *IMPLIED})))
