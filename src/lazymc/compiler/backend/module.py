"""The LLVM module for a program. Its one export is `i64 entry(context, data, state)`."""

import itertools
import re

from lazymc.compiler.backend.assembler import Assembler, typed
from lazymc.compiler.backend.function import Emitter, aggregate
from lazymc.compiler.frontend.callouts import Site
from lazymc.compiler.frontend.program import Program
from lazymc.compiler.ir import CompileError, Function
from lazymc.compiler.layout import STACK_BYTES, VARIABLE_WORDS, Context, object_fields, words
from lazymc.compiler.types import Object, Type


class Module:
    """A program as LLVM text. The text depends on nothing but the program's IR.

    `data` points to the words of the data argument, followed by those of each global.
    """

    def __init__(self, program: Program) -> None:
        self.data_types = [program.data, *(x.type for x in program.environment.data.values())]
        self.data_offsets = [0, *itertools.accumulate(len(words(of)) for of in self.data_types)]
        slots = list(program.variables.values())
        sizes = [len(words(slot.type)) for slot in slots]
        if sum(sizes) > VARIABLE_WORDS:
            raise CompileError("the context variables hold too much")
        starts = itertools.accumulate(sizes, initial=Context.VARIABLES.value)
        self.variable_offsets = dict(zip(slots, starts))
        self.sites: list[Site] = []
        self.tags: dict[str, str] = {}
        self.externals: dict[str, str] = {}
        self.definitions: dict[str, str] = {}  # the name of each distinct body
        self.symbols: dict[Function, tuple[str, bool]] = {}
        self.unfinished: set[Function] = set()
        self.recursive: set[Function] = set()
        self.layouts: dict[Object, dict[str, tuple[int, Type]]] = {}
        entry = self.entry(program)
        bodies = (body.replace("@SELF", name) for body, name in self.definitions.items())
        self.text = "\n".join([*self.externals.values(), *bodies, entry, self.metadata()])

    def fields(self, of: Object) -> dict[str, tuple[int, Type]]:
        if of not in self.layouts:
            self.layouts[of] = object_fields(of)[0]
        return self.layouts[of]

    def site_number(self, site: Site) -> int:
        if site not in self.sites:
            self.sites.append(site)
        return self.sites.index(site)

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

    def symbol(self, function: Function) -> tuple[str, bool]:
        """The name of a function, written if need be, and whether it can fail."""
        if function in self.unfinished:
            self.recursive.add(function)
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

    def entry(self, program: Program) -> str:
        symbol, can_fail = self.symbol(program.main)
        a = Assembler(self)
        here = a.let(f"call ptr {self.external('llvm.stacksave.p0', 'ptr', [])}()")
        limit = a.get(Context.STACK_LIMIT, "p")
        unset = a.let(f"icmp eq ptr {limit}, null")
        fresh = a.let(f"getelementptr i8, ptr {here}, i64 {-STACK_BYTES}")
        a.put(Context.STACK_LIMIT, "p", a.let(f"select i1 {unset}, ptr {fresh}, ptr {limit}"))
        outer = a.get(Context.DATA, "p")
        a.put(Context.DATA, "p", "%data")
        kinds = words(program.data)
        arguments = ["ptr %ctx", *typed(kinds, a.load("%data", 0, kinds, "data")), "ptr %state"]
        returned = words(program.main.result.type) + "b" * can_fail
        whole = a.let(f"call fastcc {aggregate(returned)} {symbol}({', '.join(arguments)})")
        a.put(Context.DATA, "p", outer)
        succeeded = "true"
        if can_fail:
            succeeded = a.let(f"extractvalue {aggregate(returned)} {whole}, {len(returned) - 1}")
        a.do(f"ret i64 {a.let(f'select i1 {succeeded}, i64 0, i64 1')}")
        head = "define i64 @entry(ptr %ctx, ptr %data, ptr %state) nounwind {"
        return "\n".join([head, *a.lines, "}"])
