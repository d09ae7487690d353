"""The LLVM that hands operations on tokens to a hook. See `compiler.interception`."""

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

from lazymc.compiler.backend.assembler import Assembler, Words, typed
from lazymc.compiler.backend.operations import CASTS, address_of, operation
from lazymc.compiler.interception import LEAVE, MOST_OPERANDS, OPERATIONS, REVEAL, TOKEN_BITS
from lazymc.compiler.ir import CompileError
from lazymc.compiler.layout import Context

if TYPE_CHECKING:
    from lazymc.compiler.backend.function import Emitter

PASSING = {("select", "bdd")}  # operations that only hand a float on, with their kinds of operand


def any_of(a: Assembler, conditions: Words) -> str:
    return reduce(lambda x, y: a.let(f"or i1 {x}, {y}"), conditions) if conditions else "false"


def any_token(a: Assembler, floats: Words) -> str:
    tags = [a.let(f"lshr i64 {a.let(f'bitcast double {x} to i64')}, 32") for x in floats]
    return any_of(a, [a.let(f"icmp eq i64 {tag}, {TOKEN_BITS >> 32}") for tag in tags])


def either(
    a: Assembler, condition: str, kinds: str, yes: Callable[[], Words], no: Callable[[], Words]
) -> Words:
    return a.cases(a.let(f"zext i1 {condition} to i64"), kinds, {1: yes, 0: no})


def ask(e: "Emitter", op: int, floats: Words, address: str = "0") -> Words:
    assert e.part.hook
    padded = floats + ["0.0"] * (MOST_OPERANDS - len(floats))
    return e.invoke_or_fail(e.part.hook, [str(op), address, *padded])


def leaving(e: "Emitter", kinds: str, operands: Words) -> None:
    """Tell the hook if these arguments of foreign code may hold a token."""
    floats = [word for kind, word in zip(kinds, operands) if kind == "d"]
    own = [e.within(x, Context.BASE, Context.END) for k, x in zip(kinds, operands) if k == "p"]
    either(e, any_of(e, [any_token(e, floats), *own]), "", lambda: ask(e, LEAVE, []), list)


def intercepted(e: "Emitter", name: str, kinds: str, bare: Words, result: str) -> Words:
    """A machine operation, or what the hook makes of it.

    One on floats that is listed nowhere is refused, as it might pass a token off as its result.
    """

    def plain(operands: Words = bare) -> Words:
        return [operation(e, name, kinds, operands, result)]

    def hooked() -> Words:
        if name in CASTS:
            return plain(ask(e, REVEAL, bare))
        (answer,) = ask(e, OPERATIONS[name], bare, address_of(e, name, typed(kinds, bare)))
        return [e.let(f"fcmp one double {answer}, 0.0") if result == "b" else answer]

    if name.startswith("special.") and ("p" in kinds or len(kinds) > MOST_OPERANDS):
        leaving(e, kinds, bare)
    elif set(kinds) == {"d"} and (name in OPERATIONS or name in CASTS):
        return either(e, any_token(e, bare), result, hooked, plain)
    elif "d" in kinds and (name, kinds) not in PASSING:
        raise CompileError(
            f"`{name}` on operands of kinds `{kinds}` cannot be intercepted",
            fix="spell it with other functions.",
        )
    return plain()
