"""Finds the groups under which the joint density of a run does not change.

For each number of parts that the columns suggest, it tries sets of ways to move the columns. Where
the sets are many, each way is first tried alone, with the other columns made constant. Their own
moves then change nothing, so a way that changes the density belongs to no symmetry.

A *near* symmetry changes only the priors of the choices that it moves.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lazymc.deferred import dataclass
from lazymc.inference.symmetries.evaluation import same_density
from lazymc.inference.symmetries.groups import (
    Action,
    Axis,
    Flips,
    Group,
    Labels,
    Permutations,
    Reflection,
    Table,
    columns_of,
)
from lazymc.inference.symmetries.neighbours import Density, Neighbours

FEW_WAYS = 4  # every set of so many is tried
MOST_SETS = 64  # that are tried for one number of parts
LONGEST_STRIDE = 3  # between the columns that are stacked, among those of one family
MOST_RIVALS = 8
WITNESSES = 4  # draws with other labels

Way = tuple[Action, ...]  # to move one column, or one stack of them
MakeGroup = Callable[[tuple[Any, ...]], Group]


@dataclass
class Search:
    """For the symmetries of one draw."""

    near: Neighbours
    draw: Table
    density: Density
    holds: Callable[[Group], bool]  # a closer look at a group that has passed at this draw

    def __post_init__(self) -> None:
        self.columns = self.near.columns
        self.found: list[Group] = []
        self.nearly: list[list[Group]] = []  # for each set of parts, the ways that might move them
        self.idle: list[Group] = []  # which move only choices on which nothing else depends
        self.shapes = {number: column.shape for number, column in self.columns.items()}
        self.centres = {n: x for n, c in self.columns.items() if (x := c.centre) is not None}
        by_family = defaultdict(list)
        for number, column in self.columns.items():
            by_family[column.prior.family, column.prior.bounds(), self.shapes[number]].append(
                number
            )
        self.alike = {number: like for like in by_family.values() for number in like}

    def groups(self) -> list[Group]:
        lengths = {n for shape in self.shapes.values() for n in shape}
        lengths |= {len(column.labels) for column in self.columns.values()}
        counts = {2, *lengths, *(n - 1 for n in lengths), *map(len, self.alike.values())}
        for count in sorted((n for n in counts if n > 1), reverse=True):
            axes = [x for x in self.axes(count) if self.centres.get(x.columns[0]) == 0]
            self.try_ways(Flips, count, [(axis,) for axis in axes], [()])
            self.try_ways(
                lambda actions, count=count: Permutations(actions, count),  # type: ignore[misc]
                count,
                list(self.ways(count)),
                self.labellings(count),
            )
        return self.found

    # --- Candidates ------------------------------------------------------------------------------

    def axes(self, count: int) -> Iterator[Axis]:
        """One item at either end may be no part, as a background or a reference is not."""
        for number, shape in self.shapes.items():
            for spare, first in ((0, 0), (1, 1), (1, 0)):
                fitting = [i for i, length in enumerate(shape) if length == count + spare]
                for axes in (*itertools.combinations(fitting, 2), *zip(fitting)):
                    yield Axis((number,), shape, axes, spare, first)

    def stacks(self, count: int) -> Iterator[Axis]:
        """Evenly spaced columns of one family, as `a` and `b` have if drawn in turn."""
        for number, like in self.alike.items():
            for stride in range(1, LONGEST_STRIDE + 1):
                stack = tuple(like[like.index(number) :: stride][:count])
                if len(stack) == count:
                    yield Axis(stack, (count, *self.shapes[number]), (0,))

    def ways(self, count: int) -> Iterator[Way]:
        mirrors = {n: Reflection((n,), x) for n, x in self.centres.items() if count == 2}
        yield from zip(mirrors.values())
        for axis in (*self.axes(count), *self.stacks(count)):
            yield (axis,)
            if not axis.spare and all(self.centres.get(n) and n in mirrors for n in axis.columns):
                yield (axis, *(mirrors[n] for n in axis.columns))  # as chances of state 1 need

    def labellings(self, count: int) -> list[Way]:
        """Sets of the discrete columns that could name the parts, the empty one first."""
        ways: list[Way] = [
            (Labels((number,), column.labels[first]),)
            for number, column in self.columns.items()
            for spare, first in ((0, 0), (1, 1), (1, 0))
            if len(column.labels) == count + spare
        ]
        return [(), *some_sets(ways, 2**FEW_WAYS)]

    # --- Trials ----------------------------------------------------------------------------------

    def try_ways(self, make: MakeGroup, count: int, ways: list[Way], labels: list[Way]) -> None:
        ways = [way for way in ways if not self.is_covered(make(way))]
        whole = [x for x in ways if isinstance(x[0], Axis) and not (x[0].spare or x[1:])]
        while len(ways) > FEW_WAYS:
            ways, before = self.screened(make, count, ways, labels), len(ways)
            if len(ways) == before:
                break
        # Constant columns can hide a symmetry, by making ties that `argmin` breaks by order.
        sets = [(), *some_sets(ways, MOST_SETS), *some_sets(whole, 1)]
        joined = dict.fromkeys(x + labelling for x in sets for labelling in labels if x + labelling)
        groups = [make(actions) for actions in sorted(joined, key=len)]
        found = self.near.densities([self.moved(self.draw, group, count) for group in groups])
        known = len(self.found) + len(self.idle)
        for exactly in (True, False):
            for group, density in zip(groups, found):
                if keeps(group, self.density, density, exactly):
                    self.consider(group, count, exactly)
        if 2 ** len(ways) > MOST_SETS and len(self.found) + len(self.idle) > known:
            self.try_ways(make, count, ways, labels)  # the sets of those left may now be few

    def consider(self, group: Group, count: int, exactly: bool) -> None:
        if self.is_covered(group) or self.is_implied(group):
            return
        if self.is_idle(group):
            self.idle += [group] if exactly else []
        elif self.is_coincidence(group, count, exactly):
            return
        elif exactly:
            self.found += [group] if self.holds(group) else []
        elif rivals := next((x for x in self.nearly if columns_of(x[0]) & columns_of(group)), []):
            if type(rivals[0]) is type(group) and rivals[0].count(self.draw) == count:
                rivals += [group][: MOST_RIVALS - len(rivals)]
        else:
            self.nearly.append([group])

    def is_covered(self, group: Group) -> bool:
        """Whether a known group permutes some of the same parts, or an idle one has some signs."""
        if group.is_sign:
            return any(x.is_sign and columns_of(x) & columns_of(group) for x in self.idle)
        known = (x for x in (*self.found, *self.idle) if not x.is_sign)
        return any(places(x) & places(group) for x in known)

    def is_implied(self, group: Group) -> bool:
        signed = {number for x in self.found if x.is_sign for number in columns_of(x)}
        return group.is_sign and columns_of(group) <= signed

    def is_idle(self, group: Group) -> bool:
        own = columns_of(group)
        others = [
            self.draw
            | {n: np.full_like(self.draw[n], self.columns[n].prior.from_normal(z)) for n in own}
            for z in (-1.0, 0.5)
        ]
        return all(keeps(group, self.density, x, False) for x in self.near.densities(others))

    def is_coincidence(self, group: Group, count: int, exactly: bool) -> bool:
        """Whether it fails with other labels. Shares alone can swap while clusters are as large."""
        rng, draws = np.random.default_rng(0), []
        discrete = [n for n, column in self.columns.items() if column.prior.discrete]
        for _ in range(WITNESSES if discrete else 0):
            draws.append(draw := dict(self.draw))
            for number in discrete:
                values = draw[number]
                replaced = rng.random(values.shape) < 0.5
                draw[number] = np.where(replaced, rng.choice(values[0]), values)
        found = self.near.densities([*draws, *(self.moved(x, group, count) for x in draws)])
        pairs = zip(found, found[len(draws) :])
        return not all(math.isnan(x.log_joint) or keeps(group, x, y, exactly) for x, y in pairs)

    def moved(self, table: Table, group: Group, count: int) -> Table:
        element: Any = group.example(count)
        return group.applied(table, element)

    def screened(
        self, make: MakeGroup, count: int, ways: list[Way], labels: list[Way]
    ) -> list[Way]:
        """The ways that are not ruled out when the columns of the others are constant."""
        constant = {
            number: np.full_like(self.draw[number], self.constant(number))
            for number in columns_of(make(sum(ways, ())))
        }
        tables, starts, trials = list[Table](), {}, []
        for way in ways:
            start = self.draw | constant | {n: self.draw[n] for n in way[0].columns}
            if way[0].columns not in starts:
                starts[way[0].columns] = len(tables)
                tables.append(start)
            for group in (make(way + labelling) for labelling in labels):
                trials.append((way, group, starts[way[0].columns], len(tables)))
                tables.append(self.moved(start, group, count))
        found = self.near.densities(tables)
        passed = (
            way
            for way, group, i, j in trials
            if math.isnan(found[i].log_joint)
            or any(keeps(group, found[i], found[j], exactly) for exactly in (True, False))
        )
        return list(dict.fromkeys(passed))

    def constant(self, number: int) -> float:
        """A value for a whole column, which no way of moving it would change."""
        centre = self.centres.get(number)
        return float(self.draw[self.alike[number][0]][0, 0]) if centre is None else centre


def keeps(group: Group, before: Density, after: Density, exactly: bool) -> bool:
    """Whether an element kept the density; or unless `exactly`, all but its own columns' priors."""
    own = () if exactly else columns_of(group)
    return bool(same_density(before.without(own), after.without(own)))


def places(group: Group) -> set[tuple[int, int]]:
    """Each column that a group permutes, with the axis; or with -1 for its labels or its stack."""
    return {
        (column, axis)
        for x in group.actions
        if not isinstance(x, Reflection)
        for column in x.columns
        for axis in (x.axes if isinstance(x, Axis) and len(x.columns) == 1 else (-1,))
    }


def some_sets(ways: list[Way], most: int) -> list[Way]:
    """The actions of sets of ways that share no column: small sets, and nearly full ones."""
    found: dict[Way, None] = {}
    subsets = (x for n in range(len(ways)) for x in itertools.combinations(ways, n))
    for few in itertools.islice(subsets, most):
        for chosen in ([way for way in ways if way not in few], few):
            actions, taken = list[Action](), set[int]()
            for way in chosen:
                if taken.isdisjoint(way[0].columns):
                    actions += way
                    taken.update(way[0].columns)
            found[tuple(actions)] = None
    return [actions for actions in found if actions][:most]
