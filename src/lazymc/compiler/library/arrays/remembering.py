"""A thread's table of the latest results of dear functions of vectors.

Where a model adds up parts, a move changes few of them, and the others are looked up. An entry
holds every number that its result was made from, and all are compared at each use. So the table
changes no answer, and never goes out of date.

The table starts with ints, at the places named below. Entries of equal width follow, as floats: a
key, and then the result. A key is some numbers, led by the function's code, and some vectors.
"""

from typing import Any

from lazymc.compiler import primitives
from lazymc.compiler.hashing import with_bits
from lazymc.compiler.layout import RESULT_WORDS
from lazymc.compiler.library.arrays.layout import blank, contiguous, select
from lazymc.compiler.library.arrays.operations import minimum
from lazymc.compiler.library.intrinsics import (
    dtype_of,
    fixed_range,
    machine,
    ndim_of,
    offset,
    result_table,
)
from lazymc.compiler.library.registry import replaces
from lazymc.compiler.primitives import float_bits, outlined

SLOTS, FEWEST_SLOTS = 64, 8
SHORTEST = 32  # a shorter result is worked out as soon as it is looked up
WIDTH, CLOCK = 0, 1  # the words in an entry, and the number of uses so far
HASHES = 8  # of each slot's arguments
USES = HASHES + SLOTS  # when each slot was last used, times `SLOTS`, plus its number
MISSES = USES + SLOTS  # by code, modulo `SLOTS`; negative during a pause
ENTRIES = MISSES + SLOTS
# A function that is found too seldom to repay its copies is not looked up for a while.
MISSES_PER_HIT, MOST_MISSES, PAUSE = 4, 256, 8192


def bits_of(number: Any) -> Any:
    return float_bits(number) if dtype_of(number) is float else number


def as_word(number: Any) -> Any:
    return machine("bitcast", float, bits_of(number))


def hash_of(key: Any) -> Any:
    """Of the numbers in a key, and of a few elements of each vector."""
    state = 1
    for number in key[0]:
        state = with_bits(state, bits_of(number))
    for vector in key[1]:
        for i in (0, len(vector) >> 2, len(vector) >> 1, len(vector) - 1):
            state = with_bits(state, bits_of(vector._items[i]))
    return state


def slot_with(hashed: int) -> Any:
    """The slot that has a hash, or -1."""
    hashes, found = offset(result_table(int), HASHES), -1
    for slot in range(SLOTS):
        found = machine("llvm.smax.i64", int, found, select(hashes[slot] == hashed, slot, -1))
    return found


def use(slot: int) -> Any:
    """The words of a slot, which becomes the last to be replaced."""
    header = result_table(int)
    header[CLOCK] += 1
    header[USES + slot] = header[CLOCK] * SLOTS + slot
    return offset(result_table(float), ENTRIES + slot * header[WIDTH])


def in_lines(words: int) -> int:
    """Words, rounded up so that what follows them starts a line of the processor's cache."""
    return (words + 7) & -8


def words_for(key: Any, result: Any) -> Any:
    numbers, vectors = key
    return in_lines(len(numbers)) + (len(vectors) + 1) * in_lines(len(result))


@outlined
def look_up(key: Any, result: Any) -> bool:
    """Fill in a result, if the table has it."""
    (numbers, vectors), length, slot = key, len(result), slot_with(hash_of(key))
    if slot < 0 or words_for(key, result) > result_table(int)[WIDTH]:
        return False
    words, differences = use(slot), 0
    for i in fixed_range(len(numbers)):
        differences |= float_bits(words[i]) ^ bits_of(numbers[i])
    words = offset(words, in_lines(len(numbers)))
    for vector in vectors:
        for i in range(length):
            differences |= float_bits(words[i]) ^ bits_of(vector._items[i])
        words = offset(words, in_lines(length))
    for i in range(length if differences == 0 else 0):
        result._items[i] = words[i]
    return differences == 0


@outlined
def store(key: Any, result: Any) -> None:
    """Put a result in place of the one that has gone unused for longest."""
    header, hashed = result_table(int), hash_of(key)
    width = max(words_for(key, result), header[WIDTH])
    slots = min((RESULT_WORDS - ENTRIES) // width, SLOTS)
    if slots < FEWEST_SLOTS:
        return
    if width > header[WIDTH]:
        header[WIDTH] = width
        for slot in range(SLOTS):
            header[HASHES + slot], header[USES + slot] = -1, slot
    oldest, uses = header[USES], offset(header, USES)
    for slot in range(slots):
        oldest = minimum(oldest, uses[slot])
    slot = slot_with(hashed)
    slot = oldest % SLOTS if slot < 0 else slot
    header[HASHES + slot], words = hashed, use(slot)
    numbers, vectors = key
    for i in fixed_range(len(numbers)):
        words[i] = as_word(numbers[i])
    words = offset(words, in_lines(len(numbers)))
    for vector in (*vectors, result):
        for i in range(len(result)):
            words[i] = as_word(vector._items[i])
        words = offset(words, in_lines(len(result)))


@replaces(primitives.remembered)
def remembered(work: Any, code: int, values: Any) -> Any:
    numbers: Any = ()
    vectors: Any = ()
    for value in values:
        if ndim_of(value):
            vectors += (contiguous(value),)
        else:
            numbers += (value,)
    length, misses = len(vectors[0]), offset(result_table(int), MISSES + (code & (SLOTS - 1)))
    wanted = (length >= SHORTEST) & (misses[0] >= 0)
    for vector in vectors:
        wanted &= len(vector) == length
    key, result = ((code, length, *numbers), vectors), blank(float, (length * wanted,))
    if wanted and look_up(key, result):
        misses[0] = max(misses[0] - MISSES_PER_HIT, 0)
        return result
    result = work()
    if wanted:
        store(key, result)
    if wanted or misses[0] < 0:
        misses[0] = misses[0] + 1 if misses[0] < MOST_MISSES else -PAUSE
    return result
