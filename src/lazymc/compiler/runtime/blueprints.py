"""What the compiler makes of a function, in a form that can be kept on disk."""

from typing import TYPE_CHECKING

from lazymc.compiler.backend.tiers import Listing
from lazymc.compiler.layout import deep_layout
from lazymc.compiler.sites import Site
from lazymc.compiler.types import Type
from lazymc.deferred import dataclass

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Program


@dataclass(frozen=True)
class Blueprint:
    """A program's LLVM, and what it takes to hand values to it."""

    listing: Listing
    state: Type
    data_types: list[Type]  # of the data argument, and then of each global
    linked_layouts: set[str]  # of what it passes to separately compiled code
    sites: list[Site]
    positions: list[tuple[str, int]]  # the user's lines that can fail
    quiet: bool  # whether its calls into CPython must give no warnings
    catches: bool  # see `Program.catches`
    texts: list[str]  # the strings whose codes it holds


def draw_up(program: "Program") -> Blueprint:
    from lazymc.compiler.backend.module import Module

    module = Module(program)
    instrs = (instr for function in program.functions for instr in function.instrs())
    linked = {deep_layout(instr.args[1].type) for instr in instrs if instr.op == "linked"}
    return Blueprint(
        Listing.of(module.parts, module.offsets),
        program.state,
        module.data_types,
        linked,
        list(module.sites),
        list(module.positions),
        program.quiet,
        program.catches,
        sorted(program.texts | module.texts),
    )
