"""Moves that hand parts of a model, such as pieces and clusters, from one address to another.

They match the old and the new choices by label and order, so whatever the data have pinned stays
with the data. That is Metropolis under another scheme of addresses, so the ratio is the usual one.
"""

import math

from lazymc.compiler.hashing import mix, scramble
from lazymc.kernels.moves.one_site import shift_coordinate
from lazymc.kernels.walker import Walker
from lazymc.language.constraints import BY_LABEL
from lazymc.language.roles import STICK, TABLE
from lazymc.language.trace import DISCRETE, EDGE, label_of


def exchange(walker: Walker, position: int) -> float:
    """Propose to redraw one choice, or to swap some values; and return the log ratio.

    A redraw lets a point pass another, or a node of a tree change and keep its children.
    """
    walker.constrain(old := walker.current, BY_LABEL)
    redrawn = old.names[position] != STICK and walker.rng.uniform() < 0.5
    log_ratio = shift_coordinate(walker, position, 1.0, True) if redrawn else swap(walker, position)
    walker.release()  # in case there was no run
    if walker.proposed.addresses == old.addresses and (redrawn or old.kinds[position] != DISCRETE):
        return -math.inf  # other moves do that, and its success would mislead warm-up
    return log_ratio


def swap(walker: Walker, position: int) -> float:
    """Swapping again undoes this, if the new run reads the same values in the same order.

    It lets any point of a cell become the last, which is the one that a smaller count removes.
    """
    trace, held = walker.current, walker.hold_values()
    log_jacobian = 0.0
    if EDGE in trace.kinds:
        return -math.inf
    if trace.kinds[position] == DISCRETE:
        renumber(walker, position)
    elif position > 0 and label_of(trace, position - 1) == label_of(trace, position):
        held[position - 1], held[position] = held[position], held[position - 1]
        if trace.names[position] == STICK:
            log_jacobian = reorder_sticks(walker, position)
    else:
        return -math.inf
    if log_jacobian == -math.inf:
        return -math.inf
    log_ratio, new = walker.propose_near() + log_jacobian, walker.proposed
    same = new.names == trace.names and new.kinds == trace.kinds and new.values == held
    # The odds of picking this move go by the address at `position`, so it must stay as it is.
    return log_ratio if same and new.addresses[position] == trace.addresses[position] else -math.inf


def renumber(walker: Walker, position: int) -> None:
    """Swap two numbers among the choices with one label, and the items they index in others."""
    trace, held, rng = walker.current, walker.run.held, walker.rng
    label, one, key = label_of(trace, position), held[position], rng.key()
    stride = math.floor(min(1 / math.sqrt(rng.uniform()), 1e6))
    other = one + (stride if rng.uniform() < 0.5 else -stride)
    counts: dict[int, int] = {}
    firsts: dict[int, int] = {}
    for i in range(len(held)):
        own = label_of(trace, i)
        if own == label:
            held[i] = swapped(held[i], one, other)
        elif scramble(mix(key, own)) & 1024:  # a coin for each label, since any may be indexed
            index = counts[own] = counts.get(own, -1) + 1
            if index in (one, other):
                first = firsts.setdefault(own, i)
                held[first], held[i] = held[i], held[first]


def reorder_sticks(walker: Walker, position: int) -> float:
    """Let two neighbouring tables swap their numbers and keep their shares. Gives the log Jacobian.

    The order of a Dirichlet process's sticks is otherwise its slowest feature (Papaspiliopoulos and
    Roberts 2008). A stick `s` leaves `exp(-s)` of what remains.
    """
    trace, held = walker.current, walker.run.held
    one, other = trace.values[position - 1], trace.values[position]
    if not (1e-9 < one < 15 and 1e-9 < other < 15):
        return -math.inf
    first = -math.log1p(math.exp(-one) * math.expm1(-other))
    second = one + other - first
    held[position - 1], held[position] = first, second
    number = float(trace.names[:position].count(STICK))
    used = False
    for i in range(len(held)):
        if trace.names[i] == TABLE and trace.kinds[i] == DISCRETE:
            held[i] = swapped(held[i], number - 1, number)
            used = used or held[i] != trace.values[i]
    return first - one if used and 1e-9 < first < 15 and 1e-9 < second < 15 else -math.inf


def swapped(value: float, one: float, other: float) -> float:
    return other if value == one else one if value == other else value
