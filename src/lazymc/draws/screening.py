"""A quick look at many quantities, for the few that show whether a run must go on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.draws import Draws

FEW = 6  # by each of two measures
MANY = 40


def likely_slowest(draws: Draws) -> Draws:
    """The draws of the numbers whose half-chains differ most in mean or spread; or all, if few."""
    quantities, aligned = slowest_of(draws.quantities), slowest_of(draws.aligned)
    same = quantities is draws.quantities and aligned is draws.aligned
    return draws if same else replace(draws, quantities=quantities, aligned=aligned)


def slowest_of(quantities: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
    names = [name for name, column in quantities.items() if column.dtype != object]
    if len(names) < MANY or (half := quantities[names[0]].shape[1] // 2) < 2:
        return quantities

    def disagreement(name: str) -> tuple[float, float]:
        halves = quantities[name][:, : 2 * half].reshape(-1, half).astype(float)
        spreads = np.abs(halves - halves.mean())
        return halves.mean(axis=1).var() / halves.var(), spreads.mean(axis=1).var() / spreads.var()

    with np.errstate(all="ignore"):
        scores = np.nan_to_num([disagreement(name) for name in names])
    worst = np.unique(np.argsort(-scores, axis=0)[:FEW])
    return {names[i]: quantities[names[i]] for i in worst}
