"""A cheap stand-in for the weight of a model that calls a solver, fitted to its own runs."""

import math
from array import array
from dataclasses import field

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import transient
from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Floats
from lazymc.kernels.parts.family import Family
from lazymc.kernels.parts.features import Features, matrix_of, noise_features
from lazymc.kernels.parts.table import PartTable
from lazymc.kernels.walker import STEEPEST, Walker
from lazymc.language.columns import floats
from lazymc.language.trace import EDGE, Trace

MOST_EXAMPLES, MOST_NUMBERS = 600, 200_000  # of one chain: it keeps one to two times as many
NEAR = 30.0  # in log weight: a run that is worse than the current state by more teaches nothing
ACCURATE, ACCURATE_SHARE = 0.1, 0.2  # of the runs that it gets right within so much, few are kept


@dataclass
class Example:
    """A run of the model. `noted` has the residual and the sd of each normal observation."""

    matrix: Floats
    others: Floats  # the values of the choices that no part has
    later: int  # how many of those come after all the parts
    noted: Floats
    logw: float


@dataclass
class Surrogate:
    """Predicts the residuals of the normal observations, and so the weight.

    While it is `active`, a run stops at its last part, before the solver is called. It gives the
    priors and applies any conditions, and the choices that would follow keep their values.
    """

    family: Family
    table: PartTable = field(default_factory=PartTable)
    features: Features = field(default_factory=Features)
    # From the features to a few combinations of the residuals, whose squares have the same sum.
    weights: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    noise_weights: Floats = field(default_factory=lambda: np.zeros(0))
    constant: float = 0.0  # the rest of that sum
    observations: int = 0
    others: int = -1  # as in `Example`, until it is fitted
    later: int = 0
    offset: float = 0.0  # the usual log weight, less the predicted one
    active: bool = False
    learning: bool = True
    numbers: "array[float]" = floats()  # of the examples, end to end
    starts: list[int] = field(default_factory=list)

    def propose(self, walker: Walker, growth: int) -> float:
        """Like `Walker.propose_near`, for a proposal that adds `growth` choices to the state."""
        run, asked = walker.run, walker.run.constraints
        if not self.active:
            asked.noting = self.learning
            asked.noted.clear()
            log_ratio = walker.propose_near()
            if self.learning and log_ratio > -math.inf and run.new.logw > run.old.logw - NEAR:
                self.note(walker)
            return log_ratio
        asked.steepest = STEEPEST
        asked.last = last = len(asked.state.addresses) + growth - self.later
        walker.evaluate()
        old, new = run.old, run.new
        if new.logw == -math.inf or len(new.addresses) != last:
            return -math.inf
        for i in range(len(old.addresses) - self.later, len(old.addresses)):
            z = old.coordinates[i] if old.kinds[i] == EDGE else math.nan
            new.add(old.addresses[i], old.values[i], z, old.log_priors[i], old.kinds[i])
        new.logw = self.log_weight(new)
        return walker.beta * (new.logw - old.logw) + run.log_prior_ratio

    def reaches(self, table: PartTable) -> bool:
        """Whether a run makes all the choices of a table, so that a move may change them."""
        for i in range(len(table.owned) - (self.later if self.active else 0), len(table.owned)):
            if table.owned[i]:
                return False
        return True

    def log_weight(self, trace: Trace) -> float:
        """Zero weight stands for a trace that it cannot read."""
        table = self.table
        if not (table.read(self.family, trace) and len(table.positions) == len(trace.addresses)):
            return -math.inf
        return transient(self.predicted, trace)

    def predicted(self, trace: Trace) -> float:
        others = np.array(trace.values)[self.outside(trace)]
        if len(others) != self.others:
            return -math.inf
        residuals = self.weights @ self.features.of(matrix_of(self.family, self.table), others)
        log_sd = min(max(float(self.noise_weights @ noise_features(others)), -300.0), 300.0)
        squares = float(residuals @ residuals) + self.constant
        return self.offset - squares * math.exp(-2 * log_sd) / 2 - self.observations * log_sd

    def outside(self, trace: Trace) -> NDArray[np.bool_]:
        """Which choices of the trace that was read belong to no part."""
        outside = np.ones(len(trace.values), np.bool_)
        for source in self.table.sources:
            if source >= 0:
                outside[source] = False
        return outside

    def note(self, walker: Walker) -> None:
        """Keep the latest run as an example."""
        trace, noted = walker.proposed, walker.run.constraints.noted
        if not (noted and self.table.read(self.family, trace) and self.table.size):
            return
        accurate = self.others >= 0 and abs(self.log_weight(trace) - trace.logw) < ACCURATE
        if accurate and walker.rng.uniform() > ACCURATE_SHARE:
            return
        matrix, others = (
            matrix_of(self.family, self.table),
            np.array(trace.values)[self.outside(trace)],
        )
        if len(self.starts) * max(MOST_NUMBERS / MOST_EXAMPLES, len(noted)) >= 2 * MOST_NUMBERS:
            self.forget(len(self.starts) // 2)
        self.starts.append(len(self.numbers))
        later = len(trace.values) - 1 - max(self.table.sources)
        self.numbers.extend((float(len(matrix)), float(len(others)), float(later), trace.logw))
        self.numbers.extend(matrix.ravel())
        self.numbers.extend(others)
        self.numbers.extend(noted)

    def forget(self, count: int) -> None:
        """Drop so many of the oldest examples."""
        cut = self.starts[count] if count < len(self.starts) else len(self.numbers)
        del self.numbers[:cut]
        del self.starts[:count]
        for i in range(len(self.starts)):
            self.starts[i] -= cut

    def examples(self) -> list[Example]:
        """Not compiled."""
        examples, d = [], len(self.family.smooth)
        for record in np.split(np.array(self.numbers), self.starts)[1:]:
            rows, count, later = map(int, record[:3])
            _, matrix, others, noted = np.split(record, np.cumsum([4, rows * d, count]))
            examples.append(Example(matrix.reshape(rows, d), others, later, noted, record[3]))
        return examples
