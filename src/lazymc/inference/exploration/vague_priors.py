"""Moves a start that vague priors have made absurd to where Stan would start. Not compiled.

Half of the draws from `Gamma(0.001, rate=0.001)` are below 1e-298, so neither they nor the median
will do. Out there the weight is flat, or overflows, and gradients show no way in.
"""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix
from lazymc.density.vagueness import moderated
from lazymc.distributions.base import Distribution
from lazymc.distributions.tails import LOG_SQRT_2PI
from lazymc.inference.execution.engine import Engine
from lazymc.inference.execution.single_runs import place
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.run import Rejected, Run, check_length, kind_of
from lazymc.language.trace import DISCRETE, EDGE, Trace

SMALLEST, LARGE, LARGEST = 1e-6, 30.0, 1e4  # values
STEEP = 5.0  # the power of its coordinate that a value goes as
TRIES = 4
MOST_WEIGHTS = 16  # in a row: more take CPython longer than a call of machine code does


def moderate_start(engine: Engine, walker: Walker) -> None:
    """Put a moderate run in place of a walker's first state, if its weight is far higher."""
    from lazymc.kernels.hmc.initialisation import is_comparable

    trace = walker.current
    if not is_wild(trace):
        return
    coordinates = dict(zip(trace.addresses, trace.coordinates))
    new = moderate_run(engine, coordinates, walker.run.key)
    if new is None or new.logw == -math.inf:
        return
    if EDGE in trace.kinds or not is_comparable(trace.logw, new.logw):
        walker.run.follow(new)


def find_moderate_start(engine: Engine, walker: Walker) -> bool:
    """Give a walker a moderate run of positive weight, and say whether a few tries found one."""
    for i in range(TRIES):
        new = moderate_run(engine, {}, mix(walker.run.key, i))
        if new is None:
            return False
        if new.logw > -math.inf:
            walker.run.follow(new)
            return True
    return False


def moderate_run(engine: Engine, coordinates: dict[int, float], key: int) -> Trace | None:
    """The trace of a `Moderate` run, unless it met no vague prior.

    If many weights follow its choices, it leaves them to machine code.
    """
    run = Moderate(coordinates, key, MOST_WEIGHTS if engine.native else math.inf)
    run.play(engine.model)
    if run.weights > run.most_weights:
        walker = engine.walker(key)
        with suppress(Exception):  # a model may break where no chain would go
            place(engine, walker, run.new)
        reached = walker.current if walker.changes else walker.proposed
        if reached.addresses != run.new.addresses:  # more choices came after all
            (run := Moderate(coordinates, key, math.inf)).play(engine.model)
        elif walker.changes:
            run.new = reached
    return run.new if run.vague else None


def moderate_spans(model: Model, key: int) -> tuple[dict[int, float], dict[int, float]]:
    """The least coordinate that a moderate run gives each vague choice, and the width above it."""
    (run := Spanning(key)).play(model)
    return run.lows, run.widths


@np.errstate(all="ignore")
def is_wild(trace: Trace) -> bool:
    """Whether a start needs more than NUTS does for itself, which is to shrink the coordinates.

    That fails for a large value if another is steep, since that one would then become absurd.
    """
    continuous = np.array(trace.kinds) != DISCRETE
    columns = trace.values, trace.coordinates, trace.log_priors
    x, z, log_priors = (np.array(column)[continuous] for column in columns)
    sizes, slopes = np.abs(x), np.exp(-z * z / 2 - LOG_SQRT_2PI - log_priors)
    absurd = EDGE in trace.kinds or not np.all((sizes > SMALLEST) & (sizes < LARGEST))
    return absurd or bool(np.any(sizes > LARGE) and np.any(np.abs(z) * slopes > STEEP * sizes))


class Moderate(Run):
    """A run in which each choice with a vague prior is drawn in towards 0.

    A larger coordinate still gives a larger value, so conditions on order tend to hold as before.
    """

    def __init__(self, coordinates: dict[int, float], key: int, most_weights: float) -> None:
        """The coordinates go by address, and the key decides any others."""
        super().__init__(key=key)
        self.coordinates, self.vague = coordinates, False
        self.weights, self.most_weights = 0, most_weights  # since the last choice

    def play(self, model: Model) -> None:
        try:
            model(self)
        except (Rejected, Exception):  # a model may break where no chain would go
            self.new.logw = -math.inf

    def choose(self, part: int, dist: Distribution) -> Any:
        address = self.address_of(part, dist)
        check_length(len(self.new.addresses))
        if math.isnan(z := self.coordinates.get(address, math.nan)):
            z = normal_at(self.key, address)
        drawn, z = z, moderated(dist, z)
        self.vague |= z != drawn
        value = dist.from_normal(z)
        self.note(address, value, z, dist.log_density(value), kind_of(dist, value))
        self.weights = 0
        return value

    def weigh(self, logw: float, what: str) -> None:
        super().weigh(logw, what)
        self.weights += 1
        if self.weights > self.most_weights:
            self.reject()


class Spanning(Moderate):
    """One that notes the coordinates between which it draws, by address."""

    def __init__(self, key: int) -> None:
        super().__init__({}, key, math.inf)
        self.lows, self.widths = dict[int, float](), dict[int, float]()

    def choose(self, part: int, dist: Distribution) -> Any:
        value, address = super().choose(part, dist), self.new.addresses[-1]
        low, high = moderated(dist, -math.inf), moderated(dist, math.inf)
        if -math.inf < low < high < math.inf:
            self.lows[address], self.widths[address] = low, high - low
        return value
