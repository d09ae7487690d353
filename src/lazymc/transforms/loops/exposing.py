"""Rewrites a model so that more of its loops can be swept."""

import ast
from contextlib import suppress

from lazymc.language.model import Model
from lazymc.transforms.effects import Unknown
from lazymc.transforms.loops.inlining import Inliner
from lazymc.transforms.loops.windows import with_windows
from lazymc.transforms.slicing import Slice


def with_helpers(model: Model, cut: Slice) -> Slice:
    """The slice of the model with its helpers' loops in line, where those make choices."""
    analysis = cut.analysis
    inliner, body = Inliner(analysis.function, analysis.twin), list[ast.stmt]()
    for node in analysis.twin.body:
        wanted = node in cut.kept and analysis.effects(node).chooses
        body += inliner.inlined([node]) if wanted else [node]
    return reanalysed(model, cut, analysis.twin.body, body)


def with_local_loops(model: Model, cut: Slice) -> Slice:
    """The slice, with variables for the ends of lists."""
    return reanalysed(model, cut, cut.body, with_windows(cut.body, cut.routine()))


def reanalysed(model: Model, cut: Slice, before: list[ast.stmt], after: list[ast.stmt]) -> Slice:
    if after != before:
        with suppress(Unknown):
            return Slice(cut.analysis.of_body(model, after))
    return cut
