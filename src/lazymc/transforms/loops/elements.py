"""Turns the observations that depend on an array of labels, element by element, into a loop.

    z = sample(Categorical(w), size=n)             z = sample(Categorical(w), size=n)
    observe(Normal(means[z], sd), ys)      ->      for i in range(len(z)):
                                                       observe(Normal(means[z[i]], sd), ys[i])

Shapes are not known beforehand. A run in which they do not fit starts inference again, as written.
"""

import ast
import copy
from contextlib import suppress
from typing import Any

import numpy as np

from lazymc.compiler.types import BOOL, INT
from lazymc.distributions.base import Distribution
from lazymc.errors import Disagreement
from lazymc.language.addresses import HELPERS
from lazymc.language.source_pass import Threader, call
from lazymc.language.weights import observe
from lazymc.transforms.analysis import loaded, parsed, stored
from lazymc.transforms.conjugacy.forms import is_many, length_of, operand
from lazymc.transforms.loops.deferral import sampled_items
from lazymc.transforms.loops.windows import Irregular
from lazymc.transforms.slicing import Slice

COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def with_loops(cut: Slice) -> list[ast.stmt]:
    """The statements of a slice, with a loop for the first array of labels that allows one."""
    originals = cut.originals()
    for count, node in enumerate(originals, start=1):
        if not (
            isinstance(node, ast.Assign) and sampled_items(cut, node, node.value) in (INT, BOOL)
        ):
            continue
        match node.targets:
            case [ast.Name(name)]:
                with suppress(Irregular):
                    rest = Elements(cut, name).rewritten(cut.body[count : len(originals)])
                    return cut.body[:count] + rest + cut.ending
    return cut.body


class Elements:
    """Expressions in one of the labels. What does not depend on them is worked out first."""

    def __init__(self, cut: Slice, labels: str) -> None:
        function, routine = cut.analysis.function, cut.routine()
        local = {*routine.locals, *function.__code__.co_freevars}
        self.resolve = Threader(function.__globals__, local, HELPERS, "").resolve
        self.labels, self.count = labels, expression(f"len({labels})")
        self.index = expression(f"{labels}__index")
        self.elements = {labels: expression(f"{labels}[{labels}__index]")}  # of each variable
        self.before: list[ast.stmt] = []  # the loop
        builtins = [self.resolve(expression(name)) for name in ("len", "range")]
        if builtins != [len, range] or labels in routine.escaping:
            raise Irregular
        self.captured = routine.escaping

    def rewritten(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """The statements that follow the labels. The observations must come together."""
        observations: list[ast.stmt] = []
        after: list[ast.stmt] = []
        for node in body:
            if stored(node) & self.elements.keys():
                raise Irregular
            if not self.depends(node):
                (after if observations else self.before).append(node)
                continue
            first = len(self.before)
            match node:
                case ast.Assign([ast.Name(name)], value) if name not in self.captured:
                    self.elements[name] = self.element(value)
                case ast.Expr(ast.Call(callee)) if self.resolve(callee) is observe:
                    observations.append(ast.copy_location(self.observation(node.value), node))
                case _:
                    raise Irregular
            if after:
                raise Irregular
            for made in self.before[first:]:
                ast.copy_location(made, node)
        if not observations:
            raise Irregular
        loop = parsed(f"for {self.labels}__index in range(len({self.labels})): pass")[0]
        loop.body = observations
        return [*self.before, ast.copy_location(loop, observations[0]), *after]

    def depends(self, node: ast.AST) -> bool:
        return not loaded(node).isdisjoint(self.elements)

    def observation(self, node: Any) -> ast.stmt:
        if len(node.args) < 2:
            raise Irregular
        dist, values, *rest = node.args
        family: Any = self.resolve(dist.func) if isinstance(dist, ast.Call) else None
        ours = isinstance(family, type) and family.__module__.startswith("lazymc.distributions.")
        if not (ours and issubclass(family, Distribution) and family.rules) or family.whole_values:
            raise Irregular
        if any(map(self.depends, [values, *rest, *node.keywords])):
            raise Irregular
        single = self.with_elements(dist)
        item = call(observed, self.hoisted(values), self.index, self.count)
        return ast.Expr(ast.Call(node.func, [single, item], []))

    def element(self, node: Any) -> Any:
        """One element of what an expression gives."""
        if isinstance(node, ast.Starred):
            raise Irregular
        if isinstance(node, ast.Constant):
            return node
        if not self.depends(node):
            return call(element_of, self.hoisted(node), self.index, self.count)
        match node:
            case ast.Name(name):
                return self.elements[name]
            case ast.BinOp(left, op, right) if not isinstance(op, ast.MatMult):
                return ast.BinOp(self.element(left), op, self.element(right))
            case ast.UnaryOp(op, inner) if not isinstance(op, ast.Not):
                return ast.UnaryOp(op, self.element(inner))
            case ast.Compare(left, [op], [right]) if isinstance(op, COMPARISONS):
                return ast.Compare(self.element(left), [op], [self.element(right)])
            case ast.Subscript(table, index) if not self.depends(table):
                return call(looked_up, self.hoisted(table), self.element(index))
            case ast.Call(callee, [test, yes, no], []) if self.resolve(callee) is np.where:
                return call(either, *map(self.element, (test, yes, no)))
            case ast.Call(callee, args, []) if is_elementwise(self.resolve(callee), len(args)):
                return self.with_elements(node)
        raise Irregular

    def with_elements(self, node: ast.Call) -> ast.Call:
        """A call on one element of each argument."""
        single = copy.copy(node)
        single.args = [self.element(argument) for argument in node.args]
        single.keywords = [ast.keyword(x.arg, self.element(x.value)) for x in node.keywords]
        if any(keyword.arg is None for keyword in node.keywords):
            raise Irregular
        return single

    def hoisted(self, value: ast.expr) -> Any:
        name = f"{self.labels}__{len(self.before)}"
        self.before.append(ast.Assign([ast.Name(name, ast.Store())], call(snapshot, value)))
        return expression(name)


def expression(text: str) -> Any:
    return parsed(text)[0].value


def is_elementwise(function: Any, count: int) -> bool:
    return isinstance(function, np.ufunc) and function.signature is None and function.nin == count


# --- What the rewritten code calls -------------------------------------------------------------


def snapshot(value: Any) -> Any:
    """One number, or a copy of an array with one axis, since it is read later than it was."""
    whole = operand(value)
    return whole[np.arange(len(whole))] if is_many(whole) else whole


def element_of(whole: Any, index: int, count: int) -> Any:
    return observed(whole, index, count) if is_many(whole) else whole


def observed(whole: Any, index: int, count: int) -> Any:
    if length_of(whole) != count:
        raise Disagreement
    return whole[index]


def looked_up(table: Any, index: Any) -> Any:
    if is_truth(index):  # the array would have been a mask
        raise Disagreement
    return table[index]


def is_truth(value: Any) -> bool:
    return isinstance(value, (bool, np.bool_))


def either(test: Any, yes: Any, no: Any) -> Any:
    return yes if test else no
