"""The choices of a Chinese restaurant, read from a trace and proposed anew.

Given who sits with whom, the tables are numbered in size-biased order (Pitman 1996) and the sticks
are independent Betas (Ishwaran and James 2001). A trace is read by its names alone, so all this is
only a proposal, which the model's own density must correct.
"""

import math
from dataclasses import dataclass

from lazymc.distributions.tails import log_add
from lazymc.language.rng import Rng
from lazymc.language.run import Run
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace
from lazymc.processes.restaurant import BLOCK, MOST_BLOCKS, STICK, TABLE

LEAST_ALPHA, MOST_ALPHA = 0.1, 1e3


@dataclass
class Seating:
    """A restaurant with no discount. One with no customers stands for none."""

    alpha: float
    tables: list[int]  # of each customer, counted through all the blocks
    sticks: list[float]  # of the blocks that the customers reach

    def log_prior(self) -> float:
        total, later = 0.0, self.alpha
        counts = tally(self.tables, len(self.sticks))
        for table in range(len(counts) - 1, -1, -1):
            total -= later * self.sticks[table]
            if counts[table]:
                total += counts[table] * math.log(-math.expm1(-self.sticks[table]))
                later += counts[table]
        return total + len(self.sticks) * math.log(self.alpha)

    def log_excess(self, trace: Trace, beta: float) -> float:
        """The log density of a trace that has this seating, less the seating's prior."""
        return beta * trace.logw + sum(trace.log_priors) - self.log_prior()

    def dictate(self, run: Run, others: Trace) -> None:
        """Have a run hold this seating, and the `other_values` of a trace, matched in order.

        The caller is to reset `run.in_order`, and the trace that the run follows.
        """
        wanted = run.aside
        wanted.clear()
        for i in range(len(others.values)):
            if is_other(others, i):
                want(wanted, others.names[i], others.kinds[i], others.values[i])
        for stick in self.sticks:
            want(wanted, STICK, CONTINUOUS, stick)
        for table in self.tables:
            for _ in range(table // BLOCK):
                want(wanted, TABLE, DISCRETE, float(BLOCK))
            want(wanted, TABLE, DISCRETE, float(table % BLOCK))
        run.follow(wanted)
        run.held[:] = wanted.values
        run.by_value[:] = [True] * len(wanted.values)
        run.in_order = True
        run.cursors.clear()

    def was_followed(self, trace: Trace, others: Trace) -> bool:
        """Whether a run kept to what was dictated, so that the move back would restore `others`."""
        found = seating_of(trace)
        return (
            (found.tables == self.tables and found.sticks == self.sticks)
            and abs(found.alpha - self.alpha) < 1e-9 * self.alpha
            and other_values(trace) == other_values(others)
        )


def seating_of(trace: Trace) -> Seating:
    """The seating in a trace, if it seems to have just one restaurant."""
    seating, positions, passed = Seating(0.0, [], []), [], 0
    valid = STICK in trace.names and EDGE not in trace.kinds
    for i in range(len(trace.values) if valid else 0):
        name, value, discrete = trace.names[i], trace.values[i], trace.kinds[i] == DISCRETE
        if name == STICK:
            valid = valid and not discrete and value > 0
            positions.append(i)
            seating.sticks.append(value)
        elif name == TABLE:
            valid = valid and discrete and 0 <= value <= BLOCK
            if valid and value < BLOCK:
                seating.tables.append(passed + int(value))
            passed = passed + BLOCK if value == BLOCK else 0
    if valid and seating.tables and len(positions) == sticks_for(seating.tables) and not passed:
        seating.alpha = concentration(trace, positions)
    if not LEAST_ALPHA < seating.alpha < MOST_ALPHA:
        seating.tables.clear()
    return seating


def drawn_seating(alpha: float, groups: list[int], rng: Rng) -> Seating:
    """A seating, given a number for each customer that is shared by those who sit together."""
    sizes = tally(groups, max(groups) + 1)
    numbers, waiting = [0] * len(sizes), len(groups)
    for number in range(MOST_BLOCKS * BLOCK):
        share, group = rng.uniform() * (alpha + waiting), 0
        if share < waiting:
            while share >= sizes[group]:
                share -= sizes[group]
                group += 1
            numbers[group], waiting, sizes[group] = number, waiting - sizes[group], 0
        if not waiting:
            break
    else:
        return Seating(alpha, [], [])
    seating, later = Seating(alpha, [numbers[group] for group in groups], []), len(groups)
    for count in tally(seating.tables, sticks_for(seating.tables)):
        later -= count
        log_odds = rng.log_gamma(1.0 + count) - rng.log_gamma(alpha + later)
        seating.sticks.append(log_add(0.0, log_odds))
    return seating


def tally(numbers: list[int], length: int) -> list[int]:
    counts = [0] * length
    for number in numbers:
        counts[number] += 1
    return counts


def sticks_for(tables: list[int]) -> int:
    return BLOCK * (max(tables) // BLOCK + 1)


def is_other(trace: Trace, i: int) -> bool:
    """Whether a choice is not the restaurant's."""
    return trace.names[i] != TABLE and trace.names[i] != STICK


def other_values(trace: Trace) -> list[tuple[str, int, float]]:
    each = range(len(trace.values))
    return [(trace.names[i], trace.kinds[i], trace.values[i]) for i in each if is_other(trace, i)]


def want(wanted: Trace, name: str, kind: int, value: float) -> None:
    wanted.addresses.append(-1)
    wanted.names.append(name)
    wanted.kinds.append(kind)
    wanted.values.append(value)
    wanted.log_priors.append(0.0)


def concentration(trace: Trace, sticks: list[int]) -> float:
    """The slope of the sticks' log prior, which is their rate if they are exponential."""
    short = long = sticks[0]
    for i in sticks:
        short = i if trace.values[i] < trace.values[short] else short
        long = i if trace.values[i] > trace.values[long] else long
    width = trace.values[long] - trace.values[short]
    return (trace.log_priors[short] - trace.log_priors[long]) / width if width > 0 else 0.0
