"""Checks, within a run, what a transformation claims against what the model as written gives.

A transformation that draws some choices claims their density too. By Chib's (1995) identity,

    transformed weight * density of the draw = weight as written * prior of the drawn choices,

so a fault in either the weight or the draw shows.
"""

import math
from typing import Any

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import attempt
from lazymc.errors import Disagreement
from lazymc.language.run import Run
from lazymc.language.sweeping import CLUSTERS
from lazymc.language.trace import CONTINUOUS

AS_WRITTEN = CLUSTERS + 1  # as the `way` of a run's sweep: it is to use no transformation
CHECK_EVERY = 32  # runs, where a check takes work of its own
ABSOLUTE, RELATIVE = 1e-3, 1e-9  # tolerances of a log density
NUDGE = 1e-9  # a relative change that outweighs all rounding errors


class FailedCheck(Disagreement):
    """A quicker way to the posterior differs from the model as written."""


class MisreadGraph(Disagreement):
    """The model has a dependence that the search for its factor graph missed."""


def is_checked(key: int) -> bool:
    """Whether the run with some key makes the checks that take work."""
    return scramble(key) % CHECK_EVERY == 0


def differ(found: float, claimed: float, size: float = 0.0) -> bool:
    """Whether two log densities do, which are sums of terms of some size. NaN claims nothing."""
    return abs(found - claimed) > ABSOLUTE + RELATIVE * (size + min(abs(found), abs(claimed)))


def require_equal(found: float, claimed: float, size: float = 0.0) -> None:
    if differ(found, claimed, size):
        raise FailedCheck


def run_checked(model: Any, run: Run, claimed: float) -> None:
    """Run a model on the values of `run.old`. Its weight and change of prior must be as claimed.

    A difference is put down to rounding if nudging the values makes as large a one.
    """
    found = log_gain_at(model, run, 0.0)
    if found == -math.inf:
        raise FailedCheck
    if differ(found, claimed):
        if abs(log_gain_at(model, run, NUDGE) - found) < abs(found - claimed):
            raise FailedCheck
        log_gain_at(model, run, 0.0)


def log_gain_at(model: Any, run: Run, nudge: float) -> float:
    """The log weight of a run on nudged values, plus the change in their log priors."""
    old = run.old
    run.held[:] = old.values
    for i in range(len(old.values) if nudge else 0):
        if old.kinds[i] == CONTINUOUS:
            run.held[i] = nudged(old.values[i], nudge, i)
    return run.new.logw + run.log_prior_ratio if attempt(model, run) else -math.inf


def nudged(number: float, share: float, key: int) -> float:
    """A number that differs by up to some share, in a direction that a key decides."""
    return number * (1 + share * (scramble(mix(key, 1)) % 1024 - 511.5) / 512)


def on_whole(model: Any, run: Run) -> None:
    """Run a model, holding the values of `run.whole`, whose `logw` is the claim."""
    current, whole = run.old, run.whole
    run.by_value[:] = [True] * len(whole.values)
    run.follow(whole)
    try:
        run_checked(model, run, whole.logw)
    finally:
        run.follow(current)
