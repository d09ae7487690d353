"""One draw, and the densities of others that have its columns."""

from collections.abc import Collection, Sequence

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.symmetries.columns import Column
from lazymc.inference.symmetries.evaluation import evaluate
from lazymc.inference.symmetries.groups import Floats, Table


@dataclass(frozen=True)
class Density:
    """The log joint density of a run, which is NaN if it is impossible, and some of its terms."""

    log_joint: float
    log_priors: dict[int, float]  # by column

    def without(self, columns: Collection[int]) -> float:
        return self.log_joint - sum(self.log_priors[number] for number in columns)


@dataclass
class Neighbours:
    """Runs the model on tables of one draw each."""

    engine: Engine
    columns: dict[int, Column]
    run_work: float

    def __post_init__(self) -> None:
        self.places = {n: np.array(column.positions) for n, column in self.columns.items()}
        self.size = sum(map(len, self.places.values()))

    def table(self, choices: Floats) -> Table:
        return {number: choices[None, at] for number, at in self.places.items()}

    def densities(self, tables: Sequence[Table]) -> list[Density]:
        if not tables:
            return []
        matrix = np.empty((len(tables), self.size))
        for number, at in self.places.items():
            matrix[:, at] = np.concatenate([table[number] for table in tables])
        sizes = [self.size] * len(tables)
        found = evaluate(self.engine, matrix.ravel(), sizes, detailed=True, run_work=self.run_work)
        terms = np.reshape(found.log_priors, matrix.shape)
        sums = np.transpose([terms[:, at].sum(axis=1) for at in self.places.values()]).tolist()
        return [Density(x, dict(zip(self.places, own))) for x, own in zip(found.log_joints, sums)]
