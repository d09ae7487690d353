"""Tests kept draws for detailed balance under the model as written.

From a draw of the posterior, change one choice, and accept by Barker's rule with the density as
written. As much then flows each way between two states, so any function that changes sign with the
direction has mean zero. This needs to know nothing of the moves that made the draws.
"""

import math
from array import array
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from lazymc.compiler.primitives import survives
from lazymc.deferred import dataclass
from lazymc.inference.execution.engine import Engine
from lazymc.inference.results.rows import Rows
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.walker import Walker
from lazymc.language.columns import floats, integers
from lazymc.language.sweeping import NO_SWEEP
from lazymc.language.trace import CONTINUOUS, DISCRETE, EDGE, Trace, label_of, log_joint
from lazymc.transforms.agreement import AS_WRITTEN, FailedCheck

WORK_SHARE = 0.005  # of the chains' work, for a first look
LONGER = 30  # times that, for a second look, which only a suspect flow gets
FEWEST_STATES, MOST_STATES, MOST_LABELS = 16, 500, 24  # in a first look
BATCHES = 32
# In standard errors. Each has a least variance, which allows for flows too rare to have been seen.
SUSPECT, SUSPECT_VARIANCE = 3.0, 1.0
SIGNIFICANT, SIGNIFICANT_VARIANCE = 6.0, 9.0
FLOWS = 4  # by the changes in the weight, the prior, the value and the number of choices
FIRST_STRIDE, STRIDE_GROWTH = 0.3, 1.5
PLAUSIBLE = -20.0  # a log Metropolis ratio


@dataclass
class Balance:
    """Some states, end to end, and the flows from them."""

    walker: Walker
    values: "array[float]"
    ends: "array[int]"
    most_work: int
    done: int = 0  # states
    slots: dict[int, int] = field(default_factory=dict)  # by label
    strides: list[float] = field(default_factory=list)  # by slot
    places: "array[int]" = integers()  # the state and the slot of each row of `flows`
    flows: "array[float]" = floats()
    spare: Trace = field(default_factory=Trace)
    log_ratio: float = 0.0  # of the latest proposal
    cut_off: bool = False  # whether the transformed model gives no weight to a plausible state


def try_state(balance: Balance) -> bool:
    """Find the flows from the next state, and say whether that is the end."""
    run = balance.walker.run
    run.sweep.way = AS_WRITTEN
    loaded = survives(load, balance) and run.new.logw > -math.inf and is_plain(run.new)
    balance.walker.release()
    if loaded:
        balance.walker.accept()
        trace, first = run.old, True
        for label in labels_to_try(balance):
            positions = [i for i in range(len(trace.values)) if label_of(trace, i) == label]
            if positions:
                position = positions[balance.walker.rng.below(len(positions))]
                add_flows(balance, balance.slots[label], position, len(positions), first)
                first = False
    balance.done += 1
    spent = run.work > balance.most_work and balance.done >= FEWEST_STATES
    return balance.cut_off or spent or balance.done == len(balance.ends)


def load(balance: Balance) -> None:
    start = balance.ends[balance.done - 1] if balance.done else 0
    balance.walker.evaluate_values(balance.values[start : balance.ends[balance.done]])


def is_plain(trace: Trace) -> bool:
    """Whether `load` can tell the kind of each choice from its value. No other state counts."""
    for i, kind in enumerate(trace.kinds):
        if kind == EDGE or (kind == CONTINUOUS and trace.values[i] % 1 == 0):
            return False
    return True


def labels_to_try(balance: Balance) -> list[int]:
    """The first few that states have had, in an order that rotates."""
    trace = balance.walker.current
    for i in range(len(trace.values)):
        if len(balance.slots) < MOST_LABELS and label_of(trace, i) not in balance.slots:
            balance.slots[label_of(trace, i)] = len(balance.strides)
            balance.strides.append(FIRST_STRIDE)
    labels = list(balance.slots)
    return [labels[(i + balance.done) % len(labels)] for i in range(len(labels))]


