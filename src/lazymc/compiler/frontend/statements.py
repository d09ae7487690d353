"""Statements, and the start and end of a function."""

import ast
import importlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from lazymc.compiler.frontend import (
    calls,
    changes,
    conditions,
    expressions,
    fusion,
    instances,
    loops,
    operators,
    patterns,
    scalars,
)
from lazymc.compiler.frontend.builder import UNSET, Builder, Meeting, Unreachable, known, literal
from lazymc.compiler.frontend.classes import class_of, find_method
from lazymc.compiler.ir import NOTHING, Instr, Value
from lazymc.compiler.library import iteration
from lazymc.compiler.library.arrays.assignment import FROZEN
from lazymc.compiler.library.standard import contexts
from lazymc.compiler.lookups import Lookup, module_named
from lazymc.compiler.primitives import SCRATCH, Signal
from lazymc.compiler.types import UNBOUND, Cell, Struct, const, is_object, members_of, widened
from lazymc.deadline import check_compile_time


def function(b: Builder) -> NoReturn:
    """The whole of a function."""
    routine = b.routine
    callee, *params = b.block.params = [Value(of) for of in b.instance.params]
    if isinstance(callee.type, Struct):
        captured = enumerate(callee.type.names)
        b.variables = {name: b.field(callee, i) for i, name in captured if name[0] != "="}
    for name in routine.cells:
        b.variables[name] = b.emit("new", [], b.object_type(Cell, UNBOUND, name))
    for name, value in zip(routine.params, params):
        set_variable(b, name, value)
    if b.instance.caller is None:  # the last run's memory has been freed
        b.forget(FROZEN)
        b.forget(SCRATCH)
    execute(b, routine.body)
    finish(b, NOTHING)


def execute(b: Builder, body: list[ast.stmt]) -> None:
    """Some statements, in order."""
    outer = b.statement
    for node in body:
        check_compile_time()
        b.at(node)
        handler = HANDLERS.get(type(node))
        if handler is None:
            b.unsupported(
                f"a `{type(node).__name__.lower().removesuffix('def')}` statement",
                "move it out of the function.",
            )
        b.statement = b.routine.number_of(node)
        try:
            handler(b, node)
        finally:
            b.statement = outer


def finish(b: Builder, value: Value) -> NoReturn:
    leave(b, 0)
    if not b.routine.generator:
        b.instance.result.grow(value.type)
    b.end("return", [value])


def leave(b: Builder, depth: int) -> None:
    """Run the `finally` clauses that a jump passes, innermost first."""
    finals = b.finals
    try:
        for i in reversed(range(depth, len(finals))):
            b.finals = finals[:i]
            finals[i]()
    finally:
        b.finals = finals


def set_variable(b: Builder, name: str, value: Value) -> None:
    current = b.variables.get(name, UNSET)
    if not b.routine.ours and getattr(class_of(value.type), "one_pass", False):
        value = calls.call(b, literal(iteration.Cursor), [value])  # it must remember its place
    if is_object(current.type, Cell):
        b.store(current, "value", value)
    elif name in b.routine.locals:
        b.variables[name] = value
    else:
        changes.assign_variable(b, name)


def to_change(b: Builder, node: ast.expr) -> Value:
    """The value of an expression, of which an item or attribute is about to be changed."""
    owner = expressions.evaluate(b, node)
    changes.before_change(b, node, owner)
    return owner


def assign(b: Builder, target: ast.expr, value: Value) -> None:
    """`target = value`."""
    match target:
        case ast.Name(name):
            set_variable(b, name, value)
        case ast.Attribute(owner, name):
            instances.set_attribute(b, to_change(b, owner), name, value)
        case ast.Subscript(owner, index):
            place = to_change(b, owner), expressions.evaluate(b, index)
            b.at(target)
            operators.set_item(b, *place, value)
        case ast.Starred(inner):
            assign(b, inner, value)
        case ast.Tuple(parts) | ast.List(parts):
            star = next((i for i, x in enumerate(parts) if isinstance(x, ast.Starred)), None)
            counts = (len(parts), None) if star is None else (star, len(parts) - star - 1)
            b.at(target)
            for part, item in zip(parts, expressions.unpack(b, value, *counts)):
                assign(b, part, item)


