"""Finds the families of parts whose number varies, by comparing runs of a model.

What is found only shapes proposals. Each is tested by a run, so a wrong reading costs only time.
"""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import Integers
from lazymc.kernels.parts.family import XOR, Column, Family, Step
from lazymc.kernels.parts.ordering import with_order
from lazymc.kernels.parts.scaling import scaled
from lazymc.kernels.parts.table import PartTable
from lazymc.kernels.parts.templates import MOST_COLUMNS, indexed_columns, processes
from lazymc.kernels.parts.tracing import origins_of
from lazymc.kernels.walker import Walker
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, Trace

PRIOR_RUNS, PRIOR_WORK, TRACED_RUNS = 24, 60_000, 5
ALIKE_RUNS = 12  # with the same addresses, the states of chains included, which end the search
LONGEST = 20_000  # choices
MOST_FAMILIES = 64
CORRELATED = 0.5


def find_families(original: Model, model: Model, states: Sequence[Trace]) -> list[Family]:
    """Those of the choices that `model`, which is `original` after any transformation, makes."""
    walker = Walker(model, Rng(0), Run())
    return families_in(original, walker, example_traces(walker, states))


def families_in(original: Model, walker: Walker, traces: Sequence[Trace]) -> list[Family]:
    """Like `find_families`, given the `example_traces` of a walker."""
    by_length = sorted({len(x.addresses): x for x in traces}.items())
    if len(by_length) < 2:
        return []
    picks = np.unique(np.linspace(len(by_length) - 1, 0, TRACED_RUNS).round().astype(int))
    runs = [origins_of(original, by_length[i][1]) for i in picks]
    values = [dict(zip(x.addresses, x.values)) for x in traces]
    extents = [x for column in indexed_columns(runs) if (x := Extent.of(column, values))]
    families = [x for process in processes(runs) for x in with_marks(process, extents, traces)]
    for group in map(disjoint, grouped(extents)):
        families += with_order(
            counted(group, traces, values), [x.extra for x in group], walker, traces
        )
    kept = (scaled(family, traces) for family in families if len(family.columns) <= MOST_COLUMNS)
    return [family for family in kept if family][:MOST_FAMILIES]


def example_traces(walker: Walker, states: Sequence[Trace]) -> list[Trace]:
    """The states, and runs from the prior. Runs that were cut short serve if the rest are alike."""
    traces, cut_short, run = list(states), list[Trace](), walker.run
    run.constraints.longest = min(max(4 * len(x.addresses) for x in states) + 1000, LONGEST)
    while len(traces) < len(states) + PRIOR_RUNS and run.work < PRIOR_WORK:
        seen = traces + cut_short
        if len(seen) >= ALIKE_RUNS and all(is_start_of(x, states[0]) for x in seen):
            return list(states[:1]) if len({len(x.addresses) for x in traces}) == 1 else traces
        walker.hold_nothing()
        run.new = Trace()
        with suppress(Exception):  # a chain will report it, if it is the model's fault
            (traces if walker.evaluate() else cut_short).append(run.new)
        run.work += PRIOR_WORK // (4 * PRIOR_RUNS)
    if len({len(x.addresses) for x in traces}) < 3:
        traces += [x for x in cut_short if len(x.addresses) <= run.constraints.longest]
    run.new = Trace()
    return traces


def is_start_of(trace: Trace, other: Trace) -> bool:
    return trace.addresses == other.addresses[: len(trace.addresses)]


@dataclass
class Extent:
    """How far a column reaches in each trace."""

    column: Column
    lengths: Integers  # one more than its last slot
    dense: bool  # whether no slot before that is ever empty
    extra: int = 0  # the slots that it has beyond the number of parts

    @staticmethod
    def of(column: Column, values: Sequence[dict[int, float]]) -> "Extent | None":
        """None if its length never varies, but for being 0."""
        flat = replace(column, outer=0, stride=1, offset=0, known=[])
        flat.first = column.first = int(not any(flat.address(0, 0, 0) in x for x in values))
        lengths, dense = [], True
        for held in values:
            length = slot = 0
            while slot < length + 8:
                slot += 1
                if flat.address(0, slot - 1, 0) in held:
                    dense, length = dense and slot == length + 1, slot
            lengths.append(length // (column.axes * column.stride))
        return Extent(column, np.array(lengths), dense) if len(set(lengths) - {0}) > 1 else None

    def follows(self, sizes: Integers) -> bool:
        """Whether it could belong to some of the parts of a family with these sizes."""
        within = (self.lengths <= sizes + 1).all() and np.ptp(sizes) > 0
        return bool(within and np.corrcoef(self.lengths, sizes)[0, 1] > CORRELATED)


def grouped(extents: list[Extent]) -> list[list[Extent]]:
    """Columns that grow together. The first of a group has one slot for each part."""
    groups: list[list[Extent]] = []
    for extent in sorted(extents, key=lambda x: (not x.dense, x.lengths.sum())):
        for group in groups:
            extras = extent.lengths - group[0].lengths
            extra = int(np.median(extras))
            if extent.dense and 0 <= extra <= 2 and np.mean(extras == extra) > 0.8:
                group.append(replace(extent, extra=extra))
                break
            if not extent.dense and extent.follows(group[0].lengths):
                extent.column.first = group[0].column.first
                group.append(extent)
                break
        else:
            groups += [[extent]] * extent.dense
    return groups


def disjoint(group: list[Extent]) -> list[Extent]:
    """Without the columns that cross an earlier one, as the rows and columns of a matrix do."""
    size, taken, kept = int(group[0].lengths.max()), set[int](), []
    for extent in group:
        addresses = {extent.column.address(0, slot, size) for slot in range(size)}
        if taken.isdisjoint(addresses):
            taken |= addresses
            kept.append(extent)
    return kept


def counted(group: list[Extent], traces: Sequence[Trace], values: list[dict[int, float]]) -> Family:
    """The family of a group, with the choice that counts its parts or the flags that end them."""
    sizes = group[0].lengths
    for extent in group:
        column = extent.column
        if column.discrete and extent.extra == 1:
            slots = (((x, slot) for slot in range(size)) for x, size in zip(values, sizes))
            flags = {x.get(column.address(0, slot, 0)) for run in slots for x, slot in run} - {None}
            column.constant = (flags.pop() or 0.0) if len(flags) == 1 else math.nan
    count: list[Step] = []
    own = {x.column.address(0, 0, 0) for x in group}  # a first flag counts to 1
    for address, kind in zip(traces[0].addresses, traces[0].kinds):
        if kind == DISCRETE and not count and address not in own:
            extras = np.array([x.get(address, math.nan) for x in values]) - sizes
            count = [(XOR, address)] * bool(np.mean(extras == extras[0]) > 0.8)
    smooth = [j for j, x in enumerate(group) if x.dense and math.isnan(x.column.constant)]
    return Family([x.column for x in group], smooth, count)


def with_marks(process: Family, extents: list[Extent], traces: Sequence[Trace]) -> list[Family]:
    """A process with the columns that go by the rank of its points, which leave `extents`.

    Such a column may have a value for each point, or one before the first and one after each.
    """
    table = PartTable()
    sizes = np.array([table.size if table.read(process, x) else 0 for x in traces])
    marks = [x for x in extents if x.follows(sizes)]
    extents[:] = [x for x in extents if not any(x is mark for mark in marks)]
    families = []
    for lead in range(2 if marks else 1):
        ranked = [replace(x.column, ranked=True, first=x.column.first + lead) for x in marks]
        columns = copy.deepcopy(process.columns + ranked)
        families.append(replace(process, columns=columns, smooth=list(range(len(columns)))))
    return families
