"""Variable elimination on tables of log factors (Dechter 1999, "Bucket elimination").

On a chain this is forward filtering and backward sampling, and on independent labels a sum and a
draw for each. It is planned once, in CPython, and carried out on one flat array.
"""

import heapq
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.primitives import compiled, intercepted, outlined, transient, unchecked
from lazymc.deferred import dataclass
from lazymc.distributions.tails import log_add
from lazymc.kernels.gibbs.scaling import MOST_MESSAGES, pass_scaled, taped_total
from lazymc.language.rng import Rng

Integers = NDArray[np.int64]

MOST_CELLS = 4096  # of one bucket
MOST_SCALED_CELLS = 1 << 22  # of all
CELLS_PER_WORK = 2
LONG_STRETCH = 16  # buckets, which are quicker as vectors


class Factor(NamedTuple):
    """A table. Its entry for some values is at the offset plus their products with the strides."""

    offset: int
    sites: tuple[int, ...]
    strides: tuple[int, ...]


class Bucket(NamedTuple):
    """The factors that have a site, when its turn comes. Their other sites are its *separator*."""

    site: int
    size: int  # its number of values
    message: int  # the offset of their sum over the site: a table over the separator
    rows: int  # the entries of that table
    first_input: int
    last_input: int
    first_separator: int
    last_separator: int
    first_message: int  # the inputs from this one on are messages


@dataclass(frozen=True)
class Elimination:
    """A bucket for each site. Values are counted from the least."""

    buckets: list[Bucket]
    offsets: Integers  # by input
    patterns: Integers  # by input: where its entries for its bucket's cells start, in `entries`
    entries: Integers  # which like inputs share
    separators: Integers  # sites
    sizes: Integers  # by site
    size: int  # of the array: the tables, the messages, and room for one row
    work: int  # of passing the messages
    stretches: Integers  # by bucket: see `stretches_of`
    scaled_cells: int  # those of all the buckets, if `pass_scaled` suits them; otherwise 0

    def log_total(self, table: Any) -> float:
        """Pass the messages, and return the log of the sum over all values of the sites."""
        log_total, b = 0.0, 0
        if intercepted():
            if self.scaled_cells and (found := taped_total(self, table)) == found:
                return found
        elif compiled() and self.scaled_cells:
            b = transient(pass_scaled, self, table)
            for done in range(b):
                bucket = self.buckets[done]
                if bucket.first_separator == bucket.last_separator:
                    log_total += table[bucket.message]
        while b < len(self.buckets):
            bucket, count = self.buckets[b], self.stretches[b]
            if not intercepted() and count >= LONG_STRETCH:
                log_total += self.log_total_of_stretch(table, bucket, count)
                b += count
                continue
            for row in range(bucket.rows):
                table[bucket.message + row] = self.log_sum(table, bucket, row)
            if bucket.first_separator == bucket.last_separator:
                log_total += table[bucket.message]
            b += 1
        return log_total

    @outlined
    def log_total_of_stretch(self, table: Any, first: Bucket, count: int) -> float:
        """Sum the buckets of a stretch as vectors."""
        cells, tops = np.zeros((first.size, count)), np.full(count, -math.inf)
        for k in range(first.size):
            row = cells[k]
            for i in range(first.first_input, first.last_input):
                step = self.offsets[i + first.last_input - first.first_input] - self.offsets[i]
                row += table[self.offsets[i] + self.entries[self.patterns[i] + k] :: step][:count]
            tops = np.maximum(tops, row)
        if tops.min() == -math.inf:
            return -math.inf
        totals = np.zeros(count)
        for k in range(first.size):
            totals += np.exp(cells[k] - tops)
        messages = tops + np.log(totals)
        table[first.message : first.message + count] = messages
        return float(messages.sum())

    def log_sum(self, table: Any, bucket: Bucket, row: int) -> float:
        first = row * bucket.size
        if bucket.size == 2:
            return log_add(self.cell(table, bucket, first), self.cell(table, bucket, first + 1))
        top, total, room = -math.inf, 0.0, self.size - bucket.size
        for k in range(bucket.size):
            table[room + k] = self.cell(table, bucket, first + k)
            top = max(top, table[room + k])
        if top == -math.inf:
            return top
        for k in range(bucket.size):
            total += math.exp(table[room + k] - top)
        return top + math.log(total)

    @unchecked
    def cell(self, table: Any, bucket: Bucket, cell: int) -> float:
        total = 0.0
        for i in range(bucket.first_input, bucket.last_input):
            total += table[self.offsets[i] + self.entries[self.patterns[i] + cell]]
        return total

    @unchecked
    def row_at(self, bucket: Bucket, levels: Any) -> int:
        row = 0
        for i in range(bucket.first_separator, bucket.last_separator):
            site = self.separators[i]
            row = row * self.sizes[site] + levels[site]
        return row

    def draw(self, table: Any, levels: Any, rng: Rng) -> float:
        """After `log_total`, which must be finite: draw the sites, and return the log chance.

        The shares are added up afresh, so that a wrong message shows in that chance.
        """
        log_chance = 0.0
        for b in range(len(self.buckets) - 1, -1, -1):
            bucket = self.buckets[b]
            row, point, total, own = self.row_at(bucket, levels), rng.uniform(), 0.0, 0.0
            for k in range(bucket.size):
                log_share = self.cell(table, bucket, row * bucket.size + k)
                log_share -= table[bucket.message + row]
                if log_share > -math.inf and total <= point:
                    levels[bucket.site], own = k, log_share
                total += math.exp(log_share)
            log_chance += own - math.log(total)
        return log_chance

    def log_chance(self, table: Any, levels: Any) -> float:
        """After `log_total`: the log chance that `draw` gives these values."""
        log_chance = 0.0
        for bucket in self.buckets:
            row = self.row_at(bucket, levels)
            log_share = self.cell(table, bucket, row * bucket.size + levels[bucket.site])
            if log_share == -math.inf:
                return -math.inf
            log_chance += log_share - table[bucket.message + row]
        return log_chance


