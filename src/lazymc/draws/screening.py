"""A quick look at many quantities, for the few that show whether a run must go on."""

from dataclasses import replace

import numpy as np

from lazymc.draws.draws import Draws

FEW = 6  # by each of two measures
MANY = 40


def likely_slowest(draws: Draws) -> Draws:
    """The draws of the numbers whose half-chains differ most in mean or spread; or all, if few."""
    half = draws.logw.shape[1] // 2
    names = [name for name, column in draws.quantities.items() if column.dtype != object]
    if len(names) < MANY or half < 2:
        return draws

    def disagreement(name: str) -> tuple[float, float]:
        halves = draws.quantities[name][:, : 2 * half].reshape(-1, half).astype(float)
        spreads = np.abs(halves - halves.mean())
        return halves.mean(axis=1).var() / halves.var(), spreads.mean(axis=1).var() / spreads.var()

    with np.errstate(all="ignore"):
        scores = np.nan_to_num([disagreement(name) for name in names])
    worst = np.unique(np.argsort(-scores, axis=0)[:FEW])
    return replace(draws, quantities={names[i]: draws.quantities[names[i]] for i in worst})
