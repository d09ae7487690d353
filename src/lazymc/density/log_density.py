"""The log density on unconstrained space, with its gradient.

A tape is recorded once, and again only when another choice has changed or one of its guards fails.
Where there can be no tape, the gradient comes from differences.
"""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from lazymc.autodiff import replay, storage
from lazymc.autodiff.listing import Listing
from lazymc.autodiff.schedule import arrange
from lazymc.autodiff.storage import counters
from lazymc.compiler.hashing import mix, with_number
from lazymc.compiler.primitives import compiled, outlined, seldom, survives, transient
from lazymc.compiler.signatures import Linked
from lazymc.deferred import dataclass
from lazymc.density.linking import natively, runner_for
from lazymc.density.partial_centring import NO_PSEUDO_OBSERVATION, PseudoObservation, position_of
from lazymc.density.unconstrain import EVALUATE, LOCATE, RECORD, Unconstrained
from lazymc.errors import quote
from lazymc.language.trace import CONTINUOUS, EDGE, Trace, label_of

# What a density is. A broken one overflowed or raised. For one that is beyond, see `reflecting`.
POSITIVE, ZERO, BROKEN, BEYOND = range(4)
RECORDING_COST = 20  # in runs
RELATIVE_STEP = 6e-6  # the cube root of the precision, which is best for a central difference
NO_SCHEDULE = (
    "The tape would be too long, or the weight depends on the steps of a `solve_ivp` that has no "
    "`t_eval`."
)


