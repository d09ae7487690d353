"""Passes the messages of an `Elimination` as scaled probabilities (Rabiner 1989).

In logarithms, each message of a chain waits for an `exp` and a `log` of the one before. Here two
vector loops take all of those, and what is left in between is multiplying and adding.
"""

import math
from typing import Any

import numpy as np

from lazymc.compiler.primitives import outlined, unchecked

# A cell is at least `exp(LEAST_CELL)` or exactly 0, and has at most `MOST_MESSAGES` as factors. So
# no product underflows, and no cell that was raised to that bound shows in a sum above `FAINT`.
LEAST_CELL, MOST_MESSAGES = -300.0, 2
FAINT, WIDE = 1e-60, 1e20  # a message is scaled again once its greatest entry is so far from 1
UNSCALED_STEPS = 8


@outlined
@unchecked
def pass_scaled(plan: Any, table: Any) -> int:
    """Fill in the messages of the first buckets, and say of how many.

    It stops at one with an entry so far below the others that only a logarithm can hold it.
    """
    buckets, offsets, patterns, entries = plan.buckets, plan.offsets, plan.patterns, plan.entries
    cells, tops = local_cells(plan, table)
    first = buckets[0].message
    chances, scales = np.zeros(plan.size - first), np.zeros(plan.size - first)
    done = start = end = 0
    for bucket in buckets:
        scale, size, end = tops[done], bucket.size, bucket.message - first
        for i in range(bucket.first_message, bucket.last_input):
            message, pattern = offsets[i] - first, patterns[i]
            scale += scales[message]
            for cell in range(bucket.rows * size):
                cells[start + cell] *= chances[message + entries[pattern + cell]]
        greatest, least = 0.0, math.inf
        for row in range(bucket.rows):
            total = 0.0
            for k in range(size):
                total += cells[start + k]
            chances[end + row], scales[end + row], start = total, scale, start + size
            greatest = total if total > greatest else greatest
            least = total if 0 < total < least else least
        if least < FAINT or least < FAINT * greatest:
            break
        if greatest > WIDE or 0 < greatest < 1 / WIDE:
            for row in range(bucket.rows):
                chances[end + row] /= greatest
                scales[end + row] += math.log(greatest)
        done, end = done + 1, end + bucket.rows
    logs = np.log(chances)
    for i in range(end):
        table[first + i] = logs[i] + scales[i]
    return done


@unchecked
def local_cells(plan: Any, table: Any) -> tuple[Any, Any]:
    """Each bucket's product of all but its messages, over its greatest; and the logs of those."""
    offsets, patterns, entries = plan.offsets, plan.patterns, plan.entries
    cells, tops, start = np.empty(plan.scaled_cells), np.empty(len(plan.buckets)), 0
    for b, bucket in enumerate(plan.buckets):
        count, top = bucket.rows * bucket.size, -math.inf
        for cell in range(count):
            total = 0.0
            for i in range(bucket.first_input, bucket.first_message):
                total += table[offsets[i] + entries[patterns[i] + cell]]
            cells[start + cell], top = total, total if total > top else top
        for cell in range(start, start + count):
            if cells[cell] > -math.inf:
                cells[cell] = max(cells[cell] - top, LEAST_CELL)
        tops[b], start = top, start + count
    return np.exp(cells), tops


def taped_total(plan: Any, table: Any) -> float:
    """The log total alone, in steps that suit a tape; or NaN, if it takes logarithms after all.

    Each table is scaled on its own, so that those which are the same share their nodes. Messages
    are scaled at fixed steps. Only the test for faint entries leaves guards. It would often change
    its answer if some values were impossible, so those are left to logarithms too.
    """
    buckets, offsets, patterns, entries = plan.buckets, plan.offsets, plan.patterns, plan.entries
    spans, tops, log_total, longest = [], [], 0.0, 0
    for bucket in buckets:
        for i in range(bucket.first_input, bucket.first_message):
            start, length = offsets[i], entries[patterns[i] + bucket.rows * bucket.size - 1] + 1
            if not table[start : start + length].min() > -math.inf:
                return math.nan
            spans.append((start, length))
            tops.append(top := table[start : start + length].max())
            log_total, longest = log_total + top, max(longest, length)
    chances, ages = np.zeros(plan.size), np.zeros(plan.size, np.int64)
    for j in range(longest):  # in this order, like nodes lie in a row
        for (start, length), top in zip(spans, tops):
            if j < length:
                chances[start + j] = np.exp(table[start + j] - top)
    for bucket in buckets:
        age, cells = 1, bucket.rows * bucket.size
        for i in range(bucket.first_message, bucket.last_input):
            age += ages[offsets[i]]
        message = chances[bucket.message : bucket.message + bucket.rows]
        for cell in range(cells):
            product = 1.0
            for i in range(bucket.first_input, bucket.last_input):
                product *= chances[offsets[i] + entries[patterns[i] + cell]]
            message[cell // bucket.size] += product
        if age >= UNSCALED_STEPS or bucket.first_separator == bucket.last_separator:
            if not message.min() > FAINT:  # above that, what may have underflowed is negligible
                return math.nan
            scale = message.sum()
            log_total, age = log_total + np.log(scale), 0
            message /= scale
        ages[bucket.message] = age
    return float(log_total)
