"""The operation at which a frame stands, and its operands. Python's errors do not show them."""

import ast
import itertools
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType, FrameType
from typing import Any

from lazymc.compiler.texts import candidate_texts, parse
from lazymc.deferred import dataclass

OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
INTEGER_FUNCTIONS = (int, bool, len, round, math.floor, math.ceil)  # when given one argument


@dataclass(frozen=True)
class Operation:
    """A call, a division or a power in some code."""

    code: CodeType
    node: ast.Call | ast.BinOp | ast.AugAssign

    @staticmethod
    def at(code: CodeType, offset: int) -> "Operation | None":
        """The one that the instruction at an offset carries out, if its source can be found."""
        position = next(itertools.islice(code.co_positions(), offset // 2, None))
        line, end_line, column, end_column = (number or 0 for number in position)
        for text in candidate_texts(code.co_filename):
            found = [
                node
                for node in operations_in(parse(text), end_line)
                if (node.end_lineno, node.end_col_offset) == (end_line, end_column)
                and (node.lineno, node.col_offset) <= (line, column)
            ]
            if found:
                return Operation(code, found[-1])
        return None

    def divides_by_integer(self, frame: FrameType) -> bool:
        """Whether the divisor comes from a function that gives only those, under any name."""
        match self.node:
            case ast.BinOp(right=ast.Call() as call) | ast.AugAssign(value=ast.Call() as call):
                with suppress(Exception):  # as in `evaluate`
                    function = value_in(frame, call.func)
                    return len(call.args + call.keywords) == 1 and function in INTEGER_FUNCTIONS
        return False

    def evaluate(self, frame: FrameType) -> tuple[Callable[..., Any], list[Any]] | None:
        """Its function and positional arguments, worked out again from a frame's variables."""
        node, value = self.node, partial(value_in, frame)
        try:
            if isinstance(node, ast.Call):
                named = {x.arg: value(x.value) for x in node.keywords if x.arg}
                function = value(node.func)
                return lambda *args: function(*args, **named), list(map(value, node.args))
            sides = (
                (node.left, node.right)
                if isinstance(node, ast.BinOp)
                else (node.target, node.value)
            )
            return OPERATORS[type(node.op)], list(map(value, sides))
        except Exception:  # as when an operand samples, which it cannot do outside a run
            return None


def value_in(frame: FrameType, node: ast.expr) -> Any:
    return eval(ast.unparse(node), frame.f_globals | dict(frame.f_locals))


def operations_in(node: ast.AST, line: int) -> list[ast.Call | ast.BinOp | ast.AugAssign]:
    """Those that cover a line, the outer ones first."""
    first = [*getattr(node, "decorator_list", ()), node][0]
    if not getattr(first, "lineno", 0) <= line <= getattr(node, "end_lineno", line):
        return []
    inner = [x for child in ast.iter_child_nodes(node) for x in operations_in(child, line)]
    return [node, *inner] if isinstance(node, (ast.Call, ast.BinOp, ast.AugAssign)) else inner
