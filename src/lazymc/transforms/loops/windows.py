"""Has a loop of a slice that reads the end of a growing list carry those items in variables.

    for y in ys:                               xs__1 = xs[-1]
        xs.append(step(xs[-1]))       ->       for y in ys:
                                                   xs__1 = step(xs__1)

Every iteration must append once, so that `xs[t - 1]` and `len(xs)` are known too.
"""

import ast
import copy
from contextlib import suppress
from typing import Any

from lazymc.compiler.frontend.routine import Routine
from lazymc.compiler.source import copy_tree
from lazymc.transforms.analysis import DELAYING, loaded, parsed, spelt, stored

DEEPEST = 4


class Irregular(Exception):
    """The list may be used in some other way."""


def with_windows(body: list[ast.stmt], routine: Routine) -> list[ast.stmt]:
    """The statements of a slice, whose variables `routine` knows."""
    result: list[ast.stmt] = []
    last_reader = {name: node for node in body for name in loaded(node)}
    for node in body:
        ending = sorted(name for name in loaded(node) if last_reader[name] is node)
        for name in ending if isinstance(node, ast.For) else ():
            with suppress(Irregular):
                *start, node = Window(name, length_after(result, name), node, routine).statements()
                result += start
        result.append(node)
    return result


def length_after(body: list[ast.stmt], name: str) -> int:
    """The length of a list that some statements write out, append to, and otherwise only index."""
    length = None
    for node in body:
        parts = list(ast.walk(node))
        uses = sum(is_name(part, name) for part in parts)
        if not any(isinstance(part, DELAYING) for part in parts):
            reads = (x for x in parts if isinstance(x, ast.Subscript) and type(x.ctx) is ast.Load)
            uses -= sum(is_name(read.value, name) for read in reads)
        if uses == 1 and (items := written_out(node, name)) is not None:
            length = len(items)
        elif uses == 1 and appended(node, name) and length is not None:
            length += 1
        elif uses or name in stored(node) or any(isinstance(x, ast.Nonlocal) for x in parts):
            raise Irregular
    if length is None:
        raise Irregular
    return length


