"""From a code object to its syntax tree, and back."""

import __future__

import ast
import dis
import itertools
import linecache
import re
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from lazymc.compiler.texts import candidate_texts, parse
from lazymc.errors import is_ours

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
Rewrite: TypeAlias = Callable[[CodeType, dict[str, Any]], CodeType | None]

INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME", "COPY_FREE_VARS")
NAMING = ("LOAD_CONST", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_DEREF", "BINARY_OP", "COMPARE_OP")
LITERALS = (int, float, complex, str, bytes, type(None), type(...))

# Keyed by identity: code objects that differ only in their file compare equal.
_definitions: dict[int, tuple[CodeType, Definition | None]] = {}
_originals: dict[int, CodeType] = {}  # of rewritten code, which `_definitions` keeps alive


def is_library(code: CodeType, scope: dict[str, Any]) -> bool:
    """Whether code is part of Python, or of an installed package that does not use this one."""
    return is_installed(code.co_filename, scope)


def is_installed(name: str, scope: dict[str, Any]) -> bool:
    """Like `is_library`, given the name of a module's file."""
    if is_ours(name) or not (name.startswith((*INSTALLED, "<frozen")) or "site-packages" in name):
        return False
    owners = (
        getattr(x, "__module__", None) or getattr(x, "__name__", "") for x in functions(scope)
    )
    return not any(str(owner).partition(".")[0] == "lazymc" for owner in owners)


def functions(scope: dict[str, Any]) -> list[Any]:
    """The functions, classes and modules in a scope."""
    return [x for x in list(scope.values()) if type(x) in (FunctionType, type, type(sys))]


def definition(code: CodeType) -> Definition | None:
    """The syntax of a function, if source can be found that really compiles to it."""
    if id(code) not in _definitions:
        texts = itertools.chain(excerpts(code), candidate_texts(code.co_filename))
        found = (find(code, text) for text in texts)
        _definitions[id(code)] = (code, next(filter(None, found), None))
    return _definitions[id(code)][1]


def text_of(code: CodeType) -> str:
    """The whole text that some code came from, if it can be found."""
    return next((text for text in candidate_texts(code.co_filename) if find(code, text)), "")


def excerpts(code: CodeType) -> Iterator[str]:
    """Just the text of one of the library's functions, on its own lines: it is quicker to parse."""
    if is_ours(code.co_filename) and code.co_name != "<lambda>":
        above = code.co_firstlineno - 1
        rest = "".join(linecache.getlines(code.co_filename)[above:])
        indent = len(rest) - len(rest.lstrip(" "))
        after = re.compile(rf"\n {{0,{indent}}}[^\s)]").search(rest, rest.find("def "))
        padding = "\n" * (above - 1) + "if True:\n" if indent else "\n" * above
        yield padding + rest[: after.start() if after else None]


def find(code: CodeType, text: str) -> Definition | None:
    """The definition in a text that gave rise to some code."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if code.co_name == "<lambda>" and line and end_line and end_column and column is not None
    ]
    matches = [
        (node, owner)
        for node, owner in definitions_at(parse(text), code.co_firstlineno, "")
        if getattr(node, "name", "<lambda>") == code.co_name
        and (isinstance(node, ast.FunctionDef) or all(holds(node.body, span) for span in spans))
    ]
    for node, owner in reversed(matches):  # of nested lambdas, the innermost
        if owner and any(name.startswith(f"_{owner.lstrip('_')}__") for name in code.co_names):
            mangle(node, owner)
        if is_ours(code.co_filename) or compiles_to(node, code):
            return node
    return None


def holds(node: ast.expr, span: tuple[tuple[int, int], tuple[int, int]]) -> bool:
    """Whether a stretch of text lies within a node."""
    end = (node.end_lineno or 0, node.end_col_offset or 0)
    return (node.lineno, node.col_offset) <= span[0] and span[1] <= end


def definitions_at(node: ast.AST, line: int, owner: str) -> Iterator[tuple[Definition, str]]:
    """The functions that start on a line, outermost first, each with the class around it."""
    for child in ast.iter_child_nodes(node):
        first = getattr((getattr(child, "decorator_list", None) or [child])[0], "lineno", line)
        if first <= line <= getattr(child, "end_lineno", line):
            if isinstance(child, Definition) and line in (first, child.lineno):
                yield child, owner
            inner = child.name if isinstance(child, ast.ClassDef) else owner
            yield from definitions_at(child, line, inner)


def mangle(tree: ast.AST, owner: str) -> None:
    """Spell private attributes as they are spelt outside their class."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr[:2] == "__" != node.attr[-2:]:
            node.attr = f"_{owner.lstrip('_')}{node.attr}"


def compiles_to(node: Definition, code: CodeType) -> bool:
    """Whether the text still says what the code does. Test runners may rewrite `assert`."""
    try:
        fresh = compile_like(node, code)
    except SyntaxError:
        return False
    if not any(isinstance(part, ast.Assert) for part in ast.walk(node)):
        return essence(fresh) == essence(code)
    remaining = (operand for _, operand in essence(code))
    without = essence(compile_like(node, code, optimize=1))
    named = (x for op, x in without if op.startswith(NAMING) and x != "None")
    return all(operand in remaining for operand in named)


def essence(code: CodeType) -> list[tuple[str, object]]:
    """The operations and operands of some code, less what depends on the code around it."""
    kept: list[tuple[str, Any]] = []
    numbers = {}  # of the kept instructions, by offset
    for step in dis.get_instructions(code):
        numbers[step.offset] = len(kept)
        operand = step.argval
        if isinstance(operand, CodeType):
            operand = essence(operand) if operand.co_name in COMPREHENSIONS else ""
        elif step.opcode not in dis.hasjrel:
            operand = step.argrepr if step.opname == "BINARY_OP" else repr(operand)
        if step.opname not in INCIDENTAL:
            kept.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand))
    return [(op, numbers[x] if isinstance(x, int) else x) for op, x in kept]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code of the functions that some code defines, in its comprehensions too."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if constant.co_name in COMPREHENSIONS:
                yield from nested_code(constant)
            else:
                yield constant


