"""Finds a mode whose results overlap the chains', as another order of a mixture's components does.

Its mass, or a small difference in its results, counts only if some chain is there.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import evaluate, place
from lazymc.inference.exploration.optimiser import Mode, MultiStart
from lazymc.inference.results.rows import Rows
from lazymc.kernels.walker import Walker
from lazymc.language.trace import DISCRETE, Trace, log_joint

Floats = NDArray[np.float64]

MOST_COMPARED = 64  # of each chain's draws


def unseen_symmetric_mode(
    engine: Engine, optimiser: MultiStart, states: list[Trace], kept: Sequence[Rows]
) -> Mode | None:
    """A good mode of a search, which a valley parts from the nearest state that chains have had.

    That state has the mode's addresses and discrete values.
    """
    first, known = states[0], [state.values for state in states]
    if not first.addresses or any(state.addresses != first.addresses for state in states):
        return None
    chains: list[Floats] = []
    for rows in kept:  # these have more choices, if some are integrated out
        starts, step = rows.starts("choice_counts"), len(rows.sizes) // MOST_COMPARED + 1
        draws = (rows.choices_of(i, starts) for i in range(0, len(rows.sizes), step))
        own = [values for values in draws if values and len(values) == len(first.values)]
        known, chains = known + own, chains + [np.array(own)] * bool(own)
    table, discrete = np.array(known), np.array(first.kinds) == DISCRETE
    scales, farthest, found = table.std(axis=0) + 1e-100, 0.0, None
    for mode in optimiser.modes():
        if mode.trace.addresses == first.addresses and mode.rivals(optimiser.best_score):
            gaps = np.abs(table - mode.trace.values)
            gaps = np.where(gaps[:, discrete].any(axis=1), np.inf, (gaps / scales).max(axis=1))
            if farthest < gaps.min() < np.inf:
                farthest, found = gaps.min(), (mode, known[gaps.argmin()])
    if not found or is_usual(np.subtract(found[0].trace.values, found[1]), chains):
        return None
    return found[0] if are_parted(engine, optimiser.search.walker, *found) else None


@np.errstate(all="ignore")
def is_usual(gap: Floats, chains: list[Floats]) -> bool:
    """Whether two draws of one chain are often as far apart, for the shape that its draws have.

    That spares runs of the model. A deep valley would add 50 or more to the square.
    """
    size = len(gap)
    if sum(map(len, chains)) < 2 * size + len(chains):
        return False
    deviations = np.vstack([x - x.mean(axis=0) for x in chains])
    sds = deviations.std(axis=0) + 1e-100
    correlations = (deviations / sds).T @ (deviations / sds) / len(deviations)
    square = (gap / sds) @ np.linalg.solve(correlations + 1e-9 * np.eye(size), gap / sds)
    return bool(square < 2 * size + 8 * math.sqrt(size) + 10)


def are_parted(engine: Engine, walker: Walker, mode: Mode, values: list[float]) -> bool:
    """Whether the density halfway between a mode and some values is negligible beside both."""
    place(engine, walker, mode.trace)

    def log_density(share: float) -> float:
        walker.hold([x + share * (y - x) for x, y in zip(walker.current.values, values)], True)
        return log_joint(walker.proposed) if evaluate(engine, walker) else -math.inf

    floor = min(log_joint(walker.current), log_density(1.0)) - mode.tolerance
    try:
        return log_density(0.5) < floor
    except Exception:  # as in a climb, a model may break where no chain would go
        return True
