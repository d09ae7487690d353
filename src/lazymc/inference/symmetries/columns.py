"""Groups the choices of a run into *columns*: those that one call of `sample` in the source makes.

A column has a shape, with an axis for each loop around the call and for each axis of its result.
"""

import itertools
import math
import sys
from collections.abc import Sequence
from dataclasses import field
from types import CodeType, FrameType
from typing import Any

from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.inference.results.replay import Replay
from lazymc.kernels.gibbs.sites import support_of
from lazymc.language.model import Model
from lazymc.language.ownership import force
from lazymc.language.source_pass import INDEX

# Delayed code has the same column whoever forces it.
ROOTS = (Model.value.__code__, force.__code__)

Path = tuple[tuple[CodeType, int], ...]  # the calls in progress, as code and instruction
Context = tuple[Path, tuple[int, ...]]  # with the counters of the loops around them


@dataclass
class Column:
    """What one run shows of a column. Its prior is that of its first choice."""

    prior: Distribution
    element: tuple[int, ...]  # the shape of the first call's choices
    counters: tuple[int, ...]  # of the loops, at that call
    calls: int = 0
    periods: dict[int, int] = field(default_factory=dict)  # the calls before each counter changed
    positions: list[int] = field(default_factory=list)  # of its choices in the run
    addresses: list[int] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        """With no axis of length 1. Loops or arrays of uneven length make a single axis."""
        ends = sorted({1, self.calls, *self.periods.values()}, reverse=True)
        shape = (*(outer // inner for outer, inner in itertools.pairwise(ends)), *self.element)
        if math.prod(shape) != len(self.positions):
            shape = (len(self.positions),)
        return tuple(length for length in shape if length != 1)

    @property
    def centre(self) -> float | None:
        """The point about which a reflection keeps a continuous support, if there is one."""
        if self.prior.discrete:
            return None
        low, high = self.prior.bounds() or (-math.inf, math.inf)
        if math.isfinite(low) != math.isfinite(high):
            return None
        return (low + high) / 2 if math.isfinite(low) else 0.0

    @property
    def labels(self) -> range:
        """The values of a discrete choice, if they are few."""
        low, count = support_of(self.prior)
        return range(low, low + count)


class Survey(Replay):
    """A replay that finds the columns. It weighs nothing, and ends at the last choice."""

    def __init__(self, choices: Sequence[float]) -> None:
        super().__init__(choices)
        self.columns: dict[tuple[Path, int], Column] = {}  # by path and family
        self.outer: dict[FrameType, Context] = {}  # where each frame was called from
        self.priors: list[Distribution] = []

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        pass

    def choose(self, part: int, dist: Distribution) -> Any:
        value = super().choose(part, dist)
        self.priors.append(dist)
        return value

    def sample(self, address: int, dist: Distribution, size: Any, name: str | None) -> Any:
        first = len(self.priors)
        value = super().sample(address, dist, size, name)
        path, counters = self.context(sys._getframe(2))  # the caller of `sample_at`
        count, shape = len(self.priors) - first, getattr(value, "shape", ())
        for position, prior in enumerate(self.priors[first:], first):
            if (column := self.columns.get((path, prior.family))) is None:
                element = shape if math.prod(shape) == count else (count,)
                column = self.columns[path, prior.family] = Column(prior, element, counters)
            column.positions.append(position)
            column.addresses.append(self.new.addresses[position])
        for family in {prior.family for prior in self.priors[first:]}:
            column = self.columns[path, family]
            for i, (old, new) in enumerate(zip(column.counters, counters)):
                if old != new:
                    column.periods.setdefault(i, column.calls)
            column.calls += 1
        if len(self.priors) == len(self.choices):
            self.reject()
        return value

    def context(self, frame: FrameType) -> Context:
        """Where a frame stands. A recursive call counts as the outermost one."""
        frames = [frame]
        while frames[-1] not in self.outer:
            caller = frames[-1].f_back
            if caller is None or caller.f_code in ROOTS:
                self.outer[frames[-1]] = ((), ())
            else:
                frames.append(caller)
        path, counters = self.outer[frames[-1]]
        for each in reversed(frames):
            path, counters = self.outer.setdefault(each, (path, counters))
            codes = [code for code, _ in path]
            depth = codes.index(each.f_code) if each.f_code in codes else len(path)
            own = tuple(x for name, x in each.f_locals.items() if name.startswith(INDEX))
            counters = (counters if depth == len(path) else ()) + own
            path = (*path[:depth], (each.f_code, each.f_lasti))
        return path, counters


@dataclass
class Numbering:
    """Numbers for the columns, which last from run to run."""

    by_address: dict[int, int] = field(default_factory=dict)
    by_place: dict[str, int] = field(default_factory=dict)

    def survey(self, model: Model, choices: Sequence[float]) -> dict[int, Column]:
        """The columns of the run that makes some choices, by number."""
        run, columns = Survey(choices), {}
        run.play_part(model)
        run.outer.clear()  # its frames hold the run
        for (path, family), column in run.columns.items():
            calls = [(code.co_qualname, code.co_firstlineno, at) for code, at in path]
            place = repr((calls, family))
            while (number := self.by_place.setdefault(place, len(self.by_place))) in columns:
                place += "'"  # as for two lambdas on one line
            self.by_address |= dict.fromkeys(column.addresses, number)
            columns[number] = column
        return columns
