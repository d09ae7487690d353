"""Simulated data sets beside the observed one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass

STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": np.mean,
    "sd": np.std,
    "least": np.min,
    "greatest": np.max,
}
UNUSUAL = 0.01  # as the share of simulated data sets that go as far, on one side


@dataclass(frozen=True)
class Statistic:
    """One number that describes a data set."""

    name: str
    observed: float
    low: float  # with `high`, the middle 90% of the simulated ones
    high: float
    tail: float  # the share of those that go as far as the observed one, on its side

    @property
    def unusual(self) -> bool:
        return self.tail < UNUSUAL


@dataclass(frozen=True)
class Check:
    """The observations of one name, flattened. Missing ones are left out, unless all are."""

    name: str
    simulated: NDArray[Any]  # draws by observations
    observed: NDArray[Any] | None  # None if they are missing, or depend on the draw
    positions: NDArray[np.intp]  # of each among all

    @staticmethod
    def of(name: str, simulated: NDArray[Any], observed: NDArray[Any] | None) -> "Check":
        """From chains by draws by the axes of the observed values."""
        rows = simulated.reshape(simulated.shape[0] * simulated.shape[1], -1)
        if observed is not None and observed.shape == simulated.shape[2:]:
            values = observed.ravel()
            if len(present := np.flatnonzero(values == values)):
                return Check(name, rows[:, present], values[present], present)
        return Check(name, rows, None, np.arange(rows.shape[1]))

    def statistics(self) -> Iterator[Statistic]:
        """A few, if the data are numbers. Those that hardly ever differ are left out."""
        if self.observed is None or object in (self.observed.dtype, self.simulated.dtype):
            return
        functions = STATISTICS if len(self.observed) > 1 else {"value": np.mean}
        if self.simulated.dtype.kind == "i" and self.simulated.max() > 1 and len(self.observed) > 1:
            functions = functions | {"share of zeros": lambda x, axis: np.mean(x == 0, axis)}
        for name, function in functions.items():
            with np.errstate(all="ignore"):
                own, others = function(self.observed, axis=0), function(self.simulated, axis=1)
            if np.isfinite(others).all() and np.mean(others == own) < 0.9:
                tail = min(np.mean(others <= own), np.mean(others >= own))
                low, high = np.quantile(others, [0.05, 0.95])
                yield Statistic(name, own, low, high, tail)
