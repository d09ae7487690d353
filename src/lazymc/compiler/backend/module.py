"""The LLVM for a program. The way in is `i64 entry(context, data, state)`."""

import hashlib
import itertools
from collections.abc import Hashable

from lazymc.compiler.backend.assembler import Assembler, typed
from lazymc.compiler.backend.function import aggregate
from lazymc.compiler.backend.outlining import Outliner
from lazymc.compiler.backend.part import Part
from lazymc.compiler.backend.pausing import Pausing
from lazymc.compiler.backend.splitting import Splitter
from lazymc.compiler.backend.tiers import ENTRY
from lazymc.compiler.frontend.program import Program
from lazymc.compiler.interception import DIRECT
from lazymc.compiler.ir import CompileError, Function
from lazymc.compiler.layout import (
    ABANDONED,
    STACK_BYTES,
    VARIABLE_WORDS,
    Context,
    object_fields,
    words,
)
from lazymc.compiler.sites import Site
from lazymc.compiler.types import Object, Type
from lazymc.deadline import check_compile_time


class Module:
    """A program as LLVM text, in parts. The text depends on nothing but the program's IR.

    `data` points to the words of the data argument, followed by those of each global.
    """

    def __init__(self, program: Program) -> None:
        self.data_types = [program.data, *(x.type for x in program.environment.data.values())]
        self.offset_names = [f"offset.{x.name}" for x in program.environment.data.values()]
        slots = list(program.variables.values())
        sizes = [len(words(slot.type)) for slot in slots]
        if sum(sizes) > VARIABLE_WORDS:
            raise CompileError(
                "the context variables hold too much", fix="pass such values as arguments."
            )
        starts = itertools.accumulate(sizes, initial=Context.VARIABLES.value)
        self.variable_offsets = dict(zip(slots, starts))
        self.splitter = Splitter()
        self.pausing: Pausing = Pausing(program.functions, self.splitter)
        self.outliner = Outliner(program.main, program.functions, self.pausing.logged)
        self.texts: set[str] = set()  # its constants that are strings
        self.sites: dict[Site, int] = {}  # the number of each
        self.positions: dict[tuple[str, int], int] = {}  # the lines that can fail, from 1
        self.layouts: dict[Object, dict[str, tuple[int, Type]]] = {}
        self.parts: dict[str, str] = {}  # their texts, by the names of their functions
        self.outlined: dict[Hashable, tuple[str, bool] | None] = {}  # None while in progress
        main = Part(self, program.hook)
        self.parts[ENTRY] = main.text(self.entry(program, main))
        offsets = itertools.accumulate(len(words(of)) for of in self.data_types)
        self.offsets = dict(zip(self.offset_names, offsets))  # so that parts suit any program

    @property
    def text(self) -> str:
        return "\n; next part\n".join(reversed(self.parts.values()))

    def fields(self, of: Object) -> dict[str, tuple[int, Type]]:
        if of not in self.layouts:
            self.layouts[of] = object_fields(of)[0]
        return self.layouts[of]

    def position_number(self, position: tuple[str, int]) -> int:
        return self.positions.setdefault(position, len(self.positions) + 1)

    def site_number(self, site: Site) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def outline(self, function: Function, caller: Part) -> tuple[str, bool] | None:
        """The name of a function in a part of its own, and whether it can fail.

        None for a call from within that part. The name comes from the text, whatever the program.
        """
        hook = None if DIRECT in function.attributes else caller.hook
        if (function, hook) not in self.outlined:
            check_compile_time()
            self.outlined[function, hook] = None
            part = Part(self, hook)
            inner, can_fail = part.symbol(function)
            text = part.text("", exported=inner)
            name = f"{inner.partition('.')[0]}.{hashlib.sha256(text.encode()).hexdigest()[:20]}"
            self.parts[name[1:]] = text.replace(f"{inner}(", f"{name}(")
            self.outlined[function, hook] = (name, can_fail)
        return self.outlined[function, hook]

    def entry(self, program: Program, main: Part) -> str:
        a = Assembler(main)
        symbol, can_fail = main.code(a, program.main)
        # A batch that has run out of room is void. This ends it, even if `survives` let it go on.
        void = a.let(f"and i64 {a.short_areas()}, {a.get(Context.GROWABLE, 'q')}")
        a.require(a.let(f"icmp eq i64 {void}, 0"))
        here = a.let(f"call ptr {main.external('llvm.stacksave.p0', 'ptr', [])}()")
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
        a.start("abandon")
        a.put(Context.STATUS, "q", str(ABANDONED))
        a.do("ret i64 1")
        head = f"define i64 @{ENTRY}(ptr %ctx, ptr %data, ptr %state) nounwind {{"
        return "\n".join([head, *a.lines, "}"])
