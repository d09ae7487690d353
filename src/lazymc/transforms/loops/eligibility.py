"""Finds the loops whose iterations can be run out of turn.

Such an iteration is a function of its item, of the numbers that the one before hands on, and of
things that stay as they are throughout the loop. Nothing that weighs later depends on it.
"""

import ast
from collections.abc import Iterator
from typing import Any

from lazymc.compiler.frontend.routine import plain_targets
from lazymc.deferred import dataclass
from lazymc.errors import quote
from lazymc.language.source_pass import HERE
from lazymc.transforms.analysis import loaded, stored, surely_set
from lazymc.transforms.slicing import Slice


@dataclass(frozen=True)
class LocalLoop:
    """A `for` statement of the slice."""

    node: ast.For
    carried: list[str]  # the variables that one iteration hands to the next
    unset: set[str]  # those of them that have no value before the loop
    shared: list[str]  # the other variables that it reads


class NotLocal(Exception):
    """A line, and the reason that it gives not to sweep the loop around it."""


@dataclass(frozen=True)
class Spot:
    """A statement in its three copies, and what has run before it."""

    original: Any  # in the twin
    sliced: Any
    known: Any  # to the slice's routine
    before: list[ast.stmt]  # in its own block, and in those around it
    targets: set[str]  # of the loops around it

    def within(self, cut: Slice) -> Iterator["Spot"]:
        """The statements of its blocks."""
        looping = isinstance(self.known, ast.For)
        targets = self.targets.union(plain_targets(self.known.target) if looping else ())
        for block in ("body",) if looping else ("body", "orelse"):
            copies = (getattr(each, block) for each in (self.original, self.sliced, self.known))
            yield from spots(cut, *copies, self.before, targets)  # type: ignore[call-arg]


def spots(
    cut: Slice, original: Any, sliced: Any, known: Any, before: list[ast.stmt], targets: set[str]
) -> Iterator[Spot]:
    """The statements of one block."""
    for i, node in enumerate(each for each in original if each in cut.kept):
        yield Spot(node, sliced[i], known[i], before + known[:i], targets)


class Loops:
    """The loops of a slice that can be swept, and a sentence on each loop that makes choices."""

    def __init__(self, cut: Slice) -> None:
        self.cut, self.routine = cut, cut.routine()
        self.outer: list[LocalLoop] = []  # those of the top level
        self.inner: list[LocalLoop] = []  # those with no other inside, at any level
        self.notes: list[str] = []
        top = spots(cut, cut.analysis.twin.body, cut.body, self.routine.body[1:], [], set())
        for spot in top:
            self.visit(spot, outer=True)

    def visit(self, spot: Spot, outer: bool = False) -> None:
        """Look at a statement, and those within it. An `outer` one is of the top level."""
        cut, node, count = self.cut, spot.original, len(self.inner)
        for part in spot.within(cut) if isinstance(node, (ast.For, ast.If)) else ():
            self.visit(part)
        if not isinstance(node, ast.For):
            return
        innermost = len(self.inner) == count
        chooses = any(each.chooses for part, each in cut.kept_within(node) if part != node)
        if not (chooses and (outer or innermost)):
            return
        line, note = node.lineno, "each iteration of this loop is updated by itself"
        try:
            check_writes(cut, node)
            loop = self.described(spot)
        except NotLocal as obstacle:
            line, note = obstacle.args[0], f"this loop is rerun whole, as {obstacle.args[1]}"
            if not outer:
                return  # the loop around it has the last word
        else:
            self.outer += [loop] if outer else []
            self.inner += [loop] if innermost else []
        self.notes.append(quote(cut.analysis.filename, line, note))

    def described(self, spot: Spot) -> LocalLoop:
        routine, node = self.routine, spot.known
        assigned, live = stored(node), routine.live_at_head[node]
        if node.orelse or any(map(leaves, node.body)):
            raise NotLocal(node.lineno, "it may end early")
        if escaping := assigned & routine.live_after[node]:
            raise NotLocal(node.lineno, f"later weights or a closure may read `{min(escaping)}`")
        carried = sorted(assigned & live)
        for name in carried:
            if not self.cut.analysis.carries_numbers(spot.original, name):
                raise NotLocal(node.lineno, f"it carries `{name}`, which may be more than numbers")
        read = set[str]().union(*map(loaded, node.body))
        shared = sorted((read & live & routine.locals) - assigned - {HERE})
        given = {*routine.params, *spot.targets}
        unset = set(carried).difference(given, *map(stored, spot.before))
        if spot.targets and unset:  # an earlier turn of the loop around it may have set them
            unset = set()
        if doubtful := {*carried, *shared} - unset - surely_set(spot.before, given):
            raise NotLocal(node.lineno, f"`{min(doubtful)}` may or may not be set before it")
        return LocalLoop(spot.sliced, carried, unset, shared)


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
    header = cut.analysis.numbers(node, node.body)
    own = cut.analysis.numbers(node) - header
    for part, effects in cut.kept_within(node):
        if not all(source in (header if part is node else own) for _, source in effects.writes):
            raise NotLocal(part.lineno, "this line changes something that the weight may read")