def add_flows(balance: Balance, slot: int, position: int, count: int, both_ways: bool) -> None:
    """Make two proposals for one of `count` choices with a label. Opposite steps cancel noise.

    With `both_ways`, the transformed model weighs them too.
    """
    run, flows, change = balance.walker.run, [0.0] * FLOWS, 0.0
    old, new = run.old, run.new
    for sign in (1.0, -1.0):
        balance.log_ratio = -math.inf
        survives(propose, balance, position, sign * balance.strides[slot])
        balance.walker.release()
        change += abs(balance.log_ratio)
        if balance.log_ratio > -math.inf and is_plain(new):
            label, after = label_of(old, position), 0
            for i in range(len(new.values)):
                after += int(label_of(new, i) == label)
            chance = 0.5 + 0.5 * math.tanh(0.5 * (balance.log_ratio + math.log(count / after)))
            gain = new.logw - old.logw
            flows[0] += chance * math.tanh(gain)
            flows[1] += chance * math.tanh(log_joint(new) - log_joint(old) - gain)
            flows[2] += math.copysign(chance, new.values[position] - old.values[position])
            flows[3] += chance * math.tanh(len(new.values) - len(old.values))
            if both_ways and balance.log_ratio > PLAUSIBLE:
                run.follow(new)
                run.new, run.sweep.way = balance.spare, NO_SWEEP
                survives(try_transformed, balance)
                run.follow(old)
                run.new, run.sweep.way = new, AS_WRITTEN
    balance.strides[slot] *= STRIDE_GROWTH if change < 2 else 1 / STRIDE_GROWTH
    balance.places.extend([balance.done, slot])
    balance.flows.extend(flows)


def propose(balance: Balance, position: int, stride: float) -> None:
    walker = balance.walker
    if walker.current.kinds[position] == DISCRETE:
        balance.log_ratio = shift_coordinate(walker, position, 1.0, True)
    else:
        walker.hold_values()[position] += stride
        balance.log_ratio = walker.propose_near()


def try_transformed(balance: Balance) -> None:
    """No chain goes where the transformed weight is zero, so look at a proposal that might."""
    balance.walker.hold_values()
    if not balance.walker.evaluate():
        balance.cut_off = True


def check_support(engine: Engine, kept: Sequence[Rows], key: int, work: int) -> None:
    """Raise `FailedCheck` if a state near some draws has weight only in the model as written."""
    imbalance(engine, kept, key, int(WORK_SHARE * work), MOST_STATES, SUSPECT_VARIANCE)


def lacks_balance(engine: Engine, kept: Sequence[Rows], key: int, work: int) -> bool:
    """Whether draws that took some work are not from the posterior of the model as written.

    It makes the check of `check_support` too.
    """
    share = int(WORK_SHARE * work)
    if imbalance(engine, kept, key, share, MOST_STATES, SUSPECT_VARIANCE) <= SUSPECT:
        return False
    longer = LONGER * share, LONGER * MOST_STATES
    return imbalance(engine, kept, key + 1, *longer, SIGNIFICANT_VARIANCE) > SIGNIFICANT


def imbalance(
    engine: Engine, kept: Sequence[Rows], key: int, work: int, most: int, variance: float
) -> float:
    """The largest net flow from at most so many draws, in standard errors by batch means."""
    size = 1 + max(rows.sizes[0] for rows in kept)
    count = min(most, max(work // (3 * size), FEWEST_STATES))
    values, ends, batches = some_states(kept, count, np.random.default_rng(key))
    if not ends:
        return 0.0
    balance = Balance(engine.walker(key), values, ends, work)
    engine.prepare_brief(try_state, balance)
    engine.run(try_state, balance, len(ends))
    if balance.cut_off:
        raise FailedCheck
    if not balance.flows:
        return 0.0
    states, slots = np.reshape(balance.places, (-1, 2)).T
    flows = np.nan_to_num(np.reshape(balance.flows, (-1, FLOWS)))
    sums, squares = np.zeros((2, BATCHES, len(balance.strides), FLOWS))
    np.add.at(sums, (batches[states], slots), flows)
    np.add.at(squares, (batches[states], slots), flows**2)
    spread = np.maximum(BATCHES * sums.var(axis=0, ddof=1), squares.sum(axis=0))
    return float(np.max(np.abs(sums.sum(axis=0)) / np.sqrt(spread + variance)))


def some_states(
    kept: Sequence[Rows], count: int, rng: np.random.Generator
) -> tuple["array[float]", "array[int]", np.ndarray]:
    """Draws in a random order: their choices, where each ends, and the batch that it is in."""
    length = min(len(rows.states) for rows in kept)
    total, starts = length * len(kept), [rows.starts("choice_counts") for rows in kept]
    values, ends, batches = array("d"), array("q"), []
    for draw in rng.choice(total, min(count, total), replace=False).tolist():
        chain, index = divmod(draw, length)
        state = kept[chain].states[index]
        if kept[chain].choice_counts[state]:
            values += kept[chain].choices[starts[chain][state] : starts[chain][state + 1]]
            ends.append(len(values))
            batches.append(draw * BATCHES // total)
    return values, ends, np.array(batches)
