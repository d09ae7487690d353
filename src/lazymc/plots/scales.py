"""Where on an axis the draws of a quantity go, whatever its type."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lazymc.deferred import dataclass
from lazymc.draws.levels import Floats, Levels, is_text
from lazymc.plots.style import name_ticks, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axis import Axis

MOST_CATEGORIES = 8


@dataclass(frozen=True)
class Scale:
    """The position of each draw, chains by draws, with NaN where it is absent or infinite."""

    positions: Floats
    categories: tuple[str, ...] = ()  # for bools and strings, the names of positions 0, 1, ...

    @classmethod
    def of(cls, array: ArrayLike) -> Scale:
        """Numbers stand for themselves. Strings go commonest first, the rarest all together."""
        draws = np.atleast_2d(np.asarray(array))
        if draws.ndim != 2:
            raise ValueError(f"expected an array of chains by draws, not of shape {draws.shape}")
        if not is_text(draws):
            numbers = draws.astype(float)
            numbers[np.isinf(numbers)] = np.nan
            return cls(numbers, ("False", "True") if draws.dtype == bool else ())
        levels = Levels.of(draws)
        top = levels.commonest(MOST_CATEGORIES)
        places = np.full(len(levels.values), float(len(top)))
        places[top] = np.arange(len(top))
        others = ["(others)"] if len(levels.values) > len(top) else []
        return cls(np.append(places, np.nan)[levels.codes], (*levels.values[top], *others))

    @property
    def present(self) -> Floats:
        return self.positions[~np.isnan(self.positions)]

    @property
    def discrete(self) -> bool:
        present = self.present
        return bool((present == np.round(present)).all() and (np.abs(present) < 1e15).all())

    def limits(self) -> tuple[float, float]:
        """The range worth showing: all of it, unless far outliers would flatten the rest."""
        least, low, high, most = np.quantile(self.present, [0, 0.01, 0.99, 1], method="nearest")
        reach = high - low
        if self.categories or not reach or (self.discrete and most - least < 60):
            return least, most
        return (
            low if least < low - 2 * reach else least,
            high if most > high + 2 * reach else most,
        )

    def mark(self, axis: Axis) -> None:
        """Give an axis the ticks that suit the quantity."""
        if self.categories:
            name_ticks(axis, self.categories)
        elif self.discrete:
            whole_ticks(axis)