def min_degree_order(
    factors: Sequence[Factor], sizes: list[int], most_cells: float
) -> dict[int, tuple[int, ...]] | None:
    """The separator of each site, always taking next a site that has the fewest neighbours."""
    neighbours: dict[int, set[int]] = {}
    for factor in factors:
        for site in factor.sites:
            neighbours.setdefault(site, set()).update(factor.sites)
    queue = [(len(others), -site) for site, others in neighbours.items()]
    heapq.heapify(queue)
    separators: dict[int, tuple[int, ...]] = {}
    while queue:
        degree, site = heapq.heappop(queue)
        site = -site
        if site in separators or degree != len(neighbours[site]):
            continue
        cells = math.prod(sizes[other] for other in neighbours[site])
        most_cells -= cells
        if cells > MOST_CELLS or most_cells < 0:
            return None
        separators[site] = separator = tuple(sorted(neighbours[site] - {site}))
        for other in separator:
            neighbours[other].update(separator)
            neighbours[other].remove(site)
            heapq.heappush(queue, (len(neighbours[other]), -other))
    return separators


def elimination_of(
    factors: Sequence[Factor], sizes: Integers, size: int, most_cells: float
) -> Elimination | None:
    """The plan for factors whose tables take so many entries, unless it has too many cells."""
    counts, tables = sizes.tolist(), size
    order = min_degree_order(factors, counts, most_cells)
    if order is None:
        return None
    ranks = {site: rank for rank, site in enumerate(order)}
    inputs: dict[int, list[Factor]] = {site: [] for site in order}
    for factor in factors:
        inputs[min(factor.sites, key=ranks.__getitem__)].append(factor)
    buckets, offsets, patterns = [], list[int](), []
    entries, separators, known = list[int](), list[int](), dict[Any, int]()
    for site, separator in order.items():
        axes = (*separator, site)
        shape, first = tuple(counts[axis] for axis in axes), (len(offsets), len(separators))
        first_message = first[0] + sum(factor.offset < tables for factor in inputs[site])
        for factor in inputs.pop(site):
            own = dict(zip(factor.sites, factor.strides))
            strides = tuple(own.get(axis, 0) for axis in axes)
            if (shape, strides) not in known:
                known[shape, strides] = len(entries)
                entries += (np.array(list(np.ndindex(*shape))) @ strides).tolist()
            offsets.append(factor.offset)
            patterns.append(known[shape, strides])
        separators += separator
        rows = math.prod(shape[:-1])
        spans = first[0], len(offsets), first[1], len(separators)
        buckets.append(Bucket(site, shape[-1], size, rows, *spans, first_message))
        if separator:
            strides = tuple(math.prod(shape[i + 1 : -1]) for i in range(len(separator)))
            inputs[min(separator, key=ranks.__getitem__)].append(Factor(size, separator, strides))
        size += rows
    cells = sum(bucket.rows * bucket.size for bucket in buckets)
    messages = max((bucket.last_input - bucket.first_message for bucket in buckets), default=0)
    scaled = cells if 0 < messages <= MOST_MESSAGES and cells <= MOST_SCALED_CELLS else 0
    size, work = size + max(counts), cells // CELLS_PER_WORK
    a, b, c, d = (np.array(x, np.int64) for x in (offsets, patterns, entries, separators))
    stretches = stretches_of(buckets, offsets, patterns)
    return Elimination(buckets, a, b, c, d, sizes, size, work, stretches, scaled)


def stretches_of(buckets: list[Bucket], offsets: list[int], patterns: list[int]) -> Integers:
    """The length of the stretch from each bucket on.

    A *stretch* is a series of like buckets with no separator, whose inputs are evenly spaced. So
    are those of independent labels.
    """
    lengths, later_steps = [1] * len(buckets), list[int]()
    for b in range(len(buckets) - 2, -1, -1):
        pair = buckets[b : b + 2]
        own, later = (slice(x.first_input, x.last_input) for x in pair)
        alike = pair[0].size == pair[1].size and patterns[own] == patterns[later]
        if alike and all(x.first_separator == x.last_separator for x in pair):
            steps = [y - x for x, y in zip(offsets[own], offsets[later])]
            lengths[b], later_steps = lengths[b + 1] + 1 if steps == later_steps else 2, steps
    return np.array(lengths, np.int64)
