"""Gibbs sampling of the sticks and the table numbers of a `crp`, given who sits with whom.

The tables are numbered in size-biased order (Pitman 1996), and the sticks are then independent
Betas (Ishwaran and James 2001). That is their conditional distribution under the prior. The model
may read the numbers, so it is a proposal.
"""

import math
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.partitions import PitmanYor, first_appearances, tally
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.walker import Walker
from lazymc.language.constraints import BY_LABEL
from lazymc.language.rng import Rng
from lazymc.language.roles import OVERFLOW, RESTAURANT, STICK, TABLE
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace
from lazymc.processes.restaurant import BLOCK, MOST_STICKS, seat_by_counts
from lazymc.transforms.conjugacy.conjugates import log_dirichlet_draw


@dataclass
class Seating:
    """The values of a restaurant's choices, role by role, in the order of reading."""

    sticks: list[float] = field(default_factory=list)
    tables: list[float] = field(default_factory=list)
    overflow: list[float] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # by cluster: see `size_biased_numbers`

    def values(self, role: str) -> list[float]:
        return self.sticks if role == STICK else self.tables if role == TABLE else self.overflow


@dataclass(frozen=True)
class Sticks:
    """A restaurant that `crp` has declared. It must be the only one in a run."""

    def role(self, name: str, discrete: bool) -> str:
        """That of a choice, or "" if it is not the restaurant's."""
        return name if name in RESTAURANT else ""

    def process(self, trace: Trace) -> PitmanYor:
        return PitmanYor(trace.restaurants[0], trace.restaurants[1])

    def tables(self, trace: Trace) -> list[int]:
        """The table of each customer; none, unless there is one restaurant."""
        tables: list[int] = []
        if len(trace.restaurants) != 2:
            return tables
        process, passed, sticks = self.process(trace), 0, 0
        weights: list[float] = []
        for i, name in enumerate(trace.names):
            value = trace.values[i]
            if name == STICK:
                sticks += 1
            elif name == TABLE and value == BLOCK:
                passed += BLOCK
            elif name == TABLE:
                tables.append(passed + int(value))
                passed = 0
            elif name == OVERFLOW:
                table = seat_by_counts(weights, value, process.alpha, process.discount)
                tables.append(passed + table)
                passed = 0
        whole = len(tables) > 0 and sticks == sticks_for(tables)
        return tables if whole else tables[:0]

    def log_density(self, trace: Trace, clusters: list[int], process: PitmanYor) -> float:
        """Of the restaurant's choices, as `seating` has it: NaN if they are another process's."""
        own = [trace.log_priors[i] for i, name in enumerate(trace.names) if name in RESTAURANT]
        return sum(own) if self.process(trace) == process else math.nan

    def any_seating(self, clusters: list[int]) -> Seating:
        """One that depends on nothing else, for a few clusters."""
        return Seating([0.5] * BLOCK, [float(cluster) for cluster in clusters])

    def seating(self, clusters: list[int], process: PitmanYor, rng: Rng) -> Seating:
        """A draw from the prior, given a partition."""
        numbers = size_biased_numbers(clusters, process, rng)
        tables = [numbers[cluster] for cluster in clusters]
        seating, later, discount = Seating(numbers=numbers), len(tables), process.discount
        for number, count in enumerate(tally(tables, MOST_STICKS + 1)[: sticks_for(tables)]):
            later -= count
            counts = [1 - discount + count, process.weight(0, number + 1) + later]
            log_shares = log_dirichlet_draw(counts, rng)
            seating.sticks.append(math.exp(log_shares[0]) if discount else -log_shares[1])
        for table in tables:
            for _ in range(table // BLOCK):
                seating.tables.append(float(BLOCK))
            if table < MOST_STICKS:
                seating.tables.append(float(table % BLOCK))
        beyond = [cluster for cluster in clusters if numbers[cluster] == MOST_STICKS]
        seating.overflow = overflow_seats(beyond, process, rng)
        return seating


def sticks_for(tables: list[int]) -> int:
    return min(BLOCK * (max(tables) // BLOCK + 1), MOST_STICKS)


def size_biased_numbers(clusters: list[int], process: PitmanYor, rng: Rng) -> list[int]:
    """The number of each cluster's stick, or `MOST_STICKS` if it lies beyond them."""
    sizes = tally(clusters, max(clusters) + 1)
    numbers, waiting = [MOST_STICKS] * len(sizes), len(clusters)
    for number in range(MOST_STICKS):
        share = rng.uniform() * (process.weight(0, number) + waiting)
        for cluster, size in enumerate(sizes):
            share -= process.weight(size, 0) if size else 0.0
            if share < 0:
                numbers[cluster], waiting, sizes[cluster] = number, waiting - size, 0
                break
        if not waiting:
            break
    return numbers


def overflow_seats(clusters: list[int], process: PitmanYor, rng: Rng) -> list[float]:
    """For each customer beyond the sticks, a uniform draw from those that give the cluster."""
    seats: list[float] = []
    weights: list[float] = []
    tables: dict[int, int] = {}
    for cluster in clusters:
        table = tables.setdefault(cluster, len(weights))
        new = process.weight(0, MOST_STICKS + len(weights))
        width = weights[table] if table < len(weights) else new
        seats.append((sum(weights[:table]) + width * rng.uniform()) / (sum(weights) + new))
        if table < len(weights):
            weights[table] += 1
        else:
            weights.append(1 - process.discount)
    return seats


def resample_sticks(walker: Walker) -> float:
    """Propose new sticks and table numbers, and return the log ratio."""
    old = walker.current
    return (
        propose_sticks(walker, other_choices(old), old.restaurants)
        if old.restaurants
        else -math.inf
    )


def move_concentration(walker: Walker) -> float:
    """Propose a step of one choice before the first stick, and return the log ratio.

    If that changes `alpha` or the discount, it comes with new sticks, so that only the partition
    restrains it. The first run then serves only to find those, which no stick can affect.
    """
    old, new, rng = walker.current, walker.proposed, walker.rng
    first = first_stick(old)
    position = rng.below(first) if first else 0
    if not (first and old.kinds[position] == CONTINUOUS):
        return -math.inf
    log_ratio = shift_coordinate(walker, position, rng.uniform(), True)
    if new.restaurants != old.restaurants and len(new.values) > position:
        others = other_choices(old)
        others[position] = (old.names[position], CONTINUOUS, new.values[position])
        log_ratio = propose_sticks(walker, others, new.restaurants[:])
        if log_ratio > -math.inf:  # the step is reversible for its own prior
            log_ratio -= new.log_priors[position] - old.log_priors[position]
    return log_ratio if first_stick(new) == first else -math.inf


def first_stick(trace: Trace) -> int:
    """Its position, or 0 unless there is one restaurant."""
    return trace.names.index(STICK) if len(trace.restaurants) == 2 and STICK in trace.names else 0


def propose_sticks(
    walker: Walker, others: list[tuple[str, int, float]], declared: list[float]
) -> float:
    """Run the model on some other choices, and on sticks for the process that it is to declare.

    The others are matched by label and order, so what a table has stays with its customers.
    """
    old, restaurant, wanted = walker.current, Sticks(), walker.run.aside
    tables = restaurant.tables(old)
    if not tables or EDGE in old.kinds or len(declared) != 2:
        return -math.inf
    clusters, process = first_appearances(tables)[0], PitmanYor(declared[0], declared[1])
    seating = restaurant.seating(clusters, process, walker.rng)
    wanted.clear()
    for name, kind, value in others:
        constrain(wanted, name, kind, value)
    for role in RESTAURANT:
        for value in seating.values(role):
            constrain(wanted, role, DISCRETE if role == TABLE else CONTINUOUS, value)
    walker.constrain(wanted, BY_LABEL)
    walker.hold_values()
    alive, new = walker.evaluate(), walker.proposed
    if not (alive and len(new.values) == len(wanted.values) and other_choices(new) == others):
        return -math.inf
    tables = restaurant.tables(new)
    if new.restaurants != declared or not tables or first_appearances(tables)[0] != clusters:
        return -math.inf
    log_ratio = process.log_mass(clusters) - restaurant.process(old).log_mass(clusters)
    log_ratio += other_log_prior(new) - other_log_prior(old)
    return log_ratio + walker.beta * (new.logw - old.logw)


def other_choices(trace: Trace) -> list[tuple[str, int, float]]:
    """Those that are not the restaurant's."""
    choices = zip(trace.names, trace.kinds, trace.values)
    return [choice for choice in choices if choice[0] not in RESTAURANT]


def other_log_prior(trace: Trace) -> float:
    return sum([x for name, x in zip(trace.names, trace.log_priors) if name not in RESTAURANT])


def constrain(wanted: Trace, name: str, kind: int, value: float) -> None:
    """Add a choice that is to be matched by its label."""
    wanted.add(-1, value, math.nan, 0.0, kind)
    wanted.names.append(name)