def assignment(b: Builder, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        unpacked = len(targets) == 1 and isinstance(targets[0], (ast.Tuple, ast.List))
        value = (expressions.used_up if unpacked else expressions.evaluate)(b, node.value)
        for target in targets:
            assign(b, target, value)


def augmented(b: Builder, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        pending = expressions.pending(b, node.value)
        b.at(node)
        if fusion.updated(b, node.op, old, pending):
            return old
        value = fusion.worked_out(b, pending)
        op = expressions.OPERATORS[type(node.op)]
        # The library's own tallies, which go by ones, would take centuries to overflow.
        tally = b.routine.ours and type(node.target) is ast.Attribute and value.type is const(1)
        return operators.binary(b, op, old, value, wrap=tally, in_place=True)

    match node.target:
        case ast.Name(name):
            set_variable(b, name, updated(expressions.variable(b, node.target)))
        case ast.Attribute(inner, name):
            owner = to_change(b, inner)
            instances.set_attribute(
                b, owner, name, updated(instances.get_attribute(b, owner, name))
            )
        case ast.Subscript(inner, position):
            owner, index = to_change(b, inner), expressions.evaluate(b, position)
            b.at(node.target)
            value = updated(operators.get_item(b, owner, index))
            operators.set_item(b, owner, index, value)


def expression(b: Builder, node: ast.Expr) -> None:
    if isinstance(node.value, ast.Yield):
        suspend(b, expressions.evaluate(b, node.value.value) if node.value.value else NOTHING)
    elif isinstance(node.value, ast.YieldFrom):
        items = operators.iterable(b, expressions.evaluate(b, node.value.value))
        loops.over_items(b, node, items, lambda item: suspend(b, item))
    elif not isinstance(node.value, ast.Constant):
        expressions.evaluate(b, node.value)


def suspend(b: Builder, value: Value) -> None:
    """`yield value`."""
    b.instance.result.grow(widened(value.type))
    after = b.new_block()
    b.block.instrs.append(Instr("yield", (value,), (after,), NOTHING, b.line))
    b.block = after


def conditional(b: Builder, node: ast.If) -> None:
    yes, no, done = Meeting(), Meeting(), Meeting()
    conditions.branch(b, node.test, yes, no)
    b.follow(yes, lambda: execute(b, node.body), done)
    b.follow(no, lambda: execute(b, node.orelse), done)
    b.resume(done, b.routine.live_after[node])


def assertion(b: Builder, node: ast.Assert) -> None:
    if __debug__:
        yes, no = Meeting(), Meeting()
        conditions.branch(b, node.test, yes, no)
        b.follow(no, b.abandon, yes)
        b.resume(yes)


def raising(b: Builder, node: ast.Raise) -> None:
    raised = known(expressions.evaluate(b, node.exc)) if isinstance(node.exc, ast.Name) else None
    b.end("signal" if isinstance(raised, type) and issubclass(raised, Signal) else "abandon")


def guarded(b: Builder, body: Callable[[], object], final: Callable[[], object]) -> None:
    """`try: body() finally: final()`."""
    outer = b.finals
    b.finals = [*outer, final]
    try:
        body()
    finally:
        b.finals = outer
    final()


def trying(b: Builder, node: ast.Try) -> None:
    """Handlers are not compiled: a step that raises is abandoned, and CPython runs them."""
    b.program.catches |= bool(node.handlers) and not b.routine.ours
    guarded(b, partial(execute, b, node.body + node.orelse), partial(execute, b, node.finalbody))


def managing(b: Builder, node: ast.With, first: int = 0) -> None:
    """A `with` statement, from one of its items on."""
    if first == len(node.items):
        return execute(b, node.body)
    item = node.items[first]
    manager = expressions.evaluate(b, item.context_expr)
    if not all(find_method(of, "__exit__") for of in members_of(manager.type)):
        b.unsupported(
            "`with` on an object that stays in CPython",
            "move the `with` into a function that makes no random choices.",
        )
    silenced, quiet = b.silenced, class_of(manager.type) is contexts.Quiet
    b.program.catches |= not (quiet or b.routine.ours)
    if quiet and not b.routine.ours and scalars.is_strict(b):
        b.silenced = True  # a call into CPython that warns will raise, and so abandon the step
    elif quiet and not silenced:
        b.program.quiet = True
    entered = calls.call_method(b, manager, "__enter__")
    if item.optional_vars:
        assign(b, item.optional_vars, entered)
    leaving = partial(calls.call_method, b, manager, "__exit__", NOTHING, NOTHING, NOTHING)
    try:
        guarded(b, partial(managing, b, node, first + 1), leaving)
    finally:
        b.silenced = silenced


def jump(b: Builder, node: ast.Break | ast.Continue) -> None:
    loop = b.loops[-1]
    leave(b, loop.finals)
    b.arrive(loop.breaks if isinstance(node, ast.Break) else loop.continues)
    raise Unreachable


def definition(b: Builder, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(b, decorator) for decorator in node.decorator_list]
    value = expressions.closure(b, node)
    for decorator in reversed(decorators):
        value = calls.call(b, decorator, [value])
    set_variable(b, node.name, value)


def deletion(b: Builder, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            set_variable(b, target.id, UNSET)
        elif isinstance(target, ast.Subscript):
            owner, index = to_change(b, target.value), expressions.evaluate(b, target.slice)
            b.split(owner, partial(operators.delete_item, b, index=index))
        else:
            b.unsupported("deleting an attribute", "set it to `None`.")


def importing(b: Builder, node: ast.Import | ast.ImportFrom) -> None:
    """Imports happen while compiling."""
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        try:
            if isinstance(node, ast.Import):
                importlib.import_module(alias.name)
                home = alias.name if alias.asname else name
                get = Lookup(module_named, home)
                value = literal(b.program.environment.rely_on(("import", home), get))
            else:
                module = __import__(
                    node.module or "", b.routine.scope, {}, [alias.name], node.level
                )
                home = module.__name__
                b.program.environment.rely_on(("import", home), Lookup(module_named, home))
                value = instances.get_attribute(b, literal(module), alias.name)
        except ImportError:
            b.abandon()
        set_variable(b, name, value)


def matching(b: Builder, node: ast.Match) -> None:
    done = Meeting()
    subject = expressions.evaluate(b, node.subject)
    with suppress(Unreachable):
        for case in node.cases:
            matched, failed = Meeting(), Meeting()
            with suppress(Unreachable):
                patterns.match(b, case.pattern, subject, failed)
                if case.guard:
                    conditions.branch(b, case.guard, matched, failed)
                else:
                    b.arrive(matched)
            b.follow(matched, partial(execute, b, case.body), done)
            b.resume(failed)
        b.arrive(done)
    b.resume(done, b.routine.live_after[node])


HANDLERS: dict[type, Callable[[Builder, Any], None]] = {
    ast.Assign: assignment,
    ast.AnnAssign: assignment,
    ast.AugAssign: augmented,
    ast.Expr: expression,
    ast.If: conditional,
    ast.For: lambda b, node: loops.for_loop(b, node),
    ast.While: lambda b, node: loops.while_loop(b, node),
    ast.Break: jump,
    ast.Continue: jump,
    ast.Return: lambda b, n: finish(b, expressions.evaluate(b, n.value) if n.value else NOTHING),
    ast.Match: matching,
    ast.FunctionDef: definition,
    ast.Assert: assertion,
    ast.Raise: raising,
    ast.Try: trying,
    ast.With: managing,
    ast.Delete: deletion,
    ast.Import: importing,
    ast.ImportFrom: importing,
    **dict.fromkeys((ast.Pass, ast.Nonlocal, ast.Global), lambda b, node: None),
}