def body_of(node: Definition) -> list[ast.stmt]:
    """The statements of a function or lambda."""
    if isinstance(node, ast.FunctionDef):
        return node.body
    return [ast.copy_location(ast.Return(node.body), node.body)]


def compile_like(node: Definition, original: CodeType, optimize: int = -1) -> CodeType:
    """Compile a definition so that it can stand in for `original`, with the same closure."""
    outer: Any = ast.parse(f"def outer({', '.join(original.co_freevars)}):\n def __inner(): pass")
    inner = outer.body[0].body[0]
    inner.args, inner.body = node.args, body_of(node)
    ast.copy_location(inner, node)
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        module = compile(outer, original.co_filename, "exec", flags, True, optimize)
    code = next(c for c in nested_code(next(nested_code(module))) if c.co_name == "__inner")
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def copy_tree(node: Any, swap: Callable[[ast.AST], ast.AST | None] = lambda node: None) -> Any:
    """A copy of a tree, with the nodes that `swap` replaces. Constants' values are shared."""
    if isinstance(node, list):
        return [copy_tree(item, swap) for item in node]
    if not isinstance(node, ast.AST):
        return node
    if swapped := swap(node):
        return swapped
    copied = type(node).__new__(type(node))
    vars(copied).update({name: copy_tree(value, swap) for name, value in vars(node).items()})
    return copied


def compile_rewritten(node: Definition, original: CodeType) -> CodeType:
    """Compile a changed definition, whose `ast.Constant` nodes may hold any Python object."""
    objects: dict[str, object] = {}

    def stand_in(part: ast.AST) -> ast.AST | None:
        if not isinstance(part, ast.Constant) or isinstance(part.value, LITERALS):
            return None
        mark = f"<object {id(part.value)}>"
        objects[mark] = part.value
        # CPython folds this to a constant, after it has objected to calls of constants.
        choice = ast.IfExp(ast.Constant(True), ast.Constant(mark), ast.Constant(None))
        return ast.fix_missing_locations(ast.copy_location(choice, part))

    def fill(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return constant.replace(co_consts=tuple(map(fill, constant.co_consts)))
        return objects.get(constant, constant) if isinstance(constant, str) else constant

    code: CodeType = fill(compile_like(copy_tree(node, stand_in), original))
    _definitions[id(code)] = (code, node)
    _originals[id(code)] = original
    return code


def as_written(code: CodeType) -> CodeType:
    """The code that some code was rewritten from, or else itself."""
    return _originals.get(id(code), code)


def rewritten(function: FunctionType, rewrite: Rewrite) -> FunctionType | None:
    """The same closure around the code that `rewrite` makes of its code, if it makes any.

    The compiler does this while it compiles, so compiled code pays nothing for it.
    """
    code = rewrite(function.__code__, function.__globals__)
    if code is None:
        return None
    twin = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
