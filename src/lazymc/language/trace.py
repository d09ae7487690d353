"""The record of one run."""

import math
from dataclasses import dataclass, field

from lazymc.compiler.primitives import text_code

# The kinds of choice. An `EDGE` is a continuous choice whose value has rounded to the edge of its
# support, so that only its coordinate says where it is.
CONTINUOUS, DISCRETE, EDGE = 0, 1, 2


@dataclass(slots=True)
class Trace:
    """The choices that a run read, in the order of reading, and what came of them."""

    addresses: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    coordinates: list[float] = field(default_factory=list)
    log_priors: list[float] = field(default_factory=list)
    kinds: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # each one's label or role, or ""
    logw: float = -math.inf
    log_reference: float = 0.0  # the part of `logw` that cancels the priors of improper choices
    improper: int = 0  # a hash of the set of improper choices
    passed: int = 0  # the number of weights and conditions that the run reached
    weighed: int = 0  # the number of choices before the last of those
    located: bool = True  # whether `coordinates` are up to date; a replay of values may skip them
    recorded: bool = False  # whether `shape` and `numbers` describe the returned value
    shape: int = 0
    numbers: list[float] = field(default_factory=list)
    restaurants: list[float] = field(default_factory=list)  # `alpha` and `discount` of each `crp`

    def clear(self) -> None:
        """Get ready to record another run."""
        self.addresses.clear()
        self.values.clear()
        self.coordinates.clear()
        self.log_priors.clear()
        self.kinds.clear()
        self.names.clear()
        self.restaurants.clear()
        self.logw = self.log_reference = 0.0
        self.improper = self.passed = self.weighed = 0
        self.located = True
        self.recorded = False

    def add(self, address: int, value: float, z: float, log_prior: float, kind: int) -> None:
        """Add a choice without its name, which a run that follows addresses does not need."""
        self.addresses.append(address)
        self.values.append(value)
        self.coordinates.append(z)
        self.log_priors.append(log_prior)
        self.kinds.append(kind)


def copy_choices(source: Trace, target: Trace) -> None:
    """Give a trace the choices of another, without their names."""
    target.addresses[:] = source.addresses
    target.values[:] = source.values
    target.coordinates[:] = source.coordinates
    target.log_priors[:] = source.log_priors
    target.kinds[:] = source.kinds


def log_joint(trace: Trace) -> float:
    """The log of the weight times the priors of the values."""
    total = trace.logw
    for log_prior in trace.log_priors:
        total += log_prior
    return total


def label(name: str, discrete: bool) -> int:
    """What a choice has in common with others of its sort. It is odd for a discrete one."""
    return 2 * text_code(name) + int(discrete)


def label_of(trace: Trace, position: int) -> int:
    return label(trace.names[position], trace.kinds[position] == DISCRETE)
