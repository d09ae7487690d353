"""Finds the loops whose iterations can be run out of turn.

Such an iteration is a function of its item, of the numbers that the one before hands on, and of
things that stay as they are throughout the loop. Nothing that weighs later depends on it.
"""

import ast
from dataclasses import dataclass

from lazymc.compiler.frontend.callouts import is_flat
from lazymc.compiler.frontend.routine import Routine, routine_of
from lazymc.errors import quote
from lazymc.transforms.analysis import loaded, stored, surely_set
from lazymc.transforms.effects import lines_of
from lazymc.transforms.local.deferral import Deferred, deferred
from lazymc.transforms.slicing import Slice


@dataclass(frozen=True)
class LocalLoop:
    """A `for` statement of the slice's own body."""

    node: ast.For
    carried: list[str]  # the variables that one iteration hands to the next
    unset: set[str]  # those of them that have no value before the loop
    shared: list[str]  # the other variables that it reads
    sequences: list[Deferred]  # whose items it makes itself in a sweep


class NotLocal(Exception):
    """A line, and the reason that it gives not to sweep the loop around it."""


def local_loops(cut: Slice) -> tuple[list[LocalLoop], list[str]]:
    """The loops that can be swept, and a sentence on each loop that makes choices."""
    weights = cut.function()
    routine = routine_of(weights.__code__, weights.__globals__)
    assert routine
    loops, notes = [], []
    for position, node in enumerate(cut.originals()):
        if not isinstance(node, ast.For):
            continue
        sequences = list(deferred(cut, routine, position))
        if sequences or any(each.chooses for part, each in cut.kept_within(node) if part != node):
            line, note = node.lineno, "each iteration of this loop is updated by itself"
            try:
                check_writes(cut, node)
                loops.append(local_loop(cut, routine, position, sequences))
            except NotLocal as obstacle:
                line, note = obstacle.args[0], f"this loop is rerun whole, as {obstacle.args[1]}"
            notes.append(quote(weights.__code__.co_filename, line, note))
    return loops, notes


def local_loop(cut: Slice, routine: Routine, position: int, sequences: list[Deferred]) -> LocalLoop:
    """Describe the loop at a position of the slice, whose variables `routine` knows."""
    root, *body = routine.body
    node, before, sliced = body[position], body[:position], cut.body[position]
    assert isinstance(node, ast.For) and isinstance(sliced, ast.For)
    assigned, live = stored(node), routine.live_at_head[node]
    if node.orelse or any(map(leaves, node.body)):
        raise NotLocal(node.lineno, "it may end early")
    if escaping := assigned & routine.live_after[node]:
        raise NotLocal(node.lineno, f"later weights or a closure may read `{min(escaping)}`")
    carried = sorted(assigned & live)
    for name in carried:
        of = cut.analysis.instance.carried.get((cut.originals()[position], name))
        if not (of and is_flat(of)):
            raise NotLocal(node.lineno, f"it carries `{name}`, which may be more than numbers")
    read = set[str]().union(*map(loaded, node.body))
    shared = sorted((read & live & routine.locals) - assigned - stored(root))
    unset = set(carried).difference(routine.params, *map(stored, before))
    if doubtful := {*carried, *shared} - unset - surely_set(before, set(routine.params)):
        raise NotLocal(node.lineno, f"`{min(doubtful)}` may or may not be set before it")
    return LocalLoop(sliced, carried, unset, shared, sequences)


def leaves(node: ast.AST, nested: bool = False) -> bool:
    """Whether code may jump out of the loop around it."""
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        return False
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not nested):
        return True
    inner = node.body if isinstance(node, (ast.For, ast.While)) else []
    return any(leaves(part, nested or part in inner) for part in ast.iter_child_nodes(node))


def check_writes(cut: Slice, node: ast.For) -> None:
    """Refuse a loop unless each iteration changes only what it has made."""
    header = set(range(node.lineno, (node.iter.end_lineno or node.lineno) + 1))
    own = set(lines_of(node)) - header
    for part, effects in cut.kept_within(node):
        if not all(source in (header if part is node else own) for _, source in effects.writes):
            raise NotLocal(part.lineno, "this line changes something that the weight may read")
