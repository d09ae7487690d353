"""What a function's code says: its digest, the names that it reads, and what it writes to."""

import ast
import dis
import functools
import hashlib
import inspect
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field
from types import CodeType, FunctionType
from typing import Any

from lazymc.compiler.source import body_of, definition
from lazymc.deferred import dataclass

ATTRIBUTE, ITEM, ANY_ITEM = "attribute", "item", "any item"
Step = tuple[str, Any]  # one of those three, with its name or constant key
Path = tuple[str, tuple[Step, ...]]  # a variable, and the steps from it, as in `a.b["c"][i]`

ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
# With one of these in some code, any attribute may be read.
REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "methodcaller"}
IDLE_FIELDS = ("annotation", "returns", "type_comment", "kind", "ctx")


@dataclass
class Uses:
    """Those of a function and of the functions within it."""

    digest: bytes = b""
    globals: dict[str, None] = field(default_factory=dict)  # an ordered set
    assigned: set[str] = field(default_factory=set)  # globals and enclosed variables
    attributes: set[str] = field(default_factory=set)
    reflects: bool = False
    imports: list[str] = field(default_factory=list)
    # The rest need the source. `only` has the variables that are never used whole, but as `a.b`
    # or `a["b"]`, with those steps.
    only: dict[str, list[Step]] = field(default_factory=dict)
    bindings: Counter[str] = field(default_factory=Counter)  # how often each local is bound
    aliases: dict[str, Path] = field(default_factory=dict)
    writes: list[Path] = field(default_factory=list)
    calls: list[tuple[Path, dict[int | str, Path]]] = field(default_factory=list)


@functools.lru_cache(1024)
def uses_of(code: CodeType) -> Uses:
    uses, steps = Uses(), list(instructions(code))
    for step in steps:
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval.isidentifier():
            uses.globals[step.argval] = None
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            own = step.opname == "STORE_DEREF" and step.argval not in code.co_freevars
            uses.assigned.update(() if own else [step.argval])
        elif step.opname in ATTRIBUTE_READS:
            uses.attributes.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            uses.imports.append(step.argval)
        uses.reflects |= step.opname == "MATCH_CLASS"
    uses.reflects |= not REFLECTION.isdisjoint([*uses.globals, *uses.attributes])
    if "globals" in uses.globals:
        uses.globals |= dict.fromkeys(x.argval for x in steps if isinstance(x.argval, str))
    text: Any
    if node := definition(code):
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        text = [names, outline(body_of(node))]
        read_paths([*ast.iter_child_nodes(node.args), *body_of(node)], uses)
    else:
        text = [(x.opname, operand(x)) for x in steps]
    uses.digest = hashlib.sha256(ascii(text).encode()).digest()
    return uses


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from instructions(inner)


def operand(step: dis.Instruction) -> Any:
    if isinstance(step.argval, frozenset):  # whose order differs between processes
        return sorted(map(repr, step.argval))
    return "" if inspect.iscode(step.argval) else step.argrepr or step.arg


def is_docstring(line: Any) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def outline(node: Any) -> Any:
    """A syntax tree as lists, less what has no effect and the empty fields that Pythons add."""
    if isinstance(node, list):
        return [outline(item) for item in node if not is_docstring(item)]
    if not isinstance(node, ast.AST):
        return node
    parts = [(name, x) for name, x in ast.iter_fields(node) if name not in IDLE_FIELDS]
    return [type(node).__name__, *[(name, outline(x)) for name, x in parts if x not in (None, [])]]


def path_of(node: ast.AST) -> Path | None:
    steps: list[Step] = []
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        if isinstance(node, ast.Attribute):
            steps.append((ATTRIBUTE, node.attr))
        elif isinstance(node.slice, ast.Constant):
            steps.append((ITEM, node.slice.value))
        else:
            steps.append((ANY_ITEM, None))
        node = node.value
    return (node.id, tuple(reversed(steps))) if isinstance(node, ast.Name) else None


def read_paths(trees: list[ast.AST], uses: Uses) -> None:
    """Fill in the uses that take the source."""
    reads, firsts = Counter[str](), dict[str, list[Step]]()
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Name(name, ast.Load()):
                reads[name] += 1
            case ast.Name(name) | ast.arg(name) | ast.FunctionDef(name):
                uses.bindings[name] += 1
            case ast.Attribute() | ast.Subscript() if path := path_of(node):
                if not isinstance(node.ctx, ast.Load):
                    uses.writes.append(path)
                if len(path[1]) == 1:
                    firsts.setdefault(path[0], []).append(path[1][0])
            case ast.Assign([ast.Name(name)], value) if path := path_of(value):
                uses.aliases[name] = path
            case ast.For(ast.Name(name), items) | ast.comprehension(ast.Name(name), items) if (
                path := path_of(items)
            ):
                uses.aliases[name] = (path[0], (*path[1], (ANY_ITEM, None)))
            case ast.Call(callee, args, keywords) if path := path_of(callee):
                given: list[Any] = [
                    *enumerate(args),
                    *((x.arg, x.value) for x in keywords if x.arg),
                ]
                uses.calls.append((path, {key: x for key, arg in given if (x := path_of(arg))}))
    for name, steps in firsts.items():
        if len(steps) == reads[name]:
            uses.only[name] = list(dict.fromkeys(steps))


def enclosed(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # it is empty
            found[name] = cell.cell_contents
    return found


def defaults(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    by_position = zip(reversed(names), reversed(function.__defaults__ or ()))
    return dict(by_position) | dict(sorted((function.__kwdefaults__ or {}).items()))


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that a function reads and does not assign."""
    uses, scope = uses_of(function.__code__), function.__globals__
    outer = {name: scope[name] for name in uses.globals if name in scope} | enclosed(function)
    return {name: value for name, value in outer.items() if name not in uses.assigned}
