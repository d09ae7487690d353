"""Signs that some choices lie on a ridge that goes on far beyond the chains' draws."""

from collections.abc import Iterator, Sequence

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.exploration.gaussian_fit import Floats
from lazymc.inference.exploration.optimiser import MultiStart
from lazymc.inference.results.rows import Rows
from lazymc.language.trace import Trace

FAR = 8.0  # standard deviations, as the quartiles give them
RELATED, ON_RIDGE = 0.4, 0.8  # correlations
LEAST_SKEW = 0.4
MOST_LEADS = 64
MOST_COLUMNS = 8  # the cost of following a ridge grows with their square


@dataclass(frozen=True)
class Sign:
    """Columns of the kept choices, with the plainest first; and a state far along their ridge."""

    columns: list[int]
    end: Trace | None = None


class Choices:
    """The values of the first choices in each chain's draws: as many as all draws have."""

    def __init__(self, kept: Sequence[Rows]) -> None:
        self.width = min(min(rows.choice_counts) for rows in kept)
        self.chains = [self.table_of(rows) for rows in kept]

    def table_of(self, rows: Rows) -> Floats:
        """A draw with fewer choices is all NaN."""
        states, numbers = rows.column("states")[:, None], np.append(rows.choices, np.nan)
        places = rows.starts("choice_counts")[states] + np.arange(self.width)
        return numbers[np.where(rows.column("choice_counts")[states] < self.width, -1, places)]

    def of_climbs(self, optimiser: MultiStart) -> Iterator[Sign]:
        """Climbs from the prior stop where they meet a thin ridge, since they go by coordinates."""
        ends = self.table_of(optimiser.record.rows)
        distances = distances_from(ends, self.chains)
        if not distances.any():
            return
        with np.errstate(all="ignore"):  # a scale has a long tail, but not in its logarithm
            logs = [np.log(x) for x in (ends, *self.chains)]
            positive = np.isfinite(logs[0]) & np.isfinite(np.vstack(logs[1:])).all(axis=0)
            distances *= ~positive | (distances_from(logs[0], logs[1:]) > 0)
        standard, modes = self.standardised(), optimiser.modes()
        for i in np.argsort(optimiser.scores)[::-1]:
            if distances[i].any() and modes[i].rivals(optimiser.best_score):
                for lead in np.argsort(-distances[i])[: np.count_nonzero(distances[i])]:
                    yield Sign(columns_by(np.abs(standard[:, lead] @ standard)), modes[i].trace)

    def of_draws(self) -> Iterator[Sign]:
        """A choice whose ridge flattens out is skewed, and goes closely with another."""
        standard = self.standardised()
        skews = np.abs(np.sum(standard * standard * standard, axis=0)) * len(standard) ** 0.5
        for lead in np.argsort(-skews)[: min(MOST_LEADS, np.sum(skews > LEAST_SKEW))]:
            ranks = np.abs(standard[:, lead] @ standard)
            if 1 < np.sum(ranks > ON_RIDGE) <= MOST_COLUMNS:
                yield Sign(columns_by(ranks))

    @np.errstate(all="ignore")
    def standardised(self) -> Floats:
        """Columns of mean 0 and length 1; or of zeros, where nothing varies."""
        table = np.vstack(self.chains)
        table -= table.mean(axis=0)
        return np.nan_to_num(table / np.linalg.norm(table, axis=0), False, 0, 0, 0)


def columns_by(ranks: Floats) -> list[int]:
    return [int(i) for i in np.argsort(-ranks)[:MOST_COLUMNS] if ranks[i] > RELATED]


@np.errstate(all="ignore")
def distances_from(points: Floats, chains: list[Floats]) -> Floats:
    """For each number of some points; but 0 unless it is far, and some chain never got halfway."""
    ordered = np.sort(np.vstack(chains), axis=0)
    low, median, high = ordered[np.arange(1, 4) * len(ordered) // 4]
    lowest = np.max([x.min(axis=0) for x in chains], axis=0)
    highest = np.min([x.max(axis=0) for x in chains], axis=0)
    distances, halfway = 1.35 * np.abs(points - median) / (high - low), (points + median) / 2
    unvisited = (halfway < lowest) | (halfway > highest)
    return np.where((distances > FAR) & (high > low) & unvisited, distances, 0.0)
