"""Slicing (Weiser 1981): a move runs only the statements on which the weight may depend.

The rest runs once for each kept draw. Choices that only it reads come from their prior then, which
is their conditional distribution, since no weight depends on them.
"""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import field
from types import FunctionType
from typing import Any, ClassVar

from lazymc.compiler.frontend.routine import Routine, routine_of
from lazymc.deferred import dataclass
from lazymc.errors import quote
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.agreement import AS_WRITTEN, run_checked
from lazymc.transforms.analysis import Analysis, loaded, parsed, stored
from lazymc.transforms.effects import Effects, Place

NESTING = (ast.If, ast.For, ast.While)  # other compound statements are kept or dropped whole
PLAIN = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.FunctionDef, ast.Pass)


@dataclass(frozen=True)
class Sliced(Model):
    """A model with a second function, which makes the same weight and no result."""

    weights: Callable[..., Any] = field(kw_only=True)

    partial: ClassVar[bool] = True

    def weigh(self, run: Run) -> None:
        Model(self.weights, self.args).value(run)

    def __call__(self, run: Run) -> None:
        if run.sweep.way == AS_WRITTEN:
            self.as_written(run)
        elif run.describing:
            run_checked(self.as_written, run, run.old.logw)
        else:
            self.weigh(run)

    def as_written(self, run: Run) -> None:
        Model.__call__(self, run)


def sliced(model: Model, cut: "Slice") -> tuple[Sliced | None, list[str]]:
    """The model with a quicker way to its weight, if that saves enough; and a sentence on it."""
    lines = cut.savings()
    if not lines:
        return None, []
    parts = (model.function, model.args, model.reject_on, model.probes)
    note = "this feeds only the result, so it runs only for kept draws"
    notes = [quote(cut.analysis.filename, line, note) for line in lines]
    return Sliced(*parts, weights=cut.function()), notes


class Slice:
    """The statements that the weight needs, in `body`. Each is needed on all paths or on none."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, whole = analysis, analysis.twin.body
        weighing = [i for i, node in enumerate(whole) if analysis.effects(node).weighs]
        end = max(weighing, default=-1) + 1
        self.kept: set[ast.stmt] = set()
        self.names: set[str] = set()  # that the kept statements read
        self.places: set[Place] = set()
        count = -1
        while count < len(self.kept):
            count = len(self.kept)
            self.places.clear()  # a write cannot matter to what has run before it
            for node in reversed(whole[:end]):
                while self.mark([node]):
                    pass
        # A closure may name a variable that is set only later. This keeps all of them local.
        local = sorted({name for node in whole for name in stored(node)} & self.names)
        self.ending = parsed("return" + "".join(f"; {name} = 0" for name in local))
        self.body = self.pruned(whole[:end]) + self.ending

    def own_effects(self, node: ast.stmt) -> Effects:
        return self.analysis.effects(node, children(node))

    def mark(self, body: list[ast.stmt]) -> bool:
        """Keep the statements that those kept so far need, and say whether anything was learned."""
        before = len(self.kept), len(self.places)
        for node in reversed(body):
            self.mark(children(node))
            if node in self.kept or self.is_needed(node):
                self.kept.add(node)
                if not self.only_ends(node):
                    self.names.update(*map(loaded, own_parts(node)))
                    self.places |= self.own_effects(node).reads
        return before != (len(self.kept), len(self.places))

    def is_needed(self, node: ast.stmt) -> bool:
        effects = self.own_effects(node)
        return (
            effects.weighs
            or not isinstance(node, PLAIN + NESTING)
            or not self.kept.isdisjoint(children(node))
            or any(stored(part) & self.names for part in own_parts(node))
            or effects.changes(self.places)
        )

    def only_ends(self, node: ast.stmt) -> bool:
        """Whether a statement is a `return` whose value the weight can do without."""
        return isinstance(node, ast.Return) and not self.own_effects(node).weighs

    def pruned(self, body: list[ast.stmt]) -> list[ast.stmt]:
        kept: list[Any] = []
        for original in filter(self.kept.__contains__, body):
            kept.append(node := copy.copy(original))
            if isinstance(node, NESTING):
                node.body = self.pruned(node.body) or [ast.Pass()]
                node.orelse = self.pruned(node.orelse)
            elif self.only_ends(original):
                kept[-1].value = None
        return kept

    def originals(self) -> list[ast.stmt]:
        """The twin's statements from which those of `body` were cut, in the same order."""
        return [node for node in self.analysis.twin.body if node in self.kept]

    def kept_within(self, node: ast.stmt) -> Iterator[tuple[ast.stmt, Effects]]:
        """A statement of the twin and those within it, if they are kept, with their effects."""
        if node in self.kept:
            yield node, self.own_effects(node)
            for part in children(node):
                yield from self.kept_within(part)

    def dropped(self, body: list[ast.stmt]) -> Iterator[ast.stmt]:
        for node in body:
            yield from self.dropped(children(node)) if node in self.kept else [node]

    def savings(self) -> list[int]:
        """The lines of the dropped statements that make choices, or fill containers in a loop.

        Less is not worth a further run for each draw.
        """
        whole, lines = self.analysis.twin.body, []
        for node in self.dropped(whole):
            effects, repeated = self.analysis.effects(node), node not in whole or children(node)
            if effects.chooses or effects.forces or (effects.writes and repeated):
                lines.append(node.lineno)
        return lines

    def function(self) -> FunctionType:
        """The slice as a function of the model's arguments."""
        return self.analysis.function_of(self.body)

    def routine(self) -> Routine:
        """What the compiler knows of the variables of that function."""
        function = self.function()
        routine = routine_of(function.__code__, function.__globals__)
        assert routine
        return routine


def children(node: ast.stmt) -> list[ast.stmt]:
    return node.body + node.orelse if isinstance(node, NESTING) else []


def own_parts(node: ast.stmt) -> list[ast.AST]:
    """A statement without those within it."""
    if isinstance(node, ast.For):
        return [node.target, node.iter]
    return [node.test] if isinstance(node, (ast.If, ast.While)) else [node]
