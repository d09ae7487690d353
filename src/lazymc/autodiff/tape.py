"""The nodes of a tape, numbered in the order of recording. Only ever compiled.

Node 0 is the constant 0, and stands for a missing operand. An operation that was recorded a moment
ago is not recorded again.
"""

from typing import Any

from lazymc.autodiff import storage
from lazymc.autodiff.ranges import Range, from_bits, is_partial, range_of
from lazymc.autodiff.rules import CALL, CONSTANT, DOT, LIST, UNKNOWN, value_of
from lazymc.autodiff.storage import counters, links, node_values
from lazymc.compiler.hashing import mix, with_bits
from lazymc.compiler.interception import TOKEN_BITS, is_token
from lazymc.compiler.library.intrinsics import fixed_range, machine, offset
from lazymc.compiler.primitives import float_bits, outlined, unchecked, unrolled

HALF, QUARTER = 2**32 - 1, 2**16 - 1
RANGE = HALF - QUARTER  # the bits of a node's first word that hold its `Range`
UNSAFE = 1 << 31  # one of those, set if its value may be infinite or NaN at ordinary positions
AGAIN = 1 << 31  # in an entry of the table


def op_of(node: int) -> Any:
    return links()[3 * node] & QUARTER


def first(node: int) -> Any:
    return links()[3 * node + 1] & HALF


def second(node: int) -> Any:
    return links()[3 * node + 1] >> 32


def third(node: int) -> Any:
    return links()[3 * node] >> 32


def operands(node: int) -> tuple[int, int, int]:
    return first(node), second(node), third(node)


def detail(node: int) -> Any:
    return links()[3 * node + 2]


def known(node: int) -> Range:
    return from_bits(links()[3 * node] >> 16)


def is_safe(node: int) -> Any:
    return links()[3 * node] & UNSAFE == 0


def declare_safe(node: int) -> None:
    links()[3 * node] &= ~UNSAFE


def value(node: int) -> Any:
    """What a node came to when it was recorded."""
    return node_values()[node]


def is_constant(node: int) -> Any:
    return op_of(node) == CONSTANT


def clear() -> None:
    counters()[storage.NODES] = counters()[storage.COEFFICIENTS] = 0
    counters()[storage.REFUSED] = counters()[storage.TERMWISE] = 0
    counters()[storage.TAPES] = counters()[storage.TAPES] % (2**15 - 1) + 1
    record(CONSTANT, 0, 0, 0, 0, 0.0)


@outlined
@unchecked
@unrolled
def record(op: int, a: int, b: int, c: int, more: int, result: float) -> Any:
    """The node of an operation, with its operands, its detail and its value."""
    words, count = links(), counters()[storage.NODES]
    head, operands = op | c << 32, a | b << 32
    hashed = mix(with_bits(mix(head, operands), more), 0)
    pair = offset(storage.table(), hashed >> 40 & storage.TABLE_SIZE - 2)
    stamp = counters()[storage.TAPES]
    tag = stamp << 16 | hashed & QUARTER
    for way in fixed_range(2):
        seen = pair[way] & AGAIN - 1
        if pair[way] >> 32 == tag and seen < count:
            alike = words[3 * seen] & ~RANGE == head and words[3 * seen + 1] == operands
            if alike and words[3 * seen + 2] == more:
                pair[way] = pair[way] | AGAIN
                return seen
    if not is_kept(pair[0], pair[1], stamp):
        pair[0] = pair[1]
    storage.make_room(count, 2)
    head |= range_of(op, known(a), known(b), result).bits << 16
    head |= (words[3 * a] | words[3 * b]) & UNSAFE | UNSAFE * is_partial(op, known(a), result)
    words[3 * count], words[3 * count + 1], words[3 * count + 2] = head, operands, more
    node_values()[count], pair[1] = result, count | tag << 32
    counters()[storage.NODES] = count + 1
    return count


def is_kept(older: int, newer: int, stamp: int) -> Any:
    """Whether an entry of the table has come up again, and should stay in place of a newer one.

    A list always does, so that all products with it can share a loop.
    """
    if older >> 48 != stamp or older & AGAIN == 0:
        return False
    return newer & AGAIN == 0 or op_of(older & AGAIN - 1) == LIST


def constant(number: float) -> Any:
    bits = float_bits(number)
    return record(CONSTANT, 0, 0, 0, bits, number) if bits else 0


@outlined
def apply(op: int, a: int, b: int) -> Any:
    """The node of an operation that has a rule."""
    result = value_of(op, value(a), value(b))
    if is_constant(a) and is_constant(b):
        return constant(result)
    return record(op, a, b, 0, 0, result)


def list_of(nodes: list[int], vector: int = 0) -> Any:
    """The node of a list, or of some more items after one."""
    for node in nodes:
        vector = record(LIST, vector, node, 0, 0, 0.0)
    return vector


def is_first_visit(node: int) -> Any:
    """Whether this has not been asked of a node lately. It leaves a list that nothing uses."""
    count = counters()[storage.NODES]
    return record(LIST, 0, node, 0, 1, 0.0) == count


def store(numbers: Any) -> Any:
    """Add to the coefficients, and give the place of the first."""
    start = counters()[storage.COEFFICIENTS]
    storage.make_room(start + len(numbers), 4)
    counters()[storage.COEFFICIENTS] = start + len(numbers)
    for j in range(len(numbers)):
        storage.coefficients()[start + j] = float(numbers[j])
    return start


def product(vector: int, factors: Any, result: float) -> Any:
    """The node of a list times some constants."""
    return record(DOT, vector, 0, 0, store(factors), result)


def call_of(routine: int, nodes: list[int], results: int, words: list[int]) -> Any:
    """The list that stands for a call of the routine at an address, which fills some slots.

    Its last item is the place of the call's coefficients, of which the routine is given the last:
    the number of `words`, and those.
    """
    start = store([routine, results, len(words), *words])
    return list_of([*nodes, constant(float(start))])


def result_of(call: int, place: int, number: float) -> Any:
    """The token for one result of a call."""
    return number_of(record(CALL, call, 0, 0, place, number))


def unknown(number: float) -> Any:
    """A token for a number that no replay can work out. A model that needs it has no tape."""
    return number_of(record(UNKNOWN, 0, 0, 0, counters()[storage.NODES], number))


def strike_out(node: int) -> None:
    """Make a term, guard or output count for nothing."""
    links()[3 * node] = CONSTANT | Range().bits << 16


def node_of(number: float) -> Any:
    """The node behind a float of the model's."""
    return float_bits(number) & HALF if is_token(number) else constant(number)


def number_of(node: int) -> Any:
    """What the model is given for a node."""
    return value(node) if is_constant(node) else machine("bitcast", float, TOKEN_BITS | node)
