"""Finds out from a few runs in CPython whether a model is an infinite mixture, and how.

What is found is tested on random states. It decides only what is proposed.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import survives
from lazymc.deadline import check_compile_time
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.mixture_runs import Layout, MixtureRun
from lazymc.kernels.gibbs.mixtures import NOBODY, MixtureGibbs
from lazymc.kernels.gibbs.partitions import PitmanYor
from lazymc.kernels.gibbs.sticks import Seating, Sticks
from lazymc.kernels.gibbs.urns import restaurants_of
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.trace import DISCRETE
from lazymc.transforms.agreement import differ
from lazymc.transforms.conjugacy.conjugates import BY_SUPPORT

TRIES = 4  # draws of the shared choices; and, for each, guesses at the first cluster's atoms
FEWEST_CUSTOMERS = 4

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Mixture:
    """The move for a model, and what else was learned."""

    gibbs: MixtureGibbs
    # Whether the partition has the prior that the move assumes, and the shared choices are few and
    # continuous. The customers then need no other move.
    suffices: bool
    atom_names: set[str]
    shared_names: set[str]


@dataclass
class Describing(MixtureRun):
    """Keeps the distribution of each choice."""

    dists: list[Distribution] = field(default_factory=list)

    def choose(self, part: int, dist: Distribution) -> Any:
        self.dists.append(dist)
        return super().choose(part, dist)


class Failed(Exception):
    """A run did not get to its end."""


@np.errstate(all="ignore")
def find_mixture(model: Model) -> Mixture | None:
    """The move for a model that has one restaurant, whose customers are independent given atoms."""
    for restaurant in restaurants_of(model):
        for key in range(TRIES):
            with suppress(Failed, ArithmeticError):
                if found := Search(model, restaurant, key).mixture():
                    return found
                break
    return None


class Search:
    """At one draw of the shared choices."""

    def __init__(self, model: Model, restaurant: Any, key: int) -> None:
        self.model, self.restaurant, self.rng = model, restaurant, Rng(key)
        self.layout = Layout(restaurant, 0, {}, [], False)
        self.shared: list[float] = []
        self.count = len(restaurant.tables(self.run(Seating(), [], key).new))
        self.together = [0] * self.count

    def run(
        self, seating: Seating, atoms: list[float], key: int, probing: bool = True
    ) -> Describing:
        check_compile_time()
        run = Describing(key=key, layout=self.layout, shared=self.shared)
        run.constrain(seating, atoms, probing)
        if not survives(self.model.value, run):
            raise Failed
        return run

    def probe(self, clusters: list[int], atoms: list[float], key: int = 0) -> Describing:
        return self.run(self.restaurant.any_seating(clusters), atoms, key)

    def mixture(self) -> Mixture | None:
        if self.count < FEWEST_CUSTOMERS:
            return None
        key = self.rng.key()
        one = self.probe(self.together, [], key)
        two = self.probe([0, 1, *self.together[2:]], [], key)
        if self.restaurant.tables(one.new) != self.together:
            return None
        process = self.restaurant.process(one.new)
        for layout, shared in itertools.islice(self.layouts(one, two), TRIES):
            self.layout, self.shared = layout, shared
            first, second = (self.probe(self.together, [], self.rng.key()) for _ in range(2))
            for gibbs in self.guesses(first, second):
                if (exact := self.test(gibbs, process)) is not None:
                    return self.described(gibbs, first, exact)
        return None

    def layouts(self, one: Describing, two: Describing) -> Iterator[tuple[Layout, list[float]]]:
        """Guesses, with values for their shared choices, from runs with one cluster and with two.

        The second cluster's atoms have new addresses. The first's are as far apart, but earlier.
        """
        trace, positions, known = two.new, two.atoms_read, set(one.new.addresses)
        later = [rank for rank, i in enumerate(positions) if trace.addresses[i] not in known]
        families = [two.dists[i].family for i in positions]
        kinds = [trace.kinds[positions[rank]] for rank in later]
        if not later or len(positions) != len(one.atoms_read) + len(later):
            return
        for shift in range(1, later[0] + 1):
            atoms = {*later, *(rank - shift for rank in later)}
            alike = all(families[rank - shift] == families[rank] for rank in later)
            if alike and len(atoms) == 2 * len(later):
                shared = [i for rank, i in enumerate(positions) if rank not in atoms]
                numbers = {trace.addresses[i]: number for number, i in enumerate(shared)}
                by_slot = later[-1] - shift > later[0]
                for by_table in (False, True) if isinstance(self.restaurant, Sticks) else (False,):
                    layout = Layout(self.restaurant, self.count, numbers, kinds, by_slot, by_table)
                    yield layout, [trace.values[i] for i in shared]

    def guesses(self, first: Describing, second: Describing) -> Iterator[MixtureGibbs]:
        """From two probes with different atoms. A conjugate guess comes before the other."""
        one, other = ([run.new.values[i] for i in run.atoms_read] for run in (first, second))
        if len(one) != len(self.layout.kinds) or len(first.terms) != len(second.terms):
            return
        moved = np.array(first.terms) != second.terms
        families = [BY_SUPPORT.get(first.dists[i].bounds()) for i in first.atoms_read]  # type: ignore[arg-type]

        def by_slots(bits: list[int]) -> Describing:
            return self.probe(self.together, np.where(bits, other, one).tolist())

        slots = group_test(first, len(one), by_slots) if all(families) else None
        for owners in self.owners(
            first, moved, [(one + other)[i] for i in self.layout.order([0, 1])]
        ):
            if slots is not None:
                cells = np.where(moved, owners * len(one) + slots, NOBODY)
                yield MixtureGibbs(self.model, self.layout, families, cells)
            yield MixtureGibbs(self.model, self.layout, None, np.where(moved, owners, NOBODY))

    def owners(self, first: Describing, moved: Any, atoms: list[float]) -> Iterator[Integers]:
        """Guesses at the customer of each term that reads an atom: in equal runs, or by testing."""
        if moved.any() and moved.sum() % self.count == 0:
            yield (np.cumsum(moved) - 1) // (moved.sum() // self.count)
        found = group_test(first, self.count, lambda bits: self.probe(bits, atoms))
        if found is not None:
            yield found

    def test(self, gibbs: MixtureGibbs, process: PitmanYor) -> bool | None:
        """Whether the model's density over the approximation's is the same at some random states.

        None if it depends on the atoms, and False if it depends only on the partition.
        """
        excesses, size = [], 0.0
        for count, draws in (3, 2), (2, 1):
            # The first customer sits alone, and so will seldom have the lowest number.
            later = [1 + self.rng.below(count - 1) for _ in range(count, self.count)]
            clusters = [*range(count), *later]
            seating = self.restaurant.seating(clusters, process, self.rng)
            for _ in range(draws):
                trace = self.run(seating, [], self.rng.key(), probing=False).new
                fitted = gibbs.fitted(MixtureRun(layout=self.layout), trace)
                if not fitted:
                    return None
                excesses.append(trace.logw + gibbs.log_excess(trace, *fitted))
                size += abs(trace.logw)
            if not math.isfinite(sum(excesses)) or differ(excesses[0], excesses[1], size):
                return None
        return not differ(excesses[0], excesses[2], size)

    def described(self, gibbs: MixtureGibbs, first: Describing, exact: bool) -> Mixture:
        trace, shared = first.new, self.layout.shared
        positions = [i for i, address in enumerate(trace.addresses) if address in shared]
        discrete = any(trace.kinds[i] == DISCRETE for i in positions)
        suffices = exact and len(shared) < self.count and not discrete
        names = ({trace.names[i] for i in part} for part in (first.atoms_read, positions))
        return Mixture(gibbs, suffices, *names)


def group_test(
    first: Describing, count: int, run_at: Callable[[list[int]], Describing]
) -> Integers | None:
    """For each term, the number of the one item that moves it, from a run for each of its bits."""
    numbers = np.zeros(len(first.terms), np.int64)
    for bit in range((count - 1).bit_length()):
        terms = run_at([item >> bit & 1 for item in range(count)]).terms
        if len(terms) != len(numbers):
            return None
        numbers |= (np.array(terms) != first.terms) << bit
    return np.minimum(numbers, count - 1)
