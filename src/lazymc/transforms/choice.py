"""Decides which transformations a model gets."""

from lazymc.language.model import Model
from lazymc.transforms.analysis import analyse
from lazymc.transforms.effects import Unknown
from lazymc.transforms.linear.selection import integrated
from lazymc.transforms.local.swept import swept
from lazymc.transforms.slicing import Slice, sliced


def transformed(model: Model) -> tuple[Model, list[str]]:
    """The model that chains should run, and a sentence on each transformation.

    The result depends on the model's code and data alone, so that another process finds the same.
    """
    try:
        cut = Slice(analyse(model))
    except Unknown as reasons:
        marginal, notes = integrated(model, None)
        return marginal or model, [*reasons.args, *notes]
    marginal, notes = integrated(model, cut)
    if marginal:
        return marginal, notes
    (local, on_loops), (lean, on_slicing) = swept(model, cut), sliced(model, cut)
    return local or lean or model, on_slicing + notes + on_loops
