"""Arithmetic on numbers, with CPython's results or none."""

import enum

from lazymc.compiler.frontend.builder import Builder, known, literal
from lazymc.compiler.ir import Value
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
        b.require(is_whole(b, value))
        return b.machine("fptosi", INT, value)
    if of not in (INT, BOOL):
        b.abandon()
    return b.convert(value, INT)


def is_whole(b: Builder, value: Value) -> Value:
    """Whether a float is a whole number small enough to be exact."""
    small = b.machine("fcmp ole", BOOL, b.machine("fabs", FLOAT, value), literal(2.0**53))
    whole = b.machine("fcmp oeq", BOOL, b.machine("trunc", FLOAT, value), value)
    return b.machine("and", BOOL, small, whole)


def is_nonzero(b: Builder, value: Value) -> Value:
    if value.type is BOOL:
        return value
    return compare(b, "ne", value, literal(0))


def compare(b: Builder, op: str, left: Value, right: Value) -> Value:
    real = bool({widened(left.type), widened(right.type)} & {FLOAT, NUM})
    # An int is compared exactly with a float, which rounding it could spoil only far from zero.
    near = any(isinstance(x, (int, float)) and abs(x) < 2**53 for x in (known(left), known(right)))
    to = INT if not real else FLOAT if near else NUM
    return b.machine(COMPARISONS[op][real], BOOL, b.convert(left, to), b.convert(right, to))


def arithmetic(b: Builder, op: str, left: Value, right: Value, wrap: bool) -> Value | None:
    """One operation on two numbers; None if it is one that `library.numbers` spells out.

    With `wrap`, only the low bits of the result will be used, so overflow does no harm.
    """
    if op in COMPARISONS:
        return compare(b, op, left, right)
    types = {widened(left.type), widened(right.type)}
    if op in RING and types & {FLOAT, NUM}:
        result = FLOAT if FLOAT in types else NUM
        return b.machine("f" + op, result, as_float(b, left), as_float(b, right))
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
        return b.machine(op, INT, as_int(b, left), as_int(b, right))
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
        return b.machine("fneg", value.type, value)
    return b.emit("checked", [b.convert(literal(0), INT), b.convert(value, INT)], INT, "sub")
