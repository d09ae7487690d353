"""Gibbs sampling of the clusters of an infinite mixture, however the model is written.

Probes with all the customers at one table show how each one's likelihood depends on the atoms.
That gives an approximation: a Pitman-Yor mixture that can be sampled with no further run. Its moves
are reversible, and it does not depend on the present partition, so their result is a Metropolis
proposal whose ratio is the change in the model's density over the approximation's. Where the two
agree, it is always accepted.
"""

import math
from dataclasses import field
from typing import Any

from lazymc.compiler.hashing import mix, scramble
from lazymc.compiler.primitives import attempt
from lazymc.deferred import dataclass
from lazymc.kernels.gibbs.auxiliary import Pool, auxiliary_gibbs
from lazymc.kernels.gibbs.collapsed_crp import Partition, gibbs_and_split_merge
from lazymc.kernels.gibbs.mixture_runs import Layout, MixtureRun, State
from lazymc.kernels.gibbs.partitions import PitmanYor, first_appearances
from lazymc.language.model import Model
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import DISCRETE, Trace
from lazymc.transforms.agreement import is_checked, require_equal

NOBODY = -1
SCORES_PER_WORK = 2
SPARE_ATOMS = 8.0  # the mean number of clusters with no customers, where atoms are not conjugate


@dataclass
class Probes:
    """Runs with all the customers at one table. The methods tell of the latest."""

    model: Model
    run: MixtureRun
    cells: Any  # see `MixtureGibbs`
    seating: Any
    sound: bool = True  # whether it had the terms and the atoms that the layout has

    def at(self, atoms: list[float], coordinate: float) -> None:
        """Make one: at some atoms, or else at one coordinate for all, or at random if it is NaN."""
        run = self.run
        run.coordinate_of_atoms, run.key = coordinate, scramble(mix(run.key, 1))
        ended = run.probe(self.model, self.seating, atoms)
        kinds = [run.new.kinds[i] for i in run.atoms_read]
        self.sound = ended and len(run.terms) == len(self.cells) and kinds == run.layout.kinds

    def atoms(self) -> list[float]:
        return [self.run.new.values[i] for i in self.run.atoms_read]

    def log_priors(self) -> list[float]:
        return [self.run.new.log_priors[i] for i in self.run.atoms_read]

    def log_likelihoods(self, width: int) -> list[float]:
        """The terms, summed for each customer and each of so many slots."""
        sums = [0.0] * (self.run.layout.customers * width)
        for i, term in enumerate(self.run.terms):
            if self.cells[i] != NOBODY:
                sums[int(self.cells[i])] += term
        return sums


@dataclass
class Conjugate:
    """The approximation with conjugate priors and likelihoods, which three probes determine."""

    partition: Partition
    state: State

    def log_density(self) -> float:
        """Of the atoms and the observations."""
        priors = self.partition.priors
        statistics = self.partition.statistics
        atoms = self.state.atoms
        width, total = len(priors), 0.0
        for i, atom in enumerate(atoms):
            total += priors[i % width].distribution().log_density(atom)
        for point, cluster in enumerate(self.state.clusters if total > -math.inf else []):
            for slot, prior in enumerate(priors):
                at, atom = 2 * (point * width + slot), atoms[cluster * width + slot]
                total += prior.log_likelihood(statistics[at], statistics[at + 1], atom)
        return total

    def update(self, run: Run, rng: Rng) -> None:
        """Move the partition with the atoms integrated out, and then draw them."""
        partition, checked = self.partition, is_checked(run.key)
        log_mass = partition.seat(self.state.clusters)
        partition.log_claim = log_mass if checked else math.nan
        gibbs_and_split_merge(partition, rng)
        clusters = first_appearances(partition.clusters)[0]
        require_equal(partition.seat(clusters), partition.log_claim, abs(log_mass))
        run.work += partition.work // SCORES_PER_WORK
        self.state = State(clusters, [], self.state.shared)
        for cluster in range(len(partition.sizes)):
            for slot in range(len(partition.priors)):
                posterior = partition.posterior(cluster, slot).distribution()
                self.state.atoms.append(posterior.from_normal(rng.normal()))


def conjugate(probes: Probes, families: list[Any], process: PitmanYor, state: State) -> Any:
    """That approximation, given the probe at coordinate 0; or None."""
    width, atoms, rows = len(families), [], []
    for coordinate in (0.0, -1.0, 1.0):
        if coordinate:
            probes.at([], coordinate)
        if not probes.sound:
            return None
        atoms.append(probes.atoms())
        rows.append(probes.log_likelihoods(width) + probes.log_priors())
    count = len(rows[0]) - width
    partition = Partition(process, [], [0.0] * (2 * count))
    for slot, family in enumerate(families):
        if not min([family.distribution().log_density(x[slot]) for x in atoms]) > -math.inf:
            return None
        low = family.slopes(atoms[1][slot], atoms[0][slot])
        high = family.slopes(atoms[2][slot], atoms[0][slot])
        if not abs(low[0] * high[1] - low[1] * high[0]) > 0:
            return None
        prior = family.with_density(*coefficients(low, high, rows, count + slot))
        if not prior.is_proper():
            return None
        partition.priors.append(prior)
        for cell in range(slot, count, width):
            a, b = coefficients(low, high, rows, cell)
            if not math.isfinite(a + b):
                return None
            a, b = prior.statistics(a, b)
            partition.statistics[2 * cell], partition.statistics[2 * cell + 1] = a, b
    return Conjugate(partition, state)


