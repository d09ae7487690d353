"""Whether a model looks like one for gradients, from a few runs of its prior in CPython."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lazymc.compiler.primitives import survives
from lazymc.distributions.base import Distribution
from lazymc.language.model import Model
from lazymc.language.run import Run

GRADIENT_CHOICES = 12  # continuous choices, from which gradients pay
ENOUGH_CHOICES = 20_000  # to judge a run by
RICH, LEAST_OBSERVED = 3, 200  # observations for each choice, and in all


@dataclass
class CountingRun(Run):
    """A run that only counts its observations, and ends at the first discrete choice."""

    observed: int = 0

    def choose(self, part: int, dist: Distribution) -> Any:
        if dist.discrete or len(self.new.addresses) == ENOUGH_CHOICES:
            self.reject()
        return super().choose(part, dist)

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        self.observed += np.size(value)

    def weigh(self, logw: float, what: str) -> None:
        pass


@dataclass(frozen=True)
class Profile:
    smooth: bool  # whether runs make the same choices, which are many and all continuous
    # Whether there are also so many observations that the posterior is near normal. A few
    # gradients then do more than a run that integrates choices out, and cost less.
    rich: bool


@np.errstate(all="ignore")
def profile(model: Model) -> Profile:
    runs = []
    for key in range(2):
        runs.append(run := CountingRun(key=key))
        ended, count = survives(model.value, run), len(run.new.addresses)
        if count < GRADIENT_CHOICES or not (ended or count == ENOUGH_CHOICES):
            return Profile(False, False)
    smooth = runs[0].new.addresses == run.new.addresses
    return Profile(smooth, smooth and run.observed >= max(RICH * count, LEAST_OBSERVED))
