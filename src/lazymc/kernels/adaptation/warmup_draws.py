"""The states that the chains visited in a round of warm-up."""

import functools
from array import array
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import mix
from lazymc.deferred import dataclass
from lazymc.kernels.walker import Walker
from lazymc.language.trace import CONTINUOUS, DISCRETE, Trace, label_of

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MOST_STATES, MOST_ENTRIES = 2048, 60_000  # of one chain in one round
ENDS = 500  # of a longer trace, only so many choices from each end are noted


def path_of(trace: Trace) -> int:
    """A hash of the choices up to the last weight, but for their continuous values."""
    path = 0
    for i in range(trace.weighed):
        kind = trace.kinds[i]
        path = mix(
            mix(path, trace.addresses[i]), int(trace.values[i]) if kind == DISCRETE else kind
        )
    return path


@dataclass
class WarmupDraws:
    """One chain's states, noted at every `gap`th step."""

    gap: int = 1
    steps: int = 0
    beta: float = 1.0  # the power of the weights
    # For each state: its path and that path's length; and a hash of its addresses, its length and
    # its number of entries. For each entry, which is a choice:
    # its address, label and kind; and its value, coordinate and log prior.
    paths: "array[int]" = field(default_factory=lambda: array("q"))
    states: "array[int]" = field(default_factory=lambda: array("q"))
    integers: "array[int]" = field(default_factory=lambda: array("q"))
    floats: "array[float]" = field(default_factory=lambda: array("d"))
    logw: "array[float]" = field(default_factory=lambda: array("d"))  # for each state

    def note(self, walker: Walker) -> bool:
        """Count a step, and say whether its state was noted."""
        self.steps += 1
        if self.steps % self.gap or len(self.floats) > 3 * 4 * MOST_ENTRIES:
            return False
        walker.locate_continuous()
        trace, self.beta = walker.current, walker.beta
        length = len(trace.addresses)
        entries = min(length, 2 * ENDS)
        layout = 0
        for address in trace.addresses:
            layout = mix(layout, address)
        self.paths.extend((path_of(trace), trace.weighed))
        self.states.extend((layout, length, entries))
        self.logw.append(trace.logw - trace.log_reference)
        for entry in range(entries):
            i = entry if entry < ENDS else length - entries + entry
            self.integers.extend((trace.addresses[i], label_of(trace, i), trace.kinds[i]))
            self.floats.extend((trace.values[i], trace.coordinates[i], trace.log_priors[i]))
        return True

    def transient(self) -> int:
        """The number of states before the weight first rose to its later level."""
        logw, half = np.asarray(self.logw), len(self.logw) // 2
        if not half:
            return 0
        later = np.sort(logw[half:])
        return min(int((logw >= later[half // 4]).argmax()), half)

    def next_round(self, length: float) -> "WarmupDraws":
        """An empty one for twice as many steps, of traces about so long."""
        room = min(MOST_STATES, MOST_ENTRIES / min(max(length, 1), 2 * ENDS))
        return WarmupDraws(gap=max(round(2 * self.steps / room), 1))


class PooledDraws:
    """All the chains' draws as arrays, with an item for each state or for each entry."""

    def __init__(self, all_draws: Sequence[WarmupDraws]) -> None:
        skips = [warmup_draws.transient() for warmup_draws in all_draws]
        skipped = [
            sum(warmup_draws.states[2 : 3 * skip : 3])
            for warmup_draws, skip in zip(all_draws, skips)
        ]

        def columns(name: str, firsts: list[int], width: int = 3) -> Any:
            parts = [
                np.reshape(getattr(x, name), (-1, width))[i:] for x, i in zip(all_draws, firsts)
            ]
            return np.concatenate(parts).T.copy()

        self.paths, self.path_lengths = columns("paths", skips, 2)
        layouts, self.lengths, counts = columns("states", skips)
        self.addresses, self.labels, self.kinds = columns("integers", skipped)
        self.values, self.coordinates, self.log_priors = columns("floats", skipped)
        logws = [warmup_draws.logw[skip:] for warmup_draws, skip in zip(all_draws, skips)]
        self.logw = np.concatenate(logws).clip(-1e100, 1e100)
        self.count, self.counts, self.beta = len(layouts), counts, all_draws[0].beta
        self.chain_sizes = [len(logw) for logw in logws if logw]
        self.starts = np.cumsum(counts) - counts  # each state's first entry
        self.whole = counts == self.lengths
        # Many states have the same addresses, and only the first of them need be sorted.
        _, states, layout_of = np.unique(layouts, return_index=True, return_inverse=True)
        order = states.argsort()
        sizes, offsets = counts[states[order]], np.empty_like(order)
        examples = entries_from(self.starts[states[order]], sizes)
        offsets[order] = sizes.cumsum() - sizes
        # The distinct addresses, each with its first entry; and each entry's place among them.
        self.sites, firsts, site_of = np.unique(
            self.addresses[examples], return_index=True, return_inverse=True
        )
        self.firsts = examples[firsts]
        self.site_of = site_of[entries_from(offsets[layout_of], counts)]
        self.visits = np.bincount(self.site_of)
        _, label_of_site = np.unique(self.labels[self.firsts], return_inverse=True)
        # How many choices of a typical trace share a site's label.
        self.group_sizes = np.bincount(label_of_site, self.visits)[label_of_site] / self.count
        self.fits: dict[bytes, Any] = {}  # by table of entries, since moves may ask for the same

    @functools.cached_property
    def ranked(self) -> Integers:
        """The sites, starting with those of their own sort, which tend to govern the others."""
        scatter = self.sites % 1009  # spreads the picks from a large group over the whole trace
        order: Integers = np.lexsort((scatter, -self.visits, self.group_sizes.round()))
        return order

    def core(self, most: int) -> Integers:
        """The entries, states by sites, of continuous choices that every state has."""
        smooth = np.bincount(self.site_of, self.kinds == CONTINUOUS) == self.count
        ranked = self.ranked
        chosen = np.zeros(len(self.sites), bool)
        chosen[ranked[smooth[ranked]][:most]] = True
        entries = np.flatnonzero(chosen[self.site_of]).reshape(self.count, -1)
        places = self.firsts[self.site_of[entries]]
        if (places == places[0]).all():
            return entries
        return np.take_along_axis(entries, places.argsort(axis=1), axis=1)

    def some_entries(self, states: int) -> Integers:
        """The entries of about so many states, evenly spread."""
        some = slice(None, None, max(self.count // states, 1))
        return entries_from(self.starts[some], self.counts[some])


def entries_from(starts: Integers, counts: Integers) -> Integers:
    """Runs of successive numbers, end to end."""
    ends = counts.cumsum()
    entries: Integers = (starts + counts - ends).repeat(counts) + np.arange(counts.sum())
    return entries