def coefficients(
    low: tuple[float, float], high: tuple[float, float], rows: list[list[float]], cell: int
) -> tuple[float, float]:
    """Of two slopes, such that they give the changes of one cell from the first row."""
    down, up = rows[1][cell] - rows[0][cell], rows[2][cell] - rows[0][cell]
    determinant = low[0] * high[1] - low[1] * high[0]
    return (down * high[1] - up * low[1]) / determinant, (
        up * low[0] - down * high[0]
    ) / determinant


@dataclass
class Tabulated:
    """The approximation with a probe for the atoms of each cluster, and for some spare ones."""

    probes: Probes
    pool: Pool
    state: State
    atoms: list[list[float]] = field(default_factory=list)  # of each cluster of the pool
    log_priors: list[float] = field(default_factory=list)

    def add(self, atoms: list[float]) -> None:
        """Put a cluster in the pool. One whose probe fails can have no customers."""
        probes = self.probes
        probes.at(atoms, math.nan)
        self.atoms.append(probes.atoms())
        self.log_priors.append(sum(probes.log_priors()))
        self.pool.log_likelihoods.append(
            probes.log_likelihoods(1) if probes.sound else [-math.inf] * len(self.state.clusters)
        )

    def log_density(self) -> float:
        pool = self.pool
        total = sum([self.log_priors[x] for x in first_appearances(pool.clusters)[1]])
        return total + sum([pool.log_likelihoods[x][i] for i, x in enumerate(pool.clusters)])

    def update(self, run: Run, rng: Rng) -> None:
        """Draw the spare atoms from their prior, and move the customers among all."""
        time = -math.log(rng.uniform())
        while time < SPARE_ATOMS:
            self.add([])
            time -= math.log(rng.uniform())
        auxiliary_gibbs(self.pool, rng)
        run.work += len(self.atoms) * len(self.state.clusters) // SCORES_PER_WORK
        clusters, used = first_appearances(self.pool.clusters)
        self.state = State(clusters, [x for i in used for x in self.atoms[i]], self.state.shared)


def tabulated(probes: Probes, process: PitmanYor, state: State) -> Tabulated:
    made = Tabulated(probes, Pool(process, SPARE_ATOMS, state.clusters[:]), state)
    width = len(probes.run.layout.kinds)
    for start in range(0, len(state.atoms), width):
        made.add(state.atoms[start : start + width])
    return made


@dataclass(frozen=True)
class MixtureGibbs:
    """Makes a proposal from the trace that a run follows, and sets its `log_prior_ratio`."""

    model: Model
    layout: Layout
    families: Any  # a conjugate prior for each slot, or None
    cells: Any  # for each term: its customer, or with `families` its customer and slot; or `NOBODY`

    def __call__(self, run: Run) -> None:
        inner = MixtureRun(new=run.new, key=run.key, layout=self.layout, beta=run.sweep.beta)
        inner.answers, inner.answer_starts, inner.zeros = run.answers, run.answer_starts, run.zeros
        run.log_prior_ratio = self.propose(run, inner)
        run.work += inner.work
        if not math.isfinite(run.log_prior_ratio):
            run.reject()
        for i, address in enumerate(run.new.addresses if run.sweep.noting else []):
            if self.layout.restaurant.role(run.new.names[i], run.new.kinds[i] == DISCRETE):
                run.sweep.note(address, run.new.kinds[i] == DISCRETE)
            elif self.families is not None and address not in self.layout.shared:
                run.sweep.note(address)

    def propose(self, run: Run, inner: MixtureRun) -> float:
        """Gives the log ratio without the weights, or NaN if there is no proposal."""
        layout, rng = self.layout, Rng(scramble(mix(run.key, 2)))
        fitted = self.fitted(inner, run.old)
        if fitted is None:
            return math.nan
        process, approximation = fitted
        log_before = self.log_excess(run.old, process, approximation)
        if not math.isfinite(log_before):
            return math.nan
        approximation.update(run, rng)
        state = approximation.state
        seating = layout.restaurant.seating(state.clusters, process, rng)
        inner.constrain(seating, [state.atoms[i] for i in layout.order(seating.numbers)], False)
        if not (attempt(self.model.value, inner) and layout.state_of(inner.new).is_same(state)):
            return math.nan
        return self.log_excess(inner.new, process, approximation) - log_before

    def fitted(self, inner: MixtureRun, trace: Trace) -> Any:
        """The process and the approximation, which stands at a trace; or None."""
        state, restaurant = self.layout.state_of(trace), self.layout.restaurant
        if not state.clusters:
            return None
        inner.shared = state.shared
        together = restaurant.any_seating([0] * len(state.clusters))
        probes = Probes(self.model, inner, self.cells, together)
        probes.at([], 0.0)
        if not (probes.sound and len(restaurant.tables(inner.new)) == len(state.clusters)):
            return None
        process = restaurant.process(inner.new)
        if self.families is None:
            return process, tabulated(probes, process, state)
        approximation = conjugate(probes, self.families, process, state)
        return None if approximation is None else (process, approximation)

    def log_excess(self, trace: Trace, process: PitmanYor, approximation: Any) -> float:
        """The log of a trace's prior over the density of an approximation that stands there."""
        own = self.layout.restaurant.log_density(trace, approximation.state.clusters, process)
        return sum(trace.log_priors) - float(own + approximation.log_density())
