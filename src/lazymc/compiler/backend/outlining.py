"""Finds the functions that are large enough to be compiled on their own, though none is marked.

LLVM gains little from seeing such a function with its caller. On its own it is shared between
programs through the cache, and is compiled beside the rest.
"""

import math
from collections.abc import Container

from lazymc.compiler.backend.function import is_short
from lazymc.compiler.backend.splitting import Splitter
from lazymc.compiler.ir import Function
from lazymc.compiler.primitives import RUN_ONCE

LARGE = 800  # instructions, with those of inlined callees. At 400, small models run a tenth slower.


class Outliner:
    """That of one program. The `staying` functions are never moved, nor are their callers."""

    def __init__(self, main: Function, splitter: Splitter, staying: Container[Function]) -> None:
        self.main, self.splitter, self.staying = main, splitter, staying
        self.sizes: dict[Function, float] = {}

    def is_large(self, function: Function) -> bool:
        if function is self.main or RUN_ONCE in self.main.attributes or is_short(function):
            return False
        return not function.attributes and LARGE <= self.size(function) < math.inf

    def size(self, function: Function) -> float:
        """It is infinite if it leads to a recursion, of which each part would have a copy."""
        if function not in self.sizes:
            self.sizes[function] = math.inf
            if function not in self.staying:
                details = (instr.detail for instr in function.instrs())
                costs = (self.cost(x) if isinstance(x, Function) else 1 for x in details)
                self.sizes[function] = sum(costs)
        return self.sizes[function]

    def cost(self, callee: Function) -> float:
        callee = self.splitter.split(callee)
        return 1 if "noinline" in callee.attributes or self.is_large(callee) else self.size(callee)
