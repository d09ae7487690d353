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
    first, size = states[0], len(states[0].addresses)
    if not size or any(state.addresses != first.addresses for state in states):
        return None
    tables = (choices_in(rows, size) for rows in kept)  # none, if some are integrated out
    chains = [table for table in tables if len(table)]
    known = np.vstack([[state.values for state in states], *chains])
    modes = [x for x in optimiser.modes() if x.trace.addresses == first.addresses]
    modes = [x for x in modes if x.rivals(optimiser.best_score)]
    ends = np.reshape([x.trace.values for x in modes], (-1, size))
    gaps, scales = np.zeros((len(ends), len(known))), known.std(axis=0) + 1e-100
    for kind, own, seen, scale in zip(first.kinds, ends.T, known.T, scales):
        gap = np.abs(own[:, None] / scale - seen / scale)
        np.maximum(gaps, np.where(gap > 0, np.inf, 0.0) if kind == DISCRETE else gap, out=gaps)
    nearest = np.nan_to_num(gaps.min(axis=1), posinf=0.0)
    if not nearest.any():
        return None
    values = known[gaps[farthest := nearest.argmax()].argmin()]
    if is_usual(ends[farthest] - values, chains):
        return None
    mode = modes[farthest]
    return mode if are_parted(engine, optimiser.search.walker, mode, values.tolist()) else None


def choices_in(rows: Rows, size: int) -> Floats:
    """A row for each of a few states that have so many choices."""
    step = len(rows.sizes) // MOST_COMPARED + 1
    starts = rows.starts("choice_counts")[:-1:step][rows.column("choice_counts")[::step] == size]
    table: Floats = rows.column("choices")[starts[:, None] + np.arange(size)]
    return table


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
