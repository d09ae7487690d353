"""Why a call is made in CPython, and what the user can do about it."""

import operator
from types import FunctionType
from typing import Any

from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.ir import FIND_SOURCE
from lazymc.compiler.library import whole  # noqa: F401
from lazymc.compiler.library.registry import ORIGINALS, REPLACEMENTS
from lazymc.compiler.sites import MethodCaller, Site, spread
from lazymc.compiler.source import definition, is_library
from lazymc.compiler.types import OPAQUE, Const, Struct
from lazymc.errors import is_ours, quote

OPERATIONS = (getattr, setattr, hasattr, isinstance, len, bool, next)


def describe(site: Site) -> str:
    """The line of a call into CPython, with the reason and a remedy."""
    reason, fix = advice(site)
    return f"{quote(*site.position, reason)}\nFix: {fix}"


def advice(site: Site) -> tuple[str, str]:
    first, *args = site.args
    if isinstance(first, Const) and first.value is spread:
        first, *args = args
    callee = first.value if isinstance(first, Const) else None
    name = f"`{site.name}`" if site.name else "a call"
    written = isinstance(callee, FunctionType) and is_users(callee)
    if written and definition(callee.__code__) is None:  # type: ignore[union-attr]
        return f"{name} has no source that can be found", FIND_SOURCE
    if written or (isinstance(first, Struct) and isinstance(first.kind, Routine)):
        return f"{name} cannot be compiled", "change the line of it that `explain` names."
    if is_ode_solver(callee):
        return (
            f"{name} is not compiled: of SciPy's solvers only `solve_ivp` is, with its default "
            "method, and without `events`, `dense_output` or `vectorized`",
            "write `lazymc.odeint(f, y0, times, *args)`, where `f` takes `(t, y, *args)`, with "
            "`stiff=True` if need be. It is compiled, and has a gradient.",
        )
    if first is OPAQUE or (OPAQUE in args and is_operation(callee)):
        return (
            "this uses an object that stays in CPython",
            "take the numbers, strings, lists or arrays that are needed out of that object first.",
        )
    if id(callee) in REPLACEMENTS or any(callee is x for x in ORIGINALS.values()):
        return (
            f"{name} is not compiled for these arguments",
            "give it arrays of bool, int or float, and leave out its less usual options.",
        )
    return (
        f"{name} has no compiled version",
        "if it is slow or needs a gradient, write it with `math`, NumPy or `scipy.special`.",
    )


def is_ode_solver(callee: Any) -> bool:
    scipys = str(getattr(callee, "__module__", "")).startswith("scipy.integrate")
    return scipys and callee.__name__ in ("solve_ivp", "odeint", "ode")


def is_users(function: FunctionType) -> bool:
    code = function.__code__
    return not (is_ours(code.co_filename) or is_library(code, function.__globals__))


def is_operation(callee: Any) -> bool:
    """Whether a callee is how compiled code applies an operator or a method, or loops."""
    ours = isinstance(callee, FunctionType) and is_ours(callee.__code__.co_filename)
    known = callee in OPERATIONS or getattr(operator, getattr(callee, "__name__", ""), 0) is callee
    return ours or known or isinstance(callee, MethodCaller)
