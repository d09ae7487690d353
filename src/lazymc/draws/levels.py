"""The distinct values of a quantity, found by one sort that everything else reuses."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lazymc.deferred import dataclass

Floats = NDArray[np.float64]


def is_text(array: NDArray[Any]) -> bool:
    """Whether a quantity holds strings."""
    return array.dtype.kind in "OU"


@dataclass(frozen=True)
class Levels:
    """A quantity as its sorted distinct values, and the position among them of each draw."""

    values: NDArray[Any]
    counts: NDArray[np.intp]
    codes: NDArray[np.intp]  # shaped like the quantity; -1 where a draw lacks it

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Levels":
        exists = array == array
        present = array[exists]
        if is_text(array):  # sorting a million Python strings is far slower than hashing them
            values = np.array(sorted(set(present)), dtype=object)
            position = {value: i for i, value in enumerate(values)}
            found = np.fromiter(map(position.__getitem__, present), np.intp, len(present))
        else:
            values, found = np.unique(present, return_inverse=True)
        codes = np.full(array.shape, -1, dtype=np.intp)
        codes[exists] = found
        return cls(values, np.bincount(found, minlength=len(values)), codes)

    @cached_property
    def total(self) -> int:
        """The number of draws that have the quantity."""
        return int(self.counts.sum())

    @cached_property
    def reached(self) -> NDArray[np.intp]:
        """The number of draws up to and including each level."""
        return np.cumsum(self.counts)

    @property
    def share(self) -> float:
        """The share of draws that have the quantity."""
        return self.total / self.codes.size

    def quantile_codes(self, probs: tuple[float, ...]) -> NDArray[np.intp]:
        """Where the quantiles lie. They are never interpolated, so counts and infinities work."""
        return self.reached.searchsorted(np.multiply(probs, self.total))

    def commonest(self, number: int) -> NDArray[np.intp]:
        """Where the commonest values lie, the commonest first."""
        return np.argsort(-self.counts, kind="stable")[:number]

    def mean(self, scores: NDArray[Any]) -> float:
        """The mean over the draws of a score for each level."""
        return float((scores * self.counts).sum() / self.total)  # `@` is slow for mixed types

    def centred(self, scores: NDArray[Any]) -> Floats:
        """Each draw's score, given one per level, less their mean; 0 where a draw has none."""
        series: Floats = np.append(scores - self.mean(scores), 0.0)[self.codes]
        return series


def normal_scores(counts: NDArray[Any]) -> Floats:
    """The rank-normalised value of each level (Vehtari et al. 2021)."""
    mid_ranks = np.cumsum(counts) - (counts - 1) / 2
    scores: Floats = ndtri((mid_ranks - 3 / 8) / (counts.sum() + 1 / 4))
    return scores
