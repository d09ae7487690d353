"""Kept draws, as compiled code writes them down."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.compiler.hashing import scramble
from lazymc.deferred import dataclass
from lazymc.kernels.walker import STATS, Walker
from lazymc.language.columns import floats, integers
from lazymc.language.results import OPAQUE
from lazymc.language.trace import log_joint

# The choices of a state serve to replay it. Past this many in one record, they are kept only if
# there is no other way to the returned value.
MOST_KEPT_CHOICES = 1 << 22
REPLAYED_STATES = 12  # by a check
KEEP_ALL_CHOICES = -(1 << 62)  # as the `choice_count` of a record


@dataclass
class Rows:
    """A sequence of draws. A state that lasts for several draws is written once."""

    states: "array[int]" = integers()  # for each draw, the number of its state
    shapes: "array[int]" = integers()  # this and the next five have an item for each state
    logw: "array[float]" = floats()
    log_joint: "array[float]" = floats()
    sizes: "array[int]" = integers()
    number_counts: "array[int]" = integers()
    choice_counts: "array[int]" = integers()  # the size, or 0 if the choices were not kept
    numbers: "array[float]" = floats()  # those of each returned value, end to end
    choices: "array[float]" = floats()  # the values of each state's choices, end to end
    stats: "array[float]" = floats()  # a walker's `STATS` at each draw, if it had any

    @property
    def has_stats(self) -> bool:
        return 0 < len(self.stats) == len(STATS) * len(self.states)

    def extend(self, other: "Rows") -> None:
        """Add another's rows to the end of these."""
        for part in reversed(fields(self)):  # so that a draw never comes before its state
            getattr(self, part.name).extend(getattr(other, part.name))

    @staticmethod
    def joined(pieces: Sequence["Rows"]) -> "Rows":
        """The states of some rows, one after another, as a draw each."""
        whole = Rows()
        for rows in pieces:
            whole.extend(rows)
        whole.states = array("q", range(len(whole.shapes)))
        return whole

    def column(self, name: str) -> NDArray[Any]:
        return np.array(getattr(self, name))

    def starts(self, counts: str) -> NDArray[np.int64]:
        """Where each state's numbers or choices start, and then where the last end."""
        return np.concatenate([[0], np.cumsum(self.column(counts))]).astype(np.int64)

    def choices_of(self, state: int, starts: NDArray[np.int64]) -> list[float] | None:
        """The choices of a state, if they were kept."""
        if self.choice_counts[state] != self.sizes[state]:
            return None
        return self.choices[starts[state] : starts[state + 1]].tolist()

    def to_replay(self) -> Iterator[tuple[int, list[float]]]:
        """A few states, evenly spread, with their choices, for as long as those were kept."""
        starts = self.starts("choice_counts")
        for state in range(0, len(self.shapes), len(self.shapes) // REPLAYED_STATES + 1):
            if (choices := self.choices_of(state, starts)) is None:
                return
            yield state, choices

    def first(self, draws: int) -> "Rows":
        """A copy of the first draws of a chain, made without sorting."""
        states = self.states[draws - 1] + 1
        ends = {"states": draws, "stats": len(STATS) * draws * self.has_stats}
        for name, counts in (("numbers", self.number_counts), ("choices", self.choice_counts)):
            ends[name] = int(np.sum(counts[:states]))
        return Rows(**{name: items[: ends.get(name, states)] for name, items in vars(self).items()})

    def select(self, draws: slice | NDArray[np.int64]) -> "Rows":
        """Some of the draws, with only the states that they need."""
        used, renumbered = np.unique(self.column("states")[draws], return_inverse=True)
        rows = self.of_states(used)
        rows.states = array("q", renumbered.astype(np.int64).tobytes())
        if self.has_stats:
            rows.stats.frombytes(self.column("stats").reshape(-1, len(STATS))[draws].tobytes())
        return rows

    def of_states(self, states: NDArray[np.int64]) -> "Rows":
        """Some states, in any order and as often as they are given, as a draw each."""
        rows = Rows(array("q", range(len(states))))
        for name, items in list(vars(self).items())[1:-1]:  # those that go by state
            places = states
            if counts := {"numbers": "number_counts", "choices": "choice_counts"}.get(name):
                starts = self.starts(counts)
                lengths = starts[states + 1] - starts[states]
                shifts = np.repeat(starts[states + 1] - np.cumsum(lengths), lengths)
                places = shifts + np.arange(len(shifts))
            getattr(rows, name).frombytes(np.frombuffer(items, items.typecode)[places].tobytes())
        return rows

    def forget_choices(self, most: int = MOST_KEPT_CHOICES) -> None:
        """Past so many, keep only the last state's, and those that a returned value needs."""
        if len(self.choices) > most:
            shapes, counts = self.column("shapes"), self.column("choice_counts")
            kept = (np.cumsum(counts) <= most) | (shapes & OPAQUE > 0)
            kept[np.unique(shapes, return_index=True)[1]] = kept[-1] = True
            choices = array("d", self.column("choices")[np.repeat(kept, counts)].tobytes())
            self.choices, self.choice_counts = choices, array("q", (counts * kept).tobytes())


@dataclass
class Record:
    """Takes draws from a walker. Its `rows` are emptied into longer ones after each batch."""

    rows: Rows = field(default_factory=Rows)
    afresh: bool = False  # whether a trace leaves part of a draw to chance
    state_count: int = 0  # so far, those that have been taken away included
    choice_count: int = 0
    changes: int = -1  # the walker's, when the last state was written
    shapes: dict[int, int] = field(default_factory=dict)  # a set: those met so far

    def keep(self, walker: Walker) -> None:
        """Add the walker's current state as a draw."""
        if self.afresh or self.changes != walker.changes:
            self.changes = walker.changes
            self.write(walker)
        self.rows.states.append(self.state_count - 1)
        if walker.stats:
            self.rows.stats.extend(walker.stats)
            walker.stats[0] = 0.0

    def write(self, walker: Walker) -> None:
        rows, run, trace = self.rows, walker.run, walker.current
        if not trace.recorded:
            counter = walker.rng.counter  # put back, so that thinning changes no step
            walker.rng.counter, run.describing = scramble(counter), True
            try:
                walker.repeat()
            finally:
                walker.rng.counter, run.describing = counter, False
            trace = walker.proposed
        shape, size = trace.shape, len(trace.values)
        rows.shapes.append(shape)
        rows.logw.append(trace.logw - trace.log_reference)
        rows.log_joint.append(log_joint(trace))
        rows.sizes.append(size)
        rows.number_counts.append(len(trace.numbers))
        rows.numbers.extend(trace.numbers)
        if self.choice_count < MOST_KEPT_CHOICES or shape & OPAQUE or shape not in self.shapes:
            self.shapes[shape] = 1
            self.choice_count += size
            rows.choices.extend(trace.values)
            rows.choice_counts.append(size)
        else:
            rows.choice_counts.append(0)
        self.state_count += 1

    def empty_into(self, kept: Rows) -> None:
        kept.extend(self.rows)
        self.rows = Rows()

    def restart(self, kept: Rows) -> None:
        """Go on from some rows other than those written so far."""
        self.state_count, self.choice_count = len(kept.shapes), len(kept.choices)
        self.changes = -1
        self.shapes.clear()
