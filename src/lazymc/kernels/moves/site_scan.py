"""Single-site Metropolis in a scan over the trace, with a step size for each choice."""

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.step_size import LARGEST_LOG, RobbinsMonro
from lazymc.kernels.adaptation.warmup_draws import PooledDraws
from lazymc.kernels.moves.one_site import regrow, shift_coordinate, shift_value
from lazymc.kernels.moves.relabel import exchange
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.trace import DISCRETE, Trace, label_of

TITLES = (
    "one value",
    "one choice, holding values",
    "one choice, holding coordinates",
    "regrow",
    "exchange",
)
VALUE, AMONG_VALUES, AMONG_COORDINATES, REGROW, EXCHANGE = range(5)
WAYS = len(TITLES)
ACCEPTANCE = 0.36
COMMON_SHARE = 0.1  # an address in fewer of the states goes by its label
MOST_ROWS, MOST_GROUPS = 1200, 64
SMALL_GROUP, MOST_OWN_GROUPS = 5, 24


def first_sizes() -> RobbinsMonro:
    return RobbinsMonro([0.0] * 2 * WAYS, [0] * 2 * WAYS)


@dataclass
class SiteScan:
    """Visits each position in turn, and moves the choice there in one of `WAYS` ways, or not.

    The position never depends on the trace, and the odds of each way depend only on the address
    and label found there, which the move keeps. So no correction for the number of choices arises.

    A choice has a row, which holds its step sizes: that of its address, or else of its label, or
    else row 0 if it is continuous and 1 if discrete. Rows form groups, which hold the odds.
    """

    rows: dict[int, int] = field(default_factory=dict)  # by address, and by negated label
    groups: list[int] = field(default_factory=lambda: [0, 1])  # by row
    sizes: RobbinsMonro = field(default_factory=first_sizes)  # by row and way
    visits: list[int] = field(default_factory=lambda: [0, 0])  # by group
    span: int = 1  # the usual length of a trace
    cursor: int = 0
    turns: int = 0

    def next_position(self, rng: Rng) -> int:
        """Each position of the span, and then one beyond it."""
        self.turns += 1
        self.cursor += 1
        if self.cursor <= self.span:
            return self.cursor - 1
        self.cursor = 0
        return self.span + int((1 + self.span / 8) * (1 / rng.uniform() - 1) % 1e9)

    def row_of(self, trace: Trace, position: int) -> int:
        row = self.rows.get(trace.addresses[position], -1)
        if row < 0:
            row = self.rows.get(~label_of(trace, position), int(trace.kinds[position] == DISCRETE))
        return row

    def reach(self, trace: Trace, position: int) -> float:
        """The size of step that suits the coordinate of a continuous choice."""
        return math.exp(self.sizes.logs[self.row_of(trace, position) * WAYS + AMONG_VALUES])

    def pick(self, row: int, odds: list[float], rng: Rng) -> int:
        """A way to move a choice, numbered among those of all groups; or -1 to pass it by."""
        group, left = self.groups[row], rng.uniform()
        self.visits[group] += 1
        for way in range(group * WAYS, (group + 1) * WAYS):
            left -= odds[way]
            if left < 0:
                return way
        return -1

    def move(self, walker: Walker, position: int, row: int, way: int) -> bool:
        if way == REGROW:
            return walker.decide(regrow(walker, position))
        if way == EXCHANGE:
            return walker.decide(exchange(walker, position))
        index = row * WAYS + way
        size = self.sizes.draw(index, walker.rng)
        if way == VALUE:
            log_ratio, largest = shift_value(walker, position, size), LARGEST_LOG
        else:
            log_ratio, largest = shift_coordinate(walker, position, size, way == AMONG_VALUES), 0.0
        accepted = walker.decide(log_ratio)
        self.sizes.tune(index, accepted, ACCEPTANCE, largest)
        return accepted

    @staticmethod
    def learn(copies: Sequence["SiteScan"], pooled: PooledDraws) -> list[int]:
        """Pool the sizes, and give rows to the labels and the common addresses that lack them.

        Returns, for each group, the group that its choices were in until now.
        """
        RobbinsMonro.pool([each.sizes for each in copies])
        first, ranked, labels = copies[0], pooled.ranked, pooled.labels[pooled.firsts]
        parents = list(range(len(first.visits)))

        def add_row(key: int, parent: int, own_group: bool) -> None:
            if key not in first.rows and len(first.groups) < MOST_ROWS:
                first.rows[key], group = len(first.groups), first.groups[parent]
                first.groups.append(len(parents) if own_group else group)
                parents.extend([parents[group]] * own_group)
                for way in range(WAYS):
                    first.sizes.add(first.sizes.logs[parent * WAYS + way])

        for label in np.unique(labels).tolist():
            add_row(~label, label % 2, len(parents) < MOST_GROUPS)
        for site in ranked[pooled.visits[ranked] >= COMMON_SHARE * pooled.count].tolist():
            label = int(labels[site])
            alone = len(parents) < MOST_OWN_GROUPS and bool(pooled.group_sizes[site] <= SMALL_GROUP)
            add_row(int(pooled.sites[site]), first.rows.get(~label, label % 2), alone)
        span = int(np.sort(pooled.lengths)[int(0.95 * pooled.count)])
        for each in copies:
            each.rows, each.groups = dict(first.rows), first.groups[:]
            each.sizes = RobbinsMonro(first.sizes.logs[:], first.sizes.tries[:])
            each.visits, each.span, each.turns = [0] * len(parents), span, 0
        return parents
