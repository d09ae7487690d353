"""Floats that stand for something else, so that a hook can follow what a program does with them.

A token is a NaN with a number in its spare bits. It fits wherever a float does, so no type changes.
In a program that calls `intercept(hook)`, an operation on a token is not carried out. Its result is
`hook(name, address, x, y, z)`, where `name` is the machine operation, `address` is that of its C
function if it has one, and the operands are padded with zeros. Two names are special:

- "reveal" asks for the plain float behind `x`, for an operation that gives an integer.
- "leave" says that a token, or memory that may hold one, is about to go to foreign code.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from lazymc.compiler.primitives import ATTRIBUTES

F = TypeVar("F", bound=Callable[..., Any])

TOKEN_BITS = 0x7FFA_5A5A << 32  # the low half holds the number
DIRECT = '"direct"'  # an attribute of functions, of which LLVM takes no notice
SUBSTITUTES: dict[FunctionType, FunctionType] = {}


def intercept(hook: Callable[[str, int, float, float, float], float]) -> None:
    """Give this program's operations on tokens to a `direct` function. CPython has no tokens."""


def is_token(number: float) -> bool:
    return False


def direct(function: F) -> F:
    """Compile a function, and all that it calls, so that it sees tokens as the NaNs they are."""
    ATTRIBUTES[function.__code__] = f"noinline {DIRECT}"
    return function


def substitutes(original: Any) -> Callable[[F], F]:
    """Compile this in place of a function in an intercepted program, unless it declines."""

    def register(function: Any) -> Any:
        SUBSTITUTES[original] = function
        return function

    return register
