"""Decides which transformations a model gets."""

from dataclasses import replace

from lazymc.language.model import Model
from lazymc.transforms.analysis import analyse
from lazymc.transforms.effects import Unknown
from lazymc.transforms.linear.selection import Selection
from lazymc.transforms.local.swept import swept
from lazymc.transforms.slicing import Slice, sliced

INTEGRATED = "Integrated out"
REDRAWN = "Drawn from their conditional distribution after each sweep"
LEFT_IN = "Not integrated out, as it would not pay"


def transformed(model: Model) -> tuple[Model, list[str]]:
    """The model that chains should run, and a sentence on each transformation.

    The result depends on the model's code and data alone, so that another process finds the same.
    """
    try:
        cut, notes = Slice(analyse(model)), []
    except Unknown as reasons:
        cut, notes = None, list(reasons.args)
    selection = Selection(model, cut)
    if marginal := selection.marginal():
        return marginal, notes + selection.notes(INTEGRATED)
    if cut is None:
        return model, notes + selection.notes(LEFT_IN)
    (local, on_loops), (lean, on_slicing) = swept(model, cut), sliced(model, cut)
    if local and (conditional := selection.conditional()):
        notes = on_slicing + on_loops + selection.notes(REDRAWN)
        return replace(local, conditional=conditional), notes
    return local or lean or model, on_slicing + selection.notes(LEFT_IN) + on_loops