@dataclass
class LogDensity:
    """Set the position, call `evaluate`, and read the results here and in `unconstrained`."""

    runner: Callable[[Unconstrained], None] = print  # `use_chart`, given the model
    taped: bool = True  # until it turns out that the model can have no tape
    by_differences: bool = True  # in that case
    raising: int = BROKEN  # the density where the model raises; compiled code cannot tell what
    unconstrained: Unconstrained = field(default_factory=Unconstrained)
    left_out: dict[int, int] = field(default_factory=dict)  # a set: labels that stay as they are
    beta: float = 1.0
    widest: int = 8  # the columns that squares may be compressed to; each slows the recording
    key: int = 0  # a hash of all but the position
    outcome: int = ZERO
    gradient: list[float] = field(default_factory=list)
    # While `reflecting`, the last tape gives a density beyond a boundary, and the normal to that.
    reflecting: bool = False
    confined: bool = False  # whether every guard is then taken for a boundary
    normal: list[float] = field(default_factory=list)
    tapes: int = 0  # counts the times that the tape was replaced
    path: int = 0  # a hash of the last tape
    size: int = 0  # the numbers that it works on
    recordings: int = 0
    runs: int = 0  # the work so far; a replay of the tape counts as one run

    def locate(self, trace: Trace) -> bool:
        """Go on from a trace, and find its positions. Says whether that could be done."""
        unconstrained = self.unconstrained
        unconstrained.trace = trace
        unconstrained.staying[:] = [
            kind != CONTINUOUS or label_of(trace, i) in self.left_out
            for i, kind in enumerate(trace.kinds)
        ]
        unconstrained.transformed.clear()
        unconstrained.coordinates.clear()
        unconstrained.sds.clear()
        return self.carry_out(LOCATE) == POSITIVE

    @outlined
    def read(self, by_coordinate: list[bool], pseudos: list[PseudoObservation]) -> None:
        """Say how each moving choice of the trace is read, and move to its position."""
        unconstrained, trace = self.unconstrained, self.unconstrained.trace
        unconstrained.by_coordinate[:] = by_coordinate
        unconstrained.precisions[:] = [x[0] for x in pseudos]
        unconstrained.shifts[:] = [x[1] for x in pseudos]
        unconstrained.position.clear()
        key = self.widest + 1
        for k, pseudo in enumerate(pseudos):
            x, z = unconstrained.transformed[k], unconstrained.coordinates[k]
            if pseudo[0] > 0:
                z = position_of(pseudo, x, z, unconstrained.sds[k])
            unconstrained.position.append(z if by_coordinate[k] else x)
            key = mix(with_number(with_number(key, pseudo[0]), pseudo[1]), 2 * by_coordinate[k])
        unconstrained.held[:] = self.gradient[:] = unconstrained.position
        for i, kind in enumerate(trace.kinds):
            key = mix(key, trace.addresses[i])
            if unconstrained.staying[i]:
                number = trace.values[i] if kind != EDGE else trace.coordinates[i]
                key = mix(with_number(key, number), kind)
        self.key = key | 1

    def read_plainly(self) -> None:
        """By coordinate, wherever a choice has one."""
        by_coordinate = [z == z for z in self.unconstrained.coordinates]
        self.read(by_coordinate, [NO_PSEUDO_OBSERVATION] * len(by_coordinate))

    @property
    def log_density(self) -> float:
        return self.beta * self.unconstrained.log_weight + self.unconstrained.log_prior

    def carry_out(self, task: int) -> int:
        self.unconstrained.task = task
        if not transient(survives, self.runner, self.unconstrained):
            return self.raising
        return POSITIVE if self.unconstrained.alive else ZERO

    @outlined
    def evaluate(self) -> None:
        unconstrained, self.outcome = self.unconstrained, BROKEN
        if self.taped and compiled():
            gradient, held = np.zeros(len(self.gradient)), np.zeros(len(self.gradient))
            self.replay(np.array(unconstrained.position), gradient, held)
            self.gradient[:], unconstrained.held[:] = gradient.tolist(), held.tolist()
        elif not compiled() and self.taped and isinstance(self.runner, Linked):
            natively(self.runner, LogDensity.evaluate, self)  # in a step that CPython repeats
        else:
            self.taped = False
        if self.by_differences and not self.taped:
            self.take_differences()

    def evaluate_into(self, position: Any, gradient: Any, held: Any) -> None:
        """The same with arrays, which is quicker."""
        if self.taped and compiled():
            self.replay(position, gradient, held)
        else:
            self.unconstrained.position[:] = position.tolist()
            self.evaluate()
            gradient[:], held[:] = self.gradient, self.unconstrained.held

    @outlined
    def replay(self, position: Any, gradient: Any, held: Any) -> None:
        unconstrained, holds = self.unconstrained, False
        known = counters()[storage.KEY] == self.key
        if known:
            unconstrained.log_weight, unconstrained.log_prior, holds = replay.forwards(position)
        reflecting = known and self.reflecting
        self.outcome = POSITIVE if holds else ZERO
        if not (holds or (reflecting and self.confined)):
            self.outcome = ZERO if reflecting and self.is_dead(position) else self.record(position)
        if self.outcome == ZERO and reflecting and math.isfinite(self.log_density):
            self.look_beyond(gradient, held)
        if self.outcome != POSITIVE:
            self.runs += 1
            return
        if not holds:
            unconstrained.log_weight, unconstrained.log_prior, _ = replay.forwards(position)
        self.outcome = POSITIVE if math.isfinite(self.log_density) else BROKEN
        replay.backwards(self.beta, gradient, held, False)
        # Chains share a thread's tape, so this counts the recordings that a chain alone would need.
        path, self.size = counters()[storage.PATH] ^ self.key, counters()[storage.SIZE]
        self.runs += 1 if path == self.path else RECORDING_COST
        self.path, self.recordings = path, self.recordings + int(path != self.path)

    @seldom
    def is_dead(self, position: Any) -> bool:
        """Whether the density is zero, which a plain run shows far sooner than a recording."""
        unconstrained = self.unconstrained
        totals = unconstrained.log_weight, unconstrained.log_prior
        unconstrained.position[:] = position.tolist()
        outcome = self.carry_out(EVALUATE)
        unconstrained.log_weight, unconstrained.log_prior = totals
        return outcome == ZERO

    @seldom
    def look_beyond(self, gradient: Any, held: Any) -> None:
        replay.backwards(0.0, gradient, held, True)
        self.outcome, self.normal[:] = BEYOND, gradient.tolist()
        replay.backwards(self.beta, gradient, held, False)

    def record(self, position: Any) -> int:
        self.unconstrained.position[:] = position.tolist()
        outcome = self.carry_out(RECORD)
        settings = len(self.gradient), self.key, self.widest
        if outcome == POSITIVE and not transient(survives, arrange, *settings):
            outcome = BROKEN
        self.taped = not counters()[storage.REFUSED]
        self.tapes += int(outcome == POSITIVE)
        return outcome

    def take_differences(self) -> None:
        """Beside a wall a derivative is taken as 0. NUTS is right with any force field."""
        position = self.unconstrained.position
        for i in range(len(position)):
            x, rise = position[i], 0.0
            step = RELATIVE_STEP * max(abs(x), 1.0)
            for side in (1.0, -1.0):
                position[i] = x + side * step
                rise += side * (
                    self.log_density if self.carry_out(EVALUATE) == POSITIVE else math.nan
                )
            position[i] = x
            self.gradient[i] = rise / (2 * step) if math.isfinite(rise) else 0.0
        self.outcome = self.carry_out(EVALUATE)
        self.runs += 2 * len(position) + 1


def record_or_abandon(density: LogDensity) -> None:
    density.unconstrained.task = RECORD
    density.runner(density.unconstrained)


@dataclass
class Inspection:
    density: LogDensity
    listing: Listing = field(default_factory=Listing)


def evaluate_and_list(inspection: Inspection) -> None:
    density = inspection.density
    density.evaluate()
    if density.taped and density.outcome == POSITIVE:
        inspection.listing.fill(len(density.gradient), len(density.unconstrained.held))


def listing_of(density: LogDensity) -> Listing:
    """The verified schedule of a compiled model at a position; empty if it has none there."""
    natively(density.runner, evaluate_and_list, inspection := Inspection(density))
    inspection.listing.verify()
    return inspection.listing


def tape_at(model: Any, trace: Trace) -> Listing | str:
    """A compiled model's schedule at a trace, or what keeps it from having one. Not compiled."""
    density, listing = LogDensity(runner_for(model), by_differences=False), Listing()
    if density.locate(trace):
        density.read_plainly()
        listing = listing_of(density)
    if density.taped:
        return listing
    position = natively(density.runner, record_or_abandon, density)
    reason = "this has no derivative, as it calls into CPython, or it makes the tape too long"
    return quote(*position, reason) if position else NO_SCHEDULE
