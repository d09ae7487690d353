"""Finds a model's factor graph by changing sites and seeing which terms of the density move.

A term is the prior of a site (all of its masses, so that it depends only on its parents), the prior
of a parameter, or one element of a weight. Many sites are changed at once. If a term moves though
no site that it is known to read has changed, then runs that change half of those sites each spell
out the binary number of the one that moved it (group testing), and more check it. So the number of
runs grows as the logarithm of the number of sites.

What is found may be wrong, so all that use it check it against the model.
"""

import math
from array import array
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix, with_number
from lazymc.compiler.ir import CompileError
from lazymc.compiler.primitives import survives, transient
from lazymc.compiler.runtime.stepper import Stepper
from lazymc.compiler.runtime.unit import Native
from lazymc.deadline import check_compile_time
from lazymc.deferred import dataclass
from lazymc.distributions.base import Distribution
from lazymc.kernels.gibbs.numbering import (
    MOST_ERRORS,
    MOST_SCOPE,
    Unsuited,
    in_groups,
    in_order,
    resized,
)
from lazymc.kernels.gibbs.sites import (
    WINDOW,
    Numbering,
    Parameter,
    TermRun,
    is_count,
    support_of,
    write_log_masses,
)
from lazymc.language.columns import floats, integers
from lazymc.language.model import Model
from lazymc.language.rng import GOLDEN
from lazymc.language.run import Run

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# The key of a weight's term is `SEGMENT * sites before it + terms since the last of those`, that of
# the prior of a site is `SEGMENT * site + PRIOR`, and that of a parameter's is `~address`.
SEGMENT = 1 << 31
PRIOR = SEGMENT - 1
MOST_INTERPRETED = 2_000  # terms: a larger model is compiled even for the first look
PAIRS, QUIET_PAIRS = 4, 20  # in a batch; and, for each site of a scope, those that end the search
MOST_FAILURES = 16  # in a row, to find what moved a term
MOST_BATCHES = 400
CHECK_DIGITS = 16  # random halves, each of which shows up a wrong number half the time
FLIPS, WIDE_FLIPS, STRONG = 5, 3, 0.1  # see `Search.is_sparse`


@dataclass(frozen=True)
class FactorGraph:
    """The sites, and the *scope* of each term: the sites that it reads."""

    numbering: Numbering
    lows: Integers  # the least value of each site
    sizes: Integers  # and its number of values
    counts: Integers  # 1 for each count, whose values are a window that moves
    scopes: dict[int, tuple[int, ...]]  # by key, for the terms that read any
    complete: bool  # whether every term that moved is accounted for
    fixed: bool  # whether the sites never decided which parameters were read
    resized: NDArray[np.bool_]  # by site: whether parameters decide its number of values


class Miscounted(Unsuited):
    """Runs differ in their number of sites."""


# --- Runs --------------------------------------------------------------------------------------


@dataclass
class Batch:
    """Runs that share their parameters. The sites of the first are drawn from their priors.

    Later runs give a count its value in the first, plus the square of their own.
    """

    key: int
    values: "array[int]"  # of the sites, run by run
    lows: "array[int]"  # of the supports that have been seen
    highs: "array[int]"
    counts: "array[int]"  # 1 for each site that has been seen to be one
    numbering: Numbering
    sizes: "array[int]"  # of the supports in the first run
    keys: "array[int]" = integers()  # of the terms, end to end
    terms: "array[float]" = floats()
    ends: "array[int]" = integers()  # of each run that finished
    fixed: bool = True  # whether the runs read the same parameters
    miscounted: bool = False  # whether a run had another number of sites


