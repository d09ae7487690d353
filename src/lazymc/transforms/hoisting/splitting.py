"""Divides a function into a static program and a residual body, by binding-time analysis.

An expression is static if it reads only static variables, and a variable is static if only static
code sets or changes it. The static program keeps the value of each static expression that the
residual body needs, in a slot. A loop over static items has a record of slots for each turn:

    for name, rows in df.groupby("g"):           for (__kept2, __kept3) in __kept1:
        observe(Normal(b * rows.x, 1), rows.y)       observe(Normal(b * __kept2, 1), __kept3)

A helper that makes choices is split in the same way, for each call of it.

Under a condition that is not static, the static program is speculative: it evaluates expressions
that a run may not reach, and changes nothing but temporaries.
"""

import ast
import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lazymc.compiler.source import copy_tree
from lazymc.deferred import dataclass
from lazymc.language.source_pass import constant
from lazymc.language.weights import observe
from lazymc.transforms.analysis import loaded, parsed, stored
from lazymc.transforms.hoisting.names import (
    COMPREHENSIONS,
    changed_in_place,
    is_plain,
    names_in,
    one_by_one,
    quoted_in,
    root_of,
    without_value,
)

if TYPE_CHECKING:
    from lazymc.transforms.hoisting.functions import Function

JUMPS = (ast.Break, ast.Continue, ast.Return)
NEVER_STATIC = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
# These are cheap, or are not values by themselves. Only their parts are hoisted.
TAKEN_APART = (ast.Tuple, ast.List, ast.Dict, ast.Set, ast.Starred, ast.Slice, ast.FormattedValue)
LONGEST_RECORD = 12  # a longer one is nested, so that compiled code knows the type of each slot


@dataclass(eq=False)
class Slot:
    """A variable of the residual body, with the expression to blame if its value is unfit."""

    name: str
    source: ast.AST
    inner: "list[Slot] | None" = None  # for a loop, the slots of each turn's record
    helper: "Split | None" = None  # for a call, which has one record


@dataclass(frozen=True)
class Place:
    """Where static statements and slots are being added."""

    program: list[ast.stmt]
    slots: list[Slot]
    speculative: bool = False
    reached: bool = True  # whether only static conditions lie between here and the loop around


