"""Labels that are drawn ahead of a loop, one for each iteration, and that nothing else reads.

    zs = sample(Categorical(w), size=n)      or      zs = [draw() for _ in ys]
    for z, y in zip(zs, ys): ...             or      for i in range(n): ... zs[i] ...

In a sweep the sequence holds functions, and an iteration calls its own, so that it owns the choice.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.hashing import mix
from lazymc.compiler.primitives import compiled
from lazymc.compiler.types import Pointer, Struct, Type
from lazymc.distributions.shapes import common_shape
from lazymc.language.addresses import sample_at
from lazymc.language.run import as_shape, current_run
from lazymc.language.source_pass import HERE, call, constant
from lazymc.transforms.analysis import loaded, parsed, spelt, stored, surely_set
from lazymc.transforms.effects import calls
from lazymc.transforms.slicing import Slice


@dataclass(frozen=True)
class Deferred:
    """A sequence that one loop reads."""

    name: str
    position: int  # in the slice, of the statement that makes it
    value: ast.expr  # makes the functions instead
    variable: str  # that the loop's header sets to the item, or else to its index
    indexed: bool


def deferred(cut: Slice, routine: Routine, position: int) -> Iterator[Deferred]:
    """The sequences whose choices can be left to the loop at a position of the slice."""
    originals, loop = cut.originals(), cut.body[position]
    assert isinstance(loop, ast.For)
    for made, node in enumerate(originals[:position]):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                effects = cut.own_effects(node)
            case _:
                continue
        others = [x for x in cut.body[: len(originals)] if x not in (cut.body[made], loop)]
        if not effects.chooses or stored(node) != {name}:
            continue
        if any(name in loaded(x) | stored(x) for x in others) or name in stored(loop):
            continue
        later = (each for x in originals[made + 1 :] for _, each in cut.kept_within(x))
        if any(each.changes(effects.reads) for each in later):
            continue
        reader = reader_of(name, loop, routine)
        known = surely_set(cut.body[:made], set(routine.params))
        functions = None
        if not effects.writes:
            functions = listing(cut, routine, value, known)
        if {x for _, x in effects.writes} <= cut.analysis.numbers(node):  # as by its arguments
            functions = functions or sampling(cut, node, value)
        if reader and functions:
            yield Deferred(name, made, functions, *reader)


def reader_of(name: str, loop: ast.For, routine: Routine) -> tuple[str, bool] | None:
    """The variable through which each iteration reads an item of its own, and if it is an index."""
    nodes = list(ast.walk(loop))
    uses = sum(isinstance(x, ast.Name) and x.id == name for x in nodes)
    uses -= sum(builtin(x, routine) == "len" and is_name(x.args[0], name) for x in nodes)  # type: ignore[attr-defined]
    for variable, source in bindings(loop.target, loop.iter, routine):
        if sum(is_name(x, variable) for x in ast.walk(loop.target)) > 1:
            continue
        if source == name and uses == 1:
            return variable, False
        reads = sum(is_item(x, name, variable) for part in loop.body for x in ast.walk(part))
        rebound = any(variable in bound_by(x) for part in loop.body for x in ast.walk(part))
        if source is None and 0 < uses == reads and not rebound:
            return variable, True
    return None


def bindings(target: Any, items: Any, routine: Routine) -> Iterator[tuple[str, str | None]]:
    """Variables of a `for`, each with the sequence that it runs through, or None for 0, 1, ..."""
    match builtin(items, routine), target, items:
        case _, ast.Name(variable), ast.Name(source):
            yield variable, source
        case "range", ast.Name(variable), ast.Call(args=[_]):
            yield variable, None
        case "enumerate", ast.Tuple([ast.Name(variable), rest]), ast.Call(_, [inner], []):
            yield variable, None
            yield from bindings(rest, inner, routine)
        case "zip", ast.Tuple(parts), ast.Call(_, sequences) if len(parts) == len(sequences):
            for pair in zip(parts, sequences):
                yield from bindings(*pair, routine)


def builtin(node: ast.AST, routine: Routine) -> str:
    """The name of the builtin that a node calls with plain arguments, if any."""
    match node:
        case ast.Call(_, args) if not args or any(isinstance(x, ast.Starred) for x in args):
            return ""
        case ast.Call(callee) if (
            getattr(callee, "value", None) is enumerate
        ):  # from the source pass
            return "enumerate"
        case ast.Call(ast.Name(name)):
            hidden = name in routine.scope or name in (*routine.locals, *routine.code.co_freevars)
            return "" if hidden else name
    return ""


def bound_by(node: ast.AST) -> set[str]:
    """The variables that a node sets, in whatever scope."""
    return {node.arg} if isinstance(node, ast.arg) else stored(node)


def is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def is_item(node: ast.AST, name: str, index: str) -> bool:
    """Whether a node reads `name[index]`."""
    reads = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
    return reads and is_name(node.value, name) and is_name(node.slice, index)  # type: ignore[attr-defined]


def sampling(cut: Slice, node: ast.stmt, value: Any) -> ast.expr | None:
    """What stands in for a `sample` that gives an array with one axis."""
    if sampled_items(cut, node, value) is None:
        return None
    return ast.Call(constant(samplers), value.args, value.keywords)


def sampled_items(cut: Slice, node: ast.stmt, value: Any) -> Type | None:
    """The type of the items, if the value of a statement is such a `sample`."""
    if not (isinstance(value, ast.Call) and getattr(value.func, "value", None) is sample_at):
        return None
    numbers = cut.analysis.numbers(node)
    instrs = (x for x in cut.analysis.instance.instrs() if x.statement in numbers)
    match [x.result.type for x in instrs if calls(x, sample_at)]:
        case [Struct(kind=np.ndarray, fields=[Pointer(item=item), Struct(fields=[_]), _])]:
            return item
    return None


def listing(cut: Slice, routine: Routine, value: Any, known: set[str]) -> ast.expr | None:
    """What stands in for a list comprehension with one plain `for`. `known` variables are set."""
    match value:
        case ast.ListComp(element, [ast.comprehension(target, items, [])]):
            shared = (loaded(element) & routine.locals) - stored(target) - {HERE}
            if shared <= known - set(routine.cells):
                names = spelt(sorted(shared))
                start = ast.Assign([target], ast.Name("__item", ast.Load()))
                body = [*parsed(f"{names} = __shared"), start, ast.Return(element)]
                function = constant(cut.analysis.function_of(body, "__item, __shared"))
                return call(makers, function, items, parsed(names)[0].value)
    return None


# --- What the rewritten code calls -------------------------------------------------------------


def makers(element: Any, items: Any, shared: Any) -> list[Any]:
    return [partial(element, item, shared) for item in items]


def samplers(address: int, dist: Any, size: Any = None, name: str | None = None) -> list[Any]:
    """A function for each element of a `sample`, with the address that it has in the array."""
    if size is None and not dist.batched():
        current_run().refuse()  # a vector that is one value, such as a Dirichlet's
    shape = common_shape(dist.parameters()) if size is None else as_shape(size)
    flat, count = dist.spread_parameters(shape), shape[0] if len(shape) > 0 else 0
    return [partial(element_at, mix(address, i), dist.element(flat, i), name) for i in range(count)]


def element_at(address: int, dist: Any, name: str | None) -> Any:
    value = sample_at(address, dist, None, name)
    return value if compiled() else np.array([value])[0]


def made_at(functions: list[Any], index: int) -> Any:
    if index >= len(functions):
        current_run().refuse()  # the model need not have read it
    return functions[index]()