@dataclass
class Reporting(TermRun):
    """Adds its terms to a batch."""

    batch: Any = None
    masses: Any = None  # room for those of one site
    next_key: int = 0
    parameters_read: int = 0

    def at_site(self, site: int, address: int, dist: Distribution) -> None:
        batch, (low, size) = self.batch, support_of(dist, self.numbering.most_values)
        if self.numbering.with_counts and (batch.counts[site] or is_count(dist)):
            low, size = batch.values[site], WINDOW
            batch.counts[site], batch.lows[site], batch.highs[site] = 1, 0, WINDOW - 1
        else:
            batch.lows[site] = min(batch.lows[site], low)
            batch.highs[site] = max(batch.highs[site], low + size - 1)
            self.confine(site, low, size)
        if self.free:
            batch.sizes[site] = size
        write_log_masses(dist, low, 1, size, self.masses, 0)
        digest = mix(size, low & PRIOR)
        for k in range(size):
            digest = with_number(digest, float(self.masses[k]))
        self.report(site * SEGMENT + PRIOR, float(digest >> 11))
        if self.numbering.leads(site):
            self.next_key = (site + self.numbering.width) * SEGMENT

    def at_parameter(self, address: int, dist: Distribution, parameter: Parameter) -> None:
        """A term that is absent counts as 0, so it is the change that counts."""
        self.parameters_read += 1
        log_prior = dist.log_density(dist.from_number(parameter.value))
        if log_prior != parameter.log_prior:
            self.report(~address, log_prior - parameter.log_prior)

    def at_term(self, logw: float) -> None:
        self.report(self.next_key, logw)
        self.next_key += 1

    def repeat_term(self) -> None:
        self.next_key = self.batch.keys.pop()
        self.batch.terms.pop()

    def report(self, key: int, term: float) -> None:
        if not term < math.inf and key >= 0:
            raise ArithmeticError
        self.batch.keys.append(key)
        self.batch.terms.append(term)


def fill(model: Model, batch: Batch) -> None:
    """Make the runs of a batch, until one of them fails."""
    count = len(batch.lows)
    run = Reporting(outer=Run(key=batch.key), values=np.zeros(count, np.int64), batch=batch)
    run.masses, run.numbering = np.zeros(batch.numbering.most_values), batch.numbering
    for start in range(0, len(batch.values), count):
        run.free, run.next_key, run.parameters_read = start == 0, 0, 0
        for site in range(count):
            own = batch.values[start + site]
            run.values[site] = batch.values[site] + own * own if batch.counts[site] else own
        if not survives(run.play, model):
            batch.miscounted = run.miscounted
            return
        for site in range(count if run.free else 0):
            batch.values[site] = run.values[site]
        batch.fixed = batch.fixed and run.parameters_read == len(run.parameters)
        batch.ends.append(len(batch.keys))


@dataclass
class Request:
    filler: Callable[[Batch], None]
    batch: Batch


def serve(request: Request) -> None:
    transient(request.filler, request.batch)


def compiled_filler(model: Model, example: Batch) -> Callable[[Batch], object]:
    native = Native(fill, model, example)
    stepper = Stepper(serve, Request(native, example))
    return lambda batch: stepper.run(Request(native, batch), 1)


# --- The search --------------------------------------------------------------------------------


@np.errstate(all="ignore")
def factor_graph(model: Model) -> FactorGraph | None:
    """The graph of a model that has many sites and small scopes."""
    try:
        numbering = in_order(model)
        numbering = resized(model) or numbering
        with suppress(Miscounted):
            return Search(model, numbering).graph()
        return Search(model, in_groups(model, numbering)).graph()
    except (Unsuited, CompileError):
        return None


