"""Finds the counters and logs of a function, which cannot affect what it does."""

import ast
import functools
from collections.abc import Iterator
from types import CodeType

from lazymc.compiler.source import as_written, definition

ADDING = ("append", "add", "extend", "update")


@functools.lru_cache(4096)
def tallies_of(code: CodeType) -> frozenset[str]:
    """The variables that some code only adds to, as in `calls[0] += 1` or `log.append(x)`."""
    node = definition(as_written(code))
    if node is None:
        return frozenset()
    added = set(added_to(node))
    others = {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and x not in added}
    return frozenset(x.id for x in added if x.id not in others)


def added_to(tree: ast.AST) -> Iterator[ast.Name]:
    """Each mention of a variable at the root of a statement that adds to it."""
    for node in ast.walk(tree):
        target: ast.expr | None = None
        match node:
            case ast.AugAssign():
                target = node.target
            case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in ADDING:
                target = owner
        while isinstance(target, (ast.Attribute, ast.Subscript)):
            target = target.value
        if isinstance(target, ast.Name):
            yield target
