"""Comprehensions and generator expressions, spelt out as functions with loops."""

import ast
from types import CodeType
from typing import Any

from lazymc.compiler.library.intrinsics import is_fixed
from lazymc.compiler.source import copy_tree

COMPREHENSIONS: dict[type, str] = {
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "generator",
}

# What each kind does before its loops, in the innermost one, and after them.
RECIPES = {
    "list": ("__made = []", "__made.append(ITEM)", "return __made"),
    "set": ("__made = SET()", "__made.add(ITEM)", "return __made"),
    "dict": ("__made = {}", "__key = KEY; __made[__key] = ITEM", "return __made"),
    "generator": ("pass", "yield ITEM", "pass"),
    "sum": ("__made = 0", "__made = __made + ITEM", "return __made"),
    "any": ("pass", "if ITEM: return True", "return False"),
    "all": ("pass", "if not ITEM: return False", "return True"),
    # Over a tuple whose length is known, the loop is unrolled and each item keeps its own type.
    "tuple": (
        "__made = () if FIXED(__items) else []",
        "__made += (ITEM,)",
        "return TUPLE(__made)",
    ),
}
CALLEES: dict[str, Any] = {"SET": set, "TUPLE": tuple, "FIXED": is_fixed}
FUSED = ("sum", "any", "all", "tuple")  # these recipes replace the call as well
EAGER = ("list", "set", "frozenset", "dict", "sorted", "min", "max", "sum", "tuple")


def consumer_of(node: ast.Call, code: CodeType, scope: dict[str, Any]) -> str:
    """The recipe for a generator expression that a builtin uses up at once; "" for other calls."""
    if not (node.args and isinstance(node.args[0], ast.GeneratorExp)):
        return ""
    name = node.func.id if isinstance(node.func, ast.Name) else ""
    if name in scope or name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
        return ""
    first, *others = node.args[0].generators
    fusible = name in FUSED and len(node.args) == 1 and not node.keywords
    if fusible and not (name == "tuple" and (others or first.ifs)):
        return name
    return "list" if name in EAGER else ""


def as_function(node: Any, makes: str) -> ast.FunctionDef:
    """A function of `__items`, the outermost iterable, that does what a comprehension does."""
    parts = {
        "ITEM": node.value if isinstance(node, ast.DictComp) else node.elt,
        "KEY": getattr(node, "key", None),
        **{name: ast.Constant(value) for name, value in CALLEES.items()},
    }

    def spell(text: str) -> Any:
        tree = ast.parse(text)
        for part in ast.walk(tree):
            vars(part)["lineno"] = node.lineno
        return copy_tree(tree, lambda part: parts.get(getattr(part, "id", ""))).body

    before, body, after = map(spell, RECIPES[makes])
    for generator in reversed(node.generators):
        for test in reversed(generator.ifs):
            body = [ast.If(test, body, [])]
        outermost = generator is node.generators[0]
        items = ast.Name("__items", ast.Load()) if outermost else generator.iter
        body = [ast.For(generator.target, items, body, [], None)]
    function: ast.FunctionDef = spell("def made(__items): pass")[0]
    function.body = before + body + after
    return function
