"""Slicing (Weiser 1981): a move runs only the statements on which the weight may depend.

The rest runs once for each kept draw. Choices that only it reads come from their prior then, which
is their conditional distribution, since no weight depends on them.
"""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.transforms.analysis import Analysis, analyse, loaded, parsed, stored
from lazymc.transforms.effects import Effects, Place

NESTING = (ast.If, ast.For, ast.While)  # other compound statements are kept or dropped whole
PLAIN = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.FunctionDef, ast.Pass)


@dataclass(frozen=True)
class Sliced(Model):
    """A model with a second function, which makes the same weight and no result."""

    weights: Callable[..., Any] = field(kw_only=True)

    partial: ClassVar[bool] = True

    def __call__(self, run: Run) -> None:
        if run.describing:
            Model.__call__(self, run)
        else:
            Model(self.weights, self.args).value(run)


def sliced(model: Model, analysis: Analysis | None = None) -> Sliced | None:
    """The model with a quicker way to its weight, if there is one that saves enough."""
    analysis = analysis or analyse(model)
    if analysis is None:
        return None
    cut = Slice(analysis)
    if not cut.pays():
        return None
    weights = analysis.function_of(cut.body)
    return Sliced(model.function, model.args, model.reject_on, model.probes, weights=weights)


class Slice:
    """The statements that the weight needs, in `body`. Each is needed on all paths or on none."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, whole = analysis, analysis.twin.body
        weighing = [i for i, node in enumerate(whole) if analysis.effects(node).weighs]
        end = max(weighing, default=-1) + 1
        self.kept: set[ast.stmt] = set()
        self.names: set[str] = set()  # that the kept statements read
        self.places: set[Place] = set()
        while self.mark(whole[:end]):
            pass
        self.body = self.pruned(whole[:end])
        # A closure that is made before the end may declare a variable that is set only after it.
        late = {name for node in whole[end:] for name in stored(node)} & self.names
        self.body += [ast.Return(None), *parsed("\n".join(f"{x} = 0" for x in sorted(late)))]

    def own_effects(self, node: ast.stmt) -> Effects:
        return self.analysis.effects(node, children(node))

    def mark(self, body: list[ast.stmt]) -> bool:
        """Keep the statements that those kept so far need, and say whether there were any."""
        grew = False
        for node in reversed(body):
            grew |= self.mark(children(node))
            if node not in self.kept and self.is_needed(node):
                grew = True
                self.kept.add(node)
                if not self.only_ends(node):
                    self.names.update(*map(loaded, own_parts(node)))
                    self.places |= self.own_effects(node).reads
        return grew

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
        kept: list[Any] = [copy.copy(node) for node in body if node in self.kept]
        for node in kept:
            if isinstance(node, NESTING):
                node.body = self.pruned(node.body) or [ast.Pass()]
                node.orelse = self.pruned(node.orelse)
            elif self.only_ends(node):
                node.value = None
        return kept

    def dropped(self, body: list[ast.stmt]) -> Iterator[ast.stmt]:
        for node in body:
            yield from self.dropped(children(node)) if node in self.kept else [node]

    def pays(self) -> bool:
        """Whether the dropped statements make choices, or fill containers in a loop.

        Less is not worth a further run for each draw.
        """
        whole = self.analysis.twin.body
        return any(
            effects.chooses
            or effects.forces
            or (effects.writes and (node not in whole or children(node)))
            for node in self.dropped(whole)
            for effects in [self.analysis.effects(node)]
        )


def children(node: ast.stmt) -> list[ast.stmt]:
    return node.body + node.orelse if isinstance(node, NESTING) else []


def own_parts(node: ast.stmt) -> list[ast.AST]:
    """A statement without those within it."""
    if isinstance(node, ast.For):
        return [node.target, node.iter]
    return [node.test] if isinstance(node, (ast.If, ast.While)) else [node]
