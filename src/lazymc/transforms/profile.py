"""Whether a model looks like one for gradients, from a few runs of its prior in CPython."""

import numpy as np

from lazymc.deferred import dataclass
from lazymc.language.model import Model
from lazymc.transforms.pilot import CalmPilot, Pilot

GRADIENT_CHOICES = 12  # continuous choices, from which gradients pay
ENOUGH_CHOICES = 20_000  # to judge a run by
RICH, LEAST_OBSERVED = 3, 200  # observations for each choice, and in all


@dataclass(frozen=True)
class Profile:
    smooth: bool  # whether runs make the same choices, which are many and all continuous
    # Whether there are also so many observations that the posterior is near normal. A few
    # gradients then do more than a run that integrates choices out, and cost less.
    rich: bool
    continuous: bool = False  # whether its few choices are not discrete, nor in a restaurant


def has_seen_enough(run: Pilot) -> bool:
    return run.discrete > 0 or len(run.new.values) == ENOUGH_CHOICES


@np.errstate(all="ignore")
def profile(model: Model) -> Profile:
    continuous, runs = True, list[Pilot]()
    for key in range(2):
        ended = (run := Pilot(key=key, until=has_seen_enough)).play(model)
        if not (ended or has_seen_enough(run)):
            ended = (run := CalmPilot(key=key, until=has_seen_enough)).play(model)
        runs, count = [*runs, run], len(run.new.values)
        continuous = continuous and ended and not run.new.restaurants
        if count < GRADIENT_CHOICES or not (ended or count == ENOUGH_CHOICES):
            return Profile(False, False, continuous)
    smooth = runs[0].new.addresses == run.new.addresses
    return Profile(smooth, smooth and run.observed >= max(RICH * count, LEAST_OBSERVED))
