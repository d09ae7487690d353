"""One LLVM module: the main part of a program, or a function that is compiled on its own."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from lazymc.compiler.backend.assembler import Assembler
from lazymc.compiler.backend.function import Emitter
from lazymc.compiler.backend.splitting import Piece
from lazymc.compiler.backend.tiers import cell_of
from lazymc.compiler.ir import Function
from lazymc.compiler.primitives import SAME_MODULE

if TYPE_CHECKING:
    from lazymc.compiler.backend.module import Module

LONGEST_INLINED = 800  # lines of text
CALL = re.compile(r"call fastcc [^@\n]*(@[\w.]+)")


class Part:
    """Collects the functions that one function leads to, and all that they declare."""

    def __init__(self, module: "Module", hook: Function | None) -> None:
        self.module, self.hook = module, hook  # which is given this part's operations on tokens
        self.tags: dict[str, str] = {}
        self.externals: dict[str, str] = {}
        self.definitions: dict[str, str] = {}  # the name of each distinct body
        self.symbols: dict[Function, tuple[str, bool]] = {}
        self.unfinished: set[Function] = set()
        self.recursive: set[Function] = set()

    def text(self, entry: str, exported: str = "") -> str:
        """The whole, with an entry point or else the name of the function to export.

        A function with one caller is inlined first of all. LLVM would otherwise simplify it again
        at each level that it passes through, which takes twice as long. But a long one is never
        inlined, since LLVM's time grows faster than the length of a function.
        """
        callees = {body: CALL.findall(body) for body in (entry, *self.definitions)}
        calls = Counter(name for names in callees.values() for name in names)
        bodies, inlined = [], Counter[str]()  # the lines that each function adds to its caller
        for body, name in self.definitions.items():  # which has callees first
            if name == exported:
                body = body.replace("define internal", "define", 1)
            elif calls[name] == 1:
                lines = body.count("\n") + sum(inlined[callee] for callee in callees[body])
                inlined[name] = lines if lines <= LONGEST_INLINED else 0
                wish = "alwaysinline" if inlined[name] else "noinline"
                body = body.replace(" nounwind  {", f" nounwind {wish} {{", 1)
            bodies.append(body.replace("@SELF", name))
        return "\n".join([*self.externals.values(), *bodies, entry, self.metadata()])

    def tag(self, region: str) -> str:
        """The metadata that tells LLVM that a region of memory overlaps no other."""
        return self.tags.setdefault(region, f"!{2 * len(self.tags) + 3}")

    def metadata(self) -> str:
        lines = ['!0 = !{!"branch_weights", i32 2000, i32 1}', '!1 = !{!"memory"}']
        for tag in self.tags.values():
            kind = f"!{int(tag[1:]) - 1}"
            lines += [f'{kind} = !{{!"{tag}", !1, i64 0}}', f"{tag} = !{{{kind}, {kind}, i64 0}}"]
        return "\n".join(lines)

    def external(self, name: str, result: str, operands: list[str]) -> str:
        """Declare an intrinsic, or a C function. One that takes no pointers is pure."""
        params = ", ".join(operand.split()[0] for operand in operands)
        plain = name.startswith("llvm.") or "ptr" in params
        pure = "" if plain else " nounwind willreturn memory(none)"
        self.externals[name] = f"declare {result} @{name}({params}){pure}"
        return f"@{name}"

    def offset(self, index: int) -> str:
        """The constant that says where in the data a global is. The linker defines it."""
        name = self.module.offset_names[index]
        self.externals[name] = f"@{name} = external constant i64"
        return f"@{name}"

    def cell(self, name: str) -> str:
        """The variable that has the address of another part's function."""
        cell = f"@{cell_of(name[1:])}"
        self.externals[name] = f"{cell} = external global ptr"
        return cell

    def code(self, a: Assembler, function: Function) -> tuple[str, bool]:
        """The address of a function's machine code, and whether the function can fail."""
        name, can_fail = self.symbol(function)
        outlined = name[1:] in self.module.parts
        return a.let(f"load ptr, ptr {self.cell(name)}") if outlined else name, can_fail

    def symbol(self, function: Function) -> tuple[str, bool]:
        """The name of a function, written if need be, and whether it can fail."""
        function = self.module.pausing.entries.get(function) or self.module.splitter.split(function)
        stays = isinstance(function, Piece) or SAME_MODULE in function.attributes
        apart = "noinline" in function.attributes and not stays
        apart = apart or self.module.outliner.is_large(function)
        if function in self.unfinished:
            self.recursive.add(function)
        elif apart and (found := self.module.outline(function, self)):
            return found
        elif function not in self.symbols:
            name = f"@{re.sub('[^A-Za-z0-9_]', '', function.name)}.{len(self.symbols)}"
            self.symbols[function] = (name, True)
            self.unfinished.add(function)
            emitter = Emitter(self, function)
            body = emitter.text()
            self.unfinished.remove(function)
            if function in self.recursive:  # others already call it by this name
                body = body.replace("@SELF", name)
            self.symbols[function] = (self.definitions.setdefault(body, name), emitter.can_fail)
        return self.symbols[function]
