"""Shows that no path through a model uses an unknown in any but an affine way.

The compiler has specialised the model to forms, so each function that may meet one is in its
program, with types. What the program leaves out (CPython's code, and handlers) must not matter.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lazymc.compiler.frontend.classes import class_of
from lazymc.compiler.library.registry import LIBRARY
from lazymc.compiler.types import Object, Type, members_of, reachable
from lazymc.distributions.base import stand_in
from lazymc.errors import quote
from lazymc.transforms.conjugacy.forms import Form, not_affine

if TYPE_CHECKING:
    from lazymc.compiler.frontend.program import Instance, Program

NEEDED = "it is used here in a way that needs its value"
# These tell a form from a number without its knowing.
INSPECTORS = frozenset({"isinstance", "type", "hasattr", "getattr", "callable", "id", "__class__"})
INSPECTORS |= {"isscalar"}
OWN = __name__.rpartition(".")[0]


def obstacle(program: Program) -> str | None:
    """What may go wrong on some path, with the user's line; None if nothing can."""
    for function in program.functions:
        for line, reason in faults(function):
            return quote(*function.user_position(line), reason)
    return None


def may_inspect(program: Program) -> bool:
    """Whether the user's code could tell a form from a number, wherever one might be."""
    users = (function for function in program.functions if not function.routine.ours)
    return any(any(faults_of_user(function, has_forms=True)) for function in users)


@functools.cache
def in_place() -> Any:
    """The code of every operator such as `+=` on an array."""
    from lazymc.compiler.library.arrays.methods import Array

    return Array.__iadd__.__code__


def faults(function: Instance) -> Iterator[tuple[int, str]]:
    """The lines of one function that stand in the way, and why."""
    routine = function.routine
    if routine.code is not_affine.__code__:
        yield routine.code.co_firstlineno, NEEDED
    if routine.code is in_place() and any(map(is_form, function.params)):
        yield routine.code.co_firstlineno, "this may put it into an array of numbers"
    for instr in function.instrs():
        if instr.op == "python":
            if any(is_form(part) for of in instr.detail.args for part in reachable(of)):
                yield instr.line, NEEDED
            elif instr.detail.borrowed or not instr.detail.remembered:
                call = f"`{instr.detail.name}`" if instr.detail.name else "this call"
                yield instr.line, f"{call} runs in CPython, so what follows is not known beforehand"
        elif instr.op in ("store", "set") and is_data(instr.args[0].type):
            yield instr.line, "this changes something that outlives the run"
    if not routine.ours:
        values = [instr.result for instr in function.instrs()]
        values += [param for block in function.blocks for param in block.params]
        yield from faults_of_user(function, any(is_form(value.type) for value in values))
    elif any(map(is_form, function.params)) and INSPECTORS & routine.loads:
        ready = function.filename.startswith(LIBRARY) or routine.scope["__name__"].startswith(OWN)
        if not (ready or routine.code is stand_in.__code__):  # it would find no number, and refuse
            yield routine.code.co_firstlineno, NEEDED


def faults_of_user(function: Instance, has_forms: bool) -> Iterator[tuple[int, str]]:
    """What the user's own code may do to a form, short of calling one of its methods."""
    for node in (node for statement in function.routine.body for node in ast.walk(statement)):
        match node:
            case ast.ExceptHandler():
                yield node.lineno, "what this handler does is not known beforehand"
            case ast.Name(name) | ast.Attribute(attr=name) if has_forms and name in INSPECTORS:
                yield node.lineno, "this may ask for its type"
            case ast.MatchClass() if has_forms:
                yield node.lineno, "this may ask for its type"


def is_data(of: Type) -> bool:
    return isinstance(of, Object) and "data" in of.root.origins


def is_form(of: Type) -> bool:
    """Whether a value of some type may itself be a form."""
    return any(issubclass(class_of(member), Form) for member in members_of(of))
