"""Decides which transformations a model gets."""

from dataclasses import replace

from lazymc.compiler.runtime.unit import Native
from lazymc.language.model import Model
from lazymc.language.run import Run
from lazymc.processes.restaurant import STICK
from lazymc.transforms.analysis import analyse
from lazymc.transforms.conjugacy.selection import Selection
from lazymc.transforms.effects import Unknown
from lazymc.transforms.loops.discrete_marginal import discrete_marginal
from lazymc.transforms.loops.exposing import with_helpers, with_local_loops
from lazymc.transforms.loops.shares import Shares
from lazymc.transforms.loops.swept import swept
from lazymc.transforms.profile import profile
from lazymc.transforms.slicing import Slice, sliced

INTEGRATED = "Integrated out"
REDRAWN = "Drawn from their conditional distribution after each sweep"
SUMMED = "Summed out: the discrete choices in its loops."
LEFT_IN = "Not integrated out, as it would not pay"


def transformed(model: Model) -> tuple[Model, list[str]]:
    """The model that chains should run, and a sentence on each transformation.

    The result depends on the model's code and data alone, so that another process finds the same.
    """
    try:
        cut, notes = Slice(analyse(model)), []
    except Unknown as reasons:
        cut, notes = None, list(reasons.args)
    shape = profile(model)
    if not shape.rich:
        selection = Selection(model, cut)
        if marginal := selection.marginal():
            return marginal, notes + selection.notes(INTEGRATED)
    if shape.smooth:
        lean, on_slicing = sliced(model, cut) if cut else (None, [])
        return lean or model, notes + on_slicing + ([] if shape.rich else selection.notes(LEFT_IN))
    if cut is None:
        return model, notes + selection.notes(LEFT_IN)
    cut = with_helpers(model, cut)
    lean, on_slicing = sliced(model, cut)
    cut = with_local_loops(model, cut)
    local, on_loops = swept(model, cut)
    if not local:
        return lean or model, on_slicing + selection.notes(LEFT_IN) + on_loops
    if summed := discrete_marginal(model, cut):
        return summed, [*on_slicing, SUMMED]
    conditional = selection.conditional(local.weights)
    notes = on_slicing + on_loops + selection.notes(REDRAWN if conditional else LEFT_IN)
    drawn = {name for name, _ in selection.labels if conditional}
    counted = selection.share_names() - drawn
    shares = Native(Shares.__call__, Shares(local.weights, model.args), Run()) if counted else None
    redrawn = tuple(sorted({*drawn, *counted, STICK}))
    return replace(local, conditional=conditional, shares=shares, redrawn=redrawn), notes
