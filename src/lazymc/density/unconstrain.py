"""A model's density as a function of one unconstrained number for each continuous choice.

That number, its position, is its coordinate, its value transformed to the whole line, or something
between that a pseudo-observation gives. The other choices stay as a trace has them. A run that
reads other addresses has density zero.
"""

import math
from dataclasses import field
from typing import Any

from lazymc.autodiff import odes, recording, substitutes  # noqa: F401
from lazymc.compiler.interception import intercept
from lazymc.compiler.primitives import attempt, compiled
from lazymc.deferred import dataclass
from lazymc.density.bounds import constrain, unconstrain
from lazymc.density.partial_centring import follow, is_normal, moments
from lazymc.distributions.base import Distribution
from lazymc.language.model import Model
from lazymc.language.run import Run, kind_of
from lazymc.language.trace import EDGE, Trace

LOCATE, EVALUATE, RECORD = range(3)
# Partial centring doubles the speed of a hierarchy of short vectors. A long one is more likely a
# smooth function, whose later elements depend so much on the others that it was five times slower.
LONG_VECTOR = 16


@dataclass
class Unconstrained:
    """A task for `run_unconstrained`, and what came of it. Other lists go by moving choice."""

    task: int = LOCATE
    trace: Trace = field(default_factory=Trace)
    staying: list[bool] = field(default_factory=list)  # for each choice of the trace
    alive: bool = False  # whether the density is positive
    # `LOCATE` finds the positions of the trace. A choice may lack either, and has NaN there.
    transformed: list[float] = field(default_factory=list)
    coordinates: list[float] = field(default_factory=list)
    sds: list[float] = field(default_factory=list)  # of the priors that are normal
    # The others go from positions to the density, and to the numbers that a move would hold.
    by_coordinate: list[bool] = field(default_factory=list)
    precisions: list[float] = field(default_factory=list)  # 0 where there is none
    shifts: list[float] = field(default_factory=list)
    position: list[float] = field(default_factory=list)
    held: list[float] = field(default_factory=list)
    log_weight: float = 0.0
    log_prior: float = 0.0  # with the Jacobian
    strayed: int = -1  # the place in the trace where some run has had another address, or ended


@dataclass
class UnconstrainedRun(Run):
    """A run that carries out the task of an `Unconstrained`."""

    unconstrained: Unconstrained = field(default_factory=Unconstrained)
    inputs: list[float] = field(default_factory=list)  # the position, or tokens for it
    made: int = 0  # moving choices so far
    vector: tuple[int, int] = (0, 0)  # the site of the latest to be located, and its first place

    def choose(self, part: int, dist: Distribution) -> Any:
        old, i = self.old, self.expected
        if i == len(old.addresses) or old.addresses[i] != self.address_of(part, dist):
            self.unconstrained.strayed = i
            self.reject()
        self.expected = i + 1
        if not dist.discrete and old.kinds[i] == EDGE:
            value = dist.from_normal(old.coordinates[i])
        elif dist.discrete or self.unconstrained.staying[i] or self.unconstrained.task == LOCATE:
            value = dist.from_number(old.values[i])
            self.log_held += dist.log_density(value)
            if not (dist.discrete or self.unconstrained.staying[i]):
                self.locate(i, dist, value)
        else:
            value = self.place(dist)
        if not self.log_held > -math.inf or kind_of(dist, value) != old.kinds[i]:
            self.reject()
        if self.unconstrained.task == LOCATE and self.expected == len(old.addresses):
            self.reject()  # nothing more is needed
        self.new.values.append(float(value))  # for tabulated queries
        return value

    def locate(self, i: int, dist: Distribution, value: float) -> None:
        bounds, z = dist.bounds(), math.nan
        if bounds is None or dist.smooth_inverse:
            if math.isnan(self.old.coordinates[i]):
                self.old.coordinates[i] = self.coordinate(0, dist, value)
            z = self.old.coordinates[i]
        self.unconstrained.coordinates.append(z)
        self.note_sd(moments(dist)[1] if is_normal(dist) else math.nan)
        self.unconstrained.transformed.append(
            math.nan if bounds is None else unconstrain(value, *bounds)
        )

    def note_sd(self, sd: float) -> None:
        """Of a long vector, only the first element keeps its sd, and so can be partly centred."""
        sds = self.unconstrained.sds
        if self.vector[0] != self.site:
            self.vector = (self.site, len(sds))
        length = len(sds) + 1 - self.vector[1]
        sds.append(sd if length < LONG_VECTOR else math.nan)
        for k in range(1, length if length == LONG_VECTOR else 1):
            sds[-k] = math.nan

    def place(self, dist: Distribution) -> float:
        """The value of the next moving choice, from its position."""
        unconstrained, index, bounds = self.unconstrained, self.made, dist.bounds()
        held = position = self.inputs[index]
        self.made += 1
        if bounds is not None and is_normal(dist) and unconstrained.precisions[index] > 0:
            pseudo = unconstrained.precisions[index], unconstrained.shifts[index]
            transformed, held, log_slope = follow(pseudo, *moments(dist), position)
            value = constrain(transformed, *bounds)[0]
            self.log_held += log_slope - 0.5 * held * held
        elif bounds is None or (dist.smooth_inverse and unconstrained.by_coordinate[index]):
            value = float(dist.from_normal(position))
            self.log_held -= 0.5 * position * position
        else:
            value, log_slope = constrain(position, *bounds)
            self.log_held += dist.log_density(value) + log_slope
            held = value
        if compiled() and unconstrained.task == RECORD:
            recording.add_output(index, held, value)
        else:
            unconstrained.held[index] = held
        return value


def run_unconstrained(model: Model, unconstrained: Unconstrained) -> None:
    """Run a model for a task. This is compiled for each model, apart from the kernel."""
    carry_out(model, UnconstrainedRun(old=unconstrained.trace, unconstrained=unconstrained))


def carry_out(model: Model, run: UnconstrainedRun) -> None:
    intercept(recording.hook)
    unconstrained = run.unconstrained
    taping = unconstrained.task == RECORD
    if compiled():
        recording.begin(taping)
    for index, number in enumerate(unconstrained.position):
        run.inputs.append(recording.new_input(index, number) if taping else number)
    ended = attempt(model.weigh, run) or unconstrained.task == LOCATE
    unconstrained.alive = ended and run.expected == len(unconstrained.trace.addresses)
    if ended and not unconstrained.alive and unconstrained.task != LOCATE:
        unconstrained.strayed = run.expected
    if taping:
        recording.finish(run.new.logw, run.log_held)
    elif unconstrained.task == EVALUATE:
        unconstrained.log_weight, unconstrained.log_prior = run.new.logw, run.log_held
