"""Decides which transformations a model gets."""

from lazymc.language.model import Model
from lazymc.transforms.analysis import analyse
from lazymc.transforms.linear.selection import integrated
from lazymc.transforms.slicing import Slice


def transformed(model: Model) -> tuple[Model, list[str]]:
    """The model that chains should run, and a sentence on each transformation.

    The result depends on the model's code and data alone, so that another process finds the same.
    """
    analysis = analyse(model)
    weights = analysis.function_of(Slice(analysis).body) if analysis else model.function
    marginal, notes = integrated(model, weights)
    return marginal or model, notes
