"""Runs of a mixture model at a given partition and given atoms.

Each choice of such a model is the restaurant's, or *shared*, or else an *atom*: one of the few
parameters that each cluster has. An atom is known by its cluster and its *slot*, and not by its
address, so it stays with its customers wherever the model draws it.
"""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.primitives import survives
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.partitions import first_appearances
from lazymc.kernels.gibbs.sticks import Seating
from lazymc.kernels.gibbs.terms import Termwise
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.roles import STICK, TABLE
from lazymc.language.run import kind_of
from lazymc.language.trace import DISCRETE, EDGE, Trace


@dataclass
class State:
    """All of a trace but the restaurant's own choices. With no clusters, it stands for none."""

    clusters: list[int]  # of each customer, in order of first appearance
    atoms: list[float]  # cluster by cluster
    shared: list[float]  # NaN for any that the trace lacks

    def is_same(self, other: "State") -> bool:
        lacking = [math.isnan(x) for x in self.shared] == [math.isnan(x) for x in other.shared]
        return lacking and self.clusters == other.clusters and self.atoms == other.atoms


@dataclass(frozen=True)
class Layout:
    """Which choices are which."""

    restaurant: Any
    customers: int
    shared: dict[int, int]  # their numbers, by address
    kinds: list[int]  # of the atom in each slot
    by_slot: bool  # whether the model draws its atoms slot by slot, and not cluster by cluster
    by_table: bool = False  # whether it takes clusters in the order of their tables' numbers

    def order(self, tables: list[int]) -> list[int]:
        """The positions in a state of the atoms that a run draws, given each cluster's table."""
        clusters, width = list(range(len(tables))), len(self.kinds)
        if self.by_table:
            clusters = [x[1] for x in sorted([(table, i) for i, table in enumerate(tables)])]
        if self.by_slot:
            return [cluster * width + slot for slot in range(width) for cluster in clusters]
        return [cluster * width + slot for cluster in clusters for slot in range(width)]

    def state_of(self, trace: Trace) -> State:
        state, tables = State([], [], [math.nan] * len(self.shared)), self.restaurant.tables(trace)
        if len(tables) != self.customers or EDGE in trace.kinds:
            return state
        clusters, numbers = first_appearances(tables)
        order, positions = self.order(numbers), []
        for i, address in enumerate(trace.addresses):
            if not self.restaurant.role(trace.names[i], trace.kinds[i] == DISCRETE):
                if address in self.shared:
                    state.shared[self.shared[address]] = trace.values[i]
                else:
                    positions.append(i)
        state.atoms, sound = [0.0] * len(order), len(positions) == len(order)
        for i, atom in zip(positions, order):
            state.atoms[atom] = trace.values[i]
            sound = sound and trace.kinds[i] == self.kinds[atom % len(self.kinds)]
        return State(clusters, state.atoms, state.shared) if sound else state


@dataclass
class MixtureRun(Termwise):
    """Holds the `shared` values. Any other choice for which it has no value comes from its prior.

    A probe lists its terms: the elements of its tempered weights, and the priors of shared choices.
    """

    layout: Any = None
    shared: list[float] = field(default_factory=list)
    beta: float = 1.0
    seating: Seating = field(default_factory=Seating)
    atoms: list[float] = field(default_factory=list)  # in the order of reading
    coordinate_of_atoms: float = math.nan  # of all that have no value; NaN for random ones
    probing: bool = False

    # What the latest run has read.
    sticks_read: int = 0
    tables_read: int = 0
    overflow_read: int = 0
    atoms_read: list[int] = field(default_factory=list)  # their positions in the new trace
    terms: list[float] = field(default_factory=list)

    def constrain(self, seating: Seating, atoms: list[float], probing: bool) -> None:
        """Get ready for a run."""
        self.seating, self.atoms, self.probing = seating, atoms, probing
        self.sticks_read = self.tables_read = self.overflow_read = 0
        self.atoms_read.clear()
        self.terms.clear()

    def probe(self, model: Model, seating: Seating, atoms: list[float]) -> bool:
        """Run a model, and say whether it got to its end. No chain need ever be at such values."""
        self.constrain(seating, atoms, True)
        return survives(model.value, self)

    def choose(self, part: int, dist: Distribution) -> Any:
        address, layout = self.address_of(part, dist), self.layout
        role = layout.restaurant.role(self.name, dist.discrete)
        shared = not role and address in layout.shared
        if role:
            number = self.next_seat(role)
        else:
            number = self.shared[layout.shared[address]] if shared else self.next_atom()
        if math.isnan(number):
            if shared:
                self.reject()
            z = math.nan if role else self.coordinate_of_atoms
            number = float(dist.from_normal(normal_at(self.key, address) if math.isnan(z) else z))
        value = dist.from_number(number)
        log_prior = dist.log_density(value)
        if not math.isfinite(log_prior):
            self.reject()
        if shared:
            self.terms.append(log_prior)
        self.new.located = False
        self.note(address, value, math.nan, log_prior, kind_of(dist, value))
        return value

    def next_seat(self, role: str) -> float:
        if role == STICK:
            rank = self.sticks_read = self.sticks_read + 1
        elif role == TABLE:
            rank = self.tables_read = self.tables_read + 1
        else:
            rank = self.overflow_read = self.overflow_read + 1
        values = self.seating.values(role)
        return values[rank - 1] if rank <= len(values) else math.nan

    def next_atom(self) -> float:
        rank = len(self.atoms_read)
        self.atoms_read.append(len(self.new.values))
        return self.atoms[rank] if rank < len(self.atoms) else math.nan

    def is_probe(self) -> bool:
        return self.probing

    def at_term(self, logw: float) -> None:
        self.terms.append(self.beta * logw if logw > -math.inf else logw)
