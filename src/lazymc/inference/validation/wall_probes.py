"""Looks for walls a little beyond the draws, and finds the density where each begins.

A probe goes from one draw by a share of the difference between two others, as in differential
evolution (ter Braak 2006), so probes are spread like the posterior but more widely. Where one
fails, bisection finds the last point that does not. This works whatever kernel made the draws.
"""

import math
from dataclasses import field

from lazymc.deferred import dataclass
from lazymc.kernels.walker import Walker
from lazymc.language.trace import Trace
from lazymc.language.walls import is_gradual

REACH = 0.6  # of the difference, which widens the posterior by a factor of 1.3
HALVINGS = 7
LIKELY = -1.5  # a log density, relative to that of the draw
FEWEST_PROBES, MOST_CROSSINGS = 100, 24


@dataclass
class Crossing:
    """A place where the weight becomes zero."""

    inside: list[float]  # the choices of the last run on the way there that is still likely
    outside: list[float]  # those of the first that has no weight
    density: float  # just before that, as a share of the density at the draw, and at most 1
    gap: float  # between the two runs, as a share of the probe


@dataclass
class Prober:
    """Takes some draws in turn. Their choices are given by value, end to end."""

    walker: Walker
    values: list[float]
    ends: list[int]
    most_work: int  # after the fewest probes
    count: int = 0  # of the draws so far
    first: Trace = field(default_factory=Trace)  # the addresses and coordinates of the last two
    second: Trace = field(default_factory=Trace)
    # Of the crossings found: each has two items in `bounds`, where its two runs end in `found`.
    densities: list[float] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    found: list[float] = field(default_factory=list)
    bounds: list[int] = field(default_factory=list)

    def crossings(self) -> list[Crossing]:
        runs = [self.found[start:end] for start, end in zip([0, *self.bounds], self.bounds)]
        return [Crossing(*parts) for parts in zip(runs[::2], runs[1::2], self.densities, self.gaps)]


def probe(prober: Prober) -> bool:
    """Probe from the next draw, and say whether that was the last."""
    walker, start = prober.walker, prober.ends[prober.count - 1] if prober.count else 0
    if load(walker, prober.values[start : prober.ends[prober.count]]):
        trace, first, second = walker.current, prober.first, prober.second
        shift = [0.0] * len(trace.values)
        for i in range(min(len(shift), len(first.addresses), len(second.addresses))):
            if first.addresses[i] == trace.addresses[i] == second.addresses[i]:
                shift[i] = REACH * (first.coordinates[i] - second.coordinates[i])
        follow(prober, shift)
        second.addresses[:], second.coordinates[:] = first.addresses, first.coordinates
        first.addresses[:], first.coordinates[:] = trace.addresses, trace.coordinates
    prober.count += 1
    spent = prober.count >= FEWEST_PROBES and walker.run.work > prober.most_work
    return spent or prober.count == len(prober.ends) or len(prober.gaps) == MOST_CROSSINGS


def load(walker: Walker, values: list[float]) -> bool:
    """Put a walker in the state that has some values in order. Says whether it could."""
    walker.run.locating = True
    alive = walker.evaluate_values(values)
    walker.run.locating = False
    if alive:
        walker.accept()
    return alive


def log_density(walker: Walker, shift: list[float], share: float) -> float:
    """That of the coordinates, a share of the way along a shift. Switches keep their values."""
    run, trace, total = walker.run, walker.current, 0.0
    key, held = run.key, walker.hold_coordinates()
    run.key = key  # so that any new choices are the same all along the way
    for i in range(len(held)):
        if is_gradual(trace, i):
            held[i] += share * shift[i]
            total -= 0.5 * held[i] * held[i]
        else:
            held[i], run.by_value[i] = trace.values[i], True
    return total + run.new.logw + run.log_prior_ratio if walker.evaluate() else -math.inf


def raised(walker: Walker) -> int:
    return sum(walker.run.errors.values())


def follow(prober: Prober, shift: list[float]) -> None:
    """Note where the weight becomes zero along a shift, if a wall may be the cause."""
    walker = prober.walker
    errors, zeros = raised(walker), walker.run.zeros[0]
    if log_density(walker, shift, 1.0) > -math.inf:
        return
    if raised(walker) == errors and walker.run.zeros[0] == zeros:
        return
    level = log_density(walker, shift, 0.0)
    inside, outside, edge = bisect(walker, shift, 1.0, level, -math.inf)
    # With many choices any long step loses density, so a step the other way sets the level.
    back = log_density(walker, shift, -inside)
    floor = min(level, back) if back > -math.inf else level
    if edge < floor + LIKELY:  # as it may be just because rounding has spoiled the density
        inside = bisect(walker, shift, inside, level, floor + LIKELY)[0]
    prober.densities.append(math.exp(min(edge - floor, 0.0)))
    prober.gaps.append(outside - inside)
    for share in (inside, outside):
        log_density(walker, shift, share)
        prober.found.extend(walker.proposed.values)
        prober.bounds.append(len(prober.found))


def bisect(
    walker: Walker, shift: list[float], high: float, level: float, least: float
) -> tuple[float, float, float]:
    """Two shares between which the log density falls from `level` to `least`; that at the first."""
    low = 0.0
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        there = log_density(walker, shift, middle)
        if there > least:
            low, level = middle, there
        else:
            high = middle
    return low, high, level
