"""Loops. The types of the variables that one carries are found by going round until they hold."""

import ast
from collections.abc import Callable
from contextlib import suppress

from lazymc.compiler.frontend import calls, conditions, expressions, operators, statements
from lazymc.compiler.frontend.builder import UNSET, Builder, Loop, Meeting, Unreachable, literal
from lazymc.compiler.ir import NOTHING, Instr, Value
from lazymc.compiler.library.registry import LIBRARY
from lazymc.compiler.primitives import UNROLLED
from lazymc.compiler.types import INT, NEVER, NONE, Cell, Struct, is_object, join, widened


def repeat(b: Builder, node: ast.stmt, turn: Callable[[Value, Meeting], None]) -> None:
    """A loop. `turn` emits one turn, given its number and where to go if the loop is over."""
    routine, types = b.routine, b.instance.carried
    entry, before = b.block, b.variables
    assigned = routine.assigns.get(node, frozenset()) & routine.live_at_head.get(node, frozenset())
    carried = [
        name for name in sorted(assigned) if not is_object(before.get(name, UNSET).type, Cell)
    ]
    first_block = len(b.blocks)

    def widen(variables: dict[str, Value]) -> bool:
        old = [types.get((node, name), NEVER) for name in carried]
        for name, of in zip(carried, old):
            types[node, name] = join(of, widened(variables.get(name, UNSET).type))
        return any(types[node, name] is not of for name, of in zip(carried, old))

    widen(before)
    settled = False
    while not settled:
        del b.blocks[first_block:]
        head = b.block = b.new_block()
        head.params = [*(Value(types[node, name]) for name in carried), index := Value(INT)]
        following = b.machine("add nsw", INT, index, b.convert(literal(1), INT))
        stale = routine.assigns.get(node, frozenset()) - routine.always_live
        b.variables = {name: value for name, value in before.items() if name not in stale}
        b.variables.update(zip(carried, head.params))
        loop, over = Loop(Meeting(), Meeting(), len(b.finals)), Meeting()
        b.loops.append(loop)
        with suppress(Unreachable):
            turn(index, over)
            b.arrive(loop.continues)
        b.loops.pop()
        grown = [widen(variables) for _, variables, _ in loop.continues.paths]
        settled = not any(grown)
    for block, variables, _ in [(entry, before, NOTHING), *loop.continues.paths]:
        count = literal(0) if block is entry else following
        args = (*(variables.get(name, UNSET) for name in carried), count)
        block.instrs.append(Instr("jump", args, (head,), NOTHING, b.line))
    for block, _, _ in [*over.paths, *loop.breaks.paths]:  # at the end, to keep the loop tight
        block.instrs.append(Instr("count", (index,), None, Value(NONE), b.line))
    finish(b, node, over, loop)


def finish(b: Builder, node: ast.stmt, over: Meeting, loop: Loop) -> None:
    """The `else` of a loop, and what follows it."""
    b.follow(over, lambda: statements.execute(b, getattr(node, "orelse", [])), loop.breaks)
    b.resume(loop.breaks, b.routine.live_after[node])


def while_loop(b: Builder, node: ast.While) -> None:
    def turn(index: Value, over: Meeting) -> None:
        onward = Meeting()
        conditions.branch(b, node.test, onward, over)
        b.resume(onward)
        b.emit("tick", [])
        statements.execute(b, node.body)

    repeat(b, node, turn)


def for_loop(b: Builder, node: ast.For) -> None:
    def body(item: Value) -> None:
        statements.assign(b, node.target, item)
        statements.execute(b, node.body)

    items = expressions.used_up(b, node.iter)
    b.at(node)
    over_items(b, node, operators.iterable(b, items), body)


def over_items(b: Builder, node: ast.stmt, items: Value, body: Callable[[Value], None]) -> None:
    """Run a body on each item. `__has__(i)` is called once for each `i`, and then `__at__(i)`."""
    if is_unrolled(b, items):
        breaks, over = Meeting(), Meeting()
        with suppress(Unreachable):
            for item in b.fields(items):
                b.loops.append(loop := Loop(breaks, Meeting(), len(b.finals)))
                with suppress(Unreachable):
                    body(item)
                    b.arrive(loop.continues)
                b.loops.pop()
                b.resume(loop.continues)
            b.arrive(over)
        finish(b, node, over, Loop(breaks, Meeting(), 0))
        return

    def turn(index: Value, over: Meeting) -> None:
        onward = Meeting()
        b.at(node)
        b.fork(operators.truth(b, calls.call_method(b, items, "__has__", index)), onward, over)
        b.resume(onward)
        body(calls.call_method(b, items, "__at__", index))

    repeat(b, node, turn)


def is_unrolled(b: Builder, items: Value) -> bool:
    """Whether to repeat a loop's body for each item of a tuple, so that each keeps its type."""
    if not (isinstance(items.type, Struct) and operators.is_tuple(items.type)):
        return False
    kinds = set(map(widened, items.type.fields))
    always = b.routine.comprehension == "tuple" or b.instance.filename.startswith(LIBRARY)
    always |= b.routine.code in UNROLLED
    return always or len(kinds) != 1 or len(items.type.fields) <= 2
