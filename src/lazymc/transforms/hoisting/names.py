"""What the syntax of a function says of its variables, and what its outer names stand for."""

import ast
import copy
import random
import re
from collections.abc import Container, Iterator
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from lazymc.compiler.frontend.helpers import Assignment, reached_from
from lazymc.compiler.reflection import is_constant
from lazymc.compiler.source import is_library
from lazymc.transforms.hoisting.digests import is_data

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
STATEFUL = (ContextVar, random.Random, np.random.Generator, np.random.RandomState)
Position = tuple[int, int]


def names_in(node: ast.AST, context: Any = ast.expr_context) -> set[str]:
    """The variables that some code mentions in a context, such as `ast.Load`."""
    parts = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return {part.id for part in parts if isinstance(part.ctx, context)}


def quoted_in(node: ast.AST) -> set[str]:
    """The variables that strings may stand for, as in `df.query("x > @least")`."""
    texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
    return {name for x in texts if isinstance(x, str) for name in re.findall(r"@(\w+)", x)}


def root_of(node: ast.expr) -> str:
    """The variable that an expression looks into, such as `a` in `a[i].b`; else ""."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def changed_in_place(node: ast.AST, constants: Container[str]) -> set[str]:
    """The variables whose values some code plainly changes. It may change others through calls."""
    changed = set()
    for part in ast.walk(node):
        match part:
            case ast.AugAssign(target):
                changed.add(root_of(target))
            case (
                ast.Attribute(ctx=ast.Store() | ast.Del())
                | ast.Subscript(ctx=ast.Store() | ast.Del())
            ):
                changed.add(root_of(part))
            case ast.Expr(ast.Call(ast.Attribute(owner))) if root_of(owner) not in constants:
                changed.add(root_of(owner))
    return changed


def is_plain(target: ast.expr) -> bool:
    """Whether a target sets variables only."""
    return not any(isinstance(part, (ast.Attribute, ast.Subscript)) for part in ast.walk(target))


def without_value(node: Any) -> ast.AST:
    """The part of a simple statement that says what it sets or changes."""
    if isinstance(node, ast.Expr):
        is_call = isinstance(node.value, ast.Call)
        return ast.Expr(ast.Call(node.value.func, [], [])) if is_call else ast.Pass()  # type: ignore[attr-defined]
    made = copy.copy(node)
    made.value = ast.Constant(None)
    return made  # type: ignore[no-any-return]


def one_by_one(node: ast.stmt, function: ast.FunctionDef) -> list[ast.stmt]:
    """A statement; or `a, b = x, y` as two, if nothing could see `a` set before `y` is known."""
    match node:
        case ast.Assign([ast.Tuple(targets) as whole], ast.Tuple(values) as value):
            spread = any(isinstance(part, ast.Starred) for part in [*targets, *values])
            if len(targets) != len(values) or spread or not is_plain(whole):
                return [node]
            parts = (part for statement in function.body for part in ast.walk(statement))
            delayed = (
                x for x in parts if isinstance(x, (ast.FunctionDef, ast.Lambda, ast.GeneratorExp))
            )
            if names_in(whole).isdisjoint(names_in(value).union(*map(names_in, delayed))):
                return [ast.copy_location(ast.Assign([x], y), y) for x, y in zip(targets, values)]
    return [node]


def start(node: Any) -> Position:
    return node.lineno, node.col_offset


def end(node: Any) -> Position:
    return node.end_lineno, node.end_col_offset


def scopes(node: ast.AST) -> Iterator[tuple[ast.expr, Position, Position]]:
    """Each assignment's or loop's target, with the stretch of text that runs only after it."""
    for part in ast.walk(node):
        if isinstance(part, ast.For):
            yield part.target, start(part.body[0]), end(part.body[-1])
        elif isinstance(part, COMPREHENSIONS):
            yield from ((loop.target, start(part), end(part)) for loop in part.generators)
        for label in ("body", "orelse"):
            block = getattr(part, label, None)
            for statement in block if isinstance(block, list) else ():
                for target in statement.targets if isinstance(statement, ast.Assign) else ():
                    yield target, end(statement), end(block[-1])  # type: ignore[index]


def temporaries(function: ast.AST) -> set[str]:
    """The variables that are read only in the block that has just set them.

    Setting one where the model would not, as in a branch that is not taken, changes nothing.
    """
    stretches = {name: pair for target, *pair in scopes(function) for name in ast.walk(target)}
    uses: dict[str, list[ast.Name]] = {}
    for part in ast.walk(function):
        if isinstance(part, ast.Name):
            uses.setdefault(part.id, []).append(part)

    def is_temporary(mentions: list[ast.Name]) -> bool:
        stores = [name for name in mentions if not isinstance(name.ctx, ast.Load)]
        if not all(name in stretches for name in stores):
            return False
        return all(
            sum(stretches[x][0] <= start(name) < stretches[x][1] for x in stores if x is not name)
            == isinstance(name.ctx, ast.Load)
            for name in mentions
        )

    return {name for name, mentions in uses.items() if is_temporary(mentions)}


def is_static(value: Any) -> bool:
    """Whether an argument or global is data, or code that neither samples nor keeps state."""
    if not is_constant(value):
        return is_data(value)
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    if str(home).partition(".")[0] == "lazymc":
        return False
    if isinstance(value, FunctionType) and is_library(value.__code__, value.__globals__):
        return True
    return not any(isinstance(item, STATEFUL) for item in reached_from([value]))


def assigns_globals(*values: Any) -> bool:
    """Whether using some values may assign a global, which static code might read."""
    return any(isinstance(item, Assignment) for item in reached_from(list(values)))
