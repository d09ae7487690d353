"""Arithmetic on numbers, with CPython's results or none."""

import enum
from collections.abc import Callable

from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.ir import Value
from lazymc.compiler.mixed import LARGE
from lazymc.compiler.types import BOOL, FLOAT, INT, NUM, Type, widened

COMPARISONS = {  # for integers, and for floats
    "eq": ("icmp eq", "fcmp oeq"),
    "ne": ("icmp ne", "fcmp une"),
    "lt": ("icmp slt", "fcmp olt"),
    "le": ("icmp sle", "fcmp ole"),
    "gt": ("icmp sgt", "fcmp ogt"),
    "ge": ("icmp sge", "fcmp oge"),
}
RING = ("add", "sub", "mul")  # their low bits depend only on the low bits of their operands
BITWISE = ("and", "or", "xor")


def is_number(of: Type) -> bool:
    return of.key == "number"


def as_float(b: Builder, value: Value) -> Value:
    return b.convert(value, FLOAT)


def as_int(b: Builder, value: Value) -> Value:
    """A number where CPython needs an integer."""
    if isinstance(known(value), enum.IntEnum):
        value = literal(known(value).value)
    of = widened(value.type)
    if of is NUM:
        b.require(is_int(b, value))
        return b.machine("payload", INT, value)
    if of not in (INT, BOOL):
        b.abandon()
    return b.convert(value, INT)


def is_int(b: Builder, value: Value) -> Value:
    """Whether a number is held as an int or a bool."""
    if value.type is NUM:
        return b.machine("is int", BOOL, value)
    return literal(widened(value.type) is not FLOAT)


def is_bool(b: Builder, value: Value) -> Value:
    if value.type is NUM:
        return b.machine("is bool", BOOL, value)
    return literal(widened(value.type) is BOOL)


def require_known_kind(b: Builder, value: Value) -> None:
    """Abandon the step if a `NUM` is so large that it may be an int, though held as a float."""
    size = b.machine("fabs", FLOAT, value)
    small = b.machine("fcmp olt", BOOL, size, literal(float(LARGE)))
    beyond = b.machine("fcmp une", BOOL, b.machine("fsub", FLOAT, size, size), literal(0.0))
    b.require(b.machine("or", BOOL, small, beyond))


def by_kind(b: Builder, value: Value, work: Callable[[Value], Value]) -> Value:
    """Do some work on a `NUM`, separately as a bool, an int and a float."""
    if not b.routine.ours:  # the library treats equal numbers alike
        require_known_kind(b, value)

    def as_whole() -> Value:
        whole = b.machine("payload", INT, value)
        return b.choose(is_bool(b, value), lambda: work(is_nonzero(b, whole)), lambda: work(whole))

    return b.choose(is_int(b, value), as_whole, lambda: work(as_float(b, value)))


def same_kind(b: Builder, real: Value, *operands: Value) -> Value:
    """The result of arithmetic that was done in floats: an int, if all its operands are."""
    if any(widened(operand.type) is FLOAT for operand in operands):
        return as_float(b, real)
    whole = literal(True)
    for operand in operands:
        whole = b.machine("and", BOOL, whole, is_int(b, operand))
    return b.machine("mixed", NUM, as_float(b, real), whole)


def is_nonzero(b: Builder, value: Value) -> Value:
    if value.type is BOOL:
        return value
    return compare(b, "ne", value, literal(0))


def compare(b: Builder, op: str, left: Value, right: Value) -> Value:
    real = bool({widened(left.type), widened(right.type)} & {FLOAT, NUM})
    # An int is compared exactly with a float, which rounding it could spoil only far from zero.
    near = any(isinstance(x, (int, float)) and abs(x) < 2**53 for x in (known(left), known(right)))

    def operand(value: Value) -> Value:
        if real and not near and widened(value.type) is INT:
            return b.machine("exact float", FLOAT, value)
        return b.convert(value, FLOAT if real else INT)

    return b.machine(COMPARISONS[op][real], BOOL, operand(left), operand(right))


def arithmetic(b: Builder, op: str, left: Value, right: Value, wrap: bool) -> Value | None:
    """One operation on two numbers; None if it is one that `library.numbers` spells out.

    With `wrap`, only the low bits of the result will be used, so overflow does no harm.
    """
    if op in COMPARISONS:
        return compare(b, op, left, right)
    types = {widened(left.type), widened(right.type)}
    if op in RING and types & {FLOAT, NUM}:
        result = b.machine("f" + op, FLOAT, as_float(b, left), as_float(b, right))
        return same_kind(b, result, left, right)
    if op in RING:
        operands = [low_bits(b, x) if wrap else b.convert(x, INT) for x in (left, right)]
        return b.emit("machine" if wrap else "checked", operands, INT, op)
    if op == "truediv":
        divisor = known(right)
        if not (isinstance(divisor, (int, float)) and divisor != 0):
            b.require(is_nonzero(b, right))
        return b.machine("fdiv", FLOAT, as_float(b, left), as_float(b, right))
    if op in BITWISE:
        if types == {BOOL}:
            return b.machine(op, BOOL, b.convert(left, BOOL), b.convert(right, BOOL))
        bits = b.machine(op, INT, as_int(b, left), as_int(b, right))
        if INT in types:
            return bits
        both = b.machine("and", BOOL, is_bool(b, left), is_bool(b, right))
        return b.choose(both, lambda: is_nonzero(b, bits), lambda: bits)
    count = known(right)
    if op == "rshift" and type(count) is int and 0 <= count < 64:
        return b.machine("ashr", INT, as_int(b, left), b.convert(right, INT))
    if op == "lshift" and type(count) is int and 0 <= count < 63:
        return arithmetic(b, "mul", as_int(b, left), literal(1 << count), wrap)
    return None


def low_bits(b: Builder, value: Value) -> Value:
    """An integer, or the low 64 bits of a larger constant."""
    number = known(value)
    if isinstance(number, int):
        value = literal((number + 2**63) % 2**64 - 2**63)
    return b.convert(value, INT)


def negate(b: Builder, value: Value) -> Value:
    if value.type in (FLOAT, NUM):
        return same_kind(b, b.machine("fneg", FLOAT, value), value)
    return b.emit("checked", [b.convert(literal(0), INT), b.convert(value, INT)], INT, "sub")
