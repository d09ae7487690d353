"""Finds the library's functions that are large enough to be compiled on their own, though unmarked.

LLVM gains little from seeing such a function with its caller. On its own it is shared between
programs through the cache, and is compiled beside the rest. One that leads to the user's code
stays, since it would not be shared, and each part has its own copy of the helpers that it calls.
"""

import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from lazymc.compiler.backend.function import is_short
from lazymc.compiler.ir import Function
from lazymc.compiler.primitives import RUN_ONCE
from lazymc.errors import is_ours

# In instructions, with those of the callees that may be inlined.
LARGE = 800  # at 400, small models run a tenth slower
LARGE_IF_SHARED = 300  # for a function with several calls, which LLVM would not inline anyway


class Outliner:
    """That of one program. The `staying` functions are never moved, nor are their callers."""

    def __init__(
        self, main: Function, functions: Sequence[Function], staying: Container[Function]
    ) -> None:
        self.main, self.staying = main, staying
        self.calls = Counter(callee for function in functions for callee in callees(function))
        self.sizes: dict[Function, float] = {}

    def is_large(self, function: Function) -> bool:
        if function is self.main or RUN_ONCE in self.main.attributes or is_short(function):
            return False
        least = LARGE_IF_SHARED if self.calls[function] > 1 else LARGE
        return not function.attributes and least <= self.size(function) < math.inf

    def size(self, function: Function) -> float:
        """It is infinite if the function must stay, as one that leads to a recursion must."""
        if function not in self.sizes:
            self.sizes[function] = math.inf
            if is_ours(function.filename) and function not in self.staying:
                own = sum(len(block.instrs) for block in function.blocks)
                self.sizes[function] = own + sum(map(self.cost, callees(function)))
        return self.sizes[function]

    def cost(self, callee: Function) -> float:
        return 0 if "noinline" in callee.attributes or self.is_large(callee) else self.size(callee)


def callees(function: Function) -> Iterator[Function]:
    return (instr.detail for instr in function.instrs() if isinstance(instr.detail, Function))
