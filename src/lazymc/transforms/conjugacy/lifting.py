"""Lets unknowns into NumPy's arrays, which can hold only numbers.

Each call that may make an array goes through `routed`, and is a *site*:

    image = np.zeros(100)      ->      image = routed("12:12-12:25", np.zeros)(100)

At the sites that a run has chosen, a function of `substitutes` makes a vector instead. Trials find
those sites. All others compile to the call as written.
"""

import ast
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, cast

from lazymc.compiler.library.registry import per_site
from lazymc.compiler.primitives import wrapping
from lazymc.compiler.source import copy_tree, definition, is_library, rewritten
from lazymc.errors import is_ours
from lazymc.language.addresses import at, compile_threaded, direct, twin_code
from lazymc.language.run import RUN
from lazymc.language.source_pass import call, constant, look_up
from lazymc.transforms.conjugacy.substitutes import fresh, substitute_for

# By the identity of the code that was lifted, which is kept alive with it.
_lifted: dict[int, tuple[CodeType, CodeType | None]] = {}


@per_site
def routed(site: str, function: Callable[..., Any]) -> Any:
    """What to call at a site."""
    return RUN.get().callee(site, function)


@wrapping
def at_lifted(callee: Any, address: int) -> Any:
    """Like `at`, with the sites of the callee routed, and those of all that it calls."""
    if isinstance(callee, FunctionType):
        lifted = rewritten(callee, lifted_code)
        if lifted is not None:
            return lifted if rewritten(callee, twin_code) is None else MethodType(lifted, address)
    elif isinstance(callee, MethodType) and isinstance(callee.__func__, FunctionType):
        return direct(MethodType(at_lifted(callee.__func__, address), callee.__self__))
    return at(callee, address)


def lifted_code(code: CodeType, scope: dict[str, Any]) -> CodeType | None:
    """The code of a user's function or of its twin, with its sites routed; None if it has none."""
    if is_ours(code.co_filename) or is_library(code, scope):
        return None
    code = twin_code(code, scope) or code
    if id(code) not in _lifted:
        node, router = copy_tree(definition(code)), Router(scope)
        if node:
            router.generic_visit(node)
        made = compile_threaded(ast.fix_missing_locations(node), code) if router.changed else None
        _lifted[id(code)] = code, made
    return _lifted[id(code)][1]


class Router(ast.NodeTransformer):
    """Rewrites one function, in place. Those within it have their turn when they are called."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope, self.changed = scope, False

    def route(self, function: ast.expr, node: ast.expr) -> ast.expr:
        self.changed = True
        site = f"{node.lineno}:{node.col_offset}-{node.end_lineno}:{node.end_col_offset}"
        return ast.copy_location(call(routed, constant(site), function), node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        function = node.func
        match function:
            case ast.Call(ast.Constant(helper), [callee, _]) if helper is cast(Any, at_lifted):
                function = callee  # none of those with a substitute needs an address
        match function:
            case ast.Name(name):
                path: tuple[str, ...] = (name,)
            case ast.Attribute(ast.Name(module), name):
                path = (module, name)
            case _:
                return node
        if substitute_for(look_up(self.scope, path)):
            node.func = self.route(function, node)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.stmt:
        self.generic_visit(node)
        match value := node.value:
            case ast.BinOp() | ast.Call(ast.Attribute(attr="copy")):
                made = ast.Call(self.route(constant(fresh), value), [value], [])
                node.value = ast.copy_location(made, value)
        return node

    visit_AnnAssign = visit_Assign

    def visit_Constant(self, node: Any) -> Any:
        self.changed |= node.value is at
        return ast.copy_location(constant(at_lifted), node) if node.value is at else node

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_Lambda = visit_ClassDef = visit_FunctionDef
