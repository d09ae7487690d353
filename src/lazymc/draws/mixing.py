"""ESS and R-hat of one finite series of order 1, chains by draws, from `arviz_stats`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.levels import Floats

RHAT_LIMIT = 1.01
FEWEST_DRAWS = 8  # per chain: ArviZ needs four in each half
BLOCKS = 128
CHANCE = 1e-5  # a chain this unlikely to have stood still by luck is stuck


def array_stats() -> Any:
    """ArviZ's statistics of arrays, which take a second to import."""
    from arviz_stats.base import array_stats

    return array_stats


def _halves(series: Floats) -> Floats:
    half, odd = divmod(series.shape[1], 2)
    if not odd:
        return series.reshape(-1, half)
    return np.concatenate([series[:, :half], series[:, series.shape[1] - half :]])


def split_rhat(series: Floats) -> float:
    """R-hat over the halves of the chains, so that one chain is enough. NaN if nothing varies."""
    if series.shape[1] < FEWEST_DRAWS or series.min() == series.max():
        return math.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(array_stats().rhat(_halves(series), method="identity"))


def split_ess(series: Floats, mixed: bool = False) -> float:
    """The effective sample size for the mean, over the halves of the chains.

    If the chains are known to have `mixed`, no time is spent on finding that out.
    """
    if series.shape[1] < FEWEST_DRAWS:
        return math.nan
    halves, gain = _halves(series), 1.0
    if not mixed and halves.shape[1] > 2 * BLOCKS and split_rhat(series) > RHAT_LIMIT:
        # ArviZ would visit every lag in a Python loop. Averages of blocks, which are here shorter
        # than the autocorrelation time, have the same mean and so the same error of the mean.
        edges = np.linspace(0, halves.shape[1], BLOCKS + 1).astype(int)
        blocks = np.add.reduceat(halves, edges[:-1], axis=1) / np.diff(edges)
        halves, gain = blocks, float(halves.var() / blocks.var())
    return gain * float(array_stats().ess(halves, method="identity"))


def stuck_chains(codes: NDArray[Any]) -> tuple[int, ...]:
    """The chains that keep one value, which the other chains leave too often for that to be luck.

    If K independent departures fall among m chains, a given chain has none with chance
    (1 - 1/m)^K, so a rare event that one chain has not met yet does not count.
    """
    chains, length = codes.shape
    frozen = (codes == codes[:, :1]).all(axis=1)
    if length < FEWEST_DRAWS or not frozen.any() or (codes == codes[0, 0]).all():
        return ()
    if frozen.all():
        return tuple(range(chains))
    stuck: list[int] = []
    for value in np.unique(codes[frozen, 0]):
        held = frozen & (codes[:, 0] == value)
        away = (codes[~held] != value).astype(float)
        departures = math.inf if away.all() else -math.log1p(-away.mean()) * split_ess(away)
        if (1 - held.mean()) ** departures < CHANCE:
            stuck.extend(np.flatnonzero(held).tolist())
    return tuple(sorted(stuck))
