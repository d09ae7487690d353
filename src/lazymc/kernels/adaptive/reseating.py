"""Renumbers the tables of a Chinese restaurant and redraws all its sticks, in one run.

Given the tables, the sticks of a Dirichlet process are independent Betas (Ishwaran and James 2001),
and can be summed out. So tables swap numbers under their marginal prior, and the sticks are drawn
given the result. That is reversible for the joint prior, whose ratio is divided out of the model's.
"""

import math

from lazymc.kernels.adaptive.exchange import STICK, TABLE
from lazymc.kernels.walker import Walker
from lazymc.language.rng import Rng
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace
from lazymc.processes.restaurant import BLOCK

SWAPS = 100


def reseat(walker: Walker) -> float:
    """Make the proposal and return its log ratio. It needs a trace with one block of sticks."""
    trace, run, rng = walker.current, walker.run, walker.rng
    sticks = named(trace, STICK, CONTINUOUS)
    if len(sticks) != BLOCK or EDGE in trace.kinds:
        return -math.inf
    alpha, counts = concentration(trace, sticks), [0] * BLOCK
    tables = named(trace, TABLE, DISCRETE)
    if not (0.1 < alpha < 1e3 and all(0 <= trace.values[i] < BLOCK for i in tables)):
        return -math.inf
    for i in tables:
        counts[int(trace.values[i])] += 1
    held = walker.hold_values()
    log_before = log_joint(alpha, counts, [held[i] for i in sticks])
    numbers = renumbered(alpha, counts, rng)
    for i in tables:
        held[i] = float(numbers[int(held[i])])
    later = alpha + len(tables)
    for table, i in enumerate(sticks):
        later = max(later - counts[table], alpha)
        held[i] = math.log1p(gamma(1.0 + counts[table], rng) / gamma(later, rng))
    log_after = log_joint(alpha, counts, [held[i] for i in sticks])
    run.in_order = True  # so that what a table has stays with its customers
    run.cursors.clear()
    log_ratio, new = walker.propose_near(), walker.proposed
    run.in_order = False
    same = new.names == trace.names and new.kinds == trace.kinds and new.values == held
    if not (same and abs(concentration(new, sticks) - alpha) < 1e-9 * alpha):
        return -math.inf
    return log_ratio + log_before - log_after


def named(trace: Trace, name: str, kind: int) -> list[int]:
    return [i for i in range(len(trace.names)) if trace.names[i] == name and trace.kinds[i] == kind]


def concentration(trace: Trace, sticks: list[int]) -> float:
    """The slope of the sticks' log prior, which is their rate if they are exponential."""
    short = long = sticks[0]
    for i in sticks:
        short = i if trace.values[i] < trace.values[short] else short
        long = i if trace.values[i] > trace.values[long] else long
    width = trace.values[long] - trace.values[short]
    return (trace.log_priors[short] - trace.log_priors[long]) / width if width > 0 else 0.0


def log_joint(alpha: float, counts: list[int], sticks: list[float]) -> float:
    """The log prior of sticks and tables, but for a constant."""
    total, later = 0.0, alpha
    for table in range(len(counts) - 1, -1, -1):
        share = max(-math.expm1(-sticks[table]), 1e-300)
        total += counts[table] * math.log(share) - later * sticks[table]
        later += counts[table]
    return total


def renumbered(alpha: float, counts: list[int], rng: Rng) -> list[int]:
    """Swap neighbours in `counts` by Metropolis, and return each table's new number."""
    order = list(range(len(counts)))
    for _ in range(SWAPS):
        k, later = rng.below(len(counts) - 1), alpha
        for table in range(k + 2, len(counts)):
            later += counts[table]
        if rng.uniform() * (later + counts[k]) < later + counts[k + 1]:
            counts[k], counts[k + 1] = counts[k + 1], counts[k]
            order[k], order[k + 1] = order[k + 1], order[k]
    return [order.index(table) for table in range(len(counts))]


def gamma(shape: float, rng: Rng) -> float:
    """A Gamma variate with rate 1 (Marsaglia and Tsang 2000)."""
    scale = 1.0
    if shape < 1:
        scale, shape = math.exp(math.log(rng.uniform()) / shape), shape + 1
    d = shape - 1 / 3
    while True:
        z = rng.normal()
        v = (1 + z / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(rng.uniform()) < z * z / 2 + d * (1 - v + math.log(v)):
            return scale * d * v
