"""How well the mean of a chain estimates a quantity, judged across many independent runs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lazymc.deferred import dataclass
from lazymc.draws.levels import Floats
from lazymc.draws.table import Table, format_number, shortened

# The fields of a `Score` that can be shown, with their titles.
MEASURES = {
    "mean": "mean",
    "bias": "bias",
    "precision": "precision",
    "ess": "ESS",
    "ess_per_second": "ESS per second",
}


class Estimate(NamedTuple):
    """A number and its standard error."""

    value: float
    error: float

    def times(self, other: "Estimate") -> "Estimate":
        """The product with an independent estimate."""
        error = math.hypot(self.value * other.error, other.value * self.error)
        return Estimate(self.value * other.value, error)

    def __str__(self) -> str:
        if not math.isfinite(self.value):
            return format_number(self.value, 0.0)
        digit = self.error / 3  # an error that starts with 1 or 2 gets a second digit
        if 1 <= digit < math.inf:
            place = math.floor(math.log10(digit))
            return " +- ".join(f"{round(number, -place):z,.0f}" for number in self)
        return " +- ".join(format_number(number, digit) for number in self)


@dataclass(frozen=True)
class Score:
    """One kernel at one chain length."""

    kernel: str
    quantity: str
    length: int
    runs: int
    mean: Estimate  # of the runs' means
    bias: Estimate  # that less the truth; NaN if the truth is not known
    precision: Estimate  # 1 over the variance of the runs' means
    ess: Estimate  # the number of independent draws that would be as precise
    ess_per_second: Estimate  # of CPU time, for one run


def precision_of(means: Floats) -> Estimate:
    """One over the variance. Its error comes from the fourth moment, so it assumes no shape."""
    if np.ptp(means) == 0:
        return Estimate(math.inf, math.nan)
    count, variance = len(means), float(means.var(ddof=1))
    kurtosis = float(np.mean(((means - means.mean()) / math.sqrt(variance)) ** 4))
    relative = math.sqrt(max(kurtosis - (count - 3) / (count - 1), 0.0) / count)
    return Estimate(1 / variance, relative / variance)


def score(
    kernel: str,
    quantity: str,
    length: int,
    means: Floats,
    seconds: float,
    variance: Estimate,
    truth: float,
) -> Score:
    """The score of runs with these means, each of which took `seconds`."""
    mean = Estimate(float(means.mean()), float(means.std(ddof=1)) / math.sqrt(len(means)))
    bias, precision = Estimate(mean.value - truth, mean.error), precision_of(means)
    ess = precision.times(variance)
    rate = ess.times(Estimate(1 / seconds if seconds else math.nan, 0.0))
    return Score(kernel, quantity, length, len(means), mean, bias, precision, ess, rate)


def score_table(scores: Sequence[Score]) -> Table:
    """A row for each score. A measure that none of them has is left out."""
    shown = [m for m in MEASURES if not all(math.isnan(getattr(s, m).value) for s in scores)]
    rows = [
        [shortened(s.kernel), f"{s.length:,}", *(str(getattr(s, measure)) for measure in shown)]
        for s in scores
    ]
    subjects = dict.fromkeys(f"{shortened(s.quantity)} in {s.runs:,} runs" for s in scores)
    caption = f"The mean of {', '.join(subjects)}, +- one standard error."
    return Table(("", "length", *(MEASURES[measure] for measure in shown)), rows, caption)
