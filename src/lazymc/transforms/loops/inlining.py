"""Puts the body of a helper that has a loop in place of its call, where sweeps can reach it.

    states = chain(ys)    ->    chain__here, chain__ys = address, ys
                                for chain__y in chain__ys: ...
                                states = chain__states

The helper's choices keep their addresses and labels, since its twin spells both out.
"""

import ast
import copy
import inspect
from types import FunctionType
from typing import Any

from lazymc.compiler.source import copy_tree, definition
from lazymc.language.addresses import at, twin_code
from lazymc.transforms.analysis import DELAYING, loaded, stored

# These would mean something else in another function, or under other names.
UNMOVABLE = (ast.Yield, ast.YieldFrom, ast.Global, ast.ClassDef, ast.Match, ast.alias, ast.Try)


class Inliner:
    """Each helper is put in line once at most, as what is known of its code goes by line."""

    def __init__(self, function: FunctionType, twin: ast.FunctionDef) -> None:
        self.scope, self.filename = function.__globals__, function.__code__.co_filename
        self.variables = variables_of(twin) | set(function.__code__.co_freevars)
        self.mentioned = self.variables.union(*map(loaded, twin.body))
        self.done = {function}

    def inlined(self, body: list[ast.stmt], looping: bool = False) -> list[ast.stmt]:
        """Some statements, which are the same objects where nothing in them has changed."""
        result: list[ast.stmt] = []
        for node in body:
            if isinstance(node, ast.For) and (inner := self.inlined(node.body, True)) != node.body:
                node = copy.copy(node)
                node.body = inner
            expansion = self.expanded(node, looping)
            result += [node] if expansion is None else self.inlined(expansion, looping)
        return result

    def expanded(self, node: Any, looping: bool) -> list[ast.stmt] | None:
        """What can stand for a statement that calls a helper."""
        if not isinstance(node, (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return)):
            return None
        match node.value:
            case ast.Call(ast.Call(caller, [ast.Name(name), address])) if (
                getattr(caller, "value", None) is at and name not in self.variables
            ):
                helper: Any = self.scope.get(name)
            case _:
                return None
        twin = self.twin_of(helper)
        arguments = twin and bound(helper, twin, address, node.value)
        if not (twin and arguments):
            return None
        own = variables_of(twin)
        outer = set[str]().union(*map(loaded, twin.body)) - own
        names = {each: each for each in own}
        names |= {each: f"{name}__{each.removeprefix('__')}" for each in own & self.mentioned}
        if self.variables & outer or any(names[each] != each for each in own & in_nested(twin)):
            return None
        if looping and any(
            isinstance(part, DELAYING) for part in ast.walk(ast.Module(twin.body, []))
        ):
            return None  # the closures of all its calls would share their variables
        self.done.add(helper)
        self.variables |= set(names.values())
        self.mentioned |= self.variables | outer
        body = renamed(twin.body, names)
        start = [ast.Assign([ast.Name(names[k], ast.Store())], v) for k, v in arguments.items()]
        ending = copy_tree(node)
        result = body.pop().value if isinstance(body[-1], ast.Return) else None
        ending.value = ast.copy_location(ast.Constant(None), node)
        if result:  # it is worked out on its own line
            name = f"{name}__"
            body.append(
                ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], result), result)
            )
            ending.value = ast.copy_location(ast.Name(name, ast.Load()), node)
        return [*(ast.copy_location(each, node) for each in start), *body, ending]

    def twin_of(self, helper: Any) -> ast.FunctionDef | None:
        """The twin of a plain function of the same file that loops, and returns only at its end."""
        if not isinstance(helper, FunctionType) or helper in self.done or helper.__closure__:
            return None
        if helper.__globals__ is not self.scope or helper.__code__.co_filename != self.filename:
            return None
        code = twin_code(helper.__code__, self.scope)
        twin = definition(code) if code else None
        if not isinstance(twin, ast.FunctionDef) or twin.args.vararg or twin.args.kwarg:
            return None
        early = twin.body[:-1] if isinstance(twin.body[-1], ast.Return) else twin.body
        movable = not any(isinstance(part, UNMOVABLE) for part in ast.walk(twin))
        loops = any(isinstance(node, ast.For) for node in twin.body)
        return twin if loops and movable and not any(map(returns, early)) else None


def variables_of(twin: ast.FunctionDef) -> set[str]:
    parameters = {part.arg for part in ast.walk(twin.args) if isinstance(part, ast.arg)}
    return parameters.union(*map(stored, twin.body))


def returns(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef):
        return False
    return isinstance(node, ast.Return) or any(map(returns, ast.iter_child_nodes(node)))


def in_nested(twin: ast.FunctionDef) -> set[str]:
    """The names of nested functions, and those in them. These must still match their source."""
    parts = (part for node in twin.body for part in ast.walk(node))
    nested = [part for part in parts if isinstance(part, (ast.FunctionDef, ast.Lambda))]
    inner = (x.id for part in nested for x in ast.walk(part) if isinstance(x, ast.Name))
    return set(inner).union(*map(loaded, nested), *map(stored, nested))


def bound(
    helper: FunctionType, twin: ast.FunctionDef, address: ast.expr, call: ast.Call
) -> dict[str, ast.expr] | None:
    """The argument for each parameter of a twin, in the order of evaluation."""
    named: dict[Any, ast.expr] = {keyword.arg: keyword.value for keyword in call.keywords}
    if None in named or any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    signature = inspect.signature(helper, follow_wrapped=False)
    try:
        signature.bind(*call.args, **named)
    except TypeError:
        return None
    given = {twin.args.posonlyargs[0].arg: address, **dict(zip(signature.parameters, call.args))}
    given |= named
    for name, parameter in signature.parameters.items():
        if name not in given:
            if not isinstance(parameter.default, (int, float, str, type(None))):
                return None
            given[name] = ast.Constant(parameter.default)
    return given


def renamed(body: list[ast.stmt], names: dict[str, str]) -> list[Any]:
    copied: list[Any] = copy_tree(body)
    for part in (part for node in copied for part in ast.walk(node)):
        if isinstance(part, ast.Name):
            part.id = names.get(part.id, part.id)
    return copied
