"""Floats that stand for something else, so that a hook can follow what a program does with them.

A token is a NaN with a number in its spare bits. It fits wherever a float does, so no type changes.
In a program that calls `intercept(hook)`, an operation on a token is not carried out. Its result is
`hook(op, address, x, y, z)`, where `op` is its code in `OPERATIONS`, `address` is that of its C
function if it has one, and the operands are padded with zeros. Two codes are special:

- `REVEAL` asks for the plain float behind `x`, for an operation that gives an integer.
- `LEAVE` says that a token, or memory that may hold one, is about to go to foreign code.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from lazymc.compiler.primitives import ATTRIBUTES
from lazymc.compiler.special import real_functions

F = TypeVar("F", bound=Callable[..., Any])

TOKEN_BITS = 0x7FFA_5A5A << 32  # the low half holds the number
DIRECT = '"direct"'  # an attribute of functions, of which LLVM takes no notice
SUBSTITUTES: dict[FunctionType, FunctionType] = {}
MOST_OPERANDS = 3

ADD, MULTIPLY, SUBTRACT, MAXIMUM, COPYSIGN, SQRT, EXP, LOG, LOG1P, EXPIT = range(10)
DIVIDE, NEGATE, ABS, MINIMUM, REMAINDER, MULTIPLY_ADD, LOG_EXPIT, TANH = range(10, 18)
FLOOR, CEIL, TRUNC, ROUND = range(18, 22)
LESS, EQUAL, GREATER, AT_LEAST, UNEQUAL, AT_MOST = range(22, 28)
REVEAL, LEAVE = 28, 29
SPARE = 30  # a hook may give its own meanings to the codes from this up to `FOREIGN`
FOREIGN = 64  # the codes from this on are those of the other C functions

# The code of each machine operation on floats, by the backend's name for it.
OPERATIONS = {
    **{"fadd": ADD, "fadd reassoc": ADD, "fsub": SUBTRACT, "fneg": NEGATE, "fabs": ABS},
    **{"fmul": MULTIPLY, "fdiv": DIVIDE, "frem": REMAINDER, "llvm.fmuladd.f64": MULTIPLY_ADD},
    **{"llvm.maximum.f64": MAXIMUM, "llvm.minimum.f64": MINIMUM, "copysign": COPYSIGN},
    **{"sqrt": SQRT, "exp": EXP, "log": LOG, "log1p": LOG1P, "special.log1p": LOG1P},
    **{"special.expit": EXPIT, "special.log_expit": LOG_EXPIT, "tanh": TANH},
    **{"floor": FLOOR, "ceil": CEIL, "trunc": TRUNC, "roundeven": ROUND},
    **{"fcmp olt": LESS, "fcmp oeq": EQUAL, "fcmp ogt": GREATER},
    **{"fcmp oge": AT_LEAST, "fcmp une": UNEQUAL, "fcmp ole": AT_MOST},
}
C_FUNCTIONS = (
    *("pow", "cbrt", "hypot", "exp2", "expm1", "log2", "log10", "nextafter"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc", "tgamma", "lgamma"),
    *(
        f"special.{name}"
        for name, (_, count) in sorted(real_functions().items())
        if count <= MOST_OPERANDS and f"special.{name}" not in OPERATIONS
    ),
)
OPERATIONS |= {name: FOREIGN + i for i, name in enumerate(C_FUNCTIONS)}


def intercept(hook: Callable[[int, int, float, float, float], float]) -> None:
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