class Split:
    """One pass over a function. Make another for as long as a pass adds to what is `known`.

    The static program calls `__at(n)` before expression number n, `__keep(n, value)` for slot n,
    `__turns(n, items, ...)` for a loop, and `__enter(n, arguments)` for a helper.
    """

    def __init__(self, known: "Function") -> None:
        self.known = known
        self.expressions: list[tuple[Any, bool]] = []  # with whether each is speculative
        self.slots: list[Slot] = []
        self.top = Place([], [])
        self.observed: list[ast.expr] = []  # values that are kept in another form
        self.body = self.block(known.node.body, self.top)
        known.needed.update(*map(loaded, self.body), *map(quoted_in, self.body))

    def work(self) -> list[ast.expr]:
        """The expressions that the static program spares a run."""
        return [node for node, _ in self.expressions if not self.is_trivial(node)] + self.observed

    def is_static(self, node: ast.AST, bound: frozenset[str] = frozenset()) -> bool:
        if node in self.known.unfit or isinstance(node, NEVER_STATIC):
            return False
        if isinstance(node, ast.Name):
            return node.id in bound or (
                node.id in self.known.names and node.id not in self.known.dynamic
            )
        if isinstance(node, ast.Lambda):
            bound |= {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        elif isinstance(node, COMPREHENSIONS):
            bound = bound.union(*(names_in(loop.target) for loop in node.generators))
        return all(self.is_static(part, bound) for part in ast.iter_child_nodes(node))

    def is_trivial(self, node: ast.expr) -> bool:
        """Whether a static expression is a variable, or involves no call and no data."""
        calls = any(isinstance(part, ast.Call) for part in ast.walk(node))
        return isinstance(node, ast.Name) or not (
            calls or names_in(node) - self.known.constants.keys()
        )

    # --- The static program --------------------------------------------------------------------

    def evaluate(self, node: ast.AST, place: Place) -> None:
        """Say that the next static statement evaluates a node."""
        place.program.extend(parsed(f"__at({len(self.expressions)})"))
        self.expressions.append((node, place.speculative))

    def slot(self, source: ast.AST, place: Place, name: str = "") -> tuple[Slot, ast.Constant]:
        self.slots.append(Slot(name or f"__kept{len(self.slots)}", source))
        place.slots.append(self.slots[-1])
        return self.slots[-1], ast.Constant(len(self.slots) - 1)

    def standing_for(self, node: Any, original: ast.AST) -> Any:
        """A node that takes the place, and so the addresses, of another."""
        node.sites, node.original = self.known.count_sites(original), original
        return ast.copy_location(node, original)

    def bind(self, target: ast.AST, source: ast.AST, place: Place, own: bool) -> list[Slot]:
        """Keep what the residual body needs of the variables that static code has just set.

        If they are a loop's `own`, the slots take their names.
        """
        slots = []
        for name in sorted(names_in(target, ast.Store)):
            if place.speculative and name not in self.known.temporaries:
                self.known.dynamic.add(name)
            if name in self.known.needed or name in self.known.dynamic:
                slot, number = self.slot(source, place, name if own else "")
                changed = ast.Constant(name in self.known.changed)
                place.program.append(ast.Expr(calling("__keep", number, variable(name), changed)))
                slots.append(replace(slot, source=ast.Name(name, ast.Store())))
            if name in self.known.dynamic:
                place.program.extend(parsed(f"del {name}"))
        return slots

    def over(self, loop: Any, place: Place, ends_early: bool) -> tuple[Place, Callable[[], None]]:
        """Stage the header of a loop, in place. Gives the place for its body, and what ends it."""
        pairs = [(loop.target, loop.iter)]
        if not self.is_static(loop.iter) and self.is_zip(loop):
            pairs, ends_early = list(zip(loop.target.elts, loop.iter.args)), True
        static = [pair for pair in pairs if self.is_static(pair[1]) and is_plain(pair[0])]
        if not static:
            loop.iter = self.expression(loop.iter, place)
            self.make_dynamic(loop.target)
            return replace(place, speculative=True, reached=False), lambda: None
        self.evaluate(source := static[0][1] if len(static) == 1 else loop.iter, place)
        slot, number = self.slot(source, place)
        inner = Place([], [], place.speculative or ends_early)
        slot.inner = inner.slots
        target = ast.Tuple([copy_tree(each) for each, _ in static], ast.Store())
        items = ast.Tuple([copy_tree(each) for _, each in static], ast.Load())
        hidden = names_in(target) if isinstance(loop, ast.comprehension) else set()
        options = (constant(tuple(sorted(hidden))), ast.Constant(ends_early))
        place.program.append(
            ast.For(target, calling("__turns", number, items, *options), inner.program, [])
        )
        inner.program.append(ast.Pass())
        self.bind(target, source, inner, own=True)
        record = ast.Tuple([], ast.Store())
        targets, iters = list[ast.expr](), list[ast.expr]()
        for each, items_of in pairs:
            if (each, items_of) in static:
                unused = ast.Name("__unused", ast.Store())
                targets.append(record if each is static[0][0] else unused)
                iters.append(self.standing_for(variable(slot.name), items_of))
            else:
                self.make_dynamic(each)
                targets.append(each)
                iters.append(self.expression(items_of, place))
        if pairs[0][1] is loop.iter:
            loop.target, loop.iter = targets[0], iters[0]
        else:
            loop.target, loop.iter = ast.Tuple(targets, ast.Store()), copy.copy(loop.iter)
            loop.iter.args = iters

        def finish() -> None:
            names = [ast.Name(each.name, ast.Store()) for each in inner.slots]
            record.elts = nested(names, lambda parts: ast.Tuple(parts, ast.Store()))

        return inner, finish

    def is_zip(self, loop: Any) -> bool:
        match loop.target, loop.iter:
            case ast.Tuple(targets), ast.Call(ast.Name(name), args) if len(targets) == len(args):
                spread = any(isinstance(part, ast.Starred) for part in [*targets, *args])
                usual = loop.iter not in self.known.unfit and not loop.iter.keywords
                return self.known.constants.get(name) is zip and usual and not spread
        return False

    def make_dynamic(self, node: ast.AST) -> None:
        """Allow for all that some code of the residual body sets or changes."""
        changed = changed_in_place(node, self.known.constants)
        shared = (x.names for x in ast.walk(node) if isinstance(x, (ast.Global, ast.Nonlocal)))
        self.known.changed |= changed
        self.known.dynamic |= stored(node).union(changed, *shared)

    # --- Expressions ---------------------------------------------------------------------------

    def expression(self, node: Any, place: Place, consumed: bool = False) -> Any:
        """A residual expression. A generator is staged only if it is `consumed` at once."""
        if isinstance(node, ast.Lambda) or (isinstance(node, ast.GeneratorExp) and not consumed):
            self.make_dynamic(node)
            return node
        whole = not isinstance(node, (*TAKEN_APART, ast.GeneratorExp, ast.keyword))
        if (
            whole
            and self.is_static(node)
            and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        ):
            return node if self.is_trivial(node) else self.hoisted(node, node, place)
        if isinstance(node, COMPREHENSIONS):
            return self.comprehension(node, place)
        if isinstance(node, (ast.IfExp, ast.BoolOp, ast.Compare)):  # which may pass over a part
            place = replace(place, speculative=True)
        if isinstance(node, ast.NamedExpr):
            self.make_dynamic(node.target)
        if isinstance(node, ast.Call) and (specialised := self.call(node, place)):
            return specialised
        made = copy.copy(node)
        for label, part in ast.iter_fields(node):
            if label == "func" and isinstance(part, ast.Attribute):
                made.func = copy.copy(part)
                made.func.value = self.owner(node, part.value, place)
            elif isinstance(part, list):
                parts = (self.part(each, place, isinstance(node, ast.Call)) for each in part)
                setattr(made, label, list(parts))
            elif label != "format_spec":
                setattr(made, label, self.part(part, place))
        return made

    def call(self, node: ast.Call, place: Place) -> Any:
        """A call of the residual function of a helper, if that has work on static values."""
        helper = None if node in self.known.unfit else self.known.helper_at(node)
        if helper is None:
            return None
        args = dict(zip(helper.passed, [*node.args, *(keyword.value for keyword in node.keywords)]))
        helper.dynamic.update(name for name, arg in args.items() if not self.is_static(arg))
        split = helper.split()
        if not split.work():
            return None
        static = {name: arg for name, arg in args.items() if name not in helper.dynamic}
        self.evaluate(node, replace(place, speculative=True))  # as its arguments may be repeated
        slot, number = self.slot(node, place)
        slot.inner, slot.helper = split.top.slots, split
        passed = ast.Dict(list(map(ast.Constant, static)), copy_tree(list(static.values())))
        place.program.append(ast.Expr(calling("__enter", number, passed)))
        given: list[ast.expr] = [ast.Subscript(variable(slot.name), ast.Constant(0), ast.Load())]
        for name, arg in args.items():
            unused = name in static and name not in helper.needed
            given.append(
                self.standing_for(constant(None), arg) if unused else self.expression(arg, place)
            )
        callee = constant(helper.residual(split, [*args, *helper.given]))
        return ast.copy_location(
            ast.Call(callee, [*given, *map(constant, helper.given.values())], []), node
        )

    def owner(self, call: Any, node: ast.expr, place: Place) -> Any:
        """The residual expression whose method a call uses."""
        maps = call.func.attr == "map" and len(call.args) == 1 and not call.keywords
        if maps and self.is_static(node) and root_of(node) not in self.known.constants:
            return self.hoisted(node, calling("__mappable", node), place)
        return self.expression(node, place)

    def part(self, node: Any, place: Place, consumed: bool = False) -> Any:
        is_expression = isinstance(node, (ast.expr, ast.keyword))
        return self.expression(node, place, consumed) if is_expression else node

    def hoisted(self, node: ast.expr, value: ast.expr, place: Place) -> Any:
        self.evaluate(node, place)
        slot, number = self.slot(node, place)
        place.program.append(ast.Expr(calling("__keep", number, copy_tree(value))))
        return self.standing_for(variable(slot.name), node)

    def condition(self, test: ast.expr, place: Place) -> tuple[ast.expr, Place, Place]:
        """A residual test, and the places for the code that runs if it is true and if false."""
        if not self.is_static(test):
            unknown = replace(place, speculative=True, reached=False)
            return self.expression(test, place), unknown, unknown
        self.evaluate(test, place)
        value, residual = calling("__truth", copy_tree(test)), test
        if not self.is_trivial(test):
            slot, number = self.slot(test, place)
            value = calling("__keep", number, value)
            residual = self.standing_for(variable(slot.name), test)
        place.program.append(branch := ast.If(value, [ast.Pass()], []))
        return residual, replace(place, program=branch.body), replace(place, program=branch.orelse)

    def comprehension(self, node: Any, place: Place) -> Any:
        made, endings = copy.copy(node), []
        made.generators = list(map(copy.copy, node.generators))
        for loop in made.generators:
            place, finish = self.over(loop, place, isinstance(node, ast.GeneratorExp))
            endings.append(finish)
            loop.ifs = list(loop.ifs)
            for i, test in enumerate(loop.ifs):
                loop.ifs[i], place, _ = self.condition(test, place)
        for label in ("key", "value") if isinstance(node, ast.DictComp) else ("elt",):
            setattr(made, label, self.expression(getattr(node, label), place))
        for finish in endings:
            finish()
        return made

    # --- Statements ----------------------------------------------------------------------------

    def block(self, body: list[ast.stmt], place: Place) -> list[ast.stmt]:
        body = [part for node in body for part in one_by_one(node, self.known.node)]
        return [made for node in body for made in self.statement(node, place)]

    def statement(self, node: Any, place: Place) -> list[ast.stmt]:
        if self.is_static_statement(node, place):
            return self.static_statement(node, place)
        made = copy.copy(node)
        if isinstance(node, ast.If):
            made.test, yes, no = self.condition(node.test, place)
            made.body, made.orelse = self.block(node.body, yes), self.block(node.orelse, no)
        elif isinstance(node, (ast.For, ast.While)):
            inner = unknown = replace(place, speculative=True, reached=False)
            if isinstance(node, ast.For):
                inner, finish = self.over(
                    made, place, any(isinstance(x, JUMPS) for x in ast.walk(node))
                )
            else:
                made.test, finish = self.expression(node.test, unknown), lambda: None
            made.body, made.orelse = self.block(node.body, inner), self.block(node.orelse, unknown)
            finish()
        elif isinstance(node, ast.Expr) and self.skips_missing_data(node.value):
            made.value = self.observation(node.value, place)
        elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, *JUMPS)):
            self.make_dynamic(node if not hasattr(node, "value") else without_value(node))
            if isinstance(node, ast.Expr) and self.is_for_effect(node.value):
                self.known.unfit.add(node.value)
            for label in ("value", "target"):
                if getattr(node, label, None):
                    setattr(made, label, self.expression(getattr(node, label), place))
            if isinstance(node, ast.Assign):
                made.targets = [self.expression(target, place) for target in node.targets]
            if isinstance(node, JUMPS) and place.reached:
                place.program.append(ast.Continue())
        else:
            self.make_dynamic(node)
        return [made]

    def skips_missing_data(self, node: ast.expr) -> bool:
        """Whether a call is `observe(dist, value, skip_missing=...)` of a static value."""
        match node:
            case ast.Call(ast.Name(name), [dist, value, *_], keywords):
                callee = self.known.constants.get(name)
            case ast.Call(ast.Attribute(ast.Name(name), member), [dist, value, *_], keywords):
                callee = getattr(self.known.constants.get(name), member, None)
            case _:
                return False
        skipping = callee is observe and any(x.arg == "skip_missing" for x in keywords)
        plain = not (isinstance(dist, ast.Starred) or isinstance(value, ast.Starred))
        return skipping and plain and self.is_static(value) and not self.is_static(dist)

    def observation(self, node: Any, place: Place) -> Any:
        """Such a call, whose value is kept in a form that compiled code can hold."""
        self.make_dynamic(node)
        made, (dist, value, *rest) = copy.copy(node), node.args
        made.args = [self.part(dist, place, True)]
        made.args.append(self.hoisted(value, calling("__observable", value), place))
        made.args += [self.part(x, place, True) for x in rest]
        made.keywords = [self.part(x, place, True) for x in node.keywords]
        self.observed.append(value)
        return made

    def is_for_effect(self, call: ast.expr) -> bool:
        """Whether a static call whose result is dropped acts outside the model, as `print` does."""
        given = {getattr(argument, "id", "") for argument in getattr(call, "args", ())}
        return self.is_static(call) and not given & self.known.assigned

    def is_static_statement(self, node: Any, place: Place) -> bool:
        """Whether a statement sets variables to static values, or changes a static variable."""
        if not isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)):
            return False
        if node.value is None or not self.is_static(node.value):
            return False
        targets = getattr(node, "targets", None) or [getattr(node, "target", node.value)]
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and all(map(is_plain, targets)):
            return True
        if isinstance(node, ast.Expr) and not (
            changed := changed_in_place(node, self.known.constants)
        ):
            return False
        changed = changed if isinstance(node, ast.Expr) else set(map(root_of, targets))
        own = changed <= self.known.assigned and all(map(self.is_static, targets))
        return own and not place.speculative

    def static_statement(self, node: Any, place: Place) -> list[ast.stmt]:
        self.evaluate(node.value, place)
        if isinstance(node, ast.AnnAssign):
            place.program.append(ast.Assign([copy_tree(node.target)], copy_tree(node.value)))
        else:
            place.program.append(copy_tree(node))
        slots = self.bind(without_value(node), node.value, place, own=False)
        made: list[Any] = [ast.Assign([slot.source], variable(slot.name)) for slot in slots]  # type: ignore[list-item]
        return [self.standing_for(ast.Pass(), node), *(ast.copy_location(x, node) for x in made)]


def nested(items: list[Any], group: Callable[[list[Any]], Any]) -> list[Any]:
    """The fields of a record, of which the last is a `group` of any that do not fit."""
    if len(items) <= LONGEST_RECORD:
        return items
    return [*items[: LONGEST_RECORD - 1], group(nested(items[LONGEST_RECORD - 1 :], group))]


def variable(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def calling(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(variable(name), list(args), [])
