"""The log density on a chart, with its gradient.

A tape is recorded once, and again only when another choice has changed or one of its guards fails.
Where there can be no tape, the gradient comes from differences.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazymc.compiler.hashing import mix, with_number
from lazymc.compiler.primitives import compiled, outlined, survives, transient
from lazymc.compiler.signatures import Linked
from lazymc.errors import quote
from lazymc.language.trace import CONTINUOUS, EDGE, Trace, label_of
from lazymc.transforms.gradients import replay, storage
from lazymc.transforms.gradients.chart import EVALUATE, LOCATE, RECORD, Chart
from lazymc.transforms.gradients.guides import NO_GUIDE, Guide, position_of
from lazymc.transforms.gradients.linking import natively, runner_for
from lazymc.transforms.gradients.schedule import arrange
from lazymc.transforms.gradients.storage import counters

POSITIVE, ZERO, BROKEN = range(3)  # what a density is; a broken one overflowed or raised
RECORDING_COST = 20  # in runs
RELATIVE_STEP = 6e-6  # the cube root of the precision, which is best for a central difference


@dataclass
class Density:
    """Set the position, call `evaluate`, and read the results here and in the chart."""

    runner: Callable[[Chart], None] = print  # `use_chart`, given the model
    taped: bool = True  # until it turns out that the model can have no tape
    by_differences: bool = True  # in that case
    raising: int = BROKEN  # the density where the model raises; compiled code cannot tell what
    chart: Chart = field(default_factory=Chart)
    left_out: dict[int, int] = field(default_factory=dict)  # a set: labels that stay as they are
    beta: float = 1.0
    widest: int = 8  # the columns that squares may be compressed to; each slows the recording
    key: int = 0  # a hash of all but the position
    outcome: int = ZERO
    gradient: list[float] = field(default_factory=list)
    path: int = 0  # a hash of the last tape
    size: int = 0  # the numbers that it works on
    recordings: int = 0
    runs: int = 0  # the work so far; a gradient counts as one run of the model

    def locate(self, trace: Trace) -> bool:
        """Go on from a trace, and find its positions. Says whether that could be done."""
        chart = self.chart
        chart.trace = trace
        chart.staying[:] = [
            kind != CONTINUOUS or label_of(trace, i) in self.left_out
            for i, kind in enumerate(trace.kinds)
        ]
        chart.stretched.clear()
        chart.coordinates.clear()
        chart.sds.clear()
        return self.carry_out(LOCATE) == POSITIVE

    @outlined
    def read(self, by_coordinate: list[bool], guides: list[Guide]) -> None:
        """Say how each moving choice of the trace is read, and move to its position."""
        chart, trace = self.chart, self.chart.trace
        chart.by_coordinate[:] = by_coordinate
        chart.precisions[:], chart.pulls[:] = [x[0] for x in guides], [x[1] for x in guides]
        chart.position.clear()
        key = self.widest + 1
        for k, guide in enumerate(guides):
            x, z = chart.stretched[k], chart.coordinates[k]
            if guide[0] > 0:
                z = position_of(guide, x, z, chart.sds[k])
            chart.position.append(z if by_coordinate[k] else x)
            key = mix(with_number(with_number(key, guide[0]), guide[1]), 2 * by_coordinate[k])
        chart.held[:] = self.gradient[:] = chart.position
        for i, kind in enumerate(trace.kinds):
            key = mix(key, trace.addresses[i])
            if chart.staying[i]:
                number = trace.values[i] if kind != EDGE else trace.coordinates[i]
                key = mix(with_number(key, number), kind)
        self.key = key | 1

    def read_plainly(self) -> None:
        """By coordinate, wherever a choice has one."""
        by_coordinate = [z == z for z in self.chart.coordinates]
        self.read(by_coordinate, [NO_GUIDE] * len(by_coordinate))

    @property
    def log_density(self) -> float:
        return self.beta * self.chart.log_weight + self.chart.log_prior

    def carry_out(self, task: int) -> int:
        self.chart.task = task
        if not transient(survives, self.runner, self.chart):
            return self.raising
        return POSITIVE if self.chart.alive else ZERO

    @outlined
    def evaluate(self) -> None:
        chart, self.outcome = self.chart, BROKEN
        if self.taped and compiled():
            gradient, held = np.zeros(len(self.gradient)), np.zeros(len(self.gradient))
            self.replay(np.array(chart.position), gradient, held)
            self.gradient[:], chart.held[:] = gradient.tolist(), held.tolist()
        elif not compiled() and self.taped and isinstance(self.runner, Linked):
            natively(self.runner, Density.evaluate, self)  # in a step that CPython repeats
        else:
            self.taped = False
        if self.by_differences and not self.taped:
            self.take_differences()

    def evaluate_into(self, position: Any, gradient: Any, held: Any) -> None:
        """The same with arrays, which is quicker."""
        if self.taped and compiled():
            self.replay(position, gradient, held)
        else:
            self.chart.position[:] = position.tolist()
            self.evaluate()
            gradient[:], held[:] = self.gradient, self.chart.held

    @outlined
    def replay(self, position: Any, gradient: Any, held: Any) -> None:
        chart, holds = self.chart, False
        if counters()[storage.KEY] == self.key:
            chart.log_weight, chart.log_prior, holds = replay.forwards(position)
        self.outcome = POSITIVE if holds else self.record(position)
        if self.outcome != POSITIVE:
            self.runs += 1
            return
        if not holds:
            chart.log_weight, chart.log_prior, _ = replay.forwards(position)
        self.outcome = POSITIVE if math.isfinite(self.log_density) else BROKEN
        replay.backwards(self.beta, gradient, held)
        # Chains share a thread's tape, so this counts the recordings that a chain alone would need.
        path, self.size = counters()[storage.PATH] ^ self.key, counters()[storage.SIZE]
        self.runs += 1 if path == self.path else RECORDING_COST
        self.path, self.recordings = path, self.recordings + int(path != self.path)

    def record(self, position: Any) -> int:
        self.chart.position[:] = position.tolist()
        outcome = self.carry_out(RECORD)
        settings = len(self.gradient), self.key, self.widest
        if outcome == POSITIVE and not transient(survives, arrange, *settings):
            outcome = BROKEN
        self.taped = not counters()[storage.REFUSED]
        return outcome

    def take_differences(self) -> None:
        """Beside a wall a derivative is taken as 0. NUTS is right with any force field."""
        position = self.chart.position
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


def record_or_abandon(density: Density) -> None:
    density.chart.task = RECORD
    density.runner(density.chart)


def obstacle_to_gradients(model: Any, trace: Trace) -> str:
    """What keeps a compiled model from having a tape at a trace, if anything. Not compiled."""
    density = Density(runner_for(model), by_differences=False)
    if density.locate(trace):
        density.read_plainly()
        density.evaluate()
    if density.taped:
        return ""
    position = natively(density.runner, record_or_abandon, density)
    reason = "this has no derivative, as it calls into CPython, or it makes the tape too long"
    return quote(*position, reason) if position else "The tape would be too long."
