"""Decides which transformations a model gets."""

from lazymc.language.model import Model


def transformed(model: Model) -> tuple[Model, list[str]]:
    """The model that chains should run, and a sentence on each transformation.

    The result depends on the model's code and the types of its data alone, so that another process
    finds the same.
    """
    return model, []
