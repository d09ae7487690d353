"""Finds the loops whose iterations can be run out of turn.

Such an iteration is a function of its item, of the numbers that the one before hands on, and of
things that stay as they are throughout the loop. Nothing that weighs later depends on it.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from lazymc.compiler.frontend.callouts import is_flat
from lazymc.compiler.frontend.routine import Routine, plain_targets, routine_of
from lazymc.errors import quote
from lazymc.transforms.analysis import loaded, stored
from lazymc.transforms.effects import Effects, lines_of
from lazymc.transforms.slicing import Slice, children


@dataclass(frozen=True)
class LocalLoop:
    """A `for` statement of the slice's own body."""

    node: ast.For
    carried: list[str]  # the variables that one iteration hands to the next
    unset: set[str]  # those of them that have no value before the loop
    shared: list[str]  # the other variables that it reads


class NotLocal(Exception):
    """A line, and the reason that it gives not to sweep the loop around it."""


def local_loops(cut: Slice) -> tuple[list[LocalLoop], list[str]]:
    """The loops that can be swept, and a sentence on each loop that makes choices."""
    weights = cut.function()
    routine = routine_of(weights.__code__, weights.__globals__)
    assert routine
    loops, notes = [], []
    originals = [node for node in cut.analysis.twin.body if node in cut.kept]
    for position, node in enumerate(originals):
        if isinstance(node, ast.For) and any(effects.chooses for _, effects in within(cut, node)):
            line, note = node.lineno, "each iteration of this loop is updated by itself"
            try:
                check_writes(cut, node)
                loops.append(local_loop(cut, routine, position, node))
            except NotLocal as obstacle:
                line, note = obstacle.args[0], f"this loop is rerun whole, as {obstacle.args[1]}"
            notes.append(quote(weights.__code__.co_filename, line, note))
    return loops, notes


def local_loop(cut: Slice, routine: Routine, position: int, original: ast.For) -> LocalLoop:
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
        of = cut.analysis.instance.carried.get((original, name))
        if not (of and is_flat(of)):
            raise NotLocal(node.lineno, f"it carries `{name}`, which may be more than numbers")
    read = set[str]().union(*map(loaded, node.body))
    shared = sorted((read & live & routine.locals) - assigned - stored(root))
    unset = set(carried).difference(routine.params, *map(stored, before))
    if doubtful := {*carried, *shared} - unset - surely_set(before, set(routine.params)):
        raise NotLocal(node.lineno, f"`{min(doubtful)}` may or may not be set before it")
    return LocalLoop(sliced, carried, unset, shared)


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
    for part, effects in [(node, cut.own_effects(node)), *within(cut, node)]:
        if not all(source in (header if part is node else own) for _, source in effects.writes):
            raise NotLocal(part.lineno, "this line changes something that the weight may read")


def within(cut: Slice, node: ast.stmt) -> Iterator[tuple[ast.stmt, Effects]]:
    """The statements that the slice keeps within another, with their effects."""
    for part in children(node):
        if part in cut.kept:
            yield part, cut.own_effects(part)
            yield from within(cut, part)


def surely_set(body: list[ast.stmt], names: set[str]) -> set[str]:
    """The variables that have a value on every path through some statements."""
    for node in body:
        match node:
            case ast.Assign(targets):
                names = names.union(*map(plain_targets, targets))
            case ast.AnnAssign(target, _, ast.expr()):
                names = names.union(plain_targets(target))
            case ast.FunctionDef() | ast.Import() | ast.ImportFrom():
                names = names | stored(node)
            case ast.If(_, yes, no):
                names = surely_set(yes, names) & surely_set(no, names)
            case _ if any(isinstance(part, ast.Delete) for part in ast.walk(node)):
                names = names - stored(node)
    return names
