"""The LLVM for numbers that may be bools, ints or floats. See `compiler.mixed`."""

from collections.abc import Callable

from lazymc.compiler.backend.assembler import Assembler
from lazymc.compiler.backend.operations import operation
from lazymc.compiler.mixed import BOOL_TAG, INT_TAG, LARGE, PAYLOAD, PAYLOAD_BITS


def tagged(a: Assembler, tag: int, integer: str) -> str:
    bits = a.let(f"or i64 {a.let(f'and i64 {integer}, {PAYLOAD}')}, {tag}")
    return a.let(f"bitcast i64 {bits} to double")


def from_bool(a: Assembler, flag: str) -> str:
    return tagged(a, BOOL_TAG, a.let(f"zext i1 {flag} to i64"))


def exact_float(a: Assembler, integer: str) -> str:
    """An int as a float. The step is abandoned if that might round it."""
    a.require(a.let(f"icmp ule i64 {a.let(f'add i64 {integer}, {2**53}')}, {2**54}"))
    return a.let(f"sitofp i64 {integer} to double")


def from_int(a: Assembler, integer: str) -> str:
    real = exact_float(a, integer)
    fits = a.let(f"icmp ult i64 {a.let(f'add i64 {integer}, {LARGE - 1}')}, {2 * LARGE - 1}")
    return a.let(f"select i1 {fits}, double {tagged(a, INT_TAG, integer)}, double {real}")


def from_float(a: Assembler, real: str, is_int: str) -> str:
    """The result of arithmetic that was done in floats."""
    fits = a.let(f"fcmp olt double {operation(a, 'fabs', 'd', [real], 'd')}, {LARGE}.0")
    held = tagged(a, INT_TAG, a.let(f"fptosi double {real} to i64"))
    return a.let(f"select i1 {a.let(f'and i1 {is_int}, {fits}')}, double {held}, double {real}")


def has_tag(a: Assembler, word: str, mask: int, tag: int) -> str:
    bits = a.let(f"bitcast double {word} to i64")
    return a.let(f"icmp eq i64 {a.let(f'and i64 {bits}, {mask}')}, {tag}")


def is_bool(a: Assembler, word: str) -> str:
    return has_tag(a, word, INT_TAG, BOOL_TAG)


def is_int(a: Assembler, word: str) -> str:
    """As in `isinstance`, a bool is an int."""
    return has_tag(a, word, BOOL_TAG, BOOL_TAG)


def payload(a: Assembler, word: str) -> str:
    shifted = a.let(f"shl i64 {a.let(f'bitcast double {word} to i64')}, {64 - PAYLOAD_BITS}")
    return a.let(f"ashr i64 {shifted}, {64 - PAYLOAD_BITS}")


def to_float(a: Assembler, word: str) -> str:
    """A branch, unlike a selection, adds nothing to the latency of a running total."""
    unusual = a.let(f"zext i1 {a.let(f'fcmp uno double {word}, 0.0')} to i64")

    def from_nan() -> list[str]:
        held = a.let(f"sitofp i64 {payload(a, word)} to double")
        return [a.let(f"select i1 {is_int(a, word)}, double {held}, double {word}")]

    return a.cases(unusual, "d", {0: lambda: [word], 1: from_nan})[0]


# The machine operations that take such a word as it is. All others are given its float.
OPERATIONS: dict[str, Callable[..., str]] = {
    "is bool": is_bool,
    "is int": is_int,
    "payload": payload,
    "mixed": from_float,
    "exact float": exact_float,
}
