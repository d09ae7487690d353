"""Expressions that branch, and the tests that narrow the types of variables."""

import ast
from collections.abc import Callable
from contextlib import suppress

from lazymc.compiler.frontend import expressions, instances, operators
from lazymc.compiler.frontend.builder import UNKNOWN, Builder, Meeting, Unreachable, known, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.types import NONE, Type, Union, union


def boolean(b: Builder, node: ast.BoolOp) -> Value:
    done, conjunction = Meeting(), isinstance(node.op, ast.And)
    with suppress(Unreachable):
        for part in node.values[:-1]:
            onward, settled = Meeting(), Meeting()
            value = test(b, part, *((onward, settled) if conjunction else (settled, onward)))
            with suppress(Unreachable):
                b.resume(settled)
                b.arrive(done, value or literal(not conjunction))
            b.resume(onward)
        b.arrive(done, expressions.evaluate(b, node.values[-1]))
    return b.resume(done)


def conditional(b: Builder, node: ast.IfExp) -> Value:
    yes, no, done = Meeting(), Meeting(), Meeting()
    branch(b, node.test, yes, no)
    b.follow(yes, lambda: expressions.evaluate(b, node.body), done)
    b.follow(no, lambda: expressions.evaluate(b, node.orelse), done)
    return b.resume(done)


def branch(b: Builder, node: ast.expr, yes: Meeting, no: Meeting) -> None:
    """End the current path at `yes` or `no`, by the truth of an expression."""
    with suppress(Unreachable):
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            branch(b, node.operand, no, yes)
        elif isinstance(node, ast.BoolOp):
            for part in node.values[:-1]:
                onward = Meeting()
                branch(b, part, *((onward, no) if isinstance(node.op, ast.And) else (yes, onward)))
                b.resume(onward)
            branch(b, node.values[-1], yes, no)
        else:
            test(b, node, yes, no)


def test(b: Builder, node: ast.expr, yes: Meeting, no: Meeting) -> Value | None:
    """Like `branch`, narrowing a variable that is tested. Returns the value, unless a bool."""
    match node:
        case ast.Call(ast.Name("isinstance"), [ast.Name(name) as subject, classes]):
            asked = known(expressions.evaluate(b, classes)) if is_union(b, name) else UNKNOWN
            if asked is not UNKNOWN:
                condition = instances.test_instance(b, expressions.evaluate(b, subject), asked)
                fork_on(b, condition, name, lambda of: instances.is_instance(of, asked), yes, no)
                return None
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            if is_union(b, name):
                wanted, condition = isinstance(op, ast.Is), expressions.evaluate(b, node)
                fork_on(b, condition, name, lambda of: (of is NONE) == wanted, yes, no)
                return None
    value = expressions.evaluate(b, node)
    b.at(node)
    condition = operators.truth(b, value)
    if isinstance(node, ast.Name) and is_union(b, node.id):
        fork_on(b, condition, node.id, lambda of: False if of is NONE else None, yes, no)
    else:
        b.fork(condition, yes, no)
    return None if condition is value else value


def is_union(b: Builder, name: str) -> bool:
    return name in b.variables and isinstance(b.variables[name].type, Union)


def fork_on(
    b: Builder,
    condition: Value,
    name: str,
    answer: Callable[[Type], bool | None],
    yes: Meeting,
    no: Meeting,
) -> None:
    """Fork, and in each arm keep only the types of a variable that can give its answer."""
    arms = {True: Meeting(), False: Meeting()}
    value = b.variables[name]
    assert isinstance(value.type, Union)
    b.fork(condition, arms[True], arms[False])
    for outcome, end in ((True, yes), (False, no)):
        possible = tuple(of for of in value.type.members if answer(of) in (outcome, None))
        with suppress(Unreachable):
            b.resume(arms[outcome])
            b.variables[name] = b.convert(value, union(possible))
            b.arrive(end)