class Search:
    """The edges between terms and sites that have been found so far."""

    def __init__(self, model: Model, numbering: Numbering) -> None:
        count = numbering.count
        self.model, self.count, self.rng = model, count, np.random.default_rng(0)
        self.filler: Callable[[Batch], object] = partial(fill, model)
        self.lows = (np.arange(count) % numbering.width == 0).astype(np.int64) << 62
        self.highs = -self.lows
        self.counts, self.numbering = np.zeros(count, np.int64), numbering
        self.drawn = np.zeros(count, np.int64)  # the latest values from the prior
        self.sizes = np.zeros(count, np.int64)  # and the sizes there
        self.least = np.full(count, numbering.most_values)  # of those sizes so far
        self.key, self.errors, self.fixed = 0, 0, True
        self.edge_keys, self.edge_sites = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self.failures = Counter[int]()  # for each term that has moved for no known reason
        self.given_up: list[int] = []  # terms

    def graph(self) -> FactorGraph:
        compile_first = self.numbering.terms > MOST_INTERPRETED
        if compile_first:
            self.compile()
        self.terms_at([])
        if not self.is_sparse():
            raise Unsuited
        if not compile_first:
            self.compile()
        quiet, widest = 0, 0
        for turn in range(MOST_BATCHES):
            self.key += 1
            quiet = 0 if self.learn(self.base(turn), widest) else quiet + PAIRS * self.is_telling()
            widest = self.widest_scope()
            if self.given_up and self.numbering.width > 1:
                raise Unsuited  # groups serve only for summing out
            if quiet >= QUIET_PAIRS * (1 + widest):
                break
        else:
            raise Unsuited
        scopes: dict[int, tuple[int, ...]] = {}
        order = np.argsort(self.edge_sites, kind="stable")
        for key, site in zip(self.edge_keys[order].tolist(), self.edge_sites[order].tolist()):
            scopes[key] = (*scopes.get(key, ()), site)
        for key in self.given_up:
            scopes.pop(key, None)
        complete = not (self.given_up or self.failures)
        by_site = self.lows, self.highs - self.lows + 1, self.counts
        return FactorGraph(self.numbering, *by_site, scopes, complete, self.fixed, self.resized())

    def resized(self) -> NDArray[np.bool_]:
        return np.array((self.least <= self.highs - self.lows) & self.numbering.is_resized())

    def is_telling(self) -> bool:
        """Whether any resized sites have been told from the rest, and could change just now."""
        return not self.numbering.is_resized() or bool((self.sizes[self.resized()] > 1).any())

    def compile(self) -> None:
        self.filler = compiled_filler(self.model, self.batch_of([]))

    def batch_of(self, rows: list[Integers]) -> Batch:
        parts = (np.concatenate([self.drawn, *rows]), self.lows, self.highs, self.counts)
        values, lows, highs, counts = (
            array("q", part.astype(np.int64).tobytes()) for part in parts
        )
        sizes = array("q", bytes(8 * self.count))
        return Batch(self.key, values, lows, highs, counts, self.numbering, sizes)

    def terms_at(self, rows: list[Integers]) -> tuple[Integers, Floats]:
        """The keys of some terms, and a row of them for each row of values of the sites.

        Parameters at which the model raises an exception are replaced.
        """
        while True:
            check_compile_time()
            batch = self.batch_of(rows)
            self.filler(batch)
            if len(batch.ends) > len(rows):
                break
            self.key, self.errors = self.key + 1, self.errors + 1
            if batch.miscounted:
                raise Miscounted
            if self.errors > MOST_ERRORS:
                raise Unsuited
        self.errors = max(self.errors - 1, 0)
        self.lows, self.highs = np.array(batch.lows), np.array(batch.highs)
        self.counts, self.fixed = np.array(batch.counts), self.fixed and batch.fixed
        self.drawn = np.where(self.counts, 0, batch.values[: self.count])
        self.sizes = np.array(batch.sizes)
        self.least = np.where(self.sizes, np.minimum(self.least, self.sizes), self.least)
        if (self.highs - self.lows).max() >= self.numbering.most_values:
            raise Unsuited
        first, lengths = batch.ends[0], np.diff(batch.ends)
        return aligned(np.array(batch.keys)[first:], np.array(batch.terms)[first:], lengths)

    def is_sparse(self) -> bool:
        """Whether no term is strongly moved by several of a few sites that lie far apart."""
        base = self.drawn
        sites = (np.arange(1, FLIPS + 1) * GOLDEN % 1 * self.count).astype(int)
        others = [self.changed(base, np.arange(self.count) == site) for site in sites]
        _, terms = self.terms_at([base, *others])
        return bool((np.abs(terms[1:] - terms[0]) > STRONG).sum(0).max(initial=0) < WIDE_FLIPS)

    def base(self, turn: int) -> Integers:
        """Values to start from. Some dependence shows only where many sites agree."""
        if turn % 3 == 0:
            return np.array(self.rng.integers(self.lows, self.highs + 1))
        if turn % 3 == 1:
            return self.drawn
        level = turn // 3 % (int((self.highs - self.lows).max()) + 1)
        return np.array(np.minimum(self.lows + level, self.highs))

    def changed(self, base: Integers, chosen: NDArray[np.bool_]) -> Integers:
        """With another value at each chosen site."""
        sizes = self.highs - self.lows + 1
        shifts = self.rng.integers(1, np.maximum(sizes, 2))
        return np.where(chosen, self.lows + (base - self.lows + shifts) % sizes, base)

    def widest_scope(self) -> int:
        """Of the terms that are still being followed, or a guess at it."""
        keys, counts = np.unique(self.edge_keys, return_counts=True)
        self.given_up = sorted({*self.given_up, *keys[counts > MOST_SCOPE].tolist()})
        known = counts[~np.isin(keys, self.given_up)].max(initial=0)
        return min(int(known) + max(self.failures.values(), default=0), MOST_SCOPE)

    def learn(self, base: Integers, widest: int) -> bool:
        """Change random sites, and say whether anything moved that was not expected to.

        A share of 1 / (n + 1) is the likeliest to change just one site of n + 1. Changing all of
        them is not enough even at first, as a term may read only whether two are equal.
        """
        shares = 1 / (1 + self.rng.integers(min(widest, 1), max(widest, 1) + 1, PAIRS))
        others = [self.changed(base, self.rng.random(self.count) < share) for share in shares]
        keys, terms = self.terms_at([base, *others])
        surprised = False
        for other, own in zip(others, terms[1:]):
            expected = self.edge_keys[(other != base)[self.edge_sites]]
            excused = np.append(expected, np.array(self.given_up, np.int64))
            moved = np.setdiff1d(keys[own != terms[0]], excused)
            if len(moved):
                self.identify(base, other, moved)
                surprised = True
        return surprised

    def identify(self, base: Integers, other: Integers, moved: Integers) -> None:
        """Add an edge for each of some terms that just one of the changed sites moves."""
        sites = np.flatnonzero(base != other)
        if not len(sites):
            raise Unsuited  # the model is not a function of its choices
        bits = np.arange((len(sites) - 1).bit_length())
        digits = (np.arange(len(sites)) >> bits[:, None]) & 1 == 1
        halves = np.vstack([digits, self.rng.random((CHECK_DIGITS, len(sites))) < 0.5])
        rows = np.tile(base, (len(halves), 1))
        rows[:, sites] = np.where(halves, other[sites], base[sites])
        keys, terms = self.terms_at([base, other, *rows])
        wanted = np.isin(keys, moved)
        keys, terms = keys[wanted], terms[:, wanted]
        shifted = terms[2:] != terms[0]
        numbers = (shifted[: len(bits)] * (1 << bits)[:, None]).sum(0) % len(sites)
        expected = np.where(halves[:, numbers], terms[1], terms[0])
        found = (terms[0] != terms[1]) & (terms[2:] == expected).all(0)
        found[found] = (keys[found] < 0) | (sites[numbers[found]] < keys[found] // SEGMENT)
        self.edge_keys = np.append(self.edge_keys, keys[found])
        self.edge_sites = np.append(self.edge_sites, sites[numbers[found]])
        for key in keys[found].tolist() if self.failures else ():
            self.failures.pop(key, None)
        self.failures.update(np.setdiff1d(moved, keys[found]).tolist())
        for key in [key for key, count in self.failures.items() if count >= MOST_FAILURES]:
            self.given_up.append(key)
            del self.failures[key]


def aligned(keys: Integers, terms: Floats, lengths: Integers) -> tuple[Integers, Floats]:
    """The terms of some runs, which lie end to end, as a matrix. One that a run lacks is 0."""
    if len(lengths) and (lengths == lengths[0]).all():
        rows = keys.reshape(len(lengths), -1)
        if (rows == rows[0]).all():
            return rows[0], terms.reshape(rows.shape)
    distinct, columns = np.unique(keys, return_inverse=True)
    matrix = np.zeros((len(lengths), len(distinct)))
    matrix[np.repeat(np.arange(len(lengths)), lengths), columns] = terms
    return distinct, matrix
