"""Runs of a mixture model at a given partition and given atoms.

Each choice of such a model is the restaurant's, or *shared*, or else an *atom*: one of the few
parameters that each cluster has. An atom is known by its cluster and its *slot*, and not by its
address, so it stays with its customers wherever the model draws it.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from lazymc.compiler.primitives import survives
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.sticks import Seating
from lazymc.kernels.gibbs.terms import append_log_densities
from lazymc.language.model import Model
from lazymc.language.rng import normal_at
from lazymc.language.roles import STICK, TABLE
from lazymc.language.run import Run, kind_of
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

    def atom(self, rank: int, clusters: int) -> int:
        """The position in a state of the atom that the model draws after so many others."""
        return rank % clusters * len(self.kinds) + rank // clusters if self.by_slot else rank

    def state_of(self, trace: Trace) -> State:
        clusters, width = self.restaurant.clusters(trace), len(self.kinds)
        count, rank = max(clusters) + 1 if clusters else 0, 0
        state = State(clusters, [0.0] * (count * width), [math.nan] * len(self.shared))
        sound = len(clusters) == self.customers and EDGE not in trace.kinds
        for i, kind in enumerate(trace.kinds):
            if not sound or self.restaurant.role(trace.names[i], kind == DISCRETE):
                continue
            if trace.addresses[i] in self.shared:
                state.shared[self.shared[trace.addresses[i]]] = trace.values[i]
                continue
            position, rank = self.atom(rank, count), rank + 1
            sound = rank <= len(state.atoms) and kind == self.kinds[position % width]
            if sound:
                state.atoms[position] = trace.values[i]
        if not sound or rank < len(state.atoms):
            state.clusters.clear()
        return state


@dataclass
class MixtureRun(Run):
    """Holds the `shared` values. Any other choice for which it has no value comes from its prior.

    A *probe* lists its terms, and goes on past a weight of zero. A term is an element of a tempered
    weight, or the prior of a shared choice.
    """

    layout: Any = None
    shared: list[float] = field(default_factory=list)
    beta: float = 1.0
    seating: Seating = field(default_factory=Seating)
    atoms: list[float] = field(default_factory=list)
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
        if rank >= len(self.atoms):
            return math.nan
        position: int = self.layout.atom(rank, len(self.atoms) // len(self.layout.kinds))
        return self.atoms[position]

    def observe(self, dist: Distribution, value: Any, name: str | None) -> None:
        if self.probing:
            first = len(self.terms)
            self.work += append_log_densities(self.terms, dist, value)
            for i in range(first, len(self.terms) if self.beta != 1 else 0):
                self.terms[i] = tempered(self.terms[i], self.beta)
        else:
            Run.observe(self, dist, value, name)

    def weigh(self, logw: float, what: str) -> None:
        if self.probing:
            self.terms.append(tempered(logw, self.beta))
            self.work += 1
        else:
            Run.weigh(self, logw, what)


def tempered(logw: float, beta: float) -> float:
    return beta * logw if logw > -math.inf else logw