def written_out(node: ast.stmt, name: str) -> list[ast.expr] | None:
    """The items of the list that a statement assigns to a variable."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if not any(
            isinstance(part, ast.Starred) for part in (*targets, *values)
        ):
            pairs: Any = zip(targets, values)
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
            pairs = [(target, value)]
        case _:
            return None
    lists = (x.elts for target, x in pairs if is_name(target, name) and isinstance(x, ast.List))
    return next((x for x in lists if not any(isinstance(item, ast.Starred) for item in x)), None)


def appended(node: ast.stmt, name: str) -> ast.expr | None:
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(own), "append"), [item], [])) if own == name:
            return None if isinstance(item, ast.Starred) else item
    return None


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


def counters(target: Any, items: Any, routine: Routine) -> dict[str, int]:
    """The variables of a `for` that count its iterations, with their first values."""
    match builtin(items, routine), target, items:
        case "range", ast.Name(name), ast.Call(args=[_]):
            return {name: 0}
        case "range", ast.Name(name), ast.Call(args=[ast.Constant(int(first)), _]):
            return {name: first}
        case "enumerate", ast.Tuple([ast.Name(name), rest]), ast.Call(_, [inner], []):
            return {name: 0} | counters(rest, inner, routine)
    return {}


class Window:
    """The last items of a list that has `length` items when a loop starts."""

    def __init__(self, name: str, length: int, loop: Any, routine: Routine) -> None:
        self.name, self.length, self.loop, self.routine = name, length, loop, routine
        self.depth = 0  # of the furthest read from the end
        self.shifts: list[ast.Assign] = []  # in place of the appends
        parts = [part for node in loop.body for part in ast.walk(node)]
        rebound = set[str]().union(*map(bound_by, parts))
        targets = [part.id for part in ast.walk(loop.target) if isinstance(part, ast.Name)]
        self.counters = {
            own: first
            for own, first in counters(loop.target, loop.iter, routine).items()
            if own not in rebound and targets.count(own) == 1
        }
        delayed = any(isinstance(part, DELAYING) and name in loaded(part) for part in parts)
        jumps = any(isinstance(part, ast.Continue) for part in parts)
        if delayed or jumps or loop.orelse or name in {*rebound, *targets, *loaded(loop.iter)}:
            raise Irregular

    def statements(self) -> list[ast.stmt]:
        """What stands for the loop."""
        loop = copy.copy(self.loop)
        loop.body, count = self.rewritten(loop.body, 0)
        if count != 1 or not 0 < self.depth <= DEEPEST:
            raise Irregular
        depths = range(1, self.depth + 1)
        names = [f"{self.name}__{depth}" for depth in depths]
        for shift in self.shifts:
            older = parsed(f"{spelt(names)} = {spelt(names[:-1])}")[0]
            shift.targets = older.targets
            shift.value = ast.Tuple([shift.value, *older.value.elts], ast.Load())
        firsts = (f"{self.name}[-{depth}]" if depth <= self.length else "None" for depth in depths)
        return [*parsed(f"{spelt(names)} = {spelt(firsts)}"), loop]

    def rewritten(self, body: list[ast.stmt], count: int) -> tuple[list[ast.stmt], int]:
        """Some statements that follow `count` appends of an iteration; and the count after them."""
        result: list[ast.stmt] = []
        for node in body:
            if item := appended(node, self.name):
                self.shifts.append(ast.Assign([], self.read(item, count)))
                result.append(ast.copy_location(self.shifts[-1], node))
                count += 1
            elif isinstance(node, ast.If):
                test = self.read(node.test, count, tested=True)
                (yes, after), (no, count) = (
                    self.rewritten(x, count) for x in (node.body, node.orelse)
                )
                if after != count:
                    raise Irregular
                result.append(ast.copy_location(ast.If(test, yes, no), node))
            else:
                result.append(self.read(node, count))
        return result, count

    def read(self, code: Any, count: int, tested: bool = False) -> Any:
        """Some code that only reads the list. If it is `tested`, only its truth matters."""

        def swap(node: Any) -> Any:
            match node:
                case ast.Subscript(value, index, ast.Load()) if is_name(value, self.name):
                    depth = self.depth_of(index, count)
                    self.depth = max(self.depth, depth)
                    return ast.Name(f"{self.name}__{depth}", ast.Load())
                case ast.Call(_, [value]) if builtin(node, self.routine) == "len":
                    return self.size(count) if is_name(value, self.name) else None
                case ast.UnaryOp(ast.Not(), value):
                    negation = ast.UnaryOp(ast.Not(), self.read(value, count, tested=True))
                    return ast.copy_location(negation, node)
                case ast.IfExp(test, yes, no):
                    parts = (
                        self.read(test, count, True),
                        self.read(yes, count),
                        self.read(no, count),
                    )
                    return ast.copy_location(ast.IfExp(*parts), node)
                case ast.Name(self.name):
                    raise Irregular
            return None

        return self.size(count) if tested and is_name(code, self.name) else copy_tree(code, swap)

    def size(self, count: int) -> Any:
        for name, first in self.counters.items():
            return parsed(f"{name} + {self.length + count - first}")[0].value
        raise Irregular

    def depth_of(self, index: ast.expr, count: int) -> int:
        """How far from the end an index reads, in every iteration in which it is valid."""
        match index:
            case ast.UnaryOp(ast.USub(), ast.Constant(int(depth))) if depth > 0:
                return depth
            case ast.Name(name):
                offset = 0
            case ast.BinOp(ast.Name(name), ast.Add() | ast.Sub() as sign, ast.Constant(int(step))):
                offset = step if isinstance(sign, ast.Add) else -step
            case _:
                raise Irregular
        if name not in self.counters:
            raise Irregular
        first, size = self.counters[name] + offset, self.length + count
        if not (0 <= first < size or (first, size) == (-1, 0)):  # or else it could wrap round
            raise Irregular
        return size - first
