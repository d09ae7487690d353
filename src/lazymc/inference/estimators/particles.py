"""A population of weighted runs, as compiled code writes it down."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazymc.deferred import dataclass
from lazymc.kernels.adaptation.warmup_draws import entries_from
from lazymc.kernels.resampling import systematic_resample
from lazymc.language.columns import floats, integers
from lazymc.language.trace import EDGE, Trace

MOST_CHOICES = 1 << 22  # in one population
BY_CHOICE = ("addresses", "kinds", "numbers", "log_priors")


@dataclass
class Particles:
    """Runs that have got equally far, with their choices end to end."""

    ends: "array[int]" = integers()  # this and the next two have an item for each run
    logws: "array[float]" = floats()
    gains: "array[float]" = floats()  # the log importance weights
    addresses: "array[int]" = integers()
    kinds: "array[int]" = integers()
    numbers: "array[float]" = floats()  # the value, or at an edge the coordinate
    log_priors: "array[float]" = floats()

    def add(self, trace: Trace, gain: float) -> None:
        self.addresses.extend(trace.addresses)
        self.kinds.extend(trace.kinds)
        self.log_priors.extend(trace.log_priors)
        for i in range(len(trace.kinds)):
            self.numbers.append(trace.coordinates[i] if trace.kinds[i] == EDGE else trace.values[i])
        self.ends.append(len(self.addresses))
        self.logws.append(trace.logw)
        self.gains.append(gain)

    def fetch(self, index: int, trace: Trace) -> None:
        """Fill an empty trace with as much of a run as a replay of its values needs."""
        for i in range(self.ends[index - 1] if index else 0, self.ends[index]):
            number = self.numbers[i]
            trace.add(self.addresses[i], number, number, self.log_priors[i], self.kinds[i])
        trace.logw = self.logws[index]

    def clear(self) -> None:
        del self.ends[:], self.logws[:], self.gains[:]
        del self.addresses[:], self.kinds[:], self.numbers[:], self.log_priors[:]

    # --- Not compiled --------------------------------------------------------------------------

    def trace(self, index: int) -> Trace:
        self.fetch(index, trace := Trace())
        return trace

    def lengths(self) -> NDArray[Any]:
        return np.diff(np.array(self.ends, np.int64), prepend=0)

    def select(self, indices: Any) -> "Particles":
        """Some of the runs, in any order and as often as they are given, with equal weights."""
        lengths = self.lengths()[indices]
        entries = entries_from(np.array(self.ends)[indices] - lengths, lengths)
        by_choice = (np.asarray(getattr(self, name))[entries] for name in BY_CHOICE)
        logws = np.asarray(self.logws)[indices]
        return Particles.of(lengths.cumsum(), logws, np.zeros(len(logws)), *by_choice)

    def resampled(self, count: int, uniform: float) -> "Particles":
        """So many runs of equal weight. They keep their order, so that copies lie side by side."""
        parents = [0] * count
        systematic_resample(self.gains, uniform, parents)
        return self.select(parents)

    @staticmethod
    def of(*columns: NDArray[Any]) -> "Particles":
        codes = (each.typecode for each in vars(Particles()).values())
        return Particles(*(array(c, x.astype(c).tobytes()) for c, x in zip(codes, columns)))

    @staticmethod
    def joined(pieces: Sequence["Particles"]) -> "Particles":
        whole = Particles()
        for piece in pieces:
            whole.ends.frombytes((np.array(piece.ends, np.int64) + len(whole.kinds)).tobytes())
            for name in ("logws", "gains", *BY_CHOICE):
                getattr(whole, name).extend(getattr(piece, name))
        return whole
