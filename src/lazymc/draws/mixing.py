"""ESS and R-hat of one finite series of order 1, chains by draws (Vehtari et al. 2021).

Tests hold them equal to those of `arviz_stats`, which takes longer to import than most models take
to infer, and several times as long for each quantity.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.draws.levels import Floats

RHAT_LIMIT = 1.01
FEWEST_DRAWS = 8  # per chain, for four in each half
FEW_LAGS = 24  # are summed faster than a Fourier transform gives them all
CHANCE = 1e-5  # a chain this unlikely to have stood still by luck is stuck


def lagged_products(rows: Floats, lags: int) -> Floats:
    """The sum over all rows of the products of items at each distance below `lags`."""
    count, length = rows.shape
    if lags <= FEW_LAGS:
        spaced = np.zeros((count, length + lags))
        spaced[:, :length] = rows
        return np.correlate(spaced.ravel(), spaced.ravel()[:-lags], "valid")[:lags]
    size = 2 ** math.ceil(math.log2(length + lags))
    spectra = np.fft.rfft(rows, size)
    return np.fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=0), size)[:lags]


class Halves:
    """The halves of the chains of a series, so that one chain is enough to judge."""

    def __init__(self, series: Floats) -> None:
        half: int = series.shape[1] // 2
        self.length = half
        rows = np.concatenate([series[:, :half], series[:, series.shape[1] - half :]])
        self.defined = series.shape[1] >= FEWEST_DRAWS
        if self.defined:
            means = rows.sum(axis=1) / half
            self.deviations: Floats = np.subtract(rows, means[:, None], out=rows)
            squares = float(np.vdot(rows, rows)) / len(rows)
            means -= means.sum() / len(means)
            self.within = squares / (half - 1)
            self.variance = squares / half + float(means @ means) / (len(means) - 1)

    @cached_property
    def rhat(self) -> float:
        """NaN if nothing varies."""
        if not (self.defined and self.variance > 1e-30):
            return math.nan
        return math.sqrt(self.variance / self.within) if self.within else math.inf

    @cached_property
    def ess(self) -> float:
        """For the mean, by the initial monotone sequence of Geyer (1992)."""
        if not self.defined:
            return math.nan
        size, most = self.deviations.size, (self.length - 1) // 2 * 2
        if math.isnan(self.rhat):
            return size
        for lags in (min(FEW_LAGS, most), most):
            rho = 1 - (self.within - lagged_products(self.deviations, lags) / size) / self.variance
            rho[0] = 1.0
            pairs = rho[::2] + rho[1::2]
            if pairs.min() <= 0:
                break
        pairs[-1] = 0.0
        end = int((pairs <= 0).argmax())
        time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + max(rho[2 * end], 0.0)
        return size / max(float(time), 1 / math.log10(size))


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
        departures = math.inf if away.all() else -math.log1p(-away.mean()) * Halves(away).ess
        if (1 - held.mean()) ** departures < CHANCE:
            stuck.extend(np.flatnonzero(held).tolist())
    return tuple(sorted(stuck))
