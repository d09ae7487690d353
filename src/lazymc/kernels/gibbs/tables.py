"""The tables of a block of sites, from a few runs that each set many sites at once.

Sites that some term reads together get different colours. A run gives one value to all the sites
of a colour, and there is a run for each combination, so that every term meets every combination of
its own sites. The prior of a site gives the masses of all its values in one run. So a hidden Markov
model or a mixture with K states has one colour, and takes K runs.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from lazymc.compiler.library.registry import inlined
from lazymc.compiler.primitives import intercepted, unchecked
from lazymc.deferred import dataclass
from lazymc.distributions import Categorical
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.dependence import PRIOR, SEGMENT, FactorGraph, Integers
from lazymc.kernels.gibbs.elimination import Elimination, Factor, elimination_of
from lazymc.kernels.gibbs.sites import (
    Numbering,
    Parameter,
    TermRun,
    log_step_chance,
    support_of,
    write_log_masses,
)
from lazymc.language.model import Model
from lazymc.language.run import Rejected
from lazymc.transforms.agreement import MisreadGraph

HELD = -1  # the colour of a site outside the block
NEVER, ONCE = 0, 1  # the kinds of a term that is left out, and of one that is constant
FREE = -1  # in place of the value to which a site is clamped
MOST_RUNS = 256  # for a block of several colours
CELLS_PER_RUN = 64  # for each site: elimination may take a few times as long as the runs
GROWTH = 8  # each block of resized sites has room for one value more, and one for every so many
MOST_ENTRIES = 1 << 25  # of all the tables of a block


@dataclass(frozen=True)
class Block:
    """Where each term of each run goes, in one flat array that holds all the tables.

    A term goes to its offset plus `places[run, kind]`, unless that is negative because another run
    supplies the entry. Its kind stands for the colours of its scope. Entry 0 has the constants.
    """

    numbering: Numbering
    lows: Integers  # by site
    sizes: Integers
    counts: Integers
    colours: Integers
    levels: Integers  # by run and colour: the value, counted from the least
    places: Integers
    prior_offsets: Integers  # by site. In the block, a place has an entry for each value.
    prior_kinds: Integers
    starts: Integers  # by the number of sites before them, where the terms of the weights start
    offsets: Integers  # by term
    kinds: Integers
    parameter_terms: dict[int, int]  # by address
    elimination: Elimination


def colouring(graph: FactorGraph) -> Integers:
    """A greedy colouring, in which a site takes a parent's colour if it can.

    The sites of one colour are then linked only as parent and child, so they form a forest.
    """
    earlier: list[set[int]] = [set() for _ in graph.sizes]
    for scope in set(graph.scopes.values()):
        for first, second in itertools.combinations(scope, 2):
            earlier[second].add(first)
    colours: list[int] = []
    for site, rivals in enumerate(earlier):
        taken, parents = {colours[x] for x in rivals}, graph.scopes.get(site * SEGMENT + PRIOR, ())
        wishes = itertools.chain((colours[x] for x in parents[::-1] if x < site), itertools.count())
        colours.append(next(colour for colour in wishes if colour not in taken))
    return np.array(colours)


def sizes_by_colour(graph: FactorGraph, colours: Integers) -> list[int]:
    return [int(graph.sizes[colours == colour].max()) for colour in range(colours.max() + 1)]


class Layout:
    """Gives each distinct scope a table."""

    def __init__(self, graph: FactorGraph, colours: Integers) -> None:
        self.sizes, self.colours = sizes_by_colour(graph, colours), colours.tolist()
        self.levels = np.array(list(np.ndindex(*self.sizes)))
        self.places = [np.full(len(self.levels), -1)]
        self.kinds: dict[tuple[int, ...], tuple[int, list[int], int]] = {}
        self.kind_of(())
        self.tables: dict[tuple[int, ...], tuple[int, int]] = {(): (0, ONCE)}
        self.factors: list[Factor] = []
        self.size = 1

    def kind_of(self, colours: tuple[int, ...]) -> tuple[int, list[int], int]:
        """The kind of a scope with these colours, their strides, and its number of places."""
        if colours not in self.kinds:
            sizes = [self.sizes[colour] for colour in colours]
            strides = [math.prod(sizes[i + 1 :]) for i in range(len(sizes))]
            repeated = np.delete(self.levels, colours, axis=1).any(axis=1)
            own = self.levels[:, list(colours)] @ np.array(strides, int)
            self.kinds[colours] = len(self.places), strides, math.prod(sizes)
            self.places.append(np.where(repeated, -1, own))
        return self.kinds[colours]

    def within(self, scope: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(site for site in scope if self.colours[site] != HELD)

    def new_table(
        self, scope: tuple[int, ...], own: tuple[int, ...], width: int
    ) -> tuple[int, int]:
        """An offset and a kind. The prior of a site has that site as its `own`, last axis."""
        kind, strides, count = self.kind_of(tuple(self.colours[site] for site in scope))
        offset, self.size = self.size, self.size + count * width
        self.factors.append(Factor(offset, scope + own, (*(x * width for x in strides), 1)))
        return offset, kind

    def table_for(self, scope: tuple[int, ...]) -> tuple[int, int]:
        scope = self.within(scope)
        if scope not in self.tables:
            self.tables[scope] = self.new_table(scope, (), 1)
        return self.tables[scope]


def block_of(graph: FactorGraph, colours: Integers, most_cells: float = math.inf) -> Block | None:
    """The block of the sites that have colours, unless it is too large."""
    layout, sizes = Layout(graph, colours), graph.sizes.tolist()
    priors = []
    for site, colour in enumerate(layout.colours):
        parents = layout.within(graph.scopes.get(site * SEGMENT + PRIOR, ()))
        if colour != HELD:
            priors.append(layout.new_table(parents, (site,), sizes[site]))
        else:
            priors.append(layout.table_for(parents) if parents else (0, NEVER))
    keys = np.array([key for key in graph.scopes if key >= 0 and key % SEGMENT != PRIOR], np.int64)
    counts = np.zeros(len(sizes) + 1, np.int64)
    np.maximum.at(counts, keys // SEGMENT, keys % SEGMENT + 1)
    starts = np.concatenate([[0], counts.cumsum()])
    terms = [layout.table_for(())] * int(starts[-1] + 1)
    for key, term in zip(keys.tolist(), (starts[keys // SEGMENT] + keys % SEGMENT).tolist()):
        terms[term] = layout.table_for(graph.scopes[key])
    parameter_terms = {-1: 0}  # never empty, so that it has a type
    for key in (key for key in graph.scopes if key < 0):
        parameter_terms[~key] = len(terms)
        terms.append(layout.table_for(graph.scopes[key]))
    elimination = elimination_of(layout.factors, graph.sizes, layout.size, most_cells)
    if elimination is None or elimination.size > MOST_ENTRIES:
        return None
    by_site, by_term = columns(priors), columns(terms)
    return Block(
        numbering=graph.numbering,
        lows=graph.lows,
        sizes=graph.sizes,
        counts=graph.counts,
        colours=colours,
        levels=layout.levels,
        places=np.column_stack(layout.places),
        prior_offsets=by_site[0],
        prior_kinds=by_site[1],
        starts=starts,
        offsets=by_term[0],
        kinds=by_term[1],
        parameter_terms=parameter_terms,
        elimination=elimination,
    )


def narrow_block(graph: FactorGraph, colours: Integers) -> Block | None:
    """The block of all the sites, if its tables and its elimination are cheap."""
    runs = math.prod(sizes_by_colour(graph, colours))
    most_cells = CELLS_PER_RUN * runs * len(colours)
    return block_of(graph, colours, most_cells) if runs <= MOST_RUNS else None


def narrow_blocks(graph: FactorGraph) -> list[Block]:
    """The narrow block, or those with room for more and more values of the resized sites."""
    blocks, colours, room = list[Block](), colouring(graph), 1
    while room <= graph.numbering.most_values and (graph.resized.any() or not blocks):
        sizes = np.where(graph.resized, room, graph.sizes)
        block = narrow_block(replace(graph, sizes=sizes), colours)
        if block is None:
            break
        blocks.append(block)
        room = min(room + 1 + room // GROWTH, max(graph.numbering.most_values, room + 1))
    return blocks


def columns(pairs: Sequence[tuple[int, int]]) -> tuple[Integers, Integers]:
    first, second = np.array(pairs, np.int64).T.copy()
    return first, second


@dataclass
class TableRun(TermRun):
    """Fills the tables of a block. It shows the model values that may be impossible together."""

    block: Any = None
    lows: Any = None  # by site: the least value in the tables
    steps: Any = None  # and the spacing of the others, if there are counts
    table: Any = None
    beta: float = 1.0  # the power of the weights
    summing: bool = False  # whether the constant terms are wanted, so that a zero ends the run
    clamped: Any = None  # otherwise: the one value that each site may take, unless it is `FREE`
    places: Any = None  # those of this run
    term: int = 0  # the next
    last_term: int = 0  # one past those that may come before the next site
    cramped: int = -1  # the latest site that had more values than the block has room for
    needed: int = 0  # and their number
    masses_start: int = 0  # in the table, of the latest prior
    masses_size: int = 0  # their number, if it was a `Categorical`
    probs: list[float] = field(default_factory=list)  # of that

    def tabulate(self, model: Model, held: Any) -> None:
        """Make all the runs, with the values that are `held` outside the block."""
        block = self.block
        self.table, self.masses_size = np.zeros(block.elimination.size), 0
        for run in range(len(block.levels)):
            levels, self.places, values = block.levels[run], block.places[run], self.values
            for site, colour in enumerate(block.colours):
                if colour == HELD:
                    values[site] = held[site]
                else:
                    level = min(levels[colour], block.sizes[site] - 1)
                    values[site] = self.lows[site] + self.step_of(site) * level
                    if self.numbering.with_counts and block.counts[site]:
                        values[site] = max(values[site], 0)  # a window may be lower
            self.term, self.last_term = 0, block.starts[1]
            self.play(model)

    def step_of(self, site: int) -> int:
        return int(self.steps[site]) if self.numbering.with_counts else 1

    @inlined
    def at_site(self, site: int, address: int, dist: Distribution) -> None:
        block = self.block
        if self.numbering.leads(site):
            end = site + self.numbering.width
            self.term, self.last_term = block.starts[end], block.starts[end + 1]
        place = self.places[block.prior_kinds[site]]
        if place >= 0:
            self.write_prior(site, place, dist)
        if self.numbering.is_resized():
            low, size = support_of(dist, self.numbering.most_values)
            self.confine(site, low, size)

    @unchecked
    def write_prior(self, site: int, place: int, dist: Distribution) -> None:
        block = self.block
        if block.colours[site] == HELD:
            self.table[block.prior_offsets[site] + place] += dist.log_density(self.values[site])
            return
        low, size, step = self.lows[site], block.sizes[site], self.step_of(site)
        start = block.prior_offsets[site] + place * size
        if self.summing and self.repeats(dist, low, size):
            table, source = self.table, self.masses_start
            for level in range(size):
                table[start + level] = table[source + level]
            return
        if self.summing:
            self.check_room(site, dist)
        write_log_masses(dist, low, step, size, self.table, start)
        self.masses_start = start
        for level in range(0 if self.summing else size):
            if self.clamped[site] != FREE and self.clamped[site] != level:
                self.table[start + level] = -math.inf
            elif block.counts[site]:
                self.table[start + level] += log_step_chance(step, low + step * level)

    @inlined
    @unchecked
    def repeats(self, dist: Any, low: int, size: int) -> bool:
        """Whether a prior has the masses of the one before. A tape finds that out for itself."""
        if intercepted() or type(dist) is not Categorical:
            self.masses_size = 0
            return False
        probs, before = dist.probs, self.probs
        same = low == 0 and size == self.masses_size and len(probs) == len(before)
        for k in range(len(probs) if same else 0):
            same &= bool(probs[k] == before[k])
        if not same:
            before.clear()
            for prob in probs:
                before.append(float(prob))
            self.masses_size = size if low == 0 else 0
        return same

    def check_room(self, site: int, dist: Distribution) -> None:
        """End the run if the tables lack some values of a site."""
        low, size = support_of(dist, self.numbering.most_values)
        if low < self.lows[site]:
            raise MisreadGraph
        if low + size > self.lows[site] + self.block.sizes[site]:
            self.cramped, self.needed = site, low + size - self.lows[site]
            raise Rejected

    def at_empty_site(self, site: int) -> None:
        block = self.block
        place, size = self.places[block.prior_kinds[site]], block.sizes[site]
        for level in range(size if place >= 0 else 0):
            if block.lows[site] + level != 0:
                self.table[block.prior_offsets[site] + place * size + level] = -math.inf

    def at_parameter(self, address: int, dist: Distribution, parameter: Parameter) -> None:
        if not self.summing and address in self.block.parameter_terms:
            log_prior = dist.log_density(dist.from_number(parameter.value))
            self.add(self.block.parameter_terms[address], log_prior)

    @inlined
    def at_term(self, logw: float) -> None:
        term = self.term if self.term < self.last_term else self.block.starts[-1]
        self.term += 1
        if logw > -math.inf:
            self.add(term, self.beta * logw)
        elif logw == -math.inf and self.summing and self.block.kinds[term] == ONCE:
            raise Rejected
        else:
            self.add(term, logw)

    def repeat_term(self) -> None:
        self.term -= 1

    @inlined
    @unchecked
    def add(self, term: int, log_factor: float) -> None:
        if not log_factor < math.inf:
            raise ArithmeticError
        place = self.places[self.block.kinds[term]]
        if place >= 0:
            self.table[self.block.offsets[term] + place] += log_factor
